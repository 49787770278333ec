"""Searching a layer for a direction along which a feature comes in stripes."""

import numpy as np
import torch
from torch.nn.functional import normalize

from puzzle_helpers.analysis.probes import whitened
from puzzle_helpers.arrays import Array, Splits
from puzzle_helpers.loop import tensor

QUIETEST = 8  # principal components, among which each start lies
SPACINGS = (0.45, 1.6)  # the range from which it draws the stripes' spacing, in standard deviations
TOGETHER = 250  # starts that climb side by side
STEPS = 40
FOUND = 0.4  # A correlation that no wave reaches by luck, given thousands of rows.


def wave_search(layer: Splits, labels: Array, most: int = 5_000) -> tuple[Array, int]:
    """Test answers of the wave that best fits the labels on train, and how many starts it took.

    A wave gives one answer at the layer's mean, the other one spacing to either side, and so on.
    The search ends at a good fit, or after `most` starts.
    """
    points, test = map(tensor, whitened(layer))
    signs = tensor(2 * labels - 1)
    best, record, tried = torch.zeros(points.shape[1]), 0.0, 0
    while abs(record) < FOUND and tried < most:
        waves = _climbed(_starts(points.shape[1]), points, signs)
        fits = signs @ torch.cos(points @ waves) / len(signs)
        start = fits.abs().argmax()
        if abs(fits[start]) > abs(record):
            best, record = waves[:, start], fits[start].item()
        tried += TOGETHER
    return (record * torch.cos(test @ best)).numpy() > 0, tried


def _starts(width: int) -> torch.Tensor:
    """A column for each wave: its direction, times the radians that it turns per unit moved."""
    directions = torch.randn(width, TOGETHER)
    directions[:-QUIETEST] = 0
    return normalize(directions, dim=0) * np.pi / torch.empty(TOGETHER).uniform_(*SPACINGS)


def _climbed(waves: torch.Tensor, points: torch.Tensor, signs: torch.Tensor) -> torch.Tensor:
    """The waves after gradient ascent in ever smaller steps. Half say yes at the mean, half no."""
    signed, at_mean = (points * signs[:, None]).T, (-1) ** torch.arange(TOGETHER)
    for stride in torch.linspace(0.8, 0.02, STEPS):
        gradients = -at_mean * (signed @ (points @ waves).sin_())
        waves = waves + stride * normalize(gradients, dim=0)
    return waves

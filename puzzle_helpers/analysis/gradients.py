"""Which directions of a layer the rest of the model reads a feature from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from puzzle_helpers.analysis.lda import mean_gap
from puzzle_helpers.analysis.probes import MOST_ROWS
from puzzle_helpers.analysis.subspace import Subspace, dimensions, whitening
from puzzle_helpers.arrays import Array, some_rows
from puzzle_helpers.loop import tensor
from puzzle_helpers.puzzle.puzzle import Puzzle

ENOUGH = 0.97  # the share of the gradient that a feature's subspace must hold


@dataclass(frozen=True)
class Reading:
    axes: Subspace  # whitened directions, the one that the logit depends on most first
    shares: Array  # each direction's share of the squared gradient
    needed: int  # how many of them hold `ENOUGH`

    @property
    def subspace(self) -> Subspace:
        return self.axes[: self.needed]


def gradients(logit: Callable[[torch.Tensor], torch.Tensor], points: Array) -> Array:
    """The gradient of a logit at each point. Rows do not mix, so one sum serves them all."""
    with torch.enable_grad():
        rows = tensor(points).requires_grad_()
        return torch.autograd.grad(logit(rows).sum(), rows)[0].double().numpy()


def gradient_axes(white: Subspace, slopes: Array) -> Reading:
    """The principal axes of some gradients, in the whitened coordinates `white`."""
    _, singular, turn = np.linalg.svd(slopes @ white.write.T, full_matrices=False)
    shares = singular**2 / max((singular**2).sum(), 1e-300)
    needed = min(int(np.searchsorted(np.cumsum(shares), ENOUGH)) + 1, len(shares))
    return Reading(Subspace(white.origin, white.read @ turn.T, turn @ white.write), shares, needed)


def reading(puzzle: Puzzle, feature: str) -> Reading:
    """The principal axes of the logit's gradients on train. It uses no label at all."""
    activations, column = puzzle.activations().train, puzzle.index(feature)
    rest = puzzle.head.layers[2 * puzzle.layer + 2 :]
    sample = activations[some_rows(len(activations), MOST_ROWS)]
    slopes = gradients(lambda rows: rest(rows)[:, column], sample)
    return gradient_axes(whitening(activations)[: dimensions(activations)], slopes)


def overlaps(found: Reading, activations: Array, labels: Mapping[str, Array]) -> pd.Series:
    """The share of each label's direction that lies in the subspace, largest first."""
    points = found.axes.coordinates(activations)
    squares = {name: mean_gap(points, column) ** 2 for name, column in labels.items()}
    shares = {name: gap[: found.needed].sum() / gap.sum() for name, gap in squares.items()}
    return pd.Series(shares, dtype=float).sort_values(ascending=False)

"""A stand-in for a missing model: a small network that finds where a feature is written."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from puzzle_helpers.analysis.gradients import Reading, gradient_axes, gradients
from puzzle_helpers.analysis.subspace import Subspace
from puzzle_helpers.analysis.verdict import balanced_rows
from puzzle_helpers.arrays import Array, some_rows
from puzzle_helpers.loop import tensor, train

FEW = 6  # directions in a first guess
FAINT = 0.08  # An axis with less than this share of the first one's gradient is noise.


@dataclass(frozen=True)
class Reader:
    """Something that reads a feature from a layer: the rest of a model, or a probe."""

    logit: Callable[[Array], Array]
    found: Reading


def clear_axes(white: Subspace, slopes: Array) -> Reading:
    """The gradient's axes. In a wide layer faint ones add up, so they are not counted."""
    found = gradient_axes(white, slopes)
    clear = int((found.shares >= FAINT * found.shares[0]).sum())
    return Reading(found.axes, found.shares, min(found.needed, clear))


def fit_probe(white: Subspace, activations: Array, labels: Array) -> Reader:
    """The best of a few probes, judged on training rows that none of them saw.

    A network is lost among hundreds of whitened directions, so most start from a guess: the
    loudest, the quietest, or those along which the two classes' spreads differ most.
    """
    points = white.coordinates(activations)
    held, rows = np.split(np.random.default_rng(0).permutation(len(labels)), [len(labels) // 6])
    held = held[balanced_rows(labels[held])]
    weights = np.where(labels, 1 / labels.mean(), -1 / (1 - labels.mean()))
    gaps, turn = np.linalg.eigh((points[rows].T * weights[rows]) @ points[rows])
    every = np.eye(len(white))
    data = tensor(points[rows]), tensor(weights[rows])

    def miss(network: nn.Module) -> float:
        return float(((network(tensor(points[held])) > 0).numpy() != labels[held]).mean())

    def axes(network: nn.Module) -> Reading:
        slopes = gradients(network, points[some_rows(len(points), 4_000)])
        return clear_axes(white, slopes @ white.read.T)

    guesses = every[:FEW], every[-FEW:], turn.T[np.argsort(-np.abs(gaps))[:FEW]]
    networks = [_fit(data, guess, False, 600) for guess in guesses]
    best = min(*networks, _fit(data, every[:32], True, 1_200), key=miss)
    for _ in range(2):  # With fewer directions to search, the next network finds finer detail.
        found = axes(best)
        guess = found.axes[: max(2, found.needed)].write @ white.read
        best = min(_fit(data, guess, False, 1_200), _fit(data, guess, True, 1_200), best, key=miss)
    return Reader(lambda rows: best(tensor(white.coordinates(rows))).numpy(), axes(best))


def _fit(data: tuple[torch.Tensor, ...], guess: Array, free: bool, steps: int) -> nn.Module:
    """A network that looks along the rows of `guess`, and may turn them if they are `free`."""
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.manual_seed(0)
        look = nn.Linear(guess.shape[1], len(guess), bias=False)
        look.weight.data = tensor(guess)
        layers = nn.Linear(len(guess), 64), nn.SiLU(), nn.Linear(64, 64), nn.SiLU()
        network = nn.Sequential(look, *layers, nn.Linear(64, 1), nn.Flatten(0))
        trained = network if free else network[1:]

        def loss(points: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
            return (
                nn.functional.softplus(-weights.sign() * trained(points)) * weights.abs()
            ).mean() / 2

        seen = data if free else (look(data[0]).detach(), data[1])
        options = {"steps": steps, "batch_size": 128, "seed": 0}
        train([*trained.parameters()], loss, seen, rate=0.02, weight_decay=1e-4, **options)
    return network.requires_grad_(False)

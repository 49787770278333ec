"""A stand-in for a missing model: a small network that finds where a feature is written."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import torch
from sklearn.neighbors import KNeighborsRegressor
from torch import nn
from torch.nn.functional import softplus

from puzzle_helpers.analysis.gradients import Reading, gradient_axes, gradients
from puzzle_helpers.analysis.subspace import Subspace
from puzzle_helpers.arrays import Array, some_rows
from puzzle_helpers.loop import tensor, train

FEW = 5  # directions in a first guess
FAINT = 0.05  # An axis with less than this share of the first one's gradient is noise.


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
    """The best of a few networks, judged on training rows that none of them saw."""
    points = white.coordinates(activations)
    held, rows = np.split(np.random.default_rng(0).permutation(len(labels)), [len(labels) // 6])
    weights = np.where(labels, 1 / labels.mean(), -1 / (1 - labels.mean()))  # signed, balanced
    data = tensor(points[rows]), tensor(weights[rows])

    def error(network: nn.Module) -> float:
        says = network(tensor(points[held])).numpy() > 0
        return np.average(says != labels[held], weights=np.abs(weights[held]))

    def view_error(view: Array) -> float:
        flat = points @ view.T
        neighbours = KNeighborsRegressor(9).fit(flat[rows], weights[rows])
        return -neighbours.score(flat[held], weights[held])

    def axes(network: nn.Module) -> Reading:
        slopes = gradients(network, points[some_rows(len(points), 4_000)])
        return clear_axes(white, slopes @ white.read.T)

    guesses = _guesses(points[rows], weights[rows])
    views = [np.array(v) for guess in guesses for k in (2, 3) for v in combinations(guess, k)]
    view, everything = min(views or guesses, key=view_error), np.vstack(guesses)
    tries = (view, False), (everything, False), (everything, True)
    best = min((_fit(data, *options) for options in tries), key=error)
    for _ in range(2):  # With fewer directions to search, the next network finds finer detail.
        found = axes(best)
        start = found.subspace.write @ white.read
        if len(start) == 1 < len(white):  # Stripes may be a checkerboard, seen along a diagonal.
            start = min((np.vstack([start, other]) for other in everything), key=view_error)
        best = min(_fit(data, start, False), _fit(data, start, True), best, key=error)
        if error(best) < 0.02:
            break
    return Reader(lambda rows: best(tensor(white.coordinates(rows))).numpy(), axes(best))


def _guesses(points: Array, weights: Array) -> list[Array]:
    """A network is lost among hundreds of whitened directions, so it starts from a few: the
    loudest, the quietest, those where the classes' spreads differ most, and the least Gaussian."""
    every = np.eye(points.shape[1])
    gaps, axes = np.linalg.eigh((points.T * weights) @ points)
    flattest = np.linalg.eigh((points.T * (points**2).sum(1)) @ points)[1].T
    return [every[:FEW], every[-FEW:], axes.T[np.argsort(-np.abs(gaps))[:FEW]], flattest[:FEW]]


class _Network(nn.Module):
    """Looks along the rows of `start`, and turns them a little at a time if they are `free`."""

    def __init__(self, start: Array, free: bool) -> None:
        super().__init__()
        self.start = tensor(start).T
        self.turn = nn.Parameter(torch.zeros(self.start.shape), requires_grad=free)
        layers = nn.Linear(len(start), 64), nn.SiLU(), nn.Linear(64, 64), nn.SiLU()
        self.layers = nn.Sequential(*layers, nn.Linear(64, 1), nn.Flatten(0))
        few = len(start) <= 3  # Then we are after fine detail: sharp bends, and a steady gaze.
        self.pace = 0.05 if few else 1
        for values in layers[0].parameters():
            values.data *= 3 if few else 1

    def forward(self, points: torch.Tensor) -> torch.Tensor:
        return self.layers(points @ (self.start + self.pace * self.turn))


def _fit(data: tuple[torch.Tensor, ...], start: Array, free: bool) -> nn.Module:
    def loss(points: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        return (softplus(-weights.sign() * network(points)) * weights.abs()).mean() / 2

    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.manual_seed(0)
        network = _Network(start, free)
        moving = [values for values in network.parameters() if values.requires_grad]
        train(moving, loss, data, steps=1_200, batch_size=128, rate=0.02, seed=0, weight_decay=1e-4)
    return network.requires_grad_(False)

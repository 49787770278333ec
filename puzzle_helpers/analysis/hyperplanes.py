"""A search for the hyperplane that makes the fewest errors."""

from typing import Any

import numpy as np

from puzzle_helpers.analysis.lda import fisher_direction
from puzzle_helpers.analysis.probes import MOST_ROWS, whitened
from puzzle_helpers.arrays import Array, Splits, some_rows
from puzzle_helpers.cache import cached


def best_cuts(projections: Array, labels: Array) -> tuple[Array, Array]:
    """For each column, the threshold above which "yes" is most accurate, and that accuracy."""
    order = np.argsort(projections, axis=0)
    ends = np.ones((1, projections.shape[1]))
    values = np.take_along_axis(projections, order, 0)
    values = np.vstack([values[:1] - ends, values, values[-1:] + ends])
    right = labels.sum() + np.vstack([0 * ends, np.cumsum(1 - 2 * labels[order], axis=0)])
    right[values[1:] == values[:-1]] = 0  # No threshold lies between equal values.
    best, column = right.argmax(0), np.arange(projections.shape[1])
    return (values[best, column] + values[best + 1, column]) / 2, right.max(0) / len(labels)


@cached
def best_hyperplane(activations: Splits, labels: Splits) -> dict[str, Any]:
    """The most accurate hyperplane that a random search finds on train: a lower bound."""
    inputs, rows = whitened(activations), some_rows(len(labels.train), MOST_ROWS)
    points, truth = inputs.train[rows], labels.train[rows]
    rng, width = np.random.default_rng(0), points.shape[1]
    trials = np.vstack([fisher_direction(points, truth), np.eye(width), -np.eye(width)])
    for spread in np.geomspace(0.6, 0.02, 12):
        best = trials[best_cuts(points @ trials.T, truth)[1].argmax()]
        best = best / (np.linalg.norm(best) or 1)
        trials = np.vstack([best, best + spread * rng.normal(size=(48, width)) / np.sqrt(width)])
    (cut,), (accuracy,) = best_cuts(points @ best[:, None], truth)
    margins = inputs.test @ best - cut
    return {"train": accuracy, "test": ((margins > 0) == labels.test).mean(), "margins": margins}

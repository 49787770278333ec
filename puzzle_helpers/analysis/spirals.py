"""The measurements of a spiral, for Task 3's appendix."""

import numpy as np

from puzzle_helpers.analysis.audit import leaks
from puzzle_helpers.analysis.probes import probe_accuracy, strongest
from puzzle_helpers.analysis.subspace import pca
from puzzle_helpers.analysis.swap import effect
from puzzle_helpers.arrays import Array
from puzzle_helpers.puzzle.puzzle import Puzzle


def turns(arm: Array) -> float:
    """How often an arm winds: the pitch at which its angle best keeps step with its radius."""
    radius, angle = np.hypot(*arm.T), np.arctan2(arm[:, 1], arm[:, 0])
    pitches, reach = np.arange(-6, 6, 0.01), np.ptp(np.quantile(radius, [0.01, 0.99])) + 1e-12
    agreement = abs(np.exp(1j * (angle - 2 * np.pi * np.outer(pitches, radius) / reach)).mean(1))
    return abs(pitches[agreement.argmax()]) if agreement.max() > 0.7 else 0.0


def spiral_card(model: Puzzle, feature: str) -> dict[str, float]:
    """Is there a spiral in the layer's top principal plane, who reads it, and is it used?"""
    h, labels, accuracy = model.activations(), model.labels_of(feature), model.accuracy()
    top = pca(h.train)[:2]
    arms = h.map(top.coordinates)
    card = {"accuracy": accuracy[feature], "worst_accuracy": min(accuracy.values())}
    card["turns"] = min(turns(arms.test[labels.test == c]) for c in (0, 1))
    card["plane_neighbours"] = probe_accuracy("neighbours", arms, labels)
    card |= {f"plane_degree_{k}": strongest(k, arms, labels) for k in (1, 2, 3)}
    card["rest_neighbours"], card["rest_mlp"] = leaks(h, labels, top)
    card["flip_rate"], card["side_effect"] = effect(model, feature, top.move(h.test, -arms.test))
    card["convex"] = max(probe_accuracy(k, arms, labels) for k in (1, 2, 3))
    return card

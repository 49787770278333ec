"""Task 1's verdict: which features does the model know, though no linear probe reads them?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from puzzle_helpers.analysis.probes import MOST_ROWS, predict
from puzzle_helpers.arrays import Array, Splits
from puzzle_helpers.puzzle.puzzle import Puzzle

PROBES = ("linear", "quadratic", "neighbours")
VERDICTS = ("hidden", "linear", "not learnt")
LEARNT = 0.7  # Below this balanced accuracy the model has not learnt the feature.
LINEAR_SHARE = 0.7  # A linear feature's probe gets this share of the model's lead over chance.


@dataclass(frozen=True)
class Verdict:
    hidden: list[str]
    scores: pd.DataFrame  # a row a feature: balanced test accuracies, and "verdict"


def solve(puzzle: Puzzle) -> Verdict:
    """Class each feature as "linear", "hidden" or "not learnt" at the puzzle's layer.

    The rest of the head sees nothing but this layer, so the model's own output is the last
    word on what the layer holds, however well the feature resists our non-linear probes.
    """
    activations, answers = puzzle.activations(), puzzle.answers().test
    table = {}
    for column, feature in enumerate(puzzle.features):
        labels = puzzle.labels.columns(column)
        guesses = probe_guesses(activations, labels.train) | {"model": answers[:, column]}
        table[feature] = judge(guesses, labels.test)
    scores = pd.DataFrame.from_dict(table, orient="index")
    return Verdict(list(scores.index[scores.verdict == "hidden"]), scores)


def probe_guesses(
    activations: Splits, labels: Array, probes: Sequence[str] = PROBES
) -> dict[str, Array]:
    """Each probe's test answers, once fitted to as many training rows of each class."""
    rows = _balanced_rows(labels)
    inputs = Splits(activations.train[rows], activations.test)
    return {probe: predict(probe, inputs, labels[rows]) for probe in probes}


def judge(guesses: Mapping[str, Array], labels: Array) -> dict[str, float | str]:
    """Each guess's balanced accuracy, and the "verdict" on "linear" against "model"."""
    scored = {name: _balanced(guess, labels) for name, guess in guesses.items()}
    (linear, linear_error), (model, model_error) = scored["linear"], scored["model"]
    if model < max(LEARNT, 0.5 + 2 * model_error):
        verdict = "not learnt"
    elif linear - 0.5 < LINEAR_SHARE * (model - 0.5) and (
        model - linear > 2.5 * np.hypot(linear_error, model_error)
    ):
        verdict = "hidden"
    else:
        verdict = "linear"
    return {name: value for name, (value, _) in scored.items()} | {"verdict": verdict}


def least_linear(verdict: Verdict) -> str:
    """The feature on which the model most outdoes a linear probe; a hidden one if there is one."""
    kinds = (verdict.scores[verdict.scores.verdict == kind] for kind in VERDICTS)
    scores = next(rows for rows in kinds if len(rows))
    return (scores.model - scores.linear).idxmax()


def _balanced_rows(labels: Array) -> Array:
    """As many rows of each class, repeating the rarer if need be, lest a probe ignore it."""
    rng, count = np.random.default_rng(0), min(len(labels), MOST_ROWS) // 2
    classes = [rng.permutation(np.flatnonzero(labels == c)) for c in (0, 1)]
    return np.concatenate([np.resize(rows, count) for rows in classes])


def _balanced(guess: Array, labels: Array) -> tuple[float, float]:
    """The mean of the two classes' accuracies, and its standard error."""
    counts = np.bincount(labels)
    recall = np.bincount(labels, guess == labels) / counts
    return float(recall.mean()), float(np.sqrt((recall * (1 - recall) / counts).sum()) / 2)

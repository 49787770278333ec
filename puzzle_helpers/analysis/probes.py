"""Probes: small classifiers that are fitted on train and scored on test."""

import warnings
from math import comb
from typing import Any

import numpy as np
import torch
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.svm import SVC

from puzzle_helpers.analysis.descended import error_counting, network
from puzzle_helpers.analysis.subspace import whitening
from puzzle_helpers.arrays import Array, Splits, some_rows
from puzzle_helpers.cache import cached
from puzzle_helpers.loop import tensor

MOST_ROWS = 10_000  # A probe is fitted on at most this many rows, so time grows linearly.
MOST_TERMS = 1_000  # Past this many monomials a polynomial probe does not spell them out.
DEGREES = {"linear": 1, "quadratic": 2, "cubic": 3}
NETWORKS = {"mlp": (64, 64), "wide mlp": (256, 256)}
PROBES = (*DEGREES, "neighbours", "trees", "svm", *NETWORKS)  # from rigid to flexible

# One of PROBES, a polynomial's degree, or the widths of a network's hidden layers.
Probe = str | int | tuple[int, ...]


def whitened(inputs: Splits) -> Splits:
    return inputs.map(whitening(inputs.train).coordinates)


@cached
def predict(
    probe: Probe, inputs: Splits, labels: Array, whiten: bool = True, counting: bool = False
) -> Array:
    """Test answers of a probe that is fitted to the training `labels`.

    A polynomial is fitted by a convex loss or, with `counting`, by a smoothed count of errors.
    """
    centre, scale = inputs.train.mean(0), np.sqrt(inputs.train.var(0).max()) or 1
    live = np.ptp(inputs.train, axis=0) >= min(1e-12, np.ptp(inputs.train, axis=0).max())
    inputs = whitened(inputs) if whiten else inputs.map(lambda x: ((x - centre) / scale)[:, live])
    rows = some_rows(len(labels), MOST_ROWS)
    if np.bincount(labels[rows], minlength=2).min() < 2:
        return np.full(len(inputs.test), round(labels.mean()))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return _fit(probe, Splits(inputs.train[rows], inputs.test), labels[rows], counting)


def score(probe: Probe, inputs: Splits, labels: Splits, **options: bool) -> float:
    return float((predict(probe, inputs, labels.train, **options) == labels.test).mean())


def strongest(probe: Probe, inputs: Splits, labels: Splits, whiten: bool = True) -> float:
    """The probe's test accuracy; for a polynomial, under the better of its two kinds of fit."""
    fits = (False, True) if probe in DEGREES or isinstance(probe, int) else (False,)
    return max(score(probe, inputs, labels, whiten=whiten, counting=fit) for fit in fits)


def _fit(probe: Any, inputs: Splits, labels: Array, counting: bool) -> Array:
    degree, width = DEGREES.get(probe, probe), inputs.train.shape[1]
    if isinstance(hidden := NETWORKS.get(probe, probe), tuple):
        return network(inputs, labels, hidden)
    if probe == "svm":
        return _kernel_machine(inputs, labels)
    if probe == "neighbours":
        model = KNeighborsClassifier(15)
    elif probe == "trees":
        model = HistGradientBoostingClassifier(random_state=0)
    elif degree > 1 and comb(width + degree, degree) > MOST_TERMS:
        if counting:
            return error_counting(inputs, labels, degree)
        return _kernel_machine(inputs, labels, degree)
    else:
        terms = make_pipeline(PolynomialFeatures(degree, include_bias=False), StandardScaler())
        inputs = inputs.map(terms.fit(inputs.train).transform)
        if counting:
            return error_counting(whitened(inputs) if width <= 3 else inputs, labels)
        # High powers of a few coordinates are nearly collinear: they need Newton steps, and next
        # to no penalty, or the penalty and not the degree would be what stops the probe.
        newton = {"C": 1e4, "solver": "newton-cholesky", "max_iter": 30}
        model = LogisticRegression(**newton if degree > 3 else {"max_iter": 300})
    return model.fit(inputs.train, labels).predict(inputs.test)


def _kernel_machine(inputs: Splits, labels: Array, degree: int = 0) -> Array:
    """An SVM with a polynomial kernel, or else an RBF one. Computed here, they are much faster."""
    points, test = (tensor(rows / np.sqrt(inputs.train.var(0).sum() or 1)) for rows in inputs)

    def kernel(rows: Any) -> Array:
        if degree:
            return (rows @ points.T).add_(1).pow_(degree).numpy()
        return torch.cdist(rows, points).square_().neg_().exp_().numpy()

    return SVC(kernel="precomputed").fit(kernel(points), labels).predict(kernel(test))

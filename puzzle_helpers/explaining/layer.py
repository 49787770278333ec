"""One layer of a model: what is linear there, and the code of what is not."""

from functools import cached_property, partial
from typing import Any

import numpy as np

from puzzle_helpers.analysis.gradients import overlaps
from puzzle_helpers.analysis.subspace import Subspace, whitening
from puzzle_helpers.analysis.swap import swap
from puzzle_helpers.analysis.verdict import LEARNT, judge, probe_guesses
from puzzle_helpers.arrays import Array, Splits, some_rows
from puzzle_helpers.explaining import shapes
from puzzle_helpers.explaining.model import Model
from puzzle_helpers.explaining.probe import Reader, clear_axes, fit_probe
from puzzle_helpers.explaining.result import Code
from puzzle_helpers.plots.regions import Regions

HOST = 1 / 3  # A host has this share of its own direction among the hidden feature's.
FAITHFUL = 0.9  # A shape is named only if its picture gives this share of the reader's answers.


class Layer:
    def __init__(
        self, model: Model, name: str, rows: Splits, labels: dict[str, Splits], answers: Any
    ) -> None:
        """`answers` are the model's on `rows`, or None if it does not predict these labels."""
        self.model, self.name, self.rows = model, name, rows
        self.labels, self.answers = labels, answers
        self.activations = rows.map(partial(model.activations, name))
        self.guesses = {f: _linear(self.activations, truth) for f, truth in labels.items()}
        # Until the model or a probe says otherwise, suppose that the layer holds every label.
        self.scores: dict[str, Any] = {
            feature: self._judge(feature, answers.test[:, column] if answers else truth.test)
            for column, (feature, truth) in enumerate(labels.items())
        }

    def _judge(self, feature: str, says: Array, linear: Array | None = None) -> Any:
        linear = self.guesses[feature] if linear is None else linear
        return judge({"linear": linear, "model": says}, self.labels[feature].test)

    @cached_property
    def white(self) -> Subspace:
        return whitening(self.activations.train)

    @cached_property
    def decides(self) -> bool:
        """Whether the model's answers follow this layer alone, even with other rows as input.
        They do not if a skip connection passes it by, or if more than the tokens' mean matters."""
        if self.answers is None:
            return False
        says = self.model.logits(np.roll(self.rows.test, 1), self.name, self.activations.test) > 0
        return (says == self.answers.test).mean(0).min() > 0.99

    def _reader(self, feature: str, column: int) -> Reader:
        if not self.decides:
            return fit_probe(self.white, self.activations.train, self.labels[feature].train)

        def logit(points: Array) -> Array:
            return self.model.logits(np.zeros(len(points), int), self.name, points)[:, column]

        some = some_rows(len(self.rows.train), 4_000)
        sample = self.rows.train[some], self.name, self.activations.train[some]
        return Reader(logit, clear_axes(self.white, self.model.slopes(*sample, column)))

    def code(self, feature: str, title: int | str | None) -> Code | None:
        """How a feature that the linear probe missed is written; None if it is not hidden."""
        column, truth = list(self.labels).index(feature), self.labels[feature]
        reader = self._reader(feature, column)
        subspace, says = reader.found.subspace, reader.logit(self.activations.test) > 0
        inside = self.activations.map(subspace.coordinates)
        # With few rows for its width a linear probe overfits, so it gets a second try here.
        scores = [self._judge(feature, says, guess) for guess in (None, _linear(inside, truth))]
        if any(score["verdict"] != "hidden" for score in scores):
            return None
        others = {f: y.train for f, y in self.labels.items() if self.scores[f]["linear"] > LEARNT}
        shares = overlaps(reader.found, self.activations.train, others)
        hosts = list(shares.index[(shares >= HOST) & (shares.index != feature)])

        plane, points = subspace[:2], inside.columns(slice(2))
        ticks = np.linspace(-1, 1, 161) * 1.1 * np.quantile(np.abs(points.train), 0.999)
        grid = np.stack(np.meshgrid(*[ticks] * len(plane)), axis=-1).reshape(-1, len(plane))
        logits = np.concatenate(
            [reader.logit(plane.point(part)) for part in np.array_split(grid, 8)]
        )
        logits = np.resize(logits, (len(ticks), len(ticks)))  # A line repeats in every row.
        drawn = (reader.logit(plane.point(points.test)) > 0) == says
        shape = shapes.OTHER
        if len(subspace) <= 2 and drawn.mean() >= FAITHFUL:
            shape = shapes.name(ticks, logits, points.train)
        jitter = np.random.default_rng(0).uniform(-0.9, 0.9, len(says)) * ticks[-1]
        names = "direction 1", "direction 2" if len(plane) == 2 else "random jitter"
        cloud = np.column_stack([points.test, jitter])[:, :2], truth.test
        edited = partial(self.model.logits, self.rows.test, self.name)
        return Code(
            title,
            len(subspace),
            hosts,
            *shape,
            reader="model" if self.decides else "probe",
            accuracy=scores[0]["model"],
            linear=scores[0]["linear"],
            swap=self.answers and swap(edited, self.activations, self.answers, column, subspace),
            picture=(Regions(feature, names, ticks, logits), cloud),
        )


def _linear(activations: Splits, labels: Splits) -> Array:
    return probe_guesses(activations, labels.train, ["linear"])["linear"]

"""One layer of a model: what is linear there, and the code of what is not."""

from dataclasses import replace
from functools import cached_property, partial
from itertools import compress
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter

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
        self,
        model: Model,
        name: str,
        rows: Splits,
        labels: dict[str, Splits],
        answers: Splits | None,
    ) -> None:
        """`answers` are the model's on `rows`, or None if it does not predict these labels."""
        self.model, self.name, self.rows = model, name, rows
        self.labels, self.answers = labels, answers
        self.activations = rows.map(partial(model.activations, name))
        self.guesses = {f: _linear(self.activations, truth) for f, truth in labels.items()}
        # Without a model the labels stand in for its answers, until `code` has fitted a probe.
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
    def decides(self) -> list[str]:
        """The features whose answers follow this layer alone, even with other rows as input.
        They do not if a skip connection passes it by, or if more than the tokens' mean matters."""
        if self.answers is None:
            return []
        says = self.model.logits(np.roll(self.rows.test, 1), self.name, self.activations.test) > 0
        return list(compress(self.labels, (says == self.answers.test).mean(0) > 0.99))

    def _reader(self, feature: str, column: int) -> Reader:
        if self.answers is None or feature not in self.decides:
            return fit_probe(self.white, self.activations.train, self.labels[feature].train)

        def logit(points: Array) -> Array:
            return self.model.logits(np.zeros(len(points), int), self.name, points)[:, column]

        some = some_rows(len(self.rows.train), 4_000)
        sample = self.rows.train[some], self.name, self.activations.train[some]
        found = clear_axes(self.white, self.model.slopes(*sample, column))
        # A further direction may move the logit and yet never change its sign.
        plane, test = found.axes[:2], self.activations.test
        alone = logit(plane.move(np.roll(test, 1, axis=0), plane.coordinates(test))) > 0
        if (alone == self.answers.test[:, column]).mean() > 0.98:
            found = replace(found, needed=min(found.needed, 2))
        return Reader(logit, found)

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

        regions = self._regions(reader, inside.train)
        jitter = np.random.default_rng(0).uniform(-0.9, 0.9, len(says)) * regions.ticks[-1]
        points = np.column_stack([inside.test, jitter])[:, :2]
        drawn = shapes.look_up(regions.ticks, regions.logits, *points.T)
        shape = shapes.OTHER
        if len(subspace) <= 2 and (drawn == says).mean() >= FAITHFUL:
            shape = shapes.name(regions.ticks, regions.logits, inside.train)
        test = None
        if self.answers:
            edited = partial(self.model.logits, self.rows.test, self.name)
            test = swap(edited, self.activations, self.answers, column, subspace)
        return Code(
            title,
            len(subspace),
            hosts,
            *shape,
            reader="model" if feature in self.decides else "probe",
            accuracy=scores[0]["model"],
            linear=scores[0]["linear"],
            swap=test,
            picture=(regions, (points, truth.test)),
        )

    def _regions(self, reader: Reader, points: Array) -> Regions:
        """The logit over the first two directions. The rest of the layer comes from real rows,
        a random one for each cell, since its average may be like none of them."""
        subspace, rows = reader.found.subspace, self.activations.train
        ticks = np.linspace(-1, 1, 161) * 1.1 * np.quantile(np.abs(points[:, :2]), 0.999)
        rng, logits = np.random.default_rng(0), []
        for y in ticks:
            cells = np.zeros((len(ticks), len(subspace) + 1))
            cells[:, 0], cells[:, 1] = ticks, y
            logits.append(reader.logit(subspace.move(rng.choice(rows, len(ticks)), cells[:, :-1])))
        if len(subspace) == 1:
            flat = np.tile(np.mean(logits, axis=0), (len(ticks), 1))
            return Regions("it", ("direction 1", "random jitter"), ticks, flat)
        return Regions("it", ("direction 1", "direction 2"), ticks, gaussian_filter(logits, 1.5))


def _linear(activations: Splits, labels: Splits) -> Array:
    return probe_guesses(activations, labels.train, ["linear"])["linear"]

"""The league table: heads ranked by how flexible a probe it takes to read their feature."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from puzzle_helpers.analysis.probes import PROBES, strongest
from puzzle_helpers.analysis.subspace import pca
from puzzle_helpers.puzzle.puzzle import Puzzle

# Both are shares of a lead over always guessing the commoner answer.
QUALIFIES = 0.8  # of the lead that a perfect model has: 90% accuracy, if the classes are even
READS = 0.8  # of the model's own lead
YOURS = "your head"

Entry = dict[str, Any]


@dataclass(frozen=True, repr=False)
class Score:
    row: Entry  # the head's own entry, with its "rank"
    table: pd.DataFrame  # every head, the weirdest first

    def __repr__(self) -> str:
        return self.table.fillna("–").to_string(float_format="{:.3f}".format)

    def _repr_html_(self) -> str:
        return self.table.fillna("–").to_html(float_format="{:.3f}".format)


def entry(
    puzzle: Puzzle, feature: str, progress: Callable[[str], Any] = lambda line: None
) -> Entry:
    """Climb the probes until one reads the feature, in the layer or in its top principal plane."""
    column, accuracy = puzzle.index(feature), np.array(list(puzzle.accuracy().values()))
    chance = 0.5 + np.abs(puzzle.labels.test.mean(0) - 0.5)
    row: Entry = {"accuracy": float(accuracy[column]), "worst_accuracy": float(accuracy.min())}
    row |= {"weakest_probe": None, "probe_accuracy": None}
    row["qualifies"] = bool((accuracy - chance >= QUALIFIES * (1 - chance)).all())
    layer, labels, best = puzzle.activations(), puzzle.labels_of(feature), 0.0
    views = [(layer, True), (layer, False), (layer.map(pca(layer.train)[:2].coordinates), True)]
    for probe in PROBES if row["qualifies"] else ():
        progress(f"Trying the {probe} probe")
        best = max(best, *(strongest(probe, view, labels, whiten) for view, whiten in views))
        row |= {"weakest_probe": "none", "probe_accuracy": best}
        if best - chance[column] >= READS * (accuracy[column] - chance[column]):
            return row | {"weakest_probe": probe}
    return row


def standings(entries: Mapping[str, Entry]) -> pd.DataFrame:
    """Heads that the same probe is first to read tie. One that does not qualify has no rank."""
    table = pd.DataFrame.from_dict(dict(entries), orient="index")
    rungs = table.weakest_probe.map({probe: n for n, probe in enumerate([*PROBES, "none"])})
    table["rank"] = rungs.rank(ascending=False, method="min").astype("Int64").astype(object)
    columns = ["rank", "weakest_probe", "probe_accuracy", "accuracy", "worst_accuracy"]
    return table.iloc[np.argsort(-rungs.to_numpy(float), kind="stable")][columns]


def score(
    puzzle: Puzzle,
    feature: str,
    *,
    against: Mapping[str, Entry] | None = None,
    progress: Callable[[str], None] = lambda line: None,
) -> Score:
    """The head's place among the entries `against`: by default, those of the committed report."""
    if against is None:
        package = Path(__file__).parent  # A wheel has a copy of the results inside.
        results = (folder / "figures" / "results.json" for folder in (package, package.parent))
        against = json.loads(next(filter(Path.exists, results)).read_text())["task3"]["league"]
    row = entry(puzzle, feature, progress)
    table = standings({**(against or {}), YOURS: row})
    return Score(row | {"rank": int(table["rank"][YOURS]) if row["qualifies"] else None}, table)

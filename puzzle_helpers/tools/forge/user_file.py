"""A user's file as a puzzle's sentences: choosing its columns, and splitting its rows."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from puzzle_helpers import Head, Puzzle, PuzzleError
from puzzle_helpers.arrays import Array, Splits
from puzzle_helpers.puzzle import dataset
from puzzle_helpers.puzzle.dataset import MIN_PER_CLASS, wording, yes_or_no
from puzzle_helpers.puzzle.files import MAX_FEATURES
from puzzle_helpers.puzzle.folder import MIN_TEST, MIN_TRAIN


class Dataset(NamedTuple):
    features: tuple[str, ...]
    texts: Array  # (rows,) of str
    labels: Array  # (rows, features) of 0 and 1
    summary: str  # what was read and what was left out


def read_dataset(path: Path, least: int, features: Sequence[str] = (), text: str = "") -> Dataset:
    """Without `features`, they are those of a column of lists, or else every yes/no column."""
    table = dataset.Table(path, least, text)
    faults = {} if features else {k: _fault(c, table.rows) for k, c in table.columns.items()}
    if not features:
        features = [key for key, fault in faults.items() if not fault]
        if lists := table.lists(features)[1]:
            usual = Counter(map(len, lists.values())).most_common(1)[0][0]
            features = dataset.names_in(lists) or [f"feature_{n}" for n in range(usual)]
    labels = table.labels(features) if 0 < len(features) <= MAX_FEATURES else None
    spare = [
        f"{k!r} ({faults.get(k) or 'not asked for'})" for k in table.columns if k not in features
    ]
    rest = f"; left out {', '.join(spare[:20])}{' …' * (len(spare) > 20)}" if spare else ""
    if labels is None:
        raise PuzzleError(f"{path}: has {len(features)} features, not 1 to {MAX_FEATURES}{rest}")
    summary = f"{len(labels):,} rows; text {table.text!r}; features {', '.join(features)}{rest}"
    return Dataset(tuple(features), table.texts, labels, summary)


def _fault(cells: dataset.Column, rows: list[int]) -> str:
    """Why a column is no feature, or ""."""
    filled = {row: str(c) for row, c in cells.items() if c is not None and str(c).strip()}
    labels = [label for label in map(yes_or_no, filled.values()) if label is not None]
    # Mostly yes/no is enough: a typo must become an error, not a dropped feature.
    if len(set(labels)) == 2 and len(labels) > max(0.8 * len(filled), len(rows) / 2):
        return ""
    if odd := next((row for row, cell in filled.items() if yes_or_no(cell) is None), None):
        return f"row {odd} has {filled[odd][:20]!r}, not yes/no"
    blank = next((row for row in rows if row not in filled), None)
    return f"row {blank} is blank; write 0 for no" if blank else "only one class"


def split(read: Dataset, seed: int, path: Path) -> Puzzle:
    """Four fifths for train and a fifth for test. Repeats of a sentence stay on one side."""
    features, texts, labels, _ = read
    spellings: dict[str, str] = {}
    firsts = [spellings.setdefault(wording(text), text) for text in texts]
    distinct, group = np.unique(np.array(firsts, dtype=object), return_inverse=True)
    rank = np.random.default_rng(seed).permutation(len(distinct))
    held = rank[group] < len(distinct) / 5
    if min((labels[r] == c).sum(0).min() for r in (held, ~held) for c in (0, 1)) < MIN_PER_CLASS:
        for column in labels.T:  # Send a few of each rarer class to either end of the ranking.
            rare = np.unique(group[column == (column.mean() < 0.5)])
            rare = rare[np.argsort(rank[rare], kind="stable")]
            rank[rare[:MIN_PER_CLASS]], rank[rare[-MIN_PER_CLASS:]] = -1, len(rank)
        held = rank.argsort(kind="stable").argsort()[group] < len(distinct) / 5
    if held.sum() < MIN_TEST or (~held).sum() < MIN_TRAIN:
        raise PuzzleError(f"{path}: too few rows: only {len(distinct)} sentences are distinct")
    for name, rows in (("train", ~held), ("test", held)):
        dataset.check_classes(features, labels[rows], f"{path}, in the rows drawn for {name}")
    sides, head = Splits(~held, held), Head([*Head().sizes[:-1], len(features)])
    return Puzzle(features, sides.map(texts.__getitem__), sides.map(labels.__getitem__), head)

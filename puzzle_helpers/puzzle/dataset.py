"""Labelled sentences from a file: which columns hold them, and a check of every row."""

import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from puzzle_helpers.arrays import Array
from puzzle_helpers.errors import PuzzleError, warn
from puzzle_helpers.puzzle.files import MAX_FEATURES, MAX_TEXT
from puzzle_helpers.puzzle.records import AGAIN, clean_name, read_records

MIN_PER_CLASS = 5
_WORDS = {"true": 1, "yes": 1, "y": 1, "t": 1, "false": 0, "no": 0, "n": 0, "f": 0}
Column = dict[int, Any]  # cells by row number


class Dataset(NamedTuple):
    features: tuple[str, ...]
    texts: Array  # (rows,) of str
    labels: Array  # (rows, features) of 0 and 1
    summary: str  # what was read and what was left out


def read_dataset(path: Path, least: int, features: Sequence[str] = (), text: str = "") -> Dataset:
    """Read at least `least` rows. Without `features`, every yes/no column is one."""
    text_keys = [clean_name(text)] if text else ["text", "sentence"]
    rows = read_records(path, text_keys)
    if len(rows) < least:
        raise PuzzleError(f"{path}: too few rows: found {len(rows)}, need at least {least}")
    columns: dict[str, Column] = {}
    for row, values in rows.items():
        for key, cell in _spread(values, text_keys).items():
            columns.setdefault(key, {})[row] = cell

    def take(key: str) -> Column:
        if key + AGAIN in columns:
            raise PuzzleError(f"{path}, in the header: two columns are named {key!r}")
        if key not in columns:
            raise PuzzleError(f"{path}: has no column {key!r}")
        return columns.pop(key)

    text_keys = [key for key in text_keys if text or key in columns] or [_longest(columns, path)]
    cells = take(text_keys[0])
    if len(text_keys) > 1:
        warn(f"{path}: has both 'text' and 'sentence'; reading 'text' (forge takes --text)")
        cells = columns["sentence"] | cells
    texts = [_text(cells.get(row), f"{path}, row {row}") for row in rows]

    faults = {} if features else {key: _fault(columns[key], rows) for key in columns}
    keys = [clean_name(name) for name in features]
    plain = keys or [key for key in faults if not faults[key] and key not in text_keys]
    packed = "labels" if columns.keys() & {"labels", *plain} else "label"
    keys = _unpack(columns, packed, keys, path) or plain
    chosen = {key: take(key) for key in dict.fromkeys(keys)}
    spare = [f"{key!r} ({faults.get(key) or 'not asked for'})" for key in columns]
    rest = f"; left out {', '.join(spare[:20])}{' …' * (len(spare) > 20)}" if spare else ""
    if not 0 < len(keys) <= MAX_FEATURES:
        raise PuzzleError(f"{path}: has {len(keys)} yes/no columns, not 1 to {MAX_FEATURES}{rest}")
    labels = [[_label(str(chosen[key].get(row))) for key in keys] for row in rows]
    for row, found in zip(rows, labels, strict=True):
        if None in found:
            key = keys[found.index(None)]
            cell = str(chosen[key].get(row) or "")[:40]
            raise PuzzleError(f"{path}, row {row}: label {cell!r} for {key!r} is not yes/no or 0/1")
    features, table = tuple(features or keys), np.array(labels, dtype=np.int64)
    check_classes(features, table, f"{path}, rows {min(rows)} to {max(rows)}")
    summary = f"{len(rows):,} rows; text {text_keys[0]!r}; features {', '.join(features)}{rest}"
    return Dataset(features, np.array(texts, dtype=object), table, summary)


def check_classes(features: Sequence[str], labels: Array, where: str) -> None:
    for name, column in zip(features, labels.T, strict=True):
        if (rarer := min(column.sum(), len(column) - column.sum())) < MIN_PER_CLASS:
            fault = f"too few rows of one class: found {rarer}" if rarer else "only one class"
            raise PuzzleError(f"{where}: feature {name!r} has {fault}; each needs {MIN_PER_CLASS}")


@functools.lru_cache(maxsize=256)
def _label(cell: str) -> int | None:
    """1 or 0 for any usual spelling of yes and no, otherwise None."""
    word = cell.strip().lower()
    return int(word[0]) if re.fullmatch(r"[01]([.,]0*)?(e[+-]?0+)?", word) else _WORDS.get(word)


def _spread(values: dict[str, Any], text_keys: list[str]) -> dict[str, Any]:
    """Bring labels that are nested in an object up beside the text."""
    if not isinstance(nested := values.get("labels"), dict):
        return values
    texts = {key: values[key] for key in text_keys if key in values}
    texts = texts or {key: cell for key, cell in values.items() if isinstance(cell, str)}
    return {clean_name(key): cell for key, cell in nested.items()} | texts


def _unpack(columns: dict[str, Column], packed: str, keys: list[str], path: Path) -> list[str]:
    """Turn a column of lists, of labels or of the names that apply, into one for each feature."""
    lists = {}
    for row, cell in columns.get(packed, {}).items():
        if isinstance(cell, str) and re.fullmatch(r"\s*\[.*\]\s*", cell):
            cell = [x.strip("'\"") for x in re.findall(r"""'[^']*'|"[^"]*"|[^\s,;\[\]]+""", cell)]
        if isinstance(cell, list):
            lists[row] = [*map(str, cell)]
    if not lists:
        return keys
    del columns[packed]
    words = [word for cell in lists.values() for word in cell]
    names = [clean_name(w) for w in words if _label(w) is None and re.search(r"[^\W\d]", w)]
    if 2 * len(names) > len(words):
        keys = keys or list(dict.fromkeys(names))[: MAX_FEATURES + 1]
        applying = {row: set(map(clean_name, cell)) for row, cell in lists.items()}
        lists = {row: [str(key in applying[row]) for key in keys] for row in lists}
    usual = Counter(map(len, lists.values())).most_common(1)[0][0]
    keys = keys or [f"feature_{number}" for number in range(usual)]
    for row, cell in lists.items():
        if len(cell) != len(keys):
            count = f"found {len(cell)}, expected {len(keys)}"
            raise PuzzleError(f"{path}, row {row}: wrong label count: {count}")
        for key, label in zip(keys, cell, strict=True):
            columns.setdefault(key, {})[row] = label
    return keys


def _longest(columns: dict[str, Column], path: Path) -> str:
    """The column that holds far more text than any other."""
    size = Counter({"text": 0, "sentence": 0})
    for key in sorted(columns.keys() - {"label", "labels"}):
        size[key] = sum(len(cell) for cell in columns[key].values() if isinstance(cell, str))
    (first, most), (second, less) = size.most_common(2)
    if most < 2 * less:
        advice = "name its column 'text', or give it to forge as --text"
        raise PuzzleError(f"{path}: the text could be {first!r} or {second!r}; {advice}")
    return first


def _fault(cells: Column, rows: Collection[int]) -> str:
    """Why a column is no feature, or ""."""
    filled = {row: str(c) for row, c in cells.items() if c is not None and str(c).strip()}
    labels = [label for label in map(_label, filled.values()) if label is not None]
    # Mostly yes/no is enough: a typo must become an error, not a dropped feature.
    if len(set(labels)) == 2 and len(labels) > max(0.8 * len(filled), len(rows) / 2):
        return ""
    if odd := next((row for row, cell in filled.items() if _label(cell) is None), None):
        return f"row {odd} has {filled[odd][:20]!r}, not yes/no"
    blank = next((row for row in rows if row not in filled), None)
    return f"row {blank} is blank; write 0 for no" if blank else "only one class"


def _text(text: Any, where: str) -> str:
    if not isinstance(text, str) or not text.strip():
        raise PuzzleError(f"{where}: the text is empty, missing or not a string")
    if len(text) > MAX_TEXT:
        raise PuzzleError(f"{where}: the text is over the limit of {MAX_TEXT:,} characters")
    if re.search("[\ud800-\udfff]", text):
        raise PuzzleError(f"{where}: the text holds half of a Unicode character")
    return unicodedata.normalize("NFC", text.strip())

"""Checking and splitting the arrays that a user brings."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from puzzle_helpers.arrays import Array, Splits, some_rows
from puzzle_helpers.errors import PuzzleError

FEWEST_OF_A_CLASS = 10  # in each split
MOST_FEATURES, MOST_UNITS, MOST_VALUES = 64, 2_048, 32_000_000


def numbers(values: Any, what: str) -> Array:
    if isinstance(values, torch.Tensor):
        values = values.detach().cpu().double()
    try:
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError, RuntimeError):
        raise PuzzleError(f"the {what} must be numbers, in rows of one length") from None
    if not np.isfinite(array).all():
        raise PuzzleError(f"the {what} hold NaN or infinity")
    return array


def check_size(rows: int, units: int) -> None:
    if units > MOST_UNITS or rows * units > MOST_VALUES:
        limits = f"{MOST_UNITS:,} units and {MOST_VALUES:,} values"
        raise PuzzleError(f"{rows:,} rows of {units:,} units are beyond the limits of {limits}")


def split_labels(labels: Any, count: int) -> tuple[list[str], Splits, Splits]:
    """The features' names, their labels, and the row numbers: a fixed fifth is for test."""
    if isinstance(labels, pd.Series):
        labels = labels.to_frame(labels.name or "feature 0")
    if not isinstance(labels, Mapping | pd.DataFrame):
        table = np.atleast_2d(numbers(labels, "labels").T)
        labels = {f"feature {number}": column for number, column in enumerate(table)}
    names = [str(name) for name in labels]
    if not 1 <= len(set(names)) == len(names) <= MOST_FEATURES:
        raise PuzzleError(f"the labels need 1 to {MOST_FEATURES} features, with distinct names")
    held = np.isin(np.arange(count), some_rows(count, count // 5))
    rows = Splits(np.flatnonzero(~held), np.flatnonzero(held))
    columns = [numbers(column, f"labels of {name!r}") for name, column in labels.items()]
    for name, column in zip(names, columns, strict=True):
        if column.shape != (count,):
            raise PuzzleError(f"there are {count} rows, but {name!r} has {column.size} labels")
        if not np.isin(column, (0, 1)).all():
            raise PuzzleError(f"the labels of {name!r} must be 0 or 1")
        if column.min(initial=1) == column.max(initial=0):
            raise PuzzleError(f"the labels of {name!r} are all of one class")
        if min((column[part] == c).sum() for part in rows for c in (0, 1)) < FEWEST_OF_A_CLASS:
            need = f"{FEWEST_OF_A_CLASS} of each class in the fifth kept for test"
            raise PuzzleError(f"too few rows: {name!r} needs {need}")
    return names, rows.map(np.column_stack(columns).astype(int).__getitem__), rows


def read_archive(path: Path) -> tuple[Array, Any]:
    """The activations and labels in an .npz file. Pickles are refused: they can run code."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            names = archive["features"].astype(str) if "features" in archive else None
            labels = archive["labels"]
            return archive["activations"], (
                labels if names is None else pd.DataFrame(labels, columns=np.atleast_1d(names))
            )
    except Exception as error:
        wanted = "the plain arrays 'activations', 'labels' and perhaps 'features'"
        raise PuzzleError(f"{path}: cannot read {wanted}: {first_line(error)}") from error


def first_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0]

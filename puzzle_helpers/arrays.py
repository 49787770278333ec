"""The two types that the whole package passes around, and small things to do with arrays."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class Splits(NamedTuple):
    """The same quantity for the training sentences and the test sentences, a row each."""

    train: Array
    test: Array

    def map(self, function: Callable[[Array], Array]) -> "Splits":
        return Splits(function(self.train), function(self.test))

    def columns(self, which: Any) -> "Splits":
        return self.map(lambda rows: rows[:, which])


def some_rows(count: int, most: int) -> Array:
    """Indices of all `count` rows, or of a fixed random `most` of them, in order."""
    return np.sort(np.random.default_rng(0).permutation(count)[:most])


def span(values: Any, percent: bool = True) -> str:
    """The range of some rates or other numbers, such as one for each seed, as text."""
    values, unit = np.array(values, dtype=float) * (100 if percent else 1), "%" * percent
    low, high = f"{values.min():.1f}", f"{values.max():.1f}"
    return f"{low}{unit}" if low == high else f"{low}–{high}{unit}"

"""Lines of progress, each of which says what it belongs to."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from tqdm import tqdm

QUIET = 10  # seconds between a long job's lines
_under_way: ContextVar[tuple[str, ...]] = ContextVar("under_way", default=())


def tell(line: str) -> None:
    """Print a line of progress. `report` forwards lines that start this way."""
    where = ", ".join(_under_way.get())
    print(f"… {where}: {line}" if where else f"… {line}", file=sys.stderr, flush=True)


@contextmanager
def working_on(title: str) -> Iterator[None]:
    """Put `title` before the lines that are told meanwhile."""
    before = _under_way.set((*_under_way.get(), title))
    try:
        yield
    finally:
        _under_way.reset(before)


def bar(title: str, items: Iterable[Any] | None = None, total: int | None = None) -> tqdm:
    """A progress bar with the time left: iterate over it, or use `with` and `update`."""
    return tqdm(items, title, total, leave=False, disable=None)

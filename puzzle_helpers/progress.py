"""Progress bars with the time left, for a terminal, a notebook, a log or another process."""

import json
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from threading import RLock
from typing import Any
from weakref import WeakSet

from tqdm import tqdm

PROGRESS_FILE = "PUZZLE_HELPERS_PROGRESS"  # Set for a process whose parent shows its bars.
QUIET = 15  # seconds between the lines of a log
_FORMAT = "{desc} {percentage:3.0f}% |{bar:10}| [{elapsed}] {remaining} left{postfix}"
_cells: set[str] = set()  # the runs of a notebook's cells that have an output for their bars


def tell(line: str) -> None:
    print(f"… {line}", file=sys.stderr, flush=True)


def bar(title: str, items: Iterable[Any] | None = None, total: int | None = None) -> "Bar":
    """A progress bar with the time left: iterate over it, or use `with` and `update`."""
    return Bar(items, title, total, leave=False, mininterval=0.25, miniters=0, smoothing=0)


def last_progress(file: Path) -> tuple[float, str]:
    """The share that another process has done of its long job, and the job's title and time."""
    *lines, _unfinished = (file.read_text() if file.exists() else "").split("\n")
    return json.loads(lines[-1]) if lines else (0.0, "")


class Bar(tqdm):
    """Only the outermost shows. One inside it fills in the step that the outer one is at."""

    monitor_interval = 0
    _open: WeakSet["Bar"] = WeakSet()

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self.outer = max(self._open, key=lambda other: other.start_t, default=None)
        self.part, self.logged = (0, 0.0), 0.0
        super().__init__(*arguments, **options)
        self._open.add(self)

    def __iter__(self) -> Iterator[Any]:
        with self:  # tqdm's own loop counts apart from `update`, which an inner bar calls.
            for item in self.iterable:
                yield item
                self.update()

    def under_way(self, steps: float) -> None:
        """Count this much of steps that are not finished."""
        self.part = self.n, steps
        self.update(0)

    @property
    def format_dict(self) -> dict[str, Any]:
        since, steps = self.part
        done = self.n + steps if since == self.n else self.n
        form = _FORMAT if self.total else "{desc}…"
        return super().format_dict | {"n": done, "bar_format": form}

    def display(self, msg: str | None = None, pos: int | None = None) -> bool:
        state, line = self.format_dict, str(self) if msg is None else msg  # It is "" at the end.
        share = state["n"] / self.total if self.total else 0
        if self.outer is not None:
            if line and state["elapsed"] > 1:  # A short job says little of a step's length.
                self.outer.under_way(share)
        elif file := os.environ.get(PROGRESS_FILE):
            if state["elapsed"] > 1:
                brief = self.format_meter(**state | {"bar_format": "{desc}, {remaining} left"})
                with Path(file).open("a") as lines:
                    print(json.dumps([share, line and brief]), file=lines)
        elif type(sys.stderr).__module__.startswith("ipykernel"):
            _show_in_cell(line)
        elif sys.stderr.isatty():
            return super().display(msg, pos)
        elif line and state["elapsed"] > self.logged + QUIET:
            self.logged = state["elapsed"]
            tell(line)
        return False

    def close(self) -> None:
        self._open.discard(self)
        super().close()


def _show_in_cell(line: str) -> None:
    """A cell's bars share one output, as JupyterLab hides whatever comes after the fiftieth."""
    from IPython.display import display

    cell = sys.stderr.parent_header.get("msg_id", "progress")  # type: ignore[union-attr]
    display({"text/plain": line} if line else {}, raw=True, display_id=cell, update=cell in _cells)
    _cells.add(cell)


Bar.set_lock(RLock())  # tqdm's own is a semaphore, which a stopped worker would leak.

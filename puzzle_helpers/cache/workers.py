"""A few worker processes, which are kept for the next call because starting one takes seconds."""

import functools
import os
import signal
import sys
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, wait
from multiprocessing import parent_process
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from joblib import cpu_count
from joblib.externals.loky import ProcessPoolExecutor, process_executor

from puzzle_helpers.cache.pickling import dumps, loads
from puzzle_helpers.errors import PuzzleError
from puzzle_helpers.progress import PROGRESS_FILE, bar, last_progress

MOST_WORKERS = 4
ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "MKL", "OPENBLAS")}


class Interrupted(KeyboardInterrupt):
    def _render_traceback_(self) -> list[str]:
        return [f"Interrupted: {self}."]  # IPython shows this in place of a traceback.


def worker_count() -> int:
    return 1 if parent_process() else min(MOST_WORKERS, cpu_count())


def in_workers(title: str, jobs: Mapping[Any, Callable[[], None]]) -> Generator[Any, None, None]:
    """Each job (a key), once a worker has tried its task or none can. A bar shows the progress."""
    count = worker_count()
    if min(count, len(jobs)) == 1:
        yield from bar(title, jobs)
        return
    waiting = list(enumerate(jobs))
    running: dict[Any, tuple[Any, Path]] = {}  # each future, with its job and its progress file
    with bar(title, total=len(jobs)) as progress, TemporaryDirectory() as folder:
        try:
            while waiting or running:
                while waiting and len(running) < count:  # With a queue, loky cannot stop quietly.
                    number, job = waiting.pop(0)
                    file = Path(folder, str(number))
                    setting = Path.cwd(), sys.path, os.environ | {PROGRESS_FILE: str(file)}
                    running[_pool(count).submit(_work, *setting, _parcel(jobs[job]))] = job, file
                for future in wait(running, 0.5, FIRST_COMPLETED).done:
                    if isinstance(error := future.exception(), PuzzleError | BrokenExecutor):
                        raise error
                    yield running.pop(future)[0]
                    progress.update()
                progress.under_way(sum(last_progress(file)[0] for _, file in running.values()))
        except BaseException:
            _pool(count).shutdown(kill_workers=True)
            _pool.cache_clear()
            raise


def _parcel(task: Callable[[], None]) -> bytes:
    try:
        return dumps(task)
    except Exception:  # A task may refuse to be pickled in any way it likes.
        return b""


@functools.cache
def _pool(count: int) -> ProcessPoolExecutor:
    """Its workers ignore an interrupt, which Jupyter sends them even when they are idle."""
    deaf = {"initializer": signal.signal, "initargs": (signal.SIGINT, signal.SIG_IGN)}
    return ProcessPoolExecutor(count, timeout=300, env=ONE_THREAD, **deaf)


def _work(folder: Path, path: list[str], variables: dict[str, str], parcel: bytes) -> None:
    """Run in the folder and the environment that the caller has now."""
    # loky takes 300 MB of growth for a leak, and a kernel machine alone takes that much.
    process_executor._MAX_MEMORY_LEAK_SIZE = 1_000_000_000
    sys.path[:] = path
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables | ONE_THREAD)
    loads(parcel)()

"""Running the notebooks side by side with papermill, each in a fresh kernel of this Python."""

import logging
import os
import signal
import subprocess
from collections.abc import Mapping
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import Any

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager
from nbformat import NotebookNode
from papermill.clientwrap import PapermillNotebookClient
from papermill.engines import NotebookExecutionManager
from papermill.iorw import load_notebook_node
from papermill.parameterize import parameterize_notebook

from puzzle_helpers.cache.workers import ONE_THREAD
from puzzle_helpers.errors import PuzzleError
from puzzle_helpers.essay import EndOfChapter
from puzzle_helpers.progress import PROGRESS_FILE, bar, last_progress
from puzzle_helpers.tools.report.notebooks import tidy


class _Run:
    """One notebook's kernel, and the place that it has reached."""

    def __init__(self, name: str, notebook: NotebookNode, folder: Path, may_end: bool) -> None:
        self.name, self.notebook, self.may_end = name, load_notebook_node(notebook), may_end
        self.progress_file = folder.resolve() / f"{name}.progress"
        self.place, self.share, self.done = "start-up", 0.0, False
        # With no folders to search, a user's own "python3" kernel cannot take the place of ours.
        self.kernel = KernelManager(
            kernel_spec_manager=KernelSpecManager(kernel_dirs=[]),
            client_class="jupyter_client.asynchronous.AsyncKernelClient",
        )

    def before_cell(self, cell: NotebookNode, cell_index: int) -> None:
        first_line = cell.source.strip().partition("\n")[0][:60]
        self.place = f"cell {cell_index + 1} (`{first_line}`)"
        self.share = cell_index / len(self.notebook.cells)

    def after_cell(self, execute_reply: Any, **cell: Any) -> None:
        """papermill would take some ways of quitting for success."""
        reply = execute_reply["content"]
        if any(request["source"] == "ask_exit" for request in reply.get("payload", [])):
            raise RuntimeError("it told the kernel to quit")
        kind = reply.get("ename", reply["status"])
        if kind != "ok" and not (self.may_end and kind == EndOfChapter.__name__):
            raise RuntimeError(f"{kind}: {reply.get('evalue') or 'it ended the notebook early'}")

    def execute(self, values: dict[str, Any]) -> NotebookNode:
        if values:
            self.notebook = parameterize_notebook(
                self.notebook, values, kernel_name="python3", language="python"
            )
        record = NotebookExecutionManager(self.notebook, progress_bar=False, autosave_cell_every=0)
        record.notebook_start()
        client = PapermillNotebookClient(record, self.kernel, shutdown_kernel="immediate")
        client.on_cell_start, client.on_cell_executed = self.before_cell, self.after_cell
        client.iopub_timeout = 600  # A busy machine delays a cell's output.
        try:
            executed = client.execute(cleanup_kc=True)  # This ends the kernel and its workers.
        except RuntimeError as error:  # or the kernel died, for want of memory perhaps
            cause = " ".join(str(error).split())
            raise PuzzleError(f"{self.name} failed in {self.place}: {cause}") from error
        self.done = True
        return tidy(executed)

    def kill(self) -> None:
        with suppress(Exception):  # It may have gone already. Its workers go with it.
            self.kernel.signal_kernel(getattr(signal, "SIGKILL", signal.SIGTERM))


def execute(
    notebooks: Mapping[str, NotebookNode],
    values: Mapping[str, dict[str, Any]],
    environment: Mapping[str, str],
    folder: Path,
    may_end: bool,
) -> dict[str, NotebookNode]:
    """The executed notebooks. The first failure stops them all and says where it happened.
    Stopping short of the end is a failure, unless a chapter `may_end` and says that it does."""
    logging.getLogger("papermill").setLevel(logging.CRITICAL)
    runs = [_Run(name, notebook, folder, may_end) for name, notebook in notebooks.items()]
    # One thread each: the notebooks share the cores, and sums come in a repeatable order.
    # With the last, and --ignore-cwd, a folder here cannot pass for a module of its name.
    variables = {**os.environ, **ONE_THREAD, **environment, "PYTHONSAFEPATH": "1"}
    pool = ThreadPoolExecutor(len(runs))
    # If we are killed, this shell's input ends, and it ends the process groups that we told it.
    script = "for group in $(cat); do kill -s KILL -- -$group; done"
    guard: Any = subprocess.Popen(
        ["sh", "-c", script], stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True,
        start_new_session=True,
    )  # fmt: skip
    try:
        for run in runs:
            run.kernel.start_kernel(
                env=variables | {PROGRESS_FILE: str(run.progress_file)},
                stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
                extra_arguments=["--HistoryManager.enabled=False", "--ignore-cwd"],
            )  # fmt: skip
            print(getattr(run.kernel.provisioner, "pgid", None) or "", file=guard.stdin, flush=True)
        with bar("notebooks", total=1) as progress:
            jobs = {run.name: pool.submit(run.execute, values[run.name]) for run in runs}
            while left := [run for run in runs if not run.done]:
                last = min(left, key=lambda run: run.share)
                job = last_progress(last.progress_file)[1] or last.place
                progress.set_postfix_str(f"{last.name}: {job}", refresh=False)
                progress.under_way(last.share)
                for finished in wait(jobs.values(), 0.5, FIRST_EXCEPTION).done:
                    finished.result()
            return {name: future.result() for name, future in jobs.items()}
    except KeyboardInterrupt:
        places = "; ".join(f"{run.name} in {run.place}" for run in runs if not run.done)
        raise KeyboardInterrupt(places) from None
    finally:
        for run in runs:
            if not run.done:
                run.kill()
        guard.kill()
        guard.communicate()
        pool.shutdown()

"""`puzzle-helpers report`: check, execute, render, and only then replace the previous report."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import nbformat
from filelock import FileLock

from puzzle_helpers.errors import PuzzleError
from puzzle_helpers.loading import PRACTICE, find_puzzle, load_puzzle
from puzzle_helpers.puzzle.folder import read_settings
from puzzle_helpers.puzzle.official import FILES
from puzzle_helpers.storage import replace_all, scratch
from puzzle_helpers.tools.report import notebooks as nb
from puzzle_helpers.tools.report.execute import execute
from puzzle_helpers.tools.report.headlines import with_table
from puzzle_helpers.tools.report.publish import FIGURES, placings
from puzzle_helpers.tools.report.repository import repository
from puzzle_helpers.tools.report.site import write_site

_PARTS = ("notebooks", "figures", "html", "models")
# All the heads that a report may save.
_MODELS = ("monitored", "backdoor", "stripes", "warp", "spiral")


def build_report(
    source: str | None, out: Path | None, given: Mapping[str, str], progress: Callable[[str], None]
) -> Path:
    """Build the report and return its front page."""
    sources = nb.read_all()
    defaults = {name: nb.defaults(notebook, name) for name, notebook in sources.items()}
    known = {key: value for each in reversed(defaults.values()) for key, value in each.items()}
    values = nb.check_parameters(given, known)
    address = repository()

    progress("Getting the puzzle")
    folder = find_puzzle(source or known.get("puzzle_dir"))
    if folder is None:
        progress("Making the practice puzzle (about a minute the first time)")
    else:
        values = read_settings(folder) | values
    changed = {
        name: {key: value for key, value in values.items() if each.get(key, value) != value}
        for name, each in defaults.items()
    }
    settings = {k: value for k, value in (known | values).items() if k in ("layer", "encoder")}
    puzzle = load_puzzle(folder or PRACTICE, **settings)
    standard = puzzle.as_posed and not any(changed.values())
    root, in_place = _destination(out, folder, puzzle.kind, standard)
    _ = puzzle.embeddings

    with scratch(root) as stage:
        (stage / "notebooks").mkdir()  # Now, as an empty stage is not known for a killed run's.
        environment = {
            "PUZZLE_HELPERS_PUZZLE": str(folder.resolve()) if folder else PRACTICE,
            "PUZZLE_HELPERS_MODELS": str((stage / "models").resolve()),
        }
        for name, notebook in sources.items():
            if not puzzle.as_posed:
                notebook.cells = [c for c in notebook.cells if nb.OFFICIAL not in nb.tags(c)]
            if defaults[name].get("puzzle_dir"):  # Left in the cell by a reader; ours must win.
                changed[name]["puzzle_dir"] = ""
        progress("Running the notebooks (some minutes the first time)")
        executed = execute(sources, changed, environment, stage, not standard)
        progress("Writing figures and pages")
        for name, notebook in executed.items():
            nbformat.write(notebook, stage / "notebooks" / f"{name}.ipynb")
        nb.write_figures(executed, puzzle.kind, stage / "figures")
        sentences = {split: list(texts) for split, texts in puzzle.texts._asdict().items()}
        write_site(executed, sentences, puzzle.kind, stage / "html", address)
        with FileLock(root / ".lock"):
            moves = _moves(stage, root, in_place)
            if in_place:
                _check_unedited(sources)
                if (readme := Path("README.md")).exists():
                    text = with_table(readme.read_text("utf-8"), nb.results(executed))
                    (stage / readme).write_text(text, "utf-8")
                    moves[stage / readme] = readme
            replace_all(moves, stage)
            for name in _MODELS:
                for emptied in (root / "models" / name / "data", root / "models" / name):
                    with suppress(OSError):
                        emptied.rmdir()
    for name, notebook in executed.items():
        for _, details in nb.marked(notebook, "failed"):
            progress(f"{name}: {details['failed']}")
    return root / "html" / "index.html"


def _destination(
    out: Path | None, folder: Path | None, kind: str, standard: bool
) -> tuple[Path, bool]:
    """The folder that receives the report, and whether the committed one is rewritten too."""
    if out is None:
        if standard and nb.is_checkout(Path.cwd()):
            return Path("build"), True
        name = re.sub(r"[^\w-]+", "-", folder.resolve().name).strip("-") if folder else ""
        places = {"official": "" if standard else "custom", "practice": "practice"}
        out = Path("build", places.get(kind, f"puzzles/{name or 'puzzle'}"))
    if nb.is_checkout(out):
        raise PuzzleError(f"{out}: holds the committed report; choose another folder for --out")
    if out.exists() and not out.is_dir():
        raise PuzzleError(f"{out}: is not a folder")
    if folder and folder.resolve().is_relative_to((out / "models").resolve()):
        raise PuzzleError(f"{folder}: lies among this report's own models; choose another --out")
    taken = [part for part in _PARTS if (out / part).exists()]
    if taken and not (out / "html" / "figures" / "results.json").exists():
        raise PuzzleError(f"{out}: has a {taken[0]}/ that no report wrote; choose another folder")
    return out, False


def _moves(stage: Path, root: Path, in_place: bool) -> dict[Path, Path]:
    homes = {part: root / part for part in _PARTS}
    earlier = [homes["models"] / model / file for model in _MODELS for file in FILES]
    if in_place:  # A checkout's figures came without a site.
        homes |= {part: Path(part) for part in ("notebooks", "figures")}
        earlier += homes["figures"].glob(FIGURES)
    return placings(stage, homes, earlier)


def _check_unedited(as_read: Mapping[str, nbformat.NotebookNode]) -> None:
    """Another report may have rewritten a notebook's outputs, but nobody its cells."""
    for name, now in nb.read_all().items():
        if [cell.source for cell in now.cells] != [cell.source for cell in as_read[name].cells]:
            raise PuzzleError(f"{name}.ipynb was edited during the run; run the report again")

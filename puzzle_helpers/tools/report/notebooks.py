"""The three notebooks as files: finding them, their parameters, and tidying them after a run."""

import ast
import base64
import difflib
import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import nbformat
from nbformat import NotebookNode

from puzzle_helpers.errors import PuzzleError
from puzzle_helpers.essay import KEY, EndOfChapter, fill_preview

NAMES = ("task1_lda", "task2_pca", "task3_warp")
# Cell tags: a passage about the official puzzle alone, and one that outlives an early ending.
OFFICIAL, CLOSING = "official", "closing"
_NUMBERS = {int: "a whole number", float: "a number"}
_MAY_BE_ZERO = ("layer", "seed", "weight", "weight_decay")


def is_checkout(folder: Path) -> bool:
    notebooks = all((folder / "notebooks" / f"{name}.ipynb").is_file() for name in NAMES)
    return notebooks and (folder / "pyproject.toml").is_file()


def source_folder() -> Path:
    """The notebooks of the checkout that we are in, or else those installed with the package."""
    package = Path(__file__).parents[2]
    checkout = next(filter(is_checkout, (Path.cwd(), package.parent)), package)
    return checkout / "notebooks"


def read(path: Path) -> NotebookNode:
    try:
        return nbformat.read(path, as_version=4)
    except (ValueError, AttributeError, nbformat.ValidationError) as error:
        raise PuzzleError(f"{path}: is not a valid notebook") from error


def read_all() -> dict[str, NotebookNode]:
    return {name: read(source_folder() / f"{name}.ipynb") for name in NAMES}


def tags(cell: NotebookNode) -> list[str]:
    return cell.metadata.get("tags", [])


def defaults(notebook: NotebookNode, name: str) -> dict[str, Any]:
    """The names and values in the notebook's parameters cell."""
    source = "\n".join(cell.source for cell in notebook.cells if "parameters" in tags(cell))
    try:
        lines: list[Any] = ast.parse(source).body
        return {line.targets[0].id: ast.literal_eval(line.value) for line in lines}
    except (SyntaxError, ValueError, AttributeError) as error:
        raise PuzzleError(
            f"{name}: the parameters cell may hold only lines such as `name = 1`"
        ) from error


def check_parameters(given: Mapping[str, str], known: Mapping[str, Any]) -> dict[str, Any]:
    """Convert each value to its default's type. papermill would only warn of a wrong name."""
    values = {}
    for name, text in given.items():
        if name == "puzzle_dir":
            raise PuzzleError("give the puzzle as --puzzle DIR or PUZZLE=DIR, not as a parameter")
        if name not in known:
            near = difflib.get_close_matches(name, known, 1)
            hint = f"did you mean {near[0]}?" if near else f"choose from {', '.join(sorted(known))}"
            raise PuzzleError(f"unknown parameter {name!r}; {hint}")
        values[name] = _convert(name, text, type(known[name]))
    return values


def _convert(name: str, text: str, kind: type) -> Any:
    if kind is str:
        if not text.strip():
            raise PuzzleError(f"parameter {name} must not be empty")
        return text
    if kind not in _NUMBERS:
        raise PuzzleError(f"parameter {name} is no text or number, so set it in its cell")
    with suppress(ValueError):
        if 0 < (value := kind(text)) < 2**31 or (value == 0 and name in _MAY_BE_ZERO):
            return value
    floor = ", 0 or more" if name in _MAY_BE_ZERO else " above 0"
    raise PuzzleError(f"parameter {name} must be {_NUMBERS[kind]}{floor}: {text!r}")


def tidy(notebook: NotebookNode) -> NotebookNode:
    """Drop all that differs between runs (timings, paths, logs), and cells after an early end."""
    notebook.metadata = {
        "kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"},
        "language_info": {"name": "python", "pygments_lexer": "ipython3"},
    }
    cells, ended = [], False
    for cell in notebook.cells:
        if ended and CLOSING not in tags(cell):
            continue
        ended |= any(out.get("ename") == EndOfChapter.__name__ for out in cell.get("outputs", []))
        for noise in ("papermill", "execution", "jupyter", "cellView"):
            cell.metadata.pop(noise, None)
        if "folded" in tags(cell):  # as JupyterLab and Colab spell it
            cell.metadata.update(jupyter={"source_hidden": True}, cellView="form")
        if not tags(cell):
            cell.metadata.pop("tags", None)
        if "injected-parameters" in tags(cell):
            cell.id = "injected-parameters"
        if cell.cell_type == "code":
            cell.outputs = _tidy_outputs(cell.outputs)
            cell.metadata[KEY] = {"ran": stamp(cell)}
        cells.append(cell)
    notebook.cells = cells
    for preview, _ in marked(notebook, "preview"):
        preview.data.pop("image/png", None)  # It is an earlier run's.
        preview.metadata.pop("image/png", None)
        fill_preview(preview, notebook)
    return notebook


def stamp(cell: NotebookNode) -> str:
    """A hash of a cell's source. It is stored by a run, so that a later edit shows."""
    return hashlib.sha256(cell.source.encode()).hexdigest()[:12]


def _tidy_outputs(outputs: list[NotebookNode]) -> list[NotebookNode]:
    kept: list[NotebookNode] = []
    for output in outputs:
        if output.output_type == "error" or output.get("name") == "stderr":
            continue
        if output.output_type == "stream" and kept and kept[-1].output_type == "stream":
            kept[-1].text += output.text
        else:
            kept.append(output)
    return kept


def marked(notebook: NotebookNode, key: str) -> Iterator[tuple[NotebookNode, dict[str, Any]]]:
    """The outputs that `Essay` marked with this key, each with its details."""
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            if key in (details := output.get("metadata", {}).get(KEY, {})):
                yield output, details


def results(notebooks: Mapping[str, NotebookNode]) -> dict[str, Any]:
    """What the notebooks recorded, under "task1", "task2" and "task3"."""
    found: dict[str, Any] = {}
    for name, notebook in notebooks.items():
        for _, details in marked(notebook, "results"):
            found.setdefault(name.split("_")[0], {}).update(details["results"])
    return found


def write_figures(notebooks: Mapping[str, NotebookNode], kind: str, folder: Path) -> None:
    """Each figure as a file, and `results.json`."""
    folder.mkdir(parents=True, exist_ok=True)
    for notebook in notebooks.values():
        for output, details in marked(notebook, "figure"):
            png = base64.b64decode(output.data["image/png"])
            (folder / f"{details['figure']}.png").write_bytes(png)
    text = json.dumps({"puzzle": kind} | results(notebooks), indent=2, sort_keys=True)
    (folder / "results.json").write_text(text + "\n")

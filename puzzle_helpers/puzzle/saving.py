"""Writing a puzzle folder, so that no load ever reads a mixture of old and new files."""

import json
import shutil
import warnings
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np

from puzzle_helpers.arrays import Array, Splits
from puzzle_helpers.errors import PuzzleError
from puzzle_helpers.puzzle.dataset import Table
from puzzle_helpers.puzzle.folder import ENDINGS, UNFINISHED, chosen_file, read_settings
from puzzle_helpers.puzzle.official import FILES, is_official
from puzzle_helpers.storage import locked, replace_all, scratch


def write_folder(
    folder: Path, features: tuple[str, ...], texts: Splits, labels: Splits, files: dict[str, bytes]
) -> None:
    """Write the data, unless the folder has those rows already, and the other `files`."""
    files = files | {"feature_names.json": json.dumps(features).encode() + b"\n"}
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder), warnings.catch_warnings(action="ignore"):  # about the files that go
        _check_replaceable(folder)
        for stem, sentences, table in zip(("data/train", "data/test"), texts, labels, strict=True):
            if _holds(chosen_file(folder, stem), features, sentences, table):
                continue
            if (folder / "data").is_symlink():
                raise PuzzleError(f"{folder}: its data/ is a link to other rows; choose another")
            rows = zip(sentences, table.tolist(), strict=True)
            lines = (json.dumps({"text": text, "labels": row}) + "\n" for text, row in rows)
            files[f"{stem}.jsonl"] = "".join(lines).encode()
        with scratch(folder) as stage:
            (stage / "new/data").mkdir(parents=True)
            for name, content in files.items():
                (stage / "new" / name).write_bytes(content)
            _move_in({stage / "new": folder})


def _check_replaceable(folder: Path) -> None:
    if is_official(folder):
        raise PuzzleError(f"{folder}: holds the official puzzle; choose another folder")
    read_settings(folder)  # It refuses a puzzle.json that is not ours.
    parts = [folder / "feature_names.json", *(chosen_file(folder, stem) for stem in ENDINGS)]
    taken = [name for name in FILES if (folder / name).exists()]
    if taken and not all(map(Path.is_file, parts)) and not (folder / UNFINISHED).exists():
        raise PuzzleError(f"{folder}: has a {taken[0]} but is no saved puzzle; choose another")


def _holds(path: Path, features: tuple[str, ...], texts: Array, labels: Array) -> bool:
    with suppress(PuzzleError):
        table = Table(path, least=1)
        return np.array_equal(table.texts, texts) and np.array_equal(table.labels(features), labels)
    return False


def install(folders: Mapping[Path, Path]) -> None:
    """Move the files of each new folder (a key) into its place (the value). Others there stay."""
    with ExitStack() as stack:
        staged = {}
        for new, place in sorted(folders.items(), key=lambda item: item[1]):
            stage = stack.enter_context(scratch(place))
            stack.enter_context(locked(place))
            staged[shutil.copytree(new, stage / "new")] = place  # It may cross to another disk.
        _move_in(staged)


def _move_in(folders: Mapping[Path, Path]) -> None:
    """Meanwhile the old files lie in the folder `UNFINISHED`, which only a kill leaves behind."""
    moves = {
        file: place / file.relative_to(new)
        for new, place in folders.items()
        for file in filter(Path.is_file, new.rglob("*"))
    }
    marks = [place / UNFINISHED for place in folders.values()]
    fresh = [mark for mark in marks if not mark.exists()]
    try:
        for mark in fresh:
            mark.mkdir()
        replace_all(moves, marks[0])
    except BaseException:
        for mark in fresh:
            with suppress(OSError):  # It is empty if every file went back.
                mark.rmdir()
        raise
    for mark in marks:
        shutil.rmtree(mark)

"""Telling which files forge wrote, so that `--force` replaces no others and `score` knows them."""

import hashlib
import tempfile
from pathlib import Path

import torch

from puzzle_helpers.errors import PuzzleError
from puzzle_helpers.loading import find_puzzle
from puzzle_helpers.puzzle.checkpoint import read_head
from puzzle_helpers.puzzle.head import Head
from puzzle_helpers.puzzle.official import is_official
from puzzle_helpers.storage import clear_leftovers

RECEIPT = ".forged"  # a line for each file: its hash and its name
IGNORED = {RECEIPT, ".DS_Store", ".embeddings", "__pycache__"}  # The starter leaves the last two.


def write_receipt(folder: Path) -> None:
    (folder / RECEIPT).write_text("".join(_line(folder, name) for name in _files(folder)))


def is_handed_out(head: Head, source: str | None) -> bool:
    """Whether these are the weights that a forged or the official puzzle came with."""
    folder = find_puzzle(source)
    if not folder or not (folder / "model.pt").is_file():
        return False
    if not (is_official(folder) or _line(folder, "model.pt") in _receipt(folder)):
        return False
    given = read_head(folder / "model.pt", head.sizes[-1])
    return given.sizes == head.sizes and all(
        map(torch.equal, given.parameters(), head.parameters())
    )


def check_free(folder: Path, main: str, force: bool) -> None:
    """Refuse a folder that cannot be written, or that holds anything which would be lost. Its
    receipt must list the file `main`, so that a puzzle never lands in an answer key."""
    try:
        tempfile.TemporaryFile(dir=next(filter(Path.exists, [folder, *folder.parents]))).close()
    except OSError as error:
        raise PuzzleError(f"{folder}: cannot be written ({error.strerror})") from error
    clear_leftovers(folder)
    receipt = _receipt(folder)
    for name in _files(folder):
        if main not in receipt.split():
            cause = f"no receipt ({RECEIPT}) shows that forge wrote a {main} here"
            raise PuzzleError(f"{folder}: is not empty, and {cause}; choose another folder")
        if not (folder / name).is_file() or _line(folder, name) not in receipt:
            raise PuzzleError(f"{folder}: {name!r} is not as forge wrote it; choose another folder")
    if _files(folder) and not force:
        raise PuzzleError(f"{folder}: is not empty; choose another folder, or pass --force")


def _receipt(folder: Path) -> str:
    return (folder / RECEIPT).read_text(errors="replace") if (folder / RECEIPT).exists() else ""


def _files(folder: Path) -> list[str]:
    """A link to a folder counts as a file, so that nothing is written through it."""
    paths = (p.relative_to(folder) for p in folder.rglob("*") if p.is_symlink() or not p.is_dir())
    return sorted(path.as_posix() for path in paths if IGNORED.isdisjoint(path.parts))


def _line(folder: Path, name: str) -> str:
    return f"{hashlib.sha256((folder / name).read_bytes()).hexdigest()}  {name}\n"

"""Opening users' files: the limits, gzip, and text in the encodings that people save."""

import gzip
import zlib
from pathlib import Path

from bs4 import UnicodeDammit

from puzzle_helpers.errors import PuzzleError, warn

MAX_BYTES = 200_000_000
MAX_LINES = 4_000_000
MAX_ROWS = 250_000
MAX_TEXT = 1_000_000  # characters in one text
MAX_FEATURES = 64


def read_bytes(path: Path) -> bytes:
    if not path.is_file():
        raise PuzzleError(f"{path}: {'is not a file' if path.exists() else 'no such file'}")
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise PuzzleError(f"{path}: is truncated or not gzip") from error
    if not raw:
        raise PuzzleError(f"{path}: is empty")
    if len(raw) > MAX_BYTES:
        raise PuzzleError(f"{path}: is over the limit of {MAX_BYTES:,} bytes")
    if raw.startswith(b"version https://git-lfs"):
        raise PuzzleError(f"{path}: is only a Git LFS pointer; fetch the file with `git lfs pull`")
    return raw


def decode(raw: bytes, path: Path) -> str:
    """The text, with plain newlines."""
    found = UnicodeDammit(raw, user_encodings=["utf-8", "windows-1252"])
    text, encoding = found.unicode_markup or "", found.original_encoding or ""
    known = encoding.startswith(("utf", "windows-1252"))
    if not known or found.contains_replacement_characters or "\0" in text[:2]:
        raise PuzzleError(f"{path}: is truncated or in an unknown encoding; save it as UTF-8")
    if encoding == "windows-1252":
        warn(f"{path}: read as Windows-1252; save it as UTF-8 if it is not Western European")
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")

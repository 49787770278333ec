"""Opening users' files: the limits, gzip, and text in the encodings that people save."""

import gzip
import json
import zlib
from pathlib import Path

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
    if len(raw) > MAX_BYTES:
        raise PuzzleError(f"{path}: is over the limit of {MAX_BYTES:,} bytes")
    if raw.startswith(b"version https://git-lfs"):
        raise PuzzleError(f"{path}: is only a Git LFS pointer; fetch the file with `git lfs pull`")
    return raw


def decode(raw: bytes, path: Path) -> str:
    """The text, with plain newlines. Unicode is decoded exactly, since a guess can garble it."""
    try:
        text = raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError as error:
        from charset_normalizer import from_bytes

        if not (text := str(from_bytes(raw, cp_isolation=["cp1252"]).best() or "")):
            row = raw[: error.start].count(b"\n") + 1
            raise PuzzleError(f"{path}, row {row}: is truncated or not UTF-8 text") from error
        warn(f"{path}: read as Windows-1252; save it as UTF-8 if it is not Western European")
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")

"""Tables and JSON as numbered records. What the values mean is for `dataset`."""

import csv
import io
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from puzzle_helpers.errors import PuzzleError
from puzzle_helpers.puzzle.files import MAX_BYTES, MAX_LINES, MAX_ROWS, decode, read_bytes

AGAIN = " (again)"  # ends the name of a column that repeats an earlier one's
_HEADER_WITHIN = 50
_is_label = re.compile(r"[01]([.,e]\S*)?|true|false|yes|no|[yntf]|\[.*\]").fullmatch


def clean_name(name: str) -> str:
    """A name as we compare it: one spelling of each accent, no case, no stray spaces."""
    return " ".join(unicodedata.normalize("NFC", name).lower().split())


def read_records(path: Path, text_keys: Collection[str]) -> dict[int, dict[str, Any]]:
    """Each row's values, by its number. The text column's likely names help to find a header."""
    records: dict[int, dict[str, Any]] = {}
    for row, values in _rows(path, text_keys):
        if not isinstance(values, dict):
            raise PuzzleError(f"{path}, row {row}: expected a JSON object")
        if len(records) == MAX_ROWS:
            raise PuzzleError(f"{path}, row {row}: over the limit of {MAX_ROWS:,} rows")
        records[row] = {clean_name(key): value for key, value in values.items()}
    return records


def _rows(path: Path, text_keys: Collection[str]) -> Iterator[tuple[int, Any]]:
    raw = read_bytes(path)
    try:
        if raw.startswith(b"PAR1") and b"\0" in raw:
            yield from enumerate(_parquet(raw), 1)
            return
        if raw.startswith(b"PK\3\4"):
            from pandas import read_excel

            sheet = read_excel(io.BytesIO(raw), header=None, na_filter=False, nrows=2 * MAX_ROWS)
            raw = sheet.to_csv(header=False, index=False).encode("utf-8-sig")
    except Exception as error:  # Each library has a dozen types for a damaged file.
        raise PuzzleError(f"{path}: is truncated, or neither .xlsx nor Parquet") from error
    text = decode(raw, path)
    if max(text.count("\n"), text.count("},")) > MAX_LINES:  # Too many even to split up.
        raise PuzzleError(f"{path}: over the limit of {MAX_ROWS:,} rows or {MAX_LINES:,} lines")
    if re.match(r'\s*\[\s*\{\s*"', text):
        yield from enumerate(_parse_json(text, path), 1)
    elif columns := _json_columns(text, path):
        for row, index in enumerate(dict.fromkeys(chain(*columns.values())), 1):
            yield row, {name: cells.get(index) for name, cells in columns.items()}
    elif path.suffix.lower() in (".jsonl", ".ndjson", ".json") or re.match(r"\s*\{", text):
        lines = enumerate(text.split("\n"), 1)
        yield from ((row, _parse_json(line, path, row)) for row, line in lines if line.strip())
    else:
        yield from _table(io.StringIO(text).readlines(), path, text_keys)


def _parquet(raw: bytes) -> Iterator[dict[str, Any]]:
    """Only labels are ever nested. Other such columns, as of embeddings, are large and not read."""
    from pyarrow.parquet import ParquetFile

    file = ParquetFile(io.BytesIO(raw))
    nested = [field.name for field in file.schema_arrow if field.type.num_fields]
    unread = {name: "[…]" for name in nested if clean_name(name) not in ("label", "labels")}
    wanted = [name for name in file.schema_arrow.names if name not in unread]
    for batch in file.iter_batches(1000, columns=wanted):
        yield from (row | unread for row in batch.to_pylist())


def _json_columns(text: str, path: Path) -> dict[str, dict[str, Any]]:
    """A file that is one JSON object holds an object for each column, as pandas writes it."""
    try:
        whole = json.loads(text) if re.match(r"\s*\{", text) else {}
    except (ValueError, RecursionError):
        return {}  # It has an object on each line, or is damaged.
    if not all(isinstance(cells, dict) and len(cells) > len(whole) for cells in whole.values()):
        raise PuzzleError(f"{path}: is one JSON object; save a list of rows (orient='records')")
    return whole


def read_json(path: Path) -> Any:
    return _parse_json(decode(read_bytes(path), path), path)


def _parse_json(text: str, path: Path, first_row: int = 1) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        row = first_row + getattr(error, "lineno", 1) - 1
        raise PuzzleError(f"{path}, row {row}: is truncated or not JSON") from error


def _table(lines: list[str], path: Path, text_keys: Collection[str]) -> Iterator[tuple[int, Any]]:
    csv.field_size_limit(MAX_BYTES)
    delimiter, start, names = _find_header(lines, path, text_keys)
    header = [name + AGAIN if name and name in names[:n] else name for n, name in enumerate(names)]
    body: Iterable[str] = lines[start:]
    if delimiter == "\t" and len({line.count("\t") for line in body if line.strip()}) == 1:
        body = ("\t".join(map(_quote, line.rstrip("\n").split("\t"))) for line in body)
    reader = csv.reader(body, delimiter=delimiter, strict=True, skipinitialspace=True)
    row = start + 1
    try:
        for cells in reader:
            if "".join(cells[len(header) :]).strip():
                raise PuzzleError(
                    f"{path}, row {row}: has {len(cells)} values for {len(header)} columns; "
                    f"put quotes round a text that holds {delimiter!r}"
                )
            if "".join(cells).strip():
                padded = [*cells, *[None] * len(header)]
                yield row, {name: cell for name, cell in zip(header, padded, strict=False) if name}
            row = start + 1 + reader.line_num
    except csv.Error as error:
        raise PuzzleError(f"{path}, row {row}: is truncated or has a stray quote") from error


def _find_header(lines: list[str], path: Path, keys: Collection[str]) -> tuple[str, int, list[str]]:
    """The delimiter that splits the most rows under a header; that header's line; and its names."""
    found = []
    for delimiter in "\t;|,":  # The comma loses a tie, since sentences hold commas.
        rows = _split(lines[: 4 * _HEADER_WITHIN], delimiter)
        if headers := _headers(rows, {*keys, "label", "labels"}):
            found.append((sum(line > headers[-1] for line in rows), delimiter, headers, rows))
    if not found:
        raise PuzzleError(f"{path}: no header in rows 1 to {_HEADER_WITHIN}; name a column 'text'")
    _, delimiter, (line, *others), rows = max(found, key=lambda each: each[0])
    if others:
        advice = "remove any title above it, or name a column 'text'"
        raise PuzzleError(f"{path}: row {line} or row {others[0]} could be the header; {advice}")
    return delimiter, line, rows[line]


def _split(lines: list[str], delimiter: str) -> dict[int, list[str]]:
    """The rows of several cells, by the line on which each ends."""
    rows, done = {}, 0
    while done < len(lines):
        reader = csv.reader(lines[done:], delimiter=delimiter, strict=True, skipinitialspace=True)
        try:
            cells = [clean_name(cell) for cell in next(reader)]
            done += reader.line_num
            rows[done] = cells
        except csv.Error:  # a stray quote, as in a title
            done += 1
    return {line: cells for line, cells in rows.items() if len(cells) > 1 and any(cells)}


def _headers(rows: dict[int, list[str]], keys: set[str]) -> list[int]:
    """The last row that names a known column and holds no label, or else the widest that hold none.
    Labels recur down their column, which tells them from a name such as "y" or "no"."""
    counts = Counter(place for cells in rows.values() for place in enumerate(cells))
    named, widths = [], {}
    for line, cells in rows.items():
        filled = [column for column, cell in enumerate(cells) if cell]
        if line > _HEADER_WITHIN or len(filled) < 2:
            continue
        repeats = [counts[column, cell] for column, cell in enumerate(cells) if _is_label(cell)]
        if not keys.isdisjoint(cells) and (line == min(rows) or max(repeats, default=1) == 1):
            named.append(cells)
        elif not repeats:
            widths[line] = filled[-1]
    if named:  # A header may come again further down.
        return [next(line for line in rows if rows[line] == named[-1])]
    return [line for line in widths if widths[line] == max(widths.values())]


def _quote(cell: str) -> str:
    """Many programs write TSV unquoted, so there a quote is plain text unless it is well formed."""
    return cell if re.fullmatch(r'"([^"]++|"")*+"', cell) else '"' + cell.replace('"', '""') + '"'

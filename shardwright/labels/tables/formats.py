"""Opens a label file by its content: Parquet, a spreadsheet, JSON, JSON Lines or delimited text."""

import io
import json
import re
from collections.abc import Collection, Iterator
from itertools import chain, islice
from typing import IO, Any

from shardwright.labels.tables.columns import is_path_name, names_image
from shardwright.labels.tables.decoding import decode
from shardwright.labels.tables.delimited import find_header, read_delimited
from shardwright.labels.tables.table import SAMPLE_ROWS, Row, Table, TableError, to_cell

_STARTS_AS_JSON = re.compile(r'\s*(\{\s*("|\}|$)|\[\s*([\[\]{"]|$))')
_JSON_SHAPES = 'Use a list of objects, such as [{"file_name": "a.jpg", "label": "cat"}], or {"a.jpg": "cat"}'


def open_table(file: IO[bytes], given_names: Collection[str], encoding: str | None = None) -> Table:
    """`given_names` are the columns that the user named, which mark the header."""
    head = file.read(4)
    file.seek(0)
    if head == b"PAR1":
        return _read_parquet(file)
    if head in (b"PK\3\4", b"\xd0\xcf\x11\xe0"):
        return _read_spreadsheet(file, given_names)
    try:
        text = io.StringIO(decode(file.read(), encoding)[0], newline="")
        lines = (line.lstrip("\ufeff") for line in text)
        top = list(islice(lines, SAMPLE_ROWS))
        if _STARTS_AS_JSON.match(next((line for line in top if line.strip()), "")):
            return _read_json(top, lines)
        return read_delimited(chain(top, lines), given_names)
    except RecursionError:
        raise TableError(f"its JSON is nested too deeply. {_JSON_SHAPES}") from None


def _read_parquet(file: IO[bytes]) -> Table:
    import pyarrow
    import pyarrow.parquet

    def rows() -> Iterator[list[Any]]:
        try:
            parquet = pyarrow.parquet.ParquetFile(file)
            yield parquet.schema_arrow.names
            for batch in parquet.iter_batches(10_000, use_threads=False):
                # Through text, a float32 0.1 stays 0.1.
                columns = [c.cast("string") if c.type == pyarrow.float32() else c for c in batch.columns]
                yield from map(list, zip(*(column.to_pylist() for column in columns), strict=True))
        except (pyarrow.ArrowException, OSError) as error:
            raise TableError(f"it is a damaged Parquet file ({error}). Export it again") from None

    found = rows()
    return Table(next(found), ((number, list(map(to_cell, row))) for number, row in enumerate(found, 1)))


def _read_spreadsheet(file: IO[bytes], given_names: Collection[str]) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(file)
        sheets = [book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in book.sheet_names]
    except CalamineError as error:
        raise TableError(f"it is no readable spreadsheet ({error}). Save it as .xlsx or CSV") from None

    def names_files(sheet: list[list[Any]]) -> bool:
        cells = [cell for row in sheet[:20] for cell in row if isinstance(cell, str)]
        return any(names_image(cell) or is_path_name(cell) or cell in given_names for cell in cells)

    sheet = next(filter(names_files, sheets), None) or next(filter(None, sheets), [])
    return find_header(((number, list(map(to_cell, row))) for number, row in enumerate(sheet, 1)), given_names)


class _Repeated(dict[str, Any]):
    """A JSON object that has a key twice. Two labels for one image must not hide each other."""

    pairs: list[tuple[str, Any]]


def _json_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(plain := dict(pairs)) == len(pairs):
        return plain
    repeated = _Repeated(plain)
    repeated.pairs = pairs
    return repeated


def _read_json(top: list[str], rest: Iterator[str]) -> Table:
    filled = [line for line in top if line.strip()]
    if len(filled) > 1 and _is_json(filled[0]):
        return _from_entries(_json_lines(chain(top, rest)))
    try:
        document = json.loads("".join(chain(top, rest)), object_pairs_hook=_json_object)
    except ValueError as error:
        raise TableError(f"it is not valid JSON ({error}). Correct it there") from None
    return _from_entries(enumerate(_entries(document), 1))


def _is_json(line: str) -> bool:
    try:
        json.loads(line)
    except ValueError:
        return False
    return True


def _json_lines(lines: Iterator[str]) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(lines, 1):
        try:
            if line.strip():
                yield number, json.loads(line)
        except ValueError as error:
            cause = getattr(error, "msg", error)
            raise TableError(f"row {number} is not valid JSON ({cause}). Correct that row") from None


def _entries(document: Any) -> list[Any]:
    if isinstance(document, list):
        return document
    if {"images", "annotations"} <= document.keys():
        raise TableError(f"it holds COCO annotations, which are not read. {_JSON_SHAPES}")
    values = list(document.values())
    tables = [value for value in values if value and isinstance(value, list) and isinstance(value[0], dict | list)]
    if len(tables) == 1 and not any(map(names_image, document)):
        return tables[0]
    if any(map(is_path_name, document)) or any(map(names_image, values)):
        if all(isinstance(value, dict) for value in values):  # as pandas writes a table
            return [{name: column.get(key) for name, column in document.items()} for key in values[0]]
        if all(isinstance(value, list) and len(value) == len(values[0]) for value in values):
            return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
        return [document]
    pairs = document.pairs if isinstance(document, _Repeated) else document.items()
    if all(isinstance(value, list) for value in values) and any(names_image(v) for vs in values for v in vs):
        return [[name, label] for label, names in pairs for name in names]
    return [{**value, "file_name": name} if isinstance(value, dict) else [name, value] for name, value in pairs]


def _from_entries(entries: Iterator[tuple[int, Any]]) -> Table:
    def as_object(number: int, entry: Any) -> dict[str, Any]:
        if isinstance(entry, list) and len(entry) == 2:
            return {"file_name": entry[0], "label": entry[1]}
        if not isinstance(entry, dict):
            raise TableError(f"row {number} is neither an object nor a pair. {_JSON_SHAPES}")
        return entry

    def as_row(number: int, entry: dict[str, Any]) -> Row:
        return number, [to_cell(entry.get(column)) for column in columns]

    objects = ((number, as_object(number, entry)) for number, entry in entries)
    sample = list(islice(objects, 50 * SAMPLE_ROWS))
    columns = list(dict.fromkeys(key for _, entry in sample for key in entry))
    return Table(columns, (as_row(*numbered) for numbered in chain(sample, objects)))

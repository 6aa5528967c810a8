"""A label file of any format, as named columns and numbered rows of text."""

import json
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

Cell = str | tuple[str, ...]
Row = tuple[int, list[Cell]]  # its number as an editor shows it
SAMPLE_ROWS = 200


class Table(NamedTuple):
    columns: list[str]
    rows: Iterator[Row]
    delimiter: str = ""  # only a text table has one, and only its numbers can be in a local spelling


class TableError(Exception):
    """The message gives the cause and the way out; the caller adds the file's name."""


def to_cell(value: Any) -> Cell:
    """Typed values become the text that a clean CSV would hold."""
    if isinstance(value, str):
        return value.strip()
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e18:
        return str(int(value))
    if isinstance(value, list | tuple):
        return tuple(cell_text(to_cell(item)) for item in value)
    if isinstance(value, bytes):
        return value.decode("utf-8", "surrogateescape").strip()
    return json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, dict) else str(value)


def cell_text(cell: Cell) -> str:
    return cell if isinstance(cell, str) else json.dumps(cell, ensure_ascii=False)

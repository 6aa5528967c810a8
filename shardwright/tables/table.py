"""A table of any format, as named columns and numbered rows of text."""

import codecs
import json
import math
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from shardwright.core.encodings import OF_TABLES, encodings_of
from shardwright.core.errors import Candidate
from shardwright.tables import limits

Cell = str | tuple[str, ...]
Row = tuple[int, list[Cell]]  # its number as an editor shows it
SAMPLE_ROWS = 200
_SURE = 0.75


class Columnar(Protocol):
    """A format that can leave columns unread."""

    def sample(self) -> list[Row]:
        """The first rows, with a stand-in for each cell that is costly to read."""

    def rows(self, used: Collection[int]) -> Iterator[Row]:
        """The other columns are empty."""


class TextEncoding(NamedTuple):
    name: str
    is_guess: bool = False

    @property
    def errors(self) -> str:
        return "replace" if self.is_guess else "strict"

    def check(self, texts: Iterable[str]) -> None:
        """Raises TableError if a text that goes into the dataset depends on a guess."""
        if self.is_guess and (text := next((text for text in texts if not text.isascii()), "")):
            raise TableError(
                f"its text encoding cannot be told. As Windows-1252 it says {excerpt(text)}. Save the file as UTF-8, "
                "or name any encoding with --label-encoding",
                *encodings_of(text.encode(self.name, "ignore"), OF_TABLES),
            )


class Table(NamedTuple):
    columns: list[str]
    rows: Iterator[Row]
    delimiter: str = ""  # only a text table has one, and only its numbers can be in a local spelling
    has_header: bool = True  # else the columns are named 1, 2, 3
    format: str = ""
    encoding: TextEncoding = TextEncoding("")
    columnar: Columnar | None = None


class StrayQuoted(str):
    """A cell that opens a quote and does not close it. The quote is still in it."""


class NestedCell(str):
    """An object, as JSON."""


class Verbatim(str):
    """A tidied cell, with the value that the file has. The types text and json take that."""

    value: Any

    @classmethod
    def of(cls, tidied: str, value: Any) -> Self:
        cell = cls(tidied)
        cell.value = value
        return cell


class TableError(Exception):
    """The message gives the cause and what to do; the caller adds the file's name."""

    def __init__(self, message: str, *candidates: Candidate) -> None:
        super().__init__(message)
        self.candidates = candidates


def not_a_table() -> TableError:
    return TableError("it is no table of a known format. Save it as CSV, or if it is text, give --label-encoding")


def too_deep() -> TableError:
    return TableError(f"its lists or objects are nested more than {limits.NESTING} deep. Write one flat row per image")


def too_long(row: int) -> TableError:
    return TableError(
        f"row {row} has more than {limits.ROW_CHARACTERS:,} characters. "
        "Look for missing line breaks or a quote that is never closed, or leave out the long column"
    )


def check_width(columns: int) -> None:
    if columns > limits.COLUMNS:
        raise TableError(f"it has more than {limits.COLUMNS:,} columns. Write one row per image")


def excerpt(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")


def to_cell(value: Any) -> Cell:
    """Typed values become the text that a clean CSV would hold."""
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, list | tuple | dict):
        # Each list within a list is quoted once more, which doubles its backslashes.
        if _depth(value) > 4 or isinstance(value, dict):
            text = json.dumps(value, ensure_ascii=False, default=str)
            return NestedCell(text) if isinstance(value, dict) else (text,)
        return tuple(cell_text(to_cell(item)) for item in value)
    if value is None or (isinstance(value, float | np.floating) and math.isnan(value)):
        return ""
    if isinstance(value, float | np.floating) and float(value).is_integer() and abs(float(value)) < 1e18:
        return str(int(value))
    return value.decode("utf-8", "surrogateescape").strip() if isinstance(value, bytes) else str(value)


def _depth(value: Any) -> int:
    level = [value]
    for depth in range(1, limits.NESTING + 1):
        contents = (each.values() if isinstance(each, dict) else each for each in level)
        level = [item for items in contents for item in items if isinstance(item, list | tuple | dict)]
        if not level:
            return depth
    raise too_deep()


def cell_text(cell: Cell) -> str:
    return cell if isinstance(cell, str) else json.dumps(cell, ensure_ascii=False)


def encoding_of(data: bytes, given: str | None) -> TextEncoding:
    if given:
        return TextEncoding(given)
    if data.isascii() and b"\0" not in data and b"\x1b" not in data:  # those two could be UTF-16 or ISO 2022
        return TextEncoding("utf-8")
    import chardet

    found = chardet.detect(data, max_bytes=limits.DETECTED_BYTES)
    if data and found["confidence"] < _SURE:
        return TextEncoding("cp1252", is_guess=True)
    return TextEncoding(codecs.lookup(found["encoding"] or "utf-8").name.replace("ascii", "utf-8"))


def decode(data: bytes, given: str | None) -> tuple[str, TextEncoding]:
    """Raises UnicodeError."""
    encoding = encoding_of(data, given)
    return data.decode(encoding.name, encoding.errors).removeprefix("\ufeff"), encoding

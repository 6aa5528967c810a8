"""Opens a label file by its content: Parquet, a spreadsheet, JSON, JSON Lines or delimited text."""

import io
from collections.abc import Collection, Iterator
from itertools import count, islice
from typing import IO

from shardwright.tables import limits
from shardwright.tables.delimited import read_delimited
from shardwright.tables.json_tables import is_json_lines, json_start, read_json, read_json_lines
from shardwright.tables.quoting import Line
from shardwright.tables.table import Table, TableError, encoding_of, not_a_table, too_long

_PIECE = 1 << 20


def open_table(
    file: IO[bytes],
    given_names: Collection[str],
    encoding: str | None = None,
    name: str = "",
    verbatim: Collection[str] = (),
) -> Table:
    """`given_names` are the columns that the user named, which mark the header. `name` is the file's.

    The cells of the columns in `verbatim` keep their values.
    """
    head = file.read(32)
    file.seek(0)
    if head.startswith(b"PAR1"):
        from shardwright.tables.parquet import read_parquet

        return read_parquet(file, verbatim)
    if head.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        from shardwright.tables.spreadsheet import read_spreadsheet

        return read_spreadsheet(file, given_names)
    found = encoding_of(b"" if encoding else file.read(limits.DETECTED_BYTES + 1), encoding)
    file.seek(0)
    if b"\0" in head and not found.name.startswith(("utf-16", "utf-32")):
        raise not_a_table()
    table = _read_text(io.TextIOWrapper(file, found.name, found.errors, newline=""), given_names, name, verbatim)
    return table._replace(encoding=found)


def _read_text(text: IO[str], given_names: Collection[str], name: str, verbatim: Collection[str]) -> Table:
    top = text.read(_PIECE).lstrip("\ufeff")
    start = json_start(top)
    if start is not None and len(top) >= _PIECE - 1:
        top += text.readline(limits.ROW_CHARACTERS) + text.read(100)  # a first row may be long
    if start is not None and not is_json_lines(top[start:]):
        return read_json(_whole(top, text), start, verbatim)
    text.seek(0)
    if start is None:
        return read_delimited(numbered_lines(text), given_names, name)
    return read_json_lines(islice(numbered_lines(text), top.count("\n", 0, start), None), verbatim)


def _whole(top: str, text: IO[str]) -> str:
    pieces = [top]
    while piece := text.read(_PIECE):
        pieces.append(piece)
        if len(top) + (len(pieces) - 2) * _PIECE > limits.JSON_CHARACTERS:
            raise TableError(f"its JSON has more than {limits.JSON_CHARACTERS:,} characters. Save it as JSON Lines")
    return "".join(pieces)


def numbered_lines(text: IO[str]) -> Iterator[Line]:
    for number in count(1):
        line = text.readline(limits.ROW_CHARACTERS + 1)
        if not line:
            return
        if len(line) > limits.ROW_CHARACTERS:
            raise too_long(number)
        yield number, line.lstrip("\ufeff")  # files that were joined have several marks

"""Splits lines into cells, and tells a quoted cell of several lines from a stray quote."""

import csv
import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice

from shardwright.tables import limits
from shardwright.tables.columns import names_image
from shardwright.tables.table import SAMPLE_ROWS, Cell, Row, StrayQuoted, TableError, Verbatim, too_long

Line = tuple[int, str]
_QUOTED_CELL = re.compile(r'"(?:[^"]|"")*"')


def split_rows(lines: Iterable[Line], delimiter: str, is_comment: Callable[[str], bool]) -> Iterator[Row]:
    lines = iter(lines)
    sample = list(islice(lines, SAMPLE_ROWS)) if delimiter == "\t" else []
    return _Splitter(chain(sample, lines), delimiter, _typed_columns(sample)).rows(is_comment)


def _typed_columns(sample: list[Line]) -> dict[int, str]:
    """The columns of a TSV whose sentences stand without quotes, each with the sampled text of those."""
    columns = defaultdict[int, list[str]](list)
    for _, text in sample:
        for at, cell in enumerate(text.split("\t", limits.COLUMNS)):
            if cell := cell.strip():
                columns[at].append(cell)
    typed = {}
    for at, cells in columns.items():
        sentences = [cell for cell in cells if len(cell.split()) > 2 and not _QUOTED_CELL.fullmatch(cell)]
        if 2 * len(sentences) >= len(cells):
            typed[at] = " ".join(sentences)
    return typed


def parse(text: str, delimiter: str) -> tuple[list[str], bool]:
    """One row's cells, and whether its last quote is still open."""
    reader = csv.reader((text, ""), delimiter=delimiter, skipinitialspace=True)
    usual = csv.field_size_limit()
    if len(text) < usual:
        return [_tidied(cell, text) for cell in next(reader)], reader.line_num > 1
    csv.field_size_limit(len(text) + 1)  # the host program's setting too, so it is put back at once
    try:
        return [_tidied(cell, text) for cell in next(reader)], reader.line_num > 1
    finally:
        csv.field_size_limit(usual)


def _tidied(cell: str, row: str) -> str:
    """White space within quotes is part of a text. Outside them, it only sets the cells apart."""
    tidied = cell.strip()
    if len(tidied) < len(cell) and '"{}"'.format(cell.replace('"', '""')) in row:
        return Verbatim.of(tidied, cell)
    return tidied


class _Splitter:
    def __init__(self, lines: Iterator[Line], delimiter: str, typed_columns: dict[int, str]) -> None:
        self._lines, self._delimiter, self._typed_columns = lines, delimiter, typed_columns
        self._returned = deque[Line]()
        self._width, self._top = 0, ""  # the cells of the rows so far, and the first row with as many

    def rows(self, is_comment: Callable[[str], bool]) -> Iterator[Row]:
        while line := self._next():
            number, text = line
            if text[:1] == "#" and is_comment(text):
                continue
            cells: list[Cell] = [*(self._quoted(number, text) if '"' in text else self._plain(text))]
            if len(cells) > 1:
                self._top = self._top if len(cells) == self._width else text
                self._width = len(cells)
            yield number, cells

    def _next(self) -> Line | None:
        return self._returned.popleft() if self._returned else next(self._lines, None)

    def _plain(self, text: str) -> list[str]:
        return [cell.strip() for cell in text.split(self._delimiter, limits.COLUMNS)]

    def _quoted(self, number: int, text: str) -> list[str]:
        cells, is_open = parse(text, self._delimiter)
        if is_open:
            return self._continued(number, text) or cells[:-1] + self._from_stray(text, len(cells) - 1)
        if len(cells) < self._width and self._delimiter == "\t" and text.count("\t") + 1 == self._width:
            return list(map(_unquoted, self._plain(text)))  # two stray quotes, in different cells
        if text.count(self._delimiter) + 1 == len(cells):
            pairs = enumerate(zip(self._plain(text), cells, strict=True))
            return [plain if self._quotes_are_text(plain, at) else cell for at, (plain, cell) in pairs]
        return cells

    def _quotes_are_text(self, written: str, column: int) -> bool:
        if not written.startswith('"'):
            return False
        if not _QUOTED_CELL.fullmatch(written):  # such as: "Stop" on a sign
            return True
        # A program that leaves sentences bare quotes only those with a quote in them, and Excel those with a comma.
        bare = self._typed_columns.get(column)
        return bare is not None and len(written) > 2 and '""' not in written and ("," not in written or "," in bare)

    def _from_stray(self, text: str, closed_cells: int) -> list[str]:
        skipped = sum(cell.count(self._delimiter) + 1 for cell in parse(text, self._delimiter)[0][:closed_cells])
        return list(map(_unquoted, self._plain(text)[skipped:]))

    def _continued(self, number: int, text: str) -> list[str] | None:
        """The cells of a row that goes on below, or None if its quote is a stray one."""
        taken, size, is_open = list[Line](), len(text), True
        is_row = self._rows_like(text)
        while is_open and (line := self._next()):
            taken.append(line)
            if (size := size + len(line[1])) > limits.ROW_CHARACTERS:
                raise too_long(number)
            is_open = '"' not in line[1] or parse('"' + line[1], self._delimiter)[1]
            # The last line of a real cell brings the rest of its row, so it counts only if the first is whole too.
            if is_row(line[1]) and (is_open or is_row(text)):
                self._returned.extendleft(reversed(taken))
                return None
        if not is_open:
            return parse(text + "".join(line for _, line in taken), self._delimiter)[0]
        if any(line.strip() for _, line in taken):
            raise TableError(f"row {number} has a quote that is never closed. Close or remove it")
        return None

    def _rows_like(self, first: str) -> Callable[[str], bool]:
        """A test of whether a line could stand on its own, as a row of the kind that `first` starts."""
        # In prose a space follows the comma. In a table it does so everywhere or nowhere.
        mark = re.escape(self._delimiter)
        is_tight = self._delimiter != "\t" and re.search(f"{mark}(?! )", self._top or first)
        between = re.compile(mark + ("(?! )" if is_tight else ""))
        closed = parse(first, self._delimiter)[0][:-1]
        name_at = next((at for at, cell in enumerate(closed) if names_image(cell)), None)
        first_width = len(between.split(first))
        width = self._width or first_width

        def is_row(text: str) -> bool:
            cells = [_unquoted(cell.strip()) for cell in between.split(text, limits.COLUMNS)]
            if len(cells) < 2:
                return False
            if name_at is None:
                return len(cells) >= width or any(map(names_image, cells))
            is_whole = min(len(cells), first_width) >= width
            names = [cell.rstrip('"') if is_whole else cell for cell in cells[: name_at + 1]]
            return any(map(names_image, names))

        return is_row


def _unquoted(cell: str) -> str:
    if cell[:1] != '"':
        return cell
    if len(cell) > 1 and cell[-1] == '"':
        return cell[1:-1].replace('""', '"').strip()
    return StrayQuoted(cell)

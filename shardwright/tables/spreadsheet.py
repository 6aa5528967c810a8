"""Excel and OpenDocument files. A sheet is measured first, since its reader fills the whole grid in memory."""

import re
import zipfile
import zlib
from collections.abc import Collection
from typing import IO, Any
from xml.parsers import expat

from python_calamine import CalamineError, CalamineWorkbook

from shardwright.core.text import byte_size
from shardwright.tables import limits
from shardwright.tables.columns import is_path_name, names_image
from shardwright.tables.header import HEADER_WITHIN, find_header
from shardwright.tables.table import Cell, Table, TableError, excerpt, to_cell
from shardwright.tables.verbatim import verbatim_cell

_ADDRESS = re.compile(r"([A-Za-z]{1,7})([0-9]{1,12})")


def check_sheet_size(file: IO[bytes]) -> None:
    """The old .xls format is no zip file, and has a small grid."""
    if file.read(2) != b"PK":
        return
    try:
        with zipfile.ZipFile(file) as archive:
            parts = [part for part in archive.infolist() if not re.search("media/|Pictures/", part.filename)]
            size, packed = sum(part.file_size for part in parts), sum(part.compress_size for part in parts)
            if size > min(limits.SHEET_BYTES, max(limits.SMALL_SHEET_BYTES, packed * limits.SHEET_PACKING)):
                raise _too_large(size)
            text_sizes: list[int] = []
            for part in sorted(parts, key=lambda part: "sharedstrings" not in part.filename.lower()):
                with archive.open(part) as content:
                    if part.filename.endswith(".xml"):
                        _XmlGrid(text_sizes).measure(content)
                    elif re.search(r"sheets/sheet[^/]*\.bin$", part.filename):
                        _measure_binary(content)
    except (
        zipfile.BadZipFile,
        zlib.error,
        expat.ExpatError,
        EOFError,
        ValueError,
        LookupError,
        RuntimeError,
        OSError,
    ) as error:
        raise TableError(f"it is no readable spreadsheet ({error}). Save it as .xlsx or CSV") from None


def _too_large(size: int) -> TableError:
    return TableError(f"it unpacks to {byte_size(size)} or more, which is too much for a spreadsheet. Save it as CSV")


class _Grid:
    def __init__(self) -> None:
        self.height = self.width = self.filled = 0

    def fill(self, row: int, column: int) -> None:
        self.height, self.width, self.filled = max(self.height, row), max(self.width, column), self.filled + 1

    def check(self) -> None:
        if self.height * self.width > max(limits.SHEET_CELLS, self.filled * limits.SHEET_CELLS_PER_FILLED):
            raise TableError(
                f"a sheet spans {self.height:,} rows and {self.width:,} columns, and nearly all of it is empty. "
                "Delete the stray cells far from the table (Ctrl+End goes there), or save the table as CSV"
            )


class _XmlGrid(_Grid):
    """A part of an .xlsx or .ods file."""

    def __init__(self, text_sizes: list[int]) -> None:
        super().__init__()
        self._text_sizes = text_sizes  # of the texts that cells share, each of which gets a copy
        self._row = self._column = self._copied = 0
        self._rows = self._copies = 1
        self._is_shared = False
        self._within = ""

    def measure(self, content: IO[bytes]) -> None:
        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler, parser.CharacterDataHandler = self._start, self._text
        while chunk := content.read(1 << 20):
            parser.Parse(chunk)
        self.check()

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition(":")[2]
        if tag == "c":
            self._column += 1
            self._is_shared = attributes.get("t") == "s"
            if address := _ADDRESS.fullmatch(attributes.get("r", "")):
                self._row, self._column = int(address[2]), 0
                for letter in address[1].upper():
                    self._column = 26 * self._column + ord(letter) - 64
        elif tag in ("v", "is"):
            self.fill(self._row, self._column)
        elif tag == "row":
            self._row, self._column = int(attributes.get("r", self._row + 1)), 0
        elif tag == "si":
            self._text_sizes.append(0)
        elif tag == "table-row":
            self._rows = int(attributes.get("table:number-rows-repeated", 1))
            self._row, self._column = self._row + self._rows, 0
        elif tag in ("table-cell", "covered-table-cell"):
            columns = int(attributes.get("table:number-columns-repeated", 1))
            self._column, self._copies = self._column + columns, self._rows * columns
            if "office:value-type" in attributes:
                self.fill(self._row, self._column)
        elif tag == "table":
            self.check()
            self._row = self.height = self.width = self.filled = 0
        if tag in ("si", "v", "c", "table-cell"):
            self._within = tag

    def _text(self, text: str) -> None:
        if self._within == "si":
            self._text_sizes[-1] += len(text)
        elif self._within == "table-cell":
            self._copied += len(text.strip()) * self._copies
        elif self._within == "v" and self._is_shared and text.isdigit() and int(text) < len(self._text_sizes):
            self._copied += self._text_sizes[int(text)]
        if self._copied > limits.SHEET_BYTES:
            raise _too_large(self._copied)


def _measure_binary(content: IO[bytes]) -> None:
    """A sheet of an .xlsb file: records of a kind and a size. Kind 0 starts a row, and 2 to 11 are filled cells."""

    def number() -> int | None:
        value = 0
        for shift in (0, 7, 14, 21):
            if not (byte := content.read(1)):
                return None
            value |= (byte[0] & 127) << shift
            if byte[0] < 128:
                break
        return value

    grid, row = _Grid(), 0
    while (kind := number()) is not None:
        position = int.from_bytes(content.read(number() or 0)[:4], "little") + 1
        if kind == 0:
            row = position
        elif 2 <= kind <= 11:
            grid.fill(row, position)
    grid.check()


def _cell(value: Any) -> Cell:
    """Which columns hold text is not known before the header is."""
    return verbatim_cell(value) if isinstance(value, str) else to_cell(value)


def read_spreadsheet(file: IO[bytes], given_names: Collection[str]) -> Table:
    def names_files(sheet: list[list[Any]]) -> bool:
        cells = [cell for row in sheet[:HEADER_WITHIN] for cell in row if isinstance(cell, str)]
        return any(names_image(cell) or is_path_name(cell) or cell in given_names for cell in cells)

    check_sheet_size(file)
    file.seek(0)
    title, sheet = "", list[list[Any]]()
    try:
        book = CalamineWorkbook.from_filelike(file)
        for name in book.sheet_names:
            other = book.get_sheet_by_name(name).to_python(skip_empty_area=False)
            if names_files(other) or not sheet:
                title, sheet = name, other
            if names_files(sheet):
                break
    except CalamineError as error:
        raise TableError(f"it is no readable spreadsheet ({error}). Save it as .xlsx or CSV") from None
    table = find_header(((number, list(map(_cell, row))) for number, row in enumerate(sheet, 1)), given_names)
    return table._replace(format=f"the sheet {excerpt(title)} of a spreadsheet")

"""The rows of a label file ready to be matched with files."""

import contextlib
import posixpath
import re
from collections.abc import Iterator
from itertools import chain, islice

from shardwright.labels.base import LabelFile
from shardwright.labels.spelling import comparable, is_absolute
from shardwright.labels.tables.columns import BINARY, find_columns
from shardwright.labels.tables.formats import open_table
from shardwright.labels.tables.numerals import decimal_mark, plain_number
from shardwright.labels.tables.table import SAMPLE_ROWS, Cell, Table, TableError, cell_text
from shardwright.model import activity
from shardwright.model.errors import MissingFileError, UsageError
from shardwright.model.found import LabelRow, RowOrigin
from shardwright.model.names import class_name
from shardwright.model.options.labels import LabelOptions
from shardwright.model.options.parsers import SPLIT_NAME
from shardwright.model.rejects import Reason, Reject
from shardwright.model.target import Target
from shardwright.storage import Folder
from shardwright.targets.raw_label import RawLabel


@contextlib.contextmanager
def reading(file: LabelFile) -> Iterator[None]:
    try:
        yield
    except MissingFileError:
        raise UsageError(f"The file {file.path} does not exist. Check the path.") from None
    except UnicodeError:
        raise UsageError(f"Cannot use {file.path}: its text is broken. Save it again as UTF-8.") from None
    except TableError as error:
        raise UsageError(f"Cannot use {file.path}: {error}.") from None


def read_rows(
    file: LabelFile, root: Folder, options: LabelOptions, is_for_one_split: bool = False
) -> Iterator[LabelRow]:
    given = {options.path_column or "", *(options.label_column or ())} - {""}
    with reading(file), file.folder.local_copy(file.name) as source:
        yield from rows_of(open_table(source, given, options.label_encoding), file, root, options, is_for_one_split)


def rows_of(
    table: Table, file: LabelFile, root: Folder, options: LabelOptions, is_for_one_split: bool = False
) -> Iterator[LabelRow]:
    """`file` is where the table came from: errors name it, and names may be relative to it."""
    with reading(file):
        sample = list(islice(table.rows, SAMPLE_ROWS))
        if not sample:
            raise TableError("it has no rows. It needs one per image, with the image's name and its label")
        reader = _RowReader(file, root, table, [cells for _, cells in sample], options, is_for_one_split)
        for number, cells in chain(sample, table.rows):
            if number % 4096 == 0:
                activity.working_on(file.path)
            yield reader.row(number, cells)


class _RowReader:
    def __init__(
        self,
        file: LabelFile,
        root: Folder,
        table: Table,
        sample: list[list[Cell]],
        options: LabelOptions,
        is_for_one_split: bool,
    ) -> None:
        self._is_for_one_split = is_for_one_split
        self._table, self._columns = table, find_columns(table.columns, sample, options)
        self._is_label_a_name = options.label_type in ("class", "multi")
        # Spreadsheets part cells with semicolons where the comma is the decimal mark.
        self._usual_mark = "," * (table.delimiter == ";")
        self._marks = {
            at: decimal_mark(cell_text(cells[at]) for cells in sample if at < len(cells))
            for at in (*self._columns.labels, *self._columns.kept)
        }
        self._root = comparable(root.url).rstrip("/") + "/"
        self._beside = comparable(file.folder.url).rstrip("/") + "/"
        self._title = comparable(file.path).removeprefix(self._root) if is_for_one_split else file.name

    def row(self, number: int, cells: list[Cell]) -> LabelRow:
        columns, width = self._columns, len(self._table.columns)
        fault = Reject(Reason.UNREADABLE_ROW, "it has more cells than the header") if any(cells[width:]) else None
        cells = cells + [""] * (width - len(cells))
        written = cell_text(cells[columns.path])
        if "\n" in written or any("\n" in cells[at] for at in columns.labels):
            raise TableError(f"row {number} runs over several lines. Look for a quote that is never closed")
        label = self._label(number, cells)
        split = "" if columns.split is None else re.sub("[ -]", "_", cell_text(cells[columns.split]).lower())
        if label is None and columns.labels:
            fault = fault or Reject(Reason.UNREADABLE_ROW, "a one-hot column holds something else than 0 or 1")
        elif columns.split is not None and not SPLIT_NAME.fullmatch(split):
            fault = fault or Reject(Reason.BAD_SPLIT, f"{split!r} is no name for one" if split else "it is empty")
        group = "" if columns.group is None else class_name(cell_text(cells[columns.group]))
        kept = tuple(self._value(number, cells, at) for at in columns.kept)
        written, name = self._locate(written)
        return LabelRow(
            name=name,
            target=Target() if label is None else RawLabel(label),
            split=split,
            group=group,
            columns=kept,
            origin=RowOrigin(self._title, number, written),
            fault=fault.of(name) if fault else None,
        )

    def _value(self, number: int, cells: list[Cell], at: int) -> str:
        text = cell_text(cells[at])
        value = plain_number(text, self._marks[at]) if self._table.delimiter else text
        if value is None and (value := plain_number(text, self._usual_mark)) is None and at in self._columns.labels:
            raise TableError(
                f"row {number} says {text!r}, which could be {text.replace(',', '.')} or {text.replace(',', '')}. "
                "Save the numbers with a decimal point and no thousands separator; for tags, give --label-type multi"
            )
        return value or text

    def _label(self, number: int, cells: list[Cell]) -> str | tuple[str, ...] | None:
        positions = self._columns.labels
        if len(positions) == 1:
            cell = cells[positions[0]]
            if isinstance(cell, tuple):
                return tuple(sorted(filter(None, map(class_name, cell))))
            return class_name(cell if self._is_label_a_name else self._value(number, cells, positions[0]))
        marks = [BINARY.get(class_name(self._value(number, cells, at)).lower()) for at in positions]
        if not marks or None in marks:
            return None
        names = self._table.columns
        return tuple(sorted(class_name(names[at]) for at, mark in zip(positions, marks, strict=True) if mark))

    def _locate(self, written: str) -> tuple[str, str]:
        """The tidied name, and the likeliest path that it stands for, relative to INPUT."""
        name = comparable(written).removeprefix("file://")
        if "://" not in name and ("./" in name or "//" in name):
            name = posixpath.normpath(name)
        if is_absolute(name):
            return name, name.removeprefix(self._root)
        if self._is_for_one_split:
            split = self._beside.removeprefix(self._root)
            name = name if name.startswith(split) else posixpath.normpath(split + name)
            return name, name
        beside = self._beside + name
        if name.startswith("../"):
            scheme, slashes, rest = beside.rpartition("://")
            beside = scheme + slashes + posixpath.normpath(rest)
        return name, beside.removeprefix(self._root) if beside.startswith(self._root) else name

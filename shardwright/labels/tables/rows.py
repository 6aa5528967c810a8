"""The rows of a label file ready to be matched with files."""

import contextlib
import posixpath
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from shardwright.labels.base import LabelFile
from shardwright.labels.spelling import comparable, is_absolute
from shardwright.labels.tables.cells import CellReader
from shardwright.labels.tables.columns import CAPTION_NUMBER, UNASSIGNED, Columns, find_columns, names_image
from shardwright.labels.tables.formats import open_table
from shardwright.labels.tables.notes import notes_on
from shardwright.labels.tables.table import SAMPLE_ROWS, Cell, Table, TableError, cell_text
from shardwright.model import activity
from shardwright.model.errors import MissingFileError, UsageError
from shardwright.model.found import LabelNotes, LabelRow, RowOrigin
from shardwright.model.names import class_name
from shardwright.model.options.labels import LabelOptions
from shardwright.model.options.parsers import SPLIT_NAME
from shardwright.model.rejects import Reason, Reject
from shardwright.model.target import Target
from shardwright.storage import Folder
from shardwright.targets.raw_label import texts_in


class TablePlace(NamedTuple):
    """What a table's surroundings say about it."""

    is_for_one_split: bool = False  # it lies in that split's folder
    folder: str = ""  # where bare names are looked for first
    training_labels: tuple[str, ...] = ()  # the training table's label columns, which a test set's may lack


_ALONE = TablePlace()


@contextlib.contextmanager
def reading(file: LabelFile) -> Iterator[None]:
    try:
        yield
    except MissingFileError:
        raise UsageError(f"The file {file.path} does not exist. Check the path.") from None
    except UnicodeError as error:
        tried = getattr(error, "encoding", "charmap")  # which stands for any encoding of one byte a character
        raise UsageError(
            f"Cannot use {file.path}: its text does not decode{'' if tried == 'charmap' else f' as {tried}'}. Give its "
            "encoding with --label-encoding, such as gbk, shift_jis or cp1252, or save it again as UTF-8."
        ) from None
    except TableError as error:
        raise UsageError(f"Cannot use {file.path}: {error}.") from None


def read_table(
    file: LabelFile, root: Folder, options: LabelOptions, place: TablePlace = _ALONE
) -> Iterator[LabelNotes | LabelRow]:
    """The notes come first, once the first rows have been found sound."""
    with _opened(file, options) as table:
        yield from notes_and_rows(table, file, root, options, place)


def label_columns(file: LabelFile, options: LabelOptions) -> tuple[str, ...]:
    """Their names, if the table has a header."""
    with _opened(file, options) as table:
        top = table.columnar.sample() if table.columnar else list(islice(table.rows, SAMPLE_ROWS))
        columns = find_columns(table.columns, [cells for _, cells in top], options, table.delimiter)
        return tuple(table.columns[at] for at in columns.labels if table.has_header)


@contextlib.contextmanager
def _opened(file: LabelFile, options: LabelOptions) -> Iterator[Table]:
    given = {options.path_column or "", *(options.label_column or ())} - {""}
    with reading(file), file.folder.local_copy(file.name) as source:
        yield open_table(source, given, options.label_encoding, file.name)


def read_rows(file: LabelFile, root: Folder, options: LabelOptions, place: TablePlace = _ALONE) -> Iterator[LabelRow]:
    return (item for item in read_table(file, root, options, place) if isinstance(item, LabelRow))


def rows_of(
    table: Table, file: LabelFile, root: Folder, options: LabelOptions, place: TablePlace = _ALONE
) -> Iterator[LabelRow]:
    return (item for item in notes_and_rows(table, file, root, options, place) if isinstance(item, LabelRow))


def notes_and_rows(
    table: Table, file: LabelFile, root: Folder, options: LabelOptions, place: TablePlace = _ALONE
) -> Iterator[LabelNotes | LabelRow]:
    """`file` is where the table came from: errors name it, and names may be relative to it."""
    with reading(file):
        rows = table.rows
        top = table.columnar.sample() if table.columnar else list(islice(rows, SAMPLE_ROWS))
        if not top:
            raise TableError("it has no rows. It needs one per image, with the image's name and its label")
        columns = find_columns(
            table.columns, [cells for _, cells in top], options, table.delimiter, place.training_labels
        )
        if table.columnar:
            used = (columns.path, columns.split, columns.group, *columns.labels, *columns.kept)
            rows = table.columnar.rows([at for at in used if at is not None])
            top = list(islice(rows, SAMPLE_ROWS))
        sample = [cells for _, cells in top]
        reader = _RowReader(file, root, columns, CellReader(table, columns, sample, options), place)
        first = [reader.row(*row) for row in top]
        yield notes_on(file.name, table, columns, sample, options)
        yield from first
        for number, cells in rows:
            if number % 4096 == 0:
                activity.working_on(file.path)
            yield reader.row(number, cells)


class _RowReader:
    def __init__(self, file: LabelFile, root: Folder, columns: Columns, cells: CellReader, place: TablePlace) -> None:
        self._columns, self._cells, self._place = columns, cells, place
        self._encoding = cells.table.encoding
        self._root = comparable(root.url).rstrip("/") + "/"
        self._beside = comparable(file.folder.url).rstrip("/") + "/"
        self._title = comparable(file.path).removeprefix(self._root) if place.is_for_one_split else file.name

    def row(self, number: int, cells: list[Cell]) -> LabelRow:
        columns, width = self._columns, self._cells.width
        is_too_wide = not columns.is_open_ended and any(cells[width:])
        fault = Reject(Reason.UNREADABLE_ROW, "it has more cells than the header") if is_too_wide else None
        cells = cells + [""] * (width - len(cells))
        written = cell_text(self._cells.checked(number, cells[columns.path]))
        if columns.reading == "captions" and names_image(written):
            written = CAPTION_NUMBER.sub("", written)
        target = self._cells.target(number, cells)
        split = "" if columns.split is None else cell_text(self._cells.checked(number, cells[columns.split]))
        split = "training" if split == UNASSIGNED else split.lower().replace(" ", "_").replace("-", "_")
        if target is None:
            fault = fault or Reject(Reason.UNREADABLE_ROW, "a one-hot column holds something else than 0 or 1")
        elif columns.split is not None and not SPLIT_NAME.fullmatch(split):
            fault = fault or Reject(Reason.BAD_SPLIT, f"{split!r} is no name for one" if split else "it is empty")
        group = "" if columns.group is None else class_name(cell_text(cells[columns.group]))
        kept = tuple(self._cells.value(number, cells, at) for at in columns.kept)
        if self._encoding.is_guess:
            self._encoding.check([*texts_in(target), *kept])
        written, name = self._locate(written)
        return LabelRow(
            name=name,
            target=Target() if target is None else target,
            split=split,
            group=group,
            columns=kept,
            origin=RowOrigin(self._title, number, written),
            fault=fault.of(name) if fault else None,
        )

    def _locate(self, written: str) -> tuple[str, str]:
        """The tidied name, and the likeliest path that it stands for, relative to INPUT."""
        name = comparable(written).removeprefix("file://")
        if "://" not in name and ("./" in name or "//" in name):
            name = posixpath.normpath(name)
        if is_absolute(name):
            return name, name.removeprefix(self._root)
        if self._place.is_for_one_split:
            split = self._beside.removeprefix(self._root)
            name = name if name.startswith(split) else posixpath.normpath(split + name)
            return name, name
        if self._place.folder and "/" not in name:
            return name, f"{self._place.folder}/{name}"
        beside = self._beside + name
        if name.startswith("../"):
            scheme, slashes, rest = beside.rpartition("://")
            beside = scheme + slashes + posixpath.normpath(rest)
        return name, beside.removeprefix(self._root) if beside.startswith(self._root) else name

"""The rows of a label file as items, ready to be matched with files."""

import contextlib
import io
import json
import posixpath
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice

from shardwright.labels.tables.columns import BINARY, find_columns
from shardwright.labels.tables.decoding import as_text
from shardwright.labels.tables.formats import open_table
from shardwright.labels.tables.numerals import decimal_mark, plain_number
from shardwright.labels.tables.table import SAMPLE_ROWS, Cell, Table, TableError, cell_text
from shardwright.model import activity
from shardwright.model.errors import MissingFileError, UsageError
from shardwright.model.items import NO_FILE, Item
from shardwright.model.names import SPLITS, class_name
from shardwright.model.options.labels import LabelOptions
from shardwright.model.options.parsers import SPLIT_NAME
from shardwright.storage import Folder
from shardwright.storage.selection import Selection

_METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet")
_ABSOLUTE = re.compile(r"/|[A-Za-z]:/|\w+://")


@dataclass(frozen=True)
class LabelFile:
    folder: Folder
    name: str
    is_for_one_split: bool = False

    @property
    def path(self) -> str:
        return self.folder.path(self.name)


def find_metadata(source: Selection) -> list[LabelFile]:
    """Hugging Face's layout: one file beside the images, or one in each split's folder."""
    found, root = [], source.root
    for folder in [
        "",
        *(name for name in root.folders_named(SPLITS) if source.includes(name, is_folder=True)),
    ]:
        names = [name for name in _METADATA if root.sub(folder).stat(name)]
        if len(names) > 1:
            raise UsageError(f"{root.path(folder)} has {' and '.join(names)}. Choose one with --labels-from FILE.")
        found += [LabelFile(root.sub(folder), name, bool(folder)) for name in names]
    return found


@contextlib.contextmanager
def _reading(file: LabelFile) -> Iterator[None]:
    try:
        yield
    except MissingFileError:
        raise UsageError(f"The file {file.path} does not exist. Check the path.") from None
    except UnicodeError:
        raise UsageError(f"Cannot use {file.path}: its text is broken. Save it again as UTF-8.") from None
    except TableError as error:
        raise UsageError(f"Cannot use {file.path}: {error}.") from None


def read_rows(file: LabelFile, root: Folder, options: LabelOptions) -> Iterator[Item]:
    given = {options.path_column or "", *(options.label_column or ())} - {""}
    with _reading(file), file.folder.local_copy(file.name) as source:
        table = open_table(source, given)
        sample = list(islice(table.rows, SAMPLE_ROWS))
        if not sample:
            raise TableError("it has no rows. It needs one per image, with the image's name and its label")
        reader = _RowReader(file, root, table, [cells for _, cells in sample], options)
        for number, cells in chain(sample, table.rows):
            if number % 4096 == 0:
                activity.working_on(file.path)
            yield reader.item(number, cells)


def is_absolute(name: str) -> bool:
    return bool(_ABSOLUTE.match(name))


def comparable(name: str) -> str:
    """A name as a label file could spell it."""
    name = name.replace("\\", "/")
    return name if name.isascii() else unicodedata.normalize("NFC", name)


class _RowReader:
    def __init__(
        self, file: LabelFile, root: Folder, table: Table, sample: list[list[Cell]], options: LabelOptions
    ) -> None:
        self._file, self._table, self._columns = file, table, find_columns(table.columns, sample, options)
        self._is_label_a_name = options.label_type in ("class", "multi")
        # Spreadsheets part cells with semicolons where the comma is the decimal mark.
        self._usual_mark = "," * (table.delimiter == ";")
        self._marks = {
            at: decimal_mark(cell_text(cells[at]) for cells in sample if at < len(cells))
            for at in (*self._columns.labels, *self._columns.kept)
        }
        self._root = comparable(root.url).rstrip("/") + "/"
        self._beside = comparable(file.folder.url).rstrip("/") + "/"
        self._title = comparable(file.path).removeprefix(self._root) if file.is_for_one_split else file.name

    def item(self, number: int, cells: list[Cell]) -> Item:
        columns, width = self._columns, len(self._table.columns)
        problem = "unreadable row: it has more cells than the header" if any(cells[width:]) else ""
        cells = cells + [""] * (width - len(cells))
        written = cell_text(cells[columns.path])
        if "\n" in written or any("\n" in cells[at] for at in columns.labels):
            raise TableError(f"row {number} runs over several lines. Look for a quote that is never closed")
        label = self._label(number, cells)
        split = "" if columns.split is None else re.sub("[ -]", "_", cell_text(cells[columns.split]).lower())
        if label is None and columns.labels:
            problem = problem or "unreadable row: a one-hot column holds something else than 0 or 1"
        elif columns.split is not None and not SPLIT_NAME.fullmatch(split):
            problem = problem or (f"bad split: {split!r} is no name for one" if split else "bad split: it is empty")
        group = "" if columns.group is None else class_name(cell_text(cells[columns.group]))
        kept = tuple(self._value(number, cells, at) for at in columns.kept)
        written, name = self._locate(written)
        return Item(name, NO_FILE, 0, problem, label, split, group, kept, (self._title, number, written))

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
        if self._file.is_for_one_split:
            split = self._beside.removeprefix(self._root)
            name = name if name.startswith(split) else posixpath.normpath(split + name)
            return name, name
        beside = self._beside + name
        if name.startswith("../"):
            scheme, slashes, rest = beside.rpartition("://")
            beside = scheme + slashes + posixpath.normpath(rest)
        return name, beside.removeprefix(self._root) if beside.startswith(self._root) else name


def read_classes(file: LabelFile) -> tuple[str, ...]:
    """One name per line, names with commas on one line, or JSON: a list, or a map between names and ids."""
    with _reading(file):
        text = as_text(io.BytesIO(file.folder.read(file.name))).read().strip()
        names = text.splitlines() if len(text.splitlines()) > 1 else text.split(",")
        if (text.startswith(("[", "{")) and text.endswith(("]", "}"))) or {"[", "{"} & set(map(str.strip, names)):
            names = _json_classes(text)
        classes = tuple(filter(None, (class_name(name.strip().strip('"')) for name in names)))
        if not classes or "\0" in text:
            raise TableError("it lists no classes. Write one name per line")
        if len(set(classes)) < len(classes):
            twice = next(name for name in classes if classes.count(name) > 1)
            raise TableError(f"it lists the class {twice!r} twice. Remove one")
        return classes


def _json_classes(text: str) -> list[str]:
    try:
        found = json.loads(text)
        if isinstance(found, dict):
            is_by_name = all(isinstance(value, int) for value in found.values())
            by_id = {int(b if is_by_name else a): a if is_by_name else b for a, b in found.items()}
            found = [by_id[position] for position in range(len(found))]
        if any(isinstance(name, list | dict) for name in found):
            raise ValueError
        return [str(name) for name in found]
    except (ValueError, KeyError, RecursionError):
        raise TableError(
            "its JSON is no list of names, nor a map with the ids 0, 1, 2. Write one name per line"
        ) from None

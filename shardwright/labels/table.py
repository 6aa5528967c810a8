"""A table of labels: the one that --labels-from names, or Hugging Face's metadata files."""

import contextlib
import functools
import posixpath
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import NamedTuple, Self

import msgspec

from shardwright.core import activity
from shardwright.core.errors import MissingFileError, UsageError
from shardwright.core.filenames import comparable, extension, is_absolute
from shardwright.core.listing import LabelNotes, LabelRow, ListingItem, RowOrigin
from shardwright.core.names import number
from shardwright.core.rejects import Reason, Reject
from shardwright.core.splits import SPLITS, is_training, split_in
from shardwright.core.text import some_of
from shardwright.core.values import NamedTarget
from shardwright.labels.base import LabelFile, LabelReader, LabelSearch
from shardwright.options.build import BuildOptions
from shardwright.options.labels import LabelOptions
from shardwright.storage import Folder
from shardwright.tables.cells import CellReader, check_for_sentences, field_target
from shardwright.tables.columns import CAPTION_NUMBER, UNASSIGNED, Columns, find_columns, names_image
from shardwright.tables.formats import open_table
from shardwright.tables.linked import LinkedColumns, costly_columns
from shardwright.tables.objects import SampledRow
from shardwright.tables.table import SAMPLE_ROWS, Cell, Table, TableError, cell_text, excerpt

_NO_LABEL = re.compile(r"notes?|remarks?|comments?|url|link|date|time|timestamp|license|md5|sha[0-9]*", re.IGNORECASE)
_DELIMITERS = {",": "comma", ";": "semicolon", "\t": "tab", "|": "pipe", " ": "space"}
_METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet")


def table_notes(
    name: str, table: Table, columns: Columns, sample: Sequence[list[Cell]], options: LabelOptions
) -> LabelNotes:
    """Raises TableError where the labels may be something else."""
    said = []
    if columns.split is not None and any(UNASSIGNED in cells[columns.split :][:1] for cells in sample):
        said.append(("Splits", "rows that name none go to training"))
    if len(columns.labels) == 1 and columns.reading == "cell" and not (options.label_type or options.classes):
        labels = [cells[at] for cells in sample for at in columns.labels if at < len(cells)]
        check_for_sentences(table.columns[columns.labels[0]], labels)
        if not options.label_column and _NO_LABEL.fullmatch(title := table.columns[columns.labels[0]]):
            raise TableError(
                f"its only other column is {excerpt(title)}, which does not sound like a label. If it is one, add "
                f"--label-column {shlex.quote(title)}"
            )
        if table.delimiter == " " and len(table.columns) == 2 and _could_be_columns(labels):
            raise TableError(
                f"what follows the name, as in {excerpt(str(labels[0]))}, may be one class or several columns. For one "
                "class, add --label-type class. For a column, add --label-column 2, or its number"
            )
    inferred: tuple[tuple[str, str], ...] = (
        ("Labels", f"{name} ({_format(table)})"),
        ("Columns", _roles(table, columns)),
    )
    if columns.is_beside and columns.labels:
        inferred = (("Further labels", ", ".join(text for _, text in inferred)),)
    return LabelNotes((*inferred, *said), targets=columns.named(options.label_type))


def _could_be_columns(labels: list[Cell]) -> bool:
    rows = [str(label).split() for label in labels]
    if len(set(map(len, rows))) != 1 or len(rows[0]) < 2:
        return False
    return any(all(number(word) is not None for word in column) for column in zip(*rows, strict=True))


def _format(table: Table) -> str:
    facts = [f"{_DELIMITERS[table.delimiter]}-separated" if table.delimiter else table.format]
    name, is_guess = table.encoding
    facts.append("" if is_guess else name.upper().removesuffix("-SIG") if name.startswith("utf") else name)
    return ", ".join(filter(None, facts))


def _roles(table: Table, columns: Columns) -> str:
    def shown(at: int) -> str:
        return excerpt(table.columns[at]) if table.has_header else f"column {at + 1}"

    labels = some_of(map(shown, columns.labels), len(columns.labels))
    roles = [f"the image is {shown(columns.path)}"]
    if columns.reading == "captions":
        roles.append(f"the caption is {labels}")
    elif columns.reading == "unlabelled":
        roles.append("there is no label")
    elif columns.reading in ("targets", "vector"):
        roles.append(f"the {'targets are' if columns.reading == 'targets' else 'vector is'} {labels}")
    elif columns.reading != "cell":
        roles.append(f"the labels are {labels}{' and all further cells' if columns.is_open_ended else ''}")
    elif labels:
        roles.append(f"the label is {labels}" if len(columns.labels) == 1 else f"the one-hot labels are {labels}")
    if columns.split is not None:
        roles.append(f"the split is {shown(columns.split)}")
    return ", ".join(roles)


class TablePlace(NamedTuple):
    """What a table's surroundings say about it."""

    is_for_one_split: bool = False  # it lies in that split's folder
    folder: str = ""  # where bare names are looked for first
    training_labels: tuple[str, ...] = ()  # the training table's label columns, which a test set's may lack
    is_beside: bool = False  # annotations give the main target
    training_rows: Callable[[], Iterable[SampledRow]] = tuple  # for what the table's own rows leave open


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


def first_rows(file: LabelFile, root: Folder, options: LabelOptions, is_beside: bool = False) -> "FirstRows":
    with _opened(file, options) as table:
        return FirstRows(table, file, root, options, TablePlace(is_beside=is_beside))


class FirstRows:
    """What they show of a table. Raises TableError as it is made."""

    def __init__(self, table: Table, file: LabelFile, root: Folder, options: LabelOptions, place: TablePlace) -> None:
        self.rows = table.columnar.sample() if table.columnar else list(islice(table.rows, SAMPLE_ROWS))
        if not self.rows:
            raise TableError("it has no rows. It needs one per image, with the image's name and its label")
        self._table, self._place, self.options = table, place, options
        sample = [cells for _, cells in self.rows]
        if table.columnar and (costly := costly_columns(table.columns)):
            for cells, (_, read) in zip(sample, table.columnar.rows(costly), strict=False):
                cells[:] = [read[at] if at in costly else cell for at, cell in enumerate(cells)]
        self.linked = None
        if isinstance(options, BuildOptions) and table.has_header:
            self.linked = LinkedColumns(table, sample, file.folder, root, options, place.is_beside)
            self.options = self.linked.options

    @functools.cached_property
    def columns(self) -> Columns:
        table, linked, sample = self._table, self.linked, [cells for _, cells in self.rows]
        taken, needs_label = (linked.taken, linked.needs_label) if linked else ((), True)
        found = find_columns(
            table.columns, sample, self.options, table.delimiter, self._place.training_labels, taken, needs_label
        )
        return replace(found, is_beside=self._place.is_beside or bool(linked and linked.layout.is_annotated))

    @property
    def label_columns(self) -> tuple[str, ...]:
        """The names of those that give a target, if the table has a header."""
        labels = [self._table.columns[at] for at in self.columns.labels if self._table.has_header]
        return (*labels, *(self.linked.annotation_columns if self.linked else ()))

    def sampled(self) -> list[SampledRow]:
        return self.linked.sampled(self.columns.path) if self.linked else []


@contextlib.contextmanager
def _opened(file: LabelFile, options: LabelOptions) -> Iterator[Table]:
    given = {options.path_column or "", *options.label_names} - {""}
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
        start = FirstRows(table, file, root, options, place)
        rows, top, columns, options = table.rows, start.rows, start.columns, start.options
        if linked := start.linked if start.linked and start.linked.are_there else None:
            linked.prepare(columns.path, place.training_rows)
        if table.columnar:
            used = (columns.path, columns.split, columns.group, *columns.labels, *columns.kept)
            rows = table.columnar.rows(
                [at for at in (*used, *(linked.used if linked else ())) if at is not None and at >= 0]
            )
            top = list(islice(rows, SAMPLE_ROWS))
        sample = [cells for _, cells in top]
        reader = _RowReader(file, root, columns, CellReader(table, columns, sample, options), place)
        first = [reader.row(*row) for row in top]
        notes = table_notes(file.name, table, columns, sample, options)
        yield msgspec.structs.replace(notes, obeyed=start.linked.obeyed) if start.linked else notes
        if linked:
            pairs = chain(zip(first, sample, strict=True), ((reader.row(*row), row[1]) for row in rows))
            yield from linked.with_files(pairs, file.path)
            return
        yield from first
        for row in rows:
            if row[0] % 4096 == 0:
                activity.working_on(file.path)
            yield reader.row(*row)


class _RowReader:
    def __init__(self, file: LabelFile, root: Folder, columns: Columns, cells: CellReader, place: TablePlace) -> None:
        self._columns, self._cells, self._place = columns, cells, place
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
        target, split, group, kept, own_fault, values = self._cells.read(number, cells)
        fault = fault or own_fault
        written, name = self._locate(written)
        return LabelRow(
            name=name,
            target=target,
            split=split,
            group=group,
            columns=kept,
            origin=RowOrigin(self._title, number, written),
            fault=fault.of(name) if fault else None,
            values=values,
            is_beside=columns.is_beside,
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


@dataclass(frozen=True)
class TableReader(LabelReader):
    file: LabelFile
    is_for_one_split: bool = False
    training_file: LabelFile | None = None  # where there are several: a table without its label column has no labels
    is_beside: bool = False

    @classmethod
    def recognise(cls, search: LabelSearch) -> Sequence[Self]:
        found = [cls(file) for file in search.label_files] or cls._metadata_files(search)
        if len(found) < 2:
            return found
        training = min(found, key=lambda each: not is_training(each._split)).file
        return [each if each.file == training else replace(each, training_file=training) for each in found]

    @classmethod
    def _metadata_files(cls, search: LabelSearch) -> list[Self]:
        if not search.options.may_have_table:
            return []
        found, root = [], search.source.root
        splits = (posixpath.join(search.below, name) for name in root.sub(search.below).folders_named(SPLITS))
        for folder in [
            search.below,
            *(name for name in splits if search.source.selection.includes(name, is_folder=True)),
        ]:
            names = [name for name in _METADATA if root.sub(folder).stat(name)]
            if len(names) > 1:
                raise UsageError(f"{root.path(folder)} has {' and '.join(names)}. Choose one with --labels-from FILE.")
            found += [cls(LabelFile(root.sub(folder), name), bool(folder)) for name in names]
        return found

    @property
    def _split(self) -> str:
        return split_in(self.file.name) or split_in(self.file.folder.parent()[1])

    def read(self, search: LabelSearch) -> Iterator[ListingItem]:
        root, options = search.source.root, search.options
        is_held_out = self.training_file and self._split and not is_training(self._split)
        labels: tuple[str, ...] = ()
        if self.training_file and is_held_out:
            with reading(self.training_file):
                labels = first_rows(self.training_file, root, options, self.is_beside).label_columns

        def training_rows() -> Iterable[SampledRow]:
            return first_rows(self.training_file, root, options).sampled() if self.training_file else ()

        # In a competition's download, train.csv names the images of train/, and test/ may have the same names.
        named = [] if self.is_for_one_split else list(filter(None, [split_in(self.file.name)]))
        folders = root.folders_named(named) if named else []
        place = TablePlace(self.is_for_one_split, "".join(folders[:1]), labels, self.is_beside, training_rows)
        return read_table(self.file, root, options, place)


@dataclass(frozen=True)
class WithOwnColumns(LabelReader):
    """Annotations whose images have fields. Those are the further targets, or else a table beside them has all."""

    reader: LabelReader
    targets: tuple[NamedTarget, ...] = ()

    @classmethod
    def recognise(cls, search: LabelSearch) -> Sequence[Self]:
        return ()

    def read(self, search: LabelSearch) -> Iterator[ListingItem]:
        options, kept = search.options, len(search.options.keep_columns)
        own = options.changed(label_column=None, keep_columns=(*options.keep_columns, *options.label_names))
        for item in self.reader.read(replace(search, options=own) if self.targets else _without_table(search)):
            if isinstance(item, LabelNotes):
                item = msgspec.structs.replace(item, targets=self.targets)
            elif isinstance(item, LabelRow) and self.targets and item.columns:
                values = tuple(map(field_target, self.targets, item.columns[kept:]))
                item = msgspec.structs.replace(item, columns=item.columns[:kept], values=values)
            yield item

    def split_lists(self) -> Mapping[str, str] | None:
        return self.reader.split_lists()


def _without_table(search: LabelSearch) -> LabelSearch:
    unset = dict.fromkeys(("labels_from", "label_column", "path_column", "split_group"))
    return replace(search, options=search.options.changed(**unset, keep_columns=()), label_files=())


def _tables_with_linked_columns(search: LabelSearch) -> Sequence[TableReader]:
    """Nothing, unless the tables themselves give what is asked for: objects, masks or further images."""
    options, tables = search.options, list(TableReader.recognise(search))
    if search.annotations:
        file = LabelFile(*search.annotations.parent())
        is_table = extension(file.name) in ("jsonl", "parquet") or file.name in _METADATA
        tables = [TableReader(file)] if is_table and not search.label_files and file.folder.stat(file.name) else []
    if not tables:
        return ()
    file = tables[0].training_file or tables[0].file
    if extension(file.name) not in ("jsonl", "parquet", "csv", "tsv"):
        return ()
    linked = first_rows(file, search.source.root, options).linked
    is_enough = linked and (linked.layout.is_annotated or (linked.are_there and not options.asks_for_annotations))
    return tables if is_enough else ()


def with_target_columns(
    search: LabelSearch, choose: Callable[[LabelSearch], Sequence[LabelReader]]
) -> Sequence[LabelReader]:
    """`choose` finds the readers of the main target. Beside annotations, columns may give further ones."""
    options = search.options

    def wrapped(reader: LabelReader, targets: tuple[NamedTarget, ...] = ()) -> LabelReader:
        return WithOwnColumns(reader, targets) if getattr(reader, "has_columns", False) else reader

    if tables := _tables_with_linked_columns(search):
        return tables
    is_beside = options.has_table_beside_annotations or (options.named_targets and options.asks_for_annotations)
    if is_beside and (tables := TableReader.recognise(search)):
        bare = _without_table(search)
        annotations = choose(replace(bare, options=bare.options.changed(labels_from="none")))
        return [*(replace(each, is_beside=True) for each in tables), *map(wrapped, annotations)]
    if options.named_targets and not search.label_files:
        found = choose(replace(search, options=options.changed(label_column=None)))
        return [wrapped(reader, options.named_targets) for reader in found]
    return choose(search)

"""A table of labels: the one that --labels-from names, or Hugging Face's metadata files."""

import contextlib
import functools
import posixpath
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Literal, NamedTuple, Self

import msgspec

from shardwright.core import activity
from shardwright.core.encodings import OF_TABLES
from shardwright.core.errors import Candidate, MissingFileError, UsageError
from shardwright.core.filenames import comparable, extension, is_absolute
from shardwright.core.listing import LabelRow, ListingItem, RowOrigin
from shardwright.core.patterns import BAND_WILDCARD, SPLIT_WILDCARD
from shardwright.core.rejects import Reason, Reject
from shardwright.core.splits import SPLITS, is_training, split_in
from shardwright.core.text import some_of
from shardwright.core.vocabulary import plain_name, says_mask
from shardwright.labels.base import LabelFile, LabelReader, LabelSearch
from shardwright.labels.keyed_rows import key_of
from shardwright.options.build import BuildOptions
from shardwright.options.labels import LabelOptions
from shardwright.storage import Folder
from shardwright.tables.cells import CellReader
from shardwright.tables.columns import CAPTION_NUMBER, UNASSIGNED, ColumnFinder, is_path_name, names_image
from shardwright.tables.formats import open_table
from shardwright.tables.linked import LinkedColumns, costly_columns
from shardwright.tables.objects import SampledRow
from shardwright.tables.roles import Roles, TableFacts, check_label, find_roles
from shardwright.tables.table import SAMPLE_ROWS, Cell, Table, TableError, cell_text, excerpt

_DELIMITERS = {",": "comma", ";": "semicolon", "\t": "tab", "|": "pipe", " ": "space"}
_METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet")


# What a table gives. With further targets, annotations give the main one. With fields alone, so do they or the paths.
TableRole = Literal["labels", "further targets", "fields"]


def _inferred(name: str, start: "FirstRows", sample: Sequence[list[Cell]]) -> list[tuple[str, str]]:
    roles = start.roles
    where, columns = f"{name} ({_format(start.table)})", _in_words(start.table, roles, start.keys)
    if start.facts.has_label_elsewhere and roles.learned:
        said = [("Further labels", f"{where}, {columns}")]
    elif start.role != "labels":
        said = [("Columns", f"{where}, {columns}")]
    else:
        said = [("Labels", where), ("Columns", columns)]
    if roles.split is not None and any(UNASSIGNED in cells[roles.split :][:1] for cells in sample):
        said.append(("Splits", "rows that name none go to training"))
    return said


def _format(table: Table) -> str:
    facts = [f"{_DELIMITERS[table.delimiter]}-separated" if table.delimiter else table.format]
    name, is_guess = table.encoding
    facts.append("" if is_guess else name.upper().removesuffix("-SIG") if name.startswith("utf") else name)
    return ", ".join(filter(None, facts))


def _in_words(table: Table, roles: Roles, keys: Mapping[int, str]) -> str:
    def shown(*columns: int) -> str:
        names = (excerpt(table.columns[at]) if table.has_header else f"column {at + 1}" for at in columns)
        return some_of(names, len(columns))

    labels, said = shown(*roles.labels), [f"the image is {shown(roles.path or 0)}"]
    if keys:
        said = [f"a row is for all images whose {' and '.join(keys.values())} is its {shown(*keys)}"]
    if roles.form == "captions":
        said.append(f"the caption is {labels}")
    elif roles.form == "blank":
        said.append("there is no label")
    elif roles.form == "vector":
        said.append(f"the vector is {labels}")
    elif roles.form in ("tags", "words"):
        said.append(f"the labels are {labels}{' and all further cells' if roles.is_open_ended else ''}")
    elif labels:
        said.append(f"the label is {labels}" if len(roles.labels) == 1 else f"the one-hot labels are {labels}")
    if roles.targets:
        said.append(f"the targets are {shown(*(at for at, _ in roles.targets))}")
    if roles.split is not None:
        said.append(f"the split is {shown(roles.split)}")
    return ", ".join(said)


class TablePlace(NamedTuple):
    """What a table's surroundings say about it."""

    is_for_one_split: bool = False  # it lies in that split's folder
    folder: str = ""  # where bare names are looked for first
    training_labels: tuple[str, ...] = ()  # the training table's label columns, which a test set's may lack
    role: TableRole = "labels"
    has_others: bool = False  # further tables, or annotations, which may have the fields that it lacks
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
            f"Cannot use {file.path}: its text does not decode{'' if tried == 'charmap' else f' as {tried}'}. Save it "
            "as UTF-8, or name any encoding with --label-encoding.",
            *(Candidate(f"if it is in {encoding}", label_encoding=encoding) for encoding in OF_TABLES),
        ) from None
    except TableError as error:
        raise UsageError(f"Cannot use {file.path}: {error}.", *error.candidates) from None


def read_table(
    file: LabelFile, root: Folder, options: LabelOptions, place: TablePlace = _ALONE
) -> Iterator[ListingItem]:
    """The notes come first, once the first rows have been found sound. Names may be relative to `file`."""
    with _opened(file, options) as table:
        start = FirstRows(table, file, root, options, place)
        rows, top, roles = table.rows, start.rows, start.roles
        linked = start.linked if start.linked and start.linked.are_there else None
        if linked:
            linked.prepare(roles.path or 0, place.training_rows)
        if table.columnar:
            rows = table.columnar.rows([*roles.used, *start.keys, *(linked.used if linked else ())])
            top = list(islice(rows, SAMPLE_ROWS))
        sample = [cells for _, cells in top]
        cells = CellReader(table, roles, sample, start.options, {})
        reader = _RowReader(file, root, roles, cells, place, list(start.keys))
        first = [reader.row(*row) for row in top]
        check_label(ColumnFinder(table.columns, sample), roles, start.options, start.facts)
        notes = cells.notes(_inferred(file.name, start, sample))
        yield msgspec.structs.replace(notes, obeyed=notes.obeyed + start.linked.obeyed) if start.linked else notes
        if linked:
            pairs = chain(zip(first, sample, strict=True), ((reader.row(*row), row[1]) for row in rows))
            yield from linked.with_files(pairs, file.path)
            return
        yield from first
        for row in rows:
            if row[0] % 4096 == 0:
                activity.working_on(file.path)
            yield reader.row(*row)


def first_rows(file: LabelFile, root: Folder, options: LabelOptions, role: TableRole = "labels") -> "FirstRows":
    with _opened(file, options) as table:
        return FirstRows(table, file, root, options, TablePlace(role=role, has_others=True))


class FirstRows:
    """What they show of a table. Raises TableError as it is made."""

    def __init__(self, table: Table, file: LabelFile, root: Folder, options: LabelOptions, place: TablePlace) -> None:
        self.rows = table.columnar.sample() if table.columnar else list(islice(table.rows, SAMPLE_ROWS))
        if not self.rows:
            raise TableError("it has no rows. It needs one per image, with the image's name and its label")
        sample = [cells for _, cells in self.rows]
        self.keys = _keys(ColumnFinder(table.columns, sample), options)
        options = _for_the_table(options, table, self.keys)
        self.table, self.options, self.role = table, options, place.role
        if table.columnar and (costly := costly_columns(table.columns)):
            for cells, (_, read) in zip(sample, table.columnar.rows(costly), strict=False):
                cells[:] = [read[at] if at in costly else cell for at, cell in enumerate(cells)]
        self.facts = TableFacts(
            delimiter=table.delimiter,
            taken=[table.columns[at] for at in self.keys],
            has_label_elsewhere=place.role != "labels",
            needs_no_label=place.role == "fields",
            training_labels=place.training_labels,
            may_lack_fields=place.has_others,
        )
        self.linked = None
        if isinstance(options, BuildOptions) and (table.has_header or options.image_columns[1:]):
            self.linked = linked = LinkedColumns(table, sample, file.folder, root, options, place.role != "labels")
            self.options = linked.options
            self.facts = replace(
                self.facts,
                taken=(*self.facts.taken, *linked.taken),
                has_label_elsewhere=self.facts.has_label_elsewhere or linked.layout.is_annotated,
                needs_no_label=self.facts.needs_no_label or linked.needs_no_label,
            )

    @functools.cached_property
    def roles(self) -> Roles:
        sample = [cells for _, cells in self.rows]
        return find_roles(ColumnFinder(self.table.columns, sample), sample, self.options, self.facts)

    @property
    def label_columns(self) -> tuple[str, ...]:
        """The names of those that give a target, if the table has a header."""
        labels = [self.table.columns[at] for at in self.roles.learned if self.table.has_header]
        return (*labels, *(self.linked.annotation_columns if self.linked else ()))

    def sampled(self) -> list[SampledRow]:
        return self.linked.sampled(self.roles.path or 0) if self.linked else []


def _keys(finder: ColumnFinder, options: LabelOptions) -> dict[int, str]:
    """The columns that it is joined on, each with its wildcard or DICOM tag. None, where its rows name images."""
    if options.table_keys:
        return {finder.named(column, "--path-column"): field for column, field in options.table_keys}
    others = (SPLIT_WILDCARD, BAND_WILDCARD, options.label_wildcard, *options.label_names)
    names = [name for name in options.input_wildcards if name not in others and finder.has(name)]
    if options.path_column:
        if "=" in options.path_column and not finder.has(options.path_column):
            field = options.path_column.rpartition("=")[2]
            raise TableError(f"--path-column joins it on {field!r}, which is no wildcard of INPUT and no DICOM tag")
        names = [name for name in names if plain_name(name) == plain_name(options.path_column)]
    keys = {finder.named(name, "--path-column"): name for name in names}
    if any(names_image(cell) for at in keys for cell in finder.values[at]):
        return {}
    return keys if options.path_column or not (keys and _has_image_names(finder, keys, options)) else {}


def _has_image_names(finder: ColumnFinder, keys: Collection[int], options: LabelOptions) -> bool:
    """In another column. One called id or name holds them only if the keys leave the rows of an image in doubt."""
    rows = list(zip(*(finder.values[at] for at in keys), strict=False))
    for at, name in enumerate(finder.names):
        if at in keys or says_mask(name) or name in options.label_names:
            continue
        if plain_name(name) in ("id", "name") and len(set(rows)) == len(rows):
            continue
        if is_path_name(name) or any(map(names_image, finder.values[at])):
            return True
    return False


def _for_the_table(options: LabelOptions, table: Table, keys: Mapping[int, str]) -> LabelOptions:
    """Without the targets that wildcards give, and with its first key as the column that finds the image."""
    if not isinstance(options, BuildOptions) or not (keys or options.wildcards):
        return options
    own = tuple(each for each in options.label_column or () if each.partition(":")[0] not in options.wildcards)
    path = table.columns[next(iter(keys))] if keys else options.path_column
    return options.changed(label_column=own or None, path_column=path)


@contextlib.contextmanager
def names_in_table(file: LabelFile, search: LabelSearch) -> Iterator[tuple[str, Iterator[str]]]:
    """The column that was taken for the images' names, and its cells."""
    with _opened(file, search.options) as table:
        start = FirstRows(table, file, search.source.root, search.options, TablePlace(role="fields", has_others=True))
        at = start.roles.path or 0
        rows = table.columnar.rows([at]) if table.columnar else chain(start.rows, table.rows)
        yield table.columns[at], (cell for _, cells in rows for cell in cells[at : at + 1] if isinstance(cell, str))


@contextlib.contextmanager
def _opened(file: LabelFile, options: LabelOptions) -> Iterator[Table]:
    keys = (column for column, _ in options.table_keys)
    given = {options.path_column or "", *keys, *options.label_names, *options.input_wildcards} - {""}
    with reading(file), file.folder.local_copy(file.name) as source:
        yield open_table(source, given, options.label_encoding, file.name, options.verbatim_names)


class _RowReader:
    def __init__(
        self, file: LabelFile, root: Folder, roles: Roles, cells: CellReader, place: TablePlace, keys: list[int]
    ) -> None:
        self._keys = keys
        self._roles, self._cells, self._place, self._root = roles, cells, place, root
        self._beside = file.folder.url.rstrip("/") + "/"
        folder = root.name_of(file.folder.url)
        self._folder = None if folder is None else comparable(posixpath.join(folder, ""))  # the table's, in INPUT
        self._title = f"{self._folder or ''}{file.name}" if place.is_for_one_split else file.name

    def row(self, number: int, cells: list[Cell]) -> LabelRow:
        roles, width = self._roles, self._cells.width
        is_too_wide = not roles.is_open_ended and any(cells[width:])
        cells = cells + [""] * (width - len(cells))
        written = self._cells.image_name(number, cells[roles.path or 0])
        if roles.form == "captions" and names_image(written):
            written = CAPTION_NUMBER.sub("", written)
        columns, fault = self._cells.read(number, cells)
        if is_too_wide:
            fault = Reject(Reason.UNREADABLE_ROW, "it has more cells than the header")
        if self._keys:
            written = name = key_of([cell_text(self._cells.checked(number, cells[at])) for at in self._keys])
        else:
            written, name = self._locate(written)
        origin = RowOrigin(self._title, number, written)
        return LabelRow(name, columns=columns, origin=origin, fault=fault.of(name) if fault else None)

    def _locate(self, written: str) -> tuple[str, str]:
        """The tidied name, and the likeliest path that it stands for, relative to INPUT."""
        name = comparable(written).removeprefix("file://")
        if "://" not in name and ("./" in name or "//" in name):
            name = posixpath.normpath(name)
        if is_absolute(name):
            return name, self._root.name_of(name) or name
        if self._place.is_for_one_split:
            split = self._folder or ""
            name = name if name.startswith(split) else posixpath.normpath(split + name)
            return name, name
        if self._place.folder and "/" not in name:
            return name, f"{self._place.folder}/{name}"
        if self._folder is not None and not name.startswith("../"):
            return name, self._folder + name
        scheme, slashes, rest = (self._beside + name).rpartition("://")
        return name, self._root.name_of(scheme + slashes + posixpath.normpath(rest)) or name


@dataclass(frozen=True)
class TableReader(LabelReader):
    file: LabelFile
    is_for_one_split: bool = False
    training_file: LabelFile | None = None  # where there are several: a table without its label column has no labels
    role: TableRole = "labels"
    keys: tuple[str, ...] = ()

    @property
    def key_fields(self) -> tuple[str, ...]:
        return self.keys

    @classmethod
    def recognise(cls, search: LabelSearch) -> Sequence[Self]:
        found = [cls(file) for file in search.label_files] or cls._metadata_files(search)
        options = search.options
        if options.has_label_in_path or options.has_only_wildcard_labels or options.labels_from == "none":
            found = [replace(each, role="fields") for each in found]
        if options.input_wildcards or options.table_keys:
            starts = (first_rows(each.file, search.source.root, options, each.role) for each in found)
            found = [replace(each, keys=tuple(own.keys.values())) for each, own in zip(found, starts, strict=True)]
        if len(found) < 2:
            return found
        training = min(found, key=lambda each: not is_training(each._split)).file
        return [replace(each, training_file=training) for each in found]

    @classmethod
    def _metadata_files(cls, search: LabelSearch) -> list[Self]:
        if not search.options.may_have_table:
            return []
        found, root = [], search.source.root
        splits = (posixpath.join(search.below, name) for name in root.sub(search.below).folders_named(SPLITS))
        included = (name for name in splits if search.source.selection.includes(name, is_folder=True))
        for folder in (search.below, *included):
            names = [name for name in _METADATA if root.sub(folder).stat(name)]
            if len(names) > 1:
                raise UsageError(
                    f"{root.path(folder)} has {' and '.join(names)}.",
                    *(Candidate(labels_from=root.sub(folder).real_path(name)) for name in names),
                )
            found += [cls(LabelFile(root.sub(folder), name), bool(folder)) for name in names]
        return found

    @property
    def path(self) -> str:
        return self.file.path

    @property
    def _split(self) -> str:
        return split_in(self.file.name) or split_in(self.file.folder.parent()[1])

    def read(self, search: LabelSearch) -> Iterator[ListingItem]:
        root, options = search.source.root, _table_options(search)
        training = None if self.training_file == self.file else self.training_file
        labels: tuple[str, ...] = ()
        if training and self._split and not is_training(self._split):
            with reading(training):
                labels = first_rows(training, root, options, self.role).label_columns

        def training_rows() -> Iterable[SampledRow]:
            return first_rows(training, root, options).sampled() if training else ()

        # In a competition's download, train.csv names the images of train/, and test/ may have the same names.
        word = "" if self.is_for_one_split else split_in(self.file.name)
        folders = root.folders_named([word]) if word else []
        has_others = bool(self.training_file) or self.role == "further targets"
        place = TablePlace(self.is_for_one_split, "".join(folders[:1]), labels, self.role, has_others, training_rows)
        return read_table(self.file, root, options, place)


def _table_options(search: LabelSearch) -> BuildOptions:
    """Where INPUT holds its images in rows, --image-column names the columns of those."""
    return search.options.changed(image_column=None) if search.source.has_own_labels else search.options


def tables_with_linked_columns(search: LabelSearch) -> Sequence[TableReader]:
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
    linked = first_rows(file, search.source.root, _table_options(search)).linked
    if linked and linked.layout.is_annotated:
        return [replace(each, role="labels") for each in tables]
    return tables if linked and linked.are_there and not options.asks_for_annotations else ()

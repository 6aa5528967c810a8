"""What the sources share whose images come in rows, each with its own columns."""

import dataclasses
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, NamedTuple

from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from shardwright.core import activity
from shardwright.core.errors import Candidate, UsageError
from shardwright.core.filenames import is_hidden_or_system
from shardwright.core.hashing import hash64
from shardwright.core.listing import GROUP, SPLIT, File, LabelNotes, ListingItem, Row, RowOrigin
from shardwright.core.splits import is_split_name, split_in_path, split_kind
from shardwright.core.text import some_of
from shardwright.core.values import LABEL, NO_VALUE, NamedTarget, Value
from shardwright.core.vocabulary import is_image_column, is_mask_column, may_hold_annotations
from shardwright.features.labels import numbers_in
from shardwright.images.sniff import image_format
from shardwright.options.build import BuildOptions
from shardwright.options.labels import VERBATIM_TYPES
from shardwright.options.parsers import SPLIT_NAME
from shardwright.sources.packed import PackedSource, file_in
from shardwright.storage.archives.member import Member
from shardwright.storage.spans import Span
from shardwright.storage.spool import SpoolWriter
from shardwright.tables.cells import CellReader
from shardwright.tables.columns import IMAGES_ALONE, ColumnFinder, may_be_label
from shardwright.tables.layout import RowLayout, pair_name
from shardwright.tables.roles import TableFacts, check_label, find_roles
from shardwright.tables.table import SAMPLE_ROWS, Cell, Table, TableError, to_cell
from shardwright.tables.verbatim import cell_makers

RowCells = Mapping[str, Any]
NO_LABEL = "no label"  # the column of a file which states that it has none

_EXTENSIONS = {"JPEG": "jpg", "JPEG2000": "jp2", "": "png"}
# As in unsupervised-00000-of-00001.parquet, and in TFDS's stl10-unlabelled.tfrecord-00000-of-00004.
_NUMBERED = re.compile(r"(?:\w+-(?=\w+\.tfrecord-))?(\w+)(?:\.tfrecord)?-\d+-of-\d+\b.*")


def image_column(candidates: Sequence[str], names: Sequence[str], path: str, noun: str, options: BuildOptions) -> str:
    """`candidates` are those of the names that hold images."""
    listed = some_of(map(repr, names), len(names), 20) or "none"
    for wanted in [options.image_column] if options.image_column in names else options.image_columns:
        if wanted not in candidates:
            problem = f"its {noun} {wanted!r} holds no images" if wanted in names else f"it has no {noun} {wanted!r}"
            raise UsageError(f"Cannot use {path}: {problem}. Its {noun}s are {listed}. Correct --image-column.")
    if options.image_column:
        return options.image_column if options.image_column in names else options.image_columns[0]
    if not candidates:
        raise UsageError(
            f"{path} holds no images: its {noun}s are {listed}. INPUT must hold the images themselves; a table of "
            "their names goes to --labels-from."
        )
    usual = [name for name in candidates if is_image_column(name)]
    if len(found := usual or [name for name in candidates if not is_mask_column(name)] or candidates) > 1:
        as_pairs = [Candidate(image_column=",".join(found))] if noun == "column" else []
        raise UsageError(
            f"{path} has images in {' and '.join(map(repr, found))}.",
            *as_pairs,
            *(Candidate(image_column=name) for name in found),
        )
    return found[0]


def row_name(written: str, file: str, number: int, data: bytes = b"") -> str:
    """The name that the row gives, as a relative path, or else one made of its file's name and its number."""
    parts = [part for part in written.replace("\\", "/").replace("\0", "").split("/") if part not in ("", ".")]
    if parts and not is_hidden_or_system(parts[-1]):
        is_relative = ".." not in parts and not written.startswith("/") and ":" not in parts[0]
        return "/".join(parts) if is_relative else parts[-1]
    format = image_format(data)
    stem = posixpath.splitext(file)[0] if file.endswith((".parquet", ".csv", ".npy", ".npz")) else file
    return f"{stem}/{number - 1:06d}.{_EXTENSIONS.get(format, format.lower())}"


def spooled_file(name: str, data: bytes, spool: SpoolWriter, pixels: str = "") -> File:
    return file_in(name, Span.spooled(spool.add([data]), len(data)), pixels, content_stamp(data))


def content_stamp(data: bytes) -> int:
    return xxh3_64_intdigest(data) >> 1


def split_of(file: Member, source: PackedSource) -> str:
    """Empty where no file names one."""
    if source.contents.split:
        return source.contents.split
    own = _NUMBERED.fullmatch(file.name.rpartition("/")[2])
    if split := split_in_path(file.name):
        # Hugging Face's test_hard is not test.
        is_longer = own and file.name.endswith(".parquet") and own[1].lower().startswith(f"{split}_")
        return own[1].lower() if own and is_longer and SPLIT_NAME.fullmatch(own[1].lower()) else split
    other = next((each.name for each in source.files if split_in_path(each.name)), None)
    if not other:
        above = source.root.parent()[1]
        return above.lower() if is_split_name(above) else ""
    if own and SPLIT_NAME.fullmatch(own[1].lower()):
        return own[1].lower()
    raise UsageError(
        f"The name of {source.root.path(file.name)} gives no split, though that of {other} does. "
        "Rename it, or leave it out with a glob."
    )


class ImageRow(NamedTuple):
    number: int  # from 1
    file: File
    values: RowCells
    group: str = ""  # unless a column gives it
    annotation: Value = NO_VALUE
    images: tuple[tuple[str, Value], ...] = ()  # further ones, by name


@dataclass(frozen=True)
class RowFile:
    file: Member
    split: str
    images: str  # where in it they are, in words
    # The columns that it calls labels, with the names of their classes by id, where it has them.
    declared: Mapping[str, Mapping[int, str]] = field(default_factory=dict)
    passed_over: tuple[str, ...] = ()  # columns that are not read
    keeps_names: bool = False  # even those that repeat
    may_lack_labels: bool = False
    is_unlabelled: bool = False  # as its manifest says
    columns: Sequence[str] = ()  # all of them in their order, if the file has one
    targets: tuple[NamedTarget, ...] = ()  # the columns that are targets, unless --label-column names others
    is_annotated: bool = False  # each row has its `ImageRow.annotation`, and `targets` are further ones
    layout: RowLayout = field(default_factory=RowLayout)  # the columns that gave its annotations and further images
    unread_hint: str = ""

    @property
    def pair_names(self) -> list[str]:
        return list(map(pair_name, self.layout.pairs))


def takes_own_labels(options: BuildOptions) -> bool:
    """Otherwise the labels come from the images' names, or from a label file."""
    is_own = options.labels_from in (None, "none") or bool(options.label_arrays)
    return is_own and not (options.label_pattern or options.label_level or options.annotations)


def labelled_rows(rows: Iterable[ImageRow], where: RowFile, source: PackedSource) -> Iterator[ListingItem]:
    rows = _with_distinct_names(rows, where, source.root.path(where.file.name))
    yield LabelNotes((("Images", where.images),), obeyed=("image_column",))
    if not takes_own_labels(source.options):
        for row in rows:
            file = _in_split_folder(row.file, "" if source.contents.split else where.split)
            partners = {name: each for name, each in row.images if name in where.pair_names}
            yield Row(file, columns=partners) if partners else file
        return
    if not (sample := list(islice(rows, SAMPLE_ROWS))):
        return
    try:
        labeller = _Labeller(sample, where, source)
        yield labeller.notes()
        yield from map(labeller.labelled, chain(sample, rows))
    except TableError as error:
        raise UsageError(f"Cannot use {source.root.path(where.file.name)}: {error}.", *error.candidates) from None


def training_file(source: PackedSource) -> Member | None:
    return next((file for file in source.files if split_kind(split_in_path(file.name)) == "train"), None)


def _with_distinct_names(rows: Iterable[ImageRow], where: RowFile, path: str) -> Iterator[ImageRow]:
    """Names decide the order and the splits, so few may be alike. For those that are, the place decides."""
    seen = set[str]()
    for row in rows:
        activity.working_on(path)
        number, file, name = row.number, row.file, row.file.name
        if not where.keeps_names:
            name = f"{name} (row {number})" if name in seen else name
            seen.add(file.name)
        yield row._replace(file=replace(file, name=name, place=(hash64(number, "row", where.file.name), *file.place)))


def _in_split_folder(file: File, split: str) -> File:
    is_there = not split or file.name.lower().startswith(f"{split}/")
    return file if is_there else replace(file, name=f"{split}/{file.name}")


class _Labeller:
    """Reads the rows as those of a label file are read. A source may have made a cell into a Value already."""

    def __init__(self, sample: Sequence[ImageRow], where: RowFile, source: PackedSource) -> None:
        self._where, self._options = where, source.options
        self._names = names = list(dict.fromkeys(name for row in sample for name in row.values))
        own = [] if source.options.label_column else [t.name for t in where.targets if t.type in VERBATIM_TYPES]
        columns = where.columns or names
        self._makers = dict(zip(columns, cell_makers(columns, [*source.options.verbatim_names, *own]), strict=True))
        cells = [[self._cell(row, name) for name in names] for row in sample]
        finder, options = ColumnFinder(names, cells, where.columns), where.layout.remaining(source.options)
        facts = _facts(finder, where, source, options)
        roles = find_roles(finder, cells, options, facts)
        self._roles = dataclasses.replace(roles, split=None) if source.contents.split else roles
        self._used = {at: names[at] for at in self._roles.used}
        self._cells = CellReader(Table(names, iter(())), self._roles, cells, options, where.declared)
        self._label = names[roles.labels[0]] if len(roles.labels) == 1 and not roles.label_as else ""
        check_label(finder, roles, options, facts)

    def _cell(self, row: ImageRow, column: str) -> Cell:
        value = row.values.get(column)
        if isinstance(value, Value):
            return "".join(map(str, numbers_in(value)))
        return self._makers.get(column, to_cell)(value)

    def notes(self) -> LabelNotes:
        roles, inferred = self._roles, []
        if roles.learned and self._label != NO_LABEL:
            labels = [repr(self._names[at]) for at in roles.learned]
            noun = "captions" if roles.form == "captions" and not roles.targets else "labels"
            title = "Further labels" if self._where.is_annotated else "Labels"
            inferred.append((title, f"{noun} in {some_of(labels, len(labels))}"))
        others = (name for name in (*self._names, *self._where.passed_over) if name not in self._used.values())
        if unused := sorted(filter(may_be_label, others)):
            inferred.append(("Columns", f"left out: {some_of(unused, len(unused), 8)}"))
            self._check_unused(unused)
        return self._cells.notes(inferred)

    def _check_unused(self, unused: list[str]) -> None:
        options, where = self._options, self._where
        is_told = options.label_column or options.image_column or options.labels_from or options.targets
        if is_told or options.has_label_in_path or where.is_annotated or where.keeps_names:
            return
        unread = [name for name in unused if name in where.passed_over or may_hold_annotations(name)]
        if not any("object/class/" in name for name in self._names):  # as ImageNet's, which only say where the class is
            unread = [name for name in unread if "object/bbox/" not in name]
        if unread:
            without = Candidate("to go without them", label_column=self._label) if self._label else IMAGES_ALONE
            raise TableError(
                f"its {some_of(map(repr, unread), len(unread), 3)} may hold boxes, masks or further images, which this "
                f"reading leaves out{where.unread_hint}",
                Candidate(targets="boxes"),
                Candidate(targets="segmentation"),
                without,
            )

    def labelled(self, row: ImageRow) -> Row:
        cells: list[Cell] = [""] * self._cells.width
        for at, column in self._used.items():
            cells[at] = self._cell(row, column)
        columns, fault = self._cells.read(row.number, cells)
        if fault:
            columns[LABEL] = NO_VALUE
        elif self._where.is_annotated:
            columns[LABEL] = row.annotation
        elif isinstance(ready := row.values.get(self._label), Value):
            columns[LABEL] = ready
        split = columns.get(SPLIT, "")
        columns[SPLIT] = "train" if split == "training" else split or self._where.split or "train"
        if row.group:
            columns[GROUP] = row.group
        columns.update(row.images)
        name, has_labels = row.file.name, self._options.labels_from != "none"
        origin = RowOrigin(self._where.file.name, row.number, name) if has_labels else None
        return Row(row.file, columns=columns, origin=origin, fault=fault.of(name) if fault else None)


def _facts(finder: ColumnFinder, where: RowFile, source: PackedSource, options: BuildOptions) -> TableFacts:
    training = training_file(source)
    is_held_out = split_kind(where.split or "train") != "train"
    # A test set may go without labels, if a training set is there to have some.
    may_lack = where.may_lack_labels or (is_held_out and bool(training or source.contents.split))
    offered = [*finder.names, *(source.column_names(training) if training and where.layout.pairs else ())]
    used = (*options.keep_columns, *where.layout.columns, *where.passed_over)
    is_alone = where.layout.needs_no_label([name for name in offered if name not in used], where.declared, options)
    about_the_file = [name for name in finder.names if not may_be_label(name) and name not in where.declared]

    def has_more_in_training() -> bool:
        if not (training and is_held_out):
            return False
        return bool(set(filter(may_be_label, source.column_names(training))) - {*source.column_names(where.file)})

    return TableFacts(
        holds_images=True,
        taken=[*about_the_file, *(finder.names[at] for at in finder.nested)],
        declared=where.declared,
        own_targets=where.targets,
        has_label_elsewhere=where.is_annotated,
        needs_no_label=where.is_annotated or is_alone or options.labels_from == "none",
        may_lack_labels=may_lack,
        lacks_labels=where.is_unlabelled,
        has_more_in_training=has_more_in_training,
        may_lack_fields=may_lack,
    )

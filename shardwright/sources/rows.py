"""What the sources share whose images come in rows, each with its own columns."""

import dataclasses
import posixpath
import re
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, NamedTuple

from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from shardwright.core import activity
from shardwright.core.errors import UsageError
from shardwright.core.filenames import is_hidden_or_system
from shardwright.core.hashing import hash64
from shardwright.core.listing import File, Labelled, LabelNotes, LabelRow, ListingItem, RowOrigin
from shardwright.core.names import class_name
from shardwright.core.rejects import Reason, Reject
from shardwright.core.splits import is_split_name, split_in_path, split_kind
from shardwright.core.text import some_of
from shardwright.core.values import NO_VALUE, TARGET_PREFIX, NamedTarget, Value, main_target
from shardwright.core.vocabulary import is_mask_column, may_hold_annotations
from shardwright.features.labels import Number, RawLabel
from shardwright.images.sniff import image_format
from shardwright.options.build import BuildOptions
from shardwright.options.parsers import SPLIT_NAME
from shardwright.sources.packed import PackedSource, file_in
from shardwright.storage.archives.member import Member
from shardwright.storage.spans import Span
from shardwright.storage.spool import SpoolWriter
from shardwright.tables.cells import CellReader, check_for_sentences
from shardwright.tables.columns import (
    ColumnFinder,
    find_row_columns,
    is_label_name,
    may_be_label,
    plain_name,
)
from shardwright.tables.layout import RowLayout
from shardwright.tables.table import SAMPLE_ROWS, Cell, Table, TableError, to_cell

RowCells = Mapping[str, Any]
NO_LABEL = "no label"  # the column of a file which states that it has none

_IMAGE_NAMES = ("image", "img", "imageencoded", "imageraw", "imagebytes")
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
    usual = [name for name in candidates if plain_name(name) in _IMAGE_NAMES]
    if len(found := usual or [name for name in candidates if not is_mask_column(name)] or candidates) > 1:
        pair = f", or pair them with --image-column {shlex.quote(','.join(found))}" if noun == "column" else ""
        raise UsageError(
            f"{path} has images in {' and '.join(map(repr, found))}. Choose one with --image-column{pair}."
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
    unread_hint: str = "To read them, give --targets"


def takes_own_labels(options: BuildOptions) -> bool:
    """Otherwise the labels come from the images' names, or from a label file."""
    is_own = options.labels_from in (None, "none") or bool(options.label_arrays)
    return is_own and not (options.label_pattern or options.label_level or options.annotations)


def labelled_rows(rows: Iterable[ImageRow], where: RowFile, source: PackedSource) -> Iterator[ListingItem]:
    rows = _with_distinct_names(rows, where, source.root.path(where.file.name))
    yield LabelNotes((("Images", where.images),), obeyed=("image_column",))
    if not takes_own_labels(source.options):
        yield from (_in_split_folder(row.file, "" if source.contents.split else where.split) for row in rows)
        return
    if not (sample := list(islice(rows, SAMPLE_ROWS))):
        return
    try:
        labeller = _Labeller(sample, where, source)
        yield labeller.notes()
        yield from map(labeller.labelled, chain(sample, rows))
    except TableError as error:
        raise UsageError(f"Cannot use {source.root.path(where.file.name)}: {error}.") from None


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


def distinct_names(names: Mapping[int, str]) -> dict[int, str]:
    """ImageNet has two classes that are both called crane."""
    tidy = {id: class_name(name) or str(id) for id, name in names.items()}
    uses = Counter(tidy.values())
    return {id: name if uses[name] == 1 else f"{name} ({id})" for id, name in tidy.items()}


class _Labeller:
    """Hands the rows to the table engine. A source may have made a cell into a Value already."""

    def __init__(self, sample: Sequence[ImageRow], where: RowFile, source: PackedSource) -> None:
        self._where, self._options = where, source.options
        training = training_file(source)
        is_training = split_kind(where.split or "train") == "train"
        # A test set may go without labels, if a training set is there to have some.
        may_lack = (
            where.may_lack_labels or where.is_unlabelled or (not is_training and (training or source.contents.split))
        )
        names = list(dict.fromkeys(name for row in sample for name in row.values))
        plain = set(map(plain_name, names))
        names += [
            name
            for name in self._options.keep_columns
            if may_lack and plain_name(name) not in plain and not name.isdigit()
        ]
        cells = [[_cell(row.values.get(name)) for name in names] for row in sample]
        self._finder = ColumnFinder(names, cells, where.columns)
        options = where.layout.remaining(self._options)
        targets = options.named_targets if options.label_column else where.targets
        offered = [*names, *(source.column_names(training) if training and where.layout.pairs else ())]
        offered = [
            name for name in offered if name not in (*options.keep_columns, *where.layout.columns, *where.passed_over)
        ]
        has_none = where.layout.needs_no_label(offered, where.declared, options) and not targets
        if where.is_annotated or has_none:
            options = options.changed(labels_from="none", targets=())
        columns = find_row_columns(self._finder, options, where.declared, not may_lack, targets)
        columns = dataclasses.replace(
            columns, is_beside=where.is_annotated, reading="cell" if has_none else columns.reading
        )
        labels = [names[at] for at in columns.labels]
        is_named = (
            self._options.label_column
            or self._options.targets
            or targets
            or any(is_label_name(n) or n in where.declared for n in labels)
        )
        # The label is likelier to be a column that only the training file has.
        is_elsewhere = (
            labels and not is_named and training and not is_training and _has_more(training, where.file, source)
        )
        if where.is_unlabelled or is_elsewhere:
            columns, labels = dataclasses.replace(columns, labels=(), targets=(), reading="unlabelled"), []
        self._columns = dataclasses.replace(columns, split=None) if source.contents.split else columns
        self._used = {
            at: names[at] for at in (*columns.labels, columns.split, columns.group, *columns.kept) if at is not None
        }
        main = None if where.is_annotated else main_target(columns.targets)
        self._label = labels[columns.targets.index(main)] if main else labels[0] if len(labels) == 1 else ""
        self._label = "" if where.is_annotated else self._label
        # The names of the classes by id: those of the label, and those of each further target by its value's name.
        self._classes = self._declared(self._label) if not main or main.type in ("class", "multi") else {}
        self._targets = columns.named(options.label_type)
        self._further = {
            TARGET_PREFIX + each.name: self._declared(column)
            for column, each in zip(labels, self._targets, strict=False)
            if each is not main and each.type not in ("float", "vector")
        }
        with_classes = [at for at in columns.labels if where.declared.get(names[at])]
        self._cells = CellReader(Table(names, iter(())), self._columns, cells, self._options, with_classes)

    def _declared(self, column: str) -> dict[str, str]:
        return {str(id): name for id, name in distinct_names(self._where.declared.get(column, {})).items()}

    def notes(self) -> LabelNotes:
        columns, names, inferred = self._columns, self._finder.names, []
        if columns.labels and self._label != NO_LABEL:
            labels, noun = (
                [repr(names[at]) for at in columns.labels],
                "captions" if columns.reading == "captions" else "labels",
            )
            inferred.append(
                ("Further labels" if columns.is_beside else "Labels", f"{noun} in {some_of(labels, len(labels))}")
            )
            if (
                self._label
                and columns.reading == "cell"
                and not (self._classes or self._options.label_type or self._options.classes)
            ):
                check_for_sentences(self._label, self._finder.values[columns.labels[0]])
        unused = sorted(
            name
            for name in (*names, *self._where.passed_over)
            if name not in self._used.values() and may_be_label(name)
        )
        if unused:
            inferred.append(("Columns", f"left out: {some_of(unused, len(unused), 8)}"))
        is_told = (
            self._options.label_column
            or self._options.image_column
            or self._options.labels_from
            or self._options.targets
            or self._where.is_annotated
        )
        unread = [name for name in unused if name in self._where.passed_over or may_hold_annotations(name)]
        if not any("object/class/" in name for name in names):  # as ImageNet's, which only say where the class is
            unread = [name for name in unread if "object/bbox/" not in name]
        if unread and not is_told and not self._where.keeps_names:
            flag = f"--label-column {shlex.quote(self._label)}" if self._label else "--labels-from none"
            raise TableError(
                f"its {some_of(map(repr, unread), len(unread), 3)} may hold boxes, masks or further images, which this "
                f"reading leaves out. {self._where.unread_hint}. To go without them, add {flag}"
            )
        targets = (
            replace(each, classes=_ids(self._further.get(TARGET_PREFIX + each.name, {}))) for each in self._targets
        )
        return LabelNotes(tuple(inferred), classes=_ids(self._classes), targets=tuple(targets))

    def labelled(self, row: ImageRow) -> Labelled:
        cells: list[Cell] = [""] * self._cells.width
        for at, column in self._used.items():
            cells[at] = _cell(row.values.get(column))
        name, (target, split, group, kept, fault, values) = row.file.name, self._cells.read(row.number, cells)
        try:
            if self._where.is_annotated:
                target = row.annotation
            elif isinstance(ready := row.values.get(self._label), Value):
                target = ready
            else:
                target = _with_names(target, self._classes)
            values = tuple([(key, _with_names(each, self._further.get(key, {}))) for key, each in values])
        except Reject as reject:
            fault = fault or reject
        label = LabelRow(
            name=name,
            target=NO_VALUE if fault else target,
            split="train" if split == "training" else split or self._where.split or "train",
            group=row.group if self._columns.group is None else group,
            columns=kept,
            origin=None if self._options.labels_from == "none" else RowOrigin(self._where.file.name, row.number, name),
            fault=fault.of(name) if fault else None,
            values=(*values, *row.images),
        )
        return Labelled(row.file, label)


def _ids(classes: Mapping[str, str]) -> tuple[tuple[str, int], ...]:
    return tuple((name, int(id)) for id, name in classes.items())


def _with_names(label: Value, classes: Mapping[str, str]) -> Value:
    """In place of its ids. Raises Reject."""

    def named(id: str) -> str:
        if id in ("", "-1"):  # as Hugging Face and TFDS mark a row without a label
            return ""
        if id not in classes:
            raise Reject(Reason.UNREADABLE_ROW, f"its label {id} is none of the {len(classes):,} classes")
        return classes[id]

    if not classes or not isinstance(label, RawLabel):
        return label
    ids = label.label
    return RawLabel(named(ids) if isinstance(ids, str) else tuple(sorted(filter(None, map(named, ids)))))


def _cell(value: Any) -> Cell:
    return (str(value) if isinstance(value, Number) else "") if isinstance(value, Value) else to_cell(value)


def _has_more(training: Member, file: Member, source: PackedSource) -> bool:
    return bool(set(filter(may_be_label, source.column_names(training))) - {*source.column_names(file)})

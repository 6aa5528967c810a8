"""From a file's rows to labelled images."""

import dataclasses
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import NamedTuple

from msgspec.structs import replace

from shardwright.model import activity
from shardwright.model.found import File, Found, Labelled, LabelNotes, LabelRow, RowOrigin
from shardwright.model.hashing import hash64
from shardwright.model.names import class_name, split_kind
from shardwright.model.options.build import BuildOptions
from shardwright.model.options.parsers import SPLIT_NAME
from shardwright.model.rejects import Reason, Reject
from shardwright.model.target import Target
from shardwright.model.text import some_of
from shardwright.sources.packed import PackedSource
from shardwright.sources.rows.columns import (
    NO_LABEL,
    Cell,
    ColumnFinder,
    Columns,
    Values,
    may_be_label,
    text_of,
    to_cell,
)
from shardwright.sources.rows.splits import split_in_path
from shardwright.storage.archives.member import Member
from shardwright.targets.captions import Captions
from shardwright.targets.raw_label import RawLabel

_SAMPLE_ROWS = 200
_BINARY = {"1": True, "true": True, "0": False, "false": False, "": False}
_OBJECTS = re.compile(r"objects?\b|bbox|boxes|masks?\b|segmentation|annotation", re.IGNORECASE)


class Row(NamedTuple):
    number: int  # from 1
    file: File
    values: Values
    group: str = ""  # unless a column gives it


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


def takes_own_labels(options: BuildOptions) -> bool:
    """Otherwise the labels come from the images' names, or from a label file."""
    is_own = options.labels_from in (None, "none") or bool(options.label_arrays)
    return is_own and not (options.label_pattern or options.label_level or options.annotations)


def labelled_rows(rows: Iterable[Row], where: RowFile, source: PackedSource) -> Iterator[Found]:
    rows = _told_apart(rows, where, source.root.path(where.file.name))
    yield LabelNotes((("Images", where.images),))
    if not takes_own_labels(source.options):
        yield from (_in_split_folder(row.file, "" if source.contents.split else where.split) for row in rows)
        return
    if not (sample := list(islice(rows, _SAMPLE_ROWS))):
        return
    finder = ColumnFinder(source.root.path(where.file.name), [row.values for row in sample], source.options)
    training = _training_file(source)
    is_training = split_kind(where.split or "train") == "train"
    # A test set may go without labels, if a training set is there to have some.
    needs_label = not where.may_lack_labels and (is_training or not (training or source.contents.split))
    columns = finder.find(where.declared, needs_label and not where.is_unlabelled)
    if where.is_unlabelled:
        columns = dataclasses.replace(columns, labels=())
    if columns.is_guess and training and not is_training:
        theirs = set(filter(may_be_label, source.column_names(training)))
        if theirs - {*source.column_names(where.file)}:  # then the label is likelier among those that are missing
            columns = dataclasses.replace(columns, labels=())
    labeller = _Labeller(where, columns, source)
    yield labeller.notes(finder)
    yield from map(labeller.labelled, chain(sample, rows))


def _training_file(source: PackedSource) -> Member | None:
    return next((file for file in source.files if split_kind(split_in_path(file.name)) == "train"), None)


def _told_apart(rows: Iterable[Row], where: RowFile, path: str) -> Iterator[Row]:
    """Names decide the order and the splits, so few may be alike. For those that are, the place decides."""
    seen = set[str]()
    for number, file, values, group in rows:
        activity.working_on(path)
        name = file.name
        if not where.keeps_names:
            name = f"{name} (row {number})" if name in seen else name
            seen.add(file.name)
        yield Row(
            number, replace(file, name=name, place=(hash64(number, "row", where.file.name), *file.place)), values, group
        )


def _in_split_folder(file: File, split: str) -> File:
    is_there = not split or file.name.lower().startswith(f"{split}/")
    return file if is_there else replace(file, name=f"{split}/{file.name}")


def distinct_names(names: Mapping[int, str]) -> dict[int, str]:
    """ImageNet has two classes that are both called crane."""
    tidy = {id: class_name(name) or str(id) for id, name in names.items()}
    uses = Counter(tidy.values())
    return {id: name if uses[name] == 1 else f"{name} ({id})" for id, name in tidy.items()}


class _Labeller:
    def __init__(self, where: RowFile, columns: Columns, source: PackedSource) -> None:
        self._where, self._columns, self._options = where, columns, source.options
        self._split_column = None if source.contents.split else columns.split
        declared = where.declared.get(columns.labels[0], {}) if len(columns.labels) == 1 else {}
        self._names = {str(id): name for id, name in distinct_names(declared).items()}

    def notes(self, finder: ColumnFinder) -> LabelNotes:
        columns, inferred, warnings = self._columns, [], []
        if columns.labels and columns.labels != (NO_LABEL,):
            noun = "captions" if columns.are_captions else "labels"
            inferred.append(("Labels", f"{noun} in {some_of(map(repr, columns.labels), len(columns.labels))}"))
            is_guess = not (columns.are_captions or self._names or self._options.label_type or self._options.classes)
            if is_guess and finder.holds_sentences(columns.labels[0]):
                warnings.append(
                    f"The column {columns.labels[0]!r} holds sentences, and each became a class. For captions, give "
                    "--targets captions. To confirm the classes, give --label-type class."
                )
        used = (*columns.labels, columns.split, columns.group, *columns.kept)
        unused = sorted(
            name for name in (*finder.names, *self._where.passed_over) if name not in used and may_be_label(name)
        )
        if unused:
            inferred.append(("Columns", f"left out: {some_of(unused, len(unused), 8)}"))
        if objects := [name for name in unused if _OBJECTS.search(name)]:
            warnings.append(
                f"The input's {some_of(objects, len(objects), 3)} may hold boxes or masks, and the records do not. "
                "Boxes under image/object/bbox come with --targets boxes; others need image files and --annotations."
            )
        classes = tuple((name, int(id)) for id, name in self._names.items())
        return LabelNotes(tuple(inferred), tuple(warnings), classes=classes)

    def labelled(self, row: Row) -> Labelled:
        columns, values, name = self._columns, row.values, row.file.name
        split, target, fault = self._where.split or "train", Target(), None
        try:
            split = self._split(values) or split
            target = self._target(values)
        except Reject as reject:
            fault = reject.of(name)
        label = LabelRow(
            name=name,
            target=target,
            split=split,
            group=class_name(text_of(to_cell(values.get(columns.group)))) if columns.group else row.group,
            columns=tuple(text_of(to_cell(values.get(column))) for column in columns.kept),
            origin=None if self._options.labels_from == "none" else RowOrigin(self._where.file.name, row.number, name),
            fault=fault,
        )
        return Labelled(row.file, label)

    def _split(self, values: Values) -> str:
        if not self._split_column:
            return ""
        split = re.sub("[ -]", "_", text_of(to_cell(values.get(self._split_column))).lower())
        if not SPLIT_NAME.fullmatch(split):
            raise Reject(Reason.BAD_SPLIT, f"{split!r} is no name for one" if split else "it is empty")
        return "train" if split == "training" else split

    def _target(self, values: Values) -> Target:
        labels = self._columns.labels
        if len(labels) == 1 and isinstance(ready := values.get(labels[0]), Target):
            return ready
        cells = [to_cell(values.get(column)) for column in labels]
        if not cells:
            return RawLabel("")
        if self._columns.are_captions:
            texts = tuple(text for cell in cells for text in ((cell,) if isinstance(cell, str) else cell) if text)
            return Captions(texts)
        return RawLabel(self._label(cells[0]) if len(cells) == 1 else _marked(labels, cells))

    def _label(self, cell: Cell) -> Cell:
        return self._class(cell) if isinstance(cell, str) else tuple(sorted(filter(None, map(self._class, cell))))

    def _class(self, text: str) -> str:
        if not self._names:
            return class_name(text)
        if text in ("", "-1"):  # as Hugging Face and TFDS mark a row without a label
            return ""
        if text not in self._names:
            raise Reject(Reason.UNREADABLE_ROW, f"its label {text} is none of the {len(self._names):,} classes")
        return self._names[text]


def _marked(names: tuple[str, ...], cells: list[Cell]) -> tuple[str, ...]:
    marks = [_BINARY.get(class_name(text_of(cell)).lower()) for cell in cells]
    if None in marks:
        raise Reject(Reason.UNREADABLE_ROW, "a one-hot column holds something else than 0 or 1")
    return tuple(sorted(class_name(name) for name, mark in zip(names, marks, strict=True) if mark))

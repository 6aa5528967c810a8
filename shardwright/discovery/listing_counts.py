"""A bounded summary of the joined rows, and their fingerprint."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from shardwright.core.filenames import NEVER_DICOM, VIDEO_EXTENSIONS, VOLUME_EXTENSIONS, extension
from shardwright.core.hashing import hash64
from shardwright.core.listing import (
    FIELD_PREFIX,
    GROUP,
    SPLIT,
    File,
    FurtherRow,
    Ignored,
    LabelNotes,
    LabelRow,
    ListingItem,
    Row,
    UsedFile,
)
from shardwright.core.names import SEPARATORS, cell_kind, class_name
from shardwright.core.rejects import Rejected
from shardwright.core.relatives import EXPORT_MARK
from shardwright.core.tally import Tally, counter, listed
from shardwright.core.traced_file import relatives_of
from shardwright.core.values import LABEL, TARGET_PREFIX, Value, main_target
from shardwright.discovery.file_sample import CLAIMED, UNCLAIMED, FileSample, InputSamples
from shardwright.features.columns import COLUMN_PREFIX
from shardwright.labels.annotations.sidecar import OUTSIDE_THE_EXPORT
from shardwright.labels.merging import is_label_column
from shardwright.options.labels import LabelOptions
from shardwright.storage.base import content_version

_MOST_FOLDERS = 100_000  # of more, an even sample shows the layout


class FolderKey(NamedTuple):
    folder: str
    split: str = ""  # as the image's row gives it
    has_label: bool = False
    has_row: bool = False  # in a label file
    has_targets: bool = False  # with names
    has_fields: bool = False


class ColumnFacts(NamedTuple):
    """How many cells of a column have each."""

    kinds: Counter[str]  # of a label's, those that are not empty
    traits: Counter[str]
    separators: Counter[str]

    def joined(self, other: "ColumnFacts") -> "ColumnFacts":
        return ColumnFacts(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))


@dataclass
class ListingCounts(Tally):
    images: int = 0
    volumes: int = 0  # among those
    videos: int = 0
    maybe_related: int = 0  # to others, by their names, their DICOM headers or the keys that they come with
    others: Counter[str] = counter()  # the files that make no record, by extension
    used: Counter[str] = counter()  # those of them that are read for the images
    places: Counter[FolderKey] = counter()
    # These three are by column. All labels, targets and fields are counted alike.
    kinds: Counter[tuple[str, str]] = counter()
    traits: Counter[tuple[str, str]] = counter()
    separators: Counter[tuple[str, str]] = counter()
    per_caption: Counter[str] = counter()  # fields in which the rows of an image differ
    partners: Counter[tuple[str, type[Value]]] = counter()  # by name
    carried: Counter[tuple[str, str, str]] = counter()  # the columns of our own records, by key, type and split
    sample: FileSample = field(default_factory=FileSample)
    input_samples: InputSamples = field(default_factory=InputSamples)
    repeated_rows: int = 0
    left_out: int = 0
    matched: int = 0
    grouped: int = 0
    unmatched_rows: int = 0
    notes: list[LabelNotes] = listed()
    row_examples: list[tuple[int, str]] = listed(keep=1)
    file_examples: list[str] = listed(keep=1)
    newest: list[tuple[int, str]] = listed(keep=1)
    # A manifest holds these three, so a change in how they are made would leave no dataset up to date.
    names_sum: int = 0
    stamps_sum: int = 0
    labels_sum: int = 0

    @classmethod
    def of(cls, found: Iterable[ListingItem], options: LabelOptions, inputs: Sequence[str] = ()) -> "ListingCounts":
        """`inputs` are the folders that stand for them, where there are several."""
        seen, names, prints = cls(), defaultdict[tuple[str, str], list[str]](list), _Fingerprints(options)
        folders, places = list[str](), list[tuple[str, str, bool, bool, bool, bool]]()
        for item in found:
            if isinstance(item, File):
                seen._add_file(item)
                seen.file_examples.append(item.name)
                folders.append(folder := item.name.rpartition("/")[0])
                names[folder, UNCLAIMED].append(item.name)
            elif isinstance(item, Row):
                folder = item.file.name.rpartition("/")[0]
                has_label, has_targets, has_fields = seen._add_row(item, prints)
                if not item.is_left_out:
                    places.append((folder, item.split, has_label, bool(item.origin), has_targets, has_fields))
                    names[folder, CLAIMED if has_label or item.origin else UNCLAIMED].append(item.name)
                elif item.fault and item.fault.detail == OUTSIDE_THE_EXPORT and not item.origin:
                    names[folder, UNCLAIMED].append(item.name)  # it may be in an export of another format
            elif isinstance(item, LabelRow):
                seen._add_unmatched(item, prints)
            elif isinstance(item, Ignored):
                seen.others[_short_extension(item.name)] += 1
                names[item.name.rpartition("/")[0], extension(item.name)].append(item.name)
            elif isinstance(item, UsedFile):
                seen.used[_short_extension(item.name)] += 1
            elif isinstance(item, LabelNotes):
                seen.notes.append(item)
        seen.places.update({FolderKey(folder): images for folder, images in Counter(folders).items()})
        seen.places.update({FolderKey(*place): images for place, images in Counter(places).items()})
        seen.sample, seen.input_samples = FileSample.of(names), InputSamples.of(names, inputs)
        return seen.trimmed()

    def _add_file(self, file: File) -> None:
        self.images += 1
        if (ending := extension(file.name)) in VOLUME_EXTENSIONS:
            self.volumes += 1
        elif ending in VIDEO_EXTENSIONS:
            self.videos += 1
        if ending not in NEVER_DICOM or EXPORT_MARK in file.name or relatives_of(file):
            self.maybe_related += 1
        self.names_sum += hash64(0, "name", file.name)
        self.stamps_sum += hash64(file.size, str(content_version(file.stamp)), file.name)
        self.newest.append((-file.stamp, file.name))

    def _add_unmatched(self, row: LabelRow, prints: "_Fingerprints") -> None:
        self.labels_sum += prints.of_row(row, row.fault, prints.group_of(row))
        self.unmatched_rows += 1
        if row.origin:
            self.row_examples.append((row.origin.number, f"{row.origin} says {row.origin.written!r}"))

    def _add_row(self, row: Row, prints: "_Fingerprints") -> tuple[bool, bool, bool]:
        """Returns whether it has a label, named targets and fields."""
        self._add_file(row.file)
        fault, group = row.file.fault or row.fault, prints.group_of(row)
        self.labels_sum += prints.of_row(row, fault, group)
        self.matched += bool(row.origin)
        self.grouped += bool(group)
        self.repeated_rows += row.repeats
        if fault:
            self.left_out += row.is_left_out
        if not row.origin:
            self.file_examples.append(row.name)
        has_label = has_targets = has_fields = False
        for name, cell in row.columns.items():
            if name == LABEL:
                has_label = not cell.is_blank()
                if not fault:
                    self._add_label(name, cell)
                continue
            if name.startswith(TARGET_PREFIX):
                has_targets = has_targets or not cell.is_blank()
            elif name.startswith(FIELD_PREFIX):
                has_fields = True
            if not fault and name not in (SPLIT, GROUP):
                self._add_cell(name, cell, row)
                self.labels_sum += prints.of_value(row, name)
        for number, further in enumerate(row.further):
            self._add_further_row(further, number, row)
            labels = {name for name, cell in further.columns.items() if is_label_column(name) and not cell.is_blank()}
            has_label, has_targets = has_label or LABEL in labels, has_targets or bool(labels - {LABEL})
        return has_label, has_targets, has_fields

    def _add_further_row(self, further: FurtherRow, number: int, row: Row) -> None:
        cells = {name: cell.identity() if isinstance(cell, Value) else cell for name, cell in further.columns.items()}
        self.labels_sum += hash64(number, repr((cells, further.fault)), row.name)
        for name, cell in further.columns.items():
            if not further.fault and name != GROUP:
                self._add_cell(name, cell, row)

    def _add_cell(self, name: str, cell: Any, row: Row) -> None:
        if is_label_column(name):
            self._add_label(name, cell)
        elif name.startswith(FIELD_PREFIX):
            self.per_caption[name] += isinstance(cell, tuple)
            for text in cell if isinstance(cell, tuple) else (cell,):
                self.kinds[name, cell_kind(text)] += 1
        elif name.startswith(COLUMN_PREFIX):
            self.carried[name.removeprefix(COLUMN_PREFIX), cell.type, row.split] += 1
        else:
            self.partners[name, type(cell)] += 1

    def _add_label(self, name: str, value: Value) -> None:
        for trait in set(value.traits()):
            self.traits[name, trait] += 1
        if not value.is_blank():
            self.kinds[name, value.likely_kind()] += 1
        if isinstance(text := value.as_written(), str):
            for separator in SEPARATORS:
                if separator in text:
                    self.separators[name, separator] += 1

    def facts(self, column: str) -> ColumnFacts:
        def own(counts: Counter[tuple[str, str]]) -> Counter[str]:
            return Counter({fact: number for (name, fact), number in counts.items() if name == column})

        return ColumnFacts(own(self.kinds), own(self.traits), own(self.separators))

    @property
    def ignored(self) -> Counter[str]:
        return self.others - self.used

    @property
    def read(self) -> Counter[str]:
        """Two sources may have used one file."""
        return self.others & self.used

    @property
    def has_every_place(self) -> bool:
        return self.places.total() + self.left_out == self.images

    def trimmed(self) -> Self:
        self.notes = list(dict.fromkeys(self.notes))
        return self._sampled(2 * _MOST_FOLDERS)

    def sampled(self) -> Self:
        """The same whichever way the counts were added up."""
        return self._sampled(_MOST_FOLDERS)

    def _sampled(self, above: int) -> Self:
        if len(self.places) > above:
            kept = heapq.nsmallest(_MOST_FOLDERS, self.places, key=lambda place: hash64(0, "place", repr(place)))
            self.places = Counter({place: self.places[place] for place in kept})
        return super().trimmed()


class _Fingerprints:
    """What a row adds to `labels_sum`. Existing manifests fix the form of what is hashed."""

    def __init__(self, options: LabelOptions) -> None:
        main = None if options.asks_for_annotations else main_target(options.named_targets)
        self._main = TARGET_PREFIX + main.name if main else LABEL
        self._group = FIELD_PREFIX + options.group_column if options.group_column else GROUP
        self._kept = [FIELD_PREFIX + name for name in options.keep_columns]

    def group_of(self, row: Row | LabelRow) -> str:
        group = row.columns.get(self._group, "")
        return class_name(group) if group and isinstance(group, str) else ""

    def of_row(self, row: Row | LabelRow, fault: Rejected | None, group: str) -> int:
        columns = row.columns
        has_kept = self._kept and any(name in columns for name in self._kept)
        kept = tuple([columns.get(name, "") for name in self._kept]) if has_kept else ()
        label: object = None
        if (value := columns.get(LABEL, columns.get(self._main))) is not None:
            label = value.identity()
        elif row.origin or SPLIT in columns or row.is_left_out:
            label = ""
        elif self._group not in columns and not kept:
            return 0
        why = "" if not fault else fault.detail if fault is row.fault and row.is_left_out else fault.message
        return hash64(0, repr((label, row.split, group, kept, why)), row.name)

    def of_value(self, row: Row, name: str) -> int:
        """For any column but LABEL. Those that `of_row` has covered add nothing."""
        is_main = name == self._main and LABEL not in row.columns
        if is_main or name.startswith(FIELD_PREFIX):
            return 0
        return hash64(0, repr((name, row.columns[name].identity())), row.name)


def _short_extension(name: str) -> str:
    if (found := extension(name.rpartition("/")[2])) in VIDEO_EXTENSIONS:
        return f".{found}"
    return (
        f".{found}" if (found.isalpha() and len(found) <= 8) or (found[1:].isalnum() and len(found) == 3) else "other"
    )

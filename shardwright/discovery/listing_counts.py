"""Counts of all that was found, and its fingerprint."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from shardwright.core.filenames import extension
from shardwright.core.hashing import hash64
from shardwright.core.listing import File, Ignored, Labelled, LabelNotes, LabelRow, ListingItem, Paired
from shardwright.core.names import SEPARATORS, cell_kind
from shardwright.core.rejects import Rejected
from shardwright.core.tally import Tally, counter, listed
from shardwright.core.values import Value
from shardwright.discovery.evidence import CLAIMED, UNCLAIMED, FileSample
from shardwright.features.columns import COLUMN_PREFIX
from shardwright.features.labels import facts_of
from shardwright.labels.annotations.sidecar import OUTSIDE_THE_EXPORT
from shardwright.sources.record_values import CarriedColumn
from shardwright.storage.base import content_version

_MOST_FOLDERS = 100_000  # of more, an even sample shows the layout


class FolderKey(NamedTuple):
    folder: str
    split: str  # as the image's row gives it
    has_label: bool
    has_row: bool


@dataclass
class ListingCounts(Tally):
    images: int = 0
    ignored: Counter[str] = counter()  # by extension
    places: Counter[FolderKey] = counter()
    label_kinds: Counter[str] = counter()
    separators: Counter[str] = counter()
    column_kinds: Counter[tuple[int, str]] = counter()
    value_kinds: Counter[tuple[str, type[Value]]] = counter()  # of paired values, by name
    carried: Counter[tuple[str, str, str]] = counter()  # the columns of our own records, by key, type and split
    target_facts: Counter[tuple[str, str]] = counter()  # of further targets, by name
    traits: Counter[str] = counter()
    sample: FileSample = field(default_factory=FileSample)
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
    def of(cls, found: Iterable[ListingItem]) -> "ListingCounts":
        seen, names, places = cls(), defaultdict[tuple[str, str], list[str]](list), list[tuple[str, str, bool, bool]]()
        for item in found:
            if isinstance(item, Paired):
                seen._add_values(item.image if isinstance(item.image, File) else item.image.file, item.values)
                item = item.image
            if isinstance(item, File):
                seen._add_file(item)
                seen.file_examples.append(item.name)
                places.append((folder := item.name.rpartition("/")[0], "", False, False))
                names[folder, UNCLAIMED].append(item.name)
            elif isinstance(item, Labelled):
                seen._add_file(item.file)
                seen._add_label(item.file, item.row)
                row, folder = item.row, item.file.name.rpartition("/")[0]
                has_label = not row.target.is_blank()
                if not row.left_out:
                    places.append((folder, row.split, has_label, bool(row.origin)))
                    names[folder, CLAIMED if has_label or row.origin else UNCLAIMED].append(item.file.name)
                elif row.left_out == OUTSIDE_THE_EXPORT and not row.origin:  # it may be in an export of another format
                    names[folder, UNCLAIMED].append(item.file.name)
            elif isinstance(item, LabelRow):
                seen._add_row(item.name, item, item.fault)
                seen.unmatched_rows += 1
                if item.origin:
                    seen.row_examples.append((item.origin.number, f"{item.origin} says {item.origin.written!r}"))
            elif isinstance(item, Ignored):
                seen.ignored[_short_extension(item.name)] += 1
                names[item.name.rpartition("/")[0], extension(item.name)].append(item.name)
            else:
                seen.notes.append(item)
        seen.places.update({FolderKey(*place): images for place, images in Counter(places).items()})
        seen.sample = FileSample.of(names)
        return seen.trimmed()

    def _add_file(self, file: File) -> None:
        self.images += 1
        self.names_sum += hash64(0, "name", file.name)
        self.stamps_sum += hash64(file.size, str(content_version(file.stamp)), file.name)
        self.newest.append((-file.stamp, file.name))

    def _add_values(self, file: File, values: Iterable[tuple[str, Value]], split: str = "") -> None:
        for name, value in values:
            if isinstance(value, CarriedColumn):
                self.carried[name.removeprefix(COLUMN_PREFIX), value.type, split] += 1
            else:
                self.value_kinds[name, type(value)] += 1
                self.target_facts.update((name, fact) for fact in facts_of(value))
            self.labels_sum += hash64(0, repr((name, value.identity())), file.name)

    def _add_row(self, name: str, row: LabelRow, fault: Rejected | None) -> None:
        said = (row.target.identity(), row.split, row.group, row.columns, fault.message if fault else row.left_out)
        self.labels_sum += hash64(0, repr(said), name)

    def _add_label(self, file: File, row: LabelRow) -> None:
        self._add_row(file.name, row, fault := file.fault or row.fault)
        self.matched += bool(row.origin)
        self.grouped += bool(row.group)
        self.repeated_rows += row.repeats
        self.left_out += bool(row.left_out)
        if row.is_split_only:
            self.file_examples.append(file.name)
        if fault or row.left_out:
            return
        self._add_values(file, row.values, row.split)
        for trait in set(row.target.traits()):
            self.traits[trait] += 1
        if not row.target.is_blank():
            self.label_kinds[row.target.likely_kind()] += 1
        if isinstance(text := row.target.as_written(), str):
            self.separators.update(separator for separator in SEPARATORS if separator in text)
        self.column_kinds.update(enumerate(map(cell_kind, row.columns)))

    @property
    def has_every_place(self) -> bool:
        return self.places.total() + self.left_out == self.images

    def trimmed(self) -> Self:
        return self._sampled(2 * _MOST_FOLDERS)

    def sampled(self) -> Self:
        """The same whichever way the counts were added up."""
        return self._sampled(_MOST_FOLDERS)

    def _sampled(self, above: int) -> Self:
        if len(self.places) > above:
            kept = heapq.nsmallest(_MOST_FOLDERS, self.places, key=lambda place: hash64(0, "place", repr(place)))
            self.places = Counter({place: self.places[place] for place in kept})
        return super().trimmed()


def _short_extension(name: str) -> str:
    found = extension(name.rpartition("/")[2])
    return (
        f".{found}" if (found.isalpha() and len(found) <= 8) or (found[1:].isalnum() and len(found) == 3) else "other"
    )

"""What a build counts as it converts, for the manifest and the report."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby, islice
from operator import itemgetter
from typing import NamedTuple, Self

from msgspec import Struct

from shardwright.core.rejects import ImageWarning, Reason
from shardwright.core.sample import Sample
from shardwright.core.splits import split_order
from shardwright.core.tally import Tally, counter, listed

UNPLANNED = -1


class FinishedPart(NamedTuple):
    split: str
    place: int
    id: str
    records: int
    bytes: int
    longest: int
    shard: int = UNPLANNED  # the number that it was given before it was converted


class RecordPlace(Struct, frozen=True, order=True, gc=False):
    split: str
    part: int  # its place in the split
    number: int  # in the part


@dataclass
class Losses(Tally):
    """What an update takes from a dataset. The counters are by split."""

    images: Counter[str] = counter()  # afterwards
    labelled: Counter[str] = counter()
    removed: Counter[str] = counter()
    moved: Counter[str] = counter()  # to another split
    stripped: Counter[str] = counter()  # images that lose all their labels
    labels_before: int = 0  # of the images that stay
    labels_lost: int = 0
    removed_examples: list[str] = listed(keep=10)
    stripped_examples: list[tuple[bool, str]] = listed(keep=3)  # whether it keeps some labels, and its name


@dataclass
class ConversionCounts(Tally):
    """Images are counted once, whatever their copies; records are counted each."""

    parts: list[FinishedPart] = listed()
    parts_with_rejects: list[tuple[str, int, str]] = listed()
    images: int = 0
    reused: int = 0
    bytes_in: int = 0
    conversions: Counter[str] = counter()
    lost_location: int = 0  # images
    nodata: Counter[tuple[str, float]] = counter()  # records, by an image's name and the value that marks its gaps
    reject_reasons: Counter[Reason] = counter()
    reject_examples: list[tuple[str, str]] = listed(keep=50)
    class_records: Counter[tuple[str, str]] = counter()  # by split and class
    target_records: Counter[tuple[str, str, str | int]] = counter()  # by split, value, and class or bin of a histogram
    class_examples: list[tuple[str, RecordPlace]] = listed()  # the first few of each class that the report shows
    widths: Counter[int] = counter()
    heights: Counter[int] = counter()
    source_sides: Counter[int] = counter()
    augmented_examples: list[tuple[int, Sample]] = listed(keep=4, key=itemgetter(0))
    image_bytes: int = 0  # as stored, for one copy of each
    formats: Counter[str] = counter()
    annotations: Counter[str] = counter()  # by what became of them
    box_sides: Counter[int] = counter()  # by the bit length of the side
    excluded: int = 0
    named_now: int = 0  # of those, the ones that this run's --exclude names
    left_out: Counter[str] = counter()  # images, by what left them out
    overhanging: int = 0  # boxes
    overhanging_in: list[str] = listed(keep=1)
    covered_pixels: int = 0  # of painted masks, where one class hides another
    covered_records: int = 0
    covered_in: list[str] = listed(keep=1)
    losses: Losses = field(default_factory=Losses)
    history: int = 0  # entries
    changes: Counter[str] = counter()
    change_examples: list[tuple[str, str]] = listed()  # what changed, and an image's name
    notes: list[tuple[str, str]] = listed(keep=1)  # a title and a text for the summary
    warnings: Counter[str] = counter()  # by finding
    warning_examples: list[tuple[ImageWarning, str]] = listed()

    def trimmed(self) -> Self:
        latest_first = sorted(self.warning_examples, key=lambda example: example[1], reverse=True)
        self.warning_examples = sorted({example[0].finding: example for example in latest_first}.values())
        ordered = sorted(set(self.class_examples), key=lambda each: (each[0], split_order(each[1].split), each[1]))
        self.class_examples = [each for _, same in groupby(ordered, itemgetter(0)) for each in islice(same, 4)]
        self.change_examples = first_of_each(self.change_examples)
        return super().trimmed()


@dataclass
class Duplicates(Tally):
    redundant: int = 0
    across_splits: int = 0
    across_labels: int = 0
    split_examples: list[tuple[str, str]] = listed(keep=10)
    label_examples: list[tuple[str, str]] = listed(keep=10)
    worst_pairs: list[tuple[int, str, RecordPlace, RecordPlace]] = listed(keep=9)  # by rank and name


def first_of_each(pairs: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    return [pair for _, alike in groupby(sorted(pairs), lambda pair: pair[0]) for pair in islice(alike, 10)]

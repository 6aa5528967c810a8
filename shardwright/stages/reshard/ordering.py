"""Deals references out to splits, and shuffles them. No record is read here."""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from shardwright.model.counts import FinishedPart
from shardwright.model.hashing import hash64
from shardwright.model.options.existing import ReshardOptions
from shardwright.model.tally import Tally, counter, listed
from shardwright.stages.reshard.references import PART_BYTES, PART_RECORDS, Origin, References, ReshardJob
from shardwright.stages.reshard.scanning import Scanned


class Stretch(NamedTuple):
    """A part of the input, and what it has to know of the others."""

    part: FinishedPart
    first: int  # its first record's number in the whole input
    seats: tuple[int, ...]  # how many of its records go to each split of --split
    buckets: int  # of the shuffle


class Drawn(NamedTuple):
    """A record's reference, with the lot that it drew."""

    bucket: int
    lot: int
    number: int
    split: str
    origin: Origin
    offset: int
    size: int
    classes: list[int]


@dataclass
class Ordered(Tally):
    parts: list[FinishedPart] = listed()
    class_records: Counter[tuple[str, int]] = counter()  # by split and id


def apportion(total: int, weights: Sequence[float]) -> list[int]:
    """By the largest remainders."""
    exact = [total * weight / sum(weights) for weight in weights]
    seats = list(map(math.floor, exact))
    for at in sorted(range(len(seats)), key=lambda at: seats[at] - exact[at])[: total - sum(seats)]:
        seats[at] += 1
    return seats


def stretches(scanned: Scanned, job: ReshardJob) -> Iterator[Stretch]:
    """Each takes its share of the seats that are left, so the splits' totals are exact."""
    records, size = sum(part.records for part in scanned.parts), sum(part.bytes for part in scanned.parts)
    buckets = max(math.ceil(records / PART_RECORDS), math.ceil(size / PART_BYTES))
    left, first = apportion(records, [share for _, share in job.options.split or ()]), 0
    for part in scanned.parts:
        seats = apportion(part.records, left)
        yield Stretch(part, first, tuple(seats), buckets)
        left, first = [had - taken for had, taken in zip(left, seats, strict=True)], first + part.records


def _splits(stretch: Stretch, references: References, options: ReshardOptions) -> list[str]:
    """Of each record."""
    if not options.split:
        return [stretch.part.split] * stretch.part.records
    names, shares = zip(*options.split, strict=True)
    if references.units:
        limits = [share / sum(shares) * 2**64 for share in accumulate(shares)][:-1]
        return [names[bisect_right(limits, unit)] for unit in references.units]
    # The records line up by class, and each split's seats are spread evenly along the line.
    phase = (hash64(options.seed, "phase", str(stretch.first)) >> 12) / 2**52
    seats = sorted(((seat + phase) / taken, at) for at, taken in enumerate(stretch.seats) for seat in range(taken))
    classes = references.classes or [[]] * len(seats)
    line = sorted(
        range(len(seats)), key=lambda at: (classes[at], hash64(options.seed, "split", str(stretch.first + at)))
    )
    return [names[split] for _, (_, split) in sorted(zip(line, seats, strict=True))]


def keep_order(stretch: Stretch, job: ReshardJob, counts_classes: bool) -> Ordered:
    if not job.options.split and not counts_classes:
        return Ordered([stretch.part])
    references, positions = job.staging.references(stretch.part.id), defaultdict[str, list[int]](list)
    for at, split in enumerate(_splits(stretch, references, job.options)):
        positions[split].append(at)
    return _as_parts({split: references.at(taken) for split, taken in positions.items()}, stretch.part.place, job)


def draw_lots(stretch: Stretch, job: ReshardJob) -> Iterator[Drawn]:
    """The order of the lots is the new order, whatever the number of buckets and however the input was cut."""
    references = job.staging.references(stretch.part.id)
    classes = references.classes or [[]] * stretch.part.records
    each = zip(_splits(stretch, references, job.options), *references[:3], classes, strict=True)
    for number, reference in enumerate(each, stretch.first):
        lot = hash64(job.options.seed, "shuffle", str(number))
        yield Drawn(lot * stretch.buckets >> 64, lot, number, *reference)


def sort_bucket(bucket: int, drawn: Iterable[Drawn], job: ReshardJob) -> Ordered:
    splits = defaultdict[str, References](References.none)
    for each in sorted(drawn):
        references = splits[each.split]
        references.origins.append(each.origin)
        references.offsets.append(each.offset)
        references.sizes.append(each.size)
        references.classes.append(each.classes)
    return _as_parts(splits, bucket, job)


def _as_parts(splits: dict[str, References], place: int, job: ReshardJob) -> Ordered:
    job.renew_lease()
    ordered = Ordered()
    for split, references in splits.items():
        ordered.class_records.update((split, id) for ids in references.classes for id in ids)
        ordered.parts.append(job.staging.write_part(references._replace(classes=[], units=[]), split, place))
    return ordered

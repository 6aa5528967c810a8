"""Assigns references to splits, and shuffles them. No record is read here."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from shardwright.commands.reshard.inputs import ReshardInputs
from shardwright.commands.reshard.options import ReshardOptions
from shardwright.commands.reshard.references import REFERENCE_BYTES, REFERENCE_RECORDS, Origin, References, ReshardJob
from shardwright.commands.reshard.scanning import ScanResult
from shardwright.core.counts import FinishedPart
from shardwright.core.hashing import hash64
from shardwright.core.listing import File
from shardwright.core.sample import Sample
from shardwright.core.split_round import SplitRound, bucket_count
from shardwright.core.tally import Tally, counter, listed
from shardwright.core.traced_file import with_relatives
from shardwright.core.values import LABEL
from shardwright.features.labels import Tags
from shardwright.splitting.coverage import Member, Moves
from shardwright.splitting.identical_files import marked_as_copies
from shardwright.splitting.leaks import GroupCounts, GroupRules


class InputPart(NamedTuple):
    """A part of the input, and what it has to know of the others."""

    part: FinishedPart
    first: int  # its first record's number in the whole input
    quotas: tuple[int, ...]  # how many of its records go to each split of --split
    buckets: int  # of the shuffle
    dealt: tuple[tuple[int, str], ...] = ()  # the positions and splits of its records that are in groups or have copies


class ShuffledRecord(NamedTuple):
    """A record's reference, with its random sort key."""

    bucket: int
    sort_key: int
    number: int
    split: str
    origin: Origin
    offset: int
    size: int
    classes: list[int]
    line: str


@dataclass
class OrderedParts(Tally):
    parts: list[FinishedPart] = listed()
    class_records: Counter[tuple[str, int]] = counter()  # by split and id
    groups: GroupCounts = field(default_factory=GroupCounts)


def apportion(total: int, weights: Sequence[float]) -> list[int]:
    """By the largest remainders."""
    exact = [total * weight / sum(weights) for weight in weights]
    quotas = list(map(math.floor, exact))
    for at in sorted(range(len(quotas)), key=lambda at: quotas[at] - exact[at])[: total - sum(quotas)]:
        quotas[at] += 1
    return quotas


def input_parts(scanned: ScanResult, job: ReshardJob) -> Iterator[InputPart]:
    """Each takes its share of the quotas that are left, so the splits' totals are exact."""
    records, size = sum(part.records for part in scanned.parts), sum(part.bytes for part in scanned.parts)
    buckets = max(math.ceil(records / REFERENCE_RECORDS), math.ceil(size / REFERENCE_BYTES))
    left, first = apportion(records, [share for _, share in job.options.split or ()]), 0
    for part in scanned.parts:
        quotas = apportion(part.records, left)
        yield InputPart(part, first, tuple(quotas), buckets)
        left, first = [had - taken for had, taken in zip(left, quotas, strict=True)], first + part.records


def reshard_deal(scanned: ScanResult, job: ReshardJob) -> SplitRound:
    pooled, records = frozenset(part.split for part in scanned.parts), sum(part.records for part in scanned.parts)
    return SplitRound(pooled, dict(job.options.split or ()), Counter(), bucket_count(records), job.options.seed)


def group_rules(scanned: ScanResult, job: ReshardJob, inputs: ReshardInputs) -> GroupRules:
    buckets, is_dealt = bucket_count(sum(part.records for part in scanned.parts)), bool(job.options.split)
    unlabelled = frozenset(name for name, split in inputs.manifest.splits.items() if split.is_unlabelled)
    return GroupRules("", job.options.finds_groups, is_dealt, buckets, frozenset() if is_dealt else unlabelled)


def as_samples(piece: InputPart, job: ReshardJob) -> Iterator[Sample]:
    """So that groups, relatives and copies are dealt and checked as in a build. Each is named by its number."""
    references = job.staging.references(piece.part.id)
    traced = zip(references.groups, references.digests, references.relatives, strict=True)
    for at, (group, digest, relatives) in enumerate(traced):
        if group or digest or relatives:
            target = Tags(tuple(map(str, sorted(references.classes[at]) if references.classes else ())))
            file = File(str(piece.first + at), place=(piece.part.place, at, references.names[at]))
            yield Sample(with_relatives(file, relatives), piece.part.split, {LABEL: target}, group, digest=digest)


def by_filename(samples: Iterable[Sample]) -> Iterator[Sample]:
    """For messages."""
    for each in samples:
        yield replace(each, file=replace(each.file, name=str(each.file.place[2]) or f"record {each.name}"))


def digest_bucket(sample: Sample, deal: SplitRound) -> int:
    return hash64(0, "content", sample.digest or sample.name) % deal.buckets


def in_units(samples: Iterable[Sample]) -> Iterator[Sample]:
    by_digest = defaultdict[str, list[Sample]](list)
    for sample in samples:
        by_digest[sample.digest or sample.name].append(sample)
    marked = (sample for copies in by_digest.values() for sample in marked_as_copies(copies))
    return (sample for sample in marked if sample.group or sample.shared or sample.original)


def input_part_key(each: InputPart | Sample) -> int:
    return each.part.place if isinstance(each, InputPart) else int(each.file.place[0])


def with_dealt_records(values: Iterable[InputPart | Sample]) -> InputPart:
    found = list(values)
    (piece,) = (each for each in found if isinstance(each, InputPart))
    dealt = ((int(each.file.place[1]), each.split) for each in found if isinstance(each, Sample))
    return piece._replace(dealt=tuple(sorted(dealt)))


def _splits(piece: InputPart, references: References, options: ReshardOptions) -> list[str]:
    """Of each record."""
    if not options.split:
        return [piece.part.split] * piece.part.records
    names, splits = [name for name, _ in options.split], dict(piece.dealt)
    single, taken = [at for at in range(piece.part.records) if at not in splits], Counter(splits.values())
    lacking = [max(0, quotas - taken[name]) for name, quotas in zip(names, piece.quotas, strict=True)]
    # The records line up by class, and each split's quotas are spread evenly along the line.
    phase = (hash64(options.seed, "phase", str(piece.first)) >> 12) / 2**52
    numbers = apportion(len(single), lacking) if single else []
    quotas = sorted(((slot + phase) / number, at) for at, number in enumerate(numbers) for slot in range(number))
    classes = references.classes or [[]] * piece.part.records
    single.sort(key=lambda at: (classes[at], hash64(options.seed, "split", str(piece.first + at))))
    splits |= {at: names[split] for at, (_, split) in zip(single, quotas, strict=True)}
    return [splits[at] for at in range(piece.part.records)]


def members_of(piece: InputPart, job: ReshardJob) -> Iterator[Member]:
    """Each goes by its number. Those that were dealt with a group or with relatives stay where they are."""
    references, in_units = job.staging.references(piece.part.id), dict(piece.dealt)
    for at, split in enumerate(_splits(piece, references, job.options)):
        classes = frozenset(map(str, references.classes[at]))
        yield Member(str(piece.first + at), split, classes, 1, at not in in_units)


def with_moves(piece: InputPart, moves: Moves | None, job: ReshardJob) -> InputPart:
    if not moves:
        return piece
    splits = _splits(piece, job.staging.references(piece.part.id), job.options)
    return piece._replace(dealt=tuple((at, moves.get(str(piece.first + at), own)) for at, own in enumerate(splits)))


def keep_order(piece: InputPart, job: ReshardJob, counts_classes: bool) -> OrderedParts:
    if not job.options.split and not counts_classes:
        return OrderedParts([piece.part])
    references, positions = job.staging.references(piece.part.id), defaultdict[str, list[int]](list)
    for at, split in enumerate(_splits(piece, references, job.options)):
        positions[split].append(at)
    return _as_parts({split: references.at(taken) for split, taken in positions.items()}, piece.part.place, job)


def shuffle_keys(piece: InputPart, job: ReshardJob) -> Iterator[ShuffledRecord]:
    """The order of the keys is the new order, whatever the number of buckets and however the input was cut."""
    references = job.staging.references(piece.part.id)
    classes = references.classes or [[]] * piece.part.records
    lines = references.lines or [""] * piece.part.records
    each = zip(_splits(piece, references, job.options), *references[:3], classes, lines, strict=True)
    for number, reference in enumerate(each, piece.first):
        sort_key = hash64(job.options.seed, "shuffle", str(number))
        yield ShuffledRecord(sort_key * piece.buckets >> 64, sort_key, number, *reference)


def sort_bucket(bucket: int, drawn: Iterable[ShuffledRecord], job: ReshardJob) -> OrderedParts:
    splits = defaultdict[str, References](References.none)
    for each in sorted(drawn):
        references = splits[each.split]
        references.origins.append(each.origin)
        references.offsets.append(each.offset)
        references.sizes.append(each.size)
        references.classes.append(each.classes)
        if each.line:
            references.lines.append(each.line)
    return _as_parts(splits, bucket, job)


def _as_parts(splits: dict[str, References], place: int, job: ReshardJob) -> OrderedParts:
    job.renew_lease()
    ordered = OrderedParts()
    for split, references in splits.items():
        ordered.class_records.update((split, id) for ids in references.classes for id in ids)
        bare = references._replace(classes=[], groups=[], digests=[], relatives=[], names=[])
        ordered.parts.append(job.staging.write_part(bare, split, place))
    return ordered

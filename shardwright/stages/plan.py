"""What the whole build agrees on: class ids, the schema, and how finely the work is cut."""

import functools
import heapq
import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate

from shardwright.model.errors import ShardwrightError, UsageError
from shardwright.model.hashing import hash64
from shardwright.model.names import split_kind
from shardwright.model.options.build import BuildOptions
from shardwright.model.outcome import Earlier
from shardwright.model.rejects import Reason, Rejected
from shardwright.model.sample import Planned
from shardwright.model.schema import Schema, without_labels
from shardwright.model.tally import Tally, counter, listed
from shardwright.stages.class_ids import keeping_ids, number_classes
from shardwright.stages.survey import Survey
from shardwright.targets.schema import image_schema

REJECTED = ""  # in place of a split
_MAX_CLASSES = 500_000
_PART_BYTES = 32_000_000
_PART_RECORDS = 2048
_MAX_PART_BITS = 17
_GROWTH = {"png": 4, "raw": 6, "tensor": 24}  # over a typical JPEG


@dataclass
class ClassCounts(Tally):
    images: Counter[str] = counter()  # by split
    bytes: Counter[str] = counter()
    classes: Counter[str] = counter()
    reject_reasons: Counter[Reason] = counter()
    reject_examples: list[Rejected] = listed(keep=1)
    left_out: Counter[str] = counter()  # the classes outside --classes
    annotations: int = 0
    removed: list[str] = listed(keep=10)  # by an update
    examples: list[tuple[int, str, str]] = listed(keep=20)  # a random draw of names, with their labels

    @classmethod
    def of(cls, planned: Iterable[Planned | Earlier]) -> "ClassCounts":
        counts, draw = cls(), []
        for each in planned:
            if isinstance(each, Earlier):
                counts.removed.append(each.name)
                continue
            if isinstance(each, Rejected):
                counts.reject_reasons[each.reason] += 1
                counts.reject_examples.append(each)
                if each.class_name:
                    counts.left_out[each.class_name] += 1
                continue
            counts.images[each.split] += 1
            counts.annotations += each.target.annotations()
            counts.bytes[each.split] += each.file.size
            for name in each.target.classes():
                counts.classes[name] += 1
            draw.append((hash64(0, "example", each.name), each))
        for place, sample in heapq.nsmallest(20, draw, key=lambda pair: pair[0]):
            counts.examples.append((place, sample.name, str(sample.target)))
        return counts.trimmed()

    def trimmed(self) -> "ClassCounts":
        if len(self.classes) > _MAX_CLASSES:
            raise UsageError(
                f"The labels make over {_MAX_CLASSES:,} classes, such as {min(self.classes)!r}. They look like ids: "
                "check --labels-from and --label-column, or use --label-type float."
            )
        return super().trimmed()


@dataclass(frozen=True)
class Plan:
    survey: Survey
    counts: ClassCounts
    classes: dict[str, int]
    schema: Schema
    pooled_splits: frozenset[str]  # the input's own splits that --split cuts anew
    part_bits: dict[str, int]  # a split has 2**bits parts
    id_note: str
    cut_splits: frozenset[str]  # those that --split names

    @functools.cached_property
    def first_part(self) -> dict[str, int]:
        """Parts are numbered through all splits."""
        splits = sorted(self.part_bits)
        return dict(zip(splits, accumulate((2 ** self.part_bits[s] for s in splits), initial=0), strict=False))

    @property
    def candidates(self) -> int:
        return self.counts.images.total() + self.counts.reject_reasons.total()

    def schema_of(self, split: str) -> Schema:
        return without_labels(self.schema) if split in self.survey.unlabelled_splits else self.schema


def make_plan(counts: ClassCounts, survey: Survey, options: BuildOptions) -> Plan:
    if not counts.images:
        example = counts.reject_examples[0]
        raise ShardwrightError(f"None of the images can be used. For example, {example.name}: {example.message}.")
    if survey.labels.kind.moves and not (counts.classes or counts.annotations):
        raise UsageError("The annotations hold no object. Check them, or give the labels with --labels-from.")
    schema = image_schema(survey.labels.kind, options, options.encoding, survey.column_types)
    pooled = _pooled_splits(counts, options)
    if mixed := sorted(pooled & survey.unlabelled_splits):
        raise UsageError(
            f"The input's {mixed[0]} has no labels, so --split cannot cut it anew. Leave that name out, as in "
            "--split train=0.8,holdout=0.2."
        )
    images = {split: float(found) for split, found in counts.images.items() if split not in pooled}
    for split, share in options.split or ():
        images[split] = share * sum(counts.images[name] for name in pooled)
    cost = _bytes_per_record(counts.bytes.total() / counts.images.total(), options)
    bits = {split: _part_bits(found * len(options.copy_numbers(split)), cost) for split, found in images.items()}
    bits[REJECTED] = _bits_for(counts.reject_reasons.total() / _PART_RECORDS)
    classes, id_note = number_classes(counts.classes, survey.labels, survey.declared, options)
    if survey.old:
        classes, id_note = keeping_ids(survey.old.classes, classes, is_given=bool(survey.labels.classes))
    return Plan(survey, counts, classes, schema, pooled, bits, id_note, frozenset(dict(options.split or ())))


def _pooled_splits(counts: ClassCounts, options: BuildOptions) -> frozenset[str]:
    """A test folder stays as it is when --split only carves validation out of train."""
    named = {split_kind(split) for split, _ in options.split or ()}
    pooled = frozenset(split for split in counts.images if split_kind(split) in named)
    if options.split and not pooled:
        if len(counts.images) > 1:
            raise UsageError(
                f"The input has the splits {', '.join(sorted(counts.images))}, and --split names none of them. "
                "Name those that it should cut anew."
            )
        return frozenset(counts.images)
    return pooled


def _bytes_per_record(source_bytes: float, options: BuildOptions) -> float:
    """The larger of what is read and what is written, roughly."""
    growth = _GROWTH.get(options.encoding, 1)
    if options.resize:
        return max(source_bytes, math.prod(options.resize) * options.channels * growth / _GROWTH["raw"])
    return source_bytes * growth


def _part_bits(records: float, record_bytes: float) -> int:
    enough_for_all_cores = min(32, records / 16)
    parts = max(records / _PART_RECORDS, records * record_bytes / _PART_BYTES, enough_for_all_cores)
    return _bits_for(min(parts, records))


def _bits_for(parts: float) -> int:
    return min(_MAX_PART_BITS, math.ceil(math.log2(max(1, parts))))

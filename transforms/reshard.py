"""Finds the records in TFRecord files, and puts references to them in their new order."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import cast

from apache_beam.pvalue import PCollection

from shardwright.commands.reshard.inputs import ReshardInputs
from shardwright.commands.reshard.ordering import (
    InputPart,
    OrderedParts,
    ShuffledRecord,
    as_samples,
    by_filename,
    digest_bucket,
    group_rules,
    in_units,
    input_part_key,
    input_parts,
    keep_order,
    members_of,
    reshard_deal,
    shuffle_keys,
    sort_bucket,
    with_dealt_records,
    with_moves,
)
from shardwright.commands.reshard.references import ReshardJob
from shardwright.commands.reshard.scanning import ScannedSpans, ScanResult, counts_classes, join_spans, scan, spans_of
from shardwright.core.batch import Batch, batches
from shardwright.core.sample import Sample
from shardwright.features.labels import ClassLabel
from shardwright.splitting.coverage import Member
from shardwright.splitting.leaks import GroupCounts
from shardwright.transforms.base import Transform, call, call_flat, one
from shardwright.transforms.relatives import BindRelatives, CountGroups
from shardwright.transforms.shuffles import Group, Merge, Regroup, Spread, on_values, sum_of, values_of
from shardwright.transforms.split import CoverClasses, DealSplits


class ScanRecords(Transform):
    """The one list of inputs in; the one account of their records out."""

    def __init__(self, job: ReshardJob) -> None:
        super().__init__()
        self._job = job

    def expand(self, inputs: PCollection[ReshardInputs]) -> PCollection[ScanResult]:
        spans = inputs | call_flat(spans_of) | Spread()
        scanned = spans | call(scan, one(inputs), self._job) | sum_of(ScannedSpans)
        return cast(PCollection[ScanResult], scanned | call(join_spans, one(inputs), self._job))


class OrderRecords(Transform):
    """The one account of the records in; the one list of parts, split and shuffled as asked, out."""

    def __init__(self, job: ReshardJob, inputs: PCollection[ReshardInputs]) -> None:
        super().__init__()
        self._job, self._inputs = job, inputs

    def expand(self, scanned: PCollection[ScanResult]) -> PCollection[OrderedParts]:
        job = self._job
        each = scanned | call_flat(input_parts, job) | Spread()
        samples = each | call_flat(_as_samples, job, one(self._inputs))
        if job.options.split:
            deal = scanned | call(reshard_deal, job)
            samples = samples | BindRelatives(deal) | "By content" >> Regroup(digest_bucket, one(deal))
            samples = samples | on_values(in_units) | DealSplits(deal)
            each = samples | Merge(each | call(_as_batch)) | "By part" >> Regroup(input_part_key)
            each = each | call(_with_dealt_records)
            moves = each | call_flat(_members, job, one(self._inputs)) | CoverClasses(one(deal))
            each = each | call(with_moves, one(moves), job)
        rules = scanned | call(group_rules, job, one(self._inputs))
        groups = samples | on_values(by_filename) | CountGroups(rules)
        if job.options.shuffle:
            ordered = each | call_flat(_shuffle_keys, job) | Regroup(_bucket) | call(_sort_bucket, job)
        else:
            ordered = each | call(_keep_order, job, one(self._inputs))
        return cast(PCollection[OrderedParts], ordered | sum_of(OrderedParts) | call(_with_groups, one(groups)))


def _as_samples(piece: InputPart, job: ReshardJob, inputs: ReshardInputs) -> Iterator[Batch[Sample]]:
    if job.options.split or inputs.looks_at_groups:
        yield Batch(as_samples(piece, job))


def _with_groups(ordered: OrderedParts, groups: GroupCounts | None) -> OrderedParts:
    """No shard is written before the splits have been checked."""
    return replace(ordered, groups=groups) if groups else ordered


def _members(piece: InputPart, job: ReshardJob, inputs: ReshardInputs) -> Iterable[Batch[Member]]:
    has_several = inputs.manifest.classes and inputs.manifest.features.label_type != ClassLabel.kind
    return batches(members_of(piece, job)) if has_several else ()


def _as_batch(piece: InputPart) -> Batch[InputPart]:
    return Batch([piece])


def _with_dealt_records(group: Group) -> InputPart:
    return with_dealt_records(values_of(group))


def _keep_order(piece: InputPart, job: ReshardJob, inputs: ReshardInputs) -> OrderedParts:
    return keep_order(piece, job, counts_classes(inputs, job))


def _shuffle_keys(piece: InputPart, job: ReshardJob) -> Iterator[Batch[ShuffledRecord]]:
    return batches(shuffle_keys(piece, job))


def _bucket(drawn: ShuffledRecord) -> int:
    return drawn.bucket


def _sort_bucket(group: Group, job: ReshardJob) -> OrderedParts:
    return sort_bucket(group[0], values_of(group), job)

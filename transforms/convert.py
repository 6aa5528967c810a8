"""From samples to staged records, in parts or in whole shards."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import PCollection

from shardwright.converting.convert_part import Writers, convert_parts
from shardwright.converting.duplicate_counts import count_duplicates, written_bucket
from shardwright.converting.expand import expand, expanders_of, needs_files
from shardwright.converting.fingerprints import code_fingerprint
from shardwright.converting.parts import (
    IdCounts,
    Numbering,
    Part,
    claim_bucket,
    claim_ids,
    make_numbering,
    make_part,
    part_id,
    part_key,
    with_record_ids,
)
from shardwright.converting.shard_plan import (
    NO_CUTS,
    ListedSizes,
    ShardPlan,
    SizeRule,
    find_size_rule,
    may_cut_ahead,
    plan_ahead,
)
from shardwright.converting.tiles_and_pages import DividedSizes, divide_part, file_bucket, with_parts_for
from shardwright.core.batch import Batch, batches
from shardwright.core.counts import ConversionCounts, Duplicates
from shardwright.core.hashing import fingerprint
from shardwright.core.sample import PlanItem
from shardwright.discovery.job import BuildJob
from shardwright.discovery.plan import Plan
from shardwright.options.build import BuildOptions
from shardwright.transforms.base import Step, Transform, call, call_flat, one
from shardwright.transforms.metrics import add_rejects, add_to
from shardwright.transforms.shuffles import Count, Group, Regroup, keyed_by, on_values, sum_of, values_of
from shardwright.transforms.tfrecord_sink import ShardSink
from shardwright.updating.record_ids import id_bucket, keep_ids

_Task = tuple[int, Iterable[tuple[int, Batch[Any]]]]  # its number, and batches with the keys of their parts


def _part_id(part: Part, job: BuildJob, plan: Plan) -> str:
    options = plan.profile.applied(job.options)
    images = list(plan.features.images.values())
    recorded = options.recorded("record"), options.schema, options.empty_tiles
    return part_id(part, plan, fingerprint(code_fingerprint(), recorded, job.functions, images))


def _divide(group: Group, job: BuildJob, plan: Plan) -> Iterator[Batch[PlanItem]]:
    part, write_frame = make_part(0, values_of(group), job.options.seed), ShardSink(job.output).write_encoded_record
    return batches(divide_part(part, _part_id(part, job, plan), job, plan, write_frame))


def _size_rule(plan: Plan, job: BuildJob) -> Iterator[SizeRule]:
    # No element stands for no rule: Flink fails on a side input that holds an optional type's None.
    if rule := find_size_rule(plan, job):
        yield rule


def _to_tasks(keyed: tuple[int, Batch[Any]], shards: ShardPlan) -> Iterator[tuple[int, tuple[int, Batch[Any]]]]:
    return ((task, keyed) for task in shards.tasks_of(keyed[0]))


class _ConvertFn(Step):
    def __init__(self, job: BuildJob) -> None:
        self._job = job

    def process(self, group: _Task, plan: Plan, shards: ShardPlan, numbering: Numbering | None) -> Iterator[Any]:
        job, (task, keyed), parts = self._job, group, dict[str, Part]()
        for key, same in groupby(sorted(keyed, key=itemgetter(0)), itemgetter(0)):
            whole = make_part(key, values_of((key, map(itemgetter(1), same))), job.options.seed)
            parts |= {
                _part_id(each, job, plan): each for each in shards.pieces(with_record_ids(whole, numbering), task)
            }
        sink = ShardSink(job.staging.folder, job.options.compression)
        writers = Writers(sink.write_encoded_record, sink.write_shard)
        for counts, written in convert_parts(parts, shards.container_of(task, job), job, plan, writers):
            add_to("images_read", counts.images - counts.reused)
            add_to("images_reused", counts.reused)
            for reason, rejected in counts.reject_reasons.items():
                add_rejects(reason, rejected)
            if numbering and numbering.note:
                counts.notes.append(("Record ids", numbering.note))
            yield counts
            yield beam.pvalue.TaggedOutput("written", Batch(written))


class ConvertImages(Transform):
    def __init__(self, job: BuildJob, plan: PCollection[Plan], may_have_objects: bool, workers: int) -> None:
        super().__init__()
        self._job, self._plan, self._may_have_objects, self._workers = job, plan, may_have_objects, workers

    def expand(
        self, images: PCollection[Batch[PlanItem]]
    ) -> tuple[PCollection[ConversionCounts], PCollection[Duplicates]]:
        plan = one(self._plan)
        if needs_files(self._job.options):
            images = images | "Gather files" >> Regroup(file_bucket, plan) | call_flat(_divide, self._job, plan)
            plan = one(self._plan | call(with_parts_for, one(images | Count(DividedSizes, DividedSizes.of))))
        elif expanders_of(self._job.options):
            images = images | on_values(expand, self._job.options)
        if self._job.options.update and self._may_have_objects:
            images = images | "Gather record ids" >> Regroup(id_bucket, plan) | on_values(keep_ids, plan)
        shards = self._shard_plan(images, plan)
        tasks = (
            images
            | "Sort into parts" >> keyed_by(part_key, plan, self._job.options.seed)
            | call_flat(_to_tasks, shards)
            | "Shuffle into tasks" >> beam.GroupByKey()
        )
        convert = beam.ParDo(_ConvertFn(self._job), plan, shards, self._numbering(images, plan)).with_output_types(
            ConversionCounts, written=Batch
        )
        done = tasks | "Convert" >> convert.with_outputs("written", main="counts")
        twins = done.written | "Group by content" >> Regroup(written_bucket, plan)
        return done.counts | sum_of(ConversionCounts), twins | Count(Duplicates, count_duplicates)

    def _shard_plan(self, images: PCollection[Batch[PlanItem]], plan: Any) -> Any:
        if not may_cut_ahead(options := self._job.options):
            return NO_CUTS
        rule = one(self._plan | call_flat(_size_rule, self._job))
        count = Count(ListedSizes, ListedSizes.of, rule, plan, options.seed)
        return one(images | count.then(plan_ahead, rule, options, self._workers))

    def _numbering(self, images: PCollection[Batch[PlanItem]], plan: Any) -> Any:
        if not self._may_have_objects:
            return None
        return one(count_ids(images, plan, self._job.options) | call(make_numbering))


def count_ids(images: PCollection[Batch[PlanItem]], plan: Any, options: BuildOptions) -> Any:
    """Nothing comes out unless the records have an image/source_id."""
    claims = images | on_values(claim_ids, plan, options) | "Gather the claims" >> Regroup(claim_bucket, plan)
    return claims | Count(IdCounts, IdCounts.of)

"""From samples to staged parts of records."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import PCollection

from shardwright.building.convert_part import convert_part
from shardwright.building.dividing import DividedSizes, divide_part, file_bucket, with_parts_for
from shardwright.building.duplicate_counts import count_duplicates, written_bucket
from shardwright.building.expand import expand, expanders_of
from shardwright.building.fingerprints import code_fingerprint
from shardwright.building.job import BuildJob
from shardwright.building.parts import (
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
from shardwright.building.plan import Plan
from shardwright.core.batch import Batch, batches
from shardwright.core.counts import ConversionCounts, Duplicates
from shardwright.core.hashing import fingerprint
from shardwright.core.sample import PlanItem
from shardwright.features.image import ImageFeature
from shardwright.transforms.base import Step, Transform, call, call_flat, one
from shardwright.transforms.metrics import add_rejects, add_to
from shardwright.transforms.shuffles import Count, Group, Regroup, on_values, sum_of, values_of
from shardwright.transforms.tfrecord_sink import ShardSink


def _part_id(part: Part, job: BuildJob, plan: Plan) -> str:
    options = plan.profile.applied(job.options)
    images = [each for each in plan.features.values() if isinstance(each, ImageFeature)]
    recorded = options.recorded("record"), options.schema, options.empty_tiles
    return part_id(part, plan, fingerprint(code_fingerprint(), recorded, job.functions, images))


def _divide(group: Group, job: BuildJob, plan: Plan) -> Iterator[Batch[PlanItem]]:
    part, write_frame = make_part(0, values_of(group), job.options.seed), ShardSink(job.output).write_encoded_record
    return batches(divide_part(part, _part_id(part, job, plan), job, plan, write_frame))


class _ConvertPartFn(Step):
    def __init__(self, job: BuildJob) -> None:
        self._job = job

    def process(self, group: Group, plan: Plan, numbering: Numbering | None) -> Iterator[Any]:
        job, options = self._job, self._job.options
        part = with_record_ids(make_part(group[0], values_of(group), options.seed), numbering)
        id, write_frame = _part_id(part, job, plan), ShardSink(job.output).write_encoded_record
        counts, written = convert_part(part, id, job, plan, write_frame)
        add_to("images_read", counts.images - counts.reused)
        add_to("images_reused", counts.reused)
        for reason, rejected in counts.reject_reasons.items():
            add_rejects(reason, rejected)
        if numbering and numbering.note:
            counts.notes.append(("Record ids", numbering.note))
        yield counts
        yield beam.pvalue.TaggedOutput("written", Batch(written))


class ConvertImages(Transform):
    def __init__(self, job: BuildJob, plan: PCollection[Plan], may_have_objects: bool) -> None:
        super().__init__()
        self._job, self._plan, self._may_have_objects = job, plan, may_have_objects

    def expand(
        self, images: PCollection[Batch[PlanItem]]
    ) -> tuple[PCollection[ConversionCounts], PCollection[Duplicates]]:
        plan = one(self._plan)
        if self._job.options.divides_files:
            images = images | "Gather files" >> Regroup(file_bucket, plan) | call_flat(_divide, self._job, plan)
            plan = one(self._plan | call(with_parts_for, one(images | Count(DividedSizes, DividedSizes.of))))
        elif expanders_of(self._job.options):
            images = images | on_values(expand, self._job.options)
        parts = images | "Shuffle into parts" >> Regroup(part_key, plan, self._job.options.seed)
        convert = beam.ParDo(_ConvertPartFn(self._job), plan, self._numbering(images, plan)).with_output_types(
            ConversionCounts, written=Batch
        )
        done = parts | "Convert" >> convert.with_outputs("written", main="counts")
        twins = done.written | "Group by content" >> Regroup(written_bucket, plan)
        return done.counts | sum_of(ConversionCounts), twins | Count(Duplicates, count_duplicates)

    def _numbering(self, images: PCollection[Batch[PlanItem]], plan: Any) -> Any:
        if not self._may_have_objects or (self._job.options.label_files and not self._job.options.targets):
            return None
        claims = images | on_values(claim_ids, plan, self._job.options) | Regroup(claim_bucket, plan)
        return one(claims | Count(IdCounts, IdCounts.of) | call(make_numbering))

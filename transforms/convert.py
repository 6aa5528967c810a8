"""From samples to staged parts of records."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import PCollection

from shardwright.building.convert_part import convert_part
from shardwright.building.duplicate_counts import count_duplicates, written_bucket
from shardwright.building.expand import expand, expanders_of
from shardwright.building.fingerprints import code_fingerprint
from shardwright.building.job import BuildJob
from shardwright.building.parts import (
    IdCounts,
    Numbering,
    claim_bucket,
    claim_ids,
    make_numbering,
    make_part,
    part_id,
    part_key,
    with_record_ids,
)
from shardwright.building.plan import Plan
from shardwright.core.batch import Batch
from shardwright.core.counts import ConversionCounts, Duplicates
from shardwright.core.hashing import fingerprint
from shardwright.core.sample import PlanItem
from shardwright.transforms.base import Step, Transform, call, one
from shardwright.transforms.metrics import add_rejects, add_to
from shardwright.transforms.shuffles import Count, Group, Regroup, on_values, sum_of, values_of
from shardwright.transforms.tfrecord_sink import ShardSink


class _ConvertPartFn(Step):
    def __init__(self, job: BuildJob) -> None:
        self._job = job

    def process(self, group: Group, plan: Plan, numbering: Numbering | None) -> Iterator[Any]:
        job, options = self._job, plan.profile.applied(self._job.options)
        recipe = fingerprint(code_fingerprint(), options.recorded("record"), options.schema, job.functions)
        part = with_record_ids(make_part(group[0], values_of(group), options.seed), numbering)
        id, write_frame = part_id(part, plan, recipe), ShardSink(job.output).write_encoded_record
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
        self._job, self._plan, self._may_have_objects = job, one(plan), may_have_objects

    def expand(
        self, images: PCollection[Batch[PlanItem]]
    ) -> tuple[PCollection[ConversionCounts], PCollection[Duplicates]]:
        if expanders_of(self._job.options):
            images = images | on_values(expand, self._job.options)
        parts = images | "Shuffle into parts" >> Regroup(part_key, self._plan, self._job.options.seed)
        convert = beam.ParDo(_ConvertPartFn(self._job), self._plan, self._numbering(images)).with_output_types(
            ConversionCounts, written=Batch
        )
        done = parts | "Convert" >> convert.with_outputs("written", main="counts")
        twins = done.written | "Group by content" >> Regroup(written_bucket, self._plan)
        return done.counts | sum_of(ConversionCounts), twins | Count(Duplicates, count_duplicates)

    def _numbering(self, images: PCollection[Batch[PlanItem]]) -> Any:
        if not self._may_have_objects or (self._job.options.label_files and not self._job.options.targets):
            return None
        claims = images | on_values(claim_ids, self._plan, self._job.options) | Regroup(claim_bucket, self._plan)
        return one(claims | Count(IdCounts, IdCounts.of) | call(make_numbering))

"""From samples to staged parts of records."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import PCollection

from shardwright.model.batch import Batch
from shardwright.model.counts import ConversionCounts, Duplicates
from shardwright.model.hashing import fingerprint
from shardwright.model.sample import Planned, Sample
from shardwright.stages.convert import Made, convert_part
from shardwright.stages.duplicates import count_duplicates, written_bucket
from shardwright.stages.identity import code_fingerprint
from shardwright.stages.job import BuildJob
from shardwright.stages.parts import make_part, part_id, part_key, to_picture, with_copies
from shardwright.stages.plan import Plan
from shardwright.transforms.base import Step, Transform, one
from shardwright.transforms.images import AugmentFn, EncodeFn, LoadFn, ResizeFn, ToExampleFn
from shardwright.transforms.metrics import add_rejects, add_to
from shardwright.transforms.shuffles import Count, Group, Regroup, on_values, sum_of, values_of


class RecordChain:
    """The image DoFns, fused by hand: a runner is free to cut between steps, and would ship pixels."""

    def __init__(self, job: BuildJob, plan: Plan) -> None:
        options = job.options
        self._source, self._plan = job.source, plan
        self._load, self._resize, self._augment = LoadFn(options), ResizeFn(options), AugmentFn(options)
        self._encode, self._to_example = EncodeFn(options), ToExampleFn(options)

    def __call__(self, sample: Sample, data: bytes) -> Made:
        plan, split = self._plan, sample.split
        loaded = self._load.apply(to_picture(sample, self._source, plan, data), needs_pixels=bool(sample.copy))
        encoded = self._encode.apply(self._augment.apply(self._resize.apply(loaded.picture)))
        record = self._to_example.apply(
            encoded, sample.target.values(plan.classes), split, lambda: plan.schema_of(split)
        )
        return Made(loaded, encoded, record)


class _ConvertPartFn(Step):
    def __init__(self, job: BuildJob) -> None:
        self._job = job

    def setup(self) -> None:
        options = self._job.options
        self._recipe = fingerprint(code_fingerprint(), options.recorded("record"), options.schema, self._job.functions)

    def process(self, group: Group, plan: Plan) -> Iterator[Any]:
        job = self._job
        part = make_part(group[0], values_of(group), job.options.seed)
        counts, written = convert_part(part, part_id(part, plan, self._recipe), job, plan, RecordChain(job, plan))
        add_to("images_read", counts.images - counts.reused)
        add_to("images_reused", counts.reused)
        for reason, rejected in counts.reject_reasons.items():
            add_rejects(reason, rejected)
        yield counts
        yield beam.pvalue.TaggedOutput("written", Batch(written))


class ConvertImages(Transform):
    def __init__(self, job: BuildJob, plan: PCollection[Plan]) -> None:
        super().__init__()
        self._job, self._plan = job, one(plan)

    def expand(
        self, images: PCollection[Batch[Planned]]
    ) -> tuple[PCollection[ConversionCounts], PCollection[Duplicates]]:
        if self._job.options.augment:
            images = images | on_values(with_copies, self._job.options)
        parts = images | "Shuffle into parts" >> Regroup(part_key, self._plan, self._job.options.seed)
        convert = beam.ParDo(_ConvertPartFn(self._job), self._plan).with_output_types(ConversionCounts, written=Batch)
        done = parts | "Convert" >> convert.with_outputs("written", main="counts")
        twins = done.written | "Group by content" >> Regroup(written_bucket, self._plan)
        return done.counts | sum_of(ConversionCounts), twins | Count(Duplicates, count_duplicates)

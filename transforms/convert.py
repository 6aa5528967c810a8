"""From samples to staged parts of records."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import PCollection

from shardwright.images.load import Loaded
from shardwright.images.orientation import orientation_geometry
from shardwright.model.batch import Batch
from shardwright.model.counts import ConversionCounts, Duplicates
from shardwright.model.errors import ShardwrightError
from shardwright.model.hashing import fingerprint
from shardwright.model.picture import Picture
from shardwright.model.sample import Planned, Sample
from shardwright.model.scene import Scene
from shardwright.stages.convert import Made, convert_part
from shardwright.stages.duplicates import count_duplicates, written_bucket
from shardwright.stages.identity import code_fingerprint
from shardwright.stages.job import BuildJob
from shardwright.stages.parts import make_part, part_id, part_key, to_picture, with_copies
from shardwright.stages.plan import Plan
from shardwright.stages.record_ids import IdCounts, Numbering, claim_bucket, claim_ids, make_numbering, with_record_ids
from shardwright.transforms.base import Step, Transform, call, one
from shardwright.transforms.images import AugmentFn, EncodeFn, LoadFn, ResizeFn, ToExampleFn
from shardwright.transforms.metrics import add_rejects, add_to
from shardwright.transforms.shuffles import Count, Group, Regroup, on_values, sum_of, values_of


class RecordChain:
    """The image DoFns, fused by hand: a runner is free to cut between steps, and would ship pixels."""

    def __init__(self, job: BuildJob, plan: Plan) -> None:
        self._options = options = plan.survey.applied(job.options)
        self._source, self._plan, self._moves = job.source, plan, plan.survey.labels.kind.moves
        self._load, self._resize, self._augment = LoadFn(options), ResizeFn(options), AugmentFn(options, self._moves)
        self._encode, self._to_example = EncodeFn(options), ToExampleFn(options)

    def __call__(self, sample: Sample, data: bytes) -> Made:
        plan, split, target = self._plan, sample.split, sample.target
        loaded = self._load.apply(to_picture(sample, self._source, plan, data), needs_pixels=bool(sample.copy))
        resized = self._resize.apply(loaded.picture)
        encoded = self._encode.apply(self._augment.apply(resized))
        values, placed = (
            target.placed(self._scene(loaded, resized, encoded))
            if target.moves
            else (target.values(plan.classes), None)
        )
        if self._moves:
            values = {**values, "source_id": [b"%d" % sample.record_id]}
        return Made(
            loaded, encoded, self._to_example.apply(encoded, values, split, lambda: plan.schema_of(split)), placed
        )

    def _scene(self, loaded: Loaded, resized: Picture, result: Picture) -> Scene:
        geometry = self._resize.geometry(loaded.picture).then(self._augment.geometry(resized))
        if geometry.size != (result.width, result.height):
            raise ShardwrightError(
                f"An augmentation function changed the size of {result.path}, and its annotations cannot follow. "
                "Let your functions change colours only, and use the built-in moves."
            )
        upright = geometry.source_size
        turn = orientation_geometry(upright[::-1] if loaded.orientation > 4 else upright, loaded.orientation)
        return Scene(turn, geometry, self._plan.classes, self._options)


class _ConvertPartFn(Step):
    def __init__(self, job: BuildJob) -> None:
        self._job = job

    def process(self, group: Group, plan: Plan, numbering: Numbering | None) -> Iterator[Any]:
        job, options = self._job, plan.survey.applied(self._job.options)
        recipe = fingerprint(code_fingerprint(), options.recorded("record"), options.schema, job.functions)
        part = with_record_ids(make_part(group[0], values_of(group), options.seed), numbering, options)
        counts, written = convert_part(part, part_id(part, plan, recipe), job, plan, RecordChain(job, plan))
        add_to("images_read", counts.images - counts.reused)
        add_to("images_reused", counts.reused)
        for reason, rejected in counts.reject_reasons.items():
            add_rejects(reason, rejected)
        if numbering and numbering.note:
            counts.notes.append(("Record ids", numbering.note))
        yield counts
        yield beam.pvalue.TaggedOutput("written", Batch(written))


class ConvertImages(Transform):
    def __init__(self, job: BuildJob, plan: PCollection[Plan], has_rows: bool) -> None:
        super().__init__()
        self._job, self._plan, self._has_rows = job, one(plan), has_rows

    def expand(
        self, images: PCollection[Batch[Planned]]
    ) -> tuple[PCollection[ConversionCounts], PCollection[Duplicates]]:
        if self._job.options.augment:
            images = images | on_values(with_copies, self._job.options)
        parts = images | "Shuffle into parts" >> Regroup(part_key, self._plan, self._job.options.seed)
        convert = beam.ParDo(_ConvertPartFn(self._job), self._plan, self._numbering(images)).with_output_types(
            ConversionCounts, written=Batch
        )
        done = parts | "Convert" >> convert.with_outputs("written", main="counts")
        twins = done.written | "Group by content" >> Regroup(written_bucket, self._plan)
        return done.counts | sum_of(ConversionCounts), twins | Count(Duplicates, count_duplicates)

    def _numbering(self, images: PCollection[Batch[Planned]]) -> Any:
        if not self._has_rows or (self._job.options.label_file and not self._job.options.targets):
            return None
        claims = images | on_values(claim_ids, self._plan, self._job.options) | Regroup(claim_bucket, self._plan)
        return one(claims | Count(IdCounts, IdCounts.of) | call(make_numbering))

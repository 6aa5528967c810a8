"""From samples to staged parts of records."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import PCollection
from msgspec.structs import replace

from shardwright.images.orientation import orientation_geometry
from shardwright.model.batch import Batch
from shardwright.model.counts import ConversionCounts, Duplicates
from shardwright.model.errors import ShardwrightError
from shardwright.model.hashing import fingerprint
from shardwright.model.outcome import Outcome
from shardwright.model.picture import Picture
from shardwright.model.sample import Planned, Sample
from shardwright.model.scene import Scene
from shardwright.model.schema import keys_by_role
from shardwright.stages.convert import Made, convert_part
from shardwright.stages.duplicates import count_duplicates, written_bucket
from shardwright.stages.identity import code_fingerprint
from shardwright.stages.job import BuildJob
from shardwright.stages.parts import make_part, part_id, part_key, to_picture, with_copies
from shardwright.stages.plan import Plan
from shardwright.stages.record_ids import IdCounts, Numbering, claim_bucket, claim_ids, make_numbering, with_record_ids
from shardwright.stages.update.reuse import Kept
from shardwright.tfrecord.example import parse_record
from shardwright.transforms.base import Step, Transform, call, one
from shardwright.transforms.images import AugmentFn, EncodeFn, LoadFn, ResizeFn, ToExampleFn
from shardwright.transforms.metrics import add_rejects, add_to
from shardwright.transforms.shuffles import Count, Group, Regroup, on_values, sum_of, values_of
from shardwright.transforms.tfrecord_sink import ShardSink


class RecordChain:
    """The image DoFns, fused by hand: a runner is free to cut between steps, and would ship pixels."""

    def __init__(self, job: BuildJob, plan: Plan) -> None:
        self._options = options = plan.survey.applied(job.options)
        self._source, self._plan, self._moves = job.source, plan, plan.survey.labels.kind.moves
        self._load, self._resize, self._augment = LoadFn(options), ResizeFn(options), AugmentFn(options, self._moves)
        self._encode, self._to_example = EncodeFn(options), ToExampleFn(options)
        self._image_key = keys_by_role(plan.schema)["image"]

    def __call__(self, sample: Sample, data: bytes | Kept) -> Made:
        plan, split, target = self._plan, sample.split, sample.target
        encoded, outcome = self._converted(sample, data)
        if target.moves:
            values, placed = target.placed(self._scene(encoded, outcome))
            outcome = replace(outcome, placed=placed)
        else:
            values = target.values(plan.classes)
        if self._moves:
            values = {**values, "source_id": [b"%d" % sample.record_id]}
        record = self._to_example.apply(encoded, values, split, lambda: plan.schema_of(split))
        return Made(record, outcome, encoded.data or b"")

    def _converted(self, sample: Sample, data: bytes | Kept) -> tuple[Picture, Outcome]:
        if isinstance(data, Kept):
            return self._as_stored(sample, parse_record(data.record)[0][self._image_key].items[0], data.outcome)
        loaded = self._load.apply(to_picture(sample, self._source, self._plan, data), needs_pixels=bool(sample.copy))
        encoded = loaded.picture
        if encoded.pixels is not None:  # or else the file is kept as it is
            encoded = self._encode.apply(self._augment.apply(self._resize.apply(encoded)))
        return encoded, loaded.outcome(data, encoded)

    def _as_stored(self, sample: Sample, image: bytes, was: Outcome) -> tuple[Picture, Outcome]:
        file = to_picture(sample, self._source, self._plan, image)
        return file._replace(width=was.width, height=was.height, depth=self._options.channels, format=was.format), was

    def _scene(self, result: Picture, outcome: Outcome) -> Scene:
        """From sizes alone, so that an update can place new annotations on old pixels."""
        upright = outcome.source_width, outcome.source_height
        fit = self._resize.geometry(upright)
        geometry = fit.then(self._augment.geometry(result._replace(width=fit.size[0], height=fit.size[1])))
        if geometry.size != (result.width, result.height):
            raise ShardwrightError(
                f"An augmentation function changed the size of {result.path}, and its annotations cannot follow. "
                "Let your functions change colours only, and use the built-in moves."
            )
        turn = orientation_geometry(upright[::-1] if outcome.orientation > 4 else upright, outcome.orientation)
        return Scene(turn, geometry, self._plan.classes, self._options)


class _ConvertPartFn(Step):
    def __init__(self, job: BuildJob) -> None:
        self._job = job

    def process(self, group: Group, plan: Plan, numbering: Numbering | None) -> Iterator[Any]:
        job, options = self._job, plan.survey.applied(self._job.options)
        recipe = fingerprint(code_fingerprint(), options.recorded("record"), options.schema, job.functions)
        part = with_record_ids(make_part(group[0], values_of(group), options.seed), numbering, options)
        id, write_frame = part_id(part, plan, recipe), ShardSink(job.output).write_encoded_record
        counts, written = convert_part(part, id, job, plan, RecordChain(job, plan), write_frame)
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
        if not self._may_have_objects or (self._job.options.label_files and not self._job.options.targets):
            return None
        claims = images | on_values(claim_ids, self._plan, self._job.options) | Regroup(claim_bucket, self._plan)
        return one(claims | Count(IdCounts, IdCounts.of) | call(make_numbering))

"""The end of every graph that writes a dataset."""

import secrets
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self, TypeAlias, cast

import apache_beam as beam
from apache_beam.pipeline import PipelineVisitor
from apache_beam.pvalue import PCollection
from apache_beam.transforms.window import GlobalWindows

from shardwright.containers.tfrecord import TFRecord
from shardwright.converting.examples import (
    ExampleCounts,
    PictureSplits,
    SplitRecord,
    check_output,
    describe_examples,
    gather_examples,
    known_features,
    routed,
    stage_examples,
)
from shardwright.core.counts import FinishedPart
from shardwright.core.errors import UsageError
from shardwright.core.results import BuildResult
from shardwright.core.splits import split_kind
from shardwright.core.text import printable
from shardwright.dataset.survey import Survey
from shardwright.features.schema import Features
from shardwright.options import parsers
from shardwright.options.build import BuildOptions
from shardwright.options.parsers import split_name
from shardwright.options.running import WriteOptions
from shardwright.storage import PathLike, folder_at
from shardwright.transforms.base import Step, Transform, call, call_flat, one, s3_of
from shardwright.transforms.metrics import add_to
from shardwright.transforms.picture import Picture
from shardwright.transforms.shuffles import Spread, sum_of
from shardwright.transforms.tfrecord_sink import ShardSink
from shardwright.transforms.trail_counts import CountPictures, follow
from shardwright.transforms.upstream import trails_of
from shardwright.writing.commit import Chores
from shardwright.writing.cutting import Shard
from shardwright.writing.job import Job
from shardwright.writing.layout import (
    NO_SCHEMA,
    MeasuredParts,
    ShardSchema,
    expect_features,
    measure_part,
    plan_schema,
    survey_part,
)
from shardwright.writing.lease import Lease
from shardwright.writing.publish import Description, Moved, cut_shards, move_files, publish, start_publishing
from shardwright.writing.rows import PART_BYTES, PART_RECORDS
from shardwright.writing.shards import FinishedShards, stage_shard

RecordCollections: TypeAlias = PCollection[bytes] | Mapping[str, PCollection[bytes]]
StatedFeatures: TypeAlias = tuple[Callable[[Any], Features], Any]  # a function, and its argument or a side input


class DatasetSink(Transform):
    def __init__(self, output: PathLike) -> None:
        super().__init__()
        self.output = folder_at(output).url

    def refuse_second_sink(self, pipeline: beam.Pipeline) -> None:
        pipeline.visit(_RefuseSecondSink(self))


class WriteShards(DatasetSink):
    """Writes serialized Examples as evenly sized shards, reads each back, and leaves a dataset with a manifest.

    It takes a PCollection, which becomes `split`, or a dict of them by split. Without either, records that come
    straight from ToExamples go to their Pictures' splits, and others to train. Out comes the one BuildResult.

    The rejects of the transforms in front of it go into rejects.jsonl. `max_rejects` limits them all. Without it,
    the limit is 5%, and those that were unpacked as `pictures, rejects` do not count.
    """

    def __init__(
        self,
        output: PathLike,
        *,
        shard_size: int | str | None = None,
        num_shards: int | None = None,
        shard_records: int | None = None,
        compression: str = "none",
        format: str = "tfrecord",
        split: str | None = None,
        overwrite: bool = False,
        max_rejects: int | str | None = None,
    ) -> None:
        super().__init__(output)
        options = {
            "shard_size": shard_size,
            "num_shards": num_shards,
            "shard_records": shard_records,
            "compression": compression,
            "format": format,
            "overwrite": overwrite,
        }
        self._options, self._split = WriteOptions.of(options), split
        self._limit = None if max_rejects is None else BuildOptions.of({"max_rejects": max_rejects}).max_rejects
        self._staged: tuple[Job, tuple[Any, ...]] | None = None
        self._features: StatedFeatures = Features.of_columns, {}

    @classmethod
    def of_staged_parts(
        cls, job: Job, describe: Callable[..., Description], *context: Any, features: StatedFeatures | None = None
    ) -> Self:
        """For our own jobs, which stage their records themselves so as to resume. It takes the one list of parts."""
        sink = cls(job.output.url)
        sink._staged, sink._features = (job, (describe, *context)), features or sink._features
        return sink

    def default_label(self) -> str:
        return (
            "WriteShards"
            if self._staged
            else f"WriteShards({self._split or 'train'} of {printable(self.output)})".replace("/", " ")
        )

    def expand(self, records: Any) -> PCollection[BuildResult]:
        if self._staged:
            parts, (job, description), features = records, self._staged, self._features
        else:
            counts, job = self._stage(records)
            parts = counts | call(_list_the_parts)
            description, features = (describe_examples, one(counts)), (known_features, one(counts))
        schema: Any = NO_SCHEMA
        if not isinstance(job.container, TFRecord):
            expected = one(parts | call(expect_features, job, *features))
            each = parts | call_flat(_each_part) | "Spread the parts" >> Spread()
            schema = one(each | call(survey_part, job, expected) | sum_of(Survey) | call(plan_schema, job, expected))
            parts = each | call(measure_part, job, schema) | sum_of(MeasuredParts) | call(_list_the_measured_parts)
        shards = parts | "Cut" >> call_flat(cut_shards, job, schema) | "Spread the shards" >> Spread()
        written = shards | "Write and read back" >> call(_write_shard, job, schema) | sum_of(FinishedShards)
        moved = None
        if job.output.is_remote:
            moves = written | call_flat(_write_the_journal, job, schema, *description) | "Spread the moves" >> Spread()
            moved = one(moves | call(move_files, job) | sum_of(Moved))
        return cast(PCollection[BuildResult], written | call(_publish, moved, job, schema, *description))

    def _stage(self, records: RecordCollections) -> tuple[PCollection[ExampleCounts], Job]:
        splits = _by_split(records if isinstance(records, Mapping) else {self._split or "train": records})
        is_named = isinstance(records, Mapping) or self._split is not None
        pipeline = next(iter(splits.values())).pipeline
        self.refuse_second_sink(pipeline)
        output = folder_at(self.output, s3_of(pipeline))
        job = Job(output=output, options=self._options, lease=Lease(output, secrets.token_hex(8), has_launcher=False))
        start = pipeline | "Start" >> beam.Impulse() | call(_check_the_output, job)
        staged, written_as_train = [], list[PCollection[Any]]()
        for split, each in splits.items():
            sources, trails = _steps_with_splits(each), trails_of(each)
            if is_routed := not is_named and _comes_from_to_examples(each, sources):
                each = sources[0]
            elif split_kind(split) == "train":
                # Under a name that the caller chose, only ToExamples is sure to have kept every picture.
                written_as_train += filter(_has_records, sources) if is_named else sources
            staged.append(
                each
                | f"Drop the windows of {split}" >> beam.WindowInto(GlobalWindows())
                | f"Stage {split}"
                >> beam.ParDo(_StageFn(job, split if is_named else ""), one(start)).with_output_types(ExampleCounts)
                | f"Add up {split}" >> sum_of(ExampleCounts).transform
            )
            for at, notes in enumerate((trail.notes for trail in trails if trail.notes), 1):
                staged.append(notes | f"Describe {split} {at}" >> CountPictures("" if is_routed else split))
        trails = trails_of(*splits.values())
        for at, trail in enumerate(trails, 1):
            staged += follow(trail, at, start, job, is_limited=bool(self._limit) or not trail.is_unpacked)
        limits = [self._limit, *(trail.max_rejects for trail in trails), BuildOptions().max_rejects]
        seen = [each | f"Count the splits {at}" >> _CountSplits() for at, each in enumerate(written_as_train)]
        counts = start | call(gather_examples, job, is_named, next(filter(None, limits)), *map(one, [*staged, *seen]))
        return counts, job


def _by_split(records: Mapping[str, Any]) -> dict[str, PCollection[bytes]]:
    if not records or not all(isinstance(each, PCollection) and each.is_bounded for each in records.values()):
        raise UsageError("WriteShards takes a bounded PCollection of serialized Examples, or a dict of them by split.")
    try:
        return dict(zip(parsers.names(map(split_name, records)), records.values(), strict=True))
    except ValueError as error:
        raise UsageError(f"WriteShards: {error}.") from None


def _comes_from_to_examples(records: PCollection[Any], sources: list[PCollection[Any]]) -> bool:
    return bool(records.producer and list(records.producer.inputs) == sources[:1] and _has_records(sources[0]))


def _has_records(collection: PCollection[Any]) -> bool:
    return collection.element_type is SplitRecord


def _steps_with_splits(records: PCollection[Any]) -> list[PCollection[Any]]:
    """The nearest collections upstream whose elements know their splits."""
    found, seen, waiting = [], set(), [records]
    while waiting:
        if isinstance(each := waiting.pop(), PCollection) and id(each) not in seen:
            seen.add(id(each))
            if each.element_type in (SplitRecord, Picture):
                found.append(each)
            elif each.producer:
                waiting += each.producer.inputs
    return found


class _CountSplits(Transform):
    def expand(self, elements: PCollection[Any]) -> PCollection[PictureSplits]:
        counts = elements | call(_count_split) | "Drop the windows" >> beam.WindowInto(GlobalWindows())
        return cast(PCollection[PictureSplits], counts | sum_of(PictureSplits))


def _count_split(element: SplitRecord | Picture) -> PictureSplits:
    return PictureSplits(Counter([element.split]))


class _RefuseSecondSink(PipelineVisitor):
    def __init__(self, sink: DatasetSink) -> None:
        self._sink = sink

    def enter_composite_transform(self, node: Any) -> None:
        other = node.transform
        if isinstance(other, DatasetSink) and other is not self._sink and other.output == self._sink.output:
            raise UsageError(
                f"Two transforms write to {self._sink.output}, and a dataset has one manifest. Give all splits to "
                'one: {"train": train, "test": test} | WriteShards(output).'
            )


class _StageFn(Step):
    """Records are written where they were made, and cross no shuffle."""

    def __init__(self, job: Job, split: str) -> None:
        self._job, self._split = job, split

    def start_bundle(self) -> None:
        self._held = defaultdict[str, list[object]](list)
        self._bytes = self._records = 0

    def process(self, element: Any, _: bytes) -> Iterator[ExampleCounts]:
        split, record = (self._split, element) if self._split else routed(element)
        self._held[split].append(record)
        self._bytes += len(record) if isinstance(record, bytes) else PART_BYTES
        self._records += 1
        if self._bytes >= PART_BYTES or self._records >= PART_RECORDS:
            yield from self._release()

    def finish_bundle(self) -> Iterator[Any]:
        return map(GlobalWindows.windowed_value, self._release())

    def _release(self) -> list[ExampleCounts]:
        write_frame = ShardSink(self._job.output).write_encoded_record
        counts = [stage_examples(records, split, self._job, write_frame) for split, records in self._held.items()]
        self.start_bundle()
        return counts


def _check_the_output(impulse: bytes, job: Job) -> bytes:
    check_output(job)
    return impulse


def _list_the_parts(counts: ExampleCounts) -> list[FinishedPart]:
    return [*counts.parts, *counts.rejects.staged.parts]


def _each_part(parts: list[FinishedPart]) -> Iterator[FinishedPart]:
    return iter(parts)


def _list_the_measured_parts(measured: MeasuredParts) -> list[FinishedPart]:
    return measured.parts


def _write_the_journal(
    written: FinishedShards, job: Job, schema: ShardSchema, *description: Any
) -> Iterator[Chores | Moved]:
    return start_publishing(written, job, *description, schema=schema)


def _publish(
    written: FinishedShards, moved: Moved | None, job: Job, schema: ShardSchema, *description: Any
) -> BuildResult:
    return publish(written, job, *description, schema=schema, reused=moved.reused if moved else 0)


def _write_shard(shard: Shard, job: Job, schema: ShardSchema) -> FinishedShards:
    finished = stage_shard(shard, job, ShardSink(job.staging.folder, job.options.compression).write_shard, schema)
    add_to("shards_written")
    add_to("records_written", finished.entry.records)
    add_to("bytes_written", finished.entry.bytes)
    return FinishedShards([finished])

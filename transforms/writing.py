"""From references to staged parts, and from parts to verified shards."""

from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam

from shardwright.model.counts import ConversionCounts, Duplicates
from shardwright.model.hashing import fingerprint
from shardwright.model.items import Item, Pack, pack, unpack_all
from shardwright.stages.convert import stage_part
from shardwright.stages.duplicates import count_duplicates, digest_bucket
from shardwright.stages.identity import code_fingerprint
from shardwright.stages.job import BuildJob
from shardwright.stages.parts import make_part, part_key, with_copies
from shardwright.stages.plan import Plan
from shardwright.transforms.base import Elements, Pair, Transform
from shardwright.transforms.images import RecordChain
from shardwright.transforms.shuffles import AddUp, CountItems, MapItems, Regroup, Spread, one
from shardwright.writing.cutting import Shard
from shardwright.writing.job import Job
from shardwright.writing.publish import cut_shards
from shardwright.writing.shards import FinishedShards, stage_shard


class _StagePartFn(beam.DoFn):
    def __init__(self, job: BuildJob) -> None:
        self._job = job

    def setup(self) -> None:
        options = self._job.options
        self._recipe = fingerprint(code_fingerprint(), options.recorded("record"), options.schema, self._job.functions)

    def process(self, group: tuple[int, Iterable[Pack]], plan: Plan) -> Iterator[Any]:
        part = make_part(group[0], unpack_all(group[1]), plan, self._recipe, self._job.options.seed)
        staged, written = stage_part(part, self._job, plan, RecordChain(self._job.options, plan.schema))
        yield staged
        yield beam.pvalue.TaggedOutput("written", pack(written))


def _digest_bucket(item: Item, plan: Plan) -> int:
    return digest_bucket(item, plan.candidates)


class StageParts(Transform):
    """Packs of images in; (the one ConversionCounts, the one Duplicates) out."""

    def __init__(self, job: BuildJob, plan: Elements) -> None:
        super().__init__()
        self._job, self._plan = job, one(plan)

    def expand(self, images: Elements) -> Pair:
        if self._job.options.augment:
            images = images | MapItems(with_copies, self._job.options)
        parts = images | "Shuffle into parts" >> Regroup(part_key, self._plan, self._job.options.seed)
        done = parts | "Convert" >> beam.ParDo(_StagePartFn(self._job), self._plan).with_outputs(
            "written", main="staged"
        )
        twins = done.written | "Group by content" >> Regroup(_digest_bucket, self._plan)
        return done.staged | AddUp(ConversionCounts), twins | CountItems(Duplicates, count_duplicates)


def _write_shard(shard: Shard, job: Job, sink: Any) -> FinishedShards:
    return FinishedShards([stage_shard(shard, job, sink.write_record)])


class WriteShards(beam.io.WriteToTFRecord):
    """The one list of parts in; the one FinishedShards out, once every shard has been read back.

    Beam's TFRecord sink frames the records. Which record goes into which file is ours, because the stock
    transform has no size option and sends every record through a shuffle to reach a given number of shards.
    """

    def __init__(self, job: Job) -> None:
        # The sink never opens a file itself: it would read the path as a glob.
        super().__init__("shards")  # type: ignore[no-untyped-call]
        self._job = job

    def expand(self, parts: Elements) -> Elements:
        return (
            parts
            | "Cut" >> beam.FlatMap(cut_shards, self._job)
            | Spread()
            | "Write and read back" >> beam.Map(_write_shard, self._job, self._sink)
            | AddUp(FinishedShards)
        )

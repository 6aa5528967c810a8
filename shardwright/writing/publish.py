"""From staged parts to a shard plan, and from verified shards to a published dataset."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

from shardwright.dataset.manifest import Manifest, SplitEntry, index_name, read_manifest, result_of, sources_name
from shardwright.model import activity
from shardwright.model.counts import FinishedPart
from shardwright.model.names import split_order
from shardwright.model.output_names import STAGING
from shardwright.model.results import BuildResult
from shardwright.model.schema import Schema
from shardwright.writing.claim import end_job
from shardwright.writing.commit import commit, finish_commit
from shardwright.writing.cutting import Shard, plan_shards
from shardwright.writing.job import Job
from shardwright.writing.shards import WRITING, FinishedShard, FinishedShards


class Description(NamedTuple):
    """All that is published beside the shards."""

    manifest: Manifest
    side_files: Mapping[str, Iterable[bytes]]
    reused: int = 0


def cut_shards(parts: list[FinishedPart], job: Job) -> Iterator[Shard]:
    job.staging.drop_parts_except({part.id for part in parts})
    activity.report(activity.Started(WRITING, sum(part.records for part in parts)))
    for _, of_split in groupby(sorted(parts), lambda part: part.split):
        options = job.options
        yield from plan_shards(
            list(of_split), options.shard_size, options.num_shards, lambda id: job.staging.notes(id).sizes
        )


def split_entries(shards: list[FinishedShard], class_records: Mapping[tuple[str, str], int]) -> dict[str, SplitEntry]:
    splits = {}
    ordered = sorted(shards, key=lambda shard: (split_order(shard.split), shard.number))
    for split, members in groupby(ordered, lambda shard: shard.split):
        entries = [shard.entry for shard in members]
        counts = {name: number for (where, name), number in sorted(class_records.items()) if where == split}
        splits[split] = SplitEntry(sum(e.records for e in entries), sum(e.bytes for e in entries), entries, counts)
    return splits


def _was_published(job: Job, written: FinishedShards) -> bool:
    """A runner may run the last step again after it has got part of the way, or all of it."""
    if finish_commit(job.output):
        return True
    return not job.staging.folder.is_folder() and set(read_manifest(job.output).shards) == {
        shard.entry for shard in written.shards
    }


def _move_into_place(
    job: Job, written: FinishedShards, manifest: Manifest, side_files: Mapping[str, Iterable[bytes]]
) -> None:
    moves, sums = {}, {}
    for number, (name, blocks) in enumerate(side_files.items()):
        moves[name], checksum = f"{STAGING}/final/{number}", hashlib.sha256()
        with job.output.create(moves[name]) as file:
            for block in blocks:
                file.write(block)
                checksum.update(block)
        sums[name] = checksum.hexdigest()
    for shard in sorted(written.shards, key=lambda shard: shard.entry.file):
        moves[shard.entry.file] = f"{STAGING}/{shard.name}"
        if shard.index_sha256:
            moves[index_name(shard.entry.file)] = f"{STAGING}/{shard.name}.idx"
            sums[index_name(shard.entry.file)] = shard.index_sha256
        if shard.sources_sha256:
            moves[sources_name(shard.entry.file)] = f"{STAGING}/{shard.name}.sources"
            sums[sources_name(shard.entry.file)] = shard.sources_sha256
    for staged in [*moves.values(), f"{STAGING}/shards", STAGING]:
        job.output.flush(staged)
    if job.lease:
        job.lease.check()
    commit(job.output, moves, replace(manifest, files=sums))


def publish(written: FinishedShards, job: Job, describe: Callable[..., Description], *context: Any) -> BuildResult:
    """`describe(written, job, *context)` is called unless an earlier attempt has published already."""
    reused = 0
    if not _was_published(job, written):
        description = describe(written, job, *context)
        _move_into_place(job, written, description.manifest, description.side_files)
        reused = description.reused
    end_job(job, result := result_of(read_manifest(job.output), job.output.url, "built", reused))
    return result


def describe_rows(written: FinishedShards, job: Job, schema: Schema) -> Description:
    splits = split_entries(written.shards, {})
    rows = sum(split.records for split in splits.values())
    manifest = Manifest(
        compression=job.options.compression,
        features=schema,
        splits=splits,
        summary={"found": rows, "written": rows, "bytes_out": sum(split.bytes for split in splits.values())},
        options=job.options.recorded("dataset"),
    )
    return Description(manifest, {})

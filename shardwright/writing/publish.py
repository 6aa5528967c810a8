"""From staged parts to a shard plan, and from verified shards to a published dataset."""

import hashlib
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, NamedTuple

from shardwright.core import activity
from shardwright.core.counts import FinishedPart
from shardwright.core.errors import ShardwrightError
from shardwright.core.fields import Fields
from shardwright.core.filenames import MANIFEST, STAGING
from shardwright.core.results import BuildResult
from shardwright.core.splits import split_order
from shardwright.core.tally import Tally
from shardwright.dataset.manifest import Manifest, SplitEntry, index_name, read_manifest, result_of, sources_name
from shardwright.dataset.side_files import format_files
from shardwright.features.schema import Features
from shardwright.writing.claim import end_job
from shardwright.writing.commit import Chores, commit, do_chores, drop_empty_staging, finish_commit, share_out
from shardwright.writing.cutting import Shard, cut_as_planned, plan_by_count, plan_shards
from shardwright.writing.job import Job
from shardwright.writing.layout import NO_SCHEMA, ShardSchema, record_sizes
from shardwright.writing.shards import WRITING, FinishedShard, FinishedShards


class Description(NamedTuple):
    """All that is published beside the shards."""

    manifest: Manifest
    side_files: Mapping[str, Iterable[bytes]]
    reused: int = 0


def cut_shards(parts: list[FinishedPart], job: Job, schema: ShardSchema = NO_SCHEMA) -> Iterator[Shard]:
    job.staging.drop_parts_except({part.id for part in parts})
    activity.report(activity.Started(WRITING, sum(part.records for part in parts)))
    options = job.options
    capacity = schema.container(job).capacity(options.shard_size)
    for _, members in groupby(sorted(parts), lambda part: part.split):
        of_split = list(members)
        if options.shard_records:
            yield from plan_by_count(of_split, options.shard_records)
        else:
            yield from cut_as_planned(of_split, options.cap and capacity) or plan_shards(
                of_split, capacity, options.num_shards, lambda id: record_sizes(id, job)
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
    """A runner may run the last step again: after an attempt that got part or all of the way, or beside it."""
    if finish_commit(job.output):
        return True
    if {shard.name for shard in written.shards} <= {entry.name for entry in job.staging.folder.children("shards")}:
        return False
    if finish_commit(job.output):  # a twin has begun since we looked
        return True
    is_there = job.output.stat(MANIFEST)
    return bool(is_there) and set(read_manifest(job.output).shards) == {shard.entry for shard in written.shards}


def _stage_and_commit(
    job: Job, written: FinishedShards, manifest: Manifest, side_files: Mapping[str, Iterable[bytes]], own: str
) -> None:
    moves, sums = {}, {}
    for number, (name, blocks) in enumerate(side_files.items()):
        moves[name], checksum = f"{own}-{number}", hashlib.sha256()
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
    commit(job.output, moves, replace(manifest, files=sums), f"{own}-{MANIFEST}")


def _with_warnings(manifest: Manifest, warnings: tuple[str, ...]) -> Manifest:
    summary = manifest.summary | {"warnings": [*manifest.summary.get("warnings", ()), *warnings]}
    return replace(manifest, summary=summary) if warnings else manifest


def _drop_own_files(job: Job, own: str) -> None:
    """What this attempt staged after its twin had cleared the folder."""
    for entry in list(job.output.children(f"{STAGING}/final")):
        if entry.name.startswith(own):
            job.output.delete(entry.name)
    drop_empty_staging(job.output)


def _own_prefix() -> str:
    return f"{STAGING}/final/{secrets.token_hex(8)}"


def _commit_once(
    written: FinishedShards, job: Job, describe: Callable[..., Description], context: Any, schema: ShardSchema, own: str
) -> int:
    """Writes the journal, unless another attempt has. Returns the number of records that were reused."""
    reused = 0
    try:
        description = describe(written, job, *context)
        reused = description.reused
        manifest = _with_warnings(description.manifest, schema.warnings)
        more = format_files(manifest, schema.container(job), schema.features)
        side_files = {**description.side_files, **{name: [data] for name, data in more.items()}}
        _stage_and_commit(job, written, manifest, side_files, own)
    except ShardwrightError:
        if not _was_published(job, written):  # else a twin took the staged files from under us
            raise
    return reused


@dataclass
class Moved(Tally):
    reused: int = 0


def start_publishing(
    written: FinishedShards,
    job: Job,
    describe: Callable[..., Description],
    *context: Any,
    schema: ShardSchema = NO_SCHEMA,
) -> Iterator[Chores | Moved]:
    """For a store, where a move may be a copy. Any workers `move_files`, and `publish` then has little left to do."""
    reused, own = 0, _own_prefix()
    with job.with_heartbeat():
        chores = share_out(job.output)  # there are some if this is a second attempt
        if not chores and not _was_published(job, written):
            reused = _commit_once(written, job, describe, context, schema, own)
            if not (chores := share_out(job.output)):
                finish_commit(job.output)
                _drop_own_files(job, own)
    yield Moved(reused)
    yield from chores


def move_files(task: Chores | Moved, job: Job) -> Moved:
    if isinstance(task, Moved):
        return task
    with job.with_heartbeat():
        do_chores(job.output, task)
    return Moved()


def publish(
    written: FinishedShards,
    job: Job,
    describe: Callable[..., Description],
    *context: Any,
    schema: ShardSchema = NO_SCHEMA,
    reused: int = 0,
) -> BuildResult:
    """`describe(written, job, *context)` is called unless the journal has been written already."""
    with job.with_heartbeat():
        if not _was_published(job, written):
            reused = _commit_once(written, job, describe, context, schema, own := _own_prefix())
            try:
                finish_commit(job.output)
            except ShardwrightError:
                if not _was_published(job, written):
                    raise
            _drop_own_files(job, own)
    if job.output.is_remote and job.lease and job.lease.is_held():
        job.output.drop_unfinished(STAGING)  # those of this job's own dead workers too
    end_job(job, result := result_of(read_manifest(job.output), job.output.url, "built", reused))
    return result


def describe_rows(written: FinishedShards, job: Job, schema: Fields) -> Description:
    splits = split_entries(written.shards, {})
    rows = sum(split.records for split in splits.values())
    manifest = Manifest(
        format=job.options.format,
        compression=job.options.compression,
        features=Features.of_columns(schema),
        splits=splits,
        summary={"found": rows, "written": rows, "bytes_out": sum(split.bytes for split in splits.values())},
        options=job.options.recorded("record", "dataset"),
    )
    return Description(manifest, {})

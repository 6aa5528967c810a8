"""From staged parts to a shard plan, and from verified shards to a published dataset."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import groupby

from shardwright import activity
from shardwright.dataset.begin import end_job, input_state, recorded_options
from shardwright.dataset.commit import commit, finish_commit
from shardwright.dataset.identity import library_versions
from shardwright.dataset.job import BuildJob, Job
from shardwright.dataset.manifest import (
    REJECTS,
    REPORT,
    STAGING,
    Manifest,
    SplitEntry,
    index_name,
    read_manifest,
)
from shardwright.dataset.rejects import reject_lines
from shardwright.dataset.result import result_of
from shardwright.dataset.stage_part import MakeRecord, Staged
from shardwright.dataset.stage_shard import WRITING, StagedShard, Written
from shardwright.dataset.tfds import tfds_files
from shardwright.errors import ShardwrightError
from shardwright.labels.names import split_order
from shardwright.planning.duplicates import Duplicates
from shardwright.planning.plan import Plan
from shardwright.planning.shards import PartSize, Shard, plan_shards
from shardwright.records.schema import Schema
from shardwright.report.findings import findings
from shardwright.report.page import render_report
from shardwright.report.samples import augmented_samples, written_samples


def cut_shards(parts: list[PartSize], job: Job) -> Iterator[Shard]:
    job.staging.drop_parts_except({part.id for part in parts})
    activity.report(activity.Started(WRITING, sum(part.records for part in parts)))
    for _, of_split in groupby(sorted(parts), lambda part: part.split):
        options = job.options
        yield from plan_shards(
            list(of_split), options.shard_size, options.num_shards, lambda id: job.staging.notes(id).sizes
        )


def _splits(shards: list[StagedShard], class_records: Mapping[tuple[str, str], int]) -> dict[str, SplitEntry]:
    splits = {}
    ordered = sorted(shards, key=lambda shard: (split_order(shard.split), shard.number))
    for split, members in groupby(ordered, lambda shard: shard.split):
        entries = [shard.entry for shard in members]
        counts = {name: number for (where, name), number in sorted(class_records.items()) if where == split}
        splits[split] = SplitEntry(sum(e.records for e in entries), sum(e.bytes for e in entries), entries, counts)
    return splits


def _by_count(counts: Counter[str]) -> dict[str, int]:
    return dict(sorted(counts.items(), key=lambda pair: (-pair[1], pair[0])))


def _was_published(job: Job, written: Written) -> bool:
    """A runner may run the last step again after it has got part of the way, or all of it."""
    if finish_commit(job.output):
        return True
    return not job.staging.folder.is_folder() and set(read_manifest(job.output).shards) == {
        shard.entry for shard in written.shards
    }


def _publish(job: Job, written: Written, manifest: Manifest, side_files: Mapping[str, Iterable[bytes]]) -> None:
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
    for staged in [*moves.values(), f"{STAGING}/shards", STAGING]:
        job.output.flush(staged)
    if job.lease:
        job.lease.check()
    commit(job.output, moves, replace(manifest, files=sums))


def publish_rows(written: Written, job: Job, schema: Schema) -> None:
    if not _was_published(job, written):
        splits = _splits(written.shards, {})
        rows = sum(split.records for split in splits.values())
        manifest = Manifest(
            compression=job.options.compression,
            features=schema,
            splits=splits,
            summary={
                "found": rows,
                "written": rows,
                "bytes_out": sum(split.bytes for split in splits.values()),
            },
            options=job.options.recorded("dataset"),
        )
        _publish(job, written, manifest, {})
    end_job(job, result_of(read_manifest(job.output), job.output.url, "built"))


def publish_images(
    written: Written, job: BuildJob, plan: Plan, staged: Staged, duplicates: Duplicates, make: MakeRecord
) -> None:
    if not _was_published(job, written):
        manifest = _image_manifest(written, job, plan, staged, duplicates)
        samples = written_samples(job.staging.folder, {s.entry.file: s.name for s in written.shards}, manifest)
        report = render_report(manifest, staged, duplicates, samples, augmented_samples(staged, job, plan, make))
        side_files = {REJECTS: reject_lines(staged, job), REPORT: [report.encode()]}
        _publish(job, written, manifest, side_files | {name: [data] for name, data in tfds_files(manifest).items()})
    end_job(job, result_of(read_manifest(job.output), job.output.url, "built", staged.reused))


def _image_manifest(written: Written, job: BuildJob, plan: Plan, staged: Staged, duplicates: Duplicates) -> Manifest:
    splits, ignored = _splits(written.shards, staged.class_records), plan.survey.seen.ignored
    found = plan.survey.seen.images + plan.survey.seen.unmatched_rows + ignored.total()
    rejected = staged.reject_reasons.total()
    if found != staged.images + rejected + ignored.total():
        raise ShardwrightError(
            f"Of {found:,} files and rows found, {staged.images + rejected + ignored.total():,} are accounted for. "
            "The runner lost or repeated work, so nothing was published. Run the command again."
        )
    bytes_out = sum(split.bytes for split in splits.values())
    counts = {name: (split.records, split.class_counts) for name, split in splits.items()}
    summary = {
        "found": found,
        "written": staged.images,
        "rejected": rejected,
        "ignored": ignored.total(),
        "bytes_in": staged.bytes_in,
        "bytes_out": bytes_out,
        "conversions": _by_count(staged.conversions),
        "reject_reasons": _by_count(staged.reject_reasons),
        "ignored_types": dict(list(_by_count(ignored).items())[:20]),
        "warnings": findings(plan, job.options, counts, duplicates),
    }
    height, width = (min(sides) if len(sides) == 1 else None for sides in (staged.heights, staged.widths))
    return Manifest(
        compression=job.options.compression,
        encoding=job.options.encoding,
        image_shape=[height, width, job.options.channels],
        label_type=plan.survey.label_type,
        classes=plan.classes,
        features=plan.schema,
        splits=splits,
        summary=summary,
        options=recorded_options(job),
        inputs=input_state(plan.survey, job),
        libraries=library_versions(),
    )

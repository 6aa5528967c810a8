"""What an image dataset says of itself: its manifest, its report and its list of rejects."""

from collections import Counter

from shardwright.dataset.manifest import Manifest, read_manifest, result_of
from shardwright.dataset.tfds import tfds_files
from shardwright.model.counts import ConversionCounts, Duplicates
from shardwright.model.errors import ShardwrightError
from shardwright.model.output_names import REJECTS, REPORT
from shardwright.report.page import render_report
from shardwright.stages.convert import MakeRecord
from shardwright.stages.findings import findings
from shardwright.stages.identity import library_versions
from shardwright.stages.job import BuildJob
from shardwright.stages.plan import Plan
from shardwright.stages.previews import augmented_samples, written_samples
from shardwright.stages.rejects import reject_lines
from shardwright.stages.rerun import input_state, recorded_options
from shardwright.writing.claim import end_job
from shardwright.writing.publish import publish, split_entries, was_published
from shardwright.writing.shards import FinishedShards


def _by_count(counts: Counter[str]) -> dict[str, int]:
    return dict(sorted(counts.items(), key=lambda pair: (-pair[1], pair[0])))


def publish_images(
    written: FinishedShards,
    job: BuildJob,
    plan: Plan,
    staged: ConversionCounts,
    duplicates: Duplicates,
    make: MakeRecord,
) -> None:
    if not was_published(job, written):
        manifest = _image_manifest(written, job, plan, staged, duplicates)
        samples = written_samples(job.staging.folder, {s.entry.file: s.name for s in written.shards}, manifest)
        report = render_report(manifest, staged, duplicates, samples, augmented_samples(staged, job, plan, make))
        side_files = {REJECTS: reject_lines(staged, job), REPORT: [report.encode()]}
        publish(job, written, manifest, side_files | {name: [data] for name, data in tfds_files(manifest).items()})
    end_job(job, result_of(read_manifest(job.output), job.output.url, "built", staged.reused))


def _image_manifest(
    written: FinishedShards, job: BuildJob, plan: Plan, staged: ConversionCounts, duplicates: Duplicates
) -> Manifest:
    splits, ignored = split_entries(written.shards, staged.class_records), plan.survey.seen.ignored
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

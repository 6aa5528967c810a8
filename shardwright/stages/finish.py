"""What an image dataset says of itself: its manifest, its report and its list of rejects."""

from collections.abc import Iterable
from dataclasses import replace

from shardwright.dataset.manifest import Manifest
from shardwright.dataset.tfds import tfds_files
from shardwright.model.counts import ConversionCounts, Duplicates
from shardwright.model.errors import ShardwrightError
from shardwright.model.output_names import HISTORY, REJECTS, REPORT
from shardwright.model.tally import by_count
from shardwright.report.page import render_report
from shardwright.stages.accounting import annotation_counts
from shardwright.stages.convert import MakeRecord
from shardwright.stages.excluding import Exclusions, exclusion_warnings, with_unmatched_exclusions
from shardwright.stages.findings import findings
from shardwright.stages.identity import library_versions
from shardwright.stages.inferred import inferred
from shardwright.stages.job import BuildJob
from shardwright.stages.plan import Plan
from shardwright.stages.previews import input_name, previews_of
from shardwright.stages.rejects import parts_with_rejects, reject_lines
from shardwright.stages.rerun import input_state, recorded_options
from shardwright.stages.update.changes import REMOVED, change_counts
from shardwright.stages.update.ledger import history_line
from shardwright.writing.publish import Description, split_entries
from shardwright.writing.shards import FinishedShards


def describe_images(
    written: FinishedShards,
    job: BuildJob,
    plan: Plan,
    converted: ConversionCounts,
    duplicates: Duplicates,
    make: MakeRecord,
) -> Description:
    manifest = _image_manifest(written, job, plan, converted, duplicates)
    previews = previews_of(written, job, manifest, converted, duplicates, make)
    report = render_report(input_name(job), manifest, converted, duplicates, previews)
    files = tfds_files(manifest) | manifest.target.side_files(manifest.classes)
    side_files: dict[str, Iterable[bytes]] = {REJECTS: reject_lines(converted, job), REPORT: [report.encode()]}
    if converted.history or Exclusions(job.inputs).names:
        history = (entry for part in parts_with_rejects(converted, job) for entry in part.history)
        side_files[HISTORY] = map(history_line, with_unmatched_exclusions(history, job.inputs))
    return Description(manifest, side_files | {name: [data] for name, data in files.items()}, converted.reused)


def _image_manifest(
    written: FinishedShards, job: BuildJob, plan: Plan, converted: ConversionCounts, duplicates: Duplicates
) -> Manifest:
    splits, ignored = split_entries(written.shards, converted.class_records), plan.survey.seen.ignored
    found = plan.survey.seen.images + plan.survey.seen.unmatched_rows + ignored.total()
    rejected = converted.reject_reasons.total()
    if found != (accounted := converted.images + rejected + converted.excluded + ignored.total()):
        raise ShardwrightError(
            f"Of {found:,} files and rows found, {accounted:,} are accounted for. "
            "The runner lost or repeated work, so nothing was published. Run the command again."
        )
    bytes_out = sum(split.bytes for split in splits.values())
    counts = {name: (split.records, split.class_counts) for name, split in splits.items()}
    summary = {
        "found": found,
        "written": converted.images,
        "rejected": rejected,
        "ignored": ignored.total() + converted.excluded,
        "excluded": converted.excluded,
        "bytes_in": converted.bytes_in,
        "bytes_out": bytes_out,
        "conversions": by_count(converted.conversions),
        "reject_reasons": by_count(converted.reject_reasons),
        "ignored_types": dict(list(by_count(ignored).items())[:20]),
        "annotations": annotation_counts(converted),
        "warnings": findings(plan, job, counts, converted, duplicates)
        + exclusion_warnings(converted.excluded, job.inputs),
        "inferred": inferred(plan, job.options) | dict(converted.notes),
    }
    if old := plan.survey.old:
        examples = [*converted.change_examples, *((REMOVED, name) for name in converted.losses.removed_examples)]
        summary |= {"changes": change_counts(converted.changes, old.images), "change_examples": examples}
    height, width = (min(sides) if len(sides) == 1 else None for sides in (converted.heights, converted.widths))
    return Manifest(
        compression=job.options.compression,
        encoding=job.options.encoding,
        image_shape=[height, width, job.options.channels],
        label_type=plan.survey.labels.kind.read_back_as(job.options).kind,
        classes=plan.classes,
        features=plan.schema,
        splits={
            name: replace(split, features=plan.schema_of(name)) if name in plan.survey.unlabelled_splits else split
            for name, split in splits.items()
        },
        summary=summary,
        options=recorded_options(job, plan.survey),
        inputs=input_state(plan.survey, job),
        libraries=library_versions(),
    )

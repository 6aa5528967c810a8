"""What an image dataset says of itself: its manifest, its report and its list of rejects."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from shardwright.converting.convert_part import annotation_counts
from shardwright.converting.fingerprints import library_versions
from shardwright.converting.pixel_types import with_nodata
from shardwright.converting.rejects import parts_with_rejects, reject_lines
from shardwright.core.counts import ConversionCounts, Duplicates
from shardwright.core.errors import ShardwrightError
from shardwright.core.filenames import HISTORY, REJECTS, REPORT
from shardwright.core.rejects import Reason
from shardwright.core.tally import by_count
from shardwright.dataset.manifest import Manifest
from shardwright.dataset.side_files import reader_files
from shardwright.discovery.exclude_file import Exclusions
from shardwright.discovery.job import BuildJob
from shardwright.discovery.plan import Plan
from shardwright.report.page import input_name, previews_of, render_report
from shardwright.report.warnings import findings, inferred
from shardwright.splitting.excluding import exclusion_warnings, with_unmatched_exclusions
from shardwright.updating.config import BUILD_CONFIG
from shardwright.updating.index import history_line
from shardwright.updating.pairing import REMOVED, change_counts
from shardwright.updating.rerun import input_state, recorded_options
from shardwright.writing.publish import Description, split_entries
from shardwright.writing.shards import FinishedShards


def describe_images(
    written: FinishedShards,
    job: BuildJob,
    plan: Plan,
    converted: ConversionCounts,
    duplicates: Duplicates,
) -> Description:
    manifest = _image_manifest(written, job, with_nodata(plan, converted), converted, duplicates)
    previews = previews_of(written, job, plan, manifest, converted, duplicates)
    report = render_report(input_name(job), manifest, converted, duplicates, previews)
    files = reader_files(manifest)
    side_files: dict[str, Iterable[bytes]] = {REJECTS: reject_lines(converted, job), REPORT: [report.encode()]}
    side_files[BUILD_CONFIG] = [job.config]
    if converted.history or Exclusions(job.inputs).names:
        history = (entry for part in parts_with_rejects(converted, job) for entry in part.history)
        side_files[HISTORY] = map(history_line, with_unmatched_exclusions(history, job.inputs))
    return Description(manifest, side_files | {name: [data] for name, data in files.items()}, converted.reused)


def _target_counts(split: str, plan: Plan, converted: ConversionCounts) -> dict[str, dict[str, int]]:
    records = converted.target_records
    return {
        key: {name: number for name in each.classes if (number := records[split, each.source, name])}
        for key, each in plan.features.further_targets.items()
        if each.classes
    }


def _histograms(plan: Plan, converted: ConversionCounts) -> dict[str, Any]:
    """Of each target with numbers, over all splits."""
    counts = Counter[tuple[str, str | int]]()
    for (_, value, place), number in converted.target_records.items():
        counts[value, place] += number
    return {
        name: {
            "least": bins.least,
            "greatest": bins.greatest,
            "counts": {title: counts[each.source, place] for place, title in enumerate(bins.titles)},
        }
        for name, each in plan.features.named_targets.items()
        if (bins := plan.bins.get(each.source))
    }


def _image_manifest(
    written: FinishedShards, job: BuildJob, plan: Plan, converted: ConversionCounts, duplicates: Duplicates
) -> Manifest:
    splits, ignored = split_entries(written.shards, converted.class_records), plan.profile.seen.ignored
    found = plan.profile.seen.images + plan.profile.seen.unmatched_rows + ignored.total()
    found += plan.counts.reject_reasons[Reason.BAD_ROW]  # of images that are counted already
    rejected, passed_over = (
        converted.reject_reasons.total(),
        ignored.total() + converted.excluded + converted.left_out.total(),
    )
    if found != (accounted := converted.images + rejected + passed_over):
        raise ShardwrightError(
            f"Of {found:,} files and rows found, {accounted:,} are accounted for. "
            "The runner lost or repeated work, so nothing was published. Run the command again."
        )
    splits = {
        name: replace(split, target_counts=_target_counts(name, plan, converted)) for name, split in splits.items()
    }
    bytes_out = sum(split.bytes for split in splits.values())
    counts = {name: (split.records, split.class_counts) for name, split in splits.items()}
    summary = {
        "found": found,
        "written": converted.images,
        "rejected": rejected,
        "ignored": passed_over,
        "left_out": by_count(converted.left_out),
        "excluded": converted.excluded,
        "bytes_in": converted.bytes_in,
        "bytes_out": bytes_out,
        "conversions": by_count(converted.conversions),
        "lost_location": converted.lost_location,
        "reject_reasons": by_count(converted.reject_reasons),
        "ignored_types": dict(list(by_count(ignored).items())[:20]),
        "also_read": by_count(plan.profile.seen.read),
        "annotations": annotation_counts(converted),
        "warnings": findings(plan, job, counts, converted, duplicates)
        + exclusion_warnings(converted.named_now, job.inputs),
        "inferred": inferred(plan) | dict(converted.notes),
    }
    if histograms := _histograms(plan, converted):
        summary["histograms"] = histograms
    if old := plan.profile.old:
        examples = [*converted.change_examples, *((REMOVED, name) for name in converted.losses.removed_examples)]
        summary |= {"changes": change_counts(converted.changes, old.images), "change_examples": examples}
    height, width = (min(sides) if len(sides) == 1 else None for sides in (converted.heights, converted.widths))
    features = plan.features.with_image_size(height, width)
    return Manifest(
        format=job.options.format,
        compression=job.options.compression,
        features=features,
        splits={
            name: replace(split, features=plan.features_of(name).with_image_size(height, width))
            if name in plan.profile.unlabelled_splits
            else split
            for name, split in splits.items()
        },
        summary=summary,
        options=recorded_options(job, plan.profile),
        inputs=input_state(plan.profile, job),
        libraries=library_versions(),
    )

"""A build's result as a few lines for the terminal."""

from collections.abc import Mapping

from shardwright.core.filenames import REJECTS, REPORT
from shardwright.core.outcome import CLIPPED, FOUND, WRITTEN
from shardwright.core.reading_code import reading_lines
from shardwright.core.rejects import rejected_rows
from shardwright.core.results import BuildResult, result_lines, unrun_lines
from shardwright.core.text import byte_size, count, duration, some_of


def _breakdown(counts: Mapping[str, int]) -> str:
    return some_of((f"{name} {number:,}" for name, number in counts.items()), len(counts))


def summary_lines(result: BuildResult, seconds: float) -> list[str]:
    hint = f"The dataset is complete once {result.output}/manifest.json exists."
    if unrun := unrun_lines(result.status, result.job_id, "built", hint):
        return unrun
    is_plan = result.status == "planned"
    about = "about " if is_plan else ""
    headline = {
        "built": f"Built and verified {result.output} in {duration(seconds)}.",
        "up to date": f"{result.output} is up to date. No image was read.",
        "planned": f"Plan for {result.output}. Nothing was written.",
    }[result.status]
    written = f"{result.written:,} to write" if is_plan else f"{result.written:,} written"
    lone_rows = rejected_rows(result.reject_reasons)
    found, rejected = result.found - lone_rows, result.rejected - lone_rows
    rows = [("Files", f"{found:,} found: {written}, {rejected:,} rejected, {result.ignored:,} ignored")]
    if lone_rows:
        rows.append(("Label rows", f"{lone_rows:,} rejected, for want of their one image"))
    if result.excluded:
        rows.append(("Excluded", f"{count(result.excluded, 'image')} by --exclude, among the ignored"))
    if result.left_out:
        rows.append(
            ("Left out", "; ".join(f"{count(images, 'image')} {why}" for why, images in result.left_out.items()))
        )
    if result.changes and result.status == "built":
        rows.append(("Updated", ", ".join(f"{number:,} {change}" for change, number in result.changes.items())))
    rows += result.inferred.items()
    if result.reused:
        rows.append(("Resumed", f"reused {count(result.reused, 'image')} from an earlier run"))
    if result.classes:
        is_numbered = all(name == str(id) for name, id in result.classes.items())
        names = (name if is_numbered else f"{name}={id}" for name, id in result.classes.items())
        rows.append(("Classes", f"{len(result.classes):,}: {some_of(names, len(result.classes), 8)}"))
    for name, split in result.splits.items():
        shards = f"{about}{count(split['shards'], 'shard')}, {byte_size(split['bytes'])}"
        rows.append((name, f"{count(split['records'], 'record')} in {shards}"))
    rows.append(("Bytes", f"{byte_size(result.bytes_in)} in, {about}{byte_size(result.bytes_out)} out"))
    if annotations := dict(result.annotations):
        found, kept, clipped = (annotations.pop(name) for name in (FOUND, WRITTEN, CLIPPED))
        rows.append(
            ("Annotations", f"{found:,} found: {kept:,} written ({clipped:,} clipped), {found - kept:,} dropped")
        )
        if annotations:
            rows.append(("Dropped", f"{_breakdown(annotations)}; see {REJECTS}"))
    if result.conversions:
        rows.append(("Converted", _breakdown(result.conversions)))
    if result.lost_location:
        rows.append(
            ("Location", f"GPS data removed from {count(result.lost_location, 'image')}; --keep-location keeps it")
        )
    if result.reject_reasons:
        rows.append(("Rejected", _breakdown(result.reject_reasons) + ("" if is_plan else f"; see {REJECTS}")))
    if result.ignored_types:
        rows.append(("Ignored", _breakdown(result.ignored_types)))
    if is_plan:
        rows.append(("Disk", f"about {byte_size(result.estimate['peak_disk_bytes'])} at the peak"))
        sample = count(result.estimate["sample"], "image")
        rows.append(
            (
                "Time",
                f"about {duration(result.estimate['seconds'])} on this machine, from a sample of {sample}",
            )
        )
    else:
        rows.append(("Report", f"{result.output}/{REPORT}"))
    return result_lines(headline, rows, result.warnings) + reading_lines(result)

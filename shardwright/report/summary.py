"""A build's result as a few lines for the terminal."""

import heapq
from collections.abc import Iterator, Mapping
from typing import TypeAlias

from shardwright.core.filenames import REJECTS, REPORT
from shardwright.core.outcome import CLIPPED, FOUND, WRITTEN
from shardwright.core.reading_code import reading_lines
from shardwright.core.rejects import Reason, rejected_rows
from shardwright.core.results import BuildResult, result_lines, unrun_lines
from shardwright.core.text import byte_size, count, duration, some_of

_Rows: TypeAlias = Iterator[tuple[str, str]]  # each a title and a text
_SMALLEST = 3  # classes


def summary_lines(result: BuildResult, seconds: float) -> list[str]:
    hint = f"The dataset is complete once {result.output}/manifest.json exists."
    if unrun := unrun_lines(result.status, result.job_id, "built", hint):
        return unrun
    headline = {
        "built": f"Built and verified {result.output} in {duration(seconds)}.",
        "up to date": f"{result.output} is up to date. No image was read.",
        "planned": f"Plan for {result.output}. Nothing was written.",
    }[result.status]
    rows = [*_files(result), *result.inferred.items()]
    if result.reused:
        rows.append(("Resumed", f"reused {count(result.reused, 'image')} from an earlier run"))
    rows += [*_classes(result), *_sizes(result), *_changes_and_losses(result)]
    rows += _costs(result) if _is_plan(result) else [("Report", f"{result.output}/{REPORT}")]
    return result_lines(headline, rows, result.warnings) + reading_lines(result)


def _is_plan(result: BuildResult) -> bool:
    return result.status == "planned"


def _breakdown(counts: Mapping[str, int]) -> str:
    return some_of((f"{name} {number:,}" for name, number in counts.items()), len(counts))


def _files(result: BuildResult) -> _Rows:
    written = f"{result.written:,} to write" if _is_plan(result) else f"{result.written:,} written"
    lone_rows = rejected_rows(result.reject_reasons)
    found, rejected = result.found - lone_rows, result.rejected - lone_rows
    yield "Files", f"{found:,} found: {written}, {rejected:,} rejected, {result.ignored:,} ignored"
    if result.also_read:
        yield "Also read", f"{count(sum(result.also_read.values()), 'file')}: {_breakdown(result.also_read)}"
    if lone_rows:
        why = "" if Reason.BAD_ROW in result.reject_reasons else ", for want of their one image"
        yield "Label rows", f"{lone_rows:,} rejected{why}"
    if result.excluded:
        yield "Excluded", f"{count(result.excluded, 'image')} by --exclude, among the ignored"
    if result.left_out:
        yield "Left out", "; ".join(f"{count(images, 'image')} {why}" for why, images in result.left_out.items())
    if result.changes and result.status == "built":
        yield "Updated", ", ".join(f"{number:,} {change}" for change, number in result.changes.items())


def _classes(result: BuildResult) -> _Rows:
    if not result.classes:
        return
    is_numbered = all(name == str(id) for name, id in result.classes.items())
    names = (name if is_numbered else f"{name}={id}" for name, id in result.classes.items())
    yield "Classes", f"{len(result.classes):,}: {some_of(names, len(result.classes), 8)}"
    sizes = result.class_counts
    if len(set(sizes.values())) > 1:  # a stray folder shows here, however many classes there are
        smallest = heapq.nsmallest(_SMALLEST, sizes, key=sizes.__getitem__)
        yield "Smallest", ", ".join(f"{name} has {sizes[name]:,}" for name in smallest)


def _sizes(result: BuildResult) -> _Rows:
    about = "about " if _is_plan(result) else ""
    for name, split in result.splits.items():
        shards = f"{about}{count(split['shards'], 'shard')}, {byte_size(split['bytes'])}"
        yield name, f"{count(split['records'], 'record')} in {shards}"
    yield "Bytes", f"{byte_size(result.bytes_in)} in, {about}{byte_size(result.bytes_out)} out"


def _changes_and_losses(result: BuildResult) -> _Rows:
    if annotations := dict(result.annotations):
        found, kept, clipped = (annotations.pop(name) for name in (FOUND, WRITTEN, CLIPPED))
        yield "Annotations", f"{found:,} found: {kept:,} written ({clipped:,} clipped), {found - kept:,} dropped"
        if annotations:
            yield "Dropped", f"{_breakdown(annotations)}; see {REJECTS}"
    if result.conversions:
        yield "Converted", _breakdown(result.conversions)
    if result.lost_location:
        yield "Location", f"GPS data removed from {count(result.lost_location, 'image')}; --keep-location keeps it"
    if result.reject_reasons:
        yield "Rejected", _breakdown(result.reject_reasons) + ("" if _is_plan(result) else f"; see {REJECTS}")
    if result.ignored_types:
        yield "Ignored", _breakdown(result.ignored_types)


def _costs(result: BuildResult) -> _Rows:
    yield "Disk", f"about {byte_size(result.estimate['peak_disk_bytes'])} at the peak"
    sample = count(result.estimate["sample"], "image")
    yield "Time", f"about {duration(result.estimate['seconds'])} on this machine, from a sample of {sample}"

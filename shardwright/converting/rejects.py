"""rejects.jsonl, and the limit on rejects."""

import json
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any, NoReturn

from shardwright.converting.convert_part import PartOutcomes
from shardwright.core.counts import ConversionCounts
from shardwright.core.errors import ShardwrightError, UsageError
from shardwright.core.filenames import MANIFEST, REJECTS, STAGING
from shardwright.core.outcome import FAULTS, FOUND, WRITTEN
from shardwright.core.rejects import Reason, rejected_rows
from shardwright.core.tally import by_count
from shardwright.core.text import count
from shardwright.discovery.job import BuildJob
from shardwright.images.raster import KEPT_NEGATIVE

_SORTED_AT_ONCE = 100_000
# JSON allows these in a string, and some readers end a line there.
_LINE_BREAKS = {ord(character): json.dumps(character)[1:-1] for character in "\x85\u2028\u2029"}


def parts_with_rejects(converted: ConversionCounts, job: BuildJob) -> Iterator[PartOutcomes]:
    return (PartOutcomes.of(job.staging.notes(id)) for *_, id in sorted(converted.parts_with_rejects))


def reject_lines(converted: ConversionCounts, job: BuildJob) -> Iterator[bytes]:
    """Streamed from the parts' notes, and sorted by path in stretches."""
    entries = (entry for part in parts_with_rejects(converted, job) for entry in _entries(part))
    while stretch := sorted(islice(entries, _SORTED_AT_ONCE), key=lambda entry: (entry["path"], entry["reason"])):
        lines = (json.dumps(entry, ensure_ascii=False) + "\n" for entry in stretch)
        yield "".join(lines).translate(_LINE_BREAKS).encode("utf-8", "backslashreplace")


def _entries(part: PartOutcomes) -> Iterator[dict[str, Any]]:
    for rejected in part.rejects:
        lost = {"annotations": rejected.annotations} if rejected.annotations else {}
        yield {"path": rejected.name, "reason": rejected.message, **lost}
    for name, dropped in part.dropped:
        yield {"path": name, "reason": dropped.message, "annotation": dropped.name}


def check_rejects(converted: ConversionCounts, job: BuildJob) -> None:
    reasons, limit = converted.reject_reasons, job.options.max_rejects
    rejected, rows = reasons.total() - reasons[Reason.DUPLICATE], rejected_rows(reasons)
    candidates = converted.images + reasons.total()
    if not converted.images or not limit.allows(rejected, candidates):
        extent = f"{rejected - rows:,} of {count(candidates - rows, 'image')}"
        _fail(
            f"{extent} and {count(rows, 'label row')} rejected" if rows else f"{extent} rejected",
            reasons,
            converted,
            job,
        )
    _check_objects(converted, job)
    _check_polarity(converted, job)
    faults = {reason: converted.annotations[reason] for reason in FAULTS if converted.annotations[reason]}
    if not limit.allows(sum(faults.values()), found := converted.annotations[FOUND]):
        _fail(f"{sum(faults.values()):,} of {count(found, 'annotation')} dropped as faulty", faults, converted, job)


def _check_polarity(converted: ConversionCounts, job: BuildJob) -> None:
    """Raises UsageError where a high value would be bright in some records and dark in others."""
    negatives = converted.warnings[KEPT_NEGATIVE.finding]
    if 0 < negatives < converted.images and not job.options.white_is_zero:
        example = next(name for each, name in converted.warning_examples if each.finding == KEPT_NEGATIVE.finding)
        raise UsageError(
            f"In {negatives:,} of {count(converted.images, 'image')}, such as {example}, the lowest value is white, as "
            "in DICOM's MONOCHROME1. In the others it is black. To make them alike, add --white-is-zero invert. "
            "To store each as it is, add --white-is-zero keep."
        )


def _check_objects(converted: ConversionCounts, job: BuildJob) -> None:
    """Raises UsageError where the annotations as a whole cannot be what they were taken for."""
    counts = converted.annotations
    boxes = counts[FOUND] - counts[Reason.LEFT_OUT]
    if boxes > 2 and 2 * converted.overhanging > boxes and job.options.min_visible:
        raise UsageError(
            f"{converted.overhanging:,} of {count(boxes, 'box', 'boxes')} reach far beyond their pictures, as in "
            f"{converted.overhanging_in[0]}. They may be corners that were taken for a corner and a size, or belong to "
            "pictures of another size. Correct the annotations. If they are right, add --min-visible 0."
        )
    if boxes and not counts[WRITTEN] and not counts[Reason.REGION]:
        example = "".join(f", as in {name}: {why}" for name, why in converted.reject_examples[:1])
        hint = " For boxes alone, leave out --targets." if counts[Reason.NO_OUTLINE] else " Check the annotations."
        raise UsageError(f"None of the {count(boxes, 'annotation')} can be written{example}.{hint}")


def _fail(what: str, reasons: Mapping[Reason, int], converted: ConversionCounts, job: BuildJob) -> NoReturn:
    name = f"{STAGING}/{REJECTS}"
    with job.output.create(name) as file:
        file.writelines(reject_lines(converted, job))
    if not job.output.stat(MANIFEST):  # an old dataset stays whole, with its own list
        job.output.move(name, name := REJECTS)
    commonest = ", ".join(f"{reason} ({number:,})" for reason, number in islice(by_count(reasons).items(), 3))
    alike = (pair for pair in converted.reject_examples if pair[1].startswith(tuple(by_count(reasons))[:1]))
    example = next((f" For example, {path}: {why}." for path, why in alike), "")
    verdict = (
        f"more than --max-rejects {job.options.max_rejects}" if converted.images else "so there is nothing to write"
    )
    hint = "Fix them, or raise --max-rejects: finished work is reused." if converted.images else "Fix the input."
    raise ShardwrightError(
        f"{what}, {verdict}. Commonest: {commonest}.{example} The list is in {job.output.path(name)}. {hint}"
    )

"""rejects.jsonl, and the limit on rejects."""

import json
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from fractions import Fraction
from itertools import islice
from typing import Any

from shardwright.converting.convert_part import PartOutcomes
from shardwright.core.counts import ConversionCounts
from shardwright.core.errors import Candidate, ShardwrightError, UsageError
from shardwright.core.filenames import MANIFEST, REJECTS, STAGING
from shardwright.core.mends import mends_for, without_hint
from shardwright.core.outcome import FAULTS, FOUND, WRITTEN
from shardwright.core.rejects import Reason, rejected_rows
from shardwright.core.tally import by_count
from shardwright.core.text import count
from shardwright.discovery.job import BuildJob
from shardwright.images.raster import KEPT_NEGATIVE
from shardwright.options.build import BuildOptions
from shardwright.writing.job import Job

_SORTED_AT_ONCE = 100_000
# JSON allows these in a string, and some readers end a line there.
_LINE_BREAKS = {ord(character): json.dumps(character)[1:-1] for character in "\x85\u2028\u2029"}


def parts_with_rejects(converted: ConversionCounts, job: Job) -> Iterator[PartOutcomes]:
    return (PartOutcomes.of(job.staging.notes(id)) for *_, id in sorted(converted.parts_with_rejects))


def reject_lines(converted: ConversionCounts, job: Job) -> Iterator[bytes]:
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
    """A build that fails on its rejects leaves their list."""
    try:
        check_counts(converted, job.options)
    except UsageError:
        raise
    except ShardwrightError as failure:
        raise failure.reworded(f"{failure.message} The list is in {save_list(converted, job)}.") from None


def counted_rejects(reasons: Counter[Reason], images: int, records: int, options: BuildOptions) -> tuple[int, int]:
    """How many count against --max-rejects, and out of how many. Under --each-row, they count against the rows."""
    written = records if options.each_row else images
    return reasons.total() - reasons[Reason.DUPLICATE], written + reasons.total()


def check_counts(converted: ConversionCounts, options: BuildOptions) -> None:
    """Raises UsageError where the images as a whole were misread, and ShardwrightError for too many rejects."""
    reasons, limit = converted.reject_reasons, options.max_rejects
    rejected, candidates = counted_rejects(reasons, converted.images, converted.widths.total(), options)
    rows = rejected_rows(reasons)
    faults = {reason: converted.annotations[reason] for reason in FAULTS if converted.annotations[reason]}
    dropped, found = sum(faults.values()), converted.annotations[FOUND]
    worst_share = max(Fraction(rejected, candidates or 1), Fraction(dropped, found or 1))
    if not converted.images or not limit.allows(rejected, candidates):
        extent = f"{rejected - rows:,} of {count(converted.images + reasons.total() - rows, 'image')}"
        if rows:
            extent += f" and {count(rows, 'label row')}"
        raise _failure(f"{extent} rejected", reasons, worst_share, converted, options)
    _check_objects(converted, options)
    _check_polarity(converted, options)
    if not limit.allows(dropped, found):
        what = f"{dropped:,} of {count(found, 'annotation')} dropped as faulty"
        raise _failure(what, faults, worst_share, converted, options)


def _check_polarity(converted: ConversionCounts, options: BuildOptions) -> None:
    """Raises UsageError where a high value would be bright in some records and dark in others."""
    negatives = converted.warnings[KEPT_NEGATIVE.finding]
    if 0 < negatives < converted.images and not options.white_is_zero:
        example = next(name for each, name in converted.warning_examples if each.finding == KEPT_NEGATIVE.finding)
        raise UsageError(
            f"In {negatives:,} of {count(converted.images, 'image')}, such as {example}, the lowest value is white, as "
            "in DICOM's MONOCHROME1. In the others it is black.",
            Candidate("to make them alike", white_is_zero="invert"),
            Candidate("to store each as it is", white_is_zero="keep"),
        )


def _check_objects(converted: ConversionCounts, options: BuildOptions) -> None:
    """Raises UsageError where the annotations as a whole cannot be what they were taken for."""
    counts = converted.annotations
    boxes = counts[FOUND] - counts[Reason.LEFT_OUT]
    if boxes > 2 and 2 * converted.overhanging > boxes and options.min_visible:
        raise UsageError(
            f"{converted.overhanging:,} of {count(boxes, 'box', 'boxes')} reach far beyond their pictures, as in "
            f"{converted.overhanging_in[0]}. They may be corners that were taken for a corner and a size, or belong to "
            "pictures of another size. If so, correct the annotations.",
            Candidate("only if the boxes are right", min_visible=0),
        )
    if boxes and not counts[WRITTEN] and not counts[Reason.REGION]:
        example = "".join(f", as in {name}: {why}" for name, why in converted.reject_examples[:1])
        raise UsageError(
            f"None of the {count(boxes, 'annotation')} can be written{example}. Check the annotations.",
            *mends_for({reason: counts[reason] for reason in Reason if counts[reason]}),
        )


def _failure(
    what: str, reasons: Mapping[Reason, int], share: Fraction, converted: ConversionCounts, options: BuildOptions
) -> ShardwrightError:
    """`share` is what --max-rejects would have to allow."""
    ranked = by_count(reasons)
    commonest = ", ".join(f"{reason} ({number:,})" for reason, number in islice(ranked.items(), 3))
    alike = (pair for pair in converted.reject_examples if pair[1].startswith(tuple(ranked)[:1]))
    example = next((f" For example, {path}: {without_hint(why)}." for path, why in alike), "")
    verdict = f"more than --max-rejects {options.max_rejects}" if converted.images else "so there is nothing to write"
    candidates = list(mends_for(reasons))
    if converted.images:
        candidates.append(Candidate(max_rejects=f"{math.ceil(100 * share)}%"))
    return ShardwrightError(f"{what}, {verdict}. Commonest: {commonest}.{example}", *candidates)


def save_list(converted: ConversionCounts, job: Job) -> str:
    """Returns its path."""
    name = f"{STAGING}/{REJECTS}"
    with job.output.create(name) as file:
        file.writelines(reject_lines(converted, job))
    if not job.output.stat(MANIFEST):  # an old dataset stays whole, with its own list
        job.output.move(name, name := REJECTS)
    return job.output.path(name)

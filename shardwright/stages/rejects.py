"""rejects.jsonl, and the limit on rejects."""

import json
from collections.abc import Iterator
from itertools import islice

from shardwright.model.counts import ConversionCounts
from shardwright.model.errors import ShardwrightError
from shardwright.model.output_names import MANIFEST, REJECTS, STAGING
from shardwright.model.rejects import Reason, rejected_rows
from shardwright.model.text import count
from shardwright.stages.convert import PartOutcomes
from shardwright.stages.job import BuildJob

_SORTED_AT_ONCE = 100_000
# JSON allows these in a string, and some readers end a line there.
_LINE_BREAKS = {ord(character): json.dumps(character)[1:-1] for character in "\x85\u2028\u2029"}


def reject_lines(converted: ConversionCounts, job: BuildJob) -> Iterator[bytes]:
    """Streamed from the parts' notes, and sorted by path in stretches."""
    parts = (PartOutcomes.of(job.staging.notes(id)) for *_, id in sorted(converted.parts_with_rejects))
    rejects = ((rejected.name, rejected.message) for part in parts for rejected in part.rejects)
    while stretch := sorted(islice(rejects, _SORTED_AT_ONCE)):
        lines = (json.dumps({"path": path, "reason": reason}, ensure_ascii=False) + "\n" for path, reason in stretch)
        yield "".join(lines).translate(_LINE_BREAKS).encode("utf-8", "backslashreplace")


def check_rejects(converted: ConversionCounts, job: BuildJob) -> None:
    rejected = converted.reject_reasons.total() - converted.reject_reasons[Reason.DUPLICATE]
    candidates = converted.images + converted.reject_reasons.total()
    if converted.images and job.options.max_rejects.allows(rejected, candidates):
        return
    name = f"{STAGING}/{REJECTS}"
    with job.output.create(name) as file:
        file.writelines(reject_lines(converted, job))
    if not job.output.stat(MANIFEST):  # an old dataset stays whole, with its own list
        job.output.move(name, name := REJECTS)
    commonest = sorted(converted.reject_reasons.items(), key=lambda pair: (-pair[1], pair[0]))[:3]
    reasons = ", ".join(f"{reason} ({number:,})" for reason, number in commonest)
    verdict = (
        f"more than --max-rejects {job.options.max_rejects}" if converted.images else "so there is nothing to write"
    )
    way_out = "Fix them, or raise --max-rejects: finished work is reused." if converted.images else "Fix the input."
    rows = rejected_rows(converted.reject_reasons)
    extent = f"{rejected - rows:,} of {count(candidates - rows, 'image')}"
    if rows:
        extent += f" and {count(rows, 'label row')}"
    raise ShardwrightError(
        f"{extent} rejected, {verdict}. Commonest: {reasons}. The list is in {job.output.path(name)}. {way_out}"
    )

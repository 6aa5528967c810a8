"""rejects.jsonl, and the limit on rejects."""

import json
from collections.abc import Iterator
from itertools import islice

from shardwright.model.counts import ConversionCounts
from shardwright.model.errors import ShardwrightError
from shardwright.model.output_names import MANIFEST, REJECTS, STAGING
from shardwright.model.text import count
from shardwright.stages.duplicates import DUPLICATE
from shardwright.stages.job import BuildJob

_SORTED_AT_ONCE = 100_000


def reject_lines(staged: ConversionCounts, job: BuildJob) -> Iterator[bytes]:
    """Streamed from the parts' notes, and sorted by path in stretches."""
    rejects = (reject for *_, id in sorted(staged.parts_with_rejects) for reject in job.staging.notes(id).rejects)
    while stretch := sorted(islice(rejects, _SORTED_AT_ONCE)):
        lines = (json.dumps({"path": path, "reason": reason}, ensure_ascii=False) + "\n" for path, reason in stretch)
        yield "".join(lines).encode("utf-8", "backslashreplace")


def check_rejects(staged: ConversionCounts, job: BuildJob) -> None:
    rejected = staged.reject_reasons.total() - staged.reject_reasons[DUPLICATE]
    candidates = staged.images + staged.reject_reasons.total()
    if staged.images and job.options.max_rejects.allows(rejected, candidates):
        return
    name = f"{STAGING}/{REJECTS}"
    with job.output.create(name) as file:
        file.writelines(reject_lines(staged, job))
    if not job.output.stat(MANIFEST):  # an old dataset stays whole, with its own list
        job.output.move(name, name := REJECTS)
    commonest = sorted(staged.reject_reasons.items(), key=lambda pair: (-pair[1], pair[0]))[:3]
    reasons = ", ".join(f"{reason} ({number:,})" for reason, number in commonest)
    verdict = f"more than --max-rejects {job.options.max_rejects}" if staged.images else "so there is nothing to write"
    way_out = "Fix them, or raise --max-rejects: finished work is reused." if staged.images else "Fix the input."
    raise ShardwrightError(
        f"{rejected:,} of {count(candidates, 'image')} rejected, {verdict}. Commonest: {reasons}. "
        f"The list is in {job.output.path(name)}. {way_out}"
    )

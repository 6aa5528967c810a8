"""Turns a part's files into its records, or finds that done, and accounts for every file."""

from collections.abc import Callable
from typing import NamedTuple

from shardwright.model import activity
from shardwright.model.counts import ConversionCounts
from shardwright.model.errors import reason_of
from shardwright.model.hashing import content_digest, hash64
from shardwright.model.items import Item
from shardwright.model.picture import Picture
from shardwright.model.rejects import Reject
from shardwright.sources.fetching import fetch_all
from shardwright.stages.findings import growth_warning
from shardwright.stages.job import BuildJob
from shardwright.stages.labelling import class_names
from shardwright.stages.parts import Part, to_picture
from shardwright.stages.plan import Plan
from shardwright.writing.staging import PartNotes

CONVERTING = "Converting"


class Made(NamedTuple):
    source: Picture  # as it was loaded
    encoded: Picture
    record: bytes


MakeRecord = Callable[[Picture], Made]


class Outcome(NamedTuple):
    digest: str
    width: int
    height: int
    source_side: int  # the shorter one
    conversion: str


def stage_part(part: Part, job: BuildJob, plan: Plan, make: MakeRecord) -> tuple[ConversionCounts, list[Item]]:
    """The part's tally, and its written images with their digests."""
    job.renew_lease()
    first_copy = job.options.copy_numbers(part.split)[0] if part.split else 0
    images = sum(item.copy == first_copy for item in part.items)
    notes = job.staging.finished_part(part.id)
    is_reused = notes is not None
    if notes is None:
        with job.staging.new_part(part.id) as (file, notes):
            for item, data in fetch_all(part.items, job.source.root, job.options):
                job.renew_lease()
                try:
                    if isinstance(data, Reject):
                        raise data
                    made = make(to_picture(item, job.source.root, plan, data))
                except Reject as reject:
                    notes.outcomes.append(None)
                    notes.rejects += [(item.name, str(reject))] * (item.copy == first_copy)
                else:
                    notes.outcomes.append(_outcome(data, made))
                    notes.append(file, made.record)
    activity.report(activity.Advanced(CONVERTING, images, is_reused))
    staged, written = _account(part, notes, first_copy)
    staged.reused = staged.images * is_reused
    read = sum(item.size for item, outcome in zip(part.items, notes.outcomes, strict=True) if outcome)
    if warning := growth_warning(read, sum(notes.sizes), plan.counts.bytes.total(), job.options):
        activity.report(activity.Warned("growth", warning))
    return staged, written


def _outcome(data: bytes, made: Made) -> Outcome:
    source, encoded, _ = made
    return Outcome(
        content_digest(data),
        encoded.width,
        encoded.height,
        min(source.width, source.height),
        encoded.conversion,
    )


def _account(part: Part, notes: PartNotes, first_copy: int) -> tuple[ConversionCounts, list[Item]]:
    staged, written = ConversionCounts(parts=[notes.size(part.split, part.place, part.id)]), []
    for item, outcome in zip(part.items, notes.outcomes, strict=True):
        if not outcome:
            continue
        digest, width, height, source_side, conversion = outcome
        staged.widths[width] += 1
        staged.heights[height] += 1
        for name in class_names(item.label):
            staged.class_records[part.split, name] += 1
        if item.copy == 1:
            staged.augmented_examples.append((hash64(0, "shown", item.name), item))
        if item.copy == first_copy:
            staged.bytes_in += item.size
            staged.source_sides[source_side] += 1
            if conversion:
                staged.conversions[conversion] += 1
            written.append(Item(item.name, label=item.label, split=part.split, digest=digest))
    staged.images = len(written)
    if notes.rejects:
        staged.parts_with_rejects.append((part.split, part.place, part.id))
        staged.reject_reasons.update(reason_of(problem) for _, problem in notes.rejects)
        staged.reject_examples += [(path, problem) for path, problem in notes.rejects]
    return staged.trimmed(), written

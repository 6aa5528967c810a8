"""Turns a part's files into its records, or finds that done, and accounts for every file."""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from shardwright.images.load import Loaded
from shardwright.model import activity
from shardwright.model.counts import ConversionCounts, RecordPlace
from shardwright.model.hashing import content_digest, hash64
from shardwright.model.picture import Picture
from shardwright.model.rejects import Concern, Reason, Reject, Rejected, rejected_images
from shardwright.model.sample import Sample
from shardwright.model.scene import CLIPPED, CUT_FROM_COPIES, FOUND, WRITTEN, Placed
from shardwright.model.tally import by_count
from shardwright.report.page import shown_classes
from shardwright.stages.duplicates import WrittenImage
from shardwright.stages.findings import growth_warning
from shardwright.stages.job import BuildJob
from shardwright.stages.parts import Part
from shardwright.stages.plan import Plan
from shardwright.writing.staging import PartNotes

CONVERTING = "Converting"


class Made(NamedTuple):
    loaded: Loaded
    encoded: Picture
    record: bytes
    placed: Placed | None = None


MakeRecord = Callable[[Sample, bytes], Made]  # raises Reject


class Outcome(Struct, array_like=True, gc=False):
    """What became of one sample. A part's notes hold it, so that a resumed build says the same."""

    digest: str
    width: int
    height: int
    source_side: int  # the shorter one
    format: str
    stored_bytes: int
    conversion: str
    concerns: tuple[Concern, ...]
    placed: Placed | None


class PartOutcomes(Struct):
    outcomes: list[Outcome | None]  # None for a reject
    rejects: list[Rejected]
    dropped: list[tuple[str, Rejected]] = []  # an image's name, and one of its annotations

    @classmethod
    def of(cls, notes: PartNotes) -> "PartOutcomes":
        return msgspec.convert(notes.remarks, cls)


def convert_part(
    part: Part, id: str, job: BuildJob, plan: Plan, make: MakeRecord
) -> tuple[ConversionCounts, list[WrittenImage]]:
    job.renew_lease()
    first_copy = job.options.copy_numbers(part.split)[0]
    notes = job.staging.finished_part(id)
    is_reused = notes is not None
    if notes is None:
        with job.staging.new_part(id) as (file, notes):
            done = PartOutcomes([], list(part.rejects))
            for record in _records(part, job, make, first_copy, done):
                notes.append(file, record)
            notes.remarks = msgspec.to_builtins(done)
    else:
        done = PartOutcomes.of(notes)
    counts, written = _account(part, done, first_copy, plan)
    counts.parts.append(notes.size(part.split, part.place, id))
    if done.rejects or done.dropped:
        counts.parts_with_rejects.append((part.split, part.place, id))
    if is_reused:
        counts.reused = counts.images
    activity.report(activity.Advanced(CONVERTING, counts.images + rejected_images(counts.reject_reasons), is_reused))
    if warning := growth_warning(counts.bytes_in, counts.image_bytes, plan.counts.bytes.total(), job.options):
        activity.report(activity.Warned("growth", warning))
    return counts, written


def _records(part: Part, job: BuildJob, make: MakeRecord, first_copy: int, done: PartOutcomes) -> Iterator[bytes]:
    for sample, data in zip(part.samples, job.source.read([s.file for s in part.samples], job.options), strict=True):
        job.renew_lease()
        try:
            if isinstance(data, Rejected):
                raise Reject(data.reason, data.detail)
            made = make(sample, data)
        except Reject as reject:
            done.outcomes.append(None)
            if sample.copy == first_copy:
                done.rejects.append(replace(reject.of(sample.name), annotations=sample.target.annotations()))
            continue
        done.outcomes.append(outcome_of(made, data))
        if made.placed and sample.copy == first_copy:
            done.dropped += [(sample.name, dropped) for dropped in made.placed.dropped]
        elif made.placed:
            cut = (each for each in made.placed.dropped if each.reason is Reason.CUT_AWAY)
            done.dropped += [(sample.name, replace(each, name=f"{each.name}, in copy {sample.copy}")) for each in cut]
        yield made.record


def outcome_of(made: Made, data: bytes) -> Outcome:
    source, encoded = made.loaded.picture, made.encoded
    return Outcome(
        digest=content_digest(data),
        width=encoded.width,
        height=encoded.height,
        source_side=min(source.width, source.height),
        format=encoded.format,
        stored_bytes=len(encoded.data or b""),
        conversion=encoded.conversion,
        concerns=made.loaded.concerns,
        placed=made.placed,
    )


def _account(
    part: Part, done: PartOutcomes, first_copy: int, plan: Plan
) -> tuple[ConversionCounts, list[WrittenImage]]:
    counts, written = ConversionCounts(), []
    has_labels = part.split not in plan.survey.unlabelled_splits
    shown, numbers = shown_classes(plan.classes), itertools.count()
    for sample, outcome in zip(part.samples, done.outcomes, strict=True):
        if not outcome:
            continue
        place = RecordPlace(part.split, part.place, next(numbers))
        counts.widths[outcome.width] += 1
        counts.heights[outcome.height] += 1
        for name in outcome.placed.classes if outcome.placed else sample.target.classes():
            counts.class_records[part.split, name] += 1
            if name in shown and sample.copy == first_copy:
                counts.class_examples.append((name, place))
        if outcome.placed and sample.copy != first_copy:
            counts.annotations[CUT_FROM_COPIES] += sum(
                each.reason is Reason.CUT_AWAY for each in outcome.placed.dropped
            )
        if sample.copy == 1:
            counts.augmented_examples.append((hash64(0, "shown", sample.name), sample))
        if sample.copy == first_copy:
            count_image(counts, sample, outcome)
            written.append(
                WrittenImage(sample.name, part.split, str(sample.target) if has_labels else "", outcome.digest, place)
            )
    counts.reject_reasons.update(rejected.reason for rejected in done.rejects)
    counts.reject_examples += [(rejected.name, rejected.message) for rejected in done.rejects]
    counts.reject_examples += [(name, f"{each.message} ({each.name})") for name, each in done.dropped]
    lost = sum(rejected.annotations for rejected in done.rejects)
    counts.annotations.update({FOUND: lost, Reason.LOST_IMAGE: lost})
    return counts.trimmed(), written


def count_image(counts: ConversionCounts, sample: Sample, outcome: Outcome) -> None:
    counts.images += 1
    counts.bytes_in += sample.file.size
    counts.image_bytes += outcome.stored_bytes
    counts.source_sides[outcome.source_side] += 1
    counts.formats[outcome.format] += 1
    if outcome.conversion:
        counts.conversions[outcome.conversion] += 1
    if placed := outcome.placed:
        counts.annotations.update(
            {FOUND: sample.target.annotations(), WRITTEN: len(placed.box_sides), CLIPPED: placed.clipped}
        )
        counts.annotations.update(dropped.reason for dropped in placed.dropped)
        counts.box_sides.update(side.bit_length() for side in placed.box_sides)
    for concern in outcome.concerns + (placed.concerns if placed else ()):
        counts.concerns[concern.finding] += 1
        counts.concern_examples.append((concern, sample.name))


def annotation_counts(converted: ConversionCounts) -> dict[str, int]:
    counts = converted.annotations
    return {name: counts[name] for name in (FOUND, WRITTEN, CLIPPED)} | by_count(+counts) if counts[FOUND] else {}

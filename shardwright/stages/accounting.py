"""Counts what became of a part's images and annotations."""

import itertools
import json

import msgspec
from msgspec import Struct

from shardwright.model.counts import ConversionCounts, RecordPlace
from shardwright.model.hashing import hash64
from shardwright.model.outcome import Outcome, PreviousEntry
from shardwright.model.rejects import Reason, Rejected
from shardwright.model.sample import Sample
from shardwright.model.scene import CLIPPED, CUT_FROM_COPIES, FOUND, WRITTEN
from shardwright.model.tally import by_count
from shardwright.report.page import shown_classes
from shardwright.stages.duplicates import WrittenImage
from shardwright.stages.losses import count_losses
from shardwright.stages.parts import Part
from shardwright.stages.plan import Plan
from shardwright.stages.update.changes import UNCHANGED
from shardwright.writing.staging import PartNotes


class PartOutcomes(Struct):
    outcomes: list[Outcome | None]  # None for a reject
    rejects: list[Rejected]
    dropped: list[tuple[str, Rejected]] = []  # an image's name, and one of its annotations
    changes: list[tuple[str, str]] = []  # of an update: what happened, and to which image
    history: list[PreviousEntry] = []

    @classmethod
    def of(cls, notes: PartNotes) -> "PartOutcomes":
        return msgspec.convert(json.loads(notes.remarks), cls)


def account_for(
    part: Part, done: PartOutcomes, first_copy: int, plan: Plan
) -> tuple[ConversionCounts, list[WrittenImage]]:
    counts, written = ConversionCounts(), []
    has_labels = part.split not in plan.survey.unlabelled_splits
    shown, numbers = shown_classes(plan.classes, plan.counts.classes), itertools.count()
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
    counts.changes.update(change for change, _ in done.changes)
    counts.change_examples += [pair for pair in done.changes if pair[0] != UNCHANGED]
    counts.history = len(done.history)
    if plan.survey.old:
        firsts = (pair for pair in zip(part.samples, done.outcomes, strict=True) if pair[0].copy == first_copy)
        results = (sample if outcome else sample.previous for sample, outcome in firsts)
        counts.losses = count_losses([*filter(None, results), *part.entries])
    lost = sum(rejected.annotations for rejected in done.rejects)
    counts.annotations.update({FOUND: lost, Reason.LOST_IMAGE: lost})
    return counts.trimmed(), written


def count_image(counts: ConversionCounts, sample: Sample, outcome: Outcome) -> None:
    counts.images += 1
    counts.bytes_in += sample.file.size
    counts.image_bytes += outcome.stored_bytes
    counts.source_sides[min(outcome.source_width, outcome.source_height)] += 1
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

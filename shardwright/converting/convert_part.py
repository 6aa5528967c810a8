"""Converts the samples of a task's parts, or finds that done, and counts what became of them."""

import contextlib
import itertools
import json
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from shardwright.containers.base import Container, RecordCursor
from shardwright.containers.tfrecord import TFRecord
from shardwright.converting.convert import Conversion, ConvertedImages, EncodedRecord, convert_images
from shardwright.converting.duplicate_counts import WrittenImage
from shardwright.converting.expand import needs_files
from shardwright.converting.growth import growth_warning
from shardwright.converting.parts import Part
from shardwright.converting.pictured_classes import shown_classes
from shardwright.converting.tiles_and_pages import CONVERTING, staged_records
from shardwright.core import activity
from shardwright.core.batch import runs
from shardwright.core.counts import ConversionCounts, RecordPlace
from shardwright.core.hashing import content_digest, hash64, to_json
from shardwright.core.outcome import (
    CLIPPED,
    CUT_FROM_COPIES,
    FOUND,
    WRITTEN,
    AnnotationOutcome,
    Outcome,
    PreviousEntry,
    PreviousRecord,
)
from shardwright.core.rejects import Reason, Reject, Rejected, rejected_images
from shardwright.core.sample import PlanItem, Sample
from shardwright.core.tally import by_count
from shardwright.dataset.survey import Expected, Survey
from shardwright.discovery.job import BuildJob
from shardwright.discovery.plan import Plan
from shardwright.features.masks import paged_mask
from shardwright.splitting.excluding import is_listed
from shardwright.updating.guards import count_losses
from shardwright.updating.index import index_line
from shardwright.updating.pairing import UNCHANGED, ReusedRecord, change_of, old_record, reused_record
from shardwright.writing.shards import MisfitError, NewPart, WriteShard, direct_shard
from shardwright.writing.staging import PartNotes, WriteFrame

Converted = tuple[ConversionCounts, list[WrittenImage]]
# A sample's file, its old record or its staged one. None where an old record is lost.
_Fetched = bytes | ReusedRecord | EncodedRecord | Rejected | None


class Writers(NamedTuple):
    frame: WriteFrame
    shard: WriteShard


class PartOutcomes(Struct):
    outcomes: list[Outcome | None]  # None for a reject
    rejects: list[Rejected]
    dropped: list[tuple[str, Rejected]] = []  # an image's name, and one of its annotations
    changes: list[tuple[str, str]] = []  # of an update: what happened, and to which image
    history: list[PreviousEntry] = []
    left_out: list[Rejected] = []

    @classmethod
    def before(cls, part: Part) -> "PartOutcomes":
        """What is known before any of its images is converted."""
        return cls(
            [],
            [each for each in part.rejects if not each.reason.is_wanted],
            history=[entry.for_history() for entry in part.entries],
            left_out=[each for each in part.rejects if each.reason is Reason.LEFT_OUT],
        )

    @classmethod
    def of(cls, notes: PartNotes) -> "PartOutcomes":
        return msgspec.convert(json.loads(notes.remarks), cls)


def account_for(part: Part, done: PartOutcomes, plan: Plan) -> tuple[ConversionCounts, list[WrittenImage]]:
    counts, written = ConversionCounts(), []
    has_labels = part.split not in plan.profile.unlabelled_splits
    shown = shown_classes(plan.classes, plan.counts.classes)
    records = ((sample, outcome) for sample, outcome in zip(part.samples, done.outcomes, strict=True) if outcome)
    for number, (sample, outcome) in enumerate(records):
        place = RecordPlace(part.split, part.place, number)
        _count_record(counts, sample, outcome, plan)
        for name in outcome.annotations.classes if outcome.annotations else sample.target.classes():
            counts.class_records[part.split, name] += 1
            if name in shown and sample.is_first:
                counts.class_examples.append((name, place))
        if sample.is_first:
            count_image(counts, sample, outcome)
            label = str(sample.target) if has_labels else ""
            digest = outcome.digest + outcome.partner_digests  # a pair is a duplicate only if all its images are
            written.append(WrittenImage(sample.name, part.split, label, digest, place))
    _count_unwritten(counts, done)
    if plan.profile.old:
        _count_changes(counts, part, done)
    counts.history = len(done.history)
    return counts.trimmed(), written


def _count_record(counts: ConversionCounts, sample: Sample, outcome: Outcome, plan: Plan) -> None:
    counts.widths[outcome.width] += 1
    counts.heights[outcome.height] += 1
    if outcome.nodata:
        counts.nodata.update(outcome.nodata)
    if plan.bins or plan.profile.targets.further:
        counts.target_records.update(plan.counted(sample))
    if outcome.annotations and outcome.annotations.covered_pixels:
        counts.covered_pixels += outcome.annotations.covered_pixels
        counts.covered_records += 1
        counts.covered_in.append(sample.name)
    if outcome.annotations and not sample.is_first:
        cut_away = [each for each in outcome.annotations.dropped if each.reason is Reason.CUT_AWAY]
        counts.annotations[CUT_FROM_COPIES] += len(cut_away)
    if sample.copy == 1 and sample.values:
        counts.augmented_examples.append((hash64(0, "shown", sample.name), sample))


def _count_unwritten(counts: ConversionCounts, done: PartOutcomes) -> None:
    for each in done.left_out:
        counts.left_out[each.detail] += 1
        counts.annotations.update({FOUND: each.annotations, Reason.LEFT_OUT: each.annotations})
    counts.reject_reasons.update(rejected.reason for rejected in done.rejects)
    counts.reject_examples += [(rejected.name, rejected.message) for rejected in done.rejects]
    counts.reject_examples += [(name, f"{each.message} ({each.name})") for name, each in done.dropped]
    lost = sum(rejected.annotations for rejected in done.rejects)
    counts.annotations.update({FOUND: lost, Reason.LOST_IMAGE: lost})


def _count_changes(counts: ConversionCounts, part: Part, done: PartOutcomes) -> None:
    counts.changes.update(change for change, _ in done.changes)
    counts.change_examples += [(change, name) for change, name in done.changes if change != UNCHANGED]
    results: list[PlanItem] = [*part.entries]
    for sample, outcome in zip(part.samples, done.outcomes, strict=True):
        if sample.is_first and (result := sample if outcome else sample.previous):
            results.append(result)
    counts.losses = count_losses(results)


def count_image(counts: ConversionCounts, sample: Sample, outcome: Outcome) -> None:
    counts.images += 1
    counts.bytes_in += sample.file.size
    counts.image_bytes += outcome.stored_bytes
    counts.source_sides[min(outcome.source_width, outcome.source_height)] += 1
    counts.formats[outcome.format] += 1
    if outcome.conversion:
        counts.conversions[outcome.conversion] += 1
    if outcome.lost_location:
        counts.lost_location += 1
    if placed := outcome.annotations:
        counts.annotations.update(
            {FOUND: sample.target.annotations(), WRITTEN: len(placed.box_sides), CLIPPED: placed.clipped}
        )
        counts.annotations.update(dropped.reason for dropped in placed.dropped)
        if outside := placed.overhanging + sum(each.reason is Reason.OFF_THE_PICTURE for each in placed.dropped):
            counts.overhanging += outside
            counts.overhanging_in.append(sample.name)
        counts.box_sides.update(side.bit_length() for side in placed.box_sides)
    for warning in outcome.warnings:
        counts.warnings[warning.finding] += 1
        counts.warning_examples.append((warning, sample.name))


def annotation_counts(converted: ConversionCounts) -> dict[str, int]:
    counts = converted.annotations
    return {name: counts[name] for name in (FOUND, WRITTEN, CLIPPED)} | by_count(+counts) if counts[FOUND] else {}


def convert_parts(
    parts: dict[str, Part], shard: Container | None, job: BuildJob, plan: Plan, writers: Writers
) -> list[Converted]:
    """`parts` are by id. With the container of their one `shard` they go straight into it, unless some are staged."""
    finished = {id: _finished_part(id, job) for id in parts}
    if shard and not any(notes and notes.sizes for notes in finished.values()):
        with contextlib.suppress(MisfitError):  # they wait in parts until the columns are known
            return _into_shard(parts, shard, job, plan, writers.shard)
    converted = []
    for id, part in parts.items():
        if notes := finished[id]:
            done = PartOutcomes.of(notes)
        else:
            notes, done = _stage(part, id, job, plan, writers.frame)
        converted.append(_counted(part, id, notes, done, finished[id] is not None, job, plan))
    return converted


def _into_shard(
    parts: dict[str, Part], shard: Container, job: BuildJob, plan: Plan, write: WriteShard
) -> list[Converted]:
    converted = []

    def records(part: Part, id: str, notes: PartNotes) -> Iterator[bytes]:
        done = PartOutcomes.before(part)
        for made in _noted_records(part, id, notes, done, job, plan):
            yield made.record
        converted.append(_counted(part, id, notes, done, False, job, plan))

    notes = {id: PartNotes() for id in parts}
    direct_shard(
        [NewPart(id, notes[id], records(part, id, notes[id])) for id, part in parts.items()], shard, job, write
    )
    return converted


def _finished_part(id: str, job: BuildJob) -> PartNotes | None:
    job.renew_lease()
    notes = job.staging.finished_part(id)
    if notes and job.source.root.is_remote and _has_unreadable_files(PartOutcomes.of(notes)):
        return None  # a permission change keeps the ETag, so retry unreadable files
    return notes


def _stage(part: Part, id: str, job: BuildJob, plan: Plan, write_frame: WriteFrame) -> tuple[PartNotes, PartOutcomes]:
    done = PartOutcomes.before(part)
    with job.staging.new_part(id, write_frame) as staged:
        for made in _noted_records(part, id, staged.notes, done, job, plan):
            if made.place:
                staged.borrow(made.record, made.place)
            else:
                staged.append(made.record)
    return staged.notes, done


def _noted_records(
    part: Part, id: str, notes: PartNotes, done: PartOutcomes, job: BuildJob, plan: Plan
) -> Iterator[EncodedRecord]:
    """After the last, `notes` say where the records came from, and what they hold."""
    lines, survey = list[bytes](), Survey()
    expected = None if isinstance(job.container, TFRecord) else Expected.of(plan.features, ())
    for run in runs(_records(part, job, plan, done), lambda pair: len(pair[1].record)):
        yield from (made for _, made in run)
        lines += [index_line(sample, made.outcome, made.record) for sample, made in run]
        if expected:
            survey.absorb(Survey.of((made.record for _, made in run), expected, is_built=True))
    job.staging.write_lines(id, notes, lines)
    notes.remarks, notes.survey = to_json(done).decode(), survey.to_json() if expected else None


def _counted(
    part: Part, id: str, notes: PartNotes, done: PartOutcomes, is_reused: bool, job: BuildJob, plan: Plan
) -> Converted:
    counts, written = account_for(part, done, plan)
    counts.excluded = sum(each.reason is Reason.EXCLUDED for each in part.rejects)
    counts.named_now = sum(map(is_listed, part.rejects))
    counts.parts.append(notes.size(part.split, part.place, id)._replace(shard=part.shard))
    if done.rejects or done.dropped or done.history:
        counts.parts_with_rejects.append((part.split, part.place, id))
    if is_reused:
        counts.reused = counts.images
    handled = counts.images + counts.excluded + counts.left_out.total() + rejected_images(counts.reject_reasons)
    if not (part.samples and needs_files(job.options)):  # those were counted as they were divided
        activity.report(activity.Advanced(CONVERTING, handled, is_reused))
    if warning := growth_warning(counts.bytes_in, counts.image_bytes, plan.counts.bytes.total(), job.options):
        activity.report(activity.Warned("growth", warning))
    return counts, written


def _fetch(samples: list[Sample], job: BuildJob, conversion: Conversion) -> Iterator[_Fetched]:
    previous = conversion.plan.profile.old
    if not previous and not conversion.needs_files:
        yield from job.source.read([sample.file for sample in samples], job.options)
        return
    olds = [_reusable(sample, conversion) for sample in samples]
    fresh: Iterator[bytes | EncodedRecord | Rejected]
    if conversion.needs_files:
        fresh = staged_records(samples, job, conversion.plan)
    else:
        fresh = job.source.read([each.file for each, old in zip(samples, olds, strict=True) if not old], job.options)
    with RecordCursor(job.output, previous.container if previous else job.container) as cursor:
        for sample, old in zip(samples, olds, strict=True):
            yield sample.file.fault or (reused_record(old, cursor) if old else next(fresh))


def _reusable(sample: Sample, conversion: Conversion) -> PreviousRecord | None:
    if sample.staged or paged_mask(sample.target, conversion.options):  # whose place is compared with the image's
        return None
    old = old_record(sample, conversion.options, conversion.is_spatial)
    return old if old and conversion.can_reuse(old.outcome) else None


def _has_unreadable_files(done: PartOutcomes) -> bool:
    return any(rejected.reason is Reason.UNREADABLE_FILE for rejected in done.rejects)


def _images(
    sample: Sample, data: _Fetched, job: BuildJob, conversion: Conversion
) -> ConvertedImages | EncodedRecord | Rejected:
    job.renew_lease()
    activity.working_on(job.source.root.path(sample.name))
    if isinstance(data, Rejected | EncodedRecord):
        return data
    try:
        return convert_images(sample, data, conversion)
    except Reject as reject:
        return reject.of(sample.name)


def _encoded(images: ConvertedImages, job: BuildJob, conversion: Conversion) -> EncodedRecord | Rejected:
    if conversion.is_spatial:  # its masks are read and drawn now
        activity.working_on(job.source.root.path(images.loaded.sample.name))
    try:
        return conversion.encode_record(images)
    except Reject as reject:
        return reject.of(images.loaded.sample.name)


def _bytes_held(value: _Fetched | ConvertedImages) -> int:
    """Roughly."""
    if isinstance(value, bytes):
        return len(value)
    if isinstance(value, ConvertedImages):
        return value.outcome.stored_bytes + value.outcome.width * value.outcome.height * value.loaded.image.depth
    return len(value.record) if isinstance(value, ReusedRecord | EncodedRecord) else 0


def _records(part: Part, job: BuildJob, plan: Plan, done: PartOutcomes) -> Iterator[tuple[Sample, EncodedRecord]]:
    """Notes in `done` what becomes of each sample. Small images go through each step in runs."""
    conversion, samples = Conversion(plan, job.options, job.source), part.samples
    fetched = itertools.chain.from_iterable(runs(_fetch(samples, job, conversion), _bytes_held))
    converted = (_images(sample, data, job, conversion) for sample, data in zip(samples, fetched, strict=True))
    for sample, images in zip(samples, itertools.chain.from_iterable(runs(converted, _bytes_held)), strict=True):
        made = _encoded(images, job, conversion) if isinstance(images, ConvertedImages) else images
        if isinstance(made, Rejected):
            _note_reject(done, sample, made)
        else:
            _note_record(done, sample, made, is_update=bool(plan.profile.old))
            yield sample, made


def _note_reject(done: PartOutcomes, sample: Sample, rejected: Rejected) -> None:
    done.outcomes.append(None)
    if not sample.is_first:
        return
    rejected = replace(rejected, name=sample.name, annotations=sample.target.annotations())
    if rejected.reason.is_wanted:
        done.left_out.append(rejected)
    else:
        done.rejects.append(rejected)
    if sample.previous and sample.previous.digest == sample.digest:
        done.history.append(sample.previous.for_history())


def _note_record(done: PartOutcomes, sample: Sample, made: EncodedRecord, is_update: bool) -> None:
    done.outcomes.append(made.outcome)
    if made.outcome.annotations:
        done.dropped += [(sample.name, each) for each in dropped_annotations(made.outcome.annotations, sample)]
    if is_update and sample.is_first:
        done.changes.append((change_of(sample, made.outcome, content_digest(made.stored)), sample.name))


def dropped_annotations(placed: AnnotationOutcome, sample: Sample) -> list[Rejected]:
    """Every copy has the faults of the first, which are listed once."""
    if sample.is_first:
        return [each for each in placed.dropped if not each.reason.is_wanted]
    which = ", ".join(f"{name} {number}" for name, number in sample.variant)
    return [replace(each, name=f"{each.name}, in {which}") for each in placed.dropped if each.reason is Reason.CUT_AWAY]

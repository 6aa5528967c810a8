"""Turns a part's files into its records, or finds that done."""

from collections.abc import Callable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from shardwright.model import activity
from shardwright.model.counts import ConversionCounts
from shardwright.model.encoding import to_json
from shardwright.model.hashing import content_digest
from shardwright.model.outcome import Outcome
from shardwright.model.rejects import Reason, Reject, Rejected, rejected_images
from shardwright.model.sample import Sample
from shardwright.model.scene import Placed
from shardwright.stages.accounting import PartOutcomes, account_for
from shardwright.stages.duplicates import WrittenImage
from shardwright.stages.findings import growth_warning
from shardwright.stages.job import BuildJob
from shardwright.stages.parts import Part
from shardwright.stages.plan import Plan
from shardwright.stages.update.changes import change_of
from shardwright.stages.update.ledger import ledger_line
from shardwright.stages.update.reuse import Kept, OldShards, old_record
from shardwright.writing.staging import WriteFrame

CONVERTING = "Converting"


class Made(Struct, frozen=True, gc=False):
    record: bytes
    outcome: Outcome
    stored: bytes  # the image in it


MakeRecord = Callable[[Sample, bytes | Kept], Made]  # raises Reject


def convert_part(
    part: Part, id: str, job: BuildJob, plan: Plan, make: MakeRecord, write_frame: WriteFrame
) -> tuple[ConversionCounts, list[WrittenImage]]:
    job.renew_lease()
    first_copy = job.options.copy_numbers(part.split)[0]
    notes = job.staging.finished_part(id)
    if notes and job.source.root.is_remote and _has_closed_files(PartOutcomes.of(notes)):
        notes = None  # opening an object to us leaves its stamp as it was
    is_reused = notes is not None
    if notes is None:
        with job.staging.new_part(id, write_frame) as staged:
            notes = staged.notes
            done, lines = PartOutcomes([], [each for each in part.rejects if each.reason is not Reason.EXCLUDED]), []
            done.history += [entry.for_history() for entry in part.entries]
            for sample, made, was_read in _records(part, job, plan, make, done):
                stub = job.staging.stub(made.record, made.stored, made.outcome, sample.file if was_read else None)
                staged.append(made.record, stub)
                lines.append(ledger_line(sample, made.outcome, made.record))
            job.staging.write_lines(id, notes, lines)
            notes.remarks = to_json(done).decode()
    else:
        done = PartOutcomes.of(notes)
    counts, written = account_for(part, done, first_copy, plan)
    counts.excluded = sum(each.reason is Reason.EXCLUDED for each in part.rejects)
    counts.parts.append(notes.size(part.split, part.place, id))
    if done.rejects or done.dropped or done.history:
        counts.parts_with_rejects.append((part.split, part.place, id))
    if is_reused:
        counts.reused = counts.images
    handled = counts.images + counts.excluded + rejected_images(counts.reject_reasons)
    activity.report(activity.Advanced(CONVERTING, handled, is_reused))
    if warning := growth_warning(counts.bytes_in, counts.image_bytes, plan.counts.bytes.total(), job.options):
        activity.report(activity.Warned("growth", warning))
    return counts, written


def _fetch(samples: list[Sample], job: BuildJob, plan: Plan) -> Iterator[bytes | Kept | Rejected]:
    if not plan.survey.old:
        yield from job.source.read([sample.file for sample in samples], job.options)
        return
    olds = [old_record(sample, job.options) for sample in samples]
    fresh = job.source.read([sample.file for sample, old in zip(samples, olds, strict=True) if not old], job.options)
    with OldShards(job.output, plan.survey.old.compression) as shards:
        for sample, old in zip(samples, olds, strict=True):
            yield shards.read(old) or next(job.source.read([sample.file], job.options)) if old else next(fresh)


def _has_closed_files(done: PartOutcomes) -> bool:
    return any(rejected.reason is Reason.UNREADABLE_FILE for rejected in done.rejects)


def _records(
    part: Part, job: BuildJob, plan: Plan, make: MakeRecord, done: PartOutcomes
) -> Iterator[tuple[Sample, Made, bool]]:
    first_copy = job.options.copy_numbers(part.split)[0]
    for sample, data in zip(part.samples, _fetch(part.samples, job, plan), strict=True):
        job.renew_lease()
        try:
            if isinstance(data, Rejected):
                raise Reject(data.reason, data.detail)
            made = make(sample, data)
        except Reject as reject:
            done.outcomes.append(None)
            if sample.copy == first_copy:
                done.rejects.append(replace(reject.of(sample.name), annotations=sample.target.annotations()))
                if sample.previous and sample.previous.digest == sample.digest:
                    done.history.append(sample.previous.for_history())
            continue
        done.outcomes.append(made.outcome)
        if made.outcome.placed:
            done.dropped += [(sample.name, each) for each in _dropped(made.outcome.placed, sample.copy, first_copy)]
        if plan.survey.old and sample.copy == first_copy:
            done.changes.append(
                (change_of(sample, made.outcome, content_digest(made.stored), plan.classes), sample.name)
            )
        yield sample, made, isinstance(data, bytes)


def _dropped(placed: Placed, copy: int, first_copy: int) -> list[Rejected]:
    """Every copy has the faults of the first, which are listed once."""
    if copy == first_copy:
        return placed.dropped
    return [
        replace(each, name=f"{each.name}, in copy {copy}") for each in placed.dropped if each.reason is Reason.CUT_AWAY
    ]

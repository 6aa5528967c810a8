"""--tile and --pages each. A file is decoded once, before the shuffle, and its records wait in a staged part.

Only references to those cross the shuffle, so tiles are mixed like any other records.
"""

import contextlib
import io
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from dataclasses import replace as changed
from itertools import accumulate

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from shardwright.containers.framing import BrokenRecord, read_frames
from shardwright.converting.convert import Conversion, EncodedRecord, OpenSample, convert_sample
from shardwright.converting.expand import variants_of, with_variants
from shardwright.converting.parts import Part
from shardwright.core import activity
from shardwright.core.errors import MissingFileError
from shardwright.core.hashing import hash64, to_json
from shardwright.core.outcome import COPY, PAGE, TILE, Outcome, StagedRecord, Variant
from shardwright.core.rejects import Reason, Reject, Rejected
from shardwright.core.sample import PlanItem, Sample
from shardwright.core.splits import is_training
from shardwright.core.tally import Tally, counter
from shardwright.discovery.job import BuildJob
from shardwright.discovery.plan import Plan, part_bits_for
from shardwright.features.base import Spatial
from shardwright.features.masks import MaskFeature
from shardwright.images.image import Image
from shardwright.storage.remote import concurrently
from shardwright.updating.index import label_print, partner_versions
from shardwright.writing.staging import PartWriter, Staging, WriteFrame

CONVERTING = "Converting"
_PART_BYTES, _PART_FILES = 4_000_000, 256


class _DividedFile(Struct):
    records: list[tuple[Variant, int, Outcome]] = []  # each with its number in the part
    reject: Rejected | None = None


def _staging(job: BuildJob) -> Staging:
    return Staging(job.staging.folder.sub("divided"))


def file_bucket(each: PlanItem, plan: Plan) -> int:
    """One split's files, a few megabytes of them."""
    files = plan.counts.images.total()
    buckets = max(64, plan.counts.bytes.total() // _PART_BYTES, files // _PART_FILES)
    return hash64(hash64(0, "divide", each.name) % buckets, "", each.split if isinstance(each, Sample) else "") >> 1


def records_of(sample: Sample, opened: OpenSample, conversion: Conversion) -> Iterator[tuple[Sample, EncodedRecord]]:
    """Raises Reject, for the whole file."""
    steps, is_first, left_out = conversion.steps, True, "by --empty-tiles"
    for part in variants_of(sample, steps.before, opened.first.image.sizes):
        activity.working_on(conversion.source.root.path(sample.name))
        if _is_left_out(replace(sample, variant=part, is_first=False), opened, conversion):
            continue
        try:
            for variant in variants_of(replace(sample, variant=part), steps.after):
                own = replace(sample, variant=variant, is_first=is_first)
                yield own, convert_sample(own, opened, conversion)
                is_first = False
        except Reject as reject:
            if not reject.reason.is_wanted:
                raise
            left_out = reject.detail
    if is_first:
        raise Reject(Reason.LEFT_OUT, left_out)


def _is_left_out(tile: Sample, opened: OpenSample, conversion: Conversion) -> bool:
    """By --empty-tiles. The background and "ignore" are no objects."""
    options = conversion.options
    if (
        not is_training(tile.split)
        or hash64(options.seed, "empty tile", tile.variant_name) < options.empty_tiles * 2**64
    ):
        return False
    image = opened.first.image
    context = conversion.context(tile, Image(orientation=image.orientation), image.sizes[tile.number_in(PAGE)])
    context.shared = opened.shared
    for target in conversion.plan.features.targets:
        if isinstance(target, Spatial):
            ids = target.stored_classes(target.encode(tile.values.get(target.source), context))[0]
            if any(ids) if isinstance(target, MaskFeature) else ids:
                return False
    return True


def divide_part(part: Part, id: str, job: BuildJob, plan: Plan, write_frame: WriteFrame) -> Iterator[PlanItem]:
    """A sample for each record."""
    job.renew_lease()
    yield from part.rejects
    yield from part.entries
    fresh = []
    for sample in part.samples:
        yield from with_variants(sample, variants) if (variants := _old_variants(sample, plan)) else ()
        fresh += [] if variants else [sample]
    notes = _staging(job).finished_part(id) if fresh else None
    if notes and job.source.is_remote and Reason.UNREADABLE_FILE in notes.remarks:
        notes = None  # a permission change keeps the ETag, so retry unreadable files
    is_reused = notes is not None
    if fresh and not notes:
        with _staging(job).new_part(id, write_frame) as staged:
            notes = staged.notes
            notes.remarks = to_json(list(_divided_files(fresh, staged, job, plan))).decode()
    if notes:
        offsets = list(accumulate(notes.sizes, initial=0))
        for sample, file in zip(fresh, msgspec.convert(json.loads(notes.remarks), list[_DividedFile]), strict=True):
            yield from _references(sample, file, id, offsets)
    activity.report(activity.Advanced(CONVERTING, len(part.samples), is_reused))


def _old_variants(sample: Sample, plan: Plan) -> list[Variant]:
    """Those of an image that an update leaves as it is. A mask would be decoded again for each of them."""
    old = sample.previous
    if not old or not old.records or any(isinstance(each, MaskFeature) for each in plan.features.values()):
        return []
    before = old.name, old.split, old.digest, old.label, old.records[0].outcome.partner_versions
    if before != (sample.name, sample.split, sample.digest, label_print(sample), partner_versions(sample)):
        return []
    variants = {record.variant for record in old.records}
    return sorted(variants, key=lambda variant: [dict(variant).get(name, 0) for name in (PAGE, TILE, COPY)])


def _divided_files(samples: Sequence[Sample], staged: PartWriter, job: BuildJob, plan: Plan) -> Iterator[_DividedFile]:
    conversion = Conversion(plan, job.options, job.source)
    are_streamed = [conversion.steps.is_streamed(sample.file) for sample in samples]
    small = [sample.file for sample, is_streamed in zip(samples, are_streamed, strict=True) if not is_streamed]
    fetched = job.source.read(small, job.options)
    for sample, is_streamed in zip(samples, are_streamed, strict=True):
        data, records = None if is_streamed else next(fetched), []
        try:
            if isinstance(data, Rejected):
                raise Reject(data.reason, data.detail)
            with conversion.opened(sample, data) as opened:
                for own, made in records_of(sample, opened, conversion):
                    job.renew_lease()
                    records.append((own.variant, len(staged.notes.sizes), made.outcome))
                    staged.append(made.record)
                records[0] = *records[0][:2], replace(records[0][2], warnings=conversion.finish(sample, opened))
        except Reject as reject:
            yield _DividedFile(reject=reject.of(sample.name))
        else:
            yield _DividedFile(records)


def _references(sample: Sample, file: _DividedFile, id: str, offsets: Sequence[int]) -> Iterator[Sample]:
    if file.reject:
        yield replace(sample, file=replace(sample.file, fault=file.reject))
        return
    label, labels, first = label_print(sample), sample.target.label_count(), ""
    variants = with_variants(sample, (variant for variant, _, _ in file.records))
    for own, (_, number, outcome) in zip(variants, file.records, strict=True):
        staged = StagedRecord(id, offsets[number], offsets[number + 1] - offsets[number], outcome, label, labels)
        first = first or own.variant_name
        # An aerial image has thousands of objects, which need not travel with each of its tiles.
        yield replace(
            own, staged=staged, values={} if outcome.annotations and own.variant_name != first else own.values
        )


def staged_records(references: Sequence[StagedRecord], job: BuildJob) -> Iterator[bytes]:
    staging = _staging(job)

    def read(staged: StagedRecord) -> bytes:
        with contextlib.suppress(BrokenRecord, MissingFileError):
            frame = staging.folder.read_range(f"parts/{staged.part}", staged.offset, staged.length)[0]
            for record in read_frames(io.BytesIO(frame), staged.length):
                return record
        staging.forget(staged.part)
        raise staging.lost(staged.part)

    yield from concurrently(read, references) if staging.folder.is_remote else map(read, references)


@dataclass
class DividedSizes(Tally):
    records: Counter[str] = counter()  # by split
    bytes: Counter[str] = counter()

    @classmethod
    def of(cls, planned: Iterable[PlanItem]) -> "DividedSizes":
        sizes = cls()
        for each in planned:
            if isinstance(each, Sample):
                old = each.previous.records[0].outcome.stored_bytes if each.previous and each.previous.records else 0
                sizes.records[each.split] += 1
                sizes.bytes[each.split] += each.staged.length if each.staged else old
        return sizes


def with_parts_for(plan: Plan, sizes: DividedSizes) -> Plan:
    """The listing could not tell how many records there would be."""
    bits = {split: part_bits_for(records, sizes.bytes[split] / records) for split, records in sizes.records.items()}
    return changed(plan, part_bits=plan.part_bits | bits)

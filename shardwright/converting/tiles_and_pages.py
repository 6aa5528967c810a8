"""--tile, --pages each and --each-row. A file is decoded once, before the shuffle, and its records wait in a part.

Only references to those cross the shuffle, so tiles are mixed like any other records. They are then copied once more,
into their shards.
"""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from dataclasses import replace as changed
from itertools import accumulate
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from shardwright.containers.framing import BrokenRecord
from shardwright.converting.convert import Conversion, EncodedRecord
from shardwright.converting.expand import PageInHand, variants_of, with_variants
from shardwright.converting.opening import OpenPage, OpenSample
from shardwright.converting.parts import Part
from shardwright.converting.steps import is_kept_if_empty, shows_an_object
from shardwright.converting.table_rows import records_of_rows
from shardwright.core import activity
from shardwright.core.errors import MissingFileError
from shardwright.core.hashing import hash64, to_json
from shardwright.core.outcome import COPY, PAGE, ROW, TILE, Outcome, StagedRecord, Variant
from shardwright.core.rejects import Reason, Reject, Rejected
from shardwright.core.sample import PlanItem, Sample
from shardwright.core.tally import Tally, counter
from shardwright.discovery.job import BuildJob
from shardwright.discovery.plan import Plan, part_bits_for
from shardwright.features.schema import IMAGE
from shardwright.images.image import Image
from shardwright.updating.index import label_print, partner_versions
from shardwright.writing.borrowed import Borrowed, read_borrowed
from shardwright.writing.staging import PartNotes, PartWriter, Staging, WriteFrame

CONVERTING = "Converting"
_FOLDER = "divided"  # in the staging folder
_PART_BYTES, _PART_FILES = 4_000_000, 256


class _DividedRecord(NamedTuple):
    variant: Variant
    number: int  # in the part
    outcome: Outcome


class _DividedFile(Struct):
    records: list[_DividedRecord] = []
    reject: Rejected | None = None


def _staging(job: BuildJob) -> Staging:
    return Staging(job.staging.folder.sub(_FOLDER))


def file_bucket(each: PlanItem, plan: Plan) -> int:
    """One split's files, a few megabytes of them."""
    files = plan.counts.images.total()
    buckets = max(64, plan.counts.bytes.total() // _PART_BYTES, files // _PART_FILES)
    return hash64(hash64(0, "divide", each.name) % buckets, "", each.split if isinstance(each, Sample) else "") >> 1


def records_of(sample: Sample, opened: OpenSample, conversion: Conversion) -> Iterator[tuple[Sample, EncodedRecord]]:
    """In one pass over its pages. Raises Reject, for the whole file."""
    is_first, left_out = True, "by --empty-tiles"
    for page, variants in _tiles(sample, opened, conversion):
        try:
            for variant in variants:
                own = replace(sample, variant=variant, is_first=is_first)
                yield own, conversion.encode_record(conversion.of_page(own, page))
                is_first = False
        except Reject as reject:
            if not reject.reason.is_wanted:
                raise
            left_out = reject.detail
    if is_first:
        raise Reject(Reason.LEFT_OUT, left_out)


def _tiles(sample: Sample, opened: OpenSample, conversion: Conversion) -> Iterator[tuple[OpenPage, Iterator[Variant]]]:
    """Each tile or whole page that is wanted, with the variants of its copies."""
    for page in opened.limited_pages():
        in_hand = PageInHand(page.first.number, conversion.load.trimmed(page.first.size))
        for variant in variants_of(sample, conversion.before_resize, in_hand):
            activity.working_on(conversion.source.root.path(sample.name))
            tile = replace(sample, variant=variant, is_first=False)
            if not _is_left_out(tile, page, conversion):
                yield page, variants_of(tile, conversion.after_resize, in_hand)


def _is_left_out(tile: Sample, page: OpenPage, conversion: Conversion) -> bool:
    """By --empty-tiles."""
    if is_kept_if_empty(tile, conversion.options):
        return False
    loaded = conversion.placed(tile, {IMAGE: Image(orientation=page.first.orientation)}, page.first.size)
    return not shows_an_object(replace(loaded, shared=page.shared), conversion.plan.features, conversion.options)


def divide_part(part: Part, id: str, job: BuildJob, plan: Plan, write_frame: WriteFrame) -> Iterator[PlanItem]:
    """A sample for each record."""
    job.renew_lease()
    yield from part.rejects
    yield from part.entries
    conversion, fresh = Conversion(plan, job.options, job.source), []
    for sample in part.samples:
        if variants := _old_variants(sample, conversion):
            yield from with_variants(sample, variants)
        else:
            fresh.append(sample)
    notes = _finished_part(id, job) if fresh else None
    is_reused = notes is not None
    if fresh and not notes:
        with _staging(job).new_part(id, write_frame) as staged:
            notes = staged.notes
            notes.remarks = to_json(list(_divided_files(fresh, staged, job, conversion))).decode()
    if notes:
        offsets = list(accumulate(notes.sizes, initial=0))
        for sample, file in zip(fresh, msgspec.convert(json.loads(notes.remarks), list[_DividedFile]), strict=True):
            yield from _references(sample, file, id, offsets)
    activity.report(activity.Advanced(CONVERTING, len(part.samples), is_reused))


def _finished_part(id: str, job: BuildJob) -> PartNotes | None:
    notes = _staging(job).finished_part(id)
    if notes and job.source.is_remote and Reason.UNREADABLE_FILE in notes.remarks:
        return None  # a permission change keeps the ETag, so retry unreadable files
    return notes


def _old_variants(sample: Sample, conversion: Conversion) -> list[Variant]:
    """Those of an image that an update leaves as it is."""
    old = sample.previous
    if not old or not old.records or not conversion.can_reuse(old.records[0].outcome):
        return []
    if any(target.is_per_pixel for target in conversion.plan.features.targets):
        return []  # its mask would be decoded again for each tile
    before = old.name, old.split, old.digest, old.label, old.records[0].outcome.partner_versions
    if before != (sample.name, sample.split, sample.digest, label_print(sample), partner_versions(sample)):
        return []
    variants = {record.variant for record in old.records}
    return sorted(variants, key=lambda variant: [dict(variant).get(name, 0) for name in (PAGE, TILE, COPY, ROW)])


def _divided_files(
    samples: Sequence[Sample], staged: PartWriter, job: BuildJob, conversion: Conversion
) -> Iterator[_DividedFile]:
    are_streamed = [conversion.opener.first.is_streamed(sample.file) for sample in samples]
    small = [sample.file for sample, is_streamed in zip(samples, are_streamed, strict=True) if not is_streamed]
    fetched = job.source.read(small, job.options)
    for sample, is_streamed in zip(samples, are_streamed, strict=True):
        data = None if is_streamed else next(fetched)
        try:
            if isinstance(data, Rejected):
                raise Reject(data.reason, data.detail)
            file = _DividedFile(_stage_file(sample, data, staged, job, conversion))
        except Reject as reject:
            file = _DividedFile(reject=reject.of(sample.name))
        yield file


def _stage_file(
    sample: Sample, data: bytes | None, staged: PartWriter, job: BuildJob, conversion: Conversion
) -> list[_DividedRecord]:
    """The first record has the file's warnings. Raises Reject."""

    def stage(own: Sample, made: EncodedRecord) -> _DividedRecord:
        job.renew_lease()
        record = _DividedRecord(own.variant, len(staged.notes.sizes), made.outcome)
        staged.append(made.record)
        return record

    if conversion.options.each_row:
        return [stage(*each) for each in records_of_rows(sample, data, conversion)]
    with conversion.opener.opened(sample, data) as opened:
        records = [stage(*each) for each in records_of(sample, opened, conversion)]
        records[0] = records[0]._replace(outcome=replace(records[0].outcome, warnings=opened.finish()))
    return records


def _references(sample: Sample, file: _DividedFile, id: str, offsets: Sequence[int]) -> Iterator[Sample]:
    if file.reject:
        yield replace(sample, file=replace(sample.file, fault=file.reject))
        return
    label, labels, first = label_print(sample), sample.label_count(), ""
    variants = with_variants(sample, (record.variant for record in file.records))
    for own, (_, number, outcome) in zip(variants, file.records, strict=True):
        staged = StagedRecord(id, offsets[number], offsets[number + 1] - offsets[number], outcome, label, labels)
        first = first or own.variant_name
        # An aerial image has thousands of objects, which need not travel with each of its tiles.
        needs_values = not outcome.annotations or own.variant_name == first
        yield replace(own, staged=staged, values=own.values if needs_values else {})


def staged_records(samples: Sequence[Sample], job: BuildJob, plan: Plan) -> Iterator[EncodedRecord]:
    """Those of the samples that have one. They were made before the records were numbered, and get their ids now."""
    id_key = plan.features.key_of(IMAGE, "source_id")
    wanted = [(each.staged, each.record_id) for each in samples if each.staged]
    places = [Borrowed(f"{_FOLDER}/parts/{at.part}", at.offset, at.length, id_key, str(id)) for at, id in wanted]
    records = read_borrowed(job.staging.folder, places)
    for (staged, _), place in zip(wanted, places, strict=True):
        try:
            record = next(records)
        except (BrokenRecord, MissingFileError):
            _staging(job).forget(staged.part)
            raise _staging(job).lost(staged.part) from None
        yield EncodedRecord(record, staged.outcome, b"", place)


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

"""--update: finds each image in the old dataset, by content and then by name, and reuses its records."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from shardwright.containers.base import Position, RecordCursor
from shardwright.containers.framing import BrokenRecord
from shardwright.core.errors import MissingFileError
from shardwright.core.filenames import without_extension
from shardwright.core.hashing import hash64
from shardwright.core.outcome import Outcome, PreviousEntry, PreviousRecord, Status
from shardwright.core.rejects import Reason, Rejected
from shardwright.core.sample import PlanItem, Sample
from shardwright.core.splits import held_out_order
from shardwright.core.text import name_bytes
from shardwright.discovery.exclude_file import REMEMBERED, Exclusions
from shardwright.discovery.inputs import Inputs
from shardwright.discovery.profile import InputProfile
from shardwright.features.labels import label_texts
from shardwright.options.images import ImageOptions
from shardwright.updating.index import label_print, partner_versions, text_print, version_of

_PREFERRED = (Status.WRITTEN, Status.EXCLUDED, Status.ABSENT)
ADDED, CHANGED, RELABELLED, REMOVED, UNCHANGED = "added", "changed", "relabelled", "removed", "unchanged"
RENAMED, MOVED = "renamed", "moved to another split"


def _stem(each: PlanItem) -> str:
    """What is left of its name when it is saved in another format: as a.png, or as a.bmp.png."""
    return without_extension(without_extension(each.name_now if isinstance(each, PreviousEntry) else each.name))


def name_bucket(each: PlanItem, buckets: int) -> int:
    return hash64(0, "update", _stem(each)) % buckets


def reuse_digests(values: Iterable[PlanItem], profile: InputProfile | None) -> Iterator[PlanItem]:
    """A file with the name, size and times that the dataset knows need not be read for its digest."""
    if not profile:
        return  # the dataset is up to date
    pieces, samples = [], []
    for each in values:
        if isinstance(each, PreviousEntry):
            pieces.append(each)
        elif isinstance(each, Sample) and profile.old:
            samples.append(each)
        else:
            yield each
    entries = _with_all_records(pieces)
    digests = defaultdict[tuple[str, str], set[str]](set)
    for entry in entries:
        digests[entry.name_now, entry.version].add(entry.digest)
    for sample in samples:
        known = digests.get((sample.name, version_of(sample.file)), ())
        yield replace(sample, digest=min(known)) if len(known) == 1 else sample
    yield from entries


def _with_all_records(pieces: list[PreviousEntry]) -> list[PreviousEntry]:
    """The augmented copies of one image come from different shards. Rows of different files can share a name."""
    entries, seen = dict[object, PreviousEntry](), Counter[object]()
    for piece in sorted(pieces, key=repr):
        image = piece.name, piece.split, piece.status, piece.version and piece.digest
        if piece.records:
            seen[image, piece.records[0].variant] += 1
        key = image, piece.records and seen[image, piece.records[0].variant]
        entries[key] = replace(first, records=first.records + piece.records) if (first := entries.get(key)) else piece
    return [_with_first_id(entry) if len(entry.records) > 1 else entry for entry in entries.values()]


def _with_first_id(entry: PreviousEntry) -> PreviousEntry:
    return replace(entry, record_id=min(entry.records, key=lambda record: record.variant).outcome.record_id)


def _entry_order(entry: PreviousEntry) -> tuple[object, ...]:
    return _PREFERRED.index(entry.status), held_out_order(entry.split), entry.name, entry.digest


def pair_by_content(samples: list[Sample], entries: list[PreviousEntry]) -> tuple[list[Sample], list[PreviousEntry]]:
    """All have one digest. Returns the samples, and the entries that no file is left for."""
    if not entries:
        return samples, []
    left, named = dict(enumerate(sorted(entries, key=_entry_order))), defaultdict[str, list[int]](list)
    original = min(left.values(), key=lambda entry: entry.status is Status.EXCLUDED)
    for number, entry in left.items():
        if entry.status is not Status.ABSENT:
            named[entry.name_now].append(number)
    paired, renamed = [], []
    for sample in sorted(samples, key=lambda sample: (sample.name, sample.file.place)):
        if named[sample.name]:
            paired.append(replace(sample, previous=left.pop(named[sample.name].pop(0))))
        else:
            renamed.append(sample)
    unclaimed = iter(left.values())
    for sample in renamed:
        # A further copy goes where its original is.
        entry = next(unclaimed, None) or original.for_copy(sample.name)
        paired.append(replace(sample, previous=entry))
    return paired, list(unclaimed)


def pair_by_name(values: Iterable[PlanItem], inputs: Inputs) -> Iterator[PlanItem]:
    """A file with unknown content under a name whose content is gone is that image, edited or saved in another format.

    What was excluded stays so, unless --exclude clears that.
    """
    by_stem = defaultdict[str, list[PlanItem]](list)
    for each in values:
        by_stem[_stem(each)].append(each)
    remembers = not Exclusions(inputs).clears
    for same in by_stem.values():
        entries = sorted((each for each in same if isinstance(each, PreviousEntry)), key=_entry_order)
        excluded = {entry.name_now for entry in entries if remembers and entry.status is Status.EXCLUDED}
        for each in (each for each in same if isinstance(each, Rejected)):
            yield Rejected(each.name, Reason.EXCLUDED, REMEMBERED) if each.name in excluded else each
        samples, left = _pair_namesakes([each for each in same if isinstance(each, Sample)], entries)
        for sample in samples:
            is_excluded = remembers and sample.previous and sample.previous.status is Status.EXCLUDED
            yield replace(sample, is_excluded=True) if is_excluded else sample
        yield from left


def _pair_namesakes(samples: list[Sample], entries: list[PreviousEntry]) -> tuple[list[Sample], list[PreviousEntry]]:
    """Their names differ at most in the extension. Returns the samples, and the entries for the history."""
    paired = [sample for sample in samples if sample.previous]
    unknown = sorted(
        (sample for sample in samples if not sample.previous), key=lambda each: (each.name, each.file.place)
    )
    left, edited = list(entries), []
    for fits in (_has_its_name, _is_its_other_format, _had_its_name, _was_its_other_format) if unknown else ():
        waiting, unknown = unknown, []
        for sample in waiting:
            if not (entry := next((e for e in left if fits(e, sample) and _may_be_edited(e, sample)), None)):
                unknown.append(sample)
                continue
            left.remove(entry)
            paired.append(replace(sample, previous=entry))
            if entry.version and entry.digest:
                edited.append(entry.for_history())  # its old content may come back under any name
    return [*paired, *(_beside_its_original(sample, paired) for sample in unknown)], [*edited, *left]


def _has_its_name(entry: PreviousEntry, sample: Sample) -> bool:
    return entry.status is not Status.ABSENT and entry.name_now == sample.name


def _had_its_name(entry: PreviousEntry, sample: Sample) -> bool:
    return entry.name_now == sample.name


def _is_its_other_format(entry: PreviousEntry, sample: Sample) -> bool:
    return entry.status is not Status.ABSENT and _was_its_other_format(entry, sample)


def _was_its_other_format(entry: PreviousEntry, sample: Sample) -> bool:
    """An entry without a digest is only a name that --exclude gave."""
    return bool(entry.digest)


def _beside_its_original(sample: Sample, paired: list[Sample]) -> Sample:
    """It may have been saved in another format while the first file was kept."""
    others = (each.previous for each in paired if each.name != sample.name)
    originals = [entry for entry in others if entry and entry.digest and _may_be_edited(entry, sample)]
    return replace(sample, previous=min(originals, key=_entry_order).for_copy(sample.name)) if originals else sample


def _may_be_edited(entry: PreviousEntry, sample: Sample) -> bool:
    """New content in another group is another image."""
    return entry.group == sample.group or not (entry.group and sample.group)


class ReusedRecord(NamedTuple):
    record: bytes
    outcome: Outcome


def old_record(sample: Sample, options: ImageOptions, is_spatial: bool) -> PreviousRecord | None:
    previous = sample.previous
    if not previous or previous.digest != sample.digest:
        return None
    if sample.copy and is_spatial and previous.name != sample.name:
        return None  # its name seeded its moves, which the annotations could not follow under the new one
    record = next((record for record in previous.records if record.variant == sample.variant), None)
    if not record or record.outcome.partner_versions != partner_versions(sample):
        return None
    pixels = record.outcome.source_width * record.outcome.source_height
    if options.tile or options.pages == "each":  # the limits are then not those of the whole file
        return record
    return record if pixels <= options.max_pixels and sample.file.size <= options.max_file_size else None


def reused_record(old: PreviousRecord, cursor: RecordCursor) -> ReusedRecord | None:
    """None if it is lost or damaged."""
    try:
        return ReusedRecord(cursor.read(old.shard, Position(old.number, old.offset)), old.outcome)
    except (BrokenRecord, MissingFileError):
        return None


def change_of(sample: Sample, outcome: Outcome, stored_digest: str) -> str:
    """The weightiest, where there are several."""
    if not (previous := sample.previous) or previous.status is not Status.WRITTEN:
        return ADDED
    if previous.digest not in (outcome.digest, None if previous.version else stored_digest):
        return CHANGED
    if previous.records and previous.records[0].outcome.partner_digests != outcome.partner_digests:
        return CHANGED
    texts = () if previous.version else map(name_bytes, label_texts(sample.target))
    if previous.label != (label_print(sample) if previous.version else text_print(texts)):
        return RELABELLED
    if sample.split != previous.split:
        return MOVED
    return UNCHANGED if sample.name == previous.name else RENAMED


def change_counts(changes: Counter[str], images_before: int) -> dict[str, int]:
    """An old image that is now rejected or excluded counts as removed."""
    removed = images_before - (changes.total() - changes[ADDED])
    counts = {name: changes[name] for name in (ADDED, CHANGED, RELABELLED)} | {REMOVED: removed}
    return (
        counts | {name: changes[name] for name in (RENAMED, MOVED) if changes[name]} | {UNCHANGED: changes[UNCHANGED]}
    )

"""Finds each image in the dataset that is being updated: by its content first, and by its name only after that."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from shardwright.model.hashing import hash64
from shardwright.model.names import held_out_order
from shardwright.model.outcome import PreviousEntry, Status
from shardwright.model.rejects import Reason, Rejected
from shardwright.model.sample import Planned, Sample
from shardwright.stages.inputs import Inputs
from shardwright.stages.survey import Survey
from shardwright.stages.update.ledger import version_of

_PREFERRED = (Status.WRITTEN, Status.EXCLUDED, Status.ABSENT)


def name_bucket(each: Planned, buckets: int) -> int:
    return hash64(0, "update", each.name) % buckets


def reuse_digests(values: Iterable[Planned], survey: Survey | None) -> Iterator[Planned]:
    """A file with the name, size and times that the dataset knows need not be read for its digest."""
    if not survey:
        return  # the dataset is up to date
    pieces, samples = [], []
    for each in values:
        if isinstance(each, PreviousEntry):
            pieces.append(each)
        elif isinstance(each, Sample) and survey.old:
            samples.append(each)
        else:
            yield each
    entries = _with_all_records(pieces)
    digests = defaultdict[tuple[str, str], set[str]](set)
    for entry in entries:
        digests[entry.name, entry.version].add(entry.digest)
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
            seen[image, piece.records[0].copy] += 1
        key = image, piece.records and seen[image, piece.records[0].copy]
        entries[key] = replace(first, records=first.records + piece.records) if (first := entries.get(key)) else piece
    return list(entries.values())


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
            named[entry.name].append(number)
    paired, renamed = [], []
    for sample in sorted(samples, key=lambda sample: (sample.name, sample.file.place)):
        if named[sample.name]:
            paired.append(replace(sample, previous=left.pop(named[sample.name].pop(0))))
        else:
            renamed.append(sample)
    unclaimed = iter(left.values())
    for sample in renamed:
        # A further copy goes where its original is.
        entry = next(unclaimed, None) or replace(original.for_history(), name=sample.name, version="")
        paired.append(replace(sample, previous=entry))
    return paired, list(unclaimed)


def pair_by_name(values: Iterable[Planned], inputs: Inputs) -> Iterator[Planned]:
    """A file with unknown content under a name whose content is gone is that image, edited.

    Without --exclude, what was excluded stays so.
    """
    entries, others = defaultdict[str, list[PreviousEntry]](list), list[Sample | Rejected]()
    for each in values:
        (entries[each.name] if isinstance(each, PreviousEntry) else others).append(each)  # type: ignore[arg-type]
    remembers = not inputs.options.exclude
    for named in entries.values():
        named.sort(key=_entry_order)
    for each in sorted(others, key=lambda each: repr(each) if each.name in entries else ""):
        named = entries.get(each.name, [])
        if isinstance(each, Rejected):
            is_excluded = remembers and any(entry.status is Status.EXCLUDED for entry in named)
            yield Rejected(each.name, Reason.EXCLUDED) if is_excluded else each
            continue
        if not each.previous and (entry := next((e for e in named if _may_be_edited(e, each)), None)):
            named.remove(entry)
            each = replace(each, previous=entry)
            if entry.version and entry.digest:
                yield entry.for_history()  # its old content may come back under any name
        is_excluded = remembers and bool(each.previous and each.previous.status is Status.EXCLUDED)
        yield replace(each, is_excluded=True) if is_excluded else each
    yield from (entry for named in entries.values() for entry in named)


def _may_be_edited(entry: PreviousEntry, sample: Sample) -> bool:
    """New content in another group is another image."""
    return entry.group == sample.group or not (entry.group and sample.group)

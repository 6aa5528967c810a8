"""Finds each image in the old dataset: by its name, and else by its content, as when it moved to another class."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from shardwright.model.hashing import content_digest, hash64
from shardwright.model.outcome import Earlier
from shardwright.model.sample import Planned, Sample
from shardwright.stages.inputs import Inputs
from shardwright.stages.survey import Survey
from shardwright.stages.update.ledger import version_of


class Unpaired(Struct, frozen=True, gc=False):
    """A new name, or an old one that is gone."""

    key: str
    image: Sample | Earlier


def old_name_bucket(each: Planned | Earlier, buckets: int) -> int:
    return hash64(0, "update", each.name) % buckets


def content_bucket(each: Planned | Unpaired, buckets: int) -> int:
    return hash64(0, "update", each.key if isinstance(each, Unpaired) else each.name) % buckets


def pair_by_name(
    values: Iterable[Planned | Earlier], survey: Survey | None, inputs: Inputs
) -> Iterator[Planned | Unpaired]:
    if not survey:
        return  # the dataset is up to date
    pieces, samples = defaultdict(list), []
    for each in values:
        if isinstance(each, Earlier):
            pieces[each.name].append(each)
        elif isinstance(each, Sample) and survey.old:
            samples.append(each)
        else:
            yield each
    olds, doubtful = {name: _whole(each) for name, each in pieces.items()}, []
    by_content = bool(survey.old and survey.old.knows_contents)
    for sample in samples:
        earlier = olds.pop(sample.name, None)
        if earlier and (not earlier.version or earlier.version == version_of(sample.file)):
            yield replace(sample, earlier=replace(earlier, is_unchanged=bool(earlier.version)))
        elif earlier or by_content:
            doubtful.append(replace(sample, earlier=earlier))
        else:
            yield Unpaired(_bare_name(sample.name), sample)
    # A file that was only copied or touched has another stamp, and the same bytes.
    for sample, data in zip(doubtful, inputs.source.read([s.file for s in doubtful], inputs.options), strict=True):
        digest = content_digest(data) if isinstance(data, bytes) else ""
        if sample.earlier:
            yield replace(sample, earlier=replace(sample.earlier, is_unchanged=digest == sample.earlier.digest))
        else:
            yield Unpaired(digest, sample) if digest else sample
    for name, earlier in olds.items():
        yield Unpaired(earlier.digest or earlier.stored_digests[0] if by_content else _bare_name(name), earlier)


def _whole(pieces: list[Earlier]) -> Earlier:
    pieces.sort(key=lambda piece: (not piece.version, piece.split, [record.copy for record in piece.records]))
    records = tuple(record for piece in pieces for record in piece.records)
    return replace(
        pieces[0], records=records, stored_digests=tuple(sorted(d for p in pieces for d in p.stored_digests))
    )


def _bare_name(name: str) -> str:
    return name.rpartition("/")[2]


def pair_by_content(values: Iterable[Planned | Unpaired]) -> Iterator[Planned | Earlier]:
    """An Earlier that comes out was removed."""
    new, gone = defaultdict(list), defaultdict(list)
    for each in values:
        if not isinstance(each, Unpaired):
            yield each
        elif isinstance(each.image, Sample):
            new[each.key].append(each.image)
        else:
            gone[each.key].append(each.image)
    for key in new.keys() | gone.keys():
        samples, olds = sorted(new[key], key=lambda each: each.name), sorted(gone[key], key=lambda each: each.name)
        for sample, earlier in zip(samples, olds, strict=False):
            yield replace(sample, earlier=replace(earlier, is_unchanged=earlier.digest == key))
        yield from samples[len(olds) :]
        yield from olds[len(samples) :]


def without_removed(values: Iterable[Planned | Earlier]) -> Iterator[Planned]:
    return (each for each in values if not isinstance(each, Earlier))

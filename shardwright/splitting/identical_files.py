"""Finds identical files before the splits are cut, and reads as little as it can for that.

Only files of one size can be identical. Those are told apart by the listing's checksum or by a few bytes from their
middle, and only the files that still agree are read whole.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from shardwright.core.filenames import is_volume_or_video
from shardwright.core.hashing import content_digest, hash64
from shardwright.core.outcome import PreviousEntry
from shardwright.core.sample import PlanItem, Sample
from shardwright.core.split_round import bucket_count
from shardwright.discovery.inputs import Inputs
from shardwright.discovery.profile import InputProfile
from shardwright.images.sniff import image_format
from shardwright.sources.streaming import is_streamed_from, streamed_digest
from shardwright.splitting.duplicates import without_duplicates
from shardwright.splitting.file_sizes import SizeFilter
from shardwright.updating.pairing import pair_by_content


class Candidate(Struct, frozen=True, gc=False):
    key: int  # equal for identical files, and seldom for others
    image: Sample | PreviousEntry


def with_digests(samples: Sequence[Sample], inputs: Inputs) -> Iterator[Sample]:
    """A file that is no image gets none: a thousand copies of one error page are broken files, not duplicates."""
    samples = [_with_streamed_digest(sample, inputs) for sample in samples]
    files = inputs.source.read([sample.file for sample in samples if not sample.digest], inputs.options)
    for sample in samples:
        data = None if sample.digest else next(files)
        yield replace(sample, digest=content_digest(data)) if isinstance(data, bytes) and image_format(data) else sample


def _with_streamed_digest(sample: Sample, inputs: Inputs) -> Sample:
    if sample.digest or not is_streamed_from(inputs.source, sample.file):
        return sample
    return replace(sample, digest=streamed_digest(sample.file, inputs.source.root))


def find_candidates(
    planned: Iterable[PlanItem], sizes: SizeFilter, profile: InputProfile, inputs: Inputs
) -> tuple[list[Candidate], list[PlanItem]]:
    """And those that nothing can be identical to. An update needs each file's digest, to find it in the dataset."""
    samples, candidates, others = list[Sample](), list[Candidate](), list[PlanItem]()
    is_repeated, largest = sizes.repeated.has, inputs.options.max_file_size
    for each in planned:
        if isinstance(each, Sample) and (
            profile.old or (is_repeated(size := each.file.size) and (size <= largest or is_volume_or_video(each.name)))
        ):
            samples.append(each)
        elif isinstance(each, PreviousEntry) and each.digest:
            candidates.append(Candidate(hash64(0, "content", each.digest), each))
        else:
            others.append(each)
    if not profile.old:
        return candidates + _with_checksums(samples, sizes, inputs), others
    for sample in with_digests(samples, inputs) if samples else ():
        if sample.digest:
            candidates.append(Candidate(hash64(0, "content", sample.digest), sample))
        else:
            others.append(sample)
    return candidates, others


def _with_checksums(samples: list[Sample], sizes: SizeFilter, inputs: Inputs) -> list[Candidate]:
    listed, unlisted = list[Sample](), samples
    if sizes.by_etag.bits:
        listed = [each for each in samples if sizes.by_etag.has(each.file.size)]
        unlisted = [each for each in samples if not sizes.by_etag.has(each.file.size)]
    checksums: list[object] = [*inputs.source.etags([sample.file for sample in listed])]
    if unlisted:
        checksums += inputs.source.checksums([sample.file for sample in unlisted], inputs.options)
    pairs = zip(listed + unlisted, checksums, strict=True)
    return [Candidate(hash64(each.file.size, "content", str(checksum)), each) for each, checksum in pairs]


def by_content(candidates: Iterable[Candidate], profile: InputProfile) -> list[tuple[int, Candidate]]:
    buckets = 4 * bucket_count(profile.seen.images)
    return [(each.key % buckets, each) for each in candidates]


def match_content(candidates: Iterable[Candidate], inputs: Inputs) -> Iterator[PlanItem]:
    """Pairs files with the dataset's entries of the same content, and marks or drops the copies among them."""
    candidates = list(candidates)
    keys = Counter([each.key for each in candidates])
    yield from [each.image for each in candidates if keys[each.key] == 1]
    alike = [each.image for each in candidates if keys[each.key] > 1]
    samples, entries = defaultdict[str, list[Sample]](list), defaultdict[str, list[PreviousEntry]](list)
    for sample in with_digests([each for each in alike if isinstance(each, Sample)], inputs):
        samples[sample.digest].append(sample)
    for entry in (each for each in alike if isinstance(each, PreviousEntry)):
        entries[entry.digest].append(entry)
    yield from samples.pop("", ())
    for digest, copies in samples.items():
        copies, left = pair_by_content(copies, entries.pop(digest, []))
        yield from left
        if inputs.options.drop_duplicates:
            copies, dropped = without_duplicates(copies, inputs)
            yield from dropped
        yield from marked_as_copies(copies, inputs.options.finds_groups)
    yield from (entry for left in entries.values() for entry in left)


def marked_as_copies(copies: Sequence[Sample], keeps_groups: bool = True) -> Iterable[Sample]:
    if len(copies) < 2 or (keeps_groups and copies[0].group and len({sample.group for sample in copies}) == 1):
        return copies
    original = min((sample.name for sample in copies), key=lambda name: (len(name), name))
    return (replace(sample, original=original) for sample in copies)

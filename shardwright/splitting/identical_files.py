"""Finds identical files before the splits are cut, and reads as little as it can for that.

Only files of one size can be identical. Those are told apart by the listing's checksum or by a few bytes from their
middle, and only the files that still agree are read whole.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from shardwright.core.filenames import is_volume_or_video
from shardwright.core.hashing import content_digest, hash64
from shardwright.core.outcome import PreviousEntry
from shardwright.core.sample import PlanItem, Sample
from shardwright.core.split_round import bucket_count
from shardwright.core.tally import Tally
from shardwright.discovery.inputs import Inputs
from shardwright.discovery.profile import InputProfile
from shardwright.images.sniff import image_format
from shardwright.sources.streaming import is_streamed_from, streamed_digest
from shardwright.splitting.duplicates import without_duplicates
from shardwright.updating.pairing import pair_by_content

_SIZE_BITS = 1 << 22


@dataclass
class FileSizes(Tally):
    """Two bitmaps of sizes modulo 4 MiB, so they take at most 1 MiB however many files there are."""

    seen: int = 0
    repeated: int = 0

    @classmethod
    def of(cls, planned: Iterable[PlanItem]) -> "FileSizes":
        seen, repeated = bytearray(_SIZE_BITS // 8), bytearray(_SIZE_BITS // 8)
        for each in planned:
            if isinstance(each, Sample):
                byte, bit = divmod(each.file.size % _SIZE_BITS, 8)
                repeated[byte] |= seen[byte] & 1 << bit
                seen[byte] |= 1 << bit
        return cls(int.from_bytes(seen, "little"), int.from_bytes(repeated, "little"))

    def absorb(self, other: Self) -> Self:
        self.repeated |= other.repeated | (self.seen & other.seen)
        self.seen |= other.seen
        return self


class Candidate(Struct, frozen=True, gc=False):
    key: str  # equal for identical files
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
    planned: Iterable[PlanItem], sizes: FileSizes | None, profile: InputProfile, inputs: Inputs
) -> Iterator[PlanItem | Candidate]:
    """An update needs the digest of every file, to find it in the dataset."""
    repeated, samples = (sizes.repeated if sizes else 0).to_bytes(_SIZE_BITS // 8, "little"), []
    for each in planned:
        if isinstance(each, Sample):
            byte, bit = divmod(each.file.size % _SIZE_BITS, 8)
            is_readable = each.file.size <= inputs.options.max_file_size or is_volume_or_video(each.name)
            if profile.old or (repeated[byte] >> bit & 1 and is_readable):
                samples.append(each)
                continue
        yield Candidate(each.digest, each) if isinstance(each, PreviousEntry) and each.digest else each
    if not samples:
        return
    if profile.old:
        yield from (Candidate(each.digest, each) if each.digest else each for each in with_digests(samples, inputs))
    else:
        checksums = inputs.source.checksums([sample.file for sample in samples], inputs.options)
        for sample, checksum in zip(samples, checksums, strict=True):
            yield Candidate(f"{sample.file.size} {checksum}", sample)


def candidate_bucket(each: PlanItem | Candidate, profile: InputProfile) -> int:
    key = each.key if isinstance(each, Candidate) else each.name
    return hash64(0, "content", key) % (4 * bucket_count(profile.seen.images))


def match_content(values: Iterable[PlanItem | Candidate], inputs: Inputs) -> Iterator[PlanItem]:
    """Pairs files with the dataset's entries of the same content, and marks or drops the copies among them."""
    by_key = defaultdict[str, list[Sample | PreviousEntry]](list)
    for each in values:
        if isinstance(each, Candidate):
            by_key[each.key].append(each.image)
        else:
            yield each
    yield from (images[0] for images in by_key.values() if len(images) == 1)
    alike = [image for images in by_key.values() if len(images) > 1 for image in images]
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

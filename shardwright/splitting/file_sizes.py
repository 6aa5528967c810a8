"""What the listing says about which files may be identical, so that the others need not be read.

Only files of one size can be. Among millions nearly every size repeats, and then S3's ETags tell files apart. An ETag
is the MD5 of its object unless that was encrypted with KMS, which no listing shows. So some objects are read to check.
"""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from shardwright.core.hashing import hash64
from shardwright.core.listing import File, ListingItem, Row
from shardwright.core.tally import Tally, listed
from shardwright.discovery.inputs import Inputs
from shardwright.sources.base import Source

_SIZE_BITS = 1 << 22
_DRAWN = 16
_DAY = 86_400 << 64  # in an S3 stamp


@dataclass
class Witnesses(Tally):
    """Encryption changes with a bucket's settings or with the program that uploads, and so with time."""

    files: int = 0  # that have an ETag
    first_and_last: list[File] = listed()  # of each day's uploads
    drawn: list[tuple[int, File]] = listed(keep=_DRAWN, key=lambda pair: (pair[0], pair[1].stamp))

    @classmethod
    def of(cls, files: Sequence[File]) -> "Witnesses":
        return cls(len(files), list(files), [(hash64(0, "witness", file.name), file) for file in files]).trimmed()

    def trimmed(self) -> Self:
        by_time = sorted(self.first_and_last, key=lambda file: (file.stamp, file.name))
        first = {file.stamp // _DAY: file for file in reversed(by_time)}
        last = {file.stamp // _DAY: file for file in by_time}
        self.first_and_last = list(dict.fromkeys([*first.values(), *last.values()]))
        return super().trimmed()

    def vouch_for_etags(self, inputs: Inputs) -> bool:
        files = list(dict.fromkeys([*self.first_and_last, *(file for _, file in self.drawn)]))
        if self.files < 4 * len(files):
            return False  # to compare them all costs little more
        has_proof = False
        for etag, data in zip(inputs.source.etags(files), inputs.source.read(files, inputs.options), strict=True):
            if isinstance(data, bytes):
                if etag != hash64(0, "etag", hashlib.md5(data, usedforsecurity=False).hexdigest()):
                    return False
                has_proof = True
        return has_proof


@dataclass
class FileSizes(Tally):
    """Bitmaps of sizes modulo 4 MiB, so each takes at most 512 KiB however many files there are."""

    seen: int = 0
    repeated: int = 0
    without_etag: int = 0
    witnesses: Witnesses = field(default_factory=Witnesses)

    @classmethod
    def of(cls, found: Iterable[ListingItem], source: Source) -> "FileSizes":
        files = [each.file if isinstance(each, Row) else each for each in found if isinstance(each, (File, Row))]
        etags, sizes = source.etags(files), Counter([file.size % _SIZE_BITS for file in files])
        seen, repeated = _bitmap(sizes), _bitmap([size for size, times in sizes.items() if times > 1])
        if not any(etags):
            return cls(seen, repeated, seen)
        without = _bitmap([file.size % _SIZE_BITS for file, etag in zip(files, etags, strict=True) if not etag])
        return cls(seen, repeated, without, Witnesses.of([f for f, etag in zip(files, etags, strict=True) if etag]))

    def absorb(self, other: Self) -> Self:
        self.repeated |= other.repeated | (self.seen & other.seen)
        self.seen |= other.seen
        self.without_etag |= other.without_etag
        self.witnesses.absorb(other.witnesses)
        return self


def _bitmap(places: Collection[int]) -> int:
    bits = bytearray(max(places, default=0) // 8 + 1)
    for place in places:
        bits[place >> 3] |= 1 << (place & 7)
    return int.from_bytes(bits, "little")


class SizeSet(NamedTuple):
    bits: bytes = b""

    @classmethod
    def of(cls, bitmap: int) -> "SizeSet":
        return cls(bitmap.to_bytes(-(-bitmap.bit_length() // 8), "little"))

    def has(self, size: int) -> bool:
        byte = size % _SIZE_BITS >> 3
        return byte < len(self.bits) and self.bits[byte] >> (size & 7) & 1 == 1


class SizeFilter(NamedTuple):
    repeated: SizeSet = SizeSet()
    by_etag: SizeSet = SizeSet()  # those of them at which every file has an ETag that stands for its bytes


def size_filter(sizes: FileSizes, inputs: Inputs) -> SizeFilter:
    by_etag = sizes.repeated & ~sizes.without_etag
    if by_etag and not sizes.witnesses.vouch_for_etags(inputs):
        by_etag = 0
    return SizeFilter(SizeSet.of(sizes.repeated), SizeSet.of(by_etag))

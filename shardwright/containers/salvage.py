"""Reads on past damage: every byte of a file ends up in a sound record or in a lost range."""

import functools
import io
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from google_crc32c import value as crc32c

from shardwright.containers.framing import (
    FRAME_OVERHEAD,
    MAX_RECORD,
    BrokenCompression,
    BrokenRecord,
    BrokenStream,
    LongRecord,
    Readable,
    frame_size,
    masked,
    read_frames,
    starts_with_frame,
)

_HEADER, _FIRST_BLOCK, _LARGEST_BLOCK = 12, 1 << 12, 1 << 20


class LostRange(NamedTuple):
    """Offsets count uncompressed bytes."""

    start: int
    end: int | None  # the first byte that is not lost; None where the rest cannot be inflated
    cause: str
    is_refused: bool = False  # no damage, but a record that inflates past the limit
    unit: str = "bytes"  # or records, where a file does not tell where they lie

    @property
    def extent(self) -> str:
        return f"{self.unit} {self.start} to {'the end' if self.end is None else self.end}"


class _Rewindable:
    def __init__(self, file: Readable) -> None:
        self._file, self._returned = file, io.BytesIO()

    def read(self, size: int, /) -> bytes:
        data = self._returned.read(size)
        return data if len(data) == size else data + self._file.read(size - len(data))

    def unread(self, data: bytes) -> None:
        self._returned = io.BytesIO(data + self._returned.read())


def salvage_frames(
    file: Readable, longest: int = MAX_RECORD, offset: int = 0, is_inflated: bool = False
) -> Iterator[bytes | LostRange]:
    """Sound records and the ranges between them, in the file's order. `offset` is where `file` stands.

    A stream that `is_inflated` can be endless, so no more than `longest` bytes of it are searched for a record.
    """
    stream, lost = _Rewindable(file), None
    source: Readable = file
    while True:
        try:
            for record in read_frames(source, longest):
                if lost:
                    yield lost._replace(end=offset)
                    lost = None
                yield record
                offset += len(record) + FRAME_OVERHEAD
            break
        except BrokenRecord as broken:
            source, lost = stream, lost or LostRange(offset, None, broken.cause)
            if is_inflated and isinstance(broken, LongRecord):
                yield lost._replace(is_refused=lost.start == offset)
                return
            passed = None if isinstance(broken, BrokenCompression) else _pass_over(stream, broken, longest, is_inflated)
            if passed is None:
                yield lost
                return
            offset += passed
    if lost:
        yield lost._replace(end=offset)


def _pass_over(stream: _Rewindable, broken: BrokenRecord, longest: int, is_inflated: bool) -> int | None:
    """Moves on to the next sound header, or to the end. Returns how far that is from the broken record's start."""
    taken = broken.taken
    try:
        if starts_with_frame(taken) and len(taken) == frame_size(taken):
            # Where the length leads to another header, frames inside this record's data are not mistaken for records.
            stream.unread(following := stream.read(_HEADER))
            if not following or starts_with_frame(following):
                return len(taken)
        stream.unread(taken[1:])
        passed, size, block = 1, _FIRST_BLOCK, b""
        while more := stream.read(size):
            block += more
            if (found := find_frame_header(block)) is not None:
                stream.unread(block[found:])
                return passed + found
            passed += max(0, len(block) - _HEADER)
            block, size = block[-_HEADER:], min(_LARGEST_BLOCK, size * 4)
            if is_inflated and passed > longest:
                return None
        return passed + len(block)
    except BrokenStream:
        return None


@functools.cache
def _crc_tables() -> np.ndarray:
    """A CRC is linear, so that of a length is the XOR of what each of its four low bytes adds."""
    return np.array(
        [[crc32c((byte << 8 * at).to_bytes(8, "little")) for byte in range(256)] for at in range(4)], np.uint32
    ) ^ np.uint32(crc32c(bytes(8)))


def find_frame_header(block: bytes) -> int | None:
    """The first position in `block` with a length below 4 GiB and its right CRC."""
    if len(block) < _HEADER:
        return None
    words = np.ndarray(len(block) - 3, "<u4", block, strides=(1,))  # one at each byte
    is_zero = words == 0
    starts = np.flatnonzero(is_zero[4:-4] & ~(is_zero[:-8] & is_zero[8:]))
    data, crcs = np.frombuffer(block, np.uint8), np.full(len(starts), crc32c(bytes(8)), np.uint32)
    for at, table in enumerate(_crc_tables()):
        crcs ^= table[data[starts + at]]
    found = starts[masked(crcs) == words[starts + 8]]  # type: ignore[arg-type]
    return int(found[0]) if len(found) else None

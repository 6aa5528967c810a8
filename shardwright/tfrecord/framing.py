"""The TFRecord container: length, CRC of the length, data, CRC of the data."""

import struct
from collections.abc import Iterator
from typing import Protocol

from google_crc32c import extend as extend_crc32c
from google_crc32c import value as crc32c

FRAME_OVERHEAD = 16
MAX_RECORD = 2**31 - 1  # protobuf's limit
_HEADER = struct.Struct("<QI")
_BLOCK = 1 << 26


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


class Writable(Protocol):
    def write(self, data: bytes, /) -> object: ...


class BrokenStream(Exception):
    """The compression around the records is damaged."""


class BrokenRecord(Exception):
    """Nothing from this record on can be trusted. Offsets count uncompressed bytes."""

    def __init__(self, cause: str, number: int, offset: int) -> None:
        super().__init__(cause, number, offset)
        self.cause, self.number, self.offset = cause, number, offset

    def __str__(self) -> str:
        return f"record {self.number} at byte {self.offset}: {self.cause}"


def _masked(crc: int) -> int:
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def write_frame(file: Writable, record: bytes) -> None:
    length = len(record).to_bytes(8, "little")
    file.write(length + _masked(crc32c(length)).to_bytes(4, "little"))
    file.write(record)
    file.write(_masked(crc32c(record)).to_bytes(4, "little"))


def starts_with_frame(head: bytes) -> bool:
    return len(head) >= 12 and _masked(crc32c(head[:8])) == _HEADER.unpack_from(head)[1]


def extend_checksum(checksum: int, record: bytes) -> int:
    """A running checksum that tells whether two runs hold the same records in the same order."""
    return int(extend_crc32c(checksum, record))


def read_frames(file: Readable, longest: int = MAX_RECORD) -> Iterator[bytes]:
    """Yields the records, checked. Memory follows the bytes that are there, not what a length claims."""
    number = offset = 0
    read = file.read
    try:
        while header := read(12):
            if len(header) < 12:
                raise BrokenRecord("the file ends inside a record's header", number, offset)
            length, expected = _HEADER.unpack(header)
            if _masked(crc32c(header[:8])) != expected:
                raise BrokenRecord("the length fails its CRC", number, offset)
            if length > longest:
                raise BrokenRecord(f"the length claims {length:,} bytes, too many to be true", number, offset)
            record = read(length) if length <= _BLOCK else _read_long(file, length)
            footer = read(4)
            if len(record) < length or len(footer) < 4:
                raise BrokenRecord("the file ends inside the record", number, offset)
            if _masked(crc32c(record)) != int.from_bytes(footer, "little"):
                raise BrokenRecord("the data fails its CRC", number, offset)
            yield record
            number += 1
            offset += length + FRAME_OVERHEAD
    except BrokenStream as error:
        raise BrokenRecord(str(error), number, offset) from None


def _read_long(file: Readable, length: int) -> bytes:
    blocks = []
    while length and (block := file.read(min(length, _BLOCK))):
        blocks.append(block)
        length -= len(block)
    return b"".join(blocks)

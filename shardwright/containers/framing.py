"""TFRecord's frames: length, CRC of the length, data, CRC of the data."""

import io
import struct
from collections.abc import Iterator
from typing import Protocol

from google_crc32c import value as crc32c

FRAME_OVERHEAD = 16
MAX_RECORD = 2**31 - 1  # protobuf's limit
# A compressed file is taken at its word for this much, and beyond it only in proportion to its own size.
MAX_INFLATED_RECORD, _MOST_INFLATION = 256 << 20, 20
_HEADER = struct.Struct("<QI")
_BLOCK = 1 << 24


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


class Writable(Protocol):
    def write(self, data: bytes, /) -> object: ...


class BrokenStream(Exception):
    """The compression around the records is damaged."""


class BrokenRecord(Exception):
    """The first record that cannot be trusted. Offsets count uncompressed bytes."""

    def __init__(self, cause: str, number: int, offset: int | None, taken: bytes = b"") -> None:
        super().__init__(cause, number, offset)
        self.cause, self.number, self.offset = cause, number, offset
        self.taken = taken  # what was read from `offset` on

    def __str__(self) -> str:
        return f"record {self.number}{'' if self.offset is None else f' at byte {self.offset}'}: {self.cause}"


class BrokenCompression(BrokenRecord):
    """Nothing after it can be inflated."""


class LongRecord(BrokenRecord):
    """Its header is sound, but it is over the limit, and was not read."""


def record_limit(compression: str, file_size: int) -> int:
    """The longest record that is read from a file that no manifest vouches for."""
    if compression == "none":
        return MAX_RECORD
    return min(MAX_RECORD, max(MAX_INFLATED_RECORD, _MOST_INFLATION * file_size))


def masked(crc: int) -> int:
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def write_frame(file: Writable, record: bytes) -> None:
    length = len(record).to_bytes(8, "little")
    file.write(length + masked(crc32c(length)).to_bytes(4, "little"))
    file.write(record)
    file.write(footer_of(record))


def footer_of(record: bytes) -> bytes:
    return masked(crc32c(record)).to_bytes(4, "little")


def starts_with_frame(head: bytes) -> bool:
    return len(head) >= 12 and masked(crc32c(head[:8])) == _HEADER.unpack_from(head)[1]


def frame_size(header: bytes) -> int:
    return int.from_bytes(header[:8], "little") + FRAME_OVERHEAD


def read_frames(file: Readable, longest: int = MAX_RECORD, crcs: bytearray | None = None) -> Iterator[bytes]:
    """Yields the records, checked. Memory follows the bytes that are there, not what a length claims.

    Each record's CRC is added to `crcs`, which then tells whether two files hold the same records in the same order.
    """
    number = offset = 0
    read = file.read
    try:
        while header := read(12):
            if len(header) < 12:
                raise BrokenRecord("the file ends inside a record's header", number, offset, header)
            length, expected = _HEADER.unpack(header)
            if masked(crc32c(header[:8])) != expected:
                raise BrokenRecord("the length fails its CRC", number, offset, header)
            if length > longest:
                raise LongRecord(
                    f"the length claims {length:,} bytes, over the limit of {longest:,}", number, offset, header
                )
            record = read(length) if length <= _BLOCK else _read_long(file, length)
            footer = read(4)
            if len(record) < length or len(footer) < 4:
                raise BrokenRecord("the file ends inside the record", number, offset, header + record + footer)
            if masked(crc32c(record)) != int.from_bytes(footer, "little"):
                raise BrokenRecord("the data fails its CRC", number, offset, header + record + footer)
            if crcs is not None:
                crcs += footer
            yield record
            number += 1
            offset += length + FRAME_OVERHEAD
    except BrokenStream as error:
        raise BrokenCompression(str(error), number, offset) from None


def _read_long(file: Readable, length: int) -> bytes:
    whole = io.BytesIO()  # hands over its bytes without a copy
    while length and (block := file.read(min(length, _BLOCK))):
        length -= whole.write(block)
    return whole.getvalue()

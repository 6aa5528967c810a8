"""Bytes that lie inside a larger file of INPUT or of the spool."""

import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO, Any, NamedTuple, Self

from shardwright.core import activity
from shardwright.core.errors import MissingFileError, StorageError
from shardwright.core.hashing import hash64
from shardwright.storage.base import Entry, Folder
from shardwright.storage.spool import Spool

PLAIN = -1  # in place of a zip member's method
_IN_SPOOL = -1  # in place of a stamp
_STAMPS = 2**63 - 25  # a prime, so that every bit of a store's long stamp counts
_BLOCK = 1 << 20


class Span(NamedTuple):
    file: str
    stamp: int
    offset: int  # for a zip member, that of its header
    length: int  # as it is stored
    size: int  # once it is unpacked
    method: int = PLAIN
    crc: int = 0  # of its bytes
    name_crc: int = 0

    @classmethod
    def of(cls, entry: Entry) -> Self:
        return cls(entry.name, entry.stamp % _STAMPS, 0, entry.size, entry.size)

    @classmethod
    def spooled(cls, place: tuple[str, int], size: int) -> Self:
        return cls(place[0], _IN_SPOOL, place[1], size, size)

    @property
    def version(self) -> int:
        """Changes whenever the bytes may have. The name of a file in the spool covers the stamp of its source."""
        if self.method != PLAIN:
            return self.crc ^ self.name_crc  # which outlasts a change to the zip's other members
        return hash64(0, "spool", self.file) >> 1 if self.stamp == _IN_SPOOL else self.stamp

    def part(self, offset: int, size: int) -> "Span":
        return Span(self.file, self.stamp, self.offset + offset, size, size)


@dataclass(frozen=True)
class Spans:
    """Reads spans as they are stored."""

    root: Folder
    spool: Spool

    @property
    def is_remote(self) -> bool:
        return self.root.is_remote or self.spool.folder.is_remote

    def _folder(self, span: Span) -> Folder:
        return self.spool.folder if span.stamp == _IN_SPOOL else self.root

    def read(self, span: Span, spare: int = 0) -> bytes:
        """With up to `spare` of the bytes that follow, provided that the file still is as it was listed."""
        if not span.length + spare:
            return b""
        try:
            data, stamp = self._folder(span).read_range(span.file, span.offset, span.length + spare)
        except MissingFileError:
            raise self._changed(span) from None
        if len(data) < span.length or span.stamp not in (_IN_SPOOL, stamp % _STAMPS):
            raise self._changed(span)
        return data

    def _changed(self, span: Span) -> StorageError:
        if span.stamp != _IN_SPOOL:
            return self.root.changed(span.file)
        return StorageError(
            f"The unpacked input in {self.spool.folder.path(span.file)} was lost or damaged. Check the disk, delete "
            f"{self.spool.folder.url} and run the command again; finished work is kept."
        )

    def expect(self, span: Span) -> None:
        self._folder(span).expect_range(span.file, span.offset, span.length)

    def open(self, span: Span) -> IO[bytes]:
        """A file that can seek."""

        def fetch(offset: int, length: int) -> bytes:
            activity.working_on(self._folder(span).path(span.file))
            return self.read(span.part(offset, length))

        steps = (1 << 18, 8 << 20) if self._folder(span).is_remote else (1 << 12, _BLOCK)
        return io.BufferedReader(_Window(fetch, span.length, *steps), 1 << 12)


class _Window(io.RawIOBase):
    """Fetches ever more while it is read in order, and little after a leap."""

    def __init__(self, fetch: Callable[[int, int], bytes], size: int, least: int, most: int) -> None:
        self._fetch, self._size, self._least, self._most = fetch, size, least, most
        self._position, self._start, self._block = 0, 0, memoryview(b"")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        inside = self._position - self._start
        if not 0 <= inside < len(self._block):
            is_in_order = 0 <= inside <= len(self._block) + self._least
            length = min(self._most, max(len(buffer), self._least, 2 * len(self._block) if is_in_order else 0))
            self._block = memoryview(self._fetch(self._position, min(length, self._size - self._position)))
            self._start, inside = self._position, 0
        data = self._block[inside : inside + len(buffer)]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def blocks_of(file: IO[bytes], size: int) -> Iterator[bytes]:
    """The next `size` bytes, or as many as there are."""
    while size and (block := file.read(min(size, _BLOCK))):
        activity.working_on(activity.file_in_hand())
        size -= len(block)
        yield block

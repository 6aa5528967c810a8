"""The bytes on their way to and from a store."""

import gzip
import io
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

from shardwright.core import activity

BLOCK, PIECE, _FIRST_BLOCK = 16 << 20, 1 << 18, 1 << 18
_MOST_INFLATED = 1 << 31  # no record is larger


class Fetched(NamedTuple):
    data: bytes  # as they are stored
    stamp: int
    encoding: str | None


def is_packed(name: str, encoding: str | None) -> bool:
    """Whether gzip is only how the object is stored. Where its name says gzip too, that is the file itself."""
    return "gzip" in (encoding or "").lower() and not name.lower().endswith((".gz", ".tgz"))


def unpacked(data: bytes) -> bytes:
    """What does not inflate is handed on as it is, so that its reader says what is wrong with the file."""
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as file:
            blocks: list[bytes] = []
            while len(blocks) * BLOCK <= _MOST_INFLATED:
                if not (block := file.read(BLOCK)):
                    return b"".join(blocks)
                blocks.append(block)
    except (OSError, EOFError, zlib.error):
        pass
    return data


class Moving(io.BytesIO):
    """Gives a sign of life for each piece that passes.

    HTTP clients send a file piece by piece, each with a timeout of its own. Plain bytes get one for the whole.
    """

    def __init__(self, path: str, data: bytes = b"") -> None:
        super().__init__(data)
        self._path = path

    def read(self, size: int | None = -1, /) -> bytes:
        activity.working_on(self._path)
        return super().read(size)

    def write(self, data: Any, /) -> int:
        activity.working_on(self._path)
        return super().write(data)


class RangeReader(io.RawIOBase):
    def __init__(self, fetch: Callable[[int, int], bytes], offset: int, size: int) -> None:
        self._fetch, self._offset, self._size = fetch, offset, size
        self._block = memoryview(b"")
        self._next_length = _FIRST_BLOCK  # grows, so that one record costs little and a whole shard few requests

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = self._offset - len(self._block)
        target = offset + (0, position, self._size)[whence]
        if not position <= target <= self._offset + _FIRST_BLOCK:
            self._next_length = _FIRST_BLOCK
        if position <= target <= self._offset:
            self._block = self._block[target - position :]
        else:
            self._block, self._offset = memoryview(b""), target
        return target

    def readinto(self, buffer: Any) -> int:
        if not self._block and self._offset < self._size:
            end = min(self._size, self._offset + self._next_length)
            self._block = memoryview(self._fetch(self._offset, end))
            self._offset, self._next_length = end, min(BLOCK, self._next_length * 4)
        length = min(len(buffer), len(self._block))
        buffer[:length], self._block = self._block[:length], self._block[length:]
        return length

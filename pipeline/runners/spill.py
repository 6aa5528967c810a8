"""Keeps a large shuffle in a temporary file, so that the size of a dataset is not bound by memory."""

import contextlib
import os
import struct
import tempfile
import weakref
from typing import IO, Any

from msgspec import Struct

from shardwright.storage.local import storage_error

HELD_BYTES = 8_000_000  # of each stage's output stay in memory
_WHERE = "the temporary folder (TMPDIR)"
_PLACE = struct.Struct("QQ")  # an offset and a size


class Spilled(Struct, frozen=True, gc=False):
    """Stands for the last of some values. In the file, each follows the place of the one before it."""

    spill_file: "SpillFile"
    offset: int
    size: int
    count: int


class SpillFile:
    """Its file has no name, and goes when the last of its values has been dropped."""

    def __init__(self) -> None:
        self._held, self._end = 0, 0
        self._file: IO[bytes] | None = None

    def add(self, value: Any, values: list[Any]) -> None:
        """Appends it, or a Spilled. That takes the place of one that is there, so the list stops growing."""
        if not isinstance(value, bytes):
            values.append(value)
        elif self._held < HELD_BYTES:
            self._held += len(value)
            values.append(value)
        else:
            is_chained = values and isinstance(values[-1], Spilled) and values[-1].spill_file is self
            values.append(self._written(value, values.pop() if is_chained else Spilled(self, 0, 0, 0)))

    def _written(self, value: bytes, before: Spilled) -> Spilled:
        data = _PLACE.pack(before.offset, before.size) + value
        try:
            if not self._file:
                self._file = tempfile.TemporaryFile(buffering=1 << 20)  # noqa: SIM115
                weakref.finalize(self, _close, self._file)
            self._file.write(data)
        except OSError as error:
            raise storage_error("write to", _WHERE, error) from None
        self._end += len(data)
        return Spilled(self, self._end - len(data), len(data), before.count + 1)

    def finish(self) -> None:
        try:
            if self._file:
                self._file.flush()
        except OSError as error:
            raise storage_error("write to", _WHERE, error) from None

    def read(self, last: Spilled) -> list[bytes]:
        assert self._file
        values, offset, size = [], last.offset, last.size
        try:
            for _ in range(last.count):
                data = os.pread(self._file.fileno(), size, offset)
                values.append(data[_PLACE.size :])
                offset, size = _PLACE.unpack_from(data)
        except OSError as error:
            raise storage_error("read from", _WHERE, error) from None
        return values[::-1]


def _close(file: IO[bytes]) -> None:
    with contextlib.suppress(OSError):  # a full disk has been reported already
        file.close()


def count_of(values: list[Any]) -> int:
    return sum(each.count if isinstance(each, Spilled) else 1 for each in values)


def taken_down(values: list[Any]) -> list[Any]:
    found: list[Any] = []
    for each in values:
        found += each.spill_file.read(each) if isinstance(each, Spilled) else [each]
    return found

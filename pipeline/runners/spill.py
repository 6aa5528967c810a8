"""Keeps a large shuffle in a temporary file, so that the size of a dataset is not bound by memory."""

import contextlib
import os
import tempfile
import weakref
from typing import IO, Any

from msgspec import Struct

from shardwright.storage.local import storage_error

HELD_BYTES = 8_000_000  # of each stage's output stay in memory
_WHERE = "the temporary folder (TMPDIR)"


class Spilled(Struct, frozen=True, gc=False):
    spill_file: "SpillFile"
    offset: int
    size: int


class SpillFile:
    """Its file has no name, and goes when the last of its values has been dropped."""

    def __init__(self) -> None:
        self._held, self._end = 0, 0
        self._file: IO[bytes] | None = None

    def keep(self, value: Any) -> Any:
        """The value, or a Spilled in its place."""
        if not isinstance(value, bytes):
            return value
        if self._held < HELD_BYTES:
            self._held += len(value)
            return value
        try:
            if not self._file:
                self._file = tempfile.TemporaryFile(buffering=1 << 20)  # noqa: SIM115
                weakref.finalize(self, _close, self._file)
            self._file.write(value)
        except OSError as error:
            raise storage_error("write to", _WHERE, error) from None
        self._end += len(value)
        return Spilled(self, self._end - len(value), len(value))

    def finish(self) -> None:
        try:
            if self._file:
                self._file.flush()
        except OSError as error:
            raise storage_error("write to", _WHERE, error) from None

    def read(self, shelved: Spilled) -> bytes:
        assert self._file
        try:
            return os.pread(self._file.fileno(), shelved.size, shelved.offset)
        except OSError as error:
            raise storage_error("read from", _WHERE, error) from None


def _close(file: IO[bytes]) -> None:
    with contextlib.suppress(OSError):  # a full disk has been reported already
        file.close()


def taken_down(value: Any) -> Any:
    return value.spill_file.read(value) if isinstance(value, Spilled) else value

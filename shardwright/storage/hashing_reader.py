"""Takes a file's SHA-256 while it is being read for something else."""

import hashlib
import io
from typing import IO, Any

from shardwright.core import activity


class HashingReader(io.RawIOBase):
    def __init__(self, file: IO[bytes], path: str) -> None:
        self._file, self._path, self._hash = file, path, hashlib.sha256()
        self.size, self._has_ended = 0, False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        activity.working_on(self._path)
        length: int = self._file.readinto(buffer)  # type: ignore[attr-defined]
        self._hash.update(buffer[:length])
        self.size += length
        return length

    def buffered(self) -> IO[bytes]:
        return io.BufferedReader(self, 1 << 16)

    def read_to_end(self) -> None:
        """Once it has got there, others may seek in the file."""
        block = memoryview(bytearray(1 << 20))
        while not self._has_ended and self.readinto(block):
            pass
        self._has_ended = True

    def sha256(self) -> str:
        return self._hash.hexdigest()

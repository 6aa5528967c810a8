"""Where the bytes wait that INPUT cannot give by ranges, such as the members of a compressed tar.

A file's name covers all that its bytes depend on, and it appears whole or not at all. So a retry, another worker or
a resumed build may take any file that is there, and may write any that is not.
"""

import contextlib
import secrets
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import IO, Self

from shardwright.core.filenames import STAGING
from shardwright.core.hashing import fingerprint
from shardwright.storage.base import Folder
from shardwright.version import VERSION

SPOOL = f"{STAGING}/spool"
_FILE_BYTES = 256 << 20  # a store takes each file through the worker's temporary folder


@dataclass(frozen=True)
class Spool:
    folder: Folder
    # What a process remembers of one build's spool is of no use to the next build.
    token: str = field(default_factory=lambda: secrets.token_hex(8), repr=False)

    @classmethod
    def of(cls, output: Folder) -> Self:
        return cls(output.sub(SPOOL))

    @staticmethod
    def name_for(*key: object) -> str:
        return fingerprint(VERSION, *key)

    @contextlib.contextmanager
    def writer(self, *key: object) -> Iterator["SpoolWriter"]:
        """Under one key, the same pieces must always come in the same order."""
        with contextlib.ExitStack() as open_file:
            yield SpoolWriter(self.folder, self.name_for(*key), open_file)


class SpoolWriter:
    def __init__(self, folder: Folder, prefix: str, open_file: contextlib.ExitStack) -> None:
        self._folder, self._prefix, self._open_file = folder, prefix, open_file
        self._name, self._count, self._size = "", 0, 0
        self._file: IO[bytes] | None = None

    def add(self, blocks: Iterable[bytes]) -> tuple[str, int]:
        """The file and the offset of this piece, which can be read once the writer is closed."""
        if not self._name or self._size >= _FILE_BYTES:
            self._open_file.close()
            self._name, self._count, self._size = f"{self._prefix}-{self._count}", self._count + 1, 0
            self._file = None
            if not self._folder.stat(self._name):
                self._file = self._open_file.enter_context(self._folder.create(self._name, durable=True))
        offset = self._size
        for block in blocks:
            self._size += len(block)
            if self._file:
                self._file.write(block)
        return self._name, offset

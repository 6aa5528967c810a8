"""Several folders, seen as the subfolders of one."""

import contextlib
import posixpath
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

from shardwright.storage.base import Entry, Folder
from shardwright.storage.read_only import ReadOnlyFolder

TOP = "INPUT"  # in place of a path, as the folders may lie anywhere


@dataclass(frozen=True)
class JoinedFolder(ReadOnlyFolder):
    folders: tuple[tuple[str, Folder], ...]

    @property
    def is_remote(self) -> bool:
        return any(folder.is_remote for _, folder in self.folders)

    def _find(self, name: str) -> tuple[Folder | None, str]:
        top, _, rest = self.path(name).removeprefix(f"{TOP}/").partition("/")
        return dict(self.folders).get(top), rest

    def _holder(self, name: str) -> tuple[Folder, str]:
        folder, rest = self._find(name)
        if not folder:
            raise self.missing(name)
        return folder, rest

    def is_folder(self) -> bool:
        folder, rest = self._find("")
        return folder.sub(rest).is_folder() if folder else self.url == TOP

    def stat(self, name: str) -> Entry | None:
        folder, rest = self._find(name)
        entry = folder.stat(rest) if folder and rest else None
        return entry._replace(name=name) if entry else None

    def children(self, folder: str = "") -> Iterator[Entry]:
        inner, rest = self._find(folder)
        if self.path(folder) == TOP:
            yield from (Entry(name, is_folder=True) for name, _ in self.folders)
        elif inner:
            for entry in inner.sub(rest).children():
                yield entry._replace(name=posixpath.join(folder, entry.name))

    def open(self, name: str, offset: int = 0) -> contextlib.AbstractContextManager[IO[bytes]]:
        folder, rest = self._holder(name)
        return folder.open(rest, offset)

    def read(self, name: str) -> bytes:
        folder, rest = self._holder(name)
        return folder.read(rest)

    def read_unchanged(self, name: str, size: int, stamp: int) -> bytes:
        folder, rest = self._holder(name)
        return folder.read_unchanged(rest, size, stamp)

    def local_copy(self, name: str) -> contextlib.AbstractContextManager[IO[bytes]]:
        folder, rest = self._holder(name)
        return folder.local_copy(rest)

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

    def real_path(self, name: str) -> str:
        folder, rest = self._find(name)
        return folder.real_path(rest) if folder else self.path(name)

    def name_of(self, path: str) -> str | None:
        """Also from the path at which a file really lies."""
        for top, folder in self.folders:
            if (name := folder.name_of(path)) is not None:
                return super().name_of(f"{TOP}/{top}/{name}".rstrip("/"))
        return super().name_of(path)

    def _find(self, name: str) -> tuple[Folder | None, str]:
        path = self.path(name).removeprefix(f"{TOP}/")
        found = ((folder, path[len(top) + 1 :]) for top, folder in self.folders if f"{path}/".startswith(f"{top}/"))
        return next(found, (None, ""))

    def _tops_in(self, folder: str) -> list[str]:
        """The names of the folders may have several parts."""
        prefix = f"{self.path(folder)}/"
        paths = (f"{TOP}/{top}" for top, _ in self.folders)
        return list(dict.fromkeys(path[len(prefix) :].partition("/")[0] for path in paths if path.startswith(prefix)))

    def _holder(self, name: str) -> tuple[Folder, str]:
        folder, rest = self._find(name)
        if not folder:
            raise self.missing(name)
        return folder, rest

    def is_folder(self) -> bool:
        folder, rest = self._find("")
        return folder.sub(rest).is_folder() if folder else bool(self._tops_in(""))

    def stat(self, name: str) -> Entry | None:
        folder, rest = self._find(name)
        entry = folder.stat(rest) if folder and rest else None
        return entry._replace(name=name) if entry else None

    def children(self, folder: str = "") -> Iterator[Entry]:
        inner, rest = self._find(folder)
        if tops := self._tops_in(folder):
            yield from (Entry(posixpath.join(folder, name), is_folder=True) for name in tops)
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

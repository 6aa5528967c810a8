"""A folder that is a view of other files."""

import contextlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import IO, NoReturn

from shardwright.core.errors import MissingFileError, StorageError
from shardwright.storage.base import Entry, Folder


@dataclass(frozen=True)
class ReadOnlyFolder(Folder):
    def folders_named(self, names: Collection[str]) -> list[str]:
        spellings = {spell(name) for name in names for spell in (str.lower, str.title, str.upper)}
        return sorted(name for name in spellings if self.sub(name).is_folder())

    def walk(self, folder: str = "") -> Iterator[Entry]:
        return self.descend(folder, bool)

    def read_unchanged(self, name: str, size: int, stamp: int) -> bytes:
        if not (entry := self.stat(name)) or (entry.size, entry.stamp) != (size, stamp):
            raise self.changed(name)
        return self.read(name)

    def missing(self, name: str) -> MissingFileError:
        return MissingFileError(f"Cannot read {self.path(name)}: it does not exist. Check the path.")

    def _refuse(self, name: str) -> NoReturn:
        raise StorageError(f"Cannot write {self.path(name)}: it is part of INPUT. Choose another folder.")

    def create(self, name: str, *, durable: bool = False) -> contextlib.AbstractContextManager[IO[bytes]]:
        self._refuse(name)

    def flush(self, name: str = "") -> None:
        self._refuse(name)

    def move(self, source: str, target: str) -> None:
        self._refuse(target)

    def delete(self, name: str) -> None:
        self._refuse(name)

    def delete_tree(self, folder: str) -> None:
        self._refuse(folder)

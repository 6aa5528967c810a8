"""What Shardwright needs of a disk or an object store."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import IO, ClassVar, NamedTuple, Self

from shardwright.core import activity
from shardwright.core.errors import MissingFileError, StorageError, UsageError
from shardwright.core.rejects import Rejected

_DEEPEST = 200


class Entry(NamedTuple):
    name: str  # relative to the listed Folder's root, with "/"
    size: int = 0
    stamp: int = 0  # changes, and grows, whenever the file does
    is_folder: bool = False
    fault: Rejected | None = None  # why this is no file that can be read
    checksum: str = ""  # of its bytes, where the listing has one


def content_version(stamp: int) -> int:
    """An S3 stamp is a time above the 64 bits of an ETag's hash.

    A copy or a change of storage class alters only the time.
    """
    return stamp & (2**64 - 1) if stamp >> 64 > 0 else stamp


def is_same_content(stamp: int, other: int) -> bool:
    return content_version(stamp) == content_version(other)


class ByteRange(NamedTuple):
    name: str
    offset: int
    length: int
    is_whole: bool = False  # all of its file


@dataclass(frozen=True)
class Folder(ABC):
    """A folder, and the files below it by relative name. Every failure is a StorageError."""

    url: str
    copy_block: ClassVar[int] = 1 << 19  # stays in the processor's cache
    lists_checksums: ClassVar[bool] = False

    @property
    @abstractmethod
    def is_remote(self) -> bool:
        """Whether each read waits for a network."""

    def path(self, name: str) -> str:
        return f"{self.url.rstrip('/')}/{name}" if name else self.url

    def real_path(self, name: str) -> str:
        """Where the file lies, even if this folder only stands for others."""
        return self.path(name)

    def name_of(self, path: str) -> str | None:
        """The reverse of `path`. None for a path that lies elsewhere."""
        top = self.url.rstrip("/") + "/"
        return path[len(top) :] if f"{path}/".startswith(top) else None

    def sub(self, name: str) -> Self:
        return replace(self, url=self.path(name))

    def parent(self) -> tuple[Self, str]:
        """The folder above, and this one's name in it."""
        above, _, name = self.url.rpartition("/")
        return replace(self, url=above or "/"), name

    def descend(self, folder: str, is_wanted: Callable[[Entry], bool]) -> Iterator[Entry]:
        """The wanted files in the wanted folders below `folder`, downwards first and at any depth."""
        listings = [self.children(folder)]
        while listings:
            if (entry := next(listings[-1], None)) is None:
                listings.pop()
            elif is_wanted(entry):
                if entry.is_folder:
                    activity.working_on(self.path(entry.name))
                    check_depth(self, entry.name)
                    listings.append(self.children(entry.name))
                else:
                    yield entry

    def read(self, name: str) -> bytes:
        with self.open(name) as file:
            return file.read()

    def read_if_present(self, name: str) -> bytes | None:
        try:
            return self.read(name)
        except MissingFileError:
            return None

    def write(self, name: str, data: bytes, *, durable: bool = False) -> None:
        with self.create(name, durable=durable) as file:
            file.write(data)

    def join(self, name: str, ranges: Sequence[ByteRange]) -> None:
        """Makes a file of these bytes of others. A store does that on its own side where it can."""
        with self.create(name) as joined:
            for each, following in zip_longest(ranges, ranges[1:]):
                if following:
                    self.expect_range(following.name, following.offset, following.length)
                joined.writelines(self.blocks_of(each))

    def blocks_of(self, wanted: ByteRange) -> Iterator[bytes]:
        end = wanted.offset + wanted.length
        for offset in range(wanted.offset, end, self.copy_block):
            activity.working_on(self.path(wanted.name))
            length = min(self.copy_block, end - offset)
            if len(block := self.read_range(wanted.name, offset, length)[0]) < length:
                raise self.changed(wanted.name)
            yield block

    def write_if_absent(self, name: str, data: bytes) -> bool:
        """Of several who try at once with different bytes, one is told True. The file is durable."""
        if is_absent := not self.stat(name):
            self.write(name, data, durable=True)
        return is_absent

    def delete_unchanged(self, name: str, stamp: int) -> None:
        """Spares a file that has taken the place of the one with this stamp."""
        if (entry := self.stat(name)) and entry.stamp == stamp:
            self.delete(name)

    def drop_unfinished(self, folder: str, before: int | None = None) -> None:  # noqa: B027
        """Frees what killed writers left below `folder`: all, or what is older than the file stamped `before`."""

    def changed(self, name: str) -> StorageError:
        return StorageError(
            f"{self.path(name)} changed while the build was running. Run the command again "
            "once the input is at rest; finished work is kept."
        )

    def start_flush(self, name: str) -> None:  # noqa: B027
        """A hint that `flush` will follow, so that the disk can work while we do."""

    def expect(self, name: str) -> None:  # noqa: B027
        """A hint that this file will be read soon."""

    def expect_range(self, name: str, offset: int, length: int) -> None:  # noqa: B027
        """A hint that these bytes will be read soon."""

    def read_range(self, name: str, offset: int, length: int) -> tuple[bytes, int]:
        """As many of these bytes as there are, and the stamp of the file that they came from."""
        with self.open(name, offset) as file:
            return file.read(length), (self.stat(name) or Entry(name)).stamp

    @abstractmethod
    def is_folder(self) -> bool: ...

    @abstractmethod
    def folders_named(self, names: Collection[str]) -> list[str]:
        """Which of these lower-case names, in any usual letter case, are folders here. Cheap beside many files."""

    @abstractmethod
    def stat(self, name: str) -> Entry | None:
        """The file of that name, or None."""

    @abstractmethod
    def children(self, folder: str = "") -> Iterator[Entry]:
        """Files and folders directly in `folder`, in any order; nothing if it does not exist."""

    @abstractmethod
    def walk(self, folder: str = "") -> Iterator[Entry]:
        """Every file below `folder`, streamed in any order."""

    @abstractmethod
    def open(self, name: str, offset: int = 0) -> contextlib.AbstractContextManager[IO[bytes]]:
        """For reading from `offset` onwards."""

    @abstractmethod
    def read_unchanged(self, name: str, size: int, stamp: int) -> bytes:
        """The whole file, provided that it still is as it was listed."""

    @abstractmethod
    def create(self, name: str, *, durable: bool = False) -> contextlib.AbstractContextManager[IO[bytes]]:
        """For writing. The file appears whole when the block ends, or not at all."""

    @abstractmethod
    def flush(self, name: str = "") -> None:
        """Makes a file's bytes, or a folder's list of names, survive a power cut."""

    @abstractmethod
    def move(self, source: str, target: str) -> None: ...

    @abstractmethod
    def delete(self, name: str) -> None:
        """Deletes a file if it exists."""

    def discard(self, name: str) -> None:
        """As `delete`, but the space may come free a moment later."""
        self.delete(name)

    @abstractmethod
    def delete_tree(self, folder: str) -> None: ...

    @abstractmethod
    def local_copy(self, name: str) -> contextlib.AbstractContextManager[IO[bytes]]:
        """For readers that seek."""


def check_depth(root: Folder, name: str) -> None:
    if name.count("/") >= _DEEPEST:
        raise UsageError(f"{root.path(name[:100])}... is over {_DEEPEST} folders deep. Move its images up.")

"""A container: the format of a shard. It takes and gives serialized Examples, whatever it stores."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import IO, ClassVar, NamedTuple

from shardwright.containers.compression import SUFFIXES
from shardwright.containers.framing import MAX_RECORD, BrokenRecord, Writable, footer_of
from shardwright.containers.salvage import LostRange
from shardwright.core import activity
from shardwright.core.errors import UsageError
from shardwright.storage.base import Folder

CONTAINERS: dict[str, "type[Container]"] = {}
_MOST_SKIPPED = 32  # records; reading past so many costs about as much as opening a file again


class Position(NamedTuple):
    number: int  # of a record in its file
    offset: int | None = None  # of its frame in a TFRecord file, before compression, where that is known


@dataclass(frozen=True)
class Container(ABC):
    """A subclass registers itself under its `name`, which is its --format and its files' extension."""

    name: ClassVar[str]
    compression: str = "none"

    def __init_subclass__(cls) -> None:
        CONTAINERS[cls.name] = cls

    @property
    def suffix(self) -> str:
        return f".{self.name}{SUFFIXES[self.compression]}"

    @property
    def is_plain_tfrecord(self) -> bool:
        """Such files have an index of offsets, can be joined from staged bytes, and are read by ranges."""
        return False

    @abstractmethod
    def write(self, file: Writable, records: Iterable[bytes]) -> None: ...

    @abstractmethod
    def read(self, file: IO[bytes], longest: int = MAX_RECORD) -> Iterator[bytes]:
        """Raises BrokenRecord."""

    def read_with_crcs(self, file: IO[bytes], longest: int, crcs: bytearray) -> Iterator[bytes]:
        """Adds each record's CRC to `crcs`."""
        return with_crcs(self.read(file, longest), crcs)

    def salvage(self, file: IO[bytes], longest: int) -> Iterator[bytes | LostRange]:
        """The sound records, and the ranges that are lost."""
        try:
            yield from self.read(file, longest)
        except BrokenRecord as broken:
            yield LostRange(broken.offset, None, broken.cause)

    def records(
        self, folder: Folder, name: str, longest: int = MAX_RECORD, start: Position | None = None
    ) -> Iterator[bytes]:
        """From `start` to the end of the file. Raises BrokenRecord."""
        with folder.open(name) as file:
            yield from islice(self.read(file, longest), start.number if start else 0, None)


def with_crcs(records: Iterable[bytes], crcs: bytearray) -> Iterator[bytes]:
    for record in records:
        crcs += footer_of(record)
        yield record


def container_named(name: str, compression: str) -> Container:
    if name not in CONTAINERS:
        raise UsageError(f"--format {name}: choose one of {', '.join(CONTAINERS)}.")
    return CONTAINERS[name](compression)


class RecordCursor(contextlib.ExitStack):
    """Reads records by their positions. It reads on in a file where it can, and else seeks."""

    def __init__(self, folder: Folder, container: Container, longest: int = MAX_RECORD) -> None:
        super().__init__()
        self._folder, self._container, self._longest = folder, container, longest
        self._name, self._next, self._records = "", 0, iter(list[bytes]())

    def read(self, name: str, position: Position) -> bytes:
        """Raises BrokenRecord or MissingFileError."""
        activity.working_on(self._folder.path(name))
        gap, can_seek = position.number - self._next, self._container.is_plain_tfrecord and position.offset is not None
        if name != self._name or gap < 0 or (can_seek and gap > _MOST_SKIPPED):
            self.close()
            self._records, gap = self._container.records(self._folder, name, self._longest, position), 0
            self.callback(getattr(self._records, "close"))  # noqa: B009  # it is a generator
        self._name = ""  # until the record is read, so that the next read after a failure starts afresh
        if (record := next(islice(self._records, gap, None), None)) is None:
            raise BrokenRecord("the file ends before it", position.number, position.offset or 0)
        self._name, self._next = name, position.number + 1
        return record

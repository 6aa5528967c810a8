"""A container: the format of a shard. It takes and gives serialized Examples, whatever it stores."""

import contextlib
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import IO, Any, ClassVar, NamedTuple

from shardwright.containers.compression import SUFFIXES
from shardwright.containers.framing import MAX_RECORD, BrokenRecord, footer_of
from shardwright.containers.layout import Example, Layout
from shardwright.containers.salvage import LostRange
from shardwright.core import activity
from shardwright.core.errors import UsageError
from shardwright.storage.base import Folder
from shardwright.storage.hashing_reader import HashingReader
from shardwright.storage.local import storage_error

CONTAINERS: dict[str, "type[Container]"] = {}
_MOST_SKIPPED = 32  # records; reading past so many costs about as much as opening a file again
GREY16, COLOUR16, OTHER_PNG = "16-bit grey", "16-bit colour", "palette, alpha or under 8 bits"


def png_kind(bits: int, colour_type: int) -> str:
    """Empty for plain 8-bit grey or RGB, which every library decodes alike."""
    if bits == 16:
        return COLOUR16 if colour_type else GREY16
    return "" if bits == 8 and colour_type in (0, 2) else OTHER_PNG


class Position(NamedTuple):
    number: int  # of a record in its file
    offset: int | None = None  # of its frame in a TFRecord file, before compression, where that is known


@dataclass(frozen=True)
class Container(ABC):
    """A subclass registers itself under its `name`, which is its --format."""

    name: ClassVar[str]
    extension: ClassVar[str] = ""  # where it is not the name
    file_kind: ClassVar[str] = "a shard"  # as a message names one of its files
    seeks: ClassVar[bool] = False  # `records` starts anywhere without reading what lies before
    ends_with_index: ClassVar[bool] = False  # so a stream has to be copied to a file first
    # The kinds of PNG of which its usual readers make other 8-bit pixels than TensorFlow does, and say nothing.
    misread_pngs: ClassVar[frozenset[str]] = frozenset()
    compression: str = "none"

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            CONTAINERS[cls.name] = cls

    @property
    def suffix(self) -> str:
        return f".{self.extension or self.name}{SUFFIXES[self.compression]}"

    def check(self, cap: int | None) -> None:
        """Raises UsageError if it cannot write shards of `cap` bytes, or none at all."""
        if self.compression != "none":
            raise UsageError(
                f"--compression {self.compression} is for TFRecord. The readers of --format {self.name} expect plain "
                "files, so leave it out."
            )

    def capacity(self, cap: int) -> int:
        """What the sizes of a shard's records may add up to, so that its file has at most `cap` bytes."""
        return cap

    def size_of(self, framed: int) -> int:
        """At least what a record adds to a shard, from its size in a TFRecord file."""
        return framed

    @property
    def is_plain_tfrecord(self) -> bool:
        """Such files have an index of offsets, can be joined from staged bytes, and are read by ranges."""
        return False

    @abstractmethod
    def write(self, file: IO[bytes], records: Iterable[bytes]) -> None: ...

    @abstractmethod
    def read(self, file: IO[bytes], longest: int = MAX_RECORD) -> Iterator[bytes]:
        """Raises BrokenRecord."""

    def hashed_stream(self, file: IO[bytes], hashed: HashingReader) -> IO[bytes]:
        """What to read the records of `file` from, so that `hashed` sees every byte once."""
        if not (self.ends_with_index and _is_on_disk(file)):
            return hashed.buffered()
        hashed.read_to_end()
        return file

    def read_with_crcs(self, file: IO[bytes], longest: int, crcs: bytearray) -> Iterator[bytes]:
        """Adds each record's CRC to `crcs`."""
        return with_crcs(self.read(file, longest), crcs)

    def salvage(self, file: IO[bytes], longest: int) -> Iterator[bytes | LostRange]:
        """The sound records, and the ranges that are lost."""
        try:
            yield from self.read(file, longest)
        except BrokenRecord as broken:
            yield LostRange(broken.offset or 0, None, broken.cause)

    def records(
        self, folder: Folder, name: str, longest: int = MAX_RECORD, start: Position | None = None
    ) -> Iterator[bytes]:
        """From `start` to the end of the file. Raises BrokenRecord."""
        with folder.open(name) as file:
            yield from islice(self.read(file, longest), start.number if start else 0, None)


@dataclass(frozen=True)
class RowContainer(Container):
    """It stores a record's values as the columns of a layout, which only writing has to be given."""

    seeks = True
    misread_pngs = frozenset([GREY16])  # Pillow clips it to white
    decodes_to_rgb: ClassVar[bool] = False  # its usual reader turns any image file into 8-bit colour
    layout: Layout = Layout((), {})
    number: int = 0  # of the shard in its split

    @abstractmethod
    def size_of_row(self, example: Example) -> int:
        """In place of `size_of`."""

    @abstractmethod
    def hub_features(self) -> dict[str, Any]:
        """What Hugging Face's `datasets` finds in a row."""


def sound_records(found: Iterable[bytes | LostRange], first: int = 0) -> Iterator[bytes]:
    """For a container that reads by salvaging. Raises BrokenRecord at the first loss."""
    for number, each in enumerate(found, first):
        if isinstance(each, LostRange):
            raise BrokenRecord(each.cause, number, each.start if each.unit == "bytes" else None)
        yield each


def _is_on_disk(file: IO[bytes]) -> bool:
    with contextlib.suppress(OSError):
        return file.fileno() >= 0
    return False


@contextlib.contextmanager
def on_disk(file: IO[bytes]) -> Iterator[IO[bytes]]:
    """The file itself, or a temporary copy of a stream."""
    if _is_on_disk(file):
        yield file
        return
    with contextlib.ExitStack() as stack:
        try:
            shutil.copyfileobj(file, copy := stack.enter_context(tempfile.TemporaryFile()), 1 << 20)
            copy.flush()
        except OSError as error:
            raise storage_error("write a temporary file in", tempfile.gettempdir(), error) from None
        yield copy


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
        gap = position.number - self._next
        can_seek = self._container.seeks or (self._container.is_plain_tfrecord and position.offset is not None)
        if name != self._name or gap < 0 or (can_seek and gap > _MOST_SKIPPED):
            self.close()
            self._records, gap = self._container.records(self._folder, name, self._longest, position), 0
            self.callback(getattr(self._records, "close"))  # noqa: B009  # it is a generator
        self._name = ""  # until the record is read, so that the next read after a failure starts afresh
        if (record := next(islice(self._records, gap, None), None)) is None:
            raise BrokenRecord("the file ends before it", position.number, position.offset)
        self._name, self._next = name, position.number + 1
        return record

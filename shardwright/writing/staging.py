"""Finished parts, kept in OUTPUT/.shardwright until the dataset is whole. They are what a build resumes from.

A part is `parts/ID`, a plain TFRecord file, and `parts/ID.json`, its notes, which are written second. Once a
verified shard holds all of a part, the part's file gives way to `parts/ID.moved`, which points into that shard. A
part that was written straight into its shard never has a file of its own. A record that lies in another staged file
already, as a tile does, is not written again: the notes say where to borrow it.
"""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

from shardwright.containers.base import Position, container_named, with_crcs
from shardwright.containers.framing import FRAME_OVERHEAD, BrokenRecord, BrokenStream, Writable, footer_of
from shardwright.containers.tfrecord import TFRecord
from shardwright.core import activity
from shardwright.core.counts import FinishedPart
from shardwright.core.errors import MissingFileError, StorageError
from shardwright.core.hashing import content_digest
from shardwright.dataset.manifest import seal, unseal_or_none
from shardwright.storage import Folder
from shardwright.storage.base import ByteRange
from shardwright.writing.borrowed import Borrowed, read_borrowed

WriteFrame = Callable[[Writable, bytes], None]  # writes a whole frame in one call, as Beam's sink does


@dataclass
class PartNotes:
    sizes: list[int] = field(default_factory=list)  # of each record, with its frame
    crcs: str = ""  # the last four bytes of each frame, in hex
    remarks: Any = None  # JSON values of whoever made the records
    lines_digest: str = ""  # of `parts/ID.lines`, where each record has a line to say where it came from
    borrowed: list[Any] = field(default_factory=list)  # the number of a record, and the fields of its Borrowed
    survey: Any = None  # JSON values of what its records hold, if their maker has looked

    def size(self, split: str, place: int, id: str) -> FinishedPart:
        return FinishedPart(split, place, id, len(self.sizes), sum(self.sizes), max(self.sizes, default=0))


class PartWriter:
    def __init__(self, file: Writable, write_frame: WriteFrame) -> None:
        self.notes, self._file, self._write_frame = PartNotes(), file, write_frame
        self._crcs: list[bytes] = []

    def append(self, record: bytes) -> None:
        self._write_frame(self, record)
        self.notes.sizes.append(len(record) + FRAME_OVERHEAD)

    def borrow(self, record: bytes, place: Borrowed) -> None:
        """`record` is what `place` gives."""
        self.notes.borrowed.append([len(self.notes.sizes), *place])
        self.notes.sizes.append(len(record) + FRAME_OVERHEAD)
        self._crcs.append(footer_of(record))

    def write(self, frame: bytes, /) -> None:
        self._file.write(frame)
        self._crcs.append(frame[-4:])

    def finished_notes(self) -> PartNotes:
        self.notes.crcs = b"".join(self._crcs).hex()
        return self.notes


class Place(NamedTuple):
    """Where the records of a part start."""

    file: str
    offset: int = 0  # in a TFRecord file
    compression: str = "none"
    is_shard: bool = True
    format: str = TFRecord.name
    number: int = 0  # of the first record, in a file of another format


def _places(file: str, notes: PartNotes) -> list[Borrowed]:
    """Of all the records of a part that borrows some. The others follow each other in its own `file`."""
    borrowed = {number: Borrowed(*fields) for number, *fields in notes.borrowed}
    places, offset = [], 0
    for number, size in enumerate(notes.sizes):
        if number in borrowed:
            places.append(borrowed[number])
        else:
            places.append(Borrowed(file, offset, size))
            offset += size
    return places


@dataclass(frozen=True)
class Staging:
    folder: Folder

    @contextlib.contextmanager
    def new_part(self, id: str, write_frame: WriteFrame) -> Iterator[PartWriter]:
        # No fsync: after a power cut, the checksums tell which parts to make again.
        with self.folder.create(f"parts/{id}") as file:
            yield (part := PartWriter(file, write_frame))
        self.write_notes(id, part.finished_notes())

    def write_notes(self, id: str, notes: PartNotes) -> None:
        self.folder.write(f"parts/{id}.json", seal(vars(notes)))

    def write_lines(self, id: str, notes: PartNotes, lines: Iterable[bytes]) -> None:
        self.folder.write(f"parts/{id}.lines", data := b"".join(lines))
        notes.lines_digest = content_digest(data)

    def lines(self, id: str, notes: PartNotes) -> list[bytes] | None:
        """None if they are lost or damaged."""
        if not notes.lines_digest:
            return []
        data = self.folder.read_if_present(f"parts/{id}.lines")
        return data.splitlines(True) if data is not None and content_digest(data) == notes.lines_digest else None

    def _find_notes(self, id: str) -> PartNotes | None:
        content = unseal_or_none(self.folder.read_if_present(f"parts/{id}.json"))
        return PartNotes(**content) if content else None

    def notes(self, id: str) -> PartNotes:
        if notes := self._find_notes(id):
            return notes
        raise self.lost(id)

    def lost(self, id: str) -> StorageError:
        return StorageError(
            f"The staged work in {self.folder.path(f'parts/{id}')} was lost or damaged while the build ran. "
            "Check the disk and run the command again; the rest is kept."
        )

    def finished_part(self, id: str) -> PartNotes | None:
        """The part's notes, if all its records are there and pass their checksums."""
        notes = self._find_notes(id)
        if notes is None or self.lines(id, notes) is None:
            return None
        place, found = self._place(id), bytearray()
        try:
            for _ in self._frames(place, notes, range(len(notes.sizes)), found):
                pass
        except (BrokenRecord, BrokenStream, MissingFileError):
            return None
        return notes if found.hex() == notes.crcs else None

    def _place(self, id: str) -> Place:
        name = f"parts/{id}"
        if not self.folder.stat(name) and (moved := unseal_or_none(self.folder.read_if_present(f"{name}.moved"))):
            return Place(**moved)
        return Place(name, is_shard=False)

    def _frames(self, place: Place, notes: PartNotes, wanted: range, crcs: bytearray | None = None) -> Iterator[bytes]:
        activity.working_on(self.folder.path(place.file))
        if place.format != TFRecord.name:
            container = container_named(place.format, place.compression)
            records = container.records(self.folder, place.file, start=Position(place.number + wanted.start))
        elif notes.borrowed and not place.is_shard:
            records = read_borrowed(self.folder, _places(place.file, notes)[wanted.start : wanted.stop])
        else:
            start = Position(wanted.start, place.offset + sum(notes.sizes[: wanted.start]))
            longest = max(notes.sizes, default=0)
            records = TFRecord(place.compression).records(self.folder, place.file, longest, start, crcs)
            crcs = None  # its frames have them
        yield from islice(records if crcs is None else with_crcs(records, crcs), len(wanted))

    def records(self, id: str, notes: PartNotes, wanted: range) -> Iterator[bytes]:
        return self._frames(self._place(id), notes, wanted)

    def byte_range(self, id: str, notes: PartNotes, wanted: range) -> ByteRange | None:
        """Where these records lie framed, if they can be copied into a shard as they are."""
        place = self._place(id)
        if place.format != TFRecord.name or place.compression != "none" or (notes.borrowed and not place.is_shard):
            return None
        offset, length = sum(notes.sizes[: wanted.start]), sum(notes.sizes[wanted.start : wanted.stop])
        return ByteRange(place.file, place.offset + offset, length, not place.is_shard and length == sum(notes.sizes))

    def expect(self, id: str) -> None:
        self.folder.expect(f"parts/{id}")

    def point_into(self, id: str, place: Place) -> None:
        self.folder.write(f"parts/{id}.moved", seal(place._asdict()))
        self.folder.discard(f"parts/{id}")

    def forget(self, id: str) -> None:
        """The next run makes the part again."""
        self.folder.delete(f"parts/{id}.json")

    def drop_parts_except(self, wanted: set[str]) -> None:
        """Frees what earlier attempts, with other files or options, left behind."""
        for entry in list(self.folder.children("parts")):
            # A temporary file has no id: it may be a retried task's, and goes with the rest at the end.
            if (id := entry.name.removeprefix("parts/").partition(".")[0]) and id not in wanted:
                self.folder.delete(entry.name)

"""Finished parts, kept in OUTPUT/.shardwright until the dataset is whole. They are what a build resumes from.

A part is `parts/ID`, a plain TFRecord file, and `parts/ID.json`, its notes, which are written second. Once a
verified shard holds all of a part, the part's file gives way to `parts/ID.moved`, which points into that shard.
"""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from shardwright.dataset.sealed import seal, unseal_or_none
from shardwright.model import activity
from shardwright.model.counts import FinishedPart
from shardwright.model.errors import MissingFileError, StorageError
from shardwright.model.hashing import content_digest
from shardwright.storage import Folder
from shardwright.tfrecord.compression import decompressing
from shardwright.tfrecord.framing import (
    FRAME_OVERHEAD,
    BrokenRecord,
    BrokenStream,
    Writable,
    extend_checksum,
    read_frames,
    write_frame,
)


@dataclass
class PartNotes:
    sizes: list[int] = field(default_factory=list)  # of each record, with its frame
    crc: int = 0
    remarks: Any = None  # JSON values of whoever made the records
    lines_digest: str = ""  # of `parts/ID.lines`, where each record has a line to say where it came from

    def append(self, file: Writable, record: bytes) -> None:
        write_frame(file, record)
        self.sizes.append(len(record) + FRAME_OVERHEAD)
        self.crc = extend_checksum(self.crc, record)

    def size(self, split: str, place: int, id: str) -> FinishedPart:
        return FinishedPart(split, place, id, len(self.sizes), sum(self.sizes), max(self.sizes, default=0))


@dataclass(frozen=True)
class Staging:
    folder: Folder

    @contextlib.contextmanager
    def new_part(self, id: str) -> Iterator[tuple[Writable, PartNotes]]:
        # No fsync: after a power cut, the checksums tell which parts to make again.
        notes = PartNotes()
        with self.folder.create(f"parts/{id}") as file:
            yield file, notes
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
        checksum = found = 0
        try:
            for record in self.records(id, notes, range(len(notes.sizes))):
                checksum, found = extend_checksum(checksum, record), found + 1
        except (BrokenRecord, BrokenStream, MissingFileError):
            return None
        return notes if (checksum, found) == (notes.crc, len(notes.sizes)) else None

    def records(self, id: str, notes: PartNotes, wanted: range) -> Iterator[bytes]:
        name, offset, compression = f"parts/{id}", sum(notes.sizes[: wanted.start]), "none"
        if not self.folder.stat(name) and (moved := unseal_or_none(self.folder.read_if_present(f"{name}.moved"))):
            name, offset, compression = moved["file"], offset + moved["offset"], moved["compression"]
        activity.working_on(self.folder.path(name))
        with self.folder.open(name, offset if compression == "none" else 0) as file:
            stream = decompressing(file, compression)
            while compression != "none" and offset and (skipped := stream.read(min(offset, 1 << 20))):
                offset -= len(skipped)
            yield from islice(read_frames(stream, max(notes.sizes, default=0)), len(wanted))

    def expect(self, id: str) -> None:
        self.folder.expect(f"parts/{id}")

    def point_into(self, id: str, shard_file: str, offset: int, compression: str) -> None:
        self.folder.write(f"parts/{id}.moved", seal({"file": shard_file, "offset": offset, "compression": compression}))
        self.folder.discard(f"parts/{id}")

    def drop_parts_except(self, wanted: set[str]) -> None:
        """Frees what earlier attempts, with other files or options, left behind."""
        for entry in list(self.folder.children("parts")):
            # A temporary file has no id: it may be a retried task's, and goes with the rest at the end.
            if (id := entry.name.removeprefix("parts/").partition(".")[0]) and id not in wanted:
                self.folder.delete(entry.name)

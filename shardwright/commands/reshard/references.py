"""Parts that hold no records, but say where in the input each lies. So a record is written once, into its shard."""

import functools
import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from shardwright.commands.reshard.options import ReshardOptions
from shardwright.containers.framing import BrokenRecord, read_frames
from shardwright.core import activity
from shardwright.core.counts import FinishedPart
from shardwright.core.errors import MissingFileError, StorageError
from shardwright.core.filenames import STAGING
from shardwright.core.hashing import fingerprint
from shardwright.dataset.manifest import seal
from shardwright.storage import Folder, Settings, folder_at
from shardwright.storage.remote import concurrently
from shardwright.writing.job import Job
from shardwright.writing.staging import PartNotes, Place, Staging

REFERENCE_BYTES, REFERENCE_RECORDS = 32_000_000, 50_000
_LOCAL_READ, _REMOTE_READ = 1 << 19, 1 << 21

Origin = tuple[str, int]  # a plain file's path and its stamp, which is 0 for a file that we staged


class References(NamedTuple):
    """One entry in each list for each record. All but the first three are empty where they are not needed."""

    origins: list[Origin]
    offsets: list[int]
    sizes: list[int]  # with the frame
    classes: list[list[int]]
    groups: list[str]
    digests: list[str]  # of the images
    relatives: list[list[str]]
    names: list[str]
    lines: list[str]  # for the index of the new dataset

    @classmethod
    def none(cls) -> "References":
        return cls._make([] for _ in cls._fields)

    def at(self, positions: Sequence[int]) -> "References":
        return References._make([column[at] for at in positions] if column else [] for column in self)


@dataclass(frozen=True)
class ReferenceStaging(Staging):
    s3: Settings = ()

    def write_part(self, references: References, split: str, place: int) -> FinishedPart:
        """It is named by what it points to, so a second run finds the shards that the first has finished."""
        numbers = {origin: number for number, origin in enumerate(dict.fromkeys(references.origins))}
        origins = [numbers[origin] for origin in references.origins]
        notes = PartNotes(references.sizes, remarks=[list(numbers), origins, references.offsets, *references[3:]])
        id = fingerprint(notes.sizes, notes.remarks)
        self.folder.write(f"parts/{id}.json", seal(vars(notes)))
        return notes.size(split, place, id)

    def references(self, id: str) -> References:
        return _references(self.notes(id))

    def lines(self, id: str, notes: PartNotes) -> list[bytes]:
        return [f"{line}\n".encode() for line in _references(notes).lines]

    def records(self, id: str, notes: PartNotes, wanted: range) -> Iterator[bytes]:
        references = _references(notes)
        is_remote = any("://" in path for path, _ in notes.remarks[0])
        reads = _joined(references, wanted, _REMOTE_READ if is_remote else _LOCAL_READ)
        locate = functools.cache(lambda path: folder_at(path, self.s3).parent())

        def fetch(read: tuple[Origin, int, int]) -> list[bytes]:
            return _read(*locate(read[0][0]), read[0][1], *read[1:])

        for records in concurrently(fetch, reads) if is_remote else map(fetch, reads):
            yield from records

    def byte_range(self, id: str, notes: PartNotes, wanted: range) -> None:
        """Its records lie in files outside the staging folder."""

    def expect(self, id: str) -> None:
        """The part has no file to read ahead."""

    def point_into(self, id: str, place: Place) -> None:
        """The part takes no room, so there is none to free."""


def _references(notes: PartNotes) -> References:
    listed, numbers, offsets, *more = notes.remarks
    origins = [(path, stamp) for path, stamp in listed]
    return References([origins[number] for number in numbers], offsets, notes.sizes, *more)


def _joined(references: References, wanted: Iterable[int], most: int) -> Iterator[tuple[Origin, int, int]]:
    """Neighbours are read at once."""
    origin, start, end = None, 0, 0
    for at in wanted:
        offset, size = references.offsets[at], references.sizes[at]
        if offset != end or references.origins[at] is not origin or end + size - start > most:
            if origin:
                yield origin, start, end - start
            origin, start = references.origins[at], offset
        end = offset + size
    if origin:
        yield origin, start, end - start


def _read(folder: Folder, name: str, stamp: int, offset: int, length: int) -> list[bytes]:
    activity.working_on(folder.path(name))
    try:
        data, found = folder.read_range(name, offset, length)
        if len(data) == length and stamp in (0, found):
            return list(read_frames(io.BytesIO(data)))
    except (BrokenRecord, MissingFileError):
        pass
    raise StorageError(
        f"{folder.path(name)} changed, or read differently, after it was checked. Check the disk, and run the command "
        "again once the input is at rest; finished work is kept."
    )


@dataclass(frozen=True, kw_only=True)
class ReshardJob(Job):
    copies_sources = True
    options: ReshardOptions
    inputs: tuple[Folder, ...]
    s3: Settings = ()

    @functools.cached_property
    def staging(self) -> ReferenceStaging:
        return ReferenceStaging(self.output.sub(STAGING), self.s3)

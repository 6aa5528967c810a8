"""Records that belong to a part but lie in another staged file, so that they are not written once more."""

import io
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from shardwright.containers.example import with_bytes
from shardwright.containers.framing import BrokenRecord, read_frames
from shardwright.storage import Folder
from shardwright.storage.remote import concurrently


class Borrowed(NamedTuple):
    file: str  # in the staging folder
    offset: int
    length: int  # of its frame
    key: str = ""  # one whose value was not known when the record was made
    value: str = ""


def read_borrowed(folder: Folder, records: Sequence[Borrowed]) -> Iterator[bytes]:
    """Raises BrokenRecord or MissingFileError."""

    def read(borrowed: Borrowed) -> bytes:
        frame = folder.read_range(borrowed.file, borrowed.offset, borrowed.length)[0]
        record = next(read_frames(io.BytesIO(frame), borrowed.length), None)
        if record is None:
            raise BrokenRecord("the file ends before the record", 0, borrowed.offset, b"")
        return with_bytes(record, borrowed.key, borrowed.value.encode()) if borrowed.key else record

    yield from concurrently(read, records) if folder.is_remote else map(read, records)

"""TFRecord files, plain or compressed, and their index."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import IO

import numpy as np

from shardwright.containers.base import Container, Position
from shardwright.containers.compression import compressing, decompressing
from shardwright.containers.framing import (
    MAX_RECORD,
    BrokenCompression,
    BrokenRecord,
    BrokenStream,
    Writable,
    read_frames,
    write_frame,
)
from shardwright.containers.salvage import LostRange, salvage_frames
from shardwright.storage.base import Folder

_STEP = 1 << 20


class TFRecord(Container):
    name = "tfrecord"
    file_kind = "a TFRecord file"

    def check(self, cap: int | None) -> None:
        """It takes any size and any compression."""

    @property
    def is_plain_tfrecord(self) -> bool:
        return self.compression == "none"

    def write(self, file: Writable, records: Iterable[bytes]) -> None:
        with compressing(file, self.compression) as stream:
            for record in records:
                write_frame(stream, record)

    def read(self, file: IO[bytes], longest: int = MAX_RECORD) -> Iterator[bytes]:
        return read_frames(decompressing(file, self.compression), longest)

    def read_with_crcs(self, file: IO[bytes], longest: int, crcs: bytearray) -> Iterator[bytes]:
        return read_frames(decompressing(file, self.compression), longest, crcs)

    def salvage(self, file: IO[bytes], longest: int) -> Iterator[bytes | LostRange]:
        return salvage_frames(decompressing(file, self.compression), longest, is_inflated=self.compression != "none")

    def records(
        self,
        folder: Folder,
        name: str,
        longest: int = MAX_RECORD,
        start: Position | None = None,
        crcs: bytearray | None = None,
    ) -> Iterator[bytes]:
        if not start or start.offset is None:
            yield from super().records(folder, name, longest, start)
            return
        position = start.offset if self.is_plain_tfrecord else 0
        try:
            with folder.open(name, position) as file:
                stream = decompressing(file, self.compression)
                while position < start.offset and (skipped := stream.read(min(start.offset - position, _STEP))):
                    position += len(skipped)
                yield from read_frames(stream, longest, crcs)
        except BrokenStream as broken:
            raise BrokenCompression(str(broken), start.number, start.offset) from None
        except BrokenRecord as broken:
            offset = start.offset + (broken.offset or 0)
            raise type(broken)(broken.cause, start.number + broken.number, offset) from None


def index_of(sizes: Sequence[int]) -> bytes:
    """As DALI reads it: the offset and length of each record's frame."""
    return b"".join(b"%d %d\n" % line for line in zip(accumulate(sizes, initial=0), sizes, strict=False))


def offsets_in(index: bytes) -> np.ndarray:
    return np.array(index.split()[::2], np.int64)

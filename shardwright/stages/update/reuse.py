"""Reads the old records of unchanged images. A part's lie side by side, since the order is a hash of the names."""

import contextlib
from typing import NamedTuple

from shardwright.model import activity
from shardwright.model.errors import MissingFileError
from shardwright.model.options.images import ImageOptions
from shardwright.model.outcome import Outcome, PreviousRecord
from shardwright.model.sample import Sample
from shardwright.storage import Folder
from shardwright.tfrecord.compression import decompressing
from shardwright.tfrecord.framing import FRAME_OVERHEAD, MAX_RECORD, BrokenRecord, BrokenStream, Readable, read_frames

_LONGEST_SKIP = 1 << 22


class Kept(NamedTuple):
    record: bytes
    outcome: Outcome


def old_record(sample: Sample, options: ImageOptions) -> PreviousRecord | None:
    previous = sample.previous
    if not previous or previous.digest != sample.digest:
        return None
    if sample.copy and sample.target.moves and previous.name != sample.name:
        return None  # its name seeded its moves, which the annotations could not follow under the new one
    record = next((record for record in previous.records if record.copy == sample.copy), None)
    pixels = record.outcome.source_width * record.outcome.source_height if record else 0
    return record if pixels <= options.max_pixels and sample.file.size <= options.max_file_size else None


class OldShards(contextlib.ExitStack):
    def __init__(self, output: Folder, compression: str) -> None:
        super().__init__()
        self._output, self._compression = output, compression
        self._open: dict[str, tuple[Readable, int]] = {}  # with the offset that comes next

    def read(self, old: PreviousRecord) -> Kept | None:
        """None if it is lost or damaged."""
        activity.working_on(self._output.path(old.shard))
        try:
            stream = self._at(old.shard, old.offset)
            record = next(read_frames(stream, MAX_RECORD))
        except (BrokenRecord, BrokenStream, MissingFileError, StopIteration):
            return None
        self._open[old.shard] = stream, old.offset + len(record) + FRAME_OVERHEAD
        return Kept(record, old.outcome)

    def _at(self, shard: str, offset: int) -> Readable:
        stream, position = self._open.pop(shard, (None, 0))
        is_plain = self._compression == "none"
        if not stream or position > offset or (is_plain and offset - position > _LONGEST_SKIP):
            self._open.clear()
            self.close()
            position = offset if is_plain else 0
            stream = decompressing(self.enter_context(self._output.open(shard, position)), self._compression)
        while position < offset and (skipped := stream.read(min(offset - position, _LONGEST_SKIP))):
            position += len(skipped)
        return stream

"""`WriteToTFRecord`'s own sink, pointed at the staging folder."""

import contextlib
from collections.abc import Iterable

import apache_beam as beam
from apache_beam.io.filebasedsink import FileBasedSinkWriter
from apache_beam.io.filesystem import CompressionTypes
from apache_beam.io.tfrecordio import _TFRecordSink

from shardwright.containers.compression import compressing
from shardwright.storage import Folder


class _ShardFile(contextlib.ExitStack):
    """Appears whole when it is closed, and not at all if its block fails."""

    def __init__(self, folder: Folder, name: str, compression: str) -> None:
        super().__init__()
        self._file = self.enter_context(compressing(self.enter_context(folder.create(name)), compression))
        self.crcs = bytearray()

    def write(self, frame: bytes) -> None:
        self._file.write(frame)
        self.crcs += frame[-4:]


class ShardSink(_TFRecordSink):
    """Beam's writer encodes and frames each record, and closes the file.

    We open it, because Beam reads a path as a glob and compresses several times more slowly. We also choose its
    records, because Beam has no size option and shuffles every record to reach a number of shards.
    It frames the parts too, through `write_encoded_record`, since a shard may be joined from their bytes.
    """

    def __init__(self, folder: Folder, compression: str = "none") -> None:
        super().__init__(folder.url, beam.coders.BytesCoder(), "", 0, "", CompressionTypes.UNCOMPRESSED)  # type: ignore[no-untyped-call]
        self._folder, self._compression = folder, compression

    def open(self, temp_path: str) -> _ShardFile:
        return _ShardFile(self._folder, temp_path, self._compression)

    def write_shard(self, name: str, records: Iterable[bytes]) -> bytes:
        writer = FileBasedSinkWriter(self, name)
        with writer.temp_handle:
            for record in records:
                writer.write(record)
            writer.close()
        return bytes(writer.temp_handle.crcs)

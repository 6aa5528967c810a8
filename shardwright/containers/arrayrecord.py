"""ArrayRecord files, which hold the same Examples as TFRecord files do, and an index at their end."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import IO, Any

from shardwright.containers.base import COLOUR16, GREY16, OTHER_PNG, Container, Position, on_disk, sound_records
from shardwright.containers.framing import MAX_RECORD
from shardwright.containers.salvage import LostRange
from shardwright.core.errors import UsageError
from shardwright.storage.base import Folder

_BLOCK, _BLOCK_HEADER = 1 << 16, 24  # a file is whole blocks, of which the last holds only the index's position
_PER_RECORD, _PER_FILE = 52, 400  # beyond a TFRecord frame: a chunk's header and an entry in the index
_WRITING = "group_size:1,uncompressed"  # Grain wants one record to a chunk
_READING = "readahead_buffer_size:0,max_parallelism:0"  # threads would not survive the fork of a data loader
_SYSTEM_ERRORS = ("read() failed", "open() failed", "stat() failed")


def _library() -> Any:
    try:
        from array_record.python import array_record_module
    except ImportError:
        raise UsageError(
            "ArrayRecord files take the package array_record. In the Shardwright folder, run "
            "pip install '.[arrayrecord]'."
        ) from None
    return array_record_module


def _path_of(file: IO[bytes]) -> str:
    """The library takes only paths, and a temporary file has no other."""
    return f"/dev/fd/{file.fileno()}"


class ArrayRecord(Container):
    name = "arrayrecord"
    extension = "array_record"
    file_kind = "an ArrayRecord file"
    seeks = ends_with_index = True
    misread_pngs = frozenset([GREY16, COLOUR16, OTHER_PNG])  # TFDS takes low bytes, and a palette's indices

    def check(self, cap: int | None) -> None:
        super().check(cap)
        _library()
        if cap and cap < 2 * _BLOCK:
            raise UsageError("An ArrayRecord file has at least 128KiB. Raise --shard-size, or use --shard-records.")

    def capacity(self, cap: int) -> int:
        return (cap // _BLOCK - 1) * (_BLOCK - _BLOCK_HEADER) - _PER_FILE

    def size_of(self, framed: int) -> int:
        return framed + _PER_RECORD

    def write(self, file: IO[bytes], records: Iterable[bytes]) -> None:
        writer = _library().ArrayRecordWriter(_path_of(file), _WRITING)
        try:
            for record in records:
                writer.write(record)
            writer.close()
        except RuntimeError as error:
            raise OSError(_cause(error)) from None
        finally:
            with contextlib.suppress(RuntimeError):
                writer.close()

    def read(self, file: IO[bytes], longest: int = MAX_RECORD) -> Iterator[bytes]:
        return sound_records(self.salvage(file, longest))

    def records(
        self, folder: Folder, name: str, longest: int = MAX_RECORD, start: Position | None = None
    ) -> Iterator[bytes]:
        first = start.number if start else 0
        with folder.open(name) as file:
            yield from sound_records(self.salvage(file, longest, first), first)

    def salvage(self, file: IO[bytes], longest: int, first: int = 0) -> Iterator[bytes | LostRange]:
        library = _library()
        with on_disk(file) as local:
            while True:
                reader = None
                try:
                    reader = library.ArrayRecordReader(_path_of(local), _READING)
                    if not reader.ok():  # as for a file that was cut, which would pass for one without records
                        reader.close()
                        raise RuntimeError("it does not open")
                except RuntimeError as error:
                    yield LostRange(0, None, f"its index is missing or damaged ({_damage(error)})")
                    return
                try:
                    reader.seek(first)
                    while first < reader.num_records():
                        yield reader.read()
                        first += 1
                    return
                except RuntimeError as error:  # and the reader is of no more use
                    yield LostRange(first, first + 1, f"its chunk is damaged ({_damage(error)})", unit="records")
                    first += 1
                finally:
                    with contextlib.suppress(RuntimeError):
                        reader.close()


def _cause(error: RuntimeError) -> str:
    return str(error).partition(";")[0][:200]


def _damage(error: RuntimeError) -> str:
    """Raises OSError where it is the disk that failed."""
    if any(call in str(error) for call in _SYSTEM_ERRORS):
        raise OSError(_cause(error))
    return _cause(error)

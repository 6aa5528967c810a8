"""Gzip and zlib around a TFRecord file, through ISA-L, which is several times faster than zlib."""

import contextlib
import io
import zlib
from collections.abc import Iterator
from typing import Any

from isal import igzip_lib, isal_zlib

from shardwright.containers.framing import BrokenStream, Readable, Writable, starts_with_frame

SUFFIXES = {"none": "", "gzip": ".gz", "zlib": ".zlib"}
_WINDOW_BITS = {"gzip": 31, "zlib": 15}
_FLAGS = {"gzip": igzip_lib.DECOMP_GZIP, "zlib": igzip_lib.DECOMP_ZLIB}
_FIRST_BLOCK = 8


def detect_compression(head: bytes) -> str:
    # A plain file can start with gzip's two bytes by chance, so its CRC has the first word.
    if starts_with_frame(head):
        return "none"
    if head[:3] == b"\x1f\x8b\x08":
        return "gzip"
    if len(head) >= 2 and head[0] & 0x8F == 8 and int.from_bytes(head[:2]) % 31 == 0:
        return "zlib"
    return "none"


class _Deflater:
    """Gives the same bytes in every process, which ISA-L by itself does not.

    At the start of a stream, its fast loop on x86 hashes the address of its state in place of the data. A first block
    of 4 to 16 bytes is too short for that loop, so we begin with one.
    """

    def __init__(self, file: Writable, compression: str) -> None:
        self._file, self._lacking = file, _FIRST_BLOCK
        self._compressor = isal_zlib.compressobj(1, wbits=_WINDOW_BITS[compression])

    def write(self, data: bytes | memoryview, /) -> None:
        if self._lacking:
            start, data = data[: self._lacking], memoryview(data)[self._lacking :]
            self._lacking -= len(start)
            self._file.write(self._compressor.compress(start))
            if not self._lacking:
                self._file.write(self._compressor.flush(isal_zlib.Z_SYNC_FLUSH))
        self._file.write(self._compressor.compress(data))

    def finish(self) -> None:
        self._file.write(self._compressor.flush())


@contextlib.contextmanager
def compressing(file: Writable, compression: str) -> Iterator[Writable]:
    if compression == "none":
        yield file
        return
    deflater = _Deflater(file, compression)
    yield deflater
    deflater.finish()


def deflated(data: memoryview) -> bytes:
    """As a zlib stream. `data` must be contiguous."""
    deflater = _Deflater(file := io.BytesIO(), "zlib")
    deflater.write(data.cast("B"))
    deflater.finish()
    return file.getvalue()


class _Inflater(io.RawIOBase):
    """Unlike Beam's reader, it notices a stream that stops short of its end."""

    def __init__(self, file: Readable, compression: str) -> None:
        self._file, self._compression = file, compression
        self._stream = igzip_lib.IgzipDecompressor(_FLAGS[compression])

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            packed = b""
            if self._stream.eof:  # gzip files may be concatenated
                packed = self._stream.unused_data or self._file.read(1 << 17)
                if not packed:
                    return 0
                self._stream = igzip_lib.IgzipDecompressor(_FLAGS[self._compression])
            elif self._stream.needs_input and not (packed := self._file.read(1 << 17)):
                raise BrokenStream(f"the {self._compression} stream stops before its end")
            try:
                data = self._stream.decompress(packed, len(buffer))
            except igzip_lib.IsalError as error:  # type: ignore[misc]
                raise BrokenStream(f"the {self._compression} stream is damaged ({error})") from None
            if data:
                buffer[: len(data)] = data
                return len(data)


class _CarefulInflater(io.RawIOBase):
    """Gives every byte in front of a fault, which ISA-L drops with the rest of its block."""

    def __init__(self, file: Readable, compression: str) -> None:
        self._blocks, self._block = _inflate_carefully(file, compression), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._block = self._block or memoryview(next(filter(None, self._blocks), b""))
        length = min(len(buffer), len(self._block))
        buffer[:length], self._block = self._block[:length], self._block[length:]
        return length


def _inflate_carefully(file: Readable, compression: str) -> Iterator[bytes]:
    stream = zlib.decompressobj(_WINDOW_BITS[compression])
    while packed := stream.unused_data or file.read(1 << 14):
        stream = zlib.decompressobj(_WINDOW_BITS[compression]) if stream.eof else stream
        before = stream.copy()
        try:
            yield stream.decompress(packed)
        except zlib.error as error:
            with contextlib.suppress(zlib.error):
                yield from (before.decompress(packed[at : at + 1]) for at in range(len(packed)))
            raise BrokenStream(f"the {compression} stream is damaged ({error})") from None
    if not stream.eof:
        raise BrokenStream(f"the {compression} stream stops before its end")


def decompressing(file: Readable, compression: str, carefully: bool = False) -> Readable:
    if compression == "none":
        return file
    return io.BufferedReader((_CarefulInflater if carefully else _Inflater)(file, compression), 1 << 14)

"""Unpacks a zip's member, never beyond its stated size, and checks its CRC. Other spans pass as they are."""

import bz2
import io
import lzma
import struct
from collections.abc import Iterator
from typing import IO, Any

from isal import igzip_lib, isal_zlib

from shardwright.storage.archives.member import damaged
from shardwright.storage.spans import PLAIN, Span, Spans, blocks_of

METHODS = _STORED, _DEFLATE, _BZIP2, _LZMA = 0, 8, 12, 14
_HEADER = struct.Struct("<4s22xHH")
_USUAL_HEADER = 512
_STEP = 1 << 18


def read_member(spans: Spans, span: Span, path: str) -> bytes:
    """In one request, as a rule."""
    if span.method == PLAIN:
        return spans.read(span)
    stored = spans.read(span, _USUAL_HEADER)
    if len(stored) < (start := _data_start(stored, path)) + span.length:
        stored = spans.read(span, start)
    return b"".join(_checked(iter([stored[start : start + span.length]]), stored[:start], span, path))


def open_member(spans: Spans, span: Span, path: str) -> IO[bytes]:
    """Only a plain span can seek."""
    if span.method == PLAIN:
        return spans.open(span)
    return io.BufferedReader(_Blocks(_member_blocks(spans, span, path)))


def plain_span(spans: Spans, span: Span, path: str) -> Span:
    """Where the member's own bytes can be read by ranges. If it is compressed, that is in the spool."""
    if span.method == PLAIN:
        return span
    if span.method == _STORED:
        for _ in _member_blocks(spans, span, path):  # ranges cannot be checked against the CRC
            pass
        return span.part(len(_header(spans, span, path)), span.length)
    name = spans.spool.name_for(spans.root.url, span)
    if not spans.spool.folder.stat(name):
        with spans.spool.folder.create(name, durable=True) as file:
            file.writelines(_member_blocks(spans, span, path))
    return Span.spooled((name, 0), span.size)


def _data_start(header: bytes, path: str) -> int:
    if len(header) < _HEADER.size or not header.startswith(b"PK\3\4"):
        raise damaged(path, "its header in the archive is broken")
    return int(_HEADER.size + sum(_HEADER.unpack_from(header)[1:]))


def name_crc(name: bytes) -> int:
    """A name has no checksum, but stands twice in a zip. Through this, the check of the data compares the two."""
    return isal_zlib.crc32(name.replace(b"\\", b"/"))


def _header(spans: Spans, span: Span, path: str) -> bytes:
    start = _data_start(spans.read(span.part(0, _HEADER.size)), path)
    # A damaged length must not lead beyond the end of the file, which would look like a file that changed.
    if len(header := spans.read(span.part(0, 0), start)) < start or not spans.read(
        span.part(start + span.length, 0), 1
    ):
        raise damaged(path, "its header in the archive is broken")
    return header


def _member_blocks(spans: Spans, span: Span, path: str) -> Iterator[bytes]:
    header = _header(spans, span, path)
    with spans.open(span.part(len(header), span.length)) as file:
        yield from _checked(blocks_of(file, span.length), header, span, path)


def _checked(stored: Iterator[bytes], header: bytes, span: Span, path: str) -> Iterator[bytes]:
    """The last block comes only after the check, so that no reader gets the whole of a damaged member."""
    size, crc, last = 0, 0, b""
    try:
        for block in stored if span.method == _STORED else _inflated(stored, span):
            if (size := size + len(block)) > span.size:
                raise damaged(path, "it unpacks to more than the size that the archive states")
            if last:
                yield last
            crc, last = isal_zlib.crc32(block, crc), block
    except (igzip_lib.IsalError, lzma.LZMAError, OSError, struct.error):  # type: ignore[misc]
        raise damaged(path, "it cannot be unpacked from the archive") from None
    name = header[_HEADER.size : _HEADER.size + _HEADER.unpack_from(header)[1]]
    if (size, crc, name_crc(name)) != (span.size, span.crc, span.name_crc):
        raise damaged(path, "it fails the archive's CRC, or has two names there")
    yield last


def _inflated(stored: Iterator[bytes], span: Span) -> Iterator[bytes]:
    inflater: Any = None
    for block in stored:
        if inflater is None and span.method == _LZMA:
            # The zip's form of the header lacks the size, and a dictionary beyond that size is of no use.
            properties, dictionary = struct.unpack_from("<4xBL", block)
            block = struct.pack("<BLq", properties, min(dictionary, max(span.size, 1 << 12)), -1) + block[9:]
            inflater = lzma.LZMADecompressor(lzma.FORMAT_ALONE)
        elif inflater is None:
            is_deflate = span.method == _DEFLATE
            inflater = igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_DEFLATE) if is_deflate else bz2.BZ2Decompressor()
        while not inflater.eof and (data := inflater.decompress(block, _STEP)):
            block = b""
            yield data


class _Blocks(io.RawIOBase):
    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks, self._rest = blocks, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._blocks, b""))
        length = min(len(buffer), len(self._rest))
        buffer[:length], self._rest = self._rest[:length], self._rest[length:]
        return length

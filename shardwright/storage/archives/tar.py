"""Walks through a tar, plain or compressed.

`tarfile` takes a damaged header or a cut for the end of the archive, and is several times slower.
"""

import bz2
import contextlib
import lzma
import re
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from isal import igzip, igzip_lib

from shardwright.model import activity
from shardwright.model.errors import UsageError
from shardwright.model.text import as_text
from shardwright.storage.archives.member import Flaw, Member, cut_short, damaged, named
from shardwright.storage.spans import Span, Spans
from shardwright.storage.spool import SpoolWriter

BLOCK = 512
_ZEROS = bytes(BLOCK)
_MOST_PADDING, _LONGEST_HEADER, _STEP = 16 << 20, 16 << 20, 1 << 20
_COMPRESSED: dict[bytes, Any] = {b"\x1f\x8b": igzip.open, b"BZh": bz2.open, b"\xfd7zXZ\0": lzma.open}
_PAX_RECORD = re.compile(rb"(\d{1,9}) ([^=]+)=")
_FLAWS = dict.fromkeys(b"0\x007", Flaw.NONE) | dict.fromkeys(b"12", Flaw.LINK)
_FOLDERS_AND_LABELS, _WITHOUT_DATA = b"5DV", b"123456"


class _Header(NamedTuple):
    name: bytes
    size: int
    kind: int


def is_tar(head: bytes) -> bool:
    return head.startswith(tuple(_COMPRESSED)) or head[:BLOCK] == _ZEROS or _header(head[:BLOCK]) is not None


class TarReader:
    """Iterate for the members. The one in hand can be read or kept, once."""

    def __init__(self, spans: Spans, archive: Span, path: str) -> None:
        self._archive, self._path = archive, path
        self._file = spans.open(archive)
        head = self._file.read(BLOCK)
        self._file.seek(0)
        opener = next((opener for start, opener in _COMPRESSED.items() if head.startswith(start)), None)
        self.is_compressed = bool(opener) and not _header(head)
        if opener and self.is_compressed:
            self._file = opener(self._file, "rb")
        self.position = 0

    def __iter__(self) -> Iterator[Member]:
        extended: dict[bytes, bytes] = {}
        zeros = 0
        while block := self._read(BLOCK):
            if block == _ZEROS[: len(block)]:
                if (zeros := zeros + len(block)) > _MOST_PADDING:
                    raise damaged(self._path, "a long run of zeros stands where members should be")
                continue  # another tar may follow the end of this one
            header, zeros = self._checked(block), 0
            if header.kind in b"xXgLK":
                extended |= self._extension(header)
                continue
            name = extended.get(b"GNU.sparse.name") or extended.get(b"path") or header.name
            size = 0 if header.kind in _WITHOUT_DATA else int(extended.get(b"size", header.size))
            end = self.position + size + -size % BLOCK
            if size >= 2**62 or (not self.is_compressed and end > self._archive.size):
                raise cut_short(self._path, f"it ends inside {as_text(name)}")
            flaw = _FLAWS.get(header.kind, Flaw.SPECIAL)
            if any(key.startswith(b"GNU.sparse") for key in extended):
                flaw = Flaw.SPECIAL
            extended = {}
            if header.kind not in _FOLDERS_AND_LABELS and not name.endswith(b"/"):
                yield named(as_text(name), self._archive.part(self.position, size), flaw)
            self._skip_to(end)
        if zeros < BLOCK or extended:
            raise cut_short(self._path, "the mark of its end is missing")

    def read(self, member: Member) -> bytes:
        return b"".join(self._blocks(member.span.size))

    def kept(self, member: Member, spool: SpoolWriter) -> Member:
        """With a span that can be read later on."""
        if not self.is_compressed:
            return member
        return member._replace(span=Span.spooled(spool.add(self._blocks(member.span.size)), member.span.size))

    def _checked(self, block: bytes) -> _Header:
        if header := _header(block):
            # The map of an old sparse file may go on in further blocks.
            goes_on = header.kind == ord("S") and block[482]
            while goes_on:
                goes_on = b"".join(self._blocks(BLOCK))[504]
            return header
        if self.position == len(block) and self.is_compressed:
            raise UsageError(f"{self._path} is compressed, but holds no tar. Unpack it, and give that as INPUT.")
        if len(block) < BLOCK:
            raise cut_short(self._path, "it ends inside a header")
        raise damaged(self._path, f"the header at byte {self.position - BLOCK:,} is broken")

    def _extension(self, header: _Header) -> dict[bytes, bytes]:
        """What a pax header or a GNU long name says of the next member."""
        broken = damaged(self._path, f"the extended header at byte {self.position - BLOCK:,} is broken")
        if header.size > _LONGEST_HEADER:
            raise broken
        data = b"".join(self._blocks(header.size + -header.size % BLOCK))[: header.size]
        if header.kind in b"LKg":
            return {b"path": data.partition(b"\0")[0]} if header.kind == ord("L") else {}
        records, at = {}, 0
        while at < len(data) and data[at]:
            found = _PAX_RECORD.match(data, at)
            if not found or not found.end() < (at := at + int(found[1])) <= len(data):
                raise broken
            records[found[2]] = data[found.end() : at - 1]
        if not re.fullmatch(rb"\d{1,18}", records.get(b"size", b"0")):
            raise broken
        return records

    def _skip_to(self, position: int) -> None:
        if not self.is_compressed:
            self.position = self._file.seek(position)
        for _ in self._blocks(position - self.position):
            pass

    def _blocks(self, size: int) -> Iterator[bytes]:
        while size:
            activity.working_on(self._path)
            if not (block := self._read(min(size, _STEP))):
                raise cut_short(self._path, "it ends inside a member")
            size -= len(block)
            yield block

    def _read(self, size: int) -> bytes:
        try:
            data = self._file.read(size)
        except EOFError:
            raise cut_short(self._path, "its compressed stream stops before its end") from None
        except (OSError, lzma.LZMAError, igzip_lib.IsalError) as error:  # type: ignore[misc]
            raise damaged(self._path, f"it cannot be unpacked ({error})") from None
        self.position += len(data)
        return data


def _number(field: bytes) -> int:
    if field[0] == 0x80:  # for members of 8 GB and more
        return int.from_bytes(field[1:])
    return int(field.partition(b"\0")[0].strip() or b"0", 8)


def _header(block: bytes) -> _Header | None:
    with contextlib.suppress(ValueError):
        if len(block) == BLOCK and _is_sum_right(block) and (size := _number(block[124:136])) >= 0:
            name = block[:100].partition(b"\0")[0]
            if block[257:263] == b"ustar\0" and block[345]:
                name = block[345:500].partition(b"\0")[0] + b"/" + name
            return _Header(name, size, block[156])
    return None


def _is_sum_right(block: bytes) -> bool:
    # Adler-32 starts with one more than the sum of the bytes, and cannot overflow on half a block.
    total = (zlib.adler32(block[:256]) & 0xFFFF) + (zlib.adler32(block[256:]) & 0xFFFF) - 2
    total, stated = total - sum(block[148:156]) + 8 * ord(" "), _number(block[148:156])
    return stated == total or stated == total - 256 * sum(byte > 127 for byte in block)  # some add signed bytes

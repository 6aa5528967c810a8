"""Walks through a tar, plain or compressed. `tarfile` parses it, but would take damage or a cut for its end."""

import bz2
import contextlib
import lzma
import tarfile
from collections.abc import Iterator
from itertools import chain
from typing import Any, Self

from isal import igzip, igzip_lib

from shardwright.core import activity
from shardwright.core.errors import UsageError
from shardwright.storage.archives.member import Flaw, Member, cut_short, damaged, named
from shardwright.storage.spans import Span, Spans
from shardwright.storage.spool import SpoolWriter

TAR_BLOCK = tarfile.BLOCKSIZE
_MOST_PADDING, _LONGEST_HEADER, _STEP = 16 << 20, 16 << 20, 1 << 20
_COMPRESSED: dict[bytes, Any] = {b"\x1f\x8b": igzip.open, b"BZh": bz2.open, b"\xfd7zXZ\0": lzma.open}
_VOLUME_LABELS = (b"D", b"V")


def is_tar(head: bytes) -> bool:
    return head.startswith(tuple(_COMPRESSED)) or head[:TAR_BLOCK] == bytes(TAR_BLOCK) or _is_header(head[:TAR_BLOCK])


def _is_header(block: bytes) -> bool:
    with contextlib.suppress(tarfile.HeaderError):
        return bool(tarfile.TarInfo.frombuf(block, "utf-8", "surrogateescape"))
    return False


class _EndOfTar(Exception):
    """Other bytes follow it."""


class _Stream:
    """What `tarfile` reads from. It keeps the last block, which tells a broken header from the end of the archive."""

    def __init__(self, file: Any, path: str, is_compressed: bool, size: int) -> None:
        self._file, self.path, self.is_compressed, self._size = file, path, is_compressed, size
        self.position, self.last, self.zeros = 0, b"", 0

    def tell(self) -> int:
        return self.position

    def seek(self, position: int) -> None:
        if position < self.position:
            raise damaged(self.path, f"the header before byte {self.position:,} is broken")
        if not self.is_compressed:
            self.position = self._file.seek(min(position, self._size))
        while self.position < position:
            if not self.read(min(position - self.position, _STEP)):
                raise cut_short(self.path, "it ends inside a member")

    def has_further_header(self) -> bool:
        """Reads to the end. A signature may follow a tar's end, but a header there means that members were zeroed."""
        last = self.last
        for block in chain([last], iter(lambda: self.read(TAR_BLOCK), b"")):
            if (last := block)[257:262] == b"ustar":
                return True
        return last == bytes(TAR_BLOCK)  # the real end, after the remains of a member

    def read(self, size: int) -> bytes:
        activity.working_on(self.path)
        if not 0 <= size <= _LONGEST_HEADER:
            raise damaged(self.path, f"the extended header at byte {self.position - TAR_BLOCK:,} is broken")
        try:
            self.last = self._file.read(size)
        except EOFError:
            raise cut_short(self.path, "its compressed stream stops before its end") from None
        except (OSError, lzma.LZMAError, igzip_lib.IsalError) as error:  # type: ignore[misc]
            raise damaged(self.path, f"it cannot be unpacked ({error})") from None
        self.position += len(self.last)
        return bytes(self.last)


class _StrictHeader(tarfile.TarInfo):
    @classmethod
    def fromtarfile(cls, archive: Any) -> Self:
        stream: _Stream = archive.fileobj
        start = stream.position
        try:
            header = super().fromtarfile(archive)
        except (tarfile.HeaderError, ValueError, IndexError, RecursionError):
            _check_end(stream, start)
            raise
        stream.zeros = 0
        return header


def _check_end(stream: _Stream, start: int) -> None:
    """Passes only for the zeros that end a tar. Another tar may follow them."""
    is_first_block = stream.position - start <= TAR_BLOCK
    if is_first_block and not stream.last.strip(b"\0"):
        stream.zeros += len(stream.last)
        if stream.zeros > _MOST_PADDING:
            raise damaged(stream.path, "a long run of zeros stands where members should be")
        if len(stream.last) < TAR_BLOCK and stream.zeros < TAR_BLOCK:
            raise cut_short(stream.path, "the mark of its end is missing")
    elif stream.zeros >= 2 * TAR_BLOCK and not stream.has_further_header():
        raise _EndOfTar
    elif not start and is_first_block and stream.is_compressed:
        raise UsageError(f"{stream.path} is compressed, but holds no tar. Unpack it, and give that as INPUT.")
    elif len(stream.last) < TAR_BLOCK:
        raise cut_short(stream.path, "it ends inside a header")
    else:
        raise damaged(stream.path, f"the header at byte {start:,} is broken")


class TarReader:
    """Iterate for the members. The one in hand can be read or kept, once."""

    def __init__(self, spans: Spans, archive: Span, path: str) -> None:
        self._archive, self._path, file = archive, path, spans.open(archive)
        head = file.read(TAR_BLOCK)
        file.seek(0)
        opener = next((opener for start, opener in _COMPRESSED.items() if head.startswith(start)), None)
        self.is_compressed = bool(opener) and not _is_header(head)
        file = opener(file, "rb") if opener and self.is_compressed else file
        self._stream: Any = _Stream(file, path, self.is_compressed, archive.size)

    @property
    def position(self) -> int:
        return int(self._stream.position)

    def __iter__(self) -> Iterator[Member]:
        try:
            tar = tarfile.TarFile(fileobj=self._stream, tarinfo=_StrictHeader, ignore_zeros=True, encoding="utf-8")
            while header := tar.next():
                tar.members.clear()  # type: ignore[attr-defined]  # it would keep every header
                if tar.offset >= 2**62 or (not self.is_compressed and tar.offset > self._archive.size):
                    raise cut_short(self._path, f"it ends inside {header.name}")
                if not header.isdir() and header.type not in _VOLUME_LABELS and not header.name.endswith("/"):
                    yield self._member(header)
        except _EndOfTar:
            return
        except tarfile.TarError as error:
            raise damaged(self._path, f"a header before byte {self.position:,} is broken ({error})") from None

    def _member(self, header: tarfile.TarInfo) -> Member:
        is_plain = header.isreg() and not header.issparse()
        flaw = Flaw.NONE if is_plain else Flaw.LINK if header.issym() or header.islnk() else Flaw.SPECIAL
        size = max(0, header.size) if is_plain else 0
        return named(header.name, self._archive.part(header.offset_data, size), flaw)

    def read(self, member: Member) -> bytes:
        return b"".join(self._blocks(member.span.size))

    def kept(self, member: Member, spool: SpoolWriter) -> Member:
        """With a span that can be read later on."""
        if not self.is_compressed:
            return member
        return member._replace(span=Span.spooled(spool.add(self._blocks(member.span.size)), member.span.size))

    def _blocks(self, size: int) -> Iterator[bytes]:
        while size:
            if not (block := self._stream.read(min(size, _STEP))):
                raise cut_short(self._path, "it ends inside a member")
            size -= len(block)
            yield block

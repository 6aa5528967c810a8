"""Lists a zip's members one at a time. `zipfile` would hold half a kilobyte for each."""

import stat
import struct
import zlib
from collections.abc import Iterator
from typing import IO

from shardwright.core.errors import UsageError
from shardwright.storage.archives.member import Flaw, Member, cut_short, damaged, named
from shardwright.storage.archives.zip_data import METHODS, name_crc
from shardwright.storage.spans import Span, Spans

_END, _LOCATOR, _END_64 = struct.Struct("<4s4H2LH"), struct.Struct("<4sLQL"), struct.Struct("<4sQ2H2L4Q")
_ENTRY = struct.Struct("<4s2B5H3L5H2L")
_IS_ENCRYPTED, _IS_UTF8, _UNIX, _IN_EXTRA = 1, 1 << 11, 3, 0xFFFFFFFF
_ZIP64_FIELD, _UNICODE_FIELD = 1, 0x7075
_OTHER_METHODS = {9: "Deflate64", 93: "Zstandard", 95: "XZ", 98: "PPMd"}


def zip_members(spans: Spans, archive: Span, path: str, encoding: str | None = None) -> Iterator[Member]:
    """`encoding` is that of the names that are not UTF-8."""
    # Some names in a legacy encoding are valid UTF-8 by chance, so the others decide.
    is_legacy = bool(encoding) and any(each.flaw is Flaw.LEGACY_NAME for each in zip_members(spans, archive, path))
    with spans.open(archive) as file:
        start, end, shift, stated = _find_directory(file, archive.size, path)
        position, found = file.seek(start), 0
        while position < end:
            entry = file.read(_ENTRY.size)
            if len(entry) < _ENTRY.size or not entry.startswith(b"PK\1\2"):
                raise damaged(path, "its list of members is broken")
            _, _, system, _, flags, method, _, _, crc, length, size, *lengths, _, _, mode, offset = _ENTRY.unpack(entry)
            rest = file.read(sum(lengths))
            position, found = position + _ENTRY.size + sum(lengths), found + 1
            written, fields = rest[: lengths[0]], _extra_fields(rest[lengths[0] : lengths[0] + lengths[1]])
            name, flaw = _name(written, fields, bool(flags & _IS_UTF8) or system == _UNIX, encoding, is_legacy)
            if name.endswith("/") and not size:
                continue
            _check_readable(name, flags, method, path)
            if _IN_EXTRA in (size, length, offset):
                size, length, offset = _widened((size, length, offset), fields.get(_ZIP64_FIELD, b""), path)
            if not 0 <= offset + shift <= start - length - 30 or size >= 2**63 or (not method and size != length):
                raise damaged(path, f"the place or size of {name} is impossible")
            if system == _UNIX and stat.S_ISLNK(mode >> 16):
                flaw = Flaw.LINK
            span = Span(
                archive.file,
                archive.stamp,
                archive.offset + offset + shift,
                length,
                size,
                method,
                crc,
                name_crc(written),
            )
            if not name.endswith("/"):
                yield named(name, span, flaw)
        # Old writers let the count wrap around.
        if position != end or (found - stated) % 0x10000:
            raise damaged(path, f"it lists {found:,} members and claims {stated:,}")


def _find_directory(file: IO[bytes], size: int, path: str) -> tuple[int, int, int, int]:
    """Its start and end, the length of whatever stands before the zip, and the number of members."""
    tail_start = file.seek(max(0, size - 0xFFFF - _END.size - _LOCATOR.size - _END_64.size))
    tail = file.read()
    at = tail.rfind(b"PK\5\6", 0, max(0, len(tail) - _END.size + 4))
    if at < 0:
        raise cut_short(path, "the list of members at its end is missing")
    _, disk, _, _, stated, length, offset, _ = _END.unpack_from(tail, at)
    before = at - _LOCATOR.size - _END_64.size
    if before >= 0 and tail.startswith(b"PK\6\7", at - _LOCATOR.size) and tail.startswith(b"PK\6\6", before):
        *_, disk, _, _, stated, length, offset = _END_64.unpack_from(tail, before)
        at = before
    if disk:
        raise UsageError(f"{path} is one piece of a split zip. Join the pieces first: zip -s 0 FILE --out whole.zip")
    end = tail_start + at
    if length + offset > end:
        raise damaged(path, "bytes are missing before its list of members")
    return end - length, end, end - length - offset, stated


def _extra_fields(extra: bytes) -> dict[int, bytes]:
    fields, at = {}, 0
    while at + 4 <= len(extra):
        kind, length = struct.unpack_from("<HH", extra, at)
        fields[kind], at = extra[at + 4 : at + 4 + length], at + 4 + length
    return fields


def _widened(numbers: tuple[int, ...], field: bytes, path: str) -> list[int]:
    if len(field) < 8 * numbers.count(_IN_EXTRA):
        raise damaged(path, "a zip64 size is missing")
    wide = (int.from_bytes(field[at : at + 8], "little") for at in range(0, 24, 8))
    return [next(wide) if number == _IN_EXTRA else number for number in numbers]


def _name(
    written: bytes, fields: dict[int, bytes], keeps_bytes: bool, encoding: str | None, is_legacy: bool
) -> tuple[str, Flaw]:
    field, flaw = fields.get(_UNICODE_FIELD, b""), Flaw.NONE
    if field and field[1:5] == zlib.crc32(written).to_bytes(4, "little"):
        written, keeps_bytes = field[5:], True
    legacy = None if (encoding or "").startswith("utf") else encoding
    try:
        # macOS writes UTF-8 without saying so, and --label-encoding may be meant for the label file alone.
        name = written.decode(legacy if legacy and is_legacy and not keeps_bytes else "utf-8")
    except UnicodeDecodeError:
        flaw = Flaw.NONE if legacy or keeps_bytes else Flaw.LEGACY_NAME
        try:
            name = written.decode(legacy or ("utf-8" if keeps_bytes else "cp437"), "surrogateescape")
        except UnicodeDecodeError:
            name, flaw = written.decode("cp437"), Flaw.LEGACY_NAME
    return name.replace("\\", "/"), flaw


def _check_readable(name: str, flags: int, method: int, path: str) -> None:
    if flags & _IS_ENCRYPTED:
        raise UsageError(f"{path} is encrypted. Unpack it with its password, and give the folder as INPUT.")
    if method not in METHODS:
        raise UsageError(
            f"{path} packs {name} with {_OTHER_METHODS.get(method, f'method {method}')}, which is not read. "
            "Unpack it, as with 7z x, and give the folder as INPUT."
        )

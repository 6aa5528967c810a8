"""Removes GPS data from a JPEG or a PNG in place: the file keeps its length, its pixels and its other metadata.

Every kept file comes through here, and few have a location. So each search only yields edits, and nothing is copied
until there is one. Broken metadata is searched as far as it goes, and is never an error.
"""

import base64
import binascii
import hashlib
import re
import struct
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from shardwright.images import png
from shardwright.images.jpeg_scans import SEGMENT, START_OF_SCAN


class _Edit(NamedTuple):
    start: int
    replacement: bytes


class _Span(NamedTuple):
    start: int
    end: int


_Search = Callable[[bytes], Iterable[_Edit]]


def without_location(data: bytes) -> bytes:
    """The same object, if it has no location."""
    if data.startswith(b"\xff\xd8"):
        return _without_jpeg_location(data)
    if data.startswith(png.SIGNATURE):
        return _edited(data, _png_edits(data))
    return data


def _edited(data: bytes, edits: Iterable[_Edit]) -> bytes:
    if not (found := list(edits)):
        return data
    edited = bytearray(data)
    for start, replacement in found:
        edited[start : start + len(replacement)] = replacement
    return data if edited == data else bytes(edited)


def _within(data: bytes, spans: Sequence[_Span], search: _Search) -> Iterator[_Edit]:
    """Searches the spans as one block. No edit reaches beyond them."""
    block = b"".join(data[start:end] for start, end in spans)
    if (edited := _edited(block, search(block))) is block:
        return
    position = 0
    for start, end in spans:
        yield _Edit(start, edited[position : position + end - start])
        position += end - start


# EXIF

_TIFF_HEADERS = (b"II*\0", b"MM\0*")
_GPS_DIRECTORY, _EXIF_DIRECTORY, _XMP_TAG, _GPS_VERSION = 0x8825, 0x8769, 700, 0
_ENTRY_SIZE = 12
_TYPE_SIZES = {3: 2, 4: 4, 5: 8, 8: 2, 9: 4, 10: 8, 11: 4, 12: 8, 13: 4}  # the others take one byte
_MOST_DIRECTORIES = 16


class _Entry(NamedTuple):
    tag: int
    type: int
    values: int
    offset: int  # of its values, unless they fit in its place


class _Directory:
    """One of EXIF's tables of tags, with as many of its entries as the block holds."""

    def __init__(self, block: bytes, start: int) -> None:
        self._block, self._start = block, start
        self._order: Literal["little", "big"] = "little" if block.startswith(b"II") else "big"
        stated = int.from_bytes(block[start : start + 2], self._order)
        count = max(0, min(stated, (len(block) - start - 2) // _ENTRY_SIZE))
        self._end = start + 2 + count * _ENTRY_SIZE
        layout = "<HHII" if self._order == "little" else ">HHII"
        self.entries = list(map(_Entry._make, struct.iter_unpack(layout, block[start + 2 : self._end])))
        self.next = int.from_bytes(block[self._end : self._end + 4], self._order)

    def span_of(self, entry: _Entry) -> _Span:
        """Empty for values that lie in the entry itself."""
        size = entry.values * _TYPE_SIZES.get(entry.type, 1)
        if size <= 4 or entry.offset >= len(self._block):
            return _Span(0, 0)
        return _Span(entry.offset, min(entry.offset + size, len(self._block)))

    def blanked(self) -> Iterator[_Edit]:
        for start, end in _merged([_Span(self._start, self._end), *map(self.span_of, self.entries)]):
            yield _Edit(start, bytes(end - start))

    def without(self, tag: int) -> _Edit:
        """The later entries move up, with the offset of the next directory."""
        starts = range(self._start + 2, self._end, _ENTRY_SIZE)
        kept = [
            self._block[at : at + _ENTRY_SIZE] for at, each in zip(starts, self.entries, strict=True) if each.tag != tag
        ]
        table = len(kept).to_bytes(2, self._order) + b"".join(kept) + self._block[self._end : self._end + 4]
        return _Edit(self._start, table + bytes((len(self.entries) - len(kept)) * _ENTRY_SIZE))


def _merged(spans: Iterable[_Span]) -> list[_Span]:
    merged: list[_Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1].end:
            merged[-1] = _Span(merged[-1].start, max(merged[-1].end, end))
        else:
            merged.append(_Span(start, end))
    return merged


def _exif_edits(block: bytes) -> Iterator[_Edit]:
    """`block` starts with a TIFF header."""
    if not block.startswith(_TIFF_HEADERS):
        return
    waiting, seen = [int.from_bytes(block[4:8], "little" if block.startswith(b"II") else "big")], {0}
    while waiting and len(seen) <= _MOST_DIRECTORIES:
        if (start := waiting.pop(0)) in seen:
            continue
        seen.add(start)
        directory = _Directory(block, start)
        first_of_tag = {entry.tag: entry for entry in reversed(directory.entries)}
        waiting.append(directory.next)
        if entry := first_of_tag.get(_EXIF_DIRECTORY):
            waiting.append(entry.offset)
        if entry := first_of_tag.get(_XMP_TAG):
            yield from _within(block, [directory.span_of(entry)], _xmp_edits)
        if (entry := first_of_tag.get(_GPS_DIRECTORY)) and entry.offset:
            gps = _Directory(block, entry.offset)
            # A camera without a receiver still writes the version.
            if any(each.tag != _GPS_VERSION for each in gps.entries):
                yield from gps.blanked()
                yield directory.without(_GPS_DIRECTORY)


# XMP

# EXIF's own properties, and those of drones and of geographers' vocabularies, under any prefix.
_NAMES = (
    rb"(?i:gps(?!VersionID)\w*|\w{0,40}(?:latitude|longt?itude)\w{0,40}"
    rb"|AbsoluteAltitude|(?:\w{0,9}Target)?(?:lat|long?))"
)
_PROPERTY = re.compile(rb":" + _NAMES + rb"(?=[\s=>/])")
_PREFIX = re.compile(rb"[<\s][\w.-]+\Z")
_ATTRIBUTE_VALUE = re.compile(rb"""\s*=\s*(?:"[^"]*"?|'[^']*'?)""")
_LONGEST_PREFIX = 64
# The start of a JPEG or of a PNG. A line break in an attribute is an entity.
_BASE64_IMAGES = [re.compile(start + rb"(?:[\w+/=\s]++|&#x?[0-9AaDd]{1,2};)*+") for start in (b"/9j/", b"iVBORw0KGgo")]
_LINE_BREAK = re.compile(rb"&#\w+;|\s")


def _xmp_edits(text: bytes) -> Iterator[_Edit]:
    """A property becomes white space, so the XML stays well formed."""
    position = 0
    while found := _PROPERTY.search(text, position):
        start, position = _property_at(text, found)
        if start < position:
            yield _Edit(start, b" " * (position - start))
    for pattern in _BASE64_IMAGES:
        for found in pattern.finditer(text):
            yield from _within(text, [_Span(*found.span())], _base64_edits)


def _property_at(text: bytes, name: re.Match[bytes]) -> _Span:
    """The attribute or the element with this name. Empty if the name is only in some text."""
    nothing = _Span(name.end(), name.end())
    prefix = _PREFIX.search(text, max(0, name.start() - _LONGEST_PREFIX), name.start())
    if not prefix or prefix[0][1:] == b"xmlns":
        return nothing
    if not prefix[0].startswith(b"<"):
        value = _ATTRIBUTE_VALUE.match(text, name.end())
        return _Span(prefix.start(), value.end()) if value else nothing
    end = text.find(b">", name.end())
    if end >= 0 and not text.startswith(b"/>", end - 1):
        closing = text.find(b"</" + prefix[0][1:] + name[0], end)
        end = text.find(b">", closing) if closing >= 0 else -1
    return _Span(prefix.start(), end + 1 if end >= 0 else len(text))


def _base64_edits(text: bytes) -> Iterator[_Edit]:
    """A thumbnail, or the unedited photograph that a phone keeps beside a portrait."""
    digits = _LINE_BREAK.sub(b"", text).partition(b"=")[0]
    try:
        image = base64.b64decode(digits + b"==")
    except binascii.Error:
        return
    if (edited := without_location(image)) is not image:
        yield _Edit(0, base64.b64encode(edited).ljust(len(text))[: len(text)])


# Photoshop's resources, and the video of a motion photo

_RESOURCE = re.compile(rb"8BIM\x04[\x22-\x24]\0\0(.{4})", re.DOTALL)  # EXIF and XMP, with their lengths
_MOVIE_HEADER = re.compile(rb"moov(?=\0.{3}[a-z]{4})", re.DOTALL)
_PLACE_BOX = re.compile(rb"\xa9xyz|loci")
_ISO_6709 = re.compile(rb"[+-]\d\d\.\d+[+-]\d{3}\.\d+(?:[+-][\d.]+)?")


def _photoshop_edits(block: bytes) -> Iterator[_Edit]:
    end = 0
    while found := _RESOURCE.search(block, end):
        end = min(len(block), found.end() + int.from_bytes(found[1]))
        search = _exif_edits if block.startswith(_TIFF_HEADERS, found.end()) else _xmp_edits
        yield from _within(block, [_Span(found.end(), end)], search)


def _box_at(data: bytes, name: re.Match[bytes]) -> _Span:
    """The content of an MP4 box, whose length is in front of its name."""
    start = max(0, name.start() - 4)
    end = start + int.from_bytes(data[start : name.start()])
    return _Span(name.end(), max(name.end(), min(end, len(data))))


def _video_edits(data: bytes) -> Iterator[_Edit]:
    end = 0
    while found := _MOVIE_HEADER.search(data, end):
        _, end = header = _box_at(data, found)
        yield from _within(data, [header], _movie_header_edits)


def _movie_header_edits(header: bytes) -> Iterator[_Edit]:
    for found in _ISO_6709.finditer(header):
        yield _Edit(found.start(), bytes(len(found[0])))
    end = 0
    while box := _PLACE_BOX.search(header, end):
        start, end = _box_at(header, box)
        yield _Edit(box.start(), b"free" + bytes(end - start))


# JPEG

_SMALL = 8192  # bytes, which a pattern searches sooner than Python walks their header
_APP_MARKERS, _COMMENT = range(0xE0, 0xF0), 0xFE
_BLOCK = re.compile(
    rb"\xff[\xe1\xed](?P<length>..)(?:(?P<exif>Exif\0.)|(?P<photoshop>Photoshop 3\.0\0)"
    rb"|http://ns\.adobe\.com/xmp/extension/\0(?P<digest>.{32}).{4}(?P<offset>.{4})"
    rb"|http://ns\.adobe\.com/xap/1\.0/.|XMP\0|(?=<\?xpacket|<x:xmpmeta))",
    re.DOTALL,
)


class _Blocks:
    """The metadata of all the pictures in a file. A long block is in pieces, with a segment for each."""

    def __init__(self, data: bytes, segments: Iterable[tuple[re.Match[bytes], int]]) -> None:
        self.exif: list[list[_Span]] = []
        self.xmp: list[_Span] = []
        self.photoshop: list[_Span] = []
        self.extended_xmp = defaultdict[bytes, dict[bytes, _Span]](dict)  # by digest, and by offset
        for found, limit in segments:
            end = min(limit, found.start("length") + int.from_bytes(found["length"]))
            span = _Span(found.end(), max(found.end(), end))
            if found["exif"] and self.exif and not data.startswith(_TIFF_HEADERS, span.start):
                self.exif[-1].append(span)
            elif found["exif"]:
                self.exif.append([span])
            elif found["photoshop"]:
                self.photoshop.append(span)
            elif found["digest"] and found["offset"] not in self.extended_xmp[found["digest"]]:
                self.extended_xmp[found["digest"]][found["offset"]] = span
            else:
                self.xmp.append(span)


def _without_jpeg_location(data: bytes) -> bytes:
    if len(data) < _SMALL and data.endswith(b"\xff\xd9") and not _BLOCK.search(data):
        return data
    spans, first_scan = _header_metadata(data)
    if _has_app1_marker(data, first_scan):  # a further picture follows
        spans.append(_Span(first_scan, len(data)))
    if segments := [(found, end) for start, end in spans for found in _BLOCK.finditer(data, start, end)]:
        data = _without_blocks_location(data, _Blocks(data, segments))
    if not data.endswith(b"\xff\xd9") and (end := data.find(b"\xff\xd9", first_scan)) >= 0:
        data = _edited(data, _within(data, [_Span(end, len(data))], _video_edits))
    return data


def _header_metadata(data: bytes) -> tuple[list[_Span], int]:
    """The segments that say nothing about the pixels, and where the picture's data starts."""
    spans, position = [], 2
    while (found := SEGMENT.search(data, position)) and found.end() + 2 <= len(data):
        start = found.end()
        marker, position = data[start - 1], min(len(data), start + (data[start] << 8 | data[start + 1]))
        if marker == START_OF_SCAN:
            break
        if marker in _APP_MARKERS or marker == _COMMENT:
            spans.append(_Span(found.start(), position))
    return spans, position


def _has_app1_marker(data: bytes, start: int) -> bool:
    """A picture's data holds no marker. NumPy looks six times as fast as a pattern does."""
    for offset in (start, start + 1):
        if offset + 2 <= len(data) and 0xE1FF in np.frombuffer(data, "<u2", (len(data) - offset) // 2, offset):
            return True
    return False


def _without_blocks_location(data: bytes, blocks: _Blocks) -> bytes:
    """One block at a time, since a thumbnail's lies inside another."""
    for pieces in blocks.exif:
        data = _edited(data, _within(data, pieces, _exif_edits))
    for span in blocks.xmp:
        data = _edited(data, _within(data, [span], _xmp_edits))
    if blocks.photoshop:
        data = _edited(data, _within(data, blocks.photoshop, _photoshop_edits))
    for digest, by_offset in blocks.extended_xmp.items():
        pieces = [span for _, span in sorted(by_offset.items())]
        if (edited := _edited(data, _within(data, pieces, _xmp_edits))) is not data:
            data = _edited(edited, _digest_edits(edited, digest, pieces, blocks.xmp))
    return data


def _digest_edits(data: bytes, old: bytes, pieces: Sequence[_Span], packets: Sequence[_Span]) -> Iterator[_Edit]:
    """Extended XMP is named by its MD5, in each of its segments and in the packet that it extends."""
    content = b"".join(data[start:end] for start, end in pieces)
    new = hashlib.md5(content, usedforsecurity=False).hexdigest().upper().encode()
    for piece in pieces:
        yield _Edit(piece.start - len(old) - 8, new)  # two numbers follow it
    for start, end in packets:
        if (found := data.find(old, start, end)) >= 0:
            yield _Edit(found, new)


# PNG

_CHUNK_HEAD, _CHUNK_OVERHEAD = struct.Struct(">I4s"), 12
_TEXT_CHUNKS, _EXIF_CHUNKS = (b"tEXt", b"zTXt", b"iTXt"), (b"eXIf", b"exIf")
_PADDING = b"paDd"  # a private chunk, which every reader skips
_LONGEST_TEXT = 1 << 26
_GPS_KEYWORD = re.compile(rb"(?:.*:)?" + _NAMES)  # as ImageMagick's exif:GPSLatitude
_PROFILE_HEAD = re.compile(rb"\s*\S+\s+\d+\s")  # its name and its length, before lines of hex digits
_HEX_LINE = re.compile(rb"[0-9A-Fa-f]+")


def _png_edits(data: bytes) -> Iterator[_Edit]:
    position, kind = len(png.SIGNATURE), b""
    while kind != b"IEND" and position + _CHUNK_OVERHEAD <= len(data):
        length, kind = _CHUNK_HEAD.unpack_from(data, position)
        start, position = position, position + length + _CHUNK_OVERHEAD
        if position <= len(data) and (kind in _TEXT_CHUNKS or kind in _EXIF_CHUNKS):
            content = data[start + _CHUNK_HEAD.size : position - 4]
            edited = _edited(content, _profile_edits(content)) if kind in _EXIF_CHUNKS else _text_chunk(kind, content)
            if edited is not content:
                yield _Edit(start, _chunks_of_length(kind, edited, length))
    if position < len(data):
        yield from _within(data, [_Span(position, len(data))], _appended_edits)


def _chunks_of_length(kind: bytes, content: bytes, length: int) -> bytes:
    """They take the room of a chunk with `length` bytes. Content that leaves no room for the padding is dropped."""
    if len(content) == length:
        return png.chunk(kind, content)
    if content and (spare := length - len(content) - _CHUNK_OVERHEAD) >= 0:
        return png.chunk(kind, content) + png.chunk(_PADDING, bytes(spare))
    return png.chunk(_PADDING, bytes(length))


def _text_chunk(kind: bytes, content: bytes) -> bytes:
    """The same object if it has no location, and empty if all of it must go."""
    keyword, _, rest = content.partition(b"\0")
    if _GPS_KEYWORD.fullmatch(keyword[:80]):
        return b""
    is_profile = keyword.startswith(b"Raw profile type")
    if not is_profile and b"xmp" not in keyword.lower():
        return content
    if kind == b"iTXt":  # two flags, a language and a translated keyword come first
        stored, is_compressed = rest[2:].split(b"\0", 2)[-1], rest.startswith(b"\1")
    else:
        stored, is_compressed = (rest[1:], True) if kind == b"zTXt" else (rest, False)
    if (text := _inflated(stored) if is_compressed else stored) is None:
        return b""  # nothing shows that it is free of a location
    if (edited := _edited(text, _hex_edits(text) if is_profile else _xmp_edits(text))) is text:
        return content
    return content[: len(content) - len(stored)] + (zlib.compress(edited, 9) if is_compressed else edited)


def _inflated(data: bytes) -> bytes | None:
    stream = zlib.decompressobj()
    try:
        text = stream.decompress(data, _LONGEST_TEXT)
    except zlib.error:
        return None
    return text if stream.eof else None


def _hex_edits(text: bytes) -> Iterator[_Edit]:
    if head := _PROFILE_HEAD.match(text):
        lines = [_Span(*line.span()) for line in _HEX_LINE.finditer(text, head.end())]
        yield from _within(text, lines, _hex_digit_edits)


def _hex_digit_edits(digits: bytes) -> Iterator[_Edit]:
    profile = binascii.unhexlify(digits[: len(digits) // 2 * 2])
    if (edited := _edited(profile, _profile_edits(profile))) is not profile:
        yield _Edit(0, binascii.hexlify(edited))


def _profile_edits(profile: bytes) -> Iterator[_Edit]:
    """EXIF, Photoshop's resources or XMP, as a JPEG's segment would hold them. Either of the first has a thumbnail."""
    start = len(b"Exif\0\0") if profile.startswith(b"Exif\0") else 0
    if profile.startswith(_TIFF_HEADERS, start):
        edited = _edited(profile, _within(profile, [_Span(start, len(profile))], _exif_edits))
    elif profile.startswith((b"8BIM", b"Photoshop")):
        edited = _edited(profile, _photoshop_edits(profile))
    else:
        edited = _edited(profile, _xmp_edits(profile))
    if (edited := _edited(edited, _appended_edits(edited))) is not profile:
        yield _Edit(0, edited)


def _appended_edits(data: bytes) -> Iterator[_Edit]:
    """Of any JPEGs among other bytes."""
    blocks = _Blocks(data, ((found, len(data)) for found in _BLOCK.finditer(data)))
    if (edited := _without_blocks_location(data, blocks)) is not data:
        yield _Edit(0, edited)

"""WebDataset shards: tar files in which a sample is KEY.jpg, KEY.cls and, last of all, KEY.json.

What only we need lies where tar readers pass over it: the layout in a global pax comment, as `git archive` writes one,
and each sample's CRC in the group name of its last member.
"""

import base64
import functools
import io
import json
import re
import struct
import zlib
from collections.abc import Iterable, Iterator
from typing import IO, Any, NamedTuple

import numpy as np
from google_crc32c import extend as crc32c

from shardwright.containers.base import Position, RowContainer, sound_records
from shardwright.containers.example import parse_record
from shardwright.containers.framing import MAX_RECORD, BrokenRecord
from shardwright.containers.hub_features import hub_type, nested, value_type
from shardwright.containers.layout import (
    BINARY,
    CLASS,
    JSON,
    PICTURE,
    TEXT,
    UNFIT,
    Array,
    Column,
    Example,
    Layout,
    Plain,
    parse_layout,
)
from shardwright.containers.salvage import LostRange
from shardwright.core.errors import UsageError
from shardwright.storage.base import Folder

_BLOCK = 512
_ZEROS, _END = bytes(_BLOCK), bytes(2 * _BLOCK)
_JSON, _NOTE, _LAYOUT = "json", "pax", "pax_global_header"
_HEADER = struct.Struct("100s24s12s12s8sc100s8s32s32s183x")
_NPY_HEADER = 128  # enough for five sides
_SIGNATURES = {
    "jpg": rb"\xff\xd8", "png": rb"\x89P", "gif": b"GI", "bmp": b"BM", "webp": b"RI", "tif": b"II|MM", "ppm": b"P",
    "jp2": rb"\xff\x4f|....jP", "avif": b"....ft",
}  # fmt: skip
_NAN = struct.Struct(">d")
_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


def _header(name: bytes, size: int, group: bytes = b"") -> bytes:
    """As `tarfile` writes USTAR, which takes ten times as long."""
    flag = b"g" if name == _LAYOUT.encode() else b"x" if name.endswith(b".pax") else b"0"
    owner, time = b"0000644\0" + b"0000000\0" * 2, b"00000000000"
    header = _HEADER.pack(name, owner, b"%011o" % size, time, b" " * 8, flag, b"", b"ustar\x0000", b"", group)
    total = (zlib.adler32(header) & 0xFFFF) - 1  # the sum of its bytes, which stays below Adler's modulus
    return b"%b%06o\0 %b" % (header[:148], total, header[156:])


def _member_size(size: int) -> int:
    return _BLOCK + size + -size % _BLOCK


def _comment(text: bytes) -> bytes:
    """A pax record starts with its own length."""
    rest = b" comment=%b\n" % text
    return b"%d%b" % (len(rest) + len(str(len(rest) + len(str(len(rest))))), rest)


def _text_of(comment: bytes) -> bytes:
    return comment.partition(b"=")[2][:-1]


class _Samples:
    """Turns a row's cells into members by their suffixes, and back."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.suffixes: dict[int, list[str]] = {}  # of the columns that are files, by their position
        self.in_json: list[tuple[int, Column]] = []
        self.copies: dict[str, int] = {}  # what trainers look for in a member of its own, beside the JSON
        stems = set[str]()
        for at, column in enumerate(layout.columns):
            if not (extensions := _extensions(column)):
                self.in_json.append((at, column))
                if column.is_main and column.type in (CLASS, "int64", TEXT):
                    self.copies["txt" if column.type == TEXT else "cls"] = at
                continue
            stem = "" if column.is_main else re.sub("[^a-z0-9]+", "_", column.name.lower()).strip("_")[:50] or "file"
            stems.add(stem := f"{stem}_{at}" if stem in stems else stem)
            self.suffixes[at] = [f"{stem}.{each}" if stem else each for each in extensions]

    def members(self, cells: list[Any], order: tuple[int, ...]) -> list[tuple[str, bytes]]:
        members = [_file(cells[at], suffixes) for at, suffixes in self.suffixes.items() if cells[at] is not None]
        for suffix, at in self.copies.items():
            if cells[at] not in (None, []):
                members.append((suffix, _copy(cells[at], self.layout.columns[at]).encode()))
        pairs = [(each, _for_json(cells[at], each)) for at, each in self.in_json if cells[at] is not None]
        text = _to_json(row := nested(pairs)).encode()
        nans = list(_nans(row)) if b"NaN" in text else []  # JSON has one NaN, and a float has millions
        if order or any(nans):
            members.append((_NOTE, _comment(_to_json([order, nans]).encode())))
        return [*members, (_JSON, text)]

    def record(self, members: dict[str, bytes]) -> bytes:
        order, nans = json.loads(_text_of(members[_NOTE])) if _NOTE in members else ((), [])

        def constant(name: str) -> float:
            return float(_NAN.unpack(bytes.fromhex(bits))[0] if name == "NaN" and (bits := nans.pop(0)) else name)

        row = json.loads(members[_JSON], parse_constant=constant if nans else None)
        cells: list[Any] = [None] * len(self.layout.columns)
        for at, column in self.in_json:
            cell = (row.get(column.group, {}) if column.group else row).get(column.name)
            if column.type == JSON and column.name in row:
                cell = json.dumps(cell, ensure_ascii=False)
            cells[at] = list(map(base64.b64decode, cell)) if cell and column.type in (BINARY, PICTURE) else cell
        for at, suffixes in self.suffixes.items():
            for suffix in members.keys() & suffixes:
                cells[at] = np.load(io.BytesIO(members[suffix])) if suffix.endswith("npy") else members[suffix]
        return self.layout.record(cells, order)


def _extensions(column: Column) -> tuple[str, ...]:
    """None for a column that lies in the JSON."""
    if isinstance(column, Array):
        return ("npy",)
    if column.depth or not isinstance(column, Plain) or column.type not in (BINARY, PICTURE):
        return ()
    return column.formats if column.type == PICTURE and column.is_decoded else ("bin",)


def _file(cell: bytes | np.ndarray, suffixes: list[str]) -> tuple[str, bytes]:
    if isinstance(cell, np.ndarray):
        np.save(file := io.BytesIO(), cell, allow_pickle=False)
        return suffixes[0], file.getvalue()
    fitting = (each for each in suffixes[1:] if re.match(_SIGNATURES[each.rpartition(".")[2]], cell, re.DOTALL))
    return next(fitting, suffixes[0]), cell


def _copy(cell: Any, column: Column) -> str:
    """A class, a text, the first of several captions, or all the lines of a caption file."""
    if not isinstance(cell, list):
        return str(cell)
    return "\n".join(cell) if isinstance(column, Plain) and column.are_lines else str(cell[0])


def _for_json(cell: Any, column: Column) -> Any:
    if column.type == JSON:
        return json.loads(cell)
    return [base64.b64encode(each).decode() for each in cell] if column.type in (BINARY, PICTURE) else cell


def _nans(value: Any) -> Iterator[str]:
    """The bits of each, or "" for the usual ones."""
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _nans(each)
    elif value != value:
        yield "" if _NAN.pack(value) == _NAN.pack(float("nan")) else _NAN.pack(value).hex()


class _Member(NamedTuple):
    name: str
    size: int
    group: bytes


def _parsed(header: bytes) -> _Member | None:
    """None unless it is exactly as we write one."""
    name, group = header[:100].rstrip(b"\0"), header[297:329].rstrip(b"\0")
    if re.fullmatch(b"[0-7]{11}", digits := header[124:135]) and header == _header(name, int(digits, 8), group):
        return _Member(name.decode("latin-1"), int(digits, 8), group)
    return None


def _read_start(file: IO[bytes]) -> tuple[_Samples, int]:
    """Also returns the offset of the first sample. Raises ValueError."""
    if not (member := _parsed(file.read(_BLOCK))) or member.name != _LAYOUT or member.size > MAX_RECORD:
        raise ValueError("it does not start with its list of columns")
    data = file.read(_member_size(member.size) - _BLOCK)[: member.size]
    return _Samples(parse_layout(_text_of(data))), _member_size(member.size)


def _read_samples(file: IO[bytes], samples: _Samples, offset: int) -> Iterator[bytes | LostRange]:
    """After damage it looks at each block for the next header."""
    sound = start = offset  # the end of the last sound sample, and the start of the one in hand
    key, crc, cause, members = "", 0, "", dict[str, bytes]()
    while header := file.read(_BLOCK):
        offset += len(header)
        if not (member := _parsed(header)) or member.size > MAX_RECORD:
            cause = cause or ("" if header == _ZEROS[: len(header)] else "a member's header is damaged")
            continue
        own_key, _, suffix = member.name.partition(".")
        if own_key != key:
            key, crc, start, members = own_key, 0, offset - _BLOCK, {}
        members[suffix] = data = file.read(member.size)
        offset += len(data) + len(file.read(-member.size % _BLOCK))
        crc = crc32c(crc, data)
        if suffix != _JSON:
            continue
        try:
            if member.group != b"crc32c-%08x" % crc:
                raise ValueError("the sample fails its CRC" if len(data) == member.size else "")
            record = samples.record(members)
        except UNFIT as error:
            cause = cause or str(error)
            continue
        if start > sound:
            yield LostRange(sound, start, cause or "a sample is incomplete")
        yield record
        sound, cause = offset, ""
    if cause or offset - sound != len(_END) or (start >= sound and members):
        yield LostRange(sound, offset if cause else None, cause or "the file does not end as a tar file does")


@functools.lru_cache(4096)
def _sample_offsets(folder: Folder, name: str, stamp: int) -> tuple[Layout, np.ndarray]:
    """Of those before the first damaged header, and of what follows them. Raises ValueError."""
    with folder.open(name) as file:
        samples, offset = _read_start(file)
        offsets = [offset]
        while (member := _parsed(file.read(_BLOCK))) and f"_{len(offsets) - 1:06d}." in member.name:
            offset = file.seek(offset + _member_size(member.size))
            if member.name.partition(".")[2] == _JSON:
                offsets.append(offset)
    return samples.layout, np.array(offsets)


class WebDataset(RowContainer):
    name = "webdataset"
    extension = "tar"
    file_kind = "a tar archive"
    decodes_to_rgb = True

    @functools.cached_property
    def _samples(self) -> _Samples:
        return _Samples(self.layout)

    def check(self, cap: int | None) -> None:
        super().check(cap)
        if cap and cap < 16 * _BLOCK:
            raise UsageError("A WebDataset shard has several KB. Raise --shard-size, or use --shard-records.")

    def capacity(self, cap: int) -> int:
        return cap - _member_size(len(_comment(self.layout.to_bytes()))) - len(_END)

    def size_of_row(self, example: Example) -> int:
        cells, arrays = list[Any](), 0
        for column in self.layout.columns:
            is_there = column.keys[0] in example
            if is_there and isinstance(column, Array):
                arrays += _member_size(_NPY_HEADER + column.count(example) * np.dtype(column.type).itemsize)
            cells.append(column.cell(example) if is_there and not isinstance(column, Array) else None)
        members = self._samples.members(cells, self.layout.key_order(example))
        return arrays + sum(_member_size(len(data)) for _, data in members)

    def hub_features(self) -> dict[str, Any]:
        samples, columns, features = self._samples, self.layout.columns, dict[str, Any]()
        for at, suffixes in samples.suffixes.items():
            features |= {
                each: value_type(BINARY) if each.endswith("bin") else hub_type(columns[at]) for each in suffixes
            }
        features |= {
            each: hub_type(columns[at]) if each == "cls" else value_type(TEXT) for each, at in samples.copies.items()
        }
        if fields := nested(
            (each, value_type(TEXT, each.depth) if each.type in (BINARY, PICTURE) else hub_type(each))
            for _, each in samples.in_json
        ):
            features[_JSON] = fields
        return features | {"__key__": value_type(TEXT), "__url__": value_type(TEXT)}

    def write(self, file: IO[bytes], records: Iterable[bytes]) -> None:
        def add(name: str, data: bytes, group: bytes = b"") -> None:
            file.write(_header(name.encode(), len(data), group))
            file.write(data)
            file.write(_ZEROS[: -len(data) % _BLOCK])

        add(_LAYOUT, _comment(self.layout.to_bytes()))
        for number, record in enumerate(records):
            example, crc = parse_record(record)[0], 0
            for suffix, data in self._samples.members(self.layout.cells(example), self.layout.key_order(example)):
                crc = crc32c(crc, data)
                add(f"{self.number:05d}_{number:06d}.{suffix}", data, b"crc32c-%08x" % crc if suffix == _JSON else b"")
        file.write(_END)

    def read(self, file: IO[bytes], longest: int = MAX_RECORD) -> Iterator[bytes]:
        return sound_records(self.salvage(file, longest))

    def salvage(self, file: IO[bytes], longest: int) -> Iterator[bytes | LostRange]:
        try:
            samples, offset = _read_start(file)
        except ValueError as error:
            return iter([LostRange(0, None, str(error))])
        return _read_samples(file, samples, offset)

    def records(
        self, folder: Folder, name: str, longest: int = MAX_RECORD, start: Position | None = None
    ) -> Iterator[bytes]:
        if not (start and start.number and (entry := folder.stat(name))):
            yield from super().records(folder, name, longest, start)
            return
        try:
            layout, offsets = _sample_offsets(folder, name, entry.stamp)
        except ValueError as error:
            raise BrokenRecord(str(error), 0, 0) from None
        if start.number >= len(offsets):
            raise BrokenRecord("the file is cut or damaged before it", start.number, None)
        with folder.open(name, offset := int(offsets[start.number])) as file:
            yield from sound_records(_read_samples(file, _Samples(layout), offset), start.number)

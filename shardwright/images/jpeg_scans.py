"""Looks for damage in a JPEG's scans that no decoder reports: they paint whatever the bits happen to spell."""

import re
from typing import NamedTuple

from shardwright.core.rejects import Reason, Reject

START_OF_SCAN, END = 0xDA, 0xD9
SEGMENT = re.compile(rb"\xff[^\x00\x01\xd0-\xd7\xff]")  # any marker but those that a scan may hold
_HUFFMAN_TABLES, _AC = 0xC4, 0x10
_ZERO_BLOCK = bytes(48)
# A progressive scan can hold a gradient as long as a row, or raw bits, which encoders flush every 125 bytes.
_LONG_ZERO_BLOCK = bytes(160)
_ZERO_RUN = re.compile(rb"\0{32,}")
_READ_AHEAD = 16  # the decoder counts this many stray bytes too few, at most
_FEW_STRAY_BYTES = 64


class Scan(NamedTuple):
    start: int
    stop: int
    impossible_zeros: bytes | None  # the shortest run that no picture explains


def _zero_filled() -> Reject:
    return Reject(Reason.DAMAGED, "a block of the JPEG is filled with zeros")


def find_scans(data: bytes) -> tuple[list[Scan], int]:
    """The spans of picture data, and the position of the end marker."""
    scans: list[Scan] = []
    first_symbols: dict[int, int] = {}
    position, scan_header = 2, b""
    while found := SEGMENT.search(data, position):
        if scan_header:
            scans.append(Scan(position, found.start(), _impossible_zeros(scan_header, first_symbols)))
        if (marker := found[0][1]) == END:
            return scans, found.start()
        position = found.end() + int.from_bytes(data[found.end() : found.end() + 2])
        content = data[found.end() + 2 : position]
        scan_header = content if marker == START_OF_SCAN else b""
        while marker == _HUFFMAN_TABLES and len(content) > 17:
            first_symbols[content[0]], content = content[17], content[17 + sum(content[1:17]) :]
    tail = "ends in zeros" if data.endswith(bytes(8)) else "stops before its end marker"
    raise Reject(Reason.TRUNCATED, f"the JPEG {tail}")


def _impossible_zeros(header: bytes, first_symbols: dict[int, int]) -> bytes | None:
    """Zero bits spell a table's first symbol again and again.

    If that ends a block, they are a flat area. If it is a coefficient, they would give every frequency of every
    block the same value, which no picture has.
    """
    if len(header) < 6:
        return None
    first, last, is_refinement = header[-3], header[-2], header[-1] >> 4
    if last == 0 and not is_refinement:
        tables = [selector >> 4 for selector in header[2:-3:2]]
    elif last - first >= 4:  # in a narrower band, stripes can do it
        tables = [_AC | selector & 15 for selector in header[2:-3:2]]
    else:
        return None
    if not any(first_symbols.get(table, 0) & 15 for table in tables):
        return None
    return _LONG_ZERO_BLOCK if is_refinement or last == 0 else _ZERO_BLOCK


def check_for_zeros(data: bytes, first_scan: int) -> None:
    """For a file that decodes without complaint. By chance, zeros can stand for just the right number of blocks."""
    if data.find(_ZERO_BLOCK, first_scan) >= 0:
        for start, stop, impossible_zeros in find_scans(data)[0]:
            if impossible_zeros and data.find(impossible_zeros, start, stop) >= 0:
                raise _zero_filled()


def check_stray_bytes(data: bytes, scans: list[Scan], count: int, marker: int) -> None:
    """For a file with a complaint, such as `count` bytes left over before `marker`: padding, or a sign of damage?"""
    for start, stop, impossible_zeros in scans:
        for run in _ZERO_RUN.finditer(data, start, stop):
            is_padding = data[run.end()] == 0xFF and len(run[0]) <= count + _READ_AHEAD
            if not is_padding and (count or (impossible_zeros and impossible_zeros in run[0])):
                raise _zero_filled()
    if count <= _FEW_STRAY_BYTES:
        return
    ends = [stop for start, stop, _ in scans if data[stop + 1] == marker and stop - start >= count]
    is_in_header = not ends and marker not in range(0xD0, 0xD8)
    if not is_in_header and not any(len(set(data[stop - count : stop])) == 1 for stop in ends):
        raise Reject(Reason.DAMAGED, f"{count:,} bytes of the JPEG's picture data are left over")

"""JPEG: the header by hand, the pixels by a strict decoder, and a second look at what that refuses."""

import re
import struct
from typing import NamedTuple

import numpy as np
import simplejpeg

from shardwright.core.rejects import Reason, Reject
from shardwright.images import pillow
from shardwright.images.image import Pixels
from shardwright.images.jpeg_scans import (
    END,
    SEGMENT,
    START_OF_SCAN,
    check_for_zeros,
    check_stray_bytes,
    find_scans,
)
from shardwright.images.limits import raise_if_out_of_memory
from shardwright.images.orientation import exif_orientation

CMYK, RARE_CODING = "CMYK", "lossless or arithmetic JPEG"
LONGEST_SIDE = 65500  # libjpeg's limit; a header can state a little more
_EXIF, _JPEG_LS_FRAME = 0xE1, 0xF7
_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_STRAY_BYTES = re.compile(r"(\d+) extraneous bytes before marker 0x(..)")
_DAMAGE = re.compile("premature end|bad huffman code|bad arithmetic code|instead of RST", re.IGNORECASE)


class JpegHeader(NamedTuple):
    width: int
    height: int
    components: int
    orientation: int
    first_scan: int
    oddity: str  # why TensorFlow must not be given these bytes


def read_header(data: bytes) -> JpegHeader:
    position, frame, orientation = 2, b"", 0
    while (found := SEGMENT.search(data, position)) and found.end() + 2 <= len(data):
        start = found.end()
        marker, position = data[start - 1], start + (data[start] << 8 | data[start + 1])
        if position > len(data):
            break
        if marker == START_OF_SCAN and frame:
            return _header(frame, orientation or 1, position)
        if marker in (START_OF_SCAN, END):
            raise Reject(Reason.DAMAGED, "the JPEG has no frame header")
        if marker == _JPEG_LS_FRAME:
            raise Reject(Reason.UNSUPPORTED, "JPEG-LS; convert it to PNG")
        if marker in _FRAMES and position >= start + 8:
            frame = data[start - 1 : position]
        elif marker == _EXIF and not orientation and data.startswith(b"Exif\0", start + 2):
            orientation = exif_orientation(data[start + 8 : position])
    raise Reject(Reason.TRUNCATED, "the JPEG stops before its picture begins")


def _header(frame: bytes, orientation: int, first_scan: int) -> JpegHeader:
    marker, _, bits, height, width, components = struct.unpack_from(">BHBHHB", frame)
    if bits != 8:
        raise Reject(Reason.UNSUPPORTED, f"a {bits}-bit JPEG; convert it to PNG")
    if marker not in (0xC0, 0xC1, 0xC2, 0xC3, 0xC9, 0xCA):
        raise Reject(Reason.UNSUPPORTED, "a hierarchical or lossless arithmetic JPEG; convert it to PNG")
    if not width or not height:
        raise Reject(Reason.UNSUPPORTED, "a JPEG that states no size in its header")
    sampling = frame[10::3]
    if len(sampling) == components and (components == 2 or components > 4):
        raise Reject(Reason.UNSUPPORTED, f"a JPEG of {components} bands; convert it to PNG")
    for factors in ([byte >> 4 for byte in sampling], [byte & 15 for byte in sampling]):
        if 3 in factors and max(factors) <= 4 and (2 in factors or 4 in factors):
            raise Reject(Reason.UNSUPPORTED, "a JPEG with fractional colour sampling; convert it to PNG")
    oddity = CMYK if components == 4 else "" if marker <= 0xC2 else RARE_CODING
    return JpegHeader(width, height, components, orientation, first_scan, oddity)


def too_long() -> Reject:
    return Reject(Reason.UNSUPPORTED, f"a JPEG of over {LONGEST_SIDE:,} pixels a side; convert it to PNG")


def check(data: bytes, header: JpegHeader) -> None:
    """Reads every bit of the scan, and makes as few pixels as the decoder allows."""
    try:
        simplejpeg.decode_jpeg(data, "GRAY", True, True, 1, 1)
        check_for_zeros(data, header.first_scan)
    except ValueError as complaint:
        _decode_despite(data, str(complaint), 1)


def decode(data: bytes, header: JpegHeader, channels: int, reduction: int) -> tuple[Pixels, int]:
    """The pixels as stored, and how many times smaller they are: `reduction`, or 1."""
    try:
        if header.oddity:
            simplejpeg.decode_jpeg(data, {1: "GRAY", 4: "CMYK"}.get(header.components, "RGB"))
            check_for_zeros(data, header.first_scan)
            return _decode_leniently(data, channels), 1
        pixels = simplejpeg.decode_jpeg(
            data,
            "GRAY" if channels == 1 else "RGB",
            min_height=-(-header.height // reduction) if reduction > 1 else 0,
            min_width=-(-header.width // reduction) if reduction > 1 else 0,
        )
        check_for_zeros(data, header.first_scan)
        return pixels, reduction
    except ValueError as complaint:
        return _decode_despite(data, str(complaint), channels), 1


def _decode_leniently(data: bytes, channels: int) -> Pixels:
    with pillow.opened(data, "JPEG") as image:
        return pillow.flatten(image, channels, (0, 0, 0))[0]


def _decode_despite(data: bytes, complaint: str, channels: int) -> Pixels:
    """The strict decoder stops at its first complaint, harmless or not, so the rest is checked here."""
    raise_if_out_of_memory(complaint)
    scans, end = find_scans(data)
    if _DAMAGE.search(complaint):
        raise Reject(Reason.DAMAGED, "part of the JPEG's picture data is missing or overwritten")
    stray = _STRAY_BYTES.search(complaint)
    check_stray_bytes(data, scans, *((int(stray[1]), int(stray[2], 16)) if stray else (0, 0)))
    pixels = _decode_leniently(data, channels)
    # A decoder that ran out of data paints the rest grey, and would use any bytes that we add.
    if not np.array_equal(pixels, _decode_leniently(data[:end] + b"\x5a\xa5" * 32 + b"\xff\xd9", channels)):
        raise Reject(Reason.TRUNCATED, "the JPEG was cut and closed again")
    return pixels

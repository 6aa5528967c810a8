"""PNG: every chunk and the whole pixel stream are checked, because Pillow lets faults pass that TensorFlow won't."""

import io
import struct
import zlib
from typing import NamedTuple

from isal import isal_zlib

from shardwright.images import pillow
from shardwright.images.orientation import exif_orientation
from shardwright.model.picture import Pixels
from shardwright.model.rejects import Reason, Reject

_CHUNK = struct.Struct(">I4s")
_GREY, _RGB, _PALETTE, _GREY_ALPHA, _RGBA = 0, 2, 3, 4, 6
_SAMPLES = {_GREY: 1, _RGB: 3, _PALETTE: 1, _GREY_ALPHA: 2, _RGBA: 4}
_BIT_DEPTHS = {_GREY: (1, 2, 4, 8, 16), _PALETTE: (1, 2, 4, 8)}
_ADAM7 = ((0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2))


class PngHeader(NamedTuple):
    width: int
    height: int
    bits: int
    colour_type: int
    is_interlaced: bool
    orientation: int
    chunks: list[tuple[bytes, memoryview]]  # each whole, with its length, type and CRC
    oddity: str  # why TensorFlow must not be given these bytes

    @property
    def is_grey(self) -> bool:
        return self.colour_type in (_GREY, _GREY_ALPHA)

    @property
    def has_alpha(self) -> bool:
        return self.colour_type in (_GREY_ALPHA, _RGBA) or any(kind == b"tRNS" for kind, _ in self.chunks)


def _damaged(detail: str) -> Reject:
    return Reject(Reason.DAMAGED, detail)


def _read_chunks(data: bytes) -> list[tuple[bytes, memoryview]]:
    view, position, chunks = memoryview(data), 8, []
    while position + 12 <= len(data):
        length, kind = _CHUNK.unpack_from(data, position)
        chunk = view[position : position + length + 12]
        if len(chunk) < length + 12:
            break
        if not kind.isalpha():
            raise _damaged(f"the PNG's chunks are overwritten from byte {position:,}")
        if isal_zlib.crc32(chunk[4:-4]) != int.from_bytes(chunk[-4:]):
            raise _damaged(f"the PNG's {kind.decode()} chunk fails its checksum")
        chunks.append((kind, chunk))
        if kind == b"IEND":
            return chunks
        position += len(chunk)
    raise Reject(Reason.TRUNCATED, "the PNG stops before its end chunk")


def read_header(data: bytes) -> PngHeader:
    chunks = _read_chunks(data)
    kinds = [kind for kind, _ in chunks]
    if kinds[0] != b"IHDR" or len(chunks[0][1]) != 25 or b"IDAT" not in kinds:
        raise _damaged("the PNG lacks its header or its pixels")
    width, height, bits, colour_type, methods, interlace = struct.unpack_from(">IIBBHB", chunks[0][1], 8)
    is_legal = colour_type in _SAMPLES and bits in _BIT_DEPTHS.get(colour_type, (8, 16))
    if not (width and height and is_legal) or methods or interlace > 1:
        raise _damaged("the PNG's header holds impossible values")
    first = kinds.index(b"IDAT")
    palettes = [len(chunk) - 12 for kind, chunk in chunks[:first] if kind == b"PLTE"]
    if colour_type == _PALETTE and (len(palettes) != 1 or palettes[0] not in range(3, 769, 3)):
        raise _damaged("the PNG's palette is missing or broken")
    critical = [kind for kind in kinds[1:first] + kinds[first + kinds.count(b"IDAT") : -1] if kind < b"a"]
    is_regular = not critical or (critical == [b"PLTE"] and len(palettes) == 1 and colour_type & _RGB)
    oddity = "animation" if b"acTL" in kinds else "" if is_regular else "irregular PNG"
    orientation = exif_orientation(bytes(chunks[kinds.index(b"eXIf")][1][8:-4])) if b"eXIf" in kinds else 1
    return PngHeader(width, height, bits, colour_type, bool(interlace), orientation, chunks, oddity)


def _passes(header: PngHeader) -> list[tuple[int, int]]:
    """The rows, and the bytes per row, of each pass."""
    bits = header.bits * _SAMPLES[header.colour_type]
    passes = []
    for left, top, across, down in _ADAM7 if header.is_interlaced else ((0, 0, 1, 1),):
        width, height = len(range(left, header.width, across)), len(range(top, header.height, down))
        if width and height:
            passes.append((height, 1 + (width * bits + 7) // 8))
    return passes


def check(header: PngHeader) -> bytes:
    """Returns the filtered rows, once they are known to be whole."""
    passes = _passes(header)
    expected = sum(rows * stride for rows, stride in passes)
    stream = isal_zlib.decompressobj()
    try:
        packed = b"".join([chunk[8:-4] for kind, chunk in header.chunks if kind == b"IDAT"])
        filtered = stream.decompress(packed, expected + (1 << 16))  # some writers add a little
    except isal_zlib.error:  # type: ignore[misc]
        raise _damaged("the PNG's pixel data does not decompress") from None
    if len(filtered) < expected or not stream.eof:
        raise _damaged("the PNG's pixel data is not of the size that its header states")
    start = 0
    for rows, stride in passes:
        if max(filtered[start : start + rows * stride : stride]) > 4:
            raise _damaged("a row of the PNG has an unknown filter")
        start += rows * stride
    return filtered


def decode(header: PngHeader, channels: int, background: tuple[int, int, int]) -> tuple[Pixels, bool]:
    """The pixels as stored, and whether the background shows through any."""
    # Pillow gets no metadata to stumble over, and rows that it need not inflate a second time.
    rows = b"IDAT" + zlib.compress(check(header), level=0)
    before = [chunk for kind, chunk in header.chunks if kind in (b"IHDR", b"PLTE", b"tRNS")]
    pixel_chunk = ((len(rows) - 4).to_bytes(4), rows, isal_zlib.crc32(rows).to_bytes(4))
    with pillow.opened(b"".join([b"\x89PNG\r\n\x1a\n", *before, *pixel_chunk, header.chunks[-1][1]]), "PNG") as image:
        image.load()
        key = image.info.get("transparency")
        if key is not None and header.colour_type == _RGB and header.bits == 16:
            image.info["transparency"] = tuple(value >> 8 for value in key)
        elif key is not None and header.colour_type == _GREY and header.bits < 8:
            stated = next(chunk[9] for kind, chunk in header.chunks if kind == b"tRNS")
            image.info["transparency"] = stated * 255 // (2**header.bits - 1)
        return pillow.flatten(image, channels, background)


def encode(pixels: Pixels) -> bytes:
    file = io.BytesIO()
    # On photographs, run-length deflate is four times as fast as the default and about as small.
    pillow.to_image(pixels).save(file, "PNG", compress_type=zlib.Z_RLE)
    return file.getvalue()

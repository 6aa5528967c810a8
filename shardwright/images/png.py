"""PNG: every chunk and the whole pixel stream are checked, because Pillow lets faults pass that TensorFlow won't."""

import io
import struct
import zlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from isal import isal_zlib

from shardwright.core.rejects import Reason, Reject
from shardwright.images import pillow
from shardwright.images.image import Pixels
from shardwright.images.orientation import exif_orientation

SIGNATURE = b"\x89PNG\r\n\x1a\n"
ANIMATION = "animation"
LARGEST_WINDOW = b"\x78\x01"  # as a zlib header
_CHUNK = struct.Struct(">I4s")
GREY, RGB, PALETTE, GREY_ALPHA, RGBA = 0, 2, 3, 4, 6
_SAMPLES = {GREY: 1, RGB: 3, PALETTE: 1, GREY_ALPHA: 2, RGBA: 4}
_BIT_DEPTHS = {GREY: (1, 2, 4, 8, 16), PALETTE: (1, 2, 4, 8)}
_ADAM7 = ((0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2))
_METADATA = (b"tEXt", b"zTXt", b"iTXt", b"iCCP", b"tIME", b"pHYs", b"gAMA", b"cHRM", b"sRGB", b"bKGD", b"sBIT")
_STRIP_BYTES, _PIECE_BYTES = 1 << 18, 1 << 18


class PngHeader(NamedTuple):
    width: int
    height: int
    bits: int
    colour_type: int
    is_interlaced: bool
    orientation: int
    chunks: list[tuple[bytes, memoryview]]  # each whole, with its length, type and CRC
    oddity: str  # why TensorFlow must not be given these bytes

    def content(self, wanted: bytes) -> bytes | None:
        return next((bytes(chunk[8:-4]) for kind, chunk in reversed(self.chunks) if kind == wanted), None)

    @property
    def samples(self) -> int:
        return _SAMPLES[self.colour_type]

    @property
    def is_grey(self) -> bool:
        return self.colour_type in (GREY, GREY_ALPHA)

    @property
    def has_alpha(self) -> bool:
        return self.colour_type in (GREY_ALPHA, RGBA) or any(kind == b"tRNS" for kind, _ in self.chunks)


def chunk(kind: bytes, content: bytes) -> bytes:
    return len(content).to_bytes(4) + kind + content + isal_zlib.crc32(kind + content).to_bytes(4)


def _damaged(detail: str) -> Reject:
    return Reject(Reason.DAMAGED, detail)


def _read_chunks(data: bytes) -> tuple[list[tuple[bytes, memoryview]], bool]:
    """The sound ones, and whether that is all. A damaged chunk that does not affect the pixels is left out."""
    view, position, chunks, is_whole = memoryview(data), 8, [], True
    while position + 12 <= len(data):
        length, kind = _CHUNK.unpack_from(data, position)
        chunk = view[position : position + length + 12]
        if len(chunk) < length + 12:
            break
        if not kind.isalpha():
            raise _damaged(f"the PNG's chunks are overwritten from byte {position:,}")
        if isal_zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:]):
            chunks.append((kind, chunk))
        elif kind in _METADATA and chunks:
            is_whole = False
        else:
            raise _damaged(f"the PNG's {kind.decode()} chunk fails its checksum")
        if kind == b"IEND":
            return chunks, is_whole
        position += len(chunk)
    raise Reject(Reason.TRUNCATED, "the PNG stops before its end chunk")


def read_header(data: bytes) -> PngHeader:
    chunks, is_whole = _read_chunks(data)
    kinds = [kind for kind, _ in chunks]
    if kinds[0] == b"CgBI":
        raise Reject(Reason.UNSUPPORTED, "Apple's own kind of PNG, from an iOS app; convert it to a standard PNG")
    if kinds[0] != b"IHDR" or len(chunks[0][1]) != 25 or b"IDAT" not in kinds:
        raise _damaged("the PNG lacks its header or its pixels")
    width, height, bits, colour_type, methods, interlace = struct.unpack_from(">IIBBHB", chunks[0][1], 8)
    is_legal = colour_type in _SAMPLES and bits in _BIT_DEPTHS.get(colour_type, (8, 16))
    if not (width and height and is_legal) or methods or interlace > 1:
        raise _damaged("the PNG's header holds impossible values")
    first = kinds.index(b"IDAT")
    palettes = [len(chunk) - 12 for kind, chunk in chunks[:first] if kind == b"PLTE"]
    if colour_type == PALETTE and (len(palettes) != 1 or palettes[0] not in range(3, 769, 3)):
        raise _damaged("the PNG's palette is missing or broken")
    critical = [kind for kind in kinds[1:first] + kinds[first + kinds.count(b"IDAT") : -1] if kind < b"a"]
    is_regular = not critical or (critical == [b"PLTE"] and len(palettes) == 1 and colour_type & RGB)
    is_regular = is_regular and is_whole and all(size in range(3, 769, 3) for size in palettes)
    is_regular = is_regular and _has_enough_window(chunks[first:])
    oddity = ANIMATION if b"acTL" in kinds else "" if is_regular else "irregular PNG"
    orientation = exif_orientation(bytes(chunks[kinds.index(b"eXIf")][1][8:-4])) if b"eXIf" in kinds else 1
    return PngHeader(width, height, bits, colour_type, bool(interlace), orientation, chunks, oddity)


def pixel_stream(chunks: Iterable[tuple[bytes, memoryview]]) -> bytes:
    return b"".join(chunk[8:-4] for kind, chunk in chunks if kind == b"IDAT")


def _has_enough_window(chunks: Sequence[tuple[bytes, memoryview]]) -> bool:
    """libpng believes the window size in the zlib header, which some writers understate."""
    if len(chunks[0][1]) > 12 and chunks[0][1][8] == LARGEST_WINDOW[0]:
        return True
    data, stream = pixel_stream(chunks), zlib.decompressobj(0)
    if len(data) > 1 << 20:
        return False  # converting is safe, and so large a picture has no use for a small window
    try:
        # zlib notices a distance beyond the window only where it reaches behind the output of the same call.
        for _ in range(1 << 12):
            if not stream.decompress(data, 64):
                return True
            data = stream.unconsumed_tail
    except zlib.error:
        pass
    return False


class _Inflater:
    """Reads the pixel stream a part at a time."""

    def __init__(self, header: PngHeader) -> None:
        self._stream = isal_zlib.decompressobj()
        parts = [chunk[8:-4] for kind, chunk in header.chunks if kind == b"IDAT"]
        # The stream copies whatever it leaves unread, so it gets little at a time.
        self._pieces = (part[at : at + _PIECE_BYTES] for part in parts for at in range(0, len(part), _PIECE_BYTES))

    def read(self, size: int) -> bytes:
        stream, parts = self._stream, []
        try:
            while size and not stream.eof:
                packed = stream.unconsumed_tail or next(self._pieces, b"")
                parts.append(stream.decompress(packed, size))
                size -= len(parts[-1])
                if not packed and not parts[-1]:
                    break
        except isal_zlib.error:  # type: ignore[misc]
            raise _damaged("the PNG's pixel data does not decompress") from None
        return b"".join(parts)

    def ends_soon(self) -> bool:
        self.read(1 << 16)  # some writers add a little
        return self._stream.eof


def check(header: PngHeader) -> None:
    """Inflates the rows a strip at a time, and keeps none."""
    stream, bits = _Inflater(header), header.bits * header.samples
    for left, top, across, down in _ADAM7 if header.is_interlaced else ((0, 0, 1, 1),):
        width, height = len(range(left, header.width, across)), len(range(top, header.height, down))
        stride = 1 + (width * bits + 7) // 8
        step = max(1, _STRIP_BYTES // stride)
        for first in range(0, height if width else 0, step):
            count = min(step, height - first)
            filtered = stream.read(count * stride)
            if len(filtered) < count * stride:
                raise _wrong_size()
            if max(filtered[::stride]) > 4:
                raise _damaged("a row of the PNG has an unknown filter")
    if not stream.ends_soon():
        raise _wrong_size()


def _wrong_size() -> Reject:
    return _damaged("the PNG's pixel data is not of the size that its header states")


def encode(pixels: Pixels) -> bytes:
    if pixels.itemsize > 1 or pixels.shape[2] == 4:
        from imagecodecs import png_encode

        return bytes(
            png_encode(
                np.ascontiguousarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels), level=1, strategy=zlib.Z_RLE
            )
        )
    file = io.BytesIO()
    # On photographs, run-length deflate is four times as fast as the default and about as small.
    pillow.to_image(pixels).save(file, "PNG", compress_type=zlib.Z_RLE)
    return file.getvalue()

"""A PNG's pixels. A large one goes strip by strip, so that only the 8-bit result is ever whole in memory."""

import struct
import zlib

import numpy as np
from PIL import Image

from shardwright.images import flat, pillow, png
from shardwright.images.flat import Flat
from shardwright.images.levels import Leveller, Values, whole_scale
from shardwright.images.memory import LARGE
from shardwright.images.png import GREY, PALETTE, RGB, PngHeader, Strip
from shardwright.model.options.images import ImageOptions
from shardwright.model.picture import Pixels
from shardwright.model.rejects import Concern, Reason, Reject

_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}  # by the samples in a pixel
_EIGHT_BITS, _SIXTEEN_BITS = whole_scale(8), whole_scale(16)


def decode(header: PngHeader, options: ImageOptions) -> Flat:
    """The pixels as stored."""
    if header.width * header.height <= LARGE and (found := _decode_at_once(header, options)):
        return found
    reader = _StripReader(header, options)
    pixels = np.empty((header.height, header.width, options.channels), np.uint8)
    for strip in png.strips(header):
        pixels[strip.rows, strip.columns] = reader.pixels(strip)
    return flat.finished(pixels, reader.is_transparent, options, reader.concerns())


def _decode_at_once(header: PngHeader, options: ImageOptions) -> Flat | None:
    """The quick way, which drops the low bytes of 16-bit values. None if those may matter."""
    key, (mode, packing) = _transparent_key(header), _layout(header)
    if header.bits == 16 and (options.value_range or key is not None):
        return None
    rows = zlib.compress(b"".join([strip.filtered for strip in png.strips(header)]), level=0)
    image = Image.frombytes(mode, (header.width, header.height), rows, "zip", packing, header.is_interlaced)
    pixels, is_transparent = pillow.flatten(_coloured(image, header, key), options.channels, options.background)
    if header.bits == 16:
        high_bytes = pillow.to_array(image)[..., :3] if is_transparent else pixels
        leveller = Leveller(_EIGHT_BITS, None, high_bytes.size)
        leveller.watch(high_bytes)
        if not leveller.has_contrast:
            return None
    return flat.finished(pixels, is_transparent, options)


def look_over(header: PngHeader, options: ImageOptions) -> tuple[Concern, ...] | None:
    """Checks a file whose bytes might be kept, and keeps no pixels. None if some are transparent."""
    reader, has_alpha = _StripReader(header, options), header.has_alpha
    for strip in png.strips(header):
        if has_alpha or not (reader.leveller and reader.leveller.has_contrast):
            reader.pixels(strip)
        if reader.is_transparent:
            return None
    return reader.concerns()


class _StripReader:
    """Takes the strips of one file in their order."""

    def __init__(self, header: PngHeader, options: ImageOptions) -> None:
        self._header, self._options, self._mode = header, options, _MODES[header.samples]
        self._last_row = b""
        self._key = _transparent_key(header)
        self.is_transparent = False
        self.leveller: Leveller | None = None
        if header.bits == 16:
            self.leveller = flat.leveller_for(header.width * header.height, self._mode, _SIXTEEN_BITS, options)

    def concerns(self) -> tuple[Concern, ...]:
        return self.leveller.concerns() if self.leveller else ()

    def pixels(self, strip: Strip) -> Pixels:
        header, samples = self._header, self._samples(strip)
        is_plain = header.bits == 8 and header.colour_type in (GREY, RGB) and self._key is None
        if is_plain and header.samples == self._options.channels:
            return samples
        if self.leveller:
            image = self._deep_image(samples, self.leveller)
        else:
            mode, packing = _layout(header)
            image = Image.frombuffer(mode, (strip.width, len(samples)), samples, "raw", packing, 0, 1)
            image = _coloured(image, header, self._key)
        pixels, shows_through = pillow.flatten(image, self._options.channels, self._options.background)
        self.is_transparent |= shows_through
        return pixels

    def _samples(self, strip: Strip) -> Values:
        """A filter may refer to the row above, so that is put first, as a row without a filter."""
        above = b"" if strip.is_first else b"\0" + self._last_row
        filtered, stride = above + strip.filtered, strip.stride
        if self._header.bits == 16:  # filters work byte by byte, so high and low bytes are two 8-bit pictures
            rows = np.frombuffer(filtered, np.uint8).reshape(-1, stride)
            halves = [np.hstack([rows[:, :1], rows[:, first::2]]).tobytes() for first in (1, 2)]
            high, low = (_unfiltered(half, stride // 2 + 1, self._mode) for half in halves)
            samples: Values = high.astype(np.uint16) << 8 | low
            self._last_row = samples[-1].astype(">u2").tobytes()
        else:
            samples = _unfiltered(filtered, stride, self._mode)
            self._last_row = samples[-1].tobytes()
        return samples[1:] if above else samples

    def _deep_image(self, samples: Values, leveller: Leveller) -> Image.Image:
        image = flat.levelled(samples, self._mode, leveller)
        if self._key is not None:
            image.putalpha(Image.fromarray((samples != self._key).any(axis=2)))
        return image


def _layout(header: PngHeader) -> tuple[str, str]:
    """Pillow's names for the mode of the picture, and for the way that the file packs it."""
    mode = "P" if header.colour_type == PALETTE else "1" if header.bits == 1 else _MODES[header.samples]
    if header.bits == 16:
        return "RGBA" if mode == "LA" else mode, f"{mode};16B"
    return mode, mode if header.bits == 8 or mode == "1" else f"{mode};{header.bits}"


def _coloured(image: Image.Image, header: PngHeader, key: bytes | tuple[int, ...] | None) -> Image.Image:
    if image.mode == "P":
        image.putpalette(header.content(b"PLTE") or b"")
    if key is not None:
        image.info["transparency"] = key[0] if header.colour_type == GREY else key
    return image


def _unfiltered(filtered: bytes, stride: int, mode: str) -> Pixels:
    """Pillow's decoder wants a zlib stream. A stored one spares it inflating the rows a second time."""
    size = (stride - 1) // len(mode), len(filtered) // stride
    return pillow.to_array(Image.frombytes(mode, size, zlib.compress(filtered, level=0), "zip", mode))


def _transparent_key(header: PngHeader) -> bytes | tuple[int, ...] | None:
    """The alpha of each colour in the palette, or the one colour that is transparent."""
    content = header.content(b"tRNS")
    if content is None or header.colour_type not in (GREY, RGB, PALETTE):
        return None
    if len(content) > 256 if header.colour_type == PALETTE else len(content) < 2 * header.samples:
        raise Reject(Reason.DAMAGED, "the PNG's transparency chunk is of the wrong size")
    if header.colour_type == PALETTE:
        return content
    key = struct.unpack_from(f">{header.samples}H", content)
    return key if header.bits >= 8 else (content[1] * 255 // (2**header.bits - 1),)

"""A checked PNG's pixels, through libpng."""

import numpy as np

from shardwright.core.rejects import Reason, Reject
from shardwright.images import library_settings, pillow, png
from shardwright.images.png import PngHeader
from shardwright.images.raster import Converted, Raster, convert_raster
from shardwright.images.uint8 import Array
from shardwright.options.images import ImageOptions


def decode(header: PngHeader, options: ImageOptions) -> Converted:
    """The pixels as stored."""
    values = values_of(header)
    if header.bits < 16 and values.shape[2] == options.channels and not options.takes_bands:
        return Converted(values)
    return convert_raster(Raster.of(values), options)


def values_of(header: PngHeader) -> Array:
    """Raises Reject."""
    import imagecodecs

    png.check(header)
    with library_settings.no_log("imagecodecs"):
        try:
            return np.atleast_3d(imagecodecs.png_decode(_essential_chunks(header)))
        except imagecodecs.PngError as error:
            raise pillow.reject_for(error, "PNG") from None


def _essential_chunks(header: PngHeader) -> bytes:
    """In their proper order, since libpng refuses some files whose pixels are sound."""
    transparency = header.content(b"tRNS") if header.colour_type in (png.GREY, png.RGB, png.PALETTE) else None
    palette = header.content(b"PLTE") if header.colour_type == png.PALETTE else None
    if transparency is not None and (len(transparency) > 256 if palette else len(transparency) < 2 * header.samples):
        raise Reject(Reason.DAMAGED, "the PNG's transparency chunk is of the wrong size")
    small = {
        b"PLTE": palette,
        b"tRNS": transparency and transparency[: len(palette) // 3 if palette else 2 * header.samples],
    }
    pixels = list[bytes | memoryview](chunk for kind, chunk in header.chunks if kind == b"IDAT")
    if header.oddity:
        pixels = [png.chunk(b"IDAT", png.LARGEST_WINDOW + png.pixel_stream(header.chunks)[2:])]
    before = [png.chunk(kind, content) for kind, content in small.items() if content]
    return b"".join([png.SIGNATURE, header.chunks[0][1], *before, *pixels, png.chunk(b"IEND", b"")])

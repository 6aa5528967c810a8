"""From a file's bytes to a checked picture. This is the only step that rejects an image."""

from msgspec import Struct

from shardwright.core.rejects import ImageWarning
from shardwright.images import jpeg, other_formats, png, png_pixels, tiff
from shardwright.images.image import Image, Pixels
from shardwright.images.limits import out_of_memory
from shardwright.images.orientation import upright
from shardwright.images.resize import largest_reduction, plan_size
from shardwright.images.sniff import image_format, reject_unknown
from shardwright.options.images import ImageOptions

_ORIENTED, _GREYED, _RESCALED = "EXIF orientation", "made grey", "--value-range"


class _Decoded(Struct, frozen=True, gc=False):
    width: int
    height: int
    pixels: Pixels | None = None
    conversion: str = ""
    orientation: int = 1
    warnings: tuple[ImageWarning, ...] = ()
    reduction: int = 1


class ImageLoader:
    """Keep one for many images: it remembers the last JPEG header. Threads may share it."""

    def __init__(self, options: ImageOptions, may_reduce: bool = True) -> None:
        self._options, self._may_reduce = options, may_reduce
        self._last_jpeg: tuple[bytes, jpeg.JpegHeader] | None = None

    def load(self, data: bytes, needs_pixels: bool, path: str = "") -> Image:
        """The upright image, decoded only as far as the options call for unless `needs_pixels`. Raises Reject."""
        options, format = self._options, image_format(data)
        needs_pixels = needs_pixels or options.encoding != "original"
        try:
            if format == "JPEG":
                found = _load_jpeg(data, self._jpeg_header(data), options, needs_pixels, self._may_reduce)
            elif format == "PNG":
                found = _load_png(data, options, needs_pixels)
            elif format:
                found = _load_other(data, format, options)
            else:
                raise reject_unknown(data)
        except MemoryError:
            raise out_of_memory(path, "loading") from None
        kept = None if found.conversion else data
        return Image(
            path,
            found.width,
            found.height,
            options.channels,
            format.lower(),
            kept,
            found.pixels,
            found.reduction,
            found.conversion,
            found.orientation,
            found.warnings,
        )

    def _jpeg_header(self, data: bytes) -> jpeg.JpegHeader:
        """Small images from one program have the same header, and walking it would cost as much as checking them."""
        if not ((last := self._last_jpeg) and data.startswith(last[0])):
            header = jpeg.read_header(data)
            self._last_jpeg = last = data[: header.first_scan], header
        return last[1]


def _load_jpeg(
    data: bytes, header: jpeg.JpegHeader, options: ImageOptions, needs_pixels: bool, may_reduce: bool
) -> _Decoded:
    width, height, is_resized = plan_size(header.width, header.height, header.orientation, options)
    conversion = header.oddity or _conversion(header.orientation, header.components == 1, options)
    if max(width, height) > jpeg.LONGEST_SIDE:
        raise jpeg.too_long()
    if not (conversion or needs_pixels or is_resized):
        jpeg.check(data, header)
        return _Decoded(width, height)
    reduction = largest_reduction((width, height), options.resize, options.fit) if options.resize and may_reduce else 1
    while header.orientation != 1 and (width % reduction or height % reduction):
        reduction //= 2  # turning would move the last, partial pixel to the front
    pixels, reduction = jpeg.decode(data, header, options.channels, reduction)
    return _Decoded(width, height, upright(pixels, header.orientation), conversion, header.orientation, (), reduction)


def _load_png(data: bytes, options: ImageOptions, needs_pixels: bool) -> _Decoded:
    header = png.read_header(data)
    width, height, is_resized = plan_size(header.width, header.height, header.orientation, options)
    conversion = header.oddity or _conversion(header.orientation, header.is_grey, options)
    if header.bits == 16 and options.value_range:
        conversion = conversion or _RESCALED
    if not (conversion or needs_pixels or is_resized or header.has_alpha or header.bits == 16):
        png.check(header)
        return _Decoded(width, height)
    pixels, is_transparent, warnings = png_pixels.decode(header, options)
    conversion = conversion or ("transparency" if is_transparent else "")
    return _Decoded(width, height, upright(pixels, header.orientation), conversion, header.orientation, warnings)


def _load_other(data: bytes, format: str, options: ImageOptions) -> _Decoded:
    found, orientation = tiff.decode(data, options) if format == "TIFF" else other_formats.decode(data, format, options)
    height, width, _ = found.pixels.shape
    return _Decoded(width, height, found.pixels, f"{format} file", orientation, found.warnings)


def _conversion(orientation: int, is_grey: bool, options: ImageOptions) -> str:
    return _ORIENTED if orientation != 1 else _GREYED if options.channels == 1 and not is_grey else ""

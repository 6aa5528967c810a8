"""From a file's bytes to a checked picture. This is the only step that rejects an image."""

from typing import NamedTuple

from shardwright.images import jpeg, pillow, png
from shardwright.images.resize import fitted_size, largest_reduction
from shardwright.images.sniff import describe_non_image, image_format
from shardwright.model.errors import Reject
from shardwright.model.options.commands import ImageOptions
from shardwright.model.picture import TENSORFLOW_LIMIT, Picture, Pixels, check_pixel_count

_LONGEST_SIDE = 32766  # OpenCV's limit; JPEG's is twice that
_ORIENTED, _GREYED = "EXIF orientation", "made grey"


class _Loaded(NamedTuple):
    width: int
    height: int
    pixels: Pixels | None
    conversion: str
    reduction: int = 1


def load_picture(picture: Picture, data: bytes, options: ImageOptions, needs_pixels: bool) -> Picture:
    """Decodes once, and only as far as `options` call for unless `needs_pixels`."""
    format = image_format(data)
    needs_pixels = needs_pixels or options.encoding != "original"
    if format == "JPEG":
        loaded = _load_jpeg(data, options, needs_pixels)
    elif format == "PNG":
        loaded = _load_png(data, options, needs_pixels)
    elif format:
        pixels = pillow.decode_other(data, format, options.channels, options.background, options.max_pixels)
        loaded = _Loaded(pixels.shape[1], pixels.shape[0], pixels, f"{format} file")
        _plan_size(loaded.width, loaded.height, 1, options)
    else:
        raise Reject("not an image", describe_non_image(data)) if data else Reject("empty file")
    width, height, decoded, conversion, reduction = loaded
    kept = None if conversion else data
    # Runs once per image, and takes a third of the time of `_replace`.
    return Picture(*picture[:7], width, height, options.channels, format.lower(), kept, decoded, reduction, conversion)


def _plan_size(width: int, height: int, orientation: int, options: ImageOptions) -> tuple[int, int, bool]:
    """The upright size, and whether resizing will change it."""
    check_pixel_count(width, height, options.max_pixels)
    size = (height, width) if orientation > 4 else (width, height)
    final = fitted_size(size, options.resize, options.fit) if options.resize else size
    if final[0] * final[1] * options.channels > TENSORFLOW_LIMIT or max(final) > _LONGEST_SIDE:
        raise Reject("too large for a record", f"{final[0]}x{final[1]}; shrink it with --resize")
    return *size, final != size


def _load_jpeg(data: bytes, options: ImageOptions, needs_pixels: bool) -> _Loaded:
    header = jpeg.read_header(data)
    width, height, is_resized = _plan_size(header.width, header.height, header.orientation, options)
    conversion = header.oddity or _conversion(header.orientation, header.components == 1, options)
    if not (conversion or needs_pixels or is_resized):
        jpeg.check(data, header)
        return _Loaded(width, height, None, "")
    reduction = largest_reduction((width, height), options.resize, options.fit) if options.resize else 1
    while header.orientation != 1 and (width % reduction or height % reduction):
        reduction //= 2  # turning would move the last, partial pixel to the front
    pixels, reduction = jpeg.decode(data, header, options.channels, reduction)
    return _Loaded(width, height, pillow.upright(pixels, header.orientation), conversion, reduction)


def _load_png(data: bytes, options: ImageOptions, needs_pixels: bool) -> _Loaded:
    header = png.read_header(data)
    width, height, is_resized = _plan_size(header.width, header.height, header.orientation, options)
    conversion = header.oddity or _conversion(header.orientation, header.is_grey, options)
    if not (conversion or needs_pixels or is_resized or header.has_alpha):
        png.check(header)
        return _Loaded(width, height, None, "")
    pixels, is_transparent = png.decode(header, options.channels, options.background)
    conversion = conversion or ("transparency" if is_transparent else "")
    return _Loaded(width, height, pillow.upright(pixels, header.orientation), conversion)


def _conversion(orientation: int, is_grey: bool, options: ImageOptions) -> str:
    return _ORIENTED if orientation != 1 else _GREYED if options.channels == 1 and not is_grey else ""

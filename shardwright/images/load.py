"""From a file's bytes to a checked picture. This is the only step that rejects an image."""

from typing import NamedTuple

from shardwright.images import jpeg, pillow, png
from shardwright.images.orientation import upright
from shardwright.images.resize import fitted_size, largest_reduction
from shardwright.images.sniff import describe_non_image, image_format
from shardwright.model.options.images import ImageOptions
from shardwright.model.picture import TENSORFLOW_LIMIT, Picture, Pixels, check_pixel_count
from shardwright.model.rejects import Concern, Reason, Reject

_LONGEST_SIDE = 32766  # OpenCV's limit; JPEG's is twice that
_ORIENTED, _GREYED = "EXIF orientation", "made grey"


class _Decoded(NamedTuple):
    width: int
    height: int
    pixels: Pixels | None
    conversion: str
    orientation: int = 1
    reduction: int = 1


class Loaded(NamedTuple):
    picture: Picture  # upright
    orientation: int = 1  # the EXIF turn that made it so
    concerns: tuple[Concern, ...] = ()


class ImageLoader:
    def __init__(self, options: ImageOptions) -> None:
        self._options = options

    def load(self, picture: Picture, data: bytes, needs_pixels: bool) -> Loaded:
        """Decodes once, and only as far as the options call for unless `needs_pixels`. Raises Reject."""
        options, format = self._options, image_format(data)
        needs_pixels = needs_pixels or options.encoding != "original"
        if format == "JPEG":
            found = _load_jpeg(data, options, needs_pixels)
        elif format == "PNG":
            found = _load_png(data, options, needs_pixels)
        elif format:
            pixels, turn = pillow.decode_other(data, format, options.channels, options.background, options.max_pixels)
            found = _Decoded(pixels.shape[1], pixels.shape[0], pixels, f"{format} file", turn)
            _plan_size(found.width, found.height, 1, options)
        else:
            raise Reject(Reason.NOT_AN_IMAGE, describe_non_image(data)) if data else Reject(Reason.EMPTY_FILE)
        return Loaded(
            picture._replace(
                width=found.width,
                height=found.height,
                depth=options.channels,
                format=format.lower(),
                data=None if found.conversion else data,
                pixels=found.pixels,
                reduction=found.reduction,
                conversion=found.conversion,
            ),
            found.orientation,
        )


def _plan_size(width: int, height: int, orientation: int, options: ImageOptions) -> tuple[int, int, bool]:
    """The upright size, and whether resizing will change it."""
    check_pixel_count(width, height, options.max_pixels)
    size = (height, width) if orientation > 4 else (width, height)
    final = fitted_size(size, options.resize, options.fit) if options.resize else size
    if final[0] * final[1] * options.channels > TENSORFLOW_LIMIT or max(final) > _LONGEST_SIDE:
        raise Reject(Reason.TOO_LARGE_FOR_A_RECORD, f"{final[0]}x{final[1]}; shrink it with --resize")
    return *size, final != size


def _load_jpeg(data: bytes, options: ImageOptions, needs_pixels: bool) -> _Decoded:
    header = jpeg.read_header(data)
    width, height, is_resized = _plan_size(header.width, header.height, header.orientation, options)
    conversion = header.oddity or _conversion(header.orientation, header.components == 1, options)
    if not (conversion or needs_pixels or is_resized):
        jpeg.check(data, header)
        return _Decoded(width, height, None, "")
    reduction = largest_reduction((width, height), options.resize, options.fit) if options.resize else 1
    while header.orientation != 1 and (width % reduction or height % reduction):
        reduction //= 2  # turning would move the last, partial pixel to the front
    pixels, reduction = jpeg.decode(data, header, options.channels, reduction)
    return _Decoded(width, height, upright(pixels, header.orientation), conversion, header.orientation, reduction)


def _load_png(data: bytes, options: ImageOptions, needs_pixels: bool) -> _Decoded:
    header = png.read_header(data)
    width, height, is_resized = _plan_size(header.width, header.height, header.orientation, options)
    conversion = header.oddity or _conversion(header.orientation, header.is_grey, options)
    if not (conversion or needs_pixels or is_resized or header.has_alpha):
        png.check(header)
        return _Decoded(width, height, None, "")
    pixels, is_transparent = png.decode(header, options.channels, options.background)
    conversion = conversion or ("transparency" if is_transparent else "")
    return _Decoded(width, height, upright(pixels, header.orientation), conversion, header.orientation)


def _conversion(orientation: int, is_grey: bool, options: ImageOptions) -> str:
    return _ORIENTED if orientation != 1 else _GREYED if options.channels == 1 and not is_grey else ""

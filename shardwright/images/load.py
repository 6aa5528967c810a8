"""From a file's bytes to a checked picture. This is the only step that rejects an image."""

from msgspec import Struct

from shardwright.images import jpeg, other_formats, png, png_pixels, tiff
from shardwright.images.memory import out_of_memory
from shardwright.images.orientation import upright
from shardwright.images.resize import largest_reduction
from shardwright.images.sizes import plan_size
from shardwright.images.sniff import image_format, reject_unknown
from shardwright.model.hashing import content_digest
from shardwright.model.options.images import ImageOptions
from shardwright.model.outcome import Outcome
from shardwright.model.picture import Picture, Pixels
from shardwright.model.rejects import Concern

_ORIENTED, _GREYED, _RESCALED = "EXIF orientation", "made grey", "--value-range"


class _Decoded(Struct, frozen=True, gc=False):
    width: int
    height: int
    pixels: Pixels | None = None
    conversion: str = ""
    orientation: int = 1
    concerns: tuple[Concern, ...] = ()
    reduction: int = 1


class Loaded(Struct, frozen=True, gc=False):
    picture: Picture  # upright
    orientation: int = 1  # the EXIF turn that made it so
    concerns: tuple[Concern, ...] = ()

    def outcome(self, data: bytes, encoded: Picture) -> Outcome:
        """Of the file `data`, which ended as `encoded`."""
        return Outcome(
            digest=content_digest(data),
            source_width=self.picture.width,
            source_height=self.picture.height,
            orientation=self.orientation,
            width=encoded.width,
            height=encoded.height,
            format=encoded.format,
            stored_bytes=len(encoded.data or b""),
            conversion=encoded.conversion,
            concerns=self.concerns,
        )


class ImageLoader:
    """Keep one for many images: it remembers the last JPEG header. Threads may share it."""

    def __init__(self, options: ImageOptions) -> None:
        self._options = options
        self._last_jpeg: tuple[bytes, jpeg.JpegHeader] | None = None

    def load(self, picture: Picture, data: bytes, needs_pixels: bool) -> Loaded:
        """Decodes once, and only as far as the options call for unless `needs_pixels`. Raises Reject."""
        options, format = self._options, image_format(data)
        needs_pixels = needs_pixels or options.encoding != "original"
        try:
            if format == "JPEG":
                found = _load_jpeg(data, self._jpeg_header(data), options, needs_pixels)
            elif format == "PNG":
                found = _load_png(data, options, needs_pixels)
            elif format:
                found = _load_other(data, format, options)
            else:
                raise reject_unknown(data)
        except MemoryError:
            raise out_of_memory(picture, "loading") from None
        picture = picture._replace(
            width=found.width,
            height=found.height,
            depth=options.channels,
            format=format.lower(),
            data=None if found.conversion else data,
            pixels=found.pixels,
            reduction=found.reduction,
            conversion=found.conversion,
        )
        return Loaded(picture, found.orientation, found.concerns)

    def _jpeg_header(self, data: bytes) -> jpeg.JpegHeader:
        """Small images from one program have the same header, and walking it would cost as much as checking them."""
        if not ((last := self._last_jpeg) and data.startswith(last[0])):
            header = jpeg.read_header(data)
            self._last_jpeg = last = data[: header.first_scan], header
        return last[1]


def _load_jpeg(data: bytes, header: jpeg.JpegHeader, options: ImageOptions, needs_pixels: bool) -> _Decoded:
    width, height, is_resized = plan_size(header.width, header.height, header.orientation, options)
    conversion = header.oddity or _conversion(header.orientation, header.components == 1, options)
    if max(width, height) > jpeg.LONGEST_SIDE:
        raise jpeg.too_long()
    if not (conversion or needs_pixels or is_resized):
        jpeg.check(data, header)
        return _Decoded(width, height)
    reduction = largest_reduction((width, height), options.resize, options.fit) if options.resize else 1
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
    pixels, is_transparent, concerns = png_pixels.decode(header, options)
    conversion = conversion or ("transparency" if is_transparent else "")
    return _Decoded(width, height, upright(pixels, header.orientation), conversion, header.orientation, concerns)


def _load_other(data: bytes, format: str, options: ImageOptions) -> _Decoded:
    found, orientation = tiff.decode(data, options) if format == "TIFF" else other_formats.decode(data, format, options)
    height, width, _ = found.pixels.shape
    return _Decoded(width, height, found.pixels, f"{format} file", orientation, found.concerns)


def _conversion(orientation: int, is_grey: bool, options: ImageOptions) -> str:
    return _ORIENTED if orientation != 1 else _GREYED if options.channels == 1 and not is_grey else ""

"""From a file's bytes to checked pixels. This is the only step that rejects an image."""

import functools
import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import IO

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from shardwright.containers.base import CONTAINERS, png_kind
from shardwright.core.geometry import Size, Window
from shardwright.core.rejects import ImageWarning
from shardwright.images import dicom, jpeg, nifti, other_formats, png, png_pixels, tiff, video
from shardwright.images.facts import Placement
from shardwright.images.image import Image, Pixels
from shardwright.images.limits import out_of_memory
from shardwright.images.location import without_location
from shardwright.images.orientation import upright
from shardwright.images.pages import Page, PagedFile
from shardwright.images.raster import Converted, PixelConverter, Raster, convert_raster, several_pages, stacked
from shardwright.images.resize import largest_reduction, plan_size
from shardwright.images.sniff import STREAM_HEAD_SIZE, image_format, is_nifti, reject_unknown, video_demuxer
from shardwright.options.images import ALL, OWN, ImageOptions
from shardwright.options.running import WriteOptions

_ORIENTED, _GREYED, _RESCALED, _COMPOSITED = "EXIF orientation", "made grey", "--value-range", "transparency"
_MOST_GAP_VALUES = 16
_USUAL_FRAMES = 16  # of a video, as far as the sample of its values has to know
_ANIMATED = ("PNG", "GIF", "WEBP", "AVIF", "HEIF")


class _Decoded(Struct, frozen=True, gc=False):
    width: int
    height: int
    depth: int
    pixels: Pixels | None = None
    conversion: str = ""
    orientation: int = 1
    warnings: tuple[ImageWarning, ...] = ()
    reduction: int = 1


@dataclass(slots=True)
class OpenImage:
    """A `PagedFile` whose pages can be had in any order. They are decoded as they are asked for, each once."""

    sizes: Sequence[Size]  # of each page, upright
    decode: Callable[[int, Window | None], Image]  # it may give the whole page for a window
    finish: Callable[[], tuple[ImageWarning, ...]]  # raises Reject for what only the whole file shows
    orientation: int = 1
    placements: Sequence[Placement | None] = ()  # of each page
    _held: tuple[int, Image] | None = None

    def pages(self) -> Iterator[Page]:
        return map(self._page, range(len(self.sizes)))

    def _page(self, number: int) -> Page:
        placement = self.placements[number] if self.placements else None
        return Page(number, self.sizes[number], self.orientation, functools.partial(self.image, number), placement)

    def image(self, page: int = 0, window: Window | None = None) -> Image:
        """Raises Reject."""
        window = None if window == (0, 0, *self.sizes[page]) else window
        if not self._held or self._held[0] != page:
            self._held = None
            if (image := self.decode(page, window)).size != self.sizes[page]:
                return image
            self._held = page, image
        if not window:
            return self._held[1]
        left, top, right, bottom = window
        return self._held[1].with_pixels(self._held[1].decoded()[top:bottom, left:right], "tiled")


class OpenVideo:
    """A `PagedFile` that is decoded as it is gone through."""

    sizes: Sequence[Size] = ()

    def __init__(self, frames: Iterator[Raster], options: ImageOptions, path: str) -> None:
        self._frames, self._options, self._path = frames, options, path
        self._converter: PixelConverter | None = None

    def pages(self) -> Iterator[Page]:
        for number, frame in enumerate(self._frames):
            if not self._converter:
                self._converter = PixelConverter(self._options, frame.width * frame.height * _USUAL_FRAMES)
            opened = _opened([frame], self._converter, "video", self._options, self._path)
            yield Page(number, frame.upright_size, frame.orientation, functools.partial(opened.image, 0))

    def finish(self) -> tuple[ImageWarning, ...]:
        return self._converter.finish() if self._converter else ()


class ImageLoader:
    """Keep one for many images: it remembers the last JPEG header. Threads may share it."""

    def __init__(self, options: ImageOptions, may_reduce: bool = True) -> None:
        self._options, self._may_reduce = options, may_reduce and not options.tile
        self._last_jpeg: tuple[bytes, jpeg.JpegHeader] | None = None

    def load(self, data: bytes, needs_pixels: bool, path: str = "") -> Image:
        """The upright image, decoded only as far as the options call for unless `needs_pixels`. Raises Reject."""
        if isinstance(found := self._load(data, needs_pixels, path), Image):
            return found
        return replace(found.image(), warnings=found.finish())

    def open(self, file: bytes | IO[bytes], path: str = "", needs_pixels: bool = True) -> PagedFile:
        """An open file is read for as long as the result is used. Raises Reject."""
        if not isinstance(file, bytes):
            return self._open_stream(file, path)
        if self._options.pages == "each" and video_demuxer(file):
            return self._open_stream(io.BytesIO(file), path)
        if isinstance(found := self._load(file, needs_pixels, path), OpenImage):
            return found

        def decode(_: int, window: Window | None) -> Image:
            if window and (found.pixels is None or found.reduction > 1):
                return ImageLoader(self._options, may_reduce=False).load(file, True, path)
            return found

        return OpenImage([found.size], decode, lambda: found.warnings, found.orientation)

    def _open_stream(self, file: IO[bytes], path: str) -> PagedFile:
        options, head = self._options, file.read(STREAM_HEAD_SIZE)
        file.seek(0)
        if is_nifti(head):
            return _of_volume(file, options, path)
        if image_format(head) == "TIFF":
            return _of_rasters(tiff.rasters(file, options), "TIFF", options, path)
        if options.pages == "each" and (demuxer := video_demuxer(head)):
            return OpenVideo(video.frames(file, demuxer, options), options, path)
        if image_format(head) and len(data := file.read(options.max_file_size + 1)) <= options.max_file_size:
            return self.open(data, path)  # a picture under a video's name
        raise reject_unknown(head)

    def _load(self, data: bytes, needs_pixels: bool, path: str) -> Image | OpenImage:
        options, format = self._options, image_format(data)
        if not format and is_nifti(data):
            return _of_volume(io.BytesIO(data), options, path)
        try:
            found = self._decode(data, format, needs_pixels or options.encoding != "original")
            if isinstance(found, list):
                return _of_rasters(found, format, options, path)
            pixels = found.pixels if options.dtype is None or found.pixels is None else _widened(found.pixels, options)
        except MemoryError:
            raise out_of_memory(path, "loading") from None
        kept = None if found.conversion else data
        if kept and not options.keep_location:
            kept = without_location(kept)
        return Image(
            path,
            found.width,
            found.height,
            found.depth,
            format.lower(),
            kept,
            pixels,
            found.reduction,
            found.conversion,
            found.orientation,
            found.warnings,
            lost_location=kept is not None and kept is not data,
        )

    def _decode(self, data: bytes, format: str, needs_pixels: bool) -> _Decoded | list[Raster]:
        options = self._options
        if format == "JPEG":
            return _load_jpeg(data, self._jpeg_header(data), options, needs_pixels, self._may_reduce)
        if format == "DICOM":
            return dicom.rasters(data)
        if format == "TIFF":
            return tiff.rasters_in(data, options)
        if not format:
            raise reject_unknown(data)
        header = png.read_header(data) if format == "PNG" else None
        may_have_frames = header.oddity == png.ANIMATION if header else format in _ANIMATED
        wants_frames = may_have_frames and options.pages in ("each", "bands")
        if wants_frames and (frames := other_formats.frames(data, format, options)):
            return frames
        if header:
            return _load_png(header, options, needs_pixels)
        return _of_converted(*other_formats.decode(data, format, options), format)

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
    conversion = header.oddity or _conversion(header.orientation, header.components == 1, 8, options)
    depth = min(header.components, 3) if options.takes_bands else options.channels
    if max(width, height) > jpeg.LONGEST_SIDE:
        raise jpeg.too_long()
    if not (conversion or needs_pixels or is_resized):
        jpeg.check(data, header)
        return _Decoded(width, height, depth)
    reduction = largest_reduction((width, height), options.resize, options.fit) if options.resize and may_reduce else 1
    while header.orientation != 1 and (width % reduction or height % reduction):
        reduction //= 2  # turning would move the last, partial pixel to the front
    pixels, reduction = jpeg.decode(data, header, depth, reduction)
    if options.takes_bands:
        pixels = convert_raster(Raster.of(pixels), options).pixels
    pixels = upright(pixels, header.orientation)
    return _Decoded(width, height, pixels.shape[2], pixels, conversion, header.orientation, (), reduction)


def _png_conversion(header: png.PngHeader, options: ImageOptions) -> str:
    if conversion := header.oddity or _conversion(header.orientation, header.is_grey, header.bits, options):
        return conversion
    if isinstance(options, WriteOptions) and not options.is_deep and options.dtype != OWN:
        misread = CONTAINERS[options.format].misread_pngs
        if png_kind(header.bits, header.colour_type) in misread:
            return f"--format {options.format}"
    return "--bands" if options.takes_bands and header.has_alpha and header.colour_type != png.RGBA else ""


def _load_png(header: png.PngHeader, options: ImageOptions, needs_pixels: bool) -> _Decoded:
    width, height, is_resized = plan_size(header.width, header.height, header.orientation, options)
    conversion = _png_conversion(header, options)
    if not (conversion or needs_pixels or is_resized or header.has_alpha or header.bits == 16 or options.takes_bands):
        png.check(header)
        return _Decoded(width, height, options.channels)
    pixels, is_transparent, warnings = png_pixels.decode(header, options)
    conversion = _named_first(header.oddity == png.ANIMATION, is_transparent) or conversion
    pixels = upright(pixels, header.orientation)
    return _Decoded(width, height, pixels.shape[2], pixels, conversion, header.orientation, warnings)


def _of_converted(found: Converted, orientation: int, is_animated: bool, format: str) -> _Decoded:
    height, width, depth = found.pixels.shape
    conversion = _named_first(is_animated, found.is_transparent) or f"{format} file"
    return _Decoded(width, height, depth, found.pixels, conversion, orientation, found.warnings)


def _named_first(is_animated: bool, is_transparent: bool) -> str:
    """These conversions leave something out, so the summary counts them whatever else was done."""
    if is_animated and is_transparent:
        return f"{png.ANIMATION} with {_COMPOSITED}"
    if is_animated:
        return png.ANIMATION
    return _COMPOSITED if is_transparent else ""


def _conversion(orientation: int, is_grey: bool, bits: int, options: ImageOptions) -> str:
    """Why TensorFlow would not get from a JPEG or a PNG what the options ask for."""
    if orientation != 1:
        return _ORIENTED
    if options.dtype not in (None, OWN, "uint16" if bits == 16 else "uint8"):
        return "--dtype"
    if options.bands not in (None, ALL):
        return "--bands"
    if bits == 16 and options.value_range:
        return _RESCALED
    return _GREYED if options.channels == 1 and not is_grey and not options.takes_bands else ""


def _widened(pixels: Pixels, options: ImageOptions) -> Pixels:
    return pixels.astype(options.dtype, copy=False) if options.dtype not in (None, OWN) else pixels


def _of_volume(file: IO[bytes], options: ImageOptions, path: str) -> OpenImage:
    volume = nifti.Volume(file, options.max_pixels)
    opened = _of_rasters(volume.rasters(), "NIfTI", options, path)
    judge_pixels = opened.finish

    def finish() -> tuple[ImageWarning, ...]:
        volume.finish()
        return judge_pixels()

    opened.finish = finish
    return opened


def _of_rasters(pages: list[Raster], format: str, options: ImageOptions, path: str) -> OpenImage:
    if len(pages) > 1 and not options.pages:
        raise several_pages(len(pages))
    if options.pages == "bands":
        pages = [stacked(pages)]
    elif options.pages != "each":
        pages = pages[:1]
    return _opened(
        pages, PixelConverter(options, sum(page.width * page.height for page in pages)), format, options, path
    )


def _opened(pages: list[Raster], converter: PixelConverter, format: str, options: ImageOptions, path: str) -> OpenImage:
    for page in pages:
        across, down = options.tile if options.tile and page.read_window else (page.width, page.height)
        plan_size(min(across, page.width), min(down, page.height), page.orientation, options, page.bands)

    def decode(number: int, window: Window | None) -> Image:
        page = pages[number]
        try:
            values = page.read_window(window) if window and page.read_window else page.read()
            pixels = _widened(upright(converter(page, values), page.orientation), options)
        except MemoryError:
            raise out_of_memory(path, "loading") from None
        conversion = _named_first(False, converter.is_transparent) or f"{format} file"
        image = Image(
            path,
            format="jpeg" if page.is_lossy else format.lower(),
            orientation=page.orientation,
            nodata=_nodata(page, values, options),
            facts=page.facts,
        )
        return image.with_pixels(pixels, conversion)

    sizes, placements = [page.upright_size for page in pages], [page.placement for page in pages]
    return OpenImage(sizes, decode, converter.finish, pages[0].orientation, placements)


def _nodata(page: Raster, values: Pixels, options: ImageOptions) -> tuple[float, ...]:
    """The values that the gaps among `values` have once they are converted. Scaled to 8 bits, they have none."""
    has_gaps = np.ma.is_masked(values)  # type: ignore[no-untyped-call, unused-ignore]
    if options.nodata is not None:
        return (options.nodata,) if has_gaps or values.dtype.kind == "f" else ()
    if not has_gaps or not (options.dtype or (page.scale.is_plain and not page.is_negative)):
        return ()
    found = np.unique(np.ma.getdata(values)[np.ma.getmask(values)] if page.nodata is None else page.nodata)
    return tuple(map(float, found[np.isfinite(found)])) if len(found) <= _MOST_GAP_VALUES else ()

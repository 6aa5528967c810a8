"""TIFF: Pillow reads the everyday kinds, and tifffile the rest, of which Pillow would clip or wrap the values."""

import contextlib
import errno
import functools
import io
import math
import weakref
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from shardwright.core.errors import ShardwrightError
from shardwright.core.geometry import Window
from shardwright.core.rejects import Reason, Reject
from shardwright.images import library_settings, pillow
from shardwright.images.limits import LARGE, MOST_PAGES, check_page_count, check_pixel_count
from shardwright.images.orientation import TAG, stated_orientation, valid_orientation
from shardwright.images.raster import Converted, Raster, convert_image, stacked
from shardwright.images.resize import plan_size
from shardwright.images.uint8 import FLOAT_SCALE, Array, whole_scale
from shardwright.options.images import ImageOptions

if TYPE_CHECKING:
    from tifffile import TiffFile, TiffPage

_KIND, _BITS, _COMPRESSION, _PHOTOMETRIC, _DESCRIPTION, _SAMPLES = 254, 258, 259, 262, 270, 277
_SAMPLE_FORMAT, _NODATA = 339, 42113
_REDUCED_OR_MASK = 0b101  # of _KIND
_WHITE_IS_ZERO, _GREY, _RGB, _PALETTE, _CMYK, _YCBCR = 0, 1, 2, 3, 5, 6
_MODES = {_WHITE_IS_ZERO: "L", _GREY: "L", _RGB: "RGB", _PALETTE: "P", _CMYK: "CMYK"}
_ALPHAS = {1: "a", 2: "A"}  # premultiplied, and not
_OLD_JPEG, _JPEG = 6, 7
# Every libtiff has these, so a failure in one is damage: fax, LZW, JPEG, Deflate and PackBits.
_COMMON_COMPRESSIONS = (2, 3, 4, 5, _JPEG, 8, 32773, 32946)
_LEAST_WINDOWED = LARGE // 4  # pixels


def decode_everyday(data: bytes, options: ImageOptions) -> tuple[Converted, int] | None:
    """One 8-bit picture, upright, and the orientation that it had. None for any other kind."""
    is_final = False
    try:
        with pillow.opened(data, "TIFF", options.max_pixels) as image:
            tags, orientation = image.tag_v2, stated_orientation(image)  # type: ignore[attr-defined]
            is_windowed = options.tile and image.width * image.height > LARGE and tags.get(_PHOTOMETRIC) in _MODES
            if is_windowed or not _is_everyday(tags, len(image.getbands()), options):
                return None
            may_have_more = image.is_animated or "ImageJ" in str(tags.get(_DESCRIPTION))  # type: ignore[attr-defined]
            if may_have_more and not _is_one_page(data, options):
                return None
            is_final = tags.get(_COMPRESSION) in _COMMON_COMPRESSIONS
            plan_size(image.width, image.height, 1, options)  # Pillow states the upright size
            image.load()  # and turns the pixels
            return convert_image(image, options, doubts_alpha=True), orientation
    except Reject as reject:
        if is_final or reject.reason is Reason.TOO_LARGE_FOR_A_RECORD:
            raise
    return None


def _is_everyday(tags: Any, bands: int, options: ImageOptions) -> bool:
    is_8_bit = max(tags.get(_BITS, (1,))) <= 8 and max(tags.get(_SAMPLE_FORMAT, (1,))) == 1
    has_gaps = options.nodata is not None and _NODATA in tags
    return is_8_bit and tags.get(_SAMPLES, 1) <= bands and not has_gaps and not tags.get(_KIND, 0) & _REDUCED_OR_MASK


def _is_one_page(data: bytes, options: ImageOptions) -> bool:
    import tifffile

    with _guarded(), io.BytesIO(data) as stream, tifffile.TiffFile(stream, _multifile=False) as file:
        return [len(bands) for bands in _pages(file, options)] == [1]


@contextlib.contextmanager
def _guarded() -> Iterator[None]:
    with library_settings.no_warnings(), library_settings.no_log("tifffile"), library_settings.no_standard_error():
        try:
            yield
        except (Reject, MemoryError, ShardwrightError):
            raise
        except Exception as error:
            if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
                raise  # of the disk, where the file is read in windows
            raise pillow.reject_for(error, "TIFF") from None


def rasters_in(data: bytes, options: ImageOptions) -> list[Raster]:
    """tifffile's objects refer to each other, and would hold `data` until the next garbage collection."""
    with contextlib.ExitStack() as stack:
        found = rasters(stack.enter_context(io.BytesIO(data)), options)
        weakref.finalize(found[0], stack.pop_all().close)
    return found


def rasters(file: IO[bytes], options: ImageOptions) -> list[Raster]:
    """One for each page. They read from `file` for as long as they are used. Raises Reject."""
    import tifffile  # 50 ms that most builds are spared

    with _guarded():
        tiff = tifffile.TiffFile(file, name="image.tif", _multifile=False)
        return [stacked([_raster(page, options) for page in bands]) for bands in _pages(tiff, options)]


def _pages(file: "TiffFile", options: ImageOptions) -> list[list["TiffPage"]]:
    """Each as its channels, since OME-TIFF and ImageJ keep those in a directory each."""
    if not file.pages:
        raise Reject(Reason.TRUNCATED, "the TIFF stops before its first page")
    found = [page.aspage() for page in islice(file.pages, MOST_PAGES + 1)]
    check_page_count(len(found))
    if options.pages != "first":
        _check_complete(file, len(found))
    groups = _channels(file, found) if len(found) > 1 and (file.is_ome or file.is_imagej) else [[p] for p in found]
    groups = [group for group in groups if not group[0].subfiletype & _REDUCED_OR_MASK] or groups[:1]
    pages = [group for group in groups if not _is_smaller_copy(group[0], groups[0][0])]
    return pages[:1] if options.pages == "first" else pages


def _check_complete(file: "TiffFile", count: int) -> None:
    """tifffile ends the list of pages where the file ends."""
    file.filehandle.seek(file.pages.next_page_offset or 0)
    if any(file.filehandle.read(file.tiff.offsetsize)):
        raise Reject(Reason.TRUNCATED, f"the TIFF stops after page {count}; for the first alone, give --pages first")
    if file.is_imagej and (stated := (file.imagej_metadata or {}).get("images", 1)) > count:
        raise Reject(Reason.PAGES, f"it lists {count} of its {stated} images; save it as OME-TIFF or BigTIFF")


def _channels(file: "TiffFile", found: list["TiffPage"]) -> list[list["TiffPage"]]:
    groups, by_offset = [], {page.offset: page for page in found}
    for series in file.series:
        if any(page is None for page in series.pages):
            raise Reject(Reason.UNSUPPORTED, "an OME-TIFF whose planes lie in several files; join them into one")
        outer = [(axis, side) for axis, side in zip(series.axes, series.shape, strict=True) if axis not in "YXS"]
        axes, numbers = [axis for axis, _ in outer], np.arange(len(series.pages))
        if "C" in axes and np.prod([side for _, side in outer]) == len(numbers):
            numbers = np.moveaxis(numbers.reshape([side for _, side in outer]), axes.index("C"), -1)
        else:
            numbers = numbers[:, None]
        offsets = [page.offset for page in series.pages if page]
        groups += [[by_offset[offsets[at]] for at in row] for row in numbers.reshape(-1, numbers.shape[-1])]
    return groups


def _is_smaller_copy(page: "TiffPage", first: "TiffPage") -> bool:
    """A thumbnail or a level of a pyramid, which not every writer marks as such."""
    shrink = first.imagewidth / max(1, page.imagewidth)
    return shrink >= 1.9 and abs(first.imagelength / shrink - page.imagelength) <= 1 + 0.01 * page.imagelength


def _unsupported(kind: str) -> Reject:
    return Reject(Reason.UNSUPPORTED, f"a TIFF {kind}; convert it to a plain grey or RGB one")


def _raster(page: "TiffPage", options: ImageOptions) -> Raster:
    _check_layout(page, options)
    assert page.dtype
    mode, orientation = _mode(page), valid_orientation(page.tags.valueof(TAG))
    has_windows = options.tile and orientation == 1 and page.imagewidth * page.imagelength > _LEAST_WINDOWED
    windows = _WindowReader(page) if has_windows and len(page.dataoffsets) > page.shaped[0] else None
    if windows:
        check_pixel_count(*windows.segment_size, options.max_pixels)
    raster = Raster(
        page.imagewidth,
        page.imagelength,
        page.samplesperpixel,
        functools.partial(_values, page),
        mode,
        FLOAT_SCALE if page.dtype.kind == "f" else whole_scale(page.bitspersample, page.dtype.kind == "i"),
        orientation,
        page.tags.valueof(_PHOTOMETRIC) == _WHITE_IS_ZERO,
        page.iccprofile or b"",
        page.nodata if _NODATA in page.tags else None,
        doubts_alpha=True,
        read_window=windows,
    )
    return replace(raster, bands=3, mode="RGB", scale=whole_scale(8)) if mode == "P" else raster


def _values(page: "TiffPage") -> Array:
    with _guarded():
        planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # of plane, row, column and band
        return _coloured(planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, -1), page)


def _coloured(values: Array, page: "TiffPage") -> Array:
    if page.photometric != _PALETTE:
        return values
    colours: Array = (np.asarray(page.colormap).T >> 8).astype(np.uint8)[values[..., 0].astype(np.uint16)]
    return colours


class _WindowReader:
    """Decodes the strips or tiles that a window touches, and keeps them for the next window."""

    def __init__(self, page: "TiffPage") -> None:
        self._page, self._held = page, dict[int, Array | None]()
        self.segment_size = page.tilewidth or page.imagewidth, page.tilelength or page.rowsperstrip

    def __call__(self, window: Window) -> Array:
        page, (left, top, right, bottom), (width, height) = self._page, window, self.segment_size
        across, down = -(-page.imagewidth // width), -(-page.imagelength // height)
        planes, bands = page.shaped[0], page.shaped[-1]
        places = {
            (plane * down + row) * across + column: (plane * bands, row * height - top, column * width - left)
            for plane in range(planes)
            for row in range(top // height, -(-bottom // height))
            for column in range(left // width, -(-right // width))
        }
        self._held = {index: segment for index, segment in self._held.items() if index in places}
        with _guarded():
            values = np.full((bottom - top, right - left, planes * bands), page.nodata, page.dtype)
            for index, (band, y, x) in places.items():
                if index not in self._held:
                    self._held[index] = self._segment(index)
                if (segment := self._held[index]) is not None:
                    part = segment[max(0, -y) : bottom - top - y, max(0, -x) : right - left - x]
                    values[max(0, y) :, max(0, x) :][: len(part), : part.shape[1], band : band + bands] = part
            return _coloured(values, page)

    def _segment(self, index: int) -> Array | None:
        """None for one that a sparse file leaves out."""
        page, file = self._page, self._page.parent.filehandle
        file.seek(page.dataoffsets[index])
        data = file.read(page.databytecounts[index]) or None
        segment = page.decode(data, index, jpegtables=page.jpegtables, jpegheader=page.jpegheader)[0]
        return None if segment is None else segment[0]


def _check_layout(page: "TiffPage", options: ImageOptions) -> None:
    """tifffile fills in what is missing with zeros, so that is looked for here."""
    import tifffile

    if not page.imagewidth or not page.imagelength:
        raise Reject(Reason.DAMAGED, "the TIFF states no size")
    if not options.tile:
        check_pixel_count(page.imagewidth, page.imagelength, options.max_pixels)
    check_pixel_count(page.tilewidth, page.tilelength, max(options.max_pixels, 4096**2))
    if page.imagedepth > 1:
        raise _unsupported("that holds a volume in one page")
    if not len(page.dataoffsets) == len(page.databytecounts) >= math.prod(page.chunked) or not any(page.databytecounts):
        raise Reject(Reason.DAMAGED, "the TIFF lists too few strips or tiles")
    if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))) > page.parent.filehandle.size:
        raise Reject(Reason.TRUNCATED, "the TIFF data stops early")
    if page.compression not in tifffile.TIFF.DECOMPRESSORS or page.compression == _OLD_JPEG:
        raise _unsupported(f"with the compression {getattr(page.compression, 'name', page.compression)}")
    if page.dtype is None or page.dtype.kind not in "buif" or not isinstance(page.bitspersample, int):
        raise _unsupported("whose values are complex, or of an unusual size")


def _mode(page: "TiffPage") -> str:
    """Pillow's name for the leading bands that make the picture."""
    is_jpeg = page.photometric == _YCBCR and page.compression == _JPEG  # its decoder gives RGB
    mode, bands = "RGB" if is_jpeg else _MODES.get(page.photometric), page.samplesperpixel
    if not mode:
        raise _unsupported(f"in the colour space {getattr(page.photometric, 'name', page.photometric)}")
    if bands < len(mode):
        raise Reject(Reason.DAMAGED, "the TIFF has too few bands for its colours")
    if bands > 1 and mode == "P":
        raise _unsupported("with a palette and further bands")
    if bands > len(mode) and mode in ("L", "RGB"):
        mode += _ALPHAS.get(page.extrasamples[0], "") if page.extrasamples else "A"
    return mode


def encode(pages: Array) -> bytes:
    """Of page, row, column and band, in any type."""
    import tifffile

    file, bands = io.BytesIO(), pages.shape[3]
    layout: dict[str, Any] = {"photometric": "rgb" if bands == 3 else "minisblack"}
    layout |= {"planarconfig": "contig"} if bands > 1 else {}
    tifffile.imwrite(file, pages[..., 0] if bands == 1 else pages, metadata=None, software=False, **layout)
    return file.getvalue()

"""TIFF: the one way from a file to its values, for images, masks and partners."""

import contextlib
import io
import weakref
from dataclasses import replace
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from shardwright.core.geometry import Window
from shardwright.core.rejects import Reason, Reject
from shardwright.images import tiff_values
from shardwright.images.limits import LARGE, check_pixel_count
from shardwright.images.raster import Raster, joined_bands, stacked, with_gaps
from shardwright.images.tiff_pages import Page, pages_of
from shardwright.images.tiff_values import CMYK, GREY, PALETTE, RGB, WHITE_IS_ZERO, Directory, guarded, unsupported
from shardwright.images.uint8 import FLOAT_SCALE, Array, whole_scale
from shardwright.options.images import ImageOptions

if TYPE_CHECKING:
    from tifffile import TiffPage

_MODES = {WHITE_IS_ZERO: "L", GREY: "L", PALETTE: "L", RGB: "RGB", CMYK: "CMYK"}
_ALPHAS = {1: "a", 2: "A"}  # premultiplied, and not
_LEAST_WINDOWED = LARGE // 4  # pixels


def rasters_in(data: bytes, options: ImageOptions, keeps_indices: bool = False) -> list[Raster]:
    """tifffile's objects refer to each other, and would hold `data` until the next garbage collection."""
    with contextlib.ExitStack() as stack:
        found = rasters(stack.enter_context(io.BytesIO(data)), options, keeps_indices)
        weakref.finalize(found[0].read, stack.pop_all().close)
    return found


def rasters(file: IO[bytes], options: ImageOptions, keeps_indices: bool = False) -> list[Raster]:
    """One for each page. They read from `file` for as long as they are used. Raises Reject.

    A palette gives its colours, unless the caller `keeps_indices`.
    """
    import tifffile  # 50 ms that most builds are spared

    with guarded():
        tiff = tifffile.TiffFile(file, name="image.tif", _multifile=False)
        return [_page_raster(page, options, keeps_indices) for page in pages_of(tiff, options)]


def _page_raster(page: Page, options: ImageOptions, keeps_indices: bool) -> Raster:
    parts = [_raster(each, page.mask, options) for each in page.directories]
    if page.are_rows:
        return _of_rows(parts, options)
    if page.directories[0].photometric == PALETTE and not keeps_indices:
        parts = [_coloured(part, each) for part, each in zip(parts, page.directories, strict=True)]
    return replace(stacked(parts), facts=page.facts)


def _raster(page: "TiffPage", mask_page: "TiffPage | None", options: ImageOptions) -> Raster:
    directory = _directory(page, options)
    mask = _directory(mask_page, options) if mask_page else None
    assert page.dtype

    def read(window: Window | None = None) -> Array:
        values = directory.read(window)
        if mask:
            return with_gaps(values, mask.read(window) == 0)
        return values if directory.nodata is None else with_gaps(values, values == directory.nodata)

    orientation = tiff_values.orientation_of(page)
    is_large = page.imagewidth * page.imagelength > _LEAST_WINDOWED
    has_windows = options.tile and is_large and orientation == 1 and directory.has_windows
    if has_windows:
        check_pixel_count(*directory.segment_size, options.max_pixels)
    return Raster(
        page.imagewidth,
        page.imagelength,
        page.samplesperpixel,
        read,
        _mode(page),
        FLOAT_SCALE if page.dtype.kind == "f" else whole_scale(page.bitspersample, page.dtype.kind == "i"),
        orientation,
        is_negative=tiff_values.is_white_zero(page),
        profile=page.iccprofile or b"",
        nodata=directory.nodata,
        doubts_alpha=True,
        read_window=read if has_windows else None,
    )


def _directory(page: "TiffPage", options: ImageOptions) -> Directory:
    if not page.imagewidth or not page.imagelength:
        raise Reject(Reason.DAMAGED, "the TIFF states no size")
    if not options.tile:
        check_pixel_count(page.imagewidth, page.imagelength, options.max_pixels)
    check_pixel_count(page.tilewidth, page.tilelength, max(options.max_pixels, 4096**2))
    tiff_values.check_layout(page)
    return Directory(page)


def _mode(page: "TiffPage") -> str:
    """Pillow's name for the leading bands that make the picture."""
    mode, bands = "RGB" if tiff_values.is_decoded_to_rgb(page) else _MODES.get(page.photometric), page.samplesperpixel
    if not mode:
        raise unsupported(f"in the colour space {getattr(page.photometric, 'name', page.photometric)}")
    if bands < len(mode):
        raise Reject(Reason.DAMAGED, "the TIFF has too few bands for its colours")
    if bands > len(mode) and mode in ("L", "RGB"):
        mode += _ALPHAS.get(page.extrasamples[0], "") if page.extrasamples else "A"
    return mode


def _coloured(indices: Raster, page: "TiffPage") -> Raster:
    """Any further bands, such as alpha, follow the three colours."""
    if page.colormap is None:
        raise Reject(Reason.DAMAGED, "the TIFF's palette is missing")
    if indices.bands > 1 and page.bitspersample != 8:
        raise unsupported("with a palette and further bands")
    table = np.asarray(page.colormap).T
    colours = (table >> 8 if table.max() > 255 else table).astype(np.uint8)  # some writers store 8 bits

    def looked_up(values: Array) -> Array:
        with guarded():
            found = colours[np.ma.getdata(values)[..., 0].astype(np.uint16)]
        found = with_gaps(found, np.ma.getmaskarray(values)[..., :1])
        return found if indices.bands == 1 else joined_bands([found, values[..., 1:]])

    read, read_window = indices.read, indices.read_window
    return replace(
        indices,
        bands=indices.bands + 2,
        read=lambda: looked_up(read()),
        mode=indices.mode.replace("L", "RGB"),
        scale=whole_scale(8),
        nodata=None,
        read_window=(lambda window: looked_up(read_window(window))) if read_window else None,
    )


def _of_rows(rows: list[Raster], options: ImageOptions) -> Raster:
    """Each row is stored as a picture that has a line for each pixel, and is as wide as there are bands."""
    width, bands = rows[0].height, rows[0].width
    check_pixel_count(width, len(rows), options.max_pixels)

    def read() -> Array:
        return np.moveaxis(joined_bands([row.read() for row in rows]), -1, 0)

    return replace(rows[0], width=width, height=len(rows), bands=bands, read=read, mode="", read_window=None)


def encode(pages: Array, nodata: float | None = None) -> bytes:
    """Of page, row, column and band, in any type."""
    import tifffile

    file, bands = io.BytesIO(), pages.shape[3]
    layout: dict[str, Any] = {"photometric": "rgb" if bands == 3 else "minisblack"}
    layout |= {"planarconfig": "contig"} if bands > 1 else {}
    if nodata is not None:
        layout["extratags"] = [(tifffile.TIFF.TAGS["GDAL_NODATA"], "s", 0, f"{nodata:.17g}", False)]
    tifffile.imwrite(file, pages[..., 0] if bands == 1 else pages, metadata=None, software=False, **layout)
    return file.getvalue()

"""The values of one directory of a TIFF, as GDAL reads them.

tifffile decodes nearly all kinds. This module covers what it leaves out or gets wrong: the value for no data, the gaps
of a sparse file, LERC's mask, JPEG that holds no colours, and a few old codecs.
"""

import contextlib
import errno
import io
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from shardwright.core.errors import ShardwrightError
from shardwright.core.geometry import Window
from shardwright.core.rejects import Reason, Reject
from shardwright.images import library_settings, pillow
from shardwright.images.orientation import TAG, upright, valid_orientation
from shardwright.images.uint8 import Array

if TYPE_CHECKING:
    from tifffile import TiffPage

WHITE_IS_ZERO, GREY, RGB, PALETTE, CMYK, YCBCR, LAB = 0, 1, 2, 3, 5, 6, 8
_PHOTOMETRIC, _NODATA = 262, 42113
_OLD_JPEG, _JPEG, _LERC = 6, 7, 34887
_FAX = (2, 3, 4, 32771)
_UNDOING_TURN = {6: 8, 8: 6}  # every other orientation undoes itself


@contextlib.contextmanager
def guarded() -> Iterator[None]:
    """Silences the libraries, and turns their errors into a Reject."""
    with library_settings.no_warnings(), library_settings.no_log("tifffile"), library_settings.no_standard_error():
        try:
            yield
        except (Reject, MemoryError, ShardwrightError):
            raise
        except Exception as error:
            if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
                raise  # of the disk, where the file is read in windows
            raise pillow.reject_for(error, "TIFF") from None


def unsupported(kind: str) -> Reject:
    return Reject(Reason.UNSUPPORTED, f"a TIFF {kind}; convert it to a plain grey or RGB one")


def is_white_zero(page: "TiffPage") -> bool:
    """tifffile says so of a file that lacks the tag, too."""
    return bool(page.tags.valueof(_PHOTOMETRIC) == WHITE_IS_ZERO)


def orientation_of(page: "TiffPage") -> int:
    return valid_orientation(page.tags.valueof(TAG))


def nodata_of(page: "TiffPage") -> float | None:
    """None unless the file states a value that its type has. tifffile's own is 0 for the ends of some types."""
    assert page.dtype
    text = str(page.tags.valueof(_NODATA)).replace(",", ".").strip()
    try:
        value = float(text)
    except ValueError:
        return None
    if page.dtype.kind == "f":
        largest = float(np.finfo(page.dtype).max)  # written with few digits, it may be rounded to beyond the type
        return float(page.dtype.type(np.clip(value, -largest, largest))) if math.isfinite(value) else value
    if not value.is_integer():
        return None
    whole = int(text) if text.lstrip("-").isdecimal() else int(value)  # a float lacks some values of 64 bits
    low, high = (0, 1) if page.dtype.kind == "b" else (np.iinfo(page.dtype).min, np.iinfo(page.dtype).max)
    return whole if low <= whole <= high else None


def is_decoded_to_rgb(page: "TiffPage") -> bool:
    return page.photometric in (YCBCR, LAB) or (page.compression == _OLD_JPEG and page.samplesperpixel == 3)


def _needs_libtiff(page: "TiffPage") -> bool:
    return page.compression in (*_FAX, _OLD_JPEG) or (is_decoded_to_rgb(page) and not _is_colour_jpeg(page))


def _is_colour_jpeg(page: "TiffPage") -> bool:
    return page.compression == _JPEG and page.photometric == YCBCR and page.planarconfig == 1


def _is_jpeg_of_bands(page: "TiffPage") -> bool:
    """Whether tifffile would have libjpeg convert colours that are not there: three grey bands, or a plane of RGB."""
    if page.compression != _JPEG:
        return False
    if page.planarconfig != 1:
        return True
    return page.samplesperpixel == 3 and page.photometric in (WHITE_IS_ZERO, GREY) and not page.is_jfif


def check_layout(page: "TiffPage") -> None:
    """tifffile fills in what is missing with zeros, so that is looked for here. Raises Reject."""
    import tifffile

    if page.imagedepth > 1:
        raise unsupported("that holds a volume in one page")
    offsets, sizes = page.dataoffsets, page.databytecounts
    if not len(offsets) == len(sizes) >= math.prod(page.chunked) or (any(offsets) and not any(sizes)):
        raise Reject(Reason.DAMAGED, "the TIFF lists too few strips or tiles")
    if max(map(sum, zip(offsets, sizes, strict=True))) > page.parent.filehandle.size:
        raise Reject(Reason.TRUNCATED, "the TIFF data stops early")
    if page.compression not in tifffile.TIFF.DECOMPRESSORS and page.compression not in _FAX:
        raise unsupported(f"with the compression {getattr(page.compression, 'name', page.compression)}")
    if page.dtype is None or page.dtype.kind not in "buif" or not isinstance(page.bitspersample, int):
        raise unsupported("whose values are complex, or of an unusual size")
    if _needs_libtiff(page) and (page.bitspersample > 8 or page.samplesperpixel not in (1, 3)):
        raise unsupported("with deep values or further bands in a rare colour space")


class Directory:
    """Reads rows, columns and bands as they are stored: unturned, and with a palette's indices."""

    def __init__(self, page: "TiffPage") -> None:
        self._page, self._held = page, dict[int, Array | None]()
        self.nodata = nodata_of(page)
        self.segment_size = page.tilewidth or page.imagewidth, page.tilelength or page.rowsperstrip
        self.has_windows = len(page.dataoffsets) > page.shaped[0] and not _needs_libtiff(page)

    def read(self, window: Window | None = None) -> Array:
        """The strips or tiles that a window touches are kept for the next one. Raises Reject."""
        page = self._page
        with guarded():
            if window:
                return self._from_segments(window, keeps_them=True)
            if _needs_libtiff(page):
                return self._through_libtiff()
            is_sparse = not (all(page.dataoffsets) and all(page.databytecounts))
            if is_sparse or page.compression == _LERC or _is_jpeg_of_bands(page):
                return self._from_segments((0, 0, page.imagewidth, page.imagelength), keeps_them=False)
            planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # of plane, row, column and band
            return planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, -1)

    def _from_segments(self, window: Window, keeps_them: bool) -> Array:
        page, (left, top, right, bottom), (width, height) = self._page, window, self.segment_size
        across, down = math.ceil(page.imagewidth / width), math.ceil(page.imagelength / height)
        planes, bands = page.shaped[0], page.shaped[-1]
        places = {
            (plane * down + row) * across + column: (plane * bands, row * height - top, column * width - left)
            for plane in range(planes)
            for row in range(top // height, math.ceil(bottom / height))
            for column in range(left // width, math.ceil(right / width))
        }
        self._held = {index: segment for index, segment in self._held.items() if index in places}
        values = np.full((bottom - top, right - left, planes * bands), self.nodata or 0, page.dtype)
        for index, (band, y, x) in places.items():
            segment = self._held[index] if index in self._held else self._segment(index)
            if keeps_them:
                self._held[index] = segment
            if segment is not None:
                target = values[max(0, y) : y + height, max(0, x) : x + width, band : band + bands]
                part = segment[max(0, -y) :, max(0, -x) :][: target.shape[0], : target.shape[1]]
                if part.shape != target.shape:
                    raise Reject(Reason.DAMAGED, "a strip or a tile of the TIFF is of the wrong size")
                target[...] = part
        return values

    def _segment(self, index: int) -> Array | None:
        """None for one that a sparse file leaves out."""
        import imagecodecs

        page, file = self._page, self._page.parent.filehandle
        if not (page.dataoffsets[index] and page.databytecounts[index]):
            return None
        file.seek(page.dataoffsets[index])
        data = file.read(page.databytecounts[index])
        if page.compression == _LERC:
            return _lerc_segment(data, page.shaped[-1])
        if _is_jpeg_of_bands(page):
            space = "RGB" if page.planarconfig == 1 else None  # the same twice converts nothing
            values = imagecodecs.jpeg8_decode(data, tables=page.jpegtables, colorspace=space, outcolorspace=space)
            return np.atleast_3d(values)
        segment = page.decode(data, index, jpegtables=page.jpegtables, jpegheader=page.jpegheader)[0]
        return None if segment is None else segment[0]

    def _through_libtiff(self) -> Array:
        """Pillow has libtiff. It also turns the picture and makes zero black, which is undone here."""
        page, file = self._page, self._page.parent.filehandle
        file.seek(0)
        stream = io.BytesIO(file.read())
        with pillow.decoding("TIFF") as reader, reader(stream) as image:
            image.seek(page.index)
            image.load()
            values = pillow.flatten(image, 3, (0, 0, 0))[0] if is_decoded_to_rgb(page) else pillow.to_array(image)
        if page.photometric == WHITE_IS_ZERO:
            values = ~values
        orientation = orientation_of(page)
        return upright(values, _UNDOING_TURN.get(orientation, orientation))


def _lerc_segment(data: bytes, bands: int) -> Array:
    """LERC keeps a mask beside the values. libtiff stores NaN in it, or an alpha that is only clear or opaque."""
    import imagecodecs

    values, is_valid = imagecodecs.lerc_decode(data, masks=True)
    if is_valid is not None and is_valid.ndim == 3:  # a mask for each band, and the bands come first
        values, is_valid = np.moveaxis(values, 0, -1), np.moveaxis(is_valid, 0, -1)
    values = np.atleast_3d(values)
    is_valid = np.ones((*values.shape[:2], 1), bool) if is_valid is None else np.atleast_3d(is_valid)
    if values.dtype.kind == "f":
        return np.where(is_valid, values, np.nan)
    if values.shape[2] == bands - 1:
        return np.dstack([values, np.where(is_valid, 255, 0).astype(values.dtype)])
    return values

"""TIFF: Pillow reads the everyday kinds, and tifffile the rest, of which Pillow would clip or wrap the values."""

import io
from typing import TYPE_CHECKING, Any

import numpy as np

from shardwright.core.rejects import ImageWarning, Reason, Reject
from shardwright.images import library_settings, pillow, uint8
from shardwright.images.limits import check_pixel_count
from shardwright.images.orientation import TAG, stated_orientation, upright, valid_orientation
from shardwright.images.resize import plan_size
from shardwright.images.uint8 import FLOAT_SCALE, Uint8Image, whole_scale
from shardwright.options.images import ImageOptions

if TYPE_CHECKING:
    from tifffile import TiffPage

_BITS, _COMPRESSION, _PHOTOMETRIC, _EXTRA_BANDS, _SAMPLE_FORMAT = 258, 259, 262, 338, 339
_WHITE_IS_ZERO, _GREY, _RGB, _PALETTE, _CMYK, _YCBCR = 0, 1, 2, 3, 5, 6
_MODES = {_WHITE_IS_ZERO: "L", _GREY: "L", _RGB: "RGB", _PALETTE: "P", _CMYK: "CMYK"}
_ALPHAS = {1: "a", 2: "A"}  # premultiplied, and not
_OLD_JPEG, _JPEG = 6, 7
# Every libtiff has these, so a failure in one is damage: fax, LZW, JPEG, Deflate and PackBits.
_COMMON_COMPRESSIONS = (2, 3, 4, 5, _JPEG, 8, 32773, 32946)
_MOST_BANDS = 8


def decode(data: bytes, options: ImageOptions) -> tuple[Uint8Image, int]:
    """The first page, upright, and the orientation that it had."""
    orientation, is_final = 0, False
    try:
        with pillow.opened(data, "TIFF", options.max_pixels) as image:
            tags, orientation = image.tag_v2, stated_orientation(image)  # type: ignore[attr-defined]
            is_deep_grey = image.mode == "I;16" and tags.get(_BITS) == (16,) and tags.get(_PHOTOMETRIC) == _GREY
            if _is_everyday(tags, 16 if is_deep_grey else 8):
                is_final = tags.get(_COMPRESSION) in _COMMON_COMPRESSIONS
                plan_size(image.width, image.height, 1, options)  # Pillow states the upright size
                image.load()  # and turns the pixels
                if is_deep_grey:
                    return uint8.of_values(pillow.to_array(image), "L", whole_scale(16), options), orientation
                found = uint8.of_image(image, options)
                left_out = _left_out(tags.get(_EXTRA_BANDS, ()).count(0))
                return found._replace(warnings=found.warnings + left_out), orientation
    except Reject as reject:
        if is_final or reject.reason in (Reason.TOO_MANY_PIXELS, Reason.TOO_LARGE_FOR_A_RECORD):
            raise
    with library_settings.no_warnings(), library_settings.no_log("tifffile"), library_settings.no_standard_error():
        try:
            return _decode_unusual(data, orientation, options)
        except (Reject, MemoryError):
            raise
        except Exception as error:
            raise pillow.reject_for(error, "TIFF") from None


def _is_everyday(tags: Any, most_bits: int) -> bool:
    has_bands = tags.get(_PHOTOMETRIC) in (_WHITE_IS_ZERO, _GREY) and 0 in tags.get(_EXTRA_BANDS, ())
    return max(tags.get(_BITS, (1,))) <= most_bits and max(tags.get(_SAMPLE_FORMAT, (1,))) == 1 and not has_bands


def _left_out(bands: int) -> tuple[ImageWarning, ...]:
    if not bands:
        return ()
    hint = "Save the bands that you want as a grey or RGB image."
    return (ImageWarning("had bands beyond colour and alpha, which were left out", hint, f"{bands} of its bands"),)


def _unsupported(kind: str) -> Reject:
    return Reject(Reason.UNSUPPORTED, f"a TIFF {kind}; convert it to a grey or RGB PNG")


def _decode_unusual(data: bytes, orientation: int, options: ImageOptions) -> tuple[Uint8Image, int]:
    import tifffile  # 50 ms that most builds are spared

    with tifffile.TiffFile(io.BytesIO(data)) as file:
        if not file.pages:
            raise Reject(Reason.TRUNCATED, "the TIFF stops before its first page")
        page = file.pages.first
        orientation = orientation or valid_orientation(page.tags.valueof(TAG))
        _check_layout(page, len(data), orientation, options)
        mode = _mode(page)
        if page.compression not in tifffile.TIFF.DECOMPRESSORS or page.compression == _OLD_JPEG:
            raise _unsupported(f"with the compression {getattr(page.compression, 'name', page.compression)}")
        if page.dtype is None or page.dtype.kind not in "buif" or not isinstance(page.bitspersample, int):
            raise _unsupported("whose values are complex, or of an unusual size")
        planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # of plane, row, column and band
        values = planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, -1)
        left_out = _left_out(values.shape[2] - len(mode))
        kind = page.dtype.kind
        scale = FLOAT_SCALE if kind == "f" else whole_scale(page.bitspersample, kind == "i")
        if mode == "P":
            palette = (np.asarray(page.colormap).T >> 8).astype(np.uint8)
            values, mode, scale = palette[values[..., 0].astype(np.uint16)], "RGB", whole_scale(8)
        is_negative = page.tags.valueof(_PHOTOMETRIC) == _WHITE_IS_ZERO
        found = uint8.of_values(values[..., : len(mode)], mode, scale, options, is_negative, page.iccprofile or b"")
    return Uint8Image(upright(found.pixels, orientation), found.is_transparent, found.warnings + left_out), orientation


def _check_layout(page: "TiffPage", file_size: int, orientation: int, options: ImageOptions) -> None:
    """tifffile fills in what is missing with zeros, so that is looked for here."""
    if not page.imagewidth or not page.imagelength:
        raise Reject(Reason.DAMAGED, "the TIFF states no size")
    plan_size(page.imagewidth, page.imagelength, orientation, options)
    check_pixel_count(page.tilewidth, page.tilelength, max(options.max_pixels, 4096**2))
    if page.imagedepth > 1:
        raise _unsupported("that holds a volume")
    if not len(page.dataoffsets) == len(page.databytecounts) >= np.prod(page.chunked) or not any(page.databytecounts):
        raise Reject(Reason.DAMAGED, "the TIFF lists too few strips or tiles")
    if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))) > file_size:
        raise Reject(Reason.TRUNCATED, "the TIFF data stops early")


def _mode(page: "TiffPage") -> str:
    """Pillow's name for the leading bands that make the picture."""
    is_jpeg = page.photometric == _YCBCR and page.compression == _JPEG  # its decoder gives RGB
    mode, bands = "RGB" if is_jpeg else _MODES.get(page.photometric), page.samplesperpixel
    if not mode:
        raise _unsupported(f"in the colour space {getattr(page.photometric, 'name', page.photometric)}")
    if bands < len(mode):
        raise Reject(Reason.DAMAGED, "the TIFF has too few bands for its colours")
    if bands > len(mode) and mode in ("L", "RGB"):
        mode += _ALPHAS.get(page.extrasamples[0], "") if page.extrasamples else "A"
    if bands > _MOST_BANDS or (bands > len(mode) and mode[0] in "LP"):
        raise _unsupported(f"of {bands} bands that make no one picture")
    return mode

"""Masks as files: the values in those that users give, and the 8-bit grey PNGs that go into records."""

import contextlib
import functools
import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeAlias, cast

import numpy as np

from shardwright.containers.compression import deflated
from shardwright.core.rejects import Reason, Reject
from shardwright.features.keys import IGNORE
from shardwright.features.shapes import Runs, box_of_mask
from shardwright.images import pillow, png, tiff
from shardwright.images.image import Pixels
from shardwright.images.orientation import upright
from shardwright.images.raster import Raster
from shardwright.images.sniff import image_format, is_nifti
from shardwright.images.uint8 import Array, spelled
from shardwright.options.images import ImageOptions

COLOUR = 1 << 24  # marks a value as red, green and blue, and not an index
_LOWEST, _WHITE_16 = -(1 << 15), (1 << 16) - 1
_NO_DATA = -(1 << 20)  # is added to a value that its file states for no data, which may be a class in another file
_UNNUMBERED = 2 * _NO_DATA
MaskValues: TypeAlias = np.ndarray[Any, np.dtype[np.integer[Any]]]
_MOST_VALUES, _MOST_CLEAN_VALUES, _NOISE = 4096, 64, 48


def colour_value(red: int, green: int, blue: int) -> int:
    return COLOUR | red << 16 | green << 8 | blue


def is_colour(value: int) -> bool:
    return value >= COLOUR


def stored_value(value: int) -> int | None:
    """The value that the file has. None for no data that has no such number, as NaN has none."""
    if value >= _LOWEST:
        return value
    return None if value == _UNNUMBERED else value - _NO_DATA


def is_no_data(value: int) -> bool:
    return value < _LOWEST


def read_mask(data: bytes, colours: Sequence[int], max_pixels: int, keeps_depth: bool = False) -> MaskValues:
    """Palette indices, grey levels or colours. `colours` are those of a colour table. Raises Reject.

    Pixels that the file calls no data get negative values, for which `is_no_data` holds.
    With `keeps_depth`, as for the numbers of objects, levels may run beyond 255, and whatever is negative becomes 0.
    """
    if is_nifti(data) or image_format(data) == "DICOM":
        raise Reject(Reason.UNSUPPORTED, "NIfTI and DICOM are read only as one mask of classes for each image")
    if not (format := image_format(data)):
        raise Reject(Reason.NOT_AN_IMAGE)
    if format != "TIFF":
        return _class_values(_pillow_values(data, format, max_pixels), colours, format == "JPEG", keeps_depth)
    return raster_values(_only_page(data, max_pixels), colours, keeps_depth)


def raster_values(page: Raster, colours: Sequence[int], keeps_depth: bool = False) -> MaskValues:
    """As `read_mask`, of one page. Raises Reject."""
    (stored, is_gap), stated = _stored_values(page), page.nodata
    if not is_gap.any():
        return _class_values(stored, colours, False, keeps_depth)
    stored = stored.copy()
    stored[is_gap] = 0
    values = _class_values(stored, colours, False, keeps_depth)
    if keeps_depth:
        return values
    is_numbered = stated is not None and _LOWEST <= stated <= _WHITE_16 and stated == int(stated)
    return np.where(is_gap, np.int32(_NO_DATA + int(stated or 0) if is_numbered else _UNNUMBERED), values)


def _pillow_values(data: bytes, format: str, max_pixels: int) -> Array:
    with pillow.opened(data, format, max_pixels) as image:
        image.load()
        is_plain = image.mode in ("P", "L", "1") or image.mode.startswith("I")
        return np.asarray(image if is_plain else image.convert("RGB"))


def _only_page(data: bytes, max_pixels: int) -> Raster:
    page, *others = tiff.rasters_in(data, _tiff_options(max_pixels), keeps_indices=True)
    if any((other.width, other.height) == (page.width, page.height) for other in others):  # smaller ones are previews
        raise Reject(Reason.UNSUPPORTED, "it has several pages; save a mask for each image")
    return page


def _stored_values(page: Raster) -> tuple[Array, Array]:
    """Upright levels or colours, and the pixels that are no data."""
    read = page.read()
    if page.bands == len(page.mode) and page.mode.endswith(("A", "a")):
        read = read[..., :-1]
    values, is_gap = upright(np.ma.getdata(read), page.orientation), upright(np.ma.getmaskarray(read), page.orientation)
    if values.dtype.kind == "f":
        is_gap = is_gap | np.isnan(values)
    if values.shape[2] == 1:
        return values[..., 0], is_gap[..., 0]
    if values.shape[2] == 3 and values.dtype == np.uint8 and not page.placement:  # a volume's would be one-hot
        return values, np.asarray(is_gap.all(axis=2))
    if values.shape[2] != 3 or ((values != values[..., :1]) & ~is_gap).any():
        found = f"{values.shape[2]} bands of {values.dtype}"
        raise Reject(Reason.UNSUPPORTED, f"it has {found}; save it as one band, with a value for each class")
    return values[..., 0], is_gap[..., 0]


@functools.cache
def _tiff_options(max_pixels: int) -> ImageOptions:
    return ImageOptions(max_pixels=max_pixels)


def _class_values(values: Array, colours: Sequence[int], is_lossy: bool, keeps_depth: bool) -> MaskValues:
    if values.dtype == bool:
        values = values.astype(np.uint8)
    elif values.ndim == 3 and not colours and (values == values[..., :1]).all():
        values = values[..., 0]
    if values.ndim == 3:
        return _nearest(values, colours) if is_lossy else _packed(values)
    if values.dtype == np.uint8:
        return _without_noise(values, is_lossy)
    if values.dtype.kind == "f" and not (is_whole := np.isfinite(values) & (values == np.rint(values))).all():
        raise Reject(
            Reason.UNSUPPORTED, f"it has the value {values[~is_whole][0]:g}; save each class as a whole number"
        )
    if keeps_depth:
        return cast(MaskValues, np.maximum(values, 0).astype(np.int64))
    values = np.where(values == _WHITE_16, IGNORE, values) if values.itemsize > 1 else values
    low, high = values.min().item(), values.max().item()
    if low < _LOWEST or high > IGNORE:
        raise Reject(
            Reason.UNSUPPORTED,
            f"its values run to {spelled(high if high > IGNORE else low)}, and a record's mask holds 0 to 255",
        )
    return values.astype(np.int32) if low < 0 else _without_noise(values.astype(np.uint8), is_lossy)


@contextlib.contextmanager
def as_bad_mask() -> Iterator[None]:
    """Keeps a fault of the mask's file from reading as one of the image's."""
    try:
        yield
    except Reject as reject:
        raise Reject(Reason.BAD_MASK, str(reject)) from None


def _packed(pixels: MaskValues) -> MaskValues:
    red, green, blue = (pixels[..., channel].astype(np.int32) for channel in range(3))
    return COLOUR | red << 16 | green << 8 | blue


def _nearest(pixels: MaskValues, colours: Sequence[int]) -> MaskValues:
    if not colours:
        return _without_noise(pixels.max(axis=2), is_lossy=True)
    found, positions = np.unique(_packed(pixels), return_inverse=True)
    table = np.array(colours)
    distances = sum(((found[:, None] >> shift & 255) - (table >> shift & 255)) ** 2 for shift in (0, 8, 16))
    return cast(MaskValues, table[np.argmin(distances, axis=1)][positions].reshape(pixels.shape[:2]))


def _without_noise(levels: MaskValues, is_lossy: bool) -> MaskValues:
    """JPEG and smooth edges turn a mask of black and white into all levels."""
    if not is_lossy and levels.max() < 255:
        return levels
    counts = np.bincount(levels.ravel(), minlength=256)
    is_two_valued = counts[_NOISE:-_NOISE].sum() < 0.1 * levels.size
    if is_lossy and not (is_two_valued and (counts[128:].any() or not counts[1:].any())):
        raise Reject(Reason.UNSUPPORTED, "JPEG has blurred its classes; save the masks as PNG")
    if is_lossy or (is_two_valued and counts[-1] and np.count_nonzero(counts) > _MOST_CLEAN_VALUES):
        return np.where(levels >= 128, np.uint8(255), np.uint8(0))
    return levels


def joined_masks(masks: Iterable[MaskValues]) -> MaskValues:
    """Later ones lie on top, where they have a class other than black. Raises Reject."""
    whole = next(masks := iter(masks))
    for mask in masks:
        if mask.shape != whole.shape:
            sizes = "{}x{} and {}x{}".format(*whole.shape[::-1], *mask.shape[::-1])
            raise Reject(Reason.WRONG_SIZE, f"its masks are {sizes}")
        is_on_top = np.where(mask < 0, whole == 0, (mask != 0) & (mask != COLOUR))
        whole = np.where(is_on_top, mask, whole)
    return whole


def values_in(mask: MaskValues) -> tuple[int, ...]:
    """Raises Reject."""
    flat = mask.ravel()
    of_runs = np.append(flat[:1], flat[1:][flat[1:] != flat[:-1]])  # which are far fewer than the pixels
    found = np.flatnonzero(np.bincount(of_runs)) if mask.dtype == np.uint8 else np.unique(of_runs)
    if len(found) > _MOST_VALUES:
        raise Reject(Reason.UNSUPPORTED, f"it has {len(found):,} colours, as a photograph or a smoothed mask has")
    return tuple(found.tolist())


def runs_by_value(mask: MaskValues) -> dict[int, Runs]:
    """The pixels of each value, in one pass however many values there are."""
    flat = mask.T.ravel()
    starts = np.r_[0, np.flatnonzero(flat[1:] != flat[:-1]) + 1]
    ends, order = np.r_[starts[1:], flat.size], np.argsort(flat[starts], kind="stable")
    values, firsts = np.unique(flat[starts][order], return_index=True)
    return {
        value: Runs.between(starts[own], ends[own], (mask.shape[1], mask.shape[0]))
        for value, own in zip(values.tolist(), np.split(order, firsts[1:]), strict=True)
    }


def runs_of(mask: np.ndarray) -> Runs:
    """Of the pixels that are not black."""
    flat = ((mask > 0) & (mask != COLOUR) if mask.itemsize > 2 else mask > 0).T.ravel()
    edges = np.flatnonzero(np.diff(flat, prepend=False, append=False))
    return Runs.between(edges[::2], edges[1::2], (mask.shape[1], mask.shape[0]))


def encode_mask(mask: Pixels) -> bytes:
    """Rows without a filter, through ISA-L: on masks, many times faster than Pillow."""
    height, width = mask.shape
    rows = np.zeros((height, width + 1), np.uint8)
    if box := box_of_mask(mask):  # a mask is mostly empty, and often stored column by column
        left, top, right, bottom = map(int, box)
        rows[top:bottom, left + 1 : right + 1] = mask[top:bottom, left:right]
    chunks = {b"IHDR": struct.pack(">IIB4x", width, height, 8), b"IDAT": deflated(rows.data), b"IEND": b""}
    return png.SIGNATURE + b"".join(png.chunk(*each) for each in chunks.items())


def decode_mask(data: bytes) -> Pixels:
    """One from a record. Raises ValueError."""
    try:
        with pillow.opened(data, "PNG") as image:
            mode, pixels = image.mode, np.array(image)
    except Reject as reject:
        raise ValueError(f"a mask cannot be decoded ({reject})") from None
    if mode == "P":
        raise ValueError("a mask is a palette PNG, which TensorFlow decodes to brightness and not to its ids")
    return (pixels if pixels.ndim == 2 else pixels[..., 0]).astype(np.uint8, copy=False)

"""Masks as files: the values in those that users give, and the 8-bit grey PNGs that go into records."""

import contextlib
import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeAlias, cast

import numpy as np
from isal import isal_zlib

from shardwright.core.rejects import Reason, Reject
from shardwright.features.keys import IGNORE
from shardwright.features.shapes import Runs, box_of_mask
from shardwright.images import pillow, png
from shardwright.images.image import Pixels
from shardwright.images.sniff import image_format

COLOUR = 1 << 24  # marks a value as red, green and blue, and not an index
MaskValues: TypeAlias = np.ndarray[Any, np.dtype[np.integer[Any]]]
_MOST_VALUES, _MOST_CLEAN_VALUES, _NOISE = 4096, 64, 48


def colour_value(red: int, green: int, blue: int) -> int:
    return COLOUR | red << 16 | green << 8 | blue


def read_mask(data: bytes, colours: Sequence[int], max_pixels: int, keeps_depth: bool = False) -> MaskValues:
    """Palette indices, grey levels or colours. `colours` are those of a colour table. Raises Reject.

    With `keeps_depth`, as for the numbers of objects, levels may run beyond 255.
    """
    if not (format := image_format(data)):
        raise Reject(Reason.NOT_AN_IMAGE)
    with pillow.opened(data, format, max_pixels) as image:
        if format == "TIFF" and _has_more_pages(image):
            raise Reject(Reason.UNSUPPORTED, "it has several pages; save a mask for each image")
        image.load()
        is_plain = image.mode in ("P", "L", "1") or image.mode.startswith("I")
        values: MaskValues = np.asarray(image if is_plain else image.convert("RGB"))
    if values.dtype == bool:
        values = values.astype(np.uint8)
    elif values.ndim == 3 and not colours and (values == values[..., :1]).all():
        values = values[..., 0]
    if values.ndim == 3:
        return _nearest(values, colours) if format == "JPEG" else _packed(values)
    if values.dtype != np.uint8:
        if keeps_depth:
            return values.astype(np.int64)
        values = np.where(values == 65535, IGNORE, values)
        if values.min() < 0 or values.max() > IGNORE:
            raise Reject(Reason.UNSUPPORTED, f"its values run to {values.max()}, and a record's mask holds 0 to 255")
        values = values.astype(np.uint8)
    return _without_noise(values, format == "JPEG")


@contextlib.contextmanager
def as_bad_mask() -> Iterator[None]:
    """Keeps a fault of the mask's file from reading as one of the image's."""
    try:
        yield
    except Reject as reject:
        raise Reject(Reason.BAD_MASK, str(reject)) from None


def _has_more_pages(image: Any) -> bool:
    """Smaller ones are previews."""
    if not image.is_animated:
        return False
    size = image.size
    image.seek(1)
    is_whole = bool(image.size == size)
    image.seek(0)
    return is_whole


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
    counts = np.bincount(levels.ravel(), minlength=256)
    is_two_valued = counts[_NOISE:-_NOISE].sum() < 0.1 * levels.size
    if is_lossy and not (is_two_valued and (counts[128:].any() or not counts[1:].any())):
        raise Reject(Reason.UNSUPPORTED, "JPEG has blurred its classes; save the masks as PNG")
    if is_lossy or (is_two_valued and counts[-1] and np.count_nonzero(counts) > _MOST_CLEAN_VALUES):
        return np.where(levels >= 128, np.uint8(255), np.uint8(0))
    return levels


def joined_masks(masks: Iterable[MaskValues]) -> MaskValues:
    """Later ones lie on top, where they are not black. Raises Reject."""
    whole = next(masks := iter(masks))
    for mask in masks:
        if mask.shape != whole.shape:
            sizes = "{}x{} and {}x{}".format(*whole.shape[::-1], *mask.shape[::-1])
            raise Reject(Reason.WRONG_SIZE, f"its masks are {sizes}")
        whole = np.where((mask != 0) & (mask != COLOUR), mask, whole)
    return whole


def values_in(mask: MaskValues) -> tuple[int, ...]:
    """Raises Reject."""
    found = np.flatnonzero(np.bincount(mask.ravel())) if mask.dtype == np.uint8 else np.unique(mask)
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
    chunks = {b"IHDR": struct.pack(">IIB4x", width, height, 8), b"IDAT": isal_zlib.compress(rows.data, 1), b"IEND": b""}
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

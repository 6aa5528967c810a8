"""Bare pixels become a lossless image file, and go the same way as any other from there."""

import io
import math
import tokenize
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardwright.core.errors import Candidate, UsageError
from shardwright.core.rejects import Reason, Reject
from shardwright.images import png, tiff
from shardwright.images.tiff_pages import has_bands_first
from shardwright.images.uint8 import holding_dtype
from shardwright.options.images import ImageOptions


class PixelLayout(NamedTuple):
    dtype: str
    height: int
    width: int
    depth: int
    is_planar: bool = False
    white: int = 0  # the value that becomes 255; with 0, the rules for image files of this type decide
    pages: int = 1

    def __str__(self) -> str:
        one_page = " ".join(map(str, (*self[:4], int(self.is_planar), self.white)))
        return f"{one_page} {self.pages}" if self.pages > 1 else one_page

    @property
    def in_words(self) -> str:
        colours = {1: "grey", 3: "RGB"}.get(self.depth, f"in {self.depth} bands")
        return f"{self.width}x{self.height} {colours}" + (f", from 0 to {self.white}" if self.white else "")


def square_layout(values: int, dtype: str) -> PixelLayout | None:
    """For an image that was flattened into one row."""
    for depth in (1, 3):
        if (side := math.isqrt(values // depth)) >= 4 and side * side * depth == values:
            return PixelLayout(dtype, side, side, depth)
    return None


def with_channel_order(layout: PixelLayout, rows: NDArray[Any]) -> PixelLayout:
    """A flat row does not say if its colours are in planes, as CIFAR's are. Read rightly, pictures are smoother."""
    if layout.depth == 1:
        return layout
    values, sides = np.nan_to_num(rows.astype(np.float32)), (layout.height, layout.width)

    def roughness(pictures: NDArray[Any]) -> float:
        return float(np.abs(np.diff(pictures, axis=1)).mean() + np.abs(np.diff(pictures, axis=2)).mean())

    planes = values.reshape(-1, 3, *sides).transpose(0, 2, 3, 1)
    return layout._replace(is_planar=roughness(planes) < roughness(values.reshape(-1, *sides, 3)))


def with_range(layout: PixelLayout, low: float, high: float, path: str, options: ImageOptions) -> PixelLayout:
    """Arrays hold 8-bit values in any type, so the values must tell what is white."""
    dtype = np.dtype(layout.dtype)
    if options.value_range or options.dtype or dtype == np.uint8:
        return layout
    if low >= 0 and high <= 255:
        return layout._replace(white=1 if high <= 1 else 255)
    if dtype.kind == "u" and dtype.itemsize == 2:
        return layout
    raise UsageError(
        f"The pixels in {path} run from {low:g} to {high:g}, so it is not clear what is black and what is white.",
        Candidate("to keep their values", dtype=holding_dtype(dtype, low, high)),
        Candidate("for pictures of 8 bits, clipped to that range", value_range=f"{low:g}:{high:g}"),
    )


def image_file(data: bytes, described: str, options: ImageOptions) -> bytes:
    """`described` is a PixelLayout as text. Raises Reject."""
    dtype, *numbers = described.split()
    height, width, depth, is_planar, white = map(int, numbers[:5])
    values = np.frombuffer(data, dtype)
    pages = (
        values.reshape(-1, depth, height, width).transpose(0, 2, 3, 1)
        if is_planar
        else values.reshape(-1, height, width, depth)
    )
    if not options.dtype:
        pages = _levels(pages, white, options)
    if options.dtype or options.takes_bands or len(pages) > 1:
        return tiff.encode(pages)
    return png.encode(pages[0].astype(pages.dtype.newbyteorder("="), order="C"))


def _levels(pixels: NDArray[Any], white: int, options: ImageOptions) -> NDArray[Any]:
    """In 8 bits, unless they are 16-bit values that no range is given for. Raises Reject."""
    gaps = ~np.isfinite(pixels) if pixels.dtype.kind == "f" else np.zeros((), bool)
    if gaps.any() and options.nodata is None:
        raise Reject(Reason.HAS_NAN, "give --nodata VALUE to say what they become, or --dtype float32 to keep them")
    low, high = options.value_range or (0, white)
    if white and ((pixels < 0) | (pixels > white)).any(where=~gaps):
        raise Reject(Reason.DAMAGED, f"it has values outside 0 to {white}, unlike the first rows; give --value-range")
    if high == low or (pixels.dtype == np.uint8 and (low, high) == (0, 255)):
        return pixels
    levels = np.clip(np.rint((pixels.astype(np.float64) - low) * (255 / (high - low))), 0, 255)
    return np.where(gaps, options.nodata or 0, levels).astype(np.uint8)


def array_file(data: bytes) -> bytes:
    """A .npy file that holds one image, as a TIFF. Raises Reject."""
    try:
        values = np.load(io.BytesIO(data), allow_pickle=False)
    except (ValueError, EOFError, SyntaxError, tokenize.TokenError, MemoryError):
        raise Reject(Reason.DAMAGED, "it is no whole NumPy array of numbers") from None
    if (
        not isinstance(values, np.ndarray)
        or values.ndim not in (2, 3)
        or values.dtype.kind not in "buif"
        or not values.size
    ):
        raise Reject(Reason.UNSUPPORTED, "its array is no image; save one of the shape (H, W) or (H, W, C)")
    values = np.atleast_3d(values)
    return tiff.encode((np.moveaxis(values, 0, 2) if has_bands_first(values.shape) else values)[None])

"""Bare pixels become a lossless image file, and go the same way as any other from there."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardwright.core.errors import UsageError
from shardwright.core.rejects import Reason, Reject
from shardwright.images import png
from shardwright.options.images import ImageOptions


class PixelLayout(NamedTuple):
    dtype: str
    height: int
    width: int
    depth: int
    is_planar: bool = False
    white: int = 0  # the value that becomes 255; with 0, the rules for image files of this type decide

    def __str__(self) -> str:
        return " ".join(map(str, (*self[:4], int(self.is_planar), self.white)))

    @property
    def in_words(self) -> str:
        colours = {1: "grey", 3: "RGB", 4: "RGBA"}[self.depth]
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
    if options.value_range or dtype == np.uint8:
        return layout
    if low >= 0 and high <= 255:
        return layout._replace(white=1 if high <= 1 else 255)
    if dtype.kind == "u" and dtype.itemsize == 2:
        return layout
    raise UsageError(
        f"The pixels in {path} run from {low:g} to {high:g}, so it is not clear what is black and what is white. "
        f"Say it, as in --value-range={low:g}:{high:g}."
    )


def image_file(data: bytes, described: str, options: ImageOptions) -> bytes:
    """`described` is a PixelLayout as text. Raises Reject."""
    dtype, *numbers = described.split()
    height, width, depth, is_planar, white = map(int, numbers)
    values = np.frombuffer(data, dtype)
    pixels = (
        values.reshape(depth, height, width).transpose(1, 2, 0) if is_planar else values.reshape(height, width, depth)
    )
    if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
        raise Reject(Reason.DAMAGED, "a pixel is no number")
    low, high = options.value_range or (0, white)
    if white and (pixels.min() < 0 or pixels.max() > white):
        raise Reject(Reason.DAMAGED, f"it has values outside 0 to {white}, unlike the first rows; give --value-range")
    if high != low and not (pixels.dtype == np.uint8 and (low, high) == (0, 255)):
        pixels = np.clip(np.rint((pixels.astype(np.float64) - low) * (255 / (high - low))), 0, 255).astype(np.uint8)
    if pixels.dtype == np.uint8 and depth != 4:
        return png.encode(np.ascontiguousarray(pixels))
    return _other_file(pixels.astype(pixels.dtype.newbyteorder("="), order="C"))


def _other_file(pixels: NDArray[Any]) -> bytes:
    """With alpha, or with 16 bits."""
    from imagecodecs import png_encode

    return bytes(png_encode(pixels, level=1))

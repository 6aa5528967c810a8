"""The built-in augmentations. A new one is a function here, and its amounts in the options."""

import math
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np
from numpy.random import Generator

from shardwright.images.image import Pixels
from shardwright.options.augmentations import Range

# Maps a point of the result to the point of the source that it shows, both measured from the centre.
Matrix = np.ndarray[Any, np.dtype[np.float64]]
_LUMA = np.array([0.299, 0.587, 0.114])


def _opencv() -> ModuleType:
    import cv2  # 0.1 s and 30 MB that builds without augmentation are spared

    return cv2


def warp(pixels: Pixels, matrix: Matrix, fills: bool, blends: bool = True) -> Pixels:
    """What lies outside the source is black if `fills`, and else repeats its edge."""
    cv2, (height, width, _) = _opencv(), pixels.shape
    centre = np.array([width - 1, height - 1]) / 2
    mapping = np.column_stack([matrix[:2, :2], matrix[:2, 2] + centre - matrix[:2, :2] @ centre])
    # A flip moves whole pixels, and blending would spread each NaN to its neighbours.
    is_whole = pixels.dtype != np.uint8 and not (mapping % 1).any()
    flags = (cv2.INTER_LINEAR if blends and not is_whole else cv2.INTER_NEAREST) | cv2.WARP_INVERSE_MAP
    border = cv2.BORDER_CONSTANT if fills else cv2.BORDER_REPLICATE
    return _by_bands(lambda some: cv2.warpAffine(some, mapping, (width, height), None, flags, border), pixels)


def _by_bands(effect: Callable[[Pixels], Any], pixels: Pixels) -> Pixels:
    """OpenCV takes few bands at once."""
    if pixels.shape[2] in (1, 3):
        return np.reshape(effect(pixels), pixels.shape)
    return np.dstack([effect(np.ascontiguousarray(plane)) for plane in np.moveaxis(pixels, 2, 0)])


def _affine(xx: float = 1, xy: float = 0, x: float = 0, yx: float = 0, yy: float = 1, y: float = 0) -> Matrix:
    return np.array([[xx, xy, x], [yx, yy, y], [0, 0, 1]], np.float64)


def _flip(span: Range, width: int, height: int, rng: Generator) -> Matrix:
    return _affine(xx=-1 if rng.random() < rng.uniform(*span) else 1)


def _vflip(span: Range, width: int, height: int, rng: Generator) -> Matrix:
    return _affine(yy=-1 if rng.random() < rng.uniform(*span) else 1)


def _rotate(span: Range, width: int, height: int, rng: Generator) -> Matrix:
    angle = math.radians(rng.uniform(*span))
    return _affine(xx=math.cos(angle), xy=-math.sin(angle), yx=math.sin(angle), yy=math.cos(angle))


def _zoom(span: Range, width: int, height: int, rng: Generator) -> Matrix:
    factor = rng.uniform(*span)
    return _affine(xx=factor, yy=factor)


def _shift(span: Range, width: int, height: int, rng: Generator) -> Matrix:
    return _affine(x=-rng.uniform(*span) * width, y=-rng.uniform(*span) * height)


def _shear(span: Range, width: int, height: int, rng: Generator) -> Matrix:
    return _affine(xy=math.tan(math.radians(rng.uniform(*span))))


def _rectangle(span: Range, most_oblong: float, rng: Generator) -> tuple[float, float]:
    """Shares of the width and the height, for a share of the area drawn from `span`."""
    area = rng.uniform(*span)
    aspect = min(most_oblong, 1 / max(area, 1e-9)) ** rng.uniform(-1, 1)
    return min(1, math.sqrt(area * aspect)), min(1, math.sqrt(area / aspect))


def _crop(span: Range, width: int, height: int, rng: Generator) -> Matrix:
    across, down = _rectangle(span, 4 / 3, rng)
    x, y = rng.uniform(-0.5, 0.5, 2)
    return _affine(xx=across, yy=down, x=x * (1 - across) * width, y=y * (1 - down) * height)


def _map_levels(pixels: Pixels, gain: float, offset: float) -> Pixels:
    table = np.clip(np.rint(np.arange(256) * gain + offset), 0, 255).astype(np.uint8)
    mapped: Pixels = _opencv().LUT(pixels, table)
    return mapped.reshape(pixels.shape)


def _mix_colours(pixels: Pixels, matrix: Matrix) -> Pixels:
    return pixels if pixels.shape[2] == 1 else _opencv().transform(pixels, matrix)


def _brightness(span: Range, pixels: Pixels, rng: Generator) -> Pixels:
    return _map_levels(pixels, rng.uniform(*span), 0)


def _contrast(span: Range, pixels: Pixels, rng: Generator) -> Pixels:
    means, factor = _opencv().mean(pixels), rng.uniform(*span)
    grey = means[0] if pixels.shape[2] == 1 else float(_LUMA @ means[:3])
    return _map_levels(pixels, factor, grey * (1 - factor))


def _saturation(span: Range, pixels: Pixels, rng: Generator) -> Pixels:
    factor = rng.uniform(*span)
    return _mix_colours(pixels, factor * np.eye(3) + (1 - factor) * _LUMA)


def _hue(span: Range, pixels: Pixels, rng: Generator) -> Pixels:
    """Turns the colour cube about its grey diagonal."""
    angle = 2 * math.pi * rng.uniform(*span)
    cross = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / math.sqrt(3)
    return _mix_colours(pixels, np.eye(3) + math.sin(angle) * cross + (1 - math.cos(angle)) * cross @ cross)


def _blur(span: Range, pixels: Pixels, rng: Generator) -> Pixels:
    sigma = rng.uniform(*span)
    return _by_bands(lambda some: _opencv().GaussianBlur(some, (0, 0), sigma), pixels) if sigma > 0.1 else pixels


def _noise(span: Range, pixels: Pixels, rng: Generator) -> Pixels:
    noisy = np.float32(rng.uniform(*span)) * rng.standard_normal(pixels.shape, np.float32) + pixels
    rounded: Pixels = np.clip(np.rint(noisy), 0, 255).astype(np.uint8)
    return rounded


def _erase(span: Range, pixels: Pixels, rng: Generator) -> Pixels:
    across, down = _rectangle(span, 3, rng)
    height, width = round(down * pixels.shape[0]), round(across * pixels.shape[1])
    top, left = rng.integers(pixels.shape[0] - height + 1), rng.integers(pixels.shape[1] - width + 1)
    erased = pixels.copy()
    erased[top : top + height, left : left + width] = 0
    return erased


GEOMETRIC_EFFECTS: dict[str, Callable[[Range, int, int, Generator], Matrix]] = {
    "flip": _flip, "vflip": _vflip, "rotate": _rotate, "zoom": _zoom, "shift": _shift, "shear": _shear, "crop": _crop,
}  # fmt: skip
COLOUR_EFFECTS: dict[str, Callable[[Range, Pixels, Generator], Pixels]] = {
    "brightness": _brightness, "contrast": _contrast, "saturation": _saturation, "hue": _hue, "blur": _blur,
    "noise": _noise, "erase": _erase,
}  # fmt: skip

"""The built-in augmentations. A new one is one function and one line in EFFECTS."""

import functools
import math
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from shardwright.images.picture import Pixels

# Maps a point of the result to the point of the source that it shows, both measured from the centre.
Matrix = np.ndarray[Any, np.dtype[np.float64]]
Span = tuple[float, float]
_LUMA = np.array([0.299, 0.587, 0.114])


@functools.cache
def _opencv() -> ModuleType:
    import cv2  # 0.1 s and 30 MB that builds without augmentation are spared

    cv2.setNumThreads(1)
    return cv2


def warp(pixels: Pixels, matrix: Matrix) -> Pixels:
    cv2, (height, width, _) = _opencv(), pixels.shape
    centre = np.array([width - 1, height - 1]) / 2
    mapping = np.column_stack([matrix[:2, :2], matrix[:2, 2] + centre - matrix[:2, :2] @ centre])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    warped: Pixels = cv2.warpAffine(pixels, mapping, (width, height), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return warped.reshape(pixels.shape)


def _affine(xx: float = 1, xy: float = 0, x: float = 0, yx: float = 0, yy: float = 1, y: float = 0) -> Matrix:
    return np.array([[xx, xy, x], [yx, yy, y], [0, 0, 1]], np.float64)


def _flip(span: Span, width: int, height: int, rng: Generator) -> Matrix:
    return _affine(xx=-1 if rng.random() < rng.uniform(*span) else 1)


def _vflip(span: Span, width: int, height: int, rng: Generator) -> Matrix:
    return _affine(yy=-1 if rng.random() < rng.uniform(*span) else 1)


def _rotate(span: Span, width: int, height: int, rng: Generator) -> Matrix:
    angle = math.radians(rng.uniform(*span))
    return _affine(xx=math.cos(angle), xy=-math.sin(angle), yx=math.sin(angle), yy=math.cos(angle))


def _zoom(span: Span, width: int, height: int, rng: Generator) -> Matrix:
    factor = rng.uniform(*span)
    return _affine(xx=factor, yy=factor)


def _shift(span: Span, width: int, height: int, rng: Generator) -> Matrix:
    return _affine(x=-rng.uniform(*span) * width, y=-rng.uniform(*span) * height)


def _shear(span: Span, width: int, height: int, rng: Generator) -> Matrix:
    return _affine(xy=math.tan(math.radians(rng.uniform(*span))))


def _rectangle(span: Span, most_oblong: float, rng: Generator) -> tuple[float, float]:
    """Shares of the width and the height, for a share of the area drawn from `span`."""
    area = rng.uniform(*span)
    aspect = min(most_oblong, 1 / max(area, 1e-9)) ** rng.uniform(-1, 1)
    return min(1, math.sqrt(area * aspect)), min(1, math.sqrt(area / aspect))


def _crop(span: Span, width: int, height: int, rng: Generator) -> Matrix:
    across, down = _rectangle(span, 4 / 3, rng)
    x, y = rng.uniform(-0.5, 0.5, 2)
    return _affine(xx=across, yy=down, x=x * (1 - across) * width, y=y * (1 - down) * height)


def _map_levels(pixels: Pixels, gain: float, offset: float) -> Pixels:
    table = np.clip(np.rint(np.arange(256) * gain + offset), 0, 255).astype(np.uint8)
    mapped: Pixels = _opencv().LUT(pixels, table)
    return mapped.reshape(pixels.shape)


def _mix_colours(pixels: Pixels, matrix: Matrix) -> Pixels:
    return pixels if pixels.shape[2] == 1 else _opencv().transform(pixels, matrix)


def _brightness(span: Span, pixels: Pixels, rng: Generator) -> Pixels:
    return _map_levels(pixels, rng.uniform(*span), 0)


def _contrast(span: Span, pixels: Pixels, rng: Generator) -> Pixels:
    means, factor = _opencv().mean(pixels), rng.uniform(*span)
    grey = means[0] if pixels.shape[2] == 1 else float(_LUMA @ means[:3])
    return _map_levels(pixels, factor, grey * (1 - factor))


def _saturation(span: Span, pixels: Pixels, rng: Generator) -> Pixels:
    factor = rng.uniform(*span)
    return _mix_colours(pixels, factor * np.eye(3) + (1 - factor) * _LUMA)


def _hue(span: Span, pixels: Pixels, rng: Generator) -> Pixels:
    """Turns the colour cube about its grey diagonal."""
    angle = 2 * math.pi * rng.uniform(*span)
    cross = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / math.sqrt(3)
    return _mix_colours(pixels, np.eye(3) + math.sin(angle) * cross + (1 - math.cos(angle)) * cross @ cross)


def _blur(span: Span, pixels: Pixels, rng: Generator) -> Pixels:
    sigma = rng.uniform(*span)
    return _opencv().GaussianBlur(pixels, (0, 0), sigma).reshape(pixels.shape) if sigma > 0.1 else pixels


def _noise(span: Span, pixels: Pixels, rng: Generator) -> Pixels:
    noisy = np.float32(rng.uniform(*span)) * rng.standard_normal(pixels.shape, np.float32) + pixels
    rounded: Pixels = np.clip(np.rint(noisy), 0, 255).astype(np.uint8)
    return rounded


def _erase(span: Span, pixels: Pixels, rng: Generator) -> Pixels:
    across, down = _rectangle(span, 3, rng)
    height, width = round(down * pixels.shape[0]), round(across * pixels.shape[1])
    top, left = rng.integers(pixels.shape[0] - height + 1), rng.integers(pixels.shape[1] - width + 1)
    erased = pixels.copy()
    erased[top : top + height, left : left + width] = 0
    return erased


class Effect(NamedTuple):
    apply: Callable[..., Any]
    default: float
    span_of: Callable[[float], Span]  # what one number stands for
    limits: Span
    is_geometric: bool = False


def _exactly(value: float) -> Span:
    return value, value


def _either_way(value: float) -> Span:
    return -abs(value), abs(value)


def _around_one(value: float) -> Span:
    return 1 - value, 1 + value


def _up_to(value: float) -> Span:
    return 0, value


EFFECTS = {
    "flip": Effect(_flip, 0.5, _exactly, (0, 1), is_geometric=True),
    "vflip": Effect(_vflip, 0.5, _exactly, (0, 1), is_geometric=True),
    "rotate": Effect(_rotate, 15, _either_way, (-360, 360), is_geometric=True),
    "zoom": Effect(_zoom, 0.2, _around_one, (0.01, 10), is_geometric=True),
    "shift": Effect(_shift, 0.1, _either_way, (-1, 1), is_geometric=True),
    "shear": Effect(_shear, 10, _either_way, (-80, 80), is_geometric=True),
    "crop": Effect(_crop, 0.5, lambda least: (least, 1), (0.001, 1), is_geometric=True),
    "brightness": Effect(_brightness, 0.2, _around_one, (0, 10)),
    "contrast": Effect(_contrast, 0.2, _around_one, (0, 10)),
    "saturation": Effect(_saturation, 0.2, _around_one, (0, 10)),
    "hue": Effect(_hue, 0.05, _either_way, (-0.5, 0.5)),
    "blur": Effect(_blur, 1.5, _up_to, (0, 50)),
    "noise": Effect(_noise, 10, _up_to, (0, 255)),
    "erase": Effect(_erase, 0.2, lambda most: (most / 10, most), (0, 1)),
}

"""Antialiased bilinear resampling in NumPy, for systems that cykooz.resizer has no wheel for.

It rounds where that library rounds, so both give the same bytes.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from shardwright.model.geometry import Size
from shardwright.model.picture import Pixels

_ROWS_AT_ONCE = 16


class Box(NamedTuple):
    left: float
    top: float
    width: float
    height: float


class _Band(NamedTuple):
    """Some rows of the result, as a matrix over the source's rows from `first` on."""

    first: int
    weights: np.ndarray[Any, Any]


@functools.lru_cache(maxsize=64)
def _bands(length: int, start: float, extent: float, count: int) -> list[_Band]:
    scale = (start + extent - start) / count
    radius = max(scale, 1.0)
    centres = start + (np.arange(count) + 0.5) * scale
    firsts = np.maximum(np.floor(centres - radius), 0).astype(np.intp)
    taps = firsts[:, None] + np.arange(2 * math.ceil(radius) + 1)
    weights = np.maximum(1 - np.abs((taps - (centres[:, None] - 0.5)) * (1 / radius)), 0) * (taps < length)
    weights /= weights.cumsum(axis=1)[:, -1:]
    # The weights are 16-bit integers with as many fractional bits as fit.
    largest = weights.max()
    bits = next((bits for bits in range(21) if math.floor(largest * 2 ** (bits + 1) + 0.5) >= 1 << 15), 21)
    # Sums of such weights times bytes are exact in floats that are wide enough, in whatever order they are made.
    weights = (np.floor(weights * 2**bits + 0.5) / 2**bits).astype(np.float32 if bits <= 16 else np.float64)
    bands = []
    for row in range(0, count, _ROWS_AT_ONCE):
        first, columns = int(firsts[row]), taps[row : row + _ROWS_AT_ONCE] - firsts[row]
        matrix = np.zeros((len(columns), columns.max() + 1), weights.dtype)
        np.put_along_axis(matrix, columns, weights[row : row + _ROWS_AT_ONCE], axis=1)
        bands.append(_Band(first, matrix[:, : length - first]))
    return bands


def _down(pixels: Pixels, start: float, extent: float, count: int) -> Pixels:
    rows = pixels.reshape(len(pixels), -1)
    result = np.empty((count, rows.shape[1]), np.uint8)
    for number, (first, weights) in enumerate(_bands(len(rows), start, extent, count)):
        sums = weights @ rows[first : first + weights.shape[1]].astype(weights.dtype)
        sums += 0.5
        result[number * _ROWS_AT_ONCE :][:_ROWS_AT_ONCE] = np.minimum(sums, 255, out=sums)
    return result.reshape(count, *pixels.shape[1:])


def convolve(pixels: Pixels, size: Size, box: Box) -> Pixels:
    lowered = _down(pixels, box.top, box.height, size[1])
    # With the channels as rows of their own, turning the picture is one plain transposition.
    turned = _down(lowered.reshape(size[1], -1).T.reshape(*lowered.shape[1:], size[1]), box.left, box.width, size[0])
    return np.ascontiguousarray(turned.reshape(-1, size[1]).T).reshape(size[1], size[0], -1)

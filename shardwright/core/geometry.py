"""Where each point of a picture goes, so that pixels, boxes, masks and keypoints move alike.

Coordinates are continuous: (0, 0) is the top left corner of the first pixel, and (width, height) the bottom right
corner of the last.
"""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

Size: TypeAlias = tuple[int, int]  # width, height
Rectangle: TypeAlias = tuple[float, float, float, float]  # left, top, right, bottom
Window: TypeAlias = tuple[int, int, int, int]  # the same, in whole pixels
Matrix: TypeAlias = np.ndarray[Any, np.dtype[np.float64]]  # 3 by 3, for columns of (x, y, 1)
Points: TypeAlias = np.ndarray[Any, np.dtype[np.float64]]  # n rows of (x, y)

_UNMOVED = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0)


@dataclass(frozen=True, slots=True)
class Geometry:
    """A point of the source is seen if it lies in `window`, and `matrix` takes it to within `size`."""

    coefficients: tuple[float, ...]  # the first two rows of `matrix`
    source_size: Size
    size: Size
    window: Rectangle  # of the source; what one step cuts off, a later zoom-out cannot bring back

    @classmethod
    def of(cls, matrix: ArrayLike, source_size: Size, size: Size, window: Rectangle | None = None) -> "Geometry":
        """`matrix` may lack its last row. Without `window`, the whole source survives."""
        coefficients = tuple(np.asarray(matrix, np.float64)[:2].ravel().tolist())
        return cls(coefficients, source_size, size, window or (0, 0, *source_size))

    @classmethod
    def identity(cls, size: Size) -> "Geometry":
        return cls(_UNMOVED, size, size, (0, 0, *size))

    @property
    def matrix(self) -> Matrix:
        """From the source to the result."""
        return np.array([*self.coefficients, 0, 0, 1], np.float64).reshape(3, 3)

    @property
    def inverse(self) -> Matrix:
        """From the result to the source."""
        return np.linalg.inv(self.matrix).astype(np.float64)

    @property
    def is_identity(self) -> bool:
        return self.coefficients == _UNMOVED and self.size == self.source_size and self.window == (0, 0, *self.size)

    @property
    def is_mirrored(self) -> bool:
        """Whether left and right keypoints change places."""
        xx, xy, _, yx, yy, _ = self.coefficients
        return xx * yy < xy * yx

    def move(self, points: ArrayLike) -> Points:
        return _moved(points, self.matrix)

    def then(self, other: "Geometry") -> "Geometry":
        """If this one slants the picture, the window is the rectangle around what `other` keeps."""
        if self.is_identity:
            return other
        if other.is_identity:
            return self
        left, top, right, bottom = other.window
        kept = _moved([(left, top), (right, top), (right, bottom), (left, bottom)], self.inverse)
        kept = kept.round(9)  # or the inverse's rounding would shave a hair off a window that keeps everything
        low, high = np.clip([kept.min(axis=0), kept.max(axis=0)], self.window[:2], self.window[2:]).tolist()
        return Geometry.of(other.matrix @ self.matrix, self.source_size, other.size, (low[0], low[1], high[0], high[1]))


def _moved(points: ArrayLike, matrix: Matrix) -> Points:
    return np.asarray(points, np.float64).reshape(-1, 2) @ matrix[:2, :2].T + matrix[:2, 2]

"""The eight EXIF orientations: reading one, and turning pixels and points by it."""

import warnings

import numpy as np
from PIL import Image

from shardwright.model.geometry import Geometry, Size
from shardwright.model.picture import Pixels

TAG = 274
# Whether to swap the axes, and then whether to reverse x and to reverse y.
_TURNS = {
    1: (False, False, False), 2: (False, True, False), 3: (False, True, True), 4: (False, False, True),
    5: (True, False, False), 6: (True, True, False), 7: (True, True, True), 8: (True, False, True),
}  # fmt: skip
# Pillow does each of them in one pass, and is quicker at it than NumPy.
_TRANSPOSES = {
    2: Image.Transpose.FLIP_LEFT_RIGHT, 3: Image.Transpose.ROTATE_180, 4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE, 6: Image.Transpose.ROTATE_270, 7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}  # fmt: skip


def valid_orientation(stated: object) -> int:
    return next((orientation for orientation in _TURNS if orientation == stated), 1)


def exif_orientation(block: bytes) -> int:
    exif = Image.Exif()
    try:
        with warnings.catch_warnings(action="ignore"):
            exif.load(block)
            return valid_orientation(exif.get(TAG))
    except Exception:  # viewers show an image with broken metadata as it is stored
        return 1


def orientation_geometry(stored_size: Size, orientation: int) -> Geometry:
    """From the picture as it is stored to the upright one."""
    if orientation == 1:
        return Geometry.identity(stored_size)
    is_swapped, *is_reversed = _TURNS[orientation]
    size = stored_size[::-1] if is_swapped else stored_size
    matrix = np.eye(3)[[1, 0] if is_swapped else [0, 1]]
    for axis in np.flatnonzero(is_reversed):
        matrix[axis] = (0, 0, size[axis]) - matrix[axis]
    return Geometry.of(matrix, stored_size, size)


def upright(pixels: Pixels, orientation: int) -> Pixels:
    if orientation == 1:
        return pixels
    turned = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).transpose(_TRANSPOSES[orientation])
    return np.asarray(turned).reshape(turned.height, turned.width, -1)

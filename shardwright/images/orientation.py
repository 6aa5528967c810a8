"""The eight EXIF orientations: reading one, and turning pixels and points by it."""

import re

import numpy as np
from PIL import Image

from shardwright.core.geometry import Geometry, Size
from shardwright.images import library_settings
from shardwright.images.image import Pixels
from shardwright.images.limits import LARGE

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
# By quarter turns anticlockwise, and then by the mirroring: none, top to bottom, or left to right.
_OF_HEIF = ((1, 4, 2), (8, 5, 7), (3, 2, 4), (6, 7, 5))


def valid_orientation(stated: object) -> int:
    return next((orientation for orientation in _TURNS if orientation == stated), 1)


def exif_orientation(block: bytes) -> int:
    exif = Image.Exif()
    try:
        with library_settings.no_warnings():
            exif.load(block)
            return valid_orientation(exif.get(TAG))
    except Exception:  # viewers show an image with broken metadata as it is stored
        return 1


def stated_orientation(image: Image.Image) -> int:
    try:
        return valid_orientation(image.getexif().get(TAG))
    except Exception:  # as in exif_orientation
        return 1


def heif_orientation(data: bytes) -> int:
    """libheif turns the picture by two of the file's properties, whatever its EXIF says, and does not tell."""
    start = data.find(b"ipco")
    properties = data[start : start - 4 + int.from_bytes(data[start - 4 : start])] if start >= 4 else b""
    turn, mirror = (re.search(rb"\0\0\0\x09%b(.)" % name, properties, re.DOTALL) for name in (b"irot", b"imir"))
    return _OF_HEIF[turn[1][0] & 3 if turn else 0][1 + (mirror[1][0] & 1) if mirror else 0]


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
    is_picture = pixels.dtype == np.uint8 and pixels.shape[2] in (1, 3)
    if not is_picture or pixels.shape[0] * pixels.shape[1] > LARGE:  # Pillow would make four copies
        is_swapped, reverses_x, reverses_y = _TURNS[orientation]
        pixels = pixels.swapaxes(0, 1) if is_swapped else pixels
        return np.ascontiguousarray(pixels[:: -1 if reverses_y else 1, :: -1 if reverses_x else 1])
    turned = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).transpose(_TRANSPOSES[orientation])
    return np.asarray(turned).reshape(turned.height, turned.width, -1)

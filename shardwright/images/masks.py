"""Moves a mask of class ids as its picture was moved."""

import numpy as np
from PIL import Image

from shardwright.core.geometry import Geometry, Matrix
from shardwright.images.image import Pixels


def move_mask(mask: Pixels, geometry: Geometry, fill: int) -> Pixels:
    """Each pixel takes the id under its centre, or `fill` where that is outside the window or the picture."""
    if mask.dtype != np.uint8 or mask.shape != geometry.source_size[::-1]:
        raise ValueError(f"Expected a uint8 mask of shape {geometry.source_size[::-1]}, not {mask.dtype} {mask.shape}.")
    if geometry.is_identity:
        return mask
    back = geometry.inverse
    image = Image.fromarray(mask).transform(
        geometry.size, Image.Transform.AFFINE, back[:2].ravel().tolist(), Image.Resampling.NEAREST, fillcolor=fill
    )
    moved = np.array(image)
    if geometry.window != (0, 0, *geometry.source_size):
        _fill_outside_window(moved, geometry, back, fill)
    return moved


def _fill_outside_window(moved: Pixels, geometry: Geometry, back: Matrix, fill: int) -> None:
    """The window can end within a pixel of the source, so cropping the mask first would not do."""
    across, down = np.arange(geometry.size[0]) + 0.5, np.arange(geometry.size[1])[:, None] + 0.5
    for axis in (0, 1):
        low, high = geometry.window[axis::2]
        along_row, of_row = back[axis, 0] * across, back[axis, 1] * down + back[axis, 2]
        moved[(along_row < low - of_row) | (along_row >= high - of_row)] = fill

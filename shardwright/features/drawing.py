"""Boxes, masks and keypoints, drawn on a thumbnail."""

import colorsys
import contextlib
from itertools import repeat

import numpy as np
from PIL import Image, ImageDraw

from shardwright.core.fields import RoleValues
from shardwright.features.keys import (
    BOX,
    CLASS_ID,
    CLASS_MASK,
    CORNER_X,
    CORNER_Y,
    INSTANCE_MASK,
    POINT_VISIBILITY,
    POINT_X,
    POINT_Y,
    XMIN,
)
from shardwright.features.mask_files import decode_mask
from shardwright.features.shapes import corners_of
from shardwright.images.image import Pixels
from shardwright.images.pillow import to_array, to_image

_SIDE = 200  # a smaller picture is enlarged, or the lines would hide it
_DARKEST = 0.6  # of white's brightness, so that a line shows on black


def _colour(id: int) -> tuple[int, int, int]:
    """Steps of the golden angle keep neighbouring ids far apart. Dark hues, such as blue, are mixed with white."""
    levels = colorsys.hsv_to_rgb(id * 0.381966 % 1, 0.85, 1)
    brightness = colorsys.rgb_to_yiq(*levels)[0]
    white = max(0, (_DARKEST - brightness) / (1 - brightness))
    red, green, blue = (round(255 * (level + white * (1 - level))) for level in levels)
    return red, green, blue


_PALETTE = bytes(level for id in range(256) for level in _colour(id))


def draw_annotations(values: RoleValues, thumbnail: Pixels) -> Pixels:
    """A mask that does not decode is left out: `verify` is there to name it."""
    image = to_image(thumbnail).convert("RGB")
    scale = max(1, _SIDE // max(image.size))
    image = image.resize((image.width * scale, image.height * scale), Image.Resampling.NEAREST)
    ids = list(values.get(CLASS_ID, ())) or [1] * len(values.get(XMIN, ()))
    _draw_masks(image, values, ids)
    _draw_boxes(image, values, ids)
    _draw_points(image, values)
    return to_array(image)


def _draw_masks(image: Image.Image, values: RoleValues, ids: list[int]) -> None:
    for data in values.get(CLASS_MASK, ()):
        with contextlib.suppress(ValueError):
            _tint(image, decode_mask(data))
    for data, id in zip(values.get(INSTANCE_MASK, ()), ids, strict=False):
        with contextlib.suppress(ValueError):
            _tint(image, np.where(decode_mask(data) > 0, 1 + (id - 1) % 254, 0).astype(np.uint8))


def _draw_boxes(image: Image.Image, values: RoleValues, ids: list[int]) -> None:
    """A bright line on a black one shows on any picture."""
    corners = list(zip(values.get(CORNER_X, ()), values.get(CORNER_Y, ()), strict=False))
    if corners:
        outlines = [corners[start : start + 4] for start in range(0, len(corners) - 3, 4)]
    else:
        outlines = list(map(corners_of, zip(*(values.get(key, ()) for key in BOX), strict=False)))
    last_pixel = image.width - 1, image.height - 1
    paths = [(np.clip(np.nan_to_num([*each, each[0]]), 0, 1) * last_pixel).ravel().tolist() for each in outlines]
    pen = ImageDraw.Draw(image)
    for path in paths:
        pen.line(path, "black", width=3)
    for id, path in zip(ids, paths, strict=False):
        pen.line(path, _colour(id))


def _draw_points(image: Image.Image, values: RoleValues) -> None:
    pen, seen = ImageDraw.Draw(image), values.get(POINT_VISIBILITY) or repeat(2)
    for x, y, visibility in zip(values.get(POINT_X, ()), values.get(POINT_Y, ()), seen, strict=False):
        if visibility and 0 <= x <= 1 and 0 <= y <= 1:
            pen.circle((x * image.width, y * image.height), 1.5, "white" if visibility == 2 else "grey", "black")


def _tint(image: Image.Image, ids: Pixels) -> None:
    small = Image.fromarray(ids).resize(image.size, Image.Resampling.NEAREST)
    opacity = small.point([0, *[110] * 254, 0])
    small.putpalette(_PALETTE)
    image.paste(small.convert("RGB"), mask=opacity)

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
from shardwright.images.image import Pixels
from shardwright.images.pillow import to_array, to_image

_SIDE = 200  # a smaller picture is enlarged, or the lines would hide it


def _colour(id: int) -> tuple[int, int, int]:
    """Steps of the golden angle keep neighbouring ids far apart."""
    red, green, blue = (round(255 * level) for level in colorsys.hsv_to_rgb(id * 0.381966 % 1, 0.85, 1))
    return red, green, blue


_PALETTE = bytes(level for id in range(256) for level in _colour(id))


def draw_annotations(values: RoleValues, thumbnail: Pixels) -> Pixels:
    """A mask that does not decode is left out: `verify` is there to name it."""
    image = to_image(thumbnail).convert("RGB")
    scale = max(1, _SIDE // max(image.size))
    image = image.resize((image.width * scale, image.height * scale), Image.Resampling.NEAREST)
    ids = list(values.get(CLASS_ID, ())) or [1] * len(values.get(XMIN, ()))
    masks = [(data, 1) for data in values.get(CLASS_MASK, ())] + list(
        zip(values.get(INSTANCE_MASK, ()), ids, strict=False)
    )
    for position, (data, id) in enumerate(masks):
        with contextlib.suppress(ValueError):
            mask = decode_mask(data)
            _tint(
                image, mask if position < len(values.get(CLASS_MASK, ())) else (mask > 0) * np.uint8(1 + (id - 1) % 254)
            )
    pen, (width, height) = ImageDraw.Draw(image), image.size
    corners = list(zip(values.get(CORNER_X, ()), values.get(CORNER_Y, ()), strict=False))
    for id, start in zip(ids, range(0, len(corners) - 3, 4), strict=False):
        points = np.clip(np.nan_to_num(corners[start : start + 4]), 0, 1) * (width - 1, height - 1)
        pen.polygon(points.ravel().tolist(), outline=_colour(id))
    for id, *box in zip(() if corners else ids, *(values.get(key, ()) for key in BOX), strict=False):
        left, top, right, bottom = np.clip(np.nan_to_num(box), 0, 1) * (width - 1, height - 1, width - 1, height - 1)
        pen.line([(left, top), (right, top), (right, bottom), (left, bottom), (left, top)], _colour(id))
    seen = values.get(POINT_VISIBILITY) or repeat(2)
    for x, y, visibility in zip(values.get(POINT_X, ()), values.get(POINT_Y, ()), seen, strict=False):
        if visibility and 0 <= x <= 1 and 0 <= y <= 1:
            pen.circle((x * width, y * height), 1.5, "white" if visibility == 2 else "grey", "black")
    return to_array(image)


def _tint(image: Image.Image, ids: Pixels) -> None:
    small = Image.fromarray(ids).resize(image.size, Image.Resampling.NEAREST)
    opacity = small.point([0, *[110] * 254, 0])
    small.putpalette(_PALETTE)
    image.paste(small.convert("RGB"), mask=opacity)

"""A decoded image of any mode or depth becomes 8-bit grey or RGB, a large one in strips."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from PIL import Image

from shardwright.images import pillow
from shardwright.images.levels import FLOAT_SCALE, Leveller, Scale, Values
from shardwright.images.memory import strips
from shardwright.model.options.images import ImageOptions
from shardwright.model.picture import Pixels
from shardwright.model.rejects import Concern

_UNSEEN = 8  # levels from the background


class Flat(NamedTuple):
    pixels: Pixels
    is_transparent: bool = False  # the background shows through somewhere
    concerns: tuple[Concern, ...] = ()


def of_image(image: Image.Image, options: ImageOptions) -> Flat:
    def strip(rows: slice) -> Image.Image:
        return image if rows == slice(0, image.height) else image.crop((0, rows.start, image.width, rows.stop))

    return finished(*_joined(image.width, image.height, strip, options), options)


def of_values(
    values: Values, mode: str, scale: Scale, options: ImageOptions, is_negative: bool = False, profile: bytes = b""
) -> Flat:
    """`values` has a band for each letter of Pillow's `mode`."""
    height, width, _ = values.shape
    leveller = leveller_for(width * height, mode, scale, options)

    def strip(rows: slice) -> Image.Image:
        image = levelled(values[rows], mode, leveller, is_negative)
        image.info["icc_profile"] = profile
        return image

    pixels, is_transparent = _joined(width, height, strip, options)
    return finished(pixels, is_transparent, options, () if _is_plain(scale) else leveller.concerns())


def _is_plain(scale: Scale) -> bool:
    """Unsigned, and of at most 8 bits."""
    return scale is not FLOAT_SCALE and scale.black == 0 and scale.white <= 255


def leveller_for(pixel_count: int, mode: str, scale: Scale, options: ImageOptions) -> Leveller:
    return Leveller(scale, None if _is_plain(scale) else options.value_range, pixel_count * len(mode.rstrip("Aa")))


def levelled(values: Values, mode: str, leveller: Leveller, is_negative: bool = False) -> Image.Image:
    """--value-range says nothing about alpha, which keeps the scale of its type."""
    colours = len(mode.rstrip("Aa"))
    levels = leveller(values[..., :colours])
    if is_negative:
        levels = 255 - levels
    if colours < len(mode):
        levels = np.dstack([levels, leveller.own_scale.to_levels(values[..., colours])])
    return Image.frombytes(mode, (values.shape[1], values.shape[0]), levels.tobytes())


def _joined(
    width: int, height: int, strip: Callable[[slice], Image.Image], options: ImageOptions
) -> tuple[Pixels, bool]:
    parts = strips(height, width)
    if len(parts) == 1:
        return pillow.flatten(strip(parts[0]), options.channels, options.background)
    pixels, is_transparent = np.empty((height, width, options.channels), np.uint8), False
    for rows in parts:
        pixels[rows], shows_through = pillow.flatten(strip(rows), options.channels, options.background)
        is_transparent |= shows_through
    return pixels, is_transparent


def finished(pixels: Pixels, is_transparent: bool, options: ImageOptions, concerns: tuple[Concern, ...] = ()) -> Flat:
    """Adds the concern for a drawing that is only in the alpha, such as a white icon on white."""
    if is_transparent and all(_is_background(part, options) for part in (pixels[::8, ::8], pixels)):
        detail = "nothing in it stands out from #{:02x}{:02x}{:02x}".format(*options.background)
        way_out = "Choose another colour behind transparent pixels with --background."
        concerns += (Concern("vanished into the background", way_out, detail),)
    return Flat(pixels, is_transparent, concerns)


def _is_background(pixels: Pixels, options: ImageOptions) -> bool:
    red, green, blue = options.background
    levels = options.background if options.channels == 3 else (0.299 * red + 0.587 * green + 0.114 * blue,)
    return all(
        level - _UNSEEN < int(pixels[..., band].min()) and int(pixels[..., band].max()) < level + _UNSEEN
        for band, level in enumerate(levels)
    )

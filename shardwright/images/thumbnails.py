"""Small pictures of records, for the report and for `inspect --grid`."""

import math
from typing import NamedTuple

import numpy as np

from shardwright.images.image import Image, Pixels
from shardwright.images.load import ImageLoader
from shardwright.images.resize import resize_image
from shardwright.images.uint8 import FLOAT_SCALE
from shardwright.options.images import ImageOptions

THUMBNAIL = 200
STRETCHED = "previews show the first bands, stretched for the eye; the records have the values"
_SAMPLED = 128**2  # pixels
_SHRINK = ImageOptions(resize=(THUMBNAIL, THUMBNAIL), fit="inside", encoding="raw", max_pixels=2**40)


class Thumbnail(NamedTuple):
    pixels: Pixels
    label: str
    note: str
    is_stretched: bool = False


def thumbnail_of_file(data: bytes) -> Pixels:
    """Raises Reject."""
    return _shrunk(ImageLoader(_SHRINK).load(data, needs_pixels=True))


def thumbnail_of_pixels(pixels: Pixels) -> Pixels:
    return _shrunk(Image().with_pixels(pixels))


def _shrunk(image: Image) -> Pixels:
    return resize_image(image, (THUMBNAIL, THUMBNAIL), "inside").decoded()


def stretched(values: Pixels) -> Pixels:
    """Deep pixels for the eye: the first band or the first three, each from its 2nd to its 98th percentile."""
    shown = values[..., : 3 if values.shape[2] > 2 else 1].astype(np.float32)
    step = max(1, math.isqrt(shown.shape[0] * shown.shape[1] // _SAMPLED))
    for band in np.moveaxis(shown, 2, 0):
        sample = band[::step, ::step]
        low, high = np.percentile(finite, (2, 98)) if (finite := sample[np.isfinite(sample)]).size else (0, 0)
        low, high = (low, high) if low < high or not finite.size else (finite.min(), finite.max())
        with np.errstate(all="ignore"):
            band[:] = (band - low) / ((high - low) or 1)
    return FLOAT_SCALE.to_levels(shown)

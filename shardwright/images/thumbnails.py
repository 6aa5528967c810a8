"""Small pictures of records, for the report and for `inspect --grid`."""

from typing import NamedTuple

import numpy as np

from shardwright.images.encode import decode_stored
from shardwright.images.load import ImageLoader
from shardwright.images.resize import resize_picture
from shardwright.model.options.images import ImageOptions
from shardwright.model.picture import Picture, Pixels

THUMBNAIL = 200
_SHRINK = ImageOptions(resize=(THUMBNAIL, THUMBNAIL), fit="inside", encoding="raw", max_pixels=2**40)


class Thumbnail(NamedTuple):
    pixels: Pixels
    label: str
    note: str


def thumbnail_of_file(data: bytes) -> Pixels:
    """Raises Reject."""
    return _shrunk(ImageLoader(_SHRINK).load(Picture(""), data, needs_pixels=True).picture)


def thumbnail_of_pixels(pixels: np.ndarray) -> Pixels:
    return _shrunk(Picture("").with_pixels(pixels.astype(np.uint8), ""))


def _shrunk(picture: Picture) -> Pixels:
    return resize_picture(picture, (THUMBNAIL, THUMBNAIL), "inside").decoded()


def thumbnail(data: bytes, format: str, shape: tuple[int, int, int]) -> Pixels:
    return (
        thumbnail_of_file(data)
        if format in ("jpeg", "png")
        else thumbnail_of_pixels(decode_stored(data, format, shape))
    )

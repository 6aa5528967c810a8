"""Small pictures of records, for the report and for `inspect --grid`."""

from typing import NamedTuple

from shardwright.images.image import Image, Pixels
from shardwright.images.load import ImageLoader
from shardwright.images.resize import resize_image
from shardwright.options.images import ImageOptions

THUMBNAIL = 200
_SHRINK = ImageOptions(resize=(THUMBNAIL, THUMBNAIL), fit="inside", encoding="raw", max_pixels=2**40)


class Thumbnail(NamedTuple):
    pixels: Pixels
    label: str
    note: str


def thumbnail_of_file(data: bytes) -> Pixels:
    """Raises Reject."""
    return _shrunk(ImageLoader(_SHRINK).load(data, needs_pixels=True))


def thumbnail_of_pixels(pixels: Pixels) -> Pixels:
    return _shrunk(Image().with_pixels(pixels))


def _shrunk(image: Image) -> Pixels:
    return resize_image(image, (THUMBNAIL, THUMBNAIL), "inside").decoded()

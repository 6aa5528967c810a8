"""The one element that flows from file to record."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from shardwright.model.rejects import Reason, Reject

Pixels: TypeAlias = np.ndarray[Any, np.dtype[np.uint8]]  # height, width, depth
TENSORFLOW_LIMIT = 2**29 - 2**10  # its decoders refuse 2**29 values; a float32 record must stay under 2 GiB


class Picture(NamedTuple):
    """An image on its way to a record. Each step returns a changed copy."""

    path: str
    label: int | float | tuple[int, ...] | None = None
    label_text: str | tuple[str, ...] = ""
    filename: str = ""  # the name in the record, and the seed of its augmentation; if empty, `path`
    split: str = "train"
    copy: int = 0  # each number draws its own augmentation, and 0 draws none
    columns: tuple[tuple[str, int | float | str], ...] = ()  # further features, by name
    width: int = 0
    height: int = 0
    depth: int = 0
    format: str = ""  # of `data`, or of the source while `data` is None
    data: bytes | None = None  # the picture as it now is, encoded
    pixels: Pixels | None = None
    reduction: int = 1  # `pixels` are this many times smaller than width and height, ready for resizing
    conversion: str = ""  # why the source's bytes cannot be kept

    def with_pixels(self, pixels: Pixels, why: str) -> "Picture":
        height, width, _ = pixels.shape
        return self._replace(
            pixels=pixels,
            width=width,
            height=height,
            reduction=1,
            data=None,
            conversion=self.conversion or why,
        )

    def decoded(self) -> Pixels:
        if self.pixels is None:
            raise ValueError(f"{self.path} has no pixels yet. Apply LoadImages first.")
        return self.pixels


def check_pixel_count(width: int, height: int, max_pixels: int) -> None:
    if width * height > max_pixels:
        raise Reject(Reason.TOO_MANY_PIXELS, f"{width}x{height} is over --max-pixels {max_pixels}")

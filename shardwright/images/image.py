"""An image while it is converted. It never crosses a shuffle."""

from typing import Any, Self, TypeAlias

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from shardwright.core.geometry import Size
from shardwright.core.rejects import ImageWarning
from shardwright.images.facts import Facts

Pixels: TypeAlias = np.ndarray[Any, np.dtype[Any]]  # height, width, bands
TENSORFLOW_LIMIT = 2**29 - 2**10  # its decoders refuse 2**29 values; a float32 record must stay under 2 GiB


class Image(Struct, frozen=True, gc=False):
    """It has `pixels`, `encoded` bytes or both. Each step returns a changed copy."""

    path: str = ""  # for messages
    width: int = 0
    height: int = 0
    depth: int = 0
    format: str = ""  # of `encoded`, or of the source while that is None
    encoded: bytes | None = None
    pixels: Pixels | None = None
    reduction: int = 1  # `pixels` are this many times smaller than width and height, ready for resizing
    conversion: str = ""  # why the source's bytes cannot be kept
    orientation: int = 1  # the EXIF turn that made it upright
    warnings: tuple[ImageWarning, ...] = ()
    lost_location: bool = False  # `encoded` is its file, but for the GPS data
    blends: bool = True  # neighbouring pixels may be mixed, as those of a map of labels may not
    nodata: tuple[float, ...] = ()  # the values that mark its gaps, besides NaN
    facts: Facts = {}  # its spacing is that of the pixels as they now are

    @property
    def size(self) -> Size:
        return self.width, self.height

    @property
    def dtype(self) -> str:
        """A file that was only checked has 8 bits."""
        return "uint8" if self.pixels is None else self.pixels.dtype.type.__name__  # dtype.name takes microseconds

    def with_pixels(self, pixels: Pixels, why: str = "") -> Self:
        height, width, depth = pixels.shape
        conversion = self.conversion or why
        return replace(
            self,
            pixels=pixels,
            width=width,
            height=height,
            depth=depth,
            reduction=1,
            encoded=None,
            conversion=conversion,
            lost_location=False,
        )

    def decoded(self) -> Pixels:
        if self.pixels is None:
            raise ValueError(f"{self.path} has no pixels yet. Apply LoadImages first.")
        return self.pixels

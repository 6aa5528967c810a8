"""The one element that flows from file to record."""

from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeAlias

import numpy as np

from shardwright.model.errors import UsageError
from shardwright.model.rejects import Reason, Reject

Pixels: TypeAlias = np.ndarray[Any, np.dtype[np.uint8]]  # height, width, depth
TENSORFLOW_LIMIT = 2**29 - 2**10  # its decoders refuse 2**29 values; a float32 record must stay under 2 GiB
_EDITED = "edited"


class _Fields(NamedTuple):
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
    group: str = ""  # pictures that share one stay in one split


class Picture(_Fields):
    """An image on its way to a record. Each step returns a changed copy.

    New pixels bring their own width, height and depth, and drop `data`. While `data` is there, the pixels are
    read-only, as an edit in place would not reach it.
    """

    __slots__ = ()

    if not TYPE_CHECKING:  # type checkers keep the signatures that name each field

        def __new__(cls, *fields, **named):
            picture = super().__new__(cls, *fields, **named)
            if picture.pixels is None:
                return picture
            if not picture.width:
                return picture.with_pixels(picture.pixels)
            # Unpickling comes this way, and would leave the pixels writable.
            return picture._replace(pixels=picture.pixels, reduction=picture.reduction)

        def _replace(self, /, **changes):
            if (given := changes.get("pixels")) is not None:
                pixels = _checked(given, self.path or self.filename)
                # Whoever states the reduction describes the pixels in full, as the loader does.
                if "reduction" not in changes and (given is not self.pixels or given.flags.writeable):
                    height, width, depth = pixels.shape
                    changes = {"data": None, "conversion": self.conversion or _EDITED} | changes
                    changes.update(width=width, height=height, depth=depth, reduction=1)
                if changes.get("data", self.data) is not None and pixels.flags.writeable:
                    pixels = pixels.view()
                    pixels.flags.writeable = False
                changes["pixels"] = pixels
            return _Fields._replace(self, **changes)

        __replace__ = _replace

    def with_pixels(self, pixels: Pixels, why: str = _EDITED) -> Self:
        pixels = _checked(pixels, self.path or self.filename)
        height, width, depth = pixels.shape
        return super()._replace(
            pixels=pixels,
            width=width,
            height=height,
            depth=depth,
            reduction=1,
            data=None,
            conversion=self.conversion or why,
        )

    def decoded(self) -> Pixels:
        if self.pixels is None:
            raise ValueError(f"{self.path} has no pixels yet. Apply LoadImages first.")
        return self.pixels


def _checked(given: object, name: str) -> Pixels:
    pixels = np.asarray(given)
    shaped = pixels[..., None] if pixels.ndim == 2 else pixels
    if shaped.ndim != 3 or shaped.shape[2] not in (1, 3) or not shaped.size:
        raise UsageError(
            f"The pixels given for {name or 'a picture'} have the shape {pixels.shape}. Give (height, width, 3) for "
            "RGB, or (height, width) for grey, with the channels last and no alpha."
        )
    if pixels.dtype != np.uint8:
        raise UsageError(
            f"The pixels given for {name or 'a picture'} are {pixels.dtype}. Scale them to run from 0 to 255, and "
            "convert them with np.clip(np.rint(pixels), 0, 255).astype(np.uint8)."
        )
    return shaped


def check_pixel_count(width: int, height: int, max_pixels: int) -> None:
    if width * height > max_pixels:
        raise Reject(Reason.TOO_MANY_PIXELS, f"{width}x{height} is over --max-pixels {max_pixels}")

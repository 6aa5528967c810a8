"""What becomes of an image's pixels."""

import contextlib
import copy
import math
from dataclasses import dataclass
from typing import Any, Self

from shardwright.core.errors import UsageError
from shardwright.core.text import flag
from shardwright.options import parsers
from shardwright.options.declare import Options, choice, option, switch

FITS = ("crop", "pad", "stretch", "inside", "crop-or-pad")
DTYPES = ("uint8", "uint16", "int16", "float32")
OWN = "own"  # in place of a dtype, for the second image of a pair: the one that holds the file's values
ALL, MOST_BANDS = "all", 4096
NUMBERS_OF_BANDS = "expected all, or the numbers of bands, counted from 1, such as 4,3,2"
_WHOLE_RANGES = {"uint8": (0, 255), "uint16": (0, 65535), "int16": (-32768, 32767)}


def _value_range(value: Any) -> tuple[float, float]:
    try:
        low, high = map(float, value.split(":") if isinstance(value, str) else value)
    except (ValueError, TypeError, OverflowError):
        raise ValueError("expected LOW:HIGH, such as 0:4095, -1000:400 or 0:0.5") from None
    if not 0 < high - low < math.inf:
        raise ValueError("LOW must be below HIGH, and both must be finite")
    return low, high


def _bands(value: Any) -> tuple[int, ...] | tuple[str, ...] | str:
    if isinstance(value, str) and value.strip().lower() == ALL:
        return ALL
    items = value.split(",") if isinstance(value, str) else [value] if isinstance(value, int) else value
    with contextlib.suppress(ValueError, TypeError):
        if 0 < len(bands := tuple(map(parsers.whole(1, MOST_BANDS), items))) <= MOST_BANDS:
            return bands
    with contextlib.suppress(ValueError, TypeError):
        if 0 < len(names := tuple(parsers.names([item])[0] for item in items)) <= MOST_BANDS:
            return names
    raise ValueError(NUMBERS_OF_BANDS)


def _finite(value: Any) -> float:
    with contextlib.suppress(ValueError, TypeError, OverflowError):
        if not isinstance(value, bool) and math.isfinite(number := float(value)):
            return number
    raise ValueError("expected a number, such as 0 or -9999")


@dataclass(frozen=True, kw_only=True)
class ImageOptions(Options):
    resize: tuple[int, int] | None = option(
        parsers.dimensions, "WIDTHxHEIGHT|N", "Resize every image, with antialiasing.", scope="record"
    )
    fit: str = choice(
        FITS,
        "How --resize treats an image with another aspect ratio. crop scales, then cuts out the centre; pad scales, "
        "then adds black; inside keeps the ratio and never enlarges; crop-or-pad never scales.",
        "crop",
        "record",
    )
    encoding: str = choice(
        ("original", "jpeg", "png", "raw", "tensor"),
        "original keeps the bytes of a clean, unchanged JPEG or PNG; raw is bare pixels; tensor is float32 "
        "from 0 to 255, as tf.io.serialize_tensor writes it.",
        "original",
        "record",
    )
    quality: int = option(parsers.whole(1, 100), "N", "Quality of the JPEGs that are encoded.", 95, "record")
    keep_location: bool = switch(
        "Leave the GPS data in files that are stored without conversion. By default it is removed, which changes no "
        "pixel.",
        "record",
    )
    channels: int = choice((1, 3), "Grey or RGB.", 3, "record")
    background: tuple[int, int, int] = option(
        parsers.colour, "COLOUR", "What shows through transparent pixels.", "white", "record"
    )
    value_range: tuple[float, float] | None = option(
        _value_range,
        "LOW:HIGH",
        "The values of a 16-bit, 32-bit, signed or float image that become 0 and 255. Without it, the range of the "
        "type, and 0:1 for floats.",
        scope="record",
    )
    dtype: str | None = choice(
        DTYPES,
        "Store the pixel values unscaled, in this type. An image with a value that does not fit is rejected. "
        "Default: deeper values are scaled to 8 bits.",
        scope="record",
    )
    bands: tuple[int, ...] | tuple[str, ...] | str | None = option(
        _bands,
        "all|4,3,2",
        "Which bands to store, counted from 1. Alpha is then a band like any other. If INPUT has {band}, name them "
        "by the text that it matches, as in B04,B03,B02. Default: grey or RGB, as --channels says, or every band "
        "that {band} matches.",
        scope="record",
    )
    pages: str | None = choice(
        ("first", "each", "bands"),
        "What to do with a file of several pages, slices or frames: take the first, write a record for each, or "
        "stack them as bands. Videos are read only with each. Default: take the first frame of an animation, and "
        "reject any other such file.",
        scope="record",
    )
    page_step: int = option(
        parsers.whole(1), "N", "With --pages each, take every Nth page, slice or frame, from the first.", 1, "record"
    )
    nodata: float | None = option(
        _finite,
        "VALUE",
        "The value to store in place of NaN, a GeoTIFF's no-data pixels and DICOM's padding. Default: they keep "
        "their values, and an image with NaN is rejected unless --dtype is float32.",
        scope="record",
    )
    white_is_zero: str | None = choice(
        ("invert", "keep"),
        "Under --dtype, whether to invert an image whose lowest value is white, as in DICOM's MONOCHROME1. Default: "
        "keep its values, and stop if only some images are of that kind.",
        scope="record",
    )
    tile: tuple[int, int] | None = option(
        parsers.dimensions, "WIDTHxHEIGHT|N", "Cut each image into tiles, before --resize.", scope="record"
    )
    tile_overlap: int = option(parsers.whole(0), "N", "The pixels that neighbouring tiles share.", 0, "record")
    max_pixels: int = option(parsers.amount, "N", "Reject images with more pixels.", "250M", "record")
    max_file_size: int = option(parsers.amount, "SIZE", "Reject larger files.", "1GB", "record")

    @property
    def takes_bands(self) -> bool:
        """Whether bands are stored as they are, and not as a picture's colours."""
        return bool(self.bands) or self.pages == "bands"

    @property
    def band_numbers(self) -> list[int]:
        """Those of --bands. Bands that go by the names of their files have been picked before any is decoded."""
        return [band for band in self.bands if isinstance(band, int)] if isinstance(self.bands, tuple) else []

    @property
    def is_deep(self) -> bool:
        """Whether the records may hold something else than an 8-bit grey or RGB picture."""
        is_picture = isinstance(self.bands, tuple) and len(self.bands) in (1, 3)
        return self.dtype not in (None, "uint8") or (self.takes_bands and not is_picture)

    def changed(self, **values: Any) -> Self:
        """Unchecked, for what a build has worked out."""
        other = copy.copy(self)
        vars(other).update(values)
        return other

    def _check_pixels(self, given: set[str], has_band_files: bool = False) -> None:
        if has_band_files:
            names = tuple(map(str, self.bands)) if isinstance(self.bands, tuple) else ALL
            object.__setattr__(self, "bands", names)
        elif isinstance(self.bands, tuple) and not self.band_numbers:
            raise UsageError(f"--bands {','.join(map(str, self.bands))}: {NUMBERS_OF_BANDS}.")
        if self.dtype and self.value_range:
            raise UsageError("--dtype stores the values unscaled, and --value-range scales them. Give one of them.")
        if self.white_is_zero == "keep" and not self.dtype:
            raise UsageError("--white-is-zero keep needs --dtype, since a picture of 8 bits is always inverted.")
        if self.takes_bands and "channels" in given and self.channels != 3:
            raise UsageError(f"{flag('bands' if self.bands else 'pages')} decides the bands. Leave out --channels.")
        if self.dtype not in (None, "uint8") and self.encoding in ("jpeg", "tensor"):
            raise UsageError(f"--encoding {self.encoding} cannot hold {self.dtype}. Leave it out, or give raw.")
        low, high = _WHOLE_RANGES.get(dtype := self.dtype or "uint8", (0, 0))
        if high and self.nodata is not None and (not low <= self.nodata <= high or self.nodata % 1):
            hint = f"Give a whole number from {low} to {high}, or another --dtype."
            raise UsageError(f"--nodata {self.nodata:g} is no value of {dtype}. {hint}")
        if self.page_step > 1 and self.pages != "each":
            raise UsageError("--page-step does nothing without --pages each. Add that, or leave it out.")
        if self.tile_overlap and not self.tile:
            raise UsageError("--tile-overlap does nothing without --tile. Add that, or leave it out.")
        if self.tile and self.tile_overlap >= min(self.tile):
            raise UsageError(f"--tile-overlap must be less than the tile's side of {min(self.tile)}.")

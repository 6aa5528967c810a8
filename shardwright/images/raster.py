"""A page in its file's own values, and how it becomes the pixels that the options ask for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from PIL import Image

from shardwright.core.geometry import Size, Window
from shardwright.core.rejects import ImageWarning, Reason, Reject
from shardwright.images import pillow
from shardwright.images.facts import Facts, Placement
from shardwright.images.image import Pixels
from shardwright.images.limits import strips
from shardwright.images.uint8 import Array, ContrastCheck, Scale, holding_dtype, linear_scale, spelled, whole_scale
from shardwright.options.images import OWN, ImageOptions

MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}  # by the samples in a pixel
_UNSEEN = 8  # levels from the background
_LEAST_OPAQUE = 0.1  # of the visible pixels. Near infrared is at its maximum in a few at most.
_LUMA = np.array([0.299, 0.587, 0.114])
_KEPT_NAN = ImageWarning("had NaN values, which float32 keeps", "To replace them, give --nodata VALUE.")
KEPT_NEGATIVE = ImageWarning(
    "had white for the lowest value, as MONOCHROME1 has",
    "--dtype keeps their values. To make the lowest black, add --white-is-zero invert.",
)


@dataclass(frozen=True)
class Raster:
    width: int  # as stored
    height: int
    bands: int
    read: Callable[[], Array]  # rows, columns and bands, masked where the file says it has no data. Raises Reject.
    mode: str  # Pillow's name for the leading bands that make a picture, if any do
    scale: Scale
    orientation: int = 1
    is_negative: bool = False  # its lowest value is white
    profile: bytes = b""
    nodata: float | None = None  # the value that the file states for no data, if there is just one
    doubts_alpha: bool = False  # the format's writers call any fourth band alpha
    read_window: Callable[[Window], Array] | None = None  # where that needs less memory
    limits: tuple[float, float] | None = None  # of the values that the file could hold, if the scale is narrower
    facts: Facts = field(default_factory=dict)
    placement: Placement | None = None
    is_lossy: bool = False  # as a JPEG is, and so it is stored as one

    @property
    def upright_size(self) -> Size:
        return (self.height, self.width) if self.orientation > 4 else (self.width, self.height)

    @classmethod
    def of(cls, values: Array, mode: str = "", scale: Scale | None = None, profile: bytes = b"") -> "Raster":
        height, width, bands = values.shape
        scale = scale or whole_scale(8 * values.itemsize)
        return cls(width, height, bands, lambda: values, mode or MODES.get(bands, ""), scale, profile=profile)


class Converted(NamedTuple):
    pixels: Pixels
    is_transparent: bool = False  # the background shows through somewhere
    warnings: tuple[ImageWarning, ...] = ()


class PixelConverter:
    """For one file. Its pages and windows are judged together, since a flat tile or a dark slice is no fault."""

    def __init__(self, options: ImageOptions, pixel_count: int) -> None:
        self._options, self._pixel_count = options, pixel_count
        self._contrast: ContrastCheck | None = None
        self._warnings: set[ImageWarning] = set()
        self._opaque = self._visible = 0
        self._doubts_alpha = self._is_seen = self.is_transparent = False

    def __call__(self, raster: Raster, values: Array) -> Pixels:
        """Raises Reject."""
        options = self._options
        if options.takes_bands:
            values = _chosen_bands(values, options)
            return self._exact(raster, values) if options.dtype else self._levels(raster, values)
        if len(raster.mode) != (bands := values.shape[2]):
            raise Reject(Reason.BANDS, f"it has {bands} bands; {_band_flags(raster, values)}")
        colours = len(raster.mode.rstrip("Aa"))
        alpha = np.ma.getdata(values)[..., colours:]
        if raster.doubts_alpha and colours < bands:
            self._count_alpha(alpha, raster.scale.white)
        if not options.dtype:
            return self._flattened(raster, values)
        if raster.mode != "CMYK" and (alpha >= raster.scale.white).all():
            return self._exact(raster, values[..., :colours], options.channels)
        if raster.scale.is_plain:
            return self._flattened(raster, values)
        raise Reject(Reason.BANDS, f"its {raster.mode} values cannot be blended exactly; {_band_flags(raster, values)}")

    def _count_alpha(self, alpha: Array, opaque: float) -> None:
        self._doubts_alpha = True
        self._opaque += int(np.count_nonzero(alpha >= opaque))
        self._visible += int(np.count_nonzero(alpha))

    def of_image(self, image: Image.Image) -> Pixels:
        def strip(rows: slice) -> Image.Image:
            return image if rows == slice(0, image.height) else image.crop((0, rows.start, image.width, rows.stop))

        return self._joined(image.width, image.height, strip)

    def finish(self) -> tuple[ImageWarning, ...]:
        """Raises Reject."""
        if self._doubts_alpha and self._opaque <= _LEAST_OPAQUE * self._visible:
            raise Reject(
                Reason.BANDS,
                f"its last band is called alpha, but is opaque {'hardly anywhere' if self._opaque else 'nowhere'}, so "
                "it may be infrared; give --bands all, or name the bands, as in --bands 1,2,3",
            )
        found = self._contrast.finish(bool(self._options.value_range)) if self._contrast else ()
        if self.is_transparent and not self._is_seen:
            colour = "#{:02x}{:02x}{:02x}".format(*self._options.background)
            raise Reject(Reason.INVISIBLE, f"nothing in it stands out from {colour}; give another --background")
        return (*found, *sorted(self._warnings))

    def _gaps(self, values: Array) -> Array | None:
        """Where --nodata is to go. Raises Reject for NaN that nothing can stand for."""
        is_nan = np.isnan(np.ma.getdata(values)) if values.dtype.kind == "f" else np.False_
        if self._options.nodata is not None:
            gaps: Array = np.asarray(is_nan | np.ma.getmask(values))
            return gaps if gaps.any() else None
        if is_nan.any():
            if self._options.dtype not in ("float32", OWN):
                hint = "give --nodata VALUE to say what they become, or --dtype float32 to keep them"
                raise Reject(Reason.HAS_NAN, hint)
            self._warnings.add(_KEPT_NAN)
        return None

    def _exact(self, raster: Raster, values: Array, channels: int = 0) -> Pixels:
        options, gaps, numbers = self._options, self._gaps(values), np.ma.getdata(values)
        if raster.is_negative and options.white_is_zero == "invert":
            numbers = np.where(np.ma.getmask(values), numbers, _inverted(numbers, raster))
        elif raster.is_negative:
            self._warnings.add(KEPT_NEGATIVE)
        if gaps is not None:
            numbers = np.where(gaps, 0, numbers)
        pixels = _cast(numbers, options.dtype or "", np.ma.getmask(values))
        if gaps is not None:
            pixels[gaps] = options.nodata
        if channels in (0, pixels.shape[2]):
            return pixels
        return np.repeat(pixels, 3, axis=2) if channels == 3 else _grey(pixels)

    def _levels(self, raster: Raster, values: Array) -> Pixels:
        scale, gaps = raster.scale, self._gaps(values)
        if not scale.is_plain:
            scale = linear_scale(*asked) if (asked := self._options.value_range) else scale
            self._contrast = self._contrast or ContrastCheck(scale, self._pixel_count * values.shape[2])
            self._contrast.watch(np.ma.compressed(values))
        with np.errstate(all="ignore"):
            levels = scale.to_levels(np.ma.getdata(values))
        levels = 255 - levels if raster.is_negative else levels
        if gaps is not None:
            levels[gaps] = self._options.nodata
        return levels

    def _flattened(self, raster: Raster, values: Array) -> Pixels:
        """--value-range says nothing about alpha, which keeps the scale of its type."""
        (height, width, bands), colours = values.shape, len(raster.mode.rstrip("Aa"))
        if raster.scale.is_plain and bands == colours == self._options.channels:  # nothing for Pillow to do
            self._is_seen = True
            return np.ascontiguousarray(self._levels(raster, values))

        def strip(rows: slice) -> Image.Image:
            levels = self._levels(raster, values[rows, :, :colours])
            if colours < bands:
                levels = np.dstack([levels, raster.scale.to_levels(np.ma.getdata(values)[rows, :, colours])])
            image = Image.frombytes(raster.mode, (width, len(levels)), levels.tobytes())
            image.info["icc_profile"] = raster.profile
            return image

        return self._joined(width, height, strip)

    def _joined(self, width: int, height: int, strip: Callable[[slice], Image.Image]) -> Pixels:
        options, parts = self._options, strips(height, width)
        if len(parts) == 1:
            pixels, is_transparent = pillow.flatten(strip(parts[0]), options.channels, options.background)
        else:
            pixels, is_transparent = np.empty((height, width, options.channels), np.uint8), False
            for rows in parts:
                pixels[rows], shows_through = pillow.flatten(strip(rows), options.channels, options.background)
                is_transparent |= shows_through
        self.is_transparent |= is_transparent
        if not self._is_seen:  # a drawing may be only in the alpha, as a white icon on white is
            self._is_seen = not (
                is_transparent and all(_is_plain(each, options) for each in (pixels[::8, ::8], pixels))
            )
        return pixels


def convert_raster(raster: Raster, options: ImageOptions) -> Converted:
    """The only page of a file, as it is stored. Raises Reject."""
    converter = PixelConverter(options, raster.width * raster.height)
    return Converted(converter(raster, raster.read()), converter.is_transparent, converter.finish())


def convert_image(image: Image.Image, options: ImageOptions) -> Converted:
    """What Pillow has decoded to 8 bits. Raises Reject."""
    if options.takes_bands:
        return convert_raster(Raster.of(bands_of(image)), options)
    converter = PixelConverter(options, image.width * image.height)
    return Converted(converter.of_image(image), converter.is_transparent, converter.finish())


def bands_of(image: Image.Image) -> Array:
    """A palette's colours stand for its indices."""
    if image.mode in ("P", "PA", "1"):
        image = image.convert("L" if image.mode == "1" else "RGBA" if image.has_transparency_data else "RGB")
    return pillow.to_array(image)


def stacked(pages: Sequence[Raster]) -> Raster:
    """Pages as the bands of one. Raises Reject."""
    first, readers = pages[0], [page.read_window for page in pages if page.read_window]
    if len(pages) == 1:
        return first
    if any((page.width, page.height) != (first.width, first.height) for page in pages):
        raise Reject(Reason.PAGES, "they differ in size, and so make no bands; give --pages first or --pages each")
    return replace(
        first,
        bands=sum(page.bands for page in pages),
        read=lambda: joined_bands([page.read() for page in pages]),
        mode="",
        read_window=(lambda at: joined_bands([read(at) for read in readers])) if len(readers) == len(pages) else None,
    )


def several_pages(count: int) -> Reject:
    hint = "give --pages each for a record of each, --pages bands to stack them, or --pages first"
    return Reject(Reason.PAGES, f"it has {count:,}; {hint}")


def with_gaps(values: Array, is_gap: Array) -> Array:
    """Marks the values that are no data. `is_gap` may have one band for all."""
    if not is_gap.any():
        return values
    return np.ma.MaskedArray(values, np.broadcast_to(is_gap, values.shape))


def joined_bands(parts: Sequence[Array]) -> Array:
    """They keep their gaps."""
    joined: Array = np.ma.dstack(parts) if any(map(np.ma.isMaskedArray, parts)) else np.dstack(parts)
    return joined


def _inverted(values: Array, raster: Raster) -> Array:
    """The lowest value that the file could hold becomes the highest."""
    low, high = raster.limits or (raster.scale.black, raster.scale.white)
    values = values.astype(np.uint8) if values.dtype == bool else values
    inverted: Array = high - (values - low)
    return inverted


def _grey(pixels: Pixels) -> Pixels:
    """A pixel that is grey already keeps its exact value, which may be the one for no data."""
    luma = (pixels @ _LUMA)[..., None]
    luma = (luma if pixels.dtype.kind == "f" else luma.round()).astype(pixels.dtype)
    return np.where((pixels == pixels[..., :1]).all(axis=2, keepdims=True), pixels[..., :1], luma)


def _chosen_bands(values: Array, options: ImageOptions) -> Array:
    if not (bands := options.band_numbers):
        return values
    if max(bands) > values.shape[2]:
        raise Reject(Reason.BANDS, f"it has {values.shape[2]}, and --bands asks for band {max(bands)}")
    return values[..., [band - 1 for band in bands]]


def _band_flags(raster: Raster, values: Array) -> str:
    depth = "" if raster.scale.is_plain else f", with --dtype {_dtype_for(values)} to keep their values"
    some = "1,2,3" if values.shape[2] > 3 else "1"
    return f"give --bands all, or name some, as in --bands {some}{depth}"


def _dtype_for(values: Array) -> str:
    values = np.ma.getdata(values)
    if values.dtype.name in ("bool", "uint8"):
        return "uint8"
    return "float32" if values.dtype.kind == "f" else holding_dtype(values.dtype, values.min(), values.max())


def _cast(values: Array, dtype: str, is_gap: Array | np.bool_) -> Pixels:
    """Only float64 may lose digits. Raises Reject."""
    dtype = _dtype_for(values) if dtype == OWN else dtype
    with np.errstate(all="ignore"):
        pixels = values.astype(dtype, copy=False)
    if np.can_cast(values.dtype, dtype):
        return pixels
    if values.dtype.kind == pixels.dtype.kind == "f":
        fits = np.isfinite(pixels) | ~np.isfinite(values)
    else:
        fits = pixels == values
    if fits.all():
        return pixels
    other = _dtype_for(values)
    hint = f"give --dtype {other}" if other != dtype else "scale the values down first"
    if (fits | is_gap).all():
        hint = "that stands for no data, so give --nodata VALUE to say what it becomes"
    raise Reject(Reason.NO_FIT, f"it has the value {spelled(values[~fits][0].item())}, which {dtype} lacks; {hint}")


def _is_plain(pixels: Pixels, options: ImageOptions) -> bool:
    levels = options.background if options.channels == 3 else (float(_LUMA @ options.background),)
    return all(
        level - _UNSEEN < int(pixels[..., band].min()) and int(pixels[..., band].max()) < level + _UNSEEN
        for band, level in enumerate(levels)
    )

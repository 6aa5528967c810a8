"""Converts a decoded image of any mode or depth to 8-bit grey or RGB, and notices when that loses its contrast."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from PIL import Image

from shardwright.core.rejects import ImageWarning, Reason, Reject
from shardwright.images import pillow
from shardwright.images.image import Pixels
from shardwright.images.limits import strips
from shardwright.options.images import ImageOptions

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]

_FEW_LEVELS = 32  # an eighth of them; 12-bit values in a 16-bit file get 16
_HARDLY_ANY_LEVELS = 8
_SAMPLE_SIZE = 4096
_OUTLIERS = 0.01  # at each end: hot pixels, or a scale bar
_SET_THE_RANGE = "Give the values that are to become black and white with --value-range LOW:HIGH."
_UNSEEN = 8  # levels from the background


class Scale(NamedTuple):
    """What a file's values mean when no --value-range is given."""

    black: float
    white: float
    to_levels: Callable[[Array], Pixels]


def whole_scale(bits: int, is_signed: bool = False) -> Scale:
    """The high byte, as TensorFlow takes it."""
    if bits < 8:
        return linear_scale(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if is_signed else linear_scale(0, 2**bits - 1)
    if is_signed:
        return Scale(
            -(2 ** (bits - 1)), 2 ** (bits - 1) - 1, lambda v: (v >> (bits - 8)).astype(np.uint8) ^ np.uint8(128)
        )
    return Scale(0, 2**bits - 1, lambda values: (values >> (bits - 8)).astype(np.uint8))


def linear_scale(black: float, white: float) -> Scale:
    return Scale(black, white, lambda values: _rounded((values.astype(np.float64) - black) / (white - black)))


def _rounded(shares: Array) -> Pixels:
    """`fmax` makes NaN black."""
    levels: Pixels = np.rint(np.fmin(np.fmax(shares, 0), 1) * 255).astype(np.uint8)
    return levels


FLOAT_SCALE = Scale(0, 1, lambda values: _rounded(values.astype(np.promote_types(values.dtype, np.float32))))


class ToUint8:
    """Converts one picture of `count` values, whole or strip by strip, and watches what is lost."""

    def __init__(self, scale: Scale, value_range: tuple[float, float] | None, count: int) -> None:
        self.own_scale = scale
        self._scale = linear_scale(*value_range) if value_range else scale
        self._step = count // _SAMPLE_SIZE // 6 * 6 + 1  # so that it meets every channel
        self._outliers = int(count / self._step * _OUTLIERS)
        self._samples: list[Array] = []
        self._histogram = np.zeros(256, np.int64)
        self._low, self._high, self._gaps = np.inf, -np.inf, 0

    def __call__(self, values: Array) -> Pixels:
        self.watch(values)
        with np.errstate(all="ignore"):
            return self._scale.to_levels(values)

    def watch(self, values: Array) -> None:
        numbers = values.ravel()
        if values.dtype.kind == "f" and not (is_finite := np.isfinite(numbers)).all():
            self._gaps += int(np.isnan(numbers).sum())
            numbers = numbers[is_finite]
        with np.errstate(all="ignore"):
            if numbers.size:
                self._low, self._high = min(self._low, numbers.min().item()), max(self._high, numbers.max().item())
                self._samples.append(numbers[:: self._step].copy())
                self._histogram += np.bincount(self._scale.to_levels(self._samples[-1]), minlength=256)

    @property
    def has_contrast(self) -> bool:
        """Once this holds, no further strip can undo it."""
        return self._levels_of_most() > _FEW_LEVELS

    def _levels_of_most(self) -> int:
        below = self._histogram.cumsum()
        darkest, brightest = below.searchsorted([self._outliers + 1, below[-1] - self._outliers])
        return int(brightest - darkest) + 1

    def warnings(self) -> tuple[ImageWarning, ...]:
        """Raises Reject for floats that only the user can place."""
        if self._scale is FLOAT_SCALE and (self._low < 0 or self._high > 1):
            span = f"{_number(self._low)} to {_number(self._high)}"
            raise Reject(Reason.UNSUPPORTED, f"its values ({span}) have no set black and white; give --value-range")
        found = []
        if self._gaps:
            hint = "Fill the gaps first if black is wrong for them."
            found.append(ImageWarning("had NaN values, which became black", hint, f"{self._gaps:,} of its values"))
        if self._low < self._high and not self.has_contrast and (detail := self._loss()):
            found.append(ImageWarning("lost nearly all contrast in 8 bits", _SET_THE_RANGE, detail))
        return tuple(found)

    def _loss(self) -> str:
        """Empty if the picture was as flat to begin with."""
        sample = np.sort(np.concatenate(self._samples))
        with np.errstate(all="ignore"):
            darkest, brightest = self._scale.to_levels(np.array([self._low, self._high], sample.dtype)).tolist()
        if brightest - darkest < _FEW_LEVELS:
            is_merged = len(np.unique(sample)) > np.count_nonzero(self._histogram)
            is_lost = is_merged or darkest == brightest or brightest < _FEW_LEVELS or self._scale.black < 0
            return f"its values {self._placed(self._low, self._high)}" if is_lost else ""
        most, levels = sample[self._outliers : len(sample) - self._outliers], self._levels_of_most()
        if levels <= _HARDLY_ANY_LEVELS and len(np.unique(most)) > 4 * levels:
            return f"nearly all its values {self._placed(most[0].item(), most[-1].item())}"
        return ""

    def _placed(self, low: float, high: float) -> str:
        black, white, _ = self._scale
        if black == 0 and high <= white:
            return f"start at {_number(low)} and end at {_number(high)} of {_number(white)}"
        return f"run from {_number(low)} to {_number(high)}, on a scale from {_number(black)} to {_number(white)}"


def _number(value: float) -> str:
    return f"{int(value):,}" if value == int(value) and abs(value) < 2**65 else f"{value:.7g}"


class Uint8Image(NamedTuple):
    pixels: Pixels
    is_transparent: bool = False  # the background shows through somewhere
    warnings: tuple[ImageWarning, ...] = ()


def of_image(image: Image.Image, options: ImageOptions) -> Uint8Image:
    def strip(rows: slice) -> Image.Image:
        return image if rows == slice(0, image.height) else image.crop((0, rows.start, image.width, rows.stop))

    return finished(*_joined(image.width, image.height, strip, options), options)


def of_values(
    values: Array, mode: str, scale: Scale, options: ImageOptions, is_negative: bool = False, profile: bytes = b""
) -> Uint8Image:
    """`values` has a band for each letter of Pillow's `mode`."""
    height, width, _ = values.shape
    to_uint8 = uint8_converter(width * height, mode, scale, options)

    def strip(rows: slice) -> Image.Image:
        image = as_uint8_image(values[rows], mode, to_uint8, is_negative)
        image.info["icc_profile"] = profile
        return image

    pixels, is_transparent = _joined(width, height, strip, options)
    return finished(pixels, is_transparent, options, () if _is_plain(scale) else to_uint8.warnings())


def _is_plain(scale: Scale) -> bool:
    """Unsigned, and of at most 8 bits."""
    return scale is not FLOAT_SCALE and scale.black == 0 and scale.white <= 255


def uint8_converter(pixel_count: int, mode: str, scale: Scale, options: ImageOptions) -> ToUint8:
    return ToUint8(scale, None if _is_plain(scale) else options.value_range, pixel_count * len(mode.rstrip("Aa")))


def as_uint8_image(values: Array, mode: str, to_uint8: ToUint8, is_negative: bool = False) -> Image.Image:
    """--value-range says nothing about alpha, which keeps the scale of its type."""
    colours = len(mode.rstrip("Aa"))
    levels = to_uint8(values[..., :colours])
    if is_negative:
        levels = 255 - levels
    if colours < len(mode):
        levels = np.dstack([levels, to_uint8.own_scale.to_levels(values[..., colours])])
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


def finished(
    pixels: Pixels, is_transparent: bool, options: ImageOptions, warnings: tuple[ImageWarning, ...] = ()
) -> Uint8Image:
    """Raises Reject for a drawing that is only in the alpha, such as a white icon on white."""
    if is_transparent and all(_is_background(part, options) for part in (pixels[::8, ::8], pixels)):
        colour = "#{:02x}{:02x}{:02x}".format(*options.background)
        raise Reject(Reason.INVISIBLE, f"nothing in it stands out from {colour}; give another --background")
    return Uint8Image(pixels, is_transparent, warnings)


def _is_background(pixels: Pixels, options: ImageOptions) -> bool:
    red, green, blue = options.background
    levels = options.background if options.channels == 3 else (0.299 * red + 0.587 * green + 0.114 * blue,)
    return all(
        level - _UNSEEN < int(pixels[..., band].min()) and int(pixels[..., band].max()) < level + _UNSEEN
        for band, level in enumerate(levels)
    )

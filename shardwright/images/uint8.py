"""Scales values of any depth to 8 bits, and notices when that loses their contrast."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from shardwright.core.rejects import ImageWarning, Reason, Reject
from shardwright.images.image import Pixels

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
_FEW_LEVELS = 32  # an eighth of them
_QUARTER = 64  # the levels that 14-bit values in a 16-bit file get
_HARDLY_ANY_LEVELS = 8
_SAMPLE_SIZE = 4096
_OUTLIERS = 0.01  # at each end: hot pixels, or a scale bar


class Scale(NamedTuple):
    """What a file's values mean when no --value-range is given."""

    black: float
    white: float
    to_levels: Callable[[Array], Pixels]
    is_stated: bool = False  # by the file, and not assumed from its type

    @property
    def is_plain(self) -> bool:
        """Unsigned, and of at most 8 bits."""
        return self is not FLOAT_SCALE and not self.is_stated and self.black == 0 and self.white <= 255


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


def rescaled(values: Array, slope: float, intercept: float) -> Array:
    """The physical values for stored ones. Whole numbers stay whole where they can."""
    if (slope, intercept) == (1, 0):
        return values
    if values.dtype.kind != "f" and all(abs(each) < 2**31 and each % 1 == 0 for each in (slope, intercept)):
        return values.astype(np.int64) * int(slope) + int(intercept)
    return values.astype(np.float64) * slope + intercept


def rescaled_scale(scale: Scale, physical: Callable[[Array], Array]) -> Scale:
    """The range of the stored type, in physical values."""
    if scale is FLOAT_SCALE:
        return scale
    black, white = sorted(physical(np.array([scale.black, scale.white])).tolist())
    is_same = (black, white) == scale[:2]
    return (scale if is_same else linear_scale(black, white))._replace(is_stated=scale.is_plain)


class ContrastCheck:
    """Watches the `count` values of one file, whole or in parts, for what 8 bits lose of them."""

    def __init__(self, scale: Scale, count: int) -> None:
        self._scale = scale
        self._step = count // _SAMPLE_SIZE // 6 * 6 + 1  # so that it meets every channel
        self._samples: list[Array] = []
        self._low, self._high = np.inf, -np.inf

    def watch(self, values: Array) -> None:
        numbers = values.ravel()
        if values.dtype.kind == "f" and not (is_finite := np.isfinite(numbers)).all():
            numbers = numbers[is_finite]
        if numbers.size:
            self._low, self._high = min(self._low, numbers.min().item()), max(self._high, numbers.max().item())
            self._samples.append(numbers[:: self._step].copy())

    def finish(self, is_asked_for: bool) -> tuple[ImageWarning, ...]:
        """Raises Reject, unless the scale `is_asked_for` by --value-range."""
        is_unplaced = self._scale is FLOAT_SCALE and (self._low < 0 or self._high > 1)
        if not (detail := f"its values {self._placed(self._low, self._high)}" if is_unplaced else self._loss()):
            return ()
        if is_asked_for:
            return (ImageWarning("used little of --value-range", "Check that the range is right.", detail),)
        dtype = holding_dtype(self._samples[0].dtype, self._low, self._high)
        raise Reject(
            Reason.TOO_DEEP,
            f"{detail}; give --dtype {dtype} to keep them, or --value-range=LOW:HIGH to say what is black and white",
        )

    def _loss(self) -> str:
        """Empty if the picture keeps its contrast, or was as flat to begin with."""
        if not self._low < self._high:
            return ""
        sample = np.sort(np.concatenate(self._samples))
        inner = sample[(sample != self._scale.black) & (sample != self._scale.white)]  # those often fill a border
        inner = inner if len(inner) else sample
        most = inner[(outliers := int(len(inner) * _OUTLIERS)) : len(inner) - outliers]
        with np.errstate(all="ignore"):
            darkest, brightest = self._scale.to_levels(np.array([self._low, self._high], sample.dtype)).tolist()
            levels, of_most = self._scale.to_levels(sample), self._scale.to_levels(most)
        if self._scale.is_stated:  # its author chose the contrast, unless nothing at all is left
            return f"its values {self._placed(self._low, self._high)}" if darkest == brightest else ""
        is_merged = len(np.unique(sample)) > len(np.unique(levels))
        is_flattened = is_merged or darkest == brightest or brightest < _FEW_LEVELS or self._scale.black < 0
        if (brightest - darkest < _FEW_LEVELS and is_flattened) or (is_merged and self._has_spare_bits(sample)):
            return f"its values {self._placed(self._low, self._high)}"
        is_narrow = int(of_most[-1]) - int(of_most[0]) < _HARDLY_ANY_LEVELS or self._has_spare_bits(most)
        if is_narrow and len(np.unique(most)) > 2 * len(np.unique(of_most)):
            return f"nearly all its values {self._placed(most[0].item(), most[-1].item())}"
        return ""

    def _has_spare_bits(self, ordered: Array) -> bool:
        """Whether two bits of the type are unused, as with a 14-bit sensor."""
        black, white, *_ = self._scale
        reach = (white - black + 1) * _QUARTER / 256
        return ordered.dtype.kind in "iu" and white > 255 and ordered[-1].item() - min(0, ordered[0].item()) < reach

    def _placed(self, low: float, high: float) -> str:
        black, white, *_ = self._scale
        if black == 0 and low >= 0 and high <= white:
            return f"start at {spelled(low)} and end at {spelled(high)} of {spelled(white)}"
        return f"run from {spelled(low)} to {spelled(high)}, on a scale from {spelled(black)} to {spelled(white)}"


def holding_dtype(dtype: np.dtype[Any], low: float, high: float) -> str:
    """The --dtype for values of this type and range."""
    if dtype.kind != "f":
        for name in ("int16", "uint16") if dtype.kind == "i" else ("uint16",):
            if np.iinfo(name).min <= low and high <= np.iinfo(name).max:
                return name
    return "float32"


def spelled(value: float) -> str:
    return f"{int(value):,}" if abs(value) < 2**65 and value == int(value) else f"{value:.7g}"

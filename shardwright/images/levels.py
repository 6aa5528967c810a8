"""16-bit, signed and float values to the 256 levels of a record, and whether the picture survives that."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from shardwright.model.picture import Pixels
from shardwright.model.rejects import Concern, Reason, Reject

Values: TypeAlias = np.ndarray[Any, np.dtype[Any]]

_FEW_LEVELS = 32  # an eighth of them; 12-bit values in a 16-bit file get 16
_HARDLY_ANY_LEVELS = 8
_SAMPLE_SIZE = 4096
_OUTLIERS = 0.01  # at each end: hot pixels, or a scale bar
_SET_THE_RANGE = "Give the values that are to become black and white with --value-range LOW:HIGH."


class Scale(NamedTuple):
    """What a file's values mean when no --value-range is given."""

    black: float
    white: float
    to_levels: Callable[[Values], Pixels]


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


def _rounded(shares: Values) -> Pixels:
    """`fmax` makes NaN black."""
    levels: Pixels = np.rint(np.fmin(np.fmax(shares, 0), 1) * 255).astype(np.uint8)
    return levels


FLOAT_SCALE = Scale(0, 1, lambda values: _rounded(values.astype(np.promote_types(values.dtype, np.float32))))


class Leveller:
    """Converts one picture of `count` values, whole or strip by strip, and watches what is lost."""

    def __init__(self, scale: Scale, value_range: tuple[float, float] | None, count: int) -> None:
        self.own_scale = scale
        self._scale = linear_scale(*value_range) if value_range else scale
        self._step = count // _SAMPLE_SIZE // 6 * 6 + 1  # so that it meets every channel
        self._outliers = int(count / self._step * _OUTLIERS)
        self._samples: list[Values] = []
        self._histogram = np.zeros(256, np.int64)
        self._low, self._high, self._gaps = np.inf, -np.inf, 0

    def __call__(self, values: Values) -> Pixels:
        self.watch(values)
        with np.errstate(all="ignore"):
            return self._scale.to_levels(values)

    def watch(self, values: Values) -> None:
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

    def concerns(self) -> tuple[Concern, ...]:
        """Raises Reject for floats that only the user can place."""
        if self._scale is FLOAT_SCALE and (self._low < 0 or self._high > 1):
            span = f"{_number(self._low)} to {_number(self._high)}"
            raise Reject(Reason.UNSUPPORTED, f"its values ({span}) have no set black and white; give --value-range")
        found = []
        if self._gaps:
            way_out = "Fill the gaps first if black is wrong for them."
            found.append(Concern("had NaN values, which became black", way_out, f"{self._gaps:,} of its values"))
        if self._low < self._high and not self.has_contrast and (detail := self._loss()):
            found.append(Concern("lost nearly all contrast in 8 bits", _SET_THE_RANGE, detail))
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

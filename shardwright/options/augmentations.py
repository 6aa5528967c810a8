"""--augment: the names, and the amounts that each takes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

Range = tuple[float, float]


def _exactly(value: float) -> Range:
    return value, value


def _either_way(value: float) -> Range:
    return -abs(value), abs(value)


def _around_one(value: float) -> Range:
    return 1 - value, 1 + value


def _up_to(value: float) -> Range:
    return 0, value


class Amounts(NamedTuple):
    default: float
    span_of: Callable[[float], Range]  # what one number stands for
    limits: Range


AMOUNTS = {
    "flip": Amounts(0.5, _exactly, (0, 1)),
    "vflip": Amounts(0.5, _exactly, (0, 1)),
    "rotate": Amounts(15, _either_way, (-360, 360)),
    "zoom": Amounts(0.2, _around_one, (0.01, 10)),
    "shift": Amounts(0.1, _either_way, (-1, 1)),
    "shear": Amounts(10, _either_way, (-80, 80)),
    "crop": Amounts(0.5, lambda least: (least, 1), (0.001, 1)),
    "brightness": Amounts(0.2, _around_one, (0, 10)),
    "contrast": Amounts(0.2, _around_one, (0, 10)),
    "saturation": Amounts(0.2, _around_one, (0, 10)),
    "hue": Amounts(0.05, _either_way, (-0.5, 0.5)),
    "blur": Amounts(1.5, _up_to, (0, 50)),
    "noise": Amounts(10, _up_to, (0, 255)),
    "erase": Amounts(0.2, lambda most: (most / 10, most), (0, 1)),
}


@dataclass(frozen=True)
class Augmentation:
    name: str
    span: Range = (0, 0)
    function: Callable[[Any, Any], Any] | None = None  # a user's own, of (pixels, rng)

    def __str__(self) -> str:
        return f"{self.name}()" if self.function else f"{self.name}={self.span[0]:.12g}:{self.span[1]:.12g}"


def parse_augmentations(value: Any) -> tuple[Augmentation, ...]:
    found: list[Augmentation] = []
    for item in value if isinstance(value, list | tuple) else [value]:
        if isinstance(item, str):
            found += map(_parse, item.split(","))
        elif isinstance(item, Augmentation):
            found.append(item)
        elif callable(item):
            found.append(Augmentation(getattr(item, "__name__", type(item).__name__), function=item))
        else:
            raise ValueError("expected names such as flip,rotate=15, or functions of (pixels, rng)")
    return tuple(found)


def _parse(text: str) -> Augmentation:
    name, has_amount, amount = (piece.strip() for piece in text.lower().partition("="))
    if name not in AMOUNTS:
        raise ValueError(f"there is no augmentation {name!r}; choose from {', '.join(AMOUNTS)}")
    amounts = AMOUNTS[name]
    try:
        numbers = [float(number) for number in amount.split(":")] if has_amount else [amounts.default]
        low, high = amounts.span_of(numbers[0]) if len(numbers) == 1 else numbers
    except ValueError:
        raise ValueError(f"{name} takes one number or LOW:HIGH, as in {name}={amounts.default}") from None
    if not amounts.limits[0] <= low <= high <= amounts.limits[1]:
        allowed = "{:g} to {:g}".format(*amounts.limits)
        raise ValueError(f"{name} would run from {low:g} to {high:g}, but must rise and stay within {allowed}")
    return Augmentation(name, (low, high))

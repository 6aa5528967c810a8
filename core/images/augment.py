"""Reads a list of augmentations, and applies it with each record's own randomness."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from shardwright.errors import ShardwrightError
from shardwright.hashing import hash64
from shardwright.images.effects import EFFECTS, Span, warp
from shardwright.images.picture import Picture, Pixels

_IDENTITY = np.eye(3)


@dataclass(frozen=True)
class Augmentation:
    name: str
    span: Span = (0, 0)
    function: Callable[[Pixels, np.random.Generator], Pixels] | None = None  # a user's own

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
    if name not in EFFECTS:
        raise ValueError(f"there is no augmentation {name!r}; choose from {', '.join(EFFECTS)}")
    effect = EFFECTS[name]
    try:
        numbers = [float(number) for number in amount.split(":")] if has_amount else [effect.default]
        low, high = effect.span_of(numbers[0]) if len(numbers) == 1 else numbers
    except ValueError:
        raise ValueError(f"{name} takes one number or LOW:HIGH, as in {name}={effect.default}") from None
    if not effect.limits[0] <= low <= high <= effect.limits[1]:
        allowed = "{:g} to {:g}".format(*effect.limits)
        raise ValueError(f"{name} would run from {low:g} to {high:g}, but must rise and stay within {allowed}")
    return Augmentation(name, (low, high))


def augment_picture(picture: Picture, augmentations: Sequence[Augmentation], seed: int) -> Picture:
    """All geometry comes first, in one resampling; the rest follows in the order given."""
    if not picture.copy:
        return picture
    # Each has a generator of its own, so that adding one leaves the others' draws as they were.
    seen: Counter[str] = Counter()
    matrix, later = _IDENTITY, []
    for step in augmentations:
        seen[step.name] += 1
        purpose = f"{step.name} {seen[step.name]} of copy {picture.copy}"
        rng = np.random.default_rng(hash64(seed, purpose, picture.filename or picture.path))
        if not step.function and EFFECTS[step.name].is_geometric:
            matrix = matrix @ EFFECTS[step.name].apply(step.span, picture.width, picture.height, rng)
        else:
            later.append((step, rng))
    pixels = picture.decoded()
    if not np.array_equal(matrix, _IDENTITY):
        pixels = warp(pixels, matrix)
    for step, rng in later:
        if step.function:
            pixels = _call(step.function, step.name, pixels, rng, picture.path)
        else:
            pixels = EFFECTS[step.name].apply(step.span, pixels, rng)
    return picture if pixels is picture.pixels else picture.with_pixels(pixels, "augmented")


def _call(function: Callable[..., Any], name: str, pixels: Pixels, rng: np.random.Generator, path: str) -> Pixels:
    try:
        result = np.asarray(function(pixels.copy(), rng))
    except Exception as error:
        raise ShardwrightError(f"The augmentation {name} failed on {path}: {error!r}. Fix that function.") from error
    result = result[..., None] if result.ndim == 2 else result
    if result.dtype != np.uint8 or result.shape[2:] != pixels.shape[2:] or not result.size:
        raise ShardwrightError(
            f"The augmentation {name} returned {result.dtype} of shape {result.shape} for {path}. "
            f"Return a uint8 array of shape (height, width, {pixels.shape[2]})."
        )
    return result

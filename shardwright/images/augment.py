"""Applies augmentations with each record's own randomness."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from shardwright.images.borrowed import one_opencv_thread
from shardwright.images.effects import MOVES, REPAINTS, warp
from shardwright.images.memory import out_of_memory
from shardwright.model.errors import ShardwrightError
from shardwright.model.geometry import Geometry, Matrix
from shardwright.model.hashing import hash64
from shardwright.model.options.augmentations import Augmentation
from shardwright.model.picture import Picture, Pixels

_IDENTITY = np.eye(3)


def _draw(
    picture: Picture, augmentations: Sequence[Augmentation], seed: int
) -> tuple[Matrix, list[tuple[Augmentation, np.random.Generator]]]:
    """All the moves as one matrix, in the form that `warp` takes, and the other steps with their generators."""
    # Each has a generator of its own, so that adding one leaves the others' draws as they were.
    seen: Counter[str] = Counter()
    matrix, later = _IDENTITY, []
    for step in augmentations:
        seen[step.name] += 1
        purpose = f"{step.name} {seen[step.name]} of copy {picture.copy}"
        rng = np.random.default_rng(hash64(seed, purpose, picture.filename or picture.path))
        if not step.function and step.name in MOVES:
            matrix = matrix @ MOVES[step.name](step.span, picture.width, picture.height, rng)
        else:
            later.append((step, rng))
    return matrix, later


def augment_geometry(picture: Picture, augmentations: Sequence[Augmentation], seed: int) -> Geometry:
    """How `augment_picture` moves this picture. It needs no pixels, and cannot know what a user's function does."""
    size = picture.width, picture.height
    if not picture.copy:
        return Geometry.identity(size)
    matrix = np.linalg.inv(_draw(picture, augmentations, seed)[0])
    centre = np.array(size) / 2
    matrix[:2, 2] += centre - matrix[:2, :2] @ centre
    return Geometry.of(matrix, size, size)


def augment_picture(
    picture: Picture, augmentations: Sequence[Augmentation], seed: int, *, fills: bool = False
) -> Picture:
    """All geometry comes first, in one resampling; the rest follows in the order given.

    With `fills`, uncovered corners are black. Repeating the edge there would smear objects outside their boxes.
    """
    if not picture.copy:
        return picture
    matrix, later = _draw(picture, augmentations, seed)
    pixels = picture.decoded()
    try:
        with one_opencv_thread():
            if not np.array_equal(matrix, _IDENTITY):
                pixels = warp(pixels, matrix, fills)
            for step, rng in later:
                if step.function:
                    pixels = _call(step.function, step.name, pixels, rng, picture.path)
                else:
                    pixels = REPAINTS[step.name](step.span, pixels, rng)
    except MemoryError:
        raise out_of_memory(picture, "augmenting") from None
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

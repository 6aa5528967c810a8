"""Applies augmentations with each record's own randomness."""

import copy
import traceback
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from shardwright.core.errors import ShardwrightError
from shardwright.core.geometry import Geometry, Matrix, Size
from shardwright.core.hashing import hash64
from shardwright.images.effects import COLOUR_EFFECTS, GEOMETRIC_EFFECTS, warp
from shardwright.images.image import Image, Pixels
from shardwright.images.library_settings import one_opencv_thread
from shardwright.images.limits import out_of_memory
from shardwright.images.resampling import resampled
from shardwright.options.augmentations import Augmentation
from shardwright.options.functions import UserFunction

_IDENTITY = np.eye(3)


class Draw(NamedTuple):
    """What decides one record's augmentation."""

    steps: Sequence[Augmentation]
    seed: int
    name: str
    copy: int  # 0 draws nothing


def _draw(draw: Draw, size: Size) -> tuple[Matrix, list[tuple[Augmentation, np.random.Generator]]]:
    """All the moves as one matrix, in the form that `warp` takes, and the other steps with their generators."""
    # Each has a generator of its own, so that adding one leaves the others' draws as they were.
    seen: Counter[str] = Counter()
    matrix, later = _IDENTITY, []
    for step in draw.steps:
        seen[step.name] += 1
        purpose = f"{step.name} {seen[step.name]} of copy {draw.copy}"
        rng = np.random.default_rng(hash64(draw.seed, purpose, draw.name))
        if not step.function and step.name in GEOMETRIC_EFFECTS:
            matrix = matrix @ GEOMETRIC_EFFECTS[step.name](step.span, *size, rng)
        else:
            later.append((step, rng))
    return matrix, later


def augment_geometry(size: Size, draw: Draw) -> Geometry:
    """How `augment_image` moves this picture. It needs no pixels, and cannot know what a user's function does."""
    if not draw.copy:
        return Geometry.identity(size)
    matrix = np.linalg.inv(_draw(draw, size)[0])
    centre = np.array(size) / 2
    matrix[:2, 2] += centre - matrix[:2, :2] @ centre
    return Geometry.of(matrix, size, size)


def augment_image(image: Image, draw: Draw, *, fills: bool = False, blends: bool = True) -> Image:
    """All geometry comes first, in one resampling; the rest follows in the order given.

    With `fills`, uncovered corners are black. Repeating the edge there would smear objects outside their boxes.
    """
    if not draw.copy:
        return image
    matrix, later = _draw(draw, image.size)
    pixels = image.decoded()
    try:
        with one_opencv_thread():
            if not np.array_equal(matrix, _IDENTITY):
                pixels = resampled(pixels, lambda each, blend: warp(each, matrix, fills, blend), blends, image.nodata)
            for step, rng in later:
                if step.function:
                    pixels = _augmented(step.function, step.name, pixels, rng, image.path)
                elif step.name == "blur":
                    pixels = _blurred(pixels, step, rng, image.nodata)
                else:
                    pixels = COLOUR_EFFECTS[step.name](step.span, pixels, rng)
    except MemoryError:
        raise out_of_memory(image.path, "augmenting") from None
    return image if pixels is image.pixels else image.with_pixels(pixels, "augmented")


def _blurred(pixels: Pixels, step: Augmentation, rng: np.random.Generator, nodata: Sequence[float]) -> Pixels:
    """Pixels near a gap stay as they are."""

    def blur(values: Pixels, blends: bool) -> Pixels:
        return COLOUR_EFFECTS[step.name](step.span, values, copy.deepcopy(rng)) if blends else values

    return resampled(pixels, blur, True, nodata)


def _augmented(function: Callable[..., Any], name: str, pixels: Pixels, rng: np.random.Generator, path: str) -> Pixels:
    what = f"The augmentation {name}"
    return _checked(_call(function, what, path, pixels.copy(), rng), what, pixels, path)


def preprocess_image(image: Image, step: UserFunction) -> Image | None:
    """None if the function leaves the image out."""
    what, pixels = f"The function {step}", image.decoded()
    if (result := _call(step.function, what, image.path, pixels.copy())) is None:
        return None
    return image.with_pixels(_checked(result, what, pixels, image.path), "--preprocess")


def _call(function: Callable[..., Any], what: str, path: str, *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except Exception as error:
        own = error.__traceback__.tb_next if error.__traceback__ else None
        frames = "".join(traceback.format_tb(own)).rstrip()
        where = f"\nIts traceback:\n{frames}" if frames else ""
        raise ShardwrightError(f"{what} failed on {path}: {error!r}. Fix that function.{where}") from error


def _checked(returned: Any, what: str, pixels: Pixels, path: str) -> Pixels:
    result = np.asarray(returned)
    result = result[..., None] if result.ndim == 2 else result
    if result.dtype != pixels.dtype or result.shape[2:] != pixels.shape[2:] or not result.size:
        raise ShardwrightError(
            f"{what} returned {result.dtype} of shape {result.shape} for {path}. "
            f"Return a {pixels.dtype} array of shape (height, width, {pixels.shape[2]})."
        )
    return result

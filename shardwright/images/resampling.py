"""Resampling that invents no value: a map of labels is never blended, and neither is a gap in the data."""

from collections.abc import Callable, Sequence

import numpy as np
from msgspec.structs import replace

from shardwright.core.geometry import Geometry, Size
from shardwright.images.facts import has_spacing, moved_facts
from shardwright.images.image import Image, Pixels
from shardwright.images.limits import out_of_memory
from shardwright.images.resize import fit_array, fit_geometry, follow_fit, resize_image

Move = Callable[[Pixels, bool], Pixels]  # it blends if told to, and else takes the nearest pixel
_FEW_VALUES, _MOST_LABELS = 16, 1024
_JUDGED_PIXELS = 250_000


def gaps_in(pixels: Pixels, nodata: Sequence[float]) -> Pixels | None:
    """Where a value is one of `nodata`, or is not finite. None if that is nowhere."""
    is_float = pixels.dtype.kind == "f"
    if not (nodata or is_float):
        return None
    gaps = ~np.isfinite(pixels) if is_float else np.zeros(pixels.shape, bool)
    with np.errstate(over="ignore"):
        for value in nodata:
            gaps |= pixels == value
    return gaps if gaps.any() else None


def resampled(pixels: Pixels, move: Move, blends: bool, nodata: Sequence[float]) -> Pixels:
    """Wherever a blend would touch a gap, the nearest pixel is taken."""
    if not blends or (gaps := gaps_in(pixels, nodata)) is None:
        return move(pixels, blends)
    touches_a_gap = move(gaps.astype(np.float32), True) > 0
    return np.where(touches_a_gap, move(pixels, False), move(np.where(gaps, 0, pixels), True))


def fitted(pixels: Pixels, target: Size, fit: str, nodata: Sequence[float]) -> Pixels:
    def move(values: Pixels, blends: bool) -> Pixels:
        if blends:
            return fit_array(values, target, fit)
        return follow_fit(values, fit_geometry((values.shape[1], values.shape[0]), target, fit), blends=False)

    return resampled(pixels, move, True, nodata)


def followed(pixels: Pixels, geometry: Geometry, blends: bool, nodata: Sequence[float]) -> Pixels:
    """`geometry` is the fit of the image that these pixels are paired with."""
    return resampled(pixels, lambda values, smoothly: follow_fit(values, geometry, smoothly), blends, nodata)


def fitted_image(image: Image, target: Size, fit: str) -> Image:
    if has_spacing(image.facts):
        image = replace(image, facts=moved_facts(image.facts, fit_geometry(image.size, target, fit)))
    try:
        if image.pixels is None or image.reduction > 1 or gaps_in(image.pixels, image.nodata) is None:
            return resize_image(image, target, fit)
        if fit_geometry(image.size, target, fit).is_identity:
            return image
        return image.with_pixels(fitted(image.pixels, target, fit, image.nodata), "resized")
    except MemoryError:
        raise out_of_memory(image.path, "resizing") from None


def followed_image(image: Image, geometry: Geometry) -> Image:
    if geometry.is_identity:
        return image
    try:
        return image.with_pixels(followed(image.decoded(), geometry, image.blends, image.nodata), "resized")
    except MemoryError:
        raise out_of_memory(image.path, "resizing") from None


def is_label_map(pixels: Pixels) -> bool | None:
    """Whether 8-bit pixels have few values, or flat regions with hard edges. None if they are all alike."""
    height, width, bands = pixels.shape
    rows = pixels[:: max(1, height * width // _JUDGED_PIXELS), :, :4].astype(np.int64)
    colours = rows @ 256 ** np.arange(min(bands, 4))
    distinct = len(np.unique(colours))
    if distinct == 1:
        return None
    if distinct > min(_MOST_LABELS, colours.size // 4):
        return False
    if distinct <= _FEW_VALUES:
        return True
    steps = np.abs(np.diff(rows, axis=1)).max(axis=2)
    # A gradient goes by one level at a time, and a soft edge takes several steps in a row.
    is_hard_edge = (steps[:, 1:-1] > 1) & (steps[:, :-2] == 0) & (steps[:, 2:] == 0)
    return bool(2 * np.count_nonzero(is_hard_edge) > np.count_nonzero(steps[:, 1:-1]))

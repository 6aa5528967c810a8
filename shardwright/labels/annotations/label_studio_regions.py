"""One of Label Studio's regions as a shape. Its numbers are in percent of the upright picture."""

import functools
import math
from itertools import cycle
from typing import Any

import numpy as np

from shardwright.core.geometry import Size
from shardwright.features.shapes import UNNAMED, Shape
from shardwright.images.image import Pixels
from shardwright.labels.annotations.points import loose_points
from shardwright.labels.annotations.shapes import (
    MOST_MASK_PIXELS,
    from_centre,
    from_pixels,
    made,
    not_taken,
    numbers,
    outlined,
    oval,
    rectangle,
    unreadable,
)

Region = dict[str, Any]


def is_drawn(region: Region) -> bool:
    """Others, such as choices, are about the whole image."""
    return bool(region.keys() & {"x", "points", "rle"})


def labels_of(region: Region) -> dict[str, list[Any]]:
    return {key: names for key, names in region.items() if key.endswith("labels") and isinstance(names, list)}


def choices_of(region: Region) -> list[Any]:
    """A taxonomy gives the path to each choice."""
    return [*region.get("choices", ()), *(path[-1] for path in region.get("taxonomy", ()))]


def shape_of(region: Region, size: Size | None, place: int) -> Shape:
    if not is_drawn(region):
        return not_taken("", place, str(region.get("type")))
    if lists := labels_of(region):
        names = {str(name) for each in lists.values() for name in each}
    elif len(choices := choices_of(region)) == 1:
        names = {str(choices[0])}
    else:
        names = {UNNAMED}
    if len(names) > 1:
        return unreadable(place, "it has several classes")
    return made(min(names, default=None), place, functools.partial(_shape, region, size))


def _shape(region: Region, size: Size | None, name: str, place: int) -> Shape:
    if not size:
        raise KeyError("original_width")

    def read(*keys: str) -> list[float]:
        return [share * side / 100 for share, side in zip(numbers(region[key] for key in keys), cycle(size))]

    (degrees,) = numbers([region.get("rotation") or 0])
    if "rle" in region:
        return from_pixels(name, place, _brushed(bytes(region["rle"]), size), (0, 0), size)
    if "points" in region:
        return outlined(name, place, np.array([numbers(point) for point in region["points"]]) * size / 100)
    if "radiusX" in region:
        x, y, across, down = read("x", "y", "radiusX", "radiusY")
        return oval(name, place, from_centre(x, y, 2 * across, 2 * down), degrees)
    if "height" not in region:
        return loose_points(name, place, read("x", "y"))
    # It is turned about its first corner.
    x, y, width, height = read("x", "y", "width", "height")
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    centre = x + (width * cos - height * sin) / 2, y + (width * sin + height * cos) / 2
    return rectangle(name, place, from_centre(*centre, abs(width), abs(height)), degrees % 360)


def _brushed(data: bytes, size: Size) -> Pixels:
    """RGBA values, packed as bits: after a header, runs of one value and runs of values that are spelled out."""
    bits, position = f"{int.from_bytes(data):0{8 * len(data)}b}", 0

    def take(count: int) -> int:
        nonlocal position
        if (position := position + count) > len(bits):
            raise ValueError("its brush strokes are cut short")
        return int(bits[position - count : position], 2)

    total, value_bits, length_bits = take(32), take(5) + 1, [take(4) + 1 for _ in range(4)]
    if total != 4 * math.prod(size) or total > 4 * MOST_MASK_PIXELS:
        raise ValueError("its brush strokes do not fill {}x{}".format(*size))
    values = bytearray()
    while len(values) < total:
        is_repeated, length = take(1), take(length_bits[take(2)]) + 1
        values += bytes([take(value_bits)]) * length if is_repeated else bytes(take(value_bits) for _ in range(length))
    alpha = np.frombuffer(values, np.uint8, total)[3::4].reshape(size[::-1])
    mask: Pixels = (alpha > alpha.max() // 2).astype(np.uint8)
    return mask

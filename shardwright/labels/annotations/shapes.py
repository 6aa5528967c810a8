"""Shapes from the numbers in a file. A fault spoils one shape, and never its image."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from msgspec.structs import astuple, replace
from numpy.typing import ArrayLike
from PIL import Image

from shardwright.core.errors import ShardwrightError
from shardwright.core.geometry import Points, Size
from shardwright.core.names import class_name
from shardwright.core.rejects import Reason
from shardwright.features.mask_files import runs_of
from shardwright.features.shapes import (
    Box,
    OrientedBox,
    Shape,
    box_around,
    corners_of,
    from_runs,
    pack_polygon,
)
from shardwright.images.image import Pixels

OBJECT_TARGETS = ("boxes", "oriented-boxes", "instances", "segmentation")
_OVAL_CORNERS = 72
MOST_MASK_PIXELS = 2**29


def made(name: object, place: int, make: Callable[[str, int], Shape]) -> Shape:
    """`make(name, place)` may raise whatever a malformed value makes it raise."""
    if name is None or not (known := class_name(str(name))):
        return unreadable(place, "it has no class")
    try:
        return make(known, place)
    except ShardwrightError:
        raise
    except (ValueError, TypeError, KeyError, IndexError, OverflowError, AttributeError) as error:
        return unreadable(place, f"it lacks {error}" if isinstance(error, KeyError) else str(error))


def unreadable(place: int, detail: str) -> Shape:
    return Shape("", place, fault=(Reason.BAD_ANNOTATION, detail[:200]))


def not_taken(name: str, place: int, kind: str) -> Shape:
    return Shape(name, place, fault=(Reason.OTHER_SHAPE, kind[:40]))


def numbers(values: Iterable[Any]) -> list[float]:
    """Raises ValueError. Tools in some locales write a decimal comma."""
    try:
        found = [float(value.replace(",", ".") if isinstance(value, str) else value) for value in values]
    except TypeError:
        raise ValueError("a coordinate is missing") from None
    if not math.isfinite(sum(found)):
        raise ValueError("a coordinate is not a finite number")
    return found


def from_corner(left: float, top: float, width: float, height: float) -> Box:
    return left, top, left + width, top + height


def from_centre(x: float, y: float, width: float, height: float) -> Box:
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def from_edges(left: float, top: float, right: float, bottom: float) -> Box:
    return left, top, right, bottom


def outlined(name: str, place: int, coordinates: ArrayLike, is_relative: bool = False) -> Shape:
    packed = pack_polygon(coordinates, is_relative)
    shape = Shape(name, place, box_around(coordinates), (packed,))
    return (
        shape
        if np.size(coordinates) >= 6
        else replace(shape, fault=(Reason.NO_AREA, "a polygon of under three points"))
    )


def rectangle(name: str, place: int, box: Box, degrees: float = 0) -> Shape:
    """The turn is clockwise, about the centre."""
    return oriented(_turned(name, place, np.array(corners_of(box)), degrees)) if degrees else Shape(name, place, box)


def oriented(quadrilateral: Shape) -> Shape:
    return OrientedBox(*astuple(quadrilateral))


def oval(name: str, place: int, box: Box, degrees: float = 0) -> Shape:
    angles = np.arange(_OVAL_CORNERS) * 2 * math.pi / _OVAL_CORNERS
    low, high = np.array(box[:2]), np.array(box[2:])
    return _turned(name, place, (low + high) / 2 + np.c_[np.cos(angles), np.sin(angles)] * (high - low) / 2, degrees)


def _turned(name: str, place: int, points: Points, degrees: float) -> Shape:
    if degrees:
        cos, sin, centre = math.cos(math.radians(degrees)), math.sin(math.radians(degrees)), points.mean(axis=0)
        points = (points - centre) @ np.array([[cos, sin], [-sin, cos]]) + centre
    return outlined(name, place, points)


def from_pixels(name: str, place: int, patch: Pixels, corner: tuple[int, int], size: Size | None) -> Shape:
    """A mask that covers only a part of the picture."""
    if not size or math.prod(size) > MOST_MASK_PIXELS:
        raise ValueError("it is a mask, and the image's size is not stated or too large")
    whole = Image.new("L", size)
    whole.paste(Image.fromarray((patch > 0).astype(np.uint8)), corner)
    return from_runs(name, place, runs_of(np.asarray(whole)))


def size_from(width: object, height: object) -> Size | None:
    """Many tools write 0 for a size that they do not know."""
    try:
        across, down = map(round, numbers((width, height)))
    except ValueError:
        return None
    return (across, down) if min(across, down) > 0 else None


def box_of_points(points: Sequence[float]) -> Box:
    marked = np.reshape(points, (-1, 3))
    return box_around(marked[marked[:, 2] > 0, :2]) if marked[:, 2].any() else (0, 0, 0, 0)


def joined_pieces(grouped: Iterable[tuple[object, Shape]]) -> tuple[Shape, ...]:
    """The outlines of one object, such as a car behind a post, share a class and a group's number."""
    shapes: dict[object, Shape] = {}
    for number, (group, shape) in enumerate(grouped):
        is_piece = isinstance(group, int) and type(shape) is Shape and shape.polygons and not shape.fault
        key = (shape.name, group) if is_piece else number
        if first := shapes.get(key):
            shape = replace(first, box=box_around([first.box, shape.box]), polygons=first.polygons + shape.polygons)
        shapes[key] = shape
    return tuple(shapes.values())

"""One annotated object, as its file gives it, and the pixels that it covers."""

import functools
import re
from collections.abc import Iterable, Sequence
from itertools import product
from typing import TypeAlias

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike

from shardwright.core.geometry import Geometry, Points, Size
from shardwright.core.rejects import Reason
from shardwright.images.image import Pixels
from shardwright.images.library_settings import no_warnings
from shardwright.images.masks import move_mask

Box: TypeAlias = tuple[float, float, float, float]  # left, top, right, bottom
IGNORE_REGION, BACKGROUND_REGION = "__ignore__", "_background_"  # as LabelMe names them
UNNAMED = "object"  # the class of objects that are given none
_SIDES = ((r"left", "right"), (r"^l(?=[_ -])|(?<=[_ -])l$", "r"))
_STEPS = {False: 1e4, True: 1e8}  # of a packed coordinate, in pixels or in shares. Decimals come back exactly.


class Skeleton(Struct, frozen=True, gc=False):
    names: tuple[str, ...]
    mirrored: tuple[int, ...]  # which point each becomes in a mirror; empty if that is not known

    @property
    def is_partial(self) -> bool:
        return False


class MarkedPoints(Skeleton, frozen=True, gc=False):
    """Only those of one object, where no file lists the points of its class."""

    @property
    def is_partial(self) -> bool:
        return True


class Runs(Struct, frozen=True, gc=False):
    """A mask as COCO has it: the lengths of runs of 0 and 1, column by column."""

    size: Size
    lengths: bytes  # uint32

    @classmethod
    def between(cls, starts: ArrayLike, ends: ArrayLike, size: Size) -> "Runs":
        """From where each run of 1 starts and ends, in order."""
        edges = np.r_[0, np.c_[starts, ends].ravel(), size[0] * size[1]]
        return cls(size, np.diff(edges).astype("<u4").tobytes())

    def box(self) -> Box:
        """Without drawing it."""
        edges, height = np.cumsum(np.frombuffer(self.lengths, "<u4"), dtype=np.int64), self.size[1]
        starts, ends = edges[: len(edges) // 2 * 2].reshape(-1, 2).T
        if not (is_filled := ends > starts).any():
            return 0, 0, 0, 0
        (lefts, tops), (rights, bottoms) = divmod(starts[is_filled], height), divmod(ends[is_filled] - 1, height)
        top, bottom = (0, height - 1) if (lefts != rights).any() else (tops.min(), bottoms.max())
        return int(lefts[0]), int(top), int(rights[-1]) + 1, int(bottom) + 1

    def pixels(self) -> Pixels:
        lengths = np.frombuffer(self.lengths, "<u4")
        return np.repeat((np.arange(len(lengths)) % 2).astype(np.uint8), lengths).reshape(self.size).T


class Shape(Struct, frozen=True, gc=False):
    name: str  # of its class
    place: int  # its id, line or position in its file
    box: Box = (0, 0, 0, 0)
    polygons: tuple[bytes, ...] = ()  # packed, since they are most of what crosses the shuffles
    runs: Runs | None = None
    points: tuple[float, ...] = ()  # x, y and visibility of each
    skeleton: Skeleton | None = None
    area: float = 0  # as stated
    is_crowd: bool = False
    is_difficult: bool = False
    fault: tuple[Reason, str] | None = None  # why it is dropped

    def outlines(self, is_relative: bool) -> list[Points]:
        return [np.frombuffer(packed, "<i4").reshape(-1, 2) / _STEPS[is_relative] for packed in self.polygons]


class OrientedBox(Shape, frozen=True, gc=False):
    """Its one polygon has the four corners."""


def from_runs(name: str, place: int, runs: Runs) -> Shape:
    return Shape(name, place, runs.box(), runs=runs)


def in_natural_order(names: Iterable[str]) -> tuple[str, ...]:
    """With p2 before p10."""
    return tuple(sorted(names, key=lambda name: (re.sub("[0-9]+", lambda digits: digits[0].zfill(9), name), name)))


def skeleton_of(names: Sequence[str], mirrored: Sequence[int] = ()) -> Skeleton:
    """Without `mirrored`, names such as left_eye and right_eye tell which points change places."""
    return _skeleton(tuple(names), tuple(mirrored))


@functools.lru_cache(1024)
def _skeleton(names: tuple[str, ...], mirrored: tuple[int, ...]) -> Skeleton:
    lowered = [name.lower() for name in names]
    partners = list(range(len(names)))
    for (pattern, other), (at, name) in product(_SIDES, enumerate(lowered)):
        if (twin := re.sub(pattern, other, name)) != name and twin in lowered:
            partners[at], partners[lowered.index(twin)] = lowered.index(twin), at
    has_sides = partners != sorted(partners)
    return Skeleton(names, tuple(mirrored or (partners if has_sides or len(names) == 1 else ())))


def pack_polygon(coordinates: ArrayLike, is_relative: bool = False) -> bytes:
    """Raises ValueError."""
    steps = np.rint(np.asarray(coordinates, np.float64).ravel() * _STEPS[is_relative])
    if len(steps) % 2 or not np.abs(steps).max() < 2**31:
        raise ValueError("a polygon has half a point, or one that is far off the picture")
    return steps.astype("<i4").tobytes()


def box_around(points: ArrayLike) -> Box:
    corners = np.asarray(points, np.float64).reshape(-1, 2)
    (left, top), (right, bottom) = corners.min(axis=0).tolist(), corners.max(axis=0).tolist()
    return left, top, right, bottom


def corners_of(box: Box) -> list[tuple[float, float]]:
    left, top, right, bottom = box
    return [(left, top), (right, top), (right, bottom), (left, bottom)]


def is_inside(box: Box, frame: Box, slack: float = 1e-6) -> bool:
    return min(box[0] - frame[0], box[1] - frame[1], frame[2] - box[2], frame[3] - box[3]) >= -slack


def area_of(polygon: Points) -> float:
    x, y = polygon.T
    return abs(float(x @ np.roll(y, 1) - y @ np.roll(x, 1))) / 2


def clipped(polygon: Points, frame: Box) -> Points:
    """Cut by each side of the frame in turn, as Sutherland and Hodgman do."""
    for side, limit in enumerate(frame):
        depth = (polygon[:, side % 2] - limit) * (1 if side < 2 else -1)
        if (depth >= 0).all():
            continue
        following, next_depth = np.roll(polygon, -1, axis=0), np.roll(depth, -1)
        crosses = (depth >= 0) != (next_depth >= 0)
        crossings = polygon + (following - polygon) * (depth / np.where(crosses, depth - next_depth, 1))[:, None]
        polygon = np.stack([polygon, crossings], axis=1)[np.stack([depth >= 0, crosses], axis=1)]
    return polygon


def moved_polygon(polygon: Points, geometry: Geometry) -> Points:
    return clipped(geometry.move(clipped(polygon, geometry.window)), (0, 0, *geometry.size))


def rasterised(polygons: Sequence[Points], runs: Runs | None, geometry: Geometry) -> Pixels:
    """A mask of 0 and 1 of the result's size. Polygons are moved first, and filled as COCO's evaluation fills them."""
    from pycocotools import mask as coco  # only builds with masks pay for it

    if runs:
        return move_mask(runs.pixels(), geometry, 0)
    width, height = geometry.size
    if not geometry.is_identity:
        polygons = [moved_polygon(polygon, geometry) for polygon in polygons]
    mask = np.zeros((height, width), np.uint8, order="F")
    if not (polygons := [polygon for polygon in polygons if len(polygon) > 2]):
        return mask
    # Decoding costs by the pixel. Moving the corner too would save more, but round some edges another way.
    reach = np.concatenate(polygons).max(axis=0).tolist()
    across, down = (min(side, max(1, int(far) + 2)) for side, far in zip(geometry.size, reach, strict=True))
    with no_warnings():  # it copies arrays in a way that NumPy deprecates
        mask[:down, :across] = coco.decode(coco.merge(coco.frPyObjects([p.ravel() for p in polygons], down, across)))
    return mask


def box_of_mask(mask: Pixels) -> Box | None:
    columns = np.flatnonzero(mask.max(axis=0))
    if not len(columns):
        return None
    rows = np.flatnonzero(mask[:, columns[0] : columns[-1] + 1].max(axis=1))
    return int(columns[0]), int(rows[0]), int(columns[-1]) + 1, int(rows[-1]) + 1

"""One annotated object, as its file gives it."""

import functools
import re
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike

from shardwright.core.geometry import Points, Size
from shardwright.core.rejects import Reason
from shardwright.features.sides import opposite_points, without_opposite
from shardwright.images.image import Pixels

Box: TypeAlias = tuple[float, float, float, float]  # left, top, right, bottom
IGNORE_REGION, BACKGROUND_REGION = "__ignore__", "_background_"  # as LabelMe names them
UNNAMED = "object"  # the class of objects that are given none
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

    def area(self) -> int:
        return int(np.frombuffer(self.lengths, "<u4")[1::2].sum(dtype=np.int64))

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


class PolygonOrPose(Shape, frozen=True, gc=False):
    """YOLO's numbers for a polygon, which would also make a box with keypoints in it."""


def from_runs(name: str, place: int, runs: Runs) -> Shape:
    return Shape(name, place, runs.box(), runs=runs)


def in_natural_order(names: Iterable[str]) -> tuple[str, ...]:
    """With p2 before p10."""
    return tuple(sorted(names, key=lambda name: (re.sub("[0-9]+", lambda digits: digits[0].zfill(9), name), name)))


def skeleton_of(names: Sequence[str], mirrored: Sequence[int] = ()) -> Skeleton:
    """Without `mirrored`, names such as left_eye and right_eye tell which points change places.

    Either must account for every point that is named for a side, or the order in a mirror is not known.
    """
    return _skeleton(tuple(names), tuple(mirrored))


@functools.lru_cache(1024)
def _skeleton(names: tuple[str, ...], mirrored: tuple[int, ...]) -> Skeleton:
    opposites = opposite_points(names)
    sided = [at for at, other in enumerate(opposites) if other != at]
    if mirrored:
        is_complete = len(mirrored) == len(names) and all(mirrored[at] != at for at in sided)
        return Skeleton(names, mirrored if is_complete else ())
    is_complete = (bool(sided) or len(names) == 1) and not without_opposite(names)
    return Skeleton(names, tuple(opposites) if is_complete else ())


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


def quadrilateral(outlines: Sequence[Points]) -> Points | None:
    """The corners of an outline that has just four. Some tools repeat the first at the end."""
    if len(outlines) != 1:
        return None
    (outline,) = outlines
    if len(outline) == 4 or (len(outline) == 5 and (outline[0] == outline[4]).all()):
        return outline[:4]
    return None


def box_of_mask(mask: Pixels) -> Box | None:
    columns = np.flatnonzero(mask.max(axis=0))
    if not len(columns):
        return None
    rows = np.flatnonzero(mask[:, columns[0] : columns[-1] + 1].max(axis=1))
    return int(columns[0]), int(rows[0]), int(columns[-1]) + 1, int(rows[-1]) + 1

"""The lines of one YOLO or DOTA text file, as shapes."""

import functools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import astuple, replace

from shardwright.core.errors import Candidate, UsageError
from shardwright.core.geometry import Points
from shardwright.core.names import number
from shardwright.features.objects import Objects
from shardwright.features.shapes import (
    MarkedPoints,
    PolygonOrPose,
    Shape,
    Skeleton,
    box_around,
    is_inside,
    quadrilateral,
)
from shardwright.labels.annotations.shapes import from_centre, made, numbers, oriented, outlined

MOST_CLASSES = 100_000
_NUMBER = rb"[-+]?[0-9.]+(?:[eE][-+]?[0-9]+)?"
_YOLO_LINE = rb"[0-9]+(?:\.0*)?(?:[ \t]+%s){4,}" % _NUMBER
_DOTA_LINE = rb"(?:%s[ \t]+){8}[^\s0-9]\S*(?:[ \t]+[012])?" % _NUMBER
_LINE = re.compile(rb"(?m)^[ \t]*(?:%s|%s)[ \t\r]*$" % (_YOLO_LINE, _DOTA_LINE))
_DOTA_HEADER = re.compile(r"imagesource:|gsd:|#")
_ROUNDING = 0.002  # of the picture's side
_BESIDE_THE_BOX = 0.15  # of a box's side. A keypoint may lie so far outside it.


def has_a_line(head: bytes) -> bool:
    return bool(_LINE.search(head.replace(b"\0", b"").lstrip(b"\xff\xfe").replace(b",", b".")))


@dataclass(frozen=True)
class YoloLines:
    names: Mapping[int, str]
    names_file: str
    skeleton: Skeleton | None  # from kpt_shape
    point_width: int  # x, y and perhaps visibility
    wants_points: bool  # --targets keypoints

    def objects(self, text: str, file_name: str) -> Objects:
        lines = enumerate(text.splitlines(), 1)
        rows = [(place, words) for place, line in lines if (words := line.split()) and not _DOTA_HEADER.match(words[0])]
        is_dota = any(len(words) in (9, 10) and number(words[8].replace(",", ".")) is None for _, words in rows)
        if is_dota:
            shapes = (made(words[:9][-1], place, functools.partial(_dota_box, words)) for place, words in rows)
        else:
            shapes = (made(words[0], place, functools.partial(self._shape, words, file_name)) for place, words in rows)
        return Objects(tuple(shapes), f"line {{}} of {file_name}", is_relative=not is_dota)

    @property
    def _has_data_yaml(self) -> bool:
        """It must give a kpt_shape for poses."""
        return self.names_file.lower().endswith((".yaml", ".yml"))

    def _shape(self, words: list[str], file_name: str, id: str, place: int) -> Shape:
        name, values = self._class_of(id), numbers(words[1:])
        if len(values) in (4, 5):  # a prediction has its confidence last
            return Shape(name, place, from_centre(*values[:4]))
        if self.skeleton and len(values) == 4 + len(self.skeleton.names) * self.point_width:
            return _pose(name, place, values, self.point_width, self.skeleton)
        is_pose = _has_visibilities(values) and (2 in values[6::3] or len(values) % 2 == 1)
        if self.skeleton or len(values) < 6 or (len(values) % 2 and not is_pose):
            raise ValueError(f"{len(values)} numbers make no box, no polygon, and no pose of data.yaml's kpt_shape")
        if self.wants_points and (is_pose or not self._has_data_yaml):
            return _numbered_pose(name, place, values)
        if is_pose:
            points = len(values) // 3 - 1
            raise UsageError(
                f"Line {place} of {file_name} has a box and {points} points with their visibility, which no data.yaml "
                f"describes with kpt_shape: [{points}, 3].",
                Candidate(targets="keypoints"),
            )
        shape = outlined(name, place, values, is_relative=True)
        if not self._has_data_yaml and _fits_as_a_pose(values):
            return PolygonOrPose(*astuple(shape))
        return oriented(shape) if _is_slanted_quadrilateral(values) else shape

    def _class_of(self, id: str) -> str:
        is_id = id.isdigit() and int(id) < MOST_CLASSES
        if self.names and not (is_id and self.names.get(int(id))):
            raise ValueError(f"its class {id} is none of those in {self.names_file}")
        if not is_id:
            raise ValueError(f"{id!r} is no class id")
        return self.names.get(int(id), str(int(id)))


def _dota_box(words: list[str], name: str, place: int) -> Shape:
    if len(words) < 9:
        raise ValueError("an oriented box has eight numbers and a class")
    return replace(oriented(outlined(name, place, numbers(words[:8]))), is_difficult=words[9:10] not in ([], ["0"]))


def _points(values: Sequence[float], width: int) -> Points:
    """Rows of x, y and visibility. Where a line has no visibilities, (0, 0) is an absent point."""
    given = np.reshape(values[4:], (-1, width))
    return given if width == 3 else np.c_[given, np.where((given > 0).any(axis=1), 2, 0)]


def _pose(name: str, place: int, values: Sequence[float], width: int, skeleton: Skeleton) -> Shape:
    points = tuple(_points(values, width).ravel().tolist())
    return Shape(name, place, from_centre(*values[:4]), points=points, skeleton=skeleton)


def _numbered_pose(name: str, place: int, values: Sequence[float]) -> Shape:
    if not any(values[4:]):  # such a line does not show how many points it has
        return Shape(name, place, from_centre(*values[:4]))
    width = _likely_width(values)
    return _pose(name, place, values, width, MarkedPoints(tuple(map(str, range((len(values) - 4) // width))), ()))


def _has_visibilities(values: Sequence[float]) -> bool:
    """No coordinate of a polygon is 2, and only by chance is every third one 0 or 1."""
    return len(values) > 6 and len(values) % 3 == 1 and set(values[6::3]) <= {0, 1, 2}


def _likely_width(values: Sequence[float]) -> int:
    return 3 if _has_visibilities(values) and any(values[6::3]) else 2


def _fits_as_a_pose(values: Sequence[float]) -> bool:
    """Whether the first four numbers make a box in the picture, and the others are points that spread over it."""
    x, y, width, height = values[:4]
    if not is_inside(from_centre(x, y, width, height), (0, 0, 1, 1), slack=0.05):
        return False
    points = _points(values, _likely_width(values))
    marked = points[points[:, 2] > 0, :2]
    if not len(marked):
        return True
    around = from_centre(x, y, width * (1 + 2 * _BESIDE_THE_BOX), height * (1 + 2 * _BESIDE_THE_BOX))
    if not is_inside(extent := box_around(marked), around) or _is_parallelogram(values):
        return False
    # A small polygon lies in that box too, with its second point. As a point, a pose's size can be anywhere.
    is_spread = extent[2] - extent[0] > width / 2 or extent[3] - extent[1] > height / 2
    if is_spread or len(marked) < len(points) or not is_inside((width, height) * 2, around):
        return True
    # In a polygon, that point would be a spike far out from all the others.
    centre = marked.mean(axis=0)
    reach = np.linalg.norm(marked - centre, axis=1).max()
    return len(marked) > 2 and bool(np.linalg.norm((width, height) - centre) > 2 * reach)


def _is_parallelogram(values: Sequence[float]) -> bool:
    """As a turned rectangle is, in shares of a picture that is not square."""
    if len(values) != 8:
        return False
    a, b, c, d = np.reshape(values, (4, 2))
    return bool(np.abs(a + c - b - d).max() < _ROUNDING)


def _is_slanted_quadrilateral(values: Sequence[float]) -> bool:
    corners = quadrilateral([np.reshape(values, (-1, 2))])
    if corners is None:
        return False
    sides = np.abs(corners - np.roll(corners, 1, axis=0))
    return bool((sides.min(axis=1) > _ROUNDING).any())

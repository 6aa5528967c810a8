"""CVAT's XML, of images or of a video's tracks."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from shardwright.core.geometry import Size
from shardwright.core.listing import ListingItem, RowOrigin
from shardwright.core.names import class_name
from shardwright.core.values import Declarations, Value
from shardwright.features.objects import Objects
from shardwright.features.shapes import Runs, Shape, box_around, skeleton_of
from shardwright.labels.annotations.base import annotation_notes, parsing
from shardwright.labels.annotations.choices import Choices
from shardwright.labels.annotations.multi_image import FileForManyImages, ImageFinder, split_named
from shardwright.labels.annotations.points import POINT_TARGETS, PointNames, loose_points, with_points
from shardwright.labels.annotations.safe_xml import elements
from shardwright.labels.annotations.shapes import (
    MOST_MASK_PIXELS,
    OBJECT_TARGETS,
    box_of_points,
    from_centre,
    from_pixels,
    joined_pieces,
    made,
    not_taken,
    numbers,
    outlined,
    oval,
    rectangle,
    size_from,
)
from shardwright.labels.base import LabelSearch
from shardwright.labels.search_area import SearchArea
from shardwright.options.build import BuildOptions

_OBJECTS, _POINTS, _TAGS = "objects", "points", "tag"
_OBJECT_ELEMENTS = ("box", "polygon", "ellipse", "mask", "skeleton")


@dataclass(frozen=True)
class CvatReader(FileForManyImages):
    annotation_format = "CVAT XML"
    offers = (*OBJECT_TARGETS, "keypoints")
    extensions = ("xml",)

    @classmethod
    def looks_right(cls, area: SearchArea, name: str, options: BuildOptions) -> bool:
        return bool(re.search(rb"<annotations>\s*<(version|meta|image|track)", area.head(name)))

    def read(self, search: LabelSearch) -> Iterator[ListingItem]:
        finder, origin = ImageFinder(search, self.image_folders), RowOrigin(self.title, 0, "")
        with parsing(self.root, self.name):
            document = _Document(self.title, self._main_kind(), search.options)
            with self.root.open(self.name) as file:
                for name, subset, target in document.images(file):
                    yield finder.row(name, target, self._split(subset), origin, subset)
        yield annotation_notes(type(self), self.title, document.declarations())

    def _main_kind(self) -> str:
        """Objects if it has any, or else points, or else tags. Most files show that in their first image."""
        seen = set()
        with self.root.open(self.name) as file:
            for element in elements(file):
                if element.tag in _OBJECT_ELEMENTS:
                    return _OBJECTS
                seen.add(element.tag)
                element.clear()
        return next((kind for kind in (_POINTS, _TAGS) if kind in seen), _OBJECTS)

    def _split(self, subset: str) -> str:
        split = split_named(subset)
        return self.split if split in ("", "default") else split


class _Drawn(NamedTuple):
    group: int | None
    shape: Shape


class _Document:
    def __init__(self, title: str, main_kind: str, options: BuildOptions) -> None:
        self._title = title
        self._takes_tags = main_kind == _TAGS and not options.targets
        self._has_points_alone = main_kind == _POINTS
        self._takes_points = self._has_points_alone or "keypoints" in options.targets
        self._task_sizes: dict[str, Size | None] = {}
        self._skeletons: dict[str, list[str]] = {}  # the names of their points, by class
        self._loose_names = PointNames()
        # By subset and number, since each subset numbers its own.
        self._frames = defaultdict[tuple[str, int], list[_Drawn]](list)
        self._frame_sizes: dict[tuple[str, int], Size | None] = {}

    def images(self, file: IO[bytes]) -> Iterator[tuple[str, str, Value]]:
        """The name, the subset and the annotations of each image, and then of each frame that a track is in."""
        for element in elements(file):
            if element.tag == "image":
                yield element.get("name", ""), element.get("subset", ""), self._of_image(element)
                element.clear()
            elif element.tag == "track":
                self._add_track(element)
                element.clear()
            else:
                self._add_to_header(element)
        for (subset, number), drawn in sorted(self._frames.items()):
            yield (
                f"frame_{number:06d}",
                subset,
                self._objects(drawn, "frame", self._frame_sizes[subset, number], number),
            )

    def declarations(self) -> Declarations:
        declared = Declarations(
            unlisted=Objects() if self._frames else None,
            keypoints=max(map(len, self._skeletons.values()), default=0),
            point_names=tuple((name, tuple(names)) for name, names in self._skeletons.items()),
        )
        return self._loose_names.added_to(declared)

    def _add_to_header(self, element: Element) -> None:
        if element.tag == "task":
            self._task_sizes[element.findtext("id") or ""] = _size(element.find("original_size"))
        elif element.tag == "original_size":
            self._task_sizes[""] = _size(element)
        elif element.tag == "label" and (parent := element.findtext("parent")):
            names = self._skeletons.setdefault(class_name(parent), [])
            if (name := element.findtext("name") or "") not in names:
                names.append(name)

    def _of_image(self, image: Element) -> Value:
        if self._takes_tags:
            return Choices.of(tag.get("label", "") for tag in image.findall(_TAGS))
        size, id = size_from(image.get("width"), image.get("height")), image.get("id", "")
        drawn = [self._drawn(child, child, place, size) for place, child in enumerate(image, 1)]
        return self._objects(drawn, "image", size, int(id) if id.isdecimal() else None)

    def _add_track(self, track: Element) -> None:
        size = self._task_sizes.get(track.get("task_id", "")) or self._task_sizes.get("")
        for child in track:
            if child.get("frame") and child.get("outside") != "1":
                frame = track.get("subset", ""), int(child.get("frame", ""))
                self._frames[frame].append(self._drawn(child, track, len(self._frames[frame]) + 1, size))
                self._frame_sizes[frame] = size

    def _drawn(self, element: Element, labelled: Element, place: int, size: Size | None) -> _Drawn:
        """`labelled` is the element itself, or its track."""
        group = labelled.get("group_id", "")
        shape = made(labelled.get("label"), place, functools.partial(_shape, element, size, self._skeletons))
        return _Drawn(int(group) if group.isdecimal() and int(group) else None, shape)

    def _objects(self, drawn: list[_Drawn], within: str, size: Size | None, id: int | None) -> Objects:
        shapes = joined_pieces(drawn)
        if self._takes_points:
            shapes = with_points(shapes, {shape.place: group for group, shape in drawn}, self._has_points_alone)
            self._loose_names.add(shapes)
        implies = POINT_TARGETS if self._has_points_alone else ()
        return Objects(shapes, f"shape {{}} of its {within} in {self._title}", size, stated_id=id, implies=implies)


def _size(element: Element | None) -> Size | None:
    return None if element is None else size_from(element.findtext("width"), element.findtext("height"))


def _shape(element: Element, size: Size | None, point_names: dict[str, list[str]], name: str, place: int) -> Shape:
    def read(*names: str) -> list[float]:
        return numbers(element.attrib[each] for each in names)

    (turn,) = numbers([element.get("rotation", 0)])
    if element.tag == "box":
        return rectangle(name, place, box_around(read("xtl", "ytl", "xbr", "ybr")), turn)
    if element.tag == "polygon":
        return outlined(name, place, _points(element))
    if element.tag == "ellipse":
        x, y, across, down = read("cx", "cy", "rx", "ry")
        return oval(name, place, from_centre(x, y, 2 * across, 2 * down), turn)
    if element.tag == "mask":
        left, top, width, height = map(int, read("left", "top", "width", "height"))
        lengths = list(map(int, element.attrib["rle"].split(",")))
        if min(lengths) < 0 or sum(lengths) != width * height or width * height > MOST_MASK_PIXELS:
            raise ValueError(f"the runs of its mask do not fill {width}x{height}")
        patch = Runs((height, width), np.array(lengths, "<u4").tobytes()).pixels().T  # its runs go row by row
        return from_pixels(name, place, patch, (left, top), size)
    if element.tag == "skeleton":
        parts = {part.get("label", ""): part for part in element.findall("points")}
        names = point_names.setdefault(name, list(parts))  # the file's header gives their order, if it has one
        if unknown := parts.keys() - set(names):
            raise ValueError(f"its class has no point {min(unknown)!r}")
        points, skeleton = tuple(value for label in names for value in _point(parts.get(label))), skeleton_of(names)
        return Shape(name, place, box_of_points(points), points=points, skeleton=skeleton)
    if element.tag == _POINTS:
        return loose_points(name, place, _points(element), _visibility(element))
    return not_taken(name, place, element.tag)


def _points(element: Element) -> list[float]:
    return numbers(re.split("[,;]", element.attrib["points"]))


def _point(part: Element | None) -> tuple[float, ...]:
    if part is None:
        return 0, 0, 0
    return *_points(part)[:2], _visibility(part)


def _visibility(points: Element) -> int:
    if points.get("outside") == "1":
        return 0
    return 1 if points.get("occluded") == "1" else 2

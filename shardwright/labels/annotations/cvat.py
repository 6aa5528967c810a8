"""CVAT's XML, of images or of a video's tracks."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from xml.etree.ElementTree import Element

import numpy as np

from shardwright.core.geometry import Size
from shardwright.core.listing import ListingItem, RowOrigin
from shardwright.core.names import class_name
from shardwright.core.values import Declarations
from shardwright.features.objects import Objects
from shardwright.features.shapes import Runs, Shape, box_around, skeleton_of
from shardwright.labels.annotations.base import annotation_notes, parsing
from shardwright.labels.annotations.multi_image import FileForManyImages, ImageFinder, split_named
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
        frames = defaultdict[tuple[str, int], list[tuple[object, Shape]]](list)  # each subset numbers its own
        sizes, frame_sizes, points = (
            dict[str, Size | None](),
            dict[tuple[str, int], Size | None](),
            dict[str, list[str]](),
        )
        with parsing(self.root, self.name), self.root.open(self.name) as file:
            for element in elements(file):
                if element.tag == "task":
                    sizes[element.findtext("id") or ""] = _size(element.find("original_size"))
                elif element.tag == "original_size":
                    sizes[""] = _size(element)
                elif element.tag == "label" and (parent := element.findtext("parent")):
                    names = points.setdefault(class_name(parent), [])
                    names += {element.findtext("name") or ""} - set(names)
                elif element.tag == "image":
                    name, size = element.get("name", ""), size_from(element.get("width"), element.get("height"))
                    shapes = joined_pieces(
                        _grouped(child, child, number, size, points) for number, child in enumerate(element, 1)
                    )
                    id = int(element.get("id", "")) if element.get("id", "").isdecimal() else None
                    target = Objects(shapes, f"shape {{}} of its image in {self.title}", size, stated_id=id)
                    yield finder.row(name, target, self._split(element), origin, element.get("subset", ""))
                    element.clear()
                elif element.tag == "track":
                    size = sizes.get(element.get("task_id", "")) or sizes.get("")
                    for child in (child for child in element if child.get("frame") and child.get("outside") != "1"):
                        frame = frames[key := (element.get("subset", ""), int(child.get("frame", "")))]
                        frame.append(_grouped(child, element, len(frame) + 1, size, points))
                        frame_sizes[key] = size
                    element.clear()
        for (subset, number), pieces in sorted(frames.items()):
            where = f"shape {{}} of its frame in {self.title}"
            target = Objects(joined_pieces(pieces), where, frame_sizes[subset, number], stated_id=number)
            yield finder.row(f"frame_{number:06d}", target, self._split({"subset": subset}), origin, subset)
        declared = Declarations(
            unlisted=Objects() if frames else None,
            keypoints=max(map(len, points.values()), default=0),
            point_names=tuple((name, tuple(names)) for name, names in points.items()),
        )
        yield annotation_notes(type(self), self.title, declared)

    def _split(self, image: Element | Mapping[str, str]) -> str:
        subset = split_named(image.get("subset", ""))
        return self.split if subset in ("", "default") else subset


def _size(element: Element | None) -> Size | None:
    return None if element is None else size_from(element.findtext("width"), element.findtext("height"))


def _grouped(
    element: Element, labelled: Element, place: int, size: Size | None, point_names: dict[str, list[str]]
) -> tuple[object, Shape]:
    """`labelled` is the element itself, or its track."""
    group = labelled.get("group_id", "")
    shape = made(labelled.get("label"), place, functools.partial(_shape, element, size, point_names))
    return int(group) if group.isdecimal() and int(group) else None, shape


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
    return not_taken(name, place, element.tag)


def _points(element: Element) -> list[float]:
    return numbers(re.split("[,;]", element.attrib["points"]))


def _point(part: Element | None) -> tuple[float, ...]:
    if part is None:
        return 0, 0, 0
    return *_points(part)[:2], 0 if part.get("outside") == "1" else 1 if part.get("occluded") == "1" else 2

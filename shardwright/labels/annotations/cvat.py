"""CVAT's XML, of images or of a video's tracks."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from xml.etree.ElementTree import Element

import numpy as np

from shardwright.core.geometry import Size
from shardwright.core.listing import ListingItem, RowOrigin
from shardwright.core.values import Declarations
from shardwright.features.objects import Objects
from shardwright.features.shapes import Runs, Shape, box_around
from shardwright.labels.annotations.base import annotation_notes, parsing
from shardwright.labels.annotations.multi_image import FileForManyImages, ImageFinder
from shardwright.labels.annotations.safe_xml import elements
from shardwright.labels.annotations.shapes import (
    MOST_MASK_PIXELS,
    OBJECT_TARGETS,
    box_of_points,
    from_centre,
    from_pixels,
    made,
    not_taken,
    numbers,
    outlined,
    oval,
    rectangle,
    size_from,
    skeleton_of,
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
        frames, frame_size, keypoints = defaultdict[int, list[Shape]](list), None, 0
        with parsing(self.root, self.name), self.root.open(self.name) as file:
            for element in elements(file):
                shapes = []
                if element.tag == "original_size":
                    frame_size = size_from(element.findtext("width"), element.findtext("height"))
                elif element.tag == "image":
                    name, size = element.get("name", ""), size_from(element.get("width"), element.get("height"))
                    shapes = [_made(child, child.get("label"), number, size) for number, child in enumerate(element, 1)]
                    id = int(element.get("id", "")) if element.get("id", "").isdecimal() else None
                    target = Objects(tuple(shapes), f"shape {{}} of its image in {self.title}", size, stated_id=id)
                    yield finder.row(name, target, self._split(element), origin)
                    element.clear()
                elif element.tag == "track":
                    for child in (child for child in element if child.get("frame") and child.get("outside") != "1"):
                        frame = frames[int(child.get("frame", ""))]
                        frame.append(_made(child, element.get("label"), len(frame) + 1, frame_size))
                        shapes.append(frame[-1])
                    element.clear()
                keypoints = max([keypoints, *(len(shape.points) // 3 for shape in shapes)])
        for number, shapes in sorted(frames.items()):
            target = Objects(tuple(shapes), f"shape {{}} of its frame in {self.title}", frame_size, stated_id=number)
            yield finder.row(f"frame_{number:06d}", target, self.split, origin)
        yield annotation_notes(
            type(self), self.title, Declarations(unlisted=Objects() if frames else None, keypoints=keypoints)
        )

    def _split(self, image: Element) -> str:
        subset = re.sub(r"[^a-z0-9]+", "_", image.get("subset", "").lower()).strip("_")
        return self.split if subset in ("", "default") else subset


def _made(element: Element, label: str | None, place: int, size: Size | None) -> Shape:
    return made(label, place, functools.partial(_shape, element, size))


def _shape(element: Element, size: Size | None, name: str, place: int) -> Shape:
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
        parts = element.findall("points")
        seen = (0 if part.get("outside") == "1" else 1 if part.get("occluded") == "1" else 2 for part in parts)
        points = tuple(
            value for part, visibility in zip(parts, seen, strict=True) for value in (*_points(part)[:2], visibility)
        )
        skeleton = skeleton_of([part.get("label", "") for part in parts])
        return Shape(name, place, box_of_points(points), points=points, skeleton=skeleton)
    return not_taken(name, place, element.tag)


def _points(element: Element) -> list[float]:
    return numbers(re.split("[,;]", element.attrib["points"]))

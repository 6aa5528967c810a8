"""A text file with a line for each image: its path, and then each box as left,top,right,bottom,class."""

import functools
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass

from shardwright.core.listing import ListingItem, RowOrigin
from shardwright.core.values import Declarations
from shardwright.features.objects import Objects
from shardwright.features.shapes import Shape
from shardwright.labels.annotations.base import annotation_notes, parsing, read_text
from shardwright.labels.annotations.multi_image import FileForManyImages, ImageFinder
from shardwright.labels.annotations.shapes import from_edges, made, numbers
from shardwright.labels.base import LabelSearch
from shardwright.labels.search_area import SearchArea, folder_of, is_image
from shardwright.options.build import BuildOptions

_FIRST_BOX = re.compile(r"\s(?=(?:-?[0-9.]+,){4}[0-9]+(?:\s|$))")
_CLASS_LISTS = ("_classes.txt", "classes.txt")


@dataclass(frozen=True)
class BoxLinesReader(FileForManyImages):
    annotation_format = "lines of boxes"
    offers = ("boxes", "oriented-boxes")
    extensions = ("txt",)

    @classmethod
    def looks_right(cls, area: SearchArea, name: str, options: BuildOptions) -> bool:
        lines = map(_image_and_boxes, area.head(name).decode(errors="replace").splitlines())
        return any(is_image(image) and boxes for image, boxes in lines)

    def read(self, search: LabelSearch) -> Iterator[ListingItem]:
        finder = ImageFinder(search, self.image_folders)
        with parsing(self.root, self.name):
            names = self._class_names(search.options)
            for number, line in enumerate(read_text(self.root, self.name, search.options)[0].splitlines(), 1):
                image, boxes = _image_and_boxes(line)
                if image:
                    shapes = tuple(_shape(box, place, names) for place, box in enumerate(boxes, 1))
                    target = Objects(shapes, f"box {{}} on line {number} of {self.title}")
                    yield finder.row(image, target, self.split, RowOrigin(self.title, number, ""))
        classes = ((name, int(id)) for id, name in names.items())
        yield annotation_notes(type(self), self.title, Declarations(unlisted=Objects()), classes)

    def _class_names(self, options: BuildOptions) -> dict[str, str]:
        for name in (posixpath.join(folder_of(self.name), each) for each in _CLASS_LISTS):
            if self.root.stat(name):
                lines = read_text(self.root, name, options)[0].strip().splitlines()
                return {str(id): line.strip() for id, line in enumerate(lines)}
        return {}


def _image_and_boxes(line: str) -> tuple[str, list[str]]:
    image, *rest = _FIRST_BOX.split(line.strip(), maxsplit=1)
    return image.strip(), "".join(rest).split()


def _shape(text: str, place: int, names: dict[str, str]) -> Shape:
    *edges, id = text.split(",")
    return made(names.get(id) if names else id, place, functools.partial(_box, edges))


def _box(edges: list[str], name: str, place: int) -> Shape:
    if len(edges) != 4:
        raise ValueError(f"its box has {len(edges)} numbers")
    return Shape(name, place, from_edges(*numbers(edges)))

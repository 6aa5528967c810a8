"""Create ML's JSON: a list of images, each with boxes as a centre and a size in pixels."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from shardwright.core.listing import ListingItem, RowOrigin
from shardwright.core.values import Declarations
from shardwright.features.objects import Objects
from shardwright.features.shapes import Shape
from shardwright.labels.annotations.base import annotation_notes, parsing
from shardwright.labels.annotations.json_entries import in_entry, json_entries
from shardwright.labels.annotations.multi_image import FileForManyImages, ImageFinder
from shardwright.labels.annotations.shapes import from_centre, made, numbers
from shardwright.labels.base import LabelSearch
from shardwright.labels.search_area import SearchArea
from shardwright.options.build import BuildOptions


@dataclass(frozen=True)
class CreateMlReader(FileForManyImages):
    annotation_format = "Create ML JSON"
    offers = ("boxes", "oriented-boxes")
    extensions = ("json",)
    may_be_named_as_image = True  # labelImg writes such a file for each

    @classmethod
    def looks_right(cls, area: SearchArea, name: str, options: BuildOptions) -> bool:
        head = area.head(name, 1 << 18)
        signs = (
            rb"\A\s*\[",
            rb'"image(filename)?"\s*:\s*"',
            rb'"annotations?"\s*:\s*\[(\s*\]|.*"coordinates"\s*:\s*\{)',
        )
        return all(re.search(sign, head, re.DOTALL) for sign in signs)

    def read(self, search: LabelSearch) -> Iterator[ListingItem]:
        finder = ImageFinder(search, self.image_folders)
        with parsing(self.root, self.name):
            for number, entry in json_entries(self.root, self.name):
                with in_entry(number, "Create ML"):
                    name = entry.get("imagefilename") or entry["image"]
                    boxes = entry["annotation" if "annotation" in entry else "annotations"] or ()
                    shapes = (made(b.get("label"), at, functools.partial(_box, b)) for at, b in enumerate(boxes, 1))
                    target = Objects(tuple(shapes), f"box {{}} of its entry in {self.title}")
                    row = finder.row(name, target, self.split, RowOrigin(self.title, 0, ""))
                yield row
        yield annotation_notes(type(self), "", Declarations(unlisted=Objects()))


def _box(entry: dict[str, Any], name: str, place: int) -> Shape:
    return Shape(name, place, from_centre(*numbers(entry["coordinates"][key] for key in ("x", "y", "width", "height"))))

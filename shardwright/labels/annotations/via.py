"""The JSON of the VGG Image Annotator, versions 1 and 2: an export of its annotations, or a saved project."""

import functools
import math
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from shardwright.core.errors import UsageError
from shardwright.core.listing import ListingItem, RowOrigin
from shardwright.core.text import some_of
from shardwright.core.values import Declarations
from shardwright.features.objects import Objects
from shardwright.features.shapes import UNNAMED, Shape
from shardwright.labels.annotations.base import annotation_notes, parsing
from shardwright.labels.annotations.json_entries import in_entry, json_entries
from shardwright.labels.annotations.multi_image import FileForManyImages, ImageFinder
from shardwright.labels.annotations.shapes import (
    OBJECT_TARGETS,
    from_centre,
    from_corner,
    made,
    not_taken,
    numbers,
    outlined,
    oval,
    unreadable,
)
from shardwright.labels.base import LabelSearch
from shardwright.labels.search_area import SearchArea
from shardwright.options.build import BuildOptions

_PROJECT, _HEAD = "_via_img_metadata", 1 << 18
_CLASS = re.compile(r"(?i)(class|label|category)(es|s|[ _]?(name|id))?")


@dataclass(frozen=True)
class ViaReader(FileForManyImages):
    annotation_format = "VIA JSON"
    offers = OBJECT_TARGETS
    extensions = ("json",)

    @classmethod
    def looks_right(cls, area: SearchArea, name: str, options: BuildOptions) -> bool:
        head = area.head(name, _HEAD)
        has_regions = b'"shape_attributes"' in head or b'"file_attributes"' in head
        return head.lstrip().startswith(b"{") and has_regions and b'"regions"' in head and b'"filename"' in head

    def read(self, search: LabelSearch) -> Iterator[ListingItem]:
        finder = ImageFinder(search, self.image_folders)
        inside = _PROJECT if f'"{_PROJECT}"'.encode() in search.area.head(self.name, _HEAD) else ""
        with parsing(self.root, self.name):
            attribute = self._class_attribute(inside, search.options)
            for number, entry in json_entries(self.root, self.name, inside):
                with in_entry(number, "VIA"):
                    shapes = (_region(region, attribute, at) for at, region in enumerate(_regions(entry), 1))
                    target = Objects(tuple(shapes), f"region {{}} of its entry in {self.title}")
                    row = finder.row(entry["filename"], target, self.split, RowOrigin(self.title, 0, ""))
                yield row
        notes = annotation_notes(type(self), self.title, Declarations())
        said = f"the attribute {attribute!r}" if attribute else f"none, so each is {UNNAMED!r}"
        yield replace(notes, inferred=(*notes.inferred, ("Class names", said)))

    def _class_attribute(self, inside: str, options: BuildOptions) -> str:
        """Users name their regions' attributes as they like."""
        used = set[str]()
        for number, entry in json_entries(self.root, self.name, inside):
            with in_entry(number, "VIA"):
                attributes = (region.get("region_attributes") or {} for region in _regions(entry))
                used.update(name for each in attributes for name, value in each.items() if _ticked(value))
        given = list(options.label_column or ())
        likely = given or [name for name in used if _CLASS.fullmatch(name)] or list(used)
        if used and (len(likely) > 1 or likely[0] not in used):
            raise UsageError(
                f"The regions in {self.root.path(self.name)} have the attributes "
                f"{some_of(map(repr, sorted(used)), len(used), 20)}. Name the one with the class, as in --label-column "
                f"{shlex.quote(min(used))}."
            )
        return "".join(likely[:1])


def _regions(entry: dict[str, Any]) -> list[Any]:
    regions = entry["regions"] or []
    return list(filter(None, regions.values() if isinstance(regions, dict) else regions))


def _ticked(value: object) -> list[object]:
    """A checkbox's value has a key for each choice."""
    if isinstance(value, dict):
        return [name for name, is_ticked in value.items() if is_ticked]
    return [] if value is None or not str(value).strip() else [value]


def _region(region: dict[str, Any], attribute: str, place: int) -> Shape:
    names = _ticked((region.get("region_attributes") or {}).get(attribute)) if attribute else [UNNAMED]
    if len(names) > 1:
        return unreadable(place, "it has several classes")
    return made(next(iter(names), None), place, functools.partial(_shape, region.get("shape_attributes") or {}))


def _shape(given: dict[str, Any], name: str, place: int) -> Shape:
    def read(*keys: str) -> list[float]:
        return numbers(given[key] for key in keys)

    if (kind := given["name"]) == "rect":
        return Shape(name, place, from_corner(*read("x", "y", "width", "height")))
    if kind == "polygon":
        return outlined(name, place, list(zip(*(numbers(given[f"all_points_{axis}"]) for axis in "xy"), strict=True)))
    if kind in ("circle", "ellipse"):
        x, y, across, down = read("cx", "cy", *(("r", "r") if kind == "circle" else ("rx", "ry")))
        (radians,) = numbers([given.get("theta") or 0])
        return oval(name, place, from_centre(x, y, 2 * across, 2 * down), math.degrees(radians))
    return not_taken(name, place, str(kind))

"""The VGG Image Annotator, versions 1 and 2: an export of its annotations as JSON or CSV, or a saved project."""

import functools
import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from msgspec.structs import replace

from shardwright.core.errors import Candidate, UsageError
from shardwright.core.filenames import extension
from shardwright.core.listing import ListingItem, RowOrigin
from shardwright.core.text import count, some_of
from shardwright.core.values import Declarations, Value
from shardwright.features.objects import Objects
from shardwright.features.shapes import UNNAMED, Shape
from shardwright.labels.annotations.base import annotation_notes, parsing
from shardwright.labels.annotations.choices import Choices
from shardwright.labels.annotations.json_entries import in_entry, json_entries
from shardwright.labels.annotations.multi_image import FileForManyImages, ImageFinder
from shardwright.labels.annotations.points import POINT_TARGETS, PointNames, are_points_alone, loose_points, with_points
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
from shardwright.tables.formats import open_table
from shardwright.tables.table import cell_text

_PROJECT, _HEAD = "_via_img_metadata", 1 << 18
_CLASS = re.compile(r"(?i)(class|label|category)(es|s|[ _]?(name|id))?")
_SHAPE_COLUMN = "region_shape_attributes"
_NOT_SET = {"unknown", "not_defined"}  # what VIA's own attributes say until someone changes them
_Attributes = dict[str, list[str]]  # the values that each has


class _Region(NamedTuple):
    shape: dict[str, Any]
    attributes: _Attributes


class _Entry(NamedTuple):
    image: str
    regions: list[_Region]
    attributes: _Attributes


@dataclass(frozen=True)
class ViaReader(FileForManyImages):
    annotation_format = "VIA"
    offers = (*OBJECT_TARGETS, "keypoints")
    extensions = ("json", "csv")

    @classmethod
    def looks_right(cls, area: SearchArea, name: str, options: BuildOptions) -> bool:
        head = area.head(name, _HEAD)
        if extension(name) == "csv":
            return _SHAPE_COLUMN.encode() in head[:4096].replace(b"\0", b"").lower()
        has_regions = b'"shape_attributes"' in head or b'"file_attributes"' in head
        return head.lstrip().startswith(b"{") and has_regions and b'"regions"' in head and b'"filename"' in head

    def read(self, search: LabelSearch) -> Iterator[ListingItem]:
        finder, options = ImageFinder(search, self.image_folders), search.options
        with parsing(self.root, self.name):
            entries = list(self._table_entries(options) if extension(self.name) == "csv" else self._entries(search))
        point_names, warnings = PointNames(), tuple[str, ...]()
        targets: list[Value]
        if regions := [region.attributes for entry in entries for region in entry.regions]:
            attribute = self._class_attribute("regions", regions, options)
            warnings = self._check_unfinished(entries, options)
            targets = list(self._objects(entries, attribute, options, point_names))
        else:  # it classifies whole images, or is of a split that has no labels
            attribute = self._class_attribute("images", _telling_attributes(entries, options), options)
            targets = [
                Choices.of(entry.attributes.get(attribute, ())) if attribute else Objects(is_listed=False)
                for entry in entries
            ]
        for entry, target in zip(entries, targets, strict=True):
            yield finder.row(entry.image, target, self.split, RowOrigin(self.title, 0, ""))
        notes = annotation_notes(type(self), self.title, point_names.added_to(Declarations()))
        said = f"the attribute {attribute!r}" if attribute else f"none, so each is {UNNAMED!r}"
        inferred = (("Class names", said),) if attribute or regions else ()
        yield replace(notes, inferred=notes.inferred + inferred, warnings=notes.warnings + warnings)

    def _entries(self, search: LabelSearch) -> Iterator[_Entry]:
        inside = _PROJECT if f'"{_PROJECT}"'.encode() in search.area.head(self.name, _HEAD) else ""
        for number, entry in json_entries(self.root, self.name, inside):
            with in_entry(number, "VIA"):
                listed = entry["regions"] or []
                regions = [
                    _Region(each.get("shape_attributes") or {}, _attributes(each.get("region_attributes")))
                    for each in filter(None, listed.values() if isinstance(listed, dict) else listed)
                ]
                found = _Entry(str(entry["filename"]), regions, _attributes(entry.get("file_attributes")))
            yield found

    def _table_entries(self, options: BuildOptions) -> Iterator[_Entry]:
        """The CSV has a row for each region, with JSON in its cells, and a row for each image that has none."""
        entries: dict[str, _Entry] = {}
        with self.root.local_copy(self.name) as file:
            table = open_table(file, (_SHAPE_COLUMN,), options.label_encoding, name=self.name)
            columns = [name.lstrip("#").lower() for name in table.columns]
            for number, cells in table.rows:
                row = dict(zip(columns, map(cell_text, cells), strict=False))
                shape, attributes, of_image = (
                    _json_in(row, column, number) for column in (_SHAPE_COLUMN, "region_attributes", "file_attributes")
                )
                with in_entry(number, "VIA"):
                    entry = entries.setdefault(row["filename"], _Entry(row["filename"], [], _attributes(of_image)))
                    if shape:
                        entry.regions.append(region := _Region(shape, _attributes(attributes)))
                        table.encoding.check(name for names in region.attributes.values() for name in names)
        yield from entries.values()

    def _class_attribute(self, owners: str, found: list[_Attributes], options: BuildOptions) -> str:
        """Users name their attributes as they like. Empty if there are none."""
        values = defaultdict[str, Counter[str]](Counter)
        with_one, with_several = Counter[str](), Counter[str]()
        for attributes in found:
            for name, ticked in attributes.items():
                values[name].update(ticked)
                (with_one if len(ticked) == 1 else with_several)[name] += 1
        if not values:
            return ""
        # Boxes to tick, such as image_quality, and attributes that nobody has set are no classes.
        possible = [name for name in values if with_one[name] >= with_several[name] and values[name].keys() - _NOT_SET]
        likely = list(options.label_column or ()) or list(filter(_CLASS.fullmatch, values)) or possible or list(values)
        if len(likely) == 1 and likely[0] in values:
            return likely[0]
        ranked = sorted(values, key=lambda name: (name not in possible, len(values[name]) < 2, -with_one[name], name))
        described = (f"{name!r} ({some_of(sorted(values[name]), len(values[name]), 3)})" for name in ranked)
        raise UsageError(
            f"The {owners} in {self.root.path(self.name)} have the attributes {some_of(described, len(ranked), 20)}, "
            "and one of these has to be the class.",
            *(Candidate(label_column=name) for name in ranked),
        )

    def _check_unfinished(self, entries: list[_Entry], options: BuildOptions) -> tuple[str, ...]:
        """VIA lists every image that was added to the project, also those that nobody has looked at yet."""
        bare = [entry.image for entry in entries if not entry.regions]
        if not bare or options.unannotated:
            return ()
        if 4 * len(bare) > len(entries):
            raise UsageError(
                f"{self.root.path(self.name)} has no region for {len(bare):,} of its {count(len(entries), 'image')}, "
                f"such as {bare[0]}.",
                Candidate("if they are not annotated yet", unannotated="skip"),
                Candidate("if they have no objects", unannotated="keep"),
            )
        images = count(len(bare), "image has no region in", "images have no region in")
        return (f"{images} {self.title}, such as {bare[0]}. Each is kept as having no objects.",)

    def _objects(
        self, entries: list[_Entry], attribute: str, options: BuildOptions, point_names: PointNames
    ) -> Iterator[Objects]:
        drawn = [tuple(_shape_of(each, attribute, at) for at, each in enumerate(entry.regions, 1)) for entry in entries]
        has_points_alone = are_points_alone(shape for shapes in drawn for shape in shapes)
        for shapes in drawn:
            if has_points_alone or "keypoints" in options.targets:
                shapes = with_points(shapes, {}, has_points_alone)
                point_names.add(shapes)
            yield Objects(
                shapes,
                f"region {{}} of its entry in {self.title}",
                is_listed=bool(shapes) or not options.unannotated,
                implies=POINT_TARGETS if has_points_alone else (),
            )


def _telling_attributes(entries: list[_Entry], options: BuildOptions) -> list[_Attributes]:
    """Those of whole images that could be their class. VIA fills in a default, which all images then share."""
    if options.targets:
        return []
    values = {(name, tuple(ticked)) for entry in entries for name, ticked in entry.attributes.items()}
    spellings = Counter(name for name, _ in values)
    names = options.label_column or [name for name in spellings if spellings[name] > 1 or _CLASS.fullmatch(name)]
    return [{name: ticked for name, ticked in entry.attributes.items() if name in names} for entry in entries]


def _json_in(row: dict[str, str], column: str, number: int) -> Any:
    try:
        return json.loads(row.get(column) or "{}")
    except json.JSONDecodeError:
        raise ValueError(f"the {column} of row {number:,} is not valid JSON") from None


def _attributes(given: dict[str, Any] | None) -> _Attributes:
    return {name: ticked for name, value in (given or {}).items() if (ticked := _ticked(value))}


def _ticked(value: object) -> list[str]:
    """A checkbox's value has a key for each choice."""
    if isinstance(value, dict):
        return [name for name, is_ticked in value.items() if is_ticked]
    return [] if value is None or not str(value).strip() else [str(value)]


def _shape_of(region: _Region, attribute: str, place: int) -> Shape:
    names = region.attributes.get(attribute, []) if attribute else [UNNAMED]
    if len(names) > 1:
        return unreadable(place, "it has several classes")
    return made(next(iter(names), None), place, functools.partial(_shape, region.shape))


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
    if kind == "point":
        return loose_points(name, place, read("cx", "cy"))
    return not_taken(name, place, str(kind))

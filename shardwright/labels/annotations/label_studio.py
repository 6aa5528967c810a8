"""Label Studio's JSON and JSON-MIN: a list of tasks, whose regions are in percent of the upright picture."""

import functools
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

import numpy as np
from msgspec.structs import replace

from shardwright.core.geometry import Size
from shardwright.core.listing import ListingItem, RowOrigin
from shardwright.core.rejects import Reason, Rejected
from shardwright.core.values import Declarations
from shardwright.features.objects import Objects
from shardwright.features.shapes import UNNAMED, Shape
from shardwright.images.image import Pixels
from shardwright.labels.annotations.base import annotation_notes, parsing
from shardwright.labels.annotations.json_entries import in_entry, json_entries
from shardwright.labels.annotations.multi_image import FileForManyImages, ImageFinder
from shardwright.labels.annotations.shapes import (
    MOST_MASK_PIXELS,
    OBJECT_TARGETS,
    from_centre,
    from_pixels,
    made,
    not_taken,
    numbers,
    outlined,
    oval,
    rectangle,
    size_from,
    unreadable,
)
from shardwright.labels.base import LabelSearch
from shardwright.labels.search_area import SearchArea, is_image
from shardwright.options.build import BuildOptions

_UPLOAD_PREFIX = re.compile(r"(?<=/)[0-9a-f]{8}-(?=[^/]+$)")
_Region = dict[str, Any]


@dataclass(frozen=True)
class LabelStudioReader(FileForManyImages):
    annotation_format = "Label Studio JSON"
    offers = OBJECT_TARGETS
    extensions = ("json",)

    @classmethod
    def looks_right(cls, area: SearchArea, name: str, options: BuildOptions) -> bool:
        head = area.head(name, 1 << 20)
        return head.lstrip().startswith(b"[") and b'"original_width"' in head

    def read(self, search: LabelSearch) -> Iterator[ListingItem]:
        finder, origin = ImageFinder(search, self.image_folders), RowOrigin(self.title, 0, "")
        has_prefix: bool | None = None  # an upload gets one, which the user's own copy lacks
        with parsing(self.root, self.name):
            for number, task in json_entries(self.root, self.name):
                with in_entry(number, "Label Studio"):
                    name, readings = _image_of(task), list(dict.fromkeys(map(self._objects, _annotations_of(task))))
                if has_prefix is None and name != (bare := _UPLOAD_PREFIX.sub("", name)) and number < 100:
                    has_prefix = finder.has(name, self.split) or (False if finder.has(bare, self.split) else None)
                name = _UPLOAD_PREFIX.sub("", name) if has_prefix is False else name
                row = finder.row(name, readings[0] if readings else Objects(is_listed=False), self.split, origin)
                if len(readings) > 1:
                    detail = f"task {number:,} has {len(readings)} annotations that differ; mark one as ground truth"
                    row = replace(row, fault=Rejected(row.name, Reason.ROWS_DISAGREE, detail))
                yield row
        yield annotation_notes(type(self), self.title, Declarations())

    def _objects(self, regions: list[_Region]) -> Objects:
        sizes = (size_from(each.get("original_width"), each.get("original_height")) for each in regions)
        size = next(filter(None, sizes), None)
        shapes = tuple(_region(region, size, place) for place, region in enumerate(regions, 1))
        return Objects(shapes, f"region {{}} of its task in {self.title}", size, is_upright=True)


def _image_of(task: dict[str, Any]) -> str:
    data = task["data"] if isinstance(task.get("data"), dict) else task
    for key in sorted(data, key=lambda key: key != "image"):
        if isinstance(given := data[key], str):
            parts = urlsplit(given)
            path = parse_qs(parts.query).get("d", [unquote(parts.path)])[0]  # as /data/local-files/?d=a.jpg
            if is_image(path) or key == "image":
                return given if given.startswith(("s3:", "gs:")) else path
    raise KeyError("image")


def _annotations_of(task: dict[str, Any]) -> Iterator[list[_Region]]:
    """The regions of each that counts. A region's outline, its class and its other fields may be several results."""
    if not isinstance(task.get("data"), dict):  # JSON-MIN
        lists = (each for each in task.values() if isinstance(each, list))
        if regions := [each for some in lists for each in some if isinstance(each, dict) and "original_width" in each]:
            yield regions
        elif task.get("annotation_id"):
            yield []
        return
    done = [each for each in task.get("annotations") or task.get("completions") or () if not each.get("was_cancelled")]
    for annotation in [each for each in done if each.get("ground_truth")] or done:
        by_id = defaultdict[object, _Region](dict)
        for number, result in enumerate(annotation["result"]):
            if "value" in result:  # a relation has none
                by_id[result.get("id") or number] |= result | result["value"]
        yield list(by_id.values())


def _region(region: _Region, size: Size | None, place: int) -> Shape:
    if not region.keys() & {"x", "points", "rle"}:
        return not_taken("", place, str(region.get("type")))
    lists = [names for key, names in region.items() if key.endswith("labels") and isinstance(names, list)]
    names = list(dict.fromkeys(str(name) for each in lists for name in each)) if lists else [UNNAMED]
    if len(names) > 1:
        return unreadable(place, "it has several classes")
    return made(next(iter(names), None), place, functools.partial(_shape, region, size))


def _shape(region: _Region, size: Size | None, name: str, place: int) -> Shape:
    if not size:
        raise KeyError("original_width")

    def read(*keys: str) -> list[float]:
        return [share * side / 100 for share, side in zip(numbers(region[key] for key in keys), size * 2, strict=True)]

    (degrees,) = numbers([region.get("rotation") or 0])
    if "rle" in region:
        return from_pixels(name, place, _brushed(bytes(region["rle"]), size), (0, 0), size)
    if "points" in region:
        return outlined(name, place, np.array([numbers(point) for point in region["points"]]) * size / 100)
    if "radiusX" in region:
        x, y, across, down = read("x", "y", "radiusX", "radiusY")
        return oval(name, place, from_centre(x, y, 2 * across, 2 * down), degrees)
    if "height" not in region:
        return not_taken(name, place, "keypoint")
    # It is turned about its first corner.
    x, y, width, height = read("x", "y", "width", "height")
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    centre = x + (width * cos - height * sin) / 2, y + (width * sin + height * cos) / 2
    return rectangle(name, place, from_centre(*centre, abs(width), abs(height)), degrees % 360)


def _brushed(data: bytes, size: Size) -> Pixels:
    """RGBA values, packed as bits: after a header, runs of one value and runs of values that are spelled out."""
    bits, position = f"{int.from_bytes(data):0{8 * len(data)}b}", 0

    def take(count: int) -> int:
        nonlocal position
        if (position := position + count) > len(bits):
            raise ValueError("its brush strokes are cut short")
        return int(bits[position - count : position], 2)

    total, value_bits, length_bits = take(32), take(5) + 1, [take(4) + 1 for _ in range(4)]
    if total != 4 * math.prod(size) or total > 4 * MOST_MASK_PIXELS:
        raise ValueError("its brush strokes do not fill {}x{}".format(*size))
    values = bytearray()
    while len(values) < total:
        is_repeated, length = take(1), take(length_bits[take(2)]) + 1
        values += bytes([take(value_bits)]) * length if is_repeated else bytes(take(value_bits) for _ in range(length))
    alpha = np.frombuffer(values, np.uint8, total)[3::4].reshape(size[::-1])
    mask: Pixels = (alpha > alpha.max() // 2).astype(np.uint8)
    return mask

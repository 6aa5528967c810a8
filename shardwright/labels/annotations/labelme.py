"""LabelMe: a JSON file for each image."""

import base64
import functools
import json
import math
import re
from dataclasses import dataclass
from itertools import chain
from typing import Any

from msgspec.structs import replace

from shardwright.core.geometry import Size
from shardwright.core.values import Value
from shardwright.features.mask_files import decode_mask
from shardwright.features.objects import Objects
from shardwright.features.shapes import Shape, box_around
from shardwright.labels.annotations.shapes import (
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
)
from shardwright.labels.annotations.sidecar import TextForEachImage
from shardwright.storage import Entry


@dataclass(frozen=True)
class LabelMeReader(TextForEachImage):
    annotation_format = "LabelMe JSON"
    offers = OBJECT_TARGETS
    extensions = ("json",)

    @classmethod
    def looks_right(cls, head: bytes) -> bool:
        return bool(re.search(rb'"shapes"\s*:\s*\[|"imageData"\s*:', head))

    def parse(self, text: str, file: Entry) -> Value:
        document = json.loads(text)
        entries = document.get("shapes") if isinstance(document, dict) else None
        if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
            raise ValueError('it has no list of "shapes"')
        size = size_from(document.get("imageWidth"), document.get("imageHeight"))
        shapes: dict[object, Shape] = {}
        for number, entry in enumerate(entries, 1):
            shape = made(entry.get("label"), number, functools.partial(_shape, entry, size))
            # The pieces of one object, such as a car behind a post, share a group.
            is_piece = isinstance(entry.get("group_id"), int) and shape.polygons and not shape.fault
            key = (shape.name, entry["group_id"]) if is_piece else number
            if first := shapes.get(key):
                shape = replace(first, box=box_around([first.box, shape.box]), polygons=first.polygons + shape.polygons)
            shapes[key] = shape
        return Objects(tuple(shapes.values()), f"shape {{}} of {file.name}", size)


def _shape(entry: dict[str, Any], size: Size | None, name: str, place: int) -> Shape:
    kind, points = entry.get("shape_type") or "polygon", numbers(chain.from_iterable(entry["points"]))
    if name == "__ignore__":
        return not_taken(name, place, "a region to ignore")
    if kind in ("polygon", "rotation", "oriented_rectangle"):
        return outlined(name, place, points)
    if kind == "rectangle":  # its corners come in any order
        return rectangle(name, place, box_around(points))
    if kind == "circle":
        across = 2 * math.dist(points[:2], points[2:])
        return oval(name, place, from_centre(points[0], points[1], across, across))
    if kind == "mask":
        left, top, *_ = box_around(points)
        return from_pixels(name, place, decode_mask(base64.b64decode(entry["mask"])), (int(left), int(top)), size)
    return not_taken(name, place, str(kind))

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
from shardwright.core.rejects import Reason
from shardwright.core.values import Value
from shardwright.features.mask_files import decode_mask
from shardwright.features.objects import Objects
from shardwright.features.shapes import BACKGROUND_REGION, IGNORE_REGION, Shape, box_around, corners_of
from shardwright.labels.annotations.shapes import (
    OBJECT_TARGETS,
    from_centre,
    from_pixels,
    joined_pieces,
    made,
    not_taken,
    numbers,
    oriented,
    outlined,
    oval,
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
        shapes = joined_pieces(
            (entry.get("group_id"), made(entry.get("label"), number, functools.partial(_shape, entry, size)))
            for number, entry in enumerate(entries, 1)
        )
        return Objects(shapes, f"shape {{}} of {file.name}", size)


def _shape(entry: dict[str, Any], size: Size | None, name: str, place: int) -> Shape:
    kind, points = entry.get("shape_type") or "polygon", numbers(chain.from_iterable(entry["points"]))
    if name in (IGNORE_REGION, BACKGROUND_REGION):
        region = _shape(entry, size, "region", place)
        return region if region.fault else replace(region, name=name, fault=(Reason.REGION, name))
    if kind in ("rotation", "oriented_rectangle") and len(points) == 8:
        return oriented(outlined(name, place, points))
    if kind == "polygon":
        return outlined(name, place, points)
    if kind == "rectangle":  # its corners come in any order, and LabelMe paints it as any other region
        return outlined(name, place, corners_of(box_around(points)))
    if kind == "circle":
        across = 2 * math.dist(points[:2], points[2:])
        return oval(name, place, from_centre(points[0], points[1], across, across))
    if kind == "mask":
        left, top, *_ = box_around(points)
        return from_pixels(name, place, decode_mask(base64.b64decode(entry["mask"])), (int(left), int(top)), size)
    return not_taken(name, place, str(kind))

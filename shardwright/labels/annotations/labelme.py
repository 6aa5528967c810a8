"""LabelMe: a JSON file for each image."""

import base64
import dataclasses
import functools
import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Self

from msgspec.structs import replace

from shardwright.core.geometry import Size
from shardwright.core.listing import LabelNotes
from shardwright.core.rejects import Reason
from shardwright.core.values import Declarations, Value
from shardwright.features.mask_files import decode_mask
from shardwright.features.objects import Objects
from shardwright.features.shapes import (
    BACKGROUND_REGION,
    IGNORE_REGION,
    Shape,
    box_around,
    corners_of,
)
from shardwright.labels.annotations.base import annotation_notes
from shardwright.labels.annotations.points import PointNames, loose_points, with_points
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
from shardwright.labels.base import LabelFile, LabelSearch
from shardwright.storage import Entry


@dataclass(frozen=True)
class LabelMeReader(TextForEachImage):
    annotation_format = "LabelMe JSON"
    offers = (*OBJECT_TARGETS, "keypoints")
    extensions = ("json",)
    takes_points: bool = False

    @classmethod
    def looks_right(cls, head: bytes) -> bool:
        return bool(re.search(rb'"shapes"\s*:\s*\[|"imageData"\s*:', head))

    def described_by(self, lists: Sequence[LabelFile], search: LabelSearch) -> Self:
        return dataclasses.replace(self, takes_points="keypoints" in search.options.targets)

    def notes(self, targets: list[Value]) -> LabelNotes:
        point_names = PointNames()
        point_names.add(shape for each in targets if isinstance(each, Objects) for shape in each.shapes)
        return annotation_notes(type(self), "", point_names.added_to(Declarations(unlisted=Objects())))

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
        if self.takes_points:
            shapes = with_points(shapes, {place: entry.get("group_id") for place, entry in enumerate(entries, 1)})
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
    if kind == "point":
        return loose_points(name, place, points[:2])
    return not_taken(name, place, str(kind))

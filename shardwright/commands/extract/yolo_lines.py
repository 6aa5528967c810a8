"""The objects of one image as YOLO's lines, with a count of whatever those cannot hold."""

from collections import Counter
from collections.abc import Iterable, Mapping
from enum import Enum
from typing import Any

import numpy as np

from shardwright.commands.extract.polygons import bridged, rings_of
from shardwright.commands.extract.yolo_plan import YoloPlan
from shardwright.core.geometry import Points, Size
from shardwright.core.text import count
from shardwright.features.shapes import Box, box_around, corners_of
from shardwright.images.library_settings import no_warnings

_LOOSE = 2  # pixels between a box and its mask

CocoObject = Mapping[str, Any]


class Loss(Enum):
    """What is counted, and what became of them."""

    CROWD = "object", "marked as crowd, and left out, since YOLO has no such mark. COCO's JSON keeps crowds."
    DIFFICULT = "object", "marked as difficult, and written without that mark."
    UNUSABLE = "object", "without a class or without an area inside the image, and left out."
    POINT = "keypoint", "outside the image, and written as absent."
    BRIDGED = (
        "mask",
        "in pieces or with holes. YOLO has one polygon for each object, so lines of no width join the outlines. "
        "A trainer may draw those lines one pixel wide.",
    )
    UNOUTLINED = "object", "without an outline, and written with the box as the outline."
    LOOSE_BOX = "object", "in a box that does not fit the mask. YOLO takes the box from the outline."
    CAPTION = "caption", "left out, since YOLO has no place for captions."
    SMALL = "image", "under 10 pixels wide or high. Ultralytics passes over such images."
    DEEP = "image", "deeper than 8 bits, or in other bands than grey or RGB. Ultralytics trains on 8 bits."
    UNCLASSED = "image", "without a class, and written beside the folders of the classes."

    def warning(self, number: int) -> str:
        noun, fate = self.value
        return f"{count(number, f'{noun} is', f'{noun}s are')} {fate}"


def yolo_lines(objects: Iterable[CocoObject], size: Size, plan: YoloPlan, losses: Counter[Loss]) -> list[str]:
    lines = []
    for each in objects:
        left, top, width, height = each["bbox"]
        box = box_around(np.clip([(left, top), (left + width, top + height)], 0, size))
        if each["iscrowd"]:
            losses[Loss.CROWD] += 1
        elif each["category_id"] not in plan.numbers or min(width, height, box[2] - box[0], box[3] - box[1]) <= 0:
            losses[Loss.UNUSABLE] += 1
        else:
            if each.get("difficult"):
                losses[Loss.DIFFICULT] += 1
            numbers = [plan.numbers[each["category_id"]], *_numbers(each, box, size, plan, losses)]
            lines.append(" ".join(f"{number:.7f}".rstrip("0").rstrip(".") for number in numbers) + "\n")
    return lines


def _numbers(each: CocoObject, box: Box, size: Size, plan: YoloPlan, losses: Counter[Loss]) -> list[float]:
    if plan.target == "instances":
        return _shares(_polygon(each, box, losses), size)
    if plan.target == "oriented-boxes":
        return _shares(each.get("corners") or corners_of(box), size)
    left, top, right, bottom = box
    centred = _shares([(left + right) / 2, (top + bottom) / 2, right - left, bottom - top], size)
    return centred + _points(each, size, plan.points, losses) if plan.points else centred


def _shares(points: Any, size: Size) -> list[float]:
    shares: list[float] = (np.reshape(points, (-1, 2)) / size).clip(0, 1).ravel().tolist()
    return shares


def _points(each: CocoObject, size: Size, wanted: int, losses: Counter[Loss]) -> list[float]:
    numbers = list[float]()
    for x, y, visibility in np.reshape(each.get("keypoints", ()), (-1, 3)).tolist():
        if 0 <= x <= size[0] and 0 <= y <= size[1]:
            numbers += [x / size[0], y / size[1], visibility]
        else:
            numbers += [0, 0, 0]
            losses[Loss.POINT] += 1
    return numbers + [0] * (3 * wanted - len(numbers))


def _polygon(each: CocoObject, box: Box, losses: Counter[Loss]) -> Points:
    """Never a plain box: Ultralytics leaves out an image whose file has both."""
    from pycocotools import mask as coco

    with no_warnings():  # it copies arrays in a way that NumPy deprecates
        rings = rings_of(coco.decode(each["segmentation"])) if "segmentation" in each else []
    if not rings:
        losses[Loss.UNOUTLINED] += 1
        return np.array(corners_of(box))
    if len(rings) > 1:
        losses[Loss.BRIDGED] += 1
    polygon = bridged(rings)
    if np.abs(np.subtract(box_around(polygon), box)).max() > _LOOSE:
        losses[Loss.LOOSE_BOX] += 1
    return polygon

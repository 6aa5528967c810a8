"""Boxes in records with the keys of the TensorFlow Object Detection API, which are ours too."""

import math
from collections.abc import Sequence
from typing import Any

from shardwright.model.names import class_name
from shardwright.model.rejects import Reason, Reject
from shardwright.model.text import as_text
from shardwright.sources.records.guess import Features
from shardwright.targets.keys import BOX, CLASS_ID, CLASS_TEXT, DIFFICULT, IS_CROWD
from shardwright.targets.objects import Objects
from shardwright.targets.shapes import Shape

BOXES = "image/object/bbox"  # stands for them all, as a column
BOX_KEYS = (*BOX, CLASS_ID, CLASS_TEXT, IS_CROWD, DIFFICULT, "image/object/area")
_FARTHEST = 2  # a box may stick out of its picture, but a coordinate beyond this counts pixels


def objects_of(features: Features, ids: dict[str, int]) -> Objects:
    """Adds the ids of their classes to `ids`. Raises Reject."""

    def column(key: str, kind: str) -> Sequence[Any]:
        return features[key].items if key in features and features[key].kind == kind else ()

    sides = [column(key, "float") for key in BOX]
    numbers, texts = column(CLASS_ID, "int64"), column(CLASS_TEXT, "bytes")
    names = [class_name(as_text(text)) for text in texts] or list(map(str, numbers))
    if any(len(each) != len(names) for each in (*sides, numbers or names)):
        raise Reject(Reason.UNREADABLE_ROW, "its lists of boxes and classes differ in length")
    if not all(math.isfinite(value) and abs(value) <= _FARTHEST for side in sides for value in side):
        raise Reject(Reason.UNREADABLE_ROW, "its boxes do not run from 0 to 1")
    for name, number in zip(names, numbers, strict=False):
        ids.setdefault(name, number)
    crowds, difficult = column(IS_CROWD, "int64"), column(DIFFICULT, "int64")
    shapes = (
        Shape(
            name,
            at + 1,
            (sides[0][at], sides[1][at], sides[2][at], sides[3][at]),
            is_crowd=any(crowds[at : at + 1]),
            is_difficult=any(difficult[at : at + 1]),
            fault=None if name else (Reason.BAD_ANNOTATION, "it has no class"),
        )
        for at, name in enumerate(names)
    )
    return Objects(tuple(shapes), origin="object {} of its record", is_relative=True)

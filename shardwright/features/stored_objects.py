"""Objects as they come back out of records, without TensorFlow: checked, resized for `read`, and exported as COCO.

Each function minds only the keys that are there, since third-party records have only some.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from shardwright.core.fields import RoleValues
from shardwright.core.geometry import Geometry
from shardwright.core.text import as_text, count
from shardwright.features.base import MIN_VISIBLE
from shardwright.features.cutting import visible_corners, visible_part
from shardwright.features.keys import (
    AREA,
    BOX,
    CLASS_ID,
    CLASS_TEXT,
    CORNER_X,
    CORNER_Y,
    DIFFICULT,
    INSTANCE_MASK,
    IS_CROWD,
    LIST_TYPES,
    POINT_COUNT,
    POINT_TEXT,
    POINT_VISIBILITY,
    POINT_X,
    POINT_Y,
    XMIN,
)
from shardwright.features.labels import check_classes
from shardwright.features.mask_files import decode_mask
from shardwright.features.masks import checked_mask
from shardwright.features.shapes import box_of_mask
from shardwright.images.image import Pixels
from shardwright.images.masks import move_mask

_PER_OBJECT = (*BOX, CLASS_ID, CLASS_TEXT, AREA, IS_CROWD, DIFFICULT, INSTANCE_MASK, POINT_COUNT)
_OF_EACH_OBJECT = (
    *LIST_TYPES["boxes"],
    INSTANCE_MASK,
    POINT_COUNT,
    POINT_X,
    POINT_Y,
    POINT_VISIBILITY,
    POINT_TEXT,
    CORNER_X,
    CORNER_Y,
)
WHOLE_BOX = 1 - 1e-4  # less than this share of a box is a cut, and no rounding.
GRAZED = 0.01  # of a pixel. A crop that keeps less of one has left it out.
_SIZES = ((32, "small, under 32x32"), (96, "medium"), (math.inf, "large, from 96x96"))  # as COCO's evaluation has them


def check_objects(values: RoleValues, classes: Mapping[str, int]) -> None:
    """Without `classes`, as for third-party records, any id from 0 passes, and so does a list that is left empty."""
    objects = len(values[XMIN])
    for key in _PER_OBJECT:
        if key in values and len(values[key]) != objects and (classes or key in BOX or len(values[key])):
            raise ValueError(f"{key} has {len(values[key])} entries for {count(objects, 'box', 'boxes')}")
    for number, box in enumerate(zip(*(values[key] for key in BOX), strict=True)):
        if not (0 <= box[0] < box[2] <= 1 and 0 <= box[1] < box[3] <= 1):
            sides = ", ".join(f"{side:.6g}" for side in box)
            raise ValueError(
                f"box {number} is ({sides}), and must lie within 0 to 1, with each minimum below its maximum"
            )
    if classes:
        check_classes(values[CLASS_ID], values.get(CLASS_TEXT), classes)
    elif min(values.get(CLASS_ID, ()), default=0) < 0:
        raise ValueError(f"an object has the class {min(values[CLASS_ID])}")
    for data in values.get(INSTANCE_MASK, ()):
        if checked_mask(data, values).max() > 1 and classes:
            raise ValueError("an object's mask holds more than 0 and 1")
    for key in (CORNER_X, CORNER_Y) if CORNER_X in values else ():
        if len(values[key]) != 4 * objects or not all(0 <= share <= 1 for share in values[key]):
            raise ValueError(
                f"{key} does not have four values from 0 to 1 for each of {count(objects, 'box', 'boxes')}"
            )
    if POINT_X in values:
        _check_points(values, objects)


def _check_points(values: RoleValues, objects: int) -> None:
    lengths = {len(values[key]) for key in (POINT_X, POINT_Y, POINT_VISIBILITY, POINT_TEXT) if len(values.get(key, ()))}
    if len(lengths) > 1 or (lengths and (not objects or max(lengths) % objects)):
        raise ValueError(f"the lists of keypoints do not have one length for each of {count(objects, 'object')}")
    seen = values.get(POINT_VISIBILITY) or [1] * len(values[POINT_X])
    if not set(seen) <= {0, 1, 2}:
        raise ValueError("a keypoint's visibility is not 0, 1 or 2")
    for key in (POINT_X, POINT_Y):
        if any(is_seen and not 0 <= share <= 1 for share, is_seen in zip(values.get(key, ()), seen, strict=False)):
            raise ValueError(f"{key} is not within 0 to 1")


def _moved(across: Any, down: Any, geometry: Geometry) -> tuple[Any, Any]:
    shares = geometry.move(np.stack([across, down], axis=1) * geometry.source_size) / geometry.size
    return shares[:, 0], shares[:, 1]


def moved_objects(arrays: Mapping[str, Any], geometry: Geometry) -> dict[str, Any]:
    found = {key: arrays[key] for key in _OF_EACH_OBJECT if key in arrays}
    left, top, right, bottom = (found[key] for key in BOX)
    whole = np.array([*_moved(left, top, geometry), *_moved(right, bottom, geometry)])
    boxes = np.clip(whole, 0, 1)
    area, seen = ((edges[2] - edges[0]) * (edges[3] - edges[1]) for edges in (whole, boxes))
    visible = np.divide(seen, area, out=np.zeros_like(area), where=area > 0)
    of_boxes = visible
    if CORNER_X in found:
        corners = np.stack(_moved(found[CORNER_X], found[CORNER_Y], geometry), axis=1)
        corners, boxes, visible = cut_corners(corners, boxes, visible)
        found[CORNER_X], found[CORNER_Y] = corners.T
    if INSTANCE_MASK in found:
        for at in np.flatnonzero(of_boxes[: len(found[INSTANCE_MASK])] < WHOLE_BOX):
            boxes[:, at], visible[at] = _left_of_mask(found[INSTANCE_MASK][at], geometry)
        masks = [move_mask(mask, geometry, 0) for mask in found[INSTANCE_MASK]]
        found[INSTANCE_MASK] = np.array(masks, np.uint8).reshape(-1, *geometry.size[::-1])
    found |= dict(zip(BOX, boxes.astype(np.float32), strict=True))
    if len(found.get(AREA, ())):
        found[AREA] = (found[AREA] * visible * abs(np.linalg.det(geometry.matrix))).astype(np.float32)
    if len(found.get(POINT_X, ())):
        found |= _moved_points(found, geometry, len(area))
    kept = visible >= MIN_VISIBLE
    # A list may be left empty, and those of keypoints hold several values for each object.
    return {key: each[np.repeat(kept, len(each) // len(kept))] if len(each) else each for key, each in found.items()}


def _left_of_mask(mask: Pixels, geometry: Geometry) -> tuple[Any, float]:
    """The box around what a crop leaves of it, in shares of the new picture, and the share of it that is left."""
    low, high = (np.array([(0, 0, 1), (*geometry.size, 1)]) @ geometry.inverse.T)[:, :2]
    (left, top), (right, bottom) = np.maximum(0, [np.floor(low + GRAZED), np.ceil(high - GRAZED)]).astype(int)
    kept = mask[top:bottom, left:right]
    if not kept.size or not (box := box_of_mask(kept)):
        return 0, 0
    corners = geometry.move(np.add(box, (left, top, left, top))) / geometry.size
    return corners.ravel().clip(0, 1), np.count_nonzero(kept) / np.count_nonzero(mask)


def cut_corners(corners: Any, boxes: Any, visible: Any) -> tuple[Any, Any, Any]:
    """Cuts oriented boxes at the edge of the picture, and takes their boxes and visible shares from what is left.

    All are shares of the picture. `corners` has four rows of (x, y) for each object, and `boxes` a row for each edge.
    """
    corners, boxes, visible = (np.array(each, np.float32) for each in (corners, boxes, visible))
    picture = Geometry.identity((1, 1))
    for at in np.flatnonzero(visible[: len(corners) // 4] < WHOLE_BOX):
        own = corners[4 * at : 4 * at + 4]
        part = visible_part([own], picture)
        if part.is_cut and part.whole_area:
            boxes[:, at], visible[at] = part.box, part.share
            own[:] = visible_corners(own, picture)
    return corners.clip(0, 1), boxes, visible


def _moved_points(found: Mapping[str, Any], geometry: Geometry, number: int) -> dict[str, Any]:
    """A point that is absent or cut off is (0, 0), with a visibility of 0."""
    x, y = _moved(found[POINT_X], found[POINT_Y], geometry)
    seen = found[POINT_VISIBILITY] if len(found.get(POINT_VISIBILITY, ())) else np.full(len(x), 2)
    is_there = (seen > 0) & (abs(x - 0.5) <= 0.500001) & (abs(y - 0.5) <= 0.500001)
    moved = {
        POINT_X: (x * is_there).astype(np.float32),
        POINT_Y: (y * is_there).astype(np.float32),
        POINT_VISIBILITY: seen * is_there,
        POINT_COUNT: is_there.reshape(number, -1).sum(axis=1),
    }
    return {key: each for key, each in moved.items() if key in found}


def box_sizes(values: RoleValues) -> list[str]:
    """A size bucket for each box."""
    pixels = math.prod((values.get(side) or [math.nan])[0] for side in ("height", "width"))
    boxes = zip(*(values[key] for key in BOX), strict=False)
    areas = ((right - left) * (bottom - top) * pixels for left, top, right, bottom in boxes)
    return [next(name for side, name in _SIZES if area < side**2) for area in areas if math.isfinite(area)]


def coco_objects(
    values: RoleValues, size: tuple[int, int]
) -> tuple[list[dict[str, Any]], list[tuple[int, tuple[str, ...]]]]:
    """Boxes are exported as they are, for `build` to clip or drop, but lists that do not line up are refused."""
    number, objects, point_names = len(values[XMIN]), [], []
    for key in (*BOX, CLASS_ID, AREA, IS_CROWD, DIFFICULT, INSTANCE_MASK):
        if len(values.get(key, ())) != number and (len(values.get(key, ())) or key in (*BOX, CLASS_ID)):
            raise ValueError(f"{key} has {len(values[key])} entries, and {XMIN} has {number}")
    for at in range(number):
        left, top, right, bottom = (values[key][at] * side for key, side in zip(BOX, size * 2, strict=True))
        box = [round(each, 4) for each in (left, top, right - left, bottom - top)]
        area = values[AREA][at] if values.get(AREA) else box[2] * box[3]
        if not all(map(math.isfinite, (*box, area))):
            raise ValueError(f"box {at} has no finite size")
        entry: dict[str, Any] = {"category_id": values[CLASS_ID][at], "bbox": box, "area": round(area, 4), "iscrowd": 0}
        entry |= {
            name: values[key][at] for name, key in (("iscrowd", IS_CROWD), ("difficult", DIFFICULT)) if values.get(key)
        }
        if len(values.get(CORNER_X, ())) == len(values.get(CORNER_Y, ())) == 4 * number:
            corners = zip(values[CORNER_X][4 * at : 4 * at + 4], values[CORNER_Y][4 * at : 4 * at + 4], strict=True)
            entry["corners"] = [
                round(share * side, 4) for point in corners for share, side in zip(point, size, strict=True)
            ]
        if values.get(INSTANCE_MASK):
            entry["segmentation"] = _runs(decode_mask(values[INSTANCE_MASK][at]))
        if each := len(values.get(POINT_X, ())) // number:
            own = slice(at * each, (at + 1) * each)
            points, names = _points(values, own, size), list(map(as_text, values.get(POINT_TEXT, ())[own]))
            if any(names) or points["num_keypoints"]:  # otherwise its class has none
                entry |= points
                names = [name or str(place) for place, name in enumerate(names or [""] * each)]
                point_names.append((entry["category_id"], tuple(names)))
        objects.append(entry)
    return objects, point_names


def _runs(mask: np.ndarray) -> dict[str, Any]:
    """COCO's compressed run lengths, which lose no pixel as a polygon would."""
    from pycocotools import mask as coco

    runs = coco.encode(np.asfortranarray(mask > 0).view(np.uint8))
    return {"size": list(mask.shape), "counts": runs["counts"].decode()}


def _points(values: RoleValues, own: slice, size: tuple[int, int]) -> dict[str, Any]:
    across, down, flat = values[POINT_X][own], values[POINT_Y][own], list[float]()
    for x, y, seen in zip(across, down, values.get(POINT_VISIBILITY, ())[own] or [2] * len(across), strict=True):
        flat += [round(x * size[0], 4), round(y * size[1], 4), seen] if seen and math.isfinite(x + y) else [0, 0, 0]
    return {"keypoints": flat, "num_keypoints": sum(map(bool, flat[2::3]))}

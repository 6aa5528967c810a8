"""Objects and masks without TensorFlow: found in anyone's records, decoded for `read`, and exported."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from shardwright.model.read_back import Exported
from shardwright.model.schema import Feature
from shardwright.model.target import RoleValues
from shardwright.model.text import as_text
from shardwright.targets.keys import (
    AREA,
    BOX,
    CAPTION,
    CLASS_ID,
    CLASS_MASK,
    DIFFICULT,
    INSTANCE_MASK,
    IS_CROWD,
    POINT_TEXT,
    POINT_VISIBILITY,
    POINT_X,
    POINT_Y,
    XMIN,
)
from shardwright.targets.mask_files import decode_mask

_SIZES = ((32, "small, under 32x32"), (96, "medium"), (math.inf, "large, from 96x96"))  # as COCO's evaluation has them


def typed_keys(schema: Mapping[str, Feature], types: Mapping[str, str]) -> list[str]:
    return [key for key, type in types.items() if key in schema and schema[key].type == type]


def decoded_masks(values: RoleValues) -> dict[str, Any]:
    masks: dict[str, Any] = {CLASS_MASK: decode_mask(values[CLASS_MASK][0])} if values.get(CLASS_MASK) else {}
    if INSTANCE_MASK in values:
        each = [decode_mask(data) > 0 for data in values[INSTANCE_MASK]]
        sides = [(values.get(side) or [0])[0] for side in ("height", "width")]
        masks[INSTANCE_MASK] = np.array(each, np.uint8) if each else np.zeros((0, *sides), np.uint8)
    return masks


def box_sizes(values: RoleValues) -> list[str]:
    pixels = math.prod((values.get(side) or [math.nan])[0] for side in ("height", "width"))
    boxes = zip(*(values[key] for key in BOX), strict=False)
    areas = ((right - left) * (bottom - top) * pixels for left, top, right, bottom in boxes)
    return [next(name for side, name in _SIZES if area < side**2) for area in areas if math.isfinite(area)]


def coco_objects(values: RoleValues, size: tuple[int, int]) -> Exported:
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
    mask = b"".join(values.get(CLASS_MASK, ()))
    return Exported((), list(map(as_text, values.get(CAPTION, ()))), mask, objects, point_names)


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

"""What a record of objects or masks must be. Each check raises ValueError, and minds only the keys that are there."""

from collections.abc import Mapping

from shardwright.model.picture import Pixels
from shardwright.model.target import RoleValues
from shardwright.model.text import count
from shardwright.targets.class_label import check_classes
from shardwright.targets.keys import (
    AREA,
    BOX,
    CLASS_ID,
    CLASS_MASK,
    CLASS_TEXT,
    DIFFICULT,
    IGNORE,
    INSTANCE_MASK,
    IS_CROWD,
    POINT_COUNT,
    POINT_TEXT,
    POINT_VISIBILITY,
    POINT_X,
    POINT_Y,
    XMIN,
)
from shardwright.targets.mask_files import decode_mask, values_in

_PER_OBJECT = (*BOX, CLASS_ID, CLASS_TEXT, AREA, IS_CROWD, DIFFICULT, INSTANCE_MASK, POINT_COUNT)


def check_objects(values: RoleValues, class_names: Mapping[int, str]) -> None:
    """Without `class_names`, as for anyone's records, any id from 0 passes, and so does a list that is left empty."""
    objects = len(values[XMIN])
    for key in _PER_OBJECT:
        if key in values and len(values[key]) != objects and (class_names or key in BOX or len(values[key])):
            raise ValueError(f"{key} has {len(values[key])} entries for {count(objects, 'box', 'boxes')}")
    for number, box in enumerate(zip(*(values[key] for key in BOX), strict=True)):
        if not (0 <= box[0] < box[2] <= 1 and 0 <= box[1] < box[3] <= 1):
            sides = ", ".join(f"{side:.6g}" for side in box)
            raise ValueError(
                f"box {number} is ({sides}), and must lie within 0 to 1, with each minimum below its maximum"
            )
    if class_names:
        check_classes(values[CLASS_ID], values.get(CLASS_TEXT), class_names)
    elif min(values.get(CLASS_ID, ()), default=0) < 0:
        raise ValueError(f"an object has the class {min(values[CLASS_ID])}")
    for data in values.get(INSTANCE_MASK, ()):
        if _decoded(data, values).max() > 1 and class_names:
            raise ValueError("an object's mask holds more than 0 and 1")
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


def check_class_mask(values: RoleValues, class_names: Mapping[int, str]) -> None:
    found = values_in(_decoded(values[CLASS_MASK][0], values))
    if class_names and (unknown := [id for id in found if id not in class_names and id not in (0, IGNORE)]):
        raise ValueError(f"the mask holds {unknown[0]}, which is none of the {len(class_names):,} classes")


def _decoded(data: bytes, values: RoleValues) -> Pixels:
    mask, stated = decode_mask(data), (*values.get("height", ()), *values.get("width", ()))
    if len(stated) == 2 and mask.shape != stated:
        raise ValueError("a mask is {}x{}, and its image {}x{}".format(*mask.shape[::-1], *stated[::-1]))
    return mask

"""Objects and masks as `read(resize=)` gives them, moved with the picture."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from shardwright.images.masks import move_mask
from shardwright.model.geometry import Geometry
from shardwright.model.read_back import MIN_VISIBLE
from shardwright.targets.keys import (
    AREA,
    BOX,
    CLASS_MASK,
    IGNORE,
    INSTANCE_MASK,
    LIST_TYPES,
    POINT_COUNT,
    POINT_TEXT,
    POINT_VISIBILITY,
    POINT_X,
    POINT_Y,
)

_OF_EACH_OBJECT = (*LIST_TYPES["boxes"], INSTANCE_MASK, POINT_COUNT, POINT_X, POINT_Y, POINT_VISIBILITY, POINT_TEXT)


def class_mask(arrays: Mapping[str, Any], geometry: Geometry) -> dict[str, Any]:
    return {CLASS_MASK: move_mask(arrays[CLASS_MASK], geometry, IGNORE)} if CLASS_MASK in arrays else {}


def _moved(across: Any, down: Any, geometry: Geometry) -> tuple[Any, Any]:
    shares = geometry.move(np.stack([across, down], axis=1) * geometry.source_size) / geometry.size
    return shares[:, 0], shares[:, 1]


def objects(arrays: Mapping[str, Any], geometry: Geometry) -> dict[str, Any]:
    found = {key: arrays[key] for key in _OF_EACH_OBJECT if key in arrays}
    left, top, right, bottom = (found[key] for key in BOX)
    whole = np.array([*_moved(left, top, geometry), *_moved(right, bottom, geometry)])
    cut = np.clip(whole, 0, 1)
    area, seen = ((edges[2] - edges[0]) * (edges[3] - edges[1]) for edges in (whole, cut))
    visible = np.divide(seen, area, out=np.zeros_like(area), where=area > 0)
    found |= dict(zip(BOX, cut.astype(np.float32), strict=True))
    if len(found.get(AREA, ())):
        found[AREA] = (found[AREA] * visible * abs(np.linalg.det(geometry.matrix))).astype(np.float32)
    if INSTANCE_MASK in found:
        masks = [move_mask(mask, geometry, 0) for mask in found[INSTANCE_MASK]]
        found[INSTANCE_MASK] = np.array(masks, np.uint8).reshape(-1, *geometry.size[::-1])
    if len(found.get(POINT_X, ())):
        found |= _points(found, geometry, len(area))
    kept = visible >= MIN_VISIBLE
    # A list may be left empty, and those of keypoints hold several values for each object.
    return {key: each[np.repeat(kept, len(each) // len(kept))] if len(each) else each for key, each in found.items()}


def _points(found: Mapping[str, Any], geometry: Geometry, number: int) -> dict[str, Any]:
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

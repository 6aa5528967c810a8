"""Objects and masks as `load` gives them, moved with the picture. It imports TensorFlow, so import it late."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from shardwright.features.base import MIN_VISIBLE, Fitting, LoadSettings
from shardwright.features.keys import (
    AREA,
    BOX,
    CLASS_ID,
    CLASS_MASK,
    CLASS_TEXT,
    CORNER_X,
    CORNER_Y,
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
from shardwright.features.stored_objects import GRAZED, WHOLE_BOX, cut_corners

_PALETTE_AT, _PALETTE = 25, b"\3"  # in a PNG's header


def _mask(data: Any, settings: LoadSettings, fill: int) -> Any:
    """Each pixel takes the id under its centre, so ids are never blended."""
    fitting, mask = settings.fitting, tf.io.decode_png(data, channels=1)
    sound = tf.debugging.assert_equal(
        tf.cast(tf.shape(mask)[:2], tf.float32), fitting.source, "A mask is not of its image's size."
    )
    with tf.control_dependencies([sound]):
        mask = tf.identity(mask)
    if not settings.is_resized:
        return mask
    mask = tf.pad(mask, [[1, 1], [1, 1], [0, 0]], constant_values=fill)
    for axis in (0, 1):
        under = tf.floor((tf.range(fitting.size[axis]) + 0.5 - fitting.shift[axis]) / fitting.scale[axis])
        mask = tf.gather(mask, tf.cast(tf.clip_by_value(under, -1, fitting.source[axis]), tf.int32) + 1, axis=axis)
    return mask


def class_mask_tensor(parsed: Mapping[str, Any], settings: LoadSettings) -> Any:
    complaint = "A mask is a palette PNG, which TensorFlow decodes to brightness and not to its ids."
    is_grey = tf.debugging.Assert(tf.strings.substr(parsed[CLASS_MASK], _PALETTE_AT, 1) != _PALETTE, [complaint])
    with tf.control_dependencies([is_grey]):
        mask = _mask(parsed[CLASS_MASK], settings, IGNORE)
    return tf.ensure_shape(mask, [*settings.image.shape[:2], 1])


def one_hot(ids: Any, settings: LoadSettings) -> Any:
    """An id that is no class, such as a mask's 255, gives all zeros."""
    return tf.one_hot(tf.cast(ids, tf.int32), settings.one_hot_width)


def _moved(shares: Any, fitting: Fitting, axis: int) -> Any:
    return (shares * fitting.source[axis] * fitting.scale[axis] + fitting.shift[axis]) / fitting.size[axis]


def _areas(edges: Any) -> Any:
    return (edges[2] - edges[0]) * (edges[3] - edges[1])


def object_tensors(parsed: Mapping[str, Any], settings: LoadSettings) -> dict[str, Any]:
    found = {key: parsed[key] for key in (*BOX, CLASS_ID, CLASS_TEXT, AREA, IS_CROWD, DIFFICULT) if key in parsed}
    if INSTANCE_MASK in parsed:
        found[INSTANCE_MASK] = _instance_masks(parsed, settings)
    if POINT_X in parsed:
        found |= _points(parsed, settings, tf.size(parsed[XMIN]))
    if CORNER_X in parsed:
        found |= {key: tf.reshape(parsed[key], [-1, 4]) for key in (CORNER_X, CORNER_Y)}
    if settings.is_resized:
        found = _resized(found, parsed, settings)
    if not settings.keeps_crowds and IS_CROWD in found:
        found = _picked(found, tf.equal(_crowd_marks(found), 0))
    return found


def _resized(found: dict[str, Any], parsed: Mapping[str, Any], settings: LoadSettings) -> dict[str, Any]:
    """A box that a crop cuts is taken from what is left of the object's mask or corners."""
    fitting = settings.fitting
    whole = [_moved(found[key], fitting, 1 - side % 2) for side, key in enumerate(BOX)]
    cut = tf.clip_by_value(tf.stack(whole), 0.0, 1.0)
    visible = of_boxes = tf.math.divide_no_nan(_areas(cut), _areas(whole))
    if CORNER_X in found:
        corners = tf.stack([_moved(parsed[CORNER_X], fitting, 1), _moved(parsed[CORNER_Y], fitting, 0)], axis=1)
        if settings.fit == "crop":
            corners, cut, visible = _cut_corners(corners, cut, visible)
        across, down = tf.unstack(tf.reshape(tf.clip_by_value(corners, 0.0, 1.0), [-1, 4, 2]), axis=2)
        found |= {CORNER_X: across, CORNER_Y: down}
    if INSTANCE_MASK in found and settings.fit == "crop":
        cut, visible = _cut_masks(parsed[INSTANCE_MASK], of_boxes < WHOLE_BOX, cut, visible, settings.fitting)
    found |= dict(zip(BOX, tf.unstack(cut, 4), strict=True))
    if AREA in found:
        found[AREA] *= visible[: tf.size(found[AREA])] * tf.reduce_prod(fitting.scale)
    return _picked(found, visible >= MIN_VISIBLE)


def _picked(lists: Mapping[str, Any], is_kept: Any) -> dict[str, Any]:
    kept = tf.where(is_kept)[:, 0]
    # In third-party records, a list may be left empty.
    return {key: tf.gather(each, kept[: tf.shape(each)[0]]) for key, each in lists.items()}


def _crowd_marks(lists: Mapping[str, Any]) -> Any:
    """One for each object, also where third-party records have none."""
    marks, number = lists.get(IS_CROWD, tf.zeros([0], tf.int64)), tf.size(lists[XMIN])
    return tf.concat([marks, tf.zeros([number], tf.int64)], 0)[:number]


def _cut_corners(corners: Any, boxes: Any, visible: Any) -> list[Any]:
    """TensorFlow cannot cut a polygon, so an image in which a box is cut goes through the code of `read`."""
    given = [corners, boxes, visible]
    cut = tf.cond(
        tf.reduce_any(visible < WHOLE_BOX),
        lambda: tf.numpy_function(cut_corners, given, [tf.float32] * 3, stateful=False),
        lambda: given,
    )
    return [tf.ensure_shape(new, old.shape) for new, old in zip(cut, given, strict=True)]


def _cut_masks(encoded: Any, is_cut: Any, boxes: Any, visible: Any, fitting: Fitting) -> tuple[Any, Any]:
    """The edges of the boxes and their visible shares, with those that are cut taken from their masks."""
    which = tf.where(is_cut[: tf.size(encoded)])  # third-party records may leave the list of masks empty
    left = tf.map_fn(
        lambda data: _left_of_mask(data, fitting),
        tf.gather_nd(encoded, which),
        fn_output_signature=tf.TensorSpec([5], tf.float32),
    )
    rows = tf.tensor_scatter_nd_update(tf.stack([*tf.unstack(boxes, 4), visible], axis=1), which, left)
    return tf.transpose(rows[:, :4]), rows[:, 4]


def _left_of_mask(data: Any, fitting: Fitting) -> Any:
    """The four edges of the box around what a crop leaves of it, and the share of its pixels that is left."""
    mask = tf.io.decode_png(data, channels=1)[..., 0] > 0
    low = tf.maximum(0.0, tf.floor(-fitting.shift / fitting.scale + GRAZED))
    high = tf.math.ceil((fitting.size - fitting.shift) / fitting.scale - GRAZED)
    (top, left), (bottom, right) = tf.unstack(tf.cast(low, tf.int32), 2), tf.unstack(tf.cast(high, tf.int32), 2)
    kept = tf.cast(tf.where(mask[top:bottom, left:right]), tf.float32) + low
    corners = tf.stack([tf.reduce_min(kept, axis=0), tf.reduce_max(kept, axis=0) + 1])
    edges = tf.clip_by_value((corners * fitting.scale + fitting.shift) / fitting.size, 0.0, 1.0)
    share = tf.math.divide_no_nan(tf.cast(tf.shape(kept)[0], tf.float32), tf.math.count_nonzero(mask, dtype=tf.float32))
    return tf.concat([tf.reshape(edges[:, ::-1], [4]), [share]], 0)


def _instance_masks(parsed: Mapping[str, Any], settings: LoadSettings) -> Any:
    def decode(data: Any) -> Any:
        return tf.cast(_mask(data, settings, 0)[..., 0] > 0, tf.uint8)

    encoded = parsed[INSTANCE_MASK]
    masks = tf.cond(
        tf.size(encoded) > 0,
        lambda: tf.map_fn(decode, encoded, fn_output_signature=tf.uint8),
        lambda: tf.zeros([0, *tf.unstack(tf.shape(settings.image)[:2])], tf.uint8),
    )
    return tf.ensure_shape(masks, [None, *settings.image.shape[:2]])


def _points(parsed: Mapping[str, Any], settings: LoadSettings, number: Any) -> dict[str, Any]:
    """A row for each object. A point that is absent or cut off is (0, 0), with a visibility of 0."""

    def rows(flat: Any) -> Any:
        return tf.reshape(flat, [number, tf.size(flat) // tf.maximum(number, 1)])

    x, y, stated = parsed[POINT_X], parsed[POINT_Y], parsed.get(POINT_VISIBILITY, tf.zeros([0], tf.int64))
    seen = tf.concat([stated, tf.fill([tf.size(x) - tf.size(stated)], tf.constant(2, tf.int64))], 0)
    if settings.is_resized:
        x, y = _moved(x, settings.fitting, 1), _moved(y, settings.fitting, 0)
    is_there = (seen > 0) & (tf.abs(x - 0.5) <= 0.500001) & (tf.abs(y - 0.5) <= 0.500001)
    moved = {POINT_X: x, POINT_Y: y, POINT_VISIBILITY: seen}
    points = {key: rows(tf.where(is_there, each, tf.zeros_like(each))) for key, each in moved.items()}
    points[POINT_COUNT] = tf.math.count_nonzero(points[POINT_VISIBILITY], axis=1)
    return points | ({POINT_TEXT: rows(parsed[POINT_TEXT])} if POINT_TEXT in parsed else {})


def objects_label(tensors: Mapping[str, Any], settings: LoadSettings) -> dict[str, Any]:
    form = settings.box_format.removeprefix("rel_")
    down, across = tf.unstack(settings.fitting.size) if form == settings.box_format else (1.0, 1.0)
    left, top, right, bottom = (tensors[key] * side for key, side in zip(BOX, (across, down) * 2, strict=True))
    x, y, width, height = (left + right) / 2, (top + bottom) / 2, right - left, bottom - top
    columns = {
        "xyxy": (left, top, right, bottom),
        "yxyx": (top, left, bottom, right),
        "xywh": (left, top, width, height),
        "center_xywh": (x, y, width, height),
        "center_yxhw": (y, x, height, width),
    }
    label = {"boxes": tf.stack(columns[form], axis=1), "labels": tensors[CLASS_ID]}
    if settings.keeps_crowds:
        label["is_crowd"] = _crowd_marks(tensors)
    if CORNER_X in tensors:
        label["corners"] = tf.stack([tensors[CORNER_X] * across, tensors[CORNER_Y] * down], axis=2)
    if POINT_X in tensors:
        seen = tf.cast(tensors[POINT_VISIBILITY], tf.float32)
        label["keypoints"] = tf.stack([tensors[POINT_X] * across, tensors[POINT_Y] * down, seen], axis=2)
    return label | {
        name: tensors[key] for name, key in (("masks", INSTANCE_MASK), ("segmentation", CLASS_MASK)) if key in tensors
    }

"""Whether two copies of a picture have the same boxes and masks."""

import zlib
from collections.abc import Iterator

import cv2
import numpy as np

from shardwright.commands.audit.annotations import CELLS, LEAST_SHARED, Annotations, Box, areas, boxes_of, overlaps
from shardwright.commands.audit.content import moved_cells
from shardwright.features.keys import IGNORE

_SLACK = 0.02 * np.array([-1, -1, 1, 1])  # of the picture, so that small boxes may be a little off
_LEAST_INSIDE = 0.9
_MOST_STRAY_CELLS, _MOST_STRAY_SHARE = 8, 0.2
_MOST_CHANGE, _OVERSHOOT = 12, 0.1  # in levels, and of the contrast around a cell
_MOST_CHANGED_SHARE = 0.01  # of the cells in dispute
_AROUND = np.ones((3, 3), np.uint8)


def disagreement(one: Annotations | None, other: Annotations | None, matrix: np.ndarray) -> str:
    """What differs in the part that both pictures show, if anything. `matrix` takes a place in one to the other.

    Where the pictures differ too, as the frames of a fixed camera do, the annotations are right to.
    """
    if not (one and other):
        return ""
    if one.further != other.further:
        return "labels"
    if abs(np.linalg.det(matrix)) > 1:  # they are compared in the wider view, whose cells are coarser
        one, other, matrix = other, one, np.linalg.inv(matrix)
    lone = [_moved(box, matrix) for box in _lone_boxes(one, other, matrix)]
    lone += map(np.array, _lone_boxes(other, one, np.linalg.inv(matrix)))
    disputed = _cells_under(lone) | _stray_cells(one, other, matrix)
    if not disputed.any():
        return ""
    if _changed_cells(one, other, matrix)[disputed].mean() > _MOST_CHANGED_SHARE:
        return ""
    return "boxes" if lone else "masks"


def _moved(box: Box, matrix: np.ndarray) -> np.ndarray:
    left, top, right, bottom = box
    corners = matrix[:2] @ [[left, right, right, left], [top, top, bottom, bottom], [1, 1, 1, 1]]
    return np.concatenate([corners.min(axis=1), corners.max(axis=1)])


def _lone_boxes(one: Annotations, other: Annotations, matrix: np.ndarray) -> Iterator[Box]:
    """Those of `one` that the other picture shows, and has no box of that class for."""
    boxes, names = boxes_of(other.objects), np.array([each.name for each in other.objects], object)
    view = _moved((0, 0, 1, 1), matrix)
    for each in one.objects:
        moved = _moved(each.box, matrix)
        if each.is_crowd or areas(moved.clip(0, 1)) < _LEAST_INSIDE * areas(moved):
            continue
        # The other picture may show more of an object than this one does.
        partners = boxes[names == each.name].clip(np.tile(view[:2], 2), np.tile(view[2:], 2))
        if not np.any(overlaps(moved + _SLACK, partners + _SLACK) >= LEAST_SHARED):
            yield each.box


def _cells_under(boxes: list[np.ndarray]) -> np.ndarray:
    cells = np.zeros((CELLS, CELLS), bool)
    for box in boxes:
        left, top, right, bottom = (box * CELLS).astype(int).clip(0, CELLS - 1)
        cells[top : bottom + 1, left : right + 1] = True
    return cells


def _grid(cells: bytes) -> np.ndarray:
    return np.frombuffer(cells, np.uint8).reshape(CELLS, CELLS)


def _stray_cells(one: Annotations, other: Annotations, matrix: np.ndarray) -> np.ndarray:
    """Of the classes that the two masks put in clearly different places. An outline may be off by a cell."""
    found = np.zeros((CELLS, CELLS), bool)
    if not (one.mask and other.mask):
        return found
    first, covered = moved_cells(_grid(zlib.decompress(one.mask)), matrix)
    second = _grid(zlib.decompress(other.mask))
    known = covered & (first != IGNORE) & (second != IGNORE)
    for id in np.union1d(first[known], second[known]).tolist():
        mine, theirs = first == id, second == id
        stray = known & ((mine & ~_widened(theirs)) | (theirs & ~_widened(mine)))
        if id and stray.sum() > max(_MOST_STRAY_CELLS, _MOST_STRAY_SHARE * np.sum(known & (mine | theirs))):
            found |= stray
    return found


def _widened(cells: np.ndarray) -> np.ndarray:
    return cv2.dilate(cells.view(np.uint8), _AROUND) > 0


def _changed_cells(one: Annotations, other: Annotations, matrix: np.ndarray) -> np.ndarray:
    """Those that differ by more than the exposure and a shift by one cell explain."""
    first, covered = moved_cells(_grid(one.brightness).astype(np.float32), matrix)
    second = _grid(other.brightness).astype(np.float32)
    gain = second[covered].std() / (first[covered].std() + 1e-3)
    first = (first - first[covered].mean()) * gain + second[covered].mean()
    return np.asarray(~_widened(~covered) & (np.maximum(_beyond(first, second), _beyond(second, first)) > _MOST_CHANGE))


def _beyond(levels: np.ndarray, others: np.ndarray) -> np.ndarray:
    """How far each cell is outside the range of the others around it. A sharper copy overshoots that range a little."""
    highest, lowest = cv2.dilate(others, _AROUND), cv2.erode(others, _AROUND)
    return np.asarray(np.maximum(levels - highest, lowest - levels) - _OVERSHOOT * (highest - lowest))

"""Whether two pictures are views of one scene: their corner points line up, and then so does the rest of them."""

import cv2
import numpy as np
from msgspec import Struct

from shardwright.commands.audit.content import MIRROR, moved_cells, shrunk
from shardwright.images.image import Pixels

ALIGNED_SIDE = 288  # of the longer side, while points are looked for
SMALLEST_ALIGNED = 48  # pixels a side; a smaller picture has too few corners
_POINTS, _CELLS = 400, 48
_RATIO, _LEAST_INLIERS, _TOLERANCE = 0.8, 12, 3 / ALIGNED_SIDE
_LEAST_OVERLAP, _LEAST_MOVE = 0.3, 0.02
_LEAST_CORRELATION, _EDITED_CORRELATION = 0.7, 0.83  # nearly all crops and turns of one picture reach the second
_RESHOT_INLIERS, _RESHOT_CORRELATION = 25, 0.4  # in a second shot things have moved, so more points must agree
_CORNERS = np.array([[0.0, 1, 1, 0], [0, 0, 1, 1], [1, 1, 1, 1]])


class Points(Struct, frozen=True, gc=False):
    places: np.ndarray  # rows of (x, y), as shares of the picture
    descriptors: np.ndarray


class Landmarks(Struct, frozen=True, gc=False):
    straight: Points
    mirrored: Points | None  # only the first of a pair needs these
    cells: np.ndarray  # the brightness of 48x48


def landmarks_of(pixels: Pixels, with_mirror: bool) -> Landmarks:
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) if pixels.shape[2] == 3 else pixels[..., 0]
    scale = ALIGNED_SIDE / max(grey.shape)
    height, width = (max(SMALLEST_ALIGNED, round(side * scale)) for side in grey.shape)
    grey = cv2.resize(grey, (width, height), interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)
    mirrored = _points(cv2.flip(grey, 1)) if with_mirror else None
    return Landmarks(_points(grey), mirrored, shrunk(grey, _CELLS, _CELLS))


def _points(grey: np.ndarray) -> Points:
    # The low threshold finds corners on plain objects too. Only the strongest are kept.
    orb = cv2.ORB.create(_POINTS, nlevels=4, edgeThreshold=16, fastThreshold=7)
    found, descriptors = orb.detectAndCompute(grey, None)
    if not found:
        return Points(np.zeros((0, 2), np.float32), np.zeros((0, 32), np.uint8))
    return Points(np.asarray(cv2.KeyPoint.convert(found)) / np.array(grey.shape[::-1], np.float32), descriptors)


def alignment(one: Landmarks, other: Landmarks, has_same_label: bool) -> np.ndarray | None:
    """The 3x3 matrix that takes a place in `one` to its place in `other`, if one is an edited copy of the other.

    One hand that makes two signs lines up as well as a second shot of one sign does. Only the labels tell them apart.
    """
    for points, mirror in ((one.straight, np.eye(3)), (one.mirrored, MIRROR)):
        if not points or not (fit := _fitted(points, other.straight)):
            continue
        fitted, inliers = fit
        least = _EDITED_CORRELATION
        if has_same_label:
            least = _RESHOT_CORRELATION if inliers >= _RESHOT_INLIERS else _LEAST_CORRELATION
        # The frames of a fixed camera line up too, whatever happens in them. The signatures judge unmoved pictures.
        is_moved = np.abs(fitted @ _CORNERS - _CORNERS).max() >= _LEAST_MOVE
        if is_moved and _correlation(one.cells, other.cells, fitted @ mirror) >= least:
            return np.asarray(fitted @ mirror)
    return None


def _fitted(one: Points, other: Points) -> tuple[np.ndarray, int] | None:
    """The matrix that most points agree on, and how many do."""
    if min(len(one.places), len(other.places)) < _LEAST_INLIERS:
        return None
    distances, nearest = cv2.batchDistance(
        one.descriptors, other.descriptors, cv2.CV_32S, normType=cv2.NORM_HAMMING, K=2
    )
    distinct = np.flatnonzero(distances[:, 0] < _RATIO * distances[:, 1])
    targets, firsts = np.unique(nearest[distinct, 0], return_index=True)
    if len(targets) < _LEAST_INLIERS:
        return None
    matrix, inliers = cv2.estimateAffine2D(
        one.places[distinct[firsts]], other.places[targets], ransacReprojThreshold=_TOLERANCE, maxIters=300
    )
    if matrix is None or inliers.sum() < _LEAST_INLIERS or np.linalg.det(matrix[:, :2]) <= 0:
        return None
    return np.vstack([matrix, [0, 0, 1]]), int(inliers.sum())


def _correlation(one: np.ndarray, other: np.ndarray, matrix: np.ndarray) -> float:
    """Of the detail where they overlap. A logo or a caption that they share is too small a part of it."""
    moved, covered = moved_cells(one.astype(np.float32), matrix)
    scale = abs(np.linalg.det(matrix))
    if covered.mean() < _LEAST_OVERLAP * max(1, scale):
        return 0.0
    # Turning or padding leaves black corners in one of them.
    shown = cv2.erode((covered & ((moved > 4) == (other > 4))).astype(np.uint8), np.ones((3, 3), np.uint8)) > 0
    first, second = _detail(moved)[:, shown], _detail(other.astype(np.float32))[:, shown]
    return float((first * second).sum() / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-6))


def _detail(cells: np.ndarray) -> np.ndarray:
    """The root keeps one strong edge from drowning out the others."""
    steps = np.array(np.gradient(cells))
    return np.asarray(steps / np.sqrt(np.abs(steps) + 4))

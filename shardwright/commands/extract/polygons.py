"""One polygon around all the pixels of a mask, however many pieces and holes it has."""

import numpy as np

from shardwright.core.geometry import Points
from shardwright.features.shapes import box_of_mask
from shardwright.images.image import Pixels


def rings_of(mask: Pixels) -> list[Points]:
    """The outline of each piece and of each hole. They run along the pixels' edges, so filling gives the mask again."""
    import cv2

    if not (box := box_of_mask(mask)):
        return []
    left, top, right, bottom = map(int, box)
    # OpenCV traces the centres of pixels. At twice the size, each of those lies beside one corner of a real pixel.
    doubled = np.ascontiguousarray(mask[top:bottom, left:right].repeat(2, axis=0).repeat(2, axis=1))
    contours, _ = cv2.findContours(doubled, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    corners = ((contour[:, 0].astype(np.float64) + 1) // 2 + np.array([left, top]) for contour in contours)
    return list(map(_without_repeats, corners))


def _without_repeats(ring: Points) -> Points:
    distinct: Points = ring[(ring != np.roll(ring, 1, axis=0)).any(axis=1)]
    return distinct


def bridged(rings: list[Points]) -> Points:
    """Each further ring is reached by a bridge of no width: a line that is walked there and back."""
    polygon, *others = sorted(rings, key=len, reverse=True)
    for ring in others:
        start = _nearest(ring, polygon[_nearest(polygon, ring[0])])
        at = _nearest(polygon, ring[start])
        polygon = np.concatenate([polygon[: at + 1], ring[start:], ring[: start + 1], polygon[at:]])
    return polygon


def _nearest(points: Points, to: Points) -> int:
    return int(np.abs(points - to).sum(axis=1).argmin())

"""Reads back the few records that the page shows."""

from collections import defaultdict
from collections.abc import Iterable

import cv2
import numpy as np

from shardwright.audits.pictures.observed import NUMBER_BITS, Image
from shardwright.audits.pictures.plan import AuditPlan
from shardwright.model.picture import Pixels

_SIDE, _LARGEST_KEPT = 160, 48


def thumbnails_of(images: Iterable[Image], plan: AuditPlan) -> dict[int, Pixels]:
    """By id."""
    numbers, found = defaultdict[int, set[int]](set), {}
    for image in images:
        file, number = divmod(image.id, 1 << NUMBER_BITS)
        numbers[file].add(number)
    for file, wanted in numbers.items():
        split, at = plan.files[file]
        for number, opened in split.chosen(at, wanted):
            if opened.pixels is not None:
                found[file << NUMBER_BITS | number] = _fitted(opened.pixels)
    return found


def _fitted(pixels: Pixels) -> Pixels:
    """Small pictures go into a page without loss, which would make a page of middling ones large."""
    if (longest := max(pixels.shape[:2])) <= _LARGEST_KEPT:
        return pixels
    height, width = (max(1, round(side * _SIDE / longest)) for side in pixels.shape[:2])
    return np.atleast_3d(cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA))

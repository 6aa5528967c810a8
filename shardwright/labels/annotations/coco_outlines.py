"""The three spellings of COCO's `segmentation`."""

from typing import Any

import numpy as np

from shardwright.labels.annotations.making import MOST_MASK_PIXELS
from shardwright.targets.shapes import Runs, pack_polygon


def read_outline(given: Any) -> tuple[tuple[bytes, ...], Runs | None]:
    """Polygons or runs. Raises ValueError, TypeError or KeyError."""
    if not given:
        return (), None
    if not isinstance(given, dict):
        polygons = given if isinstance(given[0], list) else [given]
        # pycocotools would take four numbers for a box.
        return tuple(pack_polygon(polygon) for polygon in polygons if len(polygon) >= 6 or np.size(polygon) >= 6), None
    height, width = map(int, given["size"])
    lengths = _expanded(given["counts"]) if isinstance(given["counts"], str) else list(map(int, given["counts"]))
    if min(*lengths, height, width) < 0 or sum(lengths) != height * width or height * width > MOST_MASK_PIXELS:
        raise ValueError(f"the runs of its mask do not fill {width}x{height}")
    return (), Runs((width, height), np.array(lengths, "<u4").tobytes())


def _expanded(text: str) -> list[int]:
    """Five bits to a character, each length relative to the one two before. pycocotools trusts these unchecked."""
    lengths: list[int] = []
    value = shift = 0
    for code in (ord(character) - 48 for character in text):
        value, shift = value | (code & 31) << shift, shift + 5
        if shift > 40:
            raise ValueError("the runs of its mask are not in COCO's spelling")
        if not code & 32:
            value -= 1 << shift if code & 16 else 0
            lengths.append(value + (lengths[-2] if len(lengths) > 2 else 0))
            value = shift = 0
    return lengths

"""What a file says of a page beside its pixels: its time, its plane, the size of a pixel, and where it lies."""

import math
from collections.abc import Mapping
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from shardwright.core.geometry import Geometry, Size

Facts: TypeAlias = Mapping[str, float]  # by these keys, which are also those of a record
TIME = "frame/time"  # seconds after the first frame
PLANE_Z, PLANE_T = "plane/z", "plane/t"
SPACING = "spacing/x", "spacing/y"  # millimetres from a pixel to the next

_TOLERANCE = 0.25  # pixels. Headers hold rounded numbers, and a shift by half a pixel is a real mistake.


def spacing_facts(across: float, down: float) -> dict[str, float]:
    """Empty for sizes that cannot be."""
    if not (0 < across < math.inf and 0 < down < math.inf):
        return {}
    return dict(zip(SPACING, (across, down), strict=True))


def has_spacing(facts: Facts) -> bool:
    return all(key in facts for key in SPACING)


def without_spacing(facts: Facts) -> Facts:
    return {key: value for key, value in facts.items() if key not in SPACING}


def moved_facts(facts: Facts, geometry: Geometry) -> Facts:
    """With the spacing of the picture that `geometry` makes."""
    steps = np.array([[facts[key]] for key in SPACING]) * geometry.inverse[:2, :2]
    return {**facts, **spacing_facts(*np.linalg.norm(steps, axis=0).tolist())}


class Placement(NamedTuple):
    """Where a slice lies, in millimetres towards the patient's left, back and head, as in DICOM."""

    corners: np.ndarray  # top left, top right and bottom left
    pixel: float  # the shorter side of one
    is_reoriented: bool  # its rows and columns need not be those that its file stores

    @classmethod
    def of(cls, first: ArrayLike, across: ArrayLike, down: ArrayLike, size: Size, is_reoriented: bool) -> Self:
        """From the centre of the first pixel, and the steps to its two neighbours."""
        steps = np.array([across, down], float)
        corner = np.asarray(first, float) - steps.sum(axis=0) / 2
        corners = np.array([corner, corner + size[0] * steps[0], corner + size[1] * steps[1]])
        return cls(corners, float(np.linalg.norm(steps, axis=1).min()), is_reoriented)

    def distance_to(self, other: "Placement") -> float:
        """0 if they lie in one place."""
        distance = float(np.linalg.norm(self.corners - other.corners, axis=1).max())
        return 0 if distance <= _TOLERANCE * self.pixel else distance

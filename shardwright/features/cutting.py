"""The part of an outline that a picture still shows, and its pixels.

Shapely does the cutting. It is imported only when an outline crosses an edge.
"""

import functools
from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from shardwright.core.geometry import Geometry, Points, Size
from shardwright.features.shapes import Box, box_around, corners_of, is_inside
from shardwright.images.image import Pixels
from shardwright.images.library_settings import no_warnings

_STRAIGHT = 1e-6  # in pixels. A point that is nearer than this to the line through its neighbours is no corner.


class VisiblePart(NamedTuple):
    """In the pixels of the moved picture."""

    outlines: list[Points]
    area: float
    whole_area: float
    is_cut: bool

    @property
    def share(self) -> float:
        return self.area / self.whole_area if self.whole_area else 0

    @property
    def box(self) -> Box:
        return box_around(np.concatenate(self.outlines)) if self.outlines else (0, 0, 0, 0)


def visible_part(outlines: Sequence[Points], geometry: Geometry) -> VisiblePart:
    """`outlines` are the pieces of one object, in the pixels of the source."""
    visible: list[Points] = []
    area = whole_area = 0.0
    is_cut = False
    for outline in outlines:
        moved = geometry.move(outline)
        if _stays_whole(outline, moved, geometry):
            visible.append(moved)
            area += (own_area := _area_of(moved))
            whole_area += own_area
        elif len(outline) > 2:
            whole = _region(moved)
            seen = whole.intersection(_view(geometry))
            visible += map(_one_path, _polygons_in(seen))
            area += seen.area
            whole_area += whole.area
            is_cut = True
    return VisiblePart(visible, area, whole_area, is_cut)


def visible_corners(corners: Points, geometry: Geometry) -> Points:
    """A quadrilateral's four corners, moved. If it is cut, they are those of the largest one within what is left.

    They keep their direction, and each stays near the corner that it stands for, since the first can mark the front.
    """
    moved, part = geometry.move(corners), visible_part([corners], geometry)
    if not (part.is_cut and part.outlines):
        return moved
    four = _four_corners(np.concatenate(part.outlines))
    if _signed_area(four) * _signed_area(moved) < 0:
        four = four[::-1]
    starts = (np.roll(four, step, axis=0) for step in range(4))
    return min(starts, key=lambda each: float(np.square(each - moved).sum()))


def smallest_rectangle(points: Points) -> Points:
    """The corners of the rectangle of least area around the points, clockwise from the one at the top left."""
    import shapely

    rectangle = shapely.oriented_envelope(shapely.multipoints(points))
    if not rectangle.area:
        return np.array(corners_of(box_around(points)))
    corners: Points = shapely.get_coordinates(shapely.orient_polygons(rectangle))[:4]
    return np.roll(corners, -corners.sum(axis=1).argmin(), axis=0)


def filled(outlines: Sequence[Points], size: Size) -> Pixels:
    """A mask of 0 and 1, filled as COCO's evaluation fills it."""
    from pycocotools import mask as coco  # only builds with masks pay for it

    mask = np.zeros(size[::-1], np.uint8, order="F")
    polygons = [outline for outline in outlines if len(outline) > 2]
    if not polygons:
        return mask
    # Decoding costs by the pixel. Moving the corner too would save more, but round some edges another way.
    reach = np.concatenate(polygons).max(axis=0).tolist()
    across, down = (min(side, max(1, int(far) + 2)) for side, far in zip(size, reach, strict=True))
    with no_warnings():  # it copies arrays in a way that NumPy deprecates
        mask[:down, :across] = coco.decode(coco.merge(coco.frPyObjects([p.ravel() for p in polygons], down, across)))
    return mask


def _stays_whole(outline: Points, moved: Points, geometry: Geometry) -> bool:
    return is_inside(box_around(outline), geometry.window) and is_inside(box_around(moved), (0, 0, *geometry.size))


@functools.lru_cache(4)
def _view(geometry: Geometry) -> Any:
    """Where the moved picture shows the source."""
    import shapely

    return shapely.Polygon(geometry.move(corners_of(geometry.window))).intersection(shapely.box(0, 0, *geometry.size))


def _region(outline: Points) -> Any:
    """People draw outlines that cross themselves. What they enclose twice is a hole, as it is in their masks."""
    import shapely

    polygon = shapely.Polygon(outline)
    return polygon if polygon.is_valid else shapely.MultiPolygon(_polygons_in(shapely.make_valid(polygon)))


def _polygons_in(region: Any) -> list[Any]:
    """Without the lines and points that a cut can leave."""
    if region.geom_type == "Polygon":
        return [region] if region.area else []
    return [polygon for part in getattr(region, "geoms", ()) for polygon in _polygons_in(part)]


def _one_path(polygon: Any) -> Points:
    """It goes to each hole and comes back the same way, which encloses nothing."""
    outer = np.asarray(polygon.exterior.coords)
    steps = [step for hole in polygon.interiors for step in (np.asarray(hole.coords), outer[:1])]
    return np.concatenate([outer, *steps])


def _four_corners(points: Points) -> Points:
    import shapely

    hull = shapely.multipoints(points).convex_hull
    corners: Points = shapely.get_coordinates(hull.simplify(_STRAIGHT))[:-1]
    if len(corners) < 3:
        return np.array(corners_of(box_around(points)))
    if len(corners) == 3:  # the fourth halves its longest side
        following = np.roll(corners, -1, axis=0)
        longest = int(np.square(following - corners).sum(axis=1).argmax())
        return np.insert(corners, longest + 1, (corners[longest] + following[longest]) / 2, axis=0)
    return max((corners[list(chosen)] for chosen in combinations(range(len(corners)), 4)), key=_area_of)


def _signed_area(polygon: Points) -> float:
    x, y = polygon.T
    return float(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2


def _area_of(polygon: Points) -> float:
    return abs(_signed_area(polygon))

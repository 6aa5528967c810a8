"""Moves one object to where its pixels went."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from shardwright.core.geometry import Geometry, Points, Size
from shardwright.core.rejects import Reason, Reject
from shardwright.features.shapes import (
    Box,
    OrientedBox,
    Shape,
    area_of,
    box_around,
    box_of_mask,
    corners_of,
    is_inside,
    moved_polygon,
    rasterised,
)
from shardwright.images.image import Pixels

_THINNEST = 1e-6  # of the picture's side. Below it, float32 cannot keep a box's edges apart.


class MovedShape(NamedTuple):
    box: Box  # in the record's pixels
    area: float
    is_clipped: bool
    is_overhanging: bool  # a tenth of it or more lies beyond the source picture
    is_fragment: bool  # a tile has less of it than --min-visible
    mask: Callable[[], Pixels]  # drawn on demand, since an image can have hundreds


class Placer:
    def __init__(
        self,
        geometry: Geometry,
        is_relative: bool,
        min_visible: float,
        whole: Size | None = None,
        keeps_fragments: bool = False,
    ) -> None:
        """`whole` is the size that the coordinates run to, if it is not the source's."""
        self.geometry, self._is_relative, self._min_visible = geometry, is_relative, min_visible
        width, height = geometry.source_size
        across, down = (1, 1) if is_relative else whole or (width, height)
        self._unit = width / across, height / down
        self._keeps_fragments = keeps_fragments
        self._is_unmoved = geometry.is_identity
        xx, xy, _, yx, yy, _ = geometry.coefficients
        self._growth = abs(xx * yy - xy * yx)
        self._is_slanted = min(abs(xy) + abs(yx), abs(xx) + abs(yy)) > 1e-9

    def may_reach(self, shape: Shape) -> bool:
        """Whether its box meets the part of the source that is seen. Much quicker than `move`."""
        (left, top, right, bottom), (across, down), box = self.geometry.window, self._unit, shape.box
        return box[2] * across > left and box[0] * across < right and box[3] * down > top and box[1] * down < bottom

    def move(self, shape: Shape, needs_mask: bool) -> MovedShape:
        """Raises Reject."""
        if shape.fault:
            raise Reject(*shape.fault)
        (width, height), (across, down) = self.geometry.source_size, self._unit
        box = left, top, right, bottom = (
            shape.box[0] * across,
            shape.box[1] * down,
            shape.box[2] * across,
            shape.box[3] * down,
        )
        if not (right - left > _THINNEST * width and bottom - top > _THINNEST * height):
            raise Reject(Reason.NO_AREA, _said(box))
        if right <= 0 or bottom <= 0 or left >= width or top >= height:
            raise Reject(Reason.OFF_THE_PICTURE, f"{_said(box)} in {width}x{height}")
        inside = (
            (min(right, width) - max(left, 0)) * (min(bottom, height) - max(top, 0)) / ((right - left) * (bottom - top))
        )
        if inside < self._min_visible:
            raise Reject(
                Reason.OFF_THE_PICTURE, f"{1 - inside:.0%} of the box {_said(box)} is outside {width}x{height}"
            )
        has_outline = bool(shape.polygons or shape.runs)
        if needs_mask and (not has_outline or (isinstance(shape, OrientedBox) and not self._is_relative)):
            raise Reject(Reason.NO_OUTLINE, "it is a box, which makes no mask")
        if shape.runs and shape.runs.size != (width, height):
            raise Reject(
                Reason.BAD_ANNOTATION, "its mask is {}x{}, and the image {}x{}".format(*shape.runs.size, width, height)
            )
        whole = (right - left) * (bottom - top) * self._growth
        moved, seen = self._move_box(box)
        is_clipped = seen < whole * (1 - 1e-4)
        is_fragment = seen < whole * self._min_visible
        if (is_fragment and not self._keeps_fragments) or not seen:
            raise Reject(Reason.CUT_AWAY, f"{seen / whole:.0%} of its box is in the picture")
        # A box that is turned grows, and one that is cut may have lost the object's widest part.
        is_loose = has_outline and not self._is_unmoved and (self._is_slanted or is_clipped)
        mask = self.mask(shape) if is_loose else None
        draw = functools.partial(self.mask, shape)
        if is_loose and mask is not None:
            if (tight := box_of_mask(mask)) is None and is_clipped:
                raise Reject(Reason.CUT_AWAY, "none of its outline is in the picture")
            moved = tight or moved
        if (
            min((moved[2] - moved[0]) / self.geometry.size[0], (moved[3] - moved[1]) / self.geometry.size[1])
            <= _THINNEST
        ):
            raise Reject(Reason.CUT_AWAY, "only its edge is in the picture")
        if shape.area > 0 and (self._is_unmoved or not is_clipped):
            return MovedShape(moved, shape.area * self._growth, is_clipped, inside <= 0.9, is_fragment, draw)
        mask = draw() if mask is None and needs_mask and has_outline else mask
        if has_outline and mask is None and not shape.runs:
            area = sum(area_of(moved_polygon(each, self.geometry)) for each in self._outlines(shape))
        else:
            area = int(np.count_nonzero(mask)) if mask is not None and has_outline else seen
        return MovedShape(moved, area or seen, is_clipped, inside <= 0.9, is_fragment, draw)

    def _move_box(self, box: Box) -> tuple[Box, float]:
        """The box around what is left of it, and the area that is left."""
        if self._is_unmoved:  # as most are, so this spares them NumPy
            width, height = self.geometry.size
            left, top, right, bottom = max(box[0], 0), max(box[1], 0), min(box[2], width), min(box[3], height)
            return (left, top, right, bottom), (right - left) * (bottom - top)
        xx, xy, x, yx, yy, y = self.geometry.coefficients
        if xy == yx == 0:  # as for a resize, a flip or a tile
            window, (width, height) = self.geometry.window, self.geometry.size
            left, right = _moved_span(box[0::2], window[0::2], xx, x, width)
            top, bottom = _moved_span(box[1::2], window[1::2], yy, y, height)
            return (left, top, right, bottom), (right - left) * (bottom - top)
        polygon = moved_polygon(np.array(corners_of(box), np.float64), self.geometry)
        return (box_around(polygon), area_of(polygon)) if len(polygon) else (box, 0)

    def _outlines(self, shape: Shape) -> list[Points]:
        outlines = shape.outlines(self._is_relative)
        return [outline * self._unit for outline in outlines] if self._unit != (1, 1) else outlines

    def mask(self, shape: Shape) -> Pixels:
        return rasterised(self._outlines(shape), shape.runs, self.geometry)

    def corners(self, shape: Shape) -> Points:
        """As shares of the record's picture. A box that is cut shrinks along its own sides to what is left of it."""
        given = (
            self._outlines(shape)[0] if isinstance(shape, OrientedBox) else np.array(corners_of(shape.box)) * self._unit
        )
        corners, seen = self.geometry.move(given), moved_polygon(given, self.geometry)
        axes = np.array([corners[1] - corners[0], corners[3] - corners[0]])
        if area_of(seen) < 0.9999 * area_of(corners) and len(seen) and abs(np.linalg.det(axes)) > 1e-9:
            along = (seen - corners[0]) @ np.linalg.inv(axes)
            corners = corners[0] + np.array(corners_of(box_around(along))) @ axes
        shares: Points = np.clip(corners / self.geometry.size, 0, 1)
        return shares

    def points(self, shape: Shape, count: int) -> list[tuple[float, float, int]]:
        """`count` points as shares of the record's picture. One that is not in it is absent."""
        geometry, found = self.geometry, list[tuple[float, float, int]]()
        given = np.array(shape.points, np.float64).reshape(-1, 3)
        source = given[:, :2] * self._unit
        for (x, y), (across, down), visibility in zip(
            source.tolist(), (geometry.move(source) / geometry.size).tolist(), given[:, 2], strict=True
        ):
            is_seen = (
                visibility > 0
                and is_inside((x, y, x, y), geometry.window)
                and is_inside((across, down) * 2, (0, 0, 1, 1))
            )
            found.append(
                (min(1, max(0, across)), min(1, max(0, down)), min(2, math.ceil(visibility))) if is_seen else (0, 0, 0)
            )
        if geometry.is_mirrored and shape.skeleton and len(shape.skeleton.mirrored) == len(found):
            found = [found[other] for other in shape.skeleton.mirrored]
        return found + [(0, 0, 0)] * (count - len(found))


def _moved_span(span: Sequence[float], window: Sequence[float], scale: float, shift: float, side: int) -> list[float]:
    inside = (min(max(end, window[0]), window[1]) for end in span)
    return sorted(min(max(end * scale + shift, 0), side) for end in inside)


def _said(box: Box) -> str:
    return "from ({:g}, {:g}) to ({:g}, {:g})".format(*box)

"""Moves one object to where its pixels went."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shardwright.core.geometry import Geometry, Points, Size
from shardwright.core.rejects import Reason, Reject
from shardwright.features.cutting import filled, smallest_rectangle, visible_corners, visible_part
from shardwright.features.shapes import Box, OrientedBox, Runs, Shape, box_of_mask, corners_of, is_inside, quadrilateral
from shardwright.images.image import Pixels
from shardwright.images.masks import move_mask

_THINNEST = 1e-6  # of the picture's side. Below it, float32 cannot keep a box's edges apart.
_WHOLE = 1 - 1e-4  # files round their numbers, so a box may reach a hair past the edge
_OVERHANGING = 0.9
_ABSENT = 0.0, 0.0, 0


class MovedShape(NamedTuple):
    box: Box  # in the record's pixels
    area: float
    is_clipped: bool
    is_overhanging: bool  # a tenth of its box or more lies beyond the source picture
    is_fragment: bool  # a tile has less of it than --min-visible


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
        (left, top, right, bottom), (across, down) = shape.box, self._unit
        given = left * across, top * down, right * across, bottom * down
        in_source = self._share_in_source(shape, given)
        if needs_mask or shape.runs:
            self._check_outline(shape, needs_mask)
        if self._is_unmoved and in_source == 1:  # as most are
            box, box_area, share = given, _area(given), 1.0
        else:
            box, box_area = self._move_box(given)
            share = box_area / (_area(given) * self._growth)
        # A box that is turned grows, and one that is cut may have lost the object's widest part, or all of it.
        if share and (self._is_slanted or share < _WHOLE) and (shape.polygons or shape.runs):
            box, share = self._by_outline(shape, needs_mask) or (box, share)
        self._check_left(box, share)
        is_clipped = share < _WHOLE
        if shape.area > 0 and (self._is_unmoved or not is_clipped):
            area = shape.area * self._growth
        else:
            area = self._outlined_area(shape, needs_mask) or box_area
        return MovedShape(box, area, is_clipped, in_source <= _OVERHANGING, share < self._min_visible)

    def _share_in_source(self, shape: Shape, box: Box) -> float:
        """Of its box. Raises Reject for an object that the source picture itself does not show."""
        (left, top, right, bottom), (width, height) = box, self.geometry.source_size
        if not (right - left > _THINNEST * width and bottom - top > _THINNEST * height):
            raise Reject(Reason.NO_AREA, _in_words(box))
        if left >= 0 and top >= 0 and right <= width and bottom <= height:
            return 1
        if right <= 0 or bottom <= 0 or left >= width or top >= height:
            raise Reject(Reason.OFF_THE_PICTURE, f"{_in_words(box)} in {width}x{height}")
        of_box = _area((max(left, 0), max(top, 0), min(right, width), min(bottom, height))) / _area(box)
        share, what = of_box, "box"
        if of_box < _WHOLE and shape.polygons and not shape.runs:
            part = visible_part(self._outlines(shape), Geometry.identity((width, height)))
            if part.is_cut and part.whole_area:
                share, what = part.share, "outline"
        if share < self._min_visible or not share:
            detail = f"{1 - share:.0%} of the {what} {_in_words(box)} is outside {width}x{height}"
            raise Reject(Reason.OFF_THE_PICTURE, detail)
        return of_box

    def _check_outline(self, shape: Shape, needs_mask: bool) -> None:
        if shape.runs:
            if shape.runs.size != self.geometry.source_size:
                sizes = "its mask is {}x{}, and the image {}x{}".format(*shape.runs.size, *self.geometry.source_size)
                raise Reject(Reason.BAD_ANNOTATION, sizes)
            return
        # YOLO writes a polygon of four points just as it writes an oriented box.
        is_box = not shape.polygons or (isinstance(shape, OrientedBox) and not self._is_relative)
        if needs_mask and is_box:
            raise Reject(Reason.NO_OUTLINE, "it is a box, which makes no mask")

    def _check_left(self, box: Box, share: float) -> None:
        if not share or (share < self._min_visible and not self._keeps_fragments):
            raise Reject(Reason.CUT_AWAY, f"{share:.0%} of it is in the picture")
        width, height = self.geometry.size
        if box[2] - box[0] <= _THINNEST * width or box[3] - box[1] <= _THINNEST * height:
            raise Reject(Reason.CUT_AWAY, "only its edge is in the picture")

    def _move_box(self, box: Box) -> tuple[Box, float]:
        """The box around what is left of it, and the area that is left."""
        xx, xy, x, yx, yy, y = self.geometry.coefficients
        if xy == yx == 0:  # as for a resize, a flip or a tile
            window, (width, height) = self.geometry.window, self.geometry.size
            left, right = _moved_span(box[0::2], window[0::2], xx, x, width)
            top, bottom = _moved_span(box[1::2], window[1::2], yy, y, height)
            return (left, top, right, bottom), (right - left) * (bottom - top)
        part = visible_part([np.array(corners_of(box), np.float64)], self.geometry)
        return part.box, part.area

    def _by_outline(self, shape: Shape, needs_mask: bool) -> tuple[Box, float] | None:
        """The box around what is left of its outline, and the share that is left. None where its own box holds."""
        if shape.runs:
            return self._by_runs(shape.runs)
        part = visible_part(self._outlines(shape), self.geometry)
        if not part.whole_area or not (part.is_cut or self._is_slanted):
            return None
        if not needs_mask:
            return part.box, part.share
        if box := box_of_mask(filled(part.outlines, self.geometry.size)):  # so that the two agree to the pixel
            return box, part.share
        return part.box, 0 if part.is_cut else 1

    def _by_runs(self, runs: Runs) -> tuple[Box, float] | None:
        extent = runs.box()
        if not _area(extent):
            return None
        is_cut = self._move_box(extent)[1] < _WHOLE * _area(extent) * self._growth
        if not (is_cut or self._is_slanted):
            return None
        mask = move_mask(runs.pixels(), self.geometry, 0)
        if not (box := box_of_mask(mask)):
            return (extent, 0) if is_cut else None
        return box, min(1, np.count_nonzero(mask) / (runs.area() * self._growth)) if is_cut else 1

    def _outlined_area(self, shape: Shape, needs_mask: bool) -> float:
        """0 without an outline."""
        if shape.runs and self._is_unmoved:
            return shape.runs.area()
        if shape.runs or needs_mask:
            return int(np.count_nonzero(self.mask(shape)))
        return visible_part(self._outlines(shape), self.geometry).area if shape.polygons else 0

    def _outlines(self, shape: Shape) -> list[Points]:
        outlines = shape.outlines(self._is_relative)
        return [outline * self._unit for outline in outlines] if self._unit != (1, 1) else outlines

    def mask(self, shape: Shape) -> Pixels:
        """Of 0 and 1, at the record's size. Polygons are moved first and filled then, so that edges stay smooth."""
        if shape.runs:
            return move_mask(shape.runs.pixels(), self.geometry, 0)
        outlines = self._outlines(shape)
        if not self._is_unmoved:
            outlines = visible_part(outlines, self.geometry).outlines
        return filled(outlines, self.geometry.size)

    def corners(self, shape: Shape) -> Points:
        """Four, as shares of the record's picture."""
        shares: Points = np.clip(self._corners(shape) / self.geometry.size, 0, 1)
        return shares

    def _corners(self, shape: Shape) -> Points:
        outlines = self._outlines(shape)
        if (given := quadrilateral(outlines)) is not None:
            return visible_corners(given, self.geometry)
        outlines = _row_ends(self.mask(shape)) if shape.runs else visible_part(outlines, self.geometry).outlines
        if not outlines:
            return visible_corners(np.array(corners_of(shape.box)) * self._unit, self.geometry)
        return visible_corners(smallest_rectangle(np.concatenate(outlines)), Geometry.identity(self.geometry.size))

    def points(self, shape: Shape, count: int) -> list[tuple[float, float, int]]:
        """`count` points as shares of the record's picture. One that is not in it is absent."""
        geometry, found = self.geometry, list[tuple[float, float, int]]()
        given = np.array(shape.points, np.float64).reshape(-1, 3)
        source = given[:, :2] * self._unit
        shares = geometry.move(source) / geometry.size
        for (x, y), (across, down), visibility in zip(source.tolist(), shares.tolist(), given[:, 2], strict=True):
            is_shown = is_inside((x, y, x, y), geometry.window) and is_inside((across, down) * 2, (0, 0, 1, 1))
            if visibility > 0 and is_shown:
                found.append((min(1, max(0, across)), min(1, max(0, down)), min(2, math.ceil(visibility))))
            else:
                found.append(_ABSENT)
        if geometry.is_mirrored and shape.skeleton and len(shape.skeleton.mirrored) == len(found):
            found = [found[other] for other in shape.skeleton.mirrored]
        return found + [_ABSENT] * (count - len(found))


def _area(box: Box) -> float:
    return (box[2] - box[0]) * (box[3] - box[1])


def _moved_span(span: Sequence[float], window: Sequence[float], scale: float, shift: float, side: int) -> list[float]:
    inside = (min(max(end, window[0]), window[1]) for end in span)
    return sorted(min(max(end * scale + shift, 0), side) for end in inside)


def _row_ends(mask: Pixels) -> list[Points]:
    """The outer corners of the first and the last pixel in each row. They have the same hull as the mask."""
    rows = np.flatnonzero(mask.any(axis=1))
    if not len(rows):
        return []
    lefts, rights = mask[rows].argmax(axis=1), mask.shape[1] - mask[rows, ::-1].argmax(axis=1)
    return [np.c_[across, down].astype(np.float64) for across in (lefts, rights) for down in (rows, rows + 1)]


def _in_words(box: Box) -> str:
    return "from ({:g}, {:g}) to ({:g}, {:g})".format(*box)

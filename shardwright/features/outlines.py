"""Outlines that are drawn only when their image is converted, because that takes its size or another file."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from shardwright.core.geometry import Size
from shardwright.core.listing import File
from shardwright.core.rejects import Reason, Reject
from shardwright.features.mask_files import COLOUR, as_bad_mask, colour_value, read_mask, runs_by_value, runs_of
from shardwright.features.shapes import Runs, Shape
from shardwright.storage.base import Folder


class Outlines(Struct, frozen=True, gc=False):
    def identity(self) -> object:
        raise NotImplementedError

    def drawn(self, shapes: Sequence[Shape], size: Size, max_pixels: int) -> tuple[Shape, ...]:
        """`size` is the image's. Raises Reject."""
        raise NotImplementedError


class PanopticFile(Outlines, frozen=True, gc=False):
    """A PNG whose colours spell the ids of the segments, with red as the lowest byte. A shape's place is its id."""

    folder: Folder
    file: File

    def identity(self) -> object:
        return self.file

    def drawn(self, shapes: Sequence[Shape], size: Size, max_pixels: int) -> tuple[Shape, ...]:
        data = self.folder.read_unchanged(self.file.name, self.file.size, self.file.stamp)
        with as_bad_mask():
            found = runs_by_value(read_mask(data, [COLOUR], max_pixels, keeps_depth=True))
        by_id = {_segment_id(value): runs for value, runs in found.items()}
        if unlisted := by_id.keys() - {0, *(shape.place for shape in shapes)}:
            raise Reject(Reason.BAD_MASK, f"{self.file.name} has a segment {min(unlisted)}, which the JSON lacks")
        absent = Reason.BAD_ANNOTATION, f"{self.file.name} has no pixel of it"
        return tuple(
            replace(shape, box=runs.box(), runs=runs)
            if (runs := by_id.get(shape.place))
            else replace(shape, fault=shape.fault or absent)
            for shape in shapes
        )


def _segment_id(value: int) -> int:
    return colour_value(value & 255, value >> 8 & 255, value >> 16 & 255) - COLOUR if value & COLOUR else value


class PixelRuns(Outlines, frozen=True, gc=False):
    """Each shape's runs lack their size, and the last run of 0."""

    by_rows: bool

    def identity(self) -> object:
        return self.by_rows

    def drawn(self, shapes: Sequence[Shape], size: Size, max_pixels: int) -> tuple[Shape, ...]:
        return tuple(self._sized(shape, shape.runs, size) if shape.runs else shape for shape in shapes)

    def _sized(self, shape: Shape, runs: Runs, size: Size) -> Shape:
        rest = size[0] * size[1] - int(np.frombuffer(runs.lengths, "<u4").sum(dtype=np.int64))
        if rest < 0:
            return replace(shape, fault=(Reason.BAD_ANNOTATION, "its runs end beyond {}x{}".format(*size)))
        runs = Runs(size[::-1] if self.by_rows else size, runs.lengths + rest.to_bytes(4, "little"))
        runs = runs_of(runs.pixels().T) if self.by_rows else runs
        return replace(shape, box=runs.box(), runs=runs)

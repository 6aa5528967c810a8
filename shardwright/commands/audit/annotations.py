"""A record's boxes and masks, and what is suspect in them."""

import contextlib
import zlib
from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from msgspec import Struct

from shardwright.commands.audit.content import shrunk, working_copy
from shardwright.core.fields import RoleValues
from shardwright.core.geometry import Size
from shardwright.core.text import plain_text
from shardwright.dataset.records import Record
from shardwright.features.keys import (
    BOX,
    CLASS_ID,
    CLASS_MASK,
    CLASS_TEXT,
    CORNER_X,
    CORNER_Y,
    IGNORE,
    INSTANCE_MASK,
    IS_CROWD,
    XMIN,
)
from shardwright.features.mask_files import decode_mask
from shardwright.images.image import Pixels

DOUBLED, TWO_CLASSES, TINY_BOX, ODD_SIZE, ODD_SHAPE, EMPTY_MASK, COPIES_DISAGREE = OBJECT_KINDS = (
    "doubled", "two_classes", "tiny", "odd_size", "odd_shape", "empty_mask", "copies_disagree",
)  # fmt: skip
_SAME_OBJECT = 0.9  # intersection over union; people in a crowd stay under it
_TINY_BELOW = 2.5  # pixels
_EDGE = 0.002  # of the picture
LEAST_SHARED = 0.5  # of two outlines of one object
CELLS = 64

Box = tuple[float, float, float, float]  # left, top, right and bottom, as shares of the picture


class StoredObject(Struct, frozen=True, order=True, gc=False):
    number: int  # in its record
    name: str
    box: Box
    is_crowd: bool = False

    def sides(self, size: Size) -> tuple[float, float]:
        """In pixels."""
        left, top, right, bottom = self.box
        return (right - left) * size[0], (bottom - top) * size[1]

    @property
    def is_at_edge(self) -> bool:
        """Then the box may hold only a part of its object."""
        return min(self.box) <= _EDGE or max(self.box) >= 1 - _EDGE

    def is_tiny(self, size: Size) -> bool:
        """The sliver of an object that the picture's edge cuts off is not."""
        sides = self.sides(size)
        return (max(sides) if self.is_at_edge else min(sides)) < _TINY_BELOW


class Oddity(Struct, frozen=True, order=True, gc=False):
    kind: str
    objects: tuple[StoredObject, ...] = ()  # none if it is about the whole record
    detail: str = ""


class Annotations(Struct, frozen=True, gc=False):
    objects: tuple[StoredObject, ...]
    oddities: tuple[Oddity, ...] = ()
    # These three serve to compare the record with its copies.
    mask: bytes = b""  # the class ids of 64x64 cells, deflated; empty without masks
    brightness: bytes = b""  # of the same cells
    further: tuple[str, ...] = ()  # the labels of the other targets


def annotations_of(record: Record, pixels: Pixels, size: Size) -> Annotations | None:
    """None where the records have neither boxes nor masks. What is malformed is left out: `verify` names it."""
    if not record.features.has_spatial_target:
        return None
    values = target_values(record)
    objects = _objects_in(values) if XMIN in values else []
    oddities = [Oddity(TINY_BOX, (each,), _pixels_of(each, size)) for each in objects if each.is_tiny(size)]
    oddities += _repeated([each for each in objects if not each.is_crowd], values)
    cells = None
    with contextlib.suppress(ValueError):
        if values.get(INSTANCE_MASK) and len(values[INSTANCE_MASK]) == len(values[XMIN]):
            cells = _painted(objects, values, oddities)
        if values.get(CLASS_MASK):
            mask = decode_mask(values[CLASS_MASK][0])
            cells = _cells_of(mask)
            # Among boxes, an image without objects is a deliberate negative.
            if (objects or XMIN not in values) and not np.any((mask > 0) & (mask != IGNORE)):
                oddities.append(Oddity(EMPTY_MASK, (), "no pixel has a class"))
    deflated = b"" if cells is None else zlib.compress(cells.tobytes(), 1)
    brightness = shrunk(working_copy(pixels)[..., 0], CELLS, CELLS).tobytes()
    further = tuple(each.describe(record.values(each)) for each in record.features.further_targets.values())
    return Annotations(tuple(objects), tuple(oddities), deflated, brightness, further)


def target_values(record: Record) -> RoleValues:
    return {role: found for each in record.features.targets for role, found in record.values(each).items()}


def _objects_in(values: RoleValues) -> list[StoredObject]:
    boxes = list(zip(*(values[key] for key in BOX), strict=False))
    names = values.get(CLASS_TEXT) or values[CLASS_ID]
    crowds = values.get(IS_CROWD) or [0] * len(boxes)
    return [
        StoredObject(number, plain_text(name), box, bool(is_crowd))
        for number, (box, name, is_crowd) in enumerate(zip(boxes, names, crowds, strict=False))
        if -1 <= box[0] <= box[2] <= 2 and -1 <= box[1] <= box[3] <= 2
    ]


def _pixels_of(stored: StoredObject, size: Size) -> str:
    return "{:g} by {:g} pixels".format(*(round(side, 1) for side in stored.sides(size)))


def _cells_of(mask: np.ndarray) -> np.ndarray:
    return cv2.resize(mask, (CELLS, CELLS), interpolation=cv2.INTER_NEAREST_EXACT)


def _painted(objects: list[StoredObject], values: RoleValues, oddities: list[Oddity]) -> np.ndarray:
    """The objects' masks as one mask of classes. The empty ones go into `oddities`."""
    cells = np.zeros((CELLS, CELLS), np.uint8)
    for each in objects:
        if not (mask := decode_mask(values[INSTANCE_MASK][each.number])).any():
            oddities.append(Oddity(EMPTY_MASK, (each,), "its mask has no pixel"))
        # The maximum does not depend on the order of the objects.
        id = 1 + zlib.crc32(each.name.encode(errors="replace")) % (IGNORE - 1)
        np.maximum(cells, id, out=cells, where=_cells_of(mask) > 0)
    return cells


def boxes_of(objects: Sequence[StoredObject]) -> np.ndarray:
    return np.array([each.box for each in objects], float).reshape(-1, 4)


def areas(boxes: np.ndarray) -> np.ndarray:
    return np.asarray(np.maximum(boxes[..., 2:] - boxes[..., :2], 0).prod(axis=-1))


def overlaps(box: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Intersection over union."""
    shared = areas(np.hstack([np.maximum(box[:2], others[:, :2]), np.minimum(box[2:], others[:, 2:])]))
    return np.asarray(shared / np.maximum(areas(box) + areas(others) - shared, 1e-30))


def _repeated(objects: list[StoredObject], values: RoleValues) -> Iterator[Oddity]:
    """Each box that repeats an earlier one, once."""
    boxes = boxes_of(objects)
    for at, later in enumerate(objects[1:], 1):
        close = np.flatnonzero(overlaps(boxes[at], boxes[:at]) >= _SAME_OBJECT)
        earlier = sorted((objects[each] for each in close), key=lambda each: each.name != later.name)
        if first := next((each for each in earlier if _are_one_object(each, later, values)), None):
            if first.name == later.name:
                yield Oddity(DOUBLED, (first, later), f"one {first.name} has two boxes")
            else:
                yield Oddity(TWO_CLASSES, (first, later), f"one box is both {first.name} and {later.name}")


def _are_one_object(one: StoredObject, other: StoredObject, values: RoleValues) -> bool:
    """Two objects that cross each other can have one box. Their corners or masks tell them apart."""
    last = max(one.number, other.number)
    if min(len(values.get(CORNER_X, ())), len(values.get(CORNER_Y, ()))) >= 4 * last + 4:
        corners = np.nan_to_num(np.array([values[CORNER_X][: 4 * last + 4], values[CORNER_Y][: 4 * last + 4]], "f").T)
        first, second = (cv2.convexHull(1000 * corners.reshape(-1, 4, 2)[each.number]) for each in (one, other))
        shared = cv2.intersectConvexConvex(first, second)[0]
        return bool(shared >= LEAST_SHARED * (cv2.contourArea(first) + cv2.contourArea(second) - shared))
    if len(values.get(INSTANCE_MASK, ())) > last:
        with contextlib.suppress(ValueError):
            first, second = (decode_mask(values[INSTANCE_MASK][each.number]) > 0 for each in (one, other))
            return bool(np.count_nonzero(first & second) >= LEAST_SHARED * np.count_nonzero(first | second))
    # Any two things that are larger than the picture have the picture for their box.
    cut_sides = sum(not _EDGE < edge < 1 - _EDGE for edge in one.box)
    return cut_sides < 3 or one.name == other.name

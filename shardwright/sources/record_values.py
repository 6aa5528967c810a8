"""The annotations and the further columns of records, as values that a new build can write again."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from shardwright.core.fields import Field, Fields
from shardwright.core.names import LIST_OF, class_name
from shardwright.core.rejects import Reason, Reject
from shardwright.core.text import as_text
from shardwright.core.values import Declarations, Value
from shardwright.dataset.statistics import ExampleValues
from shardwright.features import keys
from shardwright.features.columns import COLUMN_PREFIX, Scalar
from shardwright.features.mask_files import as_bad_mask, read_mask, runs_of
from shardwright.features.masks import Segmentation, StoredMasks
from shardwright.features.objects import Objects
from shardwright.features.shapes import OrientedBox, Shape, pack_polygon, skeleton_of
from shardwright.storage.spans import Span

_FARTHEST = 2  # a box may stick out of its picture, but a coordinate beyond this counts pixels
SOURCE_ID = "image/source_id"
# The key that shows each of --targets.
TARGET_KEYS = {
    "boxes": keys.XMIN,
    "oriented-boxes": keys.CORNER_X,
    "instances": keys.INSTANCE_MASK,
    "keypoints": keys.POINT_X,
    "segmentation": keys.CLASS_MASK,
    "captions": keys.CAPTION,
}


class CarriedColumn(Scalar, frozen=True, gc=False):
    type: str


def carried_columns(features: ExampleValues, fields: Fields) -> tuple[tuple[str, Value], ...]:
    return tuple(
        (COLUMN_PREFIX + key, CarriedColumn(tuple(features[key].items), _type_of(field)))
        for key, field in fields.items()
        if key in features
    )


def _type_of(field: Field) -> str:
    return field.type if field.length == 1 else LIST_OF + field.type


def _column(features: ExampleValues, key: str, kind: str) -> Sequence[Any]:
    return features[key].items if key in features and features[key].kind == kind else ()


class RecordAnnotations:
    """Reads those of one file. `targets` are what is read, and `implies` what is written without --targets."""

    def __init__(self, targets: Sequence[str], implies: tuple[str, ...], masks: StoredMasks, max_pixels: int) -> None:
        self.targets, self._implies, self._masks, self._max_pixels = targets, implies, masks, max_pixels
        self.ids: dict[str, int] = {}  # as the records pair them with names
        self._point_names: dict[str, tuple[str, ...]] = {}

    def declared(self) -> Declarations:
        """Once all records have been read."""
        most = max(map(len, self._point_names.values()), default=0)
        return replace(self._masks.declared(), keypoints=most, point_names=tuple(self._point_names.items()))

    def of(self, features: ExampleValues, span_of: Callable[[bytes], Span]) -> Value:
        """Raises Reject."""
        mask: Segmentation | None = None
        if "segmentation" in self.targets:
            if len(found := _column(features, keys.CLASS_MASK, "bytes")) != 1:
                raise Reject(Reason.BAD_MASK, f"it does not have one under {keys.CLASS_MASK}")
            mask = self._masks.mask("in its record", found[0], span_of(found[0]))
            if "boxes" not in self.targets:
                return mask
        id = b"".join(_column(features, SOURCE_ID, "bytes"))
        return Objects(
            self._shapes(features),
            "object {} of its record",
            is_relative=True,
            stated_id=int(id) if id.isdigit() and len(id) < 19 else None,
            captions=tuple(map(as_text, _column(features, keys.CAPTION, "bytes"))),
            mask=mask,
            implies=self._implies,
        )

    def _shapes(self, features: ExampleValues) -> tuple[Shape, ...]:
        sides = [_column(features, key, "float") for key in keys.BOX]
        numbers, texts = _column(features, keys.CLASS_ID, "int64"), _column(features, keys.CLASS_TEXT, "bytes")
        names = [class_name(as_text(text)) for text in texts] or list(map(str, numbers))
        if any(len(each) != len(names) for each in (*sides, numbers or names)):
            raise Reject(Reason.UNREADABLE_ROW, "its lists of boxes and classes differ in length")
        if not all(math.isfinite(value) and abs(value) <= _FARTHEST for side in sides for value in side):
            raise Reject(Reason.UNREADABLE_ROW, "its boxes do not run from 0 to 1")
        for name, number in zip(names, numbers, strict=False):
            self.ids.setdefault(name, number)
        types = {key: type for each in ("boxes", *self.targets) for key, type in keys.LIST_TYPES.get(each, {}).items()}
        lists = {key: _column(features, key, type) for key, type in types.items()}
        if odd := [key for key, items in lists.items() if len(items) % max(1, len(names))]:
            raise Reject(Reason.UNREADABLE_ROW, f"its {odd[0]} has no equal share for each of its {len(names)} boxes")
        return tuple(
            self._shape(name, at + 1, {key: _share(items, at, len(names)) for key, items in lists.items()})
            for at, name in enumerate(names)
        )

    def _shape(self, name: str, place: int, own: Mapping[str, Sequence[Any]]) -> Shape:
        corners = _pairs(own, keys.CORNER_X, keys.CORNER_Y)
        is_oriented = len(corners) == 4 and all(abs(value) <= _FARTHEST for corner in corners for value in corner)
        shape = (OrientedBox if is_oriented else Shape)(
            name,
            place,
            (own[keys.XMIN][0], own[keys.YMIN][0], own[keys.XMAX][0], own[keys.YMAX][0]),
            (pack_polygon(corners, is_relative=True),) if is_oriented else (),
            area=next((area for area in own[keys.AREA] if math.isfinite(area)), 0),
            is_crowd=any(own[keys.IS_CROWD]),
            is_difficult=any(own[keys.DIFFICULT]),
            fault=None if name else (Reason.BAD_ANNOTATION, "it has no class"),
        )
        for data in own.get(keys.INSTANCE_MASK, ())[:1]:
            with as_bad_mask():
                mask = read_mask(data, (), self._max_pixels)
            shape = replace(shape, runs=runs_of(mask))
        return self._with_points(shape, own)

    def _with_points(self, shape: Shape, own: Mapping[str, Sequence[Any]]) -> Shape:
        """A class with fewer points than another has points without names after its own."""
        places, texts = _pairs(own, keys.POINT_X, keys.POINT_Y), own.get(keys.POINT_TEXT)
        names = tuple(filter(None, map(as_text, texts))) if texts else tuple(map(str, range(len(places))))
        if not names:
            return shape
        self._point_names.setdefault(shape.name, names)
        seen = own[keys.POINT_VISIBILITY] or [2] * len(places)
        marked = (
            (x, y, each) if math.isfinite(x + y) else (0, 0, 0) for (x, y), each in zip(places, seen, strict=False)
        )
        points = tuple(value for point in marked for value in point)[: 3 * len(names)]
        return replace(shape, points=points, skeleton=skeleton_of(names))


def _share(items: Sequence[Any], at: int, objects: int) -> Sequence[Any]:
    each = len(items) // objects
    return items[at * each : (at + 1) * each]


def _pairs(own: Mapping[str, Sequence[Any]], across: str, down: str) -> list[tuple[float, float]]:
    return list(zip(own.get(across, ()), own.get(down, ()), strict=False))

"""A column of objects as Hugging Face has it, and what the four numbers of its boxes are."""

import contextlib
import json
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from shardwright.core.errors import Candidate
from shardwright.core.geometry import Size
from shardwright.core.listing import LabelNotes
from shardwright.core.names import class_name
from shardwright.core.rejects import Reason, Reject
from shardwright.core.values import Declarations
from shardwright.core.vocabulary import plain_name
from shardwright.features.objects import Objects
from shardwright.features.shapes import Box, Shape, pack_polygon
from shardwright.images import pillow
from shardwright.images.sniff import image_format
from shardwright.tables.table import Cell, TableError, cell_text, excerpt, to_cell

OBJECTS_NAME = re.compile(r"objects?|annotations?|instances|detections|faces")
# The keys of an object, without their case and punctuation. An earlier pattern wins over a later one.
_KEYS = {
    "box": (r"b?box(es)?|bbox(e?s)?|boundingbox(es)?",),
    "class": (
        r"category|categories|labels?|class(es)?",
        r"(category|label|class)?(name|text)s?",
        r"(category|label|class)(id|index)s?|types?|tags?",
    ),
    "area": ("areas?",),
    "crowd": ("iscrowd",),
    "difficult": ("(is)?difficult",),
    "polygons": ("segmentations?|polygons?",),
}
_FORMS: dict[str, tuple[str, Callable[[float, float, float, float], Box]]] = {
    "xywh": ("the top left corner and the size", lambda x, y, w, h: (x, y, x + w, y + h)),
    "xyxy": ("two corners", lambda left, top, right, bottom: (left, top, right, bottom)),
    "center_xywh": ("the centre and the size", lambda x, y, w, h: (x - w / 2, y - h / 2, x + w / 2, y + h / 2)),
    "yxyx": ("two corners with y first", lambda top, left, bottom, right: (left, top, right, bottom)),
}
_OVERHANG, _MISFITS = 0.05, 0.05  # shares: of a picture's side, and of the boxes
_ORIENTATION = 0x0112
Entry = dict[str, Any]  # one object, by the roles in _KEYS
SampledRow = tuple[Mapping[str, Any], Callable[[], Size | None]]  # its cells, and what gives the size of its image


def decoded(cell: Cell) -> Any:
    """The lists and objects that a table holds as text."""
    if not isinstance(cell, str):
        return list(map(decoded, cell))
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(cell) if cell[:1] in ("[", "{") else cell or None
    return cell


def upright_size(data: bytes) -> Size | None:
    with contextlib.suppress(Reject), pillow.opened(data, format := image_format(data)) as image:
        is_turned = format == "JPEG" and image.getexif().get(_ORIENTATION) in (5, 6, 7, 8)
        return image.size[::-1] if is_turned else image.size
    return None


def roles_of(keys: Iterable[str]) -> dict[str, str]:
    """Which of these keys holds the box, the class and so on."""
    names, roles = {key: plain_name(key) for key in keys}, {}
    for role, patterns in _KEYS.items():
        if found := [key for pattern in patterns for key in names if re.fullmatch(pattern, names[key])]:
            roles[role] = found[0]
    return roles


class ObjectColumns(NamedTuple):
    column: str  # empty where the boxes and their classes are columns themselves
    keys: Mapping[str, str]  # by role

    @property
    def name(self) -> str:
        return self.column or self.keys["box"]

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,) if self.column else tuple(self.keys.values())

    def entries(self, row: Mapping[str, Any]) -> list[Entry] | None:
        """None for a row that says nothing. Raises Reject."""
        cell = row.get(self.column) if self.column else row
        if isinstance(cell, list) and all(isinstance(each, dict) for each in cell):
            return [{role: each.get(key) for role, key in self.keys.items()} for each in cell]
        if cell is not None and not isinstance(cell, Mapping):
            raise Reject(Reason.UNREADABLE_ROW, f"{self.column!r} holds no objects")
        own = {role: cell[key] for role, key in self.keys.items() if cell and cell.get(key) is not None}
        if (boxes := own.get("box")) is None:
            return None
        if _is_one_box(boxes):
            return [own]
        own = {role: each for role, each in own.items() if each != [] or role in ("box", "class")}
        if not all(isinstance(each, list) and len(each) == len(boxes) for each in own.values()):
            raise Reject(Reason.UNREADABLE_ROW, f"the lists in {self.name!r} differ in length")
        return [dict(zip(own, each, strict=True)) for each in zip(*own.values(), strict=True)]


def _is_one_box(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 4 and all(isinstance(each, int | float | str) for each in value)


def find_object_columns(sample: Sequence[Mapping[str, Any]], may_be_flat: bool) -> list[ObjectColumns]:
    found, names = [], list(dict.fromkeys(name for row in sample for name in row))
    for name in names:
        cells = [row.get(name) for row in sample]
        objects = [each for cell in cells for each in (cell if isinstance(cell, list) else [cell])[:20]]
        keys = roles_of(dict.fromkeys(key for each in objects if isinstance(each, dict) for key in each))
        if "box" in keys:
            found.append(ObjectColumns(name, keys))
        elif name == "objects" and not any(cells):  # its first rows have none
            found.append(ObjectColumns(name, {"box": "bbox", "class": "category"}))
    return found if found or not may_be_flat else _flat_object_columns(sample, names)


def _flat_object_columns(sample: Sequence[Mapping[str, Any]], names: list[str]) -> list[ObjectColumns]:
    """Where the boxes and their classes are columns themselves."""
    if "box" not in (keys := roles_of(names)):
        return []
    lists: list[list[Any]] = [row[keys["box"]] for row in sample if isinstance(row.get(keys["box"]), list)]
    if any(map(_is_one_box, lists)):
        return [ObjectColumns("", keys)]
    if not any(_is_one_box(box) for each in lists for box in each):
        return []
    # Beside a list of boxes, a single value is about the whole image.
    of_lists = (name for name in names if any(isinstance(row.get(name), list) for row in sample))
    return [ObjectColumns("", roles_of(of_lists))]


def _numbers(box: Any) -> list[float]:
    """Raises ValueError."""
    if not _is_one_box(box):
        raise ValueError("its box is not four numbers")
    if not math.isfinite(sum(numbers := list(map(float, box)))):
        raise ValueError("a coordinate is not a finite number")
    return numbers


def _stated_size(row: Mapping[str, Any]) -> Size | None:
    with contextlib.suppress(ValueError, TypeError, OverflowError):
        width, height = (int(row.get(side) or row.get(f"image_{side}") or 0) for side in ("width", "height"))
        return (width, height) if min(width, height) > 0 else None
    return None


class _SampledBox(NamedTuple):
    numbers: list[float]
    area: Any
    size: Size | None


def _sampled_boxes(columns: ObjectColumns, sample: Iterable[SampledRow]) -> list[_SampledBox]:
    boxes = []
    for row, size_of in sample:
        with contextlib.suppress(Reject, ValueError):
            if entries := columns.entries(row):
                size = _stated_size(row) or size_of()
                boxes += [_SampledBox(_numbers(each["box"]), each.get("area"), size) for each in entries]
    return [box for box in boxes if any(box.numbers)]


def _fitting_formats(boxes: Sequence[_SampledBox]) -> list[str]:
    """One, if the areas or the pictures' sizes leave no other."""
    is_relative = sum(max(map(abs, box.numbers)) <= 1.5 for box in boxes) > 0.98 * len(boxes)

    def fits(box: _SampledBox, form: str) -> bool:
        left, top, right, bottom = _FORMS[form][1](*box.numbers)
        size = (1, 1) if is_relative else box.size
        if right < left or bottom < top or not size:
            return left <= right and top <= bottom
        return max(-left / size[0], -top / size[1], right / size[0] - 1, bottom / size[1] - 1) <= _OVERHANG

    def has_area(box: _SampledBox, form: str) -> bool:
        left, top, right, bottom = _FORMS[form][1](*box.numbers)
        with contextlib.suppress(ValueError, TypeError, OverflowError):
            return math.isclose(float(box.area), (right - left) * (bottom - top), rel_tol=0.001, abs_tol=1)
        return False

    def fitting(*forms: str) -> list[str]:
        return [form for form in forms if sum(not fits(box, form) for box in boxes) <= _MISFITS * len(boxes)]

    if is_relative:
        return [f"rel_{form}" for form in fitting(*_FORMS) or _FORMS]
    # In pixels, these two are what Hugging Face's datasets have. Another is only ever offered.
    if len(usual := fitting("xywh", "xyxy")) == 2:
        exact = [form for form in usual if sum(has_area(box, form) for box in boxes) > 0.9 * len(boxes)]
        return exact or usual
    return usual or [*fitting("center_xywh", "yxyx"), "xywh", "xyxy"]


def box_format_of(
    columns: ObjectColumns, sample: Iterable[SampledRow], training: Callable[[], Iterable[SampledRow]]
) -> str:
    """`training` gives the first rows of the dataset, for rows that leave it open. Raises TableError."""
    formats = _fitting_formats(boxes) if (boxes := _sampled_boxes(columns, sample)) else []
    if len(formats) != 1 and (others := _sampled_boxes(columns, training())):
        shared = [form for form in _fitting_formats(others) if form in formats or not formats]
        formats, boxes = shared if len(shared) == 1 or not formats else formats, boxes or others
    if len(formats) == 1:
        return formats[0]
    example = (
        f"such as [{', '.join(f'{each:g}' for each in boxes[0].numbers)}]"
        if boxes
        else "of which the first rows have none"
    )
    ways = (
        Candidate(f"for {_FORMS[form.removeprefix('rel_')][0]}", box_format=form)
        for form in formats or ("xywh", "xyxy")
    )
    raise TableError(f"the boxes in {excerpt(columns.name)}, {example}, do not show their format", *ways)


class ObjectReader:
    def __init__(self, columns: ObjectColumns, format: str, classes: Mapping[int, str]) -> None:
        """`classes` are the names of the ids, where the file has them."""
        self._columns, self._format, self._is_relative = columns, format, format.startswith("rel_")
        self._classes = {str(id): name for id, name in classes.items()}

    def objects(self, row: Mapping[str, Any]) -> Objects:
        """Raises Reject."""
        if (entries := self._columns.entries(row)) is None:
            return Objects(is_listed=False)
        shapes = tuple(self._shape(entry, place) for place, entry in enumerate(entries, 1))
        id = cell_text(to_cell(row.get("image_id")))
        return Objects(
            shapes,
            "object {} of its row",
            None if self._is_relative else _stated_size(row),
            self._is_relative,
            int(id) if re.fullmatch("[0-9]{1,18}", id) else None,
        )

    def _shape(self, entry: Entry, place: int) -> Shape:
        name = class_name(cell_text(to_cell(entry.get("class")))) if "class" in self._columns.keys else "object"
        try:
            if not name or name == "-1" or (self._classes and name not in self._classes):
                raise ValueError(f"its class {name} is none of the classes" if name else "it has no class")
            box = _FORMS[self._format.removeprefix("rel_")][1](*_numbers(entry["box"]))
            is_crowd, is_difficult = (str(entry.get(role)).lower() in ("1", "true") for role in ("crowd", "difficult"))
            polygons = self._polygons(entry.get("polygons"))
        except (ValueError, OverflowError) as error:
            return Shape("", place, fault=(Reason.BAD_ANNOTATION, str(error)[:200]))
        return Shape(self._classes.get(name, name), place, box, polygons, is_crowd=is_crowd, is_difficult=is_difficult)

    def _polygons(self, given: Any) -> tuple[bytes, ...]:
        """Without them, the object still has its box, and a build that needs its outline drops it for that."""
        with contextlib.suppress(ValueError, TypeError):
            if isinstance(given, list) and given:
                rings = given if isinstance(given[0], list) and len(given[0]) != 2 else [given]
                return tuple(pack_polygon(ring, self._is_relative) for ring in rings)
        return ()

    def notes(self) -> LabelNotes:
        key = self._columns.keys.get("class")
        classes = f"their classes in {key!r}" if key else "no classes"
        form = f"{self._format}, {_FORMS[self._format.removeprefix('rel_')][0]}"
        return LabelNotes(
            (("Labels", f"objects in {self._columns.name!r}, with {classes}"), ("Box format", form)),
            declared=Declarations(is_annotations=True, unlisted=Objects()),
            classes=tuple((name, int(id)) for id, name in self._classes.items()),
            obeyed=("box_format",),
        )

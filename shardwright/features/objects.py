"""Objects with their boxes and, as --targets asks, their masks and keypoints."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from msgspec.structs import replace

from shardwright.core.errors import UsageError
from shardwright.core.fields import Fields, RoleValues, list_of
from shardwright.core.geometry import Geometry, Size
from shardwright.core.hashing import bulk_fingerprint
from shardwright.core.outcome import AnnotationOutcome
from shardwright.core.rejects import ImageWarning, Reason, Reject
from shardwright.core.tally import by_count
from shardwright.core.text import as_text, name_bytes, some_of
from shardwright.core.values import Declarations, LabelRules, Value
from shardwright.features import stored_objects
from shardwright.features.base import ExportedLabels, LoadSettings, Spatial, Target, TransformContext
from shardwright.features.captions import Captions
from shardwright.features.drawing import draw_annotations
from shardwright.features.keys import (
    AREA,
    BOX,
    CAPTION,
    CLASS_ID,
    CLASS_MASK,
    CLASS_TEXT,
    DIFFICULT,
    IGNORE,
    INSTANCE_MASK,
    IS_CROWD,
    LIST_TYPES,
    POINT_COUNT,
    POINT_TEXT,
    POINT_VISIBILITY,
    POINT_X,
    POINT_Y,
)
from shardwright.features.mask_files import decode_mask, encode_mask
from shardwright.features.masks import Paintable, Segmentation, label_map
from shardwright.features.placing import MovedShape, Placer
from shardwright.features.shapes import Shape
from shardwright.images.image import Pixels
from shardwright.images.masks import move_mask
from shardwright.options.build import BuildOptions
from shardwright.options.labels import TARGET_NAMES

_BOX_AS_MASK = ImageWarning(
    "had an object without an outline, whose whole box became its mask", "For boxes alone, leave out --targets."
)
_UNSWAPPED = ImageWarning(
    "had keypoints that were mirrored, and nothing says which are left and right",
    "Give flip_idx in data.yaml, or name the points left_… and right_…, or leave out flip.",
)


class Objects(Paintable, frozen=True, gc=False):
    kind: ClassVar[str] = "objects"
    first_id: ClassVar[int] = 1
    offers: ClassVar[tuple[str, ...]] = TARGET_NAMES
    shapes: tuple[Shape, ...] = ()
    origin: str = ""  # what a shape's place counts in, as in "line {} of a.txt"
    stated_size: Size | None = None
    is_relative: bool = False  # coordinates run from 0 to 1
    stated_id: int | None = None
    is_listed: bool = True  # False where only a list of a split's images names this one
    captions: tuple[str, ...] = ()
    mask: Segmentation | None = None
    # These two are settled by the whole dataset.
    keypoints: int = 0  # for each object
    has_mask_files: bool = False

    def as_written(self) -> object:
        return self.shapes, self.stated_size, self.stated_id, self.captions, self.mask and self.mask.as_written()

    def identity(self) -> object:
        return bulk_fingerprint(self.as_written())

    def is_blank(self) -> bool:
        return not self.is_listed

    def merged(self, other: Value) -> Value | None:
        if isinstance(other, Captions):
            return replace(self, captions=self.captions + other.captions)
        if isinstance(other, Segmentation):
            return replace(self, mask=other, is_listed=True)
        if isinstance(other, Objects) and not (self.is_listed and other.is_listed):
            return self if self.is_listed else other
        if not isinstance(other, Objects) or other.is_relative != self.is_relative:
            return None
        if len({self.stated_size, other.stated_size} - {None}) > 1:
            return None
        # COCO has a person in two files, with keypoints in one.
        shapes = {(s.place, s.name, s.box): s for s in sorted(self.shapes + other.shapes, key=lambda s: bool(s.points))}
        order = dict.fromkeys((shape.place, shape.name, shape.box) for shape in self.shapes + other.shapes)
        return replace(
            self, shapes=tuple(shapes[key] for key in order), stated_size=self.stated_size or other.stated_size
        )

    @classmethod
    def with_declarations(cls, rules: LabelRules, declared: Sequence[Declarations]) -> LabelRules:
        if any(each.mask_values for each in declared):
            masks = Segmentation.with_declarations(LabelRules(Segmentation), declared)
            rules = replace(rules, mask_classes=masks.mask_classes, warnings=masks.warnings)
        return replace(rules, keypoints=max((each.keypoints for each in declared), default=0))

    def resolved(self, rules: LabelRules) -> Value:
        shapes, mask = self.shapes, self.mask
        if rules.classes:
            shapes = tuple(
                shape
                if shape.fault or shape.name in rules.classes
                else replace(shape, fault=(Reason.OUTSIDE_CLASSES, repr(shape.name)))
                for shape in shapes
            )
        if mask:
            mask = mask.resolved(rules)
        return replace(
            self, shapes=shapes, mask=mask, keypoints=rules.keypoints, has_mask_files=bool(rules.mask_classes)
        )

    def classes(self) -> tuple[str, ...]:
        return tuple(shape.name for shape in self.shapes if not shape.fault)

    def annotations(self) -> int:
        return len(self.shapes)

    def image_id(self) -> int | None:
        return self.stated_id

    def label_count(self) -> int:
        return len(self.classes()) + len(self.captions) + bool(self.mask)

    def __str__(self) -> str:
        return tally_of(self.classes())

    def placed(
        self, context: TransformContext, outcome: AnnotationOutcome, needs_masks: bool, min_visible: float
    ) -> tuple[Placer, list[tuple[Shape, MovedShape]]]:
        """Those that are left in the stored image. The others go into `outcome`. Raises Reject."""
        geometry, warnings = context.geometry_from(self.stated_size, "its annotations say")
        placer, kept, noticed = (
            Placer(geometry, self.is_relative, min_visible),
            [],
            set(warnings if self.shapes else ()),
        )
        for shape in self.shapes:
            try:
                kept.append((shape, moved := placer.move(shape, needs_masks)))
            except Reject as reject:
                outcome.dropped.append(reject.of(self.origin.replace("{}", str(shape.place), 1)))
                continue
            left, top, right, bottom = moved.box
            outcome.classes.append(shape.name)
            outcome.clipped += moved.is_clipped
            outcome.box_sides.append(int(math.sqrt((right - left) * (bottom - top))))
            if needs_masks and not (shape.polygons or shape.runs):
                noticed.add(_BOX_AS_MASK)
            if (
                geometry.is_mirrored
                and shape.skeleton
                and not shape.skeleton.mirrored
                and "keypoints" in context.options.targets
            ):
                noticed.add(_UNSWAPPED)
        outcome.warnings = tuple(sorted(noticed))
        return placer, kept

    def painted(self, context: TransformContext, classes: Mapping[str, int]) -> tuple[Pixels, AnnotationOutcome]:
        options, outcome = context.options, AnnotationOutcome()
        min_visible = options.min_visible if "boxes" in options.targets else 0
        placer, kept = self.placed(context, outcome, not self.has_mask_files, min_visible)
        if self.mask:
            return self.mask.painted(context, {})[0], outcome
        if self.has_mask_files:
            return np.full(placer.geometry.size[::-1], IGNORE, np.uint8), outcome
        canvas = move_mask(np.zeros(placer.geometry.source_size[::-1], np.uint8), placer.geometry, IGNORE)
        for shape, moved in kept:
            canvas[moved.mask() > 0] = _pixel_id(classes[shape.name])
        return canvas, outcome


class ObjectFeature(Target, Spatial, frozen=True, kw_only=True):
    kind: ClassVar[str] = Objects.kind
    unit: ClassVar[str] = "object"

    @classmethod
    def planned(cls, name: str, kind: type[Value], options: BuildOptions, classes: dict[str, int]) -> Self | None:
        if kind is not Objects or "boxes" not in (wanted := options.targets or ("boxes",)):
            return None
        fields = {key: list_of(type) for each in wanted for key, type in LIST_TYPES.get(each, {}).items()}
        return cls.under_own_keys(fields, source=name, classes=classes)

    @classmethod
    def found_in(cls, fields: Fields) -> Self | None:
        """ImageNet's records have boxes too, but no class for each."""
        types = {key: type for each in LIST_TYPES.values() for key, type in each.items()}
        own = {key: fields[key] for key, type in types.items() if key in fields and fields[key].type == type}
        if POINT_Y not in own:
            own.pop(POINT_X, None)
        return cls.under_own_keys(own) if {*BOX, CLASS_ID} <= own.keys() else None

    def encode(self, value: Objects, context: TransformContext) -> RoleValues:
        context.annotations = outcome = AnnotationOutcome()
        paints = "segmentation" in context.options.targets and not value.has_mask_files
        placer, kept = value.placed(
            context, outcome, paints or INSTANCE_MASK in self.fields, context.options.min_visible
        )
        values: dict[str, list[Any]] = {role: [] for role in self.fields}
        for shape, moved in kept:
            _add_box(values, shape, moved, placer.geometry.size, self.classes[shape.name])
            if INSTANCE_MASK in values:
                values[INSTANCE_MASK].append(encode_mask(moved.mask()))
            if POINT_X in values:
                _add_points(values, shape, placer.points(shape, value.keypoints))
        return values

    def check(self, values: RoleValues) -> None:
        stored_objects.check_objects(values, self.classes)

    def describe(self, values: RoleValues) -> str:
        return tally_of(list(map(as_text, values.get(CLASS_TEXT, ()))) or list(map(str, values[CLASS_ID])))

    def stored_classes(self, values: RoleValues) -> tuple[Sequence[int], Sequence[bytes]]:
        return values[CLASS_ID], values.get(CLASS_TEXT, ())

    def decode(self, values: RoleValues) -> dict[str, Any]:
        if INSTANCE_MASK not in values:
            return {}
        masks = [decode_mask(data) > 0 for data in values[INSTANCE_MASK]]
        sides = [(values.get(side) or [0])[0] for side in ("height", "width")]
        return {INSTANCE_MASK: np.array(masks, np.uint8) if masks else np.zeros((0, *sides), np.uint8)}

    def moved(self, arrays: Mapping[str, Any], geometry: Geometry, fit: str) -> dict[str, Any]:
        return stored_objects.moved_objects(arrays, geometry)

    def draw(self, values: RoleValues, thumbnail: Pixels) -> Pixels:
        return draw_annotations(values, thumbnail)

    def decode_tensors(self, parsed: Mapping[str, Any], settings: LoadSettings) -> dict[str, Any]:
        from shardwright.features.tensor_ops import object_tensors

        return object_tensors(parsed, settings)

    def training_target(self, tensors: Mapping[str, Any], settings: LoadSettings) -> Any:
        from shardwright.features.tensor_ops import objects_label

        return objects_label(tensors, settings)

    def export(self, values: RoleValues, size: Size, exported: ExportedLabels) -> None:
        exported.objects, exported.point_names = stored_objects.coco_objects(values, size)

    def side_files(self) -> dict[str, bytes]:
        return label_map(self.classes)

    def build_flags(self, targets: Sequence[Target]) -> list[str]:
        roles = {role for each in targets for role in each.keys}
        signs = {"instances": INSTANCE_MASK, "keypoints": POINT_X, "segmentation": CLASS_MASK, "captions": CAPTION}
        wanted = [name for name, role in signs.items() if role in roles]
        return ["--targets", ",".join(["boxes", *wanted])] if wanted else []


def tally_of(names: Sequence[str]) -> str:
    counts = by_count(Counter(names))
    return some_of((f"{number} {name}" for name, number in counts.items()), len(counts)) or "no objects"


def _add_box(values: dict[str, list[Any]], shape: Shape, moved: MovedShape, size: Size, id: int) -> None:
    for key, edge, side in zip(BOX, moved.box, size * 2, strict=True):
        values[key].append(min(1.0, max(0.0, edge / side)))
    values[CLASS_ID].append(id)
    values[CLASS_TEXT].append(name_bytes(shape.name))
    values[AREA].append(moved.area)
    values[IS_CROWD].append(int(shape.is_crowd))
    values[DIFFICULT].append(int(shape.is_difficult))


def _add_points(values: dict[str, list[Any]], shape: Shape, points: list[tuple[float, float, int]]) -> None:
    names = shape.skeleton.names if shape.skeleton else ()
    for position, (x, y, visibility) in enumerate(points):
        values[POINT_X].append(x)
        values[POINT_Y].append(y)
        values[POINT_VISIBILITY].append(visibility)
        values[POINT_TEXT].append(name_bytes(names[position]) if position < len(names) else b"")
    values[POINT_COUNT].append(sum(visibility > 0 for _, _, visibility in points))


def _pixel_id(id: int) -> int:
    if not 0 < id < IGNORE:
        raise UsageError(
            f"A mask holds the class ids 1 to {IGNORE - 1}, beside 0 for the background, and one here is {id}. "
            "Pick and number the classes with --classes, or use --targets instances."
        )
    return id

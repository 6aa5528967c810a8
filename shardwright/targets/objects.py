"""Objects with their boxes and, as --targets asks, their masks and keypoints."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from msgspec.structs import replace

from shardwright.images.masks import move_mask
from shardwright.model.encoding import bulk_fingerprint
from shardwright.model.errors import UsageError
from shardwright.model.geometry import Size
from shardwright.model.options.annotations import TARGET_NAMES
from shardwright.model.options.build import BuildOptions
from shardwright.model.picture import Pixels
from shardwright.model.rejects import Concern, Reason, Reject
from shardwright.model.scene import Placed, Scene
from shardwright.model.schema import Feature
from shardwright.model.tally import by_count
from shardwright.model.target import Declared, LabelRules, RoleValues, Target
from shardwright.model.text import as_text, name_bytes, some_of
from shardwright.targets.captions import Captions
from shardwright.targets.keys import (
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
from shardwright.targets.label_map import label_map
from shardwright.targets.mask_files import encode_mask
from shardwright.targets.placing import Moved, Placer
from shardwright.targets.reading import checks, drawing
from shardwright.targets.reading.kinds import StoredObjects
from shardwright.targets.segmentation import Segmentation, class_mask_values
from shardwright.targets.shapes import Shape

_BOX_AS_MASK = Concern(
    "had an object without an outline, whose whole box became its mask", "For boxes alone, leave out --targets."
)
_UNSWAPPED = Concern(
    "had keypoints that were mirrored, and nothing says which are left and right",
    "Give flip_idx in data.yaml, or name the points left_… and right_…, or leave out flip.",
)


class Objects(StoredObjects, frozen=True, gc=False):
    kind: ClassVar[str] = "objects"
    unit: ClassVar[str] = "object"
    first_id: ClassVar[int] = 1
    moves: ClassVar[bool] = True
    offers: ClassVar[tuple[str, ...]] = TARGET_NAMES
    shapes: tuple[Shape, ...] = ()
    origin: str = ""  # what a shape's place counts in, as in "line {} of a.txt"
    stated_size: Size | None = None
    is_relative: bool = False  # coordinates run from 0 to 1
    image_id: int | None = None
    is_listed: bool = True  # False where only a list of a split's images names this one
    captions: tuple[str, ...] = ()
    mask: Segmentation | None = None
    # These two are settled by the whole dataset.
    keypoints: int = 0  # for each object
    has_mask_files: bool = False

    def as_written(self) -> object:
        return self.shapes, self.stated_size, self.image_id, self.captions, self.mask and self.mask.as_written()

    def identity(self) -> object:
        return bulk_fingerprint(self.as_written())

    def is_blank(self) -> bool:
        return not self.is_listed

    def joined(self, other: Target) -> Target | None:
        if isinstance(other, Captions):
            return replace(self, captions=self.captions + other.texts)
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
    def read_back_as(cls, options: BuildOptions) -> type[Target]:
        return cls if "boxes" in (options.targets or ("boxes",)) else Segmentation

    @classmethod
    def agreed(cls, rules: LabelRules, declared: Sequence[Declared]) -> LabelRules:
        if any(each.mask_values for each in declared):
            masks = Segmentation.agreed(LabelRules(Segmentation), declared)
            rules = replace(rules, mask_classes=masks.mask_classes, warnings=masks.warnings)
        return replace(rules, keypoints=max((each.keypoints for each in declared), default=0))

    def settled(self, rules: LabelRules) -> Target:
        shapes, mask = self.shapes, self.mask
        if rules.classes:
            shapes = tuple(
                shape
                if shape.fault or shape.name in rules.classes
                else replace(shape, fault=(Reason.OUTSIDE_CLASSES, repr(shape.name)))
                for shape in shapes
            )
        if mask:
            mask = mask.settled(rules)
        return replace(
            self, shapes=shapes, mask=mask, keypoints=rules.keypoints, has_mask_files=bool(rules.mask_classes)
        )

    def classes(self) -> tuple[str, ...]:
        return tuple(shape.name for shape in self.shapes if not shape.fault)

    def annotations(self) -> int:
        return len(self.shapes)

    def own_id(self) -> int | None:
        return self.image_id

    def label_count(self) -> int:
        return len(self.classes()) + len(self.captions) + bool(self.mask)

    def __str__(self) -> str:
        return tally_of(self.classes())

    @classmethod
    def features(cls, options: BuildOptions) -> dict[str, Feature]:
        wanted = options.targets or ("boxes",)
        lists = {
            key: Feature(kind, None, is_list=True) for name in wanted for key, kind in LIST_TYPES.get(name, {}).items()
        }
        return lists | (Segmentation.features(options) if "segmentation" in wanted else {})

    def placed(self, scene: Scene) -> tuple[RoleValues, Placed]:
        wanted = scene.options.targets
        geometry, concerns = scene.from_size(self.stated_size, "its annotations say")
        paints = "segmentation" in wanted and not self.has_mask_files
        needs_masks = paints or "instances" in wanted
        placer, placed = (
            Placer(geometry, self.is_relative, 0 if "boxes" not in wanted and wanted else scene.options.min_visible),
            Placed(),
        )
        values = defaultdict[str, list[Any]](list, {key: [] for keys in LIST_TYPES.values() for key in keys})
        canvas = move_mask(np.zeros(geometry.source_size[::-1], np.uint8), geometry, IGNORE) if paints else None
        noticed = set(concerns if self.shapes else ())
        for shape in self.shapes:
            try:
                moved = placer.move(shape, needs_masks)
            except Reject as reject:
                placed.dropped.append(reject.of(self.origin.replace("{}", str(shape.place), 1)))
                continue
            _add_box(values, placed, shape, moved, geometry.size, scene.class_ids[shape.name])
            if needs_masks and not (shape.polygons or shape.runs):
                noticed.add(_BOX_AS_MASK)
            if "instances" in wanted and moved.mask is not None:
                values[INSTANCE_MASK].append(encode_mask(moved.mask))
            if canvas is not None and moved.mask is not None:
                canvas[moved.mask > 0] = _pixel_id(scene.class_ids[shape.name])
            if "keypoints" in wanted:
                _add_points(values, shape, placer.points(shape, self.keypoints))
                if geometry.is_mirrored and shape.skeleton and not shape.skeleton.mirrored:
                    noticed.add(_UNSWAPPED)
        values[CAPTION] = list(map(name_bytes, self.captions))
        if self.mask:
            canvas, _ = self.mask.moved(scene)
        elif self.has_mask_files:
            canvas = np.full(geometry.size[::-1], IGNORE, np.uint8)
        placed.concerns = tuple(sorted(noticed))
        return {**values, **(class_mask_values(canvas) if canvas is not None else {})}, placed

    @classmethod
    def side_files(cls, class_ids: Mapping[str, int]) -> dict[str, bytes]:
        return label_map(class_ids)

    @classmethod
    def check(cls, values: RoleValues, class_names: Mapping[int, str]) -> None:
        checks.check_objects(values, class_names)
        if CLASS_MASK in values:
            checks.check_class_mask(values, {})

    @classmethod
    def caption(cls, values: RoleValues) -> str:
        return tally_of(list(map(as_text, values.get(CLASS_TEXT, ()))) or list(map(str, values.get(CLASS_ID, ()))))

    @classmethod
    def drawn(cls, values: RoleValues, thumbnail: Pixels) -> Pixels:
        return drawing.draw_annotations(values, thumbnail)


def tally_of(names: Sequence[str]) -> str:
    counts = by_count(Counter(names))
    return some_of((f"{number} {name}" for name, number in counts.items()), len(counts)) or "no objects"


def _add_box(values: dict[str, list[Any]], placed: Placed, shape: Shape, moved: Moved, size: Size, id: int) -> None:
    left, top, right, bottom = moved.box
    for key, edge, side in zip(BOX, moved.box, size * 2, strict=True):
        values[key].append(min(1.0, max(0.0, edge / side)))
    values[CLASS_ID].append(id)
    values[CLASS_TEXT].append(name_bytes(shape.name))
    values[AREA].append(moved.area)
    values[IS_CROWD].append(int(shape.is_crowd))
    values[DIFFICULT].append(int(shape.is_difficult))
    placed.classes.append(shape.name)
    placed.clipped += moved.is_clipped
    placed.box_sides.append(int(math.sqrt((right - left) * (bottom - top))))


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

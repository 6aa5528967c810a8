"""Objects with their boxes and, as --targets asks, their masks and keypoints."""

import contextlib
import functools
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Self

import msgspec
import numpy as np
from msgspec.structs import replace

from shardwright.core.errors import Candidate, UsageError
from shardwright.core.fields import Fields, RoleValues, list_of
from shardwright.core.geometry import Geometry, Size
from shardwright.core.hashing import bulk_fingerprint
from shardwright.core.outcome import AnnotationOutcome
from shardwright.core.rejects import Reason, Reject
from shardwright.core.tally import by_count
from shardwright.core.text import as_text, name_bytes, some_of
from shardwright.core.values import BY_CLASS_MAP, Declarations, LabelRules, Value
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
    CORNER_X,
    CORNER_Y,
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
from shardwright.features.mask_classes import MaskClasses
from shardwright.features.mask_files import decode_mask, encode_mask
from shardwright.features.masks import Paintable, Segmentation, label_map
from shardwright.features.outlines import Outlines, PanopticFile
from shardwright.features.placing import MovedShape, Placer
from shardwright.features.shapes import (
    BACKGROUND_REGION,
    IGNORE_REGION,
    OrientedBox,
    PolygonOrPose,
    Shape,
    Skeleton,
    in_natural_order,
    quadrilateral,
    skeleton_of,
)
from shardwright.images.image import Pixels
from shardwright.images.masks import move_mask
from shardwright.options.annotations import TARGET_NAMES
from shardwright.options.build import BuildOptions

# The traits of objects, which decide how the whole dataset is read.
ORIENTED = "oriented"
# YOLO writes oriented boxes, polygons and poses alike, so only all its lines together show which they are.
OUTLINED, SLANTED_QUADRILATERAL, POLYGON = "outlined", "slanted quadrilateral", "polygon"
MAY_BE_POSE = "may be a pose of so many numbers: "
SKELETON = "skeleton "  # and then the skeleton, as JSON
PAIRED_BY_NAME = "points that are paired once all their names are known"
_IMPLIES = "--targets "
_REGION_IDS = {IGNORE_REGION: IGNORE, BACKGROUND_REGION: 0}


class Objects(Paintable, frozen=True, gc=False):
    kind: ClassVar[str] = "objects"
    first_id: ClassVar[int] = 1
    offers: ClassVar[tuple[str, ...]] = TARGET_NAMES
    shapes: tuple[Shape, ...] = ()
    origin: str = ""  # what a shape's place counts in, as in "line {} of a.txt"
    stated_size: Size | None = None
    is_relative: bool = False  # coordinates run from 0 to 1
    stated_id: int | None = None
    is_listed: bool = True  # False for an image without annotations, such as one of a test set
    is_upright: bool = False  # drawn on the upright picture, and scaled to `stated_size` even if that is turned
    captions: tuple[str, ...] = ()
    mask: Segmentation | None = None
    outlines: Outlines | None = None  # of its shapes, where they are still to be drawn
    implies: tuple[str, ...] = ()  # the default of --targets, where that is more than boxes
    # These two are settled by the whole dataset.
    keypoints: int = 0  # for each object
    has_mask_files: bool = False

    def as_written(self) -> object:
        written = self.shapes, self.stated_size, self.stated_id, self.captions, self.mask and self.mask.as_written()
        return (*written, self.outlines.identity()) if self.outlines else written

    def identity(self) -> object:
        return bulk_fingerprint(self.as_written())

    def first_fault(self) -> tuple[Reason, str] | None:
        return self.shapes[0].fault if self.shapes else None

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
        if self.origin == other.origin and self.stated_id == other.stated_id:  # further rows of one table
            return replace(self, shapes=self.shapes + other.shapes, stated_size=self.stated_size or other.stated_size)
        # COCO has a person in two files, with keypoints in one.
        fewer, more = sorted((self, other), key=lambda each: (len(each.shapes), not any(s.points for s in each.shapes)))
        with_points = {(shape.name, shape.box): shape for shape in fewer.shapes if shape.points}
        counts = [Counter((shape.name, shape.box) for shape in each.shapes) for each in (fewer, more)]
        if counts[0] != counts[1] and not (counts[0] <= counts[1] and (with_points or "keypoint" in fewer.origin)):
            return None
        return replace(self, origin=more.origin, shapes=tuple(with_points.get((s.name, s.box), s) for s in more.shapes))

    @classmethod
    def with_declarations(cls, rules: LabelRules, declared: Sequence[Declarations]) -> LabelRules:
        if any(each.mask_values for each in declared):
            masks = Segmentation.with_declarations(LabelRules(Segmentation, traits=rules.traits), declared)
            rules = replace(rules, mask_classes=_beside_objects(masks.mask_classes, rules), warnings=masks.warnings)
            if lacking := {each.scope for each in declared} - {each.scope for each in declared if each.mask_values}:
                raise UsageError(
                    f"{min(lacking).rstrip('/')} has no masks of classes beside its objects, as other inputs have.",
                    Candidate("for the objects alone", targets="instances"),
                    Candidate("for the objects alone", targets="boxes"),
                )
        names = _joined_point_names(declared)
        keypoints = max([0, *(each.keypoints for each in declared), *map(len, names.values())])
        return replace(rules, keypoints=keypoints, point_names=names)

    def resolved(self, rules: LabelRules) -> Value:
        shapes, mask = self.shapes, self.mask
        if rules.point_names:
            shapes = tuple(_with_points_of(rules.point_names.get(shape.name, ()), shape) for shape in shapes)
        if rules.class_map:
            shapes = tuple(shape if shape.fault else _mapped(shape, rules) for shape in shapes)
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

    def traits(self) -> Iterator[str]:
        for shape in self.shapes:
            if shape.polygons:
                yield from _outline_traits(shape, self.is_relative)
            if shape.skeleton:
                yield _skeleton_trait(shape.skeleton)
        yield from self.mask.traits() if self.mask else ()
        if self.is_listed:
            yield _IMPLIES + ",".join(self.implies)

    def image_id(self) -> int | None:
        return self.stated_id

    def label_count(self) -> int:
        return len(self.classes()) + len(self.captions) + bool(self.mask)

    def __str__(self) -> str:
        return tally_of(self.classes())

    def outlined(self, context: TransformContext) -> Self:
        """Raises Reject."""
        if not self.outlines:
            return self
        if "shapes" not in context.shared:
            context.shared["shapes"] = self.outlines.drawn(self.shapes, context.source_size, context.options.max_pixels)
        return replace(self, shapes=context.shared["shapes"], outlines=None)

    def placed(
        self, context: TransformContext, outcome: AnnotationOutcome, needs_masks: bool, min_visible: float
    ) -> tuple[Placer, list[tuple[Shape, MovedShape]]]:
        """Those that are left in the stored image. The others go into `outcome`. Raises Reject."""
        is_rescaled = (
            self.is_upright and self.stated_size == context.source_size[::-1] and context.image.orientation > 4
        )
        stated, extent = (None, self.stated_size) if is_rescaled else (self.stated_size, None)
        geometry = context.geometry_from(stated, "its annotations say")
        placer = Placer(geometry, self.is_relative, min_visible, extent, context.is_part)
        if not context.is_part:
            kept = self._accounted(placer, outcome, needs_masks)
        else:
            if context.sample.is_first:
                whole = context.geometry_from(stated, "its annotations say", as_a_whole=True)
                self._accounted(Placer(whole, self.is_relative, min_visible, extent), outcome, needs_masks)
            kept = []
            for shape in filter(placer.may_reach, self.shapes):
                with contextlib.suppress(Reject):
                    kept.append((shape, placer.move(shape, needs_masks)))
        outcome.classes += [shape.name for shape, _ in kept]
        return placer, kept

    def _accounted(
        self, placer: Placer, outcome: AnnotationOutcome, needs_masks: bool
    ) -> list[tuple[Shape, MovedShape]]:
        kept = []
        for shape in self.shapes:
            try:
                kept.append((shape, moved := placer.move(shape, needs_masks)))
            except Reject as reject:
                outcome.dropped.append(reject.of(self.origin.replace("{}", str(shape.place), 1)))
                continue
            left, top, right, bottom = moved.box
            outcome.clipped += moved.is_clipped
            outcome.box_sides.append(int(math.sqrt((right - left) * (bottom - top))))
            outcome.overhanging += moved.is_overhanging
        return kept

    def painted(self, context: TransformContext, classes: Mapping[str, int]) -> tuple[Pixels, AnnotationOutcome]:
        options, outcome = context.options, AnnotationOutcome()
        min_visible = options.min_visible if "boxes" in options.targets else 0
        objects = self.outlined(context)
        placer, kept = objects.placed(context, outcome, not self.has_mask_files, min_visible)
        if self.mask:
            is_renumbered = self.mask.table and (self.implies or options.class_map)
            return self.mask.painted(context, _checked_ids(self.mask, classes) if is_renumbered else {})[0], outcome
        if self.has_mask_files:
            return np.full(placer.geometry.size[::-1], IGNORE, np.uint8), outcome
        background = IGNORE if isinstance(self.outlines, PanopticFile) else 0  # panoptic labels leave none
        canvas = move_mask(np.full(placer.geometry.source_size[::-1], background, np.uint8), placer.geometry, IGNORE)
        drawn, covered = {id(shape) for shape, _ in kept}, 0
        for shape in objects.shapes:
            if id(shape) in drawn:
                is_inside, own = placer.mask(shape) > 0, _pixel_id(classes[shape.name])
                under = canvas[is_inside]
                covered += int(np.count_nonzero((under != own) & (under != 0) & (under != IGNORE)))
                canvas[is_inside] = own
            elif shape.name in _REGION_IDS:
                canvas[placer.mask(shape) > 0] = _REGION_IDS[shape.name]
        if "instances" not in options.targets:  # those keep every pixel
            (context.annotations or outcome).covered_pixels = covered
        return canvas, outcome


class ObjectFeature(Target, Spatial, frozen=True, kw_only=True):
    kind: ClassVar[str] = Objects.kind
    unit: ClassVar[str] = "object"
    point_names: Mapping[str, tuple[str, ...]] = msgspec.field(default_factory=dict)  # by class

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
        if CORNER_Y not in own:
            own.pop(CORNER_X, None)
        return cls.under_own_keys(own) if {*BOX, CLASS_ID} <= own.keys() else None

    def encode(self, value: Objects, context: TransformContext) -> RoleValues:
        context.annotations = outcome = AnnotationOutcome()
        paints = "segmentation" in context.options.targets and not value.has_mask_files
        placer, kept = value.outlined(context).placed(
            context, outcome, paints or INSTANCE_MASK in self.fields, context.options.min_visible
        )
        values: dict[str, list[Any]] = {role: [] for role in self.fields}
        for shape, moved in kept:
            _add_box(values, shape, moved, placer.geometry.size, self.classes[shape.name])
            if CORNER_X in values:
                across, down = placer.corners(shape).T.tolist()
                values[CORNER_X] += across
                values[CORNER_Y] += down
            if INSTANCE_MASK in values:
                values[INSTANCE_MASK].append(encode_mask(placer.mask(shape)))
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
        return label_map(self.classes, self.point_names)

    def build_flags(self, targets: Sequence[Target]) -> list[str]:
        roles = {role for each in targets for role in each.keys}
        signs = {
            "oriented-boxes": CORNER_X,
            "instances": INSTANCE_MASK,
            "keypoints": POINT_X,
            "segmentation": CLASS_MASK,
            "captions": CAPTION,
        }
        wanted = [name for name, role in signs.items() if role in roles]
        return ["--targets", ",".join(["boxes", *wanted])] if wanted else []


def _outline_traits(shape: Shape, is_relative: bool) -> Iterator[str]:
    if not is_relative:
        if isinstance(shape, OrientedBox):
            yield ORIENTED
        return
    yield OUTLINED
    outlines = shape.outlines(is_relative)
    if isinstance(shape, OrientedBox):
        yield SLANTED_QUADRILATERAL
    elif quadrilateral(outlines) is None:
        yield POLYGON
    if isinstance(shape, PolygonOrPose):
        yield f"{MAY_BE_POSE}{outlines[0].size}"


@functools.lru_cache(1024)
def _skeleton_trait(skeleton: Skeleton) -> str:
    return PAIRED_BY_NAME if skeleton.is_partial else SKELETON + msgspec.json.encode(skeleton).decode()


def has_oriented_boxes(traits: Collection[str]) -> bool:
    return ORIENTED in traits or (SLANTED_QUADRILATERAL in traits and POLYGON not in traits)


def with_default_targets(options: BuildOptions, traits: Collection[str]) -> BuildOptions:
    """Without --targets, masks and points are written where they are the annotations' whole purpose."""
    implied = {each.removeprefix(_IMPLIES) for each in traits if each.startswith(_IMPLIES)}
    if options.targets or not any(implied):
        return options
    if len(implied := {each or "boxes" for each in implied}) > 1:
        readings = " or ".join(f"--targets {each}" for each in sorted(implied))
        raise UsageError(f"The inputs have different kinds of annotations. Say which to write: {readings}.")
    return options.changed(targets=tuple(min(implied).split(",")))


def _beside_objects(found: Mapping[tuple[str, int], tuple[str, int]], rules: LabelRules) -> MaskClasses:
    """--class-map edits the classes of masks too, where a table names them. The background stays."""
    named = {key: (rules.mapped(name) if key[0] and id else name, id) for key, (name, id) in found.items()}
    left_out = rules.declared.keys() - rules.classes.keys() if rules.classes else ()
    return {key: (name, id) for key, (name, id) in named.items() if name and name not in left_out}


def _checked_ids(mask: Segmentation, classes: Mapping[str, int]) -> Mapping[str, int]:
    """The mask takes the ids of the objects' classes, which its other classes must not have."""
    for _, name, id in mask.names:
        if name not in classes and id in classes.values():
            raise UsageError(
                f"Only masks have the class {name!r}, and its id {id} would go to a class of objects. List all classes "
                "with --classes."
            )
    return classes


def _joined_point_names(declared: Sequence[Declarations]) -> dict[str, tuple[str, ...]]:
    """Files are joined by the points' names. Points that one file numbers and another names are left as they are."""
    lists = defaultdict[str, list[tuple[str, ...]]](list)
    for name, points in (pair for each in declared for pair in each.point_names):
        lists[name].append(points)
    joined = {}
    for name, own in lists.items():
        points = tuple(dict.fromkeys(point for each in own for point in each))
        if len({all(map(str.isdigit, each)) for each in own}) == 1:
            joined[name] = in_natural_order(points) if all(each == in_natural_order(each) for each in own) else points
    return joined


def _with_points_of(names: tuple[str, ...], shape: Shape) -> Shape:
    if not (names and shape.skeleton) or (shape.skeleton.names == names and not shape.skeleton.is_partial):
        return shape
    own = {name: shape.points[3 * at : 3 * at + 3] for at, name in enumerate(shape.skeleton.names)}
    points = tuple(value for name in names for value in own.get(name) or (0, 0, 0))
    twins = dict(zip(shape.skeleton.names, (shape.skeleton.names[at] for at in shape.skeleton.mirrored), strict=False))
    mirrored = tuple(names.index(twins.get(name, name)) for name in names) if twins else ()
    return replace(shape, points=points, skeleton=skeleton_of(names, skeleton_of(names).mirrored or mirrored))


def _mapped(shape: Shape, rules: LabelRules) -> Shape:
    name = rules.mapped(shape.name)
    return replace(shape, name=name) if name else replace(shape, fault=(Reason.LEFT_OUT, BY_CLASS_MAP))


def tally_of(names: Sequence[str]) -> str:
    counts = by_count(Counter(names))
    return some_of((f"{number} {name}" for name, number in counts.items()), len(counts)) or "no objects"


def _add_box(values: dict[str, list[Any]], shape: Shape, moved: MovedShape, size: Size, id: int) -> None:
    for key, edge, side in zip(BOX, moved.box, size * 2, strict=True):
        values[key].append(min(1.0, max(0.0, edge / side)))
    values[CLASS_ID].append(id)
    values[CLASS_TEXT].append(name_bytes(shape.name))
    values[AREA].append(moved.area)
    values[IS_CROWD].append(int(shape.is_crowd or moved.is_fragment))
    values[DIFFICULT].append(int(shape.is_difficult or moved.is_fragment))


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
            "For masks of classes, pick and number the classes with --classes.",
            Candidate("for a mask of each object", targets="instances"),
        )
    return id

"""A class for each pixel: from a mask file, or painted from objects' outlines."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from google.protobuf.text_encoding import CEscape
from msgspec.structs import replace

from shardwright.core.errors import UsageError
from shardwright.core.fields import BYTES, Fields, RoleValues
from shardwright.core.geometry import Geometry, Size
from shardwright.core.listing import File
from shardwright.core.outcome import AnnotationOutcome
from shardwright.core.text import name_bytes, some_of
from shardwright.core.values import Annotation, Declarations, LabelRules, Value
from shardwright.features.base import ExportedLabels, LoadSettings, Spatial, Target, TransformContext
from shardwright.features.drawing import draw_annotations
from shardwright.features.keys import CLASS_MASK, CLASS_MASK_FORMAT, IGNORE, LABEL_MAP
from shardwright.features.mask_files import COLOUR, colour_value, decode_mask, encode_mask, read_mask, values_in
from shardwright.images.image import Pixels
from shardwright.images.masks import move_mask
from shardwright.options.build import BuildOptions
from shardwright.storage.base import Folder

_IGNORED_NAMES = ("void", "ignore", "ignored")


class Paintable(Annotation, frozen=True):
    """An annotation that can give a class for each pixel."""

    def painted(self, context: TransformContext, classes: Mapping[str, int]) -> tuple[Pixels, AnnotationOutcome]:
        """Of the stored image's size. Raises Reject."""
        raise NotImplementedError


class Segmentation(Paintable, frozen=True, gc=False):
    kind: ClassVar[str] = "segmentation"
    offers: ClassVar[tuple[str, ...]] = (kind,)
    folder: Folder
    file: File
    found: tuple[int, ...]  # the values in it
    colours: tuple[int, ...] = ()  # of a colour table
    names: tuple[tuple[int, str, int], ...] = ()  # each value's class and id, once those are settled

    def as_written(self) -> object:
        return self.file

    @classmethod
    def with_declarations(cls, rules: LabelRules, declared: Sequence[Declarations]) -> LabelRules:
        values = {value for each in declared for value in each.mask_values}
        table = dict(name for each in declared for name in each.mask_names)
        ids, warnings = _ids(values, table)
        if max(ids.values(), default=0) >= IGNORE:
            raise UsageError(
                f"The masks have {len(ids):,} colours, and a record's mask holds {IGNORE} classes. "
                "Save them without smoothed edges, or as palette or grey PNGs."
            )
        # Where nothing else names the values, --classes does.
        by_id = (
            {}
            if table or set(rules.classes or ()) <= set(map(str, ids.values()))
            else dict(enumerate(rules.classes or ()))
        )
        names = {value: table.get(value) or by_id.get(id) or _plain_name(value, id) for value, id in ids.items()}
        of_id = {id: names[value] for value, id in sorted(ids.items(), key=lambda pair: (pair[0] in table, pair[0]))}
        named = rules.classes or {name: id for id, name in sorted(of_id.items(), reverse=True)}
        classes = {
            value: (of_id[id], named[of_id[id]]) for value, id in ids.items() if named.get(of_id[id], IGNORE) < IGNORE
        }
        if left_out := [name for name in of_id.values() if name not in named]:
            warnings += (f"--classes leaves out {some_of(left_out, len(left_out))}, whose pixels are ignored.",)
        return replace(
            rules,
            classes=dict(sorted(named.items(), key=lambda pair: pair[1])),
            mask_classes=classes,
            warnings=warnings,
        )

    def merged(self, other: Value) -> Value | None:
        if isinstance(other, Annotation) and not isinstance(other, Segmentation):
            return other.merged(self)
        return self if self == other else None

    def resolved(self, rules: LabelRules) -> "Segmentation":
        known = ((value, *rules.mask_classes[value]) for value in self.found if value in rules.mask_classes)
        return replace(self, names=tuple(known))

    def classes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for _, name, _ in self.names))

    def label_count(self) -> int:
        return 1

    def __str__(self) -> str:
        return f"a mask of {some_of(self.classes(), len(self.classes()))}"

    def painted(self, context: TransformContext, classes: Mapping[str, int]) -> tuple[Pixels, AnnotationOutcome]:
        data = self.folder.read_unchanged(self.file.name, self.file.size, self.file.stamp)
        values = read_mask(data, self.colours, context.options.max_pixels)
        geometry, warnings = context.geometry_from(values.shape[::-1], f"the mask {self.file.name} is")
        # An update keeps a class's id, whatever the input would now give it.
        ids = {value: classes.get(name, id) for value, name, id in self.names}
        table = np.array([ids.get(value, IGNORE) for value in self.found], np.uint8)
        mask = move_mask(table[np.searchsorted(self.found, values)], geometry, IGNORE)
        return mask, AnnotationOutcome(list(self.classes()), warnings=warnings)


class MaskFeature(Target, Spatial, frozen=True, kw_only=True):
    kind: ClassVar[str] = Segmentation.kind
    order: ClassVar[int] = 2
    is_beside_objects: bool = False  # so its ids need not be those of the dataset's classes

    @classmethod
    def planned(cls, name: str, kind: type[Value], options: BuildOptions, classes: dict[str, int]) -> Self | None:
        if kind is not Segmentation and not (issubclass(kind, Paintable) and cls.kind in options.targets):
            return None
        fields, is_beside = {CLASS_MASK: BYTES, CLASS_MASK_FORMAT: BYTES}, "boxes" in options.targets
        return cls.under_own_keys(fields, source=name, classes=classes, is_beside_objects=is_beside)

    @classmethod
    def found_in(cls, fields: Fields) -> Self | None:
        is_there = CLASS_MASK in fields and (fields[CLASS_MASK].type, fields[CLASS_MASK].length) == ("bytes", 1)
        own = {key: fields[key] for key in (CLASS_MASK, CLASS_MASK_FORMAT) if key in fields}
        return cls.under_own_keys(own) if is_there else None

    def encode(self, value: Paintable, context: TransformContext) -> RoleValues:
        mask, outcome = value.painted(context, self.classes)
        context.annotations = context.annotations or outcome
        return {CLASS_MASK: [encode_mask(mask)], CLASS_MASK_FORMAT: [b"png"]}

    def check(self, values: RoleValues) -> None:
        found, known = values_in(checked_mask(values[CLASS_MASK][0], values)), {0, IGNORE, *self.classes.values()}
        if self.classes and not self.is_beside_objects and (unknown := [id for id in found if id not in known]):
            raise ValueError(f"the mask holds {unknown[0]}, which is none of the {len(self.classes):,} classes")

    def stored_classes(self, values: RoleValues) -> tuple[Sequence[int], Sequence[bytes]]:
        return [id for data in values[CLASS_MASK] for id in values_in(decode_mask(data)) if id != IGNORE], ()

    def decode(self, values: RoleValues) -> dict[str, Any]:
        return {CLASS_MASK: decode_mask(values[CLASS_MASK][0])} if values[CLASS_MASK] else {}

    def moved(self, arrays: Mapping[str, Any], geometry: Geometry, fit: str) -> dict[str, Any]:
        return {CLASS_MASK: move_mask(arrays[CLASS_MASK], geometry, IGNORE)}

    def draw(self, values: RoleValues, thumbnail: Pixels) -> Pixels:
        return draw_annotations(values, thumbnail)

    def has_one_hot(self) -> bool:
        return True

    def decode_tensors(self, parsed: Mapping[str, Any], settings: LoadSettings) -> dict[str, Any]:
        from shardwright.features.tensor_ops import class_mask_tensor, one_hot

        mask = class_mask_tensor(parsed, settings)
        return {CLASS_MASK: one_hot(mask[..., 0], settings) if settings.one_hot_width else mask}

    def training_target(self, tensors: Mapping[str, Any], settings: LoadSettings) -> Any:
        return tensors[CLASS_MASK]

    def export(self, values: RoleValues, size: Size, exported: ExportedLabels) -> None:
        if values[CLASS_MASK]:
            exported.files["masks"] = "png", values[CLASS_MASK][0]

    def side_files(self) -> dict[str, bytes]:
        return label_map(self.classes)


def checked_mask(data: bytes, values: RoleValues) -> Pixels:
    mask, stated = decode_mask(data), (*values.get("height", ()), *values.get("width", ()))
    if len(stated) == 2 and mask.shape != stated:
        raise ValueError("a mask is {}x{}, and its image {}x{}".format(*mask.shape[::-1], *stated[::-1]))
    return mask


def label_map(class_ids: Mapping[str, int]) -> dict[str, bytes]:
    """label_map.pbtxt, as the TensorFlow Object Detection API reads it."""
    # The field is a string, so a name that is not UTF-8 has to be spelled out.
    names = {id: name_bytes(name).decode("utf-8", "backslashreplace") for name, id in class_ids.items() if id}
    items = (f'item {{\n  id: {id}\n  name: "{CEscape(name, as_utf8=True)}"\n}}\n' for id, name in names.items())
    return {LABEL_MAP: "".join(items).encode()}


def _ids(values: set[int], table: Mapping[int, str]) -> tuple[dict[int, int], tuple[str, ...]]:
    """The id of each value that is not to be ignored, and any warning."""
    colours = sorted(value for value in values if value & COLOUR)
    named = [value for value in table if table[value].lower() not in _IGNORED_NAMES]
    listed = [value for value in named if value & COLOUR]
    if listed:
        by_name = {table[value]: value for value in table if value < IGNORE}
        ids = {value: by_name.get(table[value], IGNORE) for value in named}
        unknown = [_plain_name(value, 0) for value in colours if value not in table]
        warning = f"The masks have colours that their table lacks, which are ignored: {some_of(unknown, len(unknown))}."
        return ids, (warning,) if unknown else ()
    if colours:
        # A mask that is all grey was read as levels, so both spellings stand for one colour.
        as_colour = {value: value if value & COLOUR else colour_value(value, value, value) for value in values}
        order = {colour: id for id, colour in enumerate(sorted(set(as_colour.values())))}
        warning = "The masks have colours and no colour table, so the colours are numbered from the darkest red up."
        return {value: order[colour] for value, colour in as_colour.items()}, (warning,)
    if values <= {0, IGNORE} and len(table) <= 2:
        return {0: 0, **dict.fromkeys(table.keys() - {0}, 1), IGNORE: 1}, ()
    return {value: value for value in sorted(values | table.keys()) if value != IGNORE}, ()


def _plain_name(value: int, id: int) -> str:
    return f"#{value - COLOUR:06x}" if value & COLOUR else str(id)

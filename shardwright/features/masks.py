"""A class for each pixel: from a mask file, or painted from objects' outlines."""

import contextlib
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Self, cast

import numpy as np
from google.protobuf.text_encoding import CEscape
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from shardwright.core import activity
from shardwright.core.errors import REPLACING, UsageError
from shardwright.core.fields import BYTES, Fields, RoleValues
from shardwright.core.geometry import Geometry, Size
from shardwright.core.hashing import fingerprint
from shardwright.core.listing import File
from shardwright.core.outcome import AnnotationOutcome
from shardwright.core.text import name_bytes, some_of
from shardwright.core.values import Annotation, Declarations, LabelRules, Value
from shardwright.features.base import ExportedLabels, LoadSettings, Spatial, Target, TransformContext
from shardwright.features.drawing import draw_annotations
from shardwright.features.keys import CLASS_MASK, CLASS_MASK_FORMAT, IGNORE, LABEL_MAP
from shardwright.features.mask_classes import WHITE_BESIDE_A_CLASS, with_mask_classes
from shardwright.features.mask_files import (
    MaskValues,
    as_bad_mask,
    decode_mask,
    encode_mask,
    joined_masks,
    read_mask,
    values_in,
)
from shardwright.features.mask_pages import MaskPages, is_read_by_pages, open_mask, values_of
from shardwright.images.image import Pixels
from shardwright.images.masks import move_mask
from shardwright.options.build import BuildOptions
from shardwright.options.images import ImageOptions
from shardwright.storage.base import Folder
from shardwright.storage.copies import unchanged_copy
from shardwright.storage.spans import Span, Spans

MASK_PAGES = "mask pages"  # among what the tiles of a page share: those that go with it, of masks that are open
_LEAST_STREAMED = 32_000_000  # bytes


class Paintable(Annotation, frozen=True):
    """An annotation that can give a class for each pixel."""

    def painted(self, context: TransformContext, classes: Mapping[str, int]) -> tuple[Pixels, AnnotationOutcome]:
        """Of the stored image's size. Raises Reject."""
        raise NotImplementedError


class Segmentation(Paintable, frozen=True, gc=False):
    kind: ClassVar[str] = "segmentation"
    offers: ClassVar[tuple[str, ...]] = (kind,)
    folder: Folder | Spans
    file: File  # in spans, its place is its span
    found: tuple[int, ...]  # the values in it
    colours: tuple[int, ...] = ()  # of a colour table
    table: str = ""  # a fingerprint of the class list that names its values
    names: tuple[tuple[int, str, int], ...] = ()  # each value's class and id, once those are settled
    more: tuple[File, ...] = ()  # painted over it in turn, where they are not 0

    def as_written(self) -> object:
        return (self.file, *self.more) if self.more else replace(self.file, place=())

    @classmethod
    def with_declarations(cls, rules: LabelRules, declared: Sequence[Declarations]) -> LabelRules:
        return with_mask_classes(rules, declared)

    def merged(self, other: Value) -> Value | None:
        if isinstance(other, Annotation) and not isinstance(other, Segmentation):
            return other.merged(self)
        return self if self == other else None

    def resolved(self, rules: LabelRules) -> "Segmentation":
        classes = rules.mask_classes
        known = ((value, *classes[self.table, value]) for value in self.found if (self.table, value) in classes)
        return replace(self, names=tuple(known))

    def classes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for _, name, _ in self.names))

    def traits(self) -> Iterable[str]:
        has_class = any(value > 0 and value != IGNORE for value in self.found)
        return [WHITE_BESIDE_A_CLASS] if IGNORE in self.found and has_class else []

    def label_count(self) -> int:
        return 1

    def __str__(self) -> str:
        return f"a mask of {some_of(self.classes(), len(self.classes()))}"

    def painted(self, context: TransformContext, classes: Mapping[str, int]) -> tuple[Pixels, AnnotationOutcome]:
        if "mask" not in context.shared:
            context.shared["mask"] = self._ids(self._values(context), classes)
        ids = context.shared["mask"]
        mask = move_mask(ids, context.geometry_from(ids.shape[::-1], f"the mask {self.file.name} is"), IGNORE)
        if not (context.is_part or context.options.pages == "each"):
            return mask, AnnotationOutcome(list(self.classes()))
        present = values_in(mask)
        names = (name for _, name, id in self.names if classes.get(name, id) in present)
        return mask, AnnotationOutcome(list(dict.fromkeys(names)))

    @property
    def files(self) -> tuple[File, ...]:
        return self.file, *self.more

    def open(self, file: File, options: ImageOptions) -> MaskPages:
        """One of its `files`, from memory. Raises Reject."""
        return open_mask(io.BytesIO(self._read(file)), self.colours, options)

    @contextlib.contextmanager
    def opened(self, file: File, options: ImageOptions) -> Iterator[MaskPages]:
        """As `open`, but as a stream if it is large."""
        if isinstance(self.folder, Spans) or file.size < _LEAST_STREAMED:
            yield self.open(file, options)
            return
        with unchanged_copy(self.folder, file.name, file.stamp) as stream:
            yield open_mask(stream, self.colours, options)

    def with_values_of_pages(self, options: ImageOptions) -> "Segmentation":
        """Reads its files to the end, to fill in `found`. Raises Reject."""
        found = set[int]()
        with contextlib.ExitStack() as stack:
            masks = [stack.enter_context(self.opened(each, options)) for each in self.files]
            for pages in zip(*(mask.pages() for mask in masks), strict=False):  # converting compares their numbers
                activity.working_on(activity.file_in_hand())
                values = joined_masks(map(values_of, pages))
                with as_bad_mask():
                    found.update(values_in(values))
            for mask in masks:
                mask.finish()
        return replace(self, found=tuple(sorted(found)))

    def _values(self, context: TransformContext) -> MaskValues:
        if pages := context.shared.get(MASK_PAGES):
            return joined_masks(map(values_of, pages))
        with as_bad_mask():
            masks = [read_mask(self._read(each), self.colours, context.options.max_pixels) for each in self.files]
        return joined_masks(masks)

    def _ids(self, values: MaskValues, classes: Mapping[str, int]) -> Pixels:
        # An update keeps a class's id, whatever the input would now give it.
        ids = {value: classes.get(name, id) for value, name, id in self.names}
        if max(ids.values(), default=0) >= IGNORE:
            raise UsageError(f"The update has more classes than the {IGNORE} that a mask holds.", REPLACING)
        is_narrow = values.dtype == np.uint8
        table = np.array([ids.get(value, IGNORE) for value in (range(256) if is_narrow else self.found)], np.uint8)
        return cast(Pixels, table.take(values if is_narrow else np.searchsorted(self.found, values)))

    def _read(self, file: File) -> bytes:
        if isinstance(self.folder, Spans):
            return self.folder.read(Span._make(cast(Any, file.place)))
        return self.folder.read_unchanged(file.name, file.size, file.stamp)


def paged_mask(target: Value, options: ImageOptions) -> Segmentation | None:
    """The target, if it is a mask that is opened beside its image."""
    if isinstance(target, Segmentation) and any(is_read_by_pages(each.name, options) for each in target.files):
        return target
    return None


class StoredMasks:
    """The masks in the rows of one file, such as a shard. `names` are those of their values."""

    def __init__(self, spans: Spans, names: Mapping[int, str], max_pixels: int) -> None:
        self._spans, self._names, self._max_pixels = spans, tuple(names.items()), max_pixels
        self._table, self._values = fingerprint(self._names)[:8] if names else "", set[int]()

    def mask(self, name: str, data: bytes, span: Span) -> Segmentation:
        """`span` is where `data` can be read again. Raises Reject."""
        with as_bad_mask():
            found = values_in(read_mask(data, (), self._max_pixels))
        self._values.update(found)
        file = File(name, len(data), xxh3_64_intdigest(data) >> 1, tuple(span))
        return Segmentation(self._spans, file, found, table=self._table)

    def declared(self) -> Declarations:
        """Once all rows have been read."""
        values = tuple(sorted(self._values))
        return Declarations(is_annotations=True, mask_table=self._table, mask_values=values, mask_names=self._names)


class MaskFeature(Target, Spatial, frozen=True, kw_only=True):
    kind: ClassVar[str] = Segmentation.kind
    order: ClassVar[int] = 2
    is_per_pixel: ClassVar[bool] = True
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


def label_map(class_ids: Mapping[str, int], point_names: Mapping[str, Sequence[str]] = {}) -> dict[str, bytes]:
    """label_map.pbtxt, as the TensorFlow Object Detection API reads it."""

    def quoted(name: str) -> str:
        # The field is a string, so a name that is not UTF-8 has to be spelled out.
        return '"{}"'.format(CEscape(name_bytes(name).decode("utf-8", "backslashreplace"), as_utf8=True))

    def item(name: str, id: int) -> str:
        points = enumerate(point_names.get(name, ()))
        lines = "".join(f"  keypoints {{ id: {number} label: {quoted(point)} }}\n" for number, point in points)
        return f"item {{\n  id: {id}\n  name: {quoted(name)}\n{lines}}}\n"

    items = (item(name, id) for name, id in class_ids.items() if id)
    return {LABEL_MAP: "".join(items).encode()}

"""From a record of a dataset back to a Picture, whose annotations can follow its pixels again."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from shardwright.converting.steps import LoadedSample
from shardwright.core.fields import Field, RoleValues
from shardwright.core.geometry import Geometry
from shardwright.core.listing import File
from shardwright.core.rejects import Reject
from shardwright.core.sample import Sample
from shardwright.core.text import as_text
from shardwright.core.values import LABEL, NO_VALUE, VALUE_KINDS, NamedTarget, Value
from shardwright.dataset.manifest import Manifest
from shardwright.dataset.records import Record
from shardwright.features import keys
from shardwright.features.base import Target
from shardwright.features.captions import Captions
from shardwright.features.columns import COLUMN_PREFIX, Scalar
from shardwright.features.image import ImageFeature, ImageFile
from shardwright.features.labels import LABEL_KEYS, Vector
from shardwright.features.mask_files import decode_mask, values_in
from shardwright.features.masks import Segmentation, StoredMasks
from shardwright.features.objects import Objects
from shardwright.features.page_facts import PageFacts
from shardwright.features.schema import GROUP, IMAGE, Features
from shardwright.images.image import Image
from shardwright.images.location import without_location
from shardwright.options.build import BuildOptions
from shardwright.sources.record_values import TARGET_KEYS, RecordAnnotations
from shardwright.storage import Folder
from shardwright.storage.spans import Spans
from shardwright.storage.spool import Spool
from shardwright.transforms.origin import Decoded, Origin, State, without_label_classes
from shardwright.transforms.picture import Picture, new_picture, with_loaded

_ID_STEP = 2**32  # a manifest does not say how high its records' ids go
_USUAL_LABEL_KEYS = [each["label"] for each in LABEL_KEYS.values()]


class _StoredMask(Segmentation, frozen=True, gc=False):
    data: bytes = b""

    def _read(self, file: File) -> bytes:
        return self.data


def _origin_of(manifest: Manifest, token: str) -> Origin:
    features = manifest.features
    assert features.image
    roles = {role for each in features.targets for role in each.keys}
    targets = tuple(name for name, key in TARGET_KEYS.items() if key in roles)
    # Pixels are stored as they were, unless EncodeImages says otherwise.
    encoding = features.image.encoding if features.image.encoding in ("raw", "tensor") else "original"
    kinds: dict[str, type[Value]] = {LABEL: _label_kind(features, targets)}
    kinds.update((name, ImageFile) for name in features.partners)
    options = BuildOptions(encoding=encoding).changed(targets=targets)
    return Origin((token,), options, without_label_classes(features), kinds, dict(_named_targets(features)))


def _label_kind(features: Features, targets: tuple[str, ...]) -> type[Value]:
    if len(targets) > 1:
        return Objects
    return VALUE_KINDS[features.label_type]


def _named_targets(features: Features) -> Iterator[tuple[str, NamedTarget]]:
    for name, each in features.labels.items():
        key, length = each.keys["label"], each.fields["label"].length if each.kind == Vector.kind else 0
        is_usual = name == LABEL and key in _USUAL_LABEL_KEYS
        if not is_usual or length or each.fields["label"].type == "bytes":
            yield name, NamedTarget("" if is_usual else key, each.kind, (), length or 0, each.has_empty_cells)


class PictureReader:
    """For the records of one split."""

    def __init__(self, folder: Folder, manifest: Manifest, split: str, token: str, keep_location: bool) -> None:
        self._folder, self._split, self._keep_location = folder, split, keep_location
        self._origin, self._is_unlabelled = _origin_of(manifest, token), manifest.split(split).is_unlabelled
        options = self._origin.options
        # The mask is taken from the record in hand, so the reader of objects has none to find in a file.
        no_masks = StoredMasks(Spans(folder, Spool(folder)), {}, options.max_pixels)
        shapes = [name for name in options.targets if name != Segmentation.kind]
        self._objects = RecordAnnotations(shapes, (), no_masks, options.max_pixels)

    def __call__(self, record: Record) -> Picture:
        """Raises ValueError."""
        name, id = record.text("filename"), record.text("source_id")
        path, features = self._folder.path(name), record.features
        images = {key: self._image(record, each, path) for key, each in features.images.items()}
        if facts := PageFacts.among(features):
            images[IMAGE] = replace(images[IMAGE], facts=facts.stored(record.values(facts)))
        values = {LABEL: self._annotations(record), **self._columns(record)}
        group = "".join(map(as_text, record.values(features.get(GROUP)).get("group", ())))
        sample = Sample(File(name), self._split, values, group, record_id=int(id) if id.lstrip("-").isdigit() else 0)
        labels = {key: _copied(record.values(each)) for key, each in features.labels.items()}
        state = State.of(self._origin, sample, path=path, labels=labels, is_unlabelled=self._is_unlabelled)
        size = images[IMAGE].size
        geometry = Geometry.identity(size) if self._origin.features.is_spatial else None
        loaded = LoadedSample(sample, images, size, (0, 0), geometry, False, Decoded())
        return with_loaded(new_picture(state), loaded, id_step=_ID_STEP)

    def _image(self, record: Record, feature: ImageFeature, path: str) -> Image:
        stored = feature.stored(record.values(feature))
        pixels = stored.pixels()
        if pixels.dtype != stored.dtype:  # a tensor holds them as float32
            pixels = np.rint(pixels).astype(stored.dtype)
        image = Image(path, format=stored.format, blends=feature.blends, nodata=stored.nodata).with_pixels(pixels)
        if stored.is_array:
            return image
        return replace(image, encoded=stored.data if self._keep_location else without_location(stored.data))

    def _columns(self, record: Record) -> dict[str, Value]:
        """Also which page or tile it is, to which further tiles add their own place."""
        kept = record.features.columns_and_variants
        fields = {key: each.fields[role] for each in kept for role, key in each.keys.items() if key in record.example}
        return {COLUMN_PREFIX + key: _scalar(record.example[key].items, field) for key, field in fields.items()}

    def _annotations(self, record: Record) -> Value:
        targets = record.features.annotations
        by_role = {role: record.example[key] for each in targets for role, key in each.keys.items()}
        mask = next((self._mask(record, each) for each in targets if keys.CLASS_MASK in each.keys), None)
        if not targets or self._origin.kinds[LABEL] is Segmentation:
            return mask or NO_VALUE
        if self._origin.kinds[LABEL] is Captions:
            return Captions(tuple(map(as_text, by_role[keys.CAPTION].items)))
        try:
            objects: Any = self._objects.of(by_role, _no_span)
        except Reject as reject:
            raise ValueError(str(reject)) from None
        points = len(by_role[keys.POINT_X].items) // max(1, len(objects.shapes)) if keys.POINT_X in by_role else 0
        found: Value = replace(objects, mask=mask, has_mask_files=bool(mask), keypoints=points)
        return found

    def _mask(self, record: Record, feature: Target) -> Segmentation:
        """Each id stays as it is."""
        (data,), names = record.values(feature)[keys.CLASS_MASK], {id: name for name, id in feature.classes.items()}
        found = values_in(decode_mask(data))
        ids = tuple((id, names.get(id, ""), id) for id in found if id != keys.IGNORE)
        return _StoredMask(self._folder, File("in its record"), found, names=ids, data=data)


def _no_span(data: bytes) -> Any:
    raise AssertionError("only a mask of classes is read again")


def _copied(values: RoleValues) -> RoleValues:
    """Protobuf's own lists cannot be pickled."""
    return {role: tuple(items) for role, items in values.items()}


def _scalar(items: Sequence[Any], field: Field) -> Scalar:
    values = tuple(map(as_text, items)) if field.type == "bytes" and not field.tensor else tuple(items)
    return Scalar(values if field.is_list or len(values) != 1 else values[0])

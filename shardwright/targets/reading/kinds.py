"""The reading half of the targets that move with the pixels."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from shardwright.model.geometry import Geometry
from shardwright.model.read_back import Exported, Loading
from shardwright.model.schema import Feature
from shardwright.model.target import RoleValues, Target
from shardwright.targets.keys import (
    BOX,
    CAPTION,
    CLASS_ID,
    CLASS_MASK,
    CLASS_TEXT,
    IGNORE,
    INSTANCE_MASK,
    LIST_TYPES,
    POINT_X,
    POINT_Y,
)
from shardwright.targets.mask_files import decode_mask, values_in
from shardwright.targets.reading import arrays, moved_arrays


class StoredMask(Target, frozen=True, gc=False):
    has_one_hot: ClassVar[bool] = True

    @classmethod
    def own_keys(cls, schema: Mapping[str, Feature]) -> list[str]:
        return [key for key in arrays.typed_keys(schema, {CLASS_MASK: "bytes"}) if schema[key].length == 1]

    @classmethod
    def stored_classes(cls, values: RoleValues) -> tuple[Sequence[int], Sequence[bytes]]:
        return [id for data in values[CLASS_MASK] for id in values_in(decode_mask(data)) if id != IGNORE], ()

    @classmethod
    def arrays(cls, values: RoleValues) -> dict[str, Any]:
        return arrays.decoded_masks(values)

    @classmethod
    def moved_arrays(cls, arrays: Mapping[str, Any], geometry: Geometry) -> dict[str, Any]:
        return moved_arrays.class_mask(arrays, geometry)

    @classmethod
    def tensors(cls, parsed: Mapping[str, Any], loading: Loading) -> dict[str, Any]:
        from shardwright.targets.reading import tensors

        mask = tensors.class_mask(parsed, loading)[CLASS_MASK]
        return {CLASS_MASK: tensors.one_hot(mask[..., 0], loading) if loading.one_hot else mask}

    @classmethod
    def paired(cls, tensors: Mapping[str, Any], loading: Loading) -> Any:
        return tensors[CLASS_MASK]

    @classmethod
    def exported(cls, values: RoleValues, size: tuple[int, int]) -> Exported:
        return Exported(mask=b"".join(values[CLASS_MASK]))

    @classmethod
    def build_flags(cls, features: Mapping[str, Feature]) -> list[str]:
        return []


class StoredObjects(Target, frozen=True, gc=False):
    @classmethod
    def own_keys(cls, schema: Mapping[str, Feature]) -> list[str]:
        """ImageNet's records have boxes too, but no class for each."""
        keys = arrays.typed_keys(schema, {key: type for types in LIST_TYPES.values() for key, type in types.items()})
        keys = [key for key in keys if key != POINT_X or POINT_Y in keys]
        return keys + StoredMask.own_keys(schema) if {*BOX, CLASS_ID} <= set(keys) else []

    @classmethod
    def stored_classes(cls, values: RoleValues) -> tuple[Sequence[int], Sequence[bytes]]:
        return values[CLASS_ID], values.get(CLASS_TEXT, ())

    @classmethod
    def arrays(cls, values: RoleValues) -> dict[str, Any]:
        return arrays.decoded_masks(values)

    @classmethod
    def moved_arrays(cls, arrays: Mapping[str, Any], geometry: Geometry) -> dict[str, Any]:
        return moved_arrays.objects(arrays, geometry) | moved_arrays.class_mask(arrays, geometry)

    @classmethod
    def sizes(cls, values: RoleValues) -> list[str]:
        return arrays.box_sizes(values)

    @classmethod
    def tensors(cls, parsed: Mapping[str, Any], loading: Loading) -> dict[str, Any]:
        from shardwright.targets.reading import tensors

        return tensors.objects(parsed, loading) | (tensors.class_mask(parsed, loading) if CLASS_MASK in parsed else {})

    @classmethod
    def paired(cls, tensors: Mapping[str, Any], loading: Loading) -> Any:
        from shardwright.targets.reading.tensors import objects_label

        return objects_label(tensors, loading)

    @classmethod
    def exported(cls, values: RoleValues, size: tuple[int, int]) -> Exported:
        return arrays.coco_objects(values, size)

    @classmethod
    def build_flags(cls, features: Mapping[str, Feature]) -> list[str]:
        signs = {"instances": INSTANCE_MASK, "keypoints": POINT_X, "segmentation": CLASS_MASK, "captions": CAPTION}
        wanted = [name for name, key in signs.items() if key in features]
        return ["--targets", ",".join(["boxes", *wanted])] if wanted else []

"""The files beside the shards that other programs read: TFDS's metadata, the label map and the dataset card."""

import contextlib
import json
import re
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from shardwright.containers.arrayrecord import ArrayRecord
from shardwright.containers.base import Container, RowContainer
from shardwright.core.errors import UsageError
from shardwright.core.fields import BYTES, INT, Field
from shardwright.core.text import printable
from shardwright.core.values import LABEL
from shardwright.dataset.dataset_card import card_files
from shardwright.dataset.layouts import MOST_NAMED_IDS, class_names
from shardwright.dataset.manifest import Manifest
from shardwright.dataset.survey import MOST_KEYS, Expected, Survey
from shardwright.features.image import ImageFeature
from shardwright.features.labels import ClassFeature
from shardwright.features.schema import IMAGE, Features

_DTYPES = {"bytes": "string", "float": "float32", "int64": "int64", "empty": "int64"}


def reader_files(manifest: Manifest) -> dict[str, bytes]:
    """What other programs need beside shards of Examples."""
    features = manifest.features
    if not features.image or isinstance(manifest.container, RowContainer):
        return {}
    return tfds_files(manifest) | (features.target.side_files() if features.target else {})


def format_files(manifest: Manifest, container: Container, surveyed: Features | None) -> dict[str, bytes]:
    """Those without which the format's usual readers cannot open the dataset."""
    if isinstance(container, RowContainer):
        return card_files(manifest, container)
    if surveyed is not None:
        splits = {name: replace(split, features=None) for name, split in manifest.splits.items()}
        manifest = replace(manifest, features=surveyed, splits=splits)
    return tfds_files(manifest) if isinstance(container, ArrayRecord) and manifest.features else {}


def features_for_tfds(survey: Survey, expected: Expected, misread: Collection[str]) -> Features | None:
    """None if the manifest has them. Else an image and a class where every record has one, and plain keys.

    They are empty if no parser could read all records.
    """
    if not expected.is_inferred and not misread:
        return None
    fields = {}
    with contextlib.suppress(UsageError):
        fields = (
            {}
            if survey.others or survey.has_too_many_keys or len(survey.fields.kinds) > MOST_KEYS
            else survey.fields.schema()
        )
    fields |= {key: replace(fields[key], length=None, is_list=True) for key in fields.keys() & expected.lists}
    image, label = expected.features.key_of(IMAGE, "image"), expected.features.key_of(LABEL, "label")
    is_decoded = fields.get(image) == BYTES and {of for key, of in survey.contents if key == image} <= {"jpg", "png"}
    classes = {name: id for id, name in class_names(label, survey, expected).items() if fields.get(label) == INT}
    roles = ({image: "image"} if is_decoded else {}) | ({label: "label"} if classes else {})
    shape = None, None, expected.features.image.shape[-1] if expected.features.image else 3
    return Features.of_roles(fields, roles, ClassFeature.kind, classes, encoding="original", shape=shape)


def _is_decoded_by_tfds(image: ImageFeature) -> bool:
    return image.encoding != "tensor" and not (image.encoding == "raw" and None in image.shape and not image.is_deep)


def tfds_files(manifest: Manifest) -> dict[str, bytes]:
    """Nothing for TFRecord files that TFDS cannot read: compressed ones, tensors, and raw pixels of varying size.

    ArrayRecord files have no other reader that parses them, so there such images are declared as bytes.
    """
    schema, container = manifest.features, manifest.container
    images = list(schema.images.values())
    if isinstance(container, ArrayRecord):
        images = list(filter(_is_decoded_by_tfds, images))
    elif not container.is_plain_tfrecord or not all(map(_is_decoded_by_tfds, images)):
        return {}
    label = schema.key_of(LABEL, "label")
    labels = {each.keys["label"]: _class_names(each.classes) for each in schema.targets if "label" in each.keys}
    # TFDS has one schema for all splits. In a TFRecord file, any feature but a ClassLabel may be missing from a record.
    is_source = isinstance(container, ArrayRecord)
    splits = {
        name: split
        for name, split in manifest.splits.items()
        if is_source
        or all(schema.fields[key] != INT or key in manifest.of_split(name).features.fields for key in labels)
    }
    everywhere = set(schema.fields).intersection(*(manifest.of_split(name).features.fields for name in splits))
    features = {
        key: _optional(each)
        if is_source and (each.is_optional or key not in everywhere)
        else _feature(each, len(labels.get(key, ())), key not in everywhere)
        for key, each in schema.fields.items()
    }
    features |= {each.keys["image"]: _image(each) for each in images}
    info: dict[str, Any] = {"name": "shardwright", "version": "1.0.0", "fileFormat": container.suffix[1:]}
    if label and schema.image:
        keys = {key: {"featureKey": key} for key in labels}
        target = {"dict": {"dict": keys}} if len(keys) > 1 else keys[label]
        info["supervisedKeys"] = {"tuple": {"items": [{"featureKey": schema.key_of(IMAGE, "image")}, target]}}
    info["splits"] = [
        {
            "name": name,
            "numBytes": str(split.bytes),
            "shardLengths": [str(shard.records) for shard in split.shards],
            "filepathTemplate": "{SPLIT}-{SHARD_X_OF_Y}.{FILEFORMAT}",
        }
        for name, split in splits.items()
    ]
    description = _connector("features_dict.FeaturesDict", featuresDict={"features": features})
    files = {
        "dataset_info.json": json.dumps(info, indent=1),
        "features.json": json.dumps(description, indent=1),
    }
    for key, names in labels.items():
        if names and not re.search(r"[\\\0]", key):
            files[f"{key.replace('/', '.')}.labels.txt"] = "\n".join(names)
    return {name: text.encode() + b"\n" for name, text in files.items()}


def _class_names(classes: dict[str, int]) -> list[str]:
    """TFDS wants a name for every id up to the highest. An unused id is its own name, unless a class has that."""
    names = {id: printable(name) for name, id in classes.items()}
    highest = max(names, default=-1)
    if highest >= MOST_NAMED_IDS:
        return []
    return [names.get(id, f"(unused id {id})" if str(id) in classes else str(id)) for id in range(highest + 1)]


def _connector(kind: str, **content: Any) -> dict[str, Any]:
    return {"pythonClassName": f"tensorflow_datasets.core.features.{kind}", **content}


def _image(image: ImageFeature) -> dict[str, Any]:
    """TFDS infers only one side of a tensor, so one of varying size comes as a row for each pixel."""
    is_tensor = image.encoding in ("raw", "zlib")
    shape = image.shape[1:] if is_tensor and image.shape[:2] == (None, None) else image.shape
    pixels = {"shape": {"dimensions": [str(side or -1) for side in shape]}, "dtype": image.dtype}
    if is_tensor:
        encoding = "bytes" if image.encoding == "raw" else "zlib"
        return _connector("tensor_feature.Tensor", tensor={**pixels, "encoding": encoding})
    return _connector("image_feature.Image", image=pixels | ({"encodingFormat": "png"} if image.is_deep else {}))


def _optional(feature: Field) -> dict[str, Any]:
    """A data source gives None for a missing Tensor, and fails on a missing Sequence."""
    shape = {"dimensions": ["-1"]} if feature.is_list else {}
    return _connector(
        "tensor_feature.Tensor", tensor={"shape": shape, "dtype": _DTYPES[feature.type], "encoding": "none"}
    )


def _feature(feature: Field, class_count: int, is_optional: bool) -> dict[str, Any]:
    if class_count:
        single = _connector("class_label_feature.ClassLabel", classLabel={"numClasses": str(class_count)})
    else:
        dtype = _DTYPES[feature.type]
        optional = {"optional": True} if is_optional and not feature.is_list else {}
        single = _connector(
            "tensor_feature.Tensor", tensor={"shape": {}, "dtype": dtype, "encoding": "none", **optional}
        )
    return (
        _connector(
            "sequence_feature.Sequence",
            sequence={"feature": single, "length": str(-1 if is_optional else feature.length or -1)},
        )
        if feature.is_list
        else single
    )

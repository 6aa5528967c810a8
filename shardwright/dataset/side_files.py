"""The files beside the shards that other programs read: TFDS's metadata, and the label map."""

import json
import re
from typing import Any

from shardwright.core.fields import INT, Field
from shardwright.core.text import printable
from shardwright.core.values import LABEL
from shardwright.dataset.manifest import Manifest
from shardwright.features.image import ImageFeature
from shardwright.features.schema import IMAGE

_MOST_NAMED_IDS = 1_000_000


def reader_files(manifest: Manifest) -> dict[str, bytes]:
    """What other programs need beside the shards."""
    features = manifest.features
    return tfds_files(manifest) | (features.target.side_files() if features.target else {}) if features.image else {}


def tfds_files(manifest: Manifest) -> dict[str, bytes]:
    """Nothing where TFDS cannot read the shards: compressed ones, tensors, and raw pixels of varying size."""
    schema = manifest.features
    images = [each for each in schema.values() if isinstance(each, ImageFeature)]
    if not manifest.container.is_plain_tfrecord or any(
        each.encoding == "tensor" or (each.encoding == "raw" and None in each.shape) for each in images
    ):
        return {}
    label, names = schema.key_of(LABEL, "label"), _class_names(manifest.classes)
    # TFDS has one schema for all splits. Any feature but a ClassLabel may be missing from a record.
    splits = {
        name: split
        for name, split in manifest.splits.items()
        if schema.fields.get(label) != INT or label in manifest.of_split(name).features.fields
    }
    everywhere = set(schema.fields).intersection(*(manifest.of_split(name).features.fields for name in splits))
    features = {
        key: _feature(each, len(names) if key == label else 0, key not in everywhere)
        for key, each in schema.fields.items()
    }
    features |= {each.keys["image"]: _image(each) for each in images}
    info: dict[str, Any] = {"name": "shardwright", "version": "1.0.0", "fileFormat": "tfrecord"}
    if label:
        info["supervisedKeys"] = {
            "tuple": {"items": [{"featureKey": key} for key in (schema.key_of(IMAGE, "image"), label)]}
        }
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
    if names and label and not re.search(r"[\\\0]", label):
        files[f"{label.replace('/', '.')}.labels.txt"] = "\n".join(names)
    return {name: text.encode() + b"\n" for name, text in files.items()}


def _class_names(classes: dict[str, int]) -> list[str]:
    """TFDS wants a name for every id up to the highest."""
    names = {id: printable(name) for name, id in classes.items()}
    highest = max(names, default=-1)
    return [names.get(id, str(id)) for id in range(highest + 1)] if highest < _MOST_NAMED_IDS else []


def _connector(kind: str, **content: Any) -> dict[str, Any]:
    return {"pythonClassName": f"tensorflow_datasets.core.features.{kind}", **content}


def _image(image: ImageFeature) -> dict[str, Any]:
    pixels = {"shape": {"dimensions": [str(side or -1) for side in image.shape]}, "dtype": "uint8"}
    if image.encoding == "raw":
        return _connector("tensor_feature.Tensor", tensor={**pixels, "encoding": "bytes"})
    return _connector("image_feature.Image", image=pixels)


def _feature(feature: Field, class_count: int, is_optional: bool) -> dict[str, Any]:
    if class_count:
        single = _connector("class_label_feature.ClassLabel", classLabel={"numClasses": str(class_count)})
    else:
        dtype = {"bytes": "string", "float": "float32"}.get(feature.type, feature.type)
        optional = {"optional": True} if is_optional and not feature.is_list else {}
        single = _connector(
            "tensor_feature.Tensor", tensor={"shape": {}, "dtype": dtype, "encoding": "none", **optional}
        )
    return (
        _connector("sequence_feature.Sequence", sequence={"feature": single, "length": "-1"})
        if feature.is_list
        else single
    )

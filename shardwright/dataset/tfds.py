"""The files that let `tfds.builder_from_directory` open a dataset."""

import json
import re
from typing import Any

from shardwright.dataset.manifest import Manifest
from shardwright.model.schema import Feature, keys_by_role
from shardwright.model.text import printable

_MOST_NAMED_IDS = 1_000_000


def tfds_files(manifest: Manifest) -> dict[str, bytes]:
    """Nothing where TFDS cannot read the shards: compressed ones, tensors, and raw pixels of varying size."""
    shape = manifest.image_shape or []
    if (
        manifest.compression != "none"
        or manifest.encoding == "tensor"
        or (manifest.encoding == "raw" and None in shape)
    ):
        return {}
    keys = keys_by_role(manifest.features)
    names = _class_names(manifest.classes)
    # TFDS has one schema for all splits. Any feature but a ClassLabel may be missing from a record.
    class_key = next((key for key, each in manifest.features.items() if each == Feature("int64", role="label")), None)
    splits = {
        name: split
        for name, split in manifest.splits.items()
        if class_key is None or class_key in manifest.of_split(name).features
    }
    everywhere = set(manifest.features).intersection(*(manifest.of_split(name).features for name in splits))
    features = {
        key: _feature(each, manifest, len(names), key not in everywhere) for key, each in manifest.features.items()
    }
    info: dict[str, Any] = {"name": "shardwright", "version": "1.0.0", "fileFormat": "tfrecord"}
    if "label" in keys:
        info["supervisedKeys"] = {"tuple": {"items": [{"featureKey": keys[role]} for role in ("image", "label")]}}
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
    if names and "label" in keys and not re.search(r"[\\\0]", keys["label"]):
        files[f"{keys['label'].replace('/', '.')}.labels.txt"] = "\n".join(names)
    return {name: text.encode() + b"\n" for name, text in files.items()}


def _class_names(classes: dict[str, int]) -> list[str]:
    """TFDS wants a name for every id up to the highest."""
    names = {id: printable(name) for name, id in classes.items()}
    highest = max(names, default=-1)
    return [names.get(id, str(id)) for id in range(highest + 1)] if highest < _MOST_NAMED_IDS else []


def _connector(kind: str, **content: Any) -> dict[str, Any]:
    return {"pythonClassName": f"tensorflow_datasets.core.features.{kind}", **content}


def _feature(feature: Feature, manifest: Manifest, class_count: int, is_optional: bool) -> dict[str, Any]:
    if feature.role == "image":
        pixels = {
            "shape": {"dimensions": [str(side or -1) for side in manifest.image_shape or ()]},
            "dtype": "uint8",
        }
        if manifest.encoding == "raw":
            return _connector("tensor_feature.Tensor", tensor={**pixels, "encoding": "bytes"})
        return _connector("image_feature.Image", image=pixels)
    if feature.role == "label" and class_count:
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

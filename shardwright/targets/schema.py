"""The keys of an image record."""

from collections.abc import Mapping

from shardwright.model.errors import UsageError
from shardwright.model.schema import Feature, Schema

# role -> key
SCHEMAS = {
    "default": {
        role: role for role in ("image", "label", "label_text", "height", "width", "depth", "format", "filename")
    },
    "imagenet": {
        "image": "image/encoded",
        "label": "image/class/label",
        "label_text": "image/class/text",
        "synset": "image/class/synset",
        "height": "image/height",
        "width": "image/width",
        "depth": "image/channels",
        "colorspace": "image/colorspace",
        "format": "image/format",
        "filename": "image/filename",
    },
}
_LABEL_ROLES = ("label", "label_text", "synset")


def image_schema(
    name: str, rename: Mapping[str, str], encoding: str, label_type: str, columns: Mapping[str, str]
) -> Schema:
    """`columns` gives the type of each label file column that is carried along."""
    features: list[tuple[str, Feature]] = []
    for role, key in SCHEMAS[name].items():
        kind = "int64" if role in ("label", "height", "width", "depth") else "bytes"
        if role not in _LABEL_ROLES:
            tensor = "float32" if (role, encoding) == ("image", "tensor") else ""
            features.append((key, Feature(kind, role=role, tensor=tensor)))
        elif label_type == "multi":
            features.append((key, Feature(kind, None, is_list=True, role=role)))
        elif label_type != "none":
            features.append((key, Feature("float" if (role, label_type) == ("label", "float") else kind, role=role)))
    features += [(column, Feature(kind)) for column, kind in columns.items()]
    keys = [key for key, _ in features]
    if unknown := [key for key in rename if key not in keys]:
        raise UsageError(f"--rename: the record has no {unknown[0]!r}. Its keys are {', '.join(keys)}.")
    renamed = [rename.get(key, key) for key in keys]
    if repeated := [key for key in renamed if renamed.count(key) > 1]:
        raise UsageError(f"Two features would both be named {repeated[0]!r}. Change --rename or --keep-columns.")
    return {key: feature for key, (_, feature) in zip(renamed, features, strict=True)}

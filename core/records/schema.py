"""What each record of a dataset holds."""

from collections.abc import Mapping
from dataclasses import dataclass

from shardwright.errors import UsageError
from shardwright.records.example import Values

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


@dataclass(frozen=True)
class Feature:
    type: str  # bytes, float or int64
    length: int | None = 1  # None: it varies
    is_list: bool = False
    role: str = ""  # its meaning in an image record, whatever it was renamed to
    tensor: str = ""  # the dtype, where the bytes are a serialized tensor
    shape: list[int | None] | None = None  # that tensor's, as far as all rows agree


Schema = dict[str, Feature]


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


def keys_by_role(schema: Schema) -> dict[str, str]:
    return {feature.role: key for key, feature in schema.items() if feature.role}


def mismatch(schema: Schema, features: Mapping[str, Values]) -> str:
    """Why a parser made for `schema` would fail on this record, or ""."""
    for key, feature in schema.items():
        if key not in features:
            return f"the feature {key!r} is missing"
        kind, items = features[key]
        if kind != feature.type and "empty" not in (kind, feature.type):
            return f"the feature {key!r} is {kind}, not {feature.type}"
        if feature.length is not None and len(items) != feature.length:
            return f"the feature {key!r} has {len(items)} values, not {feature.length}"
    if len(features) > len(schema):
        return f"the feature {min(features.keys() - schema.keys())!r} is not in the schema"
    return ""

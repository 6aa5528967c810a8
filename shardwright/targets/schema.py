"""The keys of an image record."""

from collections.abc import Mapping
from dataclasses import replace

from shardwright.model.errors import UsageError
from shardwright.model.options.build import BuildOptions
from shardwright.model.schema import IMAGE_ROLES, Feature, Schema
from shardwright.model.target import Target
from shardwright.targets.class_label import ClassLabel

# role -> key
SCHEMAS = {
    "default": {
        **{role: role for role in ("image", "label", "label_text", "height", "width", "depth", "format", "filename")},
        "group": "split_group",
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
        "group": "image/split_group",
    },
}
DETECTION_KEYS = {
    "image": "image/encoded",
    "format": "image/format",
    "filename": "image/filename",
    "source_id": "image/source_id",
    "height": "image/height",
    "width": "image/width",
    "depth": "image/channels",
    "group": "image/split_group",
}

GROUP_KEYS = (SCHEMAS["default"]["group"], DETECTION_KEYS["group"])


def image_schema(
    target: type[Target], options: BuildOptions, encoding: str, columns: Mapping[str, str], has_groups: bool = False
) -> Schema:
    """`columns` gives the type of each label file column that is carried along."""
    by_role = {role: Feature("int64" if role in ("height", "width", "depth") else "bytes") for role in IMAGE_ROLES}
    if encoding == "tensor":
        by_role["image"] = Feature("bytes", tensor="float32")
    if has_groups:
        by_role["group"] = Feature("bytes")
    by_role |= target.features(options)
    keys_of_roles = DETECTION_KEYS if target.moves else SCHEMAS[options.schema]
    features = [(key, replace(by_role[role], role=role)) for role, key in keys_of_roles.items() if role in by_role]
    features += [(role, replace(own, role=role)) for role, own in by_role.items() if "/" in role]
    features += [(column, Feature(kind)) for column, kind in columns.items()]
    keys, rename = [key for key, _ in features], dict(options.rename)
    if unknown := [key for key in rename if key not in keys]:
        raise UsageError(f"--rename: the record has no {unknown[0]!r}. Its keys are {', '.join(keys)}.")
    renamed = [rename.get(key, key) for key in keys]
    if repeated := [key for key in renamed if renamed.count(key) > 1]:
        raise UsageError(f"Two features would both be named {repeated[0]!r}. Change --rename or --keep-columns.")
    return {key: feature for key, (_, feature) in zip(renamed, features, strict=True)}


def check_keys(options: BuildOptions) -> None:
    """Raises UsageError for the mistakes that show before the labels are known."""
    if not any(key.startswith("image/") for key, _ in options.rename):  # those may be the keys of annotations
        image_schema(ClassLabel, options, options.encoding, dict.fromkeys(options.keep_columns, ""), options.has_groups)

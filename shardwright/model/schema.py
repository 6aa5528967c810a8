"""What each record of a dataset holds."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Feature:
    type: str  # bytes, float or int64
    length: int | None = 1  # None: it varies
    is_list: bool = False
    role: str = ""  # its meaning in an image record, whatever it was renamed to
    tensor: str = ""  # the dtype, where the bytes are a serialized tensor
    shape: list[int | None] | None = None  # that tensor's, as far as all rows agree
    is_optional: bool = False  # some records lack the key


Schema = dict[str, Feature]
IMAGE_ROLES = ("image", "height", "width", "depth", "colorspace", "format", "filename", "source_id")
PLACEHOLDER = "placeholder"  # the role of the label -1 in an unlabelled split, without which TFDS cannot parse it


def without_labels(schema: Schema) -> Schema:
    return {key: feature for key, feature in schema.items() if feature.role in IMAGE_ROLES}


def unlabelled_schema(schema: Schema, has_columns: bool) -> Schema:
    """Of a split without labels, in a dataset whose other splits have `schema`."""
    kept = (*IMAGE_ROLES, "group", *([""] if has_columns else []))
    return {
        key: feature if feature.role in kept else replace(feature, role=PLACEHOLDER)
        for key, feature in schema.items()
        if feature.role in kept or feature == Feature("int64", role="label")
    }


def keys_by_role(schema: Schema) -> dict[str, str]:
    return {feature.role: key for key, feature in schema.items() if feature.role}

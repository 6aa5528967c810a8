"""What each record of a dataset holds."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Feature:
    type: str  # bytes, float or int64
    length: int | None = 1  # None: it varies
    is_list: bool = False
    role: str = ""  # its meaning in an image record, whatever it was renamed to
    tensor: str = ""  # the dtype, where the bytes are a serialized tensor
    shape: list[int | None] | None = None  # that tensor's, as far as all rows agree


Schema = dict[str, Feature]


def keys_by_role(schema: Schema) -> dict[str, str]:
    return {feature.role: key for key, feature in schema.items() if feature.role}

"""Features of one key that are stored as they come: kept columns, the group, and any key of third-party records."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from shardwright.containers.tensor import dtype_name, parse_tensor
from shardwright.core.fields import BYTES, Field, RoleValues
from shardwright.core.sample import Sample
from shardwright.core.text import name_bytes
from shardwright.core.values import Value
from shardwright.features.base import Feature, LoadSettings, TransformContext

COLUMN_PREFIX = "columns/"  # of their names, which keeps a column named label apart from the label
GROUP_KEYS = ("split_group", "image/split_group")


class Scalar(Value, frozen=True, gc=False):
    value: Any  # a number or a text, or a tuple of them

    def as_written(self) -> object:
        return self.value

    def is_blank(self) -> bool:
        """Whether it is a number whose cell was empty."""
        return isinstance(self.value, float) and math.isnan(self.value)


def scalars_by_name(sample: Sample) -> dict[str, Scalar]:
    return {name: value for name, value in sample.values.items() if isinstance(value, Scalar)}


class Column(Feature, frozen=True, kw_only=True):
    kind: ClassVar[str] = "column"

    @classmethod
    def of(cls, key: str, field: Field) -> Self:
        return cls(fields={"value": field}, keys={"value": key}, source=COLUMN_PREFIX + key)

    @property
    def key(self) -> str:
        return self.keys["value"]

    def encode(self, value: Scalar | None, context: TransformContext) -> RoleValues:
        if value is None:  # a list that only some of the inputs have
            return {"value": []}
        items = value.value if isinstance(value.value, tuple) else (value.value,)
        return {"value": [name_bytes(item) if isinstance(item, str) else item for item in items]}

    def check(self, values: RoleValues) -> None:
        dtype = self.fields["value"].tensor
        if dtype and dtype_name(parse_tensor(values["value"][0])) != dtype:
            raise ValueError(f"the feature {self.key!r} is no tensor of {dtype}")

    def decode(self, values: RoleValues) -> dict[str, Any]:
        is_tensor = self.fields["value"].tensor and len(values["value"]) == 1
        return {"value": parse_tensor(values["value"][0])} if is_tensor else {}

    def decode_tensors(self, parsed: Mapping[str, Any], settings: LoadSettings) -> dict[str, Any]:
        import tensorflow as tf

        if not (field := self.fields["value"]).tensor:
            return {}
        return {"value": tf.ensure_shape(tf.io.parse_tensor(parsed["value"], tf.as_dtype(field.tensor)), field.shape)}


class GroupFeature(Feature, frozen=True, kw_only=True):
    kind: ClassVar[str] = "group"

    @classmethod
    def of(cls, key: str, field: Field = BYTES) -> Self:
        return cls(fields={"group": field}, keys={"group": key})

    def encode(self, value: Value, context: TransformContext) -> RoleValues:
        return {"group": (name_bytes(context.sample.group),)}

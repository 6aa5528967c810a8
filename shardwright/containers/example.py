"""Rows of Python values to serialized `tf.train.Example`s, and back."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError

from shardwright.containers.protos import Example, ExampleList, SequenceExample
from shardwright.containers.tensor import serialize_tensor
from shardwright.core.errors import UsageError
from shardwright.core.fields import Fields
from shardwright.core.text import name_bytes

Kind = Literal["bytes", "float", "int64", "empty"]
_KINDS: dict[str | None, Kind] = {
    "bytes_list": "bytes",
    "float_list": "float",
    "int64_list": "int64",
    None: "empty",
}
_TEMPLATE_BYTES = 1 << 19  # a message frees no value that it has held until it is freed itself
_FLOAT32_MAX = float(np.finfo(np.float32).max)


class ValueList(NamedTuple):
    kind: Kind
    items: Sequence[Any]


def serialize(features: Iterable[tuple[str, str, Sequence[Any]]]) -> bytes:
    """An Example of (key, kind, values), in that order."""
    example = Example()
    example.features.SetInParent()
    add = example.features.feature.add
    for key, kind, values in features:
        feature = add(key=key).value
        if kind == "bytes":
            feature.bytes_list.value.extend(values)
        elif kind == "int64":
            feature.int64_list.value.extend(values)
        elif kind == "float":
            feature.float_list.value.extend(values)
        if not values:
            (feature if kind == "empty" else getattr(feature, f"{kind}_list")).SetInParent()
    serialized: bytes = example.SerializeToString()
    return serialized


class ExampleTemplate:
    """Serializes many records with the same keys by filling one message again and again."""

    def __init__(self, kinds: Sequence[tuple[str, str]]) -> None:
        self._empty = serialize((key, kind, ()) for key, kind in kinds)
        self._renew()

    def _renew(self) -> None:
        self._example, self._held = Example.FromString(self._empty), 0
        features = [entry.value for entry in self._example.features.feature]
        self._lists = [getattr(feature, feature.WhichOneof("kind")).value for feature in features]

    def serialize(self, values: Sequence[Sequence[Any]]) -> bytes:
        for stored, items in zip(self._lists, values, strict=True):
            if len(items) == 1 == len(stored):
                stored[0] = items[0]
            else:
                stored[:] = items
        serialized: bytes = self._example.SerializeToString()
        self._held += len(serialized)
        if self._held > _TEMPLATE_BYTES:
            self._renew()
        return serialized


def with_bytes(record: bytes, key: str, value: bytes) -> bytes:
    """An Example of ours, with another value under one of its keys."""
    example = Example.FromString(record)
    for entry in example.features.feature:
        if entry.key == key:
            entry.value.bytes_list.value[:] = [value]
    serialized: bytes = example.SerializeToString()
    return serialized


def to_values(key: str, value: object) -> ValueList:
    try:
        if not isinstance(key, str):
            raise ValueError("feature names must be text")
        if isinstance(value, np.ndarray):
            return ValueList("bytes", [serialize_tensor(value)])
        return _list_values(list(value) if isinstance(value, list | tuple) else [value])
    except ValueError as error:
        raise UsageError(
            f"Cannot store the feature {key!r}: {error}. A value may be a bool, int, float, str or bytes, "
            "a flat list of one of these, or a NumPy array."
        ) from None


def _list_values(items: list[Any]) -> ValueList:
    if not items:
        return ValueList("empty", [])
    if all(isinstance(item, str | bytes | bytearray | memoryview) for item in items):
        return ValueList("bytes", [name_bytes(item) if isinstance(item, str) else bytes(item) for item in items])
    if all(isinstance(item, int | np.integer | np.bool_) for item in items):
        whole = [int(item) for item in items]
        if min(whole) < -(2**63) or max(whole) >= 2**63:
            raise ValueError("a number does not fit in 64 bits")
        return ValueList("int64", whole)
    if all(isinstance(item, int | float | np.integer | np.floating) for item in items):
        if any(_FLOAT32_MAX < abs(item) < float("inf") for item in items):
            raise ValueError("a number does not fit in float32")
        return ValueList("float", [float(item) for item in items])
    raise ValueError(f"it holds {' and '.join(sorted({type(item).__name__ for item in items}))}")


def to_example(row: Mapping[str, object]) -> bytes:
    """A serialized `tf.train.Example`, made without importing TensorFlow.

    Bools and ints become int64, floats float32, text UTF-8 bytes, and lists lists of those. A NumPy array
    becomes one bytes value, as `tf.io.serialize_tensor` writes it.
    """
    if not isinstance(row, Mapping):
        raise UsageError(f"to_example takes a dict of feature names and values, not {type(row).__name__}.")
    return serialize((key, *to_values(key, row[key])) for key in sorted(row, key=str))


def _values(feature: Any) -> ValueList:
    field = feature.WhichOneof("kind")
    return ValueList(_KINDS[field], getattr(feature, field).value if field else ())


def parse_record(record: bytes) -> tuple[dict[str, ValueList], dict[str, list[ValueList]] | None]:
    """The features, and the feature lists if it is a SequenceExample. Raises ValueError for anything else."""
    try:
        # On the wire, an Example is a SequenceExample without feature lists.
        message = SequenceExample.FromString(record)
    except DecodeError:
        raise ValueError("not a tf.train.Example") from None
    features = {entry.key: _values(entry.value) for entry in message.context.feature}
    if message.HasField("feature_lists"):
        lists = message.feature_lists.feature_list
        return features, {entry.key: [_values(step) for step in entry.value.feature] for entry in lists}
    if not features and record not in (b"", b"\n\0"):
        raise ValueError("not a tf.train.Example")
    return features, None


def parse_example_list(record: bytes) -> tuple[dict[str, ValueList], list[dict[str, ValueList]]]:
    """The context and the examples of an ExampleListWithContext. Raises ValueError for anything else."""
    try:
        message = ExampleList.FromString(record)
    except DecodeError:
        raise ValueError("not an ExampleListWithContext") from None
    context, *examples = (
        {entry.key: _values(entry.value) for entry in example.features.feature}
        for example in (message.context, *message.examples)
    )
    return context, examples


def mismatch(schema: Fields, features: Mapping[str, ValueList]) -> str:
    """Why a parser made for `schema` would fail on this record, or ""."""
    for key, feature in schema.items():
        if key not in features:
            if feature.is_optional:
                continue
            return f"the feature {key!r} is missing"
        kind, items = features[key]
        if kind != feature.type and "empty" not in (kind, feature.type):
            return f"the feature {key!r} is {kind}, not {feature.type}"
        if feature.length is not None and len(items) != feature.length:
            return f"the feature {key!r} has {len(items)} values, not {feature.length}"
    if unknown := features.keys() - schema.keys():
        return f"the feature {min(unknown)!r} is not in the schema"
    return ""

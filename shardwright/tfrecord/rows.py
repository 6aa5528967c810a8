"""Turns a stream of rows into records that all fit one schema."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from shardwright.model.errors import UsageError
from shardwright.model.schema import Feature, Schema
from shardwright.tfrecord.example import serialize, to_values
from shardwright.tfrecord.tensor import dtype_name


class RowEncoder:
    def __init__(self) -> None:
        self._features: Schema = {}
        self._rows = 0

    @property
    def schema(self) -> Schema:
        # A list that was always empty parses as any type.
        return {k: replace(f, type="int64") if f.type == "empty" else f for k, f in self._features.items()}

    def encode(self, row: Mapping[str, object]) -> bytes:
        try:
            if not isinstance(row, Mapping) or not row:
                raise UsageError(f"Each row must be a dict with at least one key, not {row!r:.60}.")
            if self._rows and row.keys() != self._features.keys():
                different = sorted(map(str, row.keys() ^ self._features.keys()))
                raise UsageError(f"It differs from the first row in {different}. Give every row the same keys.")
            record = serialize([self._feature(key, row[key]) for key in sorted(row, key=str)])
        except UsageError as error:
            raise UsageError(f"Row {self._rows}: {error}") from None
        self._rows += 1
        return record

    def _feature(self, key: str, value: object) -> tuple[str, str, list[object]]:
        kind, items = to_values(key, value)
        tensor = dtype_name(value) if isinstance(value, np.ndarray) else ""
        shape: list[int | None] | None = list(value.shape) if isinstance(value, np.ndarray) else None
        found = Feature(kind, len(items) or None, isinstance(value, list | tuple), tensor=tensor, shape=shape)
        known = self._features.get(key, found)
        if kind == "empty" or (known.type, kind) == ("float", "int64"):
            found = replace(found, type=known.type)
        if known.type not in (found.type, "empty") or (known.is_list, known.tensor) != (
            found.is_list,
            tensor,
        ):
            raise UsageError(
                f"{key!r} is {_describe(found)} here, but {_describe(known)} in earlier rows. "
                "Give it one type throughout."
            )
        if known.shape != shape:
            found = replace(found, shape=_common_shape(known.shape, shape))
        self._features[key] = found if known.length == found.length else replace(found, length=None)
        return key, found.type, list(items)


def _common_shape(one: list[int | None] | None, other: list[int | None] | None) -> list[int | None] | None:
    if one is None or other is None or len(one) != len(other):
        return None
    return [a if a == b else None for a, b in zip(one, other, strict=True)]


def _describe(feature: Feature) -> str:
    if feature.tensor:
        return f"an array of {feature.tensor}"
    return f"a list of {feature.type}" if feature.is_list else feature.type

"""Finds the one set of field types that fits many rows or Examples."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from shardwright.containers.example import ValueList, serialize, to_values
from shardwright.containers.tensor import dtype_name
from shardwright.core.errors import UsageError
from shardwright.core.fields import Field, Fields
from shardwright.core.tally import Tally, counter


class RowEncoder:
    def __init__(self) -> None:
        self._features: Fields = {}
        self._rows = 0

    @property
    def schema(self) -> Fields:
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
        found = Field(kind, len(items) or None, isinstance(value, list | tuple), tensor=tensor, shape=shape)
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


def _describe(feature: Field) -> str:
    if feature.tensor:
        return f"an array of {feature.tensor}"
    return f"a list of {feature.type}" if feature.is_list else feature.type


@dataclass
class FieldCounts(Tally):
    records: int = 0
    kinds: Counter[tuple[str, str]] = counter()  # by key and type
    lengths: Counter[tuple[str, int]] = counter()

    def add(self, features: Mapping[str, ValueList]) -> None:
        self.add_alike(((key, kind, len(items)) for key, (kind, items) in features.items()), 1)

    def add_alike(self, keys: Iterable[tuple[str, str, int]], records: int) -> None:
        """`keys` come with their kinds and lengths."""
        self.records += records
        for key, kind, length in keys:
            self.kinds[key, kind] += records
            self.lengths[key, length] += records

    def schema(self) -> Fields:
        """Raises UsageError where no parser could read them all."""
        kinds, lengths = defaultdict[str, set[str]](set), defaultdict[str, dict[int, int]](dict)
        for key, kind in self.kinds:
            kinds[key] |= {kind} - {"empty"}
        for (key, length), records in self.lengths.items():
            lengths[key][length] = records
        schema = {}
        for key in sorted(kinds):
            if len(kinds[key]) > 1:
                raise UsageError(
                    f"The feature {key!r} is {' in some records and '.join(sorted(kinds[key]))} in others, so no "
                    "parser can read them all. Give it one type throughout."
                )
            is_optional = sum(lengths[key].values()) < self.records
            fixed = None if is_optional or len(lengths[key]) > 1 else max(lengths[key]) or None
            schema[key] = Field(min(kinds[key], default="int64"), fixed, fixed != 1, is_optional=is_optional)
        return schema

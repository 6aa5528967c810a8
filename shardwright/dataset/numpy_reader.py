"""`shardwright.read`: records as dicts of NumPy values, without TensorFlow or Beam."""

import functools
import operator
from bisect import bisect_right
from collections.abc import Iterator
from typing import Any, SupportsIndex

import numpy as np

from shardwright.dataset.arguments import parsed
from shardwright.dataset.inferred import meaning_of
from shardwright.dataset.shards import SplitShards, open_split
from shardwright.dataset.stored import StoredRecords, plain_text
from shardwright.model.errors import UsageError
from shardwright.model.options import parsers
from shardwright.model.schema import Feature
from shardwright.sources.records.guess import EXAMPLE, TENSOR, WITH_LISTS, identify
from shardwright.storage import PathLike, folder_at
from shardwright.tfrecord.example import Values
from shardwright.tfrecord.tensor import parse_tensor

_DTYPES = {"bytes": object, "float": np.float32, "int64": np.int64, "empty": np.int64}


class Records:
    """A sequence of dicts. It holds no open file, so it can be pickled and sent to worker processes."""

    def __init__(self, shards: SplitShards, call: str, decode: bool) -> None:
        self._shards, self._call, self._decode = shards, call, decode
        self._meaning = meaning_of(shards)
        self._stored = StoredRecords(self._meaning.manifest)

    @property
    def classes(self) -> dict[str, int]:
        return dict(self._found_classes if self._meaning.manifest.is_opaque else self._meaning.manifest.classes)

    @functools.cached_property
    def _found_classes(self) -> dict[str, int]:
        """In anyone's files, by reading them all. An id without a text is its own name."""
        names = dict[int, str]()
        for at in range(len(self._shards.shards) if self._stored.keys else 0):
            for record in self._shards.records(at):
                ids, texts = self._stored.target.stored_classes(self._stored.by_role(identify(record)[1]))
                names.update(zip(ids, map(plain_text, texts if len(texts) == len(ids) else ids), strict=True))
        return {names[id]: id for id in sorted(names)}

    def __repr__(self) -> str:
        return self._call

    def __len__(self) -> int:
        return self._shards.starts[-1]

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for at in range(len(self._shards.shards)):
            for number, record in enumerate(self._shards.records(at)):
                yield self._row(record, at, number)

    def __getitem__(self, index: SupportsIndex) -> dict[str, Any]:
        if any(shard.file.compression != "none" for shard in self._shards.shards):
            raise UsageError("Compressed shards can only be read in order. Iterate, or reshard without --compression.")
        if not -len(self) <= (position := operator.index(index)) < len(self):
            raise IndexError(f"There is no record {position} in a split of {len(self):,}.")
        position %= len(self)
        at = bisect_right(self._shards.starts, position) - 1
        number = position - self._shards.starts[at]
        return self._row(self._shards.record_at(at, number), at, number)

    def _row(self, record: bytes, at: int, number: int) -> dict[str, Any]:
        try:
            if self._meaning.type == EXAMPLE:
                return self._example(self._stored.features(record))
            if self._meaning.type in WITH_LISTS:
                return self._with_lists(record)
            return {"record": parse_tensor(record) if self._meaning.type == TENSOR and self._decode else record}
        except ValueError as error:
            raise self._shards.damaged(at, f"record {number}: {error}") from None

    def _example(self, features: dict[str, Values]) -> dict[str, Any]:
        row, schema = dict[str, Any](), self._stored.schema
        for key in schema | features:
            feature, values = schema.get(key), features.get(key, Values("empty", ()))
            if feature and feature.role == "image" and self._decode:
                row[key] = self._stored.image(features).pixels()
            elif feature and feature.tensor and self._decode and len(values.items) == 1:
                row[key] = parse_tensor(values.items[0])
            else:
                row[key] = _array(values, feature)
        if self._decode:
            arrays = self._stored.target.arrays(self._stored.by_role(features))
            row |= {self._stored.keys.get(role, role): array for role, array in arrays.items()}
        return row

    def _with_lists(self, record: bytes) -> dict[str, Any]:
        type, features, lists = identify(record)
        if type not in (EXAMPLE, self._meaning.type):
            raise ValueError(f"it is no {self._meaning.type}, as the others are")
        row, known = self._example(features), self._meaning.layout and self._meaning.layout.lists
        for key in (known or {}) | lists:
            feature = (known or {}).get(key)
            steps = [_array(step, feature) for step in lists.get(key, ())]
            is_even = (
                feature and feature.length and all(len(step.items) == feature.length for step in lists.get(key, ()))
            )
            row[list_key(key, row)] = np.array(steps, _DTYPES[feature.type]) if feature and is_even else steps
        return row


def list_key(key: str, context: dict[str, Any]) -> str:
    return f"{key}[]" if key in context else key


def _array(values: Values, feature: Feature | None) -> Any:
    array = np.array(list(values.items), _DTYPES[feature.type if feature and not values.items else values.kind])
    return array[0] if feature and not feature.is_list and len(array) == 1 else array


def read(path: PathLike, split: str | None = None, *, decode: bool = True) -> Records:
    """One split of a dataset, or anyone's TFRecord files, in the stored order, with every record's CRC checked.

    Without `split` it is train, or the only one. Images, masks and tensors come as arrays, or as their stored bytes
    with `decode=False`; text comes as bytes.
    """
    decode, folder = parsed("decode", decode, parsers.switch), folder_at(path)
    return Records(open_split(folder, split), f"shardwright.read({folder.url!r}, split={split!r})", decode)

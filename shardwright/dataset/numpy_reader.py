"""`shardwright.read`: records as dicts of NumPy values, without TensorFlow or Beam."""

import operator
from bisect import bisect_right
from collections.abc import Iterator
from typing import Any, SupportsIndex

import numpy as np

from shardwright.dataset.manifest import ShardEntry
from shardwright.dataset.shards import SplitShards
from shardwright.dataset.stored import StoredRecords
from shardwright.images.encode import decode_stored
from shardwright.model.errors import UsageError
from shardwright.storage import PathLike, folder_at
from shardwright.tfrecord.tensor import parse_tensor

_DTYPES = {"bytes": object, "float": np.float32, "int64": np.int64}


class Records:
    """A sequence of dicts. It holds no open file, so it can be pickled and sent to worker processes."""

    def __init__(self, shards: SplitShards, split: str, decode: bool) -> None:
        self._shards, self._split, self._decode = shards, split, decode
        self._stored = StoredRecords(shards.manifest)
        self._offsets: dict[int, np.ndarray] = {}

    @property
    def classes(self) -> dict[str, int]:
        return dict(self._shards.manifest.classes)

    def __repr__(self) -> str:
        return f"shardwright.read({self._shards.folder.url!r}, split={self._split!r})"

    def __len__(self) -> int:
        return self._shards.starts[-1]

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for shard in self._shards.shards:
            for number, record in enumerate(self._shards.records(shard)):
                yield self._row(record, shard, number)

    def __getitem__(self, index: SupportsIndex) -> dict[str, Any]:
        if self._shards.manifest.compression != "none":
            raise UsageError("Compressed shards can only be read in order. Iterate, or build without --compression.")
        if not -len(self) <= (position := operator.index(index)) < len(self):
            raise IndexError(f"There is no record {position} in a split of {len(self):,}.")
        position %= len(self)
        at = bisect_right(self._shards.starts, position) - 1
        shard, number = self._shards.shards[at], position - self._shards.starts[at]
        if at not in self._offsets:
            self._offsets[at] = self._shards.offsets(shard)
        return self._row(self._shards.record_at(shard, number, int(self._offsets[at][number])), shard, number)

    def _row(self, record: bytes, shard: ShardEntry, number: int) -> dict[str, Any]:
        row: dict[str, Any] = {}
        try:
            features = self._stored.features(record)
            for key, feature in self._stored.schema.items():
                items = features[key].items if key in features else ()
                if feature.role == "image" and self._decode:
                    row[key] = decode_stored(*self._stored.image(features)[:3])
                elif feature.tensor and self._decode:
                    row[key] = parse_tensor(items[0])
                else:
                    values = np.array(list(items), _DTYPES[feature.type])
                    row[key] = values if feature.is_list else values[0]
        except ValueError as error:
            raise self._shards.damaged(shard, f"record {number}: {error}") from None
        return row


def read(path: PathLike, split: str = "train", *, decode: bool = True) -> Records:
    """One split of a dataset, in its stored order, with every record's CRC checked.

    Images and tensors come as arrays, or as their stored bytes with `decode=False`; text comes as bytes.
    """
    return Records(SplitShards(folder_at(path), split), split, decode)

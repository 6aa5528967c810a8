"""`shardwright.read`: records as dicts of NumPy values, without TensorFlow or Beam."""

import functools
import operator
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, SupportsIndex

import numpy as np

from shardwright.dataset.arguments import parsed, resizing
from shardwright.dataset.description import count_classes
from shardwright.dataset.inferred import Meaning, meaning_of
from shardwright.dataset.shards import SplitShards, open_split
from shardwright.dataset.stored import StoredRecords
from shardwright.images.resize import fit_array, fit_geometry
from shardwright.model.errors import UsageError
from shardwright.model.options import parsers
from shardwright.model.schema import PLACEHOLDER, Feature
from shardwright.sources.records.guess import EXAMPLE, TENSOR, WITH_LISTS, identify
from shardwright.storage import PathLike, folder_at
from shardwright.tfrecord.example import Values
from shardwright.tfrecord.tensor import parse_tensor

_DTYPES = {"bytes": object, "float": np.float32, "int64": np.int64, "empty": np.int64}


class _Pixels(NamedTuple):
    resize: tuple[int, int] | None
    fit: str
    transform: Callable[[np.ndarray], Any] | None


class Records:
    """A sequence of dicts. It holds no open file, so it can be pickled and sent to worker processes."""

    def __init__(self, shards: SplitShards, meaning: Meaning, call: str, pixels: _Pixels | None) -> None:
        self._shards, self._meaning, self._call = shards, meaning, call
        self._pixels, self._decode = pixels, pixels is not None
        self._stored = StoredRecords(self._meaning.manifest)

    @property
    def classes(self) -> dict[str, int]:
        return dict(self._classes)

    @functools.cached_property
    def _classes(self) -> dict[str, int]:
        return {name: id for id, name in sorted(count_classes(self._shards)[0].items())}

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
        row = self._parsed(record, at, number)
        if self._pixels and self._pixels.transform is not None:  # its errors are the caller's, and no damage
            row[self._stored.keys["image"]] = self._pixels.transform(row[self._stored.keys["image"]])
        return row

    def _parsed(self, record: bytes, at: int, number: int) -> dict[str, Any]:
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
            if feature and feature.role == PLACEHOLDER:
                continue
            if feature and feature.role == "image" and self._decode:
                row[key] = self._stored.image(features).pixels()
            elif feature and feature.tensor and self._decode and len(values.items) == 1:
                row[key] = parse_tensor(values.items[0])
            else:
                row[key] = _array(values, feature)
        if self._decode:
            arrays = self._stored.target.arrays(self._stored.by_role(features))
            row |= {self._stored.keys.get(role, role): array for role, array in arrays.items()}
        if self._pixels and self._pixels.resize:
            row |= self._resized(row, self._pixels.resize, self._pixels.fit)
        return row

    def _resized(self, row: dict[str, Any], size: tuple[int, int], fit: str) -> dict[str, Any]:
        keys = self._stored.keys
        arrays = {role: row[key] for role, key in keys.items() if key in row}
        height, width = arrays["image"].shape[:2]
        geometry = fit_geometry((width, height), size, fit)
        moved = self._stored.target.moved_arrays(arrays, geometry) | {"image": fit_array(arrays["image"], size, fit)}
        moved |= dict(zip(("width", "height"), map(np.int64, geometry.size), strict=True))
        return {keys[role]: array for role, array in moved.items() if role in keys}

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


def read(
    path: PathLike,
    split: str | Sequence[str] | None = None,
    *,
    fold: int | None = None,
    decode: bool = True,
    resize: int | str | tuple[int, int] | None = None,
    fit: str | None = None,
    transform: Callable[[np.ndarray], Any] | None = None,
) -> Records:
    """One split of a dataset, or anyone's TFRecord files, in the stored order, with every record's CRC checked.

    `split` and `fold` are as for `load`. Images, masks and tensors come as arrays, or as their stored bytes
    with `decode=False`; text comes as bytes. `resize` and `fit` are as for `load`, and move boxes and masks too.
    `transform` then takes the image alone, as torchvision's does.
    """
    decode, folder = parsed("decode", decode, parsers.switch), folder_at(path)
    meaning = meaning_of(shards := open_split(folder, split, fold))
    size, fit = resizing(resize, fit, meaning.manifest, folder.url)
    if transform is not None and not (callable(transform) and meaning.manifest.image_shape):
        raise UsageError(f"transform={transform!r:.60}: it is a function of an image, for records that hold one.")
    if (size or transform is not None) and not decode:
        raise UsageError("resize and transform need pixels. Leave out decode=False.")
    given: dict[str, Any] = (
        {"split": split} | ({} if fold is None else {"fold": fold}) | ({"resize": size, "fit": fit} if size else {})
    )
    given |= {} if transform is None else {"transform": getattr(transform, "__name__", type(transform).__name__)}
    call = f"shardwright.read({folder.url!r}, {', '.join(f'{name}={value!r}' for name, value in given.items())})"
    return Records(shards, meaning, call, _Pixels(size, fit, transform) if decode else None)

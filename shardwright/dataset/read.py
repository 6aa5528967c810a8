"""`shardwright.read`: records as dicts of NumPy values, without TensorFlow or Beam."""

import functools
import operator
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, SupportsIndex

import numpy as np
from PIL import Image

from shardwright.containers.example import ValueList
from shardwright.containers.tensor import parse_tensor
from shardwright.core.errors import UsageError
from shardwright.core.fields import Field
from shardwright.core.text import some_of
from shardwright.dataset.arguments import optional, parsed, resizing
from shardwright.dataset.batching import collate
from shardwright.dataset.inference import InferredSchema, schema_of
from shardwright.dataset.info import count_classes
from shardwright.dataset.records import Record
from shardwright.dataset.shards import SplitShards, open_split
from shardwright.dataset.statistics import EXAMPLE, TENSOR, WITH_LISTS, identify
from shardwright.features.base import Feature, Target
from shardwright.features.image import ImageFeature
from shardwright.features.keys import CLASS_MASK
from shardwright.features.schema import IMAGE, Features
from shardwright.images.resize import fit_geometry
from shardwright.options import parsers
from shardwright.storage import PathLike, folder_at

_DTYPES = {"bytes": object, "float": np.float32, "int64": np.int64, "empty": np.int64}
_PILLOW_HOLDS = (("uint8", 1), ("uint8", 3), ("uint16", 1), ("float32", 1))  # types, and bands of them
_NO_VALUES = ValueList("empty", ())


class _Pixels(NamedTuple):
    resize: tuple[int, int] | None
    fit: str
    pil: bool
    transform: Callable[[Any], Any] | None


class Records:
    """A sequence of dicts. It holds no open file, so it can be pickled and sent to worker processes."""

    def __init__(
        self,
        shards: SplitShards,
        inferred: InferredSchema,
        call: str,
        pixels: _Pixels | None,
        keys: Sequence[str] = (),
        transform_record: Callable[[dict[str, Any]], Any] | None = None,
    ) -> None:
        self._transform_record = transform_record
        self._shards, self._inferred, self._call = shards, inferred, call
        self._pixels, self._decode = pixels, pixels is not None
        self._features, self._keys = inferred.manifest.features, keys
        # What is not asked for is not decoded, but for the image that the others are resized with.
        is_resized = pixels and pixels.resize
        self._wanted = [
            each
            for each in self._features.values()
            if not keys or {*keys} & {*each.keys.values()} or (is_resized and each is self._features.image)
        ]

    @property
    def classes(self) -> dict[str, int]:
        return dict(self._classes)

    @functools.cached_property
    def _classes(self) -> dict[str, int]:
        return {name: id for id, name in sorted(count_classes(self._shards)[0].items())}

    @functools.cached_property
    def labels(self) -> Any:
        """The label of each record, in their order. It reads the split once, and decodes no image.

        Classes, numbers and vectors come as one array. Tags, objects and masks give a list, with an array of class
        ids for each record, and text a list of what `read` gives.
        """
        if not (target := self._features.target):
            raise UsageError(f"The records of {self._call} have no labels. Choose another split.")
        found = []
        for at in range(len(self._shards.shards)):
            for number, record in enumerate(self._shards.records(at)):
                try:
                    found.append(_label(Record(identify(record)[1], self._features), target))
                except ValueError as error:
                    raise self._shards.damaged(at, f"record {number}: {error}") from None
        field = target.fields.get("label")
        is_even = field and field.length and field.type != "bytes" and len(set(map(np.shape, found))) == 1
        return np.array(found) if is_even else found

    def collate(self, batch: Sequence[Any]) -> Any:
        """A `collate_fn` for a DataLoader. It gives tensors if the program has imported PyTorch, and else arrays.

        Lists of numbers, such as boxes and tags, are padded with -1, and objects' masks with 0. Text stays a list, and
        so do pictures of different sizes.
        """
        pictures = [each.keys["image"] for each in self._features.images.values()]
        pictures += [each.keys[CLASS_MASK] for each in self._features.targets if CLASS_MASK in each.keys]
        return collate(batch, pictures)

    def __repr__(self) -> str:
        return self._call

    def __len__(self) -> int:
        return self._shards.starts[-1]

    def __iter__(self) -> Iterator[Any]:
        for at in range(len(self._shards.shards)):
            for number, record in enumerate(self._shards.records(at)):
                yield self._row(record, at, number)

    def __getitem__(self, index: SupportsIndex) -> Any:
        if any(shard.file.compression != "none" for shard in self._shards.shards):
            raise UsageError("Compressed shards can only be read in order. Iterate, or reshard without --compression.")
        if not -len(self) <= (position := operator.index(index)) < len(self):
            raise IndexError(f"There is no record {position} in a split of {len(self):,}.")
        position %= len(self)
        at = bisect_right(self._shards.starts, position) - 1
        number = position - self._shards.starts[at]
        return self._row(next(self._shards.records_at(at, [number])), at, number)

    def _row(self, record: bytes, at: int, number: int) -> Any:
        """Errors of the transforms are the caller's, and no damage."""
        row = self._parsed(record, at, number)
        if self._pixels and self._pixels.pil:
            row |= {key: _as_pil(row[key], each) for key, each in _images(self._features, self._keys).items()}
        if self._pixels and self._pixels.transform is not None:
            key = self._features.key_of(IMAGE, "image")
            row[key] = self._pixels.transform(row[key])
        if self._keys:
            row = {key: row[key] for key in self._keys}
        return row if self._transform_record is None else self._transform_record(row)

    def _parsed(self, record: bytes, at: int, number: int) -> dict[str, Any]:
        try:
            if self._inferred.type == EXAMPLE:
                return self._example(Record.parse(record, self._inferred.manifest))
            if self._inferred.type in WITH_LISTS:
                return self._with_lists(record)
            return {"record": parse_tensor(record) if self._inferred.type == TENSOR and self._decode else record}
        except ValueError as error:
            raise self._shards.damaged(at, f"record {number}: {error}") from None

    def _example(self, record: Record) -> dict[str, Any]:
        fields = self._features.fields
        row = {
            key: _array(record.example.get(key, _NO_VALUES), fields.get(key)) for key in {**fields, **record.example}
        }
        for feature in self._wanted:
            if feature in self._features.placeholders.values():
                del row[feature.keys["label"]]
            elif self._decode:
                row |= _by_key(feature, feature.decode(record.values(feature)))
        if self._pixels and self._pixels.resize and (image := self._features.image):
            pixels, size, fit = row[image.keys["image"]], self._pixels.resize, self._pixels.fit
            geometry = fit_geometry(pixels.shape[1::-1], size, fit)
            for name, spatial in self._features.spatial.items():
                if (feature := self._features[name]) in self._wanted:
                    arrays = {role: row[key] for role, key in feature.keys.items()}
                    row |= _by_key(feature, spatial.moved(arrays, geometry, fit))
            row |= _by_key(image, image.resized(pixels, size, fit))
        return row

    def _with_lists(self, record: bytes) -> dict[str, Any]:
        type, features, lists = identify(record)
        if type not in (EXAMPLE, self._inferred.type):
            raise ValueError(f"it is no {self._inferred.type}, as the others are")
        row, known = (
            self._example(Record(features, self._features)),
            self._inferred.layout and self._inferred.layout.lists,
        )
        for key in (known or {}) | lists:
            feature = (known or {}).get(key)
            steps = [_array(step, feature) for step in lists.get(key, ())]
            is_even = (
                feature and feature.length and all(len(step.items) == feature.length for step in lists.get(key, ()))
            )
            row[list_key(key, row)] = np.array(steps, _DTYPES[feature.type]) if feature and is_even else steps
        return row


def _label(record: Record, target: Target) -> Any:
    if target.is_spatial:
        return np.array(record.class_ids(), np.int64)
    role = "label" if "label" in target.keys else next(iter(target.keys))
    return _array(record.example.get(target.keys[role], _NO_VALUES), target.fields[role])


def _images(features: Features, keys: Sequence[str]) -> dict[str, ImageFeature]:
    """The first image and its partners by their keys, as far as `keys` has them."""
    images = {each.keys["image"]: each for each in features.images.values()}
    return {key: each for key, each in images.items() if key in keys or not keys}


def _as_pil(pixels: np.ndarray, image: ImageFeature) -> Image.Image:
    if pixels.dtype != image.dtype:  # a tensor holds them as float32
        pixels = np.rint(pixels).astype(image.dtype)
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def _check_pil(features: Features, keys: Sequence[str]) -> None:
    if not (images := _images(features, keys)):
        raise UsageError("pil=True is for images, and these records or keys have none. Leave it out.")
    for key, image in images.items():
        is_unknown = image.is_third_party and image.encoding == "tensor"
        if is_unknown or (image.dtype, image.shape[2] or 3) not in _PILLOW_HOLDS:
            held = "a tensor of an unknown range" if is_unknown else image.in_words
            raise UsageError(
                f"pil=True: {key!r} is {held}, which Pillow cannot hold. Leave it out, and you get arrays."
            )


def _by_key(feature: Feature, by_role: dict[str, Any]) -> dict[str, Any]:
    return {feature.keys[role]: value for role, value in by_role.items() if role in feature.keys}


def list_key(key: str, context: dict[str, Any]) -> str:
    return f"{key}[]" if key in context else key


def _array(values: ValueList, feature: Field | None) -> Any:
    array = np.array(list(values.items), _DTYPES[feature.type if feature and not values.items else values.kind])
    return array[0] if feature and not feature.is_list and len(array) == 1 else array


def _check_keys(keys: Sequence[str], inferred: InferredSchema, needs_image: bool) -> None:
    features = inferred.manifest.features
    known = [key for each in features.without_placeholders for key in each.keys.values()]
    known += [list_key(key, dict(features.fields)) for key in (inferred.layout and inferred.layout.lists) or ()]
    if (unknown := [key for key in keys if key not in known]) or not keys:
        problem = f"the records of this split have no {unknown[0]!r}" if unknown else "it is empty"
        raise UsageError(f"keys: {problem}. Choose from {some_of(known, len(known), 30)}.")
    if needs_image and (image := features.key_of(IMAGE, "image")) not in keys:
        raise UsageError(f"transform is for the image, so add {image!r} to keys.")


def read(
    path: PathLike,
    split: str | Sequence[str] | None = None,
    *,
    fold: int | None = None,
    decode: bool = True,
    resize: int | str | tuple[int, int] | None = None,
    fit: str | None = None,
    pil: bool = False,
    transform: Callable[[Any], Any] | None = None,
    transform_record: Callable[[dict[str, Any]], Any] | None = None,
    keys: str | Sequence[str] | None = None,
) -> Records:
    """One split of a dataset, or third-party TFRecord files, in the stored order, with every record's CRC checked.

    `split` and `fold` are as for `load`. Images, masks and tensors come as arrays, or as their stored bytes
    with `decode=False`; text comes as bytes. `resize` and `fit` are as for `load`, and move boxes and masks too.
    With `pil`, images come as Pillow's. `transform` then takes the image alone, as torchvision's does. With `keys`,
    each dict has only those. Last, `transform_record` takes the whole dict, and what it returns is the record.
    """
    decode, folder = parsed("decode", decode, parsers.switch), folder_at(path)
    inferred = schema_of(shards := open_split(folder, split, fold))
    size, fit = resizing(resize, fit, inferred.manifest, folder.url)
    if transform is not None and not (callable(transform) and inferred.manifest.features.image):
        raise UsageError(f"transform={transform!r:.60}: it is a function of an image, for records that hold one.")
    if transform_record is not None and not callable(transform_record):
        raise UsageError(f"transform_record={transform_record!r:.60}: it is a function of a record's dict.")
    pil = bool(optional("pil", pil, parsers.switch))
    if (size or transform is not None) and not decode:
        raise UsageError("resize and transform need pixels. Leave out decode=False.")
    if pil and not decode:
        raise UsageError("pil=True needs pixels. Leave out decode=False.")
    if (picked := optional("keys", keys, parsers.names)) is not None:
        _check_keys(picked, inferred, transform is not None)
    if pil:
        _check_pil(inferred.manifest.features, picked or ())
    call = _spelled_call(
        folder.url,
        split,
        fold=fold,
        resize=size,
        fit=fit if size else None,
        pil=pil or None,
        transform=transform,
        transform_record=transform_record,
        keys=picked and list(picked),
    )
    pixels = _Pixels(size, fit, pil, transform) if decode else None
    return Records(shards, inferred, call, pixels, picked or (), transform_record)


def _spelled_call(url: str, split: object, **arguments: object) -> str:
    """Without the arguments that are None. A function goes by its name."""
    words = [repr(url), f"split={split!r}"]
    for name, value in arguments.items():
        if value is not None:
            shown = getattr(value, "__name__", type(value).__name__) if callable(value) else value
            words.append(f"{name}={shown!r}")
    return f"shardwright.read({', '.join(words)})"

"""A manifest for anyone's records, so that they are read as ours are."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from shardwright.dataset.manifest import Manifest
from shardwright.dataset.shards import SplitShards
from shardwright.images import pillow
from shardwright.images.sniff import image_format
from shardwright.model.layout import Layout
from shardwright.model.rejects import Reject
from shardwright.model.schema import Feature, Schema, keys_by_role
from shardwright.sources.records.guess import (
    EXAMPLE,
    PER_OBJECT,
    Features,
    Guess,
    filename_key,
    key_like,
    stated_size,
)
from shardwright.targets import TARGETS
from shardwright.tfrecord.tensor import parse_tensor

_SAMPLED_FILES, _SAMPLED_RECORDS, _SAMPLED_BYTES = 16, 20_000, 64_000_000
_MEASURED = 2000  # images
_IMAGE_NAME = re.compile("image|img|pixel|photo|picture|^x$", re.IGNORECASE)
_VARYING = re.compile(f"{PER_OBJECT.pattern}|^image/caption$", re.IGNORECASE)
_MASK_NAME = re.compile("mask|seg|annot|label|depth|thumb", re.IGNORECASE)


class Meaning(NamedTuple):
    manifest: Manifest
    layout: Layout | None = None  # of anyone's records, where they parse
    type: str = EXAMPLE
    sizes_differ: bool = False  # as far as is known


def meaning_of(shards: SplitShards) -> Meaning:
    if shards.manifest and not shards.manifest.is_opaque:
        return Meaning(shards.manifest, sizes_differ=None in (shards.manifest.image_shape or ()))
    guess, seen, is_whole = Guess(), list[Features](), True
    for record in _sample(shards):
        is_whole = is_whole and record is not None
        if record is not None:
            features, _ = guess.add(record)
            seen += [features] if len(seen) < _MEASURED else []
    return infer(guess, seen, is_whole and len(seen) == guess.types.total())


def _sample(shards: SplitShards) -> Iterator[bytes | None]:
    """Records from the start of some files, and None wherever any are passed over."""
    chosen = range(0, len(shards.shards), max(1, -(-len(shards.shards) // _SAMPLED_FILES)))
    if len(chosen) < len(shards.shards):
        yield None
    for at in chosen:
        size = 0
        for number, record in enumerate(shards.records(at), 1):
            yield record
            if (size := size + len(record)) * len(chosen) > _SAMPLED_BYTES or number * len(chosen) > _SAMPLED_RECORDS:
                yield None
                break


def infer(guess: Guess, seen: list[Features], is_whole: bool) -> Meaning:
    """`seen` are some of the records that `guess` has had, or with `is_whole` all that there are."""
    layout = guess.layout()
    manifest = Manifest(compression="none", features={}, is_opaque=True, splits={}, summary={}, options={})
    if not layout or layout.lists is not None:
        return Meaning(replace(manifest, features=layout.schema if layout else {}), layout, guess.type)
    # That each picture so far has one object says nothing of the next.
    schema = {
        key: replace(feature, length=None, is_list=True) if _VARYING.search(key) else feature
        for key, feature in layout.schema.items()
    }
    if not (key := _image_key(layout, seen)):
        return Meaning(replace(manifest, features=schema), layout)
    stored, depth = layout.images.get(key, ("tensor", 0))
    schema = _with_roles(schema, key, layout)
    target = max(TARGETS.values(), key=lambda kind: len(kind.own_keys(schema)))  # the first is no label at all
    schema |= {name: replace(schema[name], role=name) for name in target.own_keys(schema)}
    shapes = {shape for features in seen if (shape := _shape(features, key, stored, depth, schema))}
    sides = [{shape[axis] for shape in shapes} for axis in range(3)]
    height, width = (min(found) if is_whole and len(found) == 1 else None for found in sides[:2])
    manifest = replace(
        manifest,
        encoding="original" if stored == "file" else stored,
        image_shape=[height, width, max(sides[2], default=depth)],
        label_type=target.kind,
        features=schema,
    )
    return Meaning(manifest, layout, sizes_differ=len({shape[:2] for shape in shapes}) > 1)


def _image_key(layout: Layout, seen: list[Features]) -> str:
    arrays = [
        key
        for key, feature in layout.schema.items()
        if feature.tensor and _IMAGE_NAME.search(key) and all(_array_shape(each, key) for each in seen[:20])
    ]
    return min(
        [*layout.images, *arrays],
        key=lambda key: (bool(_MASK_NAME.search(key)), not _IMAGE_NAME.search(key), len(key), key),
        default="",
    )


def _array_shape(features: Features, key: str) -> tuple[int, ...]:
    with contextlib.suppress(ValueError, KeyError, IndexError, AttributeError, TypeError):
        array = parse_tensor(features[key].items[0])
        shape = (*array.shape, 1) if array.ndim == 2 else array.shape
        if array.dtype.kind in "uif" and len(shape) == 3 and min(shape[:2]) >= 4 and shape[2] in (1, 3, 4):
            return shape
    return ()


def _shape(features: Features, key: str, stored: str, depth: int, schema: Schema) -> tuple[int, ...]:
    """Nothing for a record that cannot say. It fails when its turn comes."""
    if stored == "tensor":
        return _array_shape(features, key)
    with contextlib.suppress(Reject, KeyError, IndexError, TypeError):
        if stored != "file":
            return (*size, depth) if (size := stated_size(features)) else ()
        data, stated = features[key].items[0], features.get(keys_by_role(schema).get("depth", ""))
        with pillow.opened(data, image_format(data)) as image:
            is_grey = image.mode == "L" and stated and list(stated.items) == [1]
            return image.height, image.width, 1 if is_grey else depth
    return ()


def _with_roles(schema: Schema, image: str, layout: Layout) -> Schema:
    def among(*types: str) -> Schema:
        return {
            k: f for k, f in schema.items() if f.type in types and not _is_pixels(k, f) and not PER_OBJECT.search(k)
        }

    def _is_pixels(key: str, feature: Feature) -> bool:
        return key in layout.images or bool(feature.tensor)

    single = {key: feature for key, feature in among("int64", "bytes").items() if feature.length == 1}
    labels = (r"labels?|class(es)?|targets?|category", r"(label|class|category)[/_]?(id|index)", "y")
    text = key_like(among("bytes"), r"(label|class)e?s?[/_ ]?(text|name)s?")
    keys = {
        "format": key_like(single, "format"),
        "source_id": key_like(single, "source_id"),
        "filename": filename_key(single),
        "depth": key_like(among("int64"), "depth|channels"),
        **dict(zip(("height", "width"), layout.shape_keys, strict=False)),
        "label_text": text,
        "label": key_like(among("int64", "float"), *labels) or key_like(among("bytes"), *labels) or text,
        "image": image,
    }
    return schema | {key: replace(schema[key], role=role) for role, key in keys.items() if key}

"""Infers a schema for third-party records, so that they are read as ours are."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from shardwright.containers.salvage import LostRange
from shardwright.core.errors import MissingFileError
from shardwright.core.fields import Fields, ParseSpec
from shardwright.core.rejects import Reject
from shardwright.dataset.file_kinds import other_kind
from shardwright.dataset.files import RecordFile, longest_record
from shardwright.dataset.image_keys import image_keys, likeliest_pictures, tensor_image
from shardwright.dataset.manifest import Manifest
from shardwright.dataset.shards import SplitShards
from shardwright.dataset.statistics import (
    EXAMPLE,
    PER_OBJECT,
    ExampleValues,
    RecordStatistics,
    filename_key,
    key_like,
    label_keys,
    stated_size,
)
from shardwright.features.keys import CAPTION
from shardwright.features.labels import LabelFeature
from shardwright.features.schema import Features
from shardwright.images import pillow
from shardwright.images.sniff import image_format
from shardwright.storage.base import Folder

_SAMPLED_FILES, _SAMPLED_RECORDS, _SAMPLED_BYTES = 16, 20_000, 64_000_000
_MEASURED = 2000  # images
_VARYING = re.compile(f"{PER_OBJECT.pattern}|^image/caption$", re.IGNORECASE)


class InferredSchema(NamedTuple):
    manifest: Manifest
    layout: ParseSpec | None = None  # of third-party records, where they parse
    type: str = EXAMPLE
    sizes_differ: bool = False  # as far as is known


def schema_of(shards: SplitShards) -> InferredSchema:
    if shards.manifest and not shards.manifest.is_opaque:
        image = shards.manifest.features.image
        return InferredSchema(shards.manifest, sizes_differ=bool(image and None in image.shape))
    statistics, seen, is_whole = RecordStatistics(), list[ExampleValues](), True
    for record in _sample(shards):
        is_whole = is_whole and record is not None
        if record is not None:
            features, _ = statistics.add(record)
            seen += [features] if len(seen) < _MEASURED else []
    return infer(statistics, seen, is_whole and len(seen) == statistics.types.total())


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


def infer(statistics: RecordStatistics, seen: list[ExampleValues], is_whole: bool) -> InferredSchema:
    """`seen` are some of the records that `statistics` has counted, or with `is_whole` all that there are."""
    layout = statistics.layout()
    manifest = Manifest(features=Features(), is_opaque=True, splits={}, summary={}, options={})
    if not layout or layout.lists is not None:
        return InferredSchema(
            replace(manifest, features=Features.of_columns(layout.schema if layout else {})), layout, statistics.type
        )
    # That each picture so far has one object says nothing of the next.
    schema = {
        key: replace(feature, length=None, is_list=True) if _VARYING.search(key) else feature
        for key, feature in layout.schema.items()
    }
    images = {
        key: stored
        for key, stored in image_keys(statistics, seen).items()
        if key in layout.images or (key in schema and schema[key].tensor)  # one parser must read it in every record
    }
    if not images:
        label, text = label_keys({key: each.type for key, each in schema.items() if not each.tensor})
        roles = {key: role for key, role in ((text, "label_text"), (label, "label")) if key}
        return InferredSchema(
            replace(manifest, features=Features.of_roles(schema, roles, LabelFeature.kind, {})), layout
        )
    key = likeliest_pictures(images)[0]
    stored, depth = images[key]
    keys = _keys_by_role(schema, key, layout)
    shapes = {shape for features in seen if (shape := _shape(features, key, stored, depth, keys["depth"]))}
    sides = [{shape[axis] for shape in shapes} for axis in range(3)]
    height, width = (min(found) if is_whole and len(found) == 1 else None for found in sides[:2])
    # Beside a label, captions are a column.
    roles = {key: key for key in schema if "/" in key and not (key == CAPTION and keys["label"])}
    features = Features.of_roles(
        schema,
        roles | {key: role for role, key in keys.items() if key},
        LabelFeature.kind,
        {},
        encoding="original" if stored == "file" else stored,
        shape=(height, width, max(sides[2], default=depth)),
        is_third_party=True,
    )
    manifest = replace(manifest, features=features)
    return InferredSchema(manifest, layout, sizes_differ=len({shape[:2] for shape in shapes}) > 1)


def _shape(features: ExampleValues, key: str, stored: str, depth: int, depth_key: str) -> tuple[int, ...]:
    """Nothing for a record that cannot say. It fails when its turn comes."""
    if stored == "tensor":
        array = tensor_image(features, key)
        return () if array is None else tuple(array.shape)
    with contextlib.suppress(Reject, KeyError, IndexError, TypeError):
        if stored != "file":
            return (*size, depth) if (size := stated_size(features)) else ()
        data, stated = features[key].items[0], features.get(depth_key)
        with pillow.opened(data, image_format(data)) as image:
            is_grey = image.mode == "L" and stated and list(stated.items) == [1]
            return image.height, image.width, 1 if is_grey else depth
    return ()


def _keys_by_role(schema: Fields, image: str, layout: ParseSpec) -> dict[str, str]:
    """Where two roles have one key, the later counts."""
    types = {key: each.type for key, each in schema.items() if key not in layout.images and not each.tensor}
    own = {key: type for key, type in types.items() if not PER_OBJECT.search(key)}
    single = {key: type for key, type in own.items() if schema[key].length == 1 and type in ("int64", "bytes")}
    label, text = label_keys(types)
    return {
        "format": key_like(single, "format"),
        "source_id": key_like(single, "source_id"),
        "filename": filename_key(single),
        "depth": key_like({key: type for key, type in own.items() if type == "int64"}, "depth|channels"),
        **dict(zip(("height", "width"), layout.shape_keys, strict=False)),
        "label_text": text,
        "label": label,
        "image": image,
    }


def sampled_schema(folder: Folder, files: Sequence[RecordFile]) -> tuple[RecordStatistics, Manifest]:
    """From the first sound records of a few files, for the commands that have to cope with damage."""
    statistics, seen = RecordStatistics(), list[ExampleValues]()
    for file in files[:: max(1, len(files) // 4)][:5]:
        with contextlib.suppress(MissingFileError), folder.open(file.name) as stream:
            found = file.container.salvage(stream, longest_record(folder, file))
            for record in () if other_kind(folder, file.name, format=file.format) else islice(found, 100):
                if not isinstance(record, LostRange):
                    values, _ = statistics.add(record)
                    seen += [values] if len(seen) < 20 else []
    return statistics, infer(statistics, seen, is_whole=False).manifest

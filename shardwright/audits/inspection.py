"""`inspect`: what is in a dataset of ours, or in anyone's TFRecord files."""

import base64
import contextlib
import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from os.path import commonprefix
from typing import Any

import numpy as np

from shardwright.dataset.manifest import ForeignManifestError, Manifest, find_manifest, read_manifest
from shardwright.dataset.parsing_code import layout_of, parsing_code
from shardwright.dataset.shards import SplitShards
from shardwright.dataset.stored import StoredRecords
from shardwright.images.sniff import image_format
from shardwright.images.thumbnails import Thumbnail, thumbnail, thumbnail_of_file, thumbnail_of_pixels
from shardwright.model.layout import Layout
from shardwright.model.rejects import Reject
from shardwright.model.schema import Feature
from shardwright.model.text import as_text, byte_size
from shardwright.sources.records.files import RecordFile, dataset_folder, find_record_files, records_of
from shardwright.sources.records.guess import EXAMPLE, Features, Guess, filename_key, identify, label_key, stated_size
from shardwright.storage import Folder
from shardwright.tfrecord.example import Values
from shardwright.tfrecord.framing import BrokenRecord
from shardwright.tfrecord.tensor import parse_tensor

GRID = 9
_SHOWN_RECORDS, _SHOWN_VALUES, _MOST_LABELS = 3, 6, 50_000


@dataclass(kw_only=True)
class Contents:
    path: str
    has_manifest: bool
    record_type: str
    compression: str
    files: int
    records: int
    splits: dict[str, int] = field(default_factory=dict)
    features: dict[str, str] = field(default_factory=dict)
    feature_lists: dict[str, str] = field(default_factory=dict)
    class_counts: dict[str, int] = field(default_factory=dict)
    first_records: list[dict[str, str]] = field(default_factory=list)
    code: str = ""
    warnings: list[str] = field(default_factory=list)
    damage: list[str] = field(default_factory=list)


def inspect(path: Folder) -> tuple[Contents, Iterator[Thumbnail]]:
    """The pictures are decoded only if they are asked for."""
    folder = dataset_folder(path)
    with contextlib.suppress(ForeignManifestError):
        if find_manifest(folder):
            return _inspect_dataset(folder, read_manifest(folder))
    return _inspect_files(path, *find_record_files(folder))


def _inspect_dataset(folder: Folder, manifest: Manifest) -> tuple[Contents, Iterator[Thumbnail]]:
    split = next(iter(manifest.splits))
    shards = SplitShards(folder, split)
    stored, layout = StoredRecords(shards.manifest), layout_of(shards.manifest)
    first = list(islice((record for shard in shards.shards for record in shards.records(shard)), GRID))
    counts = Counter[str]()
    for entry in manifest.splits.values():
        counts.update(entry.class_counts)
    contents = Contents(
        path=folder.url,
        has_manifest=True,
        record_type=EXAMPLE,
        compression=manifest.compression,
        files=len(manifest.shards),
        records=sum(entry.records for entry in manifest.splits.values()),
        splits={name: entry.records for name, entry in manifest.splits.items()},
        features=_described(manifest.features, layout),
        class_counts=dict(counts.most_common()),
        first_records=list(map(_shown_record, first[:_SHOWN_RECORDS])),
        code=parsing_code(
            _paths(folder, [shard.file for shard in shards.shards], f"{split}-*"),
            manifest.compression,
            layout,
        ),
        warnings=list(manifest.summary.get("warnings", ())),
    )
    images = (stored.image(stored.features(record)) for record in first if manifest.image_shape)
    return contents, (Thumbnail(thumbnail(*image[:3]), image.label, image.filename) for image in images)


def _paths(folder: Folder, names: list[str], pattern: str) -> str | list[str]:
    if pattern and not re.search(r"[*?[\\]", folder.url):
        return folder.path(pattern)
    return [folder.path(name) for name in names]


def _inspect_files(path: Folder, folder: Folder, files: list[RecordFile]) -> tuple[Contents, Iterator[Thumbnail]]:
    guess, labels, first, damage, key = Guess(), Counter[str](), list[bytes](), [], ""
    for file in files:
        try:
            for record in records_of(folder, file):
                features, _ = guess.add(record)
                if len(first) < GRID:
                    first.append(record)
                    key = key or label_key(features)
                if key in features and features[key].kind != "float" and len(labels) <= _MOST_LABELS:
                    labels.update(map(_plain, features[key].items))
        except BrokenRecord as broken:
            is_foreign = not broken.number and "length" in broken.cause
            damage.append(
                f"{file.name}: {'it is not a TFRecord file, or its start is damaged' if is_foreign else broken}"
            )
    compressions = Counter(file.compression for file in files)
    compression, layout = max(compressions, key=compressions.__getitem__, default="none"), guess.layout()
    warnings = [f"The feature {name!r} changes its type, so the code leaves it out." for name in guess.conflicts()]
    if len(compressions) > 1:
        warnings.append(f"The files differ in compression. The code reads those with {compression}.")
    if len(guess.types) > 1:
        warnings.append(f"The records differ in type: {', '.join(f'{n:,} {t}' for t, n in guess.types.items())}.")
    names = [file.name for file in files if file.compression == compression]
    contents = Contents(
        path=path.url,
        has_manifest=False,
        record_type=guess.type,
        compression=" and ".join(compressions) or "none",
        files=len(files),
        records=guess.types.total(),
        features=_described(layout.schema, layout) if layout else {},
        feature_lists=_described(layout.lists or {}, layout) if layout else {},
        class_counts=dict(labels.most_common()) if len(labels) <= _MOST_LABELS else {},
        first_records=list(map(_shown_record, first[:_SHOWN_RECORDS])),
        code=parsing_code(_paths(folder, names, _common_pattern(folder, names)), compression, layout),
        warnings=warnings,
        damage=damage,
    )
    found = (_foreign_sample(identify(record)[1], guess.images(), key) for record in first)
    return contents, filter(None, found)


def _common_pattern(folder: Folder, names: list[str]) -> str:
    """A glob for a long list of files, if one matches just these."""
    prefix = commonprefix(names)  # noqa: RUF071  # of the names, not of their folders
    if len(names) <= 4 or re.search(r"[*?[\\]", prefix):
        return ""
    beside = {entry.name for entry in folder.children(prefix.rpartition("/")[0]) if entry.name.startswith(prefix)}
    return f"{prefix}*" if beside == set(names) else ""


def _described(schema: dict[str, Feature], layout: Layout) -> dict[str, str]:
    def describe(key: str, feature: Feature) -> str:
        length = ", any number" if feature.length is None else f" x {feature.length}" * (feature.length != 1)
        stored = {"file": "image file", "raw": "raw pixels", "base64": "pixels in base64"}.get(
            layout.images.get(key, ("",))[0]
        )
        note = f"{feature.tensor} tensor" if feature.tensor else stored
        return f"{feature.type}{length}" + (f" ({note})" if note else "")

    return {key: describe(key, feature) for key, feature in schema.items()}


def _plain(value: Any) -> str:
    return (
        as_text(value[:200]) if isinstance(value, bytes) else f"{value:.6g}" if isinstance(value, float) else str(value)
    )


def _shown_value(value: Any) -> str:
    if not isinstance(value, bytes):
        return _plain(value)
    if len(value) <= 120 and as_text(value).isprintable():
        return repr(as_text(value))
    return f"<{image_format(value) or 'bytes'}, {byte_size(len(value))}>"


def _shown(values: Values) -> str:
    shown = ", ".join(map(_shown_value, values.items[:_SHOWN_VALUES]))
    more = f", ... {len(values.items):,} in all" if len(values.items) > _SHOWN_VALUES else ""
    return shown if len(values.items) == 1 else f"[{shown}{more}]"


def _shown_record(record: bytes) -> dict[str, str]:
    _, features, lists = identify(record)
    steps = {
        key: f"{len(found):,} steps" + "".join(f", the first {_shown(s)}" for s in found[:1])
        for key, found in lists.items()
    }
    return {key: _shown(values) for key, values in features.items()} | steps or {"record": _shown_value(record)}


def _foreign_sample(features: Features, images: dict[str, tuple[str, int]], label: str) -> Thumbnail | None:
    def text(key: str) -> str:
        return ", ".join(dict.fromkeys(map(_plain, features[key].items))) if key in features else ""

    candidates = [key for key, values in features.items() if values.kind == "bytes" and values.items]
    for key in sorted(candidates, key=lambda key: (key not in images, "mask" in key or "segment" in key, key)):
        data, (stored, depth) = features[key].items[0], images.get(key, ("tensor", 0))
        with contextlib.suppress(Reject, ValueError):
            pixels = (
                thumbnail_of_file(data)
                if stored == "file"
                else thumbnail_of_pixels(_array(data, stored, (*stated_size(features), depth)))
            )
            return Thumbnail(pixels, text(label), text(filename_key(features)))
    return None


def _array(data: bytes, stored: str, shape: tuple[int, ...]) -> np.ndarray:
    pixels: np.ndarray
    if stored == "tensor":
        pixels = np.nan_to_num(np.atleast_3d(parse_tensor(data)).astype(np.float32))
        pixels = np.clip(pixels * (255 if pixels.max() <= 1 else 1), 0, 255)
    else:
        pixels = np.frombuffer(base64.urlsafe_b64decode(data) if stored == "base64" else data, np.uint8).reshape(shape)
    if (
        pixels.ndim != 3
        or pixels.shape[2] not in (1, 3, 4)
        or math.prod(pixels.shape[:2]) < 16
        or min(pixels.shape[:2]) < 4
    ):
        raise ValueError("no picture")
    return pixels[..., :3]

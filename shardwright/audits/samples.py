"""The pictures of `inspect --grid`."""

import base64
import contextlib
import math
from collections.abc import Iterator
from itertools import islice

import numpy as np

from shardwright.audits.showing import plain
from shardwright.dataset.inferred import meaning_of
from shardwright.dataset.manifest import Manifest
from shardwright.dataset.shards import SplitShards, open_split
from shardwright.dataset.stored import StoredRecords, plain_text
from shardwright.images.thumbnails import Thumbnail, thumbnail, thumbnail_of_file, thumbnail_of_pixels
from shardwright.model.errors import UsageError
from shardwright.model.rejects import Reject
from shardwright.model.text import some_of
from shardwright.sources.records.guess import Features, Guess, filename_key, identify, label_key, stated_size
from shardwright.storage import Folder
from shardwright.tfrecord.tensor import parse_tensor


def chosen_samples(path: Folder, split: str | None, name: str | None, count: int) -> list[Thumbnail]:
    """The first `count` pictures of a split that have the class of this name or id."""
    shards = open_split(path, split)
    manifest = meaning_of(shards).manifest
    stored, guess = StoredRecords(manifest), Guess()
    wanted = None if name is None else _known_class(name, manifest, shards)

    def matches(record: bytes) -> bool:
        values = stored.by_role(identify(record)[1])
        ids, texts = stored.target.stored_classes(values)
        return wanted in (*ids, *map(plain_text, (*ids, *texts, *values.get("label", ()))))

    records = (record for at in range(len(shards.shards)) for record in shards.records(at))
    samples = list[Thumbnail]()
    for record in islice(records if name is None else filter(matches, records), count):
        if manifest.is_opaque:
            samples += foreign_samples(guess, [record], label_key(guess.add(record)[0]), manifest)
        else:
            samples += stored_samples(manifest, [record])
    if name is not None and not samples:
        raise UsageError(f"--class {name}: no picture of that split has it. inspect lists the classes.")
    return samples


def _known_class(name: str, manifest: Manifest, shards: SplitShards) -> int | str:
    if manifest.is_opaque:
        return name
    if name in manifest.classes or name in map(str, manifest.classes.values()):
        return manifest.classes[name] if name in manifest.classes else int(name)
    known = some_of(manifest.classes, len(manifest.classes)) or "none"
    raise UsageError(f"--class {name}: {shards.folder.url} has no such class. It has {known}.")


def stored_samples(manifest: Manifest, records: list[bytes]) -> Iterator[Thumbnail]:
    stored = StoredRecords(manifest)
    for record in records if manifest.image_shape else ():
        image = stored.image(features := stored.features(record))
        yield Thumbnail(stored.target.drawn(stored.by_role(features), thumbnail(*image[:3])), *image[3:])


def foreign_samples(guess: Guess, records: list[bytes], label: str, manifest: Manifest) -> Iterator[Thumbnail]:
    stored = StoredRecords(manifest)
    for record in records:
        if sample := _foreign_sample(features := identify(record)[1], guess.images(), label):
            yield sample._replace(pixels=stored.target.drawn(stored.by_role(features), sample.pixels))


def _foreign_sample(features: Features, images: dict[str, tuple[str, int]], label: str) -> Thumbnail | None:
    def text(key: str) -> str:
        return ", ".join(dict.fromkeys(map(plain, features[key].items))) if key in features else ""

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

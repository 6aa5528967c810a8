"""Writes the images and masks of one shard, and stages a line about each for the label files."""

import io
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from shardwright.dataset.manifest import Manifest
from shardwright.dataset.stored import StoredImage, plain_text
from shardwright.images import pillow, png
from shardwright.model import activity
from shardwright.model.output_names import STAGING
from shardwright.model.rejects import Reject
from shardwright.model.tally import Tally, counter
from shardwright.stages.extract.listing import EXTRACTING, ExtractJob, Listing
from shardwright.stages.extract.naming import Named, file_format, proposed_name
from shardwright.storage.remote import concurrently
from shardwright.tfrecord.example import Values

_LONGEST_CELL, _MOST_VALUES = 10_000, 100


@dataclass
class Extracted(Tally):
    images: Counter[str] = counter()  # by split
    bytes_out: int = 0
    renamed: int = 0
    masks: int = 0
    objects: int = 0
    captions: int = 0
    deep_images: int = 0  # written as TIFF
    classes: Counter[tuple[int, str]] = counter()
    point_names: Counter[tuple[int, tuple[str, ...]]] = counter()
    columns: Counter[str] = counter()
    left_out: Counter[str] = counter()


def staged_lines(task: int) -> str:
    return f"{STAGING}/lines/{task}.jsonl"


def is_tabled(manifest: Manifest) -> bool:
    """Whether a build takes its labels and splits from metadata.csv."""
    return not manifest.target.moves and any(
        each.role in ("label", "group") or "/" in each.role or (not each.role and not manifest.is_opaque)
        for each in manifest.features.values()
    )


def proposed_names(task: int, listing: Listing) -> Iterator[Named]:
    has_labels = is_tabled(listing.manifest)
    for number, (stored, features) in enumerate(listing.records(task)):
        try:
            name = proposed_name(stored.image(features), task, number, listing, has_labels)
        except ValueError as error:
            raise listing.faulty(task, number, error) from None
        yield Named(task, number, name)


def write_images(task: int, renamings: Iterable[Named], listing: Listing, job: ExtractJob) -> Extracted:
    names = {named.number: named.name for named in renamings if named.name}
    done = Extracted(renamed=len(names))

    def write(file: tuple[str, bytes]) -> int:
        job.output.write(*file)
        return len(file[1])

    with job.output.create(staged_lines(task)) as lines:

        def files() -> Iterator[tuple[str, bytes]]:
            for line, of_record in _records(task, names, listing, done):
                job.renew_lease()
                lines.write(json.dumps(line).encode() + b"\n")
                yield from of_record

        done.bytes_out = sum(concurrently(write, files()) if job.output.is_remote else map(write, files()))
    activity.report(activity.Advanced(EXTRACTING, 1))
    return done


def _records(
    task: int, names: dict[int, str], listing: Listing, done: Extracted
) -> Iterator[tuple[dict[str, Any], list[tuple[str, bytes]]]]:
    has_labels = is_tabled(listing.manifest)
    for number, (stored, features) in enumerate(listing.records(task)):
        try:
            image, values = stored.image(features), stored.by_role(features)
            name = names.get(number) or proposed_name(image, task, number, listing, has_labels)
            data, size = _file(image, done), _size(image) if stored.target.moves else (0, 0)
            exported, (ids, texts) = stored.target.exported(values, size), stored.target.stored_classes(values)
        except ValueError as error:
            raise listing.faulty(task, number, error) from None
        columns = {
            key: _cell(each)
            for key, each in features.items()
            if getattr(stored.schema.get(key), "role", "") in ("", "group")
        }
        columns, left_out = {key: cell for key, cell in columns.items() if cell is not None}, columns.keys()
        done.images[listing.tasks[task].split] += 1
        done.masks, done.objects = done.masks + bool(exported.mask), done.objects + len(exported.objects)
        done.captions += len(exported.captions)
        done.classes.update(zip(ids, map(plain_text, texts if len(texts) == len(ids) else ids), strict=True))
        done.point_names.update(exported.point_names)
        done.columns.update(columns.keys())
        done.left_out.update(left_out - columns.keys())
        own_id = "".join(map(plain_text, values.get("source_id") or values.get("filename", ())))
        line = {
            "name": name,
            "id": int(own_id) if re.fullmatch("[0-9]{1,18}", own_id) else -1,
            "size": size,
            "columns": columns,
        }
        line |= {"label": exported.label, "captions": exported.captions, "objects": exported.objects}
        mask = f"masks/{name.removeprefix('images/').rpartition('.')[0]}.png"
        yield line, [(name, data), (mask, exported.mask)] if exported.mask else [(name, data)]


def _file(image: StoredImage, done: Extracted) -> bytes:
    """A stored file keeps its bytes."""
    if image.format not in ("raw", "tensor"):
        return image.data
    pixels, file = image.pixels(), io.BytesIO()
    if file_format(image) == "tiff":
        import tifffile

        done.deep_images += 1
        is_grey = pixels.shape[2] == 1
        tifffile.imwrite(file, pixels[..., 0] if is_grey else pixels, photometric="minisblack" if is_grey else "rgb")
    elif pixels.shape[2] == 4:
        Image.fromarray(pixels.astype(np.uint8)).save(file, "PNG", compress_level=1)
    else:
        return png.encode(pixels.astype(np.uint8, copy=False))
    return file.getvalue()


def _size(image: StoredImage) -> tuple[int, int]:
    """Of the picture itself: what anyone's record states may be wrong."""
    if image.format in ("raw", "tensor"):
        return image.pixels().shape[1::-1]
    try:
        with pillow.opened(image.data, image.format.upper()) as opened:
            return opened.size
    except Reject as reject:
        raise ValueError(str(reject)) from None


def _cell(values: Values) -> list[str | float] | None:
    """None for what does not fit a table: binary data, and long texts and lists."""
    if len(values.items) > _MOST_VALUES:
        return None
    if values.kind != "bytes":
        return list(values.items)
    try:
        texts: list[str | float] = [
            data.decode() for data in values.items if len(data) <= _LONGEST_CELL and b"\0" not in data
        ]
    except UnicodeDecodeError:
        return None
    return texts if len(texts) == len(values.items) else None

"""Small pictures of records, for the report and for `inspect --grid`."""

import contextlib
from collections.abc import Mapping
from itertools import islice
from typing import NamedTuple

import numpy as np

from shardwright.dataset.job import BuildJob
from shardwright.dataset.manifest import Manifest
from shardwright.dataset.stage_part import MakeRecord, Staged
from shardwright.errors import Reject
from shardwright.images.encode import decode_stored
from shardwright.images.load import load_picture
from shardwright.images.picture import Picture, Pixels
from shardwright.images.resize import resize_picture
from shardwright.options.commands import ImageOptions
from shardwright.planning.fetching import fetch_all
from shardwright.planning.parts import to_picture
from shardwright.planning.plan import Plan
from shardwright.readers.stored import StoredRecords
from shardwright.records.compression import decompressing
from shardwright.records.framing import read_frames
from shardwright.storage import Folder

THUMBNAIL = 200
_SHRINK = ImageOptions(resize=(THUMBNAIL, THUMBNAIL), fit="inside", encoding="raw", max_pixels=2**40)


class Sample(NamedTuple):
    pixels: Pixels
    label: str
    note: str


def thumbnail_of_file(data: bytes) -> Pixels:
    """Raises Reject."""
    return _shrunk(load_picture(Picture(""), data, _SHRINK, needs_pixels=True))


def thumbnail_of_pixels(pixels: np.ndarray) -> Pixels:
    return _shrunk(Picture("").with_pixels(pixels.astype(np.uint8), ""))


def _shrunk(picture: Picture) -> Pixels:
    return resize_picture(picture, (THUMBNAIL, THUMBNAIL), "inside").decoded()


def thumbnail(data: bytes, format: str, shape: tuple[int, int, int]) -> Pixels:
    return (
        thumbnail_of_file(data)
        if format in ("jpeg", "png")
        else thumbnail_of_pixels(decode_stored(data, format, shape))
    )


def written_samples(folder: Folder, staged_names: Mapping[str, str], manifest: Manifest) -> dict[str, list[Sample]]:
    """The first records of each split, which are a random draw, read from the shards themselves."""
    samples: dict[str, list[Sample]] = {}
    stored = StoredRecords(manifest)
    for position, (name, split) in enumerate(islice(manifest.splits.items(), 4)):
        found = samples.setdefault(name, [])
        wanted = 6 if position else 12
        for shard in split.shards[:wanted]:
            with folder.open(staged_names[shard.file]) as file:
                for record in islice(read_frames(decompressing(file, manifest.compression)), wanted - len(found)):
                    image = stored.image(stored.features(record))
                    found.append(Sample(thumbnail(image.data, image.format, image.shape), image.label, image.filename))
    return samples


def augmented_samples(staged: Staged, job: BuildJob, plan: Plan, make: MakeRecord) -> list[list[Sample]]:
    """Each row is a source file and its copies, made again exactly as they were written."""
    rows = []
    items = [item for _, item in staged.augmented_examples]
    for item, data in fetch_all(items, job.source.root, job.options):
        if isinstance(data, Reject):
            continue
        row = []
        with contextlib.suppress(Reject):
            row.append(Sample(thumbnail_of_file(data), "original", item.name))
        for copy in range(1, min(job.options.copies, 5) + 1):
            made = make(to_picture(item._replace(copy=copy), job.source.root, plan, data)).encoded
            pixels = thumbnail(made.data or b"", made.format, (made.height, made.width, made.depth))
            row.append(Sample(pixels, f"copy {copy}", ""))
        rows.append(row)
    return rows

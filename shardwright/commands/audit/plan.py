"""Which records an audit reads, and how they are shared out and decoded."""

import math
import statistics
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import cv2
import numpy as np

from shardwright.commands.audit.observations import NUMBER_BITS, AuditedImage
from shardwright.core import activity
from shardwright.core.errors import UsageError
from shardwright.core.rejects import Reject
from shardwright.core.splits import is_training
from shardwright.dataset.inference import schema_of
from shardwright.dataset.records import Record
from shardwright.dataset.shards import SplitShards, open_splits
from shardwright.images.image import Pixels
from shardwright.images.load import ImageLoader
from shardwright.images.thumbnails import stretched
from shardwright.options.images import ImageOptions
from shardwright.storage import Folder

_ENOUGH = 128  # pixels a side, for a signature or a thumbnail
AUDITING = "Auditing"
_TINY, _SAMPLED, _MOST_LANES, _BUCKET_RECORDS = 32, 15, 16, 20_000
_SIDE, _LARGEST_KEPT = 160, 48


class DecodedRecord(NamedTuple):
    filename: str
    label: str = ""
    pixels: Pixels | None = None  # of one channel or three
    size: tuple[int, int] = (0, 0)  # before any reduction
    fault: str = ""  # why there are no pixels
    values: Pixels | None = None  # of a deep image, whose `pixels` are stretched


class SplitPictures:
    def __init__(self, name: str, shards: SplitShards) -> None:
        manifest = schema_of(shards).manifest
        if not (image := manifest.features.image):
            raise UsageError(
                f"The records of {shards.path(0)} hold no images, so there is nothing to audit. "
                "shardwright inspect shows what they hold."
            )
        self.name, self.shards, self._manifest, self._image = name, shards, manifest, image
        self.is_ours, self.dtype = not manifest.is_opaque, image.dtype if image.is_deep else ""
        limit = {"max_pixels": 2**40} if self.is_ours else {}  # ours have passed the limit that their builder chose
        options = {"channels": 1 if image.shape[2] == 1 else 3} | limit
        self._full, self._reduced = ImageOptions.of(options), ImageOptions.of(options | {"resize": _ENOUGH})

    def every(self, at: int, first: int, step: int, *, in_full: bool) -> Iterator[tuple[int, DecodedRecord]]:
        """Of the shard at that position, with their numbers in it. Unless `in_full`, a JPEG may come smaller."""
        loader = ImageLoader(self._full if in_full else self._reduced)
        for number, record in islice(enumerate(self.shards.records(at)), first, None, step):
            yield number, self._opened(record, at, number, loader)

    def chosen(self, at: int, numbers: Collection[int]) -> Iterator[tuple[int, DecodedRecord]]:
        loader, ordered = ImageLoader(self._reduced), sorted(numbers)
        for number, record in zip(ordered, self.shards.records_at(at, ordered), strict=True):
            yield number, self._opened(record, at, number, loader)

    def _opened(self, record: bytes, at: int, number: int, loader: ImageLoader) -> DecodedRecord:
        activity.working_on(f"{self.shards.path(at)}, record {number}")
        name = f"{self.shards.shards[at].file.name}#{number}"
        try:
            parsed = Record.parse(record, self._manifest)
            name, stored = parsed.text("filename") or name, parsed.image
            if self._image.is_deep:
                values = stored.pixels()
                return DecodedRecord(name, parsed.caption, stretched(values), values.shape[1::-1], values=values)
            if stored.is_array:
                pixels = self._image.levels(parsed.values(self._image))
                return DecodedRecord(name, parsed.caption, pixels, (pixels.shape[1], pixels.shape[0]))
            image = loader.load(stored.data, needs_pixels=True)
            return DecodedRecord(name, parsed.caption, image.decoded(), image.size)
        except (Reject, ValueError) as fault:
            return DecodedRecord(name, fault=str(fault))


class AuditTask(NamedTuple):
    """Every `step`th record of one file. Reading past a record costs a hundredth of decoding it."""

    file: int
    first: int
    step: int


@dataclass(frozen=True)
class AuditPlan:
    files: list[tuple[SplitPictures, int]]  # each is a split, and a position among its shards
    measured_splits: list[str]
    tiny_below: int  # of the shorter side
    buckets: int


def plan_audit(path: Folder, workers: int) -> tuple[AuditPlan, list[AuditTask]]:
    splits = [
        SplitPictures(name, shards.checked())
        for name, shards in open_splits(path).items()
        if any(next(shards.records(at), None) is not None for at in range(len(shards.checked().shards)))
    ]
    if not splits:
        raise UsageError(f"{path.url} holds no records, so there is nothing to audit. Check the path.")
    files = [(split, at) for split in splits for at in range(len(split.shards.shards))]
    sizes = [split.shards.shards[at].size for split, at in files]
    lanes = [min(_MOST_LANES, max(1, math.ceil(4 * workers * size / sum(sizes)))) for size in sizes]
    tasks = [AuditTask(file, first, step) for file, step in enumerate(lanes) for first in range(step)]
    records = sum(map(_about_how_many, splits))
    activity.report(activity.Started(AUDITING, records))
    names = [split.name for split in splits]
    training = [name for name in names if is_training(name)]
    return AuditPlan(files, training or names, _tiny_below(splits[0]), 4 + records // _BUCKET_RECORDS), tasks


def _about_how_many(split: SplitPictures) -> int:
    shards = split.shards.shards
    if split.shards.manifest:
        return sum(shard.entry.records for shard in shards if shard.entry)
    first = islice((record for at in range(len(shards)) for record in split.shards.records(at)), 100)
    return round(sum(shard.size for shard in shards) / (statistics.fmean(map(len, first)) + 16))


def _tiny_below(split: SplitPictures) -> int:
    """Among pictures of 28 pixels, one of 28 is not tiny."""
    opened = (each for at in range(len(split.shards.shards)) for _, each in split.every(at, 0, 1, in_full=False))
    sides = [min(each.size) for each in islice(opened, _SAMPLED) if each.pixels is not None]
    return min(_TINY, max(4, statistics.median_high(sides or [2 * _TINY]) // 2))


def thumbnails_of(images: Iterable[AuditedImage], plan: AuditPlan) -> dict[int, Pixels]:
    """By id."""
    numbers, found = defaultdict[int, set[int]](set), {}
    for image in images:
        file, number = divmod(image.id, 1 << NUMBER_BITS)
        numbers[file].add(number)
    for file, wanted in numbers.items():
        split, at = plan.files[file]
        for number, opened in split.chosen(at, wanted):
            if opened.pixels is not None:
                found[file << NUMBER_BITS | number] = _fitted(opened.pixels)
    return found


def _fitted(pixels: Pixels) -> Pixels:
    """Small pictures go into a page without loss, which would make a page of middling ones large."""
    if (longest := max(pixels.shape[:2])) <= _LARGEST_KEPT:
        return pixels
    height, width = (max(1, round(side * _SIDE / longest)) for side in pixels.shape[:2])
    return np.atleast_3d(cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA))

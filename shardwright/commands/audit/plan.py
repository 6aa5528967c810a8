"""Which records an audit reads, and how they are shared out and decoded."""

import math
import statistics
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, islice
from typing import NamedTuple

from shardwright.commands.audit.observations import NUMBER_BITS, AuditedImage
from shardwright.core import activity
from shardwright.core.errors import UsageError
from shardwright.core.hashing import hash64
from shardwright.core.rejects import Reject
from shardwright.core.splits import is_training
from shardwright.dataset.groups import group_of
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
_MOST_CLASSES = 10_000  # their classifiers are fitted in the memory of one worker
_TINY, _SAMPLED, _MOST_LANES, _BUCKET_RECORDS = 32, 15, 16, 20_000


class DecodedRecord(NamedTuple):
    filename: str
    label: str = ""
    pixels: Pixels | None = None  # of one channel or three
    size: tuple[int, int] = (0, 0)  # before any reduction
    fault: str = ""  # why there are no pixels
    values: Pixels | None = None  # of a deep image, whose `pixels` are stretched
    record: Record | None = None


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
        self._options = {"channels": 1 if image.shape[2] == 1 else 3} | limit
        self.is_annotated = manifest.features.has_spatial_target
        self.most_classes = max((len(each.classes) for each in manifest.features.targets), default=0)
        self._group_key = manifest.features.group_key

    def _loader(self, enough: int | None) -> ImageLoader:
        """A JPEG may come smaller than it is, but with `enough` pixels a side."""
        return ImageLoader(ImageOptions.of(self._options | {"resize": enough}))

    def image_of(self, id: int, decoded: DecodedRecord) -> AuditedImage:
        # In third-party records a name need not be unique, so it cannot tell which are copies of one image.
        origin = hash64(0, self.name, decoded.filename) if self.is_ours else id
        group = group_of(decoded.record.example, [self._group_key]) if decoded.record else ""
        shared = hash64(0, "split group", group) if group else origin
        return AuditedImage(id, origin, self.name, decoded.filename, decoded.label, decoded.size, shared)

    def every(self, at: int, first: int, step: int, *, in_full: bool) -> Iterator[tuple[int, DecodedRecord]]:
        """Of the shard at that position, with their numbers in it. Unless `in_full`, a JPEG may come smaller."""
        loader = self._loader(None if in_full else _ENOUGH)
        for number, record in islice(enumerate(self.shards.records(at)), first, None, step):
            yield number, self._opened(record, at, number, loader)

    def chosen(self, at: int, numbers: Collection[int], enough: int | None) -> Iterator[tuple[int, DecodedRecord]]:
        loader, ordered = self._loader(enough), sorted(numbers)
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
                return DecodedRecord(name, parsed.caption, stretched(values), values.shape[1::-1], "", values, parsed)
            if stored.is_array:
                pixels = self._image.levels(parsed.values(self._image))
                return DecodedRecord(name, parsed.caption, pixels, (pixels.shape[1], pixels.shape[0]), record=parsed)
            image = loader.load(stored.data, needs_pixels=True)
            return DecodedRecord(name, parsed.caption, image.decoded(), image.size, record=parsed)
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
    has_model: bool = False

    @property
    def is_annotated(self) -> bool:
        return any(split.is_annotated for split, _ in self.files)

    def split_of(self, id: int) -> SplitPictures:
        return self.files[id >> NUMBER_BITS][0]

    def decoded(self, ids: Iterable[int], enough: int | None) -> Iterator[tuple[int, DecodedRecord]]:
        """In the order of their ids."""
        for file, own in groupby(sorted(set(ids)), lambda id: id >> NUMBER_BITS):
            split, at = self.files[file]
            for number, opened in split.chosen(at, [id - (file << NUMBER_BITS) for id in own], enough):
                yield file << NUMBER_BITS | number, opened


def plan_audit(path: Folder, workers: int, has_model: bool) -> tuple[AuditPlan, list[AuditTask]]:
    splits = [
        SplitPictures(name, shards.checked())
        for name, shards in open_splits(path).items()
        if any(next(shards.records(at), None) is not None for at in range(len(shards.checked().shards)))
    ]
    if not splits:
        raise UsageError(f"{path.url} holds no records, so there is nothing to audit. Check the path.")
    if has_model and (classes := max(split.most_classes for split in splits)) > _MOST_CLASSES:
        raise UsageError(
            f"{path.url} has {classes:,} classes, and --model checks at most {_MOST_CLASSES:,}. Leave out --model."
        )
    files = [(split, at) for split in splits for at in range(len(split.shards.shards))]
    sizes = [split.shards.shards[at].size for split, at in files]
    lanes = [min(_MOST_LANES, max(1, math.ceil(4 * workers * size / sum(sizes)))) for size in sizes]
    tasks = [AuditTask(file, first, step) for file, step in enumerate(lanes) for first in range(step)]
    records = sum(map(_about_how_many, splits))
    activity.report(activity.Started(AUDITING, records))
    names = [split.name for split in splits]
    training = [name for name in names if is_training(name)]
    buckets = 4 + records // _BUCKET_RECORDS
    return AuditPlan(files, training or names, _tiny_below(splits[0]), buckets, has_model), tasks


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

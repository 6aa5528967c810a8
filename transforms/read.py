"""ReadShards: a dataset's records as loaded Pictures."""

import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import PBegin, PCollection
from msgspec import Struct

from shardwright.core.errors import UsageError
from shardwright.dataset.files import dataset_folder
from shardwright.dataset.manifest import Manifest
from shardwright.dataset.records import Record
from shardwright.dataset.shards import SplitShards, manifest_if_ours, splits_named
from shardwright.storage import Folder, PathLike, folder_at
from shardwright.transforms.base import Step, Transform, call, call_flat, one, s3_of, start_after
from shardwright.transforms.metrics import add_to
from shardwright.transforms.origin import LabelClasses, label_classes
from shardwright.transforms.picture import Picture
from shardwright.transforms.shuffles import Spread
from shardwright.transforms.stored_pictures import PictureReader
from shardwright.transforms.upstream import Trail, with_trail

_LEAST_RANGES, _FEWEST_RECORDS, _MOST_BYTES = 64, 16, 32_000_000


@dataclass(frozen=True)
class _Dataset:
    folder: Folder
    manifest: Manifest
    splits: list[str]


class _Range(Struct, frozen=True):
    split: str
    shard: int
    start: int
    stop: int


def _open_the_dataset(_: bytes, path: Folder, split: Sequence[str], fold: int | None) -> _Dataset:
    manifest = manifest_if_ours(folder := dataset_folder(path))
    if not manifest or manifest.is_opaque:
        raise UsageError(
            f"{path.url} is no dataset with a manifest of its images. For other programs' records, use "
            "FindImages(path) | LoadImages()."
        )
    if not manifest.features.image:
        raise UsageError(f"The records in {path.url} hold no images, so they make no Pictures. Use shardwright.read.")
    present = list(manifest.splits)
    splits = list(dict.fromkeys(name for each in split for name in splits_named(each, fold, present, path.url)))
    for name in splits or present:
        SplitShards.of(folder, manifest, name).checked()
    return _Dataset(folder, manifest, splits or present)


def _list_the_ranges(dataset: _Dataset) -> Iterator[_Range]:
    """Several to a shard, unless it is compressed and can only be read from its start."""
    manifest, container = dataset.manifest, dataset.manifest.container
    wanted = min(_MOST_BYTES, sum(manifest.splits[split].bytes for split in dataset.splits) // _LEAST_RANGES)
    for split in dataset.splits:
        for number, shard in enumerate(manifest.splits[split].shards):
            step = max(_FEWEST_RECORDS, shard.records * wanted // max(1, shard.bytes))
            if not (container.seeks or container.is_plain_tfrecord):
                step = max(1, shard.records)
            for start in range(0, shard.records, step):
                yield _Range(split, number, start, min(start + step, shard.records))


def _list_the_classes(dataset: _Dataset) -> LabelClasses:
    return label_classes(dataset.manifest.features)


class _ReadFn(Step):
    def __init__(self, keep_location: bool) -> None:
        self._keep_location, self._token = keep_location, secrets.token_hex(8)

    def setup(self) -> None:
        self._readers: dict[str, tuple[SplitShards, PictureReader]] = {}

    def process(self, wanted: _Range, dataset: _Dataset) -> Iterator[Picture]:
        split, manifest = wanted.split, dataset.manifest
        if split not in self._readers:
            reader = PictureReader(dataset.folder, manifest, split, self._token, self._keep_location)
            self._readers[split] = SplitShards.of(dataset.folder, manifest, split), reader
        (shards, reader), numbers = self._readers[split], range(wanted.start, wanted.stop)
        for number, record in zip(numbers, shards.records_at(wanted.shard, numbers), strict=True):
            try:
                picture = reader(Record.parse(record, manifest.of_split(split)))
            except ValueError as error:
                raise shards.damaged(wanted.shard, f"record {number}: {error}") from None
            add_to("records_read")
            yield picture


class ReadShards(Transform):
    """The loaded Pictures of a dataset in any container, with their targets and partners, and every checksum checked.

    `split` and `fold` are as for `load`, and without them it reads all splits. The `data` that comes out has no GPS
    data, unless `keep_location`. Applied to a PCollection, such as the result of a sink, it waits for that.
    """

    def __init__(
        self,
        path: PathLike,
        split: str | Sequence[str] | None = None,
        *,
        fold: int | None = None,
        keep_location: bool = False,
    ) -> None:
        super().__init__()
        names: Any = [split] if isinstance(split, str) else split
        if split is not None and not (
            isinstance(names, list | tuple) and names and all(isinstance(n, str) for n in names)
        ):
            raise UsageError(f"split is a name such as 'train', or a list of names, not {split!r:.60}.")
        if fold is not None and not names:
            raise UsageError("fold says which fold is validation. Give split='train' or split='validation' with it.")
        self._path, self._splits, self._fold = folder_at(path).url, tuple(names or ()), fold
        self._keep_location = keep_location

    def expand(self, before: PBegin | PCollection[Any]) -> PCollection[Picture]:
        path = folder_at(self._path, s3_of(before.pipeline))
        dataset = start_after(before) | call(_open_the_dataset, path, self._splits, self._fold)
        ranges = dataset | call_flat(_list_the_ranges) | "Spread the ranges" >> Spread()
        pictures = ranges | "Read" >> beam.ParDo(_ReadFn(self._keep_location), one(dataset)).with_output_types(Picture)
        return with_trail(pictures, Trail(classes=dataset | call(_list_the_classes)))

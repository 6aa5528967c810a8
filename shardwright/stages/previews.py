"""The pictures that the report shows."""

import contextlib
import io
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice

from msgspec.structs import replace

from shardwright.dataset.manifest import Manifest
from shardwright.dataset.stored import StoredRecords
from shardwright.images.thumbnails import Thumbnail, thumbnail, thumbnail_of_file
from shardwright.model.counts import ConversionCounts, Duplicates, FinishedPart, RecordPlace
from shardwright.model.rejects import Reject, Rejected
from shardwright.report.page import Previews, samples_per_class
from shardwright.stages.convert import MakeRecord
from shardwright.stages.job import BuildJob
from shardwright.storage import Folder
from shardwright.tfrecord.compression import decompressing
from shardwright.tfrecord.framing import read_frames
from shardwright.writing.shards import FinishedShards

Position = tuple[str, int]  # a split, and a record's number in it
_MOST_PASSED = 100


def input_name(job: BuildJob) -> str:
    """Without the folders around it, which mean nothing where the dataset is copied to, and without a glob."""
    names, pattern = job.inputs.given.url.split("/"), job.source.selection.pattern
    return names[-1 - len(pattern.split("/")) if pattern and job.inputs.given.url.endswith(pattern) else -1]


def previews_of(
    written: FinishedShards,
    job: BuildJob,
    manifest: Manifest,
    converted: ConversionCounts,
    duplicates: Duplicates,
    make: MakeRecord,
) -> Previews:
    """But for the augmented ones, they are read from the shards themselves, where the first are a random draw."""
    shards = _StagedShards(job.staging.folder, written, manifest, converted.parts)
    firsts = {
        name: [(name, number) for number in range(min(split.records, 6 if position else 12))]
        for position, (name, split) in enumerate(islice(manifest.splits.items(), 4))
    }
    classes = defaultdict[str, list[Position]](list)
    for name, place in converted.class_examples:
        if len(classes[name]) < samples_per_class(manifest.classes):
            classes[name].append(shards.position(place))
    pairs = [[shards.position(one), shards.position(other)] for _, _, one, other in duplicates.worst_pairs]
    shown = dict(shards.thumbnails({each for row in (*firsts.values(), *classes.values(), *pairs) for each in row}))
    return Previews(
        splits={name: [shown[each] for each in row] for name, row in firsts.items()},
        classes={name: [shown[each] for each in classes[name]] for name in manifest.classes if name in classes},
        identical=[[(each[0], shown[each]) for each in pair] for pair in pairs],
        augmented=_augmented_samples(converted, job, manifest, make),
    )


class _StagedShards:
    def __init__(self, folder: Folder, written: FinishedShards, manifest: Manifest, parts: list[FinishedPart]) -> None:
        self._folder, self._manifest = folder, manifest
        self._names = {shard.entry.file: shard.name for shard in written.shards}
        self._part_starts, records = dict[tuple[str, int], int](), Counter[str]()
        for part in sorted(parts):
            self._part_starts[part.split, part.place] = records[part.split]
            records[part.split] += part.records

    def position(self, place: RecordPlace) -> Position:
        return place.split, self._part_starts[place.split, place.part] + place.number

    def thumbnails(self, positions: set[Position]) -> Iterator[tuple[Position, Thumbnail]]:
        for split in {split for split, _ in positions}:
            stored, start = StoredRecords(self._manifest.of_split(split)), 0
            wanted = sorted(number for name, number in positions if name == split)
            for shard in self._manifest.splits[split].shards:
                here = wanted[bisect_left(wanted, start) : bisect_left(wanted, start + shard.records)]
                records = self._records(self._names[shard.file], [number - start for number in here]) if here else ()
                for number, record in zip(here, records, strict=True):
                    yield (split, number), _shown(record, stored)
                start += shard.records

    def _records(self, name: str, numbers: list[int]) -> Iterator[bytes]:
        """`numbers` ascend. A shard is read from its start, unless its index leads past many records."""
        if numbers[-1] > _MOST_PASSED and (index := self._folder.read_if_present(f"{name}.idx")):
            lines = index.splitlines()
            for number in numbers:
                offset, length = map(int, lines[number].split())
                yield next(read_frames(io.BytesIO(self._folder.read_range(name, offset, length)[0])))
            return
        with self._folder.open(name) as file:
            records = islice(read_frames(decompressing(file, self._manifest.compression)), numbers[-1] + 1)
            yield from (record for number, record in enumerate(records) if number in numbers)


def _shown(record: bytes, stored: StoredRecords) -> Thumbnail:
    image = stored.image(features := stored.features(record))
    pixels = stored.target.drawn(stored.by_role(features), thumbnail(image.data, image.format, image.shape))
    return Thumbnail(pixels, image.label, image.filename)


def _augmented_samples(
    converted: ConversionCounts, job: BuildJob, manifest: Manifest, make: MakeRecord
) -> list[list[Thumbnail]]:
    """Each row is a source file and its copies, made again exactly as they were written."""
    rows = []
    samples = [sample for _, sample in converted.augmented_examples]
    for sample, data in zip(samples, job.source.read([each.file for each in samples], job.options), strict=True):
        if isinstance(data, Rejected):
            continue
        row = []
        with contextlib.suppress(Reject):
            row.append(Thumbnail(thumbnail_of_file(data), "original", sample.name))
        for copy in range(1, min(job.options.copies, 5) + 1):
            shown = _shown(
                make(replace(sample, copy=copy), data).record, StoredRecords(manifest.of_split(sample.split))
            )
            row.append(shown._replace(label=f"copy {copy}", note=""))
        rows.append(row)
    return rows

"""The pictures that the report shows."""

import contextlib
from collections.abc import Mapping
from itertools import islice

from msgspec.structs import replace

from shardwright.dataset.manifest import Manifest
from shardwright.dataset.stored import StoredRecords
from shardwright.images.thumbnails import Thumbnail, thumbnail, thumbnail_of_file
from shardwright.model.counts import ConversionCounts
from shardwright.model.rejects import Reject, Rejected
from shardwright.stages.convert import MakeRecord
from shardwright.stages.job import BuildJob
from shardwright.storage import Folder
from shardwright.tfrecord.compression import decompressing
from shardwright.tfrecord.framing import read_frames


def written_samples(folder: Folder, staged_names: Mapping[str, str], manifest: Manifest) -> dict[str, list[Thumbnail]]:
    """The first records of each split, which are a random draw, read from the shards themselves."""
    samples: dict[str, list[Thumbnail]] = {}
    for position, (name, split) in enumerate(islice(manifest.splits.items(), 4)):
        found = samples.setdefault(name, [])
        stored = StoredRecords(manifest.of_split(name))
        wanted = 6 if position else 12
        for shard in split.shards[:wanted]:
            with folder.open(staged_names[shard.file]) as file:
                for record in islice(read_frames(decompressing(file, manifest.compression)), wanted - len(found)):
                    found.append(_shown(record, stored))
    return samples


def _shown(record: bytes, stored: StoredRecords) -> Thumbnail:
    image = stored.image(features := stored.features(record))
    pixels = stored.target.drawn(stored.by_role(features), thumbnail(image.data, image.format, image.shape))
    return Thumbnail(pixels, image.label, image.filename)


def augmented_samples(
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

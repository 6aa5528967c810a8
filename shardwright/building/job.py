"""What the steps of a build are given, and how its records are staged."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from shardwright.building.inputs import Inputs
from shardwright.core.errors import StorageError
from shardwright.core.filenames import STAGING
from shardwright.core.hashing import content_digest
from shardwright.core.listing import File
from shardwright.core.outcome import Outcome
from shardwright.core.rejects import Rejected
from shardwright.options.build import BuildOptions
from shardwright.options.images import ImageOptions
from shardwright.sources.base import Source
from shardwright.writing.job import Job
from shardwright.writing.staging import Staging, Stub

SMALLEST = 16_000  # a smaller file costs less to stage than to open again
_FILE, _FLOATS = "file", "floats"


@dataclass(frozen=True)
class ImageStaging(Staging):
    source: Source
    options: ImageOptions

    def stub(self, record: bytes, image: bytes, outcome: Outcome, file: File | None) -> Stub | None:
        """`image` is the one in the record. `file` is the one that was just read for it, if any was."""
        is_kept = file and not outcome.conversion and not self.source.is_remote
        if len(image) < SMALLEST or not (is_kept or outcome.format == "tensor"):
            return None
        start = record.find(image[:64])
        if not record.startswith(image, start):
            return None
        end = start + len(image)
        if file and is_kept:
            recipe = [_FILE, start, outcome.digest, msgspec.to_builtins(file)]
            return Stub(record[:start] + record[end:], recipe)
        area = outcome.width * outcome.height
        count = area * (len(image) // (4 * area))
        start = end - 4 * count
        pixels = np.frombuffer(record, "<f4", count, start).astype(np.uint8)
        return Stub(b"".join((record[:start], pixels.data, record[end:])), [_FLOATS, start, count])

    def restored(self, id: str, staged: Iterator[bytes], recipes: Sequence[Any]) -> Iterator[bytes]:
        files = [msgspec.convert(recipe[3], File) for recipe in recipes if recipe and recipe[0] == _FILE]
        images = self.source.read(files, self.options)
        for data, recipe in zip(staged, recipes, strict=False):
            if not recipe:
                yield data
                continue
            kind, start = recipe[:2]
            if kind == _FLOATS:
                floats = np.frombuffer(data, np.uint8, recipe[2], start).astype("<f4")
                yield b"".join((data[:start], floats.data, data[start + recipe[2] :]))
                continue
            image = next(images)
            if isinstance(image, Rejected) or content_digest(image) != recipe[2]:
                self.forget(id)
                raise StorageError(
                    f"{self.source.root.path(recipe[3]['name'])} read differently after it was checked. "
                    "Check the disk, and run the command again once the input is at rest; finished work is kept."
                )
            yield b"".join((data[:start], image, data[start:]))


@dataclass(frozen=True, kw_only=True)
class BuildJob(Job):
    lists_sources = True
    options: BuildOptions
    inputs: Inputs
    config: bytes = b""  # for build.yaml
    functions: tuple[str, ...] = ()  # fingerprints of the user's own augmentations

    @property
    def source(self) -> Source:
        return self.inputs.source

    @functools.cached_property
    def staging(self) -> ImageStaging:
        return ImageStaging(self.output.sub(STAGING), self.source, self.options)

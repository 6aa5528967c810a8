"""Keeps an image's bytes out of its part where they are cheaper to get again than to write twice.

A file that is kept as it is, and lies on a disk, is read again when its shard is written. A float32 tensor waits as
the 8-bit pixels that it was made from.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from shardwright.model.errors import StorageError
from shardwright.model.found import File
from shardwright.model.hashing import content_digest
from shardwright.model.options.images import ImageOptions
from shardwright.model.outcome import Outcome
from shardwright.model.rejects import Rejected
from shardwright.sources.base import Source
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
        count = outcome.width * outcome.height * self.options.channels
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

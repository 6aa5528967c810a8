"""The records of one split as pictures, whoever wrote them."""

from collections.abc import Collection, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from shardwright.dataset.inferred import meaning_of
from shardwright.dataset.shards import SplitShards
from shardwright.dataset.stored import StoredRecords, plain_text
from shardwright.images.load import ImageLoader
from shardwright.model import activity
from shardwright.model.errors import UsageError
from shardwright.model.options.images import ImageOptions
from shardwright.model.picture import Picture, Pixels
from shardwright.model.rejects import Reject
from shardwright.model.target import RoleValues

_ENOUGH = 128  # pixels a side, for a signature or a thumbnail


class Opened(NamedTuple):
    filename: str
    label: str = ""
    pixels: Pixels | None = None  # of one channel or three
    size: tuple[int, int] = (0, 0)  # before any reduction
    fault: str = ""  # why there are no pixels


class SplitPictures:
    def __init__(self, name: str, shards: SplitShards) -> None:
        manifest = meaning_of(shards).manifest
        if not manifest.image_shape:
            raise UsageError(
                f"The records of {shards.path(0)} hold no images, so there is nothing to audit. "
                "shardwright inspect shows what they hold."
            )
        self.name, self.shards, self._stored = name, shards, StoredRecords(manifest)
        self.is_ours = not manifest.is_opaque
        limit = {"max_pixels": 2**40} if self.is_ours else {}  # ours have passed the limit that their builder chose
        options = {"channels": 1 if manifest.image_shape[2] == 1 else 3} | limit
        self._full, self._reduced = ImageOptions.of(options), ImageOptions.of(options | {"resize": _ENOUGH})

    def every(self, at: int, first: int, step: int, *, in_full: bool) -> Iterator[tuple[int, Opened]]:
        """Of the shard at that position, with their numbers in it. Unless `in_full`, a JPEG may come smaller."""
        loader = ImageLoader(self._full if in_full else self._reduced)
        for number, record in islice(enumerate(self.shards.records(at)), first, None, step):
            yield number, self._opened(record, at, number, loader)

    def chosen(self, at: int, numbers: Collection[int]) -> Iterator[tuple[int, Opened]]:
        loader, path = ImageLoader(self._reduced), self.shards.path(at)
        if self.shards.shards[at].file.compression == "none":
            for number in numbers:
                yield number, self._opened(self.shards.record_at(at, number), at, number, loader)
            return
        for number, record in islice(enumerate(self.shards.records(at)), max(numbers) + 1):
            activity.working_on(path)
            if number in numbers:
                yield number, self._opened(record, at, number, loader)

    def _opened(self, record: bytes, at: int, number: int, loader: ImageLoader) -> Opened:
        activity.working_on(f"{self.shards.path(at)}, record {number}")
        name = f"{self.shards.shards[at].file.name}#{number}"
        try:
            image = self._stored.image(features := self._stored.features(record))
            name = image.filename or name
            label = image.label or _ids(self._stored.by_role(features))
            if image.format in ("raw", "tensor"):
                pixels = self._as_levels(image.pixels())
                return Opened(name, label, pixels, (pixels.shape[1], pixels.shape[0]))
            picture = loader.load(Picture(""), image.data, needs_pixels=True).picture
            return Opened(name, label, picture.decoded(), (picture.width, picture.height))
        except (Reject, ValueError) as fault:
            return Opened(name, fault=str(fault))

    def _as_levels(self, pixels: np.ndarray) -> Pixels:
        if pixels.ndim != 3 or not pixels.size or pixels.shape[2] not in (1, 3, 4):
            raise ValueError(f"an array of shape {pixels.shape} is no picture")
        if pixels.dtype != np.uint8:
            levels = np.nan_to_num(pixels.astype(np.float32))
            is_scaled = not self.is_ours and pixels.dtype.kind == "f" and levels.max() <= 1
            pixels = np.clip(np.rint(levels * 255 if is_scaled else levels), 0, 255).astype(np.uint8)
        return np.ascontiguousarray(pixels[..., :3])


def _ids(values: RoleValues) -> str:
    """For labels that come without names."""
    return ", ".join(map(plain_text, values.get("label", ())))

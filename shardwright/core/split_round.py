"""What one round of splitting is to do. --split is the first round, and --folds the second."""

import functools
import math
from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import TypeGuard

from shardwright.core.hashing import hash64
from shardwright.core.outcome import PreviousEntry, Status
from shardwright.core.relatives import has_image_key
from shardwright.core.sample import Sample
from shardwright.core.splits import is_fold, split_kind
from shardwright.core.traced_file import own_name

CELL_SIZE = 65_536  # the images, or units, that one worker splits at a time


def bucket_count(images: int) -> int:
    return max(4, math.ceil(images / CELL_SIZE))


@dataclass(frozen=True)
class SplitRound:
    pooled: frozenset[str]  # the splits whose images are dealt
    shares: dict[str, float]
    class_sizes: Mapping[str, int]
    buckets: int
    seed: int
    is_stable: bool = False
    purpose: str = "split"  # keeps the hashes of the two rounds independent
    has_folds: bool = False  # a later round deals the training split
    finds_groups: bool = True  # False under --split-group none
    keeps_groups: bool = True  # whether named groups bind. none also lets go of those that a dataset stores.
    may_have_units: bool = True  # False where every image is known to be a single one
    covers_classes: bool = False  # an image may have several, and each split is to get them all

    def takes(self, each: object) -> TypeGuard[Sample]:
        return isinstance(each, Sample) and each.split in self.pooled

    def stratum(self, sample: Sample) -> str:
        """An image counts for its rarest class."""
        classes = sample.classes()
        return "=" + (classes[0] if len(classes) == 1 else min(classes, key=self.class_sizes.__getitem__, default=""))

    def previous_split(self, entry: PreviousEntry | None) -> str:
        """Empty unless the dataset that is being updated had the image in one of these splits."""
        if entry and self.has_folds and is_fold(entry.split):
            return next((name for name in self.shares if split_kind(name) == "train"), "")
        return entry.split if entry and entry.split in self.shares else ""

    def held_split(self, sample: Sample) -> str:
        """The split that an update must leave it in, if any."""
        previous = sample.previous
        if not previous or sample.is_excluded:
            return ""
        # A new file under the name of one that left earlier may be another image.
        is_same = previous.status is Status.WRITTEN or previous.digest == sample.digest
        return self.previous_split(previous) if is_same else ""

    def single_name(self, sample: Sample) -> str:
        """Single images with the same one share a split, as the rows of different files with one name do."""
        name = own_name(sample.file) if self.is_stable else sample.file.name
        if not self.finds_groups and has_image_key(sample.relatives):
            return f"{name}#{sample.file.stamp}"  # tiles have their image's name, and a record's stamp is its content's
        return name

    def stable_split(self, key: str) -> str:
        """Empty unless --split-method is stable."""
        if not self.is_stable:
            return ""
        return list(self.shares)[bisect_right(self._limits, hash64(self.seed, self.purpose, key))]

    @functools.cached_property
    def _limits(self) -> list[float]:
        shares = list(self.shares.values())
        return [share / sum(shares) * 2**64 for share in accumulate(shares[:-1])]

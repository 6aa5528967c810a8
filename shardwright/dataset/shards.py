"""Checked access to the records of one split."""

import hashlib
from collections.abc import Iterator
from itertools import accumulate

import numpy as np

from shardwright.dataset.manifest import ShardEntry, index_name, read_manifest
from shardwright.model.errors import DamageError
from shardwright.storage import Folder
from shardwright.tfrecord.compression import decompressing
from shardwright.tfrecord.framing import FRAME_OVERHEAD, BrokenRecord, read_frames


class SplitShards:
    def __init__(self, folder: Folder, split: str) -> None:
        self.folder, self.manifest = folder, read_manifest(folder).of_split(split)
        self.shards = self.manifest.split(split).shards
        self.starts = [0, *accumulate(shard.records for shard in self.shards)]
        sizes = {entry.name: entry.size for entry in folder.children()}
        for shard in self.shards:
            if sizes.get(shard.file) != shard.bytes:
                raise self.damaged(shard, "it is missing" if shard.file not in sizes else "its size has changed")

    def damaged(self, shard: ShardEntry, cause: object) -> DamageError:
        return DamageError(
            f"{self.folder.path(shard.file)} is damaged: {cause}. "
            "Run shardwright verify, and restore it or build again."
        )

    def records(self, shard: ShardEntry) -> Iterator[bytes]:
        found = 0
        try:
            with self.folder.open(shard.file) as file:
                for record in read_frames(decompressing(file, self.manifest.compression), shard.longest_record):
                    found += 1
                    yield record
        except BrokenRecord as broken:
            raise self.damaged(shard, broken) from None
        if found != shard.records:
            raise self.damaged(shard, f"it has {found:,} records, not {shard.records:,}")

    def offsets(self, shard: ShardEntry) -> np.ndarray:
        """From the shard's index, or by reading the shard if that is gone or changed."""
        index = self.folder.read_if_present(index_name(shard.file))
        if index and hashlib.sha256(index).hexdigest() == self.manifest.files.get(index_name(shard.file)):
            return np.array(index.split()[::2], np.int64)
        return np.cumsum([0, *(len(record) + FRAME_OVERHEAD for record in self.records(shard))])[:-1]

    def record_at(self, shard: ShardEntry, number: int, offset: int) -> bytes:
        try:
            with self.folder.open(shard.file, offset) as file:
                return next(read_frames(file, shard.longest_record))
        except (BrokenRecord, StopIteration) as broken:
            cause = getattr(broken, "cause", "the file ends before it")
            raise self.damaged(shard, BrokenRecord(cause, number, offset)) from None

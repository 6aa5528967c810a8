"""Checked access to the records of one split, of our dataset or of third-party files."""

import contextlib
import functools
import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from shardwright.containers.base import Position, RecordCursor
from shardwright.containers.framing import (
    FRAME_OVERHEAD,
    BrokenRecord,
    frame_size,
    record_limit,
    starts_with_frame,
)
from shardwright.containers.tfrecord import offsets_in
from shardwright.core.errors import DamageError, UsageError
from shardwright.core.filenames import REJECTS, STAGING, missing_parts
from shardwright.core.splits import is_fold, split_kind
from shardwright.dataset.arguments import parsed
from shardwright.dataset.file_kinds import other_kind
from shardwright.dataset.files import RecordFile, by_split, complaint, dataset_folder, find_record_files
from shardwright.dataset.manifest import (
    ForeignManifestError,
    Manifest,
    ShardEntry,
    find_manifest,
    index_name,
    read_manifest,
)
from shardwright.options import parsers
from shardwright.storage import Folder


class ShardFile(NamedTuple):
    file: RecordFile
    size: int
    entry: ShardEntry | None = None  # what a manifest says of it

    @property
    def longest(self) -> int:
        return self.entry.longest_record if self.entry else record_limit(self.file.compression, self.size)


def manifest_if_ours(folder: Folder) -> Manifest | None:
    """None for third-party files. A dataset of ours that is unfinished or damaged is never taken for those."""
    with contextlib.suppress(ForeignManifestError):
        if find_manifest(folder) or folder.sub(STAGING).is_folder() or folder.stat(REJECTS):
            return read_manifest(folder)
    return None


def open_splits(path: Folder) -> dict[str, "SplitShards"]:
    """Opens no shard of ours, so a split can be read while another's are missing."""
    folder = dataset_folder(path)
    if manifest := manifest_if_ours(folder):
        return {name: SplitShards.of(folder, manifest, name) for name in manifest.splits}
    root, files = find_record_files(folder)
    if root == folder and (gaps := missing_parts(file.name for file in files)):
        raise DamageError(
            f"{root.path(gaps[0])} is missing from its numbered series. Restore it, or name the others with a glob."
        )
    return {
        name: SplitShards(root, [ShardFile(file, _size(root, file.name)) for file in members], None)
        for name, members in by_split(files).items()
    }


def open_split(path: Folder, split: str | Sequence[str] | None, fold: int | None = None) -> "SplitShards":
    """One split, or several in a row. Without `split` it is train, or the only one."""
    wanted = [split] if isinstance(split, str | None) else split
    if not isinstance(wanted, list | tuple) or not wanted or (split and not all(isinstance(w, str) for w in wanted)):
        raise UsageError(f"split is a name such as 'train', or a list of names, not {split!r:.60}.")
    splits = open_splits(path)
    only = next(iter(splits)) if len(splits) == 1 else "train"
    names = [
        name for each in wanted for name in splits_named(only if each is None else each, fold, list(splits), path.url)
    ]
    if twice := [name for name in names if names.count(name) > 1]:
        raise UsageError(f"split={split!r} would give the records of {twice[0]} twice. Name each split once.")
    first, *others = (splits[name] for name in names)
    for name, other in zip(names[1:], others, strict=True):
        if first.manifest and other.manifest and first.manifest.features != other.manifest.features:
            raise UsageError(f"Only one of the splits {names[0]} and {name} has labels. Read them one by one.")
    joined = SplitShards(first.folder, [shard for name in names for shard in splits[name].shards], first.manifest)
    joined.class_counts = sum((Counter(splits[name].class_counts) for name in names), Counter())
    return joined.checked()


def splits_named(name: str, fold: int | None, present: Sequence[str], url: str) -> list[str]:
    """A name also finds the one split that means the same, as validation finds val.

    In a dataset of folds, train is all of them but `fold`, and validation is `fold`.
    """
    folds = list(filter(is_fold, present))
    if fold is not None:
        if not folds:
            raise UsageError(f"fold={fold!r}: {url} has no folds. Build it with --folds, or leave that out.")
        held_out = f"fold{parsed('fold', fold, parsers.whole(0))}"
        if held_out not in folds:
            raise UsageError(f"fold={fold!r}: {url} has the folds {', '.join(folds)}. Give the number of one.")
        if split_kind(name) in ("train", "validation"):
            return [each for each in folds if (each == held_out) == (split_kind(name) == "validation")]
    if found := [each for each in (name, split_kind(name)) if each in present]:
        return found[:1]
    if alike := [each for each in present if split_kind(each) == split_kind(name)]:
        if len(alike) > 1:
            raise UsageError(f"{url} has no split {name!r}, and both {' and '.join(alike)} could be meant. Name one.")
        return alike
    if folds and split_kind(name) == "train":
        return folds
    hint = ", or give fold=" if folds and split_kind(name) == "validation" else ""
    raise UsageError(f"{url} has no split {name!r}. Choose one of {', '.join(present)}{hint}.")


def _size(folder: Folder, name: str) -> int:
    return entry.size if (entry := folder.stat(name)) else 0


class SplitShards:
    """Shards are addressed by their position in `shards`."""

    def __init__(self, folder: Folder, shards: list[ShardFile], manifest: Manifest | None) -> None:
        self.folder, self.shards, self.manifest = folder, shards, manifest
        self.class_counts: dict[str, int] = {}  # as a manifest has them
        self._offsets: dict[int, np.ndarray] = {}

    @classmethod
    def of(cls, folder: Folder, manifest: Manifest, split: str) -> "SplitShards":
        entries = manifest.split(split).shards
        shards = [
            ShardFile(RecordFile(entry.file, manifest.compression, manifest.format), entry.bytes, entry)
            for entry in entries
        ]
        found = cls(folder, shards, manifest.of_split(split))
        found.class_counts = manifest.split(split).class_counts
        return found

    def checked(self) -> "SplitShards":
        """Raises DamageError for what shows without reading the shards."""
        sizes = {entry.name: entry.size for entry in self.folder.children()} if self.manifest else {}
        for at, (file, size, entry) in enumerate(self.shards):
            if entry and file.name not in sizes:
                raise self.damaged(at, "it is missing")
            if entry and sizes[file.name] != size:
                raise self.damaged(at, other_kind(self.folder, file.name, format=file.format) or "its size has changed")
        return self

    @functools.cached_property
    def starts(self) -> list[int]:
        """The number of each shard's first record, then the total. Third-party files have to be read for it."""
        counts = (shard.entry.records if shard.entry else self._count(at) for at, shard in enumerate(self.shards))
        return [0, *accumulate(counts)]

    def _count(self, at: int) -> int:
        return (
            len(self.offsets(at))
            if self.shards[at].file.container.is_plain_tfrecord
            else sum(1 for _ in self.records(at))
        )

    def path(self, at: int) -> str:
        return self.folder.path(self.shards[at].file.name)

    def damaged(self, at: int, cause: object) -> DamageError:
        if ". " in str(cause):  # it brings its own hint
            return DamageError(f"Cannot read {self.path(at)}: {cause}.")
        return DamageError(
            f"{self.path(at)} is damaged: {cause}. Run shardwright verify, and restore it or build again. "
            "shardwright reshard --skip-damaged keeps the sound records."
        )

    def __iter__(self) -> Iterator[bytes]:
        return (record for at in range(len(self.shards)) for record in self.records(at))

    def records(self, at: int) -> Iterator[bytes]:
        shard, found = self.shards[at], 0
        try:
            for record in shard.file.container.records(self.folder, shard.file.name, shard.longest):
                found += 1
                yield record
        except BrokenRecord as broken:
            raise self.damaged(at, complaint(self.folder, shard.file, broken)) from None
        if shard.entry and found != shard.entry.records:
            raise self.damaged(at, f"it has {found:,} records, not {shard.entry.records:,}")

    def offsets(self, at: int) -> np.ndarray:
        """From the shard's index, from its headers, or by reading it."""
        if at not in self._offsets:
            offsets = self._indexed(at) if self.manifest else self._hopped(at)
            if offsets is None:
                sizes = np.fromiter((len(record) + FRAME_OVERHEAD for record in self.records(at)), np.int64)
                offsets = np.cumsum(sizes) - sizes
            self._offsets[at] = offsets
        return self._offsets[at]

    def _indexed(self, at: int) -> np.ndarray | None:
        index = self.folder.read_if_present(name := index_name(self.shards[at].file.name))
        if index and self.manifest and hashlib.sha256(index).hexdigest() == self.manifest.files.get(name):
            return offsets_in(index)
        return None

    def _hopped(self, at: int) -> np.ndarray | None:
        if self.folder.is_remote:
            return None
        offsets, offset = [], 0
        with self.folder.open(self.shards[at].file.name) as file:
            while starts_with_frame(header := file.read(12)) and offset + frame_size(header) <= self.shards[at].size:
                offsets.append(offset)
                offset = file.seek(offset + frame_size(header))
        return None if header else np.array(offsets, np.int64)

    def records_at(self, at: int, numbers: Iterable[int]) -> Iterator[bytes]:
        """Fastest where the numbers ascend."""
        file, longest = self.shards[at].file, self.shards[at].longest
        offsets = self.offsets(at) if file.container.is_plain_tfrecord else None
        try:
            with RecordCursor(self.folder, file.container, longest) as cursor:
                for number in numbers:
                    yield cursor.read(file.name, Position(number, None if offsets is None else int(offsets[number])))
        except BrokenRecord as broken:
            raise self.damaged(at, broken) from None

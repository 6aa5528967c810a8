"""TFRecords with images as INPUT, whether third-party ones or ours."""

import contextlib
import functools
import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple, Self

from shardwright.containers.compression import decompressing, detect_compression
from shardwright.containers.example import parse_record
from shardwright.containers.framing import (
    FRAME_OVERHEAD,
    BrokenRecord,
    BrokenStream,
    read_frames,
    record_limit,
    starts_with_frame,
)
from shardwright.core import activity
from shardwright.core.errors import DamageError, UsageError
from shardwright.core.filenames import MANIFEST, extension
from shardwright.core.listing import File, ListingItem
from shardwright.core.rejects import Reason, Reject
from shardwright.core.traced_file import with_relatives
from shardwright.core.values import LABEL, NO_VALUE
from shardwright.dataset.groups import ShardIndex, group_keys
from shardwright.dataset.manifest import Manifest, checksum_complaint, parse_manifest, sources_name
from shardwright.dataset.statistics import identify
from shardwright.features.image import ImageFile
from shardwright.features.schema import Features
from shardwright.features.variant import check_tiling_again
from shardwright.options.build import BuildOptions
from shardwright.sources.base import Branch
from shardwright.sources.contents import InputContents
from shardwright.sources.packed import PackedSource, file_in
from shardwright.sources.record_keys import RecordKeys, file_beside, find_keys
from shardwright.sources.record_values import carried_columns
from shardwright.sources.rows import (
    ImageRow,
    RowFile,
    content_stamp,
    labelled_rows,
    row_name,
    split_of,
    takes_own_labels,
)
from shardwright.storage.archives.member import Member
from shardwright.storage.archives.zip_data import open_member
from shardwright.storage.spans import PLAIN, Span
from shardwright.storage.spool import SpoolWriter

_RECORD_NAME = re.compile(r"\.(tfrecords?|tfrec|tfr|records?)(-\d+(-of-\d+)?)?(\.(gz|zlib))?$|-\d+-of-\d+$", re.I)
_OTHER_FILES = frozenset(("parquet", "npy", "npz", "csv", "json", "jsonl", "txt", "idx", "html", "md", "xml"))
_SAMPLE_RECORDS, _SAMPLE_BYTES, _MOST_SNIFFED = 100, 32 << 20, 20


class OwnShard(NamedTuple):
    """A file of INPUT that is a shard of one of our datasets."""

    manifest: Manifest
    split: str
    records: int
    siblings: frozenset[str]  # all the dataset's shards, by their names in INPUT


def own_shard(contents: InputContents, file: str) -> OwnShard | None:
    data, (folder, name) = file_beside(contents, file, MANIFEST) or b"", posixpath.split(file)
    if b'"written_by": "shardwright' not in data:
        return None
    path = contents.path(posixpath.join(folder, MANIFEST))
    manifest, is_intact = parse_manifest(data, path)
    if not is_intact:
        raise DamageError(checksum_complaint(path))
    siblings = frozenset(posixpath.join(folder, shard.file) for shard in manifest.shards)
    found = ((split, shard) for split, entry in manifest.splits.items() for shard in entry.shards)
    return next(
        (OwnShard(manifest, split, shard.records, siblings) for split, shard in found if shard.file == name), None
    )


@dataclass(frozen=True)
class RecordSource(PackedSource):
    @classmethod
    def recognise(cls, contents: InputContents, options: BuildOptions) -> Self | None:
        named = [file for file in contents.files if _RECORD_NAME.search(file.name)]
        others = [file for file in contents.files if extension(file.name) not in _OTHER_FILES]
        if contents.spool and (named or any(_has_frames(file, contents) for file in others[:_MOST_SNIFFED])):
            named = [file for file in others if _RECORD_NAME.search(file.name) or _has_frames(file, contents)]
        return cls.of(named, contents, options)

    def list(self, branch: Branch, *, to_the_bottom: bool) -> Iterator[ListingItem | Branch]:
        if not branch.place:
            self._check_shards()
            yield from self.a_branch_each()
            return
        file = self.file_of(branch)
        ours, path = own_shard(self.contents, file.name), self.root.path(file.name)
        if sample := self._sample(file):
            features = ours.manifest.features if ours else Features()
            if ours:
                check_tiling_again(features.fields, ours.manifest.options, path, self.options)
            renamed = [new for _, new in (ours and ours.manifest.options.get("rename")) or ()]
            keys = find_keys(sample, file.name, features, self.contents, self.options, renamed)
            if ours and not self.options.has_groups:
                keys.groups = _group_keys(ours.manifest, path, self.options)
            split = self.contents.split or (ours.split if ours else split_of(file, self))
            where = RowFile(file, split, f"the key {keys.image!r}", keys.declared, keys.passed_over, bool(ours))
            where = replace(where, targets=keys.targets, is_annotated=bool(keys.annotations))
            if ours and ours.manifest.splits[ours.split].is_unlabelled and not self.options.label_column:
                where = replace(where, is_unlabelled=True)
            with self.unpacker.writer(
                file.span, keys.image, list(keys.images), keys.annotations and keys.annotations.targets
            ) as spool:
                yield from labelled_rows(self._rows(file, keys, ours, spool), where, self)
            yield from keys.notes()
        elif ours and ours.records:
            raise _damaged(path, "it is empty")

    def record_files(self) -> Sequence[str]:
        return [self.root.path(file.name) for file in self.files]

    def column_names(self, file: Member) -> Collection[str]:
        return {key for _, record in islice(self._records(file), 1) for key in identify(record)[1]}

    def _check_shards(self) -> None:
        """The whole of one of our datasets must be there, unless a glob picks from it."""
        ours = self.contents.named(MANIFEST) and own_shard(self.contents, self.files[0].name)
        if ours and (missing := ours.siblings - {file.name for file in self.files}) and not self.selection.pattern:
            raise DamageError(f"{self.root.path(min(missing))} is missing from its dataset. Restore it from a copy.")

    def _records(self, file: Member) -> Iterator[tuple[int | None, bytes]]:
        """Each with its offset, where it can be read in place."""
        path, compression, offset = self.root.path(file.name), _compression(file, self.contents), 12
        is_in_place = compression == "none" and file.span.method == PLAIN
        try:
            with open_member(self.unpacker.spans, file.span, path) as stream:
                for record in read_frames(
                    decompressing(stream, compression), record_limit(compression, file.span.length)
                ):
                    activity.working_on(path)
                    yield offset if is_in_place else None, record
                    offset += len(record) + FRAME_OVERHEAD
        except BrokenRecord as broken:
            raise _damaged(path, str(broken)) from None

    def _sample(self, file: Member) -> Sequence[bytes]:
        sample, size = [], 0
        for _, record in islice(self._records(file), _SAMPLE_RECORDS):
            sample.append(record)
            if (size := size + len(record)) > _SAMPLE_BYTES:
                break
        return sample

    def _index(self, file: Member, ours: OwnShard) -> ShardIndex:
        shard = posixpath.basename(file.name)
        index = ShardIndex(ours.manifest, ours.split, shard, file_beside(self.contents, file.name, sources_name(shard)))
        if self.options.finds_groups:
            index.require(self.root.path(file.name))
        return index

    def _rows(
        self,
        file: Member,
        keys: RecordKeys,
        ours: OwnShard | None,
        spool: SpoolWriter,
    ) -> Iterator[ImageRow]:
        own = ours.manifest.of_split(ours.split).features if ours else Features()
        number, placeholder = 0, own.key_of(LABEL, "label") if LABEL in own.placeholders else ""
        index = self._index(file, ours) if ours else None
        for number, (offset, record) in enumerate(self._records(file), 1):
            name, values = row_name("", file.name, number), {}
            span_of = functools.partial(_span_in, record, offset, file, spool)
            try:
                try:
                    features = parse_record(record)[0]
                except ValueError as error:
                    raise Reject(Reason.UNREADABLE_ROW, f"it is {error}") from None
                features.pop(placeholder, None)
                name = row_name(keys.name(features), file.name, number)
                values = keys.values(features)
                annotation = keys.annotations.of(features, span_of) if keys.annotations else NO_VALUE
                pairs = {key: keys.file_of(key, features) for key in keys.images if key != keys.image}
                data, pixels = keys.picture(features)
            except Reject as reject:
                yield ImageRow(number, File(name, fault=reject.of(name)), values)
                continue
            name = row_name(keys.name(features), file.name, number, data)
            image = file_in(name, span_of(data), pixels, content_stamp(data))
            if index is not None:
                image = with_relatives(image, index.relatives(number - 1, name))
            partners = (
                (key, ImageFile(None, file_in(name, span_of(each), "", content_stamp(each))))
                for key, each in pairs.items()
            )
            further = (*partners, *carried_columns(features, keys.carried))
            yield ImageRow(number, image, values, keys.group(features), annotation, further)
        if ours and number != (stated := ours.records):
            raise _damaged(self.root.path(file.name), f"it has {number:,} records, not {stated:,}")


def _span_in(record: bytes, offset: int | None, file: Member, spool: SpoolWriter, data: bytes) -> Span:
    """Where these bytes of the record can be read again: in place, or else in the spool."""
    inside = -1 if offset is None else record.find(data[:64])
    if inside >= 0 and not record.startswith(data, inside):  # masks start alike
        inside = record.find(data)
    if offset is not None and inside >= 0:
        return file.span.part(offset + inside, len(data))
    return Span.spooled(spool.add([data]), len(data))


def _group_keys(manifest: Manifest, path: str, options: BuildOptions) -> tuple[str, ...]:
    """Our own records stay in their groups."""
    if not (options.deals_splits and options.finds_groups):
        return tuple(filter(None, [manifest.features.group_key]))
    keys = group_keys(manifest, path)
    if keys and not takes_own_labels(options):
        raise UsageError(
            f"The records in {path} come in groups, which are lost when the labels come from elsewhere. "
            "Give the groups too, with --split-group or --group-pattern."
        )
    return keys


def _damaged(path: str, cause: str) -> DamageError:
    return DamageError(
        f"{path} is damaged: {cause}. Restore it, or save what can be saved with shardwright reshard --skip-damaged."
    )


def _compression(file: Member, contents: InputContents) -> str:
    with open_member(contents.spans, file.span, contents.path(file.name)) as stream:
        return detect_compression(stream.read(12))


def _has_frames(file: Member, contents: InputContents) -> bool:
    compression = _compression(file, contents)
    with open_member(contents.spans, file.span, contents.path(file.name)) as stream, contextlib.suppress(BrokenStream):
        return starts_with_frame(decompressing(stream, compression).read(12))
    return False

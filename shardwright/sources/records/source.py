"""TFRecords with images, anyone's or ours."""

import contextlib
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self

from shardwright.model import activity
from shardwright.model.errors import DamageError, UsageError
from shardwright.model.filenames import extension
from shardwright.model.found import File, Found
from shardwright.model.options.build import BuildOptions
from shardwright.model.output_names import MANIFEST
from shardwright.model.rejects import Reason, Reject
from shardwright.sources.base import Branch
from shardwright.sources.contents import Contents
from shardwright.sources.packed import PackedSource, file_in
from shardwright.sources.records.described import Ours, our_dataset
from shardwright.sources.records.groups import group_keys
from shardwright.sources.records.guess import identify
from shardwright.sources.records.keys import RecordKeys, find_keys
from shardwright.sources.rows.files import content_stamp, row_name, spooled_file
from shardwright.sources.rows.labelled import Row, RowFile, labelled_rows, takes_own_labels
from shardwright.sources.rows.splits import split_of
from shardwright.storage.archives.member import Member
from shardwright.storage.archives.zip_data import open_member
from shardwright.storage.spans import PLAIN
from shardwright.storage.spool import SpoolWriter
from shardwright.tfrecord.compression import decompressing, detect_compression
from shardwright.tfrecord.example import parse_record
from shardwright.tfrecord.framing import (
    FRAME_OVERHEAD,
    BrokenRecord,
    BrokenStream,
    read_frames,
    record_limit,
    starts_with_frame,
)

_RECORD_NAME = re.compile(r"\.(tfrecords?|tfrec|tfr|records?)(-\d+(-of-\d+)?)?(\.(gz|zlib))?$|-\d+-of-\d+$", re.I)
_OTHER_FILES = frozenset(("parquet", "npy", "npz", "csv", "json", "jsonl", "txt", "idx", "html", "md", "xml"))
_SAMPLE_RECORDS, _SAMPLE_BYTES, _MOST_SNIFFED = 100, 32 << 20, 20


@dataclass(frozen=True)
class RecordSource(PackedSource):
    @classmethod
    def recognise(cls, contents: Contents, options: BuildOptions) -> Self | None:
        named = [file for file in contents.files if _RECORD_NAME.search(file.name)]
        others = [file for file in contents.files if extension(file.name) not in _OTHER_FILES]
        if contents.spool and (named or any(_has_frames(file, contents) for file in others[:_MOST_SNIFFED])):
            named = [file for file in others if _RECORD_NAME.search(file.name) or _has_frames(file, contents)]
        return cls.of(named, contents, options)

    def list(self, branch: Branch, *, to_the_bottom: bool) -> Iterator[Found | Branch]:
        if not branch.place:
            self._check_shards()
            yield from self.a_branch_each()
            return
        file = self.file_of(branch)
        ours, path = our_dataset(self.contents, file.name), self.root.path(file.name)
        if sample := self._sample(file):
            keys = find_keys(sample, file.name, ours, self.contents, self.options)
            if ours and not self.options.has_groups:
                keys.groups = _group_keys(ours, path, self.options)
            split = self.contents.split or (ours.shards[file.name][0] if ours else split_of(file, self))
            where = RowFile(file, split, f"the key {keys.image!r}", keys.declared, keys.passed_over, bool(ours))
            if ours and ours.shards[file.name][0] in ours.placeholders and not self.options.label_column:
                where = replace(where, is_unlabelled=True)
            with self.unpacker.writer(file.span, keys.image) as spool:
                yield from labelled_rows(self._rows(file, keys, ours, spool), where, self)
            yield from keys.notes()
        elif ours and ours.shards[file.name][1]:
            raise _damaged(path, "it is empty")

    def record_files(self) -> Sequence[str]:
        return [self.root.path(file.name) for file in self.files]

    def column_names(self, file: Member) -> Collection[str]:
        return {key for _, record in islice(self._records(file), 1) for key in identify(record)[1]}

    def _check_shards(self) -> None:
        """The whole of one of our datasets must be there, unless a glob picks from it."""
        ours = self.contents.named(MANIFEST) and our_dataset(self.contents, self.files[0].name)
        if ours and (missing := ours.shards.keys() - {file.name for file in self.files}) and not self.selection.pattern:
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

    def _rows(self, file: Member, keys: RecordKeys, ours: Ours | None, spool: SpoolWriter) -> Iterator[Row]:
        number = 0
        for number, (offset, record) in enumerate(self._records(file), 1):
            name, values = row_name("", file.name, number), {}
            try:
                try:
                    features = parse_record(record)[0]
                except ValueError as error:
                    raise Reject(Reason.UNREADABLE_ROW, f"it is {error}") from None
                features.pop(ours.placeholders.get(ours.shards[file.name][0], "") if ours else "", None)
                name = row_name(keys.name(features), file.name, number)
                values = keys.values(features)
                data, pixels = keys.picture(features)
            except Reject as reject:
                yield Row(number, File(name, fault=reject.of(name)), values)
                continue
            name = row_name(keys.name(features), file.name, number, data)
            if offset is not None and (inside := record.find(data[:64])) >= 0 and record.startswith(data, inside):
                image = file_in(name, file.span.part(offset + inside, len(data)), pixels, content_stamp(data))
            else:
                image = spooled_file(name, data, spool, pixels)
            yield Row(number, image, values, keys.group(features))
        if ours and number != (stated := ours.shards[file.name][1]):
            raise _damaged(self.root.path(file.name), f"it has {number:,} records, not {stated:,}")


def _group_keys(ours: Ours, path: str, options: BuildOptions) -> tuple[str, ...]:
    """Our own records stay in their groups, and augmented copies with their image."""
    if not options.deals_splits:
        return (ours.keys["group"],) if "group" in ours.keys else ()
    keys = group_keys(ours.keys, ours.features, ours.options, path)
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


def _compression(file: Member, contents: Contents) -> str:
    with open_member(contents.spans, file.span, contents.path(file.name)) as stream:
        return detect_compression(stream.read(12))


def _has_frames(file: Member, contents: Contents) -> bool:
    compression = _compression(file, contents)
    with open_member(contents.spans, file.span, contents.path(file.name)) as stream, contextlib.suppress(BrokenStream):
        return starts_with_frame(decompressing(stream, compression).read(12))
    return False

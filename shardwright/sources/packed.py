"""What the sources share whose images lie inside larger files: each image is a span of one, or of the spool."""

import zlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self, cast

from shardwright.core import activity
from shardwright.core.filenames import check_parts
from shardwright.core.hashing import content_digest
from shardwright.core.listing import File, Ignored
from shardwright.core.rejects import Rejected
from shardwright.options.build import BuildOptions
from shardwright.options.images import ImageOptions
from shardwright.sources.base import Branch, Source, middle_of
from shardwright.sources.contents import InputContents
from shardwright.sources.fetching import fetch_with
from shardwright.sources.pixels import image_file
from shardwright.storage.archives.member import Member
from shardwright.storage.archives.unpacking import Unpacker
from shardwright.storage.archives.zip_data import read_member
from shardwright.storage.remote import concurrently
from shardwright.storage.spans import PLAIN, Span


def file_in(name: str, span: Span, pixels: str = "", stamp: int | None = None) -> File:
    """`pixels` is their layout, where the bytes are no image file."""
    return File(name, span.size, span.version if stamp is None else stamp, (pixels, *span))


def span_of(file: File) -> Span:
    return Span._make(cast(Any, file.place[-len(Span._fields) :]))


def unpacker_of(contents: InputContents, options: BuildOptions) -> Unpacker:
    return Unpacker(contents.spans, options.max_file_size, options.label_encoding)


@dataclass(frozen=True)
class PackedSource(Source):
    contents: InputContents
    options: BuildOptions
    unpacker: Unpacker
    files: tuple[Member, ...]  # those of its kind

    def __post_init__(self) -> None:
        if not self.contents.is_listed:
            check_parts((file.name for file in self.files), self.contents.selection.includes, self.contents.path)

    @classmethod
    def of(cls, files: Sequence[Member], contents: InputContents, options: BuildOptions) -> Self | None:
        unpacker = unpacker_of(contents, options) if files else None
        return cls(contents.selection, contents, options, unpacker, tuple(files)) if unpacker else None

    @property
    def is_packed(self) -> bool:
        return True

    @property
    def has_own_labels(self) -> bool:
        return True

    @property
    def is_remote(self) -> bool:
        return self.unpacker.spans.is_remote

    def a_branch_each(self) -> Iterator[Branch | Ignored]:
        ours = {file.name for file in self.files}
        yield from (Ignored(file.name) for file in self.contents.files if file.name not in ours)
        yield from (Branch(file.name, (number,)) for number, file in enumerate(self.files))

    def file_of(self, branch: Branch) -> Member:
        return self.files[int(branch.place[0])]

    def column_names(self, file: Member) -> Collection[str]:
        """From a quick look at its start."""
        return ()

    @property
    def checksum_kind(self) -> str:
        return "sample"

    def checksums(self, files: Sequence[File], options: ImageOptions) -> Iterator[object]:
        spans, has_crcs = self.unpacker.spans, self.checksum_kind == "crc32"

        def checksum(file: File) -> object:
            span, path = span_of(file), self.root.path(file.name)
            if span.method != PLAIN:
                return span.crc
            activity.working_on(path)
            if has_crcs:
                return zlib.crc32(spans.read(span))
            return content_digest(spans.read(span.part(*middle_of(span.size))))

        return concurrently(checksum, files) if spans.is_remote else map(checksum, files)

    def read(self, files: Sequence[File], options: ImageOptions) -> Iterator[bytes | Rejected]:
        spans, root = self.unpacker.spans, self.root

        def read(file: File) -> bytes:
            data = read_member(spans, span_of(file), root.path(file.name))
            pixels = str(file.place[-len(Span._fields) - 1])
            return image_file(data, pixels, options) if pixels else data

        expect = None if spans.is_remote else lambda file: spans.expect(span_of(file))
        return fetch_with(read, expect, files, root, options)

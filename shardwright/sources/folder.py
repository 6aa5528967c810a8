"""Loose files: a folder or a glob, on a disk or a store."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Self

from shardwright.core import activity
from shardwright.core.errors import Candidate, ForbiddenFileError, MissingFileError, UsageError
from shardwright.core.filenames import is_hidden_or_system
from shardwright.core.hashing import content_digest
from shardwright.core.listing import File, ListingItem
from shardwright.core.rejects import Rejected
from shardwright.options.build import BuildOptions
from shardwright.options.images import ImageOptions
from shardwright.sources.base import Branch, Source, middle_of
from shardwright.sources.contents import InputContents
from shardwright.sources.fetching import fetch_all, sort_out_images
from shardwright.storage import Entry
from shardwright.storage.base import check_depth, content_version
from shardwright.storage.remote import concurrently
from shardwright.storage.store import UnsupportedError

_SORTED_AT_ONCE = 5000
_LARGEST_BY_ETAG = 32_000_000  # to check an ETag, its object is read whole


@dataclass(frozen=True)
class FolderSource(Source):
    takes_videos: bool = field(default=False, kw_only=True)

    @classmethod
    def recognise(cls, contents: InputContents, options: BuildOptions) -> Self:
        selection = contents.selection
        if [file.name for file in contents.files] == [selection.pattern]:
            raise UsageError(
                f"{selection} is a file. INPUT is the folder of images, or an archive, Parquet, NumPy or TFRecord "
                "file that holds them.",
                Candidate(input=selection.root.url, labels_from=selection.root.path(selection.pattern)),
                Candidate(input=selection.root.url, annotations=selection.root.path(selection.pattern)),
            )
        if options.image_column and not (contents.split or options.may_have_table):
            raise UsageError(f"{selection} has no columns to take images from.", Candidate(image_column=None))
        return cls(selection, takes_videos=options.pages == "each")

    def list(self, branch: Branch, *, to_the_bottom: bool) -> Iterator[ListingItem | Branch]:
        entries = self._entries(branch.name, to_the_bottom)
        while some := list(islice(entries, _SORTED_AT_ONCE)):
            activity.working_on(self.root.path(branch.name))
            yield from (Branch(entry.name) for entry in some if entry.is_folder)
            yield from sort_out_images([entry for entry in some if not entry.is_folder], self.root, self.takes_videos)

    def read(self, files: Sequence[File], options: ImageOptions) -> Iterator[bytes | Rejected]:
        return fetch_all(files, self.root, options)

    @property
    def checksum_kind(self) -> str:
        return "crc32c" if self.root.lists_checksums else "sample"

    def checksums(self, files: Sequence[File], options: ImageOptions) -> Iterator[object]:
        if self.checksum_kind == "crc32c":
            return (file.place for file in files)

        def sample(file: File) -> str:
            activity.working_on(self.root.path(file.name))
            # Without a sample, the whole files are compared, and any fault is reported then.
            with contextlib.suppress(ForbiddenFileError, MissingFileError, UnsupportedError):
                return content_digest(self.root.read_range(file.name, *middle_of(file.size))[0] if file.size else b"")
            return ""

        return concurrently(sample, files) if self.root.is_remote else map(sample, files)

    def etags(self, files: Sequence[File]) -> Sequence[int | None]:
        if not self.root.is_remote:
            return super().etags(files)
        return list(map(_etag, files))

    def _entries(self, folder: str, to_the_bottom: bool) -> Iterator[Entry]:
        activity.working_on(self.root.path(folder))
        in_one_request = to_the_bottom and self.root.is_remote
        takes_all = not (self.selection.pattern or self.selection.skipped)
        try:
            for entry in self.root.walk(folder) if in_one_request else self.root.children(folder):
                if not takes_all and not self.selection.includes(entry.name, entry.is_folder):
                    continue
                if entry.is_folder and to_the_bottom:
                    check_depth(self.root, entry.name)
                    yield from self._entries(entry.name, to_the_bottom)
                else:
                    yield entry
        except ForbiddenFileError:
            if not any(map(is_hidden_or_system, folder.split("/"))):
                raise


def _etag(file: File) -> int | None:
    """Only an S3 stamp holds one. That of an upload in parts is no MD5, and is listed as the file's checksum."""
    etag = content_version(file.stamp)
    return etag if etag != file.stamp and not file.place and file.size <= _LARGEST_BY_ETAG else None

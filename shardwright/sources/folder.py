"""Loose files: a folder or a glob, on a disk or a store."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Self

from shardwright.images.sniff import HEAD_SIZE, image_format
from shardwright.model import activity
from shardwright.model.errors import ForbiddenFileError, MissingFileError
from shardwright.model.filenames import CAMERA_EXTENSIONS, IMAGE_EXTENSIONS, extension, is_litter
from shardwright.model.found import File, Found, Ignored
from shardwright.model.options.build import BuildOptions
from shardwright.model.options.images import ImageOptions
from shardwright.model.rejects import Reason, Rejected
from shardwright.sources.base import Branch, Source
from shardwright.sources.fetching import fetch_all
from shardwright.storage import Entry, Folder
from shardwright.storage.remote import concurrently
from shardwright.storage.selection import select_files

_SORTED_AT_ONCE = 5000


@dataclass(frozen=True)
class FolderSource(Source):
    @classmethod
    def recognise(cls, given: Folder, output: Folder | None, options: BuildOptions) -> Self:
        return cls(select_files(given, output))

    def list(self, branch: Branch, *, to_the_bottom: bool) -> Iterator[Found | Branch]:
        entries = self._entries(branch.name, to_the_bottom)
        while some := list(islice(entries, _SORTED_AT_ONCE)):
            activity.working_on(self.root.path(branch.name))
            yield from (Branch(entry.name) for entry in some if entry.is_folder)
            yield from tell_images((entry for entry in some if not entry.is_folder), self.root)

    def read(self, files: Sequence[File], options: ImageOptions) -> Iterator[bytes | Rejected]:
        return fetch_all(files, self.root, options)

    def _entries(self, folder: str, to_the_bottom: bool) -> Iterator[Entry]:
        activity.working_on(self.root.path(folder))
        in_one_request = to_the_bottom and self.root.is_remote
        try:
            for entry in self.root.walk(folder) if in_one_request else self.root.children(folder):
                if not self.selection.includes(entry.name, entry.is_folder):
                    continue
                if entry.is_folder and to_the_bottom:
                    yield from self._entries(entry.name, to_the_bottom)
                else:
                    yield entry
        except ForbiddenFileError:
            if not any(map(is_litter, folder.split("/"))):
                raise


def tell_images(entries: Iterable[Entry], root: Folder) -> Iterator[File | Ignored]:
    """A file is an image if its name or its first bytes say so. One that only claims to be will be a reject."""
    unknown, clean_folder = [], None
    for entry in entries:
        folder, _, name = entry.name.rpartition("/")
        if folder != clean_folder and not any(map(is_litter, folder.split("/"))):
            clean_folder = folder
        ending = extension(name)
        if folder != clean_folder or is_litter(name):
            yield Ignored(entry.name)
        elif entry.fault:
            may_be_image = ending in IMAGE_EXTENSIONS or (entry.fault.reason is Reason.BROKEN_LINK and not ending)
            is_loop = entry.fault.reason is Reason.LINK_LOOP
            yield File(entry.name, fault=entry.fault) if may_be_image and not is_loop else Ignored(entry.name)
        elif ending in IMAGE_EXTENSIONS:
            yield File(entry.name, entry.size, entry.stamp)
        elif not entry.size or ending in CAMERA_EXTENSIONS:
            yield Ignored(entry.name)
        else:
            unknown.append(entry)

    def sniffed(entry: Entry) -> File | Ignored:
        activity.working_on(root.path(entry.name))
        with contextlib.suppress(ForbiddenFileError, MissingFileError), root.open(entry.name) as file:
            if image_format(file.read(HEAD_SIZE)):
                return File(entry.name, entry.size, entry.stamp)
        return Ignored(entry.name)

    yield from concurrently(sniffed, unknown) if root.is_remote else map(sniffed, unknown)

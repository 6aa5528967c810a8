"""Tells images from other files."""

import contextlib
from collections.abc import Iterable, Iterator

from shardwright.images.sniff import HEAD_SIZE, image_format
from shardwright.model import activity
from shardwright.model.errors import ForbiddenFileError, MissingFileError
from shardwright.model.filenames import CAMERA_EXTENSIONS, IMAGE_EXTENSIONS, extension, is_litter
from shardwright.model.found import File, Ignored
from shardwright.model.rejects import Reason
from shardwright.storage import Entry, Folder
from shardwright.storage.remote import concurrently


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
            yield _file(entry)
        elif not entry.size or ending in CAMERA_EXTENSIONS:
            yield Ignored(entry.name)
        else:
            unknown.append(entry)

    def sniffed(entry: Entry) -> File | Ignored:
        activity.working_on(root.path(entry.name))
        with contextlib.suppress(ForbiddenFileError, MissingFileError), root.open(entry.name) as file:
            if image_format(file.read(HEAD_SIZE)):
                return _file(entry)
        return Ignored(entry.name)

    yield from concurrently(sniffed, unknown) if root.is_remote else map(sniffed, unknown)


def _file(entry: Entry) -> File:
    return File(entry.name, entry.size, entry.stamp, (entry.checksum,) if entry.checksum else ())

"""Tells images from other files, and reads them ahead to hide the wait for a disk or a store."""

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator, Sequence

from shardwright.core import activity
from shardwright.core.errors import ForbiddenFileError, MissingFileError
from shardwright.core.filenames import (
    CAMERA_EXTENSIONS,
    DICOM_EXTENSIONS,
    IMAGE_EXTENSIONS,
    VIDEO_EXTENSIONS,
    extension,
    is_hidden_or_system,
    is_video,
)
from shardwright.core.listing import File, Ignored
from shardwright.core.rejects import Reason, Reject, Rejected
from shardwright.core.text import byte_size
from shardwright.images.dicom import is_no_scan
from shardwright.images.sniff import STREAM_HEAD_SIZE, image_format, video_demuxer
from shardwright.options.images import ImageOptions
from shardwright.storage import Entry, Folder
from shardwright.storage.remote import concurrently
from shardwright.storage.store import ArchivedError

_READ_AHEAD = 8
_ONLY_VIDEOS = VIDEO_EXTENSIONS - {"ts", "mts"}  # which TypeScript has too
# There may be a label file for each image, and to look into them all would cost a store two more requests for each.
_NEVER_IMAGES = CAMERA_EXTENSIONS | {"txt", "xml", "json"}
_CACHED_SECONDS, _CACHED_BYTES_PER_SECOND = 100e-6, 2e9  # a read that takes longer came from the disk


def sort_out_images(entries: Iterable[Entry], root: Folder, takes_videos: bool = False) -> Iterator[File | Ignored]:
    """A file is an image if its name or its first bytes say so. One that only claims to be will be a reject."""
    unknown, clean_folder = [], None
    endings = IMAGE_EXTENSIONS | _ONLY_VIDEOS if takes_videos else IMAGE_EXTENSIONS
    for entry in entries:
        folder, _, name = entry.name.rpartition("/")
        if folder != clean_folder and not any(map(is_hidden_or_system, folder.split("/"))):
            clean_folder = folder
        ending = extension(name)
        if folder != clean_folder or is_hidden_or_system(name):
            yield Ignored(entry.name)
        elif entry.fault:
            may_be_image = ending in endings or (entry.fault.reason is Reason.BROKEN_LINK and not ending)
            is_loop = entry.fault.reason is Reason.LINK_LOOP
            yield File(entry.name, fault=entry.fault) if may_be_image and not is_loop else Ignored(entry.name)
        elif ending in endings and ending not in DICOM_EXTENSIONS:
            yield _file(entry)
        elif ending not in DICOM_EXTENSIONS and (not entry.size or ending in _NEVER_IMAGES):
            yield Ignored(entry.name)
        else:
            unknown.append(entry)

    def sniffed(entry: Entry) -> File | Ignored:
        activity.working_on(root.path(entry.name))
        with contextlib.suppress(ForbiddenFileError, MissingFileError), root.open(entry.name) as file:
            format = image_format(head := file.read(STREAM_HEAD_SIZE))
            if format == "DICOM" and is_no_scan(head, lambda: head + file.read()):
                return Ignored(entry.name)
            if format or (takes_videos and is_video(entry.name) and video_demuxer(head)):
                return _file(entry)
        return _file(entry) if extension(entry.name) in DICOM_EXTENSIONS else Ignored(entry.name)

    yield from concurrently(sniffed, unknown) if root.is_remote else map(sniffed, unknown)


def _file(entry: Entry) -> File:
    return File(entry.name, entry.size, entry.stamp, (entry.checksum,) if entry.checksum else ())


def fetch_all(files: Sequence[File], root: Folder, options: ImageOptions) -> Iterator[bytes | Rejected]:
    def read(file: File) -> bytes:
        try:
            return root.read_unchanged(file.name, file.size, file.stamp)
        except ArchivedError:
            raise Reject(Reason.UNREADABLE_FILE, "it is archived; restore it in the store") from None
        except ForbiddenFileError:
            raise Reject(Reason.UNREADABLE_FILE, "permission denied") from None

    return fetch_with(read, None if root.is_remote else lambda file: root.expect(file.name), files, root, options)


def fetch_with(
    read: Callable[[File], bytes],
    expect: Callable[[File], None] | None,
    files: Sequence[File],
    root: Folder,
    options: ImageOptions,
) -> Iterator[bytes | Rejected]:
    """`expect` tells a disk what comes next. A store, which has none, gets several requests at once."""

    def fetch(file: File) -> bytes | Rejected:
        try:
            check_size(file.size, options)
            return read(file)
        except Reject as reject:
            return reject.of(file.name)

    if not expect:
        for file, data in zip(files, concurrently(fetch, files, threads=8), strict=True):
            activity.working_on(root.path(file.name))
            yield data
        return
    hinted = cold_until = 0
    for position, file in enumerate(files):
        # While reads have to wait for the disk, it fetches the next files as this one is decoded.
        if position < cold_until:
            for coming in files[max(hinted, position + 1) : (hinted := position + 1 + _READ_AHEAD)]:
                if coming.size <= options.max_file_size:
                    expect(coming)
        activity.working_on(root.path(file.name))
        started = time.perf_counter()
        data = fetch(file)
        if time.perf_counter() - started > _CACHED_SECONDS + file.size / _CACHED_BYTES_PER_SECOND:
            cold_until = position + 16 * _READ_AHEAD
        yield data


def check_size(size: int, options: ImageOptions) -> None:
    if size > options.max_file_size:
        raise Reject(
            Reason.FILE_TOO_LARGE, f"{byte_size(size)} is over --max-file-size {byte_size(options.max_file_size)}"
        )

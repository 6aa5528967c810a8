"""Reads files one after another, and hides the wait for a disk or a store."""

import time
from collections.abc import Callable, Iterator, Sequence

from shardwright.model import activity
from shardwright.model.errors import ForbiddenFileError
from shardwright.model.found import File
from shardwright.model.options.images import ImageOptions
from shardwright.model.rejects import Reason, Reject, Rejected
from shardwright.sources.base import check_size
from shardwright.storage import Folder
from shardwright.storage.remote import concurrently

_READ_AHEAD = 8
_CACHED_SECONDS, _CACHED_BYTES_PER_SECOND = 100e-6, 2e9  # a read that takes longer came from the disk


def fetch_all(files: Sequence[File], root: Folder, options: ImageOptions) -> Iterator[bytes | Rejected]:
    def read(file: File) -> bytes:
        try:
            return root.read_unchanged(file.name, file.size, file.stamp)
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

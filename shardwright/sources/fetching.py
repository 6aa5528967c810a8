"""Reads the files that items refer to. Only a fault of the file itself is a reject; a failing store raises."""

import time
from collections.abc import Iterable, Iterator

from shardwright.model import activity
from shardwright.model.errors import ForbiddenFileError, reason_of
from shardwright.model.items import Item
from shardwright.model.options.images import ImageOptions
from shardwright.model.rejects import Reason, Reject
from shardwright.model.text import byte_size
from shardwright.storage import Folder
from shardwright.storage.remote import concurrently

_READ_AHEAD = 8
_CACHED_SECONDS, _CACHED_BYTES_PER_SECOND = 100e-6, 2e9  # a read that takes longer came from the disk


def size_reject(size: int, options: ImageOptions) -> Reject | None:
    if size <= options.max_file_size:
        return None
    return Reject(
        Reason.FILE_TOO_LARGE, f"{byte_size(size)} is over --max-file-size {byte_size(options.max_file_size)}"
    )


def fetch_all(items: Iterable[Item], root: Folder, options: ImageOptions) -> Iterator[tuple[Item, bytes | Reject]]:
    def fetch(item: Item) -> tuple[Item, bytes | Reject]:
        if item.problem:
            return item, Reject(Reason(reason_of(item.problem)), item.problem.partition(": ")[2])
        try:
            return item, size_reject(item.size, options) or root.read_unchanged(item.name, item.size, item.stamp)
        except ForbiddenFileError:
            return item, Reject(Reason.UNREADABLE_FILE, "permission denied")

    if root.is_remote:
        for item, data in concurrently(fetch, items, threads=8):
            activity.working_on(root.path(item.name))
            yield item, data
        return
    items, hinted, cold_until = list(items), 0, 0
    for position, item in enumerate(items):
        # While reads have to wait for the disk, it fetches the next files as this one is decoded.
        if position < cold_until:
            for coming in items[max(hinted, position + 1) : (hinted := position + 1 + _READ_AHEAD)]:
                if not coming.problem and coming.size <= options.max_file_size:
                    root.expect(coming.name)
        activity.working_on(root.path(item.name))
        started = time.perf_counter()
        fetched = fetch(item)
        if time.perf_counter() - started > _CACHED_SECONDS + item.size / _CACHED_BYTES_PER_SECOND:
            cold_until = position + 16 * _READ_AHEAD
        yield fetched

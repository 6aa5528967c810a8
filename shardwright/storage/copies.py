"""A file that is too large to hold, for readers that seek."""

import contextlib
from collections.abc import Iterator
from typing import IO

from shardwright.storage.base import Folder, is_same_content


@contextlib.contextmanager
def unchanged_copy(folder: Folder, name: str, stamp: int) -> Iterator[IO[bytes]]:
    """As `Folder.local_copy`. Raises afterwards if the file is no longer the one that was listed."""
    with folder.local_copy(name) as stream:
        yield stream
    if not ((entry := folder.stat(name)) and is_same_content(entry.stamp, stamp)):
        raise folder.changed(name)

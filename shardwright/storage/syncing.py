"""Getting bytes onto a disk."""

import contextlib
import fcntl
import os


def sync(descriptor: int) -> None:
    # On macOS, fsync leaves the bytes in the drive's own cache.
    if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
        with contextlib.suppress(OSError):  # a network mount does not have it
            fcntl.fcntl(descriptor, full_sync)
            return
    os.fsync(descriptor)

"""One build per output folder."""

import contextlib
import errno
import fcntl
import os
import secrets
from collections.abc import Iterator

from shardwright.core.errors import StorageError, UsageError
from shardwright.core.filenames import STAGING
from shardwright.storage import Folder
from shardwright.storage.local import storage_error
from shardwright.writing.commit import existing_dataset
from shardwright.writing.lease import LEASE, Lease, taken
from shardwright.writing.machine import this_process

__all__ = ["Lease", "held", "locked"]


@contextlib.contextmanager
def locked(output: Folder, alone: bool = False) -> Iterator[bool]:
    """Locks a local folder through the kernel, which lets go when this process dies.

    The lock does not reach other clients of an NFS server. Unless `alone`, it is shared, as two attempts of one step
    must be able to. The block is told whether the disk has locks. Folders that had to be made go again if they stay
    empty.
    """
    if os.path.lexists(output.url) and not output.is_folder():
        raise UsageError(f"{output.url} is not a folder. Choose a new or empty folder as OUTPUT.")
    made, above = [], output.url
    while not os.path.lexists(above):
        made.append(above)
        above = os.path.dirname(above)
    try:
        os.makedirs(output.url, exist_ok=True)
        descriptor = os.open(output.url, os.O_RDONLY)
    except OSError as error:
        raise storage_error("write to", output.url, error) from None
    try:
        is_locked = True
        try:
            fcntl.flock(descriptor, (fcntl.LOCK_EX if alone else fcntl.LOCK_SH) | fcntl.LOCK_NB)
        except OSError as error:
            if error.errno in (errno.EAGAIN, errno.EACCES):
                made = []
                raise taken(output) from None
            is_locked = False
        yield is_locked
    finally:
        with contextlib.suppress(OSError):
            for folder in made:
                os.rmdir(folder)
        os.close(descriptor)


@contextlib.contextmanager
def held(output: Folder, is_local: bool, waits: bool) -> Iterator[Lease | None]:
    """The launcher's part. A store is claimed by the job's first step, so that a launcher need not reach it.

    `is_local`: the job lives and dies with this process. `waits`: the block lasts as long as the job.
    """
    lease = Lease(output, secrets.token_hex(8), this_process() if is_local else "")
    with contextlib.ExitStack() as stack:
        if not output.is_remote:
            has_kernel_lock = stack.enter_context(locked(output, alone=True))
            if not is_local and not output.sub(STAGING).is_folder():
                existing_dataset(output)  # refuses someone else's folder before anything is written to it
            try:
                lease.acquire(has_kernel_lock)
            except StorageError:
                # A full or read-only disk may hold a dataset that is up to date, or work whose deletion makes room.
                if not is_local or output.stat(LEASE):
                    raise
        if not output.is_remote and not lease.is_held():
            yield None
            return
        if waits:
            stack.callback(_release, lease)
            stack.enter_context(lease.beating())
        yield lease


def _release(lease: Lease) -> None:
    with contextlib.suppress(StorageError):
        lease.release()

"""Taking over the output folder, and giving it back."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from itertools import chain

from shardwright.core.errors import StorageError, UsageError
from shardwright.core.filenames import STAGING
from shardwright.dataset.manifest import Manifest
from shardwright.storage import Folder
from shardwright.storage.spool import SPOOL
from shardwright.writing.commit import drop_empty_staging, existing_dataset, finish_commit
from shardwright.writing.job import Job
from shardwright.writing.lease import LEASE

_STARTED = f"{STAGING}/README.txt"


def claim_output(job: Job) -> Manifest | None:
    """Returns the dataset that is there."""
    job.container.check(job.options.cap)  # a worker that lacks the format's library says so before any work
    if job.lease and job.lease.is_taken_by_a_worker:
        if not job.staging.folder.is_folder():
            existing_dataset(job.output)  # refuses someone else's folder before anything is written to it
        job.lease.acquire()
    elif job.lease:
        job.lease.check()
    if not job.output.is_remote:
        _refuse_links(job.output)
    # What is younger than the lease is the work of this job, which another attempt of this step has let begin.
    lease = job.output.stat(LEASE)
    job.output.drop_unfinished(STAGING, lease.stamp if lease else None)
    if not job.output.is_remote:
        with contextlib.suppress(OSError):
            os.rmdir(job.staging.folder.url)  # if a kill left it empty
    finish_commit(job.output)
    return existing_dataset(job.output)


def _refuse_links(output: Folder) -> None:
    """We delete in these folders, and a link would lead that outside OUTPUT."""
    below = (os.path.join(top, name) for top, folders, _ in os.walk(output.path(STAGING)) for name in folders)
    direct = (entry.name for entry in output.children(STAGING))
    for path in chain(map(output.path, chain(["index", STAGING], direct)), below):
        if os.path.islink(path):
            raise UsageError(f"{path} is a link, and a build deletes files there. Remove the link.")


def start_staging(job: Job) -> None:
    """An output that cannot be written to shows now, not after the first part."""
    job.output.write(_STARTED, b"Unfinished work of Shardwright. Run the build again to finish it.\n")


@contextlib.contextmanager
def nothing_left_after_a_refusal(output: Folder, is_local_job: bool) -> Iterator[None]:
    """A build that cannot work leaves OUTPUT as it was. One that merely failed keeps its work, to resume from."""
    is_fresh = is_local_job and not output.stat(_STARTED)
    try:
        yield
    except UsageError:
        with contextlib.suppress(StorageError):
            if is_fresh and output.stat(_STARTED) and not output.sub(f"{STAGING}/shards").is_folder():
                output.delete_tree(f"{STAGING}/parts")
                output.delete(_STARTED)
                drop_empty_staging(output)
            if is_local_job or not output.is_remote:  # a cluster's launcher may have no access to the store
                _drop_spool(output)
        raise


def _drop_spool(output: Folder) -> None:
    if output.is_remote:
        output.delete_tree(SPOOL)
    elif output.sub(SPOOL).is_folder() and not os.path.islink(output.path(STAGING)):
        output.delete_tree(SPOOL)
        with contextlib.suppress(OSError):
            os.rmdir(output.path(STAGING))


def end_job(job: Job, result: object) -> None:
    if job.lease and not job.lease.is_held():
        if job.result_file.folder != job.output:  # another attempt has ended the job, and OUTPUT is no longer ours
            job.result_file.deliver(result)
        return
    _drop_spool(job.output)
    job.result_file.deliver(result)
    if job.lease and job.lease.is_taken_by_a_worker:
        job.lease.release()


def real_path(path: str) -> str:
    return path if "://" in path else os.path.realpath(path)


def replaces_own_input(inputs: Iterable[str], old: Manifest, output: Folder) -> bool:
    """Whether the job reads the shards that it replaces. Raises UsageError if it reads only some of them."""
    shards = {real_path(output.path(shard.file)) for shard in old.shards}
    unread = shards - set(map(real_path, inputs))
    if unread and unread != shards:
        raise UsageError(
            f"Replacing {output.url} would delete {min(unread)}, which is not among the inputs. "
            "Give the whole dataset as INPUT, or choose another OUTPUT."
        )
    return not unread

"""Taking over the output folder, and deciding whether there is anything to do."""

import contextlib
import os
from itertools import chain
from typing import Any

from shardwright.dataset.commit import existing_dataset, finish_commit
from shardwright.dataset.job import BuildJob, Job
from shardwright.dataset.manifest import STAGING, Manifest
from shardwright.dataset.result import result_of
from shardwright.errors import DamageError, UsageError
from shardwright.hashing import fingerprint
from shardwright.planning.survey import Survey
from shardwright.storage import Folder
from shardwright.storage.local import UNFINISHED
from shardwright.text import count, flag

_PATH_OPTIONS = ("labels_from", "classes")


def claim_output(job: Job) -> Manifest | None:
    """Returns the dataset that is there."""
    if job.lease and job.output.is_remote:
        if not job.staging.folder.is_folder():
            existing_dataset(job.output)  # refuses someone else's folder before anything is written to it
        job.lease.acquire()
    elif job.lease:
        job.lease.check()
    if not job.output.is_remote:
        _refuse_links(job.output)
        for entry in list(job.output.walk(STAGING)):
            if entry.name.rpartition("/")[2].startswith(UNFINISHED):
                job.output.delete(entry.name)
        with contextlib.suppress(OSError):
            os.rmdir(job.staging.folder.url)  # if a kill left it empty
    finish_commit(job.output)
    return existing_dataset(job.output)


def _refuse_links(output: Folder) -> None:
    """We delete in these folders, and a link would lead that outside OUTPUT."""
    for name in chain(["index", STAGING], (entry.name for entry in output.children(STAGING))):
        if os.path.islink(output.path(name)):
            raise UsageError(f"{output.path(name)} is a link, and a build deletes files there. Remove the link.")


def start_staging(job: Job) -> None:
    """An output that cannot be written to shows now, not after the first part."""
    job.staging.folder.write("README.txt", b"Unfinished work of Shardwright. Run the build again to finish it.\n")


def end_job(job: Job, result: object) -> None:
    job.mailbox.deliver(result)
    if job.lease and job.output.is_remote:
        job.lease.release()


def recorded_options(job: BuildJob) -> dict[str, Any]:
    """Files go by their bare names: a manifest travels, and what they hold is in the input's fingerprint."""
    options = job.options.recorded("record", "dataset")
    for name in _PATH_OPTIONS:
        if isinstance(options[name], str):
            options[name] = options[name].rpartition("/")[2]
    return options


def input_state(survey: Survey, job: BuildJob) -> dict[str, Any]:
    seen = survey.seen
    return {
        "images": seen.images,
        "names": fingerprint(seen.names_sum),
        "contents": fingerprint(seen.stamps_sum),
        "labels": fingerprint(seen.labels_sum, survey.given_classes),
        "functions": list(job.functions),
    }


def has_work(survey: Survey, job: BuildJob) -> bool:
    """Ends the job if its dataset is there already, and raises if another one is."""
    old = existing_dataset(job.output)
    if old is None or job.options.overwrite:
        return True
    if changes := _option_changes(old, job) or _input_changes(old.inputs, survey, job):
        raise UsageError(
            f"{job.output.url} holds a dataset already, and {'; '.join(changes)}. Add --overwrite to replace it."
        )
    sizes = {entry.name: entry.size for entry in job.output.children()}
    if broken := [shard.file for shard in old.shards if sizes.get(shard.file) != shard.bytes]:
        raise DamageError(f"{job.output.path(broken[0])} is missing or has changed. Add --overwrite to build it again.")
    end_job(job, result_of(old, job.output.url, "up to date"))
    return False


def _option_changes(old: Manifest, job: BuildJob) -> list[str]:
    if old.encoding is None:
        return ["that one was written from rows"]
    # An option that the dataset's release did not have yet counts as having been at its default.
    before = type(job.options)().recorded("record", "dataset") | old.options
    return [
        f"{flag(name)} changed from {_spelled(name, before[name])} to {_spelled(name, value)}"
        for name, value in recorded_options(job).items()
        if value != before[name]
    ]


def _spelled(name: str, value: Any) -> str:
    if isinstance(value, list):
        pieces = ["=".join(map(str, item)) if isinstance(item, list) else str(item) for item in value]
        return ("x" if name == "resize" else ",").join(pieces)[:80] or "none"
    return {None: "none", True: "on", False: "off"}[value] if value is None or isinstance(value, bool) else str(value)


def _input_changes(before: dict[str, Any], survey: Survey, job: BuildJob) -> list[str]:
    now = input_state(survey, job)
    if now["images"] != before.get("images"):
        return [f"the input has changed from {count(before.get('images', 0), 'image')} to {now['images']:,}"]
    descriptions = {
        "names": "images were renamed or replaced by others",
        "contents": f"images were modified or copied anew, most recently {survey.seen.newest[0][1]}",
        "labels": "the labels or the classes have changed",
        "functions": "an augmentation function has changed",
    }
    return [description for key, description in descriptions.items() if now[key] != before.get(key)][:1]

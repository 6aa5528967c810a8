"""Compares a build with the dataset that is there already."""

from typing import Any

from shardwright.dataset.manifest import Manifest, ShardEntry, result_of
from shardwright.model.errors import DamageError, UsageError
from shardwright.model.hashing import fingerprint
from shardwright.model.text import count, flag
from shardwright.stages.job import BuildJob
from shardwright.stages.survey import Survey
from shardwright.storage.hashing_reader import HashingReader
from shardwright.storage.remote import concurrently
from shardwright.writing.claim import end_job
from shardwright.writing.commit import existing_dataset

_PATH_OPTIONS = ("labels_from", "classes", "annotations")


def recorded_options(job: BuildJob, survey: Survey) -> dict[str, Any]:
    """Files go by their bare names: a manifest travels, and what they hold is in the input's fingerprint."""
    options = survey.applied(job.options).recorded("record", "dataset")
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
        "labels": fingerprint(seen.labels_sum, survey.labels.classes),
        "functions": list(job.functions),
    }


def has_work(survey: Survey, job: BuildJob) -> bool:
    """Ends the job if its dataset is there already, and raises if another one is."""
    old = existing_dataset(job.output)
    if old is None or job.options.overwrite:
        return True
    if changes := _option_changes(old, survey, job) or _input_changes(old.inputs, survey, job):
        raise UsageError(
            f"{job.output.url} holds a dataset already, and {'; '.join(changes)}. Add --overwrite to replace it."
        )
    for shard, is_whole in zip(old.shards, concurrently(lambda s: _is_whole(s, job), old.shards, 4), strict=True):
        if not is_whole:
            raise DamageError(
                f"{job.output.path(shard.file)} is missing or damaged. Add --overwrite to build it again."
            )
    end_job(job, result_of(old, job.output.url, "up to date"))
    return False


def _is_whole(shard: ShardEntry, job: BuildJob) -> bool:
    job.renew_lease()
    if not (entry := job.output.stat(shard.file)) or entry.size != shard.bytes:
        return False
    with job.output.open(shard.file) as file:
        (hashed := HashingReader(file, job.output.path(shard.file))).read_to_end()
    return hashed.sha256() == shard.sha256


def _option_changes(old: Manifest, survey: Survey, job: BuildJob) -> list[str]:
    if not old.inputs:
        return ["that one was not built from image files"]
    # An option that the dataset's release did not have yet counts as having been at its default.
    before = type(job.options)().recorded("record", "dataset") | old.options
    return [
        f"{flag(name)} changed from {_spelled(name, before[name])} to {_spelled(name, value)}"
        for name, value in recorded_options(job, survey).items()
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

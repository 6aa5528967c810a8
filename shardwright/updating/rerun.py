"""Compares a build with the dataset that is there already."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from shardwright.core.errors import REPLACING, Candidate, DamageError, UsageError
from shardwright.core.filenames import HISTORY
from shardwright.core.hashing import fingerprint
from shardwright.core.tally import Tally, listed
from shardwright.core.text import count, flag
from shardwright.dataset.groups import group_column
from shardwright.dataset.manifest import FORMAT_VERSION, Manifest, ShardEntry, result_of
from shardwright.discovery.exclude_file import Exclusions
from shardwright.discovery.job import BuildJob
from shardwright.discovery.previous import Remembered, input_folders, moved_folders, remembered
from shardwright.discovery.profile import InputProfile, PreviousDataset
from shardwright.features.schema import Features
from shardwright.options.declare import spelled
from shardwright.storage.hashing_reader import HashingReader
from shardwright.storage.remote import concurrently
from shardwright.updating.config import has_other_paths
from shardwright.updating.mask_values import keeping_mask_classes, mask_values
from shardwright.updating.point_order import keeping_point_order
from shardwright.writing.claim import end_job
from shardwright.writing.commit import existing_dataset

_PATH_OPTIONS = ("labels_from", "classes", "annotations", "exclude", "class_map", "splits_from")
# These change which images there are, their labels, or how the shards are cut, and so are what an update is for.
_FREE_IN_AN_UPDATE = frozenset(
    (*_PATH_OPTIONS, "shard_size", "num_shards", "shard_records", "compression", "format", "max_pixels",
     "max_file_size", "label_pattern", "label_level", "label_encoding", "path_column", "label_column", "split_method",
     "split_group", "group_pattern", "split_folders", "drop_duplicates", "unannotated", "limit", "max_per_class",
     "run_order", "box_angle", "keep_location", "input_pattern")
)  # fmt: skip


def recorded_options(job: BuildJob, profile: InputProfile) -> dict[str, Any]:
    """Files go by their bare names: a manifest travels, and what they hold is in the input's fingerprint."""
    options = profile.applied(job.options).recorded("record", "dataset")
    for name in _PATH_OPTIONS:
        if isinstance(options[name], str):
            options[name] = options[name].rpartition("/")[2]
    if isinstance(options["labels_from"], list):
        options["labels_from"] = [path.rpartition("/")[2] for path in options["labels_from"]]
    return options | {"pair": [name for name, _ in job.options.pair]}


def input_state(profile: InputProfile, job: BuildJob) -> dict[str, Any]:
    """The `inputs` of the manifest."""
    before = remembered(job.inputs)
    now = Remembered(input_folders(job.inputs, before), dict(profile.labels.class_map), mask_values(profile, before))
    return _fingerprints(profile, job) | dict(msgspec.to_builtins(now))


def _fingerprints(profile: InputProfile, job: BuildJob) -> dict[str, Any]:
    seen, exclusions = profile.seen, Exclusions(job.inputs)
    adds_no_name = job.options.exclude and not exclusions.names and not exclusions.clears  # unlike an empty file
    return {
        "images": seen.images,
        "names": fingerprint(seen.names_sum),
        "contents": fingerprint(seen.stamps_sum),
        "labels": fingerprint(
            seen.labels_sum,
            profile.labels.classes,
            *sorted(exclusions.names),
            *(["nothing more to exclude"] if adds_no_name else []),
            *profile.labels.class_map.items(),
            *profile.targets.identity(),
        ),
        "functions": list(job.functions),
    }


@dataclass
class BrokenShards(Tally):
    files: list[str] = listed(keep=1)


def shards_to_check(profile: InputProfile, job: BuildJob) -> Iterator[ShardEntry]:
    """Those of the dataset that is there, if only damage could keep it from being up to date."""
    old = existing_dataset(job.output)
    if old and not job.options.overwrite and not _must_be_updated(old, job) and not _changes(old, profile, job):
        yield from old.shards


def check_shard(shard: ShardEntry, job: BuildJob) -> BrokenShards:
    return BrokenShards([] if _is_whole(shard, job) else [shard.file])


def with_work(profile: InputProfile, job: BuildJob, checked: BrokenShards | None = None) -> InputProfile | None:
    """Ends the job if its dataset is there already, and raises if another one is in the way."""
    left = work_left(profile, job, checked)
    if left is None and (old := existing_dataset(job.output)):
        end_job(job, result_of(old, job.output.url, "up to date"))
    return left


def work_left(profile: InputProfile, job: BuildJob, checked: BrokenShards | None = None) -> InputProfile | None:
    """None if the dataset is there already. It changes nothing. It reads the shards, unless they have been checked."""
    old = existing_dataset(job.output)
    if old is None or job.options.overwrite:
        return profile
    if _must_be_updated(old, job):
        return for_update(profile, job)
    changes, broken = _changes(old, profile, job), None
    if not changes:
        checks = [checked] if checked else concurrently(lambda shard: check_shard(shard, job), old.shards, 4)
        if not (broken := next((file for check in checks for file in check.files), None)):
            return None
    if job.options.update:
        return for_update(profile, job)
    if broken:
        raise DamageError(
            f"{job.output.path(broken)} is missing or damaged.", Candidate("to mend it", update=True), REPLACING
        )
    raise UsageError(
        f"{job.output.url} holds a dataset already, and {'; '.join(changes)}.",
        Candidate("to bring it up to date", update=True),
        REPLACING,
    )


def _changes(old: Manifest, profile: InputProfile, job: BuildJob) -> list[str]:
    return list(_option_changes(old, profile, job).values()) or _input_changes(old, profile, job)


def _must_be_updated(old: Manifest, job: BuildJob) -> bool:
    """Even if the input is the same."""
    if not job.options.update:
        return False
    if old.format_version < FORMAT_VERSION or job.options.drop_unused_classes:
        return True
    if "keep_location" not in old.options:  # its release left GPS data in the records
        return True
    return has_other_paths(job.output, job.config)


def for_update(profile: InputProfile, job: BuildJob) -> InputProfile:
    """Raises UsageError if the old records could not stay as they are."""
    if not (old := existing_dataset(job.output) if job.options.update else None):
        return profile
    if obstacles := _obstacles(old, profile, job):
        raise UsageError(
            f"--update cannot keep the records in {job.output.url}: {'; '.join(obstacles)}. "
            "It needs the options that they were built with.",
            REPLACING,
        )
    if old.summary.get("excluded") and HISTORY not in old.files and not job.options.exclude:
        raise UsageError(
            f"{job.output.url} was built with --exclude {old.options.get('exclude')}, by a release that did not record "
            "the names. Give --exclude once more, with an empty file if those images should now be included."
        )
    keeps_bytes = old.options.get("encoding") == "original" and not (
        old.options.get("resize") or old.options.get("augment") or old.summary.get("lost_location")
    )
    has_same_names = old.inputs.get("names") == fingerprint(profile.seen.names_sum)
    unlabelled = frozenset(name for name in old.splits if not old.of_split(name).features.target)
    moves = moved_folders(job.inputs, Remembered.of(old))
    return replace(
        keeping_point_order(keeping_mask_classes(profile, old, job.options), old),
        targets=profile.targets.continuing(old.features),
        old=PreviousDataset(
            old.summary["written"], old.classes, old.container, unlabelled, keeps_bytes or has_same_names, moves
        ),
    )


def _obstacles(old: Manifest, profile: InputProfile, job: BuildJob) -> list[str]:
    changes = _option_changes(old, profile, job)
    if dict(old.options.get("split") or ()).keys() == dict(job.options.split or ()).keys():
        changes.pop("split", None)  # other shares are for the new images to fill
    if "invert" not in (old.options.get("white_is_zero"), job.options.white_is_zero):
        changes.pop("white_is_zero", None)  # keep stores what the default does
    found = [change for name, change in changes.items() if name not in _FREE_IN_AN_UPDATE]
    if not found and (group_column(old) or old.options.get("group_pattern")) and not profile.has_groups:
        found.append("it was built with --split-group or --group-pattern, and new images would not join their groups")
    if not found and (kind := profile.features(job.options, {}).label_type) != old.features.label_type:
        found.append(f"the label type changed from {old.features.label_type} to {kind}")
    before, now = (_targets_of(each) for each in (old.features, profile.features(job.options, {})))
    if not found and before != now:
        found.append(f"the targets changed from {before} to {now}")
    if not found and list(job.functions) != old.inputs.get("functions"):
        found.append(_function_change(job))
    return found


def _function_change(job: BuildJob) -> str:
    kinds = ["the --preprocess function"] if job.options.preprocess else []
    if not kinds or any(step.function for step in job.options.augment):
        kinds.append("an augmentation function")
    return f"{' or '.join(kinds)} has changed"


def _targets_of(features: Features) -> str:
    return ",".join(sorted(f"{name}:{each.kind}" for name, each in features.named_targets.items()))


def _is_whole(shard: ShardEntry, job: BuildJob) -> bool:
    job.renew_lease()
    if not (entry := job.output.stat(shard.file)) or entry.size != shard.bytes:
        return False
    with job.output.open(shard.file) as file:
        (hashed := HashingReader(file, job.output.path(shard.file))).read_to_end()
    return hashed.sha256() == shard.sha256


def _option_changes(old: Manifest, profile: InputProfile, job: BuildJob) -> dict[str, str]:
    if not old.inputs:
        return {"": "that one was not built from image files"}
    # An option that the dataset's release did not have yet counts as having been at its default.
    before = type(job.options)().recorded("record", "dataset") | old.options
    return {
        name: f"{flag(name)} changed from {spelled(name, before[name])[:80]} to {spelled(name, value)[:80]}"
        for name, value in recorded_options(job, profile).items()
        if value != before[name]
    }


def _input_changes(old: Manifest, profile: InputProfile, job: BuildJob) -> list[str]:
    with contextlib.suppress(UsageError):  # then the masks have changed, which shows below
        profile = keeping_mask_classes(profile, old, job.options)
    before, now = old.inputs, _fingerprints(profile, job)
    if now["images"] != before.get("images"):
        return [f"the input has changed from {count(before.get('images', 0), 'image')} to {now['images']:,}"]
    descriptions = {
        "names": "images were renamed or replaced by others",
        "contents": f"images were modified or copied anew, such as {profile.seen.newest[0][1]}",
        "labels": "the labels or the classes have changed",
        "functions": _function_change(job),
    }
    return [description for key, description in descriptions.items() if now[key] != before.get(key)][:1]

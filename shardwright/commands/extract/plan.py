"""What is to be extracted, and whether OUTPUT may take it."""

import functools
import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

from shardwright.commands.extract.options import ExtractOptions
from shardwright.commands.extract.safe_names import split_folder
from shardwright.commands.extract.yolo_plan import CLASSES, YoloPlan, plan_yolo
from shardwright.core import activity
from shardwright.core.errors import UsageError
from shardwright.core.filenames import STAGING, is_hidden_or_system
from shardwright.core.hashing import fingerprint
from shardwright.core.splits import is_fold, is_split_name, split_kind
from shardwright.core.text import some_of
from shardwright.dataset.groups import ShardIndex
from shardwright.dataset.inference import schema_of
from shardwright.dataset.manifest import Manifest, sources_name
from shardwright.dataset.records import Record
from shardwright.dataset.shards import SplitShards, open_split, open_splits, splits_named
from shardwright.features.objects import Objects
from shardwright.storage import Folder
from shardwright.storage.local import UNFINISHED
from shardwright.storage.result_file import ResultFile
from shardwright.writing.lease import LEASE, Lease

EXTRACTING = "Extracting"
_MARK = f"{STAGING}/extract.json"


@dataclass(frozen=True, kw_only=True)
class ExtractJob:
    path: Folder
    output: Folder
    options: ExtractOptions
    lease: Lease | None = None
    result_file: ResultFile = ResultFile()

    def renew_lease(self) -> None:
        if self.lease:
            self.lease.renew()


class ExtractTask(NamedTuple):
    split: str
    shard: int
    limit: int | None


@dataclass(frozen=True)
class ExtractPlan:
    splits: dict[str, tuple[SplitShards, Manifest]]
    tasks: list[ExtractTask]
    writes_images: bool = True
    yolo: YoloPlan | None = None

    @functools.cached_property
    def manifest(self) -> Manifest:
        """Of a split with labels, if there is one."""
        return max((manifest for _, manifest in self.splits.values()), key=lambda each: len(each.features.fields))

    @property
    def labelled_splits(self) -> list[str]:
        return [name for name, (_, manifest) in self.splits.items() if manifest.features.target]

    @property
    def is_tabled(self) -> bool:
        """Whether a build takes its labels and splits from metadata.csv."""
        features = self.manifest.features
        has_columns = features.columns and not self.manifest.is_opaque
        return not features.has_spatial_target and bool(features.target or features.group_key or has_columns)

    @property
    def writes_coco(self) -> bool:
        return not self.yolo and any(Objects.kind in each.features for _, each in self.splits.values())

    @functools.cached_property
    def folders(self) -> dict[str, str]:
        """By split. Ultralytics finds folders of classes only under some names."""
        if self.manifest.features.has_spatial_target:
            return {split: split_folder(split) for split in self.splits}
        folders = {split: split for split in self.splits}
        if self.yolo and self.yolo.target == CLASSES:
            for split in self.splits:
                if split not in ("val", "valid") and split_kind(split) not in folders.values():
                    folders[split] = split_kind(split)
        return folders

    @property
    def needs_split_folders(self) -> bool:
        """Whether a build has to be told which folders are splits."""
        return not all(map(is_split_name, self.splits)) or len(set(map(split_kind, self.splits))) < len(self.splits)

    def records(self, task: int) -> Iterator[Record]:
        split, at, limit = self.tasks[task]
        shards, manifest = self.splits[split]
        for number, record in enumerate(islice(shards.records(at), limit)):
            activity.working_on(shards.path(at))
            try:
                parsed = Record.parse(record, manifest)
            except ValueError as error:
                raise self.faulty(task, number, error) from None
            yield parsed

    def index(self, task: int) -> ShardIndex | None:
        """None for third-party records."""
        split, at, _ = self.tasks[task]
        shards, manifest = self.splits[split]
        if manifest.is_opaque or not (entry := shards.shards[at].entry):
            return None
        return ShardIndex(manifest, split, entry.file, shards.folder.read_if_present(sources_name(entry.file)))

    def faulty(self, task: int, number: int, error: ValueError) -> Exception:
        split, at, _ = self.tasks[task]
        return self.splits[split][0].damaged(at, f"record {number}: {error}")


def list_records(job: ExtractJob) -> ExtractPlan:
    options, url = job.options, job.path.url
    splits, tasks = _with_tasks(_chosen_splits(job), options.limit)
    if not splits or not all(manifest.features.image for _, manifest in splits.values()):
        raise UsageError(
            f"No feature of {url} is known to be an image, so there is nothing to extract. "
            "shardwright inspect shows the features, and shardwright.read gives their values."
        )
    listing = ExtractPlan(splits, tasks, writes_images=not options.no_images)
    if options.format == "coco" and not listing.writes_coco:
        raise UsageError(f"COCO's JSON is for objects, and the records of {url} have none. Leave out --format coco.")
    if options.format == "yolo":
        listing = replace(listing, yolo=plan_yolo(splits, listing.manifest.features, options.targets, url))
    shards = [shards.shards for shards, _ in splits.values()]
    _claim(job, fingerprint(url, tasks, shards, listing.writes_images, listing.yolo and listing.yolo.target))
    activity.report(activity.Started(EXTRACTING, len(tasks)))
    return listing


def _chosen_splits(job: ExtractJob) -> dict[str, SplitShards]:
    found, fold = open_splits(job.path), job.options.fold
    if fold is not None:
        joined = {name: open_split(job.path, name, fold) for name in ("train", "validation")}
        others = (name for name in found if not is_fold(name) and split_kind(name) not in joined)
        found = joined | {name: found[name] for name in others}
    if wanted := job.options.split:
        return {name: found[name] for name in splits_named(wanted, None, list(found), job.path.url)}
    return found


def _with_tasks(
    found: dict[str, SplitShards], left: int | None
) -> tuple[dict[str, tuple[SplitShards, Manifest]], list[ExtractTask]]:
    """The splits that have records among the first `left`, and a task for each of their shards."""
    splits, tasks = {}, []
    for name, shards in found.items():
        shards.checked()
        if left == 0 or all(next(shards.records(at), None) is None for at in range(len(shards.shards))):
            continue
        splits[name] = shards, schema_of(shards).manifest
        for at, shard in enumerate(shards.shards):
            if left != 0:
                tasks.append(ExtractTask(name, at, left))
            if left:
                left -= (
                    min(left, shard.entry.records) if shard.entry else sum(1 for _ in islice(shards.records(at), left))
                )
    return splits, tasks


def _claim(job: ExtractJob, identity: str) -> None:
    """A stopped run of the same command may be done again. Nothing else is ever written over."""
    mark = json.dumps({"extract": identity}).encode()
    names = sorted(
        entry.name for entry in job.output.children() if entry.name == STAGING or not is_hidden_or_system(entry.name)
    )
    # A kill can come before the mark is whole.
    is_unused = names == [STAGING] and all(UNFINISHED in entry.name for entry in job.output.walk(STAGING))
    if names and not is_unused and job.output.read_if_present(_MARK) != mark:
        raise UsageError(
            f"{job.output.url} is not empty ({some_of(names, len(names), 3)}). Choose a new or empty folder as OUTPUT."
        )
    if job.lease and job.lease.is_taken_by_a_worker:
        job.lease.acquire()
    job.renew_lease()
    lease = job.output.stat(LEASE)
    job.output.drop_unfinished("", lease.stamp if lease else None)
    job.output.write(_MARK, mark)

"""What is to be extracted, and whether OUTPUT may take it."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from shardwright.commands.extract.options import ExtractOptions
from shardwright.core import activity
from shardwright.core.errors import UsageError
from shardwright.core.filenames import STAGING, is_hidden_or_system
from shardwright.core.hashing import fingerprint
from shardwright.core.splits import is_split_name, split_kind
from shardwright.core.text import some_of
from shardwright.dataset.groups import ShardIndex
from shardwright.dataset.inference import schema_of
from shardwright.dataset.manifest import Manifest, sources_name
from shardwright.dataset.records import Record
from shardwright.dataset.shards import SplitShards, open_splits, splits_named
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

    @property
    def manifest(self) -> Manifest:
        """Of a split with labels, if there is one."""
        return max((manifest for _, manifest in self.splits.values()), key=lambda each: len(each.features.fields))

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
    found = open_splits(job.path)
    if wanted := job.options.split:
        found = {name: found[name] for name in splits_named(wanted, None, list(found), job.path.url)}
    splits, tasks, left = {}, [], job.options.limit
    for name, shards in found.items():
        shards.checked()
        if left != 0 and any(next(shards.records(at), None) is not None for at in range(len(shards.shards))):
            splits[name] = shards, schema_of(shards).manifest
            for at, shard in enumerate(shards.shards):
                if left != 0:
                    tasks.append(ExtractTask(name, at, left))
                if left:
                    left -= (
                        min(left, shard.entry.records)
                        if shard.entry
                        else sum(1 for _ in islice(shards.records(at), left))
                    )
    if not splits or not all(manifest.features.image for _, manifest in splits.values()):
        raise UsageError(
            f"No feature of {job.path.url} is known to be an image, so there is nothing to extract. "
            "shardwright inspect shows the features, and shardwright.read gives their values."
        )
    _claim(job, fingerprint(job.path.url, tasks, [shards.shards for shards, _ in splits.values()]))
    activity.report(activity.Started(EXTRACTING, len(tasks)))
    return ExtractPlan(splits, tasks)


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

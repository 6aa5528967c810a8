"""Writes the images of TFRecord files. Only names cross the shuffles, to keep them apart."""

from collections.abc import Iterator
from typing import cast

from apache_beam.pvalue import PCollection

from shardwright.commands.extract.images import ExtractCounts, proposed_names, write_images
from shardwright.commands.extract.naming import ProposedName, proposed_name_bucket, renamed
from shardwright.commands.extract.plan import ExtractJob, ExtractPlan
from shardwright.core.batch import Batch, batches
from shardwright.transforms.base import Transform, call, call_flat, one
from shardwright.transforms.shuffles import Group, Regroup, Spread, sum_of, values_of

_BUCKETS = 64  # and one more for each shard
_NO_RECORD = -1


class ExtractImages(Transform):
    """The one listing in; the sum of what was written out."""

    def __init__(self, job: ExtractJob) -> None:
        super().__init__()
        self._job = job

    def expand(self, listing: PCollection[ExtractPlan]) -> PCollection[ExtractCounts]:
        names = listing | call_flat(_tasks) | Spread() | call_flat(_propose_names, one(listing))
        renamings = names | "By name" >> Regroup(_bucket, one(listing)) | call_flat(_keep_apart)
        written = renamings | "By shard" >> Regroup(_task) | call(_write_images, one(listing), self._job)
        return cast(PCollection[ExtractCounts], written | sum_of(ExtractCounts))


def _tasks(listing: ExtractPlan) -> Iterator[int]:
    return iter(range(len(listing.tasks)))


def _propose_names(task: int, listing: ExtractPlan) -> Iterator[Batch[ProposedName]]:
    yield Batch([ProposedName(task, _NO_RECORD, "")])  # so that a shard is written even if none of its names changes
    yield from batches(proposed_names(task, listing))


def _bucket(named: ProposedName, listing: ExtractPlan) -> int:
    return proposed_name_bucket(named, _BUCKETS + len(listing.tasks))


def _keep_apart(group: Group) -> Iterator[Batch[ProposedName]]:
    names: list[ProposedName] = list(values_of(group))
    return batches([*(named for named in names if not named.name), *renamed(named for named in names if named.name)])


def _task(named: ProposedName) -> int:
    return named.task


def _write_images(group: Group, listing: ExtractPlan, job: ExtractJob) -> ExtractCounts:
    return write_images(group[0], values_of(group), listing, job)

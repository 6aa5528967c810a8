"""Decides whether a build has anything to do, given the dataset that is in OUTPUT."""

import functools
from collections.abc import Iterator
from typing import cast

from apache_beam.pvalue import PCollection

from shardwright.core.filenames import MANIFEST
from shardwright.discovery.job import BuildJob
from shardwright.discovery.listing_counts import ListingCounts
from shardwright.discovery.profile import InputProfile, make_profile
from shardwright.transforms.base import call, call_flat, one
from shardwright.transforms.find import AssignLabels
from shardwright.transforms.shuffles import Spread, sum_of
from shardwright.updating.rerun import BrokenShards, check_shard, shards_to_check, with_work
from shardwright.writing.commit import JOURNAL


class LabelUnlessBuilt(AssignLabels):
    """Nothing comes out if OUTPUT holds this very dataset, and all its shards pass their checksums."""

    def __init__(self, job: BuildJob, start: PCollection[bytes], buckets: int) -> None:
        super().__init__(job.inputs, functools.partial(with_work, job=job), start, buckets)
        self._job = job

    def profiled(self, seen: PCollection[ListingCounts]) -> PCollection[InputProfile]:
        job = self._job
        if not _may_be_built(job):
            return super().profiled(seen)
        profile = seen | call(make_profile, job.inputs)
        shards = profile | call_flat(shards_to_check, job) | "Spread the old shards" >> Spread()
        checked = shards | call(check_shard, job) | sum_of(BrokenShards)
        return cast(PCollection[InputProfile], profile | call_flat(_unless_built, job, one(checked)))


def _may_be_built(job: BuildJob) -> bool:
    """The process that launches a job does not look into a store."""
    if job.options.overwrite:
        return False
    return job.output.is_remote or any(map(job.output.stat, (MANIFEST, JOURNAL)))


def _unless_built(profile: InputProfile, job: BuildJob, checked: BrokenShards | None) -> Iterator[InputProfile]:
    if left := with_work(profile, job, checked):
        yield left

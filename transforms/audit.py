"""Looks at every picture of a dataset, and finds the copies among them."""

from collections.abc import Iterator
from typing import Any, cast

import apache_beam as beam
from apache_beam.pvalue import PCollection

from shardwright.audits.pictures.observed import Observed
from shardwright.audits.pictures.pairs import Searching, bucket_of, compare_pairs, fetch_signatures, find_candidates
from shardwright.audits.pictures.plan import AuditPlan, Task, plan_audit
from shardwright.audits.pictures.scan import scan
from shardwright.model.batch import Batch, batches
from shardwright.storage import Folder
from shardwright.transforms.base import Transform, call, call_flat, one
from shardwright.transforms.shuffles import Count, Regroup, Spread, on_values


class PlanAudit(Transform):
    """One element in; the tasks and the one plan out."""

    def __init__(self, path: Folder, workers: int) -> None:
        super().__init__()
        self._path, self._workers = path, workers

    def expand(self, start: PCollection[bytes]) -> tuple[PCollection[Task], PCollection[AuditPlan]]:
        listing = call_flat(_list, self._path, self._workers).with_output_types(Task, plan=AuditPlan)
        listed = start | listing.with_outputs("plan", main="tasks")
        # BundleBasedDirectRunner gets a side input wrong that comes straight from a step with several outputs.
        return listed.tasks, listed.plan | call(_the_plan)


class AuditPictures(Transform):
    """Tasks in; all that was observed out. Signatures and references cross its shuffles, and no pictures."""

    def __init__(self, plan: PCollection[AuditPlan]) -> None:
        super().__init__()
        self._plan = plan

    def expand(self, tasks: PCollection[Task]) -> PCollection[Observed]:
        plan = one(self._plan)
        observed = (
            tasks
            | Spread()
            | call_flat(_scan, plan)
            | "By hash" >> Regroup(bucket_of, plan)
            | on_values(find_candidates)
            | "By record" >> Regroup(bucket_of, plan)
            | on_values(fetch_signatures, plan)
            | "By pair" >> Regroup(bucket_of, plan)
            | Count(Observed, compare_pairs)
        )
        return cast(PCollection[Observed], observed)


def _list(_: bytes, path: Folder, workers: int) -> Iterator[Any]:
    plan, tasks = plan_audit(path, workers)
    yield beam.pvalue.TaggedOutput("plan", plan)
    yield from tasks


def _the_plan(plan: AuditPlan) -> AuditPlan:
    return plan


def _scan(task: Task, plan: AuditPlan) -> Iterator[Batch[Searching]]:
    return batches(scan(task, plan))

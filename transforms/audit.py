"""Looks at every picture of a dataset, and finds the copies among them."""

import functools
from collections.abc import Iterator
from typing import Any, cast

import apache_beam as beam
from apache_beam.pvalue import PCollection

from shardwright.commands.audit.findings import Findings, audit_result
from shardwright.commands.audit.observations import Observations
from shardwright.commands.audit.output import check_audit_output, render_audit, write_output
from shardwright.commands.audit.plan import AuditPlan, AuditTask, plan_audit, thumbnails_of
from shardwright.commands.audit.scan import scan_images
from shardwright.commands.audit.search import Searching, bucket_of, compare_pairs, fetch_signatures, find_similar_pairs
from shardwright.core.batch import Batch, batches
from shardwright.storage import Folder
from shardwright.storage.result_file import ResultFile
from shardwright.transforms.base import Transform, call, call_flat, one
from shardwright.transforms.shuffles import Count, Regroup, Spread, on_values


class PlanAudit(Transform):
    """One element in; the tasks and the one plan out."""

    def __init__(self, path: Folder, workers: int) -> None:
        super().__init__()
        self._path, self._workers = path, workers

    def expand(self, start: PCollection[bytes]) -> tuple[PCollection[AuditTask], PCollection[AuditPlan]]:
        listing = call_flat(_list, self._path, self._workers).with_output_types(AuditTask, plan=AuditPlan)
        listed = start | listing.with_outputs("plan", main="tasks")
        # BundleBasedDirectRunner gets a side input wrong that comes straight from a step with several outputs.
        return listed.tasks, listed.plan | call(_the_plan)


class AuditPictures(Transform):
    """Tasks in; all that was observed out. Signatures and references cross its shuffles, and no pictures."""

    def __init__(self, plan: PCollection[AuditPlan]) -> None:
        super().__init__()
        self._plan = plan

    def expand(self, tasks: PCollection[AuditTask]) -> PCollection[Observations]:
        plan = one(self._plan)
        observed = (
            tasks
            | Spread()
            | call_flat(_scan, plan)
            | "By hash" >> Regroup(bucket_of, plan)
            | on_values(find_similar_pairs)
            | "By record" >> Regroup(bucket_of, plan)
            | on_values(fetch_signatures, plan)
            | "By pair" >> Regroup(bucket_of, plan)
            | Count(Observations, compare_pairs)
        )
        return cast(PCollection[Observations], observed)


def _list(_: bytes, path: Folder, workers: int) -> Iterator[Any]:
    plan, tasks = plan_audit(path, workers)
    yield beam.pvalue.TaggedOutput("plan", plan)
    yield from tasks


def _the_plan(plan: AuditPlan) -> AuditPlan:
    return plan


def _scan(task: AuditTask, plan: AuditPlan) -> Iterator[Batch[Searching]]:
    return batches(scan_images(task, plan))


def audit_graph(pipeline: beam.Pipeline, path: Folder, output: Folder, workers: int, result_file: ResultFile) -> None:
    tasks, plan = pipeline | beam.Impulse() | call(_check_the_output, output) | PlanAudit(path, workers)
    tasks | AuditPictures(plan) | call(_publish, one(plan), path, output, result_file)


def _check_the_output(impulse: bytes, output: Folder) -> bytes:
    check_audit_output(output)
    return impulse


def _publish(observed: Observations, plan: AuditPlan, path: Folder, output: Folder, result_file: ResultFile) -> str:
    findings = Findings.of(observed)
    result = audit_result(findings, observed, plan, path.url, output.url)
    page = render_audit(path.parent()[1], result, findings, functools.partial(thumbnails_of, plan=plan))
    write_output(output, result, page)
    result_file.deliver(result)
    return result.status

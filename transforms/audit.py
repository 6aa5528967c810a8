"""Looks at every picture of a dataset, finds the copies among them, and checks their annotations."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, cast

import apache_beam as beam
from apache_beam.pvalue import PCollection

from shardwright.commands.audit.box_sizes import BoxCounts, count_boxes, find_object_issues, usual_boxes
from shardwright.commands.audit.findings import Findings, audit_result
from shardwright.commands.audit.model.loading import Model
from shardwright.commands.audit.observations import Observations, Subject, add_up
from shardwright.commands.audit.output import check_audit_output, write_output
from shardwright.commands.audit.page import pictures_of, render_audit
from shardwright.commands.audit.plan import AuditPlan, AuditTask, plan_audit
from shardwright.commands.audit.scan import scan_images
from shardwright.commands.audit.search import Searching, bucket_of, compare_pairs, fetch_signatures, find_similar_pairs
from shardwright.commands.audit.subjects import bucket_of_image, one_of_each_image
from shardwright.core.batch import Batch, batches
from shardwright.storage import Folder
from shardwright.storage.result_file import ResultFile
from shardwright.transforms.base import Transform, call, call_flat, one
from shardwright.transforms.shuffles import Count, Merge, Regroup, Spread, on_values

Observed = PCollection[Batch[Observations]]


@dataclass(frozen=True)
class AuditJob:
    path: Folder
    output: Folder
    model: Model | None
    workers: int
    result_file: ResultFile


def audit_graph(
    pipeline: beam.Pipeline,
    path: Folder,
    output: Folder,
    workers: int,
    result_file: ResultFile,
    model: Model | None = None,
) -> None:
    """References, signatures and embeddings cross its shuffles, and no pictures."""
    job = AuditJob(path, output, model, workers, result_file)
    tasks, plan = pipeline | beam.Impulse() | PlanAudit(job)
    signatures, subjects = tasks | ScanPictures(plan)
    observed = signatures | FindCopies(plan) | "With the objects" >> Merge(subjects | CheckObjects())
    if job.model:
        from shardwright.transforms.audit_model import AuditWithModel  # Beam's RunInference is slow to import

        observed = subjects | AuditWithModel(job.model, job.output, plan, observed)
    observed | Count(Observations, add_up) | call(_publish, one(plan), job)


class PlanAudit(Transform):
    """One element in; the tasks and the one plan out."""

    def __init__(self, job: AuditJob) -> None:
        super().__init__()
        self._job = job

    def expand(self, start: PCollection[bytes]) -> tuple[PCollection[AuditTask], PCollection[AuditPlan]]:
        listing = call_flat(_list, self._job).with_output_types(AuditTask, plan=AuditPlan)
        listed = start | listing.with_outputs("plan", main="tasks")
        # BundleBasedDirectRunner gets a side input wrong that comes straight from a step with several outputs.
        return listed.tasks, listed.plan | call(_the_plan)


class ScanPictures(Transform):
    """Tasks in; the signatures of all records, and a subject for each image, out."""

    def __init__(self, plan: PCollection[AuditPlan]) -> None:
        super().__init__()
        self._plan = plan

    def expand(
        self, tasks: PCollection[AuditTask]
    ) -> tuple[PCollection[Batch[Searching]], PCollection[Batch[Subject]]]:
        plan = one(self._plan)
        scanning = call_flat(_scan, plan).with_output_types(Batch, subjects=Batch)
        scanned = tasks | Spread() | scanning.with_outputs("subjects", main="signatures")
        return scanned.signatures, scanned.subjects | Regroup(bucket_of_image, plan) | on_values(one_of_each_image)


class FindCopies(Transform):
    """Signatures in; the matches out, with all that the scan observed."""

    def __init__(self, plan: PCollection[AuditPlan]) -> None:
        super().__init__()
        self._plan = plan

    def expand(self, signatures: PCollection[Batch[Searching]]) -> Observed:
        plan = one(self._plan)
        observed = (
            signatures
            | "By hash" >> Regroup(bucket_of, plan)
            | on_values(find_similar_pairs)
            | "By record" >> Regroup(bucket_of, plan)
            | on_values(fetch_signatures, plan)
            | "By pair" >> Regroup(bucket_of, plan)
            | on_values(compare_pairs)
        )
        return cast(Observed, observed)


class CheckObjects(Transform):
    """Subjects in; what is suspect in their boxes and masks out."""

    def expand(self, subjects: PCollection[Batch[Subject]]) -> Observed:
        usual = subjects | Count(BoxCounts, count_boxes) | call(usual_boxes)
        return cast(Observed, subjects | on_values(find_object_issues, one(usual)))


def _list(_: bytes, job: AuditJob) -> Iterator[Any]:
    check_audit_output(job.output, bool(job.model))
    plan, tasks = plan_audit(job.path, job.workers, bool(job.model))
    yield beam.pvalue.TaggedOutput("plan", plan)
    yield from tasks


def _the_plan(plan: AuditPlan) -> AuditPlan:
    return plan


def _scan(task: AuditTask, plan: AuditPlan) -> Iterator[Any]:
    for signatures, subjects in scan_images(task, plan):
        yield from batches(signatures)
        for batch in batches(subjects):
            yield beam.pvalue.TaggedOutput("subjects", batch)


def _publish(observed: Observations, plan: AuditPlan, job: AuditJob) -> str:
    findings = Findings.of(observed, plan.is_annotated)
    result = audit_result(findings, observed, plan, job.path.url, job.output.url, job.model.name if job.model else "")
    page = render_audit(job.path.parent()[1], result, findings, functools.partial(pictures_of, plan=plan))
    write_output(job.output, result, page)
    job.result_file.deliver(result)
    return result.status

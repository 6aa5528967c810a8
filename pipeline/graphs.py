"""The Beam graphs, each in the order that its data flows."""

import functools
from typing import Any

import apache_beam as beam

from shardwright.model import activity
from shardwright.model.counts import ConversionCounts, Duplicates, FinishedPart, Losses
from shardwright.model.errors import DamageError
from shardwright.model.rejects import rejected_rows
from shardwright.model.results import BuildResult, VerifyResult
from shardwright.model.schema import Schema
from shardwright.report.verdict import verdict_lines
from shardwright.stages.convert import CONVERTING
from shardwright.stages.estimate import PlanCounts, estimate
from shardwright.stages.finish import describe_images
from shardwright.stages.job import BuildJob
from shardwright.stages.losses import check_losses, check_own_features, check_own_records, count_losses
from shardwright.stages.plan import Plan
from shardwright.stages.rejects import check_rejects
from shardwright.stages.rerun import for_update, with_work
from shardwright.storage import Folder
from shardwright.storage.mailbox import Mailbox
from shardwright.transforms.base import call, one
from shardwright.transforms.convert import ConvertImages, RecordChain
from shardwright.transforms.find import AssignLabels, FindFiles
from shardwright.transforms.shuffles import Count
from shardwright.transforms.sink import WriteShards
from shardwright.transforms.split import AssignSplits
from shardwright.transforms.verify import VerifyFiles
from shardwright.writing.claim import claim_output, start_staging
from shardwright.writing.job import Job
from shardwright.writing.publish import Description, describe_rows
from shardwright.writing.rows import read_staged_rows
from shardwright.writing.shards import FinishedShards


def build_graph(pipeline: beam.Pipeline, job: BuildJob, match_buckets: int) -> None:
    find = FindFiles(job.inputs, match_buckets)
    start = pipeline | beam.Impulse() | call(_claim_the_output, job)
    images, plan = start | find | AssignLabels(job.inputs, functools.partial(with_work, job=job), start, match_buckets)
    images, plan = images | AssignSplits(job.inputs, plan)
    plan = _checked(plan, images, job) | call(_start, job)
    may_have_objects = find.has_rows or job.inputs.source.has_own_labels
    converted, duplicates = images | ConvertImages(job, plan, may_have_objects)
    parts = converted | call(_check_the_records, job, one(plan))
    parts | WriteShards.of_staged_parts(job, _describe, one(plan), one(converted), one(duplicates))


def plan_graph(pipeline: beam.Pipeline, job: BuildJob, match_buckets: int, workers: int) -> None:
    start = pipeline | beam.Impulse()
    found = start | FindFiles(job.inputs, match_buckets)
    images, plan = found | AssignLabels(job.inputs, functools.partial(for_update, job=job), start, match_buckets)
    images, plan = images | AssignSplits(job.inputs, plan)
    images | Count(PlanCounts, PlanCounts.of) | call(_estimate, job, one(_checked(plan, images, job)), workers)


def rows_graph(pipeline: beam.Pipeline, job: Job, schema: Schema) -> None:
    pipeline | beam.Impulse() | call(_list_the_parts, job) | WriteShards.of_staged_parts(job, describe_rows, schema)


def verify_graph(pipeline: beam.Pipeline, path: Folder, quick: bool, mailbox: Mailbox | None) -> None:
    pipeline | beam.Impulse() | VerifyFiles(path, quick) | call(_deliver, quick, mailbox)


def _claim_the_output(impulse: bytes, job: Job) -> bytes:
    claim_output(job)
    return impulse


def _start(plan: Plan, job: Job) -> Plan:
    start_staging(job)
    activity.report(activity.Started(CONVERTING, plan.candidates - rejected_rows(plan.counts.reject_reasons)))
    return plan


def _checked(plan: Any, images: Any, job: BuildJob) -> Any:
    losses = one(images | Count(Losses, count_losses)) if job.options.update else None
    return plan | call(_check_the_plan, losses, job)


def _check_the_plan(plan: Plan, losses: Losses | None, job: BuildJob) -> Plan:
    check_own_features(plan, job)
    if plan.survey.old and losses:
        check_losses(losses, plan.survey.old, job)
    return plan


def _check_the_records(converted: ConversionCounts, job: BuildJob, plan: Plan) -> list[FinishedPart]:
    """An image that is rejected as it is converted is lost too."""
    check_own_records(converted, job)
    check_rejects(converted, job)
    if plan.survey.old:
        check_losses(converted.losses, plan.survey.old, job)
    return converted.parts


def _describe(
    written: FinishedShards, job: BuildJob, plan: Plan, converted: ConversionCounts, duplicates: Duplicates
) -> Description:
    return describe_images(written, job, plan, converted, duplicates, RecordChain(job, plan))


def _estimate(planned: PlanCounts, job: BuildJob, plan: Plan, workers: int) -> BuildResult:
    job.mailbox.deliver(result := estimate(planned, plan, job, RecordChain(job, plan), workers))
    return result


def _list_the_parts(_: bytes, job: Job) -> list[FinishedPart]:
    job.renew_lease()
    return read_staged_rows(job.staging)


def _deliver(result: VerifyResult, quick: bool, mailbox: Mailbox | None) -> VerifyResult:
    """Without a mailbox nobody waits for the result, so damage fails the job."""
    if mailbox:
        mailbox.deliver(result)
    elif not result.ok:
        raise DamageError(" | ".join(verdict_lines(result, quick)[-50:]))
    return result

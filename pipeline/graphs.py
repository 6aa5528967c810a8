"""The Beam graphs, each in the order that its data flows."""

import functools
from collections.abc import Iterator
from typing import Any

import apache_beam as beam

from shardwright.audits.verification import Checked, Expectations, add_up, check_file, prepare
from shardwright.model import activity
from shardwright.model.counts import ConversionCounts, Duplicates
from shardwright.model.errors import DamageError
from shardwright.model.schema import Schema
from shardwright.report.verdict import verdict_lines
from shardwright.stages.convert import CONVERTING
from shardwright.stages.estimate import PlanCounts, estimate
from shardwright.stages.finish import publish_images
from shardwright.stages.job import BuildJob
from shardwright.stages.plan import Plan
from shardwright.stages.rejects import check_rejects
from shardwright.stages.rerun import has_work
from shardwright.storage import Folder
from shardwright.storage.mailbox import Mailbox
from shardwright.transforms.images import RecordChain
from shardwright.transforms.planning import AssignLabels, AssignSplits, FindFiles
from shardwright.transforms.shuffles import AddUp, CountItems, Spread, one
from shardwright.transforms.writing import StageParts, WriteShards
from shardwright.writing.claim import claim_output, start_staging
from shardwright.writing.job import Job
from shardwright.writing.publish import publish_rows
from shardwright.writing.rows import read_staged_rows
from shardwright.writing.shards import FinishedShards


def build_graph(pipeline: beam.Pipeline, job: BuildJob, match_buckets: int) -> None:
    start = pipeline | beam.Impulse() | "Claim the output" >> beam.Map(_claim, job)
    files = start | FindFiles(job.inputs, match_buckets)
    images, plan = files | AssignLabels(job.inputs, functools.partial(has_work, job=job))
    plan = plan | "Start" >> beam.Map(_start, job)
    staged, duplicates = images | AssignSplits(job.options, plan) | StageParts(job, plan)
    written = staged | "Check the rejects" >> beam.Map(_checked_parts, job) | WriteShards(job)
    written | "Publish" >> beam.Map(_publish, job, one(plan), one(staged), one(duplicates))


def plan_graph(pipeline: beam.Pipeline, job: BuildJob, match_buckets: int, workers: int) -> None:
    images, plan = pipeline | beam.Impulse() | FindFiles(job.inputs, match_buckets) | AssignLabels(job.inputs)
    preview = images | AssignSplits(job.options, plan) | CountItems(PlanCounts)
    preview | "Estimate" >> beam.Map(_estimate, job, one(plan), workers)


def rows_graph(pipeline: beam.Pipeline, job: Job, schema: Schema) -> None:
    parts = pipeline | beam.Impulse() | "List the parts" >> beam.Map(_staged_rows, job)
    parts | WriteShards(job) | "Publish" >> beam.Map(publish_rows, job, schema)


def verify_graph(pipeline: beam.Pipeline, path: Folder, quick: bool, mailbox: Mailbox | None) -> None:
    """Without a mailbox nobody waits for the result, so damage fails the job."""
    listed = pipeline | beam.Impulse() | "List" >> beam.FlatMap(_list_checks, path).with_outputs("rules", main="tasks")
    checked = listed.tasks | Spread() | "Check" >> beam.Map(_check, one(listed.rules), quick) | AddUp(Checked)
    checked | "Conclude" >> beam.Map(_conclude, one(listed.rules), path, quick, mailbox)


def _claim(impulse: bytes, job: Job) -> bytes:
    claim_output(job)
    return impulse


def _start(plan: Plan, job: Job) -> Plan:
    start_staging(job)
    activity.report(activity.Started(CONVERTING, plan.candidates))
    return plan


def _checked_parts(staged: ConversionCounts, job: BuildJob) -> Any:
    check_rejects(staged, job)
    return staged.parts


def _publish(
    written: FinishedShards, job: BuildJob, plan: Plan, staged: ConversionCounts, duplicates: Duplicates
) -> None:
    publish_images(written, job, plan, staged, duplicates, RecordChain(job.options, plan.schema))


def _estimate(preview: PlanCounts, job: BuildJob, plan: Plan, workers: int) -> None:
    job.mailbox.deliver(estimate(preview, plan, job, RecordChain(job.options, plan.schema), workers))


def _staged_rows(_: bytes, job: Job) -> Any:
    job.renew_lease()
    return read_staged_rows(job.staging)


def _list_checks(_: bytes, path: Folder) -> Iterator[Any]:
    expected, tasks = prepare(path)
    yield beam.pvalue.TaggedOutput("rules", expected)
    yield from [None, *tasks]  # the first makes sure that even no files add up to a result


def _check(task: Any, expected: Expectations, quick: bool) -> Checked:
    return check_file(task, expected, quick) if task else Checked()


def _conclude(checked: Checked, expected: Expectations, path: Folder, quick: bool, mailbox: Mailbox | None) -> None:
    result = add_up(checked, expected, path)
    if mailbox:
        mailbox.deliver(result)
    elif not result.ok:
        raise DamageError(" | ".join(verdict_lines(result, quick)[-50:]))

"""The Beam graphs, each in the order that its data flows."""

import functools
from collections.abc import Iterator
from typing import Any

import apache_beam as beam

from shardwright import activity
from shardwright.checks.verification import Checked, Inspection, add_up, check_file, prepare, verdict_lines
from shardwright.dataset.begin import claim_output, has_work, start_staging
from shardwright.dataset.estimate import Preview, estimate
from shardwright.dataset.finish import publish_images, publish_rows
from shardwright.dataset.job import BuildJob, Job
from shardwright.dataset.rejects import check_rejects
from shardwright.dataset.stage_part import CONVERTING, Staged
from shardwright.dataset.stage_rows import read_staged_rows
from shardwright.dataset.stage_shard import Written
from shardwright.errors import DamageError
from shardwright.mailbox import Mailbox
from shardwright.planning.duplicates import Duplicates
from shardwright.planning.plan import Plan
from shardwright.records.schema import Schema
from shardwright.storage import Folder
from shardwright.transforms.images import RecordChain
from shardwright.transforms.planning import AssignLabels, AssignSplits, FindFiles
from shardwright.transforms.shuffles import AddUp, CountItems, Spread, one
from shardwright.transforms.writing import StageParts, WriteShards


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
    preview = images | AssignSplits(job.options, plan) | CountItems(Preview)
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


def _checked_parts(staged: Staged, job: BuildJob) -> Any:
    check_rejects(staged, job)
    return staged.parts


def _publish(written: Written, job: BuildJob, plan: Plan, staged: Staged, duplicates: Duplicates) -> None:
    publish_images(written, job, plan, staged, duplicates, RecordChain(job.options, plan.schema))


def _estimate(preview: Preview, job: BuildJob, plan: Plan, workers: int) -> None:
    job.mailbox.deliver(estimate(preview, plan, job, RecordChain(job.options, plan.schema), workers))


def _staged_rows(_: bytes, job: Job) -> Any:
    job.renew_lease()
    return read_staged_rows(job.staging)


def _list_checks(_: bytes, path: Folder) -> Iterator[Any]:
    inspection, tasks = prepare(path)
    yield beam.pvalue.TaggedOutput("rules", inspection)
    yield from [None, *tasks]  # the first makes sure that even no files add up to a result


def _check(task: Any, inspection: Inspection, quick: bool) -> Checked:
    return check_file(task, inspection, quick) if task else Checked()


def _conclude(checked: Checked, inspection: Inspection, path: Folder, quick: bool, mailbox: Mailbox | None) -> None:
    result = add_up(checked, inspection, path)
    if mailbox:
        mailbox.deliver(result)
    elif not result.ok:
        raise DamageError(" | ".join(verdict_lines(result, quick)[-50:]))

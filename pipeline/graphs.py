"""The Beam graphs, each in the order that its data flows."""

import functools
from operator import attrgetter
from typing import Any

import apache_beam as beam

from shardwright.commands.extract.finish import finish_extract
from shardwright.commands.extract.plan import ExtractJob, ExtractPlan, list_records
from shardwright.commands.reshard.describing import describe_resharded
from shardwright.commands.reshard.inputs import ReshardInputs, find_inputs
from shardwright.commands.reshard.ordering import OrderedParts
from shardwright.commands.reshard.references import ReshardJob
from shardwright.commands.verify.result import VerifyResult, verdict_lines
from shardwright.converting.pixel_types import with_pixel_types
from shardwright.converting.rejects import check_rejects
from shardwright.converting.tiles_and_pages import CONVERTING
from shardwright.core import activity
from shardwright.core.counts import ConversionCounts, FinishedPart, Losses
from shardwright.core.errors import DamageError
from shardwright.core.fields import Fields
from shardwright.core.rejects import rejected_rows
from shardwright.core.results import BuildResult
from shardwright.discovery.job import BuildJob
from shardwright.discovery.plan import Plan
from shardwright.features.schema import Features
from shardwright.report.estimate import PlanCounts, estimate
from shardwright.report.finish import describe_images
from shardwright.storage import Folder
from shardwright.storage.result_file import ResultFile
from shardwright.transforms.base import call, one
from shardwright.transforms.convert import ConvertImages
from shardwright.transforms.extract import ExtractImages
from shardwright.transforms.find import AssignLabels, FindFiles
from shardwright.transforms.reshard import OrderRecords, ScanRecords
from shardwright.transforms.shuffles import Count
from shardwright.transforms.sink import WriteShards
from shardwright.transforms.split import AssignSplits
from shardwright.transforms.verify import VerifyFiles
from shardwright.updating.guards import check_losses, check_own_features, check_own_records, count_losses
from shardwright.updating.rerun import for_update, with_work
from shardwright.writing.claim import claim_output, start_staging
from shardwright.writing.job import Job
from shardwright.writing.publish import describe_rows
from shardwright.writing.rows import read_staged_rows


def build_graph(pipeline: beam.Pipeline, job: BuildJob, match_buckets: int, workers: int) -> None:
    find = FindFiles(job.inputs, match_buckets)
    start = pipeline | beam.Impulse() | call(_claim_the_output, job)
    images, plan = start | find | AssignLabels(job.inputs, functools.partial(with_work, job=job), start, match_buckets)
    images, plan = images | AssignSplits(job.inputs, plan)
    plan = _checked(plan, images, job) | call(_start, job)
    may_have_objects = find.has_rows or job.inputs.source.has_own_labels
    converted, duplicates = images | ConvertImages(job, plan, may_have_objects, workers)
    parts = converted | call(_check_the_records, job, one(plan))
    context, features = (one(plan), one(converted), one(duplicates)), (attrgetter("features"), one(plan))
    parts | WriteShards.of_staged_parts(job, describe_images, *context, features=features)


def plan_graph(pipeline: beam.Pipeline, job: BuildJob, match_buckets: int, workers: int) -> None:
    start = pipeline | beam.Impulse()
    found = start | FindFiles(job.inputs, match_buckets)
    images, plan = found | AssignLabels(job.inputs, functools.partial(for_update, job=job), start, match_buckets)
    images, plan = images | AssignSplits(job.inputs, plan)
    (
        images
        | Count(PlanCounts, PlanCounts.of, job.options)
        | call(_estimate, job, one(_checked(plan, images, job)), workers)
    )


def rows_graph(pipeline: beam.Pipeline, job: Job, schema: Fields) -> None:
    sink = WriteShards.of_staged_parts(job, describe_rows, schema, features=(Features.of_columns, schema))
    pipeline | beam.Impulse() | call(_list_the_parts, job) | sink


def verify_graph(pipeline: beam.Pipeline, path: Folder, quick: bool, result_file: ResultFile | None) -> None:
    pipeline | beam.Impulse() | VerifyFiles(path, quick) | call(_deliver, result_file)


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
    if plan.profile.old and losses:
        check_losses(losses, plan.profile.old, job)
    return with_pixel_types(plan, job)


def _check_the_records(converted: ConversionCounts, job: BuildJob, plan: Plan) -> list[FinishedPart]:
    """An image that is rejected as it is converted is lost too."""
    check_own_records(converted, job)
    check_rejects(converted, job)
    if plan.profile.old:
        check_losses(converted.losses, plan.profile.old, job)
    return converted.parts


def _estimate(planned: PlanCounts, job: BuildJob, plan: Plan, workers: int) -> BuildResult:
    job.result_file.deliver(result := estimate(planned, plan, job, workers))
    return result


def _list_the_parts(_: bytes, job: Job) -> list[FinishedPart]:
    job.renew_lease()
    return read_staged_rows(job.staging)


def _deliver(result: VerifyResult, result_file: ResultFile | None) -> VerifyResult:
    """Without a result file nobody waits for the result, so damage fails the job."""
    if result_file:
        result_file.deliver(result)
    elif not result.ok:
        raise DamageError(" | ".join(verdict_lines(result)[-50:]))
    return result


def reshard_graph(pipeline: beam.Pipeline, job: ReshardJob) -> None:
    inputs = pipeline | beam.Impulse() | call(_find_the_inputs, job)
    scanned = inputs | ScanRecords(job)
    ordered = scanned | OrderRecords(job, inputs)
    context, features = (one(inputs), one(scanned), one(ordered)), (attrgetter("manifest.features"), one(inputs))
    sink = WriteShards.of_staged_parts(job, describe_resharded, *context, features=features)
    ordered | call(_list_the_references) | sink


def extract_graph(pipeline: beam.Pipeline, job: ExtractJob) -> None:
    listing = pipeline | beam.Impulse() | call(_list_the_records, job)
    listing | ExtractImages(job) | "Write the label files" >> call(finish_extract, one(listing), job)


def _find_the_inputs(_: bytes, job: ReshardJob) -> ReshardInputs:
    return find_inputs(job)


def _list_the_references(ordered: OrderedParts) -> list[FinishedPart]:
    return ordered.parts


def _list_the_records(_: bytes, job: ExtractJob) -> ExtractPlan:
    return list_records(job)

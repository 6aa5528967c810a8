"""The Beam graphs, each in the order that its data flows. That of a build is in `transforms/build.py`."""

import functools
from operator import attrgetter

import apache_beam as beam

from shardwright.commands.extract.finish import finish_extract
from shardwright.commands.extract.plan import ExtractJob, ExtractPlan, list_records
from shardwright.commands.reshard.describing import describe_resharded
from shardwright.commands.reshard.inputs import ReshardInputs, find_inputs
from shardwright.commands.reshard.ordering import OrderedParts
from shardwright.commands.reshard.references import ReshardJob
from shardwright.commands.verify.result import VerifyResult, verdict_lines
from shardwright.core.counts import FinishedPart
from shardwright.core.errors import DamageError
from shardwright.core.fields import Fields
from shardwright.core.results import BuildResult
from shardwright.discovery.job import BuildJob
from shardwright.discovery.plan import Plan
from shardwright.features.schema import Features
from shardwright.report.estimate import PlanCounts, estimate
from shardwright.storage import Folder
from shardwright.storage.result_file import ResultFile
from shardwright.transforms.base import call, one
from shardwright.transforms.build import build_steps, checked_plan
from shardwright.transforms.extract import ExtractImages
from shardwright.transforms.find import AssignLabels, FindFiles
from shardwright.transforms.reshard import OrderRecords, ScanRecords
from shardwright.transforms.shuffles import Count
from shardwright.transforms.sink import WriteShards
from shardwright.transforms.split import AssignSplits
from shardwright.transforms.verify import VerifyFiles
from shardwright.updating.rerun import for_update
from shardwright.writing.job import Job
from shardwright.writing.publish import describe_rows
from shardwright.writing.rows import read_staged_rows


def build_graph(pipeline: beam.Pipeline, job: BuildJob, match_buckets: int, workers: int) -> None:
    build_steps(pipeline | beam.Impulse(), job, match_buckets, workers)


def plan_graph(pipeline: beam.Pipeline, job: BuildJob, match_buckets: int, workers: int) -> None:
    start = pipeline | beam.Impulse()
    found = start | FindFiles(job.inputs, match_buckets)
    images, plan = found | AssignLabels(job.inputs, functools.partial(for_update, job=job), start, match_buckets)
    images, plan = images | AssignSplits(job.inputs, plan)
    (
        images
        | Count(PlanCounts, PlanCounts.of, job.options)
        | call(_estimate, job, one(checked_plan(plan, images, job)), workers)
    )


def rows_graph(pipeline: beam.Pipeline, job: Job, schema: Fields) -> None:
    sink = WriteShards.of_staged_parts(job, describe_rows, schema, features=(Features.of_columns, schema))
    pipeline | beam.Impulse() | call(_list_the_parts, job) | sink


def verify_graph(pipeline: beam.Pipeline, path: Folder, quick: bool, result_file: ResultFile | None) -> None:
    pipeline | beam.Impulse() | VerifyFiles(path, quick) | call(_deliver, result_file)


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

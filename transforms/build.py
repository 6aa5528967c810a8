"""The graph of a build, in the order that its data flows, and the transform that offers it to other pipelines."""

import secrets
from operator import attrgetter
from typing import Any, cast

import apache_beam as beam
from apache_beam.pvalue import PBegin, PCollection

from shardwright.converting.fingerprints import function_fingerprints
from shardwright.converting.pixel_types import with_pixel_types
from shardwright.converting.rejects import check_rejects
from shardwright.converting.tiles_and_pages import CONVERTING
from shardwright.core import activity
from shardwright.core.counts import ConversionCounts, FinishedPart, Losses
from shardwright.core.errors import UsageError
from shardwright.core.rejects import rejected_rows
from shardwright.core.results import BuildResult
from shardwright.core.text import flag, printable
from shardwright.dataset.manifest import read_manifest, result_of
from shardwright.discovery.inputs import opened_inputs, without_frame
from shardwright.discovery.job import BuildJob
from shardwright.discovery.plan import Plan
from shardwright.features.schema import check_keys
from shardwright.report.finish import describe_images
from shardwright.storage import PathLike, folder_at
from shardwright.transforms.base import call, one, runs_here, s3_of, start_after
from shardwright.transforms.convert import ConvertImages
from shardwright.transforms.find import FindFiles
from shardwright.transforms.rerun import LabelUnlessBuilt
from shardwright.transforms.shuffles import Count
from shardwright.transforms.sink import DatasetSink, WriteShards
from shardwright.transforms.split import AssignSplits
from shardwright.updating.config import configured
from shardwright.updating.guards import check_losses, check_own_features, check_own_records, count_losses
from shardwright.writing.claim import claim_output, start_staging
from shardwright.writing.job import Job
from shardwright.writing.lease import Lease

CLUSTER_WORKERS = 16  # little work is divided among so many


def build_steps(start: PCollection[bytes], job: BuildJob, match_buckets: int, workers: int) -> PCollection[BuildResult]:
    """Nothing comes out if the dataset is up to date."""
    find = FindFiles(job.inputs, match_buckets)
    start = start | call(_claim_the_output, job)
    images, plan = start | find | LabelUnlessBuilt(job, start, match_buckets)
    images, plan = images | AssignSplits(job.inputs, plan)
    plan = checked_plan(plan, images, job) | call(_start_staging, job)
    may_have_objects = find.has_rows or job.inputs.source.has_own_labels
    converted, duplicates = images | ConvertImages(job, plan, may_have_objects, workers)
    parts = converted | call(_check_the_records, job, one(plan))
    context, features = (one(plan), one(converted), one(duplicates)), (attrgetter("features"), one(plan))
    sink = WriteShards.of_staged_parts(job, describe_images, *context, features=features)
    return cast(PCollection[BuildResult], parts | sink)


def _claim_the_output(impulse: bytes, job: Job) -> bytes:
    claim_output(job)
    return impulse


def _start_staging(plan: Plan, job: Job) -> Plan:
    start_staging(job)
    activity.report(activity.Started(CONVERTING, plan.candidates - rejected_rows(plan.counts.reject_reasons)))
    return plan


def checked_plan(plan: Any, images: Any, job: BuildJob) -> Any:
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


class BuildDataset(DatasetSink):
    """All of `build`, with its inputs and options, inside a pipeline of your own. Out comes the one BuildResult.

    Applied to a PCollection, such as the result of a step that writes the input, it waits for that.
    """

    def __init__(self, input: Any, output: PathLike, **options: Any) -> None:
        super().__init__(output)
        if odd := options.keys() & {"plan", "progress", "beam_args", "workers", "stall_timeout"}:
            raise UsageError(
                f"BuildDataset runs on its pipeline's runner, so {flag(min(odd))} is only for shardwright.build."
            )
        self._input, (self._flags, self._label_frame) = input, without_frame(options)

    def default_label(self) -> str:
        return f"BuildDataset({printable(self.output.rpartition('/')[2])})"

    def expand(self, before: PBegin | PCollection[Any]) -> PCollection[BuildResult]:
        self.refuse_second_sink(before.pipeline)
        job, start = self._job(before.pipeline), start_after(before)
        built = build_steps(start, job, 256 if runs_here(before.pipeline) else 4096, CLUSTER_WORKERS)
        return cast(PCollection[BuildResult], start | call(_give_the_result, one(built), job))

    def _job(self, pipeline: beam.Pipeline) -> BuildJob:
        s3 = s3_of(pipeline)
        options, config, _ = configured(self._flags, self._input, output := folder_at(self.output, s3), s3)
        check_keys(options)
        lease = Lease(output, secrets.token_hex(8), has_launcher=False)
        # As for a cluster, tables go into the output's spool: no temporary folder of ours would outlive this call.
        with opened_inputs(self._input, self._label_frame, output, options, s3, False, False) as inputs:
            functions = function_fingerprints(options)
            return BuildJob(
                output=output, options=options, inputs=inputs, config=config, functions=functions, lease=lease
            )


def _give_the_result(_: bytes, built: BuildResult | None, job: Job) -> BuildResult:
    return built or result_of(read_manifest(job.output), job.output.url, "up to date")

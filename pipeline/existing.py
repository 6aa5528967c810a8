"""The jobs that take existing records, `reshard` and `extract`: their Python functions and their graphs."""

import functools
import os
import reprlib
from collections.abc import Iterable, Sequence
from typing import Any

from shardwright.pipeline.jobs import build_result, claimed, switch  # isort: skip  # first, as it imports Beam quietly

import apache_beam as beam

from shardwright.model.counts import FinishedPart
from shardwright.model.errors import DamageError, UsageError
from shardwright.model.options.existing import ExtractOptions, ReshardOptions
from shardwright.model.output_names import STAGING
from shardwright.model.results import BuildResult, ExtractResult
from shardwright.pipeline.runners.launcher import Launcher
from shardwright.stages.extract.label_files import finish_extract
from shardwright.stages.extract.listing import ExtractJob, Listing, list_records
from shardwright.stages.reshard.describing import describe_resharded
from shardwright.stages.reshard.inputs import Inputs, find_inputs
from shardwright.stages.reshard.ordering import Ordered
from shardwright.stages.reshard.references import ReshardJob
from shardwright.storage import PathLike, folder_at
from shardwright.transforms.base import call, one
from shardwright.transforms.extract import ExtractImages
from shardwright.transforms.reshard import OrderRecords, ScanRecords
from shardwright.transforms.sink import WriteShards
from shardwright.writing.commit import JOURNAL


def reshard(
    inputs: PathLike | Iterable[PathLike],
    output: PathLike,
    *,
    progress: bool | None = None,
    beam_args: Sequence[str] = (),
    **options: Any,
) -> BuildResult:
    """Copies the records of datasets or of any TFRecord files, byte for byte, into even, verified shards.

    `options` are `shard_size`, `num_shards`, `compression`, `shuffle`, `split`, `seed`, `skip_damaged`, `overwrite`
    and `workers`.
    """
    parsed = ReshardOptions.of(options)
    launcher = Launcher(beam_args, parsed, switch("progress", progress))
    is_many = isinstance(inputs, Iterable) and not isinstance(inputs, str | bytes | os.PathLike)
    paths: Any = inputs if is_many else [inputs]
    if not (sources := tuple(folder_at(path, launcher.s3) for path in paths)):
        raise UsageError(f"There is no input in {reprlib.repr(inputs)}. Give a path, or a list of paths.")
    destination = folder_at(output, launcher.s3)
    launcher.check_reach([destination, *sources])
    with launcher, claimed(destination, launcher) as (lease, mailbox):
        job = ReshardJob(
            output=destination, options=parsed, lease=lease, mailbox=mailbox, inputs=sources, s3=launcher.s3
        )
        is_fresh = launcher.is_local and not job.staging.folder.is_folder()
        try:
            return build_result(launcher.run(functools.partial(reshard_graph, job=job), mailbox), launcher, destination)
        except (UsageError, DamageError):
            if is_fresh and not destination.stat(JOURNAL):  # the input was refused, so there is nothing to resume
                destination.delete_tree(STAGING)
            raise


def reshard_graph(pipeline: beam.Pipeline, job: ReshardJob) -> None:
    inputs = pipeline | beam.Impulse() | call(_find_the_inputs, job)
    scanned = inputs | ScanRecords(job)
    ordered = scanned | OrderRecords(job, inputs)
    sink = WriteShards.of_staged_parts(job, describe_resharded, one(inputs), one(scanned), one(ordered))
    ordered | call(_list_the_parts) | sink


def extract(
    path: PathLike, output: PathLike, *, progress: bool | None = None, beam_args: Sequence[str] = (), **options: Any
) -> ExtractResult:
    """Writes the images of a dataset, or of anyone's TFRecord files, as files, with metadata.csv, COCO JSON or masks.

    `options` are `split`, `limit` and `workers`. The result's `build_flags` build the same dataset from `output`.
    """
    parsed = ExtractOptions.of(options)
    launcher = Launcher(beam_args, parsed, switch("progress", progress))
    source, destination = folder_at(path, launcher.s3), folder_at(output, launcher.s3)
    launcher.check_reach([destination, source])
    with launcher, claimed(destination, launcher) as (lease, mailbox):
        job = ExtractJob(path=source, output=destination, options=parsed, lease=lease, mailbox=mailbox)
        found = launcher.run(functools.partial(extract_graph, job=job), mailbox)
    unrun: dict[str, Any] = {"status": launcher.status, "job_id": launcher.job_id}
    return ExtractResult(**found) if found else ExtractResult(path=source.url, output=destination.url, **unrun)


def extract_graph(pipeline: beam.Pipeline, job: ExtractJob) -> None:
    listing = pipeline | beam.Impulse() | call(_list_the_records, job)
    listing | ExtractImages(job) | "Write the label files" >> call(finish_extract, one(listing), job)


def _find_the_inputs(_: bytes, job: ReshardJob) -> Inputs:
    return find_inputs(job)


def _list_the_parts(ordered: Ordered) -> list[FinishedPart]:
    return ordered.parts


def _list_the_records(_: bytes, job: ExtractJob) -> Listing:
    return list_records(job)

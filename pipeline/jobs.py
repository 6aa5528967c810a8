"""The Python API. The command line is a thin layer over it."""

import contextlib
import functools
import reprlib
import secrets
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from shardwright.pipeline.runners.launcher import Launcher  # isort: skip  # first, as it imports Beam quietly
from shardwright.model.errors import UsageError
from shardwright.model.options import parsers
from shardwright.model.options.build import BuildOptions
from shardwright.model.options.running import VerifyOptions, WriteOptions
from shardwright.model.output_names import STAGING
from shardwright.model.results import BuildResult, VerifyResult
from shardwright.pipeline import graphs
from shardwright.sources.frames import Frame
from shardwright.sources.records.files import dataset_folder
from shardwright.stages.identity import function_fingerprint
from shardwright.stages.inputs import opened_inputs, without_frame
from shardwright.stages.job import BuildJob
from shardwright.storage import Folder, PathLike, folder_at
from shardwright.storage.mailbox import Mailbox
from shardwright.targets.schema import check_keys
from shardwright.transforms.tfrecord_sink import ShardSink
from shardwright.writing.claim import claim_output, nothing_left_after_a_refusal
from shardwright.writing.job import Job
from shardwright.writing.lease import Lease
from shardwright.writing.lock import held
from shardwright.writing.rows import Rows, by_split, stage_rows

__all__ = ["BuildResult", "VerifyResult", "build", "verify", "write_examples"]


def build(
    input: PathLike | Sequence[PathLike] | Mapping[str, Any] | Frame,
    output: PathLike,
    *,
    plan: bool = False,
    progress: bool | None = None,
    beam_args: Sequence[str] = (),
    **options: Any,
) -> BuildResult:
    """Turns the images in `input` into a verified dataset in `output`.

    `input` is a path, a list of paths, a DataFrame, or a dict that gives one of these for each split.
    `options` are those of the command line, as in `resize=256` or `split={"train": 0.9, "test": 0.1}`; `augment`
    also takes functions of `(pixels, rng)`. With `plan`, nothing is written and the result is an estimate.
    `progress` is shown in a notebook unless it is False, and elsewhere if it is True.
    """
    options, label_frame = without_frame(options)
    parsed, plan, progress = BuildOptions.of(options), bool(switch("plan", plan)), switch("progress", progress)
    check_keys(parsed)
    launcher = Launcher(beam_args, parsed, progress, stay_local=plan)
    destination = folder_at(output, launcher.s3)
    with opened_inputs(input, label_frame, destination, parsed, launcher.s3, launcher.is_local, plan) as inputs:
        launcher.check_reach([destination, *inputs.files])
        if launcher.is_local or not any(folder.is_remote for folder in inputs.files):
            inputs.check()
        functions = tuple(function_fingerprint(step.function) for step in parsed.augment if step.function)
        return _run_build(
            BuildJob(output=destination, options=parsed, inputs=inputs, functions=functions), launcher, plan
        )


def _run_build(job: BuildJob, launcher: Launcher, plan: bool) -> BuildResult:
    buckets = 256 if launcher.is_local else 4096
    with launcher:
        if plan:
            job = replace(job, mailbox=launcher.mailbox())
            graph = functools.partial(graphs.plan_graph, job=job, match_buckets=buckets, workers=launcher.workers)
            return build_result(launcher.run(graph, job.mailbox), launcher, job.output)
        with (
            claimed(job.output, launcher) as (lease, mailbox),
            nothing_left_after_a_refusal(job.output, launcher.is_local),
        ):
            job = replace(job, lease=lease, mailbox=mailbox)
            graph = functools.partial(graphs.build_graph, job=job, match_buckets=buckets)
            return build_result(launcher.run(graph, mailbox), launcher, job.output)


def write_examples(
    rows: Rows | Mapping[str, Rows],
    output: PathLike,
    *,
    progress: bool | None = None,
    beam_args: Sequence[str] = (),
    **options: Any,
) -> BuildResult:
    """Writes dicts, as `to_example` takes them, to a verified dataset, in their order.

    `rows` is the training split, or a dict of splits, and may be a generator of any length. `options` are
    `shard_size`, `num_shards`, `compression`, `overwrite` and `workers`.
    """
    parsed, splits = WriteOptions.of(options), by_split(rows)
    splits = {name: _dicts(each) for name, each in splits.items()}
    launcher = Launcher(beam_args, parsed, switch("progress", progress))
    destination = folder_at(output, launcher.s3)
    launcher.check_reach([destination])
    with launcher, claimed(destination, launcher) as (lease, mailbox):
        job = Job(output=destination, options=parsed, lease=lease, mailbox=mailbox)
        if claim_output(job) and not parsed.overwrite:
            raise UsageError(f"{destination.url} holds a dataset already. Pass overwrite=True to replace it.")
        had_staging = job.staging.folder.is_folder()
        try:
            schema = stage_rows(splits, job, secrets.token_hex(8), ShardSink(destination).write_encoded_record)
        except Exception:
            if not had_staging:
                destination.delete_tree(STAGING)
            raise
        graph = functools.partial(graphs.rows_graph, job=job, schema=schema)
        return build_result(launcher.run(graph, mailbox), launcher, destination)


def verify(
    path: PathLike, *, progress: bool | None = None, beam_args: Sequence[str] = (), **options: Any
) -> VerifyResult:
    """Checks a dataset against its manifest, or anyone's TFRecord file, folder or glob by itself.

    Damage is in the result, not raised. `options` are `quick` and `workers`.
    """
    parsed = VerifyOptions.of(options)
    launcher = Launcher(beam_args, parsed, switch("progress", progress), needs_tensorflow=not parsed.quick)
    target = folder_at(path, launcher.s3)
    launcher.check_reach([target])
    shared = None
    if not launcher.is_local and launcher.waits:
        shared = launcher.temp_folder or _folder_around(dataset_folder(target))
    with launcher:
        mailbox = launcher.mailbox(shared)
        graph = functools.partial(
            graphs.verify_graph, path=target, quick=parsed.quick, mailbox=mailbox if launcher.waits else None
        )
        found = launcher.run(graph, mailbox)
    return (
        VerifyResult.from_dict(found)
        if found
        else VerifyResult(path=target.url, status=launcher.status, job_id=launcher.job_id)
    )


def switch(name: str, value: object) -> bool | None:
    try:
        return None if value is None else parsers.switch(value)
    except ValueError:
        raise UsageError(f"{name} is True or False, not {reprlib.repr(value)}.") from None


def _dicts(rows: Rows) -> Rows:
    """Refuses at once what cannot be rows. The rows themselves are checked as they are encoded."""
    if not isinstance(rows, str | bytes | Mapping) and not hasattr(rows, "columns"):
        with contextlib.suppress(TypeError):
            return iter(rows)
    raise UsageError(
        f"Expected rows, but got {reprlib.repr(rows)}. Give a list or a generator of dicts, or a dict of splits that "
        'holds such lists. For a DataFrame, pass frame.to_dict("records").'
    )


def _folder_around(path: Folder) -> Folder:
    for candidate in (path, path.parent()[0]):
        if candidate.is_folder():
            return candidate
    raise UsageError(f"No folder at {path.url}. Check the path, or give a glob a --temp_location for the result.")


def build_result(found: dict[str, Any] | None, launcher: Launcher, output: Folder) -> BuildResult:
    return (
        BuildResult(**found)
        if found
        else BuildResult(output=output.url, status=launcher.status, job_id=launcher.job_id)
    )


@contextlib.contextmanager
def claimed(output: Folder, launcher: Launcher) -> Iterator[tuple[Lease | None, Mailbox]]:
    mailbox = launcher.mailbox(output)
    with held(output, launcher.is_local, launcher.waits) as lease:
        yield lease, mailbox

"""The Python API. The command line is a thin layer over it."""

import contextlib
import functools
import reprlib
import secrets
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from shardwright.pipeline.runners.launcher import Launcher  # isort: skip  # first, as it imports Beam quietly
import os
from collections.abc import Callable, Iterable
from typing import TypeVar

from apache_beam.options.pipeline_options import S3Options

from shardwright.commands.audit.options import AuditOptions
from shardwright.commands.audit.result import AuditResult
from shardwright.commands.extract.options import ExtractOptions
from shardwright.commands.extract.plan import ExtractJob
from shardwright.commands.extract.result import ExtractResult
from shardwright.commands.reshard.options import ReshardOptions
from shardwright.commands.reshard.references import ReshardJob
from shardwright.commands.verify.options import VerifyOptions
from shardwright.commands.verify.result import VerifyResult
from shardwright.converting.fingerprints import function_fingerprints
from shardwright.core.errors import DamageError, UsageError
from shardwright.core.filenames import STAGING
from shardwright.core.results import BuildResult
from shardwright.dataset.files import dataset_folder
from shardwright.discovery.inputs import opened_inputs, without_frame
from shardwright.discovery.job import BuildJob
from shardwright.features.schema import check_keys
from shardwright.options import parsers
from shardwright.options.running import WriteOptions
from shardwright.pipeline import graphs
from shardwright.pipeline.build_command import BuildCommand
from shardwright.pipeline.cluster_advice import advising, collecting_advice
from shardwright.pipeline.runners.beam_options import pipeline_options
from shardwright.pipeline.ways_on import with_ways_on
from shardwright.sources.frames import Frame
from shardwright.storage import Folder, PathLike, folder_at
from shardwright.storage.result_file import ResultFile
from shardwright.storage.s3 import s3_settings
from shardwright.transforms.build import CLUSTER_WORKERS
from shardwright.transforms.tfrecord_sink import ShardSink
from shardwright.updating.config import configured
from shardwright.writing.claim import claim_output, nothing_left_after_a_refusal
from shardwright.writing.commit import JOURNAL
from shardwright.writing.job import Job
from shardwright.writing.lease import Lease
from shardwright.writing.lock import held
from shardwright.writing.rows import Rows, rows_by_split, stage_rows

_Result = TypeVar("_Result", BuildResult, VerifyResult, ExtractResult, AuditResult)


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
    also takes functions of `(pixels, rng)`. `config` is a YAML file of further options.
    With `plan`, nothing is written and the result is an estimate.
    `progress` is shown in a notebook unless it is False, and elsewhere if it is True.
    """
    plan, progress = bool(_parsed_switch("plan", plan)), _parsed_switch("progress", progress)
    s3 = s3_settings(pipeline_options(beam_args).view_as(S3Options))
    command = BuildCommand(input, output, options, beam_args, plan, s3)
    with with_ways_on(command):
        return _build(command, progress)


def _build(command: BuildCommand, progress: bool | None) -> BuildResult:
    input, plan, s3 = command.input, command.plan, command.s3
    options, label_frame = without_frame(dict(command.options))
    parsed, config, note = configured(options, input, destination := folder_at(command.output, s3), s3)
    check_keys(parsed)
    launcher = Launcher(command.beam_args, parsed, progress, stay_local=plan)
    with opened_inputs(input, label_frame, destination, parsed, s3, launcher.is_local, plan) as inputs:
        launcher.check_reach([destination, *inputs.files])
        if launcher.is_local or not any(folder.is_remote for folder in inputs.files):
            inputs.check()
        functions = function_fingerprints(parsed)
        result = _run_build(
            BuildJob(output=destination, options=parsed, inputs=inputs, config=config, functions=functions),
            launcher,
            command,
        )
    return replace(result, inferred={"Options": note} | result.inferred) if note else result


def _run_build(job: BuildJob, launcher: Launcher, command: BuildCommand) -> BuildResult:
    buckets, workers = (256, launcher.workers) if launcher.is_local else (4096, CLUSTER_WORKERS)
    with launcher:
        if command.plan:
            job = replace(job, result_file=launcher.result_file())
            graph = functools.partial(graphs.plan_graph, job=job, match_buckets=buckets, workers=launcher.workers)
            with with_ways_on(command, job.inputs.spool):
                return _run(graph, launcher, job.result_file, BuildResult, output=job.output)
        with (
            _claimed(job.output, launcher) as (lease, result_file),
            nothing_left_after_a_refusal(job.output, launcher.is_local),
            with_ways_on(command, job.inputs.spool if launcher.is_local else None),
        ):
            job = replace(job, lease=lease, result_file=result_file)
            graph = functools.partial(graphs.build_graph, job=job, match_buckets=buckets, workers=workers)
            if launcher.is_local:
                return _run(graph, launcher, result_file, BuildResult, output=job.output)
            with collecting_advice(command, result_file):
                return _run(advising(graph, command, job), launcher, result_file, BuildResult, output=job.output)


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
    `format`, `shard_size`, `num_shards`, `shard_records`, `compression`, `overwrite` and `workers`.
    """
    parsed, splits = WriteOptions.of(options), rows_by_split(rows)
    splits = {name: _dicts(each) for name, each in splits.items()}
    launcher = Launcher(beam_args, parsed, _parsed_switch("progress", progress))
    destination = folder_at(output, launcher.s3)
    launcher.check_reach([destination])
    with launcher, _claimed(destination, launcher) as (lease, result_file):
        job = Job(output=destination, options=parsed, lease=lease, result_file=result_file)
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
        return _run(graph, launcher, result_file, BuildResult, output=destination)


def verify(
    path: PathLike, *, progress: bool | None = None, beam_args: Sequence[str] = (), **options: Any
) -> VerifyResult:
    """Checks a dataset against its manifest, or any TFRecord file, folder or glob by itself.

    Damage is in the result, not raised. `options` are `quick` and `workers`.
    """
    parsed = VerifyOptions.of(options)
    launcher = Launcher(beam_args, parsed, _parsed_switch("progress", progress), needs_tensorflow=not parsed.quick)
    target = folder_at(path, launcher.s3)
    launcher.check_reach([target])
    shared = None
    if not launcher.is_local and launcher.waits:
        shared = launcher.temp_folder or _folder_around(dataset_folder(target))
    with launcher:
        result_file = launcher.result_file(shared)
        graph = functools.partial(
            graphs.verify_graph, path=target, quick=parsed.quick, result_file=result_file if launcher.waits else None
        )
        return _run(graph, launcher, result_file, VerifyResult, path=target)


def reshard(
    inputs: PathLike | Iterable[PathLike],
    output: PathLike,
    *,
    progress: bool | None = None,
    beam_args: Sequence[str] = (),
    **options: Any,
) -> BuildResult:
    """Copies the records of datasets or of any TFRecord files, byte for byte, into even, verified shards.

    `options` are `format`, `shard_size`, `num_shards`, `shard_records`, `compression`, `shuffle`, `split`, `seed`,
    `skip_damaged`, `overwrite` and `workers`.
    """
    parsed = ReshardOptions.of(options)
    launcher = Launcher(beam_args, parsed, _parsed_switch("progress", progress))
    is_many = isinstance(inputs, Iterable) and not isinstance(inputs, str | bytes | os.PathLike)
    paths: Any = inputs if is_many else [inputs]
    if not (sources := tuple(folder_at(path, launcher.s3) for path in paths)):
        raise UsageError(f"There is no input in {reprlib.repr(inputs)}. Give a path, or a list of paths.")
    destination = folder_at(output, launcher.s3)
    launcher.check_reach([destination, *sources])
    with launcher, _claimed(destination, launcher) as (lease, result_file):
        job = ReshardJob(
            output=destination, options=parsed, lease=lease, result_file=result_file, inputs=sources, s3=launcher.s3
        )
        is_fresh = launcher.is_local and not job.staging.folder.is_folder()
        try:
            return _run(
                functools.partial(graphs.reshard_graph, job=job), launcher, result_file, BuildResult, output=destination
            )
        except (UsageError, DamageError):
            if is_fresh and not destination.stat(JOURNAL):  # the input was refused, so there is nothing to resume
                destination.delete_tree(STAGING)
            raise


def extract(
    path: PathLike, output: PathLike, *, progress: bool | None = None, beam_args: Sequence[str] = (), **options: Any
) -> ExtractResult:
    """Writes the images of a dataset, or of any TFRecord files, as files, with metadata.csv, COCO JSON or masks.

    `options` are those of the command line, as in `format="yolo"` or `split="test"`. The result's `build_flags` build
    the same dataset from `output`.
    """
    parsed = ExtractOptions.of(options)
    launcher = Launcher(beam_args, parsed, _parsed_switch("progress", progress))
    source, destination = folder_at(path, launcher.s3), folder_at(output, launcher.s3)
    launcher.check_reach([destination, source])
    with launcher, _claimed(destination, launcher) as (lease, result_file):
        job = ExtractJob(path=source, output=destination, options=parsed, lease=lease, result_file=result_file)
        graph = functools.partial(graphs.extract_graph, job=job)
        return _run(graph, launcher, result_file, ExtractResult, path=source, output=destination)


def audit(
    path: PathLike, output: PathLike, *, progress: bool | None = None, beam_args: Sequence[str] = (), **options: Any
) -> AuditResult:
    """Finds copies, useless pictures and suspect annotations in a dataset, or third-party TFRecord files.

    With `model`, it also finds wrong labels and edited copies. Writes audit.html, audit.json and exclude.txt into
    `output`. Findings are in the result, not raised. The other `options` are `workers` and `stall_timeout`.
    """
    # The other jobs are spared the import of OpenCV.
    from shardwright.commands.audit.model.loading import EXTRA, find_model
    from shardwright.transforms.audit import audit_graph

    parsed = AuditOptions.of(options)
    extras = [EXTRA] if parsed.model else []
    shown = _parsed_switch("progress", progress)
    launcher = Launcher(beam_args, parsed, shown, needs_tensorflow=bool(parsed.model), extras=extras)
    source, destination = dataset_folder(folder_at(path, launcher.s3)), folder_at(output, launcher.s3)
    launcher.check_reach([source, destination])
    workers = launcher.workers if launcher.is_local else CLUSTER_WORKERS
    with launcher:
        model = find_model(parsed.model, launcher.s3) if parsed.model else None
        if model and model.folder:
            launcher.check_reach([model.folder])
        result_file = launcher.result_file(destination)
        graph = functools.partial(
            audit_graph, path=source, output=destination, workers=workers, result_file=result_file, model=model
        )
        return _run(graph, launcher, result_file, AuditResult, path=source, output=destination)


def _run(
    graph: Callable[[Any], None], launcher: Launcher, result_file: ResultFile, kind: type[_Result], **paths: Folder
) -> _Result:
    """A job that was only submitted has no result yet, and gives its paths and its id."""
    unrun = {name: folder.url for name, folder in paths.items()}
    found = launcher.run(graph, result_file)
    return kind.from_dict(found or unrun | {"status": launcher.status, "job_id": launcher.job_id})


def _parsed_switch(name: str, value: object) -> bool | None:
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


@contextlib.contextmanager
def _claimed(output: Folder, launcher: Launcher) -> Iterator[tuple[Lease | None, ResultFile]]:
    result_file = launcher.result_file(output)
    with held(output, launcher.is_local, launcher.waits) as lease:
        yield lease, result_file

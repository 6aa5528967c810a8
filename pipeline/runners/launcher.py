"""Runs a graph on the chosen runner, and brings back its result or its error."""

import contextlib
import functools
import secrets
import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

from shardwright.pipeline.runners.beam_options import CachingOptions, pipeline_options  # isort: skip  # imports Beam quietly

import apache_beam as beam
from apache_beam.options import pipeline_options as views
from apache_beam.pipeline import AppliedPTransform

from shardwright.core import activity
from shardwright.core.errors import ShardwrightError, UsageError
from shardwright.options.running import RunOptions
from shardwright.pipeline.progress import Progress
from shardwright.pipeline.runners import clusters, failures, flink
from shardwright.pipeline.runners.cores import usable_cores
from shardwright.pipeline.runners.pool import WorkerPool
from shardwright.pipeline.runners.pool_runner import PoolRunner
from shardwright.pipeline.runners.relay import Relay
from shardwright.pipeline.streams import reserve_standard_descriptors
from shardwright.storage import Folder, folder_at
from shardwright.storage.local import storage_error
from shardwright.storage.result_file import ResultFile
from shardwright.storage.s3 import s3_settings
from shardwright.transforms.base import LOCAL_RUNNERS, is_local_runner, runner_name
from shardwright.transforms.metrics import counters_of

Graph = Callable[[beam.Pipeline], None]
_OURS = ("", "pool")


class Launcher:
    """`is_local`: the job lives and dies with this process. `waits`: its result comes back here."""

    def __init__(
        self,
        beam_args: Sequence[str],
        run: RunOptions,
        progress: bool | None,
        stay_local: bool = False,
        needs_tensorflow: bool = False,
        extras: Sequence[str] = (),
    ) -> None:
        """`extras` are those of the package that the job's workers need."""
        reserve_standard_descriptors()
        self._options, self._run, self._needs_tensorflow = pipeline_options(beam_args), run, needs_tensorflow
        self._extras = extras
        self._progress, self._stack = Progress(progress), contextlib.ExitStack()
        self._pool: WorkerPool | None = None
        runner = runner_name(self._options.view_as(views.StandardOptions).runner or "")
        is_beams_local = is_local_runner(runner, self._options)
        self._is_ours = runner in _OURS or (stay_local and not is_beams_local)
        self._is_dataflow = not self._is_ours and runner.startswith("dataflow")
        self.is_local = self._is_ours or is_beams_local
        self.waits = not self._is_dataflow
        direct = self._options.view_as(views.DirectOptions)
        self.workers = run.workers or (direct.direct_num_workers if direct.direct_num_workers > 1 else usable_cores())
        # in_memory is Beam's default, and ours only when it is asked for.
        self._has_pool = direct.direct_running_mode != "in_memory" or "--direct_running_mode" not in " ".join(beam_args)
        self.s3 = s3_settings(self._options.view_as(views.S3Options))
        self.status, self.job_id = "submitted", ""
        self._counters: dict[str, int] = {}
        if runner in (*_OURS, *LOCAL_RUNNERS):
            self._refuse_dataflows_flags()

    def _refuse_dataflows_flags(self) -> None:
        if self._options.view_as(views.GoogleCloudOptions).labels:
            raise UsageError("--labels is Beam's flag for Dataflow's billing labels. Did you mean --labels-from?")
        if self._options.view_as(views.TestOptions).dry_run:
            raise UsageError("--dry_run is Beam's flag for Dataflow. To look before a build, use --plan.")

    @property
    def temp_folder(self) -> Folder | None:
        location = self._options.view_as(views.GoogleCloudOptions).temp_location
        return folder_at(location, self.s3) if location else None

    def check_reach(self, folders: Sequence[Folder]) -> None:
        if self._is_dataflow and (local := [folder.url for folder in folders if not folder.is_remote]):
            raise UsageError(f"Dataflow's workers cannot reach {local[0]}. Use a gs:// or s3:// path.")

    def __enter__(self) -> Self:
        """Starts the workers. That must come before a lock is taken, which they would inherit."""
        if self._is_ours and self._has_pool:
            self._pool = self._stack.enter_context(WorkerPool(self.workers, self._run.stall_timeout, self._progress))
        self._stack.enter_context(activity.watching(self._progress))
        self._stack.callback(self._progress.close)
        activity.working_on("")
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._stack.close()
        if error and not isinstance(error, ShardwrightError) and (ours := failures.explained(error)):
            raise ours from None

    @functools.cached_property
    def _scratch(self) -> str:
        try:
            return self._stack.enter_context(
                tempfile.TemporaryDirectory(prefix="shardwright-", ignore_cleanup_errors=True)
            )
        except OSError as error:
            raise storage_error("write to", "the temporary folder (TMPDIR)", error) from None

    def result_file(self, shared: Folder | None = None) -> ResultFile:
        """Where the job leaves its result. `shared` is a folder that a cluster's workers reach."""
        if not self.waits:
            return ResultFile()
        return ResultFile(folder_at(self._scratch) if self.is_local else shared, secrets.token_hex(8))

    def run(self, graph: Graph, result_file: ResultFile) -> dict[str, Any] | None:
        """The result that the job delivered, or None if it was only submitted or nobody waits for it."""
        if self._is_ours:
            self._run_on_ours(graph)
        else:
            with clusters.shipping_modules(getattr(self._run, "functions", ())):
                self._run_on_beams(graph)
        if not result_file.folder:
            return None
        if (result := result_file.collect()) is None:
            raise ShardwrightError(
                f"The job ended, but left no result in {result_file.folder.url}. "
                "The workers must share that folder with this machine: mount it, or use s3:// or gs://."
            )
        return result | {"counters": self._counters}

    def _run_on_ours(self, graph: Graph) -> None:
        pipeline = beam.Pipeline(PoolRunner(self._pool), CachingOptions([], pipeline_type_check=False))
        self._add(graph, pipeline)
        try:
            with failures.raised_but_not_logged():
                self._counters = counters_of(pipeline.runner.run_pipeline(pipeline, pipeline.options))
        except ShardwrightError as error:
            raise failures.explained(error) or error from None

    def _run_on_beams(self, graph: Graph) -> None:
        if self._is_dataflow:
            clusters.ship_package(self._options, self._scratch, self._needs_tensorflow, self._extras)
        relay = Relay(Path(self._scratch), self._progress)
        with clusters.runner_log(self._progress.is_shown) as log:
            try:
                pipeline = beam.Pipeline(options=self._options)
            except (ValueError, ImportError, AttributeError) as error:
                raise UsageError(f"Beam refuses these options: {' '.join(str(error).split())[:600]}") from None
            self._add(graph, pipeline)
            flink.avoid_slow_optimizer(pipeline)
            if self.is_local:
                pipeline.visit(relay)
            try:
                with relay.following() if self.is_local else contextlib.nullcontext():
                    self._submit(pipeline)
            except ShardwrightError as error:
                raise failures.explained(error) or error from None
            except Exception as error:
                ours = failures.ours_in(f"{error}\n{log.errors()}")
                cause = failures.cause_of(error)
                raise ours or ShardwrightError(f"The runner failed: {cause}. {log.keep()}".strip()) from error

    def _add(self, graph: Graph, pipeline: beam.Pipeline) -> None:
        self._stack.callback(shutil.rmtree, pipeline.local_tempdir, ignore_errors=True)
        # Under IPython, Beam hands each step that is applied to the root to its interactive package, which needs an
        # old pandas and renames the step. With a stand-in at the bottom of the stack, no step counts as one.
        pipeline.transforms_stack.insert(0, AppliedPTransform(None, None, "", None, None, None))
        graph(pipeline)
        del pipeline.transforms_stack[0]

    def _submit(self, pipeline: beam.Pipeline) -> None:
        job = pipeline.run()
        if not self.waits:
            is_dry_run = self._options.view_as(views.TestOptions).dry_run
            self.status, self.job_id = "dry run" if is_dry_run else "submitted", clusters.job_id(job)
            return
        if not self.is_local:
            self._progress.say("The job is submitted. Its runner's own pages show the progress.")
        try:
            job.wait_until_finish()
        except KeyboardInterrupt:
            with contextlib.suppress(Exception):
                job.cancel()
            raise
        self._counters = counters_of(job)

"""Runs a graph on the chosen runner, and brings back its result or its error."""

import contextlib
import re
import tempfile
from collections.abc import Callable, Sequence
from typing import Any, Self

from shardwright.pipeline.runners.beam_options import CachingOptions, pipeline_options  # isort: skip  # first, as it imports Beam quietly

import apache_beam as beam
from apache_beam.options import pipeline_options as views

from shardwright.model import activity, errors
from shardwright.model.errors import ShardwrightError, UsageError
from shardwright.model.options.running import RunOptions
from shardwright.pipeline.progress import Progress
from shardwright.pipeline.runners import clusters
from shardwright.pipeline.runners.pool import WorkerPool, usable_cores
from shardwright.pipeline.runners.pool_runner import PoolRunner
from shardwright.storage import Folder, folder_at
from shardwright.storage.mailbox import Mailbox
from shardwright.storage.s3 import s3_settings

_LOCAL_RUNNERS = ("", "direct", "directrunner", "fnapirunner", "switchingdirectrunner")
_OUR_ERROR = re.compile(r"shardwright\.[\w.]+\.(\w+Error): (.+?)(?: \[while running .*)?$", re.MULTILINE)


class Launcher:
    def __init__(
        self,
        beam_args: Sequence[str],
        run: RunOptions,
        progress: bool,
        stay_local: bool = False,
        needs_tensorflow: bool = False,
    ) -> None:
        self._options, self._run, self._needs_tensorflow = pipeline_options(beam_args), run, needs_tensorflow
        self._progress, self._stack = Progress(progress), contextlib.ExitStack()
        self._runner = (self._options.view_as(views.StandardOptions).runner or "").rpartition(".")[2].lower()
        self._pool: WorkerPool | None = None
        self.is_local = stay_local or self._runner in _LOCAL_RUNNERS
        self._is_dataflow = not self.is_local and self._runner.startswith("dataflow")
        self.waits = not self._is_dataflow
        direct = self._options.view_as(views.DirectOptions)
        self.workers = run.workers or (direct.direct_num_workers if direct.direct_num_workers > 1 else usable_cores())
        # in_memory is Beam's default, and ours only when it is asked for.
        self._has_pool = direct.direct_running_mode != "in_memory" or "--direct_running_mode" not in " ".join(beam_args)
        self.s3 = s3_settings(self._options.view_as(views.S3Options))
        self.status, self.job_id = "submitted", ""
        if self._runner in _LOCAL_RUNNERS:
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
        if self.is_local and self._has_pool:
            self._pool = self._stack.enter_context(WorkerPool(self.workers, self._run.stall_timeout, self._progress))
        self._stack.callback(activity.watch, activity.watch(self._progress))
        self._stack.callback(self._progress.close)
        return self

    def __exit__(self, *failure: object) -> None:
        self._stack.close()

    def run(self, graph: Callable[[beam.Pipeline], None], mailbox: Mailbox) -> dict[str, Any] | None:
        """The result that the job delivered, or None if it was only submitted."""
        if not self.is_local:
            return self._run_on_cluster(graph, mailbox)
        pipeline = beam.Pipeline(PoolRunner(self._pool), CachingOptions([], pipeline_type_check=False))
        graph(pipeline)
        try:
            pipeline.runner.run_pipeline(pipeline, pipeline.options)
        except ShardwrightError as error:
            raise type(error)(str(error).partition(" [while running")[0]) from None
        assert self._progress.result is not None
        return self._progress.result

    def _run_on_cluster(self, graph: Callable[[beam.Pipeline], None], mailbox: Mailbox) -> dict[str, Any] | None:
        if self._is_dataflow:
            scratch = self._stack.enter_context(tempfile.TemporaryDirectory())
            clusters.ship_package(self._options, scratch, self._needs_tensorflow)
        job = None
        with clusters.runner_log(self._progress.is_shown) as log:
            try:
                pipeline = beam.Pipeline(options=self._options)
            except (ValueError, ImportError) as error:
                raise UsageError(f"Beam refuses these options: {' '.join(str(error).split())[:600]}") from None
            graph(pipeline)
            try:
                job = pipeline.run()
                if not self.waits:
                    is_dry_run = self._options.view_as(views.TestOptions).dry_run
                    self.status, self.job_id = "dry run" if is_dry_run else "submitted", clusters.job_id(job)
                    return None
                self._progress.say("The job is submitted. Its runner's own pages show the progress.")
                job.wait_until_finish()
            except KeyboardInterrupt:
                if job:
                    with contextlib.suppress(Exception):
                        job.cancel()
                raise
            except Exception as error:
                raise _failure(error, log) from error
        if (result := mailbox.collect()) is None:
            raise ShardwrightError(
                f"The job ended, but left no result in {mailbox.folder and mailbox.folder.url}. "
                "The workers must share that folder with this machine: mount it, or use s3:// or gs://."
            )
        return result


def _failure(error: Exception, log: clusters.RunnerLog) -> ShardwrightError:
    """Ours arrive as text inside the runner's own exception."""
    if found := _OUR_ERROR.search(f"{error}\n{log.errors()}"):
        kind: type[ShardwrightError] = getattr(errors, found[1], ShardwrightError)
        return kind(found[2])
    cause = next(
        (line.strip() for line in reversed(str(error).splitlines()) if re.search(r"Error|Exception", line)),
        str(error),
    )
    return ShardwrightError(f"The runner failed: {cause[:600].rstrip('.')}. {log.keep()}".strip())

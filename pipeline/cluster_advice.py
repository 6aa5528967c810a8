"""Ways on for a build on a cluster, whose launcher may not reach the input and may not wait.

The worker that meets a stop tries its candidates. The ways on go into the job's log with the error, and into the
result file for a launcher that waits.
"""

import contextlib
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import apache_beam as beam
from apache_beam.pipeline import AppliedPTransform, PipelineVisitor
from apache_beam.typehints.typecheck import AbstractDoFnWrapper

from shardwright.core.errors import ShardwrightError, StorageError, UsageError, WayOn
from shardwright.discovery.job import BuildJob
from shardwright.pipeline.build_command import BuildCommand
from shardwright.pipeline.ways_on import with_ways_on
from shardwright.storage.result_file import ResultFile
from shardwright.storage.spool import Spool
from shardwright.transforms.base import Step


@dataclass(frozen=True)
class _Stop:
    message: str
    is_usage: bool
    ways_on: list[WayOn]  # an option that the user gave is None, since it need not be JSON


@dataclass(frozen=True)
class _Adviser:
    command: BuildCommand
    folder: str  # the launcher's, from which the command's relative paths start
    spool: Spool | None
    result_file: ResultFile

    def advised(self, stop: ShardwrightError) -> ShardwrightError:
        """With its ways on as text, which is all that a runner hands on."""
        # The job is about to fail, and its other steps have only whole paths.
        with (
            contextlib.chdir(self.folder if os.path.isdir(self.folder) else "."),
            contextlib.suppress(ShardwrightError),
            with_ways_on(self.command, self.spool),
        ):
            raise stop
        ways_on = [replace(way, options=self._changes(way.options)) for way in stop.ways_on]
        with contextlib.suppress(StorageError):
            self.result_file.deliver(_Stop(stop.message, isinstance(stop, UsageError), ways_on))
        return type(stop)(f"{stop}\n")

    def _changes(self, options: dict[str, Any]) -> dict[str, Any]:
        return {name: None if value is self.command.options.get(name) else value for name, value in options.items()}


class _AdvisingFn(AbstractDoFnWrapper, Step):
    def __init__(self, dofn: beam.DoFn, adviser: _Adviser) -> None:
        super().__init__(dofn)  # type: ignore[no-untyped-call]
        self._adviser = adviser

    def process(self, *args, **kwargs):  # type: ignore[no-untyped-def]  # Beam would take hints for element types
        try:
            yield from self.dofn.process(*args, **kwargs) or ()
        except ShardwrightError as stop:
            if not stop.candidates:
                raise
            raise self._adviser.advised(stop) from None


class _Advising(PipelineVisitor):
    def __init__(self, adviser: _Adviser) -> None:
        self._adviser = adviser

    def visit_transform(self, transform_node: AppliedPTransform) -> None:
        step = transform_node.transform
        if isinstance(step, beam.ParDo) and isinstance(step.dofn, Step) and not isinstance(step.dofn, _AdvisingFn):
            step.fn = step.dofn = _AdvisingFn(step.dofn, self._adviser)


def advising(graph: Callable[[Any], None], command: BuildCommand, job: BuildJob) -> Callable[[Any], None]:
    """The graph, with steps that try the candidates of their stops. A DataFrame is too large to go to each step."""
    if command.has_tables:
        return graph

    def advising_graph(pipeline: beam.Pipeline) -> None:
        graph(pipeline)
        visitor = _Advising(_Adviser(command, os.getcwd(), job.inputs.spool, job.result_file))
        # While a graph is added, the launcher keeps a stand-in for the root, which `pipeline.visit` would start from.
        pipeline.transforms_stack[-1].visit(visitor, pipeline, set())

    return advising_graph


@contextlib.contextmanager
def collecting_advice(command: BuildCommand, result_file: ResultFile) -> Iterator[None]:
    """Raises the stop that a worker has left, in place of the runner's account of it."""
    try:
        yield
    except ShardwrightError:
        left = None
        with contextlib.suppress(StorageError):
            left = result_file.collect()
        if not left or "ways_on" not in left:
            raise
        stop = UsageError(left["message"]) if left["is_usage"] else ShardwrightError(left["message"])
        for way in left["ways_on"]:
            options = {
                name: command.options[name] if value is None else value for name, value in way["options"].items()
            }
            stop.ways_on.append(WayOn(**way | {"options": options}))
        raise stop from None

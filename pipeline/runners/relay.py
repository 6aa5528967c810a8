"""Brings progress and errors from the steps to the launcher, when one of Beam's runners runs them on this machine.

Those run steps in threads and processes of their own, so each step appends to a file, which the launcher follows.
"""

import contextlib
import contextvars
import pickle
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import apache_beam as beam
from apache_beam.pipeline import AppliedPTransform, PipelineVisitor
from apache_beam.transforms.core import CallableWrapperDoFn
from apache_beam.typehints.typecheck import AbstractDoFnWrapper

from shardwright.model import activity
from shardwright.model.errors import ShardwrightError
from shardwright.model.text import printable
from shardwright.pipeline.progress import Progress
from shardwright.pipeline.runners import failures

_POLL_SECONDS = 0.1


class _Sender(activity.Watcher):
    def __init__(self, path: Path) -> None:
        self._path = path

    def report(self, event: object) -> None:
        # One write to the end of the file, so that those of several workers never mix. No result depends on it.
        with contextlib.suppress(OSError), open(self._path, "ab", buffering=0) as file:
            file.write(pickle.dumps(event).hex().encode() + b"\n")


class _RelayingFn(AbstractDoFnWrapper):
    def __init__(self, dofn: beam.DoFn, sender: _Sender) -> None:
        super().__init__(dofn)  # type: ignore[no-untyped-call]
        self._sender = sender

    def process(self, *args, **kwargs):  # type: ignore[no-untyped-def]  # Beam would take hints for element types
        yield from self._outputs(lambda: self.dofn.process(*args, **kwargs))

    def _outputs(self, call: Callable[[], Any]) -> Iterator[Any]:
        outputs, end = iter(self._watched(call) or ()), object()
        while (output := self._watched(lambda: next(outputs, end))) is not end:
            yield output

    def _watched(self, call: Callable[[], Any]) -> Any:
        try:
            with activity.watching(self._sender):
                return call()
        except Exception as error:
            if not (ours := failures.explained(error)):
                raise
            self._sender.report(ours)
            raise type(ours)(printable(str(ours))) from None  # a runner's messages must be valid UTF-8


class Relay(PipelineVisitor):
    """Visit the pipeline with it, and run the pipeline inside `following`. `error` is then our first, if any."""

    def __init__(self, path: Path, progress: Progress) -> None:
        self._path, self._progress = path, progress
        self.error: ShardwrightError | None = None

    def visit_transform(self, transform_node: AppliedPTransform) -> None:
        if isinstance(step := transform_node.transform, beam.ParDo):
            is_beams = type(step.dofn).__module__.startswith("apache_beam")  # runners look for these by their class
            if isinstance(step.dofn, CallableWrapperDoFn) or not (is_beams or isinstance(step.dofn, _RelayingFn)):
                step.fn = step.dofn = _RelayingFn(step.dofn, _Sender(self._path))

    @contextlib.contextmanager
    def following(self) -> Iterator[None]:
        self._path.touch()
        ended = threading.Event()
        follower = threading.Thread(target=contextvars.copy_context().run, args=[self._follow, ended])
        follower.start()
        try:
            yield
        finally:
            ended.set()
            follower.join()

    def _follow(self, ended: threading.Event) -> None:
        rest, is_last = b"", False
        with open(self._path, "rb") as file:
            while not is_last:
                is_last = ended.wait(_POLL_SECONDS)
                *lines, rest = (rest + file.read()).split(b"\n")
                for event in (pickle.loads(bytes.fromhex(line.decode())) for line in lines):
                    if isinstance(event, ShardwrightError):
                        self.error = self.error or event
                    else:
                        self._progress.report(event)
                self._progress.tick()

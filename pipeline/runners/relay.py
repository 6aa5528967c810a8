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

from shardwright.core import activity
from shardwright.pipeline.progress import Progress
from shardwright.pipeline.runners import failures
from shardwright.transforms.base import Step

_EVENTS, _ERROR = "events", "error"
_POLL_SECONDS = 0.1


class _Sender(activity.Watcher):
    def __init__(self, path: Path) -> None:
        self._path = path

    def report(self, event: object) -> None:
        # One write to the end of the file, so that those of several workers never mix. No result depends on it.
        with contextlib.suppress(OSError), open(self._path, "ab", buffering=0) as file:
            file.write(pickle.dumps(event).hex().encode() + b"\n")


class _RelayingFn(AbstractDoFnWrapper, Step):
    """An error of ours is left in a file, and from then on no step does anything, so the job runs out.

    If it were raised, Beam's workers would print its traceback, and some runners would try the step again.
    """

    def __init__(self, dofn: beam.DoFn, folder: Path) -> None:
        super().__init__(dofn)  # type: ignore[no-untyped-call]
        self._sender, self._error = _Sender(folder / _EVENTS), folder / _ERROR

    def process(self, *args, **kwargs):  # type: ignore[no-untyped-def]  # Beam would take hints for element types
        yield from self._outputs(lambda: self.dofn.process(*args, **kwargs))

    def finish_bundle(self) -> Iterator[Any]:
        yield from self._outputs(self.dofn.finish_bundle)

    def _outputs(self, call: Callable[[], Any]) -> Iterator[Any]:
        if self._error.exists():
            return
        outputs, end = iter(self._watched(call, ()) or ()), object()
        while (output := self._watched(lambda: next(outputs, end), end)) is not end:
            yield output

    def _watched(self, call: Callable[[], Any], on_error: object) -> Any:
        try:
            with activity.watching(self._sender):
                return call()
        except Exception as error:
            if not (ours := failures.explained(error)):
                raise
            with contextlib.suppress(FileExistsError), open(self._error, "xb") as file:
                pickle.dump(ours, file)
            return on_error


class Relay(PipelineVisitor):
    """Visit the pipeline with it, and run the pipeline inside `following`, which raises the steps' first error."""

    def __init__(self, folder: Path, progress: Progress) -> None:
        self._folder, self._progress = folder, progress

    def visit_transform(self, transform_node: AppliedPTransform) -> None:
        if isinstance(step := transform_node.transform, beam.ParDo):
            is_beams = type(step.dofn).__module__.startswith("apache_beam")  # runners look for these by their class
            if isinstance(step.dofn, CallableWrapperDoFn) or not (is_beams or isinstance(step.dofn, _RelayingFn)):
                step.fn = step.dofn = _RelayingFn(step.dofn, self._folder)

    @contextlib.contextmanager
    def following(self) -> Iterator[None]:
        (self._folder / _EVENTS).touch()
        ended = threading.Event()
        follower = threading.Thread(target=contextvars.copy_context().run, args=[self._follow, ended])
        follower.start()
        try:
            yield
        finally:
            ended.set()
            follower.join()
            with contextlib.suppress(FileNotFoundError, EOFError):
                raise pickle.loads((self._folder / _ERROR).read_bytes()) from None

    def _follow(self, ended: threading.Event) -> None:
        rest, is_last = b"", False
        with open(self._folder / _EVENTS, "rb") as file:
            while not is_last:
                is_last = ended.wait(_POLL_SECONDS)
                *lines, rest = (rest + file.read()).split(b"\n")
                for line in lines:
                    self._progress.report(pickle.loads(bytes.fromhex(line.decode())))
                self._progress.tick()

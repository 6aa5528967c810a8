"""One worker process: it runs bundles through Beam's SDK harness until its parent lets go."""

import contextlib
import ctypes
import functools
import gc
import logging
import mmap
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from multiprocessing.connection import Connection
from typing import Any

from shardwright.pipeline.runners import beam_options  # noqa: F401  # isort: skip  # first, as it imports Beam quietly

from apache_beam.portability.api import beam_fn_api_pb2
from apache_beam.runners.worker import bundle_processor, data_plane, sdk_worker, statesampler
from apache_beam.runners.worker.statecache import StateCache

from shardwright.core import activity
from shardwright.pipeline.runners import failures
from shardwright.pipeline.streams import ForgivingStream

NOTICE_SIZE, _FLUSH_BYTES = 1024, 2_000_000
Piece = tuple[str, bytes]  # a transform's id, and encoded elements
_PR_SET_PDEATHSIG, _M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = 1, -1, -3


def file_in_hand(notice: mmap.mmap) -> str:
    return notice[4:].partition(b"\0")[0].decode("utf-8", "surrogateescape")


class _Parent(activity.Watcher, sdk_worker.StateHandler):
    """The notice is shared memory, so that the parent can read it even after this process has crashed."""

    def __init__(self, connection: Connection, notice: mmap.mmap) -> None:
        self._connection, self._notice, self._beats = connection, notice, 0

    def working_on(self, name: str) -> None:
        self._beats = (self._beats + 1) & 0xFFFFFFFF
        text = self._beats.to_bytes(4) + name.encode("utf-8", "surrogateescape")[5 - NOTICE_SIZE :] + b"\0"
        self._notice[: len(text)] = text

    def report(self, event: object) -> None:
        self._connection.send(("event", event))

    def hand_over(self, transform: str, data: bytes) -> None:
        if data:
            self._connection.send(("output", (transform, data)))

    def get_raw(self, state_key: Any, continuation_token: bytes | None = None) -> Any:
        self._connection.send(("state", (state_key.SerializeToString(), continuation_token)))
        return self._connection.recv()

    def append_raw(self, state_key: Any, data: bytes) -> Any:
        raise NotImplementedError("the local pool serves side inputs only")

    def clear(self, state_key: Any) -> Any:
        raise NotImplementedError("the local pool serves side inputs only")

    @contextlib.contextmanager
    def process_instruction_id(self, bundle_id: str) -> Iterator[None]:
        yield

    def done(self) -> None:
        pass


class _Channel(data_plane.InMemoryDataChannel):
    """Sends output on whenever Beam flushes it, as one bundle can make more than memory holds."""

    def __init__(self, parent: _Parent) -> None:
        super().__init__()
        self._parent = parent

    def output_stream(self, instruction_id: str, transform_id: str) -> Any:
        send = functools.partial(self._parent.hand_over, transform_id)
        return data_plane.SizeBasedBufferingClosableOutputStream(send, send, _FLUSH_BYTES)


class _Stage:
    def __init__(self, description: bytes, parent: _Parent) -> None:
        channel = _Channel(parent)
        self._feed = channel.inverse()
        self._state = sdk_worker.GlobalCachingStateHandler(StateCache(0), parent)
        self._processor = bundle_processor.BundleProcessor(
            frozenset(),
            beam_fn_api_pb2.ProcessBundleDescriptor.FromString(description),
            self._state,
            data_plane.InMemoryDataChannelFactory(channel),
        )
        # Nobody reads the steps' timings here, and each bundle would wait up to 0.2 s for that thread to end. The
        # sampler still has to say which step is running, for its metrics.
        sampler = self._processor.state_sampler
        sampler.start = lambda: statesampler.set_current_tracker(sampler)  # type: ignore[method-assign]

    def run(self, inputs: list[Piece]) -> list[bytes]:
        """Returns the metrics that the steps reported."""
        while inputs:
            transform, data = inputs.pop(0)
            stream = self._feed.output_stream("bundle", transform)
            stream.write(data)
            stream.close()
        with self._state.process_instruction_id("bundle", []):
            self._processor.process_bundle("bundle")
        # Beam's own counts and timings would take longer to gather than a small bundle takes to run.
        reported = [step.user_monitoring_infos(name) for name, step in self._processor.ops.items()]
        metrics = [each.SerializeToString() for infos in reported for each in infos.values()]
        self._processor.reset()
        return metrics


def _tie_to_parent(parent: int) -> None:
    for number in signal.valid_signals():
        if callable(signal.getsignal(number)):  # a fork inherits the handlers of the user's program
            signal.signal(number, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    else:
        threading.Thread(target=_exit_with, args=[parent], daemon=True).start()
    if os.getppid() != parent:
        os._exit(1)


def _exit_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.1)
    os._exit(1)


def _keep_freed_memory() -> None:
    """By default glibc hands each image's buffer back to the kernel, and pays page faults for the next one."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, 8 << 20)  # larger blocks, such as a page of Parquet, would leave holes in the heap
        mallopt(_M_TRIM_THRESHOLD, 64 << 20)


def serve(connection: Connection, notice: mmap.mmap, parent_id: int) -> None:
    _tie_to_parent(parent_id)
    _keep_freed_memory()
    gc.set_threshold(200_000)  # plans make millions of objects, and next to no garbage cycles
    logging.getLogger("apache_beam").setLevel(logging.CRITICAL)  # errors are the parent's to report
    sys.stdout, sys.stderr = ForgivingStream(sys.stdout), ForgivingStream(sys.stderr)  # a user's function may print
    with activity.watching(parent := _Parent(connection, notice)), contextlib.suppress(EOFError, ConnectionError):
        while True:
            description, inputs = connection.recv()
            try:
                if description:
                    stage = _Stage(description, parent)
                answer: tuple[str, Any] = ("done", stage.run(inputs))
            except Exception as error:
                bug = RuntimeError(f"A worker failed at {file_in_hand(notice)!r}:\n{traceback.format_exc()}")
                answer = ("error", failures.explained(error) or bug)
            activity.working_on("")
            connection.send(answer)


if __name__ == "__main__":
    channel, memory, parent_process = map(int, sys.argv[1:])
    serve(Connection(channel), mmap.mmap(memory, NOTICE_SIZE), parent_process)

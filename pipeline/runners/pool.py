"""Starts the worker processes, deals out bundles, and notices when a worker dies or hangs."""

import contextlib
import gc
import mmap
import os
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection, Pipe, wait
from typing import IO, Any, Self

from shardwright.core.errors import ShardwrightError
from shardwright.pipeline.progress import Progress
from shardwright.pipeline.runners import failures, worker
from shardwright.pipeline.runners.cores import can_fork
from shardwright.pipeline.runners.worker import NOTICE_SIZE, Piece, file_in_hand
from shardwright.pipeline.streams import flush_output

_POLL_SECONDS, _BUNDLE_BYTES = 0.2, 16_000_000
Waiting = deque[tuple[str, Callable[[], bytes], int]]  # a transform's id, what encodes some of its input, and how much


def _memory_file() -> IO[bytes]:
    # macOS has no memfd_create, and neither has conda's Python on Linux.
    return open(os.memfd_create("notice"), "r+b") if hasattr(os, "memfd_create") else tempfile.TemporaryFile()


class _Worker:
    def __init__(self, siblings: list["_Worker"]) -> None:
        self.connection, theirs = Pipe()
        self.stage, self.idle_seconds, self.last_notice = b"", 0.0, b""
        self._process: subprocess.Popen[bytes] | None = None
        self._status: int | None = None
        with theirs, _memory_file() as memory:
            memory.truncate(NOTICE_SIZE)
            self.notice = mmap.mmap(memory.fileno(), NOTICE_SIZE)
            self.id = self._fork(theirs, siblings) if can_fork() else self._spawn(theirs.fileno(), memory.fileno())

    def _fork(self, theirs: Connection, siblings: list["_Worker"]) -> int:
        parent = os.getpid()
        flush_output()
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # about idle threads in C libraries
            if child := os.fork():
                return child
        try:
            gc.freeze()  # collecting would touch, and so copy, the memory shared with the parent
            for other in [self, *siblings]:
                other.connection.close()
            worker.serve(theirs, self.notice, parent)
        finally:
            os._exit(1)

    def _spawn(self, *descriptors: int) -> int:
        # -P keeps the current folder off the path, unless this process has it there too.
        command = [sys.executable, "-P", "-m", worker.__name__, *map(str, descriptors), str(os.getpid())]
        paths = os.pathsep.join(path or os.getcwd() for path in sys.path)
        environment = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", **os.environ, "PYTHONPATH": paths}
        self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=descriptors, env=environment)
        return self._process.pid

    def kill(self) -> None:
        if self._status is None:
            os.kill(self.id, signal.SIGKILL)

    def reap(self) -> int:
        if self._status is None:
            self._status = (
                self._process.wait() if self._process else os.waitstatus_to_exitcode(os.waitpid(self.id, 0)[1])
            )
            self.connection.close()
        return self._status


class WorkerPool:
    def __init__(self, size: int, stall_timeout: int, progress: Progress) -> None:
        self.size, self._stall_timeout, self._progress = size, stall_timeout, progress
        self._workers: list[_Worker] = []

    def __enter__(self) -> Self:
        # Held back until each worker has chosen to ignore it, so that an early Ctrl-C prints no traceback there.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            for _ in range(self.size):
                self._workers.append(_Worker(self._workers))
        except OSError as error:
            self.__exit__()
            raise ShardwrightError(
                f"Cannot start {self.size} workers: {error.strerror}. Use fewer --workers."
            ) from None
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        return self

    def __exit__(self, *failure: object) -> None:
        # Workers hold nothing that a kill could spoil: every file appears whole or not at all.
        for each in self._workers:
            each.kill()
        for each in self._workers:
            each.reap()

    def run_stage(
        self, stage: bytes, waiting: Waiting, read_state: Callable[..., Any], metrics: list[bytes]
    ) -> Iterator[Piece]:
        """Takes the pieces out of `waiting`, so that each is freed once a worker has it, and adds to `metrics`."""
        idle, busy = self._workers[::-1], dict[Any, _Worker]()
        watched = time.monotonic()
        while waiting or busy:
            while waiting and idle:
                current = idle.pop()
                busy[current.connection] = current
                description = b"" if current.stage is stage else stage
                with self._talking_to(current):
                    current.connection.send((description, self._bundle(waiting)))
                current.stage, current.idle_seconds = stage, 0
            for connection in wait(list(busy), _POLL_SECONDS):
                with self._talking_to(current := busy[connection]):
                    kind, content = current.connection.recv()
                    if kind == "state":
                        current.connection.send(read_state(*content))
                if kind == "error":
                    raise content
                if kind == "event":
                    self._progress.report(content)
                elif kind == "output":
                    yield content
                elif kind == "done":
                    metrics += content
                    idle.append(busy.pop(connection))
            if (elapsed := time.monotonic() - watched) >= _POLL_SECONDS:
                self._watch(list(busy.values()), min(elapsed, 1))  # time spent suspended is nobody's hang
                watched += elapsed

    def _bundle(self, waiting: Waiting) -> list[Piece]:
        """Bundles shrink towards the end, so that all workers finish together."""
        room, bundle, size = sum(piece[2] for piece in waiting) / (3 * self.size), list[Piece](), 0
        while waiting and (not bundle or waiting[0][2] <= room) and size < _BUNDLE_BYTES:
            transform, encode, values = waiting.popleft()
            bundle.append((transform, data := encode()))
            room, size = room - values, size + len(data)
        return bundle

    @contextlib.contextmanager
    def _talking_to(self, current: _Worker) -> Iterator[None]:
        try:
            yield
        except (EOFError, ConnectionError):
            raise failures.dead_worker(current.reap(), file_in_hand(current.notice)) from None

    def _watch(self, busy: list[_Worker], elapsed: float) -> None:
        self._progress.tick()
        for each in busy:
            notice = each.notice[:]
            each.idle_seconds, each.last_notice = (
                each.idle_seconds + elapsed if notice == each.last_notice else 0,
                notice,
            )
            if each.idle_seconds > self._stall_timeout:
                raise ShardwrightError(
                    f"A worker has been stuck for {self._stall_timeout} s "
                    f"on {file_in_hand(each.notice) or 'the plan'}. "
                    f"Check that file and its disk, or raise --stall-timeout. {failures.KEPT}"
                )

"""A file that names the build in charge, for object stores and shared disks, where no kernel lock reaches.

A build that finds another's name in it stops, so a wrong guess about who is dead never mixes two datasets.
"""

import contextlib
import json
import secrets
import socket
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from shardwright.core import activity
from shardwright.core.errors import ShardwrightError
from shardwright.storage import Folder
from shardwright.writing.machine import is_running, machine_names, this_process

LEASE = ".shardwright-lease"
# GCS takes one write a second to a name, so each who beats has a file of its own. Releases before had the one file.
_HEARTBEATS = ".shardwright-heartbeats"
_BEAT_SECONDS, _SILENCE_SECONDS = 5, 30


def taken(output: Folder) -> ShardwrightError:
    return ShardwrightError(f"Another build is writing to {output.url}. Wait for it, or choose another OUTPUT.")


@dataclass
class _Pulse:
    name: str = field(default_factory=lambda: f"{_HEARTBEATS}/{secrets.token_hex(8)}")
    due: float = 0

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Pulse, ()  # a copy that goes to a worker beats by itself


@dataclass
class Lease:
    output: Folder
    token: str
    process: str = ""  # set where the build lives and dies with one process
    has_launcher: bool = True  # which takes and frees a local folder's lease itself
    _origin: str = field(default_factory=this_process, init=False, repr=False, compare=False)
    _pulse: _Pulse = field(default_factory=_Pulse, init=False, repr=False, compare=False)

    @property
    def is_taken_by_a_worker(self) -> bool:
        return self.output.is_remote or not self.has_launcher

    def _holder(self) -> dict[str, Any] | None:
        data = self.output.read_if_present(LEASE)
        try:
            return None if data is None else dict(json.loads(data))
        except (ValueError, TypeError):
            return {}

    def is_held(self) -> bool:
        return (self._holder() or {}).get("token") == self.token

    def acquire(self, has_kernel_lock: bool = False) -> None:
        """Any number of attempts of one job may call it, together or in turn."""
        found, holder = self.output.stat(LEASE), self._holder()
        if holder and holder.get("token") == self.token:
            return
        if holder and not self._has_ended(holder, has_kernel_lock):
            raise taken(self.output)
        if found:
            self.output.delete_unchanged(LEASE, found.stamp)
        mark = {
            "token": self.token,
            "process": self.process,
            "origin": "" if self.has_launcher else self._origin,
            "locked on": machine_names() if has_kernel_lock else [],
        }
        if not self.output.write_if_absent(LEASE, json.dumps(mark).encode()) and not self.is_held():
            raise taken(self.output)

    def _has_ended(self, holder: dict[str, Any], has_kernel_lock: bool) -> bool:
        if has_kernel_lock and any(name in (holder.get("locked on") or ()) for name in machine_names()):
            return True  # it held the lock that we hold now
        if (is_alive := is_running(str(holder.get("process")))) is not None:
            return not is_alive
        if is_running(str(holder.get("origin"))) is False:  # the program whose pipeline it was has ended
            return True
        message = f"Another build left its mark in {self.output.url}. Watching {_SILENCE_SECONDS} s for signs of life."
        activity.report(activity.Warned("lease", message))
        before = self._signs_of_life()
        for _ in range(_SILENCE_SECONDS):
            time.sleep(1)
            activity.working_on(self.output.path(LEASE))
            signs, now = self._signs_of_life(), self._holder()
            if now != holder:
                return now is None or now.get("token") == self.token  # it has finished, or our twin was quicker
            if signs - before:
                return False
        return True

    def _signs_of_life(self) -> set[object]:
        return {(entry.name, entry.stamp) for entry in self.output.children(_HEARTBEATS)}

    def check(self) -> None:
        holder = self._holder()
        if holder is None and not self.output.is_remote:
            raise ShardwrightError(
                f"{self.output.path(LEASE)} was deleted while the build ran. Run the command again."
                if self.process
                else f"The worker on {socket.gethostname()} does not see the same {self.output.url} as the machine "
                "that started the job. Mount that folder on every worker, or use s3:// or gs:// for OUTPUT."
            )
        if not holder or holder.get("token") != self.token:
            raise ShardwrightError(f"Another build has taken over {self.output.url}. Let that one finish.")

    def renew(self) -> None:
        """Cheap enough to call for each record."""
        if (now := time.monotonic()) >= self._pulse.due:
            self._pulse.due = now + _BEAT_SECONDS
            try:
                self.check()
            except ShardwrightError:
                self._pulse.due = 0
                raise
            if self.is_taken_by_a_worker:
                self._beat(self._pulse)
            self._pulse.due = time.monotonic() + _BEAT_SECONDS  # from now, as a busy store may have taken that long

    def _beat(self, pulse: _Pulse) -> None:
        self.output.write(pulse.name, secrets.token_hex(8).encode())

    @contextlib.contextmanager
    def beating(self) -> Iterator[None]:
        """Beats from a thread, for as long as the block waits for an upload or for workers."""
        ended = threading.Event()

        def beat() -> None:
            while not ended.wait(_BEAT_SECONDS):
                with contextlib.suppress(ShardwrightError):  # the work meets the same failure, and reports it
                    if self.is_held():
                        self._beat(pulse)
                        if not self.is_held():  # the job ended meanwhile
                            self.output.delete(pulse.name)

        pulse, thread = _Pulse(), threading.Thread(target=beat, daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join(_BEAT_SECONDS)

    def release(self) -> None:
        if (found := self.output.stat(LEASE)) and self.is_held():
            self.output.delete_tree(_HEARTBEATS)
            self.output.delete_unchanged(LEASE, found.stamp)
            self.output.delete_tree(_HEARTBEATS)  # a beat that came in between saw the lease, and left its file

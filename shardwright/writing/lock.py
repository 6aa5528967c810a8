"""One build per output folder."""

import contextlib
import errno
import fcntl
import json
import os
import socket
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from shardwright.model import activity
from shardwright.model.errors import ShardwrightError, UsageError
from shardwright.storage import Folder
from shardwright.storage.local import storage_error

_LEASE, _HEARTBEAT = ".shardwright-lease", ".shardwright-heartbeat"
_BEAT_SECONDS, _SILENCE_SECONDS = 5, 30


def _taken(output: Folder) -> ShardwrightError:
    return ShardwrightError(f"Another build is writing to {output.url}. Wait for it, or choose another OUTPUT.")


@contextlib.contextmanager
def locked(output: Folder) -> Iterator[None]:
    """Locks a local folder through the kernel, which lets go when this process dies.

    Folders that had to be made for the lock go again if they stay empty.
    """
    if os.path.lexists(output.url) and not output.is_folder():
        raise UsageError(f"{output.url} is not a folder. Choose a new or empty folder as OUTPUT.")
    made, above = [], output.url
    while not os.path.lexists(above):
        made.append(above)
        above = os.path.dirname(above)
    try:
        os.makedirs(output.url, exist_ok=True)
        descriptor = os.open(output.url, os.O_RDONLY)
    except OSError as error:
        raise storage_error("write to", output.url, error) from None
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            if error.errno in (errno.EAGAIN, errno.EACCES):
                made = []
                raise _taken(output) from None
            activity.report(activity.Warned("lock", f"{output.url} cannot be locked. Run only one build into it."))
        yield
    finally:
        with contextlib.suppress(OSError):
            for folder in made:
                os.rmdir(folder)
        os.close(descriptor)


def _birth(process: str) -> str:
    """When that process started, which tells it from a later one with its number. Empty if it is dead."""
    try:
        fields = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return ""
    return "" if fields[0] == "Z" else fields[19]


def this_process() -> str:
    birth = _birth(str(os.getpid()))
    return f"{os.getpid()} {birth} {socket.gethostname()}" if birth else ""


def _is_running(process: str) -> bool | None:
    """None where that cannot be told from here."""
    number, birth, host = [*process.split(" ", 2), "", ""][:3]
    return _birth(number) == birth if host == socket.gethostname() and number.isdigit() else None


@dataclass
class Lease:
    """A file that names the build in charge, for object stores and clusters, where no kernel lock reaches.

    A build that finds another's name in it stops, so a wrong guess about who is dead never mixes two datasets.
    """

    output: Folder
    token: str
    process: str = ""  # set where the build lives and dies with one process
    has_launcher: bool = True  # which takes and frees a local folder's lease itself
    _last_beat: float = field(default=0, init=False, repr=False, compare=False)

    @property
    def is_taken_by_a_worker(self) -> bool:
        return self.output.is_remote or not self.has_launcher

    def _holder(self) -> dict[str, str] | None:
        data = self.output.read_if_present(_LEASE)
        try:
            return None if data is None else dict(json.loads(data))
        except (ValueError, TypeError):
            return {}

    def write(self) -> None:
        self.output.write(_LEASE, json.dumps({"token": self.token, "process": self.process}).encode())

    def acquire(self) -> None:
        holder = self._holder()
        is_another = holder and holder.get("token") != self.token
        is_running = _is_running(str(holder.get("process"))) if holder and is_another else False
        if is_running:
            raise _taken(self.output)
        if is_running is None:
            message = (
                f"Another build left its mark in {self.output.url}. Watching {_SILENCE_SECONDS} s for signs of life."
            )
            activity.report(activity.Warned("lease", message))
            beat = self.output.read_if_present(_HEARTBEAT)
            for _ in range(_SILENCE_SECONDS):
                time.sleep(1)
                activity.working_on(self.output.path(_LEASE))
                if self.output.read_if_present(_HEARTBEAT) != beat or self._holder() != holder:
                    raise _taken(self.output)
        self.write()

    def check(self) -> None:
        holder = self._holder()
        if holder is None and not self.output.is_remote:
            raise ShardwrightError(
                f"The worker on {socket.gethostname()} does not see the same {self.output.url} as the machine that "
                "started the job. Mount that folder on every worker, or use s3:// or gs:// for OUTPUT."
            )
        if not holder or holder.get("token") != self.token:
            raise ShardwrightError(f"Another build has taken over {self.output.url}. Let that one finish.")

    def renew(self) -> None:
        if abs(time.time() - self._last_beat) >= _BEAT_SECONDS:
            self.check()
            if self.is_taken_by_a_worker:
                self.output.write(_HEARTBEAT, os.urandom(8).hex().encode())
            self._last_beat = time.time()

    def release(self) -> None:
        if (self._holder() or {}).get("token") == self.token:
            self.output.delete(_HEARTBEAT)
            self.output.delete(_LEASE)

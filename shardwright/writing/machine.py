"""Names this machine and this process, so that a later build can tell whether they are still there."""

import contextlib
import os
import socket
from pathlib import Path


def _birth(process: str) -> str:
    """When that process started, which tells it from a later one with its number. Empty if it is dead or unknown."""
    try:
        fields = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return ""
    return "" if fields[0] == "Z" else fields[19]


def this_process() -> str:
    return f"{os.getpid()} {_birth(str(os.getpid()))} {socket.gethostname()}"


def is_running(process: str) -> bool | None:
    """None where that cannot be told from here."""
    number, birth, host = [*process.split(" ", 2), "", ""][:3]
    if host != socket.gethostname() or not number.isdecimal():
        return None
    if birth:
        return _birth(number) == birth
    try:
        os.kill(int(number), 0)
    except (OSError, OverflowError) as error:
        return False if isinstance(error, ProcessLookupError) else None
    return None  # without /proc, it may be a later process with that number


def machine_names() -> list[str]:
    """The host's name outlasts a restart. The kernel's boot id is the same in all its containers."""
    names = [socket.gethostname()]
    with contextlib.suppress(OSError):
        names.append(Path("/proc/sys/kernel/random/boot_id").read_text().strip())
    return names

"""Turns the ways in which a job fails into one line for its user."""

import contextlib
import errno
import logging
import re
import signal
import threading
from collections.abc import Iterator

from shardwright.core import activity, errors
from shardwright.core.errors import ShardwrightError

KEPT = "Finished work is kept for the next run."
_LESS_MEMORY = "use fewer --workers or a lower --max-pixels"
_OUR_ERROR = re.compile(r"shardwright\.[\w.]+\.(\w+Error): (.+?)(?: \[while running .*)?$", re.MULTILINE)
# What a process brings on itself. Any other signal was sent from outside.
_CRASHES = (signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGABRT, signal.SIGTRAP)


def explained(error: BaseException) -> ShardwrightError | None:
    """For an error of a step that ran in this thread. None for a bug, which deserves its traceback."""
    if isinstance(error, ShardwrightError):
        return error.reworded(error.message.partition(" [while running")[0])
    if not _is_out_of_memory(error):
        return None
    place = f" at {file}" if (file := activity.file_in_hand()) else ""
    return ShardwrightError(f"Out of memory{place}. Free some, or {_LESS_MEMORY}. {KEPT}")


def _is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno == errno.ENOMEM):
        return True
    if type(error).__module__ == "cv2":
        return "Insufficient memory" in str(error) or "bad_alloc" in str(error)
    # Beam raises a RuntimeError in place of an error that it cannot add the step's name to.
    cause = error.__cause__ or error.__context__
    return isinstance(error, RuntimeError) and cause is not None and _is_out_of_memory(cause)


@contextlib.contextmanager
def raised_but_not_logged() -> Iterator[None]:
    """Beam logs the traceback of a step that fails in this thread, and then raises it too."""
    logger, thread = logging.getLogger("apache_beam.runners.common"), threading.get_ident()

    def is_kept(record: logging.LogRecord) -> bool:
        return record.thread != thread or not record.exc_info

    logger.addFilter(is_kept)
    try:
        yield
    finally:
        logger.removeFilter(is_kept)


def dead_worker(status: int, file: str) -> ShardwrightError:
    """`status` is an exit status, or minus a signal's number."""
    name = {number.value: number.name for number in signal.Signals}.get(-status, f"signal {-status}")
    if status < 0 and -status not in (*_CRASHES, signal.SIGKILL):
        return ShardwrightError(f"A worker was stopped from outside, by {name}. Run the command again. {KEPT}")
    cause = f"was killed by {name}" if status < 0 else f"exited with status {status}"
    hint = "Run the command again."
    if file:
        cause, hint = f"{cause} while it worked on {file}", "Move that file away, and run the command again."
    if -status == signal.SIGKILL:
        hint = f"If memory ran out, {_LESS_MEMORY}."
    return ShardwrightError(f"A worker {cause}. {hint} {KEPT}")


def ours_in(text: str) -> ShardwrightError | None:
    """From a cluster, our errors arrive as text inside the runner's own."""
    if not (found := _OUR_ERROR.search(text)):
        return None
    kind: type[ShardwrightError] = getattr(errors, found[1], ShardwrightError)
    return kind(found[2])


def cause_of(error: Exception) -> str:
    lines = str(error).splitlines() or [type(error).__name__]
    cause = next((line for line in reversed(lines) if re.search(r"Error|Exception", line)), " ".join(lines))
    return cause.strip()[:600].rstrip(".")

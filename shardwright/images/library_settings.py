"""Sets libraries' global settings for one call, and restores those of the host program."""

import contextlib
import logging
import os
import sys
import threading
import warnings
from collections.abc import Iterator

from shardwright.images.limits import raise_if_out_of_memory

# Two threads that overlapped would each put back what the other had set.
_TURN = threading.RLock()


@contextlib.contextmanager
def settings(owner: object, **values: object) -> Iterator[None]:
    with _TURN:
        before = {name: getattr(owner, name) for name in values}
        try:
            for name, value in values.items():
                setattr(owner, name, value)
            yield
        finally:
            for name, value in before.items():
                setattr(owner, name, value)


@contextlib.contextmanager
def no_warnings() -> Iterator[None]:
    with _TURN, warnings.catch_warnings(action="ignore"):
        yield


def no_log(name: str) -> contextlib.AbstractContextManager[None]:
    return settings(logging.getLogger(name), disabled=True)


@contextlib.contextmanager
def no_standard_error() -> Iterator[None]:
    """libtiff and its like print from C, and name no file. The reject says what went wrong."""
    with _TURN, contextlib.ExitStack() as undo:
        # Where the program started without a standard error, descriptor 2 is some other file.
        if sys.__stderr__ is not None:
            with contextlib.suppress(OSError), open(os.devnull, "wb", buffering=0) as nowhere:
                kept = os.dup(2)
                undo.callback(os.close, kept)
                undo.callback(os.dup2, kept, 2)
                os.dup2(nowhere.fileno(), 2)
        yield


@contextlib.contextmanager
def ffmpeg_errors() -> Iterator[list[tuple[int, str, str]]]:
    """Gathers what FFmpeg logs in this thread: a level, the name of its component, and a text."""
    from av import logging as log

    with _TURN:
        level, skips_repeated = log.get_level(), log.get_skip_repeated()
        log.set_level(log.ERROR)
        log.set_skip_repeated(False)
        try:
            with log.Capture() as errors:
                yield errors
        finally:
            log.set_level(level)
            log.set_skip_repeated(skips_repeated)


@contextlib.contextmanager
def one_opencv_thread() -> Iterator[None]:
    """Each core has its own worker already. No pixel depends on this, so threads need not take turns."""
    import cv2

    before = cv2.getNumThreads()
    if before > 1:
        cv2.setNumThreads(1)
    try:
        yield
    except cv2.error as error:
        raise_if_out_of_memory(str(error))
        raise
    finally:
        if before > 1:
            cv2.setNumThreads(before)

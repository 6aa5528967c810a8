"""Progress events, and which file a worker is on."""

import contextlib
import logging
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(frozen=True)
class Started:
    phase: str
    total: int


@dataclass(frozen=True)
class Advanced:
    phase: str
    amount: int
    reused: bool = False


@dataclass(frozen=True)
class Warned:
    topic: str
    message: str


class Watcher:
    def working_on(self, name: str) -> None:
        """A sign of life, with the file in hand if there is one."""

    def report(self, event: object) -> None:
        if isinstance(event, Warned):
            logging.getLogger("shardwright").warning(event.message)


# Each thread has its own values, so two jobs in one program never hear of each other.
_watcher = ContextVar[Watcher]("watcher")
_in_hand = ContextVar("file in hand", default="")


@contextlib.contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    """The watcher hears of the work of this thread, and of threads that are given a copy of its context."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def working_on(name: str) -> None:
    _in_hand.set(name)
    if watcher := _watcher.get(None):
        watcher.working_on(name)


def file_in_hand() -> str:
    return _in_hand.get()


def report(event: object) -> None:
    _watcher.get(Watcher()).report(event)

"""How running work tells whoever watches it what it is doing.

The local runner watches its workers through this, for progress and to notice a hang. On a cluster nobody
does, and warnings go to the worker's log. No result depends on it.
"""

import logging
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


_watcher = Watcher()


def watch(watcher: Watcher) -> Watcher:
    """Installs this process's watcher, and returns the one that it replaces."""
    global _watcher
    replaced, _watcher = _watcher, watcher
    return replaced


def working_on(name: str) -> None:
    _watcher.working_on(name)


def report(event: object) -> None:
    _watcher.report(event)

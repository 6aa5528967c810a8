"""Shows what the workers report: a bar on a terminal, plain lines in a log."""

import shutil
import sys
import time
from typing import Any

from shardwright.model import activity
from shardwright.model.text import count, duration, printable
from shardwright.storage.mailbox import Delivered

_REDRAW_SECONDS, _LOG_SECONDS, _BAR = 0.1, 10.0, 24


class Progress(activity.Watcher):
    def __init__(self, is_shown: bool) -> None:
        self.is_shown = is_shown
        self.result: dict[str, Any] | None = None
        self._is_terminal = is_shown and sys.stderr.isatty()
        self._warned: set[str] = set()
        self._has_bar = False
        self._start("Finding files", 0)

    def _start(self, phase: str, total: int) -> None:
        self._phase, self._total, self._done, self._reused = phase, total, 0, 0
        self._started = self._shown = time.monotonic()

    def report(self, event: object) -> None:
        if isinstance(event, Delivered):
            self.result = event.result
        elif isinstance(event, activity.Warned) and event.topic not in self._warned:
            self._warned.add(event.topic)
            self.say(f"Warning: {event.message}") if self.is_shown else super().report(event)
        elif isinstance(event, activity.Started):
            self._start(event.phase, event.total)
            self._draw() if self._is_terminal else self.say(f"{event.phase}: {event.total:,} to do")
        elif isinstance(event, activity.Advanced) and event.phase == self._phase:
            self._done += event.amount
            self._reused += event.amount * event.reused
            if self._done == self._total and self._reused:
                self.say(f"Reused {count(self._reused, 'image')} of {self._total:,} from an earlier run.")
            self.tick()

    def tick(self) -> None:
        if time.monotonic() - self._shown >= (_REDRAW_SECONDS if self._is_terminal else _LOG_SECONDS):
            self._draw() if self._is_terminal else self.say(self._line(bar=False))
            self._shown = time.monotonic()

    def _line(self, bar: bool) -> str:
        elapsed = time.monotonic() - self._started
        if not self._total:
            return f"{self._phase}: {duration(elapsed)}"
        filled = _BAR * self._done // self._total
        drawn = f" [{'#' * filled}{'.' * (_BAR - filled)}]" if bar else ":"
        line = f"{self._phase}{drawn} {self._done:,}/{self._total:,}"
        if rate := (self._done - self._reused) / max(elapsed, 1e-3):
            line += f", {rate:,.{0 if rate >= 10 else 1}f}/s, {duration((self._total - self._done) / rate)} left"
        return line

    def _draw(self) -> None:
        columns = shutil.get_terminal_size().columns - 1
        sys.stderr.write(f"\r{self._line(bar=columns >= 78)[:columns]}\x1b[K")
        sys.stderr.flush()
        self._has_bar = True

    def say(self, message: str) -> None:
        self.close()
        if self.is_shown:
            print(printable(message), file=sys.stderr, flush=True)

    def close(self) -> None:
        if self._has_bar:
            sys.stderr.write("\r\x1b[K")
            sys.stderr.flush()
            self._has_bar = False

"""Shows what the workers report: a bar on a terminal or in a notebook, plain lines in a log."""

import sys
import time
from importlib import import_module
from typing import IO, Any, cast

import rich.console
import rich.progress

from shardwright.core import activity
from shardwright.core.text import count, duration, printable
from shardwright.pipeline.streams import ForgivingStream

_REDRAW_SECONDS, _LOG_SECONDS = 0.1, 10.0


class _TerminalBar:
    def __init__(self, console: rich.console.Console) -> None:
        self._bar = rich.progress.Progress(
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(24),
            rich.progress.TextColumn("{task.fields[figures]}", markup=False),
            console=console,
            auto_refresh=False,  # its thread would keep the next pool from forking
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )

    def draw(self, phase: str, done: int, total: int, figures: str) -> None:
        for task in self._bar.task_ids:
            self._bar.remove_task(task)
        self._bar.add_task(phase, total=total or None, completed=done, figures=figures)
        self._show()

    def _show(self) -> None:
        if not self._bar.live.is_started:
            self._bar.start()
            self._bar.console.show_cursor()  # a kill would leave it hidden

    def clear(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()


class _NotebookBar(_TerminalBar):
    """One output of the cell, updated in place. rich's own way needs ipywidgets."""

    _output: Any = None

    def _show(self) -> None:
        table = self._bar.make_tasks_table(self._bar.tasks)
        if self._output:
            self._output.update(table)
        else:
            self._output = import_module("IPython.display").DisplayHandle()  # only a notebook has IPython
            self._output.display(table)


class Progress(activity.Watcher):
    def __init__(self, is_shown: bool | None) -> None:
        """None shows it in a notebook only."""
        self._stream = ForgivingStream(sys.stderr)
        console = rich.console.Console(file=cast(IO[str], self._stream), force_terminal=self._stream.isatty())
        self.is_shown = console.is_jupyter if is_shown is None else is_shown
        self._bar: _TerminalBar | None = None
        if self.is_shown and (console.is_jupyter or console.is_interactive):
            self._bar = _NotebookBar(console) if console.is_jupyter else _TerminalBar(console)
        self._warned: set[str] = set()
        self._start("Finding files", 0)

    def _start(self, phase: str, total: int) -> None:
        self._phase, self._total, self._done, self._reused = phase, total, 0, 0
        self._started = self._shown = time.monotonic()

    def report(self, event: object) -> None:
        if isinstance(event, activity.Warned) and event.topic not in self._warned:
            self._warned.add(event.topic)
            if self.is_shown:
                self.say(f"Warning: {event.message}")
            else:
                super().report(event)
        elif isinstance(event, activity.Started):
            self._start(event.phase, event.total)
            if self._bar:
                self._show()
            else:
                self.say(f"{event.phase}...")
        elif isinstance(event, activity.Advanced) and event.phase == self._phase:
            self._advance(event)

    def _advance(self, event: activity.Advanced) -> None:
        self._done += event.amount
        if event.reused:
            self._reused += event.amount
        if self._done == self._total and self._reused:
            self.say(f"Reused {count(self._reused, 'image')} of {self._total:,} from an earlier run.")
        if self._done == self._total and self._bar:
            self._show()
        self.tick()

    def tick(self) -> None:
        if time.monotonic() - self._shown >= (_REDRAW_SECONDS if self._bar else _LOG_SECONDS):
            self._show()

    def _show(self) -> None:
        if self._bar:
            self._bar.draw(printable(self._phase), self._done, self._total, self._figures())
        else:
            self.say(f"{self._phase}: {self._figures()}")
        self._shown = time.monotonic()

    def _figures(self) -> str:
        elapsed = time.monotonic() - self._started
        if not self._total:
            return duration(elapsed)
        figures = f"{self._done:,}/{self._total:,}"
        if rate := (self._done - self._reused) / max(elapsed, 1e-3):  # reused work says nothing of the speed
            figures += f", {rate:,.{0 if rate >= 10 else 1}f}/s, {duration((self._total - self._done) / rate)} left"
        return figures

    def say(self, message: str) -> None:
        self.close()
        if self.is_shown:
            self._stream.write(f"{printable(message)}\n")

    def close(self) -> None:
        if self._bar:
            self._bar.clear()

"""Takes the commands and the programs from a page of the manual, and runs them."""

import contextlib
import io
import re
import runpy
import shlex
import sys
from pathlib import Path
from unittest import mock

from shardwright.pipeline import cli
from shardwright.pipeline.runners.launcher import Launcher
from tests import eager
from tests.helpers import ROOT

PAGES = [ROOT / "README.md", ROOT / "docs/tutorial.md", *sorted(ROOT.glob("docs/guides/*.md"))]
TOP = ""  # the heading of what stands above a page's first section
RUNNABLE = ("sh", "console", "python")
_SIZE_OR_TIME = re.compile(r"[\d.,]+ ([KMG]?B|s)\b")


def sections(page):
    """The blocks under each heading, as pairs of a language and a text."""
    _, *parts = re.split(r"^##+ (.*)\n", f"## {TOP}\n{(ROOT / page).read_text()}", flags=re.MULTILINE)
    return {
        heading: re.findall(r"^```(\w+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
        for heading, text in zip(parts[::2], parts[1::2], strict=True)
    }


def commands_in(text):
    return [shlex.split(line, comments=True) for line in text.replace("\\\n", "").splitlines()]


def run_eagerly(words):
    """Returns what the command printed."""
    program, *arguments = words
    printed = io.StringIO()
    with contextlib.redirect_stdout(printed):
        if program == "python":
            with mock.patch.object(sys, "argv", arguments):
                runpy.run_path(str(ROOT / arguments[0]), run_name="__main__")
        else:
            assert program == "shardwright"
            is_job = arguments[0] != "inspect"
            assert cli.main([*arguments, "--direct_running_mode=in_memory"] if is_job else arguments) == 0
    return printed.getvalue()


class Section:
    """A reader who follows one section, in the current folder."""

    def __init__(self, page, heading):
        self.page, self.blocks = page, sections(page)[heading]
        self.printed = ""  # by the last command

    def table(self):
        """The CSV file that the section shows."""
        (text,) = (text for language, text in self.blocks if language == "csv")
        return text

    def commands(self):
        return [words for language, text in self.blocks if language == "sh" for words in commands_in(text)]

    def follow(self, replacing=None, **names):
        """Runs every block in order, and returns the programs' variables. `replacing` swaps one text for another."""
        with mock.patch.object(Launcher, "run", eager._run):
            for language, text in self.blocks:
                if replacing:
                    text = text.replace(*replacing)
                if language == "python":
                    exec(text, names)
                elif language == "console":
                    self._compare(*text.removeprefix("$ ").split("\n", 1))
                elif language == "sh":
                    for words in commands_in(text):
                        self.printed = run_eagerly(words)
        return names

    def _compare(self, command, shown):
        self.printed = run_eagerly(shlex.split(command))
        real = [_comparable(line) for line in self.printed.replace(str(Path.cwd()), "/data").splitlines()]
        missing = [line for line in shown.splitlines() if line.strip() != "…" and _comparable(line) not in real]
        assert not missing, self.printed


def _comparable(line):
    return _SIZE_OR_TIME.sub("N", line).split()

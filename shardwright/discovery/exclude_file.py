"""The names in the file of --exclude."""

import contextlib
import csv
import functools
import io
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass

from shardwright.core.filenames import comparable
from shardwright.discovery.inputs import Inputs
from shardwright.discovery.previous import input_folders, joined_names, remembered
from shardwright.labels.table import reading
from shardwright.tables.table import decode

REMEMBERED = "by an earlier --exclude"  # the detail of an exclusion that this run's file does not list
_AUDIT = "audit.json"
_SUSPECTS_HEADER = re.compile(r'[\s,;]*(?P<row>"?filename"?(?P<separator>[,;\t]))', re.IGNORECASE)


@dataclass(frozen=True)
class Exclusions:
    inputs: Inputs

    @functools.cached_property
    def _text(self) -> str:
        if not (file := self.inputs.exclude_file):
            return ""
        with reading(file):
            return decode(file.folder.read(file.name), self.inputs.options.label_encoding)[0]

    @functools.cached_property
    def names(self) -> frozenset[str]:
        if not self.inputs.exclude_file:
            return frozenset()
        root = comparable(self.inputs.source.root.url).rstrip("/") + "/"
        names = (comparable(name).removeprefix(root).removeprefix("./") for name in _names_in(self._text))
        return frozenset(self._with_folders(names))

    def _with_folders(self, names: Iterable[str]) -> Iterable[str]:
        """A list from before a second INPUT was added still means the images of the first."""
        if not joined_names(self.inputs):
            return names
        folders = tuple(f"{comparable(name)}/" for name in input_folders(self.inputs, remembered(self.inputs)))
        return (name if name.startswith(folders) else folders[0] + name for name in names)

    @functools.cached_property
    def clears(self) -> bool:
        """Whether the file is empty, which ends the exclusions that a dataset remembers."""
        is_empty = bool(self.inputs.options.exclude) and not self._text.strip()
        return is_empty and not self._is_of_a_clean_audit()

    def _is_of_a_clean_audit(self) -> bool:
        """Such a list is empty because the earlier exclusions worked."""
        if not (file := self.inputs.exclude_file) or file.name != "exclude.txt" or self.names:
            return False
        with contextlib.suppress(ValueError, KeyError, TypeError, RecursionError):
            return bool(json.loads(file.folder.read_if_present(_AUDIT) or b"")["exclude"] == [])
        return False


def _names_in(text: str) -> list[str]:
    """One on each line, or the first column of an audit's suspects.csv, also as a spreadsheet saves it again."""
    if header := _SUSPECTS_HEADER.match(text):
        _, *rows = csv.reader(io.StringIO(text[header.start("row") :], newline=""), delimiter=header["separator"])
        return [row[0].strip() for row in rows if row and row[0].strip()]
    return [_name(line.strip()) for line in re.split(r"\r\n?|\n", text) if line.strip()]


def _name(line: str) -> str:
    """A name that a plain line cannot hold is written as a JSON string."""
    with contextlib.suppress(ValueError):
        return str(json.loads(line)) if line.startswith('"') else line
    return line.strip('"')

"""The names in the file of --exclude."""

import contextlib
import functools
import json
import re
from dataclasses import dataclass

from shardwright.core.filenames import comparable
from shardwright.discovery.inputs import Inputs
from shardwright.labels.table import reading
from shardwright.tables.table import decode


@dataclass(frozen=True)
class Exclusions:
    inputs: Inputs

    @functools.cached_property
    def names(self) -> frozenset[str]:
        if not (file := self.inputs.exclude_file):
            return frozenset()
        with reading(file):
            lines = re.split(r"\r\n?|\n", decode(file.folder.read(file.name), self.inputs.options.label_encoding)[0])
        root = comparable(self.inputs.source.root.url).rstrip("/") + "/"
        return frozenset(
            comparable(_name(line.strip())).removeprefix(root).removeprefix("./") for line in lines if line.strip()
        )


def _name(line: str) -> str:
    """A name that a plain line cannot hold is written as a JSON string."""
    with contextlib.suppress(ValueError):
        return str(json.loads(line)) if line.startswith('"') else line
    return line.strip('"')

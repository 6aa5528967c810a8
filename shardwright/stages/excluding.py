"""--exclude. It acts after the splits are cut, so that the other images stay where an audit found them."""

import contextlib
import functools
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from shardwright.labels.spelling import comparable
from shardwright.labels.tables.decoding import decode
from shardwright.labels.tables.rows import reading
from shardwright.model.rejects import Reason, Rejected
from shardwright.model.sample import Planned
from shardwright.model.text import count
from shardwright.stages.inputs import Inputs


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


def exclude(planned: Iterable[Planned], exclusions: Exclusions) -> Iterator[Planned]:
    for each in planned:
        yield Rejected(each.name, Reason.EXCLUDED) if comparable(each.name) in exclusions.names else each


def exclusion_warnings(excluded: int, inputs: Inputs) -> list[str]:
    given = len(Exclusions(inputs).names)
    if excluded >= given:
        return []
    return [
        f"{given - excluded:,} of the {count(given, 'name')} in --exclude fit no image. "
        "Write each as a record's filename has it: the path below INPUT."
    ]

"""--exclude. It acts after the splits are cut, so that the other images stay where an audit found them."""

import contextlib
import functools
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from shardwright.building.duplicates import with_digests
from shardwright.building.inputs import Inputs
from shardwright.building.update_index import version_of
from shardwright.core.filenames import comparable
from shardwright.core.outcome import PreviousEntry, Status
from shardwright.core.rejects import Reason, Rejected
from shardwright.core.sample import PlanItem, Sample
from shardwright.core.text import count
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


def mark_excluded(planned: Iterable[PlanItem], exclusions: Exclusions) -> Iterator[PlanItem]:
    """These names replace those that the dataset remembers."""
    for each in planned:
        is_named = comparable(each.name) in exclusions.names
        if isinstance(each, Sample):
            yield replace(each, is_excluded=True) if is_named else each
        elif isinstance(each, Rejected):
            yield Rejected(each.name, Reason.EXCLUDED) if is_named else each
        elif is_named:
            yield each.for_history(Status.EXCLUDED)
        elif each.status is not Status.EXCLUDED:
            yield each
        elif each.digest:
            yield each.for_history(Status.ABSENT)


def leave_out_excluded(planned: Iterable[PlanItem], inputs: Inputs) -> Iterator[PlanItem]:
    """The history knows them by their content, so that an exclusion follows a renamed file."""
    excluded = []
    for each in planned:
        if isinstance(each, Sample) and each.is_excluded:
            excluded.append(each)
        else:
            yield each
    for sample in with_digests(excluded, inputs):
        yield Rejected(sample.name, Reason.EXCLUDED)
        version = version_of(sample.file)
        yield PreviousEntry(sample.name, sample.split, sample.digest, sample.group, Status.EXCLUDED, version)


def with_unmatched_exclusions(history: Iterable[PreviousEntry], inputs: Inputs) -> Iterator[PreviousEntry]:
    """A name that fits no image today is remembered too."""
    unmatched = set(Exclusions(inputs).names)
    for entry in history:
        if entry.status is Status.EXCLUDED:
            unmatched.discard(comparable(entry.name))
        yield entry
    yield from (PreviousEntry(name, "", status=Status.EXCLUDED) for name in sorted(unmatched))


def exclusion_warnings(excluded: int, inputs: Inputs) -> list[str]:
    given = len(Exclusions(inputs).names)
    if excluded >= given:
        return []
    return [
        f"{given - excluded:,} of the {count(given, 'name')} in --exclude fit no image. "
        "Write each as a record's filename has it: the path below INPUT."
    ]

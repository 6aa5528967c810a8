"""The listing that a trial works on: all of a small input, or a bounded sample of a large one with its labels."""

import heapq
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from shardwright.core.filenames import without_extension
from shardwright.core.hashing import hash64
from shardwright.core.listing import File, Ignored, Row
from shardwright.core.patterns import BAND_WILDCARD
from shardwright.discovery.dicom_tags import key_tags
from shardwright.discovery.inputs import Inputs
from shardwright.discovery.listing import Task, list_branches, list_rest
from shardwright.labels.column_source import Claim, ColumnSource
from shardwright.labels.join import Join, JoinItem
from shardwright.sources.base import Branch

MOST_WHOLE = 20_000  # files of INPUT
MOST_SAMPLED = 4_000
MOST_CLAIMS = 200_000  # rows or label files of one source
_MOST_IN_A_BRANCH, _FEWEST_FROM_A_BRANCH = 50_000, 40


class ListingSample(NamedTuple):
    items: list[JoinItem]
    is_whole: bool  # otherwise, a row without an image says nothing, unless it is among the orphans
    orphans: frozenset[str] = frozenset()  # the sample's share of the claims that no image of the whole input fits


def sample_listing(join: Join, inputs: Inputs) -> ListingSample:
    # The name of an image of bands, and a key in a header, are not known yet.
    has_keys = BAND_WILDCARD not in inputs.options.input_wildcards and not key_tags(inputs.options)
    has_claims = has_keys and any(source.rounds for source in join.sources)
    listed = files = list(islice(_everything(None, join, inputs), (MOST_CLAIMS if has_claims else MOST_WHOLE) + 1))
    is_whole = len(files) <= MOST_WHOLE
    if not is_whole:
        files = list(_spread(Task(Branch()), MOST_SAMPLED, join, inputs))
    lacks_files, claims, orphans = has_keys and not is_whole, list[JoinItem](), list[Claim]()
    for at, source in enumerate(join.sources):
        own = list(islice(_everything(at, join, inputs), MOST_CLAIMS + 1))
        lacks_claims = len(own) > MOST_CLAIMS
        if lacks_files and len(listed) <= MOST_CLAIMS:
            orphans += _orphans(listed, own, source, join, share=len(files) / len(listed))
        if lacks_files or lacks_claims:
            own, claimed = _claims_for(files, own, source, join)
            if lacks_claims:  # the others may have theirs further on
                files = [each for each in files if not _is_unclaimed(each, source, claimed)]
            is_whole = False
        claims += own
    return ListingSample([*claims, *orphans, *files], is_whole, frozenset(each.name for each in orphans))


def _orphans(files: list[JoinItem], own: list[JoinItem], source: ColumnSource, join: Join, share: float) -> list[Claim]:
    """That share of the source's claims which are for none of the files."""
    fitting = set(map(id, _claims_for(files, own, source, join)[0]))
    found = [each for each in own if isinstance(each, Claim) and id(each) not in fitting]
    return found[: math.ceil(share * len(found))]


def _everything(source: int | None, join: Join, inputs: Inputs) -> Iterator[JoinItem]:
    """In the build's own three rounds. A Parquet file needs them all: files, row groups and rows."""
    for top in list_branches(Task(Branch(), source), join, inputs):
        for below in list_branches(top, join, inputs):
            for batch in list_rest(below, join, inputs):
                yield from batch


def _spread(task: Task, most: int, join: Join, inputs: Inputs) -> Iterator[JoinItem]:
    """Folders side by side give the same names and subfolders, so that files which belong together stay together."""
    files, tasks = list[JoinItem](), list[Task]()
    for found in list_branches(task, join, inputs):
        if isinstance(found, Task):
            tasks.append(found)
        else:
            files.extend(found)
        if len(files) + len(tasks) > _MOST_IN_A_BRANCH:
            break
    named = [each for each in files if isinstance(each, File | Row | Ignored)]
    yield from (each for each in files if not isinstance(each, File | Row | Ignored))
    own = heapq.nsmallest(most // 2 if tasks else most, named, key=lambda each: _order_of_file(each, inputs))
    yield from own
    left = most - len(own)
    chosen = heapq.nsmallest(max(1, left // _FEWEST_FROM_A_BRANCH), tasks, key=_order_of_branch)
    for each in chosen:
        yield from _spread(each, left // len(chosen), join, inputs)


def _order_of_file(file: File | Row | Ignored, inputs: Inputs) -> tuple[int, str]:
    """At random, so that names which start with their class give every class. A number is what partners share."""
    band = inputs.search.band_of(file.name)
    name = (band[1] if band else file.name).rpartition("/")[2]
    shared = max(re.findall("[0-9]+", without_extension(name)), key=len, default=without_extension(name))
    return hash64(0, "sample", shared), name


def _order_of_branch(task: Task) -> int:
    return hash64(0, "sample", repr((task.branch.name.rpartition("/")[2], task.branch.place)))


def _is_unclaimed(item: JoinItem, source: ColumnSource, claimed: set[str]) -> bool:
    return isinstance(item, File | Row) and item.name.startswith(source.scope) and item.name not in claimed


def _claims_for(
    files: Iterable[JoinItem], listed: list[JoinItem], source: ColumnSource, join: Join
) -> tuple[list[JoinItem], set[str]]:
    """What the source has listed, without the claims that can be for none of the images. Also the images claimed."""
    kept: list[JoinItem] = [each for each in listed if not isinstance(each, Claim)]
    claims = [each for each in listed if isinstance(each, Claim)]
    waiting = {each.name: each for each in files if isinstance(each, File | Row) and each.name.startswith(source.scope)}
    names = set(waiting)
    for round in (each for each in join.rounds if each in source.rounds):
        by_key = defaultdict[str, list[str]](list)
        for name, image in waiting.items():
            by_key[join.key(image, round)].append(name)
        others = []
        for claim in claims if waiting else ():
            if images := by_key.get(join.key(claim, round)):
                kept.append(claim)
                for name in images:
                    waiting.pop(name, None)
            else:
                others.append(claim)
        claims = others
    return kept, names - waiting.keys()

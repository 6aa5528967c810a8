"""A file name for each record: its own where that is safe, always below OUTPUT, and unlike any other."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from shardwright.commands.extract.plan import ExtractPlan
from shardwright.commands.extract.safe_names import folded, name_for_yolo, safe_name
from shardwright.core.hashing import hash64
from shardwright.core.splits import split_kind
from shardwright.dataset.records import Record

_NUMBERED = re.compile(r"(~[0-9]+)+$")


class ProposedName(NamedTuple):
    task: int
    number: int
    name: str


def proposed_name(record: Record, format: str, task: int, number: int, listing: ExtractPlan) -> str:
    """With labels in metadata.csv, the record's own. Otherwise it is the folders that tell a build the split."""
    split, shard, _ = listing.tasks[task]
    name = safe_name(record.text("filename"), format, f"{split}-{shard:05d}-{number:06d}")
    file = name.rpartition("/")[2]
    if listing.yolo:
        file = name_for_yolo(file)
    if listing.manifest.features.has_spatial_target:
        return f"images/{listing.folders[split]}/{file}"
    if listing.yolo:
        classes = [listing.yolo.folders[id] for id in record.class_ids() if id in listing.yolo.folders]
        return "/".join([listing.folders[split], *classes[:1], file])
    if listing.is_tabled:
        return name
    top = name.partition("/")[0]
    is_there = top == split if listing.needs_split_folders else split_kind(top.lower()) == split_kind(split)
    return name if is_there else f"{split}/{name}"


def _identity(name: str) -> str:
    """A mask has its image's name without the extension, so that is left out."""
    return folded(name.rpartition(".")[0])


def proposed_name_bucket(named: ProposedName, buckets: int) -> int:
    """All names that could meet, also once they are numbered, are in one bucket."""
    return hash64(0, "name", _NUMBERED.sub("", _identity(named.name))) % buckets


def renamed(names: Iterable[ProposedName]) -> Iterator[ProposedName]:
    """The first to want a name keeps it. Only the others come out, as name~2, name~3."""
    wanting = defaultdict[str, list[ProposedName]](list)
    for named in sorted(names):
        wanting[_identity(named.name)].append(named)
    taken = set(wanting)
    for identity, (_, *others) in wanting.items():
        copy = 1
        for named in others:
            while f"{identity}~{(copy := copy + 1)}" in taken:
                pass
            taken.add(f"{identity}~{copy}")
            stem, _, ending = named.name.rpartition(".")
            yield named._replace(name=f"{stem}~{copy}.{ending}")

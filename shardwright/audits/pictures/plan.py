"""What an audit reads, and how the reading is shared out."""

import math
import statistics
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from shardwright.audits.pictures.records import SplitPictures
from shardwright.dataset.shards import open_splits
from shardwright.model import activity
from shardwright.model.errors import UsageError
from shardwright.model.names import is_training
from shardwright.storage import Folder

AUDITING = "Auditing"
_TINY, _SAMPLED, _MOST_LANES, _BUCKET_RECORDS = 32, 15, 16, 20_000


class Task(NamedTuple):
    """Every `step`th record of one file. Reading past a record costs a hundredth of decoding it."""

    file: int
    first: int
    step: int


@dataclass(frozen=True)
class AuditPlan:
    files: list[tuple[SplitPictures, int]]  # each is a split, and a position among its shards
    measured_splits: list[str]
    tiny_below: int  # of the shorter side
    buckets: int


def plan_audit(path: Folder, workers: int) -> tuple[AuditPlan, list[Task]]:
    splits = [
        SplitPictures(name, shards.checked())
        for name, shards in open_splits(path).items()
        if any(next(shards.records(at), None) is not None for at in range(len(shards.checked().shards)))
    ]
    if not splits:
        raise UsageError(f"{path.url} holds no records, so there is nothing to audit. Check the path.")
    files = [(split, at) for split in splits for at in range(len(split.shards.shards))]
    sizes = [split.shards.shards[at].size for split, at in files]
    lanes = [min(_MOST_LANES, max(1, math.ceil(4 * workers * size / sum(sizes)))) for size in sizes]
    tasks = [Task(file, first, step) for file, step in enumerate(lanes) for first in range(step)]
    records = sum(map(_about_how_many, splits))
    activity.report(activity.Started(AUDITING, records))
    names = [split.name for split in splits]
    training = [name for name in names if is_training(name)]
    return AuditPlan(files, training or names, _tiny_below(splits[0]), 4 + records // _BUCKET_RECORDS), tasks


def _about_how_many(split: SplitPictures) -> int:
    shards = split.shards.shards
    if split.shards.manifest:
        return sum(shard.entry.records for shard in shards if shard.entry)
    first = islice((record for at in range(len(shards)) for record in split.shards.records(at)), 100)
    return round(sum(shard.size for shard in shards) / (statistics.fmean(map(len, first)) + 16))


def _tiny_below(split: SplitPictures) -> int:
    """Among pictures of 28 pixels, one of 28 is not tiny."""
    opened = (each for at in range(len(split.shards.shards)) for _, each in split.every(at, 0, 1, in_full=False))
    sides = [min(each.size) for each in islice(opened, _SAMPLED) if each.pixels is not None]
    return min(_TINY, max(4, statistics.median_high(sides or [2 * _TINY]) // 2))

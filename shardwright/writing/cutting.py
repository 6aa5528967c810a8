"""Where a split's records are cut into shards.

Positions are bytes into the split's records, or their numbers under --shard-records. A record
belongs to the shard that holds its middle.
Most cuts are plain arithmetic. Record sizes are looked up only where that could cost a shard or break the cap.
"""

import functools
import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

from shardwright.core.counts import UNPLANNED, FinishedPart
from shardwright.core.errors import UsageError

# Past this, one shard saved is not worth one worker's reading sizes for each cut.
_MOST_EXACT_SHARDS = 2000
MOST_SHARDS = 99_999  # as for --num-shards
_MOST_UNEVEN = 0.1  # of the mean


class Shard(NamedTuple):
    split: str
    number: int
    total: int
    start: int
    end: int
    parts: tuple[tuple[str, int], ...]  # each one's id, and the position of its first byte


class _Boundaries:
    """The positions between records, with each part's sizes read on demand."""

    def __init__(self, parts: Sequence[FinishedPart], sizes_of: Callable[[str], Sequence[int]]) -> None:
        self.starts = [0, *accumulate(part.bytes for part in parts)]
        self.total = self.starts[-1]
        self._within = functools.lru_cache(64)(
            lambda at: list(accumulate(sizes_of(parts[at].id), initial=self.starts[at]))
        )

    def _around(self, position: int) -> list[int]:
        return self._within(bisect_right(self.starts, position) - 1)

    def floor(self, position: int) -> int:
        if not 0 < position < self.total:
            return 0 if position <= 0 else self.total
        return (around := self._around(position))[bisect_right(around, position) - 1]

    def ceil(self, position: int) -> int:
        if not 0 < position < self.total:
            return 0 if position <= 0 else self.total
        return (around := self._around(position))[bisect_left(around, position)]

    def furthest(self, start: int, most: int) -> int:
        """The end of the longest shard from `start`. A record over the cap has a shard to itself."""
        return max(self.floor(start + most), self.ceil(start + 1))


def plan_shards(
    parts: Sequence[FinishedPart], cap: int, wanted: int | None, sizes_of: Callable[[str], Sequence[int]]
) -> list[Shard]:
    """`parts` are those of one split, in order. `wanted` is --num-shards."""
    parts = [part for part in parts if part.records]
    if not parts:
        return []
    boundaries = _Boundaries(parts, sizes_of)
    cuts = _cuts(boundaries, sum(p.records for p in parts), max(p.longest for p in parts), cap, wanted)
    return _shards(parts, boundaries.starts, cuts)


def cut_as_planned(parts: Sequence[FinishedPart], cap: int | None) -> list[Shard]:
    """The shards that the parts of one split were made for. There are none if one is over the cap, empty or uneven."""
    if parts[0].shard == UNPLANNED:
        return []
    sizes = [sum(part.bytes for part in same) for _, same in groupby(parts, lambda part: part.shard)]
    mean = sum(sizes) / len(sizes)
    if not all(0 < size <= (cap or size) and abs(size - mean) <= _MOST_UNEVEN * mean for size in sizes):
        return []
    parts = [part for part in parts if part.records]
    return _shards(parts, [0, *accumulate(part.bytes for part in parts)], [0, *accumulate(sizes)])


def plan_by_count(parts: Sequence[FinishedPart], records: int) -> list[Shard]:
    """Each shard but the last has so many `records`."""
    parts = [part for part in parts if part.records]
    starts = [0, *accumulate(part.records for part in parts)]
    if math.ceil(starts[-1] / records) > MOST_SHARDS:
        raise UsageError(
            f"--shard-records {records:,} would cut {parts[0].split} into over {MOST_SHARDS:,} shards. Raise it, and "
            "run the command again."
        )
    return _shards(parts, starts, [*range(0, starts[-1], records), starts[-1]])


def _shards(parts: Sequence[FinishedPart], starts: list[int], cuts: list[int]) -> list[Shard]:
    shards = []
    for number, (start, end) in enumerate(pairwise(cuts)):
        touched = range(bisect_right(starts, start) - 1, bisect_left(starts, end))
        sources = tuple((parts[at].id, starts[at]) for at in touched)
        shards.append(Shard(parts[0].split, number, len(cuts) - 1, start, end, sources))
    return shards


def _cuts(boundaries: _Boundaries, records: int, longest: int, cap: int, wanted: int | None) -> list[int]:
    total = boundaries.total
    # An arithmetic cut is off by half a record at most, so this many shards are sure to fit.
    safe = 1 if total <= cap else math.ceil(total / (cap - longest)) if cap > 3 * longest else None
    if wanted:
        shards, cap = min(wanted, records), total
    elif safe and (safe == math.ceil(total / cap) or safe > _MOST_EXACT_SHARDS):
        shards = safe
    else:
        shards = position = 0
        while position < total:
            shards, position = shards + 1, boundaries.furthest(position, cap)
    if (wanted or shards == safe) and total // shards > longest:
        return [total * number // shards for number in range(shards + 1)]
    most = min(cap, math.ceil(total / shards) + longest - 1)
    return _exact_cuts(boundaries, shards, max(1, most - 2 * longest), most)


def _exact_cuts(boundaries: _Boundaries, shards: int, least: int, most: int) -> list[int]:
    """Finds the span that each cut can reach from the start, then picks the evenest from the end."""
    reach = [(0, 0)]
    for _ in range(shards - 1):
        reach.append((boundaries.ceil(reach[-1][0] + least), boundaries.furthest(reach[-1][1], most)))
    cuts = [boundaries.total]
    for number in reversed(range(shards)):
        end = cuts[-1]
        earliest = max(reach[number][0], min(boundaries.ceil(end - most), boundaries.floor(end - 1)))
        latest = min(reach[number][1], boundaries.floor(end - least))
        even = boundaries.total * number // shards
        nearest = min(boundaries.floor(even), boundaries.ceil(even), key=lambda cut: abs(cut - even))
        cuts.append(min(latest, max(earliest, nearest)))
    return cuts[::-1]


def records_in(shard: Shard, part_start: int, sizes: Sequence[int]) -> range:
    """Which of a part's records belong to this shard."""
    doubled_middles = [2 * end - size for size, end in zip(sizes, accumulate(sizes), strict=True)]
    first, last = (bisect_left(doubled_middles, 2 * (cut - part_start)) for cut in (shard.start, shard.end))
    return range(first, last)

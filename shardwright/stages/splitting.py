"""--split: each class gets the same shares, and no worker sees more than a cell of one."""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from shardwright.model.hashing import hash64
from shardwright.model.items import Item
from shardwright.model.options.build import BuildOptions
from shardwright.model.tally import Tally, counter
from shardwright.stages.labelling import class_names
from shardwright.stages.plan import Plan

CELL_SIZE = 65_536


def _is_pooled(item: Item, plan: Plan) -> bool:
    return not item.problem and item.split in plan.pooled_splits


def _unit(item: Item) -> str:
    """What must not be torn apart."""
    return f"group/{item.group}" if item.group else item.name


def bucket_count(plan: Plan) -> int:
    return max(4, math.ceil(plan.candidates / CELL_SIZE))


def split_stably(items: Iterable[Item], plan: Plan, options: BuildOptions) -> Iterator[Item]:
    names, shares = zip(*options.split or (), strict=True)
    limits = [share / sum(shares) * 2**64 for share in accumulate(shares[:-1])]
    for item in items:
        if _is_pooled(item, plan):
            item = item._replace(split=names[bisect_right(limits, hash64(options.seed, "split", _unit(item)))])
        yield item


def group_bucket(item: Item, plan: Plan) -> int:
    return hash64(0, "group", _unit(item)) % bucket_count(plan)


def stratify(items: Iterable[Item], plan: Plan) -> Iterator[Item]:
    """An image counts for its rarest class, and a group for the class of most of its images."""
    groups = defaultdict(list)
    for item in items:
        if not _is_pooled(item, plan):
            yield item
            continue
        rarest = min(class_names(item.label), key=plan.counts.classes.__getitem__, default="")
        if item.group:
            groups[item.group].append((rarest, item))
        else:
            yield item._replace(stratum=f"={rarest}")
    for members in groups.values():
        commonest = Counter(sorted(rarest for rarest, _ in members)).most_common(1)[0][0]
        # A mark on one member lets the group be counted once, wherever its members travel.
        yield from (item._replace(stratum=f"={commonest}", copy=at) for at, (_, item) in enumerate(members))


@dataclass
class StratumSizes(Tally):
    units: Counter[str] = counter()

    @classmethod
    def of(cls, items: Iterable[Item]) -> "StratumSizes":
        return cls(Counter(item.stratum for item in items if item.stratum and not item.copy))


Quotas = dict[str, tuple[int, ...]]


def make_quotas(strata: StratumSizes, options: BuildOptions) -> Quotas:
    """What one class loses in rounding, the next makes up for, so small classes still fill every split."""
    shares = [share for _, share in options.split or ()]
    owed = [0.0] * len(shares)
    order = sorted(strata.units, key=lambda stratum: (hash64(options.seed, "stratum", stratum), stratum))
    return {stratum: _apportion(strata.units[stratum], shares, owed) for stratum in order}


def _apportion(total: int, shares: Sequence[float], owed: list[float]) -> tuple[int, ...]:
    exact = [round(total * share / sum(shares), 6) for share in shares]
    seats = [math.floor(amount) for amount in exact]
    largest = shares.index(max(shares))

    def claim(at: int) -> tuple[bool, bool, float]:
        # A class that training never sees cannot be learnt, so the largest split is served first.
        return at == largest and not seats[at], exact[at] > seats[at], owed[at] + exact[at] - seats[at]

    for at in sorted(range(len(shares)), key=claim, reverse=True)[: total - sum(seats)]:
        seats[at] += 1
    owed[:] = [debt + amount - given for debt, amount, given in zip(owed, exact, seats, strict=True)]
    return tuple(seats)


def _cell(item: Item, quotas: Quotas) -> int:
    cells = math.ceil(sum(quotas[item.stratum]) / CELL_SIZE)
    return hash64(0, "cell", _unit(item)) % cells if cells > 1 else 0


def cell_bucket(item: Item, plan: Plan, quotas: Quotas) -> int:
    if not item.stratum:
        return group_bucket(item, plan)
    return (hash64(0, "bucket", item.stratum) + _cell(item, quotas)) % bucket_count(plan)


def split_cells(items: Iterable[Item], quotas: Quotas, options: BuildOptions) -> Iterator[Item]:
    names, shares = zip(*options.split or (), strict=True)
    cells: dict[tuple[str, int], dict[str, list[Item]]] = defaultdict(lambda: defaultdict(list))
    for item in items:
        if item.stratum:
            cells[item.stratum, _cell(item, quotas)][_unit(item)].append(item)
        else:
            yield item
    for (stratum, _), units in cells.items():
        order = sorted(units, key=lambda unit: (hash64(options.seed, "split", unit), unit))
        seats = quotas[stratum]
        if sum(seats) != len(order):
            seats = _apportion(len(order), shares, [0.0] * len(shares))
        for unit, at in zip(order, _deal([len(units[unit]) for unit in order], seats, shares), strict=True):
            for item in units[unit]:
                yield Item(*item[:5], names[at], *item[6:8])


def _deal(sizes: list[int], seats: Sequence[int], shares: Sequence[float]) -> Iterator[int]:
    """The split of each unit. Groups go where most images are lacking, and every split with a seat gets one."""
    if max(sizes) == min(sizes):
        yield from (at for at, taken in enumerate(seats) for _ in range(taken))
        return
    lacking = {at: share * sum(sizes) for at, share in enumerate(shares) if seats[at]}
    empty = set(lacking)
    for position, size in enumerate(sizes):
        at = max(sorted(empty) if len(sizes) - position <= len(empty) else lacking, key=lacking.__getitem__)
        lacking[at] -= size
        empty.discard(at)
        yield at

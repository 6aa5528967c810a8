"""--split: each class gets the same shares, and no worker sees more than a cell of one."""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from msgspec import Struct
from msgspec.structs import replace

from shardwright.model.hashing import hash64
from shardwright.model.options.build import BuildOptions
from shardwright.model.rejects import Rejected
from shardwright.model.sample import Planned, Sample
from shardwright.model.tally import Tally, counter
from shardwright.stages.plan import Plan

CELL_SIZE = 65_536


class Stratified(Struct, frozen=True, gc=False):
    sample: Sample
    stratum: str
    is_counted: bool = True  # only one member of a group is, wherever the others travel


def _unit(each: Planned) -> str:
    """What must not be torn apart."""
    return f"group/{each.group}" if isinstance(each, Sample) and each.group else each.name


def bucket_count(plan: Plan) -> int:
    return max(4, math.ceil(plan.candidates / CELL_SIZE))


def split_stably(planned: Iterable[Planned], plan: Plan, options: BuildOptions) -> Iterator[Planned]:
    names, shares = zip(*options.split or (), strict=True)
    limits = [share / sum(shares) * 2**64 for share in accumulate(shares[:-1])]
    for each in planned:
        if isinstance(each, Sample) and each.split in plan.pooled_splits:
            each = replace(each, split=names[bisect_right(limits, hash64(options.seed, "split", _unit(each)))])
        yield each


def group_bucket(each: Planned, plan: Plan) -> int:
    return hash64(0, "group", _unit(each)) % bucket_count(plan)


def stratify(planned: Iterable[Planned], plan: Plan) -> Iterator[Planned | Stratified]:
    """An image counts for its rarest class, and a group for the class of most of its images."""
    groups = defaultdict(list)
    for each in planned:
        if isinstance(each, Rejected) or each.split not in plan.pooled_splits:
            yield each
            continue
        rarest = min(each.target.classes(), key=plan.counts.classes.__getitem__, default="")
        if each.group:
            groups[each.group].append((rarest, each))
        else:
            yield Stratified(each, f"={rarest}")
    for members in groups.values():
        commonest = Counter(sorted(rarest for rarest, _ in members)).most_common(1)[0][0]
        yield from (Stratified(sample, f"={commonest}", not at) for at, (_, sample) in enumerate(members))


@dataclass
class StratumSizes(Tally):
    units: Counter[str] = counter()

    @classmethod
    def of(cls, marked: Iterable[Planned | Stratified]) -> "StratumSizes":
        return cls(Counter(each.stratum for each in marked if isinstance(each, Stratified) and each.is_counted))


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


def _cell(marked: Stratified, quotas: Quotas) -> int:
    cells = math.ceil(sum(quotas[marked.stratum]) / CELL_SIZE)
    return hash64(0, "cell", _unit(marked.sample)) % cells if cells > 1 else 0


def cell_bucket(each: Planned | Stratified, plan: Plan, quotas: Quotas) -> int:
    if not isinstance(each, Stratified):
        return group_bucket(each, plan)
    return (hash64(0, "bucket", each.stratum) + _cell(each, quotas)) % bucket_count(plan)


def split_cells(marked: Iterable[Planned | Stratified], quotas: Quotas, options: BuildOptions) -> Iterator[Planned]:
    names, shares = zip(*options.split or (), strict=True)
    cells: dict[tuple[str, int], dict[str, list[Sample]]] = defaultdict(lambda: defaultdict(list))
    for each in marked:
        if isinstance(each, Stratified):
            cells[each.stratum, _cell(each, quotas)][_unit(each.sample)].append(each.sample)
        else:
            yield each
    for (stratum, _), units in cells.items():
        order = sorted(units, key=lambda unit: (hash64(options.seed, "split", unit), unit))
        seats = quotas[stratum]
        if sum(seats) != len(order):
            seats = _apportion(len(order), shares, [0.0] * len(shares))
        for unit, at in zip(order, _deal([len(units[unit]) for unit in order], seats, shares), strict=True):
            yield from (replace(sample, split=names[at]) for sample in units[unit])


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

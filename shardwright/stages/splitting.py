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
    is_settled: bool = False  # an update keeps it in its split


def _unit(each: Planned) -> str:
    """What must not be torn apart."""
    return f"group/{each.group}" if isinstance(each, Sample) and each.group else each.name


def _earlier_split(sample: Sample, plan: Plan) -> str:
    """Empty unless an update finds the image in one of the splits that --split cuts."""
    return sample.earlier.split if sample.earlier and sample.earlier.split in plan.cut_splits else ""


def bucket_count(plan: Plan) -> int:
    return max(4, math.ceil(plan.candidates / CELL_SIZE))


def split_stably(planned: Iterable[Planned], plan: Plan, options: BuildOptions) -> Iterator[Planned]:
    names, shares = zip(*options.split or (), strict=True)
    limits = [share / sum(shares) * 2**64 for share in accumulate(shares[:-1])]
    for each in planned:
        if isinstance(each, Sample) and each.split in plan.pooled_splits:
            drawn = names[bisect_right(limits, hash64(options.seed, "split", _unit(each)))]
            each = replace(each, split=_earlier_split(each, plan) or drawn)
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
            yield _marked(each, rarest, True, _earlier_split(each, plan))
    for members in groups.values():
        commonest = Counter(sorted(rarest for rarest, _ in members)).most_common(1)[0][0]
        joined = min(filter(None, (_earlier_split(sample, plan) for _, sample in members)), default="")
        for at, (_, sample) in enumerate(sorted(members, key=lambda member: member[1].name)):
            yield _marked(sample, commonest, not at, _earlier_split(sample, plan) or joined)


def _marked(sample: Sample, stratum: str, is_counted: bool, split: str) -> Stratified:
    return Stratified(replace(sample, split=split) if split else sample, f"={stratum}", is_counted, bool(split))


@dataclass
class StratumSizes(Tally):
    units: Counter[str] = counter()  # those that still need a split
    settled: Counter[tuple[str, str]] = counter()  # by stratum and split

    @classmethod
    def of(cls, marked: Iterable[Planned | Stratified]) -> "StratumSizes":
        sizes = cls()
        for each in (each for each in marked if isinstance(each, Stratified) and each.is_counted):
            if each.is_settled:
                sizes.settled[each.stratum, each.sample.split] += 1
            else:
                sizes.units[each.stratum] += 1
        return sizes


Quotas = dict[str, tuple[int, ...]]


def make_quotas(strata: StratumSizes, options: BuildOptions) -> Quotas:
    """What one class loses in rounding, the next makes up for, so small classes still fill every split."""
    shares = [share for _, share in options.split or ()]
    owed = [0.0] * len(shares)
    order = sorted(strata.units, key=lambda stratum: (hash64(options.seed, "stratum", stratum), stratum))
    quotas = {}
    for stratum in order:
        new, taken = strata.units[stratum], [strata.settled[stratum, name] for name, _ in options.split or ()]
        lacking = [max(0, (new + sum(taken)) * share / sum(shares) - n) for share, n in zip(shares, taken, strict=True)]
        quotas[stratum] = _apportion(new, lacking if any(taken) else shares, owed, is_new=not any(taken))
    return quotas


def _apportion(total: int, shares: Sequence[float], owed: list[float], is_new: bool = True) -> tuple[int, ...]:
    exact = [round(total * share / sum(shares), 6) for share in shares]
    seats = [math.floor(amount) for amount in exact]
    largest = shares.index(max(shares))

    def claim(at: int) -> tuple[bool, bool, float]:
        # A class that training never sees cannot be learnt, so the largest split is served first.
        return is_new and at == largest and not seats[at], exact[at] > seats[at], owed[at] + exact[at] - seats[at]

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
    if each.is_settled:
        return group_bucket(each.sample, plan)
    return (hash64(0, "bucket", each.stratum) + _cell(each, quotas)) % bucket_count(plan)


def split_cells(marked: Iterable[Planned | Stratified], quotas: Quotas, options: BuildOptions) -> Iterator[Planned]:
    names, shares = zip(*options.split or (), strict=True)
    cells: dict[tuple[str, int], dict[str, list[Sample]]] = defaultdict(lambda: defaultdict(list))
    for each in marked:
        if not isinstance(each, Stratified):
            yield each
        elif each.is_settled:
            yield each.sample
        else:
            cells[each.stratum, _cell(each, quotas)][_unit(each.sample)].append(each.sample)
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

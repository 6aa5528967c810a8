"""--split and --folds: each class gets the same shares, and no worker holds more than a cell of images.

Groups, relatives and identical files are dealt first, as units (see `groups`). Single images then fill what each class
lacks in each split.
"""

import functools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import neg

from msgspec.structs import replace

from shardwright.core.errors import Candidate, UsageError
from shardwright.core.hashing import hash64
from shardwright.core.sample import PlanItem, Sample
from shardwright.core.split_round import CELL_SIZE, SplitRound
from shardwright.core.tally import Tally, counter, listed
from shardwright.core.text import count, flag
from shardwright.splitting.groups import Links, Unit, unit_key

Quotas = dict[str, tuple[int, ...]]  # by stratum: how many single images go to each split


@dataclass
class StratumSizes(Tally):
    single: Counter[str] = counter()  # those that still need a split
    settled: Counter[tuple[str, str]] = counter()  # by stratum and split
    bound: int = 0  # images that go wherever another one of their unit does
    largest: list[int] = listed(keep=1, key=neg)  # the size of the largest unit of relatives

    @classmethod
    def of(cls, values: Iterable[PlanItem | Unit], deal: SplitRound, links: Links) -> "StratumSizes":
        sizes, single = cls(), []
        for each in values:
            if isinstance(each, Unit):
                sizes.settled.update({(stratum, each.split): images for stratum, images in each.sizes.items()})
                sizes.bound += sum(each.sizes.values()) - 1
                if each.has_relatives and not (each.held or each.beside):
                    sizes.largest.append(sum(each.sizes.values()))
            elif deal.takes(each) and not unit_key(each, deal, links):
                if each.previous and (split := deal.previous_split(each.previous)):
                    sizes.settled[deal.stratum(each), split] += 1
                else:
                    single.append(deal.stratum(each))
        sizes.single.update(single)
        return sizes.trimmed()


def _check_enough_groups(strata: StratumSizes, deal: SplitRound) -> None:
    """Raises UsageError if relatives leave a split empty, or the smaller ones with under a quarter of their due."""
    images, largest = strata.single.total() + strata.settled.total(), max(strata.largest, default=0)
    groups, due = images - strata.bound, images * (1 - max(deal.shares.values()))
    if largest > 1 and (groups < len(deal.shares) <= images or images - largest < due / 4):
        raise UsageError(
            f"Relatives, such as the slices of one patient or the tiles of one image, stay in one split. They make the "
            f"{count(images, 'image')} {count(groups, 'group')}, the largest of {largest:,}, and these are too few to "
            f"fill the {len(deal.shares)} splits of {flag(deal.purpose)}.",
            Candidate("to let relatives span splits, which flatters evaluation", split_group="none"),
        )


def make_quotas(strata: StratumSizes, deal: SplitRound) -> Quotas:
    """What one class loses in rounding, the next makes up for, so small classes still fill every split."""
    _check_enough_groups(strata, deal)
    shares = list(deal.shares.values())
    owed = [0.0] * len(shares)
    order = sorted(strata.single, key=lambda stratum: (hash64(deal.seed, "stratum", stratum), stratum))
    quotas = {}
    for stratum in order:
        new, taken = strata.single[stratum], [strata.settled[stratum, name] for name in deal.shares]
        lacking = [max(0, (new + sum(taken)) * share / sum(shares) - n) for share, n in zip(shares, taken, strict=True)]
        quotas[stratum] = _apportion(new, lacking if any(taken) else shares, owed, is_new=not any(taken))
    return quotas


def _apportion(total: int, shares: Sequence[float], owed: list[float], is_new: bool = True) -> tuple[int, ...]:
    exact = [round(total * share / sum(shares), 6) for share in shares]
    quota = [math.floor(amount) for amount in exact]
    largest = shares.index(max(shares))

    def claim(at: int) -> tuple[bool, bool, float]:
        # A class that training never sees cannot be learnt, so the largest split is served first.
        return is_new and at == largest and not quota[at], exact[at] > quota[at], owed[at] + exact[at] - quota[at]

    for at in sorted(range(len(shares)), key=claim, reverse=True)[: total - sum(quota)]:
        quota[at] += 1
    owed[:] = [debt + amount - given for debt, amount, given in zip(owed, exact, quota, strict=True)]
    return tuple(quota)


def _cell_count(stratum: str, quotas: Quotas) -> int:
    return math.ceil(sum(quotas[stratum]) / CELL_SIZE)


def _cell(sample: Sample, cells: int) -> int:
    return hash64(0, "cell", sample.name) % cells if cells > 1 else 0


def with_buckets(
    values: Iterable[PlanItem | Unit], deal: SplitRound, links: Links, quotas: Quotas
) -> Iterator[tuple[int, PlanItem | Unit]]:
    """A unit meets its images, and a single image the others of its cell."""
    cells_of = functools.cache(lambda stratum: (hash64(0, "bucket", stratum), _cell_count(stratum, quotas)))
    for each in values:
        if isinstance(each, Unit):
            bucket = hash64(0, "unit", each.key)
        elif not deal.takes(each):
            bucket = hash64(0, "unit", each.name)
        elif (key := unit_key(each, deal, links)) or deal.previous_split(each.previous):
            bucket = hash64(0, "unit", key or each.name)
        else:
            first, cells = cells_of(deal.stratum(each))
            bucket = first + _cell(each, cells)
        yield bucket % deal.buckets, each


def assign_splits(
    values: Iterable[PlanItem | Unit], deal: SplitRound, links: Links, quotas: Quotas
) -> Iterator[PlanItem]:
    unit_splits, members = dict[str, str](), list[tuple[str, Sample]]()
    cells: dict[tuple[str, int], dict[str, list[Sample]]] = defaultdict(lambda: defaultdict(list))
    cell_count = functools.cache(lambda stratum: _cell_count(stratum, quotas))
    for each in values:
        if isinstance(each, Unit):
            unit_splits[each.key] = each.split
        elif not deal.takes(each):
            yield each
        elif (key := unit_key(each, deal, links)) and not (each.is_excluded and deal.previous_split(each.previous)):
            members.append((key, each))
        elif split := deal.previous_split(each.previous) or deal.stable_split(name := deal.single_name(each)):
            yield replace(each, split=split)
        else:
            stratum = deal.stratum(each)
            cells[stratum, _cell(each, cell_count(stratum))][name].append(each)
    yield from (replace(sample, split=unit_splits[key]) for key, sample in members)
    for (stratum, _), by_name in cells.items():
        yield from _split_cell(by_name, quotas[stratum], deal)


def _split_cell(by_name: Mapping[str, list[Sample]], quota: Sequence[int], deal: SplitRound) -> Iterator[Sample]:
    """Rows of different files can share a name, and then share a split."""
    names, shares = list(deal.shares), list(deal.shares.values())
    order = sorted(by_name, key=lambda name: (hash64(deal.seed, deal.purpose, name), name))
    if sum(quota) != len(order):
        quota = _apportion(len(order), shares, [0.0] * len(shares))
    for name, at in zip(order, _fill([len(by_name[name]) for name in order], quota, shares), strict=True):
        for sample in by_name[name]:
            yield replace(sample, split=names[at])


def _fill(sizes: list[int], quota: Sequence[int], shares: Sequence[float]) -> Iterator[int]:
    """The split of each name. Uneven ones go where most images are lacking, and every split with a quota gets one."""
    if max(sizes) == min(sizes):
        yield from (at for at, taken in enumerate(quota) for _ in range(taken))
        return
    lacking = {at: share * sum(sizes) for at, share in enumerate(shares) if quota[at]}
    empty = set(lacking)
    for position, size in enumerate(sizes):
        at = max(sorted(empty) if len(sizes) - position <= len(empty) else lacking, key=lacking.__getitem__)
        lacking[at] -= size
        empty.discard(at)
        yield at

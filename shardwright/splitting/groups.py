"""Units: the images of a group, or a set of identical files, which must share a split.

Only each unit's counts are dealt, so memory depends neither on the size of a group nor on how many there are.
"""

import math
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

from msgspec import Struct

from shardwright.core.disjoint_sets import DisjointSets
from shardwright.core.errors import UsageError
from shardwright.core.hashing import hash64
from shardwright.core.outcome import PreviousEntry, Status
from shardwright.core.sample import PlanItem, Sample
from shardwright.core.split_round import CELL_SIZE, SplitRound
from shardwright.core.splits import held_out_order
from shardwright.core.tally import Tally, counter
from shardwright.core.text import flag

Links = Mapping[str, str]  # for groups that share identical files: the key of their one unit
_GROUP = "group/"
_SIZE = ""  # stands beside the strata for all images
_SIZE_WEIGHT = 10  # times that of all classes together, so that many small classes cannot starve a split
_MOST_SWAPPED, _MOST_PASSES = 300, 8


def group_key(group: str) -> str:
    """P01 and p01 are taken for one patient: joining two groups is harmless, and parting one is a leak."""
    return _GROUP + unicodedata.normalize("NFKC", group).casefold()


def unit_key(sample: Sample, links: Links) -> str:
    """Empty for a single image."""
    key = group_key(sample.group) if sample.group else sample.original
    return links.get(key, key)


@dataclass
class SharedFiles(Tally):
    pairs: Counter[tuple[str, str]] = counter()  # a group, and a set of identical files that reaches beyond it

    @classmethod
    def of(cls, planned: Iterable[PlanItem], deal: SplitRound) -> "SharedFiles":
        shared = (
            each for each in planned if deal.takes(each) and each.group and each.original and not each.is_excluded
        )
        return cls(Counter((group_key(each.group), each.original) for each in shared))


def link_groups(shared: SharedFiles) -> dict[str, str]:
    keys = sorted({key for pair in shared.pairs for key in pair}, key=lambda key: (not key.startswith(_GROUP), key))
    numbers, sets = {key: number for number, key in enumerate(keys)}, DisjointSets()
    for group, original in shared.pairs:
        sets.join(numbers[group], numbers[original])
    return {key: keys[sets.root(number)] for key, number in numbers.items()}


class Unit(Struct):
    key: str
    sizes: dict[str, int] = {}  # images by stratum
    held: dict[str, tuple[str, str]] = {}  # the splits that its images must keep, each with one's name and group
    former: set[str] = set()  # the splits of images that are gone or excluded
    names: set[str] = set()  # its groups, as they are written
    split: str = ""

    def hold(self, split: str, example: tuple[str, str]) -> None:
        self.held[split] = min(example, self.held.get(split, example))

    def absorb(self, other: "Unit") -> None:
        for stratum, images in other.sizes.items():
            self.sizes[stratum] = self.sizes.get(stratum, 0) + images
        for split, example in other.held.items():
            self.hold(split, example)
        self.former |= other.former
        self.names |= other.names


class _Units(dict[str, Unit]):
    def __missing__(self, key: str) -> Unit:
        return self.setdefault(key, Unit(key))


def count_units(planned: Iterable[PlanItem], deal: SplitRound, links: Links) -> Iterable[Unit]:
    """As far as these images go."""
    units = _Units()
    for each in planned:
        if isinstance(each, PreviousEntry) and each.group and (split := deal.previous_split(each)):
            units[links.get(key := group_key(each.group), key)].former.add(split)
        elif deal.takes(each) and (key := unit_key(each, links)):
            unit, stratum = units[key], deal.stratum(each)
            unit.sizes[stratum] = unit.sizes.get(stratum, 0) + 1
            unit.names.update(filter(None, [each.group]))
            if each.previous and (split := deal.previous_split(each.previous)):
                # A new file under the name of one that left earlier may be another image.
                is_same = each.previous.status is Status.WRITTEN or each.previous.digest == each.digest
                if is_same and not each.is_excluded:
                    unit.hold(split, (each.name, each.group))
                else:
                    unit.former.add(split)
    return units.values()


def unit_bucket(unit: Unit, deal: SplitRound) -> int:
    return hash64(0, "unit", unit.key) % deal.buckets


def _merged(pieces: Iterable[Unit]) -> list[Unit]:
    units = _Units()
    for piece in pieces:
        units[piece.key].absorb(piece)
    return [units[key] for key in sorted(units)]


def _two_splits(unit: Unit) -> str:
    (split, (name, group)), (other_split, (other_name, other_group)) = sorted(unit.held.items())[:2]
    groups = sorted({group, other_group} - {""}) or [unit.key.removeprefix(_GROUP)]
    subject = f"the group {groups[0]!r}"
    if len(set(map(group_key, groups))) > 1:
        subject = f"the groups {groups[0]!r} and {groups[1]!r}, which share identical files,"
    return f"{subject} in two splits: {name} is in {split}, and {other_name} is in {other_split}"


def settle_units(pieces: Iterable[Unit]) -> Iterator[Unit]:
    """A unit that the dataset knows gets its split. Raises UsageError for a group that has two."""
    for unit in _merged(pieces):
        if len(unit.held) > 1 and unit.key.startswith(_GROUP):
            raise UsageError(
                f"--update would put {_two_splits(unit)}. Correct the groups, leave out the images of one split with "
                "--exclude, or deal all splits anew with --overwrite."
            )
        if unit.sizes:
            unit.split = min(unit.held or unit.former, key=held_out_order, default="")
            yield unit


def count_groups(planned: Iterable[PlanItem], unlabelled: frozenset[str]) -> Iterable[Unit]:
    """No score is taken on an unlabelled split, so it may share groups with the others."""
    units = _Units()
    for each in planned:
        if isinstance(each, Sample) and each.group and each.split not in unlabelled:
            units[group_key(each.group)].hold(each.split, (each.name, each.group))
    return units.values()


def check_groups(pieces: Iterable[Unit], option: str) -> Tally:
    for unit in _merged(pieces):
        if len(unit.held) > 1:
            raise UsageError(
                f"The input's own splits break {flag(option)}. They put {_two_splits(unit)}. Correct the input, deal "
                f"its splits anew with a --split that names them all, or leave out {flag(option)}."
            )
    return Tally()


@dataclass
class UnitCounts(Tally):
    by_stratum: Counter[str] = counter()

    @classmethod
    def of(cls, units: Iterable[Unit], deal: SplitRound) -> "UnitCounts":
        return cls(Counter(_rarest(unit, deal) for unit in units))


def _rarest(unit: Unit, deal: SplitRound) -> str:
    return min(unit.sizes, key=lambda stratum: (deal.class_sizes.get(stratum[1:], math.inf), stratum))


def cell_count(counts: UnitCounts) -> tuple[int, dict[str, int]]:
    """In all, and for each class that needs several."""
    large = {stratum: math.ceil(n / CELL_SIZE) for stratum, n in counts.by_stratum.items() if n > CELL_SIZE}
    return math.ceil(counts.by_stratum.total() / CELL_SIZE), large


def unit_cell(unit: Unit, deal: SplitRound, cells: tuple[int, dict[str, int]]) -> int:
    """The units that have a rare class are dealt together."""
    stratum = _rarest(unit, deal)
    return (hash64(0, "bucket", stratum) + hash64(0, "cell", unit.key) % cells[1].get(stratum, 1)) % cells[0]


def deal_units(cell: Iterable[Unit], deal: SplitRound) -> list[Unit]:
    units = sorted(cell, key=lambda unit: unit.key)
    if deal.is_stable:
        for unit in units:
            unit.split = unit.split or deal.stable_split(_GROUP + min(unit.names) if unit.names else unit.key)
        return units
    balance = _Balance(units, deal.shares)

    def weight(unit: Unit) -> float:
        # The largest go first, so that the smaller can even them out. The seed varies that order.
        return balance.weight(unit) * (1 + hash64(deal.seed, deal.purpose, unit.key) / 2**62)

    free = sorted((unit for unit in units if not unit.split), key=weight, reverse=True)
    for unit in free:
        balance.place(unit)
    balance.improve(free)
    balance.fill_empty_splits([unit for unit in free if unit.key.startswith(_GROUP)])
    return units


class _Balance:
    """Minimises the sum of (a split's part of a class)² / the split's share, which is least where the two are equal."""

    def __init__(self, units: Sequence[Unit], shares: Mapping[str, float]) -> None:
        self._shares, totals = shares, Counter[str]()
        for unit in units:
            totals.update(unit.sizes)
        self._weights = {stratum: 1 / images**2 for stratum, images in totals.items()}
        self._weights[_SIZE] = _SIZE_WEIGHT * len(totals) / totals.total() ** 2
        self._vectors = {unit.key: [*sorted(unit.sizes.items()), (_SIZE, sum(unit.sizes.values()))] for unit in units}
        self._images = {split: defaultdict[str, int](int) for split in shares}
        for unit in units:
            self._count(unit, 1)

    def weight(self, unit: Unit) -> float:
        return sum(self._weights[stratum] * images**2 for stratum, images in self._vectors[unit.key])

    def _count(self, unit: Unit, sign: int) -> None:
        for stratum, images in self._vectors[unit.key] if unit.split else ():
            self._images[unit.split][stratum] += sign * images

    def _cost(self, unit: Unit, split: str) -> float:
        """Of adding a unit that is not there."""
        there, weights = self._images[split], self._weights
        added = (weights[stratum] * n * (2 * there[stratum] + n) for stratum, n in self._vectors[unit.key])
        return sum(added) / self._shares[split]

    def _move(self, unit: Unit, split: str) -> float:
        """Returns the change in cost."""
        self._count(unit, -1)
        change = self._cost(unit, split) - self._cost(unit, unit.split)
        unit.split = split
        self._count(unit, 1)
        return change

    def place(self, unit: Unit) -> bool:
        """Puts it where it costs least. Returns whether it moved."""
        self._count(unit, -1)
        was, unit.split = (
            unit.split,
            min(self._shares, key=lambda split: (self._cost(unit, split), split != unit.split)),
        )
        self._count(unit, 1)
        return unit.split != was

    def _swap(self, one: Unit, other: Unit) -> bool:
        """Only if that lowers the cost."""
        first, second = one.split, other.split
        if first == second:
            return False
        if self._move(one, second) + self._move(other, first) < -1e-12:
            return True
        self._move(one, first)
        self._move(other, second)
        return False

    def improve(self, free: Sequence[Unit]) -> None:
        for _ in range(_MOST_PASSES):
            changes = sum(map(self.place, free))
            changes += sum(self._swap(*pair) for pair in combinations(free[:_MOST_SWAPPED], 2))
            if not changes:
                return

    def fill_empty_splits(self, groups: Sequence[Unit]) -> None:
        """With few groups, a split that is too large is better than none."""
        for split in self._shares:
            spare = (unit for unit in groups if self._images[unit.split][_SIZE] > sum(unit.sizes.values()))
            if not self._images[split][_SIZE] and (unit := min(spare, key=self.weight, default=None)):
                self._move(unit, split)

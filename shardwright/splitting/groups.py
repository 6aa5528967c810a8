"""Units: the images that must share a split, as a named group, as relatives or as identical files.

Only each unit's counts are dealt, so memory depends neither on the size of a group nor on how many there are.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

from msgspec import Struct

from shardwright.core.disjoint_sets import DisjointSets
from shardwright.core.errors import REPLACING, UsageError
from shardwright.core.hashing import hash64
from shardwright.core.outcome import PreviousEntry
from shardwright.core.relatives import GROUP, IMAGE, group_key, image_key
from shardwright.core.sample import PlanItem, Sample
from shardwright.core.split_round import CELL_SIZE, SplitRound
from shardwright.core.splits import held_out_order
from shardwright.core.tally import Tally, counter
from shardwright.core.traced_file import own_name

Links = Mapping[str, str]  # for the keys that some image has together with another: the key of their one unit
_SIZE = ""  # stands beside the strata for all images
_SIZE_WEIGHT = 10  # times that of all classes together, so that many small classes cannot starve a split
_MOST_SWAPPED, _MOST_PASSES = 300, 8


def _keys(sample: Sample, deal: SplitRound) -> list[str]:
    """All that bind it to other images, the widest first."""
    keys = [group_key(sample.group)] if sample.group and deal.keeps_groups else []
    keys += sample.shared
    if sample.original and not (sample.shared and image_key(sample.digest) in sample.shared):
        keys.append(sample.original)
    return keys


def unit_key(sample: Sample, deal: SplitRound, links: Links) -> str:
    """Empty for a single image."""
    keys = _keys(sample, deal) if sample.group or sample.shared or sample.original else ()
    return links.get(keys[0], keys[0]) if keys else ""


@dataclass
class Bridges(Tally):
    pairs: Counter[tuple[str, str]] = counter()  # two keys of one image

    @classmethod
    def of(cls, planned: Iterable[PlanItem], deal: SplitRound) -> "Bridges":
        bridges = cls()
        if not deal.may_have_units:
            return bridges
        for each in planned:
            if deal.takes(each) and (each.shared or each.original) and not (each.is_excluded and each.original):
                widest, *others = _keys(each, deal)
                bridges.pairs.update((widest, other) for other in others)
        return bridges


def link_keys(bridges: Bridges) -> dict[str, str]:
    """A unit with a named group has that for its key."""
    keys = sorted({key for pair in bridges.pairs for key in pair}, key=lambda key: (not key.startswith(GROUP), key))
    numbers, sets = {key: number for number, key in enumerate(keys)}, DisjointSets()
    for one, other in bridges.pairs:
        sets.join(numbers[one], numbers[other])
    return {key: keys[sets.root(number)] for key, number in numbers.items()}


class Unit(Struct):
    key: str
    sizes: dict[str, int] = {}  # images by stratum
    held: dict[str, tuple[str, str]] = {}  # the splits that its images must keep, each with one's name and group
    former: set[str] = set()  # the splits of images that are gone or excluded
    beside: set[str] = set()  # the splits in which the dataset has its images' relatives
    stable_name: tuple[int, int, str] | None = None  # the least of its images', in the order of `_stable_name`
    has_relatives: bool = False
    split: str = ""

    def hold(self, split: str, example: tuple[str, str]) -> None:
        self.held[split] = min(example, self.held.get(split, example))

    def absorb(self, other: "Unit") -> None:
        for stratum, images in other.sizes.items():
            self.sizes[stratum] = self.sizes.get(stratum, 0) + images
        for split, example in other.held.items():
            self.hold(split, example)
        self.former |= other.former
        self.beside |= other.beside
        self.stable_name = min(filter(None, (self.stable_name, other.stable_name)), default=None)
        self.has_relatives |= other.has_relatives

    def add(self, sample: Sample, deal: SplitRound) -> None:
        stratum = deal.stratum(sample)
        self.sizes[stratum] = self.sizes.get(stratum, 0) + 1
        self.has_relatives |= bool(sample.shared)
        if sample.beside:
            self.beside.add(sample.beside)
        if deal.is_stable:
            self.stable_name = min(filter(None, (self.stable_name, _stable_name(sample, deal))))
        if split := deal.held_split(sample):
            self.hold(split, (sample.name, sample.group))
        elif split := deal.previous_split(sample.previous):
            self.former.add(split)


def _stable_name(sample: Sample, deal: SplitRound) -> tuple[int, int, str]:
    """What is least likely to change as files are added comes first. A copy's name is usually the longer one."""
    if sample.group and deal.keeps_groups:
        return 0, 0, GROUP + sample.group
    if sample.shared and not sample.shared[0].startswith(IMAGE):
        return 1, 0, sample.shared[0]
    name = own_name(sample.file)
    return 2, len(name), name


class _Units(dict[str, Unit]):
    def __missing__(self, key: str) -> Unit:
        return self.setdefault(key, Unit(key))


def count_units(planned: Iterable[PlanItem], deal: SplitRound, links: Links) -> Iterable[Unit]:
    """As far as these images go."""
    if not deal.may_have_units:
        return ()
    units = _Units()
    for each in planned:
        if isinstance(each, PreviousEntry) and each.group and (split := deal.previous_split(each)):
            units[links.get(key := group_key(each.group), key)].former.add(split)
        elif deal.takes(each) and (key := unit_key(each, deal, links)):
            units[key].add(each, deal)
    return units.values()


def unit_bucket(unit: Unit, deal: SplitRound) -> int:
    return hash64(0, "unit", unit.key) % deal.buckets


def _merged(pieces: Iterable[Unit]) -> list[Unit]:
    units = _Units()
    for piece in pieces:
        units[piece.key].absorb(piece)
    return [units[key] for key in sorted(units)]


def in_two_splits(key: str, held: Mapping[str, tuple[str, str]]) -> str:
    """`held` has an image's name and group for each split."""
    (split, (name, group)), (other_split, (other_name, other_group)) = sorted(held.items())[:2]
    groups = sorted({group, other_group} - {""}) or [key.removeprefix(GROUP)]
    subject = f"the group {groups[0]!r}"
    if len(set(map(group_key, groups))) > 1:
        subject = f"the groups {groups[0]!r} and {groups[1]!r}, which share identical files or relatives,"
    return f"{subject} in two splits: {name} is in {split}, and {other_name} is in {other_split}"


def settle_units(pieces: Iterable[Unit]) -> Iterator[Unit]:
    """A unit that the dataset knows gets its split. Raises UsageError for a group that has two."""
    for unit in _merged(pieces):
        if len(unit.held) > 1 and unit.key.startswith(GROUP):
            raise UsageError(
                f"--update would put {in_two_splits(unit.key, unit.held)}. Correct the groups, or exclude the "
                "images of one split.",
                REPLACING,
            )
        if unit.sizes:
            unit.split = min(unit.held or unit.beside or unit.former, key=held_out_order, default="")
            yield unit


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
            unit.split = unit.split or deal.stable_split(unit.stable_name[2] if unit.stable_name else unit.key)
        return units
    balance = _Balance(units, deal.shares)

    def weight(unit: Unit) -> float:
        # The largest go first, so that the smaller can even them out. The seed varies that order.
        return balance.weight(unit) * (1 + hash64(deal.seed, deal.purpose, unit.key) / 2**62)

    free = sorted((unit for unit in units if not unit.split), key=weight, reverse=True)
    for unit in free:
        balance.place(unit)
    balance.improve(free)
    balance.fill_empty_splits([unit for unit in free if unit.key.startswith(GROUP) or unit.has_relatives])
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

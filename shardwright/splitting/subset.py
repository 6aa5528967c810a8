"""--max-per-class and --limit: the images with the lowest hashes stay, so a subset grows and shrinks steadily."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from shardwright.core.errors import Candidate, UsageError
from shardwright.core.hashing import hash64
from shardwright.core.outcome import Status
from shardwright.core.rejects import Reason, Rejected
from shardwright.core.sample import PlanItem, Sample
from shardwright.core.splits import is_training
from shardwright.core.tally import Tally, counter
from shardwright.core.text import flag
from shardwright.discovery.plan import Plan
from shardwright.options.build import BuildOptions

_Stratum = tuple[str, ...]
_NEW_BIT = 128  # of a rank
MOST_HELD_RANKS = 1000  # for a larger subset, the ranks are first counted in cells


def _classes(each: Sample, plan: Plan, option: str) -> tuple[str, ...]:
    """Those whose limit it counts towards, the rarest first. None, where the option leaves it alone."""
    if option == "limit":
        return ("",)
    if not plan.classes:
        raise UsageError("--max-per-class needs classes, and these labels have none.", Candidate(max_per_class=None))
    names = set(each.classes()) if is_training(each.split) else ()
    return tuple(sorted(names, key=lambda name: (plan.counts.classes[name], name)))


def _stratum(classes: tuple[str, ...]) -> _Stratum:
    """With the commonest class too, so that images without it are at hand once it is full."""
    return classes[:1] + classes[-1:]


def _rank(sample: Sample, seed: int) -> int:
    """An update keeps the images that the dataset has. Records can share a name, as the tiles of one image do."""
    is_new = not sample.previous or sample.previous.status is not Status.WRITTEN
    file = sample.file
    among_namesakes = hash64(seed, "content", str(file.stamp)) >> 32 << 32 | hash64(0, "place", repr(file.place)) >> 32
    return is_new << _NEW_BIT | hash64(seed, "subset", sample.name) << 64 | among_namesakes


def _cell(rank: int, name: str, plan: Plan, option: str) -> int:
    """A class has about as many cells as each has images."""
    images = plan.candidates if option == "limit" else plan.counts.classes[name]
    return rank >> (_NEW_BIT - images.bit_length() // 2)


@dataclass
class RankCells(Tally):
    images: Counter[tuple[str, int]] = counter()  # by class and cell
    with_several: int = 0  # classes

    @classmethod
    def of(cls, planned: Iterable[PlanItem], plan: Plan, options: BuildOptions, option: str) -> "RankCells":
        cells = cls()
        for each in planned:
            if isinstance(each, Sample) and (classes := _classes(each, plan, option)):
                cells.images[classes[0], _cell(_rank(each, options.seed), classes[0], plan, option)] += 1
                cells.with_several += len(classes) > 1
        return cells


class Cut(NamedTuple):
    cell: int  # of a class's last image that stays. Only the ranks in this one have to be compared.
    images_below: int


def find_cuts(cells: RankCells, most: int) -> dict[str, Cut]:
    """None, where classes share images: whether one stays then depends on all that come before it."""
    if cells.with_several:
        return {}
    cuts, images = dict[str, Cut](), Counter[str]()
    for name, cell in sorted(cells.images):
        if images[name] < most:
            cuts[name] = Cut(cell, images[name])
        images[name] += cells.images[name, cell]
    return cuts


@dataclass
class LowestRanks(Tally):
    most: int = 0
    ranks: dict[_Stratum, list[tuple[int, tuple[str, ...]]]] = field(default_factory=dict)  # each with its classes

    @classmethod
    def of(
        cls, planned: Iterable[PlanItem], cuts: Mapping[str, Cut], plan: Plan, options: BuildOptions, option: str
    ) -> "LowestRanks":
        found, shared = cls(getattr(options, option)), dict[tuple[str, ...], tuple[str, ...]]()
        for each in planned:
            if isinstance(each, Sample) and (classes := _classes(each, plan, option)):
                rank, cut = _rank(each, options.seed), cuts.get(classes[0])
                if not cut or cut.cell == _cell(rank, classes[0], plan, option):
                    found.ranks.setdefault(_stratum(classes), []).append((rank, shared.setdefault(classes, classes)))
        return cls().absorb(found)

    def absorb(self, other: Self) -> Self:
        self.most = max(self.most, other.most)
        for stratum, ranks in other.ranks.items():
            self.ranks[stratum] = sorted([*self.ranks.get(stratum, ()), *ranks])[: self.most]
        return self


class Subset(NamedTuple):
    highest: dict[_Stratum, int]
    skipped: set[int]  # the ranks below those whose images have a class that is full


def highest_ranks(lowest: LowestRanks, cuts: Mapping[str, Cut]) -> Subset:
    """An image may have several classes. They take turns, each with the next of the images that it is rarest in."""
    by_rarest = defaultdict[str, list[tuple[int, tuple[str, ...]]]](list)
    for stratum, ranks in lowest.ranks.items():
        by_rarest[stratum[0]] += ranks
    turns = (
        (rank >> _NEW_BIT, turn, -len(classes), rank, classes)
        for ranks in by_rarest.values()
        for turn, (rank, classes) in enumerate(sorted(ranks))
    )
    images, subset = Counter({name: cut.images_below for name, cut in cuts.items()}), Subset({}, set())
    for *_, rank, classes in sorted(turns):
        if all(images[name] < lowest.most for name in classes):
            images.update(classes)
            subset.highest[_stratum(classes)] = rank
        else:
            subset.skipped.add(rank)
    return subset


def take_subset(
    planned: Iterable[PlanItem], subset: Subset, plan: Plan, options: BuildOptions, option: str
) -> Iterator[PlanItem]:
    for each in planned:
        if (
            not isinstance(each, Sample)
            or not (classes := _classes(each, plan, option))
            or (
                (rank := _rank(each, options.seed)) <= subset.highest.get(_stratum(classes), -1)
                and rank not in subset.skipped
            )
        ):
            yield each
        else:
            yield Rejected(each.name, Reason.LEFT_OUT, f"by {flag(option)}", annotations=each.target.annotations())
            yield from filter(None, [each.previous])

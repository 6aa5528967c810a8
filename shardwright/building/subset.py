"""--max-per-class and --limit: the images with the lowest hashes stay, so a subset grows and shrinks steadily."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Self

from shardwright.building.plan import Plan
from shardwright.core.hashing import hash64
from shardwright.core.outcome import Status
from shardwright.core.rejects import Reason, Rejected
from shardwright.core.sample import PlanItem, Sample
from shardwright.core.splits import is_training
from shardwright.core.tally import Tally
from shardwright.core.text import flag
from shardwright.options.build import BuildOptions


def _stratum(each: PlanItem, plan: Plan, option: str) -> str | None:
    """None for what the option leaves alone. An image counts for its rarest class."""
    if not isinstance(each, Sample):
        return None
    if option == "limit":
        return ""
    return (
        min(each.target.classes(), key=lambda name: (plan.counts.classes[name], name), default=None)
        if is_training(each.split)
        else None
    )


def _rank(sample: Sample, seed: int) -> int:
    """An update keeps the images that the dataset has."""
    is_new = not sample.previous or sample.previous.status is not Status.WRITTEN
    return is_new << 64 | hash64(seed, "subset", sample.name)


@dataclass
class LowestRanks(Tally):
    most: int = 0
    ranks: dict[str, list[int]] = field(default_factory=dict)  # by stratum

    @classmethod
    def of(cls, planned: Iterable[PlanItem], plan: Plan, options: BuildOptions, option: str) -> "LowestRanks":
        ranks = defaultdict[str, list[int]](list)
        for each in planned:
            if (stratum := _stratum(each, plan, option)) is not None and isinstance(each, Sample):
                ranks[stratum].append(_rank(each, options.seed))
        return cls().absorb(cls(getattr(options, option), ranks))

    def absorb(self, other: Self) -> Self:
        self.most = max(self.most, other.most)
        for stratum, ranks in other.ranks.items():
            self.ranks[stratum] = heapq.nsmallest(self.most, [*self.ranks.get(stratum, ()), *ranks])
        return self


def highest_ranks(lowest: LowestRanks) -> dict[str, int]:
    return {stratum: ranks[-1] for stratum, ranks in lowest.ranks.items()}


def take_subset(
    planned: Iterable[PlanItem], highest: dict[str, int], plan: Plan, options: BuildOptions, option: str
) -> Iterator[PlanItem]:
    for each in planned:
        stratum = _stratum(each, plan, option)
        if stratum is None or not isinstance(each, Sample) or _rank(each, options.seed) <= highest[stratum]:
            yield each
        else:
            yield Rejected(each.name, Reason.LEFT_OUT, f"by {flag(option)}", annotations=each.target.annotations())
            yield from filter(None, [each.previous])

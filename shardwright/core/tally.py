"""Counts that add up the same in any order, so that workers can make them piece by piece."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from heapq import nsmallest
from typing import Any, Self


def counter() -> Any:
    return field(default_factory=Counter)


def listed(keep: int | None = None, key: Callable[[Any], Any] | None = None) -> Any:
    """A list; with `keep`, only that many of its smallest values survive."""
    return field(default_factory=list, metadata={"keep": keep, "key": key})


@dataclass
class Tally:
    """Its fields are numbers, `counter()`, `listed()` or other tallies."""

    def absorb(self, other: Self) -> Self:
        for declared in fields(self):
            mine, theirs = getattr(self, declared.name), getattr(other, declared.name)
            if isinstance(mine, Counter):
                mine.update(theirs)
            elif isinstance(mine, Tally):
                mine.absorb(theirs)
            elif isinstance(mine, list):
                mine.extend(theirs)
            else:
                setattr(self, declared.name, mine + theirs)
        return self.trimmed()

    def trimmed(self) -> Self:
        for declared in fields(self):
            if keep := declared.metadata.get("keep"):
                setattr(self, declared.name, nsmallest(keep, getattr(self, declared.name), declared.metadata["key"]))
        return self


def by_count(counts: Mapping[Any, int]) -> dict[str, int]:
    return {str(name): number for name, number in sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))}

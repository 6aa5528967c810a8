"""Counts the classes of all a record's targets as one list of numbers, which `reshard` carries for each record."""

from collections import Counter
from collections.abc import Mapping

from shardwright.core.text import plain_text
from shardwright.dataset.records import Record
from shardwright.features.schema import Features

TargetCounts = dict[str, dict[str, int]]  # by target and class
_FIRST = 1 << 62  # above any id of the main target, which thereby still decides a record's stratum


class ClassCodes:
    def __init__(self, features: Features) -> None:
        pairs = [(target, name) for target, each in features.further_targets.items() for name in each.classes]
        self._codes = {pair: code for code, pair in enumerate(pairs, _FIRST)}

    def of(self, record: Record) -> list[int]:
        """The ids of the main target, and then a code for each further class."""
        further = (
            self._codes.get((target, plain_text(text)))
            for target, each in record.features.further_targets.items()
            for text in each.stored_classes(record.values(each))[1]
        )
        return [*record.class_ids(), *filter(None, further)]

    def counts(self, records: Mapping[tuple[str, int], int], split: str) -> TargetCounts:
        """`records` are by split and code."""
        counts: TargetCounts = {}
        for (target, name), code in self._codes.items():
            if number := records.get((split, code)):
                counts.setdefault(target, {})[name] = number
        return counts


def added(one: TargetCounts, other: TargetCounts) -> TargetCounts:
    return {name: dict(Counter(one.get(name)) + Counter(other.get(name))) for name in one | other}

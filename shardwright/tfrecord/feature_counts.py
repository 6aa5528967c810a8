"""The one schema that reads all of many Examples."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from shardwright.model.errors import UsageError
from shardwright.model.schema import Feature, Schema
from shardwright.model.tally import Tally, counter
from shardwright.tfrecord.example import Values


@dataclass
class FeatureCounts(Tally):
    records: int = 0
    kinds: Counter[tuple[str, str]] = counter()  # by key and type
    lengths: Counter[tuple[str, int]] = counter()

    def add(self, features: Mapping[str, Values]) -> None:
        self.records += 1
        for key, (kind, items) in features.items():
            self.kinds[key, kind] += 1
            self.lengths[key, len(items)] += 1

    def schema(self) -> Schema:
        """Raises UsageError where no parser could read them all."""
        kinds, lengths = defaultdict[str, set[str]](set), defaultdict[str, dict[int, int]](dict)
        for key, kind in self.kinds:
            kinds[key] |= {kind} - {"empty"}
        for (key, length), records in self.lengths.items():
            lengths[key][length] = records
        schema = {}
        for key in sorted(kinds):
            if len(kinds[key]) > 1:
                raise UsageError(
                    f"The feature {key!r} is {' in some records and '.join(sorted(kinds[key]))} in others, so no "
                    "parser can read them all. Give it one type throughout."
                )
            is_optional = sum(lengths[key].values()) < self.records
            fixed = None if is_optional or len(lengths[key]) > 1 else max(lengths[key]) or None
            schema[key] = Feature(min(kinds[key], default="int64"), fixed, fixed != 1, is_optional=is_optional)
        return schema

"""Finds relatives, binds them for a round of splitting, and checks the finished splits for them.

Only samples that have keys cross the shuffles here. Batches without any are handed on as they are.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, cast

from apache_beam.pvalue import PCollection

from shardwright.core.batch import Batch, batches
from shardwright.core.filenames import comparable
from shardwright.core.hashing import hash64
from shardwright.core.sample import PlanItem, Sample
from shardwright.core.split_round import SplitRound, bucket_count
from shardwright.discovery.inputs import Inputs
from shardwright.discovery.plan import Plan
from shardwright.splitting import bonds, leaks, relatives
from shardwright.transforms.base import Transform, call, call_flat, one
from shardwright.transforms.shuffles import Count, Merge, Regroup, on_values, values_of

Images = PCollection[Batch[PlanItem]]


class _JoinByName(Transform):
    """If `has_rows`, the samples that `takes` picks meet the rows of their name, and `join` makes samples of both."""

    def __init__(
        self, rows: Any, has_rows: Any, buckets: Any, takes: Callable[[Sample], bool], join: Callable[..., Any]
    ) -> None:
        super().__init__()
        self._rows, self._has_rows, self._buckets, self._takes, self._join = rows, has_rows, buckets, takes, join

    def expand(self, images: Images) -> Images:
        taken = images | call_flat(_taken, self._takes, self._has_rows)
        others = images | call_flat(_others, self._takes, self._has_rows)
        joined = taken | "Add the rows" >> Merge(self._rows) | Regroup(_name_bucket, self._buckets)
        return cast(Images, joined | on_values(self._join) | "Add the others" >> Merge(others))


def _taken(batch: Batch[PlanItem], takes: Callable[[Sample], bool], has_rows: bool) -> Iterator[Batch[Sample]]:
    if has_rows:
        yield from batches(each for each in batch if isinstance(each, Sample) and takes(each))


def _others(batch: Batch[PlanItem], takes: Callable[[Sample], bool], has_rows: bool) -> Iterator[Batch[PlanItem]]:
    if has_rows:
        yield from batches(each for each in batch if not (isinstance(each, Sample) and takes(each)))
    else:
        yield batch


def _name_bucket(each: Sample | bonds.Bond | relatives.ListedKeys, buckets: int) -> int:
    return hash64(0, "relatives", comparable(each.name)) % buckets


class FindRelatives(Transform):
    """Samples come out with all their keys."""

    def __init__(self, inputs: Inputs, plan: PCollection[Plan]) -> None:
        super().__init__()
        self._inputs, self._plan = inputs, plan

    def expand(self, images: Images) -> Images:
        inputs, plan = self._inputs, self._plan
        if relatives.may_have_lists(inputs):
            rows, has_rows = plan | call_flat(_listed_keys, inputs), one(plan | call(_has_lists, inputs))
            buckets = one(plan | call(_buckets_of_plan))
            images = images | _JoinByName(rows, has_rows, buckets, _is_any, relatives.with_listed_keys)
        if inputs.options.finds_groups:
            images = images | call(_with_keys, inputs, one(plan))
        return images


def _listed_keys(_: Plan, inputs: Inputs) -> Iterator[Batch[relatives.ListedKeys]]:
    return batches(relatives.read_lists(relatives.lists_in(inputs.source), inputs.options.finds_groups))


def _has_lists(_: Plan, inputs: Inputs) -> bool:
    return bool(relatives.lists_in(inputs.source))


def _buckets_of_plan(plan: Plan) -> int:
    return bucket_count(plan.candidates)


def _is_any(_: Sample) -> bool:
    return True


def _with_keys(batch: Batch[PlanItem], inputs: Inputs, plan: Plan) -> Batch[PlanItem]:
    planned = list(values_of(batch))
    found = relatives.KeyFinder(inputs, plan).found_in(planned)
    return Batch(found.get(at, each) for at, each in enumerate(planned)) if found else batch


class BindRelatives(Transform):
    """Samples come out with the keys that they share with others of this round."""

    def __init__(self, deal: PCollection[SplitRound]) -> None:
        super().__init__()
        self._deal = deal

    def expand(self, images: Images) -> Images:
        deal = one(self._deal)
        seen = images | Count(bonds.KeysSeen, bonds.KeysSeen.of, deal)
        found = (
            images
            | call_flat(_mentions, deal, one(seen))
            | "Group by key" >> Regroup(bonds.key_bucket, deal)
            | on_values(bonds.find_bonds, deal)
        )
        has_keys, buckets = one(seen | call(_has_keys)), one(self._deal | call(_buckets_of_round))
        return cast(Images, images | _JoinByName(found, has_keys, buckets, _has_relatives, bonds.with_bonds))


def _mentions(batch: Batch[PlanItem], deal: SplitRound, seen: bonds.KeysSeen) -> Iterable[Batch[bonds.Mention]]:
    return batches(bonds.mentions(batch, deal, seen)) if seen.images else ()


def _has_keys(seen: bonds.KeysSeen) -> bool:
    return bool(seen.images)


def _buckets_of_round(deal: SplitRound) -> int:
    return deal.buckets


def _has_relatives(sample: Sample) -> bool:
    return bool(sample.relatives)


class CountGroups(Transform):
    """Nothing comes out if no image has a group or a key. Raises UsageError for a named group in two splits."""

    def __init__(self, rules: PCollection[leaks.GroupRules]) -> None:
        super().__init__()
        self._rules = one(rules)

    def expand(self, images: Images) -> PCollection[leaks.GroupCounts]:
        by_key = images | on_values(leaks.sightings, self._rules) | Regroup(leaks.sighting_bucket, self._rules)
        return cast(
            PCollection[leaks.GroupCounts], by_key | Count(leaks.GroupCounts, leaks.GroupCounts.of, self._rules)
        )

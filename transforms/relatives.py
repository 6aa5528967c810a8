"""Finds relatives, binds them for a round of splitting, and checks the finished splits for them.

Only samples that have keys are grouped here. Batches without any pass the shuffles unopened.
"""

from collections.abc import Iterable, Iterator
from typing import cast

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
from shardwright.transforms.shuffles import Count, Keyed, Merge, Shuffle, on_values, passing, values_of

Images = PCollection[Batch[PlanItem]]


class FindRelatives(Transform):
    """Samples come out with all their keys."""

    def __init__(self, inputs: Inputs, plan: PCollection[Plan]) -> None:
        super().__init__()
        self._inputs, self._plan = inputs, plan

    def expand(self, images: Images) -> Images:
        inputs, plan = self._inputs, self._plan
        if relatives.may_have_lists(inputs):
            both = images | "Add the lists" >> Merge(plan | call_flat(_listed_keys, inputs))
            by_name = both | Shuffle(_by_listed_name, one(plan | call(_buckets_for_lists, inputs)))
            images = by_name | on_values(relatives.with_listed_keys)
        if inputs.options.finds_groups:
            images = images | call(_with_keys, inputs, one(plan))
        return images


def _listed_keys(_: Plan, inputs: Inputs) -> Iterator[Batch[relatives.ListedKeys]]:
    return batches(relatives.read_lists(relatives.lists_in(inputs.source), inputs.options.finds_groups))


def _buckets_for_lists(plan: Plan, inputs: Inputs) -> int:
    """0 if there is no list."""
    return bucket_count(plan.candidates) if relatives.lists_in(inputs.source) else 0


def _by_listed_name(values: Iterable[PlanItem | relatives.ListedKeys], buckets: int) -> Keyed:
    if not buckets:
        yield from passing(values)
        return
    others = []
    for each in values:
        if isinstance(each, Sample | relatives.ListedKeys):
            yield _name_bucket(each, buckets), each
        else:
            others.append(each)
    yield from passing(others)


def _name_bucket(each: Sample | bonds.Bond | relatives.ListedKeys, buckets: int) -> int:
    return hash64(0, "relatives", comparable(each.name)) % buckets


def _with_keys(batch: Batch[PlanItem], inputs: Inputs, plan: Plan) -> Batch[PlanItem]:
    if not (finder := relatives.KeyFinder(inputs, plan)).may_find_any:
        return batch
    found = finder.found_in(planned := list(values_of(batch)))
    return Batch(found.get(at, each) for at, each in enumerate(planned)) if found else batch


class BindRelatives(Transform):
    """Samples come out with the keys that they share with others of this round."""

    def __init__(self, deal: PCollection[SplitRound]) -> None:
        super().__init__()
        self._deal = deal

    def expand(self, images: Images) -> Images:
        deal, seen = one(self._deal), one(images | Count(bonds.KeysSeen, bonds.KeysSeen.of))
        return cast(
            Images, images | Shuffle(_by_key, deal, seen) | Shuffle(_by_name, deal) | on_values(bonds.with_bonds)
        )


def _by_key(planned: Iterable[PlanItem], deal: SplitRound, seen: bonds.KeysSeen) -> Keyed:
    """The samples with keys go along to the next shuffle, where they meet their bonds."""
    if not (seen.images and deal.finds_groups):
        yield from passing(planned)
        return
    planned, others = list(planned), []
    yield from ((bonds.key_bucket(each, deal), each) for each in bonds.mentions(planned, deal, seen))
    for each in planned:
        if isinstance(each, Sample) and each.relatives:
            yield _name_bucket(each, deal.buckets), each
        else:
            others.append(each)
    yield from passing(others)


def _by_name(values: Iterable[Sample | bonds.Mention], deal: SplitRound) -> Keyed:
    mentions = []
    for each in values:
        if isinstance(each, Sample):
            yield _name_bucket(each, deal.buckets), each
        else:
            mentions.append(each)
    yield from ((_name_bucket(bond, deal.buckets), bond) for bond in bonds.find_bonds(mentions, deal))


class CountGroups(Transform):
    """Nothing comes out if no image has a group or a key. Raises UsageError for a named group in two splits."""

    def __init__(self, rules: PCollection[leaks.GroupRules]) -> None:
        super().__init__()
        self._rules = one(rules)

    def expand(self, images: Images) -> PCollection[leaks.GroupCounts]:
        by_key = images | Shuffle(_by_group, self._rules)
        return cast(
            PCollection[leaks.GroupCounts], by_key | Count(leaks.GroupCounts, leaks.GroupCounts.of, self._rules)
        )


def _by_group(planned: Iterable[PlanItem], rules: leaks.GroupRules) -> Keyed:
    return ((leaks.sighting_bucket(each, rules), each) for each in leaks.sightings(planned, rules))

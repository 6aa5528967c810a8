"""Deals samples into splits."""

from collections.abc import Iterable
from typing import cast

from apache_beam.pvalue import PCollection

from shardwright.core.batch import Batch
from shardwright.core.hashing import hash64
from shardwright.core.sample import PlanItem
from shardwright.core.split_round import SplitRound, bucket_count
from shardwright.core.tally import Tally
from shardwright.discovery.inputs import Inputs
from shardwright.discovery.plan import Plan
from shardwright.options.build import BuildOptions
from shardwright.splitting import dealing, groups, subset
from shardwright.splitting.excluding import leave_out_excluded
from shardwright.transforms.base import Transform, call, one
from shardwright.transforms.shuffles import Count, Merge, Regroup, on_values


class DealSplits(Transform):
    """One round: first the groups and the sets of identical files, then the single images."""

    def __init__(self, deal: PCollection[SplitRound]) -> None:
        super().__init__()
        self._deal = one(deal)

    def expand(self, images: PCollection[Batch[PlanItem]]) -> PCollection[Batch[PlanItem]]:
        deal = self._deal
        links = one(images | Count(groups.SharedFiles, groups.SharedFiles.of, deal) | call(groups.link_groups))
        settled = (
            images
            | on_values(groups.count_units, deal, links)
            | "Gather units" >> Regroup(groups.unit_bucket, deal)
            | on_values(groups.settle_units)
        )
        cells = one(settled | Count(groups.UnitCounts, groups.UnitCounts.of, deal) | call(groups.cell_count))
        dealt = settled | "Gather cells" >> Regroup(groups.unit_cell, deal, cells) | on_values(groups.deal_units, deal)
        both = images | Merge(dealt)
        sizes = both | Count(dealing.StratumSizes, dealing.StratumSizes.of, deal, links)
        quotas = one(sizes | call(dealing.make_quotas, deal))
        buckets = both | "Gather images" >> Regroup(dealing.split_bucket, deal, links, quotas)
        return cast(PCollection[Batch[PlanItem]], buckets | on_values(dealing.assign_splits, deal, links, quotas))


class TakeSubset(Transform):
    def __init__(self, plan: PCollection[Plan], options: BuildOptions, option: str) -> None:
        super().__init__()
        self._context = one(plan), options, option

    def expand(self, images: PCollection[Batch[PlanItem]]) -> PCollection[Batch[PlanItem]]:
        lowest = images | Count(subset.LowestRanks, subset.LowestRanks.of, *self._context)
        kept = images | on_values(subset.take_subset, one(lowest | call(subset.highest_ranks)), *self._context)
        return cast(PCollection[Batch[PlanItem]], kept)


class AssignSplits(Transform):
    """--split, --folds, --exclude and the subsets. The plan comes out again once no group is found in two splits."""

    def __init__(self, inputs: Inputs, plan: PCollection[Plan]) -> None:
        super().__init__()
        self._inputs, self._plan = inputs, plan

    def expand(self, images: PCollection[Batch[PlanItem]]) -> tuple[PCollection[Batch[PlanItem]], PCollection[Plan]]:
        options, plan = self._inputs.options, self._plan
        for option in (option for option in ("split", "folds") if getattr(options, option)):
            images = images | f"Deal the {option}" >> DealSplits(plan | f"Plan the {option}" >> call(_deal, option))
        if options.exclude or options.update:
            images = images | on_values(leave_out_excluded, self._inputs)
        for option in (option for option in ("max_per_class", "limit") if getattr(options, option)):
            images = images | f"Apply {option}" >> TakeSubset(plan, options, option)
        if options.has_groups:
            counted = images | on_values(_count_groups, one(plan)) | Regroup(_group_bucket, one(plan))
            checked = counted | Count(
                Tally, groups.check_groups, "split_group" if options.split_group else "group_pattern"
            )
            plan = plan | call(after, one(checked))
        return images, plan


def _deal(plan: Plan, option: str) -> SplitRound:
    return plan.deals[option]


def _count_groups(planned: Iterable[PlanItem], plan: Plan) -> Iterable[groups.Unit]:
    return groups.count_groups(planned, plan.profile.unlabelled_splits)


def _group_bucket(unit: groups.Unit, plan: Plan) -> int:
    return hash64(0, "unit", unit.key) % bucket_count(plan.candidates)


def after(plan: Plan, _: object) -> Plan:
    """Holds the plan back until a side input is ready."""
    return plan

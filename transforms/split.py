"""Deals samples into splits."""

from collections.abc import Iterable
from dataclasses import replace
from typing import cast

from apache_beam.pvalue import PCollection

from shardwright.core.batch import Batch
from shardwright.core.listing import LabelNotes
from shardwright.core.sample import PlanItem
from shardwright.core.split_round import SplitRound, bucket_count
from shardwright.core.text import flag
from shardwright.discovery.inputs import Inputs
from shardwright.discovery.plan import Plan
from shardwright.options.build import BuildOptions
from shardwright.splitting import dealing, groups, leaks, subset
from shardwright.splitting.duplicates import Disagreements
from shardwright.splitting.excluding import leave_out_excluded
from shardwright.transforms.base import Transform, call, one
from shardwright.transforms.relatives import BindRelatives, CountGroups, FindRelatives
from shardwright.transforms.shuffles import Count, Merge, Regroup, on_values


class DealSplits(Transform):
    """One round: first the groups, the relatives and the identical files, then the single images."""

    def __init__(self, deal: PCollection[SplitRound]) -> None:
        super().__init__()
        self._deal = one(deal)

    def expand(self, images: PCollection[Batch[PlanItem]]) -> PCollection[Batch[PlanItem]]:
        deal = self._deal
        links = one(images | Count(groups.Bridges, groups.Bridges.of, deal) | call(groups.link_keys))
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
    """--split, --folds, --exclude and the subsets. The plan comes out again once the splits are checked for leaks."""

    def __init__(self, inputs: Inputs, plan: PCollection[Plan]) -> None:
        super().__init__()
        self._inputs, self._plan = inputs, plan

    def expand(self, images: PCollection[Batch[PlanItem]]) -> tuple[PCollection[Batch[PlanItem]], PCollection[Plan]]:
        options, plan = self._inputs.options, self._plan
        images = self._dealt(images | FindRelatives(self._inputs, plan), "split")
        if options.max_per_class or options.limit:
            images = self._dealt(self._chosen(images), "folds")  # folds are even only if nothing leaves them later
        else:
            images = self._chosen(self._dealt(images, "folds"))
        rules = plan | call(_group_rules, options)
        if options.drop_duplicates:
            plan = plan | call(_with_disagreements, one(images | Count(Disagreements, Disagreements.of)))
        return images, plan | call(_with_groups, one(images | CountGroups(rules)), one(rules))

    def _dealt(self, images: PCollection[Batch[PlanItem]], option: str) -> PCollection[Batch[PlanItem]]:
        options = self._inputs.options
        if not getattr(options, option):
            return images
        deal = self._plan | f"Plan the {option}" >> call(_deal, option, options)
        bound = images | f"Bind relatives for the {option}" >> BindRelatives(deal)
        return cast(PCollection[Batch[PlanItem]], bound | f"Deal the {option}" >> DealSplits(deal))

    def _chosen(self, images: PCollection[Batch[PlanItem]]) -> PCollection[Batch[PlanItem]]:
        options = self._inputs.options
        if options.exclude or options.update:
            images = images | on_values(leave_out_excluded, self._inputs)
        for option in ("max_per_class", "limit"):
            if getattr(options, option):
                images = images | f"Apply {option}" >> TakeSubset(self._plan, options, option)
        return images


def _deal(plan: Plan, option: str, options: BuildOptions) -> SplitRound:
    keeps_groups = options.finds_groups or options.has_groups
    return replace(plan.deals[option], finds_groups=options.finds_groups, keeps_groups=keeps_groups)


def _group_rules(plan: Plan, options: BuildOptions) -> leaks.GroupRules:
    named_by = flag("group_pattern" if options.group_pattern else "split_group") if options.has_groups else ""
    buckets, unlabelled = bucket_count(plan.candidates), plan.profile.unlabelled_splits
    return leaks.GroupRules(named_by, options.finds_groups, options.deals_splits, buckets, unlabelled)


def _with_groups(plan: Plan, counts: leaks.GroupCounts | None, rules: leaks.GroupRules) -> Plan:
    leaks.check_no_hidden_training(plan.part_bits, "To deal them all into folds, add --folds {folds}.")
    if not counts:
        return plan
    counts.check_folds(rules)
    return _with_remarks(plan, counts.warnings(rules), counts.inferred(rules).items())


def _with_disagreements(plan: Plan, found: Disagreements) -> Plan:
    return _with_remarks(plan, found.warnings())


def _with_remarks(plan: Plan, warnings: Iterable[str], inferred: Iterable[tuple[str, str]] = ()) -> Plan:
    """For the summary."""
    profile = plan.profile
    seen = replace(profile.seen, notes=[*profile.seen.notes, LabelNotes(tuple(inferred))])
    return replace(plan, profile=replace(profile, warnings=[*profile.warnings, *warnings], seen=seen))

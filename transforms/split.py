"""Deals samples into splits."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, cast

from apache_beam.pvalue import PCollection

from shardwright.core.batch import Batch, batches
from shardwright.core.listing import LabelNotes
from shardwright.core.sample import PlanItem
from shardwright.core.split_round import SplitRound, bucket_count
from shardwright.core.text import flag
from shardwright.discovery.inputs import Inputs
from shardwright.discovery.plan import Plan
from shardwright.features.labels import ClassLabel
from shardwright.options.build import BuildOptions
from shardwright.splitting import coverage, dealing, groups, leaks, subset
from shardwright.splitting.duplicates import Disagreements
from shardwright.splitting.excluding import leave_out_excluded
from shardwright.transforms.base import Transform, call, call_flat, one
from shardwright.transforms.relatives import BindRelatives, CountGroups, FindRelatives
from shardwright.transforms.shuffles import Count, Merge, Regroup, on_values


class DealSplits(Transform):
    """One round: first the groups, the relatives and the identical files, then the single images."""

    def __init__(self, deal: PCollection[SplitRound], may_cover: bool = False) -> None:
        """`may_cover` is False where it is certain that no image has several classes."""
        super().__init__()
        self._deal, self._may_cover = one(deal), may_cover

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
        images = buckets | on_values(dealing.assign_splits, deal, links, quotas)
        if self._may_cover:
            moves = images | call_flat(_members, deal, links) | CoverClasses(deal)
            images = images | call(_moved, one(moves), deal, links)
        return images


class CoverClasses(Transform):
    """Members in; the moves that give each split its missing classes out, or nothing if no member came in."""

    def __init__(self, deal: Any) -> None:
        super().__init__()
        self._deal = deal

    def expand(self, members: PCollection[Batch[coverage.Member]]) -> PCollection[coverage.Moves]:
        deal = self._deal
        whole = members | Regroup(coverage.member_bucket, deal) | on_values(coverage.whole_members)
        presence = whole | Count(coverage.Presence, coverage.Presence.of)
        draw = whole | Count(
            coverage.Draw, coverage.Draw.of, one(presence | call(coverage.classes_with_gaps, deal)), deal
        )
        return cast(PCollection[coverage.Moves], draw | call(coverage.find_moves, one(presence), deal))


def _members(batch: Batch[PlanItem], deal: SplitRound, links: groups.Links) -> Iterable[Batch[coverage.Member]]:
    return batches(coverage.members(batch, deal, links)) if deal.covers_classes else ()


def _moved(
    batch: Batch[PlanItem], moves: coverage.Moves | None, deal: SplitRound, links: groups.Links
) -> Batch[PlanItem]:
    return Batch(coverage.moved(batch, moves, deal, links)) if moves else batch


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
        may_cover = _may_have_several_classes(self._inputs)
        return cast(PCollection[Batch[PlanItem]], bound | f"Deal the {option}" >> DealSplits(deal, may_cover))

    def _chosen(self, images: PCollection[Batch[PlanItem]]) -> PCollection[Batch[PlanItem]]:
        options = self._inputs.options
        if options.exclude or options.update:
            images = images | on_values(leave_out_excluded, self._inputs)
        for option in ("max_per_class", "limit"):
            if getattr(options, option):
                images = images | f"Apply {option}" >> TakeSubset(self._plan, options, option)
        return images


def _may_have_several_classes(inputs: Inputs) -> bool:
    """False only where that is certain without the network."""
    if inputs.options.label_type or any(path.is_remote for path in inputs.given.paths):
        return True
    return inputs.may_have_rows() or inputs.source.has_own_labels or inputs.source.is_packed


def _deal(plan: Plan, option: str, options: BuildOptions) -> SplitRound:
    deal, has_several = plan.deals[option], plan.profile.labels.kind is not ClassLabel and bool(plan.counts.classes)
    return replace(
        deal,
        finds_groups=options.finds_groups,
        keeps_groups=options.finds_groups or options.has_groups,
        covers_classes=has_several and not deal.is_stable,
    )


def _group_rules(plan: Plan, options: BuildOptions) -> leaks.GroupRules:
    named_by = "{group}" if options.has_groups else ""
    if options.group_pattern or options.group_column:
        named_by = flag("group_pattern" if options.group_pattern else "split_group")
    buckets, unlabelled = bucket_count(plan.candidates), plan.profile.unlabelled_splits
    images = tuple(sorted(plan.counts.images.items()))
    return leaks.GroupRules(named_by, options.finds_groups, options.deals_splits, buckets, unlabelled, images)


def _with_groups(plan: Plan, counts: leaks.GroupCounts | None, rules: leaks.GroupRules) -> Plan:
    leaks.check_no_hidden_training(plan.part_bits)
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

"""Deals samples into splits."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, cast

from apache_beam.pvalue import PCollection

from shardwright.core.batch import Batch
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
from shardwright.splitting.relatives import may_have_bonds
from shardwright.transforms.base import Transform, call, one
from shardwright.transforms.relatives import BindRelatives, CountGroups, FindRelatives
from shardwright.transforms.shuffles import Count, Keyed, Merge, Regroup, Shuffle, on_values


class DealSplits(Transform):
    """One round: first the groups, the relatives and the identical files, then the single images."""

    def __init__(self, deal: PCollection[SplitRound], may_cover: bool = False) -> None:
        """`may_cover` is False where it is certain that no image has several classes."""
        super().__init__()
        self._deal, self._may_cover = one(deal), may_cover

    def expand(self, images: PCollection[Batch[PlanItem]]) -> PCollection[Batch[PlanItem]]:
        deal = self._deal
        links = one(images | Count(groups.Bridges, groups.Bridges.of, deal) | call(groups.link_keys))
        settled = images | Shuffle(_by_unit, deal, links) | on_values(groups.settle_units)
        cells = one(settled | Count(groups.UnitCounts, groups.UnitCounts.of, deal) | call(groups.cell_count))
        dealt = settled | "Gather cells" >> Regroup(groups.unit_cell, deal, cells) | on_values(groups.deal_units, deal)
        both = images | Merge(dealt)
        sizes = Count(dealing.StratumSizes, dealing.StratumSizes.of, deal, links)
        quotas = one(both | sizes.then(dealing.make_quotas, deal))
        buckets = both | "Gather images" >> Shuffle(dealing.with_buckets, deal, links, quotas)
        images = buckets | on_values(dealing.assign_splits, deal, links, quotas)
        if self._may_cover:
            moves = images | CoverClasses(deal, _members, deal, links)
            images = images | call(_moved, one(moves), deal, links)
        return images


def _by_unit(planned: Iterable[PlanItem], deal: SplitRound, links: groups.Links) -> Keyed:
    return ((groups.unit_bucket(unit, deal), unit) for unit in groups.count_units(planned, deal, links))


class CoverClasses(Transform):
    """The moves that give each split its missing classes, or nothing if there is no member.

    Batches of members come in, or of whatever `members(batch, *context)` makes them from.
    """

    def __init__(self, deal: Any, members: Callable[..., Iterable[coverage.Member]] = iter, *context: Any) -> None:
        super().__init__()
        self._deal, self._members = deal, (members, *context)

    def expand(self, elements: PCollection[Batch[Any]]) -> PCollection[coverage.Moves]:
        deal = self._deal
        whole = elements | Shuffle(_by_member, deal, *self._members) | on_values(coverage.whole_members)
        presence = one(whole | Count(coverage.Presence, coverage.Presence.of))
        draw = Count(coverage.Draw, _draw, presence, deal).then(coverage.find_moves, presence, deal)
        return cast(PCollection[coverage.Moves], whole | draw)


def _members(planned: Iterable[PlanItem], deal: SplitRound, links: groups.Links) -> Iterable[coverage.Member]:
    return coverage.members(planned, deal, links) if deal.covers_classes else ()


def _by_member(
    values: Iterable[Any], deal: SplitRound, members: Callable[..., Iterable[coverage.Member]], *context: Any
) -> Keyed:
    return ((coverage.member_bucket(each, deal), each) for each in members(values, *context))


def _draw(found: Iterable[coverage.Member], presence: coverage.Presence, deal: SplitRound) -> coverage.Draw:
    return coverage.Draw.of(found, coverage.classes_with_gaps(presence, deal), deal)


def _moved(
    batch: Batch[PlanItem], moves: coverage.Moves | None, deal: SplitRound, links: groups.Links
) -> Batch[PlanItem]:
    return Batch(coverage.moved(batch, moves, deal, links)) if moves else batch


class TakeSubset(Transform):
    def __init__(self, plan: PCollection[Plan], options: BuildOptions, option: str) -> None:
        super().__init__()
        self._context, self._most = (one(plan), options, option), getattr(options, option)

    def expand(self, images: PCollection[Batch[PlanItem]]) -> PCollection[Batch[PlanItem]]:
        cuts: Any = {}
        if self._most > subset.MOST_HELD_RANKS:
            cells = images | Count(subset.RankCells, subset.RankCells.of, *self._context)
            cuts = one(cells | call(subset.find_cuts, self._most))
        lowest = Count(subset.LowestRanks, subset.LowestRanks.of, cuts, *self._context)
        chosen = one(images | lowest.then(subset.highest_ranks, cuts))
        return cast(PCollection[Batch[PlanItem]], images | on_values(subset.take_subset, chosen, *self._context))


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
        rules = plan | call(_group_rules, self._inputs)
        if options.drop_duplicates:
            plan = plan | call(_with_disagreements, one(images | Count(Disagreements, Disagreements.of)))
        return images, plan | call(_with_groups, one(images | CountGroups(rules)), one(rules))

    def _dealt(self, images: PCollection[Batch[PlanItem]], option: str) -> PCollection[Batch[PlanItem]]:
        options = self._inputs.options
        if not getattr(options, option):
            return images
        deal = self._plan | f"Plan the {option}" >> call(_deal, option, self._inputs)
        if options.finds_groups:
            images = images | f"Bind relatives for the {option}" >> BindRelatives(deal)
        may_cover = _may_have_several_classes(self._inputs)
        return cast(PCollection[Batch[PlanItem]], images | f"Deal the {option}" >> DealSplits(deal, may_cover))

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


def _deal(plan: Plan, option: str, inputs: Inputs) -> SplitRound:
    options = inputs.options
    deal, has_several = plan.deals[option], plan.profile.labels.kind is not ClassLabel and bool(plan.counts.classes)
    return replace(
        deal,
        finds_groups=options.finds_groups,
        keeps_groups=options.finds_groups or options.has_groups,
        may_have_units=may_have_bonds(plan, inputs),
        covers_classes=has_several and not deal.is_stable,
    )


def _group_rules(plan: Plan, inputs: Inputs) -> leaks.GroupRules:
    options = inputs.options
    named_by = "{group}" if options.has_groups else ""
    if options.group_pattern or options.group_column:
        named_by = flag("group_pattern" if options.group_pattern else "split_group")
    buckets, unlabelled = bucket_count(plan.candidates), plan.profile.unlabelled_splits
    images, has_keys = tuple(sorted(plan.counts.images.items())), may_have_bonds(plan, inputs)
    return leaks.GroupRules(named_by, options.finds_groups, options.deals_splits, buckets, unlabelled, images, has_keys)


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

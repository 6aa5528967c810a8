"""From INPUT to samples with their targets and splits. No pixels here."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import PBegin, PCollection

from shardwright.labels import matching
from shardwright.model.batch import Batch, batches
from shardwright.model.errors import UsageError
from shardwright.model.found import Found
from shardwright.model.options.build import BuildOptions
from shardwright.model.options.labels import LabelOptions
from shardwright.model.picture import Picture
from shardwright.model.sample import Planned
from shardwright.stages import duplicates, listing, splitting
from shardwright.stages.inputs import Inputs
from shardwright.stages.labelling import assign_labels, set_aside
from shardwright.stages.listing_counts import ListingCounts
from shardwright.stages.parts import make_part, part_key, to_picture
from shardwright.stages.plan import ClassCounts, Plan, make_plan
from shardwright.stages.survey import Survey, conclude
from shardwright.stages.update.pairing import without_removed
from shardwright.storage import PathLike
from shardwright.transforms.base import Transform, call, call_flat, one, s3_of
from shardwright.transforms.images import Rejects, as_reject, pictures_and_rejects
from shardwright.transforms.shuffles import Count, Group, Regroup, Spread, on_values, values_of
from shardwright.transforms.update import PairWithOldRecords

_UPDATE_BUCKETS = 1024


class FindFiles(Transform):
    """One element in; files out, with the rows of label files matched to them."""

    def __init__(self, inputs: Inputs, match_buckets: int = 4096) -> None:
        super().__init__()
        self._inputs, self._buckets, self.has_rows = inputs, match_buckets, inputs.may_have_rows()

    def expand(self, start: PCollection[bytes]) -> PCollection[Batch[Found]]:
        if self._inputs.may_need_preparing():
            start = (
                start
                | "List archives" >> call_flat(listing.list_preparations, self._inputs)
                | "Spread archives" >> Spread()
                | "Index archives" >> call_flat(listing.prepare, self._inputs)
                | "Wait for the indexes" >> Spread()
            )
        found: PCollection[Batch[Found]] = (
            start
            | "List the top" >> call_flat(listing.list_top, self._inputs)
            | "Spread folders" >> Spread()
            | "List folders" >> call_flat(listing.list_branches, self._inputs)
            | "Spread subfolders" >> Spread()
            | "List the rest" >> call_flat(listing.list_rest, self._inputs)
        )
        if self.has_rows:
            found = (
                found
                | "Group by path" >> Regroup(matching.path_bucket, self._buckets)
                | on_values(matching.match_paths)
                | "Group by name" >> Regroup(matching.name_bucket, self._buckets)
                | on_values(listing.match_rest, self._inputs)
                | on_values(set_aside)
            )
        return found


def _survey(
    seen: ListingCounts, inputs: Inputs, with_work: Callable[[Survey], Survey | None] | None
) -> Iterator[Survey]:
    survey = conclude(seen, inputs.source, inputs.options, inputs.classes())
    if decided := with_work(survey) if with_work else survey:
        yield decided


def label(found: Iterable[Found], survey: Survey | None) -> Iterable[Planned]:
    return assign_labels(found, survey) if survey else ()


def _make_small_batches(batch: Batch[Planned]) -> Iterator[Batch[Planned]]:
    return batches(batch, 200)


class AssignLabels(Transform):
    """Nothing comes out if `with_work` makes None of the survey. Under --update, `start` gives leave to read OUTPUT."""

    def __init__(
        self,
        inputs: Inputs,
        with_work: Callable[[Survey], Survey | None] | None = None,
        start: PCollection[bytes] | None = None,
    ) -> None:
        super().__init__()
        self._inputs, self._with_work, self._start = inputs, with_work, start

    def expand(self, found: PCollection[Batch[Found]]) -> tuple[PCollection[Batch[Planned]], PCollection[Plan]]:
        survey = one(found | Count(ListingCounts, ListingCounts.of) | call_flat(_survey, self._inputs, self._with_work))
        images = found | on_values(label, survey)
        if self._inputs.options.update and self._start and self._inputs.output:
            images = images | PairWithOldRecords(
                self._start, self._inputs.output, self._inputs, survey, _UPDATE_BUCKETS
            )
        if self._inputs.options.drop_duplicates:
            images = (
                images
                | call_flat(_make_small_batches)
                | Spread()
                | on_values(duplicates.add_digests, self._inputs)
                | "Group by content" >> Regroup(duplicates.digest_bucket, survey)
                | on_values(duplicates.drop_duplicates)
            )
        plan = images | Count(ClassCounts, ClassCounts.of) | call(make_plan, survey, self._inputs.options)
        return images | on_values(without_removed) if self._inputs.options.update else images, plan


class AssignSplits(Transform):
    def __init__(self, options: BuildOptions, plan: PCollection[Plan]) -> None:
        super().__init__()
        self._options, self._plan = options, one(plan)

    def expand(self, images: PCollection[Batch[Planned]]) -> PCollection[Batch[Planned]]:
        options, plan = self._options, self._plan
        if options.split and options.split_method == "stable":
            images = images | on_values(splitting.split_stably, plan, options)
        elif options.split:
            groups = (
                images | "Gather groups" >> Regroup(splitting.group_bucket, plan) if options.split_group else images
            )
            marked = groups | on_values(splitting.stratify, plan)
            sizes = marked | Count(splitting.StratumSizes, splitting.StratumSizes.of)
            quotas = one(sizes | call(splitting.make_quotas, options))
            cells = marked | "Gather cells" >> Regroup(splitting.cell_bucket, plan, quotas)
            images = cells | on_values(splitting.split_cells, quotas, options)
        return images


def _to_pictures(group: Group, inputs: Inputs, plan: Plan) -> Iterator[Any]:
    if plan.survey.labels.kind.offers:
        raise UsageError(
            f"{inputs.source} has {plan.survey.labels.kind.kind}, which a Picture cannot carry. Use build, "
            "or give FindImages labels_from."
        )
    part = make_part(group[0], values_of(group), inputs.options.seed)
    yield from map(as_reject, part.rejects)
    yield from (to_picture(sample, inputs.source, plan) for sample in part.samples)


class FindImages(Transform):
    """Finds, labels, splits and shuffles images as `build` does, and takes its label and split options.

    Returns (pictures, rejects).
    """

    def __init__(self, input: PathLike, **options: Any) -> None:
        super().__init__()
        if unknown := options.keys() - LabelOptions.declared().keys() - {"seed", "max_rejects"}:
            raise UsageError(f"FindImages takes only the label and split options, and {min(unknown)!r} is none.")
        self._input, self._options = input, BuildOptions.of(options)

    def expand(self, begin: PBegin) -> tuple[PCollection[Picture], Rejects]:
        inputs = Inputs.at(self._input, None, self._options, s3_of(begin.pipeline))
        images, plan = begin | beam.Impulse() | FindFiles(inputs) | AssignLabels(inputs)
        parts = images | AssignSplits(self._options, plan) | Regroup(part_key, one(plan), self._options.seed)
        return pictures_and_rejects(parts, call_flat(_to_pictures, inputs, one(plan)))

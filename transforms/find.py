"""From INPUT to samples with their targets and splits. No pixels here."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import PBegin, PCollection

from shardwright.converting.parts import make_part, part_key
from shardwright.core.batch import Batch
from shardwright.core.errors import UsageError
from shardwright.core.listing import ListingItem
from shardwright.core.patterns import BAND_WILDCARD
from shardwright.core.sample import PlanItem
from shardwright.discovery import listing
from shardwright.discovery.dicom_tags import key_tags, named_tags, read_keys, tag_images
from shardwright.discovery.exclude_file import Exclusions
from shardwright.discovery.inputs import Inputs
from shardwright.discovery.labelling import assign_labels, unmapped_classes, with_checked_class_map
from shardwright.discovery.listing_counts import ListingCounts
from shardwright.discovery.plan import ClassCounts, Plan, make_plan
from shardwright.discovery.profile import InputProfile, make_profile
from shardwright.options.build import BuildOptions
from shardwright.options.labels import LabelOptions
from shardwright.sources.input_patterns import with_typed_patterns
from shardwright.splitting.excluding import mark_excluded
from shardwright.storage import PathLike
from shardwright.transforms.base import Transform, call, call_flat, one, s3_of
from shardwright.transforms.images import Rejects, as_reject, pictures_and_rejects
from shardwright.transforms.join import JoinBands, JoinColumns
from shardwright.transforms.picture import Picture, picture_of
from shardwright.transforms.shuffles import Count, Group, Regroup, Spread, on_values, values_of
from shardwright.transforms.split import AssignSplits
from shardwright.transforms.update import MatchContent


class FindFiles(Transform):
    """One element in; a row out for each image, with the columns that its sources give it."""

    def __init__(self, inputs: Inputs, match_buckets: int = 4096) -> None:
        super().__init__()
        self._inputs, self._buckets, self.has_rows = inputs, match_buckets, inputs.may_have_rows()

    def expand(self, start: PCollection[bytes]) -> PCollection[Batch[ListingItem]]:
        inputs = self._inputs
        if inputs.may_need_preparing():
            start = (
                start
                | "List archives" >> call_flat(listing.list_preparations, inputs)
                | "Spread archives" >> Spread()
                | "Index archives" >> call_flat(listing.prepare, inputs)
                | "Wait for the indexes" >> Spread()
            )
        join: Any = (
            listing.find_join(b"", inputs) if inputs.is_at_hand else one(start | call(listing.find_join, inputs))
        )
        found: PCollection[Batch[ListingItem]] = (
            start
            | "List the top" >> call_flat(listing.list_top, join, inputs)
            | "Spread folders" >> Spread()
            | "List folders" >> call_flat(listing.list_branches, join, inputs)
            | "Spread subfolders" >> Spread()
            | "List the rest" >> call_flat(listing.list_rest, join, inputs)
        )
        return self.with_columns(found, join)

    def with_columns(self, found: PCollection[Batch[Any]], join: Any) -> PCollection[Batch[ListingItem]]:
        """From what has been listed. A trial lists only a sample, and comes in here."""
        inputs = self._inputs
        if BAND_WILDCARD in inputs.options.input_wildcards:
            found = found | JoinBands(inputs, self._buckets)
        if key_tags(inputs.options):
            found = found | on_values(read_keys, inputs)
        if join.rounds if inputs.is_at_hand else inputs.possible_rounds():
            found = found | JoinColumns(inputs, join, self._buckets)
        if named_tags(inputs.options):
            found = found | on_values(tag_images, inputs)
        if inputs.options.named_targets:
            found = found | on_values(listing.make_fields_targets, inputs)
        return found


def _profile(
    seen: ListingCounts, inputs: Inputs, with_work: Callable[[InputProfile], InputProfile | None] | None
) -> Iterator[InputProfile]:
    profile = make_profile(seen, inputs)
    if decided := with_work(profile) if with_work else profile:
        yield decided


def label(found: Iterable[ListingItem], profile: InputProfile | None, options: BuildOptions) -> Iterable[PlanItem]:
    return assign_labels(found, profile, options) if profile else ()


class AssignLabels(Transform):
    """Nothing comes out if `with_work` makes None of the profile. `start` delays reading OUTPUT until it is locked."""

    def __init__(
        self,
        inputs: Inputs,
        with_work: Callable[[InputProfile], InputProfile | None] | None = None,
        start: PCollection[bytes] | None = None,
        buckets: int = 4096,
    ) -> None:
        super().__init__()
        self._inputs, self._with_work, self._start, self._buckets = inputs, with_work, start, buckets

    def expand(self, found: PCollection[Batch[ListingItem]]) -> tuple[PCollection[Batch[PlanItem]], PCollection[Plan]]:
        seen = found | Count(ListingCounts, listing.count_rows, self._inputs)
        profile = one(seen | call_flat(_profile, self._inputs, self._with_work))
        options = self._inputs.options
        images = found | on_values(label, profile, options)
        if options.update or options.deals_splits or options.drop_duplicates:
            images = images | MatchContent(self._inputs, profile, self._start, self._buckets)
        if options.exclude:
            images = images | on_values(mark_excluded, Exclusions(self._inputs))
        plan = images | Count(ClassCounts, ClassCounts.of) | call(make_plan, profile, options)
        if options.class_map:
            unmapped = found | "Count the unmapped classes" >> Count(ClassCounts, unmapped_classes, profile, options)
            plan = plan | call(with_checked_class_map, one(unmapped))
        return images, plan


def _to_pictures(group: Group, inputs: Inputs, plan: Plan) -> Iterator[Any]:
    if plan.profile.labels.kind.offers:
        raise UsageError(
            f"{inputs.source} has {plan.profile.labels.kind.kind}, which a Picture cannot carry. Use build, "
            "or give FindImages labels_from."
        )
    if plan.features.further_targets or plan.features.is_spatial or plan.profile.labels.length:
        raise UsageError(
            f"{inputs.source} has several targets, a vector or paired images, which a Picture cannot carry. Use build, "
            "or give FindImages one label_column."
        )
    part = make_part(group[0], values_of(group), inputs.options.seed)
    yield from (as_reject(each) for each in part.rejects if not each.reason.is_wanted)
    yield from (picture_of(sample, inputs.source.root, plan.features) for sample in part.samples)


class FindImages(Transform):
    """Finds, labels, splits and shuffles images as `build` does, and takes its label and split options.

    Returns (pictures, rejects).
    """

    def __init__(self, input: PathLike, **options: Any) -> None:
        super().__init__()
        if unknown := options.keys() - LabelOptions.declared().keys() - {"seed", "max_rejects"}:
            raise UsageError(f"FindImages takes only the label and split options, and {min(unknown)!r} is none.")
        self._input, self._flags = input, options

    def expand(self, begin: PBegin) -> tuple[PCollection[Picture], Rejects]:
        s3 = s3_of(begin.pipeline)
        inputs = Inputs.at(self._input, None, BuildOptions.of(with_typed_patterns(self._flags, self._input, s3)), s3)
        if BAND_WILDCARD in inputs.options.input_wildcards:
            raise UsageError("A Picture has one path, and {band} makes an image of several files. Use build.")
        images, plan = begin | beam.Impulse() | FindFiles(inputs) | AssignLabels(inputs)
        images, plan = images | AssignSplits(inputs, plan)
        parts = images | Regroup(part_key, one(plan), inputs.options.seed)
        return pictures_and_rejects(parts, call_flat(_to_pictures, inputs, one(plan)))

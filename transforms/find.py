"""From INPUT to samples with their targets and splits. No pixels here."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, cast

from apache_beam.pvalue import PCollection

from shardwright.core.batch import Batch
from shardwright.core.listing import ListingItem
from shardwright.core.patterns import BAND_WILDCARD
from shardwright.core.sample import PlanItem
from shardwright.core.tally import Tally
from shardwright.discovery import listing
from shardwright.discovery.dicom_tags import key_tags, named_tags, read_keys, tag_images
from shardwright.discovery.exclude_file import Exclusions
from shardwright.discovery.inputs import Inputs
from shardwright.discovery.labelling import unmapped_classes, with_checked_class_map
from shardwright.discovery.listing_counts import ListingCounts
from shardwright.discovery.plan import ClassCounts, Plan, make_plan
from shardwright.discovery.profile import InputProfile, make_profile
from shardwright.options.build import BuildOptions
from shardwright.splitting.excluding import mark_excluded
from shardwright.splitting.file_sizes import FileSizes, SizeFilter, size_filter
from shardwright.transforms.base import Transform, call, call_flat, one
from shardwright.transforms.join import JoinBands, JoinColumns
from shardwright.transforms.shuffles import Count, Spread, as_batch, gathered, on_values
from shardwright.transforms.update import MatchContent, label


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
            | gathered()
            | call(as_batch)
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


@dataclass
class _Listing(Tally):
    counts: ListingCounts = field(default_factory=ListingCounts)
    sizes: FileSizes = field(default_factory=FileSizes)

    @classmethod
    def of(cls, found: Iterable[ListingItem], inputs: Inputs) -> "_Listing":
        found = list(found)
        sizes = FileSizes.of(found, inputs.source) if _needs_copies(inputs.options) else FileSizes()
        return cls(listing.count_rows(found, inputs), sizes)


def _needs_copies(options: BuildOptions) -> bool:
    return options.deals_splits or options.drop_duplicates


def _counts(seen: _Listing) -> ListingCounts:
    return seen.counts


def _size_filter(seen: _Listing, inputs: Inputs) -> SizeFilter:
    return size_filter(seen.sizes, inputs)


def _profile(
    seen: ListingCounts, inputs: Inputs, with_work: Callable[[InputProfile], InputProfile | None] | None
) -> Iterator[InputProfile]:
    profile = make_profile(seen, inputs)
    if decided := with_work(profile) if with_work else profile:
        yield decided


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
        inputs, options = self._inputs, self._inputs.options
        seen = found | Count(_Listing, _Listing.of, inputs)
        profile = one(self.profiled(seen | call(_counts)))
        if options.update or _needs_copies(options):
            sizes = one(seen | call(_size_filter, inputs))
            images = found | MatchContent(inputs, profile, sizes, self._start, self._buckets)
        else:
            images = found | on_values(label, profile, inputs)
        if options.exclude:
            images = images | on_values(mark_excluded, Exclusions(self._inputs))
        plan = images | Count(ClassCounts, ClassCounts.of).then(make_plan, profile, options)
        if options.class_map:
            unmapped = found | "Count the unmapped classes" >> Count(ClassCounts, unmapped_classes, profile, options)
            plan = plan | call(with_checked_class_map, one(unmapped))
        return images, plan

    def profiled(self, seen: PCollection[ListingCounts]) -> PCollection[InputProfile]:
        return cast(PCollection[InputProfile], seen | call_flat(_profile, self._inputs, self._with_work))

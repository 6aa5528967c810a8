"""Finds identical files, and under --update each image's entry in the dataset that is there."""

from collections.abc import Iterable
from typing import Any, cast

from apache_beam.pvalue import PCollection

from shardwright.core.batch import Batch
from shardwright.core.listing import ListingItem
from shardwright.core.sample import PlanItem
from shardwright.discovery.inputs import Inputs
from shardwright.discovery.labelling import assign_labels
from shardwright.discovery.profile import InputProfile
from shardwright.splitting import identical_files
from shardwright.splitting.file_sizes import SizeFilter
from shardwright.transforms.base import Transform, call_flat
from shardwright.transforms.shuffles import Keyed, Merge, Regroup, Shuffle, Spread, on_values, passing
from shardwright.updating import pairing
from shardwright.updating.index import list_index_files, read_index_file


class MatchContent(Transform):
    """Rows in. Samples come out marked as copies and with their previous entries, and beside them the entries left.

    `start` delays reading OUTPUT until it is locked.
    """

    def __init__(
        self, inputs: Inputs, profile: Any, sizes: Any, start: PCollection[bytes] | None, buckets: int
    ) -> None:
        super().__init__()
        self._inputs, self._profile, self._sizes, self._start, self._buckets = inputs, profile, sizes, start, buckets

    def expand(self, found: PCollection[Batch[ListingItem]]) -> PCollection[Batch[PlanItem]]:
        inputs, profile, options = self._inputs, self._profile, self._inputs.options
        if options.update and self._start:
            files = self._start | call_flat(list_index_files, inputs.output) | Spread()
            alike = (
                found
                | on_values(label, profile, inputs)
                | Merge(files | call_flat(read_index_file, inputs.output, profile))
                | "Group by name" >> Regroup(pairing.name_bucket, self._buckets)
                | on_values(pairing.reuse_digests, profile)
                | Shuffle(_by_content, self._sizes, profile, inputs)
            )
        else:
            alike = found | Shuffle(_labelled_by_content, self._sizes, profile, inputs)
        images = alike | on_values(identical_files.match_content, inputs)
        if options.update:
            by_name = images | "Group by name again" >> Regroup(pairing.name_bucket, self._buckets)
            images = by_name | on_values(pairing.pair_by_name, inputs)
        return cast(PCollection[Batch[PlanItem]], images)


def label(found: Iterable[ListingItem], profile: InputProfile | None, inputs: Inputs) -> Iterable[PlanItem]:
    return assign_labels(found, profile, inputs.options) if profile else ()


def _by_content(planned: Iterable[PlanItem], sizes: SizeFilter, profile: InputProfile, inputs: Inputs) -> Keyed:
    candidates, others = identical_files.find_candidates(planned, sizes, profile, inputs)
    yield from identical_files.by_content(candidates, profile)
    yield from passing(others)


def _labelled_by_content(
    found: Iterable[ListingItem], sizes: SizeFilter, profile: InputProfile | None, inputs: Inputs
) -> Keyed:
    return _by_content(label(found, profile, inputs), sizes, profile, inputs) if profile else ()

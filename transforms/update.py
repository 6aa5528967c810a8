"""Finds identical files, and under --update each image's entry in the dataset that is there."""

from typing import Any, cast

from apache_beam.pvalue import PCollection

from shardwright.building import duplicates, update
from shardwright.building.inputs import Inputs
from shardwright.building.update_index import list_index_files, read_index_file
from shardwright.core.batch import Batch
from shardwright.core.sample import PlanItem
from shardwright.transforms.base import Transform, call_flat, one
from shardwright.transforms.shuffles import Count, Merge, Regroup, Spread, on_values


class MatchContent(Transform):
    """Samples come out marked as copies and with their previous entries, and beside them the entries that are left.

    `start` delays reading OUTPUT until it is locked.
    """

    def __init__(self, inputs: Inputs, profile: Any, start: PCollection[bytes] | None, buckets: int) -> None:
        super().__init__()
        self._inputs, self._profile, self._start, self._buckets = inputs, profile, start, buckets

    def expand(self, images: PCollection[Batch[PlanItem]]) -> PCollection[Batch[PlanItem]]:
        inputs, profile, options = self._inputs, self._profile, self._inputs.options
        needs_copies = options.deals_splits or options.drop_duplicates
        sizes = one(images | Count(duplicates.FileSizes, duplicates.FileSizes.of)) if needs_copies else None
        if options.update and self._start:
            files = self._start | call_flat(list_index_files, inputs.output) | Spread()
            images = (
                images
                | Merge(files | call_flat(read_index_file, inputs.output, profile))
                | "Group by name" >> Regroup(update.name_bucket, self._buckets)
                | on_values(update.reuse_digests, profile)
            )
        images = (
            images
            | on_values(duplicates.find_candidates, sizes, profile, inputs)
            | "Group by content" >> Regroup(duplicates.candidate_bucket, profile)
            | on_values(duplicates.match_content, inputs)
        )
        if options.update:
            by_name = images | "Group by name again" >> Regroup(update.name_bucket, self._buckets)
            images = by_name | on_values(update.pair_by_name, inputs)
        return cast(PCollection[Batch[PlanItem]], images)

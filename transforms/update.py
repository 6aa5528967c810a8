"""Finds identical files, and under --update each image's entry in the dataset that is there."""

from typing import Any, cast

from apache_beam.pvalue import PCollection

from shardwright.core.batch import Batch
from shardwright.core.sample import PlanItem
from shardwright.discovery.inputs import Inputs
from shardwright.splitting import identical_files
from shardwright.transforms.base import Transform, call_flat, one
from shardwright.transforms.shuffles import Count, Merge, Regroup, Spread, on_values
from shardwright.updating import pairing
from shardwright.updating.index import list_index_files, read_index_file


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
        sizes = one(images | Count(identical_files.FileSizes, identical_files.FileSizes.of)) if needs_copies else None
        if options.update and self._start:
            files = self._start | call_flat(list_index_files, inputs.output) | Spread()
            images = (
                images
                | Merge(files | call_flat(read_index_file, inputs.output, profile))
                | "Group by name" >> Regroup(pairing.name_bucket, self._buckets)
                | on_values(pairing.reuse_digests, profile)
            )
        images = (
            images
            | on_values(identical_files.find_candidates, sizes, profile, inputs)
            | "Group by content" >> Regroup(identical_files.candidate_bucket, profile)
            | on_values(identical_files.match_content, inputs)
        )
        if options.update:
            by_name = images | "Group by name again" >> Regroup(pairing.name_bucket, self._buckets)
            images = by_name | on_values(pairing.pair_by_name, inputs)
        return cast(PCollection[Batch[PlanItem]], images)

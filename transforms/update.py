"""Finds identical files, and under --update each image's entry in the dataset that is there."""

from typing import Any, cast

from apache_beam.pvalue import PCollection

from shardwright.model.batch import Batch
from shardwright.model.sample import Planned
from shardwright.stages import copies
from shardwright.stages.inputs import Inputs
from shardwright.stages.update import pairing
from shardwright.stages.update.ledger import list_index_files, read_index_file
from shardwright.transforms.base import Transform, call_flat, one
from shardwright.transforms.shuffles import Count, Merge, Regroup, Spread, on_values


class MatchContent(Transform):
    """Samples come out marked as copies and with their previous entries, and beside them the entries that are left.

    `start` delays reading OUTPUT until it is locked.
    """

    def __init__(self, inputs: Inputs, survey: Any, start: PCollection[bytes] | None, buckets: int) -> None:
        super().__init__()
        self._inputs, self._survey, self._start, self._buckets = inputs, survey, start, buckets

    def expand(self, images: PCollection[Batch[Planned]]) -> PCollection[Batch[Planned]]:
        inputs, survey, options = self._inputs, self._survey, self._inputs.options
        needs_copies = options.deals_splits or options.drop_duplicates
        sizes = one(images | Count(copies.FileSizes, copies.FileSizes.of)) if needs_copies else None
        if options.update and self._start:
            files = self._start | call_flat(list_index_files, inputs.output) | Spread()
            images = (
                images
                | Merge(files | call_flat(read_index_file, inputs.output, survey))
                | "Group by name" >> Regroup(pairing.name_bucket, self._buckets)
                | on_values(pairing.reuse_digests, survey)
            )
        images = (
            images
            | on_values(copies.find_candidates, sizes, survey, inputs)
            | "Group by content" >> Regroup(copies.candidate_bucket, survey)
            | on_values(copies.match_content, inputs)
        )
        if options.update:
            by_name = images | "Group by name again" >> Regroup(pairing.name_bucket, self._buckets)
            images = by_name | on_values(pairing.pair_by_name, inputs)
        return cast(PCollection[Batch[Planned]], images)

"""Joins the images that were found with those of the dataset that is being updated."""

from typing import Any, cast

import apache_beam as beam
from apache_beam.pvalue import PCollection

from shardwright.model.batch import Batch
from shardwright.model.outcome import Earlier
from shardwright.model.sample import Planned
from shardwright.stages.inputs import Inputs
from shardwright.stages.update.ledger import list_old_shards, read_old_shard
from shardwright.stages.update.pairing import content_bucket, old_name_bucket, pair_by_content, pair_by_name
from shardwright.storage import Folder
from shardwright.transforms.base import Transform, call_flat
from shardwright.transforms.shuffles import Regroup, Spread, on_values


class PairWithOldRecords(Transform):
    """Samples come out with what the old dataset has of them, and beside them the old images that are gone."""

    def __init__(self, start: PCollection[bytes], output: Folder, inputs: Inputs, survey: Any, buckets: int) -> None:
        super().__init__()
        self._start, self._output, self._inputs, self._survey, self._buckets = start, output, inputs, survey, buckets

    def expand(self, images: PCollection[Batch[Planned]]) -> PCollection[Batch[Planned | Earlier]]:
        old = (
            self._start | call_flat(list_old_shards, self._output) | Spread() | call_flat(read_old_shard, self._output)
        )
        return cast(
            PCollection[Batch[Planned | Earlier]],
            (images, old)
            | beam.Flatten()
            | "Group by name" >> Regroup(old_name_bucket, self._buckets)
            | on_values(pair_by_name, self._survey, self._inputs)
            | "Group by content" >> Regroup(content_bucket, self._buckets)
            | on_values(pair_by_content),
        )

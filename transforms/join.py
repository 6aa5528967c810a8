"""The shuffles of the join in `labels/join.py`."""

from collections.abc import Iterable, Iterator
from typing import Any, cast

import apache_beam as beam
from apache_beam.pvalue import PCollection
from apache_beam.transforms.window import GlobalWindows

from shardwright.core.batch import Batch
from shardwright.core.listing import ListingItem
from shardwright.discovery import band_files
from shardwright.discovery.band_files import BandSets
from shardwright.discovery.inputs import Inputs
from shardwright.labels import join as joining
from shardwright.labels.join import Facts, Join, JoinItem
from shardwright.transforms.base import Step, Transform, call, call_flat, one
from shardwright.transforms.shuffles import Count, Group, Merge, Regroup, on_values

_GATHERED_BYTES = 200_000


class JoinBands(Transform):
    """The files that differ only in {band} come out as one. Anything else passes through."""

    def __init__(self, inputs: Inputs, buckets: int) -> None:
        super().__init__()
        self._inputs, self._buckets = inputs, buckets

    def expand(self, listed: PCollection[Batch[JoinItem]]) -> PCollection[Batch[Any]]:
        inputs, options = self._inputs, self._inputs.options
        images = listed | Regroup(band_files.bucket, inputs, self._buckets) | on_values(band_files.gather_bands, inputs)
        bands = one(images | Count(BandSets, BandSets.of) | call(band_files.chosen_bands, options))
        return cast(PCollection[Batch[Any]], images | on_values(band_files.join_bands, bands, options))


class JoinColumns(Transform):
    """Images and claims in; rows out.

    Where the launcher cannot look at the input, `join` is a side input and the graph has every step that it may need.
    The images then pass the shuffles by if there turns out to be nothing to join.
    """

    def __init__(self, inputs: Inputs, join: Any, buckets: int) -> None:
        super().__init__()
        self._inputs, self._join, self._buckets = inputs, join, buckets

    def expand(self, listed: PCollection[Batch[JoinItem]]) -> PCollection[Batch[ListingItem]]:
        inputs, join, buckets = self._inputs, self._join, self._buckets
        known: Join | None = join if inputs.is_at_hand else None
        items = listed if known else listed | call_flat(_if_joined, join)
        informed = join
        if not known or any(source.has_facts for source in known.sources):
            informed = one(items | Count(Facts, Facts.of) | call(_with_facts, join, inputs))
        for round in known.rounds if known else inputs.possible_rounds():
            items = items | f"Match by {round}" >> _Round(join, round, buckets)
        rows = items | on_values(_read_claims, informed, inputs)
        if any(source.has_strays for source in known.sources) if known else inputs.may_have_rows():
            strays = (
                items
                | on_values(joining.strays_and_used_folders, join)
                | "Group by folder" >> Regroup(joining.folder_bucket, buckets)
                | on_values(_read_strays, informed, inputs)
            )
            rows = rows | "Add the files without an image" >> Merge(strays)
        if not known:
            rows = rows | "Add what needs no join" >> Merge(listed | call_flat(_unless_joined, join))
        return cast(PCollection[Batch[ListingItem]], rows)


class _Round(Transform):
    def __init__(self, join: Any, round: str, buckets: int) -> None:
        super().__init__()
        self._join, self._round, self._buckets = join, round, buckets

    def expand(self, items: PCollection[Batch[JoinItem]]) -> PCollection[Batch[JoinItem]]:
        groups = items | Regroup(joining.bucket, self._join, self._round, self._buckets)
        gathered = groups | "Gather small groups" >> beam.ParDo(_GatherFn(_GATHERED_BYTES)).with_output_types(Group)
        return cast(PCollection[Batch[JoinItem]], gathered | on_values(joining.match, self._join, self._round))


class _GatherFn(Step):
    """Makes one group of several, so that the files of many images can be fetched at once."""

    def __init__(self, size: int) -> None:
        self._size = size

    def start_bundle(self) -> None:
        self._held, self._bytes = list[Batch[Any]](), 0

    def process(self, group: Group) -> Iterator[Group]:
        for batch in group[1]:
            self._held.append(batch)
            self._bytes += batch.size
        if self._bytes >= self._size:
            yield from self._release()

    def finish_bundle(self) -> Iterator[Any]:
        return map(GlobalWindows.windowed_value, self._release())

    def _release(self) -> list[Group]:
        held = self._held
        self.start_bundle()
        return [(0, held)] if held else []


def _if_joined(batch: Batch[JoinItem], join: Join) -> Iterator[Batch[JoinItem]]:
    if join.rounds:
        yield batch


def _unless_joined(batch: Batch[JoinItem], join: Join) -> Iterator[Batch[JoinItem]]:
    if not join.rounds:
        yield batch


def _with_facts(facts: Facts, join: Join, inputs: Inputs) -> Join:
    return joining.with_facts(facts, join, inputs.search)


def _read_claims(items: Iterable[JoinItem], join: Join, inputs: Inputs) -> Iterator[ListingItem]:
    return joining.read_claims(items, join, inputs.search)


def _read_strays(items: Iterable[Any], join: Join, inputs: Inputs) -> Iterator[ListingItem]:
    return joining.read_strays(items, join, inputs.search)

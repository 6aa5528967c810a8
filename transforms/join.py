"""The shuffles of the join in `labels/join.py`."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, cast

from apache_beam.pvalue import PCollection

from shardwright.core.batch import Batch
from shardwright.core.listing import ListingItem
from shardwright.discovery import band_files
from shardwright.discovery.band_files import BandSets
from shardwright.discovery.inputs import Inputs
from shardwright.labels import join as joining
from shardwright.labels.column_source import BY_NAME, BY_PLACE
from shardwright.labels.join import Facts, Join, JoinItem, Stray
from shardwright.transforms.base import Transform, call, one
from shardwright.transforms.shuffles import Count, Group, Keyed, Regroup, Shuffle, gathered, on_values, passing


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
    The batches then pass the shuffles unopened if there turns out to be nothing to join.
    """

    def __init__(self, inputs: Inputs, join: Any, buckets: int) -> None:
        super().__init__()
        self._inputs, self._join, self._buckets = inputs, join, buckets

    def expand(self, listed: PCollection[Batch[JoinItem]]) -> PCollection[Batch[ListingItem]]:
        inputs, join, buckets = self._inputs, self._join, self._buckets
        known: Join | None = join if inputs.is_at_hand else None
        informed = join
        if not known or any(source.has_facts for source in known.sources):
            informed = one(listed | Count(Facts, Facts.of).then(_with_facts, join, inputs))
        rounds, groups = known.rounds if known else inputs.possible_rounds(), cast(Any, listed)
        for before, round in pairwise([None, *rounds]):
            groups = groups | f"Group by {round}" >> _Round(join, before, round, buckets, informed, inputs)
        rows = groups | on_values(_match_and_read, join, rounds[-1], informed, inputs)
        if known.has_strays if known else inputs.may_have_rows():
            rows = rows | Shuffle(_by_folder, join, buckets) | on_values(_read_strays, informed, inputs)
        return cast(PCollection[Batch[ListingItem]], rows)


class _Round(Transform):
    """Matches the groups of the round before, and makes the next.

    Several come out as one, so that the files of many images can be fetched at once.
    """

    def __init__(self, *context: Any) -> None:
        super().__init__()
        self._context = context

    def expand(self, items: PCollection[Any]) -> PCollection[Group]:
        return cast(PCollection[Group], items | Shuffle(_by_key, *self._context) | gathered())


def _by_key(
    items: Iterable[JoinItem], join: Join, before: str | None, round: str, buckets: int, informed: Join, inputs: Inputs
) -> Keyed:
    if not join.rounds:
        yield from passing(items)
        return
    if (before, round) == (BY_PLACE, BY_NAME) and join.has_early_stems:
        early, items = joining.early_and_late(items, join)
        yield from passing(_match_and_read(joining.match(early, join, BY_PLACE), join, BY_NAME, informed, inputs))
    yield from joining.with_buckets(joining.match(items, join, before) if before else items, join, round, buckets)


def _match_and_read(
    items: Iterable[JoinItem], join: Join, round: str, informed: Join, inputs: Inputs
) -> Iterator[ListingItem | Stray]:
    matched = list(joining.match(items, join, round))
    yield from joining.read_claims(matched, informed, inputs.search)
    if join.has_strays:
        yield from joining.strays_and_used_folders(matched, join)


def _by_folder(items: Iterable[ListingItem | Stray], join: Join, buckets: int) -> Keyed:
    if not join.has_strays:
        yield from passing(items)
        return
    rows = []
    for item in items:
        if isinstance(item, Stray):
            yield joining.folder_bucket(item, buckets), item
        else:
            rows.append(item)
    yield from passing(rows)


def _with_facts(facts: Facts, join: Join, inputs: Inputs) -> Join:
    return joining.with_facts(facts, join, inputs.search)


def _read_strays(items: Iterable[Any], join: Join, inputs: Inputs) -> Iterator[ListingItem]:
    return joining.read_strays(items, join, inputs.search)

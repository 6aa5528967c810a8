"""The shuffles of the join in `labels/join.py`."""

from collections.abc import Iterable, Iterator
from typing import Any, cast

from apache_beam.pvalue import PCollection

from shardwright.core.batch import Batch
from shardwright.core.listing import ListingItem
from shardwright.discovery import band_files
from shardwright.discovery.band_files import BandSets
from shardwright.discovery.inputs import Inputs
from shardwright.labels import join as joining
from shardwright.labels.join import Facts, Join, JoinItem
from shardwright.transforms.base import Transform, call, call_flat, one
from shardwright.transforms.shuffles import Count, Keyed, Merge, Regroup, Shuffle, gathered, on_values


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
            informed = one(items | Count(Facts, Facts.of).then(_with_facts, join, inputs))
        first, *later = rounds = known.rounds if known else inputs.possible_rounds()
        groups = items | f"Group by {first}" >> _Round(join, None, first, buckets)
        for before, round in zip(rounds, later, strict=False):
            groups = groups | f"Group by {round}" >> _Round(join, before, round, buckets)
        if any(source.has_strays for source in known.sources) if known else inputs.may_have_rows():
            matched = groups | on_values(joining.match, join, rounds[-1])
            strays = matched | Shuffle(_by_folder, join, buckets) | on_values(_read_strays, informed, inputs)
            rows = matched | on_values(_read_claims, informed, inputs)
            rows = rows | "Add the files without an image" >> Merge(strays)
        else:
            rows = groups | on_values(_match_and_read, join, rounds[-1], informed, inputs)
        if not known:
            rows = rows | "Add what needs no join" >> Merge(listed | call_flat(_unless_joined, join))
        return cast(PCollection[Batch[ListingItem]], rows)


class _Round(Transform):
    """Matches the groups of the round before, and makes the next. Several come out as one batch of whole groups, so
    that the files of many images can be fetched at once."""

    def __init__(self, join: Any, before: str | None, round: str, buckets: int) -> None:
        super().__init__()
        self._context = join, before, round, buckets

    def expand(self, items: PCollection[Batch[JoinItem]]) -> PCollection[Batch[JoinItem]]:
        return cast(PCollection[Batch[JoinItem]], items | Shuffle(_by_key, *self._context) | gathered())


def _by_key(items: Iterable[JoinItem], join: Join, before: str | None, round: str, buckets: int) -> Keyed:
    return joining.with_buckets(joining.match(items, join, before) if before else items, join, round, buckets)


def _by_folder(items: Iterable[JoinItem], join: Join, buckets: int) -> Keyed:
    return ((joining.folder_bucket(each, buckets), each) for each in joining.strays_and_used_folders(items, join))


def _match_and_read(
    items: Iterable[JoinItem], join: Join, round: str, informed: Join, inputs: Inputs
) -> Iterator[ListingItem]:
    return joining.read_claims(joining.match(items, join, round), informed, inputs.search)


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

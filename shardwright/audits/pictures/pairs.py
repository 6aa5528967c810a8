"""The three steps from hashes to confirmed pairs. Each sees one bucket, and hands on what is not meant for it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice, product
from typing import TypeAlias

import numpy as np
from msgspec import Struct

from shardwright.audits.pictures.candidates import candidate_pairs
from shardwright.audits.pictures.observed import BandEntries, Observed, Signed
from shardwright.audits.pictures.plan import AuditPlan
from shardwright.audits.pictures.signature import are_copies, as_array
from shardwright.model.disjoint_sets import DisjointSets

_COMPARED_AT_ONCE = 256


class Wanted(Struct, frozen=True, gc=False):
    """Asks for one record's signature, to compare it with these."""

    id: int
    partners: list[int]


class Offered(Struct, frozen=True, gc=False):
    """A signature, on its way to where its pairs with these are compared."""

    bucket: int
    signed: Signed
    partners: list[int]


Searching: TypeAlias = Signed | BandEntries | Wanted | Offered | Observed


def bucket_of(value: Searching, plan: AuditPlan) -> int:
    if isinstance(value, Signed):
        return _home(value.image.id, plan)
    if isinstance(value, Wanted):
        return _home(value.id, plan)
    return 0 if isinstance(value, Observed) else value.bucket


def _home(id: int, plan: AuditPlan) -> int:
    return (id * 0x9E3779B97F4A7C15 >> 32) % plan.buckets


def find_candidates(values: Iterable[Searching]) -> Iterator[Searching]:
    entries = []
    for value in values:
        if isinstance(value, BandEntries):
            entries.append(value.entries)
        else:
            yield value
    partners = defaultdict[int, list[int]](list)
    for first, second in candidate_pairs(np.concatenate(entries)).tolist() if entries else ():
        partners[first].append(second)
        partners[second].append(first)
    yield from map(Wanted, partners, partners.values())


def fetch_signatures(values: Iterable[Searching], plan: AuditPlan) -> Iterator[Searching]:
    """A pair is compared at the home of its smaller id. Records that nobody asked for end here."""
    signed, wanted = dict[int, Signed](), defaultdict[int, set[int]](set)
    for value in values:
        if isinstance(value, Signed):
            signed[value.image.id] = value
        elif isinstance(value, Wanted):
            wanted[value.id].update(value.partners)
        else:
            yield value
    for id, partners in wanted.items():
        yield Offered(_home(id, plan), signed[id], [other for other in partners if other > id])
        for bucket in {_home(other, plan) for other in partners if other < id} - {_home(id, plan)}:
            yield Offered(bucket, signed[id], [])


def compare_pairs(values: Iterable[Searching]) -> Observed:
    observed, signed, pairs = Observed(), dict[int, Signed](), list[tuple[int, int]]()
    for value in values:
        if isinstance(value, Offered):
            signed[value.signed.image.id] = value.signed
            pairs += [(value.signed.image.id, other) for other in value.partners]
        elif isinstance(value, Observed):
            observed.absorb(value)
    joined = DisjointSets()
    still_apart = ((signed[one], signed[other]) for one, other in pairs if not joined.are_joined(one, other))
    while some := list(islice(still_apart, _COMPARED_AT_ONCE)):
        views = [(pair, *both) for pair in some for both in product(pair[0].signatures, pair[1].signatures)]
        owners, firsts, seconds = zip(*views, strict=True)
        for (one, other), is_copy in zip(owners, are_copies(as_array(firsts), as_array(seconds)), strict=True):
            if is_copy and joined.join(one.image.id, other.image.id):
                observed.matches.append((one.image, other.image))
    return observed

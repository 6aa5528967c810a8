"""Finds similar pairs without comparing all pairs. Each step sees one bucket, and passes on the other values."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, product
from typing import TypeAlias

import numpy as np
from msgspec import Struct

from shardwright.commands.audit.agreement import disagreement
from shardwright.commands.audit.observations import BandEntries, Observations, Signed
from shardwright.commands.audit.plan import AuditPlan
from shardwright.commands.audit.signature import CELLS, are_copies, as_array, placements
from shardwright.core.disjoint_sets import DisjointSets

_BANDS, _KEY_BITS, _SKETCH_BITS = 20, 24, 128
_WINDOW, _PARTNERS = 48, 2  # what keeps a crowded bucket linear
_FARTHEST = 22  # bits of the sketch
ENTRY = np.dtype([("key", "u4"), ("id", "u8"), ("origin", "u8"), ("sketch", "u8", 2), ("tint", "u1", 2)])
_COMPARED_AT_ONCE = 256


@functools.cache
def _planes() -> np.ndarray:
    """Whole numbers, so that their products are exact, and the same on every machine."""
    waves = np.cos(np.pi * np.outer(np.arange(CELLS), np.arange(CELLS) + 0.5) / CELLS)
    frequency = np.hypot(*np.indices((CELLS, CELLS)))
    # Photographs all share their slowest waves, and copies differ in their fastest.
    weights = frequency * np.exp(-((frequency / 9) ** 2))
    mix = np.random.RandomState(0).standard_normal((_BANDS * _KEY_BITS + _SKETCH_BITS, CELLS, CELLS)) * weights
    return np.asarray(np.round(8 * waves.T @ mix @ waves).reshape(len(mix), -1).T)


def _hashes(luma: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    flat = luma.reshape(len(luma), -1).astype(np.float64)
    bits = (flat * flat.shape[1] - flat.sum(axis=1, keepdims=True)) @ _planes() > 0
    keys = bits[:, _SKETCH_BITS:].reshape(len(luma), _BANDS, _KEY_BITS) @ (1 << np.arange(_KEY_BITS))
    return keys, np.packbits(bits[:, :_SKETCH_BITS], axis=1).view(np.uint64)


def band_entries(signatures: np.ndarray, ids: Sequence[int], origins: Sequence[int]) -> np.ndarray:
    """In each band a picture faces the way that gives the smaller key, as its mirror image does."""
    keys, sketches = _hashes(signatures["luma"])
    turned_keys, turned_sketches = _hashes(signatures["luma"][:, :, ::-1])
    entries = np.empty(keys.shape, ENTRY)
    entries["key"] = np.minimum(keys, turned_keys) | np.arange(_BANDS) << _KEY_BITS
    entries["sketch"] = np.where((turned_keys < keys)[..., None], turned_sketches[:, None], sketches[:, None])
    entries["id"], entries["origin"] = np.array(ids, np.uint64)[:, None], np.array(origins, np.uint64)[:, None]
    entries["tint"] = signatures["chroma"].mean(axis=(1, 2))[:, None]
    return entries.ravel()


def candidate_pairs(entries: np.ndarray) -> np.ndarray:
    """Rows of two ids, the smaller first. `entries` holds every entry of each of its keys, in any order.

    An entry is paired with the closest few of those that follow it in its bucket. A thousand copies of one picture
    thus make a chain, which joins them as well as half a million pairs would.
    """
    entries = entries[np.lexsort((entries["id"], *entries["sketch"].T, entries["key"]))]
    keys, origins, sketches, tints = entries["key"], entries["origin"], entries["sketch"], entries["tint"].astype(int)
    none = np.iinfo(np.int32).max
    best = np.full((len(entries), _PARTNERS + 1), none, np.int32)  # a distance and a step, in one number
    rows = np.arange(len(entries))
    for step in range(1, _WINDOW + 1):
        rows = rows[rows + step < len(entries)]
        rows = rows[keys[rows] == keys[rows + step]]
        if not len(rows):
            break
        bits = np.bitwise_count(sketches[rows] ^ sketches[rows + step]).sum(axis=1, dtype=int)
        is_near = (bits <= _FARTHEST) & (origins[rows] != origins[rows + step])
        near = rows[is_near]
        distance = bits[is_near] + np.abs(tints[near] - tints[near + step]).sum(axis=1)
        best[near, -1] = distance * (_WINDOW + 1) + step
        best[near] = np.sort(best[near])
    rows, ranks = np.nonzero(best[:, :_PARTNERS] != none)
    partners = rows + best[rows, ranks] % (_WINDOW + 1)
    return np.unique(np.sort(np.column_stack((entries["id"][rows], entries["id"][partners]))), axis=0)


class Wanted(Struct, frozen=True, gc=False):
    """Asks for one record's signature, to compare it with these."""

    id: int
    partners: list[int]


class Offered(Struct, frozen=True, gc=False):
    """A signature, on its way to where its pairs with these are compared."""

    bucket: int
    signed: Signed
    partners: list[int]


Searching: TypeAlias = Signed | BandEntries | Wanted | Offered | Observations


def bucket_of(value: Searching, plan: AuditPlan) -> int:
    if isinstance(value, Signed):
        return home_of(value.image.id, plan)
    if isinstance(value, Wanted):
        return home_of(value.id, plan)
    return 0 if isinstance(value, Observations) else value.bucket


def home_of(id: int, plan: AuditPlan) -> int:
    return (id * 0x9E3779B97F4A7C15 >> 32) % plan.buckets


def find_similar_pairs(values: Iterable[Searching]) -> Iterator[Searching]:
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
        yield Offered(home_of(id, plan), signed[id], [other for other in partners if other > id])
        for bucket in {home_of(other, plan) for other in partners if other < id} - {home_of(id, plan)}:
            yield Offered(bucket, signed[id], [])


def compare_pairs(values: Iterable[Searching]) -> Iterator[Observations]:
    observed, signed, pairs = Observations(), dict[int, Signed](), list[tuple[int, int]]()
    for value in values:
        if isinstance(value, Offered):
            signed[value.signed.image.id] = value.signed
            pairs += [(value.signed.image.id, other) for other in value.partners]
        elif isinstance(value, Observations):
            observed.absorb(value)
    joined = DisjointSets()
    still_apart = ((signed[one], signed[other]) for one, other in sorted(pairs) if not joined.are_joined(one, other))
    while some := list(islice(still_apart, _COMPARED_AT_ONCE)):
        views = [(pair, *both) for pair in some for both in product(pair[0].signatures, pair[1].signatures)]
        owners, firsts, seconds = zip(*views, strict=True)
        for (one, other), is_copy in zip(owners, are_copies(as_array(firsts), as_array(seconds)), strict=True):
            if is_copy and joined.join(one.image.id, other.image.id):
                observed.matches.append((one.image, other.image))
                observed.note_disagreement(one.image, other.image, _disagreement(one, other))
    yield observed


def _disagreement(one: Signed, other: Signed) -> str:
    """Empty if their annotations agree in any of the ways in which their pictures do."""
    if not (one.annotations and other.annotations):
        return ""
    firsts, seconds = zip(*product(one.signatures, other.signatures), strict=True)
    matrices = placements(as_array(firsts), as_array(seconds))
    return min((disagreement(one.annotations, other.annotations, matrix) for matrix in matrices), default="")

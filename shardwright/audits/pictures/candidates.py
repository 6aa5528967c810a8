"""Finds the pairs that are worth comparing, without looking at all pairs.

Each picture gets one short hash in each of several bands, from the sides of random planes that its signature lies
on. Copies share a hash in some band, and other pictures seldom do.
"""

import functools
from collections.abc import Sequence

import numpy as np

from shardwright.audits.pictures.signature import CELLS

_BANDS, _KEY_BITS, _SKETCH_BITS = 20, 24, 128
_WINDOW, _PARTNERS = 48, 2  # what keeps a crowded bucket linear
_FARTHEST = 22  # bits of the sketch
ENTRY = np.dtype([("key", "u4"), ("id", "u8"), ("origin", "u8"), ("sketch", "u8", 2), ("tint", "u1", 2)])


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

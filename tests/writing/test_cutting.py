from itertools import accumulate

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardwright.core.counts import FinishedPart
from shardwright.writing.cutting import plan_shards, records_in

SIZES = st.one_of(
    *(st.lists(st.integers(low, high), min_size=1, max_size=80) for low, high in [(16, 16), (16, 20), (16, 300)])
)


def cut(sizes, per_part, cap, wanted=None):
    """The sizes of the records in each shard."""
    parts = {str(start): sizes[start : start + per_part] for start in range(0, len(sizes), per_part)}
    described = [FinishedPart("train", int(id), id, len(part), sum(part), max(part)) for id, part in parts.items()]
    return [
        [parts[id][number] for id, start in shard.parts for number in records_in(shard, start, parts[id])]
        for shard in plan_shards(described, cap, wanted, parts.__getitem__)
    ]


def fewest_shards(sizes, cap):
    shards, room = 0, 0
    for size in sizes:
        shards, room = (shards, room - size) if size <= room else (shards + 1, cap - size)
    return shards


def assert_whole_and_even(shards, sizes):
    assert [size for shard in shards for size in shard] == sizes
    assert all(shards)
    assert max(map(sum, shards)) - min(map(sum, shards)) <= 2 * max(sizes)


@settings(max_examples=1500)
@given(SIZES, st.integers(1, 30), st.integers(1, 2500))
@pytest.mark.slow
def test_the_fewest_even_shards_that_respect_the_cap(sizes, per_part, cap):
    shards = cut(sizes, per_part, cap)
    assert_whole_and_even(shards, sizes)
    assert all(sum(shard) <= cap or len(shard) == 1 for shard in shards)
    assert len(shards) == fewest_shards(sizes, cap)
    assert shards == cut(sizes, len(sizes), cap)


@settings(max_examples=700)
@given(SIZES, st.integers(1, 30), st.integers(1, 90))
@pytest.mark.slow
def test_a_given_number_of_shards(sizes, per_part, wanted):
    shards = cut(sizes, per_part, 1, wanted)
    assert_whole_and_even(shards, sizes)
    assert len(shards) == min(wanted, len(sizes))


@pytest.mark.slow
def test_a_huge_dataset_is_cut_without_reading_any_sizes():
    parts = [FinishedPart("train", place, str(place), 800, 88_000_000, 9_000_000) for place in range(100_000)]
    shards = plan_shards(parts, 200_000_000, None, sizes_of=None)
    assert list(accumulate(shard.end - shard.start for shard in shards))[-1] == 88_000_000 * 100_000
    assert max(shard.end - shard.start for shard in shards) + 9_000_000 <= 200_000_000

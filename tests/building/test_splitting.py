from collections import Counter
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from shardwright.core.batch import batches
from shardwright.core.listing import File
from shardwright.core.outcome import PreviousEntry
from shardwright.core.sample import Sample
from shardwright.core.split_round import SplitRound
from shardwright.core.values import LABEL
from shardwright.discovery.plan import ClassCounts
from shardwright.features.labels import ClassLabel
from shardwright.splitting import dealing, groups
from shardwright.transforms.split import DealSplits
from tests.eager import Collection

SHARES = {"train": 0.7, "validation": 0.2, "test": 0.1}


def split(items, shares=SHARES, seed=0, split_method="stratified"):
    deal = SplitRound(frozenset(["train"]), shares, ClassCounts.of(items).classes, 4, seed, split_method == "stable")
    dealt = Collection(batches(items, 500)) | DealSplits(Collection([deal]))
    return sorted((sample for batch in dealt.elements for sample in batch), key=lambda sample: sample.name)


def sample(name, label, group=""):
    return Sample(file=File(name), split="train", values={LABEL: ClassLabel(str(label))}, group=str(group))


def images(class_sizes):
    return [sample(f"{c}/{n}", c) for c, size in enumerate(class_sizes) for n in range(size)]


@given(st.lists(st.integers(1, 60), min_size=1, max_size=30), st.integers(0, 9))
@pytest.mark.slow
def test_every_class_gets_its_shares_and_a_place_in_training(class_sizes, seed):
    done = split(images(class_sizes), seed=seed)
    counts = Counter((item.target.name, item.split) for item in done)
    assert len({item.name for item in done}) == sum(class_sizes)
    for label, size in enumerate(class_sizes):
        assert counts[str(label), "train"] >= 1
        assert all(abs(counts[str(label), name] - size * share) < 1 for name, share in SHARES.items())
    assert done == split(images(class_sizes)[::-1], seed=seed)


def test_many_tiny_classes_still_fill_every_split():
    assert Counter(item.split for item in split(images([3] * 100))) == {
        "train": 210,
        "validation": 60,
        "test": 30,
    }


def test_a_class_too_large_for_one_worker_is_cut_in_cells():
    with mock.patch.object(dealing, "CELL_SIZE", 500):
        counts = Counter(item.split for item in split(images([5000])))
    assert all(abs(counts[name] - 5000 * share) <= 10 for name, share in SHARES.items())


@given(
    st.lists(st.tuples(st.integers(0, 2), st.integers(0, 25)), min_size=1, max_size=200),
    st.sampled_from(["stable", "stratified"]),
)
def test_a_group_is_never_torn_apart(rows, method):
    items = [sample(str(n), label, group) for n, (label, group) in enumerate(rows)]
    done = split(items, split_method=method)
    assert len(done) == len(items)
    assert len({(item.group, item.split) for item in done}) == len({item.group for item in items})


def test_uneven_groups_come_close_to_the_shares():
    items = [sample(f"{g}/{n}", "a", g) for g in range(60) for n in range(1 + g % 12)]
    counts = Counter(item.split for item in split(items))
    assert all(abs(counts[name] - len(items) * share) <= 12 for name, share in SHARES.items())


def test_stable_splits_survive_new_files():
    before, after = (split(images([size, size]), split_method="stable") for size in (500, 900))
    assert set(map(repr, before)) < set(map(repr, after))
    assert abs(sum(item.split == "validation" for item in after) - 360) < 60


@given(
    st.lists(st.tuples(st.integers(0, 40), st.integers(0, 40)), min_size=1, max_size=8),
    st.sampled_from(["stable", "stratified"]),
)
def test_an_update_moves_no_image_and_fills_toward_the_shares(sizes, method):
    before = {each.name: each.split for each in split(images([old for old, _ in sizes]), seed=1)}
    again = [
        replace(each, previous=PreviousEntry(each.name, before[each.name]) if each.name in before else None)
        for each in images([old + new for old, new in sizes])
    ]
    after = split(again, split_method=method)
    assert len(after) == len(again) and before.items() <= {each.name: each.split for each in after}.items()
    counts = Counter((each.target.name, each.split) for each in after)
    for label, size in enumerate(map(sum, sizes) if method == "stratified" else ()):
        assert all(abs(counts[str(label), name] - size * share) < 2 for name, share in SHARES.items())


def test_one_new_image_for_each_class_still_reaches_every_split():
    before = {each.name: each.split for each in split(images([10] * 100))}
    again = [
        replace(s, previous=PreviousEntry(s.name, before[s.name]) if s.name in before else None)
        for s in images([11] * 100)
    ]
    assert Counter(each.split for each in split(again)) == {"train": 770, "validation": 220, "test": 110}


def test_a_new_image_joins_its_group():
    old = replace(sample("old", "a", "patient"), previous=PreviousEntry("old", "test"))
    assert {each.split for each in split([old, sample("new", "b", "patient")])} == {"test"}


def patients(seed):
    """120 of them with about 1,800 images, of which 40 are positive."""
    rng = np.random.default_rng(seed)
    owners = np.repeat(np.arange(120), 1 + rng.geometric(1 / 14, 120))
    ill = np.flatnonzero(np.isin(owners, rng.choice(120, 20, replace=False)))
    positives = set(rng.choice(ill, 40, replace=False).tolist())
    return [sample(str(n), "positive" if n in positives else "negative", owner) for n, owner in enumerate(owners)]


@pytest.mark.parametrize("seed", range(8))
def test_groups_are_stratified_by_all_their_images(seed):
    items = patients(seed)
    done = split(items, dict.fromkeys("abcde", 0.2), seed)
    largest = max(Counter(each.group for each in items if each.target.name == "positive").values())
    positives = Counter(each.split for each in done if each.target.name == "positive")
    assert all(7 <= positives[name] <= max(9, largest) for name in "abcde")
    assert all(abs(size / len(items) - 0.2) < 0.01 for size in Counter(each.split for each in done).values())


@pytest.mark.slow
def test_more_groups_than_one_worker_deals():
    items = [sample(f"{g}/{n}", f"rare {g // 5}" if g < 100 else "common", g) for g in range(3000) for n in range(2)]
    with mock.patch.object(groups, "CELL_SIZE", 400):
        done = split(items, dict.fromkeys("abcde", 0.2))
    counts = Counter((each.target.name, each.split) for each in done)
    assert all(counts[f"rare {c}", name] == 2 for c in range(20) for name in "abcde")
    assert all(abs(counts["common", name] - 1160) <= 16 for name in "abcde")


def test_every_split_gets_a_group_however_few_there_are():
    assert {each.split for each in split([sample(f"{g}/{n}", "a", g) for g in range(3) for n in range(5)])} == {*SHARES}


def test_groups_that_are_classes_still_fill_every_split():
    counts = Counter(each.split for each in split([sample(f"{g}/{n}", g, g) for g in range(200) for n in range(4)]))
    assert all(abs(counts[name] / 800 - share) < 0.06 for name, share in SHARES.items())


def test_the_seed_deals_groups_otherwise():
    assert split(patients(0), seed=1) != split(patients(0), seed=2)


def test_a_group_that_is_typed_in_two_ways_is_one():
    done = split([sample(f"{name}{g}", "a", f"{name}{g}") for g in range(30) for name in "pPｐ"])
    assert len({(each.name[1:], each.split) for each in done}) == 30

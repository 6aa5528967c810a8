"""Where images have several classes, each split gets every class that it can."""

import json
from collections import Counter
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from shardwright.core.batch import batches
from shardwright.core.listing import File
from shardwright.core.outcome import PreviousEntry
from shardwright.core.sample import Sample
from shardwright.core.split_round import SplitRound
from shardwright.core.values import LABEL
from shardwright.features.labels import Tags
from shardwright.transforms.split import DealSplits
from tests.building.test_relatives import placed
from tests.eager import Collection, build, reshard
from tests.helpers import make_files, manifest

SHARES = {"train": 0.8, "validation": 0.2}


def tagged(classes, group=""):
    return [Sample(File(str(n)), "train", {LABEL: Tags(tuple(sorted(own)))}, group) for n, own in enumerate(classes)]


def dealt(samples, seed=0, covers=True, shares=SHARES):
    sizes = Counter(name for each in samples for name in each.target.classes())
    deal = SplitRound(frozenset(["train"]), shares, sizes, 4, seed, covers_classes=covers)
    done = Collection(batches(samples, 30)) | DealSplits(Collection([deal]), True)
    return {each.name: each.split for batch in done.elements for each in batch}


def covered(samples, splits):
    return {(name, splits[each.name]) for each in samples for name in each.target.classes()}


def scenes(seed, images=100, classes=30):
    """A long tail of classes, each in at least three images."""
    rng, found = np.random.default_rng(seed), [set() for _ in range(images)]
    for number in range(classes):
        for at in rng.choice(images, max(3, 50 // (number + 1)), replace=False):
            found[at].add(f"c{number}")
    return found


@pytest.mark.parametrize("shares", [SHARES, dict.fromkeys("abc", 1 / 3)], ids=len)
@pytest.mark.parametrize("seed", range(6))
def test_every_class_reaches_every_split_and_the_sizes_hold(seed, shares):
    samples = tagged(scenes(seed))
    before, after = (dealt(samples, seed, covers, shares) for covers in (False, True))
    assert len(covered(samples, before)) < len(covered(samples, after)) == 30 * len(shares)
    assert Counter(before.values()) == Counter(after.values())
    assert after == dealt(samples[::-1], seed, True, shares)


@settings(max_examples=20)
@given(st.lists(st.sets(st.sampled_from("abcdef"), max_size=3), min_size=5, max_size=11), st.integers(0, 5))
def test_no_split_of_the_same_sizes_covers_more(classes, seed):
    def worth(splits):
        return sum(100 if split == "train" else 1 for _, split in covered(samples, splits))

    samples = tagged(classes)
    before, after = dealt(samples, seed, False), dealt(samples, seed)
    choices = combinations(before, Counter(before.values())["validation"])
    best = max(worth({name: "validation" if name in held else "train" for name in before}) for held in choices)
    assert worth(after) == best
    assert after == before or worth(before) < best


def test_training_gives_up_no_class():
    samples = tagged([{*"abcd", "first"}, {*"abcd", "second"}, set(), set(), set()])
    splits = dealt(samples)
    assert splits["0"] == splits["1"] == "train"


def test_groups_move_whole():
    samples = [replace(each, group=f"g{n // 2}") for n, each in enumerate(tagged(scenes(1, 200)))]
    before, after = dealt(samples, covers=False), dealt(samples)
    assert len(covered(samples, before)) < len(covered(samples, after)) == 60
    assert len({(each.group, after[each.name]) for each in samples}) == 100


def test_an_update_moves_nothing_to_cover_a_class():
    samples = tagged(scenes(0))
    before = dealt(samples[:80], covers=False)
    old = [replace(each, previous=PreviousEntry(each.name, before[each.name])) for each in samples[:80]]
    assert before.items() < dealt([*old, *samples[80:]]).items()


def test_build_and_reshard_cover_the_classes_of_boxes(tmp_path, out):
    found = scenes(2, 60, 16)
    document = {
        "images": [{"id": n, "file_name": f"{n}.jpg"} for n in range(60)],
        "categories": [{"id": n + 1, "name": f"c{n}"} for n in range(16)],
        "annotations": [
            {"id": n * 100 + int(name[1:]), "image_id": n, "category_id": int(name[1:]) + 1, "bbox": [1, 1, 9, 9]}
            for n, names in enumerate(found)
            for name in sorted(names)
        ],
    }
    source = make_files(
        make_files(tmp_path / "in", [f"{n}.jpg" for n in range(60)]), {"coco.json": json.dumps(document)}
    )
    build(source, out, split=SHARES)
    reshard(out, again := tmp_path / "again", split=SHARES, shuffle=True)
    for dataset in (out, again):
        assert [len(split["class_counts"]) for split in manifest(dataset)["splits"].values()] == [16, 16]
        assert Counter(split for _, split in placed(dataset)) == {"train": 48, "validation": 12}

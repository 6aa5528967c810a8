"""A large --limit or --max-per-class picks the same images as a small one would, and holds few of their ranks."""

from collections import Counter
from types import SimpleNamespace

import pytest

from shardwright.core.batch import batches
from shardwright.core.listing import File
from shardwright.core.outcome import PreviousEntry
from shardwright.core.sample import Sample
from shardwright.core.values import LABEL
from shardwright.discovery.plan import ClassCounts
from shardwright.features.labels import Tags
from shardwright.options.build import BuildOptions
from shardwright.splitting import subset
from shardwright.transforms.split import TakeSubset
from tests.eager import Collection


def images(count, classes_of=lambda n: ("rare" if n % 10 == 0 else "common",), known=0):
    return [
        Sample(
            File(str(n)),
            "train",
            {LABEL: Tags(classes_of(n))},
            previous=PreviousEntry(str(n), "train") if n < known else None,
        )
        for n in range(count)
    ]


def taken(samples, option, most):
    counts = ClassCounts.of(samples)
    plan = SimpleNamespace(counts=counts, classes=counts.classes, candidates=len(samples))
    done = Collection(batches(samples, 700)) | TakeSubset(Collection([plan]), BuildOptions(**{option: most}), option)
    return {each.name: each for batch in done.elements for each in batch if isinstance(each, Sample)}


@pytest.mark.parametrize(("option", "kept"), [("limit", 5000), ("max_per_class", 5000 + 800)])
def test_no_accumulator_holds_the_ranks_of_a_large_subset(monkeypatch, option, kept):
    sizes = []

    def watch(kind, size_of):
        absorb = kind.absorb
        monkeypatch.setattr(kind, "absorb", lambda mine, other: (absorb(mine, other), sizes.append(size_of(mine)))[0])

    watch(subset.LowestRanks, lambda lowest: sum(map(len, lowest.ranks.values())))
    watch(subset.RankCells, lambda cells: len(cells.images))
    assert len(taken(images(8000), option, 5000)) == kept
    assert 0 < max(sizes) < 250


@pytest.mark.parametrize("option", ["limit", "max_per_class"])
@pytest.mark.parametrize(
    "samples",
    [images(300), images(300, known=60), images(300, lambda n: ("a", "b", "c")[n % 3 : n % 3 + 1 + n % 2])],
    ids=["plain", "an update", "several classes"],
)
def test_counting_in_cells_picks_the_same_images(monkeypatch, samples, option):
    limits = 1, 30, 60, 61, 299, 300, 301
    at_once = [taken(samples, option, most) for most in limits]
    monkeypatch.setattr(subset, "MOST_HELD_RANKS", 0)
    assert [taken(samples, option, most) for most in limits] == at_once
    assert max(Counter(name for each in at_once[1].values() for name in each.classes()).values()) <= 30

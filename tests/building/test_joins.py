"""Joining inputs and datasets, subsets, and resharding in place."""

import shutil

import pytest

import shardwright
from shardwright import UsageError
from tests.building.test_relatives import HALVES, own, pairs, photos, placed, torn
from tests.eager import build, extract, reshard, verify
from tests.helpers import make_files, manifest, photo_bytes, records, rejects


@pytest.fixture
def visits(tmp_path):
    names = [f"{'ab'[p % 2]}/{100 + p}_{side}.jpg" for p in range(10) for side in "lr"]
    return [
        make_files(tmp_path / f"visit{v}", {name: photo_bytes(v * 100 + at) for at, name in enumerate(names)})
        for v in (1, 2)
    ]


def sizes(result):
    return {name: split["records"] for name, split in result.splits.items()}


def test_a_pattern_sees_the_path_within_each_input(visits, out):
    result = build(visits, out, group_pattern=r"(\d+)", **HALVES)
    assert not torn(out) and result.inferred["Named groups"] == "10, by --group-pattern"


@pytest.mark.parametrize("command", [build, reshard])
def test_a_named_group_in_two_splits_stops_a_join(visits, tmp_path, out, command):
    datasets = [tmp_path / "V1", tmp_path / "V2"]
    for source, dataset, seed in zip(visits, datasets, (0, 3), strict=True):
        build(source, dataset, group_pattern=r"(\d+)", seed=seed, **HALVES)
    with pytest.raises(UsageError, match=r"the group '10\d' in two splits: .*jpg is in test.*names train and test"):
        command(datasets, out)
    assert not out.exists() or not any(out.iterdir())
    command(datasets, out, **HALVES)
    assert not torn(out)
    assert command(datasets, out, split_group="none", overwrite=True).written == 40 and torn(out)


@pytest.mark.parametrize("command", [build, reshard])
def test_tiles_of_other_images_under_the_same_names_join(tmp_path, out, command):
    for name, first in (("one", 0), ("two", 50)):
        source = make_files(tmp_path / f"{name}_in", {f"a/{n}.jpg": photo_bytes(first + n) for n in range(6)})
        build(source, tmp_path / name, tile=24, seed=first, **HALVES)
    assert not any("Relatives" in each for each in command([tmp_path / "one", tmp_path / "two"], out).warnings)


def test_a_join_does_not_hide_records_beside_folds(tmp_path, out):
    build(photos(tmp_path / "in", range(12)), folded := tmp_path / "folded", folds=4)
    build(more := photos(tmp_path / "more", range(20, 24)), tmp_path / "plain")
    with pytest.raises(UsageError, match=r"(?s)in 4 folds, and others in the split train.* --folds 4"):
        build([folded, more], out)
    with pytest.raises(UsageError, match="build with --folds 4"):
        reshard([folded, tmp_path / "plain"], out)
    build([folded, more], out, folds=4)
    assert len(shardwright.read(out, "train")) == 16


@pytest.mark.parametrize("packing", ["", "zip"])
def test_stable_splits_hold_when_an_input_is_added(tmp_path, out, packing):
    sources = [photos(tmp_path / "photos", range(20)), photos(tmp_path / "more", range(20, 24))]
    sources = [shutil.make_archive(each, packing, each) for each in sources] if packing else sources
    options = HALVES | {"split_method": "stable", "overwrite": True}
    build(sources[0], out, **options)
    before = {(name.rpartition("/")[2], split) for name, split in placed(out)}
    build(sources, out, **options)
    assert before < {(name.rpartition("/")[2], split) for name, split in placed(out)}


@pytest.mark.parametrize("way", ["build", "reshard", "extract"])
def test_folds_are_not_made_of_augmented_copies(tmp_path, out, way):
    build(photos(tmp_path / "in"), source := tmp_path / "augmented", augment="flip", keep_original=True)
    if way != "build":
        {"reshard": reshard, "extract": extract}[way](source, source := tmp_path / "between")
    with pytest.raises(UsageError, match="the input has augmented copies"):
        build(source, out, folds=2)
    if way != "extract":
        with pytest.raises(UsageError, match="the input has augmented copies"):
            reshard(source, out, split="fold0=0.5,fold1=0.5")
    assert any("augmented copies, and some are now in test" in each for each in build(source, out, **HALVES).warnings)


def test_a_pair_is_a_duplicate_only_if_all_its_images_are(tmp_path, out):
    source, options = pairs(tmp_path, lambda n, k: n, lambda n, k: own(n, min(k, 1)))
    assert "8 duplicate files" in build(source, tmp_path / "all", **options).warnings[0]
    assert build(source, out, drop_duplicates=True, **options, **HALVES).written == 16
    assert rejects(out).keys() == {f"s{n}_2.jpg" for n in range(8)} and not torn(out)


def yolo(folder, boxes):
    """`boxes` gives each name its picture and its lines."""
    files = {f"images/{name}.jpg": photo_bytes(seed) for name, (seed, _) in boxes.items()}
    files |= {f"labels/{name}.txt": "\n".join(lines) for name, (_, lines) in boxes.items()}
    return make_files(folder, files | {"classes.txt": "cat"})


LEFT, RIGHT = "0 .25 .5 .2 .2", "0 .75 .5 .2 .2"


def test_the_first_input_wins_between_duplicates(tmp_path, out):
    reviewed = yolo(tmp_path / "reviewed", {n: (n, [LEFT, RIGHT]) for n in range(3)})
    old = yolo(tmp_path / "old", {0: (0, [LEFT]), 1: (1, [RIGHT, LEFT]), 2: (2, [])})
    result = build([reviewed, old], out, drop_duplicates=True)
    assert result.annotations["written"] == 6
    assert any(each.startswith("2 duplicates have other labels") for each in result.warnings)
    assert build([old, reviewed], out, drop_duplicates=True, overwrite=True).annotations["written"] == 3


def test_within_one_input_duplicates_that_disagree_are_all_rejects(tmp_path, out):
    boxes = {"a": (0, [LEFT]), "b": (0, [RIGHT]), "c": (1, [LEFT, RIGHT]), "d": (1, [RIGHT, LEFT])}
    result = build(yolo(tmp_path / "in", boxes), out, drop_duplicates=True)
    assert rejects(out).keys() == {"images/a.jpg", "images/b.jpg", "images/d.jpg"}
    assert result.written == 1 and any("all their 2 copies were rejected" in each for each in result.warnings)


@pytest.mark.parametrize("option", ["limit", "max_per_class"])
def test_a_subset_of_tiles_has_the_size_that_was_asked_for(tmp_path, out, option):
    build(photos(tmp_path / "in", range(0, 12, 2)), tmp_path / "tiles", tile=16)
    assert build(tmp_path / "tiles", out, **{option: 10}).written == 10


@pytest.mark.parametrize("subset", [{"max_per_class": 10}, {"limit": 20}])
def test_folds_of_a_subset_are_even(tmp_path, out, subset):
    assert list(sizes(build(photos(tmp_path / "in", range(60)), out, folds=4, **subset)).values()) == [5] * 4


@pytest.mark.parametrize("resharding", [{}, {"num_shards": 2, "shuffle": True}, {"format": "parquet"}], ids=str)
def test_an_update_goes_on_after_a_reshard_in_place(tmp_path, out, resharding):
    source, excluded = photos(tmp_path / "in", range(12)), make_files(tmp_path, {"x.txt": "a/0.jpg"}) / "x.txt"
    build(source, out, resize=16, seed=5, exclude=excluded, **HALVES)
    before, config = set(placed(out)), (out / "build.yaml").read_text()
    reshard(out, out, overwrite=True, **resharding)
    assert (out / "build.yaml").read_text().startswith(config) and verify(out).ok
    assert resharding or (out / "build.yaml").read_text() == config
    result = build(photos(source, [30, 31]), out, update=True)
    assert (result.changes["added"], result.changes["unchanged"], result.excluded) == (2, 11, 1)
    assert before < set(placed(out)) and verify(out).ok
    assert {
        name: manifest(out)["options"][name] for name in resharding.keys() - {"shuffle"}
    }.items() <= resharding.items()


def test_reused_records_are_the_right_ones_after_a_shuffle_in_place(tmp_path, out):
    build(source := photos(tmp_path / "in"), out, resize=16)
    before = {each["filename"]: each["image"] for each in records(out)}
    reshard(out, out, overwrite=True, shuffle=True, num_shards=3)
    build(photos(source, [30]), out, update=True)
    assert before.items() < {each["filename"]: each["image"] for each in records(out)}.items()


def test_splits_that_were_dealt_in_place_outlast_an_update(tmp_path, out):
    build(source := photos(tmp_path / "in"), out)
    reshard(out, out, overwrite=True, **HALVES)
    before = set(placed(out))
    assert sizes(build(photos(source, range(20, 24)), out, update=True)) == {"train": 7, "test": 7}
    assert before < set(placed(out))


@pytest.mark.parametrize("format", ["tfrecord", "webdataset"])
def test_a_rescue_in_place_never_passes_for_up_to_date(tmp_path, out, format):
    build(source := photos(tmp_path / "in"), out, format=format)
    (shard,) = out.glob("train-*")
    data = shard.read_bytes()
    at = data.index(photo_bytes(4, 32, 32)) + 700
    shard.write_bytes(data[:at] + bytes(8) + data[at + 8 :])
    assert sizes(rescued := reshard(out, out, overwrite=True, skip_damaged=True, format=format)) == {"train": 9}
    if format == "tfrecord":
        assert sizes(build(source, out, update=True)) == {"train": 10} and verify(out).ok
    else:
        assert any("--update cannot go on" in each for each in rescued.warnings)


@pytest.mark.parametrize(
    "lists, options",
    [
        ({"test.txt": ""}, {}),
        ({"train.txt": "0.jpg\n1.jpg", "val.txt": "\r\n"}, {}),
        ({"test.txt": ""}, {"splits_from": "test.txt"}),
    ],
)
def test_an_empty_list_does_not_make_everything_train(tmp_path, out, lists, options):
    source = make_files(photos(tmp_path / "in"), lists)
    with pytest.raises(UsageError, match=r"\.txt is empty"):
        build(source, out, **options)
    assert build(source, out, splits_from="none").written == 10

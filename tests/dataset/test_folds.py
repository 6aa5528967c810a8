"""--folds, fold= and lists of splits, on a competition's layout."""

from collections import Counter

import pytest

import shardwright
from shardwright import UsageError
from tests.eager import build, extract, reshard, verify
from tests.helpers import make_files, photo_bytes

FOLDS = [f"fold{number}" for number in range(5)]


def competition(folder):
    """Both splits number their images from 0, and the test table has no labels."""
    train = "".join(f"{n},p{n // 3},{20 + n // 3},{'fm'[n % 2]},{int(n % 6 == 0)}\n" for n in range(60))
    test = "".join(f"{n},q{n},{70 + n},f\n" for n in range(4))
    files = {f"train/{n}.jpg": photo_bytes(n) for n in range(60)} | {
        f"test/{n}.jpg": photo_bytes(99 + n) for n in range(4)
    }
    header = "image_name,patient_id,age,sex"
    return make_files(folder, files | {"train.csv": f"{header},target\n{train}", "test.csv": f"{header}\n{test}"})


OPTIONS = {"labels_from": ["train.csv", "test.csv"], "split_group": "patient_id", "keep_columns": "age,sex", "folds": 5}


@pytest.fixture(scope="module")
def folds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("folds")
    build(competition(folder / "in"), folder / "out", **OPTIONS)
    return folder / "out"


def names(*arguments, **settings):
    return [row["filename"] for row in shardwright.read(*arguments, decode=False, **settings)]


def test_folds_are_stratified_by_patient(folds):
    assert shardwright.info(folds).splits == dict.fromkeys(FOLDS, 12) | {"test": 4} and verify(folds).ok
    assert shardwright.info(folds).class_weights == {0: 0.6, 1: 3}
    for fold in FOLDS:
        rows = list(shardwright.read(folds, fold, decode=False))
        assert sum(row["label"] for row in rows) == 2 and set(Counter(row["split_group"] for row in rows).values()) == {
            3
        }


def test_a_fold_is_validation_and_the_others_are_train(folds):
    assert names(folds, "validation", fold=2) == names(folds, "fold2")
    assert names(folds, "train", fold=2) == names(folds, ["fold0", "fold1", "fold3", "fold4"]) == names(folds, fold=2)
    assert names(folds) == names(folds, FOLDS) and names(folds, "test", fold=2) == names(folds, "test")
    loaded = shardwright.load(folds, "train", fold=2, all_features=True)
    assert len(loaded) == 48 and [row["filename"] for row in loaded.as_numpy_iterator()] == names(folds, fold=2)
    assert shardwright.read(folds, ["fold1", "fold0"])[12]["filename"] == names(folds, "fold0")[0]


@pytest.mark.parametrize(
    ("split", "fold", "message"),
    [
        ("validation", None, "or give fold="),
        ("train", 5, "has the folds fold0"),
        (["train", "fold1"], 0, "fold1 twice"),
        (["fold0", "test"], None, "Only one of the splits fold0 and test has labels"),
        ([], None, "a list of names"),
    ],
)
def test_mistaken_splits(folds, split, fold, message):
    with pytest.raises(UsageError, match=message):
        shardwright.read(folds, split, fold=fold)


def test_the_unlabelled_split_keeps_its_columns(folds):
    expected = {f"test/{n}.jpg".encode(): (70 + n, b"f") for n in range(4)}
    for rows in (
        shardwright.read(folds, "test"),
        shardwright.load(folds, "test", all_features=True).as_numpy_iterator(),
    ):
        assert {row["filename"]: (row["age"], row["sex"]) for row in rows if "label" not in row} == expected
    assert shardwright.load(folds, "test").element_spec.shape == (36, 48, 3)


@pytest.mark.parametrize("label_type", ["class", "float", "multi"])
@pytest.mark.slow_but_first
def test_tfds_opens_the_unlabelled_split(tmp_path, out, label_type):
    import tensorflow_datasets as tfds

    build(competition(tmp_path / "in"), tmp_path / "built", label_type=label_type, **OPTIONS)
    reshard(tmp_path / "built", out, num_shards=2)
    builder = tfds.builder_from_directory(out)
    rows = list(builder.as_dataset(split="test").as_numpy_iterator())
    assert sorted(row["age"] for row in rows) == [70, 71, 72, 73]
    assert len(list(builder.as_dataset(split="fold0+fold1", as_supervised=True))) == 24
    if label_type == "class":
        assert {row["label"] for row in rows} == {-1} and builder.info.features["label"].names == ["0", "1"]


def test_the_unlabelled_split_stays_so_in_other_commands(folds, tmp_path):
    build(folds, tmp_path / "rebuilt", keep_columns="age,sex")
    flags = extract(folds, tmp_path / "files").build_flags
    assert "--split-group=split_group" in flags
    build(tmp_path / "files", tmp_path / "again", keep_columns="age,sex", split_group="split_group")
    for output in (tmp_path / "rebuilt", tmp_path / "again"):
        for split in ("fold3", "test"):
            ours, theirs = (sorted(map(str, shardwright.read(each, split, decode=False))) for each in (folds, output))
            assert ours == theirs


def test_folds_leave_the_other_splits_as_they_would_be(pets, tmp_path):
    build(pets, tmp_path / "plain", split="0.8,0.2")
    result = build(pets, tmp_path / "folds", split="0.8,0.2", folds=4)
    assert names(tmp_path / "plain", "test") == names(tmp_path / "folds", "test")
    assert {split["records"] for split in result.splits.values()} == {12}
    with pytest.raises(UsageError, match="Leave out --augment"):
        build(pets, tmp_path / "augmented", folds=4, augment="flip")

"""Lists, dicts and DataFrames."""

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

from shardwright import UsageError
from shardwright.options.build import BuildOptions
from tests.helpers import make_files, photo_bytes
from tests.sources.made import Frame, kept, photos, take, zipped


def test_each_split_has_its_own_kind_of_input(tmp_path):
    table = {"metadata.csv": "file_name,label\n1.jpg,cat\n"}
    make_files(tmp_path / "a", photos("1.jpg") | table)
    make_files(tmp_path, {"b.zip": zipped({"val/1.jpg": photo_bytes(5), "val/metadata.csv": "file,label\n1.jpg,dog"})})
    np.savez(tmp_path / "train.npz", x=np.zeros((1, 8, 8), np.uint8), y=["ant"])
    taken = take({"Train": tmp_path / "a", "val": [tmp_path / "b.zip"], "holdout": tmp_path / "train.npz"})
    assert taken.data["val/1.jpg"] == photo_bytes(5)
    assert sorted(taken.labels.values()) == [("holdout", "ant"), ("train", "cat"), ("val", "dog")]


def test_a_list_of_folders(tmp_path):
    make_files(tmp_path, ["seg_train/cat/1.jpg", "x/test/dog/1.jpg"])
    splits = take([tmp_path / "seg_train", tmp_path / "x/test"])
    assert splits.labels == {"train/cat/1.jpg": ("train", "cat"), "test/dog/1.jpg": ("test", "dog")}
    assert take((tmp_path / "seg_train/cat", tmp_path / "x/test/dog")).classes == {"cat": 0, "dog": 1}


def test_a_list_of_images(tmp_path):
    make_files(tmp_path, ["cat/1.jpg", "cat/2.jpg", "dog/1.jpg"])
    assert list(take([tmp_path / "cat/1.jpg", tmp_path / "dog/1.jpg"]).labels) == ["cat/1.jpg", "dog/1.jpg"]


def test_a_frame_names_some_files_of_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(make_files(tmp_path, ["set/a/1.jpg", "set/a/2.jpg", "set/b/3.jpg", "set/b/4.jpg"]))
    paths = ["set/a/1.jpg", tmp_path / "set/b/3.jpg", "set/b/4.jpg", "set/gone.jpg"]
    frame = Frame(filepath=paths, label=["x", np.int64(2), float("nan"), "x"], age=[np.float32(0.5), 1, 2, 3])
    taken = take(frame, keep_columns="age")
    assert taken.labels == {"a/1.jpg": ("train", "x"), "b/3.jpg": ("train", "2")}
    assert taken.rejects == {"b/4.jpg": "empty label", "gone.jpg": "missing file"}
    assert kept(taken.samples["a/1.jpg"]) == [0.5]
    assert take(frame, labels_from="folder").classes == {"a": 0, "b": 1}
    splits = {"train": Frame(f=paths[:1], label=["x"]), "holdout": Frame(f=paths[1:2], label=["y"])}
    assert list(take(splits).labels.values()) == [("train", "x"), ("holdout", "y")]


def test_a_frame_as_labels(tmp_path):
    make_files(tmp_path, {"a.zip": zipped(photos("1.jpg", "2.jpg"))})
    taken = take(tmp_path / "a.zip", labels_from=pa.table({"id": [2, 1], "tags": [["a", "b"], ["b"]]}))
    assert taken.labels == {"1.jpg": ("train", ("b",)), "2.jpg": ("train", ("a", "b"))}


def test_a_frame_holds_the_images():
    pixels = np.arange(72, dtype=np.uint8).reshape(4, 6, 3)
    cells = [pixels, Image.fromarray(pixels), pixels / 255, photo_bytes(1), {"bytes": photo_bytes(2), "path": "z.jpg"}]
    for cell in cells[:3]:
        assert (take(Frame(image=[cell], label=["a"])).pixels("DataFrame/000000.png") == pixels).all()
    columns = {f"pixel{at}": [at] for at in range(64)}
    taken = take(Frame(**columns, label=['a, "b"']))
    assert taken.pixels("DataFrame/000000.png").ravel().tolist() == list(range(64)) and taken.classes == {'a, "b"': 0}
    taken = take(Frame(picture=cells[3:], label=["a", "b"]))
    assert taken.data == {"DataFrame/000000.jpg": photo_bytes(1), "z.jpg": photo_bytes(2)}


@pytest.mark.parametrize(
    ("value", "complaint"),
    [
        ([], "is not a path"),
        ({"a b": "x"}, "The keys of INPUT are its splits"),
        ({"holdout": "cat"}, "cannot be the split 'holdout'"),
        (["cat/*.jpg", "cat/1*"], "Give one glob for the two"),
        (["a.txt", "b.txt"], "hold no images"),
        (["cat", "nope"], "nope does not exist"),
        (Frame(label=[]), "has no rows"),
        (Frame(id=[1], label=["a"]), "which column of the DataFrame"),
        (Frame(image=[np.zeros((5, 5, 5))]), "Row 1 of the DataFrame holds no image"),
        ({"train": Frame(a=[1]), "test": "cat"}, "is no DataFrame"),
    ],
)
def test_inputs_that_cannot_work(tmp_path, monkeypatch, value, complaint):
    monkeypatch.chdir(make_files(tmp_path, photos("cat/1.jpg", "x/cat/1.jpg") | {"a.txt": "a", "b.txt": "b"}))
    with pytest.raises(UsageError, match=complaint):
        take(value)


def test_bare_shares_get_the_usual_names():
    three = (("train", 0.8), ("validation", 0.1), ("test", 0.1))
    assert {BuildOptions(split=each).split for each in ([0.8, 0.1, 0.1], "80%,10%,10%", three)} == {three}
    assert BuildOptions(split=np.array([0.75, 0.25])).split == (("train", 0.75), ("test", 0.25))
    with pytest.raises(UsageError, match="two or three shares"):
        BuildOptions(split=[0.25] * 4)

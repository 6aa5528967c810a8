"""The recipes of docs/recipes.md. The reading code is the page's own, and has nothing of ours."""

import re
import runpy

import numpy as np
import pytest
import tensorflow as tf

from shardwright.pipeline.cli import main
from tests.dataset.test_folds import competition
from tests.helpers import IN_PROCESS, ROOT, build, difference, make_files, photo, photo_bytes, records


def follow(heading, folder, monkeypatch):
    """Runs the commands and the code under that heading, and returns the code's variables."""
    monkeypatch.chdir(folder)
    section, names = (ROOT / "docs/recipes.md").read_text().split(f"## {heading}\n")[1].split("\n## ")[0], {}
    for language, code in re.findall(r"```(\w+)\n(.*?)```", section, re.DOTALL):
        if language == "sh":
            assert main([*code.replace("\\\n", "").split()[1:], *IN_PROCESS]) == 0
        elif language == "python":
            exec(code, names)
    return names


@pytest.mark.slow
def test_cats_and_dogs(tmp_path, monkeypatch):
    sources = {
        f"{kind}.{n}.jpg": photo_bytes(10 * len(set(kind) & set("c")) + n, 90, 90)
        for kind in ("cat", "dog")
        for n in range(3)
    }
    make_files(tmp_path / "pets", sources)
    pairs = list(follow("Cats and dogs", tmp_path, monkeypatch)["dataset"])
    assert len(pairs) == 6
    for (image, label), record in zip(pairs, records(tmp_path / "pets-records"), strict=True):
        name = record["filename"].decode()
        source = tf.keras.utils.img_to_array(tf.keras.utils.load_img(tmp_path / "pets" / name))
        zoomed = tf.keras.preprocessing.image.random_zoom(source, (0.5, 0.5), row_axis=0, col_axis=1, channel_axis=2)
        assert (label, image.dtype) == (name.startswith("dog"), tf.float32)
        assert np.abs(image - zoomed).max() <= 0.51


@pytest.mark.slow
def test_regression_on_raw_pixels(tmp_path, monkeypatch):
    make_files(tmp_path / "frames", {f"{n}.png": photo_bytes(n, 640, 480, "PNG") for n in range(3)})
    make_files(tmp_path, {"labels.csv": "path,label\n0.png,1.0\n1.png,1.2\n2.png,0.6\n"})
    expected = {np.float32(label): np.asarray(photo(n, 640, 480)) for n, label in enumerate([1.0, 1.2, 0.6])}
    names = follow("Regression on raw pixels", tmp_path, monkeypatch)
    assert {
        label.numpy(): difference(image, expected[label.numpy()]) for image, label in names["dataset"]
    } == dict.fromkeys(expected, 0)

    options = {"encoding": "raw", "rename": "image=image_string", "resize": "320x240", "fit": "crop-or-pad"}
    build("frames", "small", labels_from="labels.csv", **options)
    cropped = tf.data.TFRecordDataset("small/train-00000-of-00001.tfrecord").map(names["parse"])
    assert [
        difference(image, tf.image.resize_with_crop_or_pad(expected[label.numpy()], 240, 320))
        for image, label in cropped
    ] == [0] * 3


@pytest.mark.slow
def test_a_competition(tmp_path, monkeypatch):
    competition(tmp_path / "download")
    names = follow("A competition", tmp_path, monkeypatch)
    train, validation = (list(names[split].unbatch().as_numpy_iterator()) for split in ("train", "validation"))
    assert (len(train), len(validation), sum(label for _, label in validation)) == (48, 12, 2)
    assert not {row["age"] for row, _ in train} & {row["age"] for row, _ in validation}  # each patient has another
    (batch,) = names["test"].as_numpy_iterator()
    assert [f"test/{age - 70}.jpg" for age in batch["age"]] == names["names"] and batch["image"].shape[1] == 128


@pytest.mark.slow
def test_a_table(tmp_path, monkeypatch):
    names = follow("A table", tmp_path, monkeypatch)
    assert len(names["rows"]) == 1000
    for row, parsed in zip(names["rows"], names["dataset"].as_numpy_iterator(), strict=True):
        assert (parsed["flag"], parsed["score"], parsed["name"].decode()) == (
            row["flag"],
            np.float32(row["score"]),
            row["name"],
        )
        assert parsed["matrix"].dtype == np.float64 and np.array_equal(parsed["matrix"], row["matrix"])


@pytest.mark.services
def test_the_keras_example_learns_the_demo_set(tmp_path, out):
    runpy.run_path(str(ROOT / "examples/make_demo_images.py"))["make_demo_images"](tmp_path / "demo")
    build(
        tmp_path / "demo",
        out,
        split="train=0.8,validation=0.1,test=0.1",
        augment="flip,rotate=15,hue=0.2",
        copies=2,
    )
    assert runpy.run_path(str(ROOT / "examples/train_keras.py"))["train"](str(out)) >= 0.7  # chance is a third

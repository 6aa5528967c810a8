"""The recipes of docs/recipes.md. The reading code is the page's own, and has nothing of ours."""

import re
import runpy
import shlex

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import shardwright
from shardwright.images import tiff
from shardwright.pipeline.cli import main
from tests.dataset.test_folds import competition
from tests.helpers import IN_PROCESS, ROOT, difference, make_files, photo, photo_bytes, records, saved
from tests.images.test_dicom import X_RAY, edited
from tests.pool import build


def follow(heading, folder, monkeypatch):
    """Runs the commands and the code under that heading, and returns the code's variables."""
    monkeypatch.chdir(folder)
    section, names = (ROOT / "docs/recipes.md").read_text().split(f"## {heading}\n")[1].split("\n## ")[0], {}
    for language, code in re.findall(r"```(\w+)\n(.*?)```", section, re.DOTALL):
        if language == "sh":
            assert main([*shlex.split(code.replace("\\\n", ""))[1:], *IN_PROCESS]) == 0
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


@pytest.mark.slow
def test_chest_x_rays(tmp_path, monkeypatch):
    files = {f"{n // 2 % 2}/{n}": edited(X_RAY, PatientID=f"p{n // 2}", InstanceNumber=n) for n in range(20)}
    make_files(tmp_path / "x-rays", files)
    assert np.isfinite(follow("Chest X-rays by patient", tmp_path, monkeypatch)["history"].history["val_loss"]).all()
    train, test = ({row["split_group"] for row in shardwright.read("x-ray-records", s)} for s in ("train", "test"))
    assert (len(train), len(test), train & test) == (8, 2, set())


@pytest.mark.slow
def test_thirteen_bands(tmp_path, monkeypatch):
    values = np.random.default_rng(0).integers(1000, 1200, (40, 1, 16, 16, 13), np.uint16)
    values[::2, ..., 11] += 100  # under one level of 8 bits, and in a band that RGB lacks
    make_files(tmp_path / "scenes", {f"{'ab'[n % 2]}/{n}.tif": tiff.encode(each) for n, each in enumerate(values)})
    tf.keras.utils.set_random_seed(0)
    assert follow("A classifier of 13 bands", tmp_path, monkeypatch)["scores"]["accuracy"] == 1


@pytest.mark.slow
def test_aerial_detection(tmp_path, monkeypatch):
    rows = "".join(f"{n}.jpg,{x},{y},{x + 30},{y + 20},car\n" for n in range(5) for x, y in ((20, 30), (1200, 900)))
    files = {f"{n}.jpg": photo_bytes(n, 1500, 1000) for n in range(5)}
    make_files(tmp_path / "aerial", files | {"_annotations.csv": f"filename,xmin,ymin,xmax,ymax,class\n{rows}"})
    names = follow("Aerial detection", tmp_path, monkeypatch)
    images, objects = next(iter(names["train"]))
    assert images.shape == (8, 640, 640, 3) and objects["boxes"].numpy().max() > 30
    assert {corner[1:] for corner in names["corners"]} == {(20, 30), (1200, 900)}


@pytest.mark.slow
def test_super_resolution(tmp_path, monkeypatch):
    highs = [photo(n, 200, 120) for n in range(4)]
    files = {f"high/{n:04d}.png": saved(each, "PNG") for n, each in enumerate(highs)}
    make_files(tmp_path, files | {f"low/{n:04d}x2.png": saved(each.reduce(2), "PNG") for n, each in enumerate(highs)})
    assert follow("Super-resolution", tmp_path, monkeypatch)["history"].history["loss"][-1] < 3  # the noise alone


@pytest.mark.slow
def test_age_and_sex(tmp_path, monkeypatch):
    rows = {f"{n}.png": (18 + n, "fm"[n % 2]) for n in range(60)}
    colours = {name: (3 * age, 128, 255 * (sex == "m")) for name, (age, sex) in rows.items()}
    make_files(
        tmp_path / "faces", {name: saved(Image.new("RGB", (20, 20), each), "PNG") for name, each in colours.items()}
    )
    make_files(
        tmp_path, {"faces.csv": "file,age,sex\n" + "".join(f"{name},{a},{s}\n" for name, (a, s) in rows.items())}
    )
    tf.keras.utils.set_random_seed(0)
    names = follow("Age and sex", tmp_path, monkeypatch)
    ((images, targets),) = names["validation"].as_numpy_iterator()
    predicted = names["model"].predict(images)
    assert predicted["sex"].argmax(axis=1).tolist() == targets["sex"].tolist()
    assert np.abs(predicted["age"][:, 0] - targets["age"]).mean() < 6  # the mean age alone is off by 15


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

"""Follows the README, the tutorial and the guides. The commands and the programs are the pages' own."""

import os
import runpy
import shlex
import shutil
import subprocess
import sys
import uuid
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import shardwright
from shardwright.images import tiff
from shardwright.pipeline.cli import main
from shardwright.storage import folder_at
from tests.coco import coco_export
from tests.commands.scenes import Histograms, scene, scenes
from tests.dataset.test_folds import competition
from tests.eager import build
from tests.helpers import ROOT, difference, make_files, photo, photo_bytes, records, saved
from tests.images.test_dicom import X_RAY, edited
from tests.manual.pages import PAGES, RUNNABLE, TOP, Section, sections
from tests.pipeline.test_dataflow import jobs, step_names  # noqa: F401
from tests.pipeline.test_flink import Script
from tests.volumes import save, scan, video, volume

FOLLOWED = set()


def following(page, *headings, mark=pytest.mark.slow):
    """Gives a test the first of these sections. It must follow the others too."""
    FOLLOWED.update((page, heading) for heading in headings)
    return lambda test: mark(pytest.mark.parametrize("section", [(page, headings[0])], indirect=True, ids=[page])(test))


@pytest.fixture
def section(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tf.keras.utils.set_random_seed(0)
    return Section(*request.param)


def test_every_section_with_code_is_followed():
    with_code = {
        (page.relative_to(ROOT).as_posix(), heading)
        for page in PAGES
        for heading, blocks in sections(page).items()
        if any(language in RUNNABLE for language, _ in blocks)
    }
    assert with_code == FOLLOWED


def class_folders(each=10, folder="", seed=0):
    return {
        f"{folder}{name}/{n:03d}.jpg": photo_bytes(seed + 100 * position + n, 40 + n)
        for position, name in enumerate(["cat", "dog"])
        for n in range(each)
    }


def numbered(folder, images):
    return make_files(folder, {f"{n}.jpg": photo_bytes(n) for n in range(images)})


def png(pixels):
    return saved(Image.fromarray(pixels), "PNG")


def classes_by_name(path, split=None):
    return {row["filename"].decode(): row["label_text"].decode() for row in shardwright.read(path, split)}


# The README and the tutorial


@following("README.md", TOP)
def test_the_first_screen(section, tmp_path):
    make_files(tmp_path / "photos", class_folders())
    model = tf.keras.Sequential([tf.keras.layers.GlobalAveragePooling2D(dtype="float32"), tf.keras.layers.Dense(2)])
    model.compile("adam", tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    section.follow(model=model)
    assert np.isfinite(model.history.history["loss"]).all()
    _, listing = (text for language, text in section.blocks if language == "text")
    shown = {line.split()[0] for line in listing.splitlines()} - {"records/", "…"}
    assert len(shown) == 4 and shown <= set(os.listdir("records"))


def in_a_copy_of_the_repository(commands, folder):
    """The scripts take this environment for their .venv, so they install nothing."""
    shutil.copytree(ROOT, folder, symlinks=True, ignore=shutil.ignore_patterns(".*", "demo", "build", "work"))
    (folder / ".venv").symlink_to(sys.prefix)
    script = "\n".join(["set -e", *map(shlex.join, commands)])
    environment = os.environ | {"SHARDWRIGHT_VENV": sys.prefix}
    return subprocess.run(["bash", "-c", script], cwd=folder, env=environment, capture_output=True, text=True)


@following("README.md", "Set up", mark=pytest.mark.services)
def test_the_two_scripts(section, tmp_path):
    local, tests = section.commands()
    done = in_a_copy_of_the_repository(
        [local, [*tests, "--numprocesses=0", "tests/report/test_long_names.py"]], tmp_path / "clone"
    )
    assert done.returncode == 0 and " passed" in done.stdout, done.stdout + done.stderr
    assert shardwright.info(tmp_path / "clone/demo/dataset").splits == {"train": 480, "validation": 30, "test": 30}


@following("docs/tutorial.md", "1. Set up", mark=pytest.mark.services)
def test_setting_up_gives_the_command(section, tmp_path):
    done = in_a_copy_of_the_repository([*section.commands(), ["shardwright", "--version"]], tmp_path / "clone")
    assert done.returncode == 0 and f"shardwright {shardwright.__version__}" in done.stdout, done.stderr


@following(
    "docs/tutorial.md", "2. Get some pictures", "3. Build the dataset", "4. Look at it", "5. Train", "6. Add pictures"
)
def test_the_tutorial(section):
    section.follow()
    for heading in ("3. Build the dataset", "4. Look at it"):
        Section(section.page, heading).follow()
    assert Section(section.page, "5. Train").follow()["accuracy"] >= 0.9
    tested = classes_by_name("records", "test")
    Section(section.page, "6. Add pictures").follow()
    assert {name: label for name, label in classes_by_name("records", "test").items() if label != "bar"} == tested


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


# Classes


@following("docs/guides/classes.md", TOP)
def test_class_folders(section, tmp_path):
    make_files(tmp_path / "photos", class_folders(20, "train/") | class_folders(5, "test/", seed=50))
    names = section.follow()
    assert next(iter(names["train"]))[0].shape == (8, 224, 224, 3) and names["class_weights"] == {0: 1, 1: 1}


@following("docs/guides/classes.md", "Labels in file names")
def test_labels_in_file_names(section, tmp_path):
    files = {name.replace("/", "."): data for name, data in class_folders().items()}
    make_files(tmp_path / "pets", files)
    section.follow()
    expected = {name: name[:3] for name in files}
    assert classes_by_name("pet-records", ["train", "validation"]) == classes_by_name("named-records") == expected


@following("docs/guides/classes.md", "Labels in a table")
def test_tags(section, tmp_path):
    numbered(tmp_path / "scenes", 3)
    make_files(tmp_path, {"tags.csv": section.table()})
    ((_, tags),) = section.follow()["dataset"].as_numpy_iterator()
    assert sorted(tags.tolist()) == [[0, 1, 1], [1, 0, 0], [1, 0, 1]]  # sea, snow and sun


@following("docs/guides/classes.md", "Age and sex")
def test_age_and_sex(section, tmp_path):
    rows = {f"{n}.png": (18 + n, "fm"[n % 2]) for n in range(60)}
    colours = {name: (3 * age, 128, 255 * (sex == "m")) for name, (age, sex) in rows.items()}
    make_files(
        tmp_path / "faces", {name: saved(Image.new("RGB", (20, 20), each), "PNG") for name, each in colours.items()}
    )
    make_files(
        tmp_path, {"faces.csv": "file,age,sex\n" + "".join(f"{name},{a},{s}\n" for name, (a, s) in rows.items())}
    )
    names = section.follow()
    ((images, targets),) = names["validation"].as_numpy_iterator()
    predicted = names["model"].predict(images)
    assert predicted["sex"].argmax(axis=1).tolist() == targets["sex"].tolist()
    assert np.abs(predicted["age"][:, 0] - targets["age"]).mean() < 6  # the mean age alone is off by 15


@following("docs/guides/classes.md", "A competition")
def test_a_competition(section, tmp_path):
    competition(tmp_path / "download")
    names = section.follow()
    train, validation = (list(names[split].unbatch().as_numpy_iterator()) for split in ("train", "validation"))
    assert (len(train), len(validation), sum(label for _, label in validation)) == (48, 12, 2)
    assert not {row["age"] for row, _ in train} & {row["age"] for row, _ in validation}  # each patient has another
    (batch,) = names["test"].as_numpy_iterator()
    assert [f"test/{age - 70}.jpg" for age in batch["age"]] == names["names"] and batch["image"].shape[1] == 128


@following("docs/guides/classes.md", "Frames of videos")
def test_frames_of_videos(section, tmp_path):
    def frames(band, seed):
        pixels = np.random.default_rng(seed).integers(0, 100, (11, 48, 64, 3), np.uint8)
        pixels[..., band] += 100
        return list(pixels)

    files = {f"{name}/{n}.mp4": video(frames=frames(band, n)) for band, name in enumerate("ab") for n in range(4)}
    make_files(tmp_path / "clips", files)
    assert section.follow()["is_right"] == [True, True]


# Detection and segmentation


def yolo_export(folder):
    files = {"data.yaml": "train: images/train\nval: images/val\nnames: [car, person]\n"}
    for n in range(20):
        split = "train" if n < 16 else "val"
        files[f"images/{split}/{n}.jpg"] = photo_bytes(n, 80, 40)
        files[f"labels/{split}/{n}.txt"] = f"{n % 2} 0.5 0.5 0.25 0.5\n"
    return make_files(folder, files)


@following("docs/guides/detection.md", TOP)
def test_boxes(section, tmp_path):
    yolo_export(tmp_path / "export")
    names = section.follow()
    assert np.allclose(names["boxes"], [[[120, 120, 200, 200]]] * 8) and set(np.unique(names["labels"])) <= {1, 2}
    assert (tmp_path / "records/label_map.pbtxt").exists()


def coco_download(folder):
    coco_export(folder, 6)
    (folder / "annotations").mkdir()
    (folder / "train/_annotations.coco.json").rename(folder / "annotations/instances_train2017.json")
    (folder / "train").rename(folder / "train2017")


@following("docs/guides/detection.md", "Instance masks and keypoints")
def test_instance_masks(section, tmp_path):
    coco_download(tmp_path / "coco")
    (mask,) = section.follow()["masks"]
    assert mask.shape[:2] == (36, 48) and (mask[18, 21], mask[0, 0]) == (1, 0)


@following("docs/guides/detection.md", "Join two exports")
def test_joining_exports(section, tmp_path):
    yolo_export(tmp_path / "export")
    box = "<bndbox><xmin>5</xmin><ymin>5</ymin><xmax>30</xmax><ymax>30</ymax></bndbox>"
    xml = f"<annotation><object><name>pedestrian</name>{box}</object></annotation>"
    make_files(numbered(tmp_path / "voc", 4), {f"{n}.xml": xml for n in range(4)})
    section.follow()
    assert shardwright.info("joined-records").class_names == ["car", "person"]
    classes = [path.read_text().split()[0] for path in tmp_path.glob("yolo/labels/**/*.txt")]
    assert sorted(classes) == ["0"] * 10 + ["1"] * 14 and (tmp_path / "yolo/data.yaml").exists()


@following("docs/guides/segmentation.md", TOP)
def test_mask_files(section, tmp_path):
    files = {}
    for n in range(20):
        mask = np.zeros((48, 64), np.uint8)
        mask[24:], mask[10:30, n : n + 20] = 1, 2
        files[f"masks/{n:03d}.png"] = png(mask)
        files[f"images/{n:03d}.jpg"] = saved(Image.fromarray(200 * np.eye(3, dtype=np.uint8)[mask]))
    make_files(tmp_path / "streets", files)
    names = section.follow()
    ((images, masks),) = names["validation"].as_numpy_iterator()
    assert np.unique(masks).tolist() == [0, 1, 2, 255]
    is_right = names["model"].predict_on_batch(images).argmax(axis=-1) == masks[..., 0]
    assert is_right[masks[..., 0] != 255].mean() > 0.9


@following("docs/guides/segmentation.md", "Masks with other names")
def test_masks_with_other_names(section, tmp_path):
    roads = {n: np.tile(np.arange(48) < 10 + n, (36, 1)).astype(np.uint8) for n in range(4)}
    make_files(tmp_path / "roads", {f"{n}_sat.jpg": photo_bytes(n) for n in roads})
    make_files(tmp_path / "roads", {f"{n}_gt.png": png(255 * road) for n, road in roads.items()})
    section.follow()
    stored = {
        row["image/filename"]: row["image/segmentation/class/encoded"] for row in shardwright.read("road-records")
    }
    assert all(np.array_equal(stored[b"%d_sat.jpg" % n].squeeze(), road) for n, road in roads.items())


@following("docs/guides/segmentation.md", "Masks from polygons")
def test_masks_from_polygons(section, tmp_path):
    coco_download(tmp_path / "coco")
    section.follow()
    masks = [mask[..., 0] for _, mask in shardwright.load("painted-records").as_numpy_iterator()]
    assert sorted((mask[0, 0], mask[18, 21]) for mask in masks) == [(0, 1)] * 3 + [(0, 2)] * 3


# Medical and aerial images


@following("docs/guides/medical.md", TOP)
def test_chest_x_rays(section, tmp_path):
    findings = ["normal", "normal", "pneumonia", "pneumonia"]
    files = {f"{findings[n % 4]}/{n}.dcm": edited(X_RAY, PatientID=f"p{n // 2}", InstanceNumber=n) for n in range(20)}
    make_files(tmp_path / "x-rays", files)
    assert np.isfinite(section.follow()["history"].history["val_loss"]).all()
    train, test = (
        {int(Path(name).stem) // 2 for name in classes_by_name("x-ray-records", split)} for split in ("train", "test")
    )
    assert (len(train), len(test), train & test) == (8, 2, set())  # patients


@following("docs/guides/medical.md", "Hounsfield units, and a table of patients")
def test_a_table_of_patients(section, tmp_path):
    files = {
        f"scans/P00{patient}/{n}.dcm": edited("CT_small.dcm", PatientID=f"P00{patient}", InstanceNumber=n)
        for patient in range(2)
        for n in (1, 2)
    }
    make_files(tmp_path, files | {"patients.csv": "patient_id,injury\nP000,0\nP001,1\n"})
    names = section.follow()
    assert names["record"]["image"].min() == -896 and 0 < names["is_bone"].mean() < 0.5
    rows = {row["filename"]: (row["label"], row["InstanceNumber"]) for row in shardwright.read("ct-records")}
    assert rows == {b"P000/1.dcm": (0, 1), b"P000/2.dcm": (0, 2), b"P001/1.dcm": (1, 1), b"P001/2.dcm": (1, 2)}


@following("docs/guides/medical.md", "Segment CT slices")
def test_a_segmenter_of_ct_slices(section, tmp_path):
    root = make_files(tmp_path / "Task03_Liver", {"dataset.json": '{"labels": {"0": "background", "1": "liver"}}'})
    for number in range(5):
        mask = np.zeros((10, 32, 32), np.uint8)
        mask[3:7, 4 + number : 20, 2:14] = 1
        values = scan(number, 10, 32, 32) // 50 + np.where(mask, 150, -50).astype(np.int16)
        save(volume(values), root / f"imagesTr/liver_{number}.nii.gz")
        save(volume(mask, "RAS"), root / f"labelsTr/liver_{number}.nii.gz")
    names = section.follow()
    images, masks = next(names["validation"].unbatch().batch(10).as_numpy_iterator())
    found, liver = names["model"].predict_on_batch(images).argmax(axis=-1) == 1, masks[..., 0] == 1
    assert 2 * (found & liver).sum() / (found.sum() + liver.sum()) > 0.9  # a mirrored mask would give 0
    assert len(images) == 10 and 16 <= len(shardwright.read("liver-records", "train")) < 30


@following("docs/guides/aerial.md", TOP)
def test_aerial_detection(section, tmp_path):
    rows = "".join(f"{n}.jpg,{x},{y},{x + 30},{y + 20},car\n" for n in range(5) for x, y in ((20, 30), (1200, 900)))
    files = {f"{n}.jpg": photo_bytes(n, 1500, 1000) for n in range(5)}
    make_files(tmp_path / "aerial", files | {"_annotations.csv": f"filename,xmin,ymin,xmax,ymax,class\n{rows}"})
    names = section.follow()
    images, objects = next(iter(names["train"]))
    assert images.shape == (8, 640, 640, 3) and objects["boxes"].numpy().max() > 30
    assert {corner[1:] for corner in names["corners"]} == {(20, 30), (1200, 900)}


@following("docs/guides/aerial.md", "A classifier of 13 bands")
def test_thirteen_bands(section, tmp_path):
    values = np.random.default_rng(0).integers(1000, 1200, (40, 1, 16, 16, 13), np.uint16)
    values[::2, ..., 11] += 100  # under one level of 8 bits, and in a band that RGB lacks
    make_files(tmp_path / "scenes", {f"{'ab'[n % 2]}/{n}.tif": tiff.encode(each) for n, each in enumerate(values)})
    assert section.follow()["scores"]["accuracy"] == 1


@following("docs/guides/aerial.md", "A file for each band")
def test_a_file_for_each_band(section, tmp_path):
    values = {"B02": 600, "B03": 1200, "B04": 2400, "B08": 3000}
    files = {
        f"{label}/S2_1_{band}.tif": tiff.encode(np.full((1, 16, 16, 1), value, np.uint16))
        for label in ("forest", "river")
        for band, value in values.items()
    }
    make_files(tmp_path / "bands", files)
    section.follow()
    assert [row["image"][0, 0].tolist() for row in shardwright.read("rgb-records")] == [[204, 102, 51]] * 2


# Text and pairs


@following("docs/guides/captions.md", TOP)
def test_caption_files(section, tmp_path):
    sentences = {f"{n}.txt": f"A dog runs along beach number {n}." for n in range(20)}
    make_files(numbered(tmp_path / "photos", 20), sentences)
    names = section.follow()
    assert names["captions"] == [sentences[names["record"]["filename"].decode().replace("jpg", "txt")]]
    assert names["image"].shape == (224, 224, 3)


@following("docs/guides/captions.md", "Captions in a table")
def test_captions_in_a_table(section, tmp_path):
    numbered(tmp_path / "images", 2)
    make_files(tmp_path, {"captions.csv": section.table()})
    section.follow()
    assert sorted(len(row["image/caption"]) for row in shardwright.read("tars")) == [1, 2]
    assert "webdataset.WebDataset(" in section.printed


@following("docs/guides/captions.md", "Questions and answers")
def test_questions_and_answers(section, tmp_path):
    numbered(tmp_path / "images", 2)
    make_files(tmp_path, {"qa.csv": section.table()})
    assert set(section.follow()["pairs"]) == {tuple(row.split(",")[1:]) for row in section.table().splitlines()[1:]}


@following("docs/guides/image-to-image.md", TOP)
def test_super_resolution(section, tmp_path):
    highs = [photo(n, 200, 120) for n in range(4)]
    files = {f"high/{n:04d}.png": saved(each, "PNG") for n, each in enumerate(highs)}
    make_files(tmp_path, files | {f"low/{n:04d}x2.png": saved(each.reduce(2), "PNG") for n, each in enumerate(highs)})
    assert section.follow()["history"].history["loss"][-1] < 3  # the noise alone


# Cleaning


@following("docs/guides/cleaning.md", TOP)
def test_a_copy_in_the_test_split(section, tmp_path):
    images = {f"train/{'dog' if n % 2 else 'cat'}/{n}.jpg": photo(n, 128, 96) for n in range(20)}
    images |= {"test/cat/small.jpg": images["train/cat/0.jpg"].reduce(2), "test/dog/0.jpg": photo(99, 128, 96)}
    make_files(tmp_path / "photos", {name: saved(image) for name, image in images.items()})
    section.follow()
    assert images.keys() - classes_by_name("records", ["train", "test"]).keys() == {"train/cat/0.jpg"}


@following("docs/guides/cleaning.md", "Mend wrong labels", "Review the suspects")
def test_wrong_labels(section, tmp_path):
    """Colour histograms stand in for the model, which would be a download."""
    images = scenes() | {"train/tiles/wrong.jpg": scene("discs", 999), "train/wires/unclear.jpg": scene("tiles", 998)}
    make_files(tmp_path / "photos", {name: saved(image) for name, image in images.items()})
    build("photos", "records")
    model = Histograms("histograms", None, "", "one", 32, (), ())
    with mock.patch("shardwright.commands.audit.model.loading.find_model", return_value=model):
        section.follow()
    header, *rows = (tmp_path / "audit/suspects.csv").read_text().splitlines(keepends=True)
    for name, word in {"correct.csv": "wrong", "drop.csv": "unclear"}.items():
        (tmp_path / name).write_text(header + "".join(row for row in rows if word in row))
    Section(section.page, "Review the suspects").follow()
    assert classes_by_name("records").keys() - scenes().keys() == {"train/discs/wrong.jpg"}


# Plain TensorFlow


@following("docs/guides/plain-tensorflow.md", TOP)
def test_the_code_that_inspect_prints(section, tmp_path):
    make_files(tmp_path / "photos", class_folders())
    section.follow()
    names = {}
    exec(section.printed[section.printed.index("import tensorflow") :], names)
    assert len(list(names["dataset"])) == 20


@following("docs/guides/plain-tensorflow.md", "Raw pixels under another key")
def test_regression_on_raw_pixels(section, tmp_path):
    make_files(tmp_path / "frames", {f"{n}.png": photo_bytes(n, 640, 480, "PNG") for n in range(3)})
    make_files(tmp_path, {"labels.csv": section.table()})
    expected = {np.float32(label): np.asarray(photo(n, 640, 480)) for n, label in enumerate([1.0, 1.2, 0.6])}
    names = section.follow()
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


@following("docs/guides/plain-tensorflow.md", "Float tensors")
def test_cats_and_dogs(section, tmp_path):
    sources = {
        f"{kind}.{n}.jpg": photo_bytes(10 * len(set(kind) & set("c")) + n, 90, 90)
        for kind in ("cat", "dog")
        for n in range(3)
    }
    make_files(tmp_path / "pets", sources)
    pairs = list(section.follow()["dataset"])
    assert len(pairs) == 6
    for (image, label), record in zip(pairs, records(tmp_path / "pets-records"), strict=True):
        name = record["filename"].decode()
        source = tf.keras.utils.img_to_array(tf.keras.utils.load_img(tmp_path / "pets" / name))
        zoomed = tf.keras.preprocessing.image.random_zoom(source, (0.5, 0.5), row_axis=0, col_axis=1, channel_axis=2)
        assert (label, image.dtype) == (name.startswith("dog"), tf.float32)
        assert np.abs(image - zoomed).max() <= 0.51


@following("docs/guides/plain-tensorflow.md", "Rows that are not images")
def test_a_table(section, tmp_path):
    names = section.follow()
    assert len(names["rows"]) == 1000
    for row, parsed in zip(names["rows"], names["dataset"].as_numpy_iterator(), strict=True):
        assert (parsed["flag"], parsed["score"], parsed["name"].decode()) == (
            row["flag"],
            np.float32(row["score"]),
            row["name"],
        )
        assert parsed["matrix"].dtype == np.float64 and np.array_equal(parsed["matrix"], row["matrix"])


# Clusters


@following("docs/guides/clusters.md", TOP)
def test_a_plan(section, tmp_path):
    make_files(tmp_path / "photos", class_folders(100))
    section.follow()
    assert not (tmp_path / "records").exists()


@following("docs/guides/clusters.md", "Read and write a bucket", mark=pytest.mark.services)
def test_a_bucket(section, s3):
    bucket = folder_at(f"s3://data/{uuid.uuid4()}")  # on the server of `s3`, under a name that needs no quotes
    for name, data in class_folders().items():
        bucket.write(f"photos/{name}", data)
    ((images, _),) = section.follow(replacing=("s3://bucket", bucket.url))["train"]
    assert images.shape == (20, 256, 256, 3) and "is intact" in section.printed


@following("docs/guides/clusters.md", "Run on Flink", mark=pytest.mark.services)
@pytest.mark.thorough
def test_flink(section, tmp_path):
    make_files(tmp_path / "photos", class_folders())
    ((program, *arguments),) = section.commands()
    with Script(tmp_path / "work", ROOT / program, *arguments) as script:
        printed = script.finish()
    assert script.process.returncode == 0, printed
    build("photos", "local", resize=256)
    assert records(tmp_path / "records") == records(tmp_path / "local")


@following("docs/guides/clusters.md", "Run on Dataflow", mark=pytest.mark.services)
def test_dataflow(section, jobs, capsys):  # noqa: F811
    ((_, *arguments),) = section.commands()
    assert main([*arguments, "--dry_run=true", "--no_auth"]) == 0
    assert "Nothing has been built" in capsys.readouterr().out and "Publish" in step_names(*jobs)

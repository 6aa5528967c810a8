"""extract --format yolo, and --no-images."""

import json

import numpy as np
import pytest
import yaml
from PIL import Image
from pycocotools.coco import COCO

import shardwright
from shardwright import UsageError
from shardwright.commands.extract.polygons import bridged, rings_of
from shardwright.commands.extract.result import extract_lines
from shardwright.features import keys
from shardwright.features.cutting import filled
from tests.commands.exports import NAMES, POINTS, contents, make_export, make_rough_export, rebuilt, third_party
from tests.eager import build, extract
from tests.helpers import digests, make_files, photo_bytes


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    return make_export(tmp_path_factory.mktemp("export"))


def described(folder, name="data.yaml"):
    return yaml.safe_load((folder / name).read_text())


@pytest.mark.parametrize("seed", range(20))
def test_one_polygon_has_exactly_the_pixels_of_any_mask(seed):
    rng = np.random.default_rng(seed)
    mask = (rng.random(rng.integers(1, 30, 2)) < rng.uniform(0.1, 0.95)).astype(np.uint8).repeat(1 + seed % 3, axis=0)
    mask[0, 0] = 1
    assert np.array_equal(filled([bridged(rings_of(mask))], mask.shape[::-1]), mask)


@pytest.mark.parametrize(
    ("targets", "task", "line"),
    [
        ("boxes", "detect", "0 0.3541667 0.4722222 0.5416667 0.7222222"),
        ("keypoints", "pose", "0 0.3541667 0.4722222 0.5416667 0.7222222 0.125 0.2083333 2 0 0 0 0.1875 0.0277778 1"),
    ],
)
def test_the_files(export, tmp_path, out, targets, task, line):
    build(export / "data", tmp_path / "records", targets=targets, split="train=0.5,validation=0.25,test=0.25")
    result = extract(tmp_path / "records", out, format="yolo")
    assert (result.task, result.objects, result.warnings) == (task, 23, [])
    expected = {"train": "images/train", "val": "images/validation", "test": "images/test"}
    expected |= {"nc": 8, "names": dict(enumerate(NAMES))}
    if task == "pose":
        expected |= {"kpt_shape": [3, 3], "flip_idx": [0, 2, 1], "kpt_names": dict.fromkeys(range(8), POINTS)}
    assert described(out) == expected
    labels = {
        image.read_bytes(): (out / "labels" / image.relative_to(out / "images")).with_suffix(".txt").read_text()
        for image in out.glob("images/*/*")
    }
    assert (len(labels), labels[photo_bytes(0)], labels[photo_bytes(23)]) == (24, f"{line}\n", "")


@pytest.mark.slow
def test_each_fold_has_a_file_and_one_can_be_chosen(export, tmp_path, out):
    build(export / "data", tmp_path / "records", split="train=0.75,test=0.25", folds=3)
    extract(tmp_path / "records", out, format="yolo")
    assert sorted(path.name for path in out.glob("*.yaml")) == ["data.yaml", "fold0.yaml", "fold1.yaml", "fold2.yaml"]
    expected = {"train": ["images/fold0", "images/fold2"], "val": "images/fold1", "test": "images/test"}
    assert expected.items() <= described(out, "fold1.yaml").items() and described(out) == described(out, "fold0.yaml")
    extract(tmp_path / "records", tmp_path / "one", format="yolo", fold=1)
    for split, folds in (("train", "fold[02]"), ("validation", "fold1"), ("test", "test")):
        assert {*digests(tmp_path / "one/images" / split).values()} == {*digests(out / "images", f"{folds}/*").values()}


def test_what_yolo_cannot_hold_is_counted(tmp_path, out):
    build(make_rough_export(tmp_path / "in"), tmp_path / "records", targets="instances,segmentation")
    result = extract(tmp_path / "records", out, format="yolo")
    assert result.losses == {"crowd": 1, "difficult": 1, "bridged": 2, "loose_box": 1, "small": 1}
    assert (result.task, result.objects, result.masks) == ("segment", 7, 0)
    said = "\n".join(extract_lines(result, 0))
    for words in (
        "1 object is marked as crowd",
        "2 masks are in pieces or with holes",
        "--targets segmentation",
        "held out",
    ):
        assert words in said

    def masks(path):
        rows = shardwright.read(path)
        pairs = (pair for row in rows for pair in zip(row[keys.INSTANCE_MASK], row[keys.IS_CROWD], strict=True))
        return sorted(mask.tobytes() for mask, is_crowd in pairs if not is_crowd)

    assert masks(rebuilt(result, tmp_path / "again")) == masks(tmp_path / "records")
    assert extract(tmp_path / "records", tmp_path / "masks", format="yolo", targets="segmentation").masks == 5


@pytest.mark.slow
def test_third_party_records_become_files_that_a_trainer_reads_as_they_were_meant(tmp_path, out):
    result = extract(third_party(tmp_path / "in"), out, format="yolo")
    assert sorted(digests(out / "images/train")) == ["rare.jpg", "turned.png"] and result.losses == {"unusable": 2}
    assert Image.open(out / "images/train/turned.png").size == (48, 36)
    assert (out / "labels/train/turned.txt").read_text() == "1 0.75 0.375 0.5 0.25\n"
    assert described(out)["names"] == {0: "cat", 1: "dog"}
    assert [row[keys.CLASS_ID].tolist() for row in shardwright.read(rebuilt(result, tmp_path / "again"))] == [[7], [7]]


@pytest.mark.slow
def test_classes_become_folders(tmp_path, out):
    classes = ["a/b", "a_b", "A_B", "..", "test"]
    rows = [{"file_name": f"{n}.jpg", "label": classes[n % 5]} for n in range(10)]
    source = make_files(tmp_path / "in", [row["file_name"] for row in rows])
    make_files(source, {"metadata.jsonl": "\n".join(map(json.dumps, rows))})
    build(source, tmp_path / "records", split="training=0.5,dev=0.5")
    result = extract(tmp_path / "records", out, format="yolo")
    for split in ("train", "validation"):
        assert sorted(path.parent.name for path in out.glob(f"{split}/*/*")) == ["A_B", "_..", "a_b~2", "a_b~3", "test"]
    assert result.task == "classify" and contents(rebuilt(result, tmp_path / "again")) == contents(tmp_path / "records")


@pytest.mark.parametrize(
    ("built", "options", "message"),
    [
        ({"labels_from": "none"}, {"format": "yolo"}, "have none of those"),
        ({"labels_from": "none"}, {"format": "coco"}, "COCO's JSON is for objects"),
        ({}, {"format": "yolo", "targets": "instances"}, "hold none. Choose from boxes"),
        ({}, {"targets": "boxes"}, "is for --format yolo"),
        ({}, {"fold": 0}, "has no folds"),
    ],
)
@pytest.mark.slow_but_first
def test_a_flag_that_cannot_be_obeyed_is_refused(export, tmp_path, out, built, options, message):
    build(export / "data", tmp_path / "records", **built)
    with pytest.raises(UsageError, match=message):
        extract(tmp_path / "records", out, **options)
    assert not out.exists() or not digests(out)


@pytest.mark.parametrize("format", [None, "yolo"])
@pytest.mark.parametrize("options", [{}, {"targets": "segmentation"}, {"labels_from": "labels.jsonl"}], ids=str)
@pytest.mark.slow_but_first
def test_no_images_writes_the_same_labels_alone(export, tmp_path, out, format, options):
    options = {name: export / value if name == "labels_from" else value for name, value in options.items()}
    build(export / "data", tmp_path / "records", pair=f"after={export}/partners", **options)
    extract(tmp_path / "records", tmp_path / "whole", format=format)
    result = extract(tmp_path / "records", out, format=format, no_images=True)
    labels = {name: each for name, each in digests(tmp_path / "whole").items() if not name.endswith(".jpg")}
    assert labels and digests(out) == labels
    said = "\n".join(extract_lines(result, 0))
    assert "the labels of 24 images" in said and "To build" not in said


def test_the_labels_alone_are_ground_truth_for_coco(export, tmp_path, out):
    build(export / "data", tmp_path / "records")
    extract(tmp_path / "records", out, format="coco", no_images=True)
    truth, given = COCO(out / "annotations/instances_train.json"), COCO(export / "data/coco.json")

    def boxes(coco):
        return {id: [(each["category_id"], each["bbox"]) for each in coco.imgToAnns[id]] for id in coco.imgs}

    assert boxes(truth) == boxes(given)

"""Objects and masks come back, here out of records that TensorFlow's writer framed."""

import io

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from pycocotools.coco import COCO

import shardwright
from shardwright.commands.inspect.contents import inspect
from shardwright.features.base import BOX_FORMATS
from shardwright.features.keys import (
    BOX,
    CLASS_ID,
    CLASS_MASK,
    CLASS_TEXT,
    INSTANCE_MASK,
    POINT_VISIBILITY,
    POINT_X,
    POINT_Y,
    XMAX,
)
from shardwright.options.images import FITS
from shardwright.storage import folder_at
from tests.commands.test_bad_files import verified
from tests.commands.test_extract import extracted, rebuilt
from tests.commands.test_inspection import write
from tests.eager import build
from tests.helpers import saved


def png(array):
    return saved(Image.fromarray(array), "PNG")


def scene(boxes, size=(60, 40)):
    """Each of up to three objects is painted in a channel of its own, and has a point at its centre."""
    pixels, ids = np.zeros((*size[::-1], 3), np.uint8), np.zeros(size[::-1], np.uint8)
    for at, (left, top, right, bottom) in enumerate(boxes):
        pixels[top:bottom, left:right, at], ids[top:bottom, left:right] = 255, at + 1
    shares = np.reshape(boxes, (-1, 4)) / (size * 2)
    return {
        "image/encoded": png(pixels),
        "image/height": size[1],
        "image/width": size[0],
        **{key: shares[:, side].tolist() for side, key in enumerate(BOX)},
        CLASS_ID: [1, 2, 3][: len(boxes)],
        CLASS_TEXT: ["red", "green", "blue"][: len(boxes)],
        INSTANCE_MASK: [png(pixels[..., at] // 255) for at in range(len(boxes))],
        POINT_X: shares[:, 0::2].mean(axis=1).tolist(),
        POINT_Y: shares[:, 1::2].mean(axis=1).tolist(),
        POINT_VISIBILITY: [2] * len(boxes),
        CLASS_MASK: png(ids),
    }


TWO = [(6, 4, 30, 20), (36, 24, 48, 38)]


@pytest.fixture(scope="module")
def three(tmp_path_factory):
    return write(tmp_path_factory.mktemp("objects") / "f", [scene(TWO), scene([]), scene(TWO[:1])])


def box_of(mask):
    rows, columns = np.nonzero(mask)
    return np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.slow_but_first
def test_boxes_masks_and_points_stay_on_their_pixels(tmp_path, fit):
    rng, scenes, kept = np.random.default_rng(0), [], 0
    for size in rng.integers(30, 90, (25, 2)).tolist():
        corners = rng.integers(0, np.array(size) - 12, (3, 2))
        scenes.append(scene(np.hstack([corners, corners + rng.integers(8, 13, (3, 2))]).tolist(), tuple(size)))
    loaded = shardwright.load(write(tmp_path / "f", scenes), resize=(57, 44), fit=fit, box_format="xyxy")
    for image, label in loaded.as_numpy_iterator():
        assert set(np.unique(label["segmentation"])) <= {0, 1, 2, 3, 255}
        assert not image[label["segmentation"][..., 0] == 255].any()
        for id, box, mask, [(x, y, seen)] in zip(
            *(label[key] for key in ("labels", "boxes", "masks", "keypoints")), strict=True
        ):
            assert np.abs(box_of(image[..., id - 1] > 100) - box).max() <= 1 >= np.abs(box_of(mask) - box).max()
            assert image[min(43, int(y)), min(56, int(x)), id - 1] > 200 if seen else (x, y) == (0, 0)
            kept += 1
    assert 30 < kept < 75 if "crop" in fit else kept == 75


@pytest.mark.slow
def test_batches_are_padded_as_keras_takes_them(three):
    images, label = next(shardwright.load(three, batch_size=3, resize=60).as_numpy_iterator())
    assert label["labels"].tolist() == [[1, 2], [-1, -1], [1, -1]] and (label["boxes"][1] == -1).all()
    assert np.allclose(label["boxes"][0, 0] * 60, [14, 6, 30, 30], atol=1e-4)  # padded, and as rel_yxyx
    assert label["masks"].shape == (3, 2, 60, 60) and not label["masks"][1].any()
    flip = keras.layers.RandomFlip("horizontal", bounding_box_format="rel_yxyx")
    flipped = flip({"images": images, "bounding_boxes": {key: label[key] for key in ("boxes", "labels")}})
    assert flipped["bounding_boxes"]["boxes"].shape == (3, 2, 4)
    rows = next(iter(shardwright.load(three, batch_size=3, all_features=True)))
    assert rows[CLASS_TEXT].to_list() == [[b"red", b"green"], [], [b"red"]]


@pytest.mark.parametrize("format", BOX_FORMATS[1:6])
@pytest.mark.slow_but_first
def test_box_formats_are_those_of_keras(three, format):
    boxes = next(iter(shardwright.load(three, box_format=format)))[1]["boxes"]
    expected = keras.utils.bounding_boxes.convert_format(np.float32([TWO]), "xyxy", format, 40, 60)
    assert np.allclose(boxes, expected[0], atol=1e-4)


def test_masks_alone(tmp_path):
    row = {key: scene(TWO)[key] for key in ("image/encoded", CLASS_MASK)}
    ids = np.asarray(Image.open(io.BytesIO(row[CLASS_MASK])))
    _, masks = next(iter(shardwright.load(path := write(tmp_path / "f", [row] * 2), batch_size=2)))
    assert np.array_equal(masks[1, ..., 0], ids) and np.array_equal(shardwright.read(path)[0][CLASS_MASK], ids)
    palette = write(tmp_path / "p", [row | {CLASS_MASK: saved(Image.fromarray(ids).convert("P"), "PNG")}])
    with pytest.raises(tf.errors.InvalidArgumentError, match="palette"):
        list(shardwright.load(palette))


def test_read_and_inspect(three):
    read = shardwright.read(three)
    assert [row[INSTANCE_MASK].shape for row in read] == [(2, 40, 60), (0, 40, 60), (1, 40, 60)]
    assert box_of(read[0][INSTANCE_MASK][1]).tolist() == list(TWO[1]) and read.classes == {"red": 1, "green": 2}
    contents, pictures = inspect(folder_at(three))
    assert (contents.class_counts, contents.class_unit) == ({"red": 2, "green": 1}, "object")
    assert contents.box_sizes == {"small, under 32x32": 3}
    assert next(pictures).pixels[..., 2].any()  # nothing in the picture itself is blue


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({XMAX: [0.5, 1.2]}, "must lie within 0 to 1"),
        ({CLASS_ID: [1]}, "has 1 entries for 2 boxes"),
        ({CLASS_ID: [1, -2]}, "the class -2"),
        ({CLASS_MASK: png(np.zeros((5, 5), np.uint8))}, "a mask is 5x5, and its image 60x40"),
        ({POINT_X: [0.5]}, "keypoints"),
    ],
)
def test_verify_checks_third_party_detection_records(tmp_path, change, complaint):
    without_objects = {key: value for key, value in scene([]).items() if value != []}
    (problem,) = verified(write(tmp_path / "f", [scene(TWO), without_objects, scene(TWO) | change])).problems
    assert problem.record == 2 and complaint in problem.message


def test_pycocotools_reads_the_extract(three, out):
    assert extracted(three, out).build_flags == ["--targets", "boxes,instances,keypoints,segmentation"]
    coco = COCO(out / "annotations/instances_train.json")
    assert {id: each["name"] for id, each in coco.cats.items()} == {1: "red", 2: "green"} and len(coco.imgs) == 3
    second = coco.imgToAnns[1][1]
    assert (second["bbox"], second["keypoints"]) == ([36, 24, 12, 14], [42, 31, 2])
    assert box_of(coco.annToMask(second)).tolist() == list(TWO[1])
    assert (out / "masks/train" / coco.imgs[1]["file_name"]).read_bytes() == scene(TWO)[CLASS_MASK]


@pytest.mark.services
def test_real_detection_records(corpus):
    path = corpus / "records/odapi_raccoon.record"
    assert verified(path).ok
    images, label = next(iter(shardwright.load(path, batch_size=40, resize=32)))
    assert images.shape == (40, 32, 32, 3)
    assert (label["labels"].numpy() == 1).sum() == inspect(folder_at(path))[0].class_counts["raccoon"] >= 40


@pytest.mark.parametrize("keys", ["image/object", "image/segmentation"])
@pytest.mark.slow_but_first
def test_a_build_of_the_extract_gives_the_same_annotations(tmp_path, out, keys):
    scenes = [scene(boxes) | {"image/source_id": str(id)} for id, boxes in ((7, TWO), (3, []), (9, TWO[:1]))]
    rows = [{key: value for key, value in row.items() if key.count("/") == 1 or keys in key} for row in scenes]
    again = rebuilt(extracted(source := write(tmp_path / "f", rows), out), tmp_path / "again")
    before, after = (
        sorted(shardwright.read(path), key=lambda row: row["image/encoded"].sum()) for path in (source, again)
    )
    for one, other in zip(before, after, strict=True):
        for key in one.keys() - (set() if "object" in keys else {"image/source_id"}):
            np.testing.assert_array_equal(one[key], other[key], key)


@pytest.mark.slow
def test_a_build_from_records_keeps_masks_and_points_and_gives_numeric_ids(three, out):
    build(three, out)
    before, after = (
        sorted(shardwright.read(each), key=lambda row: row["image/encoded"].sum()) for each in (three, out)
    )
    assert sorted(row["image/source_id"] for row in after) == [b"1", b"2", b"3"]
    for one, other in zip(before, after, strict=True):
        for key in (*BOX, CLASS_ID, INSTANCE_MASK, POINT_X, POINT_Y, POINT_VISIBILITY, CLASS_MASK):
            np.testing.assert_allclose(other[key], one[key], atol=1e-6, err_msg=key)

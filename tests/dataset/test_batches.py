"""What `read` offers to a PyTorch program, as far as that shows without PyTorch."""

import pickle
import random
from unittest import mock

import numpy as np
import pytest
from PIL import Image

import shardwright
from shardwright import UsageError
from shardwright.dataset.batching import collate
from shardwright.features import keys
from tests import eager
from tests.containers.kinds import built
from tests.helpers import make_files


@pytest.fixture(scope="module")
def dataset_of(tmp_path_factory):
    work = tmp_path_factory.mktemp("kinds")
    return lambda kind: work / kind / "tfrecord" if (work / kind).exists() else built(kind, work / kind, "tfrecord")


@pytest.mark.parametrize(
    ("kind", "modes"),
    [
        ("tensor", {"image": "RGB"}),
        ("raw of any size", {"image": "L"}),
        ("pairs", {"image": "RGB", "After": "RGB", "depth_map": "I;16"}),
    ],
)
def test_pillow_gets_the_same_pixels(dataset_of, kind, modes):
    arrays, images = (shardwright.read(dataset_of(kind), resize=20, pil=pil)[0] for pil in (False, True))
    assert {key: value.mode for key, value in images.items() if isinstance(value, Image.Image)} == modes
    assert all(np.array_equal(np.atleast_3d(images[key]), np.rint(arrays[key])) for key in modes)


@pytest.mark.parametrize(
    ("kind", "arguments", "message"),
    [
        ("16-bit colour", {"pil": True}, "uint16 in 3 bands, which Pillow cannot hold"),
        ("tensor", {"pil": True, "decode": False}, "needs pixels"),
        ("tensor", {"pil": True, "keys": "label"}, "have none"),
        ("tensor", {"transform_record": 3}, "a function of a record"),
    ],
)
def test_what_cannot_be_done_is_refused(dataset_of, kind, arguments, message):
    with pytest.raises(UsageError, match=message):
        shardwright.read(dataset_of(kind), **arguments)


def size_and_keys(record):
    return record["image"], sorted(record)


def size_of(image):
    return image.size


def test_the_record_is_transformed_last(dataset_of):
    arguments = {"resize": (8, 6), "pil": True, "transform": size_of, "keys": ["image", "After"]}
    records = pickle.loads(
        pickle.dumps(shardwright.read(dataset_of("pairs"), transform_record=size_and_keys, **arguments))
    )
    assert records[0] == next(iter(records)) == ((8, 6), ["After", "image"])


@pytest.mark.parametrize(
    ("kind", "key", "type"),
    [
        ("tensor", "label", np.ndarray),
        ("numbers", "label", np.ndarray),
        ("targets", "sex", np.ndarray),
        ("tags", "label", list),
        ("objects", keys.CLASS_ID, list),
        ("captions", keys.CAPTION, list),
    ],
)
def test_labels_come_in_order_with_no_image_decoded(dataset_of, kind, key, type):
    with mock.patch("shardwright.features.image.decode_stored", side_effect=AssertionError):
        labels = shardwright.read(dataset_of(kind), transform_record=len).labels
    assert isinstance(labels, type)
    assert [each.tolist() for each in labels] == [row[key].tolist() for row in shardwright.read(dataset_of(kind))]


def test_a_split_without_labels_says_so(dataset_of):
    with pytest.raises(UsageError, match="have no labels"):
        _ = shardwright.read(dataset_of("objects"), "test").labels


def test_a_batch_pads_objects_and_lists_text(dataset_of):
    records = shardwright.read(dataset_of("objects"))
    rows = sorted(records, key=lambda row: len(row[keys.CLASS_ID]))
    rows = [rows[0], rows[1], rows[-1]]
    batch = records.collate(rows)
    assert batch[keys.CLASS_ID].tolist() == [[-1, -1], [1, -1], [1, 4]]
    assert batch[keys.CLASS_TEXT] == [[], [b"cat"], [b"cat", b"dog"]]
    assert batch[keys.XMIN][1].tolist() == [rows[1][keys.XMIN][0], -1]
    assert batch["image/encoded"].shape == (3, 36, 48, 3) and batch[keys.CLASS_MASK].shape == (3, 36, 48)
    assert batch[keys.INSTANCE_MASK].any(axis=(2, 3)).tolist() == [[False, False], [True, False], [True, True]]
    assert batch["image/filename"] == [row["image/filename"] for row in rows]


def test_pictures_of_different_sizes_are_listed_and_never_padded(dataset_of):
    images = [np.ones((height, 4, 3), np.uint8) for height in (2, 3)]
    collated = shardwright.read(dataset_of("tensor")).collate
    for found in (collated([{"image": each} for each in images])["image"], collated([(each, 1) for each in images])[0]):
        assert [each.shape for each in found] == [(2, 4, 3), (3, 4, 3)]


@pytest.mark.parametrize("seed", range(5))
def test_taking_the_padding_away_gives_each_record_again(seed):
    rng = random.Random(seed)
    boxes = [np.random.default_rng(seed).random((rng.randrange(4), 4), np.float32) for _ in range(6)]
    numbers, batch = collate([(at, {"boxes": each}) for at, each in enumerate(boxes)], ())
    assert numbers.tolist() == list(range(6)) and batch["boxes"].dtype == np.float32
    assert [each[each[:, 0] >= 0].tolist() for each in batch["boxes"]] == [each.tolist() for each in boxes]


def test_a_split_is_found_by_what_it_means(tmp_path, out):
    names = ["training/a/1.jpg", "training/a/2.jpg", "training/b/3.jpg", "val/a/4.jpg", "testing/b/5.jpg"]
    eager.build(make_files(tmp_path / "in", names), out)
    for split, stored in ((None, "training"), ("train", "training"), ("validation", "val"), ("test", "testing")):
        assert {row["filename"].decode().split("/")[0] for row in shardwright.read(out, split)} == {stored}
    assert shardwright.info(out).class_weights == {0: 0.75, 1: 1.5}
    eager.build(tmp_path / "in/training", tmp_path / "two", split="val=0.5,dev=0.5")
    with pytest.raises(UsageError, match="dev and val could be meant"):
        shardwright.read(tmp_path / "two", "validation")

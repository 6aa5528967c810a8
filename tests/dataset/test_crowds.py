import json

import pytest

import shardwright
from shardwright.containers.tfrecord import TFRecord
from tests import eager
from tests.helpers import make_files, photo_bytes

CROWD = "image/object/is_crowd"


@pytest.fixture(scope="module")
def tiles(tmp_path_factory):
    """One car, of which the first of four tiles shows nearly all, and the others a sliver."""
    folder = tmp_path_factory.mktemp("crowds")
    outline = [[13, 13, 33, 13, 33, 33, 13, 33]]
    coco = {
        "images": [{"id": 1, "file_name": "1.png", "width": 64, "height": 64}],
        "categories": [{"id": 1, "name": "car"}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [13, 13, 20, 20], "segmentation": outline}],
    }
    make_files(folder / "in", {"1.png": photo_bytes(1, 64, 64, "PNG"), "coco.json": json.dumps(coco)})
    eager.build(folder / "in", folder / "out", tile=32, targets="boxes,instances")
    return folder / "out"


@pytest.mark.parametrize("resize", [None, 64])
def test_load_leaves_out_crowds_and_slivers(tiles, resize):
    labels = [label for _, label in shardwright.load(tiles, resize=resize).as_numpy_iterator()]
    assert sorted(len(each["boxes"]) for each in labels) == [0, 0, 0, 1]
    assert all(each.keys() == {"boxes", "labels", "masks"} for each in labels)
    assert all(len(each["boxes"]) == len(each["labels"]) == len(each["masks"]) for each in labels)


def test_crowds_come_with_their_mark_when_asked_for(tiles):
    ((_, batch),) = shardwright.load(tiles, crowd=True, batch_size=4).as_numpy_iterator()
    assert sorted(batch["is_crowd"].ravel()) == [0, 1, 1, 1] and batch["boxes"].shape == (4, 1, 4)
    for rows in shardwright.load(tiles, all_features=True).as_numpy_iterator(), shardwright.read(tiles):
        assert sorted(mark for row in rows for mark in row[CROWD]) == [0, 1, 1, 1]


def test_third_party_objects_without_the_mark_are_no_crowds(tmp_path):
    edges = {"xmin": [0.1, 0.2], "ymin": [0.1, 0.2], "xmax": [0.5, 0.6], "ymax": [0.5, 0.6]}
    row = {f"image/object/bbox/{side}": values for side, values in edges.items()}
    row |= {"image/encoded": photo_bytes(1), "image/object/class/label": [1, 2]}
    with (path := tmp_path / "a.tfrecord").open("wb") as file:
        TFRecord().write(file, [shardwright.to_example(each) for each in (row | {CROWD: [1, 0]}, row)])
    assert [list(label["labels"]) for _, label in shardwright.load(path).as_numpy_iterator()] == [[2], [1, 2]]
    marks = [list(label["is_crowd"]) for _, label in shardwright.load(path, crowd=True).as_numpy_iterator()]
    assert marks == [[1, 0], [0, 0]]

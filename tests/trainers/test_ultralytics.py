"""Ultralytics' own checker and datasets judge what `extract --format yolo` wrote, after the folder has been moved."""

import json
from pathlib import Path

import numpy as np
import pytest

import shardwright
from shardwright.features import keys
from tests import eager
from tests.commands.exports import make_export, make_rough_export, third_party
from tests.trainers.environment import run_ranks

pytestmark = [pytest.mark.services, pytest.mark.thorough]
SPLIT = {"split": "train=0.67,validation=0.33"}
OBJECTS = {
    "boxes": SPLIT,
    "instances": SPLIT | {"targets": "instances"},
    "poses": SPLIT | {"targets": "keypoints"},
    "oriented boxes": SPLIT | {"targets": "oriented-boxes", "augment": "rotate"},
    "folds": {"folds": 3},
}


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    """The folder of the datasets, and by name what Ultralytics found in train and in val."""
    work = tmp_path_factory.mktemp("ultralytics")
    export, jobs = make_export(work / "export"), {}
    others = {
        "masks": SPLIT | {"annotations": export / "painted", "class_map": "255="},
        "classes": {"labels_from": export / "labels.jsonl", "split": "training=0.67,dev=0.33"},
    }
    for name, options in (OBJECTS | others).items():
        eager.build(export / "data", work / name, **options)
    eager.build(make_rough_export(work / "rough export"), work / "rough", targets="instances")
    third_party(work / "third party")
    for name in [*OBJECTS, *others, "rough", "third party"]:
        task = eager.extract(work / name, work / "files", format="yolo").task
        moved = (work / "files").rename(work / f"moved {name}")
        file = "fold2.yaml" if name == "folds" else "data.yaml"
        jobs[name] = [str(moved if task == "classify" else moved / file), task]
    (work / "jobs.json").write_text(json.dumps(jobs))
    run_ranks(work, 1, Path(__file__).with_name("yolo_checker.py"), "jobs.json")
    return work, json.loads((work / "found.json").read_text())


@pytest.mark.parametrize("name", OBJECTS)
def test_it_finds_every_image_and_object_where_the_records_have_it(judged, name):
    for key, found in judged[1][name].items():
        records = shardwright.read(judged[0] / name, key, fold=2 if name == "folds" else None, decode=False)
        assert (found["images"], found["complaints"]) == (len(records), [])
        wanted = [each for record in records for each in objects_of(record)]
        assert len(found["objects"]) == len(wanted) > 0
        for text, *box in found["objects"]:
            nearest = min(np.abs(np.subtract(box, own)).max() for own_text, own in wanted if own_text == text)
            assert nearest < (1 / 36 if name == "instances" else 1e-5)


def objects_of(record):
    """Each one's class, centre and size."""
    edges = np.transpose([record[key] for key in keys.BOX])
    if keys.CORNER_X in record:
        corners = np.stack([record[keys.CORNER_X], record[keys.CORNER_Y]], axis=1).reshape(-1, 4, 2)
        edges = np.hstack([corners.min(axis=1), corners.max(axis=1)])
    boxes = np.hstack([(edges[:, :2] + edges[:, 2:]) / 2, edges[:, 2:] - edges[:, :2]])
    return [(text.decode(), box) for text, box in zip(record[keys.CLASS_TEXT], boxes, strict=True)]


def test_it_passes_over_only_the_image_that_extract_warned_of(judged):
    rough, other = (judged[1][name]["train"] for name in ("rough", "third party"))
    (complaint,) = rough["complaints"]
    assert "small.jpg" in complaint and (rough["images"], len(rough["objects"])) == (4, 6)
    assert (other["objects"], other["complaints"]) == ([["dog", 0.75, 0.375, 0.5, 0.25]] * 2, [])


def test_it_reads_masks_and_folders_of_classes(judged):
    work, found = judged
    assert found["masks"]["train"] == {"images": 16, "values": [0, 1, 2, 255]}
    for key in ("train", "val"):
        names = [
            row["label_text"].decode().replace("x.jpg", "x.jpg_") for row in shardwright.read(work / "classes", key)
        ]
        assert found["classes"][key]["names"] == sorted(names)

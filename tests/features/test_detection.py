"""Whole builds of annotations, judged by Model Garden's own decoder and by pycocotools."""

import json
import runpy

import numpy as np
import pytest
from pycocotools.coco import COCO

from shardwright.core.errors import ShardwrightError
from tests.dry import Dry
from tests.eager import build, verify
from tests.garden import model_garden_decoder
from tests.helpers import ROOT, make_files, photo_bytes, raw_records, records

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")


def export(folder, bad_boxes):
    for split, images in (("train", 12), ("valid", 2)):
        annotations = [
            {"id": n, "image_id": n, "category_id": 1 + n % 2, "bbox": [4, 2, 0 if n < bad_boxes else 46, 10]}
            for n in range(images + 1)  # the last has no image
        ]
        document = {
            "images": [{"id": n, "file_name": f"{n}.jpg"} for n in range(images)],
            "annotations": annotations if split == "train" else annotations[1:2],
            "categories": [{"id": 1, "name": 'a "b"\\é'}, {"id": 2, "name": "dog"}],
        }
        make_files(folder / split, {f"{n}.jpg": photo_bytes(images + n) for n in range(images)})
        make_files(folder / split, {"_annotations.coco.json": json.dumps(document)})
    return folder


def test_every_annotation_is_accounted_for_and_ids_are_unique(tmp_path, out):
    source, options = export(tmp_path / "in", bad_boxes=1), {"augment": "flip", "copies": 2, "resize": 64}
    with pytest.raises(ShardwrightError, match=r"2 of 14 annotations dropped as faulty, more than --max-rejects 10%"):
        build(source, out, max_rejects="10%", **options)
    result = build(source, out, max_rejects=2, **options)
    assert result.reused == 14
    assert result.annotations == {"found": 14, "written": 12, "clipped": 12, "no area": 1, "no image": 1}
    entries = sorted(map(json.loads, (out / "rejects.jsonl").read_text().splitlines()), key=lambda entry: entry["path"])
    assert [entry.get("annotation", entry.get("annotations")) for entry in entries] == [
        1,
        "annotation 0 of train/_annotations.coco.json",
    ]
    written = records(out) + records(out, "valid")
    assert sorted(int(record["image/source_id"]) for record in written) == list(range(1, 27))
    assert {record["image/object/bbox/ymin"] for record in written if record["image/object/area"]} == {
        np.float32((8 + 2 * 64 / 48) / 64)
    }
    assert (out / "label_map.pbtxt").read_text().split()[:6] == ["item", "{", "id:", "1", "name:", '"a']
    assert r'"a \"b\"\\é"' in (out / "label_map.pbtxt").read_text() and verify(out, quick=True).ok
    assert build(source, out, **options).status == "up to date"


@pytest.mark.slow
def test_split_stratifies_by_the_objects_classes(tmp_path, out):
    build(export(tmp_path / "in", bad_boxes=0), out, split="train=0.5,test=0.5", max_rejects=1)
    assert sorted(record["image/object/class/label"] for record in records(out, "test")) == [1, 1, 1, 2, 2, 2]


@pytest.mark.services
def test_model_garden_reads_coco_as_pycocotools_does(corpus, out):
    source = corpus / "annotations/coco2017"
    build(source, out, targets="instances")
    for split, objects in (("train", 50), ("val", 41)):
        truth = COCO(source / f"annotations/instances_{split}2017.json")
        decoded = [
            model_garden_decoder(include_mask=True).decode(record)
            for record in raw_records(next(out.glob(f"{split}-*")))
        ]
        assert sum(len(each["groundtruth_classes"]) for each in decoded) == objects
        for each in decoded:
            expected = truth.imgToAnns[int(each["source_id"].numpy())]
            sides = each["image"].shape[:2].as_list() * 2
            corners = [(y, x, y + h, x + w) for x, y, w, h in (a["bbox"] for a in expected)]
            assert np.allclose(each["groundtruth_boxes"] * sides, np.reshape(corners, (-1, 4)), atol=0.02)
            for key, name in (("classes", "category_id"), ("is_crowd", "iscrowd"), ("area", "area")):
                assert np.allclose(each[f"groundtruth_{key}"], [a[name] for a in expected])
            assert all(map(np.array_equal, each["groundtruth_instance_masks"], map(truth.annToMask, expected)))
    assert verify(out).ok


@pytest.mark.services
@pytest.mark.parametrize(
    ("name", "options", "expected", "classes"),
    [
        ("coco2017", {"targets": "keypoints"}, {"train": (6, 21), "val": (6, 5)}, 1),
        ("chess", {}, {"train": (2, 44), "valid": (2, 13)}, 13),
        ("boards", {}, {"test": (7, 7)}, 4),
        ("boards", {"annotations": "test_labels.csv"}, {"test": (7, 7)}, 4),
        ("colony", {}, {"train": (4, 36), "valid": (3, 33), "test": (3, 65)}, 9),
        ("corridors", {}, {"train": (3, 0), "valid": (3, 0)}, 11),
        ("labelme", {}, {"train": (1, 4)}, 4),
        ("datumaro/voc", {}, {"train": (1, 2), "test": (1, 0)}, 2),
        ("datumaro/cvat", {}, {"train": (2, 2), "validation": (2, 2), "test": (2, 2)}, 1),
        ("datumaro/darknet", {}, {"train": (1, 2)}, 10),
        ("datumaro/rotated", {}, {"train": (2, 2), "val": (1, 2)}, 2),
    ],
)
def test_real_exports(corpus, name, options, expected, classes):
    dry, found, points = Dry(corpus / "annotations" / name, **options), {}, 0
    for sample in dry.samples.values():
        record, (images, objects) = dry.record(sample.name), found.get(sample.split, (0, 0))
        found[sample.split] = images + 1, objects + len(record.boxes)
        points += sum(record.values.get("keypoint/num", []))
    assert (found, len(dry.classes), dry.rejects) == (expected, classes, {})
    assert points == (59 + 61 if "targets" in options else 0)


@pytest.mark.services
def test_the_segmenter_example_learns_real_masks(corpus, out):
    build(corpus / "annotations/corridors", out, resize=64, augment="flip,rotate=10", copies=8)
    first, *_, last = runpy.run_path(str(ROOT / "examples/train_segmenter.py"))["train"](str(out))
    assert last < 0.85 * first and verify(out).ok

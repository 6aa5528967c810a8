"""What an audit finds in boxes and masks, with no model."""

import json
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

import shardwright
from shardwright.commands.audit.agreement import disagreement
from shardwright.commands.audit.annotations import Annotations, StoredObject
from shardwright.commands.audit.result import audit_lines
from shardwright.containers.framing import write_frame
from shardwright.features import keys
from tests.commands.scenes import audit, scene
from tests.eager import build
from tests.helpers import make_files, photo, saved

CAR, BUS = 1, 2
WIDTH, HEIGHT = 200, 100


def coco(folder, objects, pictures=None):
    """`objects` maps a file's name to its classes and boxes, each perhaps with further fields."""
    files = {name: saved(photo(seed, WIDTH, HEIGHT)) for seed, name in enumerate(objects)}
    files |= {name: saved(picture) for name, picture in (pictures or {}).items()}
    rows = [(id, *each) for id, own in enumerate(objects.values()) for each in own]
    document = {
        "images": [{"id": id, "file_name": name} for id, name in enumerate(objects)],
        "annotations": [
            {"id": id, "image_id": image, "category_id": category, "bbox": box, **dict(*more)}
            for id, (image, category, box, *more) in enumerate(rows)
        ],
        "categories": [{"id": CAR, "name": "car"}, {"id": BUS, "name": "<b>bus"}],
    }
    return make_files(folder, files | {"_annotations.coco.json": json.dumps(document)})


def audited(source, **options):
    build(source, source.with_name("records"), **options)
    return audit(source.with_name("records"), source.with_name("audit"))


def kinds(result):
    return [(issue["filename"], issue["kind"]) for issue in result.object_issues]


@pytest.mark.parametrize("options", [{}, {"augment": "brightness", "copies": 3}], ids=["plain", "augmented"])
def test_doubled_and_tiny_boxes_but_no_crowd(tmp_path, options):
    box = [20, 30, 60, 60]
    objects = {
        "all.jpg": [(CAR, box), (CAR, [21, 30, 60, 60]), (BUS, box), (BUS, [150, 50, 1.5, 2])],
        "queue.jpg": [(CAR, [20 + 6 * place, 30, 60, 60]) for place in range(8)],
        "crowd.jpg": [(CAR, box), (CAR, box, {"iscrowd": 1})],
        "cut.jpg": [(CAR, [0, 20, 2, 50]), (CAR, [0, 0, WIDTH, HEIGHT]), (BUS, [0, 0, WIDTH, HEIGHT])],
    }
    result = audited(coco(tmp_path / "in", objects), **options)
    assert kinds(result) == [("all.jpg", "doubled"), ("all.jpg", "two_classes"), ("all.jpg", "tiny")]
    assert result.object_issues[2]["objects"] == [{"object": 3, "label": "<b>bus", "box": [150, 50, 151.5, 52]}]
    summary = "\n".join(audit_lines(result, 1))
    assert "1 doubled box, 1 box with two classes, 1 tiny box" in summary and "--model facebook/dinov2" in summary
    page = (tmp_path / "audit/audit.html").read_text()
    assert page.count("<img ") == 3 and "one box is both car and &lt;b&gt;bus" in page
    assert sorted(path.name for path in (tmp_path / "audit").iterdir()) == ["audit.html", "audit.json", "exclude.txt"]


def test_objects_that_cross_share_a_box_but_not_a_mask(tmp_path):
    rising, falling = [[20, 20, 30, 20, 80, 80, 70, 80]], [[70, 20, 80, 20, 30, 80, 20, 80]]
    first, second = ((CAR, [20, 20, 60, 60], {"segmentation": each}) for each in (rising, falling))
    source = coco(tmp_path / "in", {"crossing.jpg": [first, second], "twice.jpg": [first, first]})
    assert kinds(audited(source, targets="boxes,instances")) == [("twice.jpg", "doubled")]


def test_oriented_boxes_that_cross(tmp_path):
    rising, falling = "0 .2 .3 .3 .2 .8 .7 .7 .8\n", "0 .7 .2 .8 .3 .3 .8 .2 .7\n"
    files = {"labels/crossing.txt": rising + falling, "labels/twice.txt": rising + rising.replace(".8\n", ".801\n")}
    files |= {f"images/{name}.jpg": saved(photo(seed, 100, 100)) for seed, name in enumerate(["crossing", "twice"])}
    result = audited(make_files(tmp_path / "in", files | {"classes.txt": "ship"}), targets="boxes,oriented-boxes")
    assert kinds(result) == [("images/twice.jpg", "doubled")]


def test_sizes_and_shapes_far_from_their_own_class(tmp_path):
    objects = {f"{n}.jpg": [(CAR, [10 + 30 * at, 20, 16 + n, 14 + at]) for at in range(6)] for n in range(10)}
    objects |= {
        "large.jpg": [(CAR, [5, 5, 120, 90]), (BUS, [60, 8, 120, 90])],  # too few buses to know their size
        "small.jpg": [(CAR, [50, 50, 4, 3]), (CAR, [0, 0, 4, 3])],  # the second may be cut off
        "wide.jpg": [(CAR, [50, 50, 60, 6])],
    }
    result = audited(coco(tmp_path / "in", objects))
    assert kinds(result) == [("large.jpg", "odd_size"), ("small.jpg", "odd_size"), ("wide.jpg", "odd_shape")]
    assert result.object_issues[2]["detail"] == "8 times wider than the usual car"


def test_copies_whose_boxes_disagree(tmp_path):
    box, mirrored, pictures, objects = [20, 30, 60, 40], [120, 30, 60, 40], {}, {}
    copies = {"same": [(CAR, [121, 31, 58, 40])], "unmoved": [(CAR, box)], "class": [(BUS, mirrored)], "none": []}
    for seed, (name, own) in enumerate(copies.items()):
        pictures[f"{name}.jpg"] = picture = scene("tiles", seed, (WIDTH, HEIGHT))
        pictures[f"{name}-copy.jpg"] = ImageOps.mirror(picture)
        objects |= {f"{name}.jpg": [(CAR, box)], f"{name}-copy.jpg": own}
    result = audited(coco(tmp_path / "in", objects, pictures))
    expected = [f"{name}{end}.jpg" for name in ("class", "none", "unmoved") for end in ("-copy", "")]
    assert kinds(result) == [(name, "copies_disagree") for name in expected] and len(result.near_duplicates) == 4
    assert [each["filename"] for group in result.label_conflicts for each in group] == expected
    assert result.object_issues[0]["copy"] == {"filename": "class.jpg", "split": "train"}


def test_the_frames_of_a_fixed_camera_rightly_have_other_boxes(tmp_path):
    pictures, objects = {}, {}
    for left in (40, 140):
        pictures[f"{left}.jpg"] = frame = scene("tiles", 0, (WIDTH, HEIGHT))
        frame.paste("white", (left, 40, left + 7, 45))
        objects[f"{left}.jpg"] = [(CAR, [left, 40, 7, 5])]
    result = audited(coco(tmp_path / "in", objects, pictures))
    assert (len(result.near_duplicates), result.label_conflicts, result.object_issues) == (1, [], [])


def masked(folder, masks, seeds):
    files = {}
    for (name, box), seed in zip(masks.items(), seeds, strict=True):
        (mask := Image.new("L", (128, 96))).paste(1, box)
        files |= {f"images/{name}.png": saved(scene("tiles", seed), "PNG"), f"masks/{name}.png": saved(mask, "PNG")}
    return make_files(folder, files)


def test_empty_masks_and_copies_whose_masks_disagree(tmp_path):
    masks = {"a": (8, 8, 40, 40), "b": (9, 8, 41, 41), "c": (8, 8, 40, 40), "d": (30, 8, 62, 40), "e": (0, 0, 0, 0)}
    found = kinds(audited(masked(tmp_path / "in", masks, [0, 0, 1, 1, 2])))
    assert [(name[-5], kind) for name, kind in found] == [
        ("e", "empty_mask"),
        ("c", "copies_disagree"),
        ("d", "copies_disagree"),
    ]


def test_an_empty_tile_is_a_finding_only_if_its_whole_mask_is_empty(tmp_path):
    source = masked(tmp_path / "in", {"a": (2, 2, 20, 20), "e": (0, 0, 0, 0)}, [0, 1])
    assert [(name[-5], kind) for name, kind in kinds(audited(source, tile=64))] == [("e", "empty_mask")]


def test_malformed_boxes_of_third_party_records_stop_nothing(tmp_path, out):
    edges = [[0.1, 0.1, np.nan, 0.9, 1e30], [0.1] * 5, [0.5, 0.5, 0.5, 0.2, np.inf], [0.5] * 4]
    row = dict(zip(keys.BOX, edges, strict=True)) | {keys.CLASS_ID: [3] * 5, keys.INSTANCE_MASK: [b"no png"] * 5}
    with (tmp_path / "train.tfrecord").open("wb") as file:
        write_frame(file, shardwright.to_example(row | {"image/encoded": saved(photo(0))}))
    assert kinds(audit(tmp_path / "train.tfrecord", out)) == [("train.tfrecord#0", "doubled")]
    assert len(re.findall("<img ", (out / "audit.html").read_text())) == 1


@settings(max_examples=60)
@given(st.lists(st.tuples(*[st.floats(0, 0.7)] * 2, *[st.floats(0.02, 0.3)] * 2), max_size=5), st.floats(0, 0.2))
def test_the_boxes_of_a_crop_agree_with_those_of_its_original(boxes, shift):
    def annotations(edges):
        objects = tuple(StoredObject(at, "car", tuple(box)) for at, box in enumerate(edges))
        return Annotations(objects, brightness=bytes(64 * 64))

    whole = np.array([(x, y, x + width, y + height) for x, y, width, height in boxes]).reshape(-1, 4)
    cut = ((whole - shift) / 0.8).clip(0, 1)
    visible = cut[(cut[:, 2:] - cut[:, :2]).min(axis=1) > 0]
    matrix = np.array([[1, 0, -shift], [0, 1, -shift], [0, 0, 0.8]]) / 0.8
    assert disagreement(annotations(whole), annotations(visible), matrix) == ""
    assert disagreement(annotations([*whole, (0.3, 0.3, 0.78, 0.78)]), annotations(visible), matrix) == "boxes"

"""KITTI, Label Studio, VIA, Create ML, LabelMe's points and rows from Python."""

import json
import re

import numpy as np
import pytest

import shardwright
from shardwright.core.errors import UsageError
from tests import eager, known
from tests.dry import Dry
from tests.eager import build
from tests.helpers import ROOT, make_files, manifest, rejects
from tests.known import BOXES, HEIGHT, WIDTH, expected, images, picture, scenes, written

DATA = scenes()


@pytest.fixture
def dry(tmp_path):
    def made(files, **options):
        texts = {name: each if isinstance(each, str | bytes) else json.dumps(each) for name, each in files.items()}
        return Dry(make_files(tmp_path / "in", {"a.jpg": picture(0)} | texts), **options)

    return made


def corners(record):
    return (np.c_[record.values["corners/x"], record.values["corners/y"]] * (WIDTH, HEIGHT)).round(2).tolist()


SPACE = "1.65 1.67 3.64 -0.65 1.71 46.70 -1.59"


def test_kitti_lines(dry):
    lines = [
        f"traffic light 0.00 0 -1.58 8.5 6 28 22 {SPACE} 0.93",
        "DontCare -1 -1 -10 1 2 9 9 -1 -1 -1 -1000 -1000 -1000 -10",
        "Car 0.00 0 -1.58 8 6 28",
        f"7 0 0 0 36 26 60 44 {SPACE}",
    ]
    record = dry({"a.txt": "\r\n".join(lines)}).record("a.jpg")
    assert (record.names, record.boxes) == (["traffic light", "7"], [[8.5, 6, 28, 22], [36, 26, 60, 44]])
    assert [reason for _, reason in record.dropped] == ["a background or ignore region", "unreadable annotation"]


def test_a_yolo_polygon_of_as_many_numbers_is_no_kitti(dry):
    line = "0 0.1 0.1 0.5 0.1 0.75 0.25 0.75 0.5 0.5 0.75 0.25 0.75 0.1 0.5"
    assert dry({"a.txt": line}).inferred["Labels"] == "YOLO text files"


def test_kittis_lists_name_the_training_folders_images_and_not_their_namesakes_in_testing(tmp_path):
    files = {f"{top}/image_2/00{n}.png": picture(n) for top in ("training", "testing") for n in range(3)}
    files |= {f"training/label_2/00{n}.txt": f"Car 0 0 0 8 6 28 22 {SPACE}" for n in range(3)}
    files |= {"ImageSets/train.txt": "000\n002", "ImageSets/val.txt": "001", "ImageSets/test.txt": "000\n001\n002"}
    splits = {name: split for name, (split, _) in Dry(make_files(tmp_path, files)).labels.items()}
    assert [splits[f"training/image_2/00{n}.png"] for n in range(3)] == ["train", "val", "train"]
    assert {splits[f"testing/image_2/00{n}.png"] for n in range(3)} == {"test"}


def region(id, type, **value):
    return {"id": id, "type": type, "original_width": WIDTH, "original_height": HEIGHT, "value": value}


def task(*results, image="/data/local-files/?d=mine/a.jpg"):
    return {"data": {"image": image}, "annotations": [{"result": list(results)}]}


RECTANGLE = {"x": 25, "y": 25, "width": 25, "height": 25}
CAT = region("c", "rectanglelabels", **RECTANGLE, rectanglelabels=["cat"])


def test_label_studio_turns_a_rectangle_about_its_first_corner(dry):
    turned = region("t", "rectanglelabels", **RECTANGLE, rotation=90, rectanglelabels=["cat"])
    assert corners(dry({"p.json": [task(turned)]}).record("a.jpg")) == [[16, 12], [16, 28], [4, 28], [4, 12]]


def test_label_studio_regions(dry):
    results = [
        region("r", "rectangle", **RECTANGLE),
        region("r", "labels", **RECTANGLE, labels=["dog"]),
        region("e", "ellipselabels", x=50, y=50, radiusX=25, radiusY=12.5, rotation=0, ellipselabels=["egg"]),
        region("k", "keypointlabels", x=5, y=5, width=0.3, keypointlabels=["eye"]),
        {"type": "relation", "from_id": "r", "to_id": "e"},
    ]
    record = dry({"p.json": [task(*results) | {"predictions": [{"result": [CAT]}]}]}).record("a.jpg")
    assert (record.names, record.boxes) == (["dog", "egg"], [[16, 12, 32, 24], [16, 18, 48, 30]])
    assert [reason for _, reason in record.dropped] == ["a shape that is not taken"]


# As label-studio-sdk's mask2rle packs the pixels 8 to 28 across and 6 to 8 down.
BRUSH = list(bytes.fromhex("00003000391bff061f00c9fffabc0327fff288f000"))


def test_label_studio_brush(dry):
    results = [region("b", "brushlabels", rle=rle, brushlabels=["cat"]) for rle in (BRUSH, BRUSH[:12])]
    record = dry({"p.json": [task(results[0], results[1] | {"id": "cut"})]}, targets="instances").record("a.jpg")
    assert record.boxes == [[8, 6, 28, 8]] and record.masks[0].sum() == 40 and len(record.dropped) == 1


def test_label_studio_json_min(dry):
    box = CAT["value"] | {"original_width": WIDTH, "original_height": HEIGHT}
    assert dry({"p.json": [{"image": "s3://b/x/a.jpg", "label": [box]}]}).record("a.jpg").boxes == [[16, 12, 32, 24]]


def test_which_of_a_tasks_annotations_counts(dry):
    cat, nothing = {"result": [CAT]}, {"result": []}
    annotations = {
        "a": [cat, cat, nothing | {"was_cancelled": True}],
        "b": [nothing, cat | {"ground_truth": True}],
        "c": [cat, nothing],
        "d": [],
        "e": [nothing],
    }
    tasks = [{"data": {"img": f"http://host/{name}.jpg?x=1"}, "annotations": own} for name, own in annotations.items()]
    found = dry({"p.json": tasks} | {f"{name}.jpg": picture(1) for name in "bcde"})
    assert {name: label for name, (_, label) in found.labels.items()} == {
        "a.jpg": "1 cat",
        "b.jpg": "1 cat",
        "e.jpg": "no objects",
    }
    assert "ground truth" in found.rejects["c.jpg"] and "empty label" in found.rejects["d.jpg"]


def via(*regions):
    shapes = [{"shape_attributes": shape, "region_attributes": attributes} for shape, attributes in regions]
    return {"a.jpg9": {"filename": "a.jpg", "regions": shapes, "file_attributes": {}}}


RECT = {"name": "rect", "x": 8, "y": 6, "width": 20, "height": 16}


def test_via_shapes_in_a_saved_project(dry):
    ellipse = {"name": "ellipse", "cx": 30, "cy": 20, "rx": 10, "ry": 4, "theta": np.pi / 2}
    regions = via(
        (RECT, {"class": {"cat": True, "dog": False}, "quality": "good"}),
        (ellipse, {"class": "egg"}),
        ({"name": "circle", "cx": 9, "cy": 9, "r": 3}, {"class": "egg"}),
        ({"name": "point", "cx": 9, "cy": 9}, {"class": "egg"}),
        (RECT, {"class": ""}),
    )
    record = dry({"p.json": {"_via_settings": {"ui": {}}, "_via_img_metadata": regions}}).record("a.jpg")
    assert record.boxes == [[8, 6, 28, 22], [26, 10, 34, 30], [6, 6, 12, 12]] and record.names == ["cat", "egg", "egg"]
    assert len(record.dropped) == 2


def test_via_1_without_attributes(dry):
    document = via((RECT, {}))
    document["a.jpg9"]["regions"] = {"0": document["a.jpg9"]["regions"][0]}
    assert dry({"p.json": b"\xef\xbb\xbf" + json.dumps(document).encode()}).labels == {"a.jpg": ("train", "1 object")}


def test_via_asks_which_attribute_is_the_class(dry):
    files = {"p.json": via((RECT, {"animal": "cat", "pose": "sitting"}))}
    with pytest.raises(UsageError, match="--label-column animal"):
        dry(files)
    assert dry(files, label_column="pose").labels == {"a.jpg": ("train", "1 sitting")}


def test_create_ml_with_a_file_for_each_image(dry):
    stems = "a", "test_tube"
    box = {"label": "cat", "coordinates": {"x": 18, "y": 14, "width": 20, "height": 16}}
    files = {f"{name}.json": [{"image": f"{name}.jpg", "verified": False, "annotations": [box]}] for name in stems}
    found = dry(files | {"test_tube.jpg": picture(1)})
    assert [found.record(f"{name}.jpg").boxes for name in stems] == [[[8, 6, 28, 22]]] * 2
    assert set(found.labels.values()) == {("train", "1 cat")}


@pytest.mark.parametrize("layout", [known.label_studio, known.via, known.createml])
@pytest.mark.parametrize(("damage", "said"), [(lambda t: t[:-9], "not valid JSON"), (None, "entry 2 lacks")])
def test_a_broken_file_is_named(tmp_path, layout, damage, said):
    def without_a_name(text):
        return re.sub(r'"(image|filename)": "[^"]*scene001.jpg"', '"other": 1', text)

    files = {name: (damage or without_a_name)(each) if ".json" in name else each for name, each in layout(DATA).items()}
    with pytest.raises(UsageError, match=rf"\.json: .*{said}"):
        Dry(make_files(tmp_path, files))


def labelme(*shapes):
    kinds = {1: "point", 2: "rectangle"}
    entries = [{"label": n, "points": at, "shape_type": kinds[len(at)], "group_id": group} for n, at, group in shapes]
    return {"shapes": entries, "imageWidth": WIDTH, "imageHeight": HEIGHT}


def points(record):
    across, down, seen = (record.values[f"keypoint/{key}"] for key in ("x", "y", "visibility"))
    return (np.c_[across, down, seen] * (WIDTH, HEIGHT, 1)).round(2).tolist()


LEFT, RIGHT = [[8, 6], [28, 22]], [[36, 26], [60, 44]]


def test_labelme_points_go_with_their_group_or_the_box_that_they_lie_in(dry):
    first = labelme(
        ("nose", [[40, 30]], 1),
        ("cat", LEFT, 1),
        ("cat", RIGHT, None),
        ("left_eye", [[50, 40]], None),
        ("x", [[1, 1]], 5),
    )
    second = labelme(("cat", LEFT, 0), ("right_eye", [[10, 12]], 0))
    found = dry({"a.json": first, "b.json": second, "b.jpg": picture(1)}, targets="keypoints", augment="flip=1")
    record, absent = found.record("a.jpg"), [0, 0, 0]
    assert record.values["keypoint/text"][:3] == [b"left_eye", b"nose", b"right_eye"] and len(record.dropped) == 1
    assert points(record) == [absent, [40, 30, 2], absent, [50, 40, 2], absent, absent]
    assert points(found.record("b.jpg", copy=1)) == [[54, 12, 2], absent, absent]


def test_labelme_points_without_sides_are_not_flipped(dry):
    files = {"a.json": labelme(("cat", LEFT, 1), ("p1", [[9, 9]], 1), ("p2", [[19, 9]], 1))}
    with pytest.raises(UsageError, match="left and right"):
        dry(files, targets="keypoints", augment="flip")


def rows_of(data):
    for stem, (split, _, names) in data.items():
        yield {"filename": f"{stem}.jpg", "boxes": np.array([BOXES[n] for n in names]), "labels": names, "split": split}


@pytest.fixture
def photos(tmp_path):
    return make_files(tmp_path / "in", images(DATA, "x/{stem}.jpg"))


def test_rows_build_plan_and_update(photos, out):
    assert eager.build(photos, out, annotations=rows_of(DATA), plan=True).written == 8 and not out.exists()
    eager.build(photos, out, annotations=rows_of(DATA))
    assert written(out) == expected(DATA) and not (out / ".shardwright").exists()
    assert eager.build(photos, out, annotations=list(rows_of(DATA))).status == "up to date"
    changed = DATA | {"scene000": ("train", 0, ("owl", "dog"))}
    eager.build(photos, out, annotations=rows_of(changed), update=True)
    assert written(out) == expected(changed)


def test_rows_with_outlines_and_faults(photos, out):
    mask = np.zeros((HEIGHT, WIDTH), bool)
    mask[2:5, 3:9] = True
    square = known.corners("cat")
    polygons = [square, np.ravel(square), [square, known.corners("dog")], None, [1, 2, float("nan"), 4, 5, 6]]
    row = {"filename": photos / "x/scene000.jpg", "labels": [1] * 5, "polygons": polygons}
    rows = [row | {"masks": [None] * 3 + [mask, None]}, {"filename": "gone.jpg", "labels": []}]
    eager.build(photos, out, annotations=rows, targets="instances", unannotated="skip", max_rejects="60%")
    (record,) = shardwright.read(out)
    assert record["image/object/mask"].sum(axis=(1, 2)).tolist() == [320, 320, 320 + 432, 18]
    assert sorted(each.split(":")[0] for each in rejects(out).values()) == [
        "row without an image",
        "unreadable annotation",
    ]


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        ([], "has no rows"),
        (["a.jpg"], "Row 1 .* no dict"),
        ([{"filename": "a.jpg", "labels": []}, {"labels": []}], "Row 2 .* lacks the key 'filename'"),
        ([{"filename": "a.jpg", "labels": ["a"], "bbox": [[1, 2, 3, 4]]}], "'bbox' is none of"),
        ([{"filename": "a.jpg", "labels": ["a"], "boxes": [1, 2, 3, 4]}], "1 labels and 4 boxes"),
        ([{"filename": "a.jpg", "labels": "a", "boxes": [[1, 2, 3, 4]]}], "labels are no list"),
        ([{"filename": "a.jpg", "labels": [object()], "boxes": [[1, 2, 3, 4]]}], "no number, text or list"),
    ],
)
def test_rows_of_the_wrong_form(photos, out, rows, said):
    with pytest.raises(UsageError, match=said):
        eager.build(photos, out, annotations=rows)
    assert not out.exists()


@pytest.mark.parametrize("run", [eager.build, pytest.param(build, marks=pytest.mark.slow)])
def test_the_wider_face_example_of_the_docs(tmp_path, monkeypatch, run):
    files = {}
    for split in ("train", "val"):
        names = [f"0--Parade/0_Parade_{split}_{n}.jpg" for n in range(3)]
        files |= {f"wider/WIDER_{split}/images/{name}": picture(len(split) * 9 + n) for n, name in enumerate(names)}
        faces = [
            "2\n8 6 20 16 0 0 0 0 0 0 \n1 1 5 5 2 0 0 1 0 0 ",
            "0\n0 0 0 0 0 0 0 0 0 0 ",
            "1\n4 4 9 9 0 0 0 0 0 0 ",
        ]
        text = "".join(f"{name}\n{own}\n" for name, own in zip(names, faces, strict=True))
        files[f"wider/wider_face_split/wider_face_{split}_bbx_gt.txt"] = text
    monkeypatch.chdir(make_files(tmp_path, files))

    def build_here(source, output, annotations):
        return run(tmp_path / source, tmp_path / output, annotations=list(annotations))

    monkeypatch.setattr(shardwright, "build", build_here, raising=False)
    exec(re.search(r"```python\n([^`]*wider_face[^`]*)```", (ROOT / "docs/annotations.md").read_text())[1], {})
    assert manifest(tmp_path / "records")["classes"] == {"face": 1}
    for split in ("train", "val"):
        found = sorted(label for own, _, label in written(tmp_path / "records").elements() if own == split)
        assert found == [(), (("face", (4, 4, 13, 13)),), (("face", (8, 6, 28, 22)),)]


@pytest.mark.parametrize(("form", "box"), [(None, [8, 6, 20, 16]), ("xywh", [8, 6, 28, 22]), ("yxyx", [6, 8, 16, 20])])
def test_a_column_of_boxes_obeys_box_format(dry, form, box):
    found = dry({"boxes.csv": 'image,label,bbox\na.jpg,cat,"[8, 6, 20, 16]"\n'}, box_format=form)
    assert found.record("a.jpg").boxes == [box]

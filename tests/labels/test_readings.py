"""Inputs that say what they mean, but not in the commonest way. Every picture is 40x20."""

import json

import numpy as np
import pytest
from PIL import Image

from shardwright.core.errors import UsageError
from tests.dry import Dry
from tests.helpers import make_files, saved
from tests.labels.test_annotations import BOX, PHOTO, YOLO, coco, cvat, labelme, png, voc


@pytest.fixture
def dry(tmp_path):
    return lambda files, **options: Dry(make_files(tmp_path / "in", files), **options)


def photos(names):
    return dict.fromkeys(names.split(), PHOTO)


def splits(found):
    return {name: split for name, (split, _) in found.labels.items()}


ABC = photos("JPEGImages/a.jpg JPEGImages/b.jpg JPEGImages/c.jpg") | {f"Annotations/{n}.xml": voc() for n in "abc"}


@pytest.mark.parametrize(
    ("lists", "expected"),
    [
        ({"trainval": "a\nb", "test": "c"}, "train train test"),
        ({"trainval": "a\nb", "train": "a", "val": "b", "test": "c"}, "train val test"),
        ({"cat_train": "a 1\nb -1", "dog_train": "a -1\nb 1", "cat_val": "c 1"}, "train train val"),
        ({"train": "\ufeffa\r\n\r\n", "val": "JPEGImages\\c.jpg\r\n"}, "train val"),
    ],
)
def test_vocs_lists(dry, lists, expected):
    found = dry(ABC | {f"ImageSets/Main/{name}.txt": text for name, text in lists.items()})
    assert [split for _, split in sorted(splits(found).items())] == expected.split()


def test_lists_that_disagree_are_chosen_with_splits_from(dry, tmp_path):
    files = photos("x/a.jpg y/b.jpg")
    files |= {"train1.txt": "x/a.jpg", "test1.txt": "y/b.jpg", "train2.txt": "y/b.jpg", "test2.txt": "x/a.jpg"}
    with pytest.raises(UsageError, match=r"lists of splits disagree.*--splits-from"):
        dry(files)
    assert splits(dry(files, splits_from=f"{tmp_path}/in/*2.txt")) == {"x/a.jpg": "test", "y/b.jpg": "train"}
    assert set(splits(dry(files, splits_from="none")).values()) == {"train"}


def test_a_class_list_holds_for_the_files_below_it(dry):
    files = photos("x/a.jpg y/a.jpg") | {
        "x/a.txt": YOLO,
        "y/a.txt": YOLO,
        "x/classes.txt": "cat",
        "y/classes.txt": "owl",
    }
    assert dry(files).labels == {"x/a.jpg": ("train", "1 cat"), "y/a.jpg": ("train", "1 owl")}


def test_each_table_names_its_own_masks(dry):
    files = photos("x/a.jpg y/a.jpg") | {f"{folder}/a_mask.png": png([0, 1]) for folder in "xy"}
    found = dry(files | {"x/_classes.csv": "0,none\n1,cat", "y/_classes.csv": "0,none\n1,owl"})
    assert [found.record(f"{folder}/a.jpg").masks[0].max() for folder in "xy"] == [1, 2]
    assert found.classes == {"none": 0, "cat": 1, "owl": 2}


@pytest.mark.parametrize(
    ("description", "expected"),
    [
        ("train: 2023/cam/images\nval: 2024/cam/images", {"2023/cam": "train", "2024/cam": "val"}),
        (
            "train: [2023/cam/images, val2007/images]\nval: 2024/cam/images",
            {"2023/cam": "train", "val2007": "train", "2024/cam": "val"},
        ),
    ],
)
def test_data_yaml_decides_the_splits(dry, description, expected):
    files = {"data.yaml": f"nc: 1\n{description}"}
    for folder in ("2023/cam", "2024/cam", "val2007"):
        files |= {f"{folder}/images/a.jpg": PHOTO, f"{folder}/labels/a.txt": YOLO}
    assert splits(dry(files)) == {f"{folder}/images/a.jpg": split for folder, split in expected.items()}


def test_a_pose_without_kpt_shape_is_no_polygon(dry):
    files = photos("a.jpg") | {"a.txt": "0 .5 .5 .4 .4 .4 .4 2 .6 .6 2"}
    with pytest.raises(UsageError, match=r"kpt_shape: \[2, 3\]"):
        dry(files)
    found = dry(files | {"data.yaml": "nc: 1\nkpt_shape: [2, 3]"}, targets="keypoints")
    assert found.record("a.jpg").values["keypoint/x"] == pytest.approx([0.4, 0.6])
    with pytest.raises(UsageError, match="flip_idx"):
        dry(files, targets="keypoints", augment="flip")


TURNED = "<attributes><attribute><name>rotation</name><value>90</value></attribute></attributes></object></ann"


@pytest.mark.parametrize(
    "files",
    [
        {"x.json": coco(annotations=[{"bbox": [12, 8, 16, 4], "attributes": {"rotation": 90}}])},
        {"x.xml": cvat('<box label="cat" xtl="12" ytl="8" xbr="28" ybr="12" rotation="90"/>')},
        {
            "a.xml": voc()
            .replace(">4<", ">12<")
            .replace("2.0", "8")
            .replace(">24<", ">28<")
            .replace("</object></ann", TURNED)
        },
    ],
)
def test_cvats_rotation_gives_an_oriented_box(dry, files):
    record = dry(photos("a.jpg") | files).record("a.jpg")
    corners = np.c_[record.values["corners/x"], record.values["corners/y"]] * (40, 20)
    assert (record.boxes, corners.round(3).tolist()) == ([[18, 2, 22, 18]], [[22, 2], [22, 18], [18, 18], [18, 2]])


def test_cvats_points_go_by_their_labels(dry):
    def skeleton(*labels):
        points = {"head": "4,2", "tail": "24,12"}
        parts = "".join(f'<points label="{label}" points="{points[label]}"/>' for label in labels)
        return f'<skeleton label="cat">{parts}</skeleton>'

    found = dry(
        photos("a.jpg") | {"x.xml": cvat(skeleton("head", "tail") + skeleton("tail", "head"))}, targets="keypoints"
    )
    assert found.record("a.jpg").values["keypoint/x"] == pytest.approx([0.1, 0.6] * 2)


def test_cvats_pieces_of_one_group_are_one_object(dry):
    pieces = (f'<polygon label="cat" group_id="3" points="{each}"/>' for each in ("4,2;9,2;9,9", "20,2;24,2;24,12"))
    assert dry(photos("a.jpg") | {"x.xml": cvat("".join(pieces))}).record("a.jpg").boxes == [BOX]


def test_cvat_numbers_the_frames_of_each_subset_anew(dry):
    track = '<track label="{}" subset="{}"><box frame="0" xtl="4" ytl="2" xbr="24" ybr="12"/></track>'
    text = (
        f"<annotations><version>1.1</version>{track.format('cat', 'Train')}{track.format('dog', 'Test')}</annotations>"
    )
    found = dry(photos("images/Train/frame_000000.jpg images/Test/frame_000000.jpg") | {"annotations.xml": text})
    assert sorted(found.labels.values()) == [("test", "1 dog"), ("train", "1 cat")]


def test_labelmes_regions_are_no_classes(dry):
    def strip(label, left, right):
        return {"label": label, "shape_type": "rectangle", "points": [[left, 0], [right, 20]]}

    shapes = labelme(strip("cat", 0, 30), strip("_background_", 10, 20), strip("__ignore__", 30, 40))
    found = dry(photos("a.jpg") | {"a.json": shapes}, targets="segmentation")
    assert found.record("a.jpg").masks[0][9, 5::10].tolist() == [1, 0, 1, 255] and "__ignore__" not in found.classes


def test_label_studio_states_the_stored_size_and_draws_on_the_upright_picture(dry):
    exif = Image.Exif()
    exif[274] = 6
    document = json.loads(coco()) | {"info": {"contributor": "Label Studio"}}
    found = dry({"a.jpg": saved(Image.new("RGB", (40, 20)), exif=exif), "result.json": json.dumps(document)})
    assert found.record("a.jpg").boxes == [[2, 4, 12, 24]]


@pytest.mark.parametrize(
    "files",
    [
        {"a.xml": voc().replace("<xmin>4<", "<xmin>24<").replace("<xmax>24<", "<xmax>4<")},
        {"x.json": coco(annotations=[{"area": float("nan")}])},
        {"x.json": coco().replace('id": 7', f'id": {2**64}')},
    ],
)
def test_odd_numbers_give_the_same_box(dry, files):
    assert dry(photos("a.jpg") | files).record("a.jpg").boxes == [BOX]


def test_one_picture_under_two_ids_counts_once(dry):
    document = json.loads(coco(annotations=[{}, {"image_id": 8}]))
    document["images"].append(document["images"][0] | {"id": 8})
    assert dry(photos("a.jpg") | {"x.json": json.dumps(document)}).record("a.jpg").boxes == [BOX]


def test_white_among_grey_levels_is_a_class(dry):
    found = dry(photos("a.jpg") | {"a_mask.png": png([0, 128, 255, 255])})
    assert found.record("a.jpg").masks[0][0, ::10].tolist() == [0, 1, 2, 2]


def test_a_table_of_colours_in_another_order_is_stopped(dry):
    files = photos("a.jpg") | {"masks/a.png": png([(200, 0, 0), (0, 90, 30)])}
    with pytest.raises(UsageError, match="red, green and blue"):
        dry(files | {"class_dict.csv": "name,r,g,b\nsea,0,0,200\ntree,30,90,0"})


def test_a_name_with_a_leading_space_matches_exactly(dry):
    rows = '{"file_name": " a.jpg", "label": "x"}\n{"file_name": "b.jpg", "label": "y"}'
    found = dry({" a.jpg": PHOTO, "b.jpg": PHOTO, "metadata.jsonl": rows})
    assert found.labels == {" a.jpg": ("train", "x"), "b.jpg": ("train", "y")}


def test_kept_columns_keep_their_values(dry):
    rows = [{"file_name": f"{n}.jpg", "label": "x", "time": 1.7e9 + n + 0.5, "at": [n, 2]} for n in range(2)]
    found = dry(photos("0.jpg 1.jpg") | {"metadata.jsonl": "\n".join(map(json.dumps, rows))}, keep_columns="time,at")
    values = found.record("1.jpg").values
    assert (float(values["time"][0]), values["at"]) == (1700000001.5, [1, 2])


def test_a_table_of_boxes_may_name_its_images_by_any_id(dry):
    found = dry(photos("p1.jpg p2.jpg") | {"t.csv": "patientId,x,y,width,height,Target\np1,4,2,20,10,1\np2,,,,,0"})
    assert (found.record("p1.jpg").boxes, found.record("p2.jpg").boxes) == ([BOX], [])


def test_folders_too_deep_to_list(dry):
    with pytest.raises(UsageError, match="200 folders deep"):
        dry(photos("d/" * 300 + "a.jpg"))

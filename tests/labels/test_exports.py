"""What annotation tools export beside plain boxes: repeats, classes of whole images, loose points, angles and runs."""

import csv
import io
import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pydicom.uid import ExplicitVRLittleEndian, SecondaryCaptureImageStorage

from shardwright.core.errors import UsageError
from shardwright.features import keys
from shardwright.features.drawing import draw_annotations
from shardwright.features.shapes import skeleton_of
from shardwright.tables.quoting import split_rows
from tests import eager
from tests.dry import Dry
from tests.helpers import make_files, photo_bytes

WIDTH, HEIGHT = 100, 50


@pytest.fixture
def dry(tmp_path):
    def made(files, images="a", **options):
        texts = {name: each if isinstance(each, str | bytes) else json.dumps(each) for name, each in files.items()}
        photos = {f"{name}.jpg": photo_bytes(at, WIDTH, HEIGHT) for at, name in enumerate(images)}
        return Dry(make_files(tmp_path / "in", photos | texts), **options)

    return made


def labels(found):
    return {name.removesuffix(".jpg"): label for name, (_, label) in found.labels.items()}


def pairs(record, key):
    return (np.c_[record.values[f"{key}/x"], record.values[f"{key}/y"]] * (WIDTH, HEIGHT)).round(1).tolist()


def named_points(record):
    found = zip(
        record.values["keypoint/text"], pairs(record, "keypoint"), record.values["keypoint/visibility"], strict=True
    )
    return [(name.decode(), *at) for name, at, visibility in found if visibility]


SIZE = {"original_width": WIDTH, "original_height": HEIGHT}


def box(x, **more):
    return {"x": x, "y": 20, "width": 30, "height": 60, "rotation": 0, **more}


def result(id, value, type="rectanglelabels", **more):
    return {"id": id, "type": type, "from_name": "label", "to_name": "image", "value": value, **SIZE, **more}


def task(name, *annotations):
    return {"data": {"image": f"/data/upload/1/{name}.jpg"}, "annotations": [{"result": each} for each in annotations]}


def min_entry(name, annotator=1, **controls):
    return {"image": f"/{name}.jpg", "id": 1, **controls, "annotator": annotator, "annotation_id": annotator}


CAT, DOG = box(10, rectanglelabels=["cat"]), box(60, rectanglelabels=["dog"])


def test_label_studio_entries_for_one_image_are_never_added_up(dry):
    cat, dog = result("c", CAT), result("d", DOG)
    truth = task("d", [dog])
    truth["annotations"][0]["ground_truth"] = True
    entries = [task("a", [cat, dog], [dog, cat]), task("b"), task("c", [cat]), task("d", [cat])]
    entries += [entries[0], task("b", [cat]), task("c", [dog]), truth]
    found = dry({"p.json": entries}, "abcd")
    assert labels(found) == {"a": "1 cat, 1 dog", "b": "1 cat", "d": "1 dog"}
    assert found.rejects["c.jpg"].startswith("rows disagree")


def test_label_studio_json_min_has_an_entry_for_each_annotator(dry):
    entries = [min_entry(name, at, label=[each | SIZE]) for name, at, each in [("a", 1, CAT), ("b", 1, CAT)]]
    entries += [min_entry("a", 2, label=[DOG | SIZE]), min_entry("b", 2, label=[CAT | SIZE])]
    found = dry({"p.json": entries}, "ab")
    assert labels(found) == {"b": "1 cat"} and found.rejects["a.jpg"].startswith("rows disagree")


def test_label_studio_json_min_lists_a_region_under_each_control(dry):
    controls = {"bbox": [box(10) | SIZE, box(60) | SIZE], "label": [box(60, labels=["Text"]) | SIZE], "words": "hello"}
    record = dry({"p.json": [min_entry("a", **controls)]}).record("a.jpg")
    assert (record.names, record.boxes) == (["object", "Text"], [[10, 10, 40, 40], [60, 10, 90, 40]])


def test_label_studio_takes_a_regions_only_choice_for_its_class(dry):
    results = [result("r", box(10), "rectangle"), result("r", box(10, choices=["owl"]), "choices")]
    assert labels(dry({"p.json": [task("a", results)]})) == {"a": "1 owl"}


@pytest.mark.parametrize(
    ("data", "first", "second"),
    [
        ({"left": "a.jpg", "right": "b.jpg"}, {"to_name": "left"}, {"to_name": "right"}),
        ({"image1": "a.jpg", "image2": "b.jpg"}, {"to_name": "img-1"}, {"to_name": "img-2"}),
        ({"image": "a.jpg", "image_after": "b.jpg"}, {"to_name": "img"}, {"to_name": "afterView"}),
        ({"pages": ["a.jpg", "b.jpg"]}, {"item_index": 0}, {"item_index": 1}),
    ],
)
def test_label_studio_tasks_of_two_images(dry, data, first, second):
    entry = {"data": data, "annotations": [{"result": [result("d", DOG, **second), result("c", CAT, **first)]}]}
    assert labels(dry({"p.json": [entry]}, "ab")) == {"a": "1 cat", "b": "1 dog"}


def test_label_studio_json_min_of_two_images(dry):
    controls = {"boxes_right": [DOG | SIZE], "boxes_left": [CAT | SIZE]}
    entry = {"left": "a.jpg", "right": "b.jpg", "id": 1, **controls, "annotator": 1, "annotation_id": 1}
    assert labels(dry({"p.json": [entry]}, "ab")) == {"a": "1 cat", "b": "1 dog"}


def test_label_studio_asks_which_image_a_tag_shows(dry):
    entry = {"data": {"after": "a.jpg", "before": "b.jpg"}, "annotations": [{"result": [result("c", CAT)]}]}
    with pytest.raises(UsageError, match="--path-column after"):
        dry({"p.json": [entry]}, "ab")
    assert labels(dry({}, "ab", path_column="after")) == {"a": "1 cat"}


def choice(*names, question="kind"):
    return {"type": "choices", "from_name": question, "to_name": "image", "value": {"choices": list(names)}}


def cvat(*images):
    texts = (
        f'<image id="{at}" name="{"abc"[at]}.jpg" width="{WIDTH}" height="{HEIGHT}">{inner}</image>'
        for at, inner in enumerate(images)
    )
    return f"<annotations><version>1.1</version>{''.join(texts)}</annotations>"


def via(*entries):
    return {
        f"{name}.jpg1": {"filename": f"{name}.jpg", "file_attributes": {}, "regions": []} | entry
        for name, entry in zip("abcdefgh", entries, strict=False)
    }


def whole_image_classes(format, *chosen):
    if format == "JSON":
        return {"p.json": [task(name, [choice(*own)]) for name, own in zip("ab", chosen, strict=True)]}
    if format == "JSON-MIN":
        answers = [own[0] if len(own) == 1 else {"choices": own} for own in chosen]
        return {"p.json": [min_entry(name, kind=each) for name, each in zip("ab", answers, strict=True)]}
    if format == "VIA":
        return {"p.json": via(*({"file_attributes": {"kind": dict.fromkeys(own, True)}} for own in chosen))}
    return {"annotations.xml": cvat(*("".join(f'<tag label="{name}"/>' for name in own) for own in chosen))}


@pytest.mark.parametrize("format", ["JSON", "JSON-MIN", "CVAT", "VIA"])
def test_classes_of_whole_images(dry, format):
    assert labels(dry(whole_image_classes(format, ["sea lion"], ["dog"]), "ab")) == {"a": "sea lion", "b": "dog"}
    several = dry(whole_image_classes(format, ["sea lion"], ["dog", "owl"]), "ab")
    assert labels(several) == {"a": "[sea lion]", "b": "[dog, owl]"}


def test_label_studio_asks_which_question_gives_the_class(dry):
    files = {"p.json": [task("a", [choice("cat"), choice("dark", question="light")])]}
    with pytest.raises(UsageError, match="--label-column kind"):
        dry(files)
    assert labels(dry(files, label_column="light")) == {"a": "dark"}


def test_choices_beside_regions_are_counted_or_chosen(dry):
    files = {"p.json": [task("a", [result("c", CAT), choice("indoors")])]}
    record = dry(files).record("a.jpg")
    assert (record.names, [reason for _, reason in record.dropped]) == (["cat"], ["a shape that is not taken"])
    assert labels(dry(files, label_column="kind")) == {"a": "indoors"}


def keypoint(name, x, y, **more):
    return result(f"{name}{x}", {"x": x, "y": 2 * y, "width": 0.3, "keypointlabels": [name]}, "keypointlabels", **more)


def test_label_studio_keypoints_go_with_their_parent_their_relation_or_the_box_around_them(dry):
    results = [result("c", CAT), result("d", DOG), keypoint("nose", 70, 20, parentID="c"), keypoint("nose", 80, 30)]
    results += [keypoint("tail", 5, 5), {"type": "relation", "from_id": "tail5", "to_id": "d"}, keypoint("ear", 50, 2)]
    record = dry({"p.json": [task("a", results)]}, targets="keypoints").record("a.jpg")
    assert record.values["keypoint/num"] == [1, 2] and len(record.dropped) == 1
    assert named_points(record) == [("nose", 70, 20), ("nose", 80, 30), ("tail", 5, 5)]


def test_a_point_that_fits_no_object_is_dropped_for_that_reason(dry):
    files = {"p.json": [task("a", [result("c", CAT), keypoint("nose", 90, 2)])]}
    assert dry(files, targets="keypoints").record("a.jpg").dropped == [
        ("region 2 of its task in p.json", "unreadable annotation")
    ]


def cvat_points(label, points, more=""):
    return f'<points label="{label}" points="{points}" {more}/>'


def via_region(shape, **attributes):
    return {"shape_attributes": shape, "region_attributes": attributes}


POINTS = [("left_eye", 20, 10), ("right_eye", 40, 30)]


@pytest.mark.parametrize(
    "files",
    [
        {"p.json": [task("a", [keypoint(*each) for each in POINTS])]},
        {"annotations.xml": cvat("".join(cvat_points(name, f"{x},{y}") for name, x, y in POINTS))},
        {"p.json": via({"regions": [via_region({"name": "point", "cx": x, "cy": y}, part=n) for n, x, y in POINTS]})},
    ],
)
def test_points_alone_make_one_object_and_are_written_by_default(dry, files):
    found = dry(files, augment="flip=1")
    record = found.record("a.jpg")
    assert (record.names, record.boxes, named_points(record)) == (["object"], [[20, 10, 40, 30]], POINTS)
    assert named_points(found.record("a.jpg", copy=1)) == [("left_eye", 60, 30), ("right_eye", 80, 10)]


def test_points_of_several_objects_without_boxes_are_not_mixed(dry):
    second = [keypoint(*each) for each in [*POINTS, ("left_eye", 70, 10)]]
    found = dry({"p.json": [task("a", [keypoint(*each) for each in POINTS]), task("b", second)]}, "ab")
    record = found.record("b.jpg")
    assert not record.names and [reason for _, reason in record.dropped] == ["unreadable annotation"] * 3


def test_cvats_loose_points(dry):
    shapes = '<box label="cat" xtl="10" ytl="10" xbr="40" ybr="40" group_id="2"/>'
    shapes += cvat_points("tail", "50,20", 'group_id="2" occluded="1"') + cvat_points("eye", "20,20;30,20")
    shapes += cvat_points("fish", "60,10;90,30;70,40")
    record = dry({"annotations.xml": cvat(shapes)}, targets="keypoints").record("a.jpg")
    assert (record.names, record.boxes[1], record.values["keypoint/visibility"][2]) == (
        ["cat", "fish"],
        [60, 10, 90, 40],
        1,
    )
    assert named_points(record) == [
        *[("eye_1", 20, 20), ("eye_2", 30, 20), ("tail", 50, 20)],
        *[("1", 60, 10), ("2", 90, 30), ("3", 70, 40)],
    ]


RECT = {"name": "rect", "x": 10, "y": 10, "width": 30, "height": 30}
CAR = {"regions": [via_region(RECT, name="car")]}


def test_via_images_without_regions_may_be_unfinished(dry):
    files = {"p.json": via(CAR, {}, {})}
    with pytest.raises(UsageError, match=r"no region for 2 of its 3 images.*--unannotated skip.*--unannotated keep"):
        dry(files, "abc")
    assert labels(dry(files, "abc", unannotated="skip")) == {"a": "1 car"}
    assert labels(dry(files, "abc", unannotated="keep")) == {"a": "1 car", "b": "no objects", "c": "no objects"}
    found = dry({"p.json": via(CAR, CAR, CAR, {})}, "abcd")
    assert labels(found)["d"] == "no objects" and "1 image has no region in p.json" in found.warnings


def test_a_via_file_without_any_region_is_a_split_without_labels(dry):
    default = {"file_attributes": {"public_domain": "no"}}
    found = dry({"train/via.json": via(CAR), "test/via.json": via(default, default)}, ["train/a", "test/a", "test/b"])
    assert labels(found) == {"train/a": "1 car", "test/a": "no label", "test/b": "no label"}


def test_vias_own_attributes_are_no_classes_until_they_are_set(dry):
    def files(*types):
        quality = {"good": True, "frontal": True}
        regions = [via_region(RECT, name="ab"[at], type=each, image_quality=quality) for at, each in enumerate(types)]
        return {"p.json": via({"regions": regions})}

    assert labels(dry(files("unknown", "unknown"))) == {"a": "1 a, 1 b"}
    with pytest.raises(UsageError, match=r"'name' \(a, b\), 'type' \(bird\), 'image_quality'.*--label-column name"):
        dry(files("bird", "bird"))


@pytest.mark.parametrize(("start", "delimiter"), [("", ","), ("#", ","), ("\ufeff", ";")])
@pytest.mark.parametrize("name", ["via_export_csv.csv", "annotations.csv", "labels.csv"])
def test_via_csv(dry, start, delimiter, name):
    polygon = {"name": "polygon", "all_points_x": [50, 90, 70], "all_points_y": [5, 5, 45]}
    text = io.StringIO()
    rows = csv.writer(text, delimiter=delimiter)
    rows.writerow(
        [
            "filename",
            "file_size",
            "file_attributes",
            "region_count",
            "region_id",
            "region_shape_attributes",
            "region_attributes",
        ]
    )
    for image, shape, label in [("a", RECT, {"name": "car"}), ("b", {}, {}), ("a", polygon, {"name": "sign, red"})]:
        rows.writerow([f"{image}.jpg", 9, "{}", 2, 0, json.dumps(shape), json.dumps(label)])
    found = dry({name: start + text.getvalue()}, "ab", unannotated="skip")
    record = found.record("a.jpg")
    assert (record.names, record.boxes) == (["car", "sign, red"], [[10, 10, 40, 40], [50, 5, 90, 45]])
    assert list(found.labels) == ["a.jpg"]


def coco(**annotation):
    return {
        "images": [{"id": 1, "file_name": "a.jpg", "width": WIDTH, "height": HEIGHT}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 1, **annotation}],
        "categories": [{"id": 1, "name": "ship"}],
    }


TURN = math.atan2(3, 4)
TURNED = [[37, 9], [69, 33], [63, 41], [31, 17]]  # 40 by 10 about (50, 25), with its right end turned down


@pytest.mark.parametrize(
    ("annotation", "options"),
    [
        ({"bbox": [0, 0, 9, 9, 9], "segmentation": [np.ravel(TURNED).tolist()]}, {}),
        ({"bbox": [50, 25, 40, 10, -math.degrees(TURN)], "bbox_mode": 4}, {}),
        ({"bbox": [50, 25, 40, 10, TURN]}, {"box_angle": "radians-clockwise"}),
        ({"bbox": [30, 20, 40, 10, -math.degrees(TURN)]}, {"box_angle": "degrees-anticlockwise", "box_format": "xywh"}),
        ({"bbox": [31, 9, 38, 32], "segmentation": [np.ravel(TURNED).tolist()]}, {"targets": "oriented-boxes"}),
        ({"segmentation": [[*np.ravel(TURNED).tolist(), 50, 25]]}, {"targets": "oriented-boxes"}),
    ],
)
def test_cocos_oriented_boxes(dry, annotation, options):
    found = dry({"x.json": coco(**annotation)}, **options)
    record = found.record("a.jpg")
    assert (pairs(record, "corners"), record.boxes) == (TURNED, [[31, 9, 69, 41]])
    assert found.inferred["Objects"] == "oriented boxes"


def test_an_angle_that_nothing_explains_is_asked_for_and_the_flag_is_never_ignored(dry):
    with pytest.raises(UsageError, match="--box-angle radians-clockwise"):
        dry({"x.json": coco(bbox=[50, 25, 40, 10, TURN])})
    with pytest.raises(UsageError, match="--box-angle is for"):
        dry({"x.json": coco(bbox=[50, 25, 40, 10])}, box_angle="radians-clockwise")


def yolo(*lines):
    return "\n".join("0 " + " ".join(map(str, (np.reshape(each, (-1, 2)) / (WIDTH, HEIGHT)).ravel())) for each in lines)


def test_a_yolo_quadrilateral_keeps_its_corners(dry):
    drawn = [[10, 20], [30, 5], [60, 40], [45, 47]]
    assert pairs(dry({"a.txt": yolo(drawn, [*drawn, drawn[0]])}).record("a.jpg"), "corners") == drawn * 2


def test_dota_without_difficulty(dry):
    record = dry({"a.txt": " ".join(map(str, np.ravel(TURNED))) + " ship\r\n"}).record("a.jpg")
    assert (record.names, pairs(record, "corners")) == (["ship"], TURNED)


@pytest.mark.parametrize("key", ["val", "valid", "validation"])
def test_data_yaml_names_the_validation_split(dry, key):
    files = {f"labels/{name}.txt": "0 0.5 0.5 0.2 0.2" for name in ("one/a", "two/b")}
    files["data.yaml"] = f"train: images/one\n{key}: images/two\nnames: [cat]"
    found = dry(files, ["images/one/a", "images/two/b"])
    assert [split for _, (split, _) in sorted(found.labels.items())] == ["train", key]


@pytest.mark.parametrize("points", [[[60, 15], [80, 35]], [[60, 15], [0, 0], [75, 20]], [[70, 25]]])
def test_yolo_poses_of_two_numbers_a_point_without_data_yaml(dry, points):
    files = {"a.txt": yolo([[70, 25], [30, 30], *points])}
    with pytest.raises(UsageError, match=r"--targets keypoints.*--targets instances"):
        dry(files)
    record = dry(files, targets="keypoints").record("a.jpg")
    assert record.boxes == [[55, 10, 85, 40]]
    assert named_points(record) == [(str(at), x, y) for at, (x, y) in enumerate(points) if x]
    assert len(dry(files, targets="instances").record("a.jpg").masks) == 1
    assert labels(dry({"data.yaml": "names: [cat]"})) == {"a": "1 cat"}  # which would give a kpt_shape for poses


def test_yolo_poses_whose_points_lie_close_together(dry):
    with pytest.raises(UsageError, match=r"--targets keypoints.*--targets instances"):
        dry({"a.txt": yolo([[50, 25], [60, 36], [46, 14], [54, 14], [50, 17]])})


@pytest.mark.parametrize("corners", [4, 6, 20])
def test_ordinary_yolo_polygons_are_not_taken_for_poses(dry, corners):
    rng, files = np.random.default_rng(corners), {}
    for name in "abcdefgh":
        angles = np.arange(corners) * 2 * np.pi / corners + rng.uniform(0, 7)
        outline = np.c_[np.cos(angles), np.sin(angles)] * rng.uniform(3, 15, 2) + rng.uniform((30, 18), (70, 32))
        files[f"{name}.txt"] = yolo(outline)
    assert set(labels(dry(files, "abcdefgh")).values()) == {"1 0"}


SPELLINGS = [
    *("left_{} right_{}", "{}_left {}_right", "Left{} Right{}", "left{} right{}", "L_{} R_{}", "L{} R{}", "l{} r{}"),
    *("{}.L {}.R", "LF_{} RF_{}", "{}_HL {}_HR", "left_{}_left right_{}_right", "{}_links {}_rechts"),
]


@given(
    st.permutations(["Eye", "Hip", "Paw", "Ear", "Heel"]),
    st.lists(st.sampled_from(SPELLINGS), min_size=1, max_size=5),
    st.randoms(),
)
def test_every_left_point_is_swapped_with_its_right_one(parts, spellings, random):
    twins = [spelling.replace("{}", part).split() for part, spelling in zip(parts, spellings, strict=False)]
    other = dict(twins) | {right: left for left, right in twins} | {name: name for name in ("tail", "root", "spine1")}
    names = random.sample(sorted(other), len(other))
    assert [names[at] for at in skeleton_of(names).mirrored] == [other[name] for name in names]


def with_keypoints(names):
    document = coco(bbox=[0, 0, 90, 40], keypoints=[9, 9, 2] * len(names))
    document["categories"][0]["keypoints"] = names
    return {"x.json": document}


def test_the_summary_shows_the_pairs_of_a_flip(dry):
    found = dry(with_keypoints(["nose", "L_Eye", "R_Eye", "LHip", "RHip"]), targets="keypoints", augment="flip")
    assert found.inferred["Flips"] == "swap L_Eye with R_Eye, LHip with RHip; not swapped: nose"


@pytest.mark.parametrize("lone", ["left_paw", "LHip", "paw_FR"])
def test_a_flip_stops_at_a_point_without_its_other_side(dry, lone):
    with pytest.raises(UsageError, match=f"the other side of '{lone}'"):
        dry(with_keypoints(["left_eye", "right_eye", lone]), targets="keypoints", augment="flip")


def test_a_flip_idx_that_contradicts_the_names_stops_a_flip(dry):
    description = "names: [cat]\nkpt_shape: [2, 2]\nflip_idx: [0, 1]\nkpt_names: [left_eye, right_eye]"
    files = {"a.txt": yolo([[50, 25], [40, 40], [40, 20], [60, 20]]), "data.yaml": description}
    with pytest.raises(UsageError, match="flip_idx leaves"):
        dry(files, targets="keypoints", augment="flip")


def dicom(pixels):
    import pydicom

    dataset, file = pydicom.Dataset(), io.BytesIO()
    dataset.file_meta = pydicom.dataset.FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID, dataset.SOPClassUID = ExplicitVRLittleEndian, SecondaryCaptureImageStorage
    dataset.set_pixel_data(pixels, "MONOCHROME2", 8)
    dataset.save_as(file, enforce_file_format=True)
    return file.getvalue()


@pytest.mark.parametrize("runs", ["1520 10" + " 40 10" * 7, " ".join(f"{1521 + 50 * at} 10" for at in range(8))])
def test_runs_on_a_dicom_file_whose_starts_are_distances_or_numbers(dry, runs):
    scan = dicom(np.asarray(Image.open(io.BytesIO(photo_bytes(0, 70, 50))).convert("L")))
    files = {"x/1.2.7.dcm": scan, "train-rle.csv": f"ImageId, EncodedPixels\n1.2.7, {runs}\n"}
    (mask,) = dry(files, "").record("x/1.2.7.dcm").masks
    assert mask[20:30, 30:38].sum() == mask.sum() == 80


def test_pixels_that_one_class_hides_of_another_are_counted(tmp_path):
    rows = "ImageId,ClassId,EncodedPixels\na.jpg,fish,1 30\na.jpg,fish,11 30\na.jpg,sugar,34 30\nb.jpg,fish,1 9\n"
    source = make_files(tmp_path / "in", {"a.jpg": photo_bytes(0), "b.jpg": photo_bytes(1), "train.csv": rows})
    for at, (targets, is_said) in enumerate(
        [((), True), ("boxes,segmentation", True), ("instances,segmentation", False)]
    ):
        options = {"targets": targets} if targets else {}
        warnings = eager.build(source, tmp_path / str(at), run_order="rows", **options).warnings
        assert any("overlap by 7 pixels in 1 record, such as a.jpg" in each for each in warnings) == is_said


CAPTIONS = ['"Open" sign on a door', '"No parking"', '"Yes" or "No"', 'A 12" record', "a dog, asleep", '"Stop, look"']


def cells_of(text):
    return [cells for _, cells in split_rows(enumerate(text.splitlines(True), 1), "\t", lambda line: False)]


@pytest.mark.parametrize("quoting", [None, csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@given(captions=st.permutations(CAPTIONS))
def test_a_tsv_gives_its_captions_as_they_were_typed(quoting, captions):
    rows, text = [[f"{at}.jpg", each] for at, each in enumerate(captions)], io.StringIO()
    if quoting is None:
        text.writelines("\t".join(row) + "\n" for row in rows)
    else:
        csv.writer(text, delimiter="\t", quoting=quoting).writerows(rows)
    assert cells_of(text.getvalue()) == rows


def test_the_quotes_that_excel_puts_around_a_comma_are_no_text():
    assert cells_of('a.jpg\ta dog on grass\nb.jpg\t"a cat, asleep"\n')[1] == ["b.jpg", "a cat, asleep"]


@pytest.mark.parametrize("level", [0, 255])
def test_a_box_of_any_class_shows_on_black_and_on_white(level):
    for id in range(1, 60):
        values = {keys.CLASS_ID: [id]} | {key: [edge] for key, edge in zip(keys.BOX, (0.2, 0.2, 0.8, 0.8), strict=True)}
        drawn = Image.fromarray(draw_annotations(values, np.full((200, 200, 3), level, np.uint8))).convert("L")
        assert np.abs(np.asarray(drawn, int)[100] - level).max() > 145

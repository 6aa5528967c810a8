"""Each format as its tools export it, and the traps in real exports. Every picture is 40x20."""

import json

import numpy as np
import pytest
from PIL import Image

from shardwright.core.errors import ShardwrightError, UsageError
from shardwright.core.rejects import Reject
from tests.dry import Dry
from tests.helpers import make_files, photo_bytes, saved
from tests.test_fuzz import mutations

PHOTO = photo_bytes(0, 40, 20)
BOX = [4, 2, 24, 12]


def coco(name="a.jpg", annotations=({},), categories=((1, "cat"),), **image):
    return json.dumps(
        {
            "images": [{"id": 7, "file_name": name, "width": 40, "height": 20} | image],
            "annotations": [
                {"id": at, "image_id": 7, "category_id": 1, "bbox": [4, 2, 20, 10]} | each
                for at, each in enumerate(annotations)
            ],
            "categories": [{"id": id, "name": name} for id, name in categories],
        }
    )


def voc(more="", size=(40, 20)):
    box = "<bndbox><xmin>4</xmin><ymin>2.0</ymin><xmax>24</xmax><ymax>12</ymax></bndbox>"
    head = "<filename>stale.jpg</filename><size><width>{}</width><height>{}</height></size>".format(*size)
    return (
        f"<annotation>{head}<object><name>cat</name><part><name>ear</name>{box}</part>{box}</object>{more}</annotation>"
    )


def cvat(shapes, subset=""):
    image = f'<image id="0" name="a.jpg" subset="{subset}" width="40" height="20">{shapes}</image>'
    return f"<annotations><version>1.1</version>{image}</annotations>"


def labelme(*shapes):
    return json.dumps({"shapes": [{"label": "cat"} | shape for shape in shapes], "imageWidth": 40, "imageHeight": 20})


def png(values, mode=None):
    image = Image.fromarray(np.repeat(np.array([values] * 20, np.uint8), 40 // len(values), axis=1))
    if mode == "P":
        image.putpalette(bytes(range(255, -1, -1)) * 3)
    return saved(image, mode if mode == "JPEG" else "PNG")


YOLO, NAMES = "0 0.35 0.35 0.5 0.5\n", "names: [cat]\n"
LAYOUTS = {
    "COCO": (
        "train2017/a.jpg",
        "train",
        {"annotations/instances_train2017.json": coco(), "annotations/instances_val2017.json": coco("b.jpg")},
    ),
    "Roboflow COCO": ("valid/a.jpg", "valid", {"valid/_annotations.coco.json": coco()}),
    "COCO with strings": (
        "a.jpg",
        "train",
        {"x.json": coco(annotations=[{"bbox": ["4", "2", "20", "10"], "image_id": "7"}])},
    ),
    "COCO with a stale path": (
        "images/a.jpg",
        "train",
        {"result.json": b"\xef\xbb\xbf" + coco("C:\\old\\1\\a.jpg").encode()},
    ),
    "COCO with a polygon alone": (
        "a.jpg",
        "train",
        {"x.json": coco(annotations=[{"bbox": [], "segmentation": [[4, 2, 24, 2, 9, 12]]}])},
    ),
    "COCO panoptic": (
        "a.jpg",
        "train",
        {"panoptic.json": coco(annotations=[{"segments_info": [{"id": 3, "category_id": 1, "bbox": [4, 2, 20, 10]}]}])},
    ),
    "LabelMe's VOC": (
        "JPEGImages/a.jpg",
        "train",
        {"Annotations/a.xml": voc(), "AnnotationsVisualization/a.jpg": PHOTO},
    ),
    "VOC beside": ("a.jpg", "train", {"a.xml": voc(size=(0, 0))}),
    "VOC in UTF-16": (
        "test/a.JPG",
        "test",
        {"test/a.xml": ('<?xml version="1.0" encoding="UTF-16"?>' + voc()).encode("utf-16")},
    ),
    "VOC's layout": (
        "V/JPEGImages/a.jpg",
        "val",
        {
            "V/Annotations/a.xml": voc(),
            "V/ImageSets/Main/trainval.txt": "a",
            "V/ImageSets/Main/val.txt": "a\r\n",
            "V/ImageSets/Main/cat_train.txt": "a 1",
            "V/SegmentationClass/a.png": png([0]),
        },
    ),
    "YOLO": (
        "images/val/a.jpg",
        "val",
        {"labels/val/a.txt": YOLO, "data.yaml": "names:\n  0: cat\nval: /old/images/val"},
    ),
    "YOLO with its own folders": (
        "images/b/a.jpg",
        "val",
        {"labels/b/a.txt": YOLO, "data.yaml": NAMES + "val: ../images/b"},
    ),
    "YOLO polygon": (
        "train/images/a.jpg",
        "train",
        {"train/labels/a.txt": "0 0.1 0.1 0.6 0.1 0.3 0.6", "data.yaml": NAMES},
    ),
    "YOLO with commas": (
        "a.jpg",
        "train",
        {"a.txt": "\r\n0\t0,35 0,35 0,5 0,5 \r\n\r\n", "classes.txt": "cat\r\n", "README.txt": "Hello"},
    ),
    "Darknet": ("obj/a.jpg", "valid", {"obj/a.txt": YOLO, "obj.names": "cat", "valid.txt": "data/obj/a.jpg"}),
    "DOTA": ("images/a.jpg", "train", {"labelTxt/a.txt": "gsd:0.1\n4 2 24 2 24 12 4 12 cat 0"}),
    "table": (
        "a.jpg",
        "test",
        {"test_labels.csv": "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,40,20,cat,4,2,24,12\n"},
    ),
    "table with a title": ("a.jpg", "train", {"b.csv": "Boxes\n\nImage;Label;X1;Y1;X2;Y2\na.jpg;cat;4,0;2;24;12\n"}),
    "headerless table": ("x/a.jpg", "train", {"b.csv": "x/a.jpg,4,2,24,12,cat\n"}),
    "Open Images": (
        "a.jpg",
        "train",
        {"b.csv": "ImageID,Source,LabelName,XMin,XMax,YMin,YMax\na,x,cat,0.1,0.6,0.1,0.6\n"},
    ),
    "table from an old Mac": ("a.jpg", "train", {"b.csv": "image,x1,y1,x2,y2,class\ra.jpg,4,2,24,12,cat"}),
    "table of sizes": ("a.jpg", "train", {"b.csv": "image_id,x,y,w,h,class\na,4,2,20,10,cat\n"}),
    "CVAT": (
        "images/Test/a.jpg",
        "test",
        {"annotations.xml": cvat('<box label="cat" xtl="24" ytl="12" xbr="4" ybr="2"/>', "Test")},
    ),
    "CVAT turned": (
        "a.jpg",
        "train",
        {"annotations.xml": cvat('<box label="cat" xtl="9" ytl="-3" xbr="19" ybr="17" rotation="90"/>')},
    ),
    "CVAT mask": (
        "a.jpg",
        "train",
        {"annotations.xml": cvat('<mask label="cat" rle="0, 20, 160, 20" left="4" top="2" width="20" height="10"/>')},
    ),
    "LabelMe": ("a.jpg", "train", {"a.json": labelme({"shape_type": "rectangle", "points": [[24, 2], [4, 12]]})}),
    "LabelMe pieces": (
        "a.jpg",
        "train",
        {
            "a.json": labelme(
                *({"points": p, "group_id": 1} for p in ([[4, 2], [9, 2], [4, 9]], [[20, 2], [24, 2], [24, 12]]))
            )
        },
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_format_gives_the_same_object(tmp_path, name):
    image, split, files = LAYOUTS[name]
    dry = Dry(make_files(tmp_path, {image: PHOTO} | files))
    assert (dry.labels, dry.rejects, dry.classes) == ({image: (split, "1 cat")}, {}, {"cat": 1})
    record = dry.record(image)
    assert (record.boxes, record.values["image/encoded"], record.values["class/label"]) == ([BOX], [PHOTO], [1])


@pytest.fixture
def dry(tmp_path):
    return lambda files, **options: Dry(make_files(tmp_path / "in", {"a.jpg": PHOTO} | files), **options)


@pytest.mark.parametrize("given", ["notes", "notes/*.xml", "notes/deep/a.xml"])
def test_annotations_outside_the_input(dry, tmp_path, given):
    make_files(tmp_path, {"notes/deep/a.xml" if "deep" in given else "notes/a.xml": voc()})
    assert dry({}, annotations=tmp_path / given).record("a.jpg").boxes == [BOX]


def test_every_annotation_is_written_clipped_or_dropped_with_its_reason(dry):
    faults = [{"bbox": [30, 10, 15, 15]}, {"bbox": [1, 1, 0, 5]}, {"bbox": [50, 1, 5, 5]}, {"bbox": [39, 0, 9, 9]}]
    faults += [{"bbox": ["a", 1, 1, 1]}, {"bbox": ["nan", 1, 1, 1]}, {"category_id": 9}, {"category_id": 2}]
    record = dry({"x.json": coco(annotations=faults, categories=[(1, "cat"), (2, "dog")])}, classes="cat").record(
        "a.jpg"
    )
    assert record.boxes == [[30, 10, 40, 20]]
    reasons = ["no area", *["outside the picture"] * 2, *["unreadable annotation"] * 3, "label outside --classes"]
    assert record.dropped == [(f"annotation {at} of x.json", reason) for at, reason in enumerate(reasons, 1)]


def test_a_stated_size_that_disagrees_is_never_used(dry):
    with pytest.raises(Reject, match="size disagrees: its annotations say 80x40, and the image is 40x20"):
        dry({"a.xml": voc(size=(80, 40))}).record("a.jpg")


@pytest.mark.parametrize(
    ("categories", "used", "expected"),
    [
        ([(1, "a"), (5, "b")], 1, {"a": 1, "b": 5}),
        ([(0, "all"), (1, "a")], 1, {"a": 1}),
        ([(0, "a"), (1, "a")], 1, {"a": 1}),
        ([(0, "a"), (1, "b")], 0, {"a": 1, "b": 2}),
    ],
)
def test_cocos_ids(dry, categories, used, expected):
    assert dry({"x.json": coco(annotations=[{"category_id": used}], categories=categories)}).classes == expected


def test_files_are_joined_by_the_names_of_their_classes(tmp_path):
    files = {"train/_annotations.coco.json": coco(categories=[(1, "cat"), (2, "dog")])}
    files |= {"test/_annotations.coco.json": coco(categories=[(1, "dog"), (2, "owl")])}
    dry = Dry(make_files(tmp_path, files | {"train/a.jpg": PHOTO, "test/a.jpg": PHOTO}))
    assert dry.classes == {"cat": 1, "dog": 2, "owl": 3} and dry.record("test/a.jpg").values["class/label"] == [2]


def test_yolos_names_stay_text_and_a_missing_file_is_no_objects(dry):
    found = dry(
        {"a.txt": "1 0.5 0.5 1 1", "b.jpg": PHOTO, "c.txt": YOLO, "data.yaml": "names: [no, on, 007]"},
        unannotated="keep",
    )
    assert (found.classes, list(found.rejects)) == ({"no": 1, "on": 2, "007": 3}, ["c.txt"])
    assert found.record("b.jpg").values["bbox/xmin"] == []


def test_a_pose_is_no_polygon(dry):
    files = {"a.txt": "0 0.5 0.5 1 1 0.25 0.5 0 0", "data.yaml": NAMES + "kpt_shape: [2, 2]\nflip_idx: [1, 0]"}
    values = dry(files, targets="keypoints", augment="flip=1").record("a.jpg", copy=1).values
    assert (values["keypoint/x"], values["keypoint/visibility"]) == ([0, 0.75], [0, 2])


def test_lines_are_dropped_and_a_circle_is_a_centre_and_a_point(dry):
    shapes = (
        {"shape_type": "circle", "points": [[10, 10], [13, 14]]},
        {"shape_type": "line", "points": [[0, 0], [9, 9]]},
    )
    record = dry({"a.json": labelme(*shapes)}, targets="instances").record("a.jpg")
    assert (record.boxes, record.dropped) == ([[5, 5, 15, 15]], [("shape 2 of a.json", "a shape that is not taken")])
    assert record.masks[0].sum() == pytest.approx(25 * np.pi, abs=3)


@pytest.mark.parametrize(
    "outline", [[[4, 2, 14, 2, 14, 12, 4, 12]], {"size": [20, 40], "counts": [82, *[10] * 19, 528]}]
)
def test_a_square_of_ten_has_a_hundred_pixels(dry, outline):
    (mask,) = dry({"x.json": coco(annotations=[{"segmentation": outline}])}, targets="instances").record("a.jpg").masks
    assert mask[2:12, 4:14].sum() == mask.sum() == 100


COLOURS = [(0, 0, 0), (128, 128, 128), (0, 0, 200), (9, 9, 0)]


@pytest.mark.parametrize(
    ("files", "options", "ids", "classes"),
    [
        ({"masks/a.png": png([0, 3, 255, 3], "P")}, {}, [0, 3, 255, 3], {"0": 0, "3": 3}),
        ({"a_mask.png": png([0, 255])}, {}, [0, 1], {"0": 0, "1": 1}),
        (
            {"a_mask.png": png([0, 255]), "b.jpg": PHOTO, "b_mask.png": png([0, 2])},
            {"class_map": "255="},
            [0, 255],
            {"0": 0, "2": 2},
        ),
        ({"masks/a.jpg": png([0, 255], "JPEG")}, {"classes": "sky,roof"}, [0, 1], {"sky": 0, "roof": 1}),
        (
            {"a_mask.png": png([0, 2]), "_classes.csv": "Pixel Value, Class\n0, a\n1, b\n2, c"},
            {},
            [0, 2],
            {"a": 0, "b": 1, "c": 2},
        ),
        ({"a_mask.png": png([0, 2]), "_classes.csv": "0,a\n1,b\n2,c"}, {"classes": "c,b"}, [255, 0], {"c": 0, "b": 1}),
        (
            {"masks/a.png": png(COLOURS), "class_dict.csv": "name,r,g,b\nsea,0,0,200\nsky,128,128,128\nVoid,0,0,0"},
            {},
            [255, 1, 0, 255],
            {"sea": 0, "sky": 1},
        ),
        ({"masks/a.png": png(COLOURS[::2])}, {}, [0, 1], {"#000000": 0, "#0000c8": 1}),
    ],
)
def test_masks(dry, files, options, ids, classes):
    found = dry(files, **options)
    (mask,) = found.record("a.jpg").masks
    assert (mask.tolist(), found.classes) == ([np.repeat(ids, 40 // len(ids)).tolist()] * 20, classes)


def test_vocs_boxes_and_masks_in_one_record(tmp_path):
    files = {"JPEGImages/a.jpg": PHOTO, "Annotations/a.xml": voc(), "SegmentationClass/a.png": png([0, 8], "P")}
    files |= {"JPEGImages/b.jpg": PHOTO, "Annotations/b.xml": voc()}
    found = Dry(make_files(tmp_path, files), targets="boxes,segmentation")
    one, other = (found.record(f"JPEGImages/{name}.jpg") for name in "ab")
    assert (one.boxes, np.unique(one.masks).tolist(), np.unique(other.masks).tolist()) == ([BOX], [0, 8], [255])


@pytest.mark.parametrize(
    ("image", "mask", "others"),
    [
        ("val/a.png", "valannot/a.png", []),
        (
            "leftImg8bit/val/ulm/u_1_leftImg8bit.png",
            "gtFine/val/ulm/u_1_gtFine_labelIds.png",
            ["gtFine/val/ulm/u_1_gtFine_color.png"],
        ),
        ("val/a.jpg", "val_masks/a_mask.gif", []),
    ],
)
def test_layouts_of_masks(tmp_path, image, mask, others):
    found = Dry(make_files(tmp_path, {image: PHOTO, mask: png([0, 2])} | dict.fromkeys(others, png([9]))))
    assert (found.labels, found.rejects) == ({image: ("val", "a mask of 0, 2")}, {})


def test_an_exports_folders_are_never_classes(tmp_path):
    with pytest.raises(UsageError, match=r"\(images, masks\) are no classes, and .*masks may hold their labels"):
        Dry(make_files(tmp_path, ["images/a.jpg", "masks/b.png"]))


def test_captions_beside_their_images(dry):
    found = dry({"a.txt": "A cat, asleep.\n\nIt is grey.\n"})
    assert found.record("a.jpg").values["image/caption"] == [b"A cat, asleep.", b"It is grey."]


def test_class_folders_beside_annotations_have_two_readings(tmp_path):
    make_files(
        tmp_path,
        {f"{kind}/a.{ending}": data for kind in ("pug", "fox") for ending, data in (("jpg", PHOTO), ("xml", voc()))},
    )
    with pytest.raises(UsageError, match=r"holds Pascal VOC XML.*--targets boxes.*--labels-from folder"):
        Dry(tmp_path)
    assert list(Dry(tmp_path, labels_from="folder").classes) == ["fox", "pug"]
    assert Dry(tmp_path, targets="boxes").classes == Dry(tmp_path, annotations=tmp_path).classes == {"cat": 1}


@pytest.mark.parametrize(
    ("files", "options", "said"),
    [
        (
            {"x.json": coco()[:-30]},
            {},
            r"x.json: it is not valid JSON after entry 1 of its annotations, before byte \d+",
        ),
        (
            {"x.json": coco(annotations=[{}, {}]).replace('"image_id"', '"im"', 1)},
            {},
            "x.json: entry 1 of its annotations lacks 'image_id'",
        ),
        ({"a.xml": voc()[:-5]}, {}, "a.xml: it is not valid XML .*line 1, column"),
        ({"a.xml": '<!DOCTYPE a [<!ENTITY x "y">]>' + voc("&x;")}, {}, "a.xml: it declares XML entities"),
        ({"a.json": '{"shapes": [' + "[" * 200_000}, {}, "a.json: it is nested too deeply"),
        ({"a.txt": YOLO, "data.yaml": "names: [a\nb: c"}, {}, "data.yaml: it is not valid YAML .*line 2"),
        (
            {"a.txt": YOLO, "data.yaml": "names: !!python/object/apply:os.getcwd []"},
            {},
            "data.yaml: it is not valid YAML",
        ),
        ({"b.csv": "image,x,y,w,h\na.jpg,0.5,0.5,0.1,0.1\n"}, {}, "b.csv: x and y may be a corner or the centre"),
        ({"x.json": coco()}, {"targets": "keypoints"}, "--targets keypoints: the annotations have none"),
        ({"a.json": labelme()}, {}, "The annotations hold no object"),
        ({}, {"targets": "boxes"}, "holds no annotations with boxes in a known format"),
    ],
)
def test_a_file_that_cannot_be_used_is_named_with_the_place(dry, files, options, said):
    with pytest.raises(UsageError, match=said):
        dry(files, **options)


@pytest.mark.parametrize(
    "name", ["COCO with strings", "VOC beside", "YOLO with commas", "table", "CVAT mask", "LabelMe pieces"]
)
@pytest.mark.slow_but_first
def test_a_mutated_file_is_read_or_refused_in_our_own_way(tmp_path, name):
    image, _, files = LAYOUTS[name]
    (file, content), outcomes = next(iter(files.items())), set()
    for data in mutations(content.encode(), 60):
        try:
            record = Dry(make_files(tmp_path, {image: PHOTO, **files, file: data}), targets="instances").record(image)
            assert all(0 <= left < right <= 40 and 0 <= top < bottom <= 20 for left, top, right, bottom in record.boxes)
            outcomes.add("read")
        except (ShardwrightError, Reject):
            outcomes.add("refused")
    assert "read" in outcomes

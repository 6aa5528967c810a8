"""Masks by wildcards, objects from mask files, panoptic PNGs and run lengths."""

import shlex

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image
from pycocotools import mask as coco

import shardwright
from shardwright.core.errors import UsageError
from shardwright.core.rejects import Reject
from shardwright.features.mask_files import runs_by_value, runs_of
from tests import eager, known
from tests.dry import Dry
from tests.helpers import make_files, manifest, photo_bytes, saved
from tests.known import BOXES, HEIGHT, WIDTH, expected, images, mask_of, picture, scenes, written

DATA = scenes()
CAT, DOG = mask_of(["cat"], {"cat": 255}), mask_of(["dog"], {"dog": 255})


def png(pixels):
    return saved(Image.fromarray(np.asarray(pixels)), "PNG")


@given(arrays(np.uint8, array_shapes(min_dims=2, max_dims=2, max_side=7), elements=st.integers(0, 3)))
def test_runs_give_the_pixels_back_and_the_box_of_pycocotools(mask):
    np.testing.assert_array_equal(runs_of(mask).pixels(), mask > 0)
    for value, runs in runs_by_value(mask).items():
        np.testing.assert_array_equal(runs.pixels(), mask == value)
        left, top, width, height = coco.toBbox(coco.encode(np.asfortranarray(mask == value).view(np.uint8)))
        assert runs.box() == (left, top, left + width, top + height)


LAYOUTS = [
    ("images/{n}_f0.png", "labels/{n}_f0_P.png"),
    ("{split}/images/{n}_{split}.jpg", "{split}/1st_manual/{n}_manual1.png"),
    ("TR-Image/{split}/n{n}.jpg", "TR-Mask/{split}/n{n}.png"),
    ("T1-2_{split}_Input/S_{n}.jpg", "T1_{split}_GroundTruth/S_{n}_segmentation.png"),
    ("left/{split}/town/town_{n}_left.jpg", "fine/{split}/town/town_{n}_fine_labelTrainIds.png"),
    ("{split}/{n}_sat.jpg", "{split}/{n}_mask.png"),
    ("scans [1]/{split}/img_{n}.jpg", "truth [1]/{split}/gt_{n}.png"),
]


@pytest.mark.parametrize(("image", "mask"), LAYOUTS)
def test_the_stop_gives_globs_that_pair_each_image_with_its_mask(tmp_path, out, image, mask):
    files, right = {}, set()
    for split, n, _ in DATA.values():
        own = {"split": split, "n": 100 + n}
        files |= {image.format(**own): picture(n), mask.format(**own): DOG if n % 2 else CAT}
        right.add((split if "split" in image else "train", picture(n), 432 if n % 2 else 320))
    with pytest.raises(UsageError) as stop:
        eager.build(make_files(tmp_path / "in", files), out)
    eager.command(*shlex.split(stop.value.ways_on[0].command)[1:])
    found = set()
    for split in manifest(out)["splits"]:
        for stored, read in zip(*(shardwright.read(out, split, decode=d) for d in (False, True)), strict=True):
            found.add((split, stored["image/encoded"], read["image/segmentation/class/encoded"].sum()))
    assert found == right


def test_wildcards_pair_any_format_and_account_for_what_is_left(tmp_path):
    files = {f"{n}_rgb.jpg": picture(n) for n in range(5)} | {
        f"x/box{n}.xml": known.voc_xml(["cat"]) for n in range(1, 6)
    }
    found = Dry(f"{make_files(tmp_path, files)}/*_rgb.jpg", annotations=f"{tmp_path}/x/box*.xml")
    assert [found.labels[f"{n}_rgb.jpg"][1] for n in range(5)] == ["no objects", *["1 cat"] * 4]
    assert list(found.rejects) == ["x/box5.xml"]


def test_globs_that_pair_nothing_stop(tmp_path):
    make_files(tmp_path, {"a_1.jpg": picture(0), "b_1.jpg": picture(1), "m/c_m.png": CAT})
    with pytest.raises(UsageError, match="whose wildcards match the same text"):
        Dry(f"{tmp_path}/*_1.jpg", annotations=f"{tmp_path}/m/*_m.png")


@pytest.mark.parametrize("layout", known.MASK_LAYOUTS)
def test_masks_give_the_known_objects(tmp_path, out, layout):
    eager.build(make_files(tmp_path / "in", layout(DATA)), out, targets="instances")
    assert written(out) == expected(DATA)
    for record in shardwright.read(out):
        for name, mask in zip(record["image/object/class/text"], record["image/object/mask"], strict=True):
            left, top, right, bottom = BOXES[name.decode()]
            assert mask[top:bottom, left:right].all() and mask.sum() == (right - left) * (bottom - top)


def painted(values, dtype=np.uint8):
    pixels = np.zeros((HEIGHT, WIDTH, *np.shape(values[0])), dtype)
    for (left, top, right, bottom), value in zip(BOXES.values(), values, strict=False):
        pixels[top:bottom, left:right] = value
    return png(pixels)


@pytest.mark.parametrize(
    ("mask", "objects"),
    [
        (painted([1, 2, 255]), 2),
        (painted([85, 170, 255]), 3),
        (painted([255]), 1),
        (painted([254, 255, 26001], np.uint16), 3),
        (painted([(0, 0, 9), (200, 0, 0), (224, 224, 192)]), 2),
    ],
)
def test_each_value_is_an_object_but_for_the_background_and_the_border(tmp_path, mask, objects):
    files = {"PNGImages/a.jpg": picture(0), "PedMasks/a_mask.png": mask}
    record = Dry(make_files(tmp_path, files), targets="instances").record("PNGImages/a.jpg")
    assert record.boxes == list(map(list, BOXES.values()))[:objects] and set(record.names) == {"object"}


def test_masks_whose_values_a_table_names_are_no_instances(tmp_path):
    files = {"images/a.jpg": picture(0), "masks/a.png": painted([1, 2]), "classes.txt": "sky\ncat\ndog"}
    with pytest.raises(UsageError, match="--targets segmentation"):
        Dry(make_files(tmp_path, files), targets="instances")


def test_vocs_object_masks_come_before_its_boxes(tmp_path):
    stem = "2007_000032"
    files = {f"JPEGImages/{stem}.jpg": picture(0), f"Annotations/{stem}.xml": known.voc_xml(["owl"])}
    files[f"SegmentationObject/{stem}.png"] = painted([1, 2])
    files[f"SegmentationClass/{stem}.png"] = painted([8, 12, 15])
    source = make_files(tmp_path / "VOC2012", files)
    found = Dry(source, targets="instances,segmentation")
    record = found.record(f"JPEGImages/{stem}.jpg")
    assert (record.names, record.values["class/label"]) == (["cat", "dog"], [8, 12])
    assert Dry(source).record(f"JPEGImages/{stem}.jpg").names == ["owl"]


@pytest.mark.parametrize(
    ("stem", "name"), [("2011_003271", "aeroplane"), ("000032", "aeroplane"), ("000001", "1"), ("leaf_7", "1")]
)
def test_only_vocs_own_masks_get_its_class_names(tmp_path, stem, name):
    files = {f"JPEGImages/{stem}.jpg": picture(0), f"SegmentationClass/{stem}.png": painted([1])}
    assert list(Dry(make_files(tmp_path / "VOC2012", files)).classes)[1] == name


@pytest.mark.parametrize(
    ("image", "mask", "globs"),
    [
        ("{}/images/{}.jpg", "{}/masks/9f{}0c1d2e3f4a5b.png", ()),
        ("images/{}.jpg", "masks/{}/{}.png", ()),
        ("{}.jpg", "{}_mask_{}.png", ("*.jpg", "*_mask_*.png")),
    ],
)
def test_a_file_for_each_object(tmp_path, image, mask, globs):
    files = {image.format(stem, stem): picture(0) for stem in "ab"}
    make_files(tmp_path, files | {mask.format(*at): own for at, own in (("a1", CAT), ("a2", DOG), ("b1", DOG))})
    source, annotations = [f"{tmp_path}/{each}" for each in globs] or (tmp_path, None)
    with pytest.raises(UsageError, match="several masks"):
        Dry(source, annotations=annotations)
    objects, joined = (Dry(source, annotations=annotations, targets=each) for each in ("instances", "segmentation"))
    assert [[mask.sum() for mask in objects.record(name).masks] for name in files] == [[320, 432], [432]]
    assert [joined.record(name).masks[0].sum() for name in files] == [320 + 432, 432]


@pytest.mark.parametrize("targets", ["instances", "segmentation"])
def test_words_that_tell_an_images_masks_apart_are_classes(tmp_path, targets):
    files = {f"images/{stem}.jpg": picture(0) for stem in ("s1", "s2")}
    files |= {"masks/s1/cat_1.png": CAT, "masks/s1/dog_1.png": DOG, "masks/s2/dog.png": DOG}
    found = Dry(make_files(tmp_path, files), targets=targets)
    assert found.classes == {"cat": 1, "dog": 2} and found.labels["images/s2.jpg"][1] == "1 dog"
    assert sum(mask.sum() for mask in found.record("images/s1.jpg").masks) == 320 + 432 * (1 + (targets != "instances"))


def test_a_mask_of_several_pages_is_rejected(tmp_path):
    page = Image.new("L", (WIDTH, HEIGHT))
    files = images(DATA, "images/{stem}.jpg") | {f"masks/{stem}.png": CAT for stem in list(DATA)[1:]}
    files["masks/scene000.tif"] = saved(page, "TIFF", save_all=True, append_images=[page])
    assert "several pages" in Dry(make_files(tmp_path, files)).rejects["images/scene000.jpg"]


def test_panoptic_pixels_without_a_segment_are_ignored(tmp_path):
    files = known.panoptic(DATA)
    del files["annotations/panoptic_train2017/scene001.png"]
    files["annotations/panoptic_train2017/scene002.png"] = files["annotations/panoptic_train2017/scene000.png"]
    found = Dry(make_files(tmp_path, files), targets="segmentation")
    values, counts = np.unique(found.record("train2017/scene000.jpg").masks[0], return_counts=True)
    assert (values.tolist(), counts[:2].tolist()) == ([1, 2, 255], [320, 432])
    assert "scene001.png is missing" in found.rejects["train2017/scene001.jpg"]
    with pytest.raises(Reject, match="segment 70000, which the JSON lacks"):
        found.record("train2017/scene002.jpg")


def test_panoptic_without_its_pngs_gives_only_boxes(tmp_path):
    make_files(tmp_path, {name: each for name, each in known.panoptic(DATA).items() if ".png" not in name})
    with pytest.raises(UsageError, match="--targets boxes"):
        Dry(tmp_path, targets="instances")
    assert Dry(tmp_path).labels["train2017/scene000.jpg"] == ("train", "1 cat, 1 dog")


@pytest.mark.parametrize("by_rows", [False, True])
def test_run_lengths_show_their_order_and_are_painted(tmp_path, by_rows):
    files = known.run_lengths(DATA, by_rows) | {"sample_submission.csv": "ImageId,EncodedPixels\nscene000.jpg,1 2"}
    (mask,) = Dry(make_files(tmp_path, files)).record("train/scene000.jpg").masks
    assert png(mask) == mask_of(["cat", "dog"], {"cat": 1, "dog": 2})


def test_square_images_leave_the_order_of_runs_open(tmp_path):
    rows = ["ImageId_ClassId,EncodedPixels", "a.jpg_3,2 3 34 3 66 3", "a.jpg_4,", "a.jpg_5,1020 9", "a.jpg_6,5 9 7 2"]
    make_files(tmp_path, {"a.jpg": photo_bytes(0, 32, 32), "train.csv": "\n".join(rows)})
    with pytest.raises(UsageError, match="--run-order columns"):
        Dry(tmp_path)
    for order, box in (("columns", [0, 1, 3, 4]), ("rows", [1, 0, 4, 3])):
        record = Dry(tmp_path, run_order=order, targets="instances").record("a.jpg")
        assert (record.names, record.boxes, len(record.dropped)) == (["3"], [box], 2)


def test_run_order_without_run_lengths_is_refused(tmp_path):
    with pytest.raises(UsageError, match="--run-order is for"):
        Dry(make_files(tmp_path, known.voc(DATA)), run_order="rows")


def test_a_first_row_of_runs_may_be_longer_than_what_is_sniffed(tmp_path):
    runs = " ".join(f"{start} 1" for start in range(1, 60_000, 2))
    files = {"a.jpg": photo_bytes(0, 300, 200), "train.csv": f"id,encoding\na,{runs}\n"}
    assert Dry(make_files(tmp_path, files), run_order="rows").record("a.jpg").masks[0].sum() == 30_000


@pytest.mark.parametrize("layout", known.MASK_LAYOUTS)
def test_tiles_cut_the_masks(tmp_path, out, layout):
    source = make_files(tmp_path / "in", layout(scenes(1)))
    eager.build(source, out, targets="instances", tile="32x24", empty_tiles=0)
    found = {(row["tile/x"], row["tile/y"]): row["image/object/mask"].sum() for row in shardwright.read(out)}
    assert found == {(0, 0): 320, (32, 24): 432}

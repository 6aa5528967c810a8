"""Several inputs make their union, and a dataset of ours is an input with all that it has."""

import io
import json
import zipfile
from collections import Counter

import numpy as np
import pytest
from PIL import Image

import shardwright
from shardwright.core.errors import UsageError
from tests import eager, known
from tests.eager import build
from tests.garden import model_garden_decoder
from tests.helpers import make_files, manifest, photo_bytes, raw_records, saved
from tests.known import BOXES, HEIGHT, WIDTH, expected, images, inside, mask_of, picture, scenes, written

DATA = scenes()
CLASSES = [("cat", "dog"), ("owl", "cat"), ("dog", "owl")]
BOXED = known.OBJECT_LAYOUTS + known.MASK_LAYOUTS
OUTLINED = [known.coco, known.labelme, known.label_studio, known.via, *known.MASK_LAYOUTS]


def exports(folder, layouts):
    """Each with other pictures and classes, under the same names."""
    paths, union = [], Counter()
    for at, layout in enumerate(layouts):
        data = {stem: (split, 10 * at + n, names) for stem, (split, n, names) in scenes(4, 0, CLASSES[at % 3]).items()}
        paths.append(make_files(folder / f"{layout.__name__}", layout(data)))
        union += expected(data, layout not in known.CLASS_LAYOUTS)
    return paths, union


def with_records(folder, layouts, targets):
    """One more input is a dataset of ours."""
    paths, union = exports(folder, layouts)
    more = scenes(4, 900)
    eager.build(make_files(folder.parent / "first", known.coco(more)), folder / "records", targets=targets)
    return [*paths, folder / "records"], union + expected(more)


def rows(out):
    return [row for split in manifest(out)["splits"] for row in shardwright.read(out, split)]


@pytest.mark.slow
@pytest.mark.parametrize(("layouts", "targets"), [(BOXED, "boxes"), (OUTLINED, "instances")])
def test_all_formats_merged_are_their_union(tmp_path, out, layouts, targets):
    paths, union = with_records(tmp_path / "in", layouts, targets)
    result = eager.build(paths, out, targets=targets)
    assert written(out) == union and not result.rejected
    for key in ("image/filename", "image/source_id"):
        assert len({row[key] for row in rows(out)}) == union.total()
    assert all(result.inferred[f"In {path.name}"].startswith("4 images (train 3, val 1); ") for path in paths)


@pytest.mark.slow
def test_a_folder_of_exports_is_their_union(tmp_path, out):
    _, union = exports(tmp_path / "in", known.OBJECT_LAYOUTS)
    result = eager.build(tmp_path / "in", out)
    assert written(out) == union
    assert sum(title.startswith("In ") for title in result.inferred) == len(known.OBJECT_LAYOUTS)


@pytest.mark.services
@pytest.mark.parametrize(("layouts", "targets"), [(BOXED, "boxes"), (OUTLINED, "instances")])
def test_model_garden_reads_the_merged_dataset(tmp_path, out, layouts, targets):
    paths, union = with_records(tmp_path / "in", layouts, targets)
    names = {id: name for name, id in build(paths, out, targets=targets).classes.items()}
    decoder, found = model_garden_decoder(include_mask=targets == "instances"), Counter()
    for split in ("train", "val"):
        for each in (decoder.decode(record) for shard in out.glob(f"{split}-*") for record in raw_records(shard)):
            boxes = (each["groundtruth_boxes"].numpy()[:, [1, 0, 3, 2]] * ((WIDTH, HEIGHT) * 2)).round(2).tolist()
            classes = [names[id] for id in each["groundtruth_classes"].numpy()]
            found[split, tuple(sorted(zip(classes, map(tuple, boxes), strict=True)))] += 1
            for name, mask in zip(classes, each.get("groundtruth_instance_masks", ()), strict=False):
                np.testing.assert_array_equal(mask, Image.open(io.BytesIO(mask_of([name], {name: 1}))))
    assert found == Counter((split, objects) for split, _, objects in union.elements())


@pytest.mark.slow
def test_inputs_of_classes_in_any_layout_join(tmp_path, out):
    paths, union = exports(tmp_path / "in", known.CLASS_LAYOUTS)
    more, packed = scenes(4, 900, ("owl", "dog")), scenes(4, 800)
    first = eager.build(
        make_files(tmp_path / "first", known.class_folders(more)), tmp_path / "records", classes="owl,dog"
    )
    with zipfile.ZipFile(tmp_path / "b.zip", "w") as archive:
        for name, data in known.class_folders(packed).items():
            archive.writestr(name.replace("val/", "valid/"), data)
    result = eager.build([tmp_path / "records", *paths, tmp_path / "b.zip"], out)
    assert written(out) == union + expected(more, False) + expected(packed, False)
    assert result.classes == first.classes | {"cat": 2} and list(result.splits) == ["train", "validation"]


@pytest.mark.parametrize(
    ("folders", "inputs", "labels"),
    [
        ("x/data/cat y/data/dog", "x/data y/data", "train/cat train/dog"),
        ("a/train/cat a/val/dog b/train/owl", "a/train a/val b/train", "train/cat val/dog train/owl"),
        ("a/cat a/dog b/cat", "a/cat a/dog b/cat", "train/cat train/dog train/cat"),
        ("mine/cat mine/dog test/cat test/dog", "mine test", "train/cat train/dog test/cat test/dog"),
        ("old_train/cat new_train/dog", "old_train new_train", "train/cat train/dog"),
    ],
)
def test_inputs_of_one_name_stay_apart(tmp_path, out, folders, inputs, labels):
    make_files(tmp_path, {f"{folder}/1.jpg": picture(n) for n, folder in enumerate(folders.split())})
    eager.build([tmp_path / each for each in inputs.split()], out)
    right = (label.split("/") for label in labels.split())
    assert written(out) == Counter((split, picture(n), name) for n, (split, name) in enumerate(right))


def test_a_glob_among_several_inputs_limits_its_annotations_too(tmp_path, out):
    make_files(tmp_path, inside("a", known.labelme(DATA)) | inside("b", known.voc(scenes(4, 20))))
    result = eager.build([tmp_path / "a/*/scene00[03].*", tmp_path / "b"], out)
    assert (result.written, result.rejected) == (6, 0)


@pytest.mark.slow
def test_an_update_adds_an_input(tmp_path, out):
    paths, union = exports(tmp_path / "in", [known.yolo, known.voc, known.coco])
    before = eager.build(paths[:2], out).classes
    assert eager.build(paths, out, update=True).classes == before and written(out) == union


@pytest.mark.parametrize(
    ("other", "said"),
    [
        (known.class_folders(DATA), "--labels-from|--unannotated|not read"),
        (known.run_lengths(DATA), "--targets boxes or --targets segmentation"),
        (images(DATA, "images/{stem}.jpg") | {f"masks/{s}.png": mask_of(["cat"], {"cat": 1}) for s in DATA}, "no one"),
        (images(DATA) | {f"gt/{stem}.mat": "?" for stem in DATA}, "scene000.mat"),
    ],
)
def test_inputs_that_make_no_one_dataset(tmp_path, out, other, said):
    with pytest.raises(UsageError, match=said):
        eager.build([make_files(tmp_path / "a", known.voc(DATA)), make_files(tmp_path / "b", other)], out)


def posed(names):
    files = known.coco(scenes(2, classes=("cat",)))
    document = json.loads(files[name := "annotations/instances_train2017.json"])
    document["categories"][0]["keypoints"] = names
    for each in document["annotations"]:
        each["keypoints"] = [value for point in names for value in (10 + len(point), 9, 2)]
    return files | {name: json.dumps(document)}


def test_keypoints_are_joined_by_name(tmp_path, out):
    paths = [make_files(tmp_path / str(len(own)), posed(own)) for own in (["tail", "ear"], ["ear", "snout", "tail"])]
    eager.build(paths, out, targets="keypoints")
    assert {tuple(row["image/object/keypoint/text"]) for row in rows(out)} == {(b"tail", b"ear", b"snout")}
    found = {(row["image/filename"][:1], *(row["image/object/keypoint/x"] * WIDTH).round()) for row in rows(out)}
    assert found == {(b"2", 14, 13, 0), (b"3", 14, 13, 15)}


FLAT = images(DATA, "{stem}.jpg")
TABLE = "file_name,label,age,site,tags,box\n" + "".join(
    f"{stem}.jpg,{names[0]},{n}.5,s{n % 3},{';'.join(names)},{n} 0.5\n" for stem, (_, n, names) in DATA.items()
)
TABLED = FLAT | {"metadata.csv": TABLE}
MASKS = {f"masks/{stem}.png": mask_of(names, {"cat": 3, "dog": 7}) for stem, (*_, names) in DATA.items()}
TURNED = {f"{stem}.txt": "10 20 30 10 35 20 15 30 ship 1" for stem in DATA}
DEEP = {f"{n % 2}/{n}.png": saved(Image.fromarray(np.full((9, 9), 999 * n, np.uint16)), "PNG") for n in range(4)}
SOURCES = {
    "columns and groups": (TABLED, {"label_column": "label", "keep_columns": "age,tags", "split_group": "site"}),
    "several targets": (TABLED, {"label_column": "age:float,label:class,tags:multi,box:float"}),
    "one named target": (TABLED, {"label_column": "site:class"}),
    "a vector": (TABLED, {"label_column": "box", "label_type": "float"}),
    "captions": (TABLED, {"label_column": "tags", "targets": "captions", "keep_columns": "age"}),
    "no label": (TABLED, {"label_column": "label", "keep_columns": "site", "rename": "site=place"}),
    "instances and points": (posed(["left_ear", "right_ear"]), {"targets": "instances,keypoints"}),
    "instances and a painted mask": (known.coco(DATA), {"targets": "instances,segmentation", "compression": "gzip"}),
    "masks": (inside("images", FLAT) | MASKS, {}),
    "oriented boxes": (FLAT | TURNED, {}),
    "boxes and a class": (
        known.class_folders(DATA) | {f"gt/{stem}.xml": known.voc_xml(["owl"]) for stem in DATA},
        {"targets": "boxes", "labels_from": "folder"},
    ),
    "an unlabelled split": (known.coco(DATA) | {"test2017/t.jpg": picture(50)}, {"targets": "instances"}),
    "tiles": (known.coco(DATA), {"tile": 32, "encoding": "png"}),
    "pairs": (
        inside("a", FLAT) | {f"b/{stem}.png": photo_bytes(1, 128, 96, "PNG") for stem in DATA},
        {"pair": "big=b"},
    ),
    "deep pixels": (DEEP, {"dtype": "uint16", "bands": "all"}),
}


def same_records(one, other):
    def order(row):
        return repr([value for key, value in sorted(row.items()) if key.endswith(("filename", "tile/x", "tile/y"))])

    for before, after in zip(*(sorted(rows(each), key=order) for each in (one, other)), strict=True):
        assert before.keys() == after.keys() - ({"image/split_group"} if "tile/x" in before else set())
        for key, value in before.items():
            if np.asarray(value).dtype.kind == "f":
                np.testing.assert_allclose(after[key], value, atol=1e-6, err_msg=key)
            else:
                np.testing.assert_array_equal(after[key], value, key)


@pytest.mark.parametrize("name", SOURCES)
def test_a_dataset_of_ours_builds_to_itself(tmp_path, out, name):
    files, options = SOURCES[name]
    first = eager.build(make_files(tmp_path / "in", files), tmp_path / "first", **options)
    again = eager.build(tmp_path / "first", out, **options if name == "deep pixels" else {})
    assert again.classes == first.classes
    same_records(tmp_path / "first", out)


def test_deep_pixels_are_not_rebuilt_as_a_picture_unasked(tmp_path, out):
    eager.build(make_files(tmp_path / "in", DEEP), tmp_path / "first", dtype="uint16", bands="all")
    with pytest.raises(UsageError, match="--dtype uint16 --bands all"):
        eager.build(tmp_path / "first", out)


def test_masks_from_records_follow_a_resize_and_a_class_map(tmp_path, out):
    eager.build(make_files(tmp_path / "in", known.coco(DATA)), tmp_path / "first", targets="instances,segmentation")
    assert eager.build(tmp_path / "first", out, resize="128x96", class_map="cat=").classes == {"dog": 1}
    left, top, right, bottom = 2 * np.array(BOXES["dog"])
    for row in rows(out):
        (mask,) = row["image/object/mask"]
        assert mask[top:bottom, left:right].all() and mask.sum() == 4 * 432
        np.testing.assert_array_equal(row["image/segmentation/class/encoded"] == 1, mask)


def test_a_column_that_one_input_lacks_is_an_empty_list_there(tmp_path, out):
    eager.build(make_files(tmp_path / "in", TABLED), tmp_path / "first", label_column="label", keep_columns="site")
    result = eager.build([tmp_path / "first", make_files(tmp_path / "more", ["cat/1.jpg", "owl/1.jpg"])], out)
    assert Counter(len(row["site"]) for row in rows(out)) == {1: 8, 0: 2} and "site" in result.inferred["Columns"]


def test_the_first_inputs_ids_stay_beside_one_that_counts_from_zero(tmp_path, out):
    paths, _ = exports(tmp_path / "in", [known.coco, known.yolo])
    assert eager.build(paths, out).classes == {"cat": 1, "dog": 2, "owl": 3}

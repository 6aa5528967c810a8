"""Datasets as people publish them: each is read rightly at once, or by the first command that its stop prints."""

import io
import json
import shlex
import zipfile
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import shardwright
from shardwright.core.errors import UsageError
from shardwright.discovery.file_sample import UNCLAIMED, FileSample
from shardwright.labels.folders import export_layout, find_layout
from tests import eager, known
from tests.dry import Dry
from tests.helpers import make_files, manifest, saved
from tests.known import mask_of, picture

MASK, BOX = mask_of(["cat"], {"cat": 255}), "0 0.5 0.5 0.25 0.25\n"


def photos(**counts):
    """A double underscore stands for a slash, and TOP for no folder."""
    folders = [folder.replace("__", "/") for folder, count in counts.items() for _ in range(count)]
    return {f"{folder}/p{n:03}.jpg".removeprefix("TOP/"): picture(n) for n, folder in enumerate(folders)}


def beside(files, ending, content, old="", new=""):
    return {name.replace(old, new).replace(".jpg", ending): content for name in files}


def with_voc(files):
    return files | beside(files, ".xml", known.voc_xml(["cat"]))


def with_yolo(files):
    return files | beside(files, ".txt", BOX, "images", "labels")


def scene(n, shift=0):
    coarse = Image.fromarray(np.random.default_rng(n).integers(0, 256, (6, 8, 3), np.uint8))
    return saved(Image.fromarray(np.roll(coarse.resize((64, 48), Image.Resampling.BICUBIC), shift, 1)), "PNG")


def depth(n):
    return saved(Image.fromarray(np.random.default_rng(n).integers(500, 9000, (48, 64), np.uint16)), "PNG")


def numbered(objects):
    values = np.zeros((48, 64), np.uint16)
    values.reshape(-1)[: 2 * objects] = np.arange(1, objects + 1).repeat(2)
    return saved(Image.fromarray(values), "PNG")


def zipped(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def table(header, rows):
    return "".join(f"{line}\n" for line in (header, *rows) if line)


def found_in(labels):
    return dict(Counter(f"{split}:{label}" for split, label in labels.values()))


FLAT, YOLO = photos(images=8), with_yolo(photos(train__images=8, val__images=4))
DATA_YAML = "train: train/images\nval: val/images\nnames: [cat]\n"
KINDS = table("file,label", (f"{name[7:]},{'ab'[n % 2]}" for n, name in enumerate(FLAT)))
PETS = photos(cat=4, dog=4)
# The files, and how many images of each split have each label.
AT_ONCE = {
    "glued splits": (photos(trainset__a=2, trainset__b=2, testset__a=1), {"train:a": 2, "train:b": 2, "test:a": 1}),
    "any glue": (photos(traincrop__a=2, traincrop__b=2, valcrop__a=1), {"train:a": 2, "train:b": 2, "val:a": 1}),
    "any glue, annotated": (with_voc(photos(traincrop=3, valcrop=2)), {"train:1 cat": 3, "val:1 cat": 2}),
    "words that hold a split": (photos(trainers=2, boots=2), {"train:trainers": 2, "train:boots": 2}),
    "classes beside test": (
        photos(a=2, b=2, test__a=1, test__b=1),
        {"train:a": 2, "train:b": 2, "test:a": 1, "test:b": 1},
    ),
    "splits within classes": (photos(a__train=2, a__test=1, b__train=2), {"train:a": 2, "train:b": 2, "test:a": 1}),
    "figures beside a dataset": (photos(data__a=6, data__b=6, docs__img=2, TOP=1), {"train:a": 6, "train:b": 6}),
    "output beside classes": (photos(a=8, b=8, output1=2), {"train:a": 8, "train:b": 8}),
    "a rare class with such a name": (photos(a=8, b=8, paper=2), {"train:a": 8, "train:b": 8, "train:paper": 2}),
    "a figure beside splits": (
        photos(train__a=4, train__b=4, test__a=2, fig=1),
        {"train:a": 4, "train:b": 4, "test:a": 2},
    ),
    "plots and copies beside data.yaml": (
        YOLO | {"data.yaml": DATA_YAML} | photos(copies=4) | photos(runs=3),
        {"train:1 cat": 8, "val:1 cat": 4},
    ),
    "trial pictures beside annotations": (
        photos(mine=1) | with_voc(photos(train=8, test=4)),
        {"train:1 cat": 8, "test:1 cat": 4},
    ),
    "a folder of backgrounds": (
        photos(negatives=1) | with_voc(photos(images=12)),
        {"train:1 cat": 12, "train:no objects": 1},
    ),
    "a second tree with splits": (
        YOLO | with_yolo(photos(more__train__images=2, more__val__images=1)),
        {"train:1 0": 10, "val:1 0": 5},
    ),
    "boxes without a header": (
        FLAT | {"boxes.txt": table("", (f"{name},5,8,30,40,plate" for name in FLAT))},
        {"train:1 plate": 8},
    ),
    "a line of boxes for each": (
        FLAT | {"b.txt": table("", (f"{name} 5,8,30,40,1 2,2,9,9,1" for name in FLAT)), "classes.txt": "cat\ndog\n"},
        {"train:2 dog": 8},
    ),
    "unlike names of splits": (
        photos(TrainingData__a=2, TrainingData__b=2, test_images__a=1),
        {"training:a": 2, "training:b": 2, "test:a": 1},
    ),
    "pictures that the README shows": (
        photos(TOP=2, charts_v2=1, a=5, b=5) | {"README.md": "![](p000.jpg) ![](p001.jpg) ![](charts_v2/p002.jpg)"},
        {"train:a": 5, "train:b": 5},
    ),
    "tables of short ids": (
        photos(train=4, test=1) | {"train.csv": "id,label\np000,a\np001,a\np002,b\np003,b\n", "test.csv": "id\np004\n"},
        {"train:a": 2, "train:b": 2, "test:no label": 1},
    ),
    "copies beside their originals": (
        PETS | beside(PETS, "_resized.jpg", picture(30)),
        {"train:cat": 8, "train:dog": 8},
    ),
    "a lone table": (FLAT | {"kinds.csv": KINDS}, {"train:a": 4, "train:b": 4}),
    "a table that agrees with the folders": (
        PETS | {"all.csv": table("file,kind,width", (f"{name},{name[:3]},{n}" for n, name in enumerate(PETS)))},
        {"train:cat": 4, "train:dog": 4},
    ),
    "classes called left and right": (
        {f"{side}/{n}.png": scene(9 * at + n) for at, side in enumerate(("left", "right")) for n in range(6)},
        {"train:left": 6, "train:right": 6},
    ),
}


@pytest.mark.parametrize("name", AT_ONCE)
def test_right_at_once(tmp_path, name):
    files, expected = AT_ONCE[name]
    found = Dry(make_files(tmp_path, files))
    assert found_in(found.labels) == expected
    assert all(why.startswith("left out") for why in found.rejects.values())


def test_strays_are_named_in_the_summary_and_a_glob_takes_them(tmp_path, out):
    result = eager.build(source := make_files(tmp_path / "in", photos(a=8, b=8, results=2)), out)
    assert result.left_out == {"apart from the dataset, in results": 2} and not result.rejected
    assert list(Dry(f"{source}/*").classes) == list(Dry(source, label_level=1).classes) == ["a", "b", "results"]


def first_way(tmp_path, out, files):
    with pytest.raises(UsageError) as stop:
        eager.build(make_files(tmp_path / "in", files), out)
    assert stop.value.ways_on, str(stop.value)
    return eager.command(*shlex.split(stop.value.ways_on[0].command)[1:])


HELD_OUT = {f"val/images/val_{n}.jpg": picture(50 + n) for n in range(4)}
NOTES = {f"note{n}.{('txt', 'csv', 'json')[n % 3]}": "note\n" for n in range(45)}
ROWS = ("train", 0, 6), ("test", 6, 8), ("all", 0, 8)
DAYS = photos(day1=4, day2=4)
# The files, and the records of each class in each split.
AFTER_ONE = {
    "a copy of train, and renamed classes": (
        photos(train__a=2, train__b=2, train_augment__a=3, train_augment__b=3, test__a_only=1, test__b_only=1),
        {"train": {"a": 2, "b": 2}, "test": {"a": 1, "b": 1}},
    ),
    "unlike glue": (
        photos(trainfoo__a=2, trainfoo__b=2, testbar__a=1),
        {"train": {"a": 2, "b": 2}, "test": {"a": 1}},
    ),
    "a pool beside its splits": (
        with_yolo(photos(all__images=6) | photos(cut__train__images=4, cut__val__images=2)),
        {"train": {"0": 4}, "val": {"0": 2}},
    ),
    "classes beside pictures to try": (photos(a=3, b=3, test_images=2), {"train": {"a": 3, "b": 3}}),
    "classes in the names of train": (
        {f"train/{kind}.{n}.jpg": picture(n) for kind in ("cat", "dog") for n in range(2)} | {"test/1.jpg": picture(9)},
        {"train": {"cat": 2, "dog": 2}, "test": {}},
    ),
    "lists of splits beside a list of all": (
        with_voc(FLAT) | {f"l/{name}_rows.csv": table("", list(FLAT)[a:b]) for name, a, b in ROWS},
        {"train": {"cat": 6}, "test": {"cat": 2}},
    ),
    "classes that start with numbers": (
        photos(signs__20kph=4, signs__50kph=4, maker=1),
        {"train": {"20kph": 4, "50kph": 4}},
    ),
    "videos of classes": (photos(a__video1=2, a__video2=2, b__video3=2), {"train": {"a": 4, "b": 2}}),
    "batches of classes": (photos(batch1__a=2, batch1__b=2, batch2__a=2), {"train": {"a": 4, "b": 2}}),
    "one folder is the dataset": (photos(crops__a=4, crops__b=4, sheets=2), {"train": {"a": 4, "b": 4}}),
    "a few annotated beside classes": (
        photos(crops__a=6, crops__b=6) | with_voc({"sheets/s.jpg": picture(40)}),
        {"train": {"a": 6, "b": 6}},
    ),
    "classes at the end of names": (
        {f"shots/{n}_{kind}.jpg": picture(n) for n in range(3) for kind in ("good", "bad")},
        {"train": {"good": 3, "bad": 3}},
    ),
    "a table for the held-out split": (
        photos(train__a=2, train__b=2)
        | HELD_OUT
        | {"val/val.txt": table("", (f"val_{n}.jpg\t{'ab'[n % 2]}\t0\t1\t9\t9" for n in range(4)))},
        {"train": {"a": 2, "b": 2}, "val": {"a": 2, "b": 2}},
    ),
    "a table behind many notes": (
        DAYS | NOTES | {"z/t.csv": table("file,label", (f"{name},{'ab'[n % 2]}" for n, name in enumerate(DAYS)))},
        {"train": {"a": 4, "b": 4}},
    ),
    "an archive beside a figure": (photos(images=1) | {"pets.zip": zipped(PETS)}, {"train": {"cat": 4, "dog": 4}}),
    "masks that number objects": (
        {f"{n}.jpg": picture(n) for n in range(3)} | {f"{n}_masks.png": numbered(5 + 3 * n) for n in range(3)},
        {"train": {"object": 24}},
    ),
}


@pytest.mark.parametrize("name", AFTER_ONE)
def test_right_after_the_first_command(tmp_path, out, name):
    files, counts = AFTER_ONE[name]
    first_way(tmp_path, out, files)
    assert {name: split["class_counts"] for name, split in manifest(out)["splits"].items()} == counts


def sets(*forms):
    return {form.format(n=n, scene="ab"[n % 2]): make(n) for n in range(6) for form, make in forms}


SCENES = sets(("{scene}/{n}.jpg", picture), ("{scene}/{n}.png", depth))
LISTED = table("", (f"{name},{name.replace('jpg', 'png')}" for name in SCENES if "jpg" in name))
CONDITIONS = ({"file_name": f"x/{n}.png", "condition": f"y/{n}.png"} for n in range(6))
# The files, and the name of a partner.
PAIRS = {
    "depth maps": (sets(("{scene}/rgb_{n}.jpg", picture), ("{scene}/sync_depth_{n}.png", depth)), "depth"),
    "a folder of them": (sets(("pics/{n}.jpg", picture), ("depth/{n}.png", depth)), "depth"),
    "only the extension differs": (SCENES, "png"),
    "two views": (sets(("left/{n}.png", scene), ("right/{n}.png", lambda n: scene(n, 3))), "right"),
    "a list of pairs": (SCENES | {"l.csv": LISTED}, "2"),
    "a column of paths": (
        sets(("x/{n}.png", scene), ("y/{n}.png", depth)) | {"metadata.jsonl": "\n".join(map(json.dumps, CONDITIONS))},
        "condition",
    ),
}


@pytest.mark.parametrize("name", PAIRS)
def test_companions_become_partners(tmp_path, out, name):
    files, partner = PAIRS[name]
    assert not first_way(tmp_path, out, files)["classes"]
    assert [row[partner].shape[:2] for row in shardwright.read(out)] == [(48, 64)] * 6


def test_copies_in_other_sizes_are_no_classes(tmp_path, out):
    result = first_way(tmp_path, out, sets(("original/{n}.png", scene), ("thumb/{n}.png", scene)))
    assert (result["written"], result["classes"]) == (6, {})


def test_whole_names_become_texts(tmp_path, out):
    texts = ["k3Fa9x72", "00mq2", "00ZZ1p", "00h8n1", "007ab"]
    first_way(tmp_path, out, {f"{text}.jpg": picture(n) for n, text in enumerate(texts)})
    assert sorted(row["text"].decode() for row in shardwright.read(out)) == sorted(texts)


WORDS = [f"word{letter}" for letter in "abcdefgh"]


def test_a_table_of_words_gives_texts(tmp_path, out):
    rows = map(",".join, zip(FLAT, WORDS, strict=True))
    first_way(tmp_path, out, FLAT | {"labels.csv": table("file,word", rows)})
    assert sorted(row["word"].decode() for row in shardwright.read(out)) == WORDS


def test_a_transcription_beside_each_image(tmp_path, out):
    result = first_way(tmp_path, out, FLAT | beside(FLAT, ".gt.txt", "word"))
    assert (result["written"], result["inferred"]["Labels"]) == (8, "captions in text files")


def test_boxes_as_dicts_in_a_cell(tmp_path):
    cells = [[], [{"x": 4, "y": 6, "width": 20, "height": 10}] * 2, "[{'x': 4"]
    rows = (f'{name},64,48,"{cell}"' for name, cell in zip(FLAT, cells, strict=False))
    files = dict(list(FLAT.items())[:3]) | {"t.csv": table("image,width,height,annotations", rows)}
    empty, two, broken = map(Dry(make_files(tmp_path, files)).record, list(FLAT)[:3])
    assert (empty.boxes, empty.dropped, two.boxes) == ([], [], [[4, 6, 24, 16]] * 2)
    assert [reason for _, reason in broken.dropped] == ["unreadable annotation"]


def test_landmarks_are_no_boxes(tmp_path, out):
    header = "kind,file," + ",".join(f"x{n},y{n}" for n in range(8))
    rows = (f"{name[:3]},{name}," + ",".join(map(str, range(16))) for name in PETS)
    assert list(first_way(tmp_path, out, PETS | {"points.csv": table(header, rows)})["classes"]) == ["cat", "dog"]


def test_tracking_sequences(tmp_path):
    files = {f"train/{name}/img1/{n:06}.jpg": picture(n) for name in "ab" for n in (1, 2, 3)}
    files["train/a/gt/gt.txt"] = "1,1,4,6,20,10,1,1,1.0\n2,1,5,6,20,10,1,1,1.0\n1,2,8,8,9,9,0,7,0.5\n"
    files["train/b/gt/gt.txt"] = "3,1,7,6,20,10,1,1,1.0\n"
    found = Dry(make_files(tmp_path, files))
    first = found.record("train/a/img1/000001.jpg")
    assert (first.boxes, first.names, first.values["is_crowd"]) == (
        [[4, 6, 24, 16], [8, 8, 17, 17]],
        ["1", "7"],
        [0, 1],
    )
    assert found.record("train/b/img1/000003.jpg").boxes == [[7, 6, 27, 16]]
    assert found_in(found.labels)["train:no objects"] == 3
    assert Counter(sample.group for sample in found.samples.values()) == {"train/a": 3, "train/b": 3}


def test_the_folder_of_masks_that_data_yaml_names(tmp_path):
    files = {"data.yaml": "train: images/train\nval: images/val\nmasks_dir: semantic\nnames: [road, cat, dog]\n"}
    for at, split in enumerate(("train", "val"), 1):
        for n in range(2):
            files |= {f"images/{split}/{n}.jpg": picture(n), f"semantic/{split}/{n}.png": mask_of(["cat"], {"cat": at})}
    found = found_in(Dry(make_files(tmp_path, files)).labels)
    assert found == {"train:a mask of road, cat": 2, "val:a mask of road, dog": 2}


def test_previews_do_not_hide_masks_beside_their_images(tmp_path):
    files = (train := photos(train=3)) | beside(train, "_mask.png", MASK) | photos(visualizations=3)
    assert found_in(Dry(make_files(tmp_path, files)).labels) == {"train:a mask of 0, 1": 3}


def test_dota_is_called_dota(tmp_path):
    files = FLAT | beside(FLAT, ".txt", "5 5 30 5 30 20 5 20 ship\n", "images", "labels")
    assert Dry(make_files(tmp_path, files)).inferred["Labels"] == "DOTA text files"


LATE = {f"{'ab'[n // 100]}/p{n:03}.jpg": b"" for n in range(200)}
MANY = {f"c{n // 30}/p{n:03}.jpg": b"" for n in range(300)}
COCO = {"images": [{"id": 1, "file_name": "other.jpg"}], "categories": [{"id": 1, "name": "car"}], "annotations": []}


@pytest.mark.parametrize(
    ("files", "said"),
    [
        (LATE | {name.replace("jpg", "pts"): "1" for name in LATE if name[4:6] >= "24"}, r"\.pts"),
        (MANY | {f"points/{name[-8:-4]}.pts": "1" for name in MANY}, r"\.pts"),
        (DAYS | {"day1/groundtruth.txt": "1,2,30,40\n" * 4}, "groundtruth.txt"),
        (FLAT | {"_annotations.coco.json": json.dumps(COCO)}, "says 'other.jpg'"),
        ({"urls.csv": table("url", (f"http://127.0.0.1/{n}.jpg" for n in range(4)))}, "img2dataset"),
        (FLAT | {"predictions.csv": KINDS}, "predictions.csv names many"),
        (photos(texture=4) | {"README.md": "Textures."}, r"\(texture\) are no classes"),
        (photos(images=4, new_images=4), "(?s)would become a class.*tried: --labels-from none"),
        (photos(TOP=1) | {"all.rar": bytes(100_000)}, "all.rar may hold the dataset"),
        (photos(a=4, b=4, results=4), "'results' .* would become a class"),
        (photos(good__day1=60, good__day2=60, defect=1), "which is the class"),
    ],
)
def test_the_stop_names_its_cause(tmp_path, files, said):
    with pytest.raises(UsageError, match=said):
        Dry(make_files(tmp_path, files))


@settings(max_examples=50)
@given(st.sampled_from(["", "my", "x_"]), st.text("abcxyz", max_size=5), st.sampled_from(["test", "val", "valid"]))
def test_whatever_is_glued_to_two_splits_keeps_them_apart(before, after, held_out):
    folders = [f"{before}{split}{after}/{name}" for split in ("train", held_out) for name in "ab"]
    for layout in (find_layout(folders, None, True), export_layout(folders, True)):
        assert [layout.split_of(folder) == "train" for folder in folders] == [True, True, False, False]


@settings(max_examples=30)
@given(st.permutations(range(120)), st.integers(1, 119))
def test_the_sample_is_the_same_however_the_listing_is_cut(numbers, cut):
    def sample(some):
        return FileSample.of({("a", UNCLAIMED): [f"a/{n}.jpg" for n in some]})

    assert sample(numbers[:cut]).absorb(sample(numbers[cut:])) == sample(range(120))

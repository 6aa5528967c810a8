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
from PIL import Image, ImageDraw

import shardwright
from shardwright.core.errors import Candidate, UsageError
from shardwright.discovery.file_sample import UNCLAIMED, FileSample
from shardwright.labels.folders import export_layout, find_layout
from shardwright.pipeline.build_command import BuildCommand
from shardwright.pipeline.ways_on import with_ways_on
from tests import eager, known
from tests.dry import Dry
from tests.helpers import make_files, manifest, photo_bytes, saved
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
CLASS_LINES = [f"{name} {n % 2}" for n, name in enumerate(FLAT)]
UNPACKED = {f"pets/{'cat' if n < 4 else 'dog'}/{n}.png": scene(n) for n in range(8)}
PETS, README = photos(cat=4, dog=4), {"README.md": "Pictures."}
# The files, and how many images of each split have each label.
AT_ONCE = {
    "glued splits": (photos(trainset__a=2, trainset__b=2, testset__a=1), {"train:a": 2, "train:b": 2, "test:a": 1}),
    "any glue": (photos(traincrop__a=2, traincrop__b=2, valcrop__a=1), {"train:a": 2, "train:b": 2, "val:a": 1}),
    "any glue, annotated": (with_voc(photos(traincrop=3, valcrop=2)), {"train:1 cat": 3, "val:1 cat": 2}),
    "videos of classes": (photos(a__video1=2, a__video2=2, b__video3=2), {"train:a": 4, "train:b": 2}),
    "batches of classes": (photos(batch1__a=2, batch1__b=2, batch2__a=2), {"train:a": 4, "train:b": 2}),
    "annotated batches": (with_voc(photos(batch1=2, batch2=2)), {"train:1 cat": 4}),
    "a lone class beside a README": (photos(cat=4) | {"README.md": "Cats."}, {"train:cat": 4}),
    "no labels": (photos(TOP=4), {"train:no label": 4}),
    "no labels, in a folder": (photos(my_images=4), {"train:no label": 4}),
    "no labels, in two": (photos(images=4, new_images=4), {"train:no label": 8}),
    "no labels, in splits": (photos(train=4, test=2), {"train:no label": 4, "test:no label": 2}),
    "no labels, in a project": (
        photos(car_photos=24, docs=2) | {"README.md": "Cars.", "requirements.txt": "numpy"},
        {"train:no label": 24},
    ),
    "classes that are called images": (
        photos(cat_images=2, dog_images=2),
        {"train:cat_images": 2, "train:dog_images": 2},
    ),
    "classes that may be stages": (photos(raw=2, ripe=2), {"train:raw": 2, "train:ripe": 2}),
    "a tool beside a named dataset": (
        photos(SignDataset__a=6, SignDataset__b=6, maker=1),
        {"train:a": 6, "train:b": 6},
    ),
    "figures beside a README and classes": (photos(a=4, b=4, TOP=2) | README, {"train:a": 4, "train:b": 4}),
    "figures beside a README and boxes": (
        with_yolo(FLAT) | dict.fromkeys(("demo.jpg", "loss.jpg", "figures/net.jpg"), picture(40)) | README,
        {"train:1 0": 8},
    ),
    "images that await their labels": (with_voc(photos(labeled=6)) | photos(unlabeled=5), {"train:1 cat": 6}),
    "masks beside originals": (
        photos(Original=4) | beside(photos(Original=4), ".png", MASK, "Original", "Ground Truth"),
        {"train:a mask of 0, 1": 4},
    ),
    "a table of names that classes share": (
        {f"{kind}s/pic{n + 60 * at}.jpg": picture(0) for at, kind in enumerate(("cat", "dog")) for n in range(100, 300)}
        | {"t.csv": table("name,id", (f"pic{n + 60 * at},{at}" for at in (0, 1) for n in range(100, 300)))},
        {"train:cats": 200, "train:dogs": 200},
    ),
    "a program's own numbers": (
        PETS | {"lib/x/tests/label_inputs.txt": "1 2 3 4\n" * 3},
        {"train:cat": 4, "train:dog": 4},
    ),
    "a program's folders beside classes": (
        photos(a=8, b=8, UI=1, node_modules__x__img=2),
        {"train:a": 8, "train:b": 8},
    ),
    "a tree of icons beside a named dataset": (
        photos(data__a=6, data__b=6, phone__res=1),
        {"train:a": 6, "train:b": 6},
    ),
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
    "labels without a header": (FLAT | {"labels.csv": KINDS.partition("\n")[2]}, {"train:a": 4, "train:b": 4}),
    "a labelled list for each split": (
        FLAT | {"train.txt": table("", CLASS_LINES[:5]), "test.txt": table("", CLASS_LINES[5:])},
        {"train:0": 3, "train:1": 2, "test:0": 1, "test:1": 2},
    ),
    "a lone table with licences": (
        FLAT | {"t.csv": table("file,label,license", (f"{name},{'ab'[n % 2]},CC0" for n, name in enumerate(FLAT)))},
        {"train:a": 4, "train:b": 4},
    ),
    "a longer word for an annotated split": (
        with_yolo(photos(images__train=4, images__validate=2)),
        {"train:1 0": 4, "validation:1 0": 2},
    ),
    "a lone table of breeds": (FLAT | {"t.csv": KINDS.replace("label", "breed")}, {"train:a": 4, "train:b": 4}),
    "no labels, in many sets": (photos(set1=2, set2=2, set3=2, set4=2), {"train:no label": 8}),
    "no labels, in Spanish": (photos(fotos=4), {"train:no label": 4}),
    "splits in Portuguese": (
        photos(treino__a=2, treino__b=2, validação__a=1, teste__b=1),
        {"train:a": 2, "train:b": 2, "validation:a": 1, "test:b": 1},
    ),
    "splits in Chinese": (photos(训练集__a=2, 训练集__b=2, 测试集__a=1), {"train:a": 2, "train:b": 2, "test:a": 1}),
    "evaluation beside validation": (
        photos(training__a=2, training__b=2, validation__a=1, evaluation__b=1),
        {"training:a": 2, "training:b": 2, "validation:a": 1, "eval:b": 1},
    ),
    "a class that is a split's word elsewhere": (photos(uji=2, sencha=2), {"train:uji": 2, "train:sencha": 2}),
    "many outputs beside a folder of splits": (
        photos(work__train__a=3, work__train__b=3, work__test__a=2, final_outputs=5),
        {"train:a": 3, "train:b": 3, "test:a": 2},
    ),
    "many outputs beside a named dataset": (photos(dataset__a=4, dataset__b=4, output=5), {"train:a": 4, "train:b": 4}),
    "unsorted pictures beside classes": (photos(a=2, b=2, unsorted=6), {"train:a": 2, "train:b": 2}),
    "unlabelled pictures beside a tree": (photos(done__a=2, done__b=2, unlabeled=6), {"train:a": 2, "train:b": 2}),
    "unlabeled as one of two classes": (photos(labeled=2, unlabeled=2), {"train:labeled": 2, "train:unlabeled": 2}),
    "a class called all": (photos(all=3, aml=2, cml=2), {"train:all": 3, "train:aml": 2, "train:cml": 2}),
    "an archive beside its unpacked folder": (
        UNPACKED | dict.fromkeys(("pets.zip", "pets.7z", "pets.rar"), zipped(UNPACKED)),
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
    found = Dry(make_files(tmp_path / "in", files))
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
VERSIONS = [f"images/shot{n}{ending}.png" for n in range(6) for ending in ("", "-B")]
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
    "writers' folders, with the classes in the names": (
        {f"{who}/{letter}{n}.jpg": picture(n) for who in ("ann", "bob") for letter in "ABCDEFGHIJ" for n in (1, 2)},
        {"train": dict.fromkeys("ABCDEFGHIJ", 4)},
    ),
    "days without labels": (photos(picture=3) | {"20220516/20220516_02/picture/q.jpg": picture(9)}, {"train": {}}),
    "crops beside their photographs": (photos(TOP=3, faces=6) | {"model.pickle": "x"}, {"train": {}}),
    "patients of classes": (photos(a__p101=2, a__p102=2, b__p103=2), {"train": {"a": 4, "b": 2}}),
    "days of classes": (photos(day1__a=2, day1__b=2, day2__a=2), {"train": {"a": 4, "b": 2}}),
    "classes in the middle": (photos(day1__a__p101=2, day1__b__p102=2, day2__a__p103=2), {"train": {"a": 4, "b": 2}}),
    "one name below all classes": (photos(a__p1__ct=2, a__p2__ct=2, b__p3__ct=2), {"train": {"a": 4, "b": 2}}),
    "class folders beside the writers' own": (
        photos(letters__a=4, letters__b=4, inbox__ours__ann=3, inbox__ours__bob=3),
        {"train": {"a": 4, "b": 4}},
    ),
    "class folders beside a heap": (
        photos(web__250x250__a=4, web__250x250__b=4, heap__250x250=3),
        {"train": {"a": 4, "b": 4}},
    ),
    "a folder of copies beside the classes": (photos(a=3, b=3, resized_images=3), {"train": {"a": 3, "b": 3}}),
    "classes within names": (
        {f"shots/{n}_{kind}_{n + 7}x.jpg": picture(n) for n in range(100, 103) for kind in ("good", "bad")},
        {"train": {"good": 3, "bad": 3}},
    ),
    "a word for each picture": (
        {f"logos/brand{letter}.jpg".replace("logos", "images"): picture(n) for n, letter in enumerate("abcdefghij")},
        {"train": {f"brand{letter}": 1 for letter in "abcdefghij"}},
    ),
    "one dataset in two formats": (
        with_voc(photos(VOC__JPEGImages=6)) | with_yolo(photos(Darknet__images=6)),
        {"train": {"cat": 6}},
    ),
    "figures in a folder of code": (photos(sets__a=4, sets__b=4, code__figures=4), {"train": {"a": 4, "b": 4}}),
    "two datasets": (photos(DatasetA__a=3, DatasetA__b=3, DatasetB__x=2, DatasetB__y=2), {"train": {"a": 3, "b": 3}}),
    "exports that number as many classes": (
        (parts := photos(day__images=2, night__images=2)) | beside(parts, ".txt", f"1{BOX[1:]}", "images", "labels"),
        {"train": {"1": 4}},
    ),
    "numbered folders of one size": (
        {f"img_{at}/{n}.jpg": picture(9 * at + n) for at in (1, 2) for n in range(3)},
        {"train": {"img_1": 3, "img_2": 3}},
    ),
    "a class within a folder of its own": (photos(a=4, b=4, c=4, more__a=1), {"train": {"a": 5, "b": 4, "c": 4}}),
    "a pool beside two trees of splits": (
        with_yolo(photos(all__images=6) | photos(cut__images__train=3, cut__images__val=3))
        | {"old/images/train/p000.jpg": picture(0)},
        {"train": {"0": 3}, "val": {"0": 3}},
    ),
    "loose pictures beside training alone": (
        photos(TrainingImages__a=3, TrainingImages__b=3, visitors=3),
        {"training": {"a": 3, "b": 3}},
    ),
    "only a project's figures": (photos(Screenshots=3, Design=3, Stages=2) | README, {"train": {}}),
    "a table in each folder": (
        DAYS
        | {
            f"{day}/t.csv": table("file,label", (f"{name[5:]},{day}x" for name in DAYS if day in name))
            for day in ("day1", "day2")
        },
        {"train": {"day1x": 4, "day2x": 4}},
    ),
    "a named archive beside figures": (
        photos(images=3) | {"dataset.zip": zipped(photos(cat=1, dog=1))},
        {"train": {"cat": 1, "dog": 1}},
    ),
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
    "an archive beside a preview of its name": (
        photos(pets=1) | {"pets.zip": zipped(PETS)},
        {"train": {"cat": 4, "dog": 4}},
    ),
    "splits in Spanish beside another folder": (
        photos(entrenamiento__a=2, entrenamiento__b=2, prueba__a=1, varios=2),
        {"train": {"a": 2, "b": 2}, "test": {"a": 1}},
    ),
    "a new folder beside classes": (photos(a=3, b=3) | {"New folder/x.jpg": picture(9)}, {"train": {"a": 3, "b": 3}}),
    "all images beside their classes": (photos(a=2, b=3, all=5), {"train": {"a": 2, "b": 3}}),
    "masks for the held-out images alone": (
        photos(test__bent=3, test__good=2, train__good=4)
        | beside(photos(test__bent=3), "_mask.png", MASK, "test", "ground_truth"),
        {"train": {"good": 4}, "test": {"bent": 3, "good": 2}},
    ),
    "a split without the latest version": (
        photos(train__v1=2, train__v2=2, test__v1=1),
        {"train": {"v1": 2, "v2": 2}, "test": {"v1": 1}},
    ),
    "images in two parts": (photos(images_part1=3, images_part2=2), {"train": {}}),
    "a finding among other columns": (
        FLAT
        | {"t.csv": table("file,sex,finding", (f"{name},{'FM'[n % 2]},{'ab'[n // 6]}" for n, name in enumerate(FLAT)))},
        {"train": {"a": 6, "b": 2}},
    ),
    "second versions with rows of their own": (
        {name: scene(n // 2) for n, name in enumerate(VERSIONS)}
        | {"t.csv": table("file,kind", (f"{name},{'ab'[n // 8]}" for n, name in enumerate(VERSIONS)))},
        {"train": {"a": 8, "b": 4}},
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


@pytest.mark.parametrize(
    ("folder", "splits"),
    [
        ("output_dice__test__a", {"train"}),
        ("full_sized__val_border", {"train"}),
        ("test__a", {"train", "test"}),
        ("unlabeled__test", {"train", "test"}),
        ("more_images__test", {"train", "test"}),
    ],
)
def test_skipping_keeps_only_the_datasets_own_split_without_labels(tmp_path, folder, splits):
    files = with_voc(photos(data=4)) | {f"{folder.replace('__', '/')}/q{n}.jpg": picture(9 + n) for n in range(9)}
    assert {split for split, _ in Dry(make_files(tmp_path, files), unannotated="skip").labels.values()} == splits


def test_a_command_that_drops_most_images_as_duplicates_comes_last(tmp_path, out):
    files = {f"{copy}/{name}": data for copy in "xyz" for name, data in photos(a=2, b=2).items()}
    command = BuildCommand(make_files(tmp_path / "in", files), out, {"label_level": 2})
    with pytest.raises(UsageError) as stop, with_ways_on(command):
        raise UsageError("Copies.", Candidate(drop_duplicates=True), Candidate(label_level=1))
    assert [way.gives for way in stop.value.ways_on] == [
        "train 12; 3 classes (x, y, z)",
        "train 4; 2 classes (a, b); 8 duplicates dropped",
    ]


def test_a_plan_says_that_the_build_would_fail(tmp_path, out):
    source = make_files(tmp_path / "in", photos(TOP=3, a=3, b=3))
    assert "The build would fail on 3 rejects, more than --max-rejects 5%." in plan_warnings(source, out)
    assert not plan_warnings(source, out, max_rejects=3)


def plan_warnings(source, out, **options):
    return eager.build(source, out, plan=True, **options).warnings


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


def written_page(n, noise=0):
    ImageDraw.Draw(page := Image.new("L", (128, 64), 255)).line((5, 10 + 5 * n, 90, 50 - 4 * n), 0)
    return saved(
        Image.fromarray(np.uint8(0.8 * np.asarray(page) + np.random.default_rng(n).random((64, 128)) * noise)), "PNG"
    )


@pytest.mark.parametrize(("clean", "noisy"), [("pages/{n}.png", "scans/{n}.png"), ("{n}.png", "{n}_noise.png")])
def test_clean_writing_is_no_mask_of_its_noisy_copy(tmp_path, out, clean, noisy):
    files = sets((clean, written_page), (noisy, lambda n: written_page(n, 50)))
    result = first_way(tmp_path, out, files)
    assert (result["written"], result["classes"]) == (6, {})
    assert [len(row.keys() & {"clean", "target"}) for row in shardwright.read(out)] == [1] * 6


def test_partners_of_another_shape_can_be_left_out(tmp_path, out):
    def wide(n):
        return saved(Image.open(io.BytesIO(scene(n))).resize((96, 48)), "PNG")

    result = first_way(tmp_path, out, sets(("input/{n}.png", scene), ("target/{n}.png", wide)))
    assert (result["written"], result["classes"]) == (6, {})


def test_images_without_labels_stop_where_labels_are_expected(tmp_path):
    source = make_files(tmp_path, photos(train2017=4, heap=4))
    assert Dry(source / "heap").inferred["Labels"].startswith("none were found")
    for path, options in (("train2017", {}), ("heap/*.jpg", {}), ("heap", {"max_per_class": 2})):
        with pytest.raises(UsageError, match="no labels were recognised"):
            Dry(f"{source}/{path}", **options)


def test_small_numbers_beside_a_long_id_are_targets(tmp_path, out):
    first_way(tmp_path, out, {f"{20 + n}_{n % 2}_2017010915055{n:04}.jpg": picture(n) for n in range(12)})
    assert sorted((row["number1"], row["number2"]) for row in shardwright.read(out)) == [
        (20 + n, n % 2) for n in range(12)
    ]


def test_copies_in_other_sizes_are_no_classes(tmp_path, out):
    result = first_way(tmp_path, out, sets(("original/{n}.png", scene), ("thumb/{n}.png", scene)))
    assert (result["written"], result["classes"]) == (6, {})


def squares(sides):
    folders = [folder for folder in sides for _ in range(3)]
    return {f"{folder}/{n}.jpg": photo_bytes(n, sides[folder], sides[folder]) for n, folder in enumerate(folders)}


@pytest.mark.parametrize(
    ("files", "kept"),
    [
        (photos(v2=2, v10=3), "v10"),
        (photos(sets__Version_1=2, sets__Version_2=3), "Version_2"),
        (squares({"64": 64, "128": 128}), "128"),
    ],
)
def test_versions_and_sizes_are_no_classes(tmp_path, out, files, kept):
    first_way(tmp_path, out, files)
    assert [(split["records"], split["class_counts"]) for split in manifest(out)["splits"].values()] == [(3, {})]
    rows = shardwright.read(out, "train", decode=False, keys=["image"])
    assert {row["image"] for row in rows} == {data for name, data in files.items() if f"{kept}/" in name}


@pytest.mark.parametrize(
    "files",
    [
        photos(train__v1=2, train__v2=3, test__v1=2, test__v2=1),
        photos(v1__train=2, v1__test=2, v2__train=3, v2__test=1),
    ],
)
def test_the_latest_version_keeps_its_splits(tmp_path, out, files):
    first_way(tmp_path, out, files)
    found = {name: (split["records"], split["class_counts"]) for name, split in manifest(out)["splits"].items()}
    assert found == {"train": (3, {}), "test": (1, {})}


@pytest.mark.parametrize(
    ("files", "options", "classes"),
    [
        (squares({"64": 64, "128": 64}), {}, {"64", "128"}),
        (photos(v6=2, v8=2, diesel=2), {}, {"v6", "v8", "diesel"}),
        (photos(v6=2, v8=2), {"label_level": 1}, {"v6", "v8"}),
        (photos(v6=2, v8=2), {"labels_from": "folder"}, {"v6", "v8"}),
    ],
)
def test_classes_that_resemble_versions_or_sizes(tmp_path, files, options, classes):
    assert {label for _, label in Dry(make_files(tmp_path, files), **options).labels.values()} == classes


def test_whole_names_become_texts(tmp_path, out):
    texts = ["k3Fa9x72", "00mq2", "00ZZ1p", "00h8n1", "007ab"]
    first_way(tmp_path, out, {f"{text}.jpg": picture(n) for n, text in enumerate(texts)})
    assert sorted(row["text"].decode() for row in shardwright.read(out)) == sorted(texts)


def test_texts_before_an_id_in_folders_of_dates(tmp_path, out):
    texts = ["k3fa", "00mq", "zz1p", "h8n1", "7abx"]
    first_way(tmp_path, out, {f"2019010{n % 2 + 1}/{text}_77b2c2f4{n}.jpg": picture(n) for n, text in enumerate(texts)})
    assert sorted(row["text"].decode() for row in shardwright.read(out)) == sorted(texts)


def test_sums_in_names_are_texts_without_the_number_of_a_copy(tmp_path, out):
    first_way(tmp_path, out, {f"{name}.jpg": picture(n) for n, name in enumerate(["1+2", "1+2 (2)", "9-4"])})
    assert sorted(row["image/caption"][0].decode() for row in shardwright.read(out)) == ["1+2", "1+2", "9-4"]


@pytest.mark.parametrize(
    "files",
    [
        photos(stack1__raw=2, stack1__labels=2, stack1__cells=2, stack2__raw=2),
        photos(images=1) | {f"masks/m{n}.png": MASK for n in "abcdefgh"},
        FLAT | beside(FLAT, ".xml", known.voc_xml([])),
    ],
)
def test_no_command_drops_labels_or_makes_classes_of_masks(tmp_path, out, files):
    with pytest.raises(UsageError) as stop:
        eager.build(make_files(tmp_path / "in", files), out)
    assert stop.value.ways_on == []


WORDS = [f"word{letter}" for letter in "abcdefgh"]


def test_a_table_of_words_gives_texts(tmp_path, out):
    rows = map(",".join, zip(FLAT, WORDS, strict=True))
    first_way(tmp_path, out, FLAT | {"labels.csv": table("file,word", rows)})
    assert sorted(row["word"].decode() for row in shardwright.read(out)) == WORDS


@pytest.mark.parametrize("header", ["file,x,y", ""])
def test_the_coordinates_of_a_point_stay_together(tmp_path, out, header):
    points = [[20 + n, 40 - n] for n in range(8)]
    rows = (f"{name},{x},{y}" for name, (x, y) in zip(FLAT, points, strict=True))
    first_way(tmp_path, out, FLAT | {"points.csv": table(header, rows)})
    assert sorted(list(label) for _, label in shardwright.load(out, "train").as_numpy_iterator()) == points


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
    files = {f"train/{name}/img1/{n:06}.jpg": picture(n + ord(name)) for name in "ab" for n in (1, 2, 3)}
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


@pytest.mark.parametrize(
    "line",
    [
        "1,2,4.5,6,20,10,1,7,0.5,\n,,,,\n",
        "1.0,2.0,4.5,6.0,20.0,10.0,1.0,7.0,0.5",
        "1e+00 2e+00 4.5e+00 6e+00 2e+01 1e+01 1e+00 7e+00 5e-01",
        "1;2;4,5;6;20;10;1;7;0,5",
        "1\t2\t4.5\t6\t20\t10\t1\t7\t0.5",
        '"1","2","4.5","6","20","10","1","7","0.5"',
    ],
)
def test_tracks_as_other_programs_save_them(tmp_path, line):
    found = Dry(make_files(tmp_path, {"a/img1/000001.jpg": picture(0), "a/gt/gt.txt": line}))
    (shape,) = found.samples["a/img1/000001.jpg"].target.shapes
    assert (shape.name, shape.box) == ("7", (4.5, 6, 24.5, 16))


def test_a_table_of_via_with_its_header_in_capitals(tmp_path):
    shape = json.dumps({"name": "rect", "x": 1, "y": 2, "width": 9, "height": 9}).replace('"', '""')
    rows = table("FILENAME,REGION_SHAPE_ATTRIBUTES,REGION_ATTRIBUTES", [f'p000.jpg,"{shape}",{{}}'])
    assert found_in(Dry(make_files(tmp_path, photos(TOP=1) | {"via.csv": rows})).labels) == {"train:1 object": 1}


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
        (FLAT | {"partition.txt": table("", CLASS_LINES)}, "partition.txt names many"),
        (photos(images=4) | {"README.md": "Figures."}, r"\(images\) are no classes"),
        (photos(batch1=4, batch2=4), "(?s)are no classes.*tried: --labels-from none"),
        (photos(jpg=4) | {"y.npy": "0"}, "(?s)no labels were recognised.*tried: --labels-from none"),
        (photos(flowers=4) | {"imagelabels.mat": "0"}, r"imagelabels.mat may hold their labels.*without labels\.$"),
        ({f"lung_masks/{n}.png": MASK for n in range(4)}, "lung_masks look like masks"),
        (PETS | {f"masks/m{n}.png": MASK for n in "abcd"}, "masks look like masks"),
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

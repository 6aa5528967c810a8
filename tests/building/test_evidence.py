"""Right, rejected or stopped: what is left unread stops a build, and the advice leads to the right dataset."""

import json
import re
import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import shardwright
from shardwright.core.errors import ShardwrightError, UsageError
from tests import eager, known
from tests.helpers import make_files, manifest, photo, saved
from tests.known import BOXES, expected, images, inside, mask_of, picture, scenes, written

DATA = scenes()
FOLDERS = {f"{'ab'[n % 2]}/{stem}.jpg": picture(n) for stem, (_, n, _) in DATA.items()}
MASK = mask_of(["cat"], {"cat": 255})


def each(pattern, content):
    return {pattern.format(stem): content for stem in DATA}


def nested(folders):
    return {f"{folder}/{n}.jpg": picture(9 * at + n) for at, folder in enumerate(folders.split()) for n in range(2)}


def stop(source, out, **options):
    with pytest.raises(UsageError) as raised:
        eager.build(source, out, **options)
    assert not list(out.glob("**/*.*"))
    return str(raised.value)


def ways_on(source, out, **options):
    with pytest.raises(ShardwrightError) as raised:
        eager.build(source, out, **options)
    assert raised.value.ways_on, str(raised.value)
    return raised.value.ways_on


def paste(way):
    return eager.command(*shlex.split(way.command)[1:])


# No reader knows any of these formats.
UNREAD = {
    "a text file for each": (FOLDERS | each("notes/{}.txt", "cat;8;6;28;22"), "notes/scene000.txt"),
    "a binary file for each": (FOLDERS | each("gt/GT_{}.mat", b"MATLAB\0"), "gt/GT_scene000.mat"),
    "JSON for each": (FOLDERS | each("ann/{}.jpg.json", '{"things": [[1, 2]]}'), "ann/scene000.jpg.json"),
    "a list of blocks": (FOLDERS | {"faces.txt": "".join(f"{n}\n1\n8 6 20 16\n" for n in FOLDERS)}, "faces.txt"),
    "one JSON file": (FOLDERS | {"x/all.json": json.dumps([{"n": n[2:], "at": [1, 2]} for n in FOLDERS])}, "all.json"),
    "UTF-16": (FOLDERS | {"t.lst": "".join(f"{n} @ 1 2 3\n" for n in FOLDERS).encode("utf-16")}, "t.lst"),
    "masks with a suffix": (images(DATA, "pics/{stem}.jpg") | each("other/{}_P.png", MASK), "scene000_P.png"),
    "masks in a folder": (images(DATA, "X-Image/{stem}.jpg") | each("X-Truth/{}.png", MASK), "X-Truth/scene000.png"),
}


@pytest.mark.parametrize("name", UNREAD)
def test_what_no_reader_claims_stops_the_build_and_is_named(tmp_path, out, name):
    files, named = UNREAD[name]
    assert named in stop(make_files(tmp_path / "in", files), out)


TABLE = "image,breed\n" + "".join(f"{name},{'pug' if name < 'b' else 'fox'}\n" for name in FOLDERS)
BOXED = known.class_folders(DATA)
BOXED |= {name.replace(".jpg", ".xml"): known.voc_xml(["owl"]) for name in BOXED}
HALF = {name: data for name, data in known.yolo(DATA).items() if not re.search("00[0-2].txt", name)}
MIXED = (
    images(DATA, "images/{stem}.jpg")
    | each("masks/{}.png", MASK)
    | {"masks/scene000.png": mask_of(["cat"], {"cat": 1})}
)
PLACES = "c/church/indoor t/theater/indoor c/cave"
# The files, a part of the command to take from the message, and the records of each class in each split.
ADVICE = [
    (FOLDERS | {"breeds.csv": TABLE}, "breeds.csv", {"train": {"pug": 4, "fox": 4}}),
    (BOXED, "--targets", {"train": {"owl": 6}, "val": {"owl": 2}}),
    (BOXED, "--labels-from", {"train": {"cat": 4, "dog": 2}, "val": {"cat": 2}}),
    (nested(PLACES), "--label-level path", {"train": dict.fromkeys(PLACES.split(), 2)}),
    (nested("train/a train/b holdout/a"), "--split-folders", {"train": {"a": 2, "b": 2}, "holdout": {"a": 2}}),
    (nested("data_256/a data_256/b val_256/a"), "--split-folders", {"train": {"a": 2, "b": 2}, "val": {"a": 2}}),
    (nested("trainA trainB testA testB"), "--split-folders", {"train": {"A": 2, "B": 2}, "test": {"A": 2, "B": 2}}),
    (nested("blood_test bullet_train"), "--splits-from", {"train": {"blood_test": 2, "bullet_train": 2}}),
    (HALF, "--unannotated skip", {"train": {"cat": 2, "dog": 3}, "val": {"cat": 2, "dog": 2}}),
    (MIXED, "--class-map 255=1", {"train": {"0": 8, "1": 8}}),
]  # fmt: skip


@pytest.mark.parametrize(("files", "start", "counts"), ADVICE)
def test_the_advice_leads_to_the_right_dataset(tmp_path, out, files, start, counts):
    ways = ways_on(make_files(tmp_path / "in", files), out)
    paste(next(way for way in ways if start in way.command))
    assert {name: split["class_counts"] for name, split in manifest(out)["splits"].items()} == counts


def test_the_flag_that_goes_without_an_unread_file_is_named_and_works(tmp_path, out):
    assert "--labels-from folder" in stop(source := make_files(tmp_path / "in", FOLDERS | {"breeds.csv": TABLE}), out)
    assert list(eager.build(source, out, labels_from="folder").classes) == ["a", "b"]


def changed(files, old, new):
    return {name: content.replace(old, new) if isinstance(content, str) else content for name, content in files.items()}


def with_label(cell):
    rows = (json.dumps({"file_name": f"{stem}.jpg", "label": cell(n)}) for n, stem in enumerate(DATA))
    return images(DATA, "{stem}.jpg") | {"metadata.jsonl": "\n".join(rows)}


COCO = known.coco(DATA)
TRAIN = "annotations/instances_train2017.json"


@pytest.mark.parametrize(
    ("files", "options", "said"),
    [
        (with_label(lambda n: {"at": n}), {}, "nested objects"),
        (with_label(lambda n: [0.5, n / 7]), {"label_type": "class"}, "list"),
        (with_label(lambda n: f"{n + 1} 3 70 4 140 5 210 6 280 7"), {}, "run lengths"),
        (COCO | {"annotations/old_train2017.json": COCO[TRAIN].replace("20, 16]", "21, 16]")}, {}, "old_train2017"),
        (changed(changed(COCO, "20, 16]", "90, 90]"), "24, 18]", "60, 44]"), {}, "reach far beyond"),
        (COCO, {"classes": "kitten,puppy"}, "label outside --classes"),
        (known.voc(DATA), {"targets": "instances"}, "box"),
        (
            images(DATA, "{stem}.jpg") | {"b.csv": "filename,xmin,ymin,xmax,ymax\n"},
            {"annotations": "b.csv"},
            "no boxes",
        ),
        (known.class_folders(DATA), {"split": "all=0.5,test=0.5"}, "reserves the split name all"),
    ],
)
def test_labels_that_cannot_be_what_they_are_taken_for(tmp_path, out, files, options, said):
    assert said in stop(make_files(tmp_path / "in", files), out, **options)


ABOUT = {
    "README.md": "Pictures such as scene000.jpg and scene001.jpg.",
    "README.roboflow.txt": "Exported on a Tuesday.",
    "LICENSE.txt": "".join(f"{stem}.jpg CC-BY by someone\n" for stem in DATA),
    "sample_submission.csv": "id,label\n" + "".join(f"{stem},0\n" for stem in DATA),
    "download.sh": "wget",
    "notes.txt": "scene004 is blurred",
}


@pytest.mark.parametrize("layout", known.OBJECT_LAYOUTS + known.CLASS_LAYOUTS)
def test_an_ordinary_input_needs_no_flag(tmp_path, out, layout):
    eager.build(make_files(tmp_path / "in", layout(DATA) | ABOUT), out)
    assert written(out) == expected(DATA, layout in known.OBJECT_LAYOUTS)


def test_classes_whose_files_are_numbered_alike_are_no_masks(tmp_path, out):
    assert eager.build(make_files(tmp_path / "in", nested("mask no_mask")), out).written == 4


def renamed(files, old, new):
    return {re.sub(rf"(^|/){old}(?=/)", rf"\1{new}", name): content for name, content in files.items()}


def in_an_unknown_format(files, data):
    """Keeps the images alone, and says the rest in a way that no reader knows."""
    files = {name: content for name, content in files.items() if name.endswith(".jpg")}
    text = {stem: " | ".join(f"{name}@{BOXES[name]}" for name in names) for stem, (*_, names) in data.items()}
    return [
        files | {f"gt/{stem}.ann": line for stem, line in text.items()},
        files | {"truth.lst": "".join(f"{stem}.jpg -> {line}\n" for stem, line in text.items())},
    ]


@settings(max_examples=80)
@given(st.data())
def test_a_disturbed_dataset_is_the_known_one_or_a_stop(tmp_path_factory, draw):
    has_objects = draw.draw(st.booleans())
    layouts = st.sampled_from(known.OBJECT_LAYOUTS if has_objects else known.CLASS_LAYOUTS)
    data = scenes(draw.draw(st.integers(8, 12)))
    files = draw.draw(layouts)(data)
    disturbance = draw.draw(st.sampled_from(["a second export", "a renamed folder", "an unknown format"]))
    if disturbance == "a second export":
        more = scenes(8, 20, ("owl", "cat"))
        other = inside("second", draw.draw(layouts)(more))
        files, data = (inside("first", files) if draw.draw(st.booleans()) else files) | other, data | more
    elif disturbance == "a renamed folder":
        old = draw.draw(
            st.sampled_from(["labels", "images", "Annotations", "annotations", "JPEGImages", "meta", "val"])
        )
        files = renamed(files, old, draw.draw(st.sampled_from([f"{old}_v2", f"my {old}", old.upper()])))
    elif has_objects:
        files = draw.draw(st.sampled_from(in_an_unknown_format(files, data)))
    folder = tmp_path_factory.mktemp("disturbed")
    try:
        eager.build(make_files(folder / "in", files), folder / "out")
    except ShardwrightError:  # a stop, or too many rejects
        assert not (folder / "out/manifest.json").exists()
        return
    assert written(folder / "out") == expected(data, has_objects)


def test_the_advice_for_twins_builds_pairs(tmp_path, out):
    files = {}
    for number in range(6):
        sharp = photo(number, 64, 48)
        files |= {
            f"sharp/{number}.png": saved(sharp, "PNG"),
            f"dim/{number}.png": saved(sharp.point(lambda v: v // 2), "PNG"),
        }
    paste(ways_on(make_files(tmp_path / "in", files), out)[0])
    assert [row["sharp"].shape for row in shardwright.read(out)] == [(48, 64, 3)] * 6


def test_an_export_of_another_format_in_a_folder_that_data_yaml_does_not_name(tmp_path, out):
    files = known.yolo(DATA) | inside("second", known.labelme(scenes(8, 20)))
    assert "second/train/scene020.json" in stop(make_files(tmp_path / "in", files), out)

"""What folders stand for, and the warnings about classes."""

import json
import re

import numpy as np
import pytest
from PIL import Image

import shardwright
from shardwright.core.errors import DamageError, ShardwrightError, UsageError
from shardwright.core.results import BuildResult
from shardwright.report.summary import summary_lines
from tests.dry import Dry
from tests.eager import build, verify
from tests.helpers import make_files, photo, records, saved


@pytest.fixture
def dry(tmp_path):
    return lambda folders, **options: Dry(
        make_files(tmp_path, [f"{folder}/{n}.jpg" for folder in folders.split() for n in (1, 2)]), **options
    )


NONE = "no label"


@pytest.mark.parametrize(
    ("folders", "options", "expected"),
    [
        ("data/cat data/dog", {}, "train:cat train:dog"),
        ("a/b/train/cat a/b/train/dog a/b/test/cat", {}, "train:cat train:dog test:cat"),
        (
            "seg_train/seg_train/sea seg_train/seg_train/sky seg_test/seg_test/sea seg_pred/seg_pred",
            {},
            "train:sea train:sky test:sea pred:",
        ),
        ("train/images/cat train/images/dog val/cat/x", {}, "train:cat train:dog val:cat"),
        ("train/n1/images train/n2/images val/images test/images", {}, "train:n1 train:n2 val: test:"),
        ("train/cat train/dog test", {}, "train:cat train:dog test:"),
        ("train/cat train/dog test1", {}, "train:cat train:dog test:"),
        ("train/cat train/dog test/unknown", {}, "train:cat train:dog test:"),
        ("train/cat train/unknown test/unknown", {}, "train:cat train:unknown test:unknown"),
        ("bullet_train bus", {}, "train:bullet_train train:bus"),
        ("bullet_train blood_test", {"splits_from": "none"}, "train:bullet_train train:blood_test"),
        ("a/abbey a/alley b/barn", {"label_level": -1}, "train:abbey train:alley train:barn"),
        ("train/a/abbey/x val/b/barn", {"label_level": 2}, "train:abbey val:barn"),
        ("data/cat data/dog", {"label_level": 1}, "train:data train:data"),
        ("1.1 1.10 1.2", {}, "train:1.1 train:1.10 train:1.2"),
        ("mask no_mask", {}, "train:mask train:no_mask"),
    ],
)
def test_splits_and_classes(dry, folders, options, expected):
    labels = dry(folders, **options).labels
    assert " ".join(":".join(labels[f"{folder}/1.jpg"]).replace(NONE, "") for folder in folders.split()) == expected


@pytest.mark.parametrize(
    ("folders", "options", "said"),
    [
        ("red_fox Red-Fox", {}, "differ only in their spelling: 'Red-Fox' and 'red_fox'"),
        ("cat c\u0430t", {}, "by a cyrillic small letter a"),
        ("cat cat\u200b", {}, "by a zero width space"),
        ("cats cat", {}, "'cat' and 'cats'"),
        ("01 1", {}, "'01' and '1'"),
        ("20240101 20240102", {"label_level": 1}, "run to 20240102.*--classes 20240101,20240102"),
        ("cat dog owl", {"classes": "cat,dog"}, r"leaves out 'owl' \(2 images\)"),
    ],
)
def test_warnings(dry, folders, options, said):
    assert re.search(said, dry(folders, **options).warnings)


@pytest.mark.parametrize(
    "folders", ["n1/images n2/images", "1 -1 11 1.1x", "C++ C# C", "0 7 999", "bus bu", "a \u0430"]
)
def test_sound_folders_get_no_warning(dry, folders):
    assert dry(folders).warnings == ""


def test_a_no_break_space_is_named(tmp_path):
    assert "by a no-break space" in Dry(make_files(tmp_path, ["red fox/1.jpg", "red\u00a0fox/1.jpg"])).warnings


@pytest.mark.parametrize(
    ("folders", "options", "expected"),
    [("b a", {}, [1, 2]), ("b a", {"classes": "b,a"}, [2, 1]), ("0 5", {}, [1, 6]), ("1 5", {}, [1, 5])],
)
def test_the_first_id(dry, folders, options, expected):
    assert [id for _, id in sorted(dry(folders, first_id=1, **options).classes.items())] == expected


def test_a_level_that_no_folder_has(dry):
    with pytest.raises(UsageError, match="--label-level 3: one is in 'b/c'"):
        dry("a/b b/c", label_level=3)


def test_an_unlabelled_split_is_never_cut_into_the_others(dry):
    with pytest.raises(UsageError, match="test has no labels"):
        dry("train/a train/b test", split="train=0.8,test=0.2")


@pytest.mark.parametrize("rule", ["filename", "metadata"])
def test_a_test_set_that_names_and_tables_leave_unlabelled(tmp_path, rule):
    make_files(tmp_path, ["train/cat.1.jpg", "test/1.jpg", "test/2.jpg"])
    make_files(tmp_path, {"metadata.csv": "file_name,label\ncat.1.jpg,cat\n"})
    labels = Dry(tmp_path, **{"labels_from": rule} if rule == "filename" else {}).labels
    assert labels == {"train/cat.1.jpg": ("train", "cat"), "test/1.jpg": ("test", NONE), "test/2.jpg": ("test", NONE)}


@pytest.mark.parametrize(
    ("folders", "said"),
    [
        ("a/abbey a/alley b/barn b/beach", "(?s)which is the class.*level -1.*level 1.*level path"),
        ("cat/day1 cat/day2 dog/day3", "(?s)which is the class.*level 1.*level -1"),
        ("images other", "'images' .* would become a class"),
        ("1 1.0 2", "'1' and '1.0' .* would be one class"),
        ("bullet_train blood_test", "may be splits"),
    ],
)
def test_folders_with_two_readings_are_stopped(dry, folders, said):
    with pytest.raises(UsageError, match=said):
        dry(folders)


def test_tags_parted_by_spaces_are_stopped(tmp_path):
    tags = [f"{sky} {land}" for sky in ("clear", "haze") for land in ("road", "water", "road water")]
    make_files(tmp_path, [f"{n}.jpg" for n in range(6)])
    make_files(tmp_path, {"metadata.csv": "file_name,tags\n" + "".join(f"{n}.jpg,{t}\n" for n, t in enumerate(tags))})
    with pytest.raises(UsageError, match="--label-type multi"):
        Dry(tmp_path)
    assert list(Dry(tmp_path, label_type="multi").classes) == ["clear", "haze", "road", "water"]


def test_a_competitions_layout_builds_loads_and_says_what_was_inferred(tmp_path, out):
    source = make_files(tmp_path / "in", ["train/cat/1.jpg", "train/dog/1.jpg", "test/1.jpg", "test/\x85.jpg"])
    make_files(source, {"test/\x85.jpg": ""})
    result = build(source, out, max_rejects=1, schema="imagenet")
    assert result.inferred == json.loads((out / "manifest.json").read_text())["summary"]["inferred"]
    assert sorted(result.inferred.pop("Examples").split("; ")) == ["train/cat/1.jpg → cat", "train/dog/1.jpg → dog"]
    assert result.inferred == {
        "Labels": "folders",
        "Folder level": "1, below the split's folder",
        "Label type": "class",
    }
    assert "--first-id 1 --encoding jpeg" in result.warnings[0] and "test has a label" in result.warnings[1]
    assert {key: value for key, value in records(out, "test")[0].items() if "class" in key} == {"image/class/label": -1}
    assert not any("class" in key for key in shardwright.read(out, "test")[0])
    assert shardwright.load(out, "test").element_spec.shape.as_list() == [12, 16, 3]
    assert len(shardwright.load(out).element_spec) == 2 and verify(out, quick=True).ok
    assert [json.loads(line)["path"] for line in (out / "rejects.jsonl").read_text().splitlines()] == ["test/\x85.jpg"]


@pytest.mark.slow
def test_changed_ids_flat_pictures_and_growth_are_warned_of(tmp_path, out):
    source = make_files(tmp_path / "in", ["cat/1.jpg", "dog/1.jpg"])
    build(source, out)
    dark = saved(Image.fromarray(np.random.default_rng(0).integers(0, 201, (32, 32), np.uint16)), "TIFF")
    make_files(source, {"ant/dark.tif": dark, "ant/big.avif": saved(photo(0, 400, 300), "AVIF", quality=30)})
    said = "\n".join(build(source, out, overwrite=True, value_range="0:65535").warnings)
    assert "changes the id of 'cat' from 0 to 1, 'dog' from 1 to 2" in said
    assert re.search(r"1 image used little of --value-range, such as ant/dark.tif \(.*200 of 65,535", said)
    assert re.search("Converting to PNG.* times the size", said)


@pytest.mark.slow
def test_a_damaged_shard_is_never_up_to_date(pets, out):
    build(pets, out)
    (shard,) = out.glob("train-*")
    shard.write_bytes(shard.read_bytes().replace(b"JFIF", b"JFIG", 1))
    with pytest.raises(DamageError, match=f"{shard.name} is missing or damaged"):
        build(pets, out)


@pytest.mark.slow
def test_rows_are_not_counted_as_images(tmp_path, out):
    source = make_files(make_files(tmp_path / "in", ["a.jpg"]), {"metadata.csv": "file_name,label\na.jpg,x\nb.jpg,y\n"})
    with pytest.raises(ShardwrightError, match="0 of 1 image and 1 label row rejected"):
        build(source, out)
    lines = summary_lines(
        BuildResult(
            output="",
            status="built",
            found=3,
            written=1,
            rejected=1,
            ignored=1,
            reject_reasons={"row without an image": 1},
        ),
        1,
    )
    assert re.search("2 found: 1 written, 0 rejected, 1 ignored\n +Label rows +1 rejected", "\n".join(lines))

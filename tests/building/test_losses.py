"""Nothing is deleted by accident."""

import contextlib
import json
import shlex
import shutil

import pytest

import shardwright
from shardwright import DamageError, UsageError
from tests.building.test_leaks import HALVES, write_rows
from tests.coco import coco_export
from tests.eager import build, reshard
from tests.helpers import ROOT, digests, make_files, photo_bytes


@contextlib.contextmanager
def stopped(output, message, error=UsageError):
    before = digests(output), sorted(output.rglob("*"))
    with pytest.raises(error, match=message) as raised:
        yield raised
    assert (digests(output), sorted(output.rglob("*"))) == before


def allowed(raised):
    return {"update": True, "max_removed": raised.value.ways_on[0].options["max_removed"]}


@pytest.fixture
def source(pets, tmp_path):
    return shutil.copytree(pets, tmp_path / "in")


def test_an_update_removes_a_tenth_at_most(source, out, tmp_path):
    build(source, out, **HALVES)
    for number in range(7):
        (source / f"cat/{number}.jpg").unlink()
    for plan in (True, False):
        with stopped(out, r"remove 7 of 60 images.*such as cat/0.jpg") as raised:
            build(source, out, update=True, plan=plan, **HALVES)
    shutil.copytree(out, tmp_path / "other")
    assert build(source, out, **allowed(raised), **HALVES).changes["removed"] == 7
    excluded = make_files(tmp_path, {"x.txt": "\n".join(["cat/0.jpg", *(f"dog/{n}.jpg" for n in range(20))])}) / "x.txt"
    assert build(source, tmp_path / "other", update=True, exclude=excluded, **HALVES).written == 33


def test_images_that_are_rejected_as_they_are_converted_count(source, out):
    build(source, out)
    make_files(source, {f"cat/{n}.jpg": photo_bytes(n)[:700] for n in range(7)})
    with stopped(out, "remove 7 of 60 images"):
        build(source, out, update=True, max_rejects="50%")


def test_an_update_empties_no_split(source, out):
    shutil.move(source, make_files(source.with_name("splits"), {"test/cat/0.jpg": photo_bytes(999)}) / "train")
    build(source := source.with_name("splits"), out)
    shutil.rmtree(source / "test")
    with stopped(out, "empty the split test") as raised:
        build(source, out, update=True, max_removed="99%")
    assert list(build(source, out, **allowed(raised)).splits) == ["train"]


@pytest.mark.parametrize(
    ("kept", "loss"), [(3, "strip 17 of 20 images of their labels"), (20, "remove 20 of 40 labels")]
)
def test_a_cut_table_of_boxes(tmp_path, out, kept, loss):
    rows = ["filename,xmin,ymin,xmax,ymax,class", *(f"{n}.jpg,1,1,9,9,{name}" for name in "ab" for n in range(20))]
    source = make_files(make_files(tmp_path / "in", [f"{n}.jpg" for n in range(20)]), {"boxes.csv": "\n".join(rows)})
    build(source, out, unannotated="keep")
    make_files(source, {"boxes.csv": "\n".join(rows[: 1 + kept])})
    with stopped(out, loss) as raised:
        build(source, out, unannotated="keep", update=True)
    assert build(source, out, unannotated="keep", **allowed(raised)).annotations["written"] == kept


def test_a_missing_folder_of_labels(tmp_path, out):
    names = [*(f"train/{n}" for n in range(20)), "val/0"]
    source = make_files(tmp_path / "in", [f"images/{name}.jpg" for name in names])
    build(make_files(source, {f"labels/{name}.txt": "0 .5 .5 .4 .4" for name in names}), out)
    shutil.rmtree(source / "labels/val")
    with stopped(out, "strip every image of the split val of its labels"):
        build(source, out, update=True)


def test_an_earlier_dataset_is_not_stripped(tmp_path, out):
    shutil.copytree(ROOT / "tests/fixtures/format-1/objects", out)
    source = shutil.copytree(ROOT / "tests/fixtures/inputs/objects", tmp_path / "in")
    document = json.loads((path := source / "train/_annotations.coco.json").read_text())
    path.write_text(json.dumps(document | {"annotations": document["annotations"][:5]}))
    with stopped(out, "strip 1 of 6 images"):
        build(source, out, update=True, targets="instances", resize=24, **HALVES)


@pytest.mark.parametrize("name", ["history.jsonl", "test-00000-of-00001.tfrecord.sources"])
def test_an_update_needs_its_index(source, out, name):
    build(source, out, resize=16, **HALVES)
    (source / "cat/0.jpg").unlink()
    build(source, out, update=True, resize=16, **HALVES)
    (out / "index" / name).unlink()
    (source / "cat/1.jpg").rename(source / "cat/renamed.jpg")
    with stopped(out, f"{name} is missing or damaged", DamageError):
        build(source, out, update=True, resize=16, **HALVES)


def test_a_class_that_no_image_has_can_be_dropped(source, out):
    build(source, out)
    (source / "cat").rename(source / "kitten")
    result = build(source, out, update=True)
    assert "cat" in result.classes and "'cat' any more" in "".join(result.warnings)
    assert build(source, out, update=True, drop_unused_classes=True).classes == {"bird": 0, "dog": 2, "kitten": 3}
    assert {row["label"] for row in shardwright.read(out, decode=False)} == {0, 2, 3}


def test_a_build_onto_its_own_input_keeps_every_split(pets, out, tmp_path):
    build(pets, out, **HALVES)
    (tmp_path / "link").symlink_to(out)
    for source in (out / "train*", tmp_path / "link/train*", {"train": out / "train*"}):
        with stopped(out, r"would delete .*test-00000"):
            build(source, out, overwrite=True)
    with stopped(out, "would lose label"):
        build(out, out, overwrite=True, labels_from="none")
    with stopped(out, "would lose 3 images"):
        build(out, out, overwrite=True, max_pixels=58 * 36)
    assert build(out, out, overwrite=True, resize=16).written == 60


def test_a_build_onto_its_own_input_keeps_masks_and_columns(tmp_path, out):
    build(coco_export(tmp_path / "coco", 4), out, targets="instances")
    with stopped(out, "would lose image/object/mask"):
        build(out, out, overwrite=True, targets="boxes")
    build(out, out, overwrite=True, resize=16)
    assert {row["image/object/mask"].shape for row in shardwright.read(out)} == {(1, 16, 16)}
    build(tmp_path / "coco", out, overwrite=True, keep_columns="id,file_name")
    with stopped(out, r"would lose id \(--keep-columns id"):
        build(out, out, overwrite=True, keep_columns="file_name")
    assert build(out, out, overwrite=True).annotations["written"] == 4
    assert len({row["id"] for row in shardwright.read(out)}) == 4


@pytest.mark.parametrize(
    "names",
    [
        ["train-00000-of-00003.parquet", "train-00002-of-00003.parquet"],
        ["train-00000-of-00003-0a1b2c3d4e5f6071.parquet", "train-00002-of-00003-f6e5d4c3b2a19080.parquet"],
        ["part_1_of_3.parquet", "part_3_of_3.parquet"],
    ],
)
def test_a_missing_part(tmp_path, out, names):
    (source := tmp_path / "in").mkdir()
    paths = [write_rows(source / name, range(4 * at, 4 * at + 4)) for at, name in enumerate(names)]
    for given in (source, source / "*.parquet"):
        with pytest.raises(UsageError, match=r"in/(train-00001-of|part_2_of).* is missing") as raised:
            build(given, out)
    with pytest.raises(UsageError, match="is missing"):
        build(shutil.make_archive(tmp_path / "all", "zip", source), out)
    (glob,) = shlex.split(str(raised.value).rpartition("such as ")[2].removesuffix("."))
    assert build(glob, out).written == build(paths, tmp_path / "listed").written == 8


def test_a_missing_part_of_other_inputs(pets, out, tmp_path):
    build(pets, out, num_shards=3)
    for path in sorted(out.glob("*.tfrecord"))[:2]:
        make_files(tmp_path / "records", {path.name: path.read_bytes()})
        shutil.make_archive(tmp_path / "tars" / path.stem, "tar", pets)
    for job, source in ((build, "records"), (reshard, "records"), (build, "tars")):
        with pytest.raises(UsageError, match=r"train-00002-of-00003\.\w+ is missing"):
            job(tmp_path / source, tmp_path / "new")
    assert reshard(tmp_path / "records/train-0000[01]*", tmp_path / "new").written > 30

"""--update, --exclude, and --classes from another dataset."""

import shutil
from collections import Counter

import pytest

from shardwright.core.errors import ShardwrightError, UsageError
from shardwright.core.hashing import hash64
from shardwright.discovery.class_ids import keeping_ids
from shardwright.sources.folder import FolderSource
from tests import in_process
from tests.dry import Dry
from tests.eager import build, verify
from tests.helpers import ROOT, digests, make_files, manifest, photo_bytes, records, rejects
from tests.labels.test_annotations import coco

OPTIONS = {"split": "train=0.6,test=0.4", "resize": 24, "num_shards": 2}


def contents(output):
    return {
        record["filename"].decode(): (split, record["label"], record["image"])
        for split in manifest(output)["splits"]
        for record in records(output, split)
    }


@pytest.fixture
def source(pets, tmp_path):
    return shutil.copytree(pets, tmp_path / "in")


def a_week_later(source):
    make_files(source, {f"ant/{n}.jpg": photo_bytes(900 + n) for n in range(5)} | {"dog/2.jpg": photo_bytes(999)})
    (source / "cat/1.jpg").rename(source / "dog/was a cat.jpg")
    (source / "bird/3.jpg").unlink()
    (source / "bird/4.jpg").touch()


@pytest.mark.parametrize("compression", ["none", "gzip"])
@pytest.mark.slow_but_first
def test_an_update_keeps_ids_splits_and_pixels_and_reads_only_what_changed(source, out, monkeypatch, compression):
    build(source, out, compression=compression, **OPTIONS)
    before, read, real = contents(out), set(), FolderSource.read
    a_week_later(source)
    monkeypatch.setattr(
        FolderSource,
        "read",
        lambda self, files, options: (read.update(f.name for f in files), real(self, files, options))[1],
    )
    result = in_process.build(source, out, update=True, **OPTIONS)
    after = contents(out)
    assert result.changes == {"added": 5, "changed": 1, "relabelled": 1, "removed": 1, "unchanged": 57}
    assert result.classes == {"bird": 0, "cat": 1, "dog": 2, "ant": 3}
    assert read == {"dog/2.jpg", "dog/was a cat.jpg", "bird/4.jpg", *(f"ant/{n}.jpg" for n in range(5))}
    split, _, image = before.pop("cat/1.jpg")
    assert after["dog/was a cat.jpg"] == (split, 2, image)
    assert after["dog/2.jpg"][0] == before["dog/2.jpg"][0] and after["dog/2.jpg"] != before.pop("dog/2.jpg")
    assert before.keys() - after.keys() == {"bird/3.jpg"} and all(
        after.get(name, was) == was for name, was in before.items()
    )
    assert Counter(after[f"ant/{n}.jpg"][0] for n in range(5)) == {"train": 3, "test": 2}
    names = [record["filename"].decode() for record in records(out)]
    assert names == sorted(names, key=lambda name: hash64(0, "order 0", name)) and verify(out, quick=True).ok
    assert all(name in (out / "report.html").read_text() for name in ("bird/3.jpg", "relabelled"))
    assert in_process.build(source, out, update=True, **OPTIONS).status == "up to date"


@pytest.mark.slow
def test_a_stopped_update_leaves_the_old_dataset_and_resumes(source, out, monkeypatch):
    options = OPTIONS | {"augment": "rotate", "copies": 2, "drop_duplicates": True}
    build(source, out, **options)
    before, old_images = digests(out, "[!.]*"), {record["image"] for record in records(out)}
    a_week_later(source)
    shutil.copy(source / "dog/5.jpg", source / "ant/a copy.jpg")
    with monkeypatch.context() as patch, pytest.raises(ShardwrightError, match="on purpose"):
        patch.setattr(
            "shardwright.writing.publish.commit", lambda *_: exec("raise E('on purpose')", {"E": ShardwrightError})
        )
        in_process.build(source, out, update=True, **options)
    assert digests(out, "[!.]*") == before
    result = build(source, out, update=True, **options)
    assert (result.reused, sorted(rejects(out))) == (63, ["ant/a copy.jpg", "dog/5.jpg"])  # their labels differ
    made_anew = {record["filename"][:4] for record in records(out) if record["image"] not in old_images}
    assert made_anew - {b"dog/"} == {b"ant/"}


@pytest.mark.slow
def test_an_update_mends_a_damaged_shard_and_refuses_other_records(source, out):
    build(source, out, **OPTIONS)
    before, shard = digests(out, "*.tfrecord"), next(out.glob("test-*"))
    with pytest.raises(UsageError, match=r"cannot keep the records.*--resize changed from 24x24 to none"):
        build(source, out, update=True, config="none", split=OPTIONS["split"])
    shard.write_bytes(shard.read_bytes().replace(b"JFIF", b"JFIG", 1))
    assert build(source, out, update=True, **OPTIONS).changes["unchanged"] == 60
    assert digests(out, "*.tfrecord") == before


def test_a_dataset_of_the_first_release(tmp_path, out):
    shutil.copytree(ROOT / "tests/fixtures/format-1/images", out)
    before, options = contents(out), manifest(out)["options"]
    source = make_files(
        tmp_path / "in", {name: image for name, (_, _, image) in before.items()} | {"amber/0.jpg": photo_bytes(0)}
    )
    moved = next(name for name, (split, label, _) in before.items() if (split, label) == ("test", 0))
    (source / moved).rename(source / "red/moved.png")
    result = build(source, out, update=True, split=options["split"], num_shards=2)
    assert result.changes == {"added": 1, "changed": 0, "relabelled": 1, "removed": 0, "unchanged": 5}
    assert result.classes == {"blue": 0, "red": 1, "amber": 2} and contents(out)["red/moved.png"] == (
        "test",
        1,
        before.pop(moved)[2],
    )
    assert before.items() < contents(out).items()


@pytest.mark.slow
def test_corrected_boxes_are_placed_on_the_old_pixels(tmp_path, out):
    options = {"resize": 32, "augment": "rotate,flip", "copies": 2, "targets": "boxes"}
    source = make_files(tmp_path / "in", {"a.jpg": photo_bytes(0, 40, 20), "x.json": coco()})
    build(source, out, **options)
    make_files(source, {"x.json": coco(annotations=[{"bbox": [10, 5, 20, 10]}])})
    assert build(source, out, update=True, **options).changes["relabelled"] == 1
    build(source, tmp_path / "fresh", **options)
    assert digests(out, "*.tfrecord") == digests(tmp_path / "fresh", "*.tfrecord")


@pytest.mark.slow
def test_excluded_images_are_counted_and_move_no_others(pets, out, tmp_path):
    build(pets, out, **OPTIONS)
    before = contents(out)
    make_files(tmp_path, {"x.txt": f'cat\\1.jpg\r\n\r\n"dog/2.jpg"\r\n{pets}/dog/3.jpg\r\nnone.jpg'.encode("utf-16")})
    result = build(pets, out, exclude=tmp_path / "x.txt", overwrite=True, max_rejects=0, **OPTIONS)
    assert (result.found, result.written, result.excluded, result.ignored, rejects(out)) == (60, 57, 3, 3, {})
    assert contents(out) == {
        name: was for name, was in before.items() if name not in ("cat/1.jpg", "dog/2.jpg", "dog/3.jpg")
    }
    assert "1 of the 4 names in --exclude fit no image" in result.warnings[-1]


@pytest.mark.parametrize("named", ["", "manifest.json"])
def test_classes_from_another_dataset(tmp_path, named):
    dry = Dry(
        make_files(tmp_path, ["red/1.jpg", "green/1.jpg"]), classes=ROOT / "tests/fixtures/format-1/images" / named
    )
    assert (dry.classes, list(dry.rejects)) == ({"blue": 0, "red": 1}, ["green/1.jpg"])


def test_new_classes_never_take_an_old_id():
    assert keeping_ids({"b": 0, "d": 1}, {"a": 0, "b": 1}, False)[0] == {"b": 0, "d": 1, "a": 2}
    assert keeping_ids({"1": 1, "9": 9}, {"1": 1, "5": 5}, False)[0] == {"1": 1, "5": 5, "9": 9}
    with pytest.raises(UsageError, match="'a' would now have 0"):
        keeping_ids({"b": 0}, {"a": 0, "b": 1}, True)

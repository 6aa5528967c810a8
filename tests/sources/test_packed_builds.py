"""Whole builds, for what only they show: the records, the spool, resuming and stores."""

import numpy as np
import pyarrow as pa
import pytest

import shardwright
from shardwright import ShardwrightError, UsageError
from shardwright.discovery.inputs import Inputs
from shardwright.options.build import BuildOptions
from tests.eager import build
from tests.helpers import digests, make_files, photo_bytes
from tests.sources.made import photos, take, tarred, zipped

FILES = photos(*(f"{name}/{number}.jpg" for name in ("cat", "dog") for number in range(6)))


def shards(output):
    found = digests(output, "*.tfrecord")
    assert found and not (output / ".shardwright").exists()
    return found


@pytest.mark.slow
def test_an_archive_gives_the_shards_of_its_folder_and_leaves_no_spool(tmp_path, out):
    options = {"split": [0.5, 0.5], "augment": "flip", "drop_duplicates": True}
    archive = make_files(tmp_path, {"a.tgz": tarred({f"pets/{name}": FILES[name] for name in FILES}, "gz")}) / "a.tgz"
    assert build(archive, out, plan=True, **options).written == 12 and not out.exists()
    with pytest.raises(UsageError, match="does not exist"):
        build(archive, out, labels_from="nope.csv")
    assert not out.exists()
    build(archive, out, **options)
    build(make_files(tmp_path / "loose", FILES), tmp_path / "expected", **options)
    assert build(archive, out, **options).status == "up to date"
    assert shards(out) == shards(tmp_path / "expected")


@pytest.mark.slow
def test_a_failed_build_keeps_its_spool_and_its_parts(tmp_path, out):
    archive = make_files(tmp_path, {"a.tgz": tarred(FILES | {"cat/bad.jpg": b"x"}, "gz")}) / "a.tgz"
    with pytest.raises(ShardwrightError, match="--max-rejects"):
        build(archive, out, max_rejects=0)
    assert list((out / ".shardwright/spool").iterdir())
    assert build(archive, out, max_rejects=1).reused == 12 and shards(out)


def test_a_frame_of_arrays_and_then_its_own_records(tmp_path, out):
    frame = pa.table({"image": [photo_bytes(1), photo_bytes(2)], "label": ["b", "a"], "split": ["train", "other"]})
    build(frame, out, classes="b,x,a", encoding="tensor")
    result = build(out, tmp_path / "again", encoding="raw", schema="imagenet")
    assert result.classes == {"b": 0, "x": 1, "a": 2} and list(result.splits) == ["train", "other"]
    (before,), (after,) = shardwright.read(out, "other"), shardwright.read(tmp_path / "again", "other")
    assert np.array_equal(before["image"], after["image/encoded"]) and after["image/class/label"] == 2
    assert before["filename"] == after["image/filename"]


@pytest.mark.parametrize("given", ["a.zip", ["x", "y"]])
def test_find_images_on_a_cluster_asks_for_a_folder_to_unpack_into(tmp_path, monkeypatch, given):
    monkeypatch.chdir(make_files(tmp_path, {"a.zip": zipped(FILES)} | photos("x/1.jpg", "y/1.jpg")))
    with pytest.raises(UsageError, match=r"FindImages needs a folder .*--temp_location"):
        Inputs.at(given, None, BuildOptions(), ()).check()


@pytest.mark.services
def test_archives_and_their_spool_on_a_store(s3):
    table = "file,label\n" + "".join(f"{name},{name[0]}\n" for name in FILES)
    cats = {name: data for name, data in FILES.items() if name.startswith("cat")}
    s3.write("in/1.zip", zipped(cats | {"metadata.csv": table}))
    s3.write("in/2.tar.gz", tarred({name: FILES[name] for name in FILES.keys() - cats}, "gz"))
    assert build(s3.path("in"), s3.path("out")).classes == {"c": 0, "d": 1}
    assert not list(s3.walk("out/.shardwright"))
    assert take(s3.path("out")).data == FILES

import hashlib
import itertools
import shutil
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

from shardwright import ShardwrightError, UsageError, pipeline
from tests.helpers import (
    by_name,
    digests,
    make_files,
    manifest,
    photo_bytes,
    pixels_of,
    raw_records,
    records,
    rejects,
    run,
)
from tests.pool import build, verify, write_examples


def test_the_default_record_and_manifest(pets, out):
    result = build(pets, out)
    record = next(record for record in records(out) if record["filename"] == b"cat/3.jpg")
    assert record == {
        "image": (pets / "cat/3.jpg").read_bytes(), "label": 1, "label_text": b"cat", "height": 36, "width": 43,
        "depth": 3, "format": b"jpeg", "filename": b"cat/3.jpg",
    }  # fmt: skip
    data = (out / "train-00000-of-00001.tfrecord").read_bytes()
    found = manifest(out)
    (shard,) = found["splits"]["train"]["shards"]
    assert (found["format_version"], found["classes"]) == (2, {"bird": 0, "cat": 1, "dog": 2})
    assert (shard["records"], shard["bytes"], shard["sha256"]) == (
        60,
        len(data),
        hashlib.sha256(data).hexdigest(),
    )
    assert (result.found, result.written, result.bytes_out) == (60, 60, len(data))
    assert result.bytes_in == sum(path.stat().st_size for path in pets.glob("*/*"))
    assert rejects(out) == {} and not list(out.glob(".*"))


@pytest.mark.slow
def test_the_imagenet_schema(pets, out):
    build(pets, out, schema="imagenet")
    record = next(record for record in records(out) if record["image/filename"] == b"dog/0.jpg")
    assert record == {
        "image/encoded": (pets / "dog/0.jpg").read_bytes(), "image/class/label": 2, "image/class/text": b"dog",
        "image/class/synset": b"dog", "image/height": 36, "image/width": 40, "image/channels": 3,
        "image/colorspace": b"RGB", "image/format": b"JPEG", "image/filename": b"dog/0.jpg",
    }  # fmt: skip
    assert verify(out).ok


def test_shards_respect_the_cap_evenly_and_hold_one_shuffle(pets, out):
    build(pets, out, augment="rotate", copies=3, keep_original=True, shard_size="50KB")
    shards = sorted(out.glob("train-*"))
    sizes, longest = (
        [shard.stat().st_size for shard in shards],
        max(len(r) + 16 for s in shards for r in raw_records(s)),
    )
    assert max(sizes) <= 50_000 and max(sizes) - min(sizes) <= 2 * longest and len(shards) <= sum(sizes) / 48_000 + 1
    written = records(out)
    assert set(Counter(record["filename"] for record in written).values()) == {4}
    assert len({record["image"] for record in written}) == 240
    assert sum(record["image"] == (pets / record["filename"].decode()).read_bytes() for record in written) == 60
    neighbours = list(itertools.pairwise(written))
    assert sum(a["filename"] == b["filename"] for a, b in neighbours) < 12
    assert 55 < sum(a["label"] == b["label"] for a, b in neighbours) < 105


@pytest.mark.slow
def test_only_training_is_augmented_and_copies_stay_in_it(pets, out):
    build(pets, out, split="train=0.6,validation=0.3,test=0.1", augment="noise=5:9", copies=2)
    splits = {split: records(out, split) for split in ("train", "validation", "test")}
    for split, per_class in (("train", 24), ("validation", 6), ("test", 2)):
        assert Counter(record["label"] for record in splits[split]) == dict.fromkeys(range(3), per_class)
        assert {r["image"] == (pets / r["filename"].decode()).read_bytes() for r in splits[split]} == {split != "train"}
    assert sum(len({record["filename"] for record in found}) for found in splits.values()) == 60


@pytest.mark.slow
def test_a_python_without_the_optional_system_calls(pets, out):
    script = """
import os, sys
for name in ("memfd_create", "posix_fadvise", "sched_getaffinity"):
    vars(os).pop(name, None)
from shardwright.pipeline import build
build(*sys.argv[1:])
"""
    subprocess.run([sys.executable, "-c", script, pets, out], check=True)
    assert verify(out, quick=True).ok


@pytest.mark.slow
def test_the_same_bytes_with_any_workers_from_any_place(pets, tmp_path):
    flags = (
        "--split train=0.8,test=0.2 --augment flip,rotate,noise --copies 2 --compression gzip --num-shards 3".split()
    )
    for workers, source in ((1, pets), (2, shutil.copytree(pets, tmp_path / "elsewhere"))):
        assert run("build", source, tmp_path / str(workers), "--workers", workers, *flags).returncode == 0
    options = {name[2:].replace("-", "_"): value for name, value in zip(flags[::2], flags[1::2], strict=True)}
    build(pets, tmp_path / "here", **options)
    build(pets, tmp_path / "seeded", seed=1, **options)
    one, two, here, seeded = (digests(tmp_path / name, "*.gz") for name in ("1", "2", "here", "seeded"))
    assert one == two == here and len(one) == 6
    assert not set(one.values()) & set(seeded.values())
    assert digests(tmp_path / "1") == digests(tmp_path / "here")


@pytest.mark.slow
def test_a_users_function_runs_in_the_workers(pets, out):
    def stamp(pixels, rng):
        pixels[0, 0] = mark
        return pixels[: rng.integers(5, 30)]

    mark = (1, 2, 3)
    pipeline.build(pets, out, augment=["flip", stamp], encoding="png", workers=2)
    written = records(out)
    assert {tuple(pixels_of(record)[0, 0]) for record in written} == {mark}
    assert len({record["height"] for record in written}) > 10
    assert build(pets, out, augment=["flip", stamp], encoding="png").status == "up to date"
    mark = (4, 5, 6)
    with pytest.raises(UsageError, match="function has changed"):
        build(pets, out, augment=["flip", stamp], encoding="png")


@pytest.fixture
def dirty(pets, tmp_path):
    broken = {
        "cat/empty.jpg": "",
        "cat/page.jpg": "<html>",
        "dog/a.jpg": "<html>",
        "dog/cut.jpg": photo_bytes(0)[:800],
    }
    return make_files(shutil.copytree(pets, tmp_path / "dirty"), broken | {"dog/notes.txt": "hello"})


@pytest.mark.slow
def test_too_many_rejects_fail_the_build_and_a_higher_limit_reuses_the_work(dirty, out):
    options = {"augment": "flip", "copies": 3}
    with pytest.raises(ShardwrightError, match=rf"4 of 64 images.*5%.*not an image \(2\).*{out}/rejects.jsonl"):
        build(dirty, out, **options)
    assert len(rejects(out)) == 4 and not list(out.glob("train-*")) and not (out / "manifest.json").exists()
    result = build(dirty, out, max_rejects=4, **options)
    assert (result.found, result.written, result.rejected, result.ignored, result.reused) == (
        65,
        60,
        4,
        1,
        60,
    )
    assert len((out / "rejects.jsonl").read_text().splitlines()) == 4
    assert rejects(out)["cat/empty.jpg"] == "empty file" and len(by_name(out)) == 60


def test_nothing_usable_is_no_dataset_whatever_the_limit(tmp_path, out):
    with pytest.raises(ShardwrightError, match="nothing to write"):
        build(make_files(tmp_path / "in", {"a/1.jpg": ""}), out, max_rejects="100%")


@pytest.mark.slow
def test_the_size_limit_is_the_largest_file_taken(pets, out):
    limit = sorted(path.stat().st_size for path in pets.glob("*/*"))[-2]
    build(pets, out, max_file_size=limit)
    assert [reason.partition(":")[0] for reason in rejects(out).values()] == ["file too large"]


@pytest.mark.parametrize("options", [{}, {"encoding": "tensor", "compression": "gzip", "shard_size": "400KB"}])
@pytest.mark.slow_but_first
def test_a_plan_writes_nothing_and_comes_close(pets, out, options):
    options |= {"split": "train=0.8,test=0.2", "augment": "rotate", "copies": 2}
    planned = build(pets, out, plan=True, **options)
    assert not out.exists()
    built = build(pets, out, **options)
    assert (planned.status, planned.classes, planned.found) == ("planned", built.classes, 60)
    for name, split in built.splits.items():
        assert (
            planned.splits[name] == pytest.approx(split, rel=0.2)
            and planned.splits[name]["records"] == split["records"]
        )
    assert planned.estimate["seconds"] > 0 and planned.estimate["peak_disk_bytes"] > built.bytes_out
    assert any("times the size" in warning for warning in planned.warnings) == ("encoding" in options)


@pytest.mark.slow
def test_rows_stream_into_capped_shards_in_their_order(out):
    rows = ({"n": n, "blob": bytes(n % 50)} for n in range(3000))
    result = write_examples(
        {"train": rows, "Test": [{"n": -1, "blob": b""}]}, out, shard_size="20KB", compression="zlib"
    )
    assert [record["n"] for record in records(out)] == list(range(3000))
    assert all(sum(len(record) + 16 for record in raw_records(shard)) <= 20_000 for shard in out.glob("train-*"))
    assert result.splits["test"]["records"] == 1 and verify(out).ok
    with pytest.raises(UsageError, match="overwrite=True"):
        write_examples([{"n": 1}], out)
    write_examples([{"n": 1}], out, overwrite=True)
    assert sorted(digests(out)) == [
        "index/train-00000-of-00001.tfrecord.idx",
        "manifest.json",
        "train-00000-of-00001.tfrecord",
    ]


@pytest.mark.parametrize(
    ("rows", "complaint"),
    [
        ([], "no rows"),
        ([{"a": 1}, {"b": 1}], "Row 1: It differs"),
        ([{"a": 1}, {"a": 0.5}], "Row 1: 'a' is float here"),
        ([{"a": np.zeros(2)}, {"a": np.zeros(2, int)}], "Row 1: 'a' is an array of int64"),
        ([{"a": None}], "Row 0: .*'a'"),
    ],
)
def test_rows_that_no_one_parser_reads_leave_nothing_behind(out, rows, complaint):
    with pytest.raises(UsageError, match=complaint):
        write_examples(rows, out)
    assert not out.exists()

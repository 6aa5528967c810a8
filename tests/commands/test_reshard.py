import json
import random
import shutil
from collections import Counter
from dataclasses import replace

import msgspec
import numpy as np
import pytest
import tensorflow_datasets as tfds

import shardwright
from shardwright import DamageError, StorageError, UsageError, pipeline, to_example
from shardwright.commands.reshard import ordering, scanning
from shardwright.commands.reshard.inputs import find_inputs, merged_manifest
from shardwright.commands.reshard.options import ReshardOptions
from shardwright.commands.reshard.references import ReshardJob
from shardwright.dataset.manifest import read_manifest
from shardwright.storage import folder_at
from shardwright.transforms.reshard import OrderRecords, ScanRecords
from shardwright.transforms.tfrecord_sink import ShardSink
from shardwright.writing import publish
from tests import eager, job_server, servers
from tests.commands.test_bad_files import LFS, verified
from tests.containers.test_records import framed
from tests.eager import Collection
from tests.helpers import IN_PROCESS, digests, make_files, manifest, photo_bytes, raw_records, records, run

tfds.core.utils.gcs_utils._is_gcs_disabled = True
NUMBERS = [b"%d" % number for number in range(1000)]


def reshard(inputs, output, **options):
    return job_server.call(pipeline.reshard, inputs, output, workers=2, **options)


def stored(output, split="train"):
    return [record for shard in sorted(output.glob(f"{split}-*")) for record in raw_records(shard)]


def planned(inputs, output, **options):
    """The job's steps up to its sink, without Beam: the records of each split, and the scan."""
    job = ReshardJob(output=folder_at(output), options=ReshardOptions(**options), inputs=tuple(map(folder_at, inputs)))
    found = find_inputs(job)
    scanned = Collection([found]) | ScanRecords(job)
    (ordered,), splits = (scanned | OrderRecords(job, Collection([found]))).elements, {}
    for part in sorted(ordered.parts):
        splits.setdefault(part.split, []).extend(
            job.staging.records(part.id, job.staging.notes(part.id), range(part.records))
        )
    return splits, scanned.elements[0]


def test_any_records_go_through_in_their_order(tmp_path, out):
    odd = [b"", b"\xff" * 300, to_example({"n": 1}), framed([b"inner"])]
    files = {"in/part-10": framed(odd, "zlib"), "in/part-9": framed(NUMBERS), "in/a-test.gz": framed([b"t"], "gzip")}
    make_files(tmp_path, files | {"last": framed([b"z"])})
    result = reshard([tmp_path / "in", tmp_path / "last"], out, shard_size=5000, compression="gzip")
    assert (stored(out), stored(out, "test")) == ([*NUMBERS, *odd, b"z"], [b"t"])
    assert (result.written, result.splits["train"]["shards"]) == (1006, 4)
    assert (verified(out).status, verified(out).warnings) == ("intact", [])
    assert verified(out).has_manifest and not (out / ".shardwright").exists()
    assert [row["record"] for row in shardwright.read(out)] == stored(out)
    assert list(shardwright.load(out, "test")) == [{"record": b"t"}]


@pytest.mark.slow
def test_a_dataset_of_ours_stays_one_even_in_place(dataset, out):
    shutil.copytree(dataset, out)
    reshard(out, out, num_shards=2, overwrite=True)
    before, after = manifest(dataset), manifest(out)
    assert all(stored(out, split) == stored(dataset, split) for split in ("train", "test"))
    assert all(after[key] == before[key] for key in ("classes", "features", "image_shape", "encoding", "label_type"))
    assert after["splits"]["test"]["class_counts"] == before["splits"]["test"]["class_counts"]
    assert len(list(out.glob("*.tfrecord"))) == 4 and verified(out).ok
    assert tfds.builder_from_directory(out).info.features["label"].names == ["dog", "cat", "bird"]
    assert [label for _, label in shardwright.load(out)] == [record["label"] for record in records(dataset)]


@pytest.mark.slow
def test_splitting_and_shuffling_a_dataset_of_ours_counts_its_classes_anew(dataset, out):
    reshard(dataset / "train-*", out, split="train=0.75,validation=0.25", shuffle=True)
    assert sorted(stored(out) + stored(out, "validation")) == sorted(stored(dataset))
    for split, each in (("train", 12), ("validation", 4)):
        counted = Counter(record["label_text"].decode() for record in records(out, split))
        assert manifest(out)["splits"][split]["class_counts"] == counted == dict.fromkeys(["bird", "cat", "dog"], each)


def test_the_shuffle_is_seeded_whole_and_the_same_however_the_work_is_cut(tmp_path, out, monkeypatch):
    source = [make_files(tmp_path / "in", {"a": framed(NUMBERS[:400]), "b": framed(NUMBERS[400:], "gzip")})]
    one, other = (planned(source, out, shuffle=True, seed=seed)[0]["train"] for seed in (1, 2))
    monkeypatch.setattr(scanning, "_SPAN_BYTES", 999)
    for module in (scanning, ordering):
        monkeypatch.setattr(module, "REFERENCE_RECORDS", 70)
    assert planned(source, out, shuffle=True, seed=1)[0]["train"] == one != other
    assert sorted(one, key=int) == NUMBERS
    places = np.array(list(map(int, one)))
    assert abs(np.corrcoef(places, range(1000))[0, 1]) < 0.1 and 300 < np.abs(np.diff(places)).mean() < 370
    splits, _ = planned(source, out, split="a=0.7,b=0.299,c=0.001")
    assert {name: len(each) for name, each in splits.items()} == {"a": 700, "b": 299, "c": 1}
    assert sorted(splits["b"], key=int) == splits["b"] and 130 < sum(int(n) < 500 for n in splits["b"]) < 170


@pytest.mark.parametrize("seed", range(12))
def test_workers_that_share_a_file_find_what_one_reader_finds(tmp_path, out, monkeypatch, seed):
    rng = random.Random(seed)
    written = [rng.choice([rng.randbytes(rng.randrange(400)), b"pad" + framed(NUMBERS[:30])]) for _ in range(25)]
    frames, harmed = [bytearray(framed([record])) for record in written], rng.sample(range(0, 25, 2), seed % 4)
    for at in harmed:
        frames[at][-1] ^= 1
    monkeypatch.setattr(scanning, "_SPAN_BYTES", rng.randrange(150, 1500))
    splits, scanned = planned([make_files(tmp_path / "in", {"a": b"".join(frames)})], out, skip_damaged=bool(harmed))
    assert splits == {"train": [record for at, record in enumerate(written) if at not in harmed]}
    ends = np.cumsum([0, *map(len, frames)])
    assert [lost[:2] for _, lost in scanned.lost] == [(ends[at], ends[at + 1]) for at in sorted(harmed)]


@pytest.mark.slow
def test_damage_is_refused_or_skipped_and_listed(dataset, tmp_path, out):
    first, second, third = sorted(shutil.copytree(dataset, tmp_path / "in").glob("train-*"))
    sound, sizes = raw_records(first) + raw_records(second), [shard.stat().st_size for shard in (second, third)]
    first.write_bytes(first.read_bytes().replace(b"JFIF", b"JFIG", 1))
    second.write_bytes(second.read_bytes()[:-5])
    third.unlink()
    with pytest.raises(DamageError, match=r"train-0000.-of-00003\.tfrecord is damaged in bytes .*--skip-damaged"):
        reshard(tmp_path / "in", out)
    assert not out.exists()
    result = reshard(tmp_path / "in", out, skip_damaged=True)
    expected = [
        (first.name, 0, len(sound[0]) + 16),
        (second.name, sizes[0] - len(sound[-1]) - 16, sizes[0]),
        (third.name, 0, sizes[1]),
    ]
    assert [(lost["file"], lost["start"], lost["end"]) for lost in result.lost] == expected
    listed = map(json.loads, (out / "rejects.jsonl").read_text().splitlines())
    assert [(lost["path"], lost["start"], lost["end"]) for lost in listed] == expected
    assert stored(out) == sound[1:-1] and verified(out).ok
    assert sum(manifest(out)["splits"]["train"]["class_counts"].values()) == len(sound) - 2


def test_inputs_that_are_refused(dataset, tmp_path, out):
    shard = min(shutil.copytree(dataset, tmp_path / "in").glob("train-*"))
    shard.write_bytes(framed(raw_records(shard)[::-1]))
    make_files(tmp_path, {"pointer.tfrecord": LFS, "empty.tfrecord": b""})
    for name, complaint in (
        ("in", "its SHA-256"),
        ("pointer.tfrecord", "Git LFS"),
        ("empty.tfrecord", "no sound record"),
    ):
        with pytest.raises(shardwright.ShardwrightError, match=complaint):
            planned([tmp_path / name], out)
    for inputs in (5, [], [None], b"in"):
        with pytest.raises(UsageError, match="path"):
            pipeline.reshard(inputs, out)


def test_an_output_that_is_or_holds_an_input_loses_nothing(dataset, tmp_path, out):
    make_files(tmp_path / "theirs", {"a.tfrecord": framed(NUMBERS)})
    (tmp_path / "link").symlink_to(shutil.copytree(dataset, out))
    before = digests(tmp_path)
    for source, output, options, complaint in (
        (out, out, {}, "Pass --overwrite"),
        (tmp_path / "link/train-*", out, {"overwrite": True}, "would delete .*test-00000"),
        (tmp_path / "theirs", tmp_path / "theirs", {"overwrite": True}, "not part of a Shardwright dataset"),
    ):
        with pytest.raises(UsageError, match=complaint):
            planned([source], output, **options)
    assert digests(tmp_path) == before
    shutil.copytree(dataset, tmp_path / "theirs/earlier")
    assert planned([tmp_path / "theirs"], tmp_path / "theirs/earlier", overwrite=True)[0] == {"train": NUMBERS}


def test_an_input_that_changes_after_its_scan_is_no_damage(tmp_path, out):
    source = make_files(tmp_path / "in", {"a": framed([b"1"])})
    (part,) = planned([source], out)[1].parts
    make_files(source, {"a": framed([b"2", b"3"])})
    staging = ReshardJob(output=folder_at(out), options=ReshardOptions(), inputs=()).staging
    with pytest.raises(StorageError, match="in/a changed"):
        list(staging.records(part.id, staging.notes(part.id), range(1)))


def with_changes(manifest, classes, **image):
    features = manifest.features.changed(image=msgspec.structs.replace(manifest.features.image, **image))
    return replace(manifest, features=features.with_classes(classes))


@pytest.mark.parametrize(
    ("one", "other", "complaint"),
    [
        ({"resize": 16}, {"resize": 24}, "the size of 'image' is 16x16 in .*a, and 24x24 in .*b"),
        ({"resize": 16}, {}, "is 16x16 in .*, and not fixed"),
        ({}, {"channels": 1}, "channels of 'image' is 3 in .*, and 1"),
        ({}, {"encoding": "raw"}, "is image files of uint8 in .*, and raw pixels"),
        ({}, {"labels_from": "none"}, "the key 'label' is int64 in .*, and absent"),
    ],
)
def test_datasets_whose_records_differ_are_not_joined(one, other, complaint, tmp_path, out):
    images = make_files(tmp_path / "in", {f"{n % 2}/{n}.jpg": photo_bytes(n, 20 + n) for n in range(4)})
    eager.build(images, tmp_path / "a", **one)
    eager.build(images, tmp_path / "b", **other)
    with pytest.raises(UsageError, match=f"{complaint}.*shardwright build"):
        eager.reshard([tmp_path / "a", tmp_path / "b"], out)
    assert not out.exists() or not list(out.iterdir())


def test_third_party_files_whose_records_differ_are_not_joined(tmp_path):
    def joined(other, name="b.tfrecord"):
        files = {"a.tfrecord": {"x": 1, "y": b"?", "object/x": [0.5]}, name: other}
        make_files(tmp_path, {name: framed([to_example(row)] * 3) for name, row in files.items()})
        return eager.reshard([tmp_path / name for name in files], tmp_path / "out", overwrite=True).written

    assert joined({"x": 2, "y": b"!"}) == joined({"x": 2}, "test.tfrecord") == 6
    for other, complaint in (({"x": 2}, "'y' is bytes in .*, and absent"), ({"x": 0.5, "y": b""}, "int64 in .*float")):
        with pytest.raises(UsageError, match=complaint):
            joined(other)


def test_merging_needs_class_ids_that_agree(dataset, tmp_path, out):
    one, splits = read_manifest(folder_at(dataset)), [("train", "a"), ("train", "b")]
    other = with_changes(one, {"cat": 1, "fish": 3}, shape=(36, 7, 3), encoding="png")
    merged, warnings = merged_manifest({"a": one, "b": other}, splits, False)
    assert (merged.classes, merged.features.image.shape) == (
        {"dog": 0, "cat": 1, "bird": 2, "fish": 3},
        (36, None, 3),
    )
    assert merged.splits["train"].class_counts["cat"] == 32 and not warnings
    for classes in ({"cat": 5}, {"fish": 1}):
        (shutil.copytree(dataset, tmp_path / "b", dirs_exist_ok=True) / "manifest.json").write_bytes(
            with_changes(one, classes).to_bytes()
        )
        with pytest.raises(UsageError, match=r"class ids disagree: 'cat' is 1 in .*pets"):
            planned([dataset, tmp_path / "b/test-*"], out)


def test_the_copies_of_an_image_stay_in_one_split(dataset, tmp_path, out):
    augmented = replace(
        read_manifest(folder_at(dataset)), options={"augment": ["flip"], "copies": 2, "keep_original": False}
    )
    (shutil.copytree(dataset, tmp_path / "in") / "manifest.json").write_bytes(augmented.to_bytes())
    splits, _ = planned([tmp_path / "in"] * 2, out, split="a=0.5,b=0.5")
    assert len(splits["a"]) + len(splits["b"]) == 120 and not set(splits["a"]) & set(splits["b"])


@pytest.mark.slow
def test_a_second_run_keeps_the_shards_that_the_first_finished(dataset, out, monkeypatch):
    def fail(*_):
        raise StorageError("The disk is full.")

    with monkeypatch.context() as patch, pytest.raises(StorageError, match="disk is full"):
        patch.setattr(publish, "commit", fail)
        pipeline.reshard(dataset, out, shuffle=True, beam_args=IN_PROCESS)
    monkeypatch.setattr(ShardSink, "write_shard", fail)
    assert pipeline.reshard(dataset, out, shuffle=True, beam_args=IN_PROCESS).written == 60
    assert sorted(stored(out)) == sorted(stored(dataset))


@pytest.mark.services
def test_both_commands_between_stores_and_on_beams_runner(dataset, s3, tmp_path):
    servers.upload(dataset, s3.sub("in"))
    done = run(
        "reshard", s3.path("in"), s3.path("mixed"), "--shuffle", "--compression", "gzip", "--runner", "FnApiRunner"
    )
    assert done.returncode == 0 and "Copied 60 records" in done.stdout, done.stderr
    mixed = servers.download(s3.sub("mixed"), tmp_path / "mixed")
    assert stored(mixed) == planned([dataset], tmp_path / "local", shuffle=True)[0]["train"] and verified(mixed).ok
    assert job_server.call(pipeline.extract, s3.path("mixed"), s3.path("files"), split="test").splits == {"test": 12}
    assert {entry.name for entry in s3.sub("files").walk()} == {
        "metadata.csv",
        "classes.json",
        *(record["filename"].decode() for record in records(dataset, "test")),
    }

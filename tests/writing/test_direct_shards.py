"""Shards that are cut from the listing, and written as their images are converted."""

import json
import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardwright import StorageError
from shardwright.converting import convert_part, shard_plan
from shardwright.core.batch import runs
from shardwright.core.counts import FinishedPart
from shardwright.dataset.manifest import read_manifest
from shardwright.storage.local import LocalFolder
from shardwright.writing import shards
from shardwright.writing.cutting import cut_as_planned
from shardwright.writing.staging import Staging
from tests.eager import build, verify
from tests.helpers import digests, make_files, photo_bytes, records

CAP = 1_000_000


@pytest.fixture(scope="module")
def files():
    rng = random.Random(0)
    return {f"{n % 3}/{n}.jpg": photo_bytes(n, rng.randrange(300, 400), 260) for n in range(150)}


@pytest.fixture(scope="module")
def source(files, tmp_path_factory):
    assert min(map(len, files.values())) > shard_plan.SMALLEST
    return make_files(tmp_path_factory.mktemp("source"), files)


@pytest.fixture(scope="module")
def clean(source, tmp_path_factory):
    build(source, folder := tmp_path_factory.mktemp("clean") / "out", shard_size=CAP, workers=1)
    return folder


@pytest.fixture
def from_parts(monkeypatch):
    """The numbers of the shards that were not written directly."""
    real, numbers = shards._stage, []
    monkeypatch.setattr(shards, "_stage", lambda shard, *rest: numbers.append(shard.number) or real(shard, *rest))
    return numbers


def entries(folder, split="train"):
    return json.loads((folder / "manifest.json").read_text())["splits"][split]["shards"]


def sizes(folder):
    return [path.stat().st_size for path in sorted(folder.glob("train-*"))]


def names_by_shard(folder):
    names = iter(record["filename"].decode() for record in records(folder))
    return [[next(names) for _ in range(entry["records"])] for entry in entries(folder)]


def stop_at(monkeypatch, module, name, call):
    real, calls = getattr(module, name), []

    def stopping(*arguments, **named):
        calls.append(1)
        if len(calls) == call:
            raise StorageError("stopped")
        return real(*arguments, **named)

    monkeypatch.setattr(module, name, stopping)


def test_each_image_is_read_once_and_each_shard_written_and_read_back_once(source, out, monkeypatch, from_parts):
    reads, created, read_back = Counter(), [], []
    real_read, real_create, real_read_back = LocalFolder.read_unchanged, LocalFolder.create, shards._read_back
    monkeypatch.setattr(LocalFolder, "read_unchanged", lambda *given: reads.update(given[1:2]) or real_read(*given))
    monkeypatch.setattr(LocalFolder, "create", lambda *given, **k: created.append(given[1]) or real_create(*given, **k))
    monkeypatch.setattr(shards, "_read_back", lambda *given, **k: read_back.append(1) or real_read_back(*given, **k))
    build(source, out, shard_size=CAP, workers=1)
    assert len(reads) == 150 and sum(times > 1 for times in reads.values()) <= 20  # those of the first look
    assert not [name for name in created if name.startswith("parts/") and "." not in name]
    assert not from_parts and len(read_back) == len(entries(out)) > 3


def test_clean_input_is_as_even_and_in_the_same_order_as_when_it_is_cut_afterwards(source, clean, out, monkeypatch):
    longest = max(entry["longest_record"] for entry in entries(clean))
    assert max(sizes(clean)) <= CAP and max(sizes(clean)) - min(sizes(clean)) <= 2 * longest
    monkeypatch.setattr(shard_plan, "SMALLEST", 10**9)
    build(source, out, shard_size=CAP)
    assert records(out) == records(clean) and len(sizes(out)) == len(sizes(clean)) and verify(clean, quick=True).ok


@pytest.mark.parametrize(
    ("workers", "joined", "options"),
    [(2, [4], {}), (3, [3, 4], {"compression": "gzip"}), (8, [0, 1, 2, 3, 4], {"encoding": "tensor", "resize": 48})],
)
def test_workers_share_the_last_shards_and_change_no_byte(source, tmp_path, from_parts, workers, joined, options):
    build(source, tmp_path / "alone", num_shards=5, workers=1, **options)
    assert not from_parts
    build(source, tmp_path / "shared", num_shards=5, workers=workers, **options)
    assert sorted(from_parts) == joined and digests(tmp_path / "shared") == digests(tmp_path / "alone")


def test_a_reject_leaves_its_shard_smaller_and_the_others_as_they_were(files, clean, tmp_path, out, from_parts):
    before = names_by_shard(clean)
    broken = before[1].pop(3)
    source = make_files(tmp_path / "in", files | {broken: bytes(len(files[broken]))})
    assert build(source, out, shard_size=CAP, workers=1).rejected == 1
    assert names_by_shard(out) == before and not from_parts


@pytest.mark.parametrize("share", [0.3, 1])
def test_a_shard_that_rejects_leave_uneven_or_empty_is_cut_again(files, clean, tmp_path, out, share):
    names = names_by_shard(clean)[1]
    broken = {name: bytes(len(files[name])) for name in names[: round(share * len(names))]}
    source = make_files(tmp_path / "in", files | broken)
    assert build(source, out, shard_size=CAP, workers=1, max_rejects="50%").rejected == len(broken)
    assert max(sizes(out)) - min(sizes(out)) <= 2 * max(entry["longest_record"] for entry in entries(out))
    assert records(out) == [each for each in records(clean) if each["filename"].decode() not in broken]


def test_the_cap_holds_when_a_conversion_outgrows_the_listing(files, tmp_path, out):
    grown = photo_bytes(1, 700, 500, format="WEBP")
    source = make_files(tmp_path / "in", files | {"1/grown.webp": grown})
    build(source, out, shard_size=CAP, workers=1)
    assert max(entry["longest_record"] for entry in entries(out)) > 5 * len(grown)
    assert max(sizes(out)) <= CAP and len(records(out)) == 151


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_a_stop_costs_the_shard_in_hand_alone(source, tmp_path, out, monkeypatch, from_parts, compression):
    options = {"num_shards": 5, "workers": 1, "compression": compression}
    with monkeypatch.context() as patch, pytest.raises(StorageError, match="stopped"):
        stop_at(patch, convert_part, "convert_images", 80)
        build(source, out, **options)
    assert 55 <= build(source, out, **options).reused <= 65 and not from_parts
    build(source, tmp_path / "unbroken", **options)
    assert digests(out) == digests(tmp_path / "unbroken")


def test_finished_shards_serve_a_build_that_is_cut_otherwise(source, clean, out, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(StorageError, match="stopped"):
        stop_at(patch, convert_part, "convert_images", 140)
        build(source, out, num_shards=3, workers=1, compression="gzip")
    assert build(source, out, shard_size=CAP, workers=1).reused > 30
    assert digests(out) == digests(clean)


def test_a_shard_that_was_damaged_between_two_runs_is_made_again(source, clean, out, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(StorageError, match="stopped"):
        stop_at(patch, convert_part, "convert_images", 140)
        build(source, out, shard_size=CAP, workers=1)
    for path in out.glob(".shardwright/shards/*"):
        if not path.suffix:
            path.write_bytes(path.read_bytes() + b"more")
    build(source, out, shard_size=CAP, workers=1)
    assert digests(out) == digests(clean)


def test_a_direct_shard_that_does_not_read_back_is_never_published(source, clean, out, monkeypatch):
    def failing_disk(folder, name):
        with open(folder.path(name), "r+b") as file:
            file.seek(50_000)
            file.write(b"not what was written")

    with monkeypatch.context() as patch, pytest.raises(StorageError, match="does not read back as it was written"):
        patch.setattr(LocalFolder, "start_flush", failing_disk)
        build(source, out, shard_size=CAP, workers=1)
    assert not list(out.glob("train-*"))
    build(source, out, shard_size=CAP, workers=1)
    assert digests(out) == digests(clean)


OTHER_FORMATS = pytest.mark.parametrize("format", ["webdataset", "parquet", "arrayrecord"])


def examples(folder):
    manifest = read_manifest(place := LocalFolder(str(folder)))
    return [record for shard in manifest.shards for record in manifest.container.records(place, shard.file)]


@OTHER_FORMATS
def test_the_other_formats_are_written_once_too(source, clean, tmp_path, out, monkeypatch, from_parts, format):
    with monkeypatch.context() as patch:
        patch.setattr(Staging, "records", None)  # no part is read to survey, measure or copy it
        build(source, out, shard_size=CAP, workers=1, format=format)
    assert not from_parts and len(sizes(out)) > 3 and max(sizes(out)) <= CAP
    assert examples(out) == examples(clean) and verify(out, quick=True).ok
    build(source, tmp_path / "joined", shard_size=CAP, workers=8, format=format)
    assert len(from_parts) == len(sizes(out)) and digests(tmp_path / "joined") == digests(out)


@OTHER_FORMATS
def test_the_other_formats_resume_from_their_shards(source, clean, tmp_path, out, monkeypatch, format):
    for output in (out, tmp_path / "other"):
        with monkeypatch.context() as patch, pytest.raises(StorageError, match="stopped"):
            stop_at(patch, convert_part, "convert_images", 140)
            build(source, output, shard_size=CAP, workers=1, format=format)
    assert build(source, out, shard_size=CAP, workers=1, format=format).reused > 90
    build(source, tmp_path / "unbroken", shard_size=CAP, workers=1, format=format)
    assert digests(out) == digests(tmp_path / "unbroken")
    build(source, tmp_path / "other", shard_size=CAP, workers=1)
    assert digests(tmp_path / "other") == digests(clean)


@pytest.mark.parametrize("format", ["webdataset", "parquet"])
@pytest.mark.parametrize("name", ["1/late.png", "1/not UTF-8 \udcff.jpg"])
def test_a_record_that_needs_other_columns_than_the_first_few(files, tmp_path, out, from_parts, format, name):
    odd = photo_bytes(1, 150, 120, format="PNG") if name.endswith("png") else photo_bytes(1, 300, 260)
    source = make_files(tmp_path / "in", files | {name: odd})
    build(source, out, shard_size=CAP, workers=1, format=format)
    assert len(from_parts) == len(sizes(out)) and max(sizes(out)) <= CAP
    build(source, tmp_path / "joined", shard_size=CAP, workers=8, format=format)
    build(source, tmp_path / "plain", shard_size=CAP)
    assert digests(out) == digests(tmp_path / "joined") and examples(out) == examples(tmp_path / "plain")


def test_an_update_gives_the_shards_of_a_new_build(files, clean, tmp_path, out):
    source = make_files(tmp_path / "in", dict(list(files.items())[:140]))
    build(source, out, shard_size=CAP)
    make_files(source, dict(list(files.items())[140:]))
    build(source, out, shard_size=CAP, update=True)
    assert digests(out, "train-*") == digests(clean, "train-*")


@given(st.lists(st.lists(st.integers(0, 60), min_size=1, max_size=3), min_size=2, max_size=4), st.integers(1, 150))
def test_planned_cuts_stand_exactly_when_they_keep_the_promise(shards_of_parts, cap):
    numbered = [(shard, size) for shard, parts in enumerate(shards_of_parts) for size in parts]
    parts = [FinishedPart("train", at, str(at), size, size, 1, shard) for at, (shard, size) in enumerate(numbered)]
    totals = list(map(sum, shards_of_parts))
    is_even = all(10 * abs(total * len(totals) - sum(totals)) <= sum(totals) for total in totals)
    expected = totals if is_even and min(totals) > 0 and max(totals) <= cap else []
    assert [shard.end - shard.start for shard in cut_as_planned(parts, cap)] == expected


@given(st.lists(st.integers(0, 300_000), max_size=300))
def test_runs_keep_the_order_and_hold_little(values):
    found = list(runs(values, int))
    assert [value for run in found for value in run] == values
    assert all(0 < len(run) <= 128 and sum(run[:-1]) < 500_000 for run in found)

"""Records whose images are left out of their parts."""

import pytest

from shardwright import StorageError
from shardwright.building import job
from shardwright.storage.local import LocalFolder
from shardwright.writing import shards
from tests.helpers import digests, make_files, photo_bytes, records
from tests.in_process import build


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """Large files, among small ones, converted ones and a broken one."""
    files = {f"{n % 2}/{n}.jpg": photo_bytes(n, 400, 300) if n % 4 else photo_bytes(n) for n in range(40)}
    files |= {"0/a.bmp": photo_bytes(41, format="BMP"), "1/cut.jpg": files["1/1.jpg"][:20_000]}
    assert len(files["1/1.jpg"]) > job.SMALLEST > len(files["0/0.jpg"])
    return make_files(tmp_path_factory.mktemp("source"), files)


def size_of(files):
    return sum(file.stat().st_size for file in files)


def stop_before_shard(monkeypatch, number):
    real = shards._stage

    def stage(shard, *rest):
        if shard.number == number:
            raise StorageError("stopped")
        return real(shard, *rest)

    monkeypatch.setattr(shards, "_stage", stage)


@pytest.mark.parametrize(("options", "most"), [({}, 0.05), ({"encoding": "tensor", "resize": 64}, 0.26)])
def test_stubs_take_little_room_and_give_the_same_dataset(source, tmp_path, out, monkeypatch, options, most):
    options = options | {"num_shards": 3}
    with monkeypatch.context() as patch, pytest.raises(StorageError, match="stopped"):
        stop_before_shard(patch, 0)
        build(source, out, **options)
    staged = size_of(path for path in out.glob(".shardwright/parts/*") if not path.suffix)
    assert build(source, out, **options).reused == 41
    assert 0 < staged < most * size_of(out.glob("train-*"))
    monkeypatch.setattr(job, "SMALLEST", 10**9)
    build(source, tmp_path / "staged whole", **options)
    assert digests(out) == digests(tmp_path / "staged whole")


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_a_build_is_cut_anew_from_shards_and_stubs(source, out, monkeypatch, compression):
    with monkeypatch.context() as patch, pytest.raises(StorageError, match="stopped"):
        stop_before_shard(patch, 1)
        build(source, out, num_shards=2, compression=compression)
    assert list(out.glob(".shardwright/parts/*.moved"))
    assert build(source, out, num_shards=5).reused == 41
    kept = [record for record in records(out) if record["format"] == b"jpeg"]
    assert len(kept) == 40 and all(each["image"] == (source / each["filename"].decode()).read_bytes() for each in kept)


def test_bytes_that_differ_at_the_second_reading_are_never_written(source, out, monkeypatch):
    real, seen = LocalFolder.read_unchanged, set()

    def failing_disk(folder, name, *rest):
        data, is_again = real(folder, name, *rest), name in seen
        seen.add(name)
        return data[:9000] + bytes([data[9000] ^ 1]) + data[9001:] if is_again and name == "1/5.jpg" else data

    with monkeypatch.context() as patch, pytest.raises(StorageError, match=r"1/5\.jpg read differently"):
        patch.setattr(LocalFolder, "read_unchanged", failing_disk)
        build(source, out)
    assert not list(out.glob("train-*"))
    assert 0 < build(source, out).reused < 41

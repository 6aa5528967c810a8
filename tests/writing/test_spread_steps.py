"""No single step of a build reads or moves all of a dataset's shards."""

import itertools
from collections import defaultdict

import pytest

from shardwright import DamageError
from shardwright.storage.remote import RemoteFolder
from shardwright.transforms import base
from shardwright.updating import rerun
from shardwright.writing import commit
from tests import eager, servers
from tests.helpers import digests, make_files, photo_bytes
from tests.writing.test_replacement import Crash

NAMES = [f"{number % 2}/{number}.jpg" for number in range(6)]


def calls_by_element(monkeypatch, owner, name):
    """The arguments of each call, grouped by the element of the graph that was being processed."""
    found, elements, process, real = defaultdict(list), [0], base._CallFn.process, getattr(owner, name)

    def next_element(*arguments):
        elements[0] += 1
        return process(*arguments)

    def noted(*arguments):
        found[elements[0]].append(arguments)
        return real(*arguments)

    monkeypatch.setattr(base._CallFn, "process", next_element)
    monkeypatch.setattr(owner, name, noted)
    return found.values()


def test_a_repeated_build_checks_each_shard_once_as_an_element_of_its_own(tmp_path, out, monkeypatch):
    eager.build(source := make_files(tmp_path / "in", NAMES), out, num_shards=3)
    checks = calls_by_element(monkeypatch, rerun, "_is_whole")
    assert eager.build(source, out, num_shards=3).status == "up to date"
    shards = sorted(out.glob("train-*"))
    assert sorted([shard.file for shard, _ in calls] for calls in checks) == [[shard.name] for shard in shards]

    before = digests(out, "train-*")
    for shard in shards[1:]:
        shard.write_bytes(shard.read_bytes()[:-1] + bytes([shard.read_bytes()[-1] ^ 1]))
    with pytest.raises(DamageError, match=shards[1].name):
        eager.build(source, out, num_shards=3)
    assert eager.build(source, out, num_shards=3, update=True).status == "built"
    assert digests(out, "train-*") == before


def test_no_shard_is_hashed_if_the_input_has_changed(tmp_path, out, monkeypatch):
    eager.build(source := make_files(tmp_path / "in", NAMES), out)
    checks = calls_by_element(monkeypatch, rerun, "_is_whole")
    make_files(source, {"0/new.jpg": photo_bytes(99)})
    assert eager.build(source, out, update=True).written == 7 and not checks


def test_the_moves_on_a_store_are_shared_and_the_manifest_comes_last(store, tmp_path, out, monkeypatch):
    monkeypatch.setattr(commit, "_SHARED_MOVES", 4)
    eager.build(source := make_files(tmp_path / "in", NAMES), out, num_shards=6)
    moves = calls_by_element(monkeypatch, commit, "_move")
    eager.build(source, store.url, num_shards=6)
    *shared, last = ([target for _, _, target in calls] for calls in moves)
    assert max(map(len, shared)) == 4 and last == ["manifest.json"]
    assert sorted(itertools.chain(*shared, last)) == sorted(digests(out))
    assert digests(servers.download(store, tmp_path / "copy")) == digests(out)


@pytest.mark.parametrize("moves", [0, 3, 7, 10])
def test_a_crash_among_the_shared_moves_is_finished_by_the_next_build(s3, tmp_path, out, monkeypatch, moves):
    monkeypatch.setattr(commit, "_SHARED_MOVES", 4)
    eager.build(source := make_files(tmp_path / "in", NAMES), out, num_shards=2, seed=1)
    eager.build(source, s3.url, num_shards=3)
    real, counter = RemoteFolder.move, itertools.count()

    def move(*arguments):
        if next(counter) >= moves:
            raise Crash("on purpose")
        real(*arguments)

    with pytest.MonkeyPatch.context() as crashing, pytest.raises(Crash):
        crashing.setattr(RemoteFolder, "move", move)
        eager.build(source, s3.url, num_shards=2, seed=1, overwrite=True)
    left = servers.download(s3, tmp_path / "left")
    assert not (left / "manifest.json").exists() and digests(left, "train-*").items() <= digests(out).items()
    assert eager.build(source, s3.url, num_shards=2, seed=1).status == "up to date"
    assert digests(servers.download(s3, tmp_path / "copy")) == digests(out)

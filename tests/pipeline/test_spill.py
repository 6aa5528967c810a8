"""Shuffles that go through a temporary file."""

import subprocess
import sys

import pytest

from shardwright import StorageError
from shardwright.pipeline.runners import spill
from tests.helpers import digests
from tests.pool import build

ALL_ON_DISK = """
import sys
from shardwright.pipeline import build
from shardwright.pipeline.runners import spill

spill.HELD_BYTES, reads, read = 0, [], spill.SpillFile.read
spill.SpillFile.read = lambda *given: reads.append(1) or read(*given)
build(*sys.argv[1:], split="train=0.8,test=0.2", drop_duplicates=True, workers=2)
print(len(reads))
"""


@pytest.mark.slow
def test_a_build_whose_shuffles_are_on_disk_gives_the_same_bytes(pets, tmp_path, out):
    assert int(subprocess.check_output([sys.executable, "-c", ALL_ON_DISK, pets, out])) > 20
    build(pets, tmp_path / "in memory", split="train=0.8,test=0.2", drop_duplicates=True)
    assert digests(out) == digests(tmp_path / "in memory")


def test_only_the_first_values_stay_in_memory(monkeypatch):
    monkeypatch.setattr(spill, "HELD_BYTES", 5)
    values, keeper = [b"abc", b"def", 7, b"", b"ghij", b"k"], spill.SpillFile()
    kept = []
    for value in values:
        keeper.add(value, kept)
    keeper.finish()
    assert kept[:3] == values[:3] and [type(each) for each in kept[3:]] == [spill.Spilled]
    assert spill.taken_down(kept) == values and spill.count_of(kept) == 6


def test_a_key_takes_one_entry_in_memory_for_each_file(monkeypatch):
    monkeypatch.setattr(spill, "HELD_BYTES", 0)
    groups = [[], [], []]
    for first in (0, 300):
        keeper = spill.SpillFile()
        for number in range(first, first + 300):
            keeper.add(b"%d" % number, groups[number % 3])
        keeper.finish()
    assert list(map(len, groups)) == [2, 2, 2]
    assert [list(map(int, spill.taken_down(each))) for each in groups] == [list(range(at, 600, 3)) for at in range(3)]


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_temporary_folder_is_named(monkeypatch):
    monkeypatch.setattr(spill, "HELD_BYTES", 0)
    monkeypatch.setattr(spill.tempfile, "TemporaryFile", lambda **how: open("/dev/full", "wb", **how))  # noqa: SIM115
    (keeper := spill.SpillFile()).add(b"abc", [])
    with pytest.raises(StorageError, match=r"TMPDIR.*No space left"):
        keeper.finish()

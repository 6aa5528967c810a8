"""A file made of pieces of others, on the store's own side where it can."""

import random

import pytest

from shardwright import StorageError
from shardwright.storage import folder_at
from shardwright.storage.base import ByteRange

MB = 1 << 20


def joined(folder, sizes, monkeypatch, cut=0):
    """How many bytes passed through this machine. `cut` bytes are left off each end."""
    parts = [random.Random(number).randbytes(size) for number, size in enumerate(sizes)]
    for number, data in enumerate(parts):
        folder.write(f"parts/{number}", data)
    ranges = [ByteRange(f"parts/{number}", 0, size, True) for number, size in enumerate(sizes)]
    if cut:
        ranges[0] = ByteRange(ranges[0].name, cut, sizes[0] - cut)
        ranges[-1] = ByteRange(ranges[-1].name, 0, sizes[-1] - cut)
    passed, real = [], type(folder).blocks_of
    monkeypatch.setattr(type(folder), "blocks_of", lambda self, each: passed.append(each.length) or real(self, each))
    folder.join("shards/one", ranges)
    assert folder.read("shards/one") == b"".join(parts)[cut : sum(sizes) - cut]
    assert [entry.name for entry in folder.walk("shards")] == ["shards/one"]
    return sum(passed)


def test_on_a_disk(tmp_path, monkeypatch):
    folder = folder_at(tmp_path)
    assert joined(folder, [MB + 3, 10, 500], monkeypatch, cut=7) == MB + 499
    with pytest.raises(StorageError, match="parts/1 changed"):
        folder.join("shards/two", [ByteRange("parts/1", 0, 11)])
    assert not folder.stat("shards/two")


@pytest.mark.services
def test_s3_copies_all_that_fills_a_part(s3, monkeypatch):
    assert joined(s3, [6 * MB, MB, 10 * MB, 100], monkeypatch, cut=7) == 5 * MB + 93


@pytest.mark.services
def test_a_server_without_copies_is_sent_the_bytes(s3, monkeypatch):
    from botocore.exceptions import ClientError

    def refuse(**_):
        raise ClientError({"Error": {"Code": "NotImplemented"}, "ResponseMetadata": {"HTTPStatusCode": 501}}, "copy")

    monkeypatch.setattr(s3.client, "upload_part_copy", refuse)
    assert joined(s3, [6 * MB, 100], monkeypatch) == 6 * MB + 100


@pytest.mark.services
@pytest.mark.parametrize("count", [3, 33, 63])
def test_gcs_composes_whole_objects(gcs, monkeypatch, count):
    assert joined(gcs, [1000] * count, monkeypatch, cut=7) == 2 * 993

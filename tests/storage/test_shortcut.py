"""GETs from S3 that bypass boto3 give what boto3 would."""

import base64
import zlib

import pytest

from shardwright import StorageError
from shardwright.core.errors import MissingFileError
from shardwright.storage import folder_at

pytestmark = [pytest.mark.services, pytest.mark.parametrize("store", ["s3"], indirect=True)]


def calls_of_boto(store):
    calls = []
    store.client.meta.events.register("before-call.s3.GetObject", lambda **_: calls.append(1))
    return calls


@pytest.mark.parametrize("pays", [False, True])
def test_only_the_first_get_is_botos(store, strict, monkeypatch, pays):
    monkeypatch.setenv("AWS_REQUEST_PAYER", "requester" if pays else "")
    store, strict.readers_pay = folder_at(store.url), pays
    for name in ("plain", "a b+c%20d#?&=~é/猫.jpg", "x;y:z@'(1)'!*,$"):
        store.write(name, name.encode())
    calls = calls_of_boto(store)
    for entry in list(store.walk()):
        data = entry.name.encode()
        assert store.read_unchanged(*entry[:3]) == data
        assert store.read_range(entry.name, 1, 3) == (data[1:4], entry.stamp)
    assert len(calls) == 1


@pytest.mark.parametrize("fault", [503, "cut", 301])
def test_a_failure_goes_back_to_boto_and_a_success_leaves_it_again(store, strict, fault):
    store.write("a", b"data")
    store.read("a")
    calls, faults = calls_of_boto(store), iter([fault])
    strict.fault_for = lambda *_: next(faults, None)
    assert [store.read("a") for _ in range(3)] == [b"data"] * 3 and len(calls) == 1
    with pytest.raises(MissingFileError):
        store.read("b")


def test_bytes_that_fail_the_stores_checksum_are_not_taken(store, strict, monkeypatch):
    monkeypatch.setenv("SHARDWRIGHT_RETRY_SECONDS", "0")
    store.write("a", b"data")
    stated, answer = {"x-amz-checksum-crc32": base64.b64encode(zlib.crc32(b"data").to_bytes(4)).decode()}, strict.answer
    calls, sent = calls_of_boto(store), b"data"

    def with_checksum(*request):
        status, headers, _ = answer(*request)
        return status, {name: value for name, value in headers.items() if "Checksum" not in name} | stated, sent

    strict.answer = with_checksum
    assert store.read("a") == store.read("a") == b"data" and len(calls) == 1
    sent = b"dato"
    with pytest.raises(StorageError, match="checksum"):
        store.read("a")

"""What the real services do, and their stand-ins do not."""

import gzip
import itertools
import os
import pickle
import random
import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import shardwright
from shardwright import StorageError
from shardwright.core import activity
from shardwright.storage import folder_at
from shardwright.storage import gcs as gcs_module
from shardwright.storage import s3 as s3_module
from shardwright.writing import lease as lease_module
from shardwright.writing.lease import Lease
from tests import servers
from tests.helpers import photo_bytes
from tests.in_process import build, write_examples

pytestmark = pytest.mark.services
only_gcs = pytest.mark.parametrize("store", ["gcs"], indirect=True)
only_s3 = pytest.mark.parametrize("store", ["s3"], indirect=True)
NAMES = [f"{kind}/{number}.jpg" for kind in ("cat", "dog") for number in range(3)]


def put_photos(folder, names=NAMES):
    for number, name in enumerate(names):
        folder.write(name, photo_bytes(number))


def file_names(path):
    return sorted(os.fsdecode(row["filename"]) for row in shardwright.read(path))


@pytest.fixture
def short_waits(monkeypatch):
    monkeypatch.setattr("tenacity.wait_random_exponential", lambda **_: lambda state: 0)


def test_odd_keys_are_listed_once(gcs, out):
    """SeaweedFS tidies such keys away, so only the emulator can hold them."""
    odd = ["cat//2.jpg", "cat///deep/3.jpg", "/cat/4.jpg", "./cat/5.jpg", "dog/./6.jpg", "dog/7.jpg/"]
    put_photos(gcs, names := ["cat/1.jpg", "dog/1.jpg", *odd])
    gcs.write("dog/empty/", b"")

    def descend(folder):
        for entry in gcs.children(folder):
            yield from descend(entry.name) if entry.is_folder else [entry.name]

    assert sorted(descend("")) == sorted(entry.name for entry in gcs.walk()) == sorted(names)
    result = build(gcs.url, out, max_rejects="100%", label_level=1)
    written = file_names(out)
    assert len(set(written)) == len(written) and {"cat/1.jpg", "cat//2.jpg", "cat///deep/3.jpg"} <= set(written)
    assert result.written + result.rejected + result.ignored == len(names)


@only_gcs
def test_two_hundred_workers_write_no_object_twice_in_a_second(store, strict):
    (lease := Lease(store, "job")).acquire()
    lease.renew()

    def work(copy):
        for _ in range(2):
            copy.renew()
            copy.renew()
            time.sleep(lease_module._BEAT_SECONDS / 2 + 0.1)
        copy.renew()

    with ThreadPoolExecutor(200) as pool:
        list(pool.map(work, [pickle.loads(pickle.dumps(lease)) for _ in range(200)]))
    assert sum(count >= 2 for count in strict.writes.values()) == 200 and not strict.too_fast
    lease.release()
    assert not list(store.walk())


@only_gcs
def test_the_proxy_refuses_a_second_write_and_the_store_waits_it_out(store, strict):
    for data in (b"one", b"two"):
        store.write("name", data)
    assert strict.too_fast and store.read("name") == b"two"


def test_a_whole_build_keeps_to_the_limits_and_leaves_only_the_dataset(store, strict):
    put_photos(store.sub("in"))
    assert build(store.path("in"), store.path("out"), num_shards=2).written == 6 and not strict.too_fast
    assert not [entry.name for entry in store.walk() if "/." in entry.name]
    if strict.is_gcs:  # soft delete bills what a copy leaves behind
        assert not [path for _, path in strict.requests if "rewriteTo" in path]


@only_gcs
def test_a_bucket_that_cannot_move_is_served_by_copies(store, strict):
    strict.fault_for = lambda method, path: 400 if "moveTo" in path else None
    store.write("old", b"data")
    store.move("old", "new")
    assert [entry.name for entry in store.walk()] == ["new"] and store.read("new") == b"data"


def test_an_upload_goes_in_small_pieces_that_each_show_life(store, strict):
    """A socket's timeout counts for each piece by itself. tests/demonstrations.py has a really slow link."""

    class Listener(activity.Watcher):
        def working_on(self, name):
            signs.append(name)

    signs, data = [], random.Random(0).randbytes(40 << 20)
    with activity.watching(Listener()):
        store.write("big", data)
    assert signs.count(store.path("big")) >= len(data) >> 20 and store.read("big") == data


def test_one_failed_piece_of_an_upload_is_sent_again_by_itself(store, strict):
    pieces, data = itertools.count(), random.Random(0).randbytes(40 << 20)
    strict.fault_for = lambda method, path: 503 if method == "PUT" and next(pieces) == 1 else None
    store.write("big", data)
    assert next(pieces) == 4 and store.read("big") == data


def test_every_kind_of_call_outlasts_six_failures(store, strict, short_waits):
    strict.is_gcs, requests = False, itertools.count(1)
    strict.fault_for = lambda method, path: 503 if next(requests) % 7 else None
    store.write("a/b", b"data")
    assert [entry.name for entry in store.walk()] == ["a/b"] and store.stat("a/b").size == 4
    assert store.read("a/b") == b"data" and store.read_range("a/b", 1, 2)[0] == b"at"
    store.delete("a/b")
    assert not store.stat("a/b")


@pytest.mark.parametrize(("status", "attempts"), [(503, 3), (400, 1)])
def test_only_our_policy_retries(store, strict, monkeypatch, short_waits, status, attempts):
    monkeypatch.setenv("SHARDWRIGHT_RETRY_SECONDS", "0")
    strict.is_gcs, strict.fault_for = False, lambda method, path: status
    for call in (store.is_folder, lambda: store.read("a"), lambda: store.write("a", b"x"), lambda: store.delete("a")):
        strict.requests.clear()
        with pytest.raises(StorageError, match="finished work is kept"):
            call()
        # Both clients may ask about the bucket itself, for its region.
        assert sum(not re.search(r"/data(\?(?!list-type).*)?$", path) for _, path in strict.requests) == attempts


@pytest.mark.parametrize("closed", ["cat/1.jpg", "cat/"])
def test_a_closed_object_is_a_reject(store, strict, out, closed):
    put_photos(store)
    strict.fault_for = lambda _, path: 403 if closed in path.partition("?")[0].replace("%2F", "/") else None
    build(store.url, out, max_rejects="100%")
    assert file_names(out) == [name for name in NAMES if closed not in name]
    assert (out / "rejects.jsonl").read_text().count("permission denied") == sum(closed in name for name in NAMES)


@only_gcs
def test_an_object_that_has_been_opened_is_read_by_the_next_run(store, strict, out):
    put_photos(store)
    strict.fault_for = lambda _, path: 403 if "cat%2F1.jpg" in path else None
    with pytest.raises(shardwright.ShardwrightError, match="unreadable file"):
        build(store.url, out, max_rejects=0)
    strict.fault_for = lambda *_: None
    assert build(store.url, out, max_rejects=0).written == 6


def test_a_store_that_refuses_every_object_fails_the_build(store, strict, out):
    put_photos(store)
    strict.fault_for = lambda _, path: 403 if ".jpg" in path else None
    with pytest.raises(StorageError, match="credentials"):
        build(store.url, out, max_rejects="100%")
    strict.fault_for = lambda *_: None
    assert build(store.url, out).written == 6


@only_s3
def test_a_bad_clock_is_no_closed_object(store, strict, out):
    put_photos(store)
    strict.fault_for = lambda _, path: (403, "RequestTimeTooSkewed") if "cat/1.jpg" in path else None
    with pytest.raises(StorageError, match="RequestTimeTooSkewed"):
        build(store.url, out, max_rejects="100%")


def put_packed(store, name, data):
    bucket, key = store.locate(name)
    if store.url.startswith("s3"):
        store.client.put_object(Bucket=bucket, Key=key, Body=gzip.compress(data), ContentEncoding="gzip")
    else:
        blob = store._bucket(bucket).blob(key)
        blob.content_encoding = "gzip"
        blob.upload_from_string(gzip.compress(data))


def test_objects_stored_with_gzip_encoding(store, strict, out):
    files = {"a.jpg": photo_bytes(0), "bare": photo_bytes(1), "metadata.csv": b"file_name,label\na.jpg,x\nbare,y\n"}
    for name, data in files.items():
        put_packed(store, name, data)
    result = build(store.url, out)
    assert (result.written, result.classes) == (2, {"x": 0, "y": 1})
    assert files["a.jpg"] in next(out.glob("train-*")).read_bytes()
    with store.open("a.jpg", 10) as file:
        assert file.read() == files["a.jpg"][10:]
    put_packed(store, "own.gz", b"data")
    assert gzip.decompress(store.read("own.gz")) == b"data"


def test_a_killed_builds_multipart_upload_is_aborted_and_no_other(s3):
    bucket, key = s3.locate("")
    for name in (".shardwright/shards/killed", "mine.bin"):
        s3.client.create_multipart_upload(Bucket=bucket, Key=f"{key}/{name}")
    write_examples([{"n": 1}], s3.url)
    left = s3.client.list_multipart_uploads(Bucket=bucket, Prefix=f"{key}/")["Uploads"]
    assert [upload["Key"] for upload in left] == [f"{key}/mine.bin"]


def test_a_public_s3_bucket_needs_no_credentials(s3, out, monkeypatch, tmp_path):
    put_photos(public := folder_at(s3.url.replace("//data/", "//public/")))
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    for name in ("AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE"):
        monkeypatch.setenv(name, str(tmp_path / "none"))
    s3_module._client.cache_clear()
    try:
        assert build(public.url, out).written == 6
        with pytest.raises(StorageError, match="credentials"):
            s3.is_folder()
    finally:
        s3_module._client.cache_clear()


def test_without_google_credentials_the_client_is_anonymous(monkeypatch):
    from google.auth import credentials, exceptions

    def none_found(*_, **__):
        raise exceptions.DefaultCredentialsError

    monkeypatch.setattr("google.auth.default", none_found)
    monkeypatch.delenv("GOOGLE_APPLICATION_CREDENTIALS", raising=False)
    assert isinstance(gcs_module._client.__wrapped__(None, os.getpid())._credentials, credentials.AnonymousCredentials)


def test_a_bucket_whose_readers_pay(store, strict, monkeypatch, pets):
    servers.upload(pets / "cat", store.sub("in/cat"))
    strict.readers_pay, variable = True, "GS_USER_PROJECT" if strict.is_gcs else "AWS_REQUEST_PAYER"
    with pytest.raises(StorageError, match=variable):
        build(store.path("in"), store.path("out"))
    monkeypatch.setenv(variable, "requester")
    assert build(store.path("in"), store.path("out")).written == 20


def test_conditional_writes_and_deletions(store, strict):
    store.write("a", b"old")
    stamp = store.stat("a").stamp
    store._call("write", "a", lambda bucket, key: store._put_new(bucket, key, b"late"))
    assert not store.write_if_absent("a", b"late") and store.read("a") == b"old"
    store.write("a", b"new")
    store.delete_unchanged("a", stamp)
    assert store.read("a") == b"new"
    store.delete_unchanged("a", store.stat("a").stamp)
    assert store.write_if_absent("a", b"free")

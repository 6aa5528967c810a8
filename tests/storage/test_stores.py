import json
import os
import random
import shutil
import signal
import sys
import time

import pytest

import shardwright
from shardwright import UsageError
from shardwright.writing import shards
from tests import kills, servers
from tests.helpers import digests, make_files, photo_bytes, run
from tests.in_process import build, verify, write_examples
from tests.proxy import faulty_proxy

SAME_EVERYWHERE = "[!m]*"  # the manifest also fingerprints where the input lay


@pytest.mark.parametrize(
    ("url", "module", "extra"), [("s3://b/x", "boto3", "aws"), ("gs://b/x", "google.cloud.storage", "gcp")]
)
def test_a_missing_extra_says_what_to_install(monkeypatch, out, url, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    for client in ("s3", "gcs"):
        sys.modules[f"shardwright.storage.{client}"]._client.cache_clear()
    with pytest.raises(UsageError, match=rf"pip install '\.\[{extra}\]'"):
        build(url, out)


@pytest.mark.services
@pytest.mark.thorough
def test_a_build_from_store_to_store_equals_a_local_one(store, tmp_path, out):
    names = [f"all/deep/{number} #%+é.jpg" for number in range(1050)]  # more than one page of a listing
    source = make_files(make_files(tmp_path / "in", [*names, "all/bare"]), {"all/bad.jpg": "<html>", "notes": "x"})
    table = "path,label\nbad.jpg,0\nbare,1\n" + "".join(f"{name},{len(name) % 3}\n" for name in names)
    servers.upload(make_files(source, {"labels.csv": table}), store.sub("in"))
    flags = ["--split=train=0.9,test=0.1", "--augment=flip", "--shard-size=400KB", "--json"]
    remote = [
        "build",
        store.path("in"),
        store.path("out"),
        "--labels-from",
        store.path("in/labels.csv"),
        *flags,
    ]
    built = run(*remote)
    assert built.returncode == 0, built.stderr
    assert [json.loads(built.stdout)[key] for key in ("written", "rejected", "ignored")] == [1051, 1, 1]
    assert run("build", source, out, "--labels-from", source / "labels.csv", *flags).returncode == 0
    copy = servers.download(store.sub("out"), tmp_path / "copy")
    assert digests(copy).keys() == digests(out).keys() and digests(copy, SAME_EVERYWHERE) == digests(
        out, SAME_EVERYWHERE
    )
    assert json.loads(run(*remote).stdout)["status"] == "up to date"
    assert verify(store.path("out")).records == 1051
    read, loaded = shardwright.read(store.path("out"), "test"), shardwright.load(store.path("out"), "test")
    assert [label for _, label in loaded] == [row["label"] for row in read] and read[50][
        "filename"
    ] == shardwright.read(out, "test")[50]["filename"]
    assert "1,051 records" in run("inspect", store.path("out/*.tfrecord")).stdout


@pytest.mark.services
def test_globs_metadata_replacement_and_damage_on_a_store(store, pets):
    servers.upload(pets, store.sub("in"))
    assert build(store.path("in/[bc]*/1?.jpg"), store.path("out"), num_shards=3).written == 20
    store.write("in/metadata.csv", b"file_name,label\ncat/1.jpg,x\n")
    store.write("out/mine.txt", b"mine")
    assert build(store.path("in"), store.path("out"), overwrite=True, max_rejects=59, compression="gzip").classes == {
        "x": 0
    }
    shard = "train-00000-of-00001.tfrecord.gz"
    names = sorted(entry.name for entry in store.sub("out").walk())
    assert names == [
        "build.yaml",
        "index/train-00000-of-00001.tfrecord.gz.sources",
        "manifest.json",
        "mine.txt",
        "rejects.jsonl",
        "report.html",
        shard,
    ]
    store.write(f"out/{shard}", store.read(f"out/{shard}")[:-1])
    assert [problem.file for problem in verify(store.path("out"), quick=True).problems] == [shard]
    with pytest.raises(UsageError, match="not part of"):
        build(pets, store.path("in"))
    assert not store.stat("in/.shardwright-lease")
    with pytest.raises(UsageError, match="does not exist"):
        build(store.path("nowhere"), store.path("other"))


@pytest.mark.services
def test_shards_that_are_written_directly_equal_local_ones(store, tmp_path, out, monkeypatch):
    source = make_files(tmp_path / "in", {f"{n % 2}/{n}.jpg": photo_bytes(n, 300, 240) for n in range(60)})
    servers.upload(source, store.sub("in"))
    build(source, out, num_shards=3, workers=4)
    monkeypatch.delattr(shards, "_stage")  # so that none can be made from parts
    build(store.path("in"), store.path("out"), num_shards=3, workers=1)
    copy = servers.download(store.sub("out"), tmp_path / "copy")
    assert len(digests(out, "train-*")) == 3 and digests(copy, SAME_EVERYWHERE) == digests(out, SAME_EVERYWHERE)


@pytest.mark.services
def test_a_shard_that_takes_a_multipart_upload(store):
    blob = random.Random(0).randbytes(9_000_000)
    write_examples(({"n": n, "blob": blob} for n in range(8)), store.url)
    assert [(row["n"], row["blob"] == blob) for row in shardwright.read(store.url)] == [(n, True) for n in range(8)]


def without_aws_settings():
    return {name: value for name, value in os.environ.items() if "AWS_" not in name or "METADATA" in name}


@pytest.mark.services
@pytest.mark.thorough
def test_a_flaky_store_is_retried_and_credentials_stay_out_of_everything(s3, s3_port, pets, tmp_path, out):
    servers.upload(pets, s3.sub("in"))
    seen = set()

    def first_attempt_fails(method, path):
        is_first = (method, path) not in seen
        seen.add((method, path))
        return (
            ("cut" if path.endswith("3.jpg") else 503 if path.endswith(("7.jpg", "a.json")) else None)
            if is_first
            else None
        )

    with faulty_proxy(s3_port, first_attempt_fails) as port:
        done = run("build", s3.path("in"), s3.path("out"), *servers.s3_flags(port), env=without_aws_settings())
    assert done.returncode == 0, done.stderr
    build(shutil.copytree(pets, tmp_path / "in"), out)  # the report names INPUT
    copy = servers.download(s3.sub("out"), tmp_path / "copy")
    assert digests(copy, SAME_EVERYWHERE) == digests(out, SAME_EVERYWHERE)
    everything = (done.stdout + done.stderr).encode() + b"".join(path.read_bytes() for path in copy.glob("*.*"))
    assert servers.SECRET.encode() not in everything and servers.KEY.encode() not in everything


@pytest.mark.services
@pytest.mark.parametrize(
    ("method", "part", "fault"),
    [
        ("GET", ".jpg", 403),
        ("GET", "cat/7.jpg", 404),
        ("GET", "cat/7.jpg", "cut"),
        ("GET", "%2Fdog%2F", 500),
        ("PUT", "/shards/", 500),
    ],
)
def test_a_failing_store_fails_the_job_and_never_makes_a_reject(s3, s3_port, pets, method, part, fault):
    servers.upload(pets, s3.sub("in"))
    with faulty_proxy(s3_port, lambda m, path: fault if m == method and part in path else None) as port:
        arguments = ["build", s3.path("in"), s3.path("out"), "--max-rejects=100%", *servers.s3_flags(port)]
        failed = run(*arguments, env=without_aws_settings() | {"SHARDWRIGHT_RETRY_SECONDS": "0"})
    assert failed.returncode == 1 and "Traceback" not in failed.stderr and servers.SECRET not in failed.stderr
    assert "s3://data/" in failed.stderr.splitlines()[-1] and not s3.stat("out/manifest.json")
    result = build(s3.path("in"), s3.path("out"))
    assert (result.written, result.rejected) == (60, 0) and (method == "GET" or result.reused == 60)


@pytest.mark.services
@pytest.mark.thorough
def test_a_live_build_on_a_store_blocks_another_and_a_killed_one_resumes_at_once(s3, tmp_path, out):
    source = kills.make_source(tmp_path / "in")
    process = kills.start(source, s3.url)
    while sum(entry.name.endswith(".json") for entry in s3.children(".shardwright/parts")) < 2:
        assert process.poll() is None
    os.killpg(process.pid, signal.SIGSTOP)
    refused = run("build", source, s3.url, *kills.OPTIONS)
    process.kill()
    assert refused.returncode == 1 and "Another build is writing" in refused.stderr
    kills.assert_no_survivor(process)
    resumed = run("build", source, s3.url, *kills.OPTIONS)
    assert json.loads(resumed.stdout)["reused"] and "Watching" not in resumed.stderr
    kills.finish(kills.start(source, out))
    assert digests(servers.download(s3, tmp_path / "copy")) == digests(out)


@pytest.mark.services
def test_an_archived_object_is_a_reject_and_a_copy_is_no_change(s3, s3_port, pets):
    servers.upload(pets, s3.sub("in"))
    with faulty_proxy(s3_port, lambda _, path: (403, "InvalidObjectState") if "cat/7.jpg" in path else None) as port:
        arguments = ["build", s3.path("in"), s3.path("out"), "--json", *servers.s3_flags(port)]
        result = json.loads(run(*arguments, env=without_aws_settings()).stdout)
    assert (result["written"], result["rejected"]) == (59, 1) and b"archived" in s3.read("out/rejects.jsonl")
    assert build(s3.path("in"), s3.path("whole")).written == 60
    time.sleep(1)  # S3 gives times in seconds
    servers.upload(pets, s3.sub("in"))
    assert build(s3.path("in"), s3.path("whole"), update=True).status == "up to date"

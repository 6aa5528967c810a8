import gzip
import io
import json
import resource
import shutil
import subprocess
import sys
import tarfile
import zipfile

import pytest
import tensorflow as tf
from isal import igzip

import shardwright
from shardwright import DamageError, to_example
from shardwright.commands.inspect.contents import inspect
from shardwright.commands.verify.checks import CheckCounts, add_up, check_file, list_checks
from shardwright.storage import folder_at
from tests.containers.test_records import framed
from tests.helpers import ROOT, photo_bytes

SOUND = framed([to_example({"n": number}) for number in range(10)])
LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"


def verified(path):
    """As the job does it, without Beam."""
    expected, tasks = list_checks(folder_at(path))
    checked = CheckCounts()
    for task in tasks:
        checked.absorb(check_file(task, expected, quick=True))
    return add_up(checked, expected, folder_at(path), False)


def archive(kind):
    file = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(file, "w") as packed:
            packed.writestr("a.tfrecord", SOUND)
    else:
        with tarfile.open(fileobj=file, mode="w:gz") as packed:
            packed.addfile(tarfile.TarInfo("a.tfrecord"), io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (LFS, "a Git LFS pointer, not a TFRecord file. Run git lfs pull"),
        (b"\n<!DOCTYPE html><title>Sign in</title>", "an HTML page"),
        (b'<?xml version="1.0"?><Error><Code>AccessDenied', "an XML page"),
        (archive("zip"), "a zip archive"),
        (archive("tar"), "a tar archive in gzip"),
        (gzip.compress(gzip.compress(SOUND)), "a gzip file in gzip"),
        (photo_bytes(0), "an image (JPEG)"),
        (b"PAR1" + bytes(40), "a Parquet file"),
    ],
    ids=lambda value: value[:16] if isinstance(value, str) else "",
)
def test_another_kind_of_file_is_named_alone_and_in_place_of_a_shard(tmp_path, content, kind):
    shard = next(shutil.copytree(ROOT / "tests/fixtures/format-1/images", tmp_path / "ours").glob("train-*"))
    shard.write_bytes(content)
    for path in (shard, shard.parent):
        (problem,) = verified(path).problems
        assert problem.file == shard.name and problem.message.startswith(f"it is {kind}")
        with pytest.raises(DamageError) as raised:
            shardwright.read(path)
        assert f"{shard}: it is {kind}" in str(raised.value)
    contents, _ = inspect(folder_at(shard))
    assert contents.damage == [f"{shard.name}: {problem.message}"] and not contents.code
    with pytest.raises(DamageError, match="not a TFRecord file"):
        inspect(folder_at(shard.parent))


def test_text_and_zeros_are_named_only_where_no_record_follows(tmp_path):
    for start, kind in ((b"404: Not Found" * 50, "plain text"), (bytes(700), "zeros")):
        (tmp_path / "a").write_bytes(start)
        assert kind in verified(tmp_path / "a").problems[0].message
        (tmp_path / "a").write_bytes(start + SOUND)
        result = verified(tmp_path / "a")
        assert result.records == 10 and result.problems[0].message.endswith("bytes 0 to 700 are lost")


def test_a_pointer_in_place_of_the_manifest(tmp_path):
    (shutil.copytree(ROOT / "tests/fixtures/format-1/images", tmp_path / "ours") / "manifest.json").write_bytes(LFS)
    assert "Git LFS pointer" in verified(tmp_path / "ours").problems[0].message


def test_verify_goes_on_past_damage(tmp_path):
    data, size = bytearray(SOUND + framed([to_example({"n": "text"})])), len(SOUND) // 10
    data[14] ^= 1
    data[5 * size + 2] ^= 1
    (tmp_path / "a").write_bytes(data)
    result = verified(tmp_path / "a")
    assert result.records == 9
    assert [(problem.record, problem.offset, problem.message) for problem in result.problems] == [
        (0, 0, f"the data fails its CRC; bytes 0 to {size} are lost"),
        (5, 5 * size, f"the length fails its CRC; bytes {5 * size} to {6 * size} are lost"),
        (10, 10 * size, "the feature 'n' is bytes, not int64, unlike in most records"),
    ]


BOMB = """
import json, sys, shardwright
from shardwright.commands.inspect import contents
from shardwright.commands.verify import checks
from shardwright.storage import folder_at
expected, (task,) = checks.list_checks(path := folder_at(sys.argv[1]))
said = [checks.check_file(task, expected, False).problems[0].message, *contents.inspect(path)[0].damage]
try:
    list(shardwright.read(sys.argv[1]))
except shardwright.DamageError as error:
    print(json.dumps([*said, str(error)]))
"""


def test_a_record_that_inflates_to_gigabytes_is_refused_unread(tmp_path, monkeypatch):
    length = (2 * 10**9).to_bytes(8, "little")
    header = length + framed([length])[-4:]
    (tmp_path / "bomb.gz").write_bytes(gzip.compress(header) + igzip.compress(bytes(10**7), 3) * 201)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    done = subprocess.run(
        [sys.executable, "-c", BOMB, tmp_path / "bomb.gz"],
        capture_output=True,
        check=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (500 << 20, 500 << 20)),
    )
    said = json.loads(done.stdout)
    assert len(said) == 3 and all("2,000,000,000 bytes, over the limit of 268,435,456" in each for each in said)


@pytest.mark.slow
def test_loads_error_names_the_file(tmp_path, caplog):
    shard = next(shutil.copytree(ROOT / "tests/fixtures/format-1/images", tmp_path / "ours").glob("train-*"))
    shard.write_bytes(shard.read_bytes()[:-9] + b"123456789")
    dataset = shardwright.load(shard.parent)
    with pytest.raises(tf.errors.DataLossError, match=f"{shard} is damaged: record . at byte"):
        list(dataset)
    caplog.clear()
    with pytest.raises(tf.errors.DataLossError):
        list(dataset.map(lambda image, label: label))
    assert f"{shard} is damaged" in caplog.text

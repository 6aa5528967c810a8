import json

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import shardwright
from shardwright import to_example
from shardwright.pipeline.cli import main
from tests.commands.test_bad_files import verified
from tests.eager import build, verify
from tests.helpers import photo, photo_bytes


def write(path, records, compression=""):
    path.parent.mkdir(exist_ok=True)
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for record in records:
            writer.write(to_example(record) if isinstance(record, dict) else record)
    return path


@pytest.fixture
def inspect(capsys):
    def inspect(*arguments):
        assert main(["inspect", *map(str, arguments), "--json"]) == 0
        found, names = json.loads(capsys.readouterr().out), {}
        exec(found["code"], names)
        return found, list(names["dataset"])

    return inspect


@pytest.mark.parametrize(
    "options", [{}, {"encoding": "raw", "compression": "zlib"}, {"encoding": "tensor", "compression": "gzip"}]
)
@pytest.mark.slow_but_first
def test_our_own_dataset_with_and_without_its_manifest(pets, out, tmp_path, inspect, options):
    build(pets, out, num_shards=5, **options)
    for path in (out, out / "train-*"):
        found, parsed = inspect(path, "--grid", tmp_path / "grid.png")
        assert (found["records"], found["files"], found["compression"]) == (
            60,
            5,
            options.get("compression", "none"),
        )
        assert found["class_counts"] == {"bird": 20, "cat": 20, "dog": 20}
        assert [row["image"].shape for row in parsed] == [(36, int(row["width"]), 3) for row in parsed] and len(
            parsed
        ) == 60
        grid = np.asarray(Image.open(tmp_path / "grid.png"))
        assert all(
            grid[70 + 252 * row :, 30 + 212 * column :][:80, :150].std() > 10 for row in range(3) for column in range(3)
        )


def test_compression_is_told_from_the_content(tmp_path, inspect):
    for compression, misleading in (("GZIP", "a.tfrecord"), ("ZLIB", "b.gz"), ("", "c.zlib")):
        found, parsed = inspect(write(tmp_path / misleading, [{"n": 1}], compression))
        assert (found["compression"], parsed) == (compression.lower() or "none", [{"n": 1}])


def test_the_code_reads_records_that_differ(tmp_path, inspect):
    rows = [
        {"pair": [1, 2], "some": [0.5] * n, "it's": "x", "mixed": n or "a"} | ({"rare": 1} if n else {})
        for n in range(3)
    ]
    found, parsed = inspect(write(tmp_path / "f", rows))
    assert found["features"] == {
        "it's": "bytes",
        "pair": "int64 x 2",
        "rare": "int64, any number",
        "some": "float, any number",
    }
    assert "'mixed' changes its type" in found["warnings"][0]
    assert [len(row["some"]) for row in parsed] == [0, 1, 2]


def test_sequences_and_other_records(tmp_path, inspect):
    sequence = tf.train.SequenceExample()
    sequence.context.feature["id"].int64_list.value.append(7)
    for length in (1, 2):
        sequence.feature_lists.feature_list["words"].feature.add().bytes_list.value.extend([b"w"] * length)
    found, [(context, steps)] = inspect(write(tmp_path / "s", [sequence.SerializeToString()]))
    assert (found["record_type"], context["id"], steps["words"].to_list()) == (
        "SequenceExample",
        7,
        [[b"w"], [b"w", b"w"]],
    )
    assert (
        inspect(write(tmp_path / "t", [tf.io.serialize_tensor([1, 2]).numpy()]))[0]["record_type"]
        == "serialized tensor"
    )
    found, parsed = inspect(write(tmp_path / "u", [b"just a line of text"]))
    assert (found["record_type"], parsed) == ("unknown", [b"just a line of text"])


def test_names_cannot_steer_the_terminal(tmp_path, capsys):
    assert main(["inspect", str(write(tmp_path / "f", [{"label": "\x1b[2Jcat", "\x1b]0;key": 1}]))]) == 0
    printed = capsys.readouterr().out
    assert "\x1b" not in printed and r"\x1b[2Jcat" in printed


GOOD = {"image/encoded": photo_bytes(0), "label": 1, "filename": "fine.jpg"}


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"image/encoded": photo_bytes(0)[:700]}, "TensorFlow cannot decode"),
        ({"image/encoded": b"<html>"}, "TensorFlow cannot decode"),
        ({"label": 1.5}, "'label' is float, not int64"),
        ({"label": [1, 2]}, "'label' has 2 values"),
        ({"label": None}, "'label' is missing"),
        ({"extra": 1}, "'extra' is not in the schema"),
    ],
)
@pytest.mark.parametrize("position", [0, 6])
@pytest.mark.slow_but_first
def test_verify_names_the_foreign_record_that_would_crash_training(tmp_path, change, complaint, position):
    rows = [GOOD] * 8
    rows[position] = {
        key: value for key, value in (GOOD | change | {"filename": "bad.jpg"}).items() if value is not None
    }
    write(tmp_path / "data/a.tfrecord", rows, "GZIP")
    write(tmp_path / "data/b.tfrecord", [GOOD] * 3)
    (problem,) = verify(tmp_path / "data").problems
    assert (problem.file, problem.record, problem.filename) == ("a.tfrecord", position, "bad.jpg")
    assert problem.offset == position * (len(to_example(GOOD)) + 16) and complaint in problem.message
    assert verify(tmp_path / "data/*.tfrecord", quick=True).ok == ("decode" in complaint)


def test_verify_finds_garbage_short_pixels_and_gaps_in_foreign_files(tmp_path):
    raw = {"pixels": photo(0).tobytes(), "height": 36, "width": 48}
    write(tmp_path / "d/x-00000-of-00002", [raw, raw, b"\xff garbage", raw | {"pixels": b"short"}])
    messages = [(problem.file[-14:-9], problem.record) for problem in verify(tmp_path / "d").problems]
    assert messages == [("00000", 2), ("00000", 3), ("00001", None)]


@pytest.mark.services
@pytest.mark.parametrize(
    ("name", "records", "type", "has_images"),
    [
        ("odapi_raccoon.record", 40, "Example", True),
        ("tfx_cifar10.tfrecord", 128, "Example", True),
        ("tfrecorder_beam.tfrecord.gz", 2, "Example", True),
        ("tfx_sequence.gz", 4500, "SequenceExample", False),
    ],
)
def test_real_foreign_files(corpus, inspect, name, records, type, has_images):
    found, parsed = inspect(corpus / "records" / name)
    assert (found["records"], len(parsed), found["record_type"]) == (records, records, type)
    assert has_images == (type == "Example" and any(value.shape.rank == 3 for value in parsed[0].values()))
    result = verify(corpus / "records" / name)
    assert (result.ok, result.records) == (True, records)


def field(number, message):
    assert len(message) < 128
    return bytes([number << 3 | 2, len(message)]) + message


def ranking_record(type, context, examples):
    context, examples = to_example(context), list(map(to_example, examples))
    if type == "ExampleInExample":
        return to_example({"serialized_context": context, "serialized_examples": examples})
    return b"".join(field(1, example) for example in examples) + field(2, context)


@pytest.mark.parametrize("type", ["ExampleListWithContext", "ExampleInExample"])
def test_ranking_records(tmp_path, inspect, type):
    records = [
        ranking_record(type, {"query": "a"}, [{"relevance": 1, "words": ["x"]}, {"relevance": 0}]),
        ranking_record(type, {"query": "b"}, [{"relevance": 2, "words": ["y", "z"], "score": 0.7}]),
    ]
    found, parsed = inspect(path := write(tmp_path / "r", records))
    assert (found["record_type"], found["features"], found["warnings"]) == (type, {"query": "bytes"}, [])
    rows = [context | items for context, items in parsed]
    for first, second in (rows, shardwright.load(path), shardwright.read(path)):
        assert (first["query"], list(first["relevance"]), list(second["words"][0])) == (b"a", [1, 0], [b"y", b"z"])
    assert verified(path).ok


def test_a_feature_list_that_only_some_records_have(tmp_path, inspect):
    one, other = tf.train.SequenceExample(), tf.train.SequenceExample()
    one.feature_lists.feature_list["a"].feature.add().int64_list.value.append(1)
    other.feature_lists.feature_list["b"].feature.add().int64_list.value.append(2)
    found, parsed = inspect(write(tmp_path / "s", [one.SerializeToString(), other.SerializeToString()]))
    assert ([steps["b"].to_list() for _, steps in parsed], found["warnings"]) == ([[], [[2]]], [])


def test_code_that_fails_gives_way_to_plainer_code(tmp_path, inspect):
    tiff = photo_bytes(0, format="TIFF")
    found, parsed = inspect(write(tmp_path / "a", [{"image": tiff}]))
    assert parsed == [{"image": tiff}] and "leaves images and tensors as bytes" in found["warnings"][0]
    found, parsed = inspect(write(tmp_path / "b", [{"n": 1}, {"n": 2}, b"\xff no example"]))
    assert parsed[2] == b"\xff no example" and "leaves the records as bytes" in found["warnings"][-1]

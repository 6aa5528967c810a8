import runpy
import zlib

import apache_beam as beam
import numpy as np
import pytest
import tensorflow as tf
from apache_beam.testing.util import assert_that, equal_to

from shardwright.transforms import AugmentImages, EncodeImages, FindImages, LoadImages, ResizeImages, ToExamples
from shardwright.transforms.picture import Picture
from tests.eager import build
from tests.helpers import ROOT, make_files, photo, photo_bytes, raw_records, records, rejects


@pytest.mark.slow
def test_a_users_pipeline_makes_the_same_records_as_the_build(pets, out):
    build(
        pets,
        out,
        split="train=0.5,test=0.5",
        resize=36,
        augment="rotate,noise",
        copies=2,
        keep_original=True,
        seed=3,
    )
    with beam.Pipeline("FnApiRunner") as pipeline:
        files, _ = pipeline | FindImages(pets, split="train=0.5,test=0.5", seed=3)
        pictures, _ = files | LoadImages()
        augmented = pictures | ResizeImages(36) | AugmentImages("rotate,noise", copies=2, keep_original=True, seed=3)
        expected = [record for shard in out.glob("*.tfrecord") for record in raw_records(shard)]
        assert len(expected) == 30 * 3 + 30
        assert_that(augmented | EncodeImages() | ToExamples(), equal_to(expected))


@pytest.mark.slow
def test_own_pictures_and_their_rejects(tmp_path):
    make_files(tmp_path, {"good.png": photo_bytes(0, format="PNG"), "bad.jpg": ""})
    files = [
        Picture(str(tmp_path / name), label=0.5, filename=name, columns=(("age", 3),))
        for name in ("good.png", "bad.jpg", "gone.jpg")
    ]

    def fields(record):
        found = tf.train.Example.FromString(record).features.feature
        return (
            found["x"].bytes_list.value[0],
            found["label"].float_list.value[0],
            found["age"].int64_list.value[0],
        )

    with beam.Pipeline("FnApiRunner") as pipeline:
        pictures, rejects = pipeline | beam.Create(files) | LoadImages()
        inverted = pictures | AugmentImages(lambda pixels, rng: 255 - pixels) | EncodeImages("raw")
        examples = inverted | ToExamples(rename={"image": "x"}) | beam.Map(fields)
        assert_that(examples, equal_to([((255 - np.asarray(photo(0))).tobytes(), 0.5, 3)]))
        expected = [
            {"path": "bad.jpg", "reason": "empty file"},
            {"path": "gone.jpg", "reason": "missing file"},
        ]
        assert_that(rejects, equal_to(expected), label="rejects")


@pytest.mark.parametrize("compression", ["none", "gzip", "zlib"])
@pytest.mark.slow_but_first
def test_our_sink_writes_the_bytes_of_tensorflows_and_of_beams(pets, out, tmp_path, compression):

    build(pets, out, compression=compression)
    (shard,) = out.glob("train-*")
    written = raw_records(shard)
    with tf.io.TFRecordWriter(str(tmp_path / "tensorflow")) as writer:
        for record in written:
            writer.write(record)
    with beam.Pipeline("FnApiRunner") as pipeline:
        (
            pipeline
            | beam.Create(written, reshuffle=False)
            | beam.io.WriteToTFRecord(str(tmp_path / "beam"), shard_name_template="")
        )
    ours = (
        shard.read_bytes()
        if compression == "none"
        else zlib.decompress(shard.read_bytes(), 31 if compression == "gzip" else 15)
    )
    assert len(written) == 60
    assert ours == (tmp_path / "tensorflow").read_bytes() == (tmp_path / "beam").read_bytes()


def test_the_custom_pipeline_example(tmp_path, out, monkeypatch):
    files = {f"a/{n}.jpg": photo_bytes(n, 200, 100) for n in range(20)} | {
        "b/tiny.jpg": photo_bytes(1),
        "c/bad.jpg": "",
    }
    monkeypatch.setattr("sys.argv", ["", str(make_files(tmp_path / "in", files)), str(out)])
    runpy.run_path(str(ROOT / "examples/custom_pipeline.py"))
    train, test = ([(r["filename"], r["width"]) for r in records(out, split)] for split in ("train", "test"))
    assert (len(train), len(test)) == (32, 4) and set(train + test) == {(b"a/%d.jpg" % n, 64) for n in range(20)}
    assert rejects(out) == {"c/bad.jpg": "empty file"}

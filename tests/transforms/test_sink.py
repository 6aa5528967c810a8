import apache_beam as beam
import numpy as np
import pytest
import tensorflow as tf
from apache_beam.io import tfrecordio
from apache_beam.metrics.metric import MetricsFilter
from apache_beam.testing.util import assert_that, equal_to

import shardwright
from shardwright.containers.example import to_example
from shardwright.core.errors import UsageError
from shardwright.transforms import EncodeImages, FindImages, LoadImages, ToExamples, WriteShards
from shardwright.transforms.picture import Picture
from tests import eager
from tests.eager import verify
from tests.helpers import make_files, raw_records, records
from tests.transforms import stepwise


def test_any_examples_become_a_verified_dataset_through_beams_sink(out, monkeypatch):
    rows = [{"n": n, "some": [0.5] * (n % 3)} | ({"rare": "x"} if n % 7 == 0 else {}) for n in range(300)]
    framed, real = [], tfrecordio._TFRecordUtil.write_record
    monkeypatch.setattr(tfrecordio._TFRecordUtil, "write_record", lambda file, r: (framed.append(r), real(file, r)))
    with beam.Pipeline("FnApiRunner") as pipeline:
        examples = pipeline | beam.Create(map(to_example, rows))
        result = examples | WriteShards(out, shard_size="3KB", compression="gzip", split="test")
        assert_that(result | beam.Map(lambda built: (built.status, built.written)), equal_to([("built", 300)]))
    shards = [raw_records(shard) for shard in sorted(out.glob("test-*.gz"))]
    sizes = [sum(len(record) + 16 for record in shard) for shard in shards]
    written = sorted(record for shard in shards for record in shard)
    assert written == sorted(map(to_example, rows))
    assert sorted(framed) == sorted(written * 2)  # once into a part, and once into a compressed shard
    assert max(sizes) <= 3000 < sum(sizes) / (len(sizes) - 1) + 80 and max(sizes) - min(sizes) < 160
    assert verify(out).ok and not list(out.glob(".*"))
    assert sum(len(row["rare"]) for row in shardwright.read(out, "test")) == 43
    assert sum(len(row["rare"]) for row in shardwright.load(out, "test")) == 43


@pytest.mark.slow
def test_pictures_become_a_dataset_of_images_and_the_metrics_count_them(tmp_path, out):
    source = make_files(
        tmp_path / "in", [f"{split}/{kind}/1.jpg" for split in ("train", "test") for kind in ("ant", "bee")]
    )
    make_files(source, {"test/ant/bad.jpg": "<html>"})
    pipeline = beam.Pipeline("FnApiRunner")
    pictures, _ = (pipeline | FindImages(source))[0] | LoadImages()
    assert pictures.element_type is Picture
    inverted = pictures | beam.Map(lambda picture: picture._replace(pixels=255 - picture.pixels)) | EncodeImages("raw")
    parts = inverted | beam.Partition(lambda picture, _: int(picture.split == "test"), 2)
    {split: part | split >> ToExamples() for split, part in zip(("train", "test"), parts, strict=True)} | WriteShards(
        out
    )
    counters = pipeline.run().metrics().query(MetricsFilter().with_namespace("shardwright"))["counters"]
    written = sum(shard.stat().st_size for shard in out.glob("*.tfrecord"))
    assert {counter.key.metric.name: counter.result for counter in counters} == {
        "images_read": 4,
        "rejected_not_an_image": 1,
        "records_written": 4,
        "shards_written": 2,
        "bytes_written": written,
    }
    assert shardwright.read(out, "test").classes == {"ant": 0, "bee": 1} and verify(out).ok
    for (image, label), record in zip(shardwright.load(out, "test"), records(out, "test"), strict=True):
        original = tf.io.decode_jpeg((source / record["filename"].decode()).read_bytes(), dct_method="INTEGER_ACCURATE")
        assert np.array_equal(image, 255 - original) and label == record["label"]


@pytest.mark.parametrize(
    ("elements", "said"),
    [
        ([{"a": 1}], "takes serialized Examples, and got dict"),
        ([b"a line of text"], "starts none"),
        ([to_example({"a": 1}), to_example({"a": "x"})], "'a' is bytes in some records and int64 in others"),
        ([], "got no records"),
    ],
)
@pytest.mark.slow_but_first
def test_what_no_reader_could_use_is_refused(out, elements, said):
    with pytest.raises(Exception, match=said), beam.Pipeline("FnApiRunner") as pipeline:
        pipeline | beam.Create(elements) | WriteShards(out)
    assert not list(out.glob("[!.]*"))


@pytest.mark.slow
def test_a_dataset_is_replaced_only_when_asked(out):
    def write(number, **options):
        with beam.Pipeline("FnApiRunner") as pipeline:
            pipeline | beam.Create([to_example({"n": number})]) | WriteShards(out, **options)

    write(1)
    with pytest.raises(Exception, match="overwrite=True"):
        write(2)
    write(3, overwrite=True)
    assert records(out) == [{"n": 3}]


def test_two_sinks_for_one_folder_are_refused_at_once(out):
    examples = beam.Pipeline("FnApiRunner") | beam.Create([b""])
    examples | WriteShards(out)
    with pytest.raises(UsageError, match="Give all splits to one"):
        examples | WriteShards(out, split="test")


@pytest.mark.parametrize(
    ("element", "said"), [(Picture("a.jpg", "ants"), r"'ants'.*Picture\(path, 0"), ("a.jpg", "take Pictures")]
)
def test_a_wrong_element_is_refused_by_the_first_step(element, said):
    with pytest.raises(UsageError, match=said), stepwise.pipeline() as pipeline:
        pipeline.of([element]) | LoadImages()


def found_examples(pipeline, source, **options):
    pictures, _ = (pipeline | FindImages(source, **options))[0] | LoadImages()
    return pictures | EncodeImages() | ToExamples()


def test_records_go_to_their_own_splits_and_train_keeps_its_labels(tmp_path, out):
    source = make_files(tmp_path / "in", [*(f"train/{c}/{n}.jpg" for c in "ab" for n in range(4)), "test/0.jpg"])
    with beam.Pipeline("FnApiRunner") as pipeline:
        found_examples(pipeline, source, split="train=0.5,validation=0.5", group_pattern=r"(\w/\d)") | WriteShards(out)
    eager.build(source, tmp_path / "built", split="train=0.5,validation=0.5", group_pattern=r"(\w/\d)")
    for split in ("train", "validation"):
        ours, built = (sorted(raw_records(next(each.glob(f"{split}-*")))) for each in (out, tmp_path / "built"))
        assert ours == built
    assert sorted(int(label) for _, label in shardwright.load(out, "train")) == [0, 0, 1, 1]
    assert shardwright.load(out, "test").element_spec.shape == (12, 16, 3) and eager.verify(out).ok


def own_examples(pipeline, source, **options):
    pictures, _ = pipeline | FindImages(source, **options)
    return pictures | beam.Map(lambda picture: shardwright.to_example({"label": picture.label}))


@pytest.mark.parametrize(
    "records",
    [
        lambda *given, **options: {"train": found_examples(*given, **options)},
        lambda *given, **options: found_examples(*given, **options) | beam.Reshuffle(),
        own_examples,
    ],
)
@pytest.mark.slow_but_first
def test_test_images_are_never_written_as_train(pets, out, records):
    with pytest.raises(UsageError, match="images of the split test as train"), beam.Pipeline("FnApiRunner") as pipeline:
        records(pipeline, pets, split="0.5,0.5") | WriteShards(out)
    assert not (out / "manifest.json").exists()
    with beam.Pipeline("FnApiRunner") as pipeline:
        records(pipeline, pets) | WriteShards(out)
    assert shardwright.info(out).splits == {"train": 60}

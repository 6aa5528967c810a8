import base64
import pickle

import numpy as np
import pytest
import tensorflow as tf

import shardwright
from shardwright import DamageError, UsageError
from shardwright.dataset import inference, record_stream
from tests.commands.test_inspection import write
from tests.helpers import ROOT, difference, photo, photo_bytes

STORED = {
    "file": lambda n: {"img_raw": photo_bytes(n, format="PNG" if n else "BMP")},
    "raw": lambda n: {"img_raw": photo(n).tobytes(), "rows": 36, "cols": 48},
    "base64": lambda n: {"img_raw": base64.urlsafe_b64encode(photo(n).tobytes()), "height": 36, "width": 48},
    "tensor": lambda n: {"img_raw": np.asarray(photo(n))},
}


@pytest.mark.parametrize("stored", STORED)
@pytest.mark.slow_but_first
def test_images_and_labels_are_found_however_they_are_stored(tmp_path, stored):
    path = write(tmp_path / "f", [STORED[stored](n) | {"target": n, "class_name": "abc"[n]} for n in range(3)])
    read = pickle.loads(pickle.dumps(shardwright.read(path)))
    assert (len(read), read.classes) == (3, {"a": 0, "b": 1, "c": 2})
    images, labels = next(iter(shardwright.load(path, batch_size=3)))
    assert labels.numpy().tolist() == [read[n]["target"] for n in range(3)] == [0, 1, 2]
    assert all(difference(images[n], photo(n)) == 0 == difference(read[n]["img_raw"], photo(n)) for n in range(3))
    assert next(iter(shardwright.load(path, resize=(8, 6))))[0].shape == (6, 8, 3)


@pytest.mark.slow
def test_splits_come_from_the_names_and_files_may_differ_in_compression(tmp_path):
    for name, numbers, compression in (("x-train.0", [0, 1], "GZIP"), ("x-train.1", [2], ""), ("x_val", [3], "ZLIB")):
        write(tmp_path / f"d/{name}.tfrecord", [{"n": n} for n in numbers], compression)
    for open in (shardwright.read, shardwright.load):
        for arguments, numbers in ((["d"], [0, 1, 2]), (["d", "val"], [3]), (["d/*val*"], [3]), (["d/*.1.*"], [2])):
            found = open(tmp_path / arguments[0], *arguments[1:])
            assert ([row["n"] for row in found], len(found)) == (numbers, len(numbers))
    with pytest.raises(UsageError, match=r"no split 'test'\. Choose one of train, validation"):
        shardwright.read(tmp_path / "d", "test")
    assert [row["n"] for row in shardwright.load(tmp_path / "d", shard=(1, 2))] == [1, 2]


def test_what_the_sample_shows_is_not_held_against_the_rest(tmp_path, monkeypatch):
    monkeypatch.setattr(inference, "_SAMPLED_RECORDS", 2)
    monkeypatch.setattr(record_stream, "_MOST_COUNTED_BYTES", 0)
    rows = [{"image": photo_bytes(0, 8, 8)}] * 5 + [{"image": photo_bytes(0, 20, 9), "late": 1}]
    path = write(tmp_path / "f", rows)
    assert [image.shape for image in shardwright.load(path, resize=8, shuffle=True)] == [(8, 8, 3)] * 6
    assert list(shardwright.read(path))[5]["late"].tolist() == [1]


def test_records_that_are_no_examples_come_as_they_are(tmp_path):
    path = write(tmp_path / "f", [b"one line", b"another"])
    assert (
        list(shardwright.read(path))
        == list(shardwright.load(path))
        == [{"record": b"one line"}, {"record": b"another"}]
    )


def test_resize_is_never_ignored(tmp_path):
    for path in (ROOT / "tests/fixtures/format-1/rows", write(tmp_path / "f", [{"n": 1}])):
        with pytest.raises(UsageError, match=r"resize=8: no feature of .* is known to be an image"):
            shardwright.load(path, resize=8)


def test_an_incomplete_dataset_is_not_read_as_a_whole_one(tmp_path):
    write(tmp_path / "d/train-00000-of-00002.tfrecord", [{"n": 1}])
    with pytest.raises(DamageError, match=r"train-00001-of-00002\.tfrecord is missing"):
        shardwright.read(tmp_path / "d")
    (tmp_path / "d/.shardwright").mkdir()
    with pytest.raises(UsageError, match="has not finished"):
        shardwright.read(tmp_path / "d")


@pytest.mark.parametrize(
    "arguments",
    [{"path": 5}, {"split": [["train"]]}, {"split": 0}, {"batch_size": "many"}, {"shuffle": "no"}, {"seed": 1.5},
     {"epochs": [1]}, {"resize": {}}, {"fit": 3}, {"shard": None}, {"shard": (0.5, 2)}, {"all_features": []}],
    ids=str,
)  # fmt: skip
def test_arguments_of_the_wrong_type(arguments):
    with pytest.raises(UsageError, match=next(iter(arguments))):
        shardwright.load(**{"path": ROOT / "tests/fixtures/format-1/images"} | arguments)


def test_arguments_of_the_wrong_type_for_read_and_to_example():
    with pytest.raises(UsageError, match="decode="):
        shardwright.read(ROOT / "tests/fixtures/format-1/images", decode="bytes")
    for row in (None, [1], "text", 5):
        with pytest.raises(UsageError, match="takes a dict"):
            shardwright.to_example(row)


def test_the_loaded_dataset_works_inside_a_function():
    dataset = shardwright.load(ROOT / "tests/fixtures/format-1/images")
    assert tf.function(lambda iterator: next(iterator)[1])(iter(dataset)) == next(dataset.as_numpy_iterator())[1]


@pytest.mark.services
def test_real_files(corpus):
    images, labels = next(iter(shardwright.load(corpus / "records/tfx_cifar10.tfrecord", batch_size=128)))
    assert (images.shape, set(labels.numpy())) == ((128, 32, 32, 3), set(range(10)))
    assert len(shardwright.read(corpus / "records/tfx_sequence.gz")) == 4500
    assert next(iter(shardwright.read(corpus / "records/tfrecorder_beam.tfrecord.gz")))["image"].ndim == 3

"""MNIST's and CIFAR's own files."""

import gzip
import struct

import numpy as np
import pytest

from shardwright import ShardwrightError, UsageError
from tests.helpers import make_files
from tests.sources.made import take, tarred

DIGITS = np.random.default_rng(0).integers(0, 256, (3, 5, 7), np.uint8)
COLOURS = np.random.default_rng(1).integers(0, 256, (2, 3, 32, 32), np.uint8)


def idx(values):
    values = np.asarray(values, np.uint8)
    return (
        struct.pack(f">3xB{values.ndim}I", values.ndim, *values.shape).replace(b"\0\0\0", b"\0\0\x08", 1)
        + values.tobytes()
    )


@pytest.mark.parametrize(("pack", "ending"), [(bytes, ""), (gzip.compress, ".gz")])
def test_idx(tmp_path, pack, ending):
    files = {
        "train-images-idx3": DIGITS[:2],
        "train-labels-idx1": [7, 2],
        "t10k-images.idx3": DIGITS[2:],
        "t10k-labels.idx1": [2],
    }
    taken = take(make_files(tmp_path, {f"{name}-ubyte{ending}": pack(idx(values)) for name, values in files.items()}))
    names = ["train/000000.png", "train/000001.png", "t10k/000000.png"]
    assert [taken.labels[name] for name in names] == [("train", "7"), ("train", "2"), ("test", "2")]
    assert np.array_equal([taken.pixels(name) for name in names], DIGITS)


@pytest.mark.parametrize(
    ("images", "labels", "said"),
    [
        (idx(DIGITS)[:-1], idx([1, 2, 3]), "cut short"),
        (idx(DIGITS), idx([1, 2]), "one label for each of 3"),
        (gzip.compress(idx(DIGITS))[:-20], idx([1, 2, 3]), "cannot be unpacked"),
        (b"<html>", idx([1]), "no IDX file"),
        (gzip.compress(bytes(30_000_000)), idx([1]), "would unpack"),
    ],
    ids=range(5),
)
def test_damaged_idx(tmp_path, images, labels, said):
    make_files(tmp_path, {"train-images-idx3-ubyte": images, "train-labels-idx1-ubyte": labels})
    with pytest.raises(ShardwrightError, match=said):
        take(tmp_path, max_file_size="1MB")


def test_cifar_10_in_its_archive(tmp_path):
    files = {"data_batch_1.bin": b"\1" + COLOURS[0].tobytes(), "test_batch.bin": b"\0" + COLOURS[1].tobytes()}
    files["batches.meta.txt"] = "airplane\ncar\n\n"
    make_files(tmp_path, {"c.tar.gz": tarred({f"batches/{name}": data for name, data in files.items()}, "gz")})
    taken = take(tmp_path / "c.tar.gz")
    assert sorted(taken.labels.values()) == [("test", "airplane"), ("train", "car")]
    assert np.array_equal([taken.pixels(name) for name in sorted(taken.data)], COLOURS.transpose(0, 2, 3, 1))


def test_cifar_100_has_two_labels(tmp_path):
    make_files(tmp_path, {"train.bin": b"\0\1" + COLOURS[0].tobytes(), "fine_label_names.txt": "apple\nbee"})
    assert list(take(tmp_path).labels.values()) == [("train", "bee")]
    assert list(take(tmp_path, label_column="coarse_label").labels.values()) == [("train", "0")]


def test_a_pickle_is_never_loaded(tmp_path):
    with pytest.raises(UsageError, match=r"pickle.*binary version"):
        take(make_files(tmp_path, {"data_batch_1": b"\x80\2}q\1.", "batches.meta": b"\x80\2}q\1."}))

import pickle
import shutil

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds

import shardwright
from shardwright import DamageError, UsageError
from shardwright.features.image_ops import halvings
from shardwright.images.resize import largest_reduction
from shardwright.options.images import FITS
from tests.eager import build, verify, write_examples
from tests.helpers import ROOT, difference, make_files, photo, pixels_of, raw_records, records

tfds.core.utils.gcs_utils._is_gcs_disabled = True


@pytest.fixture(scope="module")
def dataset(pets, tmp_path_factory):
    output = tmp_path_factory.mktemp("data [1]") / "set"
    build(pets, output, split="train=0.8,test=0.2", num_shards=3)
    return output


def names(loaded):
    return [row["filename"] for row in loaded.as_numpy_iterator()]


@pytest.mark.parametrize(
    "options",
    [
        {"encoding": "original", "compression": "zlib", "schema": "imagenet"},
        {"encoding": "jpeg", "channels": 1},
        {"encoding": "png", "rename": "image=x,label=y"},
        {"encoding": "raw", "compression": "gzip"},
        {"encoding": "tensor", "channels": 1, "schema": "imagenet"},
    ],
    ids=lambda options: options["encoding"],
)
@pytest.mark.slow_but_first
def test_load_and_read_agree_with_plain_tensorflow(pets, tmp_path, options):
    build(pets, tmp_path / "a", num_shards=2, **options)
    build(pets, tmp_path / "plain", encoding=options["encoding"], channels=options.get("channels"))
    loaded, read = shardwright.load(tmp_path / "a"), shardwright.read(tmp_path / "a")
    assert len(loaded) == len(read) == 60
    assert loaded.element_spec[0].shape.as_list() == [36, None, options.get("channels", 3)]
    for (image, label), row, record in zip(loaded, read, records(tmp_path / "plain"), strict=True):
        stored_image, stored_label = list(row.values())[:2]
        assert label == stored_label == record["label"]
        assert image.numpy().dtype == stored_image.dtype == pixels_of(record).dtype
        assert difference(image, stored_image) == 0
        assert difference(image, pixels_of(record)) < 2  # decode_image takes a faster, rougher transform


@pytest.mark.slow
def test_label_types_and_kept_columns(tmp_path):
    source = make_files(tmp_path / "in", ["a.jpg", "b.jpg"])
    make_files(tmp_path, {"l.csv": "path,tags,score,note\na.jpg,x z,0.5,hi\nb.jpg,y,1.5,\n"})
    common = {"labels_from": tmp_path / "l.csv", "keep_columns": "note"}
    build(source, tmp_path / "multi", label_type="multi", **common)
    build(source, tmp_path / "float", label_column="score", **common)
    build(source, tmp_path / "none", labels_from="none")
    batch = next(iter(shardwright.load(tmp_path / "multi", batch_size=2, all_features=True)))
    order = np.argsort(batch["filename"].numpy())
    assert batch["label"].numpy()[order].tolist() == [[1, 0, 1], [0, 1, 0]]
    assert sorted(batch["label_text"].to_list()) == [[b"x", b"z"], [b"y"]]
    assert batch["note"].numpy()[order].tolist() == [b"hi", b""]
    assert sorted(row["label"].tolist() for row in shardwright.read(tmp_path / "multi")) == [[0, 2], [1]]
    assert sorted(next(iter(shardwright.load(tmp_path / "float", batch_size=2)))[1].numpy()) == [0.5, 1.5]
    assert shardwright.load(tmp_path / "none", batch_size=2).element_spec.shape.as_list() == [None, 12, 16, 3]
    for folder, expected in (("multi", [[0, 2], [1]]), ("float", [0.5, 1.5])):
        pairs = tfds.builder_from_directory(tmp_path / folder).as_dataset("train", as_supervised=True)
        assert sorted(label.numpy().tolist() for _, label in pairs) == expected


@pytest.mark.parametrize("fit", [fit for fit in FITS if fit != "crop-or-pad"])
def test_load_reduces_a_jpeg_as_far_as_the_build_does(fit):
    sizes = [*np.random.default_rng(0).integers(1, 700, (60, 2)).tolist(), [60, 80], [59, 80], [240, 320]]
    found = [2 ** int(halvings(tf.constant(size[::-1]), (30, 40), fit)) for size in sizes]
    assert found == [largest_reduction(tuple(size), (30, 40), fit) for size in sizes]
    assert set(found) == {1, 2, 4, 8}


def test_load_fits_reduced_jpegs_and_pngs_alike(tmp_path, out):
    (tmp_path / "in/a").mkdir(parents=True)
    for number, size in enumerate([(70, 90), (131, 177), (333, 251), (517, 389)]):
        photo(number, *size).save(tmp_path / f"in/a/{number}.jpg")
    photo(4, 200, 150).save(tmp_path / "in/a/4.png")
    build(tmp_path / "in", tmp_path / "kept")
    build(tmp_path / "in", out, resize="30x40", encoding="raw")
    for (image, _), record in zip(shardwright.load(tmp_path / "kept", resize=(30, 40)), records(out), strict=True):
        assert difference(image, pixels_of(record)) < 0.6


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.slow_but_first
def test_load_resizes_as_the_build_does(pets, dataset, out, fit):
    build(pets, out, split="train=0.8,test=0.2", resize="30x40", fit=fit, encoding="raw")
    loaded = shardwright.load(dataset, "test", resize=(30, 40), fit=fit)
    assert loaded.element_spec[0].shape.as_list() == ([None, None, 3] if fit == "inside" else [40, 30, 3])
    for (image, _), record in zip(loaded, records(out, "test"), strict=True):
        assert image.dtype == tf.uint8 and difference(image, pixels_of(record)) < 0.6


def test_batches_epochs_and_shuffling(dataset):
    assert len(shardwright.load(dataset, batch_size=10, epochs=3, resize=8)) == 15
    assert shardwright.load(dataset, epochs=None).cardinality() == tf.data.INFINITE_CARDINALITY
    stored = names(shardwright.load(dataset, all_features=True))
    one, same, other = (
        names(shardwright.load(dataset, shuffle=True, seed=s, epochs=2, all_features=True)) for s in (1, 1, 2)
    )
    assert one == same != other
    assert sorted(one[:48]) == sorted(one[48:]) == sorted(stored) and stored != one[:48] != one[48:]


@pytest.mark.parametrize("hosts", [2, 5])
@pytest.mark.slow_but_first
def test_hosts_get_even_shares_of_everything(dataset, hosts):
    shares = [shardwright.load(dataset, shard=(host, hosts), all_features=True) for host in range(hosts)]
    assert [name for share in shares for name in names(share)] == names(shardwright.load(dataset, all_features=True))
    assert {len(share) for share in shares} <= {48 // hosts, 48 // hosts + 1}


def test_mistakes_are_explained(dataset, tmp_path):
    with pytest.raises(UsageError, match=r"different sizes.*resize="):
        shardwright.load(dataset, batch_size=4)
    with pytest.raises(UsageError, match="train, test"):
        shardwright.read(dataset, "validation")
    with pytest.raises(UsageError, match="No TFRecord files"):
        shardwright.load(tmp_path)


@pytest.mark.parametrize("has_index", [True, False])
def test_access_by_index_after_pickling(dataset, out, has_index):
    shutil.copytree(dataset, out, ignore=None if has_index else shutil.ignore_patterns("index"))
    read = pickle.loads(pickle.dumps(shardwright.read(out)))
    expected = [record["filename"] for record in records(out)]
    assert [read[np.int64(position)]["filename"] for position in range(-48, 48)] == expected * 2
    assert read[0]["image"].flags.writeable
    with pytest.raises(IndexError):
        read[48]


def test_read_checks_what_it_reads(dataset, out):
    shard = shutil.copytree(dataset, out) / "train-00000-of-00003.tfrecord"
    shard.write_bytes(shard.read_bytes().replace(b"JFIF", b"JFIG", 1))
    for attempt in (list, lambda read: read[0]):
        with pytest.raises(DamageError, match=r"00000-of-00003.*record 0 at byte 0"):
            attempt(shardwright.read(out))
    shard.unlink()
    with pytest.raises(DamageError, match="missing"):
        shardwright.load(out)


def test_the_dali_index_points_at_each_record(dataset):
    for shard in dataset.glob("train-*"):
        spans = [map(int, line.split()) for line in (dataset / f"index/{shard.name}.idx").read_text().splitlines()]
        assert [shard.read_bytes()[start + 12 : start + length - 4] for start, length in spans] == raw_records(shard)


@pytest.mark.parametrize("options", [{}, {"schema": "imagenet", "encoding": "png"}, {"encoding": "raw", "resize": 20}])
@pytest.mark.slow_but_first
def test_tensorflow_datasets_opens_our_folder(pets, out, options):
    build(pets, out, split="train=0.8,test=0.2", num_shards=3, **options)
    builder = tfds.builder_from_directory(out)
    assert builder.info.features[builder.info.supervised_keys[1]].names == ["bird", "cat", "dog"]
    half = builder.as_dataset("train[:50%]", as_supervised=True, read_config=tfds.ReadConfig(interleave_cycle_length=1))
    assert len(half) == 24
    for (image, label), (ours, our_label) in zip(half, shardwright.load(out).take(24), strict=True):
        assert label == our_label and difference(image, ours) < 2


def test_rows_come_back_through_both_readers(out):
    rows = [{"n": n, "list": list(range(n)), "matrix": np.eye(2) * n, "text": "é"} for n in range(4)]
    write_examples(rows, out)
    batch = next(iter(shardwright.load(out, batch_size=4)))
    assert batch["list"].to_list() == [row["list"] for row in rows]
    assert np.array_equal(batch["matrix"], [row["matrix"] for row in rows])
    last = shardwright.read(out)[3]
    assert (last["n"], last["list"].tolist(), last["matrix"].tolist(), last["text"]) == (
        3,
        [0, 1, 2],
        [[3, 0], [0, 3]],
        "é".encode(),
    )


def test_datasets_of_format_1_open_whole():
    """These files were written once, and must never be written again."""
    images, rows = ROOT / "tests/fixtures/format-1/images", ROOT / "tests/fixtures/format-1/rows"
    assert verify(images).ok and verify(rows).ok
    colours = {"blue": [0, 0, 255], "red": [255, 0, 0]}
    for split, size in (("train", 4), ("test", 2)):
        read = shardwright.read(images, split)
        assert (len(read), read.classes) == (size, {"blue": 0, "red": 1})
        for position, (image, label) in enumerate(shardwright.load(images, split)):
            assert label == read[position]["label"]
            assert difference(image[0, 0], colours[read[position]["label_text"].decode()]) < 2
    assert [(row["n"], row["matrix"].sum()) for row in shardwright.read(rows)] == [(0, 0), (1, 2), (2, 4)]

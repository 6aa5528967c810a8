"""What a training script asks of `load`, `read` and `info`."""

import io
import pickle
import re

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import shardwright
from shardwright import UsageError
from shardwright.commands.inspect.grid import chosen_samples
from shardwright.features.keys import BOX, CLASS_ID, CLASS_MASK, INSTANCE_MASK, POINT_VISIBILITY, POINT_X, POINT_Y
from shardwright.images.resize import fit_array
from shardwright.options.images import FITS
from shardwright.pipeline.cli import main
from shardwright.storage import folder_at
from tests.commands.test_inspection import write
from tests.dataset.test_objects import TWO, scene
from tests.eager import build
from tests.helpers import ROOT, difference, make_files, photo, photo_bytes

COUNTS = {"train/ant": 12, "train/bee": 8, "train/cow": 3, "validation/ant": 2, "validation/doe": 1, "test": 4}


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    names = [f"{folder}/{folder[-3:]}{number}.jpg" for folder, count in COUNTS.items() for number in range(count)]
    root = tmp_path_factory.mktemp("training")
    make_files(root / "in", {name: photo_bytes(seed, 40 + seed) for seed, name in enumerate(names)})
    build(root / "in", root / "out", num_shards=2)
    return root / "out"


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    return write(tmp_path_factory.mktemp("scenes") / "f", [scene([*TWO, (0, 0, 6, 6)]), scene([])])


@pytest.mark.parametrize(("hosts", "batch_size", "steps"), [(2, 4, 2), (2, 11, 1), (3, None, 7), (1, 5, 4)])
@pytest.mark.slow_but_first
def test_every_host_has_the_same_steps(dataset, hosts, batch_size, steps):
    seen = []
    for host in range(hosts):
        settings = {
            "batch_size": batch_size,
            "shard": (host, hosts),
            "resize": 8,
            "shuffle": True,
            "all_features": True,
        }
        loaded = shardwright.load(dataset, drop_remainder=True, **settings)
        assert loaded.element_spec["image"].shape[0] == (batch_size or 8)
        batches = [np.ravel(row["filename"]) for row in loaded.as_numpy_iterator()]
        assert len(loaded) == len(batches) == steps
        seen += [name for batch in batches for name in batch]
    assert len(set(seen)) == len(seen) == hosts * steps * (batch_size or 1)


@pytest.mark.slow
def test_one_hot_and_dtype(dataset):
    images, ids = next(iter(shardwright.load(dataset, "validation", batch_size=3, resize=8)))
    for dtype in ("float16", np.float32, tf.bfloat16):
        loaded = shardwright.load(dataset, "validation", batch_size=3, resize=8, one_hot=True, dtype=dtype)
        cast, rows = next(iter(loaded))
        assert cast.dtype == tf.as_dtype(dtype)
        assert np.array_equal(tf.cast(cast, tf.uint8), images)
        assert np.array_equal(rows, np.eye(4)[ids])
    assert shardwright.load(dataset, "test", one_hot=True).element_spec.dtype == tf.uint8


def test_one_hot_for_third_party_ids_and_masks(tmp_path):
    write(tmp_path / "train.tfrecord", [{"image": photo_bytes(0), "label": id} for id in (1, 1, 0)])
    write(tmp_path / "test.tfrecord", [{"image": photo_bytes(0), "label": 2}])
    assert [row.tolist() for _, row in shardwright.load(tmp_path, one_hot=True).as_numpy_iterator()][1:] == [
        [0, 1, 0],
        [1, 0, 0],
    ]
    assert shardwright.info(tmp_path).class_weights == {0: 1.5, 1: 0.75, 2: 1}
    masks = write(tmp_path / "m" / "f", [{key: scene(TWO)[key] for key in ("image/encoded", CLASS_MASK)}])
    _, mask = next(iter(shardwright.load(masks, one_hot=True, resize=60)))
    assert mask.numpy().sum(axis=(0, 1)).tolist() == [2400 - 384 - 168, 384, 168]


@pytest.mark.parametrize(
    ("reader", "arguments", "said"),
    [
        ("load", {"batch_size": 12, "resize": 8, "shard": (0, 2), "drop_remainder": True}, "fill no batch of 12"),
        ("load", {"dtype": "int8"}, "holds 0 to 255"),
        ("load", {"dtype": "floaty"}, "holds 0 to 255"),
        ("read", {"resize": 8, "decode": False}, "need pixels"),
        ("read", {"transform": "flip"}, "a function of an image"),
    ],
)
def test_refusals(dataset, reader, arguments, said):
    with pytest.raises(UsageError, match=said):
        getattr(shardwright, reader)(dataset, **arguments)


def test_boxes_are_not_one_hot(scenes):
    with pytest.raises(UsageError, match="one_hot is for"):
        shardwright.load(scenes, one_hot=True)


def test_info(dataset):
    info = shardwright.info(dataset)
    assert (info.class_names, info.splits) == (["ant", "bee", "cow", "doe"], {"train": 23, "validation": 3, "test": 4})
    assert info.class_weights == pytest.approx({0: 23 / 36, 1: 23 / 24, 2: 23 / 9, 3: 1})


def channels_first(image):
    return image.transpose(2, 0, 1) / 255


def test_read_resizes_and_transforms_in_another_process(dataset):
    rows = pickle.loads(pickle.dumps(shardwright.read(dataset, resize=(20, 10), transform=channels_first)))
    image, label = next(shardwright.load(dataset, resize=(20, 10)).as_numpy_iterator())
    assert (rows[0]["label"], rows[0]["width"], rows[0]["height"]) == (label, 20, 10)
    assert difference(rows[0]["image"] * 255, image.transpose(2, 0, 1)) < 1
    assert shardwright.read(dataset, resize=8)[0]["image"].flags.writeable
    with pytest.raises(ValueError, match="reshape"):
        shardwright.read(dataset, transform=lambda image: image.reshape(7))[0]


@pytest.mark.parametrize("fit", FITS)
def test_floats_are_fitted_as_bytes_are(fit):
    pixels = np.asarray(photo(1))
    fitted = fit_array(pixels / np.float32(255), (20, 40), fit)
    assert fitted.dtype == np.float32
    assert difference(fitted * 255, fit_array(pixels, (20, 40), fit)) < 1


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.slow_but_first
def test_read_moves_objects_as_load_does(scenes, fit):
    loaded = shardwright.load(scenes, resize=(30, 40), fit=fit, all_features=True).as_numpy_iterator()
    rows = list(shardwright.read(scenes, resize=(30, 40), fit=fit))
    assert len(rows[0][CLASS_ID]) == (2 if "crop" in fit else 3)
    for row, expected in zip(rows, loaded, strict=True):
        for key in (*BOX, CLASS_ID, POINT_X, POINT_Y, POINT_VISIBILITY, INSTANCE_MASK, CLASS_MASK):
            assert row[key].ravel() == pytest.approx(expected[key].ravel(), abs=1e-5), key


def test_the_documented_line_matches_predictions_to_names(dataset):
    [line] = re.findall(r"^names = .*", (ROOT / "docs/python.md").read_text(), re.MULTILINE)
    exec(line.replace('"records"', repr(str(dataset))), scope := {"shardwright": shardwright})
    widths = [image.shape[1] for image in shardwright.load(dataset, "test")]
    assert sorted(zip(scope["names"], widths, strict=True)) == [(f"test/est{n}.jpg", 66 + n) for n in range(4)]


def test_the_grid_takes_a_split_a_class_and_a_count(dataset, scenes, tmp_path, capsys):
    def labels(*choice):
        return [sample.label for sample in chosen_samples(folder_at(dataset), *choice)]

    assert labels(None, "bee", 5) == labels("train", "1", 5) == ["bee"] * 5
    assert sorted(labels("val", None, 9)) == ["ant", "ant", "doe"]
    assert len(chosen_samples(folder_at(scenes), None, "blue", 9)) == 1
    command = ["inspect", str(dataset), "--grid", str(grid := tmp_path / "grid.png")]
    assert main([*command, "--count", "16"]) == 0
    assert Image.open(io.BytesIO(grid.read_bytes())).width // 212 == 4
    for flags, said in {"--class elk": "ant, bee", "--class doe": "no picture", "--count 0": "1 to 400"}.items():
        assert main(command + flags.split()) == 2
        assert said in capsys.readouterr().err

"""Every kind of record, as TFDS, Grain, webdataset and Hugging Face read it, against its TFRecord twin."""

import base64
import io
import json
import os
import pickle
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import shardwright
from shardwright import to_example
from shardwright.commands.inspect.contents import inspect
from shardwright.features import keys
from shardwright.storage import folder_at
from tests import eager
from tests.containers.kinds import CONVERSATIONS, FORMATS, ODD_PNGS, built
from tests.containers.kinds import KINDS as USUAL_KINDS
from tests.containers.test_formats import stored
from tests.containers.test_records import framed
from tests.helpers import make_files, manifest, photo_bytes

pytestmark = pytest.mark.services
KINDS = [*USUAL_KINDS, ODD_PNGS]
THIRD_PARTY = "third party"
each_kind = pytest.mark.parametrize("kind", [*KINDS, THIRD_PARTY])
COLUMNS = {
    "image/encoded": "image",
    "image/channels": "depth",
    "image/class/label": "label",
    "image/class/text": "label_text",
    "image/class/synset": "synset",
    keys.CLASS_MASK: "mask",
    keys.CLASS_MASK_FORMAT: "mask_format",
    keys.CAPTION: "captions",
}


def old_records(folder, format):
    rows = [
        {"image/encoded": photo_bytes(n), "image/class/label": 1 + n % 2, "image/class/text": ["ant", "bee"][n % 2]}
        | ({"note": "odd"} if n % 2 else {})
        | {"id": bytes([n, 255]), "scores": [n / 2] * (n // 6 + 1), "vector": np.full((2, 3), n, np.float32)}
        for n in range(12)
    ]
    make_files(
        folder / "in",
        {"train.tfrecord": framed(map(to_example, rows[:9])), "dev.tfrecord": framed(map(to_example, rows[9:]))},
    )
    eager.reshard(folder / "in", folder / format, format=format, num_shards=2)
    return folder / format


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    """By kind and format: the TFRecord dataset, and what the readers made of the other."""
    work, folders = tmp_path_factory.mktemp("readers"), {}
    for at, kind in enumerate([*KINDS, THIRD_PARTY]):
        for format in ["tfrecord", *FORMATS]:
            home = work / f"it's {at}"
            folders[kind, format] = old_records(home, format) if kind == THIRD_PARTY else built(kind, home, format)
    jobs = [
        (str(folder), format, list(manifest(folder)["splits"]), inspect(folder_at(folder))[0].code)
        for (_, format), folder in folders.items()
        if format != "tfrecord"
    ]
    (work / "jobs.json").write_text(json.dumps(jobs))
    command = [
        os.environ["SHARDWRIGHT_READERS"],
        "-I",
        Path(__file__).with_name("readers.py"),
        "jobs.json",
        work / "out",
    ]
    done = subprocess.run(command, cwd=work, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    results = pickle.loads((work / "out").read_bytes())

    def of(kind, format):
        found, twin = results[str(folders[kind, format])], folders[kind, "tfrecord"]
        assert isinstance(found, dict), found
        assert found["printed"] == manifest(twin)["splits"]["train"]["records"]
        assert list(found["rows"]) == list(manifest(twin)["splits"])
        return twin, found

    return of


def side_by_side(twin, splits):
    for split, rows in splits.items():
        yield from zip(shardwright.read(twin, split), rows, strict=True)


def assert_same(found, wanted, key):
    if isinstance(wanted, bytes):
        name = wanted.replace(b"\xe9", "\uefe9".encode()) if b"caf" in wanted else wanted
        assert found == wanted or found.encode() == name, key
    elif wanted.dtype == object:
        found = [found] if isinstance(found, str) else () if found is None and not len(wanted) else found
        assert [each if isinstance(each, bytes) else each.encode() for each in found] == list(wanted), key
    else:
        assert np.array_equal(np.squeeze(found), wanted.squeeze()), key


def assert_same_objects(objects, record):
    size = record["image/width"], record["image/height"]
    left, top, right, bottom = (record[key] * side for key, side in zip(keys.BOX, size * 2, strict=True))
    number = len(left)
    points = [record[keys.POINT_X] * size[0], record[keys.POINT_Y] * size[1], record[keys.POINT_VISIBILITY]]
    wanted = {
        "bbox": np.transpose([left, top, right - left, bottom - top]),
        "category": record[keys.CLASS_ID] - 1,
        "area": record[keys.AREA],
        "iscrowd": record[keys.IS_CROWD],
        "keypoints": np.transpose(points).reshape(number, 6),
        "corners": np.transpose([record[keys.CORNER_X] * size[0], record[keys.CORNER_Y] * size[1]]).reshape(number, 8),
    }
    for name, values in wanted.items():
        assert np.allclose(objects[name], values, atol=1e-3) if number else objects[name] == [], name
    assert objects["keypoint_names"] == [["nose", "tail"]] * number
    for mask, own in zip(objects["mask"], record[keys.INSTANCE_MASK], strict=True):
        assert np.array_equal(Image.open(io.BytesIO(base64.b64decode(mask))) if isinstance(mask, str) else mask, own)


def assert_same_row(row, record):
    for key, wanted in record.items():
        if key == "turns":
            assert row[key] == json.loads(wanted) and row[key] in CONVERSATIONS
        elif not key.startswith("image/object/"):
            assert_same(row.get(COLUMNS.get(key, key.removeprefix("image/"))), wanted, key)
    if keys.XMIN in record:
        assert_same_objects(row["objects"], record)
    else:
        assert row.get("objects") is None
    if "label" in row and not {"label", "image/class/label"} & record.keys():
        assert row["label"] == -1


def assert_class_names(features, rows):
    """Each ClassLabel names an id as the text beside it does."""

    def names(feature):
        return feature.get("feature", feature)["names"]

    for row in rows:
        pairs = [(features[key], row[key], row[f"{key}_text"]) for key in row if row.get(f"{key}_text") is not None]
        if objects := row.get("objects"):
            pairs.append((features["objects"]["category"], objects["category"], objects["name"]))
        for feature, ids, texts in pairs:
            if feature.get("dtype") != "float32":
                assert [names(feature)[id] for id in np.ravel(ids)] == np.ravel(texts).tolist()


@each_kind
def test_hugging_face_reads_parquet(kind, opened):
    twin, found = opened(kind, "parquet")
    for way in ("rows", "streamed"):
        for record, row in side_by_side(twin, found[way]):
            assert_same_row(row, record)
            assert_class_names(found["features"], [row])
    assert found["counts"] == {name: split["records"] for name, split in manifest(twin)["splits"].items()}
    assert found["without the card"] == found["features"]


def as_row(sample, image_key):
    """A sample's members and its JSON, under the names of the Parquet columns."""
    row = dict(sample["json"])
    for name, value in sample.items():
        stem, _, extension = name.rpartition(".")
        if value is not None and extension in ("jpg", "png", "npy", "bin"):
            row[{"": image_key, "after": "After"}.get(stem, stem)] = value
    assert sample.get("cls", row.get("label")) == row.get("label", row.get("sex"))
    return row


@each_kind
def test_webdataset_and_hugging_face_read_the_tars(kind, opened):
    twin, found = opened(kind, "webdataset")
    for way in ("samples", "rows", "streamed"):
        for record, sample in side_by_side(twin, found[way]):
            row = as_row(sample, "pixels" if kind == "numbers" else "image")
            if way == "samples" and "mask" in row:  # decode("pil") makes every image file RGB
                row["mask"] = row["mask"][..., 0]
            assert_same_row(row, record)
            assert_class_names(found["features"]["json"], [sample["json"]])
    for name, samples in found["samples"].items():
        listed = found["listed"][name]
        assert len({each["__key__"] for each in samples}) == listed["num_samples"] == sum(listed["shard_lengths"])


@each_kind
def test_tfds_and_grain_read_arrayrecord(kind, opened):
    twin, found = opened(kind, "arrayrecord")
    assert found["by Pillow"] or "16-bit" in kind or kind == "pairs"
    assert found["records"] == stored(twin.with_name("arrayrecord"))
    for split, rows in [*found["rows"].items(), *found["by Pillow"].items()]:
        as_bytes = shardwright.read(twin, split, decode=False)
        for record, undecoded, row in zip(shardwright.read(twin, split), as_bytes, rows, strict=True):
            for key, wanted in record.items():
                if key in (keys.CLASS_MASK, keys.INSTANCE_MASK, "vector") or (
                    key == "image" and kind in ("tensor", "raw of any size")
                ):
                    wanted = undecoded[key]
                elif kind == "floats of any size" and key == "image":
                    row[key] = row[key].reshape(wanted.shape)
                assert_same(row[key], wanted, key)
    if kind in ("classes", "odd names", THIRD_PARTY):
        (names,) = found["names"].values()
        assert all(names[id] == name for name, id in shardwright.info(twin).classes.items())


def test_hugging_face_does_not_answer_from_its_cache_after_an_update(tmp_path, out):
    """The tar's size and count stay the same."""
    code = "import sys, datasets; print(sum(datasets.load_dataset(sys.argv[1], split='train')['cls']))"
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "cache")}
    source, sums = make_files(tmp_path / "in", ["a/1.jpg", "a/2.jpg", "b/3.jpg"]), []
    for home in "ab":
        (source / "a/2.jpg").rename(source / home / "2.jpg")
        eager.build(source, out, format="webdataset", update=True)
        command = [os.environ["SHARDWRIGHT_READERS"], "-I", "-c", code, out]
        sums.append(int(subprocess.run(command, env=environment, capture_output=True, check=True).stdout))
    assert sums == [1, 2]

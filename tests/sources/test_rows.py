"""WebDataset, Parquet and TFRecords."""

import base64
import gzip
import io
import json
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shardwright import DamageError, ShardwrightError, UsageError, to_example
from shardwright.containers.framing import write_frame
from tests.helpers import ROOT, make_files, photo_bytes
from tests.sources.made import kept, take, tarred, zipped

A, B, C = (photo_bytes(seed, 16, 12) for seed in range(3))
SENTENCE = "A dog runs along the beach at dusk."


def shard(samples, compression=""):
    return tarred([(f"{key}.{field}", data) for key in samples for field, data in samples[key].items()], compression)


@pytest.mark.parametrize("compression", ["", "gz"])
def test_webdataset_classes_and_splits(tmp_path, compression):
    train = {"n1/a": {"cls": "3\n", "jpg": A, "txt": SENTENCE}, "b": {"jpg": B, "cls": "0"}, "c": {"jpg": C}}
    files = {"x-train-0000.tar": train, "x-validation-0000.tar": {"d": {"jpg": C, "seg.png": A, "cls": "3"}}}
    make_files(tmp_path, {name: shard(samples, compression) for name, samples in files.items()})
    with pytest.raises(UsageError, match=r"masks in 'seg'.*--targets segmentation; --label-column cls"):
        take(tmp_path)
    taken = take(tmp_path, label_column="cls")
    assert taken.labels == {"n1/a.jpg": ("train", "3"), "b.jpg": ("train", "0"), "d.jpg": ("validation", "3")}
    assert (taken.data["d.jpg"], taken.rejects, taken.ignored) == (C, {"c.jpg": "empty label"}, 1)
    assert take(tmp_path / "x-train-0000.tar", targets="captions").labels == {"n1/a.jpg": ("train", (SENTENCE,))}
    assert take(tmp_path / "x-val*", image_column="seg.png").data == {"d.seg.png": A}


def test_img2datasets_folder_gives_captions(tmp_path):
    def sample(data, text, kind):
        return {"jpg": data, "json": json.dumps({"caption": text, "url": "u", "score": 9, "kind": kind}), "txt": text}

    samples = {"000000000": sample(A, SENTENCE, "dog"), "000000001": sample(B, "Sale", "sign")}
    make_files(tmp_path, {"00000.tar": shard(samples), "00000.parquet": "PAR1", "00000_stats.json": "{}"})
    assert list(take(tmp_path).labels.values()) == [("train", (SENTENCE,)), ("train", ("Sale",))]
    taken = take(tmp_path, label_column="kind", keep_columns="score")
    assert taken.classes == {"dog": 0, "sign": 1} and kept(taken.samples["000000000.jpg"]) == [9]


def test_a_tar_of_class_folders_with_texts_is_no_webdataset(tmp_path):
    make_files(tmp_path, {"a.tar": tarred({"cat/1.jpg": A, "cat/1.txt": "x", "dog/2.jpg": B, "dog/2.txt": "y"})})
    with pytest.raises(UsageError, match=r"was not read, such as .*cat/1.txt"):
        take(tmp_path / "a.tar")
    assert take(tmp_path / "a.tar", labels_from="folder").classes == {"cat": 0, "dog": 1}


def parquet(columns, features=None, **settings):
    table = pa.table(columns)
    if features:
        table = table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})})
    pq.write_table(table, file := io.BytesIO(), row_group_size=2, **settings)
    return file.getvalue()


def images(*cells):
    kind = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
    return pa.array([cell if isinstance(cell, dict | None) else {"bytes": cell} for cell in cells], kind)


def named(*names):
    return {"names": list(names), "_type": "ClassLabel"}


def test_hugging_faces_cifar(tmp_path, monkeypatch):
    monkeypatch.setattr("shardwright.sources.parquet._TASK_BYTES", 1)
    features = {"img": {"_type": "Image"}, "fine_label": named("yak", "ant", "bee"), "coarse_label": named("z", "y")}
    columns = {"img": images(A, B, C), "fine_label": [2, 0, 7], "coarse_label": [1, 0, 0]}
    files = {
        "data/train-00000-of-00001.parquet": parquet(columns, features),
        "data/test-00000-of-00001.parquet": parquet({"img": images(C), "fine_label": [-1]}, features),
        "data/extra-00000-of-00001.parquet": parquet({"img": images({"bytes": C, "path": "/x/c.jpg"})}),
        "README.md": "words",
    }
    taken, stem = take(make_files(tmp_path, files)), "data/train-00000-of-00001"
    assert taken.labels == {
        f"{stem}/000000.jpg": ("train", "bee"),
        f"{stem}/000001.jpg": ("train", "yak"),
        "data/test-00000-of-00001/000000.jpg": ("test", None),
        "c.jpg": ("extra", None),
    }
    assert taken.classes == {"yak": 0, "ant": 1, "bee": 2} and taken.data[f"{stem}/000001.jpg"] == B
    assert taken.rejects == {f"{stem}/000002.jpg": "unreadable row"}
    assert take(tmp_path / "data/train-*", label_column="coarse_label").classes == {"z": 0, "y": 1}


@pytest.mark.parametrize(
    ("columns", "features", "options", "expected"),
    [
        ({"labels": [[1, 0], []]}, {"labels": {"feature": named("b", "a")}}, {}, [("a", "b"), ()]),
        ({"label": [1, 2]}, {"label": named("x", "crane", "crane")}, {}, ["crane (1)", "crane (2)"]),
        ({"score": pa.array([0.1, 2], pa.float32()), "id": [1, 2]}, None, {}, [0.1, 2.0]),
        ({"text": [SENTENCE, "Hi"]}, None, {}, [(SENTENCE,), ("Hi",)]),
        ({"en": [[SENTENCE, SENTENCE], [SENTENCE]]}, None, {}, [(SENTENCE, SENTENCE), (SENTENCE,)]),
        ({"label": ["a", "b"], "caption": ["x", "y"]}, None, {"targets": "captions"}, [("x",), ("y",)]),
        ({"a": [1, 0], "b": [True, True]}, None, {"label_column": "a,b"}, [("a", "b"), ("b",)]),
        ({"path": ["cat.1.jpg", "dog.1.jpg"]}, None, {"labels_from": "filename"}, ["cat", "dog"]),
        ({"x": [1, 2], "z": [3, 4]}, None, {"labels_from": "none"}, [None, None]),
    ],
)
def test_labels_in_parquet(tmp_path, columns, features, options, expected):
    make_files(tmp_path, {"a.parquet": parquet({"jpg": [A, B]} | columns, features)})
    assert [label for _, label in take(tmp_path / "a.parquet", **options).labels.values()] == expected


def test_parquet_with_odd_rows_and_columns(tmp_path):
    cells = images({"bytes": A, "path": "x.jpg"}, {"bytes": B, "path": "x.jpg"}, {"path": "y.jpg"}, None)
    columns = {"image": cells, "mask": images(C, C, C, C), "label": [SENTENCE] * 4, "split": ["Val", "train"] * 2}
    source = make_files(tmp_path, {"a.zip": zipped({"a.parquet": parquet(columns)})}) / "a.zip"
    with pytest.raises(UsageError, match="holds sentences"):
        take(source, label_column="label")
    with pytest.raises(UsageError, match=r"masks in 'mask'.*--targets segmentation"):
        take(source, label_type="class")
    taken = take(source, label_type="class", label_column="label")
    assert taken.data == {"x.jpg": A, "x.jpg (row 2)": B} and taken.labels["x.jpg"] == ("val", SENTENCE)
    assert taken.rejects == {"y.jpg": "missing file", "a/000003.png": "missing file"}


@pytest.mark.parametrize(
    ("data", "options", "complaint"),
    [
        (parquet({"url": ["http://x/1.jpg"], "label": [1]}), {}, "holds no images: its columns are 'url', 'label'"),
        (parquet({"left": [A], "right": [B]}), {}, "'left' and 'right'.*--image-column left;"),
        (parquet({"image": [A]}), {"image_column": "img"}, "no column 'img'"),
        (parquet({"image": [A]}), {}, "has no labels.*--labels-from none"),
        (parquet({"image": [A], "a": [1], "b": [2]}), {}, "not clear which column holds the label"),
        (parquet({"image": [A], "label": [1]}), {"targets": "captions"}, "has no captions"),
        (parquet({"image": [A], "label": [1]})[:-9], {}, "cut short or broken"),
        (b"version https://git-lfs.github.com", {}, "git lfs pull"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_parquet_that_cannot_work(tmp_path, data, options, complaint):
    with pytest.raises(ShardwrightError, match=f"a.parquet.*{complaint}"):
        take(make_files(tmp_path, {"a.parquet": data}) / "a.parquet", **options)


def framed(*rows):
    file = io.BytesIO()
    for row in rows:
        write_frame(file, row if isinstance(row, bytes) else to_example(row))
    return file.getvalue()


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_imagenets_records_keep_names_and_ids(tmp_path, pack):
    def row(data, id, name):
        keys = {"class/label": id, "class/synset": f"n{id}", "class/text": "crane", "object/bbox/xmin": [0.5]}
        return {f"image/{key}": value for key, value in (keys | {"encoded": data, "filename": name}).items()}

    files = {"train-00000-of-00001": framed(row(A, 7, "a.JPEG"), b"\xff", row(B, 2, "b.JPEG"))}
    files["validation-00000-of-00001"] = framed(row(C, 2, "c.JPEG"))
    taken = take(make_files(tmp_path, {name: pack(data) for name, data in files.items()}))
    assert taken.labels == {"a.JPEG": ("train", "n7"), "b.JPEG": ("train", "n2"), "c.JPEG": ("validation", "n2")}
    assert taken.classes == {"n2": 2, "n7": 7} and list(taken.data.values()) == [A, B, C]
    assert list(taken.rejects.values()) == ["unreadable row"]


def test_tfds_names_its_classes_beside_the_records(tmp_path):
    rows = framed({"image": A, "label": 1, "id": "a"}, {"image": B, "label": 0, "id": "b"})
    taken = take(make_files(tmp_path, {"x-train.tfrecord-00000-of-00001": rows, "label.labels.txt": "yak\nant\n"}))
    assert taken.labels == {"a": ("train", "ant"), "b": ("train", "yak")} and taken.classes == {"yak": 0, "ant": 1}


PIXELS = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)


@pytest.mark.parametrize(
    "image", [PIXELS.tobytes(), base64.urlsafe_b64encode(PIXELS.tobytes()), PIXELS, PIXELS / np.float32(255)], ids=type
)
def test_bare_pixels_in_records(tmp_path, image):
    row = {"image_raw": image, "height": 6, "width": 8, "label": 4, "filename": "a"}
    taken = take(make_files(tmp_path, {"any name": framed(row, row | {"image_raw": b"abcd", "filename": "b"})}))
    assert (taken.pixels("a") == PIXELS).all() and taken.labels == {"a": ("train", "4")}
    assert list(taken.rejects.values()) == ["damaged image"]


def test_a_released_dataset_keeps_its_splits_and_classes(tmp_path):
    dataset = ROOT / "tests/fixtures/format-1/images"
    stated, taken = json.loads((dataset / "manifest.json").read_text()), take(dataset)
    assert taken.classes == stated["classes"] and not taken.rejects
    for split, entry in stated["splits"].items():
        labels = [label for own, label in taken.labels.values() if own == split]
        assert {name: labels.count(name) for name in labels} == {k: n for k, n in entry["class_counts"].items() if n}
    files = {path.name: path.read_bytes() for path in dataset.iterdir() if path.is_file()}
    with pytest.raises(DamageError, match="has 1 records, not 3"):
        first = files[name := "train-00000-of-00002.tfrecord"]
        take(make_files(tmp_path, files | {name: first[: 16 + int.from_bytes(first[:8], "little")]}))
    (tmp_path / name).unlink()
    with pytest.raises(UsageError, match=f"{name} is missing from its numbered series"):
        take(tmp_path)


def test_boxes_in_records(tmp_path):
    def row(name, xmin, **more):
        keys = {
            "bbox/xmin": xmin,
            "bbox/ymin": [0.0],
            "bbox/xmax": [0.5],
            "bbox/ymax": [1.0],
            "class/label": [7],
        } | more
        return {"image/encoded": A, "image/filename": name} | {f"image/object/{key}": keys[key] for key in keys}

    rows = [row("a", [0.25], is_crowd=[1], **{"class/text": ["yak"]}), row("b", [4.0]), row("c", [0.1, 0.2])]
    make_files(tmp_path, {"a.record": framed(*rows, {"image/encoded": B, "image/filename": "d"})})
    taken = take(tmp_path / "a.record")
    ((name, box, is_crowd),) = [(s.name, s.box, s.is_crowd) for s in taken.samples["a"].target.shapes]
    assert (name, box, is_crowd, taken.classes) == ("yak", (0.25, 0, 0.5, 1), True, {"yak": 7})
    assert taken.rejects == {"b": "unreadable row", "c": "unreadable row"} and not taken.samples["d"].target.shapes
    with pytest.raises(UsageError, match="have only boxes"):
        take(tmp_path / "a.record", targets="instances")


@pytest.mark.parametrize(
    "files",
    [
        {
            "train.parquet": parquet({"image": [A], "label": ["a"], "author": ["x"]}),
            "test.parquet": parquet({"image": [B], "author": ["y"]}),
            "earlier/train-00000-of-00001.tfrecord": framed({"image": C, "label": 1}),
        },
        {
            "train-0.tar": shard({"1": {"jpg": A, "cls": "a", "txt": SENTENCE}}),
            "test-0.tar": shard({"2": {"jpg": B, "txt": SENTENCE}}),
        },
        {"train.tfrec": framed({"image": A, "class": "a", "by": "x"}), "test.tfrec": framed({"image": B, "by": "y"})},
    ],
    ids=min,
)
def test_no_other_column_stands_in_for_the_labels_that_a_test_set_lacks(tmp_path, files):
    assert sorted(take(make_files(tmp_path, files)).labels.values()) == [("test", None), ("train", "a")]


def test_records_that_cannot_work(tmp_path):
    whole = framed({"image": A, "label": 1})
    files = {"cut.tfrecord": whole[:-5], "rows.tfrecord": framed({"x": 1})}
    make_files(tmp_path, files | {"boxes.record": framed({"image": A, "objects/bbox": [0.0, 0.0, 1.0, 1.0]})})
    with pytest.raises(DamageError, match=r"cut.tfrecord is damaged: record 0 .*--skip-damaged"):
        take(tmp_path / "cut.tfrecord")
    with pytest.raises(UsageError, match="holds no images: its keys are 'x'"):
        take(tmp_path / "rows.tfrecord")
    with pytest.raises(UsageError, match="neither boxes under"):
        take(tmp_path / "boxes.record")
    assert list(take(tmp_path / "boxes.record", labels_from="none").data.values()) == [A]


@pytest.mark.slow
def test_mutated_files_never_crash(tmp_path):
    rng, record = random.Random(0), to_example({"image": PIXELS, "label": 1, "class_text": "a", "id": 3})
    table = parquet({"image": images(A[:40], B[:40]), "label": [0, 1]}, {"label": named("a", "b")}, compression="none")
    outcomes = set()
    for number in range(160):
        data = bytearray(table if number % 2 else record)
        data[rng.randrange(len(data))] = rng.randrange(256)
        name = f"{number}.parquet" if number % 2 else f"{number}.tfrecord"
        (tmp_path / name).write_bytes(data if number % 2 else framed(bytes(data), record))
        try:
            outcomes.add(bool(take(tmp_path / name).labels))
        except ShardwrightError:
            outcomes.add("refused")
    assert outcomes >= {True, "refused"}


def test_a_webdataset_key_that_comes_again_is_a_new_sample(tmp_path):
    make_files(tmp_path, {"a.tar": tarred([("k.jpg", A), ("k.cls", "1"), ("k.jpg", B), ("k.cls", "2")])})
    taken = take(tmp_path / "a.tar")
    assert {taken.data[name]: label for name, (_, label) in taken.labels.items()} == {A: "1", B: "2"}


@pytest.mark.parametrize(
    ("key", "image", "label"), [("{}", "jpg", "cls"), ("{}", "input.jpg", "output.cls"), ("v1.{}.5", "jpg", "cls")]
)
def test_webdataset_fields_in_any_order_and_with_dots(tmp_path, key, image, label):
    members = [(f"{key.format(0)}.{image}", A), (f"{key.format(1)}.{image}", B)]
    members += [(f"{key.format(1)}.{label}", "2"), (f"{key.format(0)}.{label}", "1")]
    taken = take(make_files(tmp_path, {"a.tar": tarred(members)}) / "a.tar")
    assert {taken.data[name]: label for name, (_, label) in taken.labels.items()} == {A: "1", B: "2"}

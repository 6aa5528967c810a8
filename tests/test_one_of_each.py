"""Each mechanism exists once, so every caller gives the same answer for the same file."""

import json

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest

import shardwright
from shardwright.commands.inspect.contents import inspect
from shardwright.commands.inspect.grid import chosen_samples
from shardwright.containers.tfrecord import TFRecord
from shardwright.core.errors import DamageError
from shardwright.dataset.files import RecordFile, by_split
from shardwright.dataset.shards import open_split
from shardwright.storage import folder_at
from tests import eager
from tests.helpers import make_files, photo_bytes
from tests.sources.made import take, zipped


def as_label_file(folder, columns):
    rows = [["file", *columns], *([f"{n}.jpg", *row] for n, row in enumerate(zip(*columns.values(), strict=True)))]
    make_files(folder, {f"{n}.jpg": photo_bytes(n) for n in range(len(rows) - 1)})
    (folder / "metadata.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    return folder


def as_parquet(folder, columns):
    images = [photo_bytes(n) for n in range(len(next(iter(columns.values()))))]
    folder.mkdir()
    pyarrow.parquet.write_table(pyarrow.table({"image": images, **columns}), folder / "rows.parquet")
    return folder


def as_pixel_csv(folder, columns):
    rows = [
        ["pixels", *columns],
        *([" ".join([str(n)] * 64), *row] for n, row in enumerate(zip(*columns.values(), strict=True))),
    ]
    make_files(folder, {"rows.csv": "".join(",".join(map(str, row)) + "\n" for row in rows)})
    return folder


@pytest.mark.parametrize("write", [as_label_file, as_parquet, as_pixel_csv])
@pytest.mark.parametrize(
    ("columns", "options", "labels"),
    [
        ({"bald": [1, -1, -1], "hat": [1, 1, -1]}, {"label_column": "bald,hat"}, [("bald", "hat"), ("hat",), ()]),
        ({"bald": [1, 0, 0], "hat": [1, 1, 0]}, {}, [("bald", "hat"), ("hat",), ()]),
        ({"kind": list("aba"), "site": list("xyz")}, {"label_column": "2"}, list("aba")),
        ({"coarse_label": list("aab"), "Fine Label": list("xyz")}, {}, list("xyz")),
        (
            {"tag1": list("aab"), "tag2": list("xyy")},
            {"label_column": "tag1,tag2", "label_type": "multi"},
            [("a", "x"), ("a", "y"), ("b", "y")],
        ),
    ],
)
def test_a_table_means_the_same_wherever_its_images_are(write, columns, options, labels, tmp_path):
    taken = take(write(tmp_path / "in", columns), **options)
    assert ([label for _, (_, label) in sorted(taken.labels.items())], taken.rejects) == (labels, {})


@pytest.mark.parametrize("key", ["label", "category_id", "class_index", "image/class/label", "y"])
def test_every_command_finds_the_same_label_in_third_party_records(key, tmp_path):
    with (path := tmp_path / "a.tfrecord").open("wb") as file:
        TFRecord().write(file, [shardwright.to_example({"img": photo_bytes(n), key: n % 2 + 4}) for n in range(6)])
    assert shardwright.info(path).classes == take(path).classes == {"4": 4, "5": 5}
    assert inspect(folder_at(path))[0].class_counts == {"4": 3, "5": 3}
    eager.extract(path, tmp_path / "back")
    assert take(tmp_path / "back").classes == {"4": 4, "5": 5}


@pytest.mark.parametrize(
    ("name", "split"),
    [("pets_test", "test"), ("PetsTest", "test"), ("test2017", "test"), ("train_val", "train"), ("latest", "train")],
)
def test_a_name_gives_the_same_split_to_any_kind_of_file(name, split, tmp_path):
    assert list(by_split([RecordFile(f"{name}.tfrecord", "none")])) == [split]
    make_files(
        tmp_path / "zips",
        {f"{name}.zip": zipped({"ant/1.jpg": photo_bytes(1)}), "train.zip": zipped({"ant/2.jpg": photo_bytes(2)})},
    )
    boxes = {"images": [{"id": 1, "file_name": "1.jpg"}], "categories": [{"id": 1, "name": "ant"}]}
    boxes["annotations"] = [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [1, 1, 9, 9]}]
    make_files(tmp_path / "coco", {"1.jpg": photo_bytes(1), f"annotations/{name}.json": json.dumps(boxes)})
    for folder in ("zips", "coco")[split == "train" :]:
        assert [each[0] for path, each in take(tmp_path / folder).labels.items() if path.endswith("1.jpg")] == [split]


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_seeking_gives_the_records_of_reading_through(compression, pets, out):
    eager.build(pets, out, compression=compression)
    shards = open_split(folder_at(out), "train")
    records, numbers = list(shards), [5, 2, 2, 3, 0]
    assert list(shards.records_at(0, numbers)) == [records[number] for number in numbers]


def test_a_record_is_drawn_alike_with_and_without_its_manifest(tmp_path, out):
    boxes = "filename,xmin,ymin,xmax,ymax,class\n1.jpg,5,5,30,20,ant\n"
    eager.build(make_files(tmp_path / "in", {"1.jpg": photo_bytes(1), "_annotations.csv": boxes}), out)
    (ours,), (theirs,) = (chosen_samples(folder_at(path), None, None, 1) for path in (out, out / "train-*"))
    assert np.array_equal(ours.pixels, theirs.pixels) and ours[1:3] == theirs[1:3] == ("1 ant", "1.jpg")


def test_an_edited_manifest_is_refused_by_build_as_by_read(pets, out):
    eager.build(pets, out)
    (path := out / "manifest.json").write_text(path.read_text().replace('"found"', '"lost"'))
    for use in (shardwright.read, take):
        with pytest.raises(DamageError, match="fails its checksum"):
            use(out)


@pytest.mark.parametrize(("picture", "other"), [("rgb", "depth"), ("image", "normals"), ("frame", "depth_image")])
def test_every_command_finds_the_same_picture_in_third_party_records(picture, other, tmp_path, out):
    rows = [{other: photo_bytes(n + 9, format="PNG"), picture: photo_bytes(n), "label": n % 2} for n in range(4)]
    with (path := tmp_path / "a.tfrecord").open("wb") as file:
        TFRecord().write(file, list(map(shardwright.to_example, rows)))
    assert shardwright.read(path, resize=8)[0][picture].shape == (8, 8, 3)
    eager.build(path, out)
    built = {row["image"]: row[other] for row in shardwright.read(out, decode=False)}
    assert built == {row[picture]: row[other] for row in rows}

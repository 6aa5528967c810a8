"""Columns of objects and masks, in Parquet and in metadata files."""

import json
import shlex

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from PIL import Image

import shardwright
from shardwright.core.errors import UsageError
from tests import eager
from tests.helpers import ROOT, make_files, photo_bytes, rejects, saved
from tests.pasting import flags_of
from tests.sources.made import tarred

MADE = ROOT / "tests/fixtures/hugging_face"
EXPECTED = json.loads((MADE / "expected.json").read_text())
NAMES = ["coverall", "gloves", "mask"]
MASK = "image/segmentation/class/encoded"
LAYOUTS = ["parquet", "metadata.jsonl", "metadata.parquet"]


def in_order(out, split="train"):
    return sorted(shardwright.read(out, split), key=lambda record: record["image/filename"])


def boxes_of(record):
    sides = [record[f"image/object/bbox/{side}"] for side in ("xmin", "ymin", "xmax", "ymax")]
    return (np.array(sides, float).T * [64, 48, 64, 48]).round(3).tolist()


def texts_of(record):
    return [text.decode() for text in record["image/object/class/text"]]


def levels(pixels):
    found = np.unique(np.atleast_3d(pixels)[..., 0], return_counts=True)
    return {str(level): int(count) for level, count in zip(*found, strict=True)}


def corners(boxes):
    return [[x, y, x + width, y + height] for x, y, width, height in boxes]


def mask_file(value):
    values = np.zeros((48, 64), np.uint8)
    values[10:30, 5:25] = value
    return saved(Image.fromarray(values), "PNG")


def write(folder, layout, rows, split="train"):
    """A cell of bytes is a further image."""
    rows = [{"image": photo_bytes(number, 64, 48), **row} for number, row in enumerate(rows)]
    (folder / split).mkdir(parents=True)
    for number, row in enumerate(rows):
        for column in [column for column, cell in row.items() if isinstance(cell, bytes)]:
            data, name = row.pop(column), f"{number}.jpg" if column == "image" else f"{column}/{number}.png"
            if layout == "parquet":
                row[column] = {"bytes": data, "path": name}
            else:
                make_files(folder / split, {name: data})
                row["file_name" if column == "image" else f"{column}_file_name"] = name
    if layout == "metadata.jsonl":
        make_files(folder / split, {layout: "".join(json.dumps(row) + "\n" for row in rows)})
    else:
        name = "0000.parquet" if layout == "parquet" else layout
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), folder / split / name)
    return folder


def advice(source, out, **options):
    """The flags that a stopped build offers."""
    with pytest.raises(UsageError) as stop:
        eager.build(source, out, **options)
    assert not out.exists()
    return list(map(flags_of, stop.value.ways_on))


@pytest.mark.parametrize("name", ["lists", "entries"])
def test_the_objects_are_those_that_the_datasets_library_reads(name, out):
    result = eager.build(MADE / name, out)
    assert result.classes == {"coverall": 1, "gloves": 2, "mask": 3} and "xywh" in result.inferred["Box format"]
    for record, row in zip(in_order(out), EXPECTED[name], strict=True):
        objects = row["objects"]
        objects = objects if name == "lists" else {key: [each[key] for each in objects] for key in ("bbox", "category")}
        assert boxes_of(record) == corners(objects["bbox"])
        assert texts_of(record) == [NAMES[id] for id in objects["category"]]
        assert levels(record["image/encoded"]) == row["image"]["levels"]


def test_each_flag_that_a_mask_beside_a_class_offers_builds_its_reading(tmp_path):
    masks, labels, both = advice(MADE / "masks", tmp_path / "stopped")
    for number, (flags, has_masks, key) in enumerate(
        [(masks, True, ""), (labels, False, "label"), (both, True, "scene")]
    ):
        eager.command("build", MADE / "masks", out := tmp_path / str(number), flags=flags)
        found = sorted(shardwright.read(out), key=lambda record: record.get("filename") or record["image/filename"])
        for record, row in zip(found, EXPECTED["masks"], strict=True):
            assert (levels(record[MASK]) if MASK in record else None) == (
                row["annotation"]["levels"] if has_masks else None
            )
            assert not key or (record[key], record[f"{key}_text"]) == (
                row["scene"],
                [b"street", b"beach"][row["scene"]],
            )


def test_an_image_folder_is_read_as_the_datasets_library_reads_it(out):
    flags = advice(MADE / "folder", out)[-1]
    result = eager.command("build", MADE / "folder", out, flags=flags)
    assert (result["written"], result["rejected"]) == (3, 0)
    for record, row in zip(in_order(out), EXPECTED["folder"], strict=True):
        assert boxes_of(record) == corners(row["objects"]["bbox"])
        assert texts_of(record) == list(map(str, row["objects"]["category"]))
        assert (levels(record[MASK]), levels(record["small"])) == (row["mask"]["levels"], row["small"]["levels"])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_boxes_with_two_readings_stop_the_build_and_each_flag_gives_its_own(tmp_path, layout):
    source = write(tmp_path / "in", layout, [{"objects": {"bbox": [[10, 12, 30, 18]], "categories": [0]}}] * 2)
    assert advice(source, tmp_path / "out", targets="boxes") == [
        "--targets boxes --box-format xywh",
        "--targets boxes --box-format xyxy",
    ]
    for form, box in ("xywh", [10, 12, 40, 30]), ("xyxy", [10, 12, 30, 18]), ("yxyx", [12, 10, 18, 30]):
        eager.build(source, tmp_path / form, box_format=form)
        assert list(map(boxes_of, in_order(tmp_path / form))) == [[box]] * 2


@pytest.mark.parametrize("layout", LAYOUTS[:2])
@pytest.mark.parametrize(
    ("row", "box"),
    [
        ({"objects": {"bbox": [[10, 12, 30, 18]], "category": ["cat"], "area": [540]}}, [10, 12, 40, 30]),
        ({"objects": {"bbox": [[10, 12, 30, 18]], "category": ["cat"], "area": [120]}}, [10, 12, 30, 18]),
        ({"objects": {"bbox": [[30, 12, 20, 18]], "category": ["cat"]}}, [30, 12, 50, 30]),  # no corners
        ({"objects": {"bbox": [[30, 12, 60, 40]], "category": ["cat"]}}, [30, 12, 60, 40]),  # as sizes, too large
        ({"annotations": [{"bbox": [30, 12, 20, 18], "label": "cat"}]}, [30, 12, 50, 30]),
        ({"bboxes": [[30, 12, 20, 18]], "labels": ["cat"]}, [30, 12, 50, 30]),
        ({"objects": {"bbox": [[0.75, 0.75, 0.5, 0.25]], "category": ["cat"]}}, [32, 30, 64, 42]),  # a centre
    ],
)
def test_the_numbers_show_the_format(tmp_path, out, layout, row, box):
    eager.build(write(tmp_path / "in", layout, [row]), out)
    assert [(boxes_of(record), texts_of(record)) for record in in_order(out)] == [([box], ["cat"])]


def test_random_boxes_are_read_rightly_or_not_at_all(tmp_path):
    from shardwright.tables.objects import ObjectColumns, box_format_of
    from shardwright.tables.table import TableError

    rng, columns, told = np.random.default_rng(0), ObjectColumns("objects", {"box": "bbox"}), 0
    for _ in range(500):
        form, ends = rng.choice(["xywh", "xyxy"]), np.sort(rng.uniform(2, 48, (rng.integers(1, 12), 2, 2)), axis=1)
        boxes = np.hstack([ends[:, 0], ends[:, 1] - ends[:, 0] * (form == "xywh")])
        try:
            assert box_format_of(columns, [({"objects": {"bbox": boxes.tolist()}}, lambda: (50, 50))], tuple) == form
            told += 1
        except TableError:
            assert len(boxes) < 8
    assert told > 450


@pytest.mark.parametrize("layout", LAYOUTS[:2])
def test_the_training_split_settles_what_another_leaves_open_and_a_test_split_needs_no_objects(tmp_path, out, layout):
    source = write(tmp_path / "in", layout, [{"objects": {"bbox": [[30, 12, 60, 40]], "category": [0]}}])
    write(source, layout, [{"objects": {"bbox": [[10, 12, 30, 18]], "category": [0]}}], "validation")
    write(source, layout, [{}], "test")
    eager.build(source, out)
    assert boxes_of(in_order(out, "validation")[0]) == [[10, 12, 30, 18]]
    assert "image/object/bbox/xmin" not in in_order(out, "test")[0]


@pytest.mark.parametrize("layout", LAYOUTS[:2])
def test_a_faulty_object_is_dropped_and_a_faulty_row_rejected(tmp_path, out, layout):
    good = {"bbox": [[30, 12, 20, 18]], "category": ["cat"]}
    rows = [good, {"bbox": [[1, 2, 3], *good["bbox"]], "category": ["cat"] * 2}, good | {"category": ["cat"] * 2}]
    source = write(tmp_path / "in", layout, [{"objects": each} for each in rows])
    result = eager.build(source, out, max_rejects="100%", box_format="xywh")
    assert (result.written, result.reject_reasons) == (2, {"unreadable row": 1})
    assert (result.annotations["found"], result.annotations["written"]) == (3, 2)


def test_objects_merge_with_those_of_another_layout_and_update(tmp_path, out):
    rows = [{"objects": {"bbox": [[30, 12, 20, 18]], "category": ["mask"]}}]
    sources = [MADE / "lists", write(tmp_path / "more", "metadata.jsonl", rows)]
    assert eager.build(sources, out, class_map="coverall=").annotations["written"] == 3
    rows[0]["objects"] = {"bbox": [[30, 12, 20, 18], [30, 2, 5, 5]], "category": ["mask", "hat"]}
    make_files(tmp_path / "more/train", {"metadata.jsonl": json.dumps({"file_name": "0.jpg", **rows[0]})})
    assert eager.build(sources, out, update=True).classes == {"gloves": 1, "mask": 2, "hat": 3}
    assert sorted(text for record in in_order(out) for text in texts_of(record)) == ["hat", "mask", "mask", "mask"]


def test_polygons_give_instances(tmp_path, out):
    objects = {"bbox": [[30, 12, 20, 18]], "category": ["cat"], "segmentation": [[[30, 12, 50, 12, 50, 30, 30, 30]]]}
    eager.build(write(tmp_path / "in", "parquet", [{"objects": objects}]), out, targets="instances")
    assert in_order(out)[0]["image/object/mask"].sum() == 20 * 18


@pytest.mark.parametrize("layout", [*LAYOUTS, "tar"])
@pytest.mark.parametrize("flags", ["", "--targets segmentation", "--label-column annotation"])
def test_a_column_of_masks(tmp_path, out, layout, flags):
    masks = [mask_file(3), mask_file(2), b"\x89PNG\r\n\x1a\n damaged"]
    if layout == "tar":
        files = {f"{n}.jpg": photo_bytes(n, 64, 48) for n in range(3)}
        files |= {f"{n}.annotation.png": mask for n, mask in enumerate(masks)}
        source = make_files(tmp_path / "in", {"train-0.tar": tarred(sorted(files.items()))})
    else:
        source = write(tmp_path / "in", layout, [{"annotation": mask, "scene_category": 1} for mask in masks])
    eager.command("build", source, out, flags=f"{flags} --max-rejects 1 --classes sky,road,car,bus")
    assert [levels(record[MASK]) for record in in_order(out)] == [{"0": 2672, "3": 400}, {"0": 2672, "2": 400}]
    assert len(rejects(out)) == 1 and shardwright.info(out).classes["bus"] == 3


def test_a_picture_under_the_name_of_a_mask_is_asked_about(tmp_path, out):
    depth = saved(Image.fromarray(np.arange(64 * 48).reshape(48, 64).astype(np.uint8)), "PNG")
    source = write(tmp_path / "in", "parquet", [{"label": depth}])
    eager.command("build", source, out, flags=advice(source, out)[0])
    assert np.array_equal(shardwright.read(out)[0]["label_image"][0, :, 0], range(64))


@pytest.mark.parametrize("flag", ["--labels-from", "--annotations"])
def test_the_metadata_file_may_be_named(tmp_path, out, flag):
    source = write(tmp_path / "in", "metadata.jsonl", [{"objects": {"bbox": [[30, 12, 20, 18]], "category": [0]}}])
    eager.command(
        "build", source, out, flags=shlex.join([flag, f"{source}/train/metadata.jsonl", "--targets", "boxes"])
    )
    assert boxes_of(in_order(out)[0]) == [[30, 12, 50, 30]]


def test_a_box_format_without_boxes_is_refused(pets, out):
    with pytest.raises(UsageError, match="--box-format is for a column of objects"):
        eager.build(pets, out, box_format="xyxy")

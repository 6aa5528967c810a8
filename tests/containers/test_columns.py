"""Third-party records as columns, and back."""

import io
import json
import struct
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from shardwright import UsageError, to_example
from shardwright.containers.example import ValueList, parse_record, serialize
from shardwright.containers.layout import Coordinates, Plain
from shardwright.features.keys import BOX, CLASS_ID, CLASS_TEXT
from tests import eager
from tests.containers.kinds import ODD_NAMES, built
from tests.containers.test_formats import stored
from tests.containers.test_records import framed
from tests.helpers import make_files, photo, photo_bytes, saved

ROWS = ["webdataset", "parquet"]
NANS = [struct.unpack("<f", bytes.fromhex(bits))[0] for bits in ("0000c07f", "0000c0ff", "0100c07f")]
VALUES = {
    "int64": st.integers(-(2**63), 2**63 - 1),
    "float": st.floats(width=32, allow_nan=False) | st.sampled_from(NANS),
    "bytes": st.text(max_size=5).map(str.encode) | st.binary(max_size=5) | st.just(photo_bytes(1, 8, 8)),
}
KEYS = ["image", "label", "objects", "a.b", "A/b", "_type", "", "json", "__key__", "image/encoded", "é", *BOX]


@st.composite
def examples(draw):
    """Keys come and go, change their order, and have lists of any length or of no type."""
    kinds, records = draw(st.dictionaries(st.sampled_from(KEYS), st.sampled_from(list(VALUES)), min_size=1)), []
    lengths = {key: draw(st.sampled_from([(1, 1), (0, 3)])) for key in kinds}
    for number in range(draw(st.integers(1, 4))):
        features = []
        for key in draw(st.permutations(list(kinds)))[draw(st.integers(0, number)) :]:
            values = draw(st.lists(VALUES[kinds[key]], min_size=lengths[key][0], max_size=lengths[key][1]))
            features.append((key, kinds[key] if values or draw(st.booleans()) else "empty", values))
        records.append(serialize(features))
    return records


def converted(records, folder, format="parquet"):
    eager.reshard(make_files(folder, {"a.tfrecord": framed(records)}) / "a.tfrecord", folder / format, format=format)
    return folder / format


def table_of(output):
    table = pyarrow.parquet.read_table(next(output.glob("train-*")))
    return table.to_pylist(), json.loads(table.schema.metadata[b"huggingface"])["info"]["features"]


@pytest.mark.parametrize("format", ROWS)
@pytest.mark.slow
@settings(max_examples=30)
@given(records=examples())
def test_any_examples_come_back_byte_for_byte(format, records):
    with tempfile.TemporaryDirectory() as folder:
        assert stored(converted(records, Path(folder), format)) == {"train": records}


@given(
    st.lists(st.tuples(*[st.floats(0, 1, width=32).map(lambda share: np.float32(round(share, 7)))] * 4)),
    st.integers(1, 65535),
)
def test_boxes_in_pixels_are_the_same_floats_again(boxes, side):
    column = Coordinates(name="bbox", keys=BOX, type="float64", one_list_for=BOX[0], size_keys=("w", "h"))
    values = {key: [float(box[at]) for box in boxes] for at, key in enumerate(BOX)}
    sizes = {"w": [side], "h": [side // 2 + 1]}
    assert (
        column.values(column.cell({key: ValueList("float", v) for key, v in (values | sizes).items()}), sizes) == values
    )


@given(st.binary() | st.text("a\uef80\uefff\u00e9").map(str.encode))
def test_escaped_text_is_unicode_and_gives_its_bytes_again(data):
    column = Plain(name="name", keys=("key",), type="string", is_escaped=True)
    assert column.values(column.cell({"key": ValueList("bytes", [data])}).encode().decode(), {}) == {"key": [data]}


@pytest.mark.parametrize("format", ROWS)
def test_arrays_of_any_type_and_shape(format, tmp_path):
    records = [
        to_example(
            {
                "boxes": np.ones((n, 4), np.float32),
                "flags": np.arange(n + 1) % 2 == 0,
                "ragged": np.full((n + 1, 3 - n, 2), -n, np.int16),
                "hollow": np.zeros((n % 2, n), np.uint8),
                "words": np.array(["a"] * n),
            }
        )
        for n in range(3)
    ]
    output = converted(records, tmp_path, format)
    assert stored(output) == {"train": records}
    if format == "parquet":
        rows, features = table_of(output)
        assert features["boxes"] == {"shape": [None, 4], "dtype": "float32", "_type": "Array2D"}
        assert (rows[2]["ragged"], rows[1]["flags"]) == ([[[-2, -2]]] * 3, [True, False])


@pytest.mark.parametrize("format", ROWS)
def test_records_that_protobuf_would_write_otherwise_keep_their_values(format, tmp_path):
    records = [to_example({"a": 1}) + to_example({"b": [b"x", b"y"]}), to_example({"a": 2, "b": []})]
    again = stored(converted(records, tmp_path, format))["train"]
    assert again == [to_example({"a": 1, "b": [b"x", b"y"]}), records[1]] and parse_record(again[0]) == parse_record(
        records[0]
    )


def detection(image, width=48):
    boxes = dict(zip(BOX, ([0.25], [0.5], [0.75], [1.0]), strict=True))
    labels = {CLASS_ID: [2], CLASS_TEXT: ["owl"]}
    return to_example({"image/encoded": image, "image/width": width, "image/height": 36} | boxes | labels)


def test_third_party_boxes_are_in_pixels_only_where_that_is_right(tmp_path):
    rows, features = table_of(converted([detection(photo_bytes(1))], tmp_path / "right"))
    assert rows[0]["objects"] == {"bbox": [[12, 18, 24, 18]], "category": [1], "name": ["owl"]}
    assert features["objects"]["category"]["feature"]["names"][1] == "owl"
    rows, _ = table_of(converted([detection(photo_bytes(1)), detection(photo_bytes(2), 96)], tmp_path / "wrong size"))
    assert "objects" not in rows[0] and rows[0][BOX[0]] == [0.25]
    (exif := Image.Exif())[274] = 3
    with pytest.raises(UsageError, match=r"1 image has an EXIF orientation.*shardwright build"):
        converted([detection(saved(photo(1), exif=exif))], tmp_path / "turned")


@pytest.mark.parametrize(
    ("pairs", "names"),
    [
        ([(0, "ant"), (2, "bee"), (0, "ant")], ["ant", "(unused id 1)", "bee"]),
        ([(0, "crane"), (1, "crane")], ["crane (0)", "crane (1)"]),
        ([(0, "ant"), (0, "bee")], None),
        ([(-5, "ant")], None),
    ],
)
def test_third_party_classes_are_named_where_each_id_has_one_text(pairs, names, tmp_path):
    records = [to_example({"img": photo_bytes(1), "label": id, "label_text": text}) for id, text in pairs]
    rows, features = table_of(converted(records, tmp_path))
    assert (features["label"].get("names"), features["img"]["_type"]) == (names, "Image")
    assert [row["label"] for row in rows] == [id for id, _ in pairs]


@pytest.mark.parametrize(
    ("records", "complaint"),
    [
        ([to_example({"a": 1}), b"\xff\xff"], "1 record is no tf.train.Example.*--format tfrecord or arrayrecord"),
        ([to_example({"a": 1}), to_example({"a": "b"})], "'a' is bytes in some records and int64 in others"),
        ([b""], "1 to 5,000 different keys"),
    ],
)
def test_what_no_columns_can_hold_is_refused_and_goes_into_arrayrecord(records, complaint, tmp_path):
    with pytest.raises(UsageError, match=complaint):
        converted(records, tmp_path)
    assert not list(tmp_path.glob("parquet/*"))
    assert stored(converted(records, tmp_path, "arrayrecord")) == {"train": records}


def test_a_sample_has_the_usual_members(tmp_path):
    with tarfile.open(next(built("captions", tmp_path, "webdataset").glob("train-*"))) as archive:
        image, text, row = (archive.extractfile(member).read() for member in archive.getmembers()[:3])
    assert Image.open(io.BytesIO(image)).size == (48, 36) and json.loads(row)["captions"] == [text.decode()]


def test_names_stay_text_in_the_card(tmp_path):
    _, front, text = (built("odd names", tmp_path, "parquet") / "README.md").read_text().split("---\n", 2)
    (label,) = (each for each in yaml.safe_load(front)["dataset_info"]["features"] if each["name"] == "label")
    assert sorted(label["dtype"]["class_label"]["names"][1:]) == sorted(ODD_NAMES)
    for name in ODD_NAMES:
        (line,) = (line for line in text.splitlines() if line.endswith(f"  {name}"))
        assert line.startswith("    ") and line.split()[1] == "2"

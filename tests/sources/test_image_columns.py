"""Further images of a row become pairs."""

import io

import numpy as np
import pytest
from PIL import Image

import shardwright
from shardwright.core.errors import UsageError
from tests import eager
from tests.helpers import make_files, photo_bytes, rejects, saved
from tests.sources.made import Frame, tarred, zipped
from tests.sources.test_hugging_face import LAYOUTS, write

SKETCHES = [photo_bytes(10 + number, 64, 48, "PNG") for number in range(3)]
DEPTH = (np.arange(48 * 64).reshape(48, 64) * 20).astype(np.uint16)


def stored(out, key="sketch"):
    return [record[key] for record in sorted(shardwright.read(out, decode=False), key=lambda each: each["filename"])]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_second_column_of_images_is_a_pair(tmp_path, out, layout):
    rows = [{"sketch": data, "depth": saved(Image.fromarray(DEPTH), "PNG"), "seed": 7} for data in SKETCHES]
    result = eager.build(write(tmp_path / "in", layout, rows), out)
    assert (result.written, result.rejected, stored(out)) == (3, 0, SKETCHES)
    record = shardwright.read(out)[0]
    assert np.array_equal(record["depth"][..., 0], DEPTH) and record["image/depth"] == 3 and "label" not in record


@pytest.mark.parametrize("layout", LAYOUTS[:2])
def test_a_pair_with_a_label_or_a_caption(tmp_path, layout):
    source = write(tmp_path / "in", layout, [{"sketch": data, "label": "ab"[n % 2]} for n, data in enumerate(SKETCHES)])
    eager.build(source, tmp_path / "a")
    assert (stored(tmp_path / "a"), stored(tmp_path / "a", "label")) == (SKETCHES, [0, 1, 0])
    eager.build(source, tmp_path / "b", image_column="image")
    assert "sketch" not in shardwright.read(tmp_path / "b")[0]
    source = write(tmp_path / "text", layout, [{"sketch": data, "text": "a dog on a beach"} for data in SKETCHES])
    eager.build(source, tmp_path / "c", targets="captions")
    assert stored(tmp_path / "c") == SKETCHES and list(stored(tmp_path / "c", "image/caption")[0]) == [
        b"a dog on a beach"
    ]


@pytest.mark.parametrize("layout", LAYOUTS[:2])
def test_image_column_says_which_comes_first(tmp_path, out, layout):
    source = write(tmp_path / "in", layout, [{"sketch": data} for data in SKETCHES])
    with pytest.raises(UsageError, match="no column 'skech'"):
        eager.build(source, out, image_column="image,skech")
    eager.build(source, out, image_column=["sketch", "image"])
    assert stored(out, "image") == SKETCHES
    assert stored(out, "image_image") == [photo_bytes(number, 64, 48) for number in range(3)]


def test_a_missing_partner_rejects_its_row_and_a_changed_one_is_a_change(tmp_path, out):
    source = write(tmp_path / "in", "metadata.jsonl", [{"sketch": data} for data in SKETCHES])
    (source / "train/sketch/1.png").unlink()
    eager.build(source, out, max_rejects=1)
    assert list(rejects(out)) == ["train/1.jpg"] and "sketch/1.png" in (out / "rejects.jsonl").read_text()
    make_files(source, {"train/sketch/2.png": SKETCHES[0]})
    assert eager.build(source, out, update=True).status == "built"
    assert stored(out) == [SKETCHES[0]] * 2


@pytest.mark.parametrize("header", ["file_name,next_file_name", "File Name,Next File Name"])
def test_a_partner_that_has_a_row_of_its_own_is_a_record_too(tmp_path, out, header):
    files = {f"{number}.png": data for number, data in enumerate(SKETCHES)}
    table = f"{header}\n0.png,1.png\n1.png,2.png\n"
    source = make_files(tmp_path, {"in.zip": zipped(files | {"metadata.csv": table})}) / "in.zip"
    assert eager.build(source, out).written == 2
    assert (stored(out, "image"), stored(out, "next")) == (SKETCHES[:2], SKETCHES[1:])


def test_any_columns_of_a_label_file_and_partners_outside_the_input(tmp_path, out):
    files = {f"{kind}/{n}.png": SKETCHES[n - (kind == "hr")] for kind in ("lr", "hr") for n in range(3)}
    make_files(tmp_path, files | {"pairs.csv": "hr,lr\n" + "".join(f"hr\\{n}.png,lr\\{n}.png\n" for n in range(3))})
    eager.build(tmp_path / "lr", out, labels_from=tmp_path / "pairs.csv", image_column="lr,hr")
    assert (stored(out, "image"), stored(out, "hr")) == (SKETCHES, [SKETCHES[2], *SKETCHES[:2]])


def test_a_column_whose_files_are_not_there_stops_the_build(tmp_path, out):
    source = make_files(tmp_path / "in", {"a.png": SKETCHES[0]})
    make_files(source, {"metadata.csv": "file_name,original_file_name,label\na.png,IMG_1.JPG,cat\n"})
    with pytest.raises(UsageError, match=r"(?s)'IMG_1.JPG', are not there.* --image-column file_name"):
        eager.build(source, out)
    assert eager.build(source, out, image_column="file_name").classes == {"cat": 0}
    eager.build(source, tmp_path / "kept", keep_columns="original_file_name")
    assert stored(tmp_path / "kept", "original_file_name") == [b"IMG_1.JPG"]


@pytest.mark.parametrize("compression", ["", "gz"])
def test_webdataset_pairs(tmp_path, out, compression):
    files = [(f"{n}.{field}.png", SKETCHES[n - at]) for n in range(3) for at, field in enumerate(["input", "target"])]
    source = make_files(tmp_path / "in", {"train-000.tar": tarred(files, compression)})
    with pytest.raises(UsageError, match="--image-column input,target"):
        eager.build(source, out)
    eager.build(source, out, image_column="input,target")
    assert (stored(out, "image"), stored(out, "target")) == (SKETCHES, [SKETCHES[2], *SKETCHES[:2]])


def test_pairs_from_several_inputs(tmp_path, out):
    sources = [write(tmp_path / name, "parquet", [{"sketch": SKETCHES[n]}]) for n, name in enumerate("ab")]
    eager.build(sources, out)
    assert stored(out) == SKETCHES[:2]


def test_pairs_in_a_data_frame(tmp_path):
    pixels = [np.asarray(Image.open(io.BytesIO(data))) for data in SKETCHES]
    eager.build(Frame(image=pixels, depth=[DEPTH + n for n in range(3)]), tmp_path / "arrays")
    for record in shardwright.read(tmp_path / "arrays"):
        assert np.array_equal(record["image"], pixels[record["depth"][0, 0, 0]])
    make_files(tmp_path, {f"{kind}/{n}.png": SKETCHES[n - (kind == "b")] for kind in "ab" for n in range(3)})
    frame = Frame(**{kind: [tmp_path / kind / f"{n}.png" for n in range(3)] for kind in "ab"})
    eager.build(frame, tmp_path / "paths", image_column="a,b")
    assert stored(tmp_path / "paths", "b") == [SKETCHES[2], *SKETCHES[:2]]


def test_columns_that_a_folder_lacks_are_refused(pets, out):
    with pytest.raises(UsageError, match="--image-column"):
        eager.build(pets, out, image_column="a,b")

import io
import zipfile

import numpy as np
import pytest
from PIL import Image

from shardwright.report.summary import summary_lines
from tests import eager, known
from tests.helpers import make_files, photo_bytes, rejects, saved

PHOTOS = {f"images/{n}.jpg": photo_bytes(n) for n in range(3)}
MASK = saved(Image.fromarray(np.uint8([[0] * 24 + [1] * 24] * 36)), "PNG")
BOX = "<bndbox><xmin>2</xmin><ymin>2</ymin><xmax>14</xmax><ymax>10</ymax></bndbox>"
VOC = f"<annotation><object><name>car</name>{BOX}</object></annotation>"
READ = {
    "YOLO": (
        {f"labels/{n}.txt": "0 0.5 0.5 0.2 0.2\n" for n in range(3)} | {"data.yaml": "names: [car]\n"},
        {".txt": 3, ".yaml": 1},
    ),
    "VOC": (
        {f"Annotations/{n}.xml": VOC for n in range(3)}
        | {"ImageSets/Main/train.txt": "0\n1\n", "ImageSets/Main/val.txt": "2\n"},
        {".xml": 3, ".txt": 2},
    ),
    "masks": ({f"masks/{n}.png": MASK for n in range(3)}, {".png": 3}),
    "a table": (
        {"metadata.csv": "file_name,label\n" + "".join(f"images/{n}.jpg,c{n % 2}\n" for n in range(3))},
        {".csv": 1},
    ),
}


def zipped(path, files):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    path.write_bytes(data.getvalue())
    return path


@pytest.mark.parametrize("write", [make_files, zipped])
@pytest.mark.parametrize("layout", READ)
def test_files_that_were_read_are_not_called_ignored(tmp_path, out, layout, write):
    files, read = READ[layout]
    source = write(tmp_path / ("in.zip" if write is zipped else "in"), PHOTOS | files | {"README.txt": "Hello"})
    result = eager.build(source, out)
    assert (result.also_read, result.ignored_types) == (read, {".txt": 1})
    lines = [" ".join(line.split()) for line in summary_lines(result, 1)]
    assert "Files 4 found: 3 written, 0 rejected, 1 ignored" in lines
    assert any(line.startswith(f"Also read {sum(read.values())} file") for line in lines)


def test_the_files_that_flags_name_are_not_called_ignored(tmp_path, out):
    texts = {"classes.txt": "car\n", "map.csv": "car,auto\n", "skip.txt": "images/0.jpg\n", "README.txt": "Hello"}
    labels = {f"labels/{n}.txt": "0 0.5 0.5 0.2 0.2\n" for n in range(3)}
    source = make_files(tmp_path / "in", PHOTOS | labels | texts)
    result = eager.build(source, out, classes=source / "classes.txt", exclude=source / "skip.txt", plan=True)
    assert (result.also_read, result.ignored_types) == ({".txt": 5}, {".csv": 1, ".txt": 1})
    assert eager.build(source, out, class_map=source / "map.csv", plan=True).ignored_types == {".txt": 2}


def test_panoptic_masks_are_not_called_ignored(tmp_path, out):
    source = make_files(tmp_path / "in", known.panoptic(known.scenes()))
    result = eager.build(source, out, targets="segmentation", plan=True)
    assert (result.also_read[".png"], result.ignored) == (result.written, 0)


def test_only_the_files_in_input_that_found_an_image_count_as_read(tmp_path, out):
    masks = {f"masks/{n}.png": MASK for n in range(4)}
    source = make_files(tmp_path / "in", PHOTOS | masks)
    result = eager.build(source, out, plan=True)
    assert (result.also_read, result.ignored_types) == ({".png": 3}, {".png": 1})
    result = eager.build(source / "images", out, annotations=source / "masks", plan=True, max_rejects="100%")
    assert (result.also_read, result.ignored) == ({}, 0)


def test_an_image_without_a_mask_is_not_said_to_lack_a_row(tmp_path, out):
    photos = {f"images/{n}.jpg": photo_bytes(n) for n in range(8)}
    eager.build(make_files(tmp_path / "in", photos | {f"masks/{n}.png": MASK for n in range(7)}), out, max_rejects=1)
    assert rejects(out) == {"images/7.jpg": "image without annotations: no mask or annotation was found for it"}


@pytest.mark.parametrize(("few", "advice"), [(3, "whether they are strays"), (10, "Consider class weights")])
def test_the_smallest_classes_show_and_strays_are_not_to_be_weighted(tmp_path, out, few, advice):
    sizes = {f"kind{n}": 11 + n for n in range(9)} | {"big": 100, "zebra": few}
    files = {f"{name}/{n}.jpg": photo_bytes(0) for name, size in sizes.items() for n in range(size)}
    result = eager.build(make_files(tmp_path / "in", files), out)
    assert f"Smallest zebra has {few}, kind0 has 11, kind1 has 12" in " ".join(
        " ".join(summary_lines(result, 1)).split()
    )
    (warning,) = (each for each in result.warnings if "imbalance" in each)
    assert advice in warning and ("weights" in warning) == (few == 10)

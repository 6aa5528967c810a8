"""What the values of a mask stand for: no data, negative values, and Ultralytics' data.yaml."""

import numpy as np
import pytest

import shardwright
from shardwright.core.errors import UsageError
from shardwright.core.rejects import Reject
from shardwright.features.mask_files import joined_masks, read_mask
from tests import eager
from tests.helpers import make_files, photo_bytes
from tests.images.test_values import tiff
from tests.labels.test_masks import png
from tests.pasting import flags_of

MASK = "image/segmentation/class/encoded"


def stripes(values, dtype):
    return np.tile(np.array(values, dtype), (12, 12 // len(values)))


def geotiff(values, nodata=None, **settings):
    return tiff(values, extratags=[] if nodata is None else [(42113, "s", 0, nodata)], **settings)


def dataset(tmp_path, mask, extension="tif", **more):
    files = {f"images/{n}.jpg": photo_bytes(n, 12, 12) for n in range(2)}
    return make_files(tmp_path / "in", files | {f"masks/{n}.{extension}": mask for n in range(2)} | more)


def first_row(out, length):
    return next(iter(shardwright.read(out)))[MASK].reshape(12, 12)[0, :length].tolist()


def classes(out):
    return shardwright.info(out).classes


@pytest.mark.parametrize(
    ("values", "dtype", "nodata", "class_map", "expected"),
    [
        ([0, 1, -9999], "f4", "-9999", None, [0, 1, 255]),
        ([0, 1, np.nan], "f4", None, None, [0, 1, 255]),
        ([0, 2, np.finfo("f4").min], "f4", "-3.40282346639e+038", None, [0, 2, 255]),
        ([0, 1, -1], "i2", "-1", None, [0, 1, 255]),
        ([0, 1, 32767], "i2", "32767", None, [0, 1, 255]),
        ([0, 255, np.nan], "f8", "nan", None, [0, 1, 255]),
        ([0, 255], "u1", "255", None, [0, 255]),
        ([0, 1, 2], "u1", "0", None, [255, 1, 2]),
        ([0, 1, 2], "u1", "0", "0=background", [0, 1, 2]),
        ([0, 1, -1], "i1", None, "-1=", [0, 1, 255]),
        ([0, 1, -100], "i8", None, "-100=cloud", [0, 1, 2]),
        ([-1, 1], "i2", None, "-1=background", [0, 1]),
        ([0, 1, -1], "i2", None, "1=water,*=land", [0, 1, 0]),
    ],
)
def test_no_data_is_ignored_and_any_value_can_be_mapped(tmp_path, out, values, dtype, nodata, class_map, expected):
    eager.build(dataset(tmp_path, geotiff(stripes(values, dtype), nodata)), out, class_map=class_map)
    assert first_row(out, len(values)) == expected


def test_a_negative_value_stops_with_a_flag_that_works(tmp_path, out):
    source = dataset(tmp_path, geotiff(stripes([0, 1, -1, -2], "i2")))
    with pytest.raises(UsageError, match=r"hold -2.*-1") as stop:
        eager.build(source, out)
    eager.command("build", source, out, flags=flags_of(stop.value.ways_on[0]))
    assert first_row(out, 4) == [0, 1, 255, 255]


@pytest.mark.parametrize("photometric", ["miniswhite", "minisblack"])
@pytest.mark.parametrize("dtype", [bool, "u1"])
def test_a_mask_keeps_its_values_whichever_is_called_white(dtype, photometric):
    mask = stripes([0, 0, 1], dtype)
    assert np.array_equal(read_mask(tiff(mask, photometric=photometric), (), 999), mask)


@pytest.mark.parametrize(
    ("values", "detail"), [([0, 0.5], "the value 0.5"), ([0, 300], "run to 300"), ([1, -99999], "run to -99,999")]
)
def test_a_value_that_is_no_class_is_named(values, detail):
    with pytest.raises(Reject, match=detail):
        read_mask(tiff(stripes(values, "f4")), (), 999)


def test_no_data_is_no_object_and_hides_no_class():
    first, second = (geotiff(np.int16([row]), "-1") for row in ([1, 0, -1, -1], [-1, -1, 2, -1]))
    assert read_mask(first, (), 999, keeps_depth=True).tolist() == [[1, 0, 0, 0]]
    joined = joined_masks(read_mask(each, (), 999) for each in (first, second))
    assert np.maximum(joined, -1).tolist() == [[1, -1, 2, -1]]


ROADS = "train: images\nmasks_dir: masks\nnames:\n  0: road\n  1: sidewalk\n"


@pytest.mark.parametrize(
    ("text", "values", "expected", "names"),
    [
        (ROADS + "label_mapping:\n  -1: ignore_label\n  0: ignore_label\n  7: 0\n  8: 1\n  9: 1\n  3:\n",
         [0, 7, 8, 9, 3, 255], [255, 0, 1, 1, 255, 255], ["road", "sidewalk"]),
        (ROADS + "label_mapping: {0: 1, 1: 0}", [0, 1], [1, 0], ["road", "sidewalk"]),
        (ROADS, [0, 1, 255], [0, 1, 255], ["road", "sidewalk"]),
        ("names: [no, on, sky]", [0, 255], [0, 255], ["no", "on", "sky"]),
        ("names: [crack]", [0, 1], [0, 1], ["background", "crack"]),
        ("names: [crack]", [0, 255], [0, 1], ["background", "crack"]),
        ("learning_rate: 0.1", [0, 1], [0, 1], ["0", "1"]),
    ],
    ids=["mapped", "swapped", "named", "only ignored", "one class", "one white class", "another file"],
)  # fmt: skip
def test_data_yaml_names_and_maps_the_values(tmp_path, out, text, values, expected, names):
    eager.build(dataset(tmp_path, png(stripes(values, "u1")), "png", **{"data.yaml": text}), out)
    assert first_row(out, len(values)) == expected
    assert classes(out) == {name: id for id, name in enumerate(names)}


def test_a_value_that_data_yaml_lacks_stops_with_a_flag_that_works(tmp_path, out):
    source = dataset(tmp_path, png(stripes([0, 1, 2], "u1")), "png", **{"data.yaml": ROADS})
    with pytest.raises(UsageError, match=r"hold 2, for which data\.yaml or dataset\.json has no class") as stop:
        eager.build(source, out)
    eager.command("build", source, out, flags=flags_of(stop.value.ways_on[0]))
    assert first_row(out, 3) == [0, 1, 255]


@pytest.mark.parametrize("mapping", ["[1, 2]", "{7: road}", "{7: 5}"])
def test_a_faulty_mapping_names_its_file(tmp_path, out, mapping):
    source = dataset(tmp_path, png(stripes([0, 7], "u1")), "png", **{"data.yaml": f"{ROADS}label_mapping: {mapping}"})
    with pytest.raises(UsageError, match=r"data\.yaml"):
        eager.build(source, out)

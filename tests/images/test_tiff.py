"""TIFFs that tifffile or Pillow alone would read wrongly. test_judges.py compares many more with GDAL."""

import io

import numpy as np
import pytest
import tifffile
from PIL import Image

from shardwright.core.rejects import Reject
from tests.helpers import difference, photo, saved
from tests.images.test_pages import pages
from tests.images.test_values import pixels

RNG = np.random.default_rng(0)


def written(values, nodata=None, **settings):
    """With tifffile's own guesses."""
    tifffile.imwrite(file := io.BytesIO(), values, extratags=[(42113, "s", 0, nodata)] if nodata else [], **settings)
    return file.getvalue()


@pytest.mark.parametrize(
    ("dtype", "fill", "stated"),
    [("float32", np.finfo("f4").min, "-3.4028234663852886e+38"), ("float32", -0.1, "-0,1"), ("int16", 32767, "32767")],
)
def test_nodata_replaces_the_fill_and_no_zero(dtype, fill, stated):
    data = written(np.array([[fill, 0, 5]], dtype), stated)
    assert pixels(data, dtype=dtype, channels=1, nodata=-1).ravel().tolist() == [-1, 0, 5]


@pytest.mark.parametrize("stated", ["-9999", "0.5", "none"])
def test_a_nodata_that_the_type_lacks_is_nowhere(stated):
    assert pixels(written(np.uint8([[0, 241]]), stated), channels=1, nodata=9).ravel().tolist() == [0, 241]


@pytest.mark.parametrize("gain", [257, 1])
def test_a_palettes_nodata_is_an_index(gain):
    colours = np.zeros((3, 256), np.uint16)
    colours[:, 0], colours[0, 1] = 50 * gain, 255 * gain
    data = written(np.uint8([[0, 1]]), "0", photometric="palette", colormap=colours)
    assert pixels(data, nodata=9).tolist() == [[[9, 9, 9], [255, 0, 0]]]
    assert pixels(data).tolist() == [[[50, 50, 50], [255, 0, 0]]]


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize(("nodata", "fill"), [(None, 0), ("255", 255)])
def test_what_a_sparse_file_leaves_out_is_its_nodata_or_zero(compression, nodata, fill):
    tiles = iter([np.full((16, 16, 3), 100, np.uint8), None])
    data = written(tiles, nodata, shape=(16, 32, 3), dtype="u1", tile=(16, 16), compression=compression)
    assert pixels(data)[0, :, 0].tolist() == [100] * 16 + [fill] * 16


def test_lerc_keeps_nan():
    values = np.float32([[np.nan, 0, 5]] * 2)
    np.testing.assert_array_equal(
        pixels(written(values, compression="lerc"), dtype="float32", channels=1)[..., 0], values
    )


def test_white_is_zero_is_inverted_only_in_a_picture_or_on_request():
    data = written(np.uint8([[1, 2]]), photometric="miniswhite")
    assert pixels(data, channels=1).ravel().tolist() == [254, 253]
    assert pixels(data, channels=1, dtype="uint8").ravel().tolist() == [1, 2]
    assert pixels(data, channels=1, dtype="uint8", white_is_zero="invert").ravel().tolist() == [254, 253]


@pytest.mark.parametrize("flags", [{"bands": "all"}, {"pages": "bands"}])
@pytest.mark.parametrize(
    ("shape", "axes", "band_axis"),
    [((64, 48, 13), "", 2), ((64, 64, 2), "", 2), ((13, 64, 48), "", 0), ((20, 20, 50), "", 2), ((50, 20, 20), "", 0),
     ((60, 40, 30), "", 2), ((5, 9, 30), "YXC", 2), ((30, 9, 5), "CYX", 0)],
)  # fmt: skip
def test_an_array_keeps_its_stated_shape(shape, axes, band_axis, flags):
    values = RNG.integers(0, 9999, shape, np.uint16)
    data = written(values, metadata={"axes": axes} if axes else {})
    assert np.array_equal(pixels(data, dtype="uint16", **flags), np.moveaxis(values, band_axis, 2))


def test_a_stack_of_arrays_has_pages_and_bands():
    values = RNG.integers(0, 9999, (2, 24, 20, 5), np.uint16)
    assert np.array_equal(pages(written(values), dtype="uint16", bands="all"), values)
    assert np.array_equal(pages(written(values[..., :1]), dtype="uint16", bands="all"), values[..., :1])
    with pytest.raises(Reject, match=r"^other bands: it has 5 bands; give --bands all"):
        pixels(written(values[0]))
    with pytest.raises(Reject, match=r"^several pages: it has 5"):
        pixels(written(np.moveaxis(values[0], 2, 0), metadata={"axes": "ZYX"}), bands="all")
    with pytest.raises(Reject, match="lists only the first"):
        pixels(written(np.moveaxis(values[0], 2, 0), truncate=True))


def test_a_long_stack_is_counted_or_gives_its_first_page():
    data = written(values := RNG.integers(0, 256, (1100, 20, 20), np.uint8))
    with pytest.raises(Reject, match=r"^several pages: it has 1,100"):
        pixels(data)
    assert np.array_equal(pixels(data, pages="first", channels=1)[..., 0], values[0])


@pytest.mark.parametrize("orientation", [1, 6, 7])
@pytest.mark.parametrize(
    ("mode", "compression"),
    [("1", "group4"), ("1", "group3"), ("1", "raw"), ("P", "tiff_lzw"), ("PA", "raw"), ("LA", "packbits"),
     ("CMYK", "tiff_lzw"), ("YCbCr", "tiff_lzw"), ("YCbCr", "jpeg"), ("RGB", "jpeg"), ("LAB", "raw")],
)  # fmt: skip
def test_everyday_kinds_look_as_in_pillow(mode, compression, orientation):
    image = photo(0).quantize(200).convert(mode) if "P" in mode else photo(0).convert(mode)
    data = saved(image, "TIFF", compression=compression, tiffinfo={274: orientation})
    expected = Image.open(io.BytesIO(data))
    expected.load()
    assert difference(pixels(data), expected.convert("RGB")) <= (0.01 if mode == "LAB" else 0)  # by its profile

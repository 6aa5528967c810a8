"""Pages, bands, windows and exact values, file by file."""

import contextlib
import gc
import io
import sys

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from shardwright import UsageError
from shardwright.core.rejects import Reject
from shardwright.images import tiff as tiff_reader
from shardwright.images.load import ImageLoader
from shardwright.images.tiles import tile_count, tile_window
from shardwright.options.build import BuildOptions
from tests.helpers import photo

RNG = np.random.default_rng(0)
STACK = RNG.integers(0, 256, (5, 24, 32), np.uint8)


def tiff(*arrays, file_options=None, **settings):
    file = io.BytesIO()
    with tifffile.TiffWriter(file, **file_options or {}) as writer:
        for each in arrays:
            values, own = each if isinstance(each, tuple) else (each, {})
            writer.write(values, **{"photometric": "minisblack"} | settings | own)
    return file.getvalue()


def loaded(data, **options):
    return ImageLoader(BuildOptions(**options)).load(data, True)


def pages(data, **options):
    opened = ImageLoader(BuildOptions(pages="each", **options)).open(data)
    return np.array([opened.image(page).pixels for page in range(len(opened.sizes))])


def animation(format, **settings):
    first, *others = map(Image.fromarray, STACK)
    first.save(file := io.BytesIO(), format, save_all=True, append_images=others, **settings)
    return file.getvalue()


def test_pages_are_a_reject_until_a_flag_takes_them():
    with pytest.raises(Reject, match=r"^several pages: it has 5; .*--pages each.*--pages bands.*--pages first"):
        loaded(data := tiff(STACK))
    assert np.array_equal(loaded(data, pages="first", channels=1).pixels[..., 0], STACK[0])
    assert np.array_equal(loaded(data, pages="bands").pixels, np.dstack(STACK))
    assert np.array_equal(loaded(data, pages="bands", bands="5,2").pixels, np.dstack(STACK[[4, 1]]))
    assert np.array_equal(pages(data, channels=1)[..., 0], STACK)


@pytest.mark.parametrize("data", [animation("GIF"), animation("PNG"), animation("WEBP", lossless=True)], ids=range(3))
def test_an_animation_gives_its_first_frame_or_all(data):
    first = loaded(data, channels=1)
    assert first.conversion == "animation" and np.array_equal(first.pixels[..., 0], STACK[0])
    assert np.array_equal(pages(data, channels=1)[..., 0], STACK)


@pytest.mark.parametrize(
    "arrays",
    [
        (STACK[0], (STACK[0, ::2, ::2], {"subfiletype": 1})),
        ((STACK[0, ::4, ::4], {"subfiletype": 1}), STACK[0]),
        (STACK[0], STACK[0, ::2, ::2], STACK[0, ::4, ::4]),
        ((STACK[0], {"subifds": 1}), (STACK[0, ::2, ::2], {"subfiletype": 1})),
        (STACK[0], (STACK[0] > 9, {"subfiletype": 4, "photometric": "mask"})),
    ],
    ids=["overview", "thumbnail first", "unmarked pyramid", "sub-directory", "mask"],
)
def test_thumbnails_and_pyramid_levels_are_no_pages(arrays):
    assert np.array_equal(loaded(tiff(*arrays), channels=1).pixels[..., 0], STACK[0])


def test_a_file_that_lost_its_last_pages_is_a_reject():
    data = tiff(*STACK)
    with pytest.raises(Reject, match=r"^truncated"):
        pages(data[: tifffile.TiffFile(io.BytesIO(data)).pages[3].offset])


@pytest.mark.parametrize(("kind", "axes"), [("ome", "CZYX"), ("ome", "ZCYX"), ("imagej", "ZCYX")])
def test_a_microscopes_channels_are_bands_and_its_slices_pages(kind, axes):
    values = RNG.integers(0, 4096, (2, 5, 24, 32), np.uint16)
    data = tiff(values, file_options={kind: True}, metadata={"axes": axes})
    expected = values.transpose([axes.index(axis) for axis in "ZYXC"])
    assert np.array_equal(pages(data, bands="all", dtype="uint16"), expected)


def test_a_jpeg_2000_may_have_many_bands():
    values = RNG.integers(0, 10_000, (32, 32, 6), np.uint16)
    data = bytes(imagecodecs.jpeg2k_encode(values, level=0, planar=False))
    assert np.array_equal(loaded(data, bands="all", dtype="uint16").pixels, values)
    with pytest.raises(Reject, match=r"6 bands.*--bands all.*--dtype uint16"):
        loaded(data)


@pytest.mark.parametrize(
    ("value", "dtype", "hint"),
    [(np.int16(-1), "uint16", "int16"), (np.uint16(40000), "int16", "uint16"), (np.float32(0.5), "int16", "float32"),
     (np.uint16(256), "uint8", "uint16"), (np.float32("inf"), "uint16", "float32"),
     (np.int32(2**24 + 1), "float32", "scale"), (np.float64(1e300), "float32", "scale")],
)  # fmt: skip
def test_a_value_that_does_not_fit_is_a_reject(value, dtype, hint):
    with pytest.raises(Reject, match=f"^values do not fit.*{dtype} lacks.*{hint}"):
        loaded(tiff(np.full((2, 2), value)), dtype=dtype)


def test_nodata_stands_for_nan_and_for_a_geotiffs_own_value():
    data = tiff(np.float32([[1, np.nan, -9999]]), extratags=[(42113, "s", 0, "-9999")])
    assert loaded(data, dtype="int16", nodata=-1, channels=1).pixels.ravel().tolist() == [1, -1, -1]
    kept = loaded(data, dtype="float32", channels=1)
    assert np.array_equal(kept.pixels.ravel(), [1, np.nan, -9999], equal_nan=True) and "NaN" in kept.warnings[0].finding


@pytest.mark.parametrize(
    "layout",
    [{"tile": (16, 32), "planarconfig": "contig"}, {"tile": (32, 16), "planarconfig": "separate"},
     {"rowsperstrip": 7, "planarconfig": "contig"}, {"rowsperstrip": 9, "planarconfig": "separate"}],
)  # fmt: skip
def test_windows_are_read_without_the_rest(layout, monkeypatch):
    monkeypatch.setattr(tiff_reader, "_LEAST_WINDOWED", 0)
    values, options = RNG.integers(-999, 999, (75, 101, 5), np.int16), {"dtype": "int16", "bands": "all"}
    data = tiff(np.moveaxis(values, 2, 0) if "separate" in layout.values() else values, compression="zlib", **layout)
    options = BuildOptions(tile="40x30", tile_overlap=7, max_pixels=2000, **options)
    opened = ImageLoader(options).open(io.BytesIO(data))
    for number in range(tile_count((101, 75), options)):
        window = left, top, right, bottom = tile_window((101, 75), number, options)
        assert np.array_equal(opened.image(0, window).pixels, values[top:bottom, left:right])
    assert opened._held is None  # no whole page was decoded


def test_a_flat_tile_is_judged_with_its_whole_image(monkeypatch):
    monkeypatch.setattr(tiff_reader, "_LEAST_WINDOWED", 0)
    values = np.asarray(photo(0))[:32, :32, 0] * np.uint16(257)
    values[:16, :16] = RNG.integers(0, 99, (16, 16))
    for gain, is_sound in ((1, True), (20, False)):
        opened = ImageLoader(options := BuildOptions(tile=16)).open(tiff(values // gain, tile=(16, 16)))
        for number in range(4):
            opened.image(0, tile_window((32, 32), number, options))
        if is_sound:
            assert opened.finish() == ()
        else:
            with pytest.raises(Reject, match=r"^too deep"):
                opened.finish()


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(1, 90), st.integers(1, 90), st.integers(2, 40), st.floats(0, 0.9))
def test_tiles_are_whole_distinct_and_cover_the_image(width, height, side, share):
    options, covered = BuildOptions(tile=side, tile_overlap=(overlap := int(side * share))), np.zeros((height, width))
    windows = [tile_window((width, height), n, options) for n in range(tile_count((width, height), options))]
    for left, top, right, bottom in windows:
        covered[top:bottom, left:right] += 1
        assert (right - left, bottom - top) == (min(side, width), min(side, height))
        assert left % (side - overlap) == 0 or right == width
    assert covered.all() and len(set(windows)) == len(windows)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dtype": "uint16", "value_range": "0:9"}, "Give one of them"),
        ({"dtype": "int16", "encoding": "jpeg"}, "cannot hold int16"),
        ({"bands": "0,1"}, "counted from 1"),
        ({"bands": "all", "channels": 1}, "Leave out --channels"),
        ({"dtype": "uint16", "nodata": -1}, "no value of uint16"),
        ({"tile_overlap": 3}, "without --tile"),
        ({"tile": 8, "tile_overlap": 8}, "less than"),
        ({"empty_tiles": 0}, "without --tile"),
        ({"dtype": "uint16", "augment": "flip,brightness"}, "brightness is for 8-bit"),
        ({"bands": "all", "augment": "hue"}, "hue is for 8-bit"),
        ({"pair": "data/depth"}, "NAME=PATH"),
        ({"preprocess": "nowhere:f"}, "cannot be imported"),
    ],
)
def test_options_that_make_no_sense_are_refused(options, message):
    with pytest.raises(UsageError, match=message):
        BuildOptions(**options)


@pytest.mark.parametrize(
    "make", [lambda: tiff(np.zeros((600, 600), np.uint16)), lambda: tiff(*np.zeros((2, 600, 600), np.uint8))]
)
def test_a_file_is_let_go_without_a_garbage_collection(make):
    """A build seldom collects, and these files can be large."""
    data = make()
    gc.disable()
    try:
        before = sys.getrefcount(data)
        with contextlib.suppress(Reject):
            loaded(data)
        assert sys.getrefcount(data) == before
    finally:
        gc.enable()

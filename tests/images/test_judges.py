"""Our values against those of each format's own library: GDAL for TIFF, and pydicom's own decoders for DICOM."""

import io

import numpy as np
import pydicom
import pytest
from pydicom.pixels import apply_color_lut, apply_modality_lut

from shardwright.core.rejects import Reject
from shardwright.features.mask_files import read_mask
from shardwright.images import dicom, tiff
from shardwright.images.load import ImageLoader
from shardwright.images.sniff import image_format
from shardwright.images.tiles import tile_count, tile_window
from shardwright.options.images import ImageOptions
from tests.images.test_dicom import FILES

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

TYPES = ["uint8", "int8", "uint16", "int16", "uint32", "int32", "float32", "float64"]
COMPRESSIONS = ["none", "lzw", "deflate", "packbits", "zstd", "lzma", "lerc", "lerc_deflate", "lerc_zstd", "jpeg"]
PICTURES = {(1, "minisblack"), (1, "miniswhite"), (3, "rgb")}
FILL = 77
MENDED = {"JPEG-lossy.dcm": "JPGExtended.dcm"}  # none of pydicom's decoders takes the slip in its scan header


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def random_profile(rng, compression, dtype):
    profile = {"width": int(rng.integers(17, 70)), "height": int(rng.integers(17, 70)), "dtype": dtype}
    profile |= {"count": pick(rng, 1, 1, 2, 3, 3, 4, 7), "interleave": pick(rng, "pixel", "band")}
    profile |= pick(rng, {"tiled": True, "blockxsize": 16, "blockysize": 32}, {"blockysize": 16}, {})
    profile |= {"compress": compression, "sparse_ok": pick(rng, True, False), "bigtiff": pick(rng, "yes", "no")}
    if dtype.startswith("float"):
        profile["nodata"] = pick(rng, None, 0, -9999, np.nan, float(np.finfo("float32").min))
    else:
        profile["nodata"] = pick(rng, None, 0, int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))
    if compression in ("lzw", "deflate", "zstd"):
        profile["predictor"] = pick(rng, 1, 3 if dtype.startswith("float") else 2)
    if not compression.startswith("lerc"):
        profile["endianness"] = pick(rng, "little", "big")
    if compression == "jpeg":
        profile["count"] = min(profile["count"], 4)
    colours = ["minisblack", "miniswhite", "rgb"] if profile["count"] >= 3 else ["minisblack", "miniswhite"]
    profile["photometric"] = pick(rng, *colours)
    if profile["photometric"] == "rgb" and profile["count"] == 4:
        profile["alpha"] = pick(rng, "yes", "unspecified")
    if (dtype, compression) == ("uint8", "deflate") and profile["nodata"] != 255:
        profile |= {"nbits": pick(rng, 1, 2, 4), "predictor": 1}
    return profile


def random_values(rng, profile):
    """Whole blocks of them are empty, so that a sparse file leaves those out."""
    dtype, shape = np.dtype(profile["dtype"]), (profile["count"], profile["height"], profile["width"])
    if dtype.kind == "f":
        values = rng.normal(0, 1000, shape).astype("float32").astype(dtype)
        values[pick(rng, 0, slice(None)), rng.random(shape[1:]) < pick(rng, 0, 0.1)] = np.nan
    else:
        high = 2 ** profile["nbits"] if "nbits" in profile else min(np.iinfo(dtype).max, 2**24)
        values = rng.integers(max(np.iinfo(dtype).min, -(2**24)), high, shape).astype(dtype)
    if profile.get("alpha") == "yes" and dtype == "uint8" and "nbits" not in profile:
        values[3] = np.where(values[3] > pick(rng, -1, 99), 255, 0)
    values[:, -1, -1] = 0
    values[:, : pick(rng, 1, 32, 32, 99)] = profile["nodata"] or 0
    return values


def through_gdal(values, colours=None, mask=None, **profile):
    """The file, its values as GDAL reads them, and where GDAL finds no data."""
    import rasterio

    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True), rasterio.MemoryFile() as file:
        with file.open(driver="GTiff", **profile) as written:
            if colours:
                written.write_colormap(1, colours)
            written.write(values)
            if mask is not None:
                written.write_mask(mask)
        with file.open() as read:
            found, is_gap = read.read(), read.read_masks() == 0
            if rasterio.enums.MaskFlags.alpha in read.mask_flag_enums[0]:
                is_gap[:] = False  # to us, alpha is a band
        return bytes(file.getbuffer()), np.moveaxis(found, 0, -1), np.moveaxis(is_gap | np.isnan(found), 0, -1)


def loaded(data, **options):
    return ImageLoader(ImageOptions(**options)).load(data, True).pixels


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_every_value_of_a_tiff_is_gdals(compression, monkeypatch):
    monkeypatch.setattr(tiff, "_LEAST_WINDOWED", 0)
    for seed in range(96):
        rng = np.random.default_rng([COMPRESSIONS.index(compression), seed])
        profile = random_profile(rng, compression, "uint8" if compression == "jpeg" else TYPES[seed % len(TYPES)])
        data, expected, is_gap = through_gdal(random_values(rng, profile), **profile)
        rasters = tiff.rasters_in(data, ImageOptions())
        np.testing.assert_array_equal(np.ma.getdata(rasters[0].read()), expected, str(profile))

        filled, options = np.where(is_gap, FILL, expected), {"dtype": "float32", "bands": "all", "nodata": FILL}
        np.testing.assert_array_equal(loaded(data, **options), filled, str(profile))
        opened = ImageLoader(tiled := ImageOptions(tile=24, **options)).open(io.BytesIO(data))
        for number in range(tile_count(opened.sizes[0], tiled)):
            window = left, top, right, bottom = tile_window(opened.sizes[0], number, tiled)
            np.testing.assert_array_equal(opened.image(0, window).pixels, filled[top:bottom, left:right], str(profile))

        if profile["dtype"] == "uint8" and (profile["count"], profile["photometric"]) in PICTURES:
            picture = loaded(data, dtype="uint8", channels=profile["count"])
            np.testing.assert_array_equal(picture, expected, str(profile))


@pytest.mark.parametrize("layout", [{"tiled": True, "blockxsize": 16, "blockysize": 32}, {"blockysize": 16}])
def test_subsampled_jpeg_is_gdals_but_for_rounding(layout):
    """JPEG leaves it to the decoder how colour is enlarged, so the colours here change slowly."""
    rows, columns = np.mgrid[:50, :60]
    values = np.uint8([200 - rows, 40 + columns, 30 + rows + columns])
    profile = {"width": 60, "height": 50, "count": 3, "dtype": "uint8", "compress": "jpeg", "photometric": "ycbcr"}
    data, expected, _ = through_gdal(values, **profile, **layout)
    assert np.abs(loaded(data).astype(int) - expected).max() <= 3


@pytest.mark.parametrize("seed", range(12))
def test_palettes_masks_and_mask_bands_are_gdals(seed):
    rng = np.random.default_rng(seed)
    profile = {"width": 40, "height": 30, "count": 1, "dtype": "uint8", "compress": pick(rng, "none", "lzw")}
    table, indices = rng.integers(0, 256, (9, 3)), rng.integers(0, 9, (1, 30, 40), np.uint8)
    colours = {index: (*colour, 255) for index, colour in enumerate(table.tolist())}
    gaps = pick(rng, {}, {"nodata": 0}, {"nodata": 8}, {"mask": rng.random((30, 40)) < 0.8})
    data, expected, is_gap = through_gdal(indices, colours, photometric="palette", **profile, **gaps)
    assert is_gap.any() == bool(gaps)
    np.testing.assert_array_equal(loaded(data, nodata=FILL), np.where(is_gap, FILL, table[expected[..., 0]]))
    mask = read_mask(data, (), 10**6)[..., None]
    assert np.array_equal(mask < 0, is_gap) and np.array_equal(mask[~is_gap], expected[~is_gap])


@pytest.mark.parametrize("photometric", ["minisblack", "miniswhite"])
@pytest.mark.parametrize("compression", ["none", "ccittrle", "ccittfax3", "ccittfax4"])
def test_single_bits_are_gdals(compression, photometric):
    bits = np.random.default_rng(0).integers(0, 2, (1, 30, 43), np.uint8)
    profile = {"width": 43, "height": 30, "count": 1, "dtype": "uint8", "nbits": 1}
    data, expected, _ = through_gdal(bits, compress=compression, photometric=photometric, **profile)
    np.testing.assert_array_equal(loaded(data, dtype="uint8", channels=1), expected)
    np.testing.assert_array_equal(read_mask(data, (), 10**6), expected[..., 0])
    np.testing.assert_array_equal(loaded(data, channels=1) == 255, expected == (photometric == "minisblack"))


def pydicoms_frames(path):
    """In physical values, or None if none of its decoders gives any."""
    dataset = pydicom.dcmread(path, force=True)
    for plugin in ("pydicom", "pyjpegls", "pillow", "pylibjpeg"):
        try:
            dataset.pixel_array_options(decoding_plugin=plugin)
            values = dataset.pixel_array
        except Exception:
            continue
        if dataset.PhotometricInterpretation == "PALETTE COLOR":
            values = apply_color_lut(values, dataset) >> 8
        values = apply_modality_lut(values, dataset) * float(dataset.get("DoseGridScaling", 1))
        return values.reshape(int(dataset.get("NumberOfFrames") or 1), dataset.Rows, dataset.Columns, -1), plugin
    return None, ""


def test_every_dicom_sample_has_the_values_of_pydicoms_own_decoders():
    compared, wrong = 0, {}
    for path in sorted(path for path in FILES.parent.rglob("*") if path.is_file()):
        if image_format(data := path.read_bytes()) != "DICOM":
            continue
        expected, plugin = pydicoms_frames(FILES / MENDED.get(path.name, path))
        try:
            found = np.array([np.ma.getdata(frame.read()) for frame in dicom.rasters(data)])
        except Reject as reject:
            if expected is not None:
                wrong[path.name] = str(reject)
            continue
        if expected is None:
            wrong[path.name] = "only we read it"
            continue
        compared += 1
        # The standard lets two decoders of lossy JPEG round differently. For 8 bits, Pillow has the same one as we do.
        syntax = pydicom.dcmread(path, force=True).file_meta.TransferSyntaxUID
        allowed = 1 if plugin == "pylibjpeg" and syntax == pydicom.uid.JPEGExtended12Bit else 0
        if (error := np.abs(found - expected).max()) > allowed:
            wrong[path.name] = f"{error} from {plugin}"
        if np.abs(found).max() <= 2**24:  # the whole numbers that float32 has
            opened = ImageLoader(ImageOptions(pages="each", dtype="float32", bands="all")).open(data)
            stored = [opened.image(page).pixels for page in range(len(found))]
            np.testing.assert_array_equal(stored, found.astype(np.float32), path.name)
    assert wrong == {}
    assert compared >= 100

"""DICOM, on the test files in pydicom's own wheel."""

import io
from pathlib import Path

import numpy as np
import pydicom
import pytest
from pydicom.pixels import apply_modality_lut, apply_voi_lut

from shardwright.core.rejects import Reject
from shardwright.images.dicom import is_no_scan
from shardwright.images.load import ImageLoader
from shardwright.options.images import ImageOptions

FILES = Path(pydicom.__file__).parent / "data/test_files"
X_RAY = "dicomdirtests/77654033/CR1/6154"


def pixels(name, **options):
    data = name if isinstance(name, bytes) else (FILES / name).read_bytes()
    return ImageLoader(ImageOptions(**options)).load(data, True).pixels.squeeze()


def pydicoms(dataset):
    """By its Pillow plugin where it needs one, whichever others are installed."""
    if "pillow" in pydicom.pixels.get_decoder(dataset.file_meta.TransferSyntaxUID).available_plugins:
        dataset.pixel_array_options(decoding_plugin="pillow")
    return dataset.pixel_array


def edited(name, **tags):
    dataset = pydicom.dcmread(FILES / name)
    dataset.update(tags)
    dataset.save_as(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    "kind", ["", "_RLE", "_bigendian", "_expb", "_implicit", "_jp2klossless", "_jpeg_ls_lossless", "_padded"]
)
def test_each_transfer_syntax_gives_the_same_values(kind):
    expected = pydicom.dcmread(FILES / "MR_small.dcm").pixel_array
    assert np.array_equal(pixels(f"MR_small{kind}.dcm", dtype="int16", channels=1), expected)


@pytest.mark.parametrize(
    ("name", "span"), [("CT_small.dcm", (-896, 1167)), ("J2K_pixelrep_mismatch.dcm", (-2000, 1896))]
)
def test_a_dtype_holds_physical_values(name, span):
    values = pixels(name, dtype="int16", channels=1)
    assert (values.min(), values.max()) == span


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "name",
    ["693_J2KI.dcm", "SC_ybr_full_422_uncompressed.dcm", "SC_jpeg_no_color_transform.dcm", "SC_rgb_rle_16bit.dcm",
     "SC_jpeg_no_color_transform_2.dcm", "SC_rgb_jpeg_dcmtk.dcm", "SC_rgb_dcmtk_+eb+cr.dcm", "SC_rgb_gdcm_KY.dcm",
     "examples_jpeg2k.dcm", "examples_rgb_color.dcm", "image_dfl.dcm", "ExplVR_BigEnd.dcm"],
)  # fmt: skip
def test_pydicoms_own_decoders_agree(name):
    dataset = pydicom.dcmread(FILES / name)
    found = pixels(name, dtype="float32", bands="all")
    assert np.array_equal(found, apply_modality_lut(pydicoms(dataset), dataset))


def test_the_rarer_jpegs():
    plain = pydicom.dcmread(FILES / "SC_rgb_rle.dcm").pixel_array
    assert np.array_equal(pixels("SC_rgb_jpeg_gdcm.dcm"), plain)
    assert pixels("JPGExtended.dcm", dtype="uint16", channels=1).max() == 264
    near = pixels("JPEGLSNearLossless_16.dcm", dtype="uint16", channels=1)
    assert near.shape == (50, 10) and near.max() > 60_000


def test_a_palette_gives_its_colours():
    dataset = pydicom.dcmread(FILES / "examples_palette.dcm")
    expected = pydicom.pixels.apply_color_lut(dataset.pixel_array, dataset) >> 8
    assert np.array_equal(pixels("examples_palette.dcm"), expected)


@pytest.mark.parametrize("function", ["LINEAR", "LINEAR_EXACT", "SIGMOID"])
@pytest.mark.parametrize("colours", ["MONOCHROME1", "MONOCHROME2"])
def test_8_bits_follow_the_files_window(function, colours):
    data = edited("MR_small.dcm", VOILUTFunction=function, PhotometricInterpretation=colours)
    dataset = pydicom.dcmread(io.BytesIO(data))
    expected = (apply_voi_lut(dataset.pixel_array, dataset) + 32768) / 65535 * 255
    assert np.abs(pixels(data, channels=1) - (255 - expected if colours[-1] == "1" else expected)).max() <= 0.51


def test_a_range_wins_over_the_window_and_monochrome1_is_still_inverted():
    values = pixels(X_RAY, dtype="float32", channels=1)
    low, high = float(values.min()), float(values.max())
    expected = 255 - (values - low) / (high - low) * 255
    assert np.abs(pixels(X_RAY, value_range=(low, high), channels=1) - expected).max() <= 0.51


def test_a_scan_without_a_window_that_shows_it_needs_a_flag():
    with pytest.raises(Reject, match=r"^too deep.*-896 to 1,167.*--dtype int16"):
        pixels("CT_small.dcm")
    with pytest.raises(Reject, match=r"^too deep.*on a scale from 8,950 to 9,049"):
        pixels(edited("MR_small.dcm", WindowCenter=9000, WindowWidth=100))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("name", "count", "scale"), [("examples_ybr_color.dcm", 30, 1), ("rtdose.dcm", 15, 1e-6)])
def test_frames_are_pages(name, count, scale):
    with pytest.raises(Reject, match=f"^several pages: it has {count}"):
        pixels(name)
    opened = ImageLoader(ImageOptions(pages="each", dtype="float32", bands="all")).open((FILES / name).read_bytes())
    frames = np.array([opened.image(page).pixels for page in range(count)]).squeeze()
    assert np.abs(frames / scale - pydicoms(pydicom.dcmread(FILES / name))).max() < 0.5


def test_an_enhanced_file_has_its_rescaling_in_a_group():
    (rescaling := pydicom.Dataset()).update({"RescaleSlope": 2, "RescaleIntercept": -100})
    (group := pydicom.Dataset()).PixelValueTransformationSequence = [rescaling]
    found = pixels(edited("MR_small.dcm", SharedFunctionalGroupsSequence=[group]), dtype="int16", channels=1)
    assert np.array_equal(found, pixels("MR_small.dcm", dtype="int16", channels=1) * 2 - 100)


@pytest.mark.parametrize(
    "name", ["MR_small.dcm", "MR_small_RLE.dcm", "MR_small_jp2klossless.dcm", "SC_rgb_jpeg_dcmtk.dcm"]
)
def test_a_cut_file_is_a_reject_that_quotes_no_header(name, capfd):
    data = (FILES / name).read_bytes()
    for length in range(140, len(data) - 150, len(data) // 25):
        assert not is_no_scan(data[:length], lambda length=length: data[:length])
        with pytest.raises(Reject, match=r"^(truncated|damaged) image: [\w ]*DICOM [a-z ]+$"):
            pixels(data[:length], dtype="int16")
    assert capfd.readouterr() == ("", "")

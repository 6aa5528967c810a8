"""DICOM, on the test files in pydicom's own wheel."""

import io
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom.pixels import apply_modality_lut, apply_voi_lut

import shardwright
from shardwright.core.rejects import Reject
from shardwright.images.dicom import is_no_scan
from shardwright.images.load import ImageLoader
from shardwright.options.images import ImageOptions
from tests import eager
from tests.helpers import make_files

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


def made(values, frame=None, syntax=None, **tags):
    """`frame` is the values as `syntax` encodes them."""
    dataset = pydicom.dcmread(FILES / "MR_small.dcm")
    del dataset.WindowCenter, dataset.WindowWidth
    dataset.set_pixel_data(
        values, "RGB" if values.ndim == 3 else "MONOCHROME2", 8 * values.itemsize, generate_instance_uid=False
    )
    if frame:
        dataset.file_meta.TransferSyntaxUID = syntax
        dataset.PixelData = pydicom.encaps.encapsulate([bytes(frame)])
        dataset["PixelData"].VR, dataset["PixelData"].is_undefined_length = "OB", True
    for keyword, value in tags.items():
        if "Padding" in keyword or "Descriptor" in keyword:  # these may be signed or not
            dataset.add_new(keyword, "SS" if np.min(value) < 0 else "US", value)
        else:
            setattr(dataset, keyword, value)
    dataset.save_as(file := io.BytesIO())
    return file.getvalue()


def test_signs_and_unused_bits_are_mended():
    signed = np.full((16, 20), -903, np.int16)
    frame = imagecodecs.jpeg2k_encode(signed.view("u2") & 0xFFF, codecformat="j2k", bitspersample=12, level=0)
    assert np.array_equal(pixels(made(signed, frame, pydicom.uid.JPEG2000Lossless), dtype="int16", channels=1), signed)
    marked = np.full((16, 20), 0x8000 + 1766, np.uint16)
    frame = imagecodecs.jpeg8_encode(marked, lossless=True, bitspersample=16)
    data = made(marked, frame, pydicom.uid.JPEGLosslessSV1, BitsStored=12, HighBit=11)
    assert (pixels(data, dtype="uint16", channels=1) == 1766).all()


@pytest.mark.parametrize("marker", [b"\xff\xe0\0\x10JFIF\0\1\1\0\0\1\0\1\0\0", b"\xff\xee\0\x0eAdobe\0d\0\0\0\0\1"])
def test_a_jpegs_marker_of_ycbcr_counts_for_more_than_a_header_of_rgb(marker):
    red = np.full((16, 16, 3), (200, 30, 30), np.uint8)
    frame = bytes(imagecodecs.jpeg8_encode(red, level=100))
    assert frame[6:10] == b"JFIF"
    data = made(red, frame[:2] + marker + frame[20:], pydicom.uid.JPEGBaseline8Bit)
    assert np.abs(pixels(data).astype(int) - red).max() <= 2


def test_a_frame_of_another_shape_is_damaged(caplog):
    frame = imagecodecs.jpegls_encode(np.zeros((20, 16), np.uint8))
    with pytest.raises(Reject, match=r"^damaged"):
        pixels(made(np.zeros((16, 20), np.uint8), frame, pydicom.uid.JPEGLSLossless))
    assert caplog.text == ""


@pytest.mark.parametrize(("bits", "gain"), [(8, 1), (16, 1), (16, 257)])
def test_a_long_palette_is_read_whole(bits, gain):
    table, tags = ((np.arange(4096) >> 4) * gain).astype(f"u{bits // 8}").tobytes(), {}
    for colour in ("Red", "Green", "Blue"):
        tags[f"{colour}PaletteColorLookupTableDescriptor"] = [4096, 16, bits]
        tags[f"{colour}PaletteColorLookupTableData"] = table
    data = made(np.uint16([[0, 1782, 9999]] * 2), PhotometricInterpretation="PALETTE COLOR", **tags)
    assert pixels(data)[0, :, 0].tolist() == [0, 110, 255]


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({"PixelPaddingValue": -2000}, [7, -3023, -1024, 0]),
        ({"PixelPaddingValue": 63536}, [7, -3023, -1024, 0]),
        ({"PixelPaddingValue": -1500, "PixelPaddingRangeLimit": -2000}, [7, 7, -1024, 0]),
    ],
    ids=["one value", "without its sign", "a range"],
)
def test_padding_is_no_data(tags, expected):
    data = made(np.int16([[-2000, -1999, 0, 1024]]), RescaleSlope=1, RescaleIntercept=-1024, **tags)
    assert pixels(data, dtype="int16", channels=1, nodata=7).tolist() == expected
    assert pixels(data, dtype="int16", channels=1)[0] == -3024


def test_padding_that_does_not_fit_asks_for_nodata():
    data = made(np.int16([[-32768, 5]]), RescaleSlope=1, RescaleIntercept=-1024, PixelPaddingValue=-32768)
    with pytest.raises(Reject, match=r"-33,792.*--nodata"):
        pixels(data, dtype="int16")


def test_segmentations_and_dose_grids_are_ignored_as_images_but_may_be_paired(tmp_path, out):
    files = {name: (FILES / name).read_bytes() for name in ("MR_small.dcm", "liver_1frame.dcm", "rtdose.dcm")}
    result = eager.build(make_files(tmp_path / "in", files), out, labels_from="none")
    assert (result.written, result.ignored, result.rejected) == (1, 2, 0)
    scans = make_files(tmp_path / "scans", {"a.dcm": made(np.eye(10, dtype=np.uint8))})
    doses = make_files(tmp_path / "doses", {"a.dcm": (FILES / "rtdose_1frame.dcm").read_bytes()})
    eager.build(scans, tmp_path / "paired", pair=f"dose={doses}")
    assert next(iter(shardwright.read(tmp_path / "paired")))["dose"].max() == pytest.approx(1.254)


def test_a_mix_of_polarities_stops_until_a_flag_says_what_to_do(tmp_path, out):
    values, twelve = np.uint16([[0, 95], [4000, 4095]]), {"BitsStored": 12, "HighBit": 11}
    negative = made(4095 - values, PhotometricInterpretation="MONOCHROME1", WindowCenter=9, WindowWidth=9, **twelve)
    source = make_files(tmp_path / "in", {"a.dcm": negative})
    options = {"labels_from": "none", "dtype": "uint16", "channels": 1}

    def stored(folder):
        return {row["filename"]: row["image"][..., 0].tolist() for row in shardwright.read(folder)}

    eager.build(source, out, **options)
    make_files(source, {"b.dcm": made(values, **twelve)})
    for output, more in ((out, {"update": True}), (tmp_path / "new", {})):
        with pytest.raises(shardwright.UsageError, match=r"(?s)1 of 2 images, such as a\.dcm.*--white-is-zero invert"):
            eager.build(source, output, **options, **more)
    assert stored(out) == {b"a.dcm": (4095 - values).tolist()}
    eager.build(source, tmp_path / "new", white_is_zero="invert", **options)
    assert stored(tmp_path / "new") == {b"a.dcm": values.tolist(), b"b.dcm": values.tolist()}
    eager.build(source, tmp_path / "kept", white_is_zero="keep", **options)
    assert stored(tmp_path / "kept") == {b"a.dcm": (4095 - values).tolist(), b"b.dcm": values.tolist()}

"""Deep, signed and float values, unusual files, and what is said about them."""

import contextlib
import io
import struct
import zlib

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from shardwright import UsageError
from shardwright.core.rejects import Reject
from shardwright.images.load import ImageLoader
from shardwright.options.images import ImageOptions
from tests.helpers import difference, photo, saved

COLOUR = np.asarray(photo(0))
GREY = COLOUR[..., 1]
RAMP = np.tile(np.arange(256), (4, 1))


def loaded(data, needs_pixels=True, **options):
    return ImageLoader(ImageOptions(**options)).load(data, needs_pixels)


def pixels(data, **options):
    return loaded(data, **options).pixels


def tiff(values, **settings):
    file = io.BytesIO()
    tifffile.imwrite(file, values, **{"photometric": "rgb" if values.ndim == 3 else "minisblack"} | settings)
    return file.getvalue()


def retagged(data, tag, value):
    file = io.BytesIO(data)
    with tifffile.TiffFile(file, mode="r+b") as opened:
        opened.pages.first.tags[tag].overwrite(value)
    return file.getvalue()


def netpbm(values, white=65535, is_text=False):
    header = f"P{(2 if is_text else 5) + (values.ndim == 3)} {values.shape[1]} {values.shape[0]} {white}\n".encode()
    return header + (" ".join(map(str, values.ravel())).encode() if is_text else values.astype(">u2").tobytes())


SIXTEEN_BITS = {
    "PNG": lambda values: bytes(imagecodecs.png_encode(values)),
    "TIFF": tiff,
    "big-endian LZW TIFF": lambda values: tiff(values, compression="lzw", predictor=True, byteorder=">"),
    "tiled TIFF": lambda values: tiff(values, tile=(16, 16), compression="zstd"),
    "PPM": netpbm,
    "text PPM": lambda values: netpbm(values, is_text=True),
    "JPEG 2000": lambda values: bytes(imagecodecs.jpeg2k_encode(values, level=0)),
}


@pytest.mark.parametrize("format", SIXTEEN_BITS)
@pytest.mark.parametrize("picture", [GREY, COLOUR], ids=["grey", "colour"])
def test_dark_values_are_rejected_until_their_range_is_given(format, picture):
    encode, channels = SIXTEEN_BITS[format], 1 if picture.ndim == 2 else 3
    dark = encode(np.minimum(picture, 200).astype(np.uint16))
    for needs_pixels in (False, True):
        with pytest.raises(Reject, match=r"^too deep.*end at 200 of 65,535.*--dtype uint16.*--value-range"):
            loaded(dark, needs_pixels)
    assert np.array_equal(pixels(dark, dtype="uint16", channels=channels).squeeze(), np.minimum(picture, 200))
    mended = loaded(dark, False, value_range="0:255", channels=channels)
    assert (mended.warnings, mended.encoded) == ((), None)
    assert difference(mended.pixels.squeeze(), np.minimum(picture, 200)) == 0
    bright = picture.astype(np.uint16) * 257
    bright[0, 0] = 65535
    assert loaded(encode(bright), False).warnings == ()
    assert np.abs(pixels(encode(bright), channels=channels).squeeze() - bright / 257).max() <= 1


def test_a_deep_png_keeps_its_bytes_where_tensorflow_gets_what_was_asked():
    dark, bright = (SIXTEEN_BITS["PNG"](GREY * np.uint16(gain)) for gain in (1, 257))
    assert loaded(dark, False, dtype="uint16").encoded == dark and loaded(bright, False).encoded == bright
    assert loaded(dark, False, dtype="uint8").encoded is None
    assert loaded(saved(photo(0), "PNG"), False, dtype="uint16").encoded is None


def with_hot_pixel(values):
    values[3, 3] = 65535
    return values


@pytest.mark.parametrize(
    ("values", "options", "detail"),
    [
        (RAMP.astype(np.uint16) * 16, {}, "end at 4,080 of 65,535"),
        (RAMP.astype(np.uint16) + 40000, {}, "start at 40,000"),
        (RAMP.astype(np.uint16) % 3, {}, "end at 2 of"),
        (with_hot_pixel(RAMP.astype(np.uint16)), {}, "nearly all"),
        (RAMP.astype(np.int16) * 8 - 1000, {}, "from -1,000 to 1,040, on a scale from -32,768"),
        (RAMP.astype(np.uint32) * 257, {}, "end at 65,535 of 4,294,967,295"),
        (RAMP / 25500, {}, "end at 0.01 of 1"),
        (np.arange(2**14, dtype=np.uint16).reshape(128, -1), {}, "end at 16,383 of"),
        (with_hot_pixel(np.arange(2**12, dtype=np.uint16).reshape(64, -1)), {}, "nearly all"),
        (np.pad(RAMP.astype(np.uint16) * 16, 9, constant_values=65535), {}, "nearly all"),
        (np.pad(RAMP.astype(np.int16) * 8, 9, constant_values=-32768), {}, "nearly all"),
        (np.arange(2**15, dtype=np.uint16).reshape(128, -1), {}, None),
        (np.full((4, 4), 0, np.uint16), {}, None),
        (RAMP.astype(np.uint8) // 64, {}, None),
        ((RAMP // 16 + 100).astype(np.uint16) * 257, {}, None),
        (np.eye(200, dtype=np.uint16) * 65535, {}, None),
    ],
)
def test_only_contrast_that_the_conversion_loses_is_a_reject(values, options, detail):
    with pytest.raises(Reject, match=f"^too deep.*{detail}") if detail else contextlib.nullcontext():
        assert loaded(tiff(values), **options).warnings == ()


def test_a_range_is_obeyed_even_where_an_image_lies_outside_it():
    found = loaded(tiff(RAMP.astype(np.uint16) + 500), value_range="0:100")
    assert found.pixels.min() == 255 and "from 500 to 755, on a scale from 0 to 100" in found.warnings[0].detail


@pytest.mark.parametrize("kind", ["i1", "i2", "i4", "i8", "u2", "u4", "u8", "f2", "f4", "f8"])
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("channels", [1, 3])
def test_each_type_runs_from_black_to_white(kind, order, channels):
    ramp = RAMP if channels == 1 else np.dstack([RAMP, RAMP[:, ::-1], RAMP])
    step = 256 ** (int(kind[1]) - 1)
    values = ramp / 255 if kind[0] == "f" else (ramp.astype(object) - (128 if kind[0] == "i" else 0)) * step
    data = tiff(values.astype(kind), byteorder=order, compression="zlib")
    assert difference(pixels(data, channels=channels).squeeze(), ramp) == 0


def test_a_range_may_be_negative_or_fractional_and_clips():
    values = np.float32([[-9, -1.5, -0.5, 3.5, 9, np.inf, -np.inf, np.nan]])
    found = loaded(tiff(values), value_range="-1.5:3.5", channels=1, nodata=7)
    assert found.pixels.ravel().tolist() == [0, 0, 51, 255, 255, 255, 0, 7]
    with pytest.raises(Reject, match=r"^too deep.*from -9 to 9.*--dtype float32.*--value-range"):
        loaded(tiff(values), nodata=0)
    with pytest.raises(Reject, match=r"^NaN values.*--nodata"):
        loaded(tiff(values), value_range="-1.5:3.5")


@pytest.mark.parametrize("data", [tiff(COLOUR), tiff(COLOUR, compression="png"), saved(photo(0), "PNG")], ids=range(3))
def test_a_range_leaves_unsigned_bytes_alone(data):
    assert difference(pixels(data, value_range=(0, 9)), COLOUR) == 0


@pytest.mark.parametrize("encode", [SIXTEEN_BITS["PNG"], lambda values: tiff(values, extrasamples=[2])])
def test_a_range_leaves_alpha_alone(encode):
    data = encode(np.uint16([[[100, 50, 0, 65535], [0, 0, 0, 100]]]))
    assert pixels(data, value_range="0:100").tolist() == [[[255, 128, 0], [255, 255, 255]]]


@pytest.mark.parametrize("value", ["5", "9:1", "1:1", "a:b", "0:inf", "nan:1", "1:2:3", 7])
def test_a_bad_range_is_refused(value):
    with pytest.raises(UsageError, match=r"--value-range.*LOW"):
        ImageOptions(value_range=value)


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (tiff(np.moveaxis(COLOUR, 2, 0).astype(np.uint16) * 257, planarconfig="separate"), COLOUR),
        (tiff(COLOUR, compression="webp", compressionargs={"lossless": True}), COLOUR),
        (tiff(COLOUR, compression="lerc"), COLOUR),
        (tiff(COLOUR, compression="jpeg2000"), COLOUR),
        (tiff(COLOUR / 255, extratags=[(274, "H", 1, 8)]), np.rot90(COLOUR)),
        (tiff(1 - GREY / 255, photometric="miniswhite"), np.dstack([GREY] * 3)),
    ],
    ids=["planar", "WebP", "LERC", "JPEG 2000", "turned", "negative"],
)
def test_unusual_tiffs_are_converted(data, expected):
    assert difference(pixels(data), expected) == 0


@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(257)])
@pytest.mark.parametrize("called", ["unspecified", "unassalpha"])
@pytest.mark.parametrize("brightest", [200, 255])
def test_near_infrared_is_neither_dropped_nor_blended(scale, called, brightest):
    infrared = np.minimum(GREY, 200)
    infrared[0, :9] = brightest
    data = tiff((values := np.dstack([COLOUR, infrared])) * scale, extrasamples=[called])
    with pytest.raises(Reject, match=r"^other bands.*--bands all"):
        loaded(data)
    assert np.array_equal(pixels(data, bands="all"), values)
    assert np.array_equal(pixels(data, bands="4,1,2", dtype="uint16"), values[..., [3, 0, 1]] * scale)


def test_real_alpha_in_a_tiff_is_composited_and_counted():
    alpha = np.where(GREY > 100, 255, 0).astype(np.uint8)
    found = loaded(tiff(np.dstack([COLOUR, alpha]), extrasamples=["unassalpha"]))
    assert found.conversion == "transparency"
    assert np.array_equal(found.pixels, np.where(alpha[..., None], COLOUR, 255))


def apple_png():
    data, chunk = saved(photo(0), "PNG"), b"CgBI\x50\0\x20\2"
    return data[:8] + b"\0\0\0\4" + chunk + zlib.crc32(chunk).to_bytes(4) + data[8:]


BMP = saved(photo(0), "BMP")
UNSUPPORTED = {
    "complex": tiff(np.zeros((8, 8), np.complex64)),
    "JBIG": retagged(tiff(GREY), 259, 34661),
    "unknown compression": retagged(tiff(GREY), 259, 60123),
    "sensor data": retagged(tiff(GREY.astype(np.uint16)), 262, 32803),
    "JPEG XL": bytes(imagecodecs.jpegxl_encode(COLOUR, effort=1)),
    "JPEG XR": bytes(imagecodecs.jpegxr_encode(COLOUR)),
    "JPEG in a BMP": BMP[:30] + b"\4" + BMP[31:],
    "Apple PNG": apple_png(),
    "SVG": b'<?xml version="1.0"?>\n<svg xmlns="http://www.w3.org/2000/svg"/>',
    **{name: saved(photo(0), name) for name in ("ICO", "TGA", "PCX", "SGI", "DDS", "QOI")},
    **{name: cv2.imencode(name, COLOUR)[1].tobytes() for name in (".pam", ".pfm", ".hdr", ".ras")},
}


@pytest.mark.parametrize("name", UNSUPPORTED)
def test_a_sound_file_that_cannot_be_read_is_unsupported(name, capfd, caplog):
    with pytest.raises(Reject, match=r"^unsupported image: .*convert it"):
        loaded(UNSUPPORTED[name])
    assert (capfd.readouterr(), caplog.text) == (("", ""), "")


DAMAGEABLE = {
    **{name: encode(COLOUR.astype(np.uint16) * 257) for name, encode in SIXTEEN_BITS.items()},
    **{name: saved(photo(0), "TIFF", compression=name) for name in ("tiff_lzw", "tiff_adobe_deflate", "jpeg")},
    **{name: saved(photo(0), name) for name in ("AVIF", "WEBP", "GIF")},
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", DAMAGEABLE)
def test_damage_is_a_reject_and_no_library_prints(name, capfd, caplog):
    data, rng = DAMAGEABLE[name], np.random.default_rng(0)
    with pytest.raises(Reject, match=r"^(truncated|damaged)"):
        loaded(data[: len(data) * 2 // 3])
    for start in [*rng.integers(8, 300, 15), *rng.integers(8, len(data), 15)]:
        try:
            assert pixels(data[:start] + rng.bytes(3) + data[start + 3 :], max_pixels="1M").dtype == np.uint8
        except Reject as reject:
            assert reject.detail
    assert (capfd.readouterr(), caplog.text) == (("", ""), "")


def gif(screen, corner, **settings):
    """A frame of two pixels, red and green."""
    frame = Image.frombytes("P", (2, 1), b"\0\1")
    frame.putpalette([255, 0, 0, 0, 255, 0])
    data = saved(frame, "GIF", **settings)
    start = data.index(b",\0\0\0\0\2\0\1\0") + 1
    return data[:6] + struct.pack("<HH", *screen) + data[10:start] + struct.pack("<HH", *corner) + data[start + 4 :]


@pytest.mark.parametrize(
    ("data", "rows"),
    [
        (gif((4, 2), (1, 1)), ["bbbb", "brgb"]),
        (gif((3, 2), (0, 0)), ["rgb", "bbb"]),
        (gif((4, 1), (1, 0), transparency=1), ["brbb"]),
        (gif((1, 1), (1, 0)), ["brg"]),
    ],
    ids=["offset", "small", "transparent", "beyond the screen"],
)
def test_a_gif_shows_the_background_around_its_first_frame(data, rows):
    expected = [[[255 * (letter == band) for band in "rgb"] for letter in row] for row in rows]
    assert pixels(data, background="blue").tolist() == expected


@pytest.mark.parametrize("format", ["PNG", "TIFF", "GIF"])
def test_a_white_drawing_on_a_white_background_is_a_reject(format):
    icon = Image.new("RGBA", (9, 9))
    icon.paste((255, 255, 255, 255), (2, 2, 5, 5))
    with pytest.raises(Reject, match=r"vanishes into the background.*--background"):
        loaded(saved(icon, format), False)
    assert loaded(saved(icon, format), False, background="black").pixels.max() == 255

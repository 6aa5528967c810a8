"""One file in, and TensorFlow's decoder judges what comes out."""

import contextlib
import io
import struct
import sys
import tracemalloc
import zlib

import cv2
import numpy as np
import pillow_heif
import pytest
import tensorflow as tf
from PIL import Image, ImageCms, ImageOps

from shardwright.core.rejects import Reject
from shardwright.images.encode import encode_image
from shardwright.images.load import ImageLoader
from shardwright.options.images import ImageOptions
from tests.helpers import difference, photo, saved

PHOTO = photo(1, 160, 120)
GREY = PHOTO.convert("L")
JPEG, PNG = saved(PHOTO), saved(PHOTO, "PNG")
PROGRESSIVE = saved(PHOTO, progressive=True)
SIXTEEN = Image.fromarray(np.asarray(GREY).astype(np.uint16) * 257)
PALETTE = PHOTO.quantize()


def heic(image):
    file = io.BytesIO()
    pillow_heif.from_pillow(image).save(file, quality=95)
    return file.getvalue()


def oddly_sampled():
    """4:1:0, which the strict decoder does not know: a 4:2:0 file relabelled, as both have six blocks to a unit."""
    data = bytearray(saved(Image.new("RGB", (64, 64), (200, 60, 90)).resize((96, 48)), subsampling=2))
    frame = data.index(b"\xff\xc0")
    data[frame + 5 : frame + 9], data[frame + 11] = struct.pack(">HH", 96, 48), 0x14
    return bytes(data)


def converted(data, **options):
    options = ImageOptions(**options)
    picture = encode_image(ImageLoader(options).load(data, False), options.encoding, options.quality)
    pixels = tf.io.decode_image(picture.encoded, channels=picture.depth, expand_animations=False).numpy()
    assert pixels.shape == (picture.height, picture.width, options.channels)
    return picture, pixels


def before_end(data, extra):
    return data[:-2] + extra + data[-2:]


def zeroed(data, start, length):
    return data[:start] + bytes(length) + data[start + length :]


KEPT = {
    "JPEG": (JPEG, PHOTO),
    "grey JPEG": (saved(GREY), GREY),
    "progressive": (PROGRESSIVE, PHOTO),
    "restart markers": (saved(PHOTO, restart_marker_rows=1), PHOTO),
    "MPO": (saved(PHOTO, "MPO", save_all=True, append_images=[photo(2)], quality=95), PHOTO),
    "trailing bytes": (JPEG + b"trailer" * 50, PHOTO),
    "trailing zeros": (JPEG + bytes(5000), PHOTO),
    "stray bytes in the header": (JPEG[:20] + b"\x01\x02\x03" + JPEG[20:], PHOTO),
    "many stray bytes in the header": (JPEG[:20] + b"stray " * 40 + JPEG[20:], PHOTO),
    "stray bytes before the end": (before_end(JPEG, b"stray bytes, thirty or so of them"), PHOTO),
    "zero padding before the end": (before_end(JPEG, bytes(700)), PHOTO),
    "odd sampling": (oddly_sampled(), Image.new("RGB", (48, 96), (200, 60, 90))),
    "broken EXIF": (saved(PHOTO, exif=b"Exif\0\0II*\0\xff\xff\xff\x7f"), PHOTO),
    "PNG": (PNG, PHOTO),
    "PNG with trailing bytes": (PNG + b"trailer", PHOTO),
    "grey PNG": (saved(GREY, "PNG"), GREY),
    "1-bit PNG": (saved(GREY.convert("1"), "PNG"), GREY.convert("1")),
    "16-bit PNG": (saved(SIXTEEN, "PNG"), GREY),
    "palette PNG": (saved(PALETTE, "PNG"), PALETTE),
    "opaque RGBA PNG": (saved(PHOTO.convert("RGBA"), "PNG"), PHOTO),
}
CONVERTED = {
    "CMYK JPEG": (saved(PHOTO.convert("CMYK")), PHOTO),
    "BMP": (saved(PHOTO, "BMP"), PHOTO),
    "palette BMP": (saved(PALETTE, "BMP"), PALETTE),
    "1-bit BMP": (saved(GREY.convert("1"), "BMP"), GREY.convert("1")),
    "animated GIF": (saved(PALETTE, "GIF", save_all=True, append_images=[photo(2, 160, 120)]), PALETTE),
    "animated PNG": (saved(PHOTO, "PNG", save_all=True, append_images=[photo(2, 160, 120)]), PHOTO),
    "animated WebP": (
        saved(PHOTO, "WEBP", save_all=True, append_images=[photo(2, 160, 120)], lossless=True),
        PHOTO,
    ),
    "TIFF": (saved(PHOTO, "TIFF", compression="tiff_lzw"), PHOTO),
    "16-bit TIFF": (saved(SIXTEEN, "TIFF"), GREY),
    "16-bit colour TIFF": (
        cv2.imencode(".tif", np.asarray(PHOTO)[..., ::-1].astype(np.uint16) * 257)[1].tobytes(),
        PHOTO,
    ),
    "float TIFF": (saved(Image.fromarray(np.asarray(GREY, np.float32) / 255), "TIFF"), GREY),
    "16-bit PGM": (saved(SIXTEEN, "PPM"), GREY),
    "AVIF": (saved(PHOTO, "AVIF", quality=95), PHOTO),
    "HEIC": (heic(PHOTO), PHOTO),
    "JPEG 2000": (saved(PHOTO, "JPEG2000"), PHOTO),
}
BROKEN = {
    "empty": (b"", "empty file"),
    "HTML": (b"\n<!DOCTYPE html><html>", "not an image: an HTML page"),
    "LFS": (b"version https://git-lfs.github.com/spec/v1\noid sha256:", "not an image: a Git LFS pointer"),
    "zeros": (bytes(9000), "not an image: it is filled with zeros"),
    "cut in the header": (JPEG[:100], "truncated"),
    "cut": (JPEG[:3000], "truncated"),
    "cut progressive": (PROGRESSIVE[:3000], "truncated"),
    "no end marker": (JPEG[:-2], "truncated"),
    "zero tail": (JPEG[:3000] + bytes(len(JPEG) - 3000), "truncated image: the JPEG ends in zeros"),
    "zero tail and end marker": (zeroed(JPEG, 3000, len(JPEG) - 3002), "damaged"),
    "cut and closed": (JPEG[:3000] + b"\xff\xd9", "damaged"),
    "stray bytes, cut and closed": (JPEG[:20] + b"\1\2\3" + JPEG[20:3000] + b"\xff\xd9", "truncated"),
    "stray bytes and a zeroed block": (JPEG[:20] + b"\1\2\3" + zeroed(JPEG, 2000, 512)[20:], "damaged"),
    "cut PNG": (PNG[:3000], "truncated"),
    "PNG without IEND": (PNG[:-12], "truncated"),
    "zeroed PNG": (zeroed(PNG, 2000, 100), "damaged image: the PNG's IDAT chunk fails its checksum"),
    "TIFF of measurements": (saved(Image.fromarray(np.asarray(GREY, np.float32) * 9), "TIFF"), "too deep"),
    **{f"cut {name}": (data[: len(data) // 3], "truncated|damaged") for name, (data, _) in CONVERTED.items()},
}


@pytest.mark.parametrize("name", [*KEPT, *CONVERTED])
@pytest.mark.parametrize("channels", [1, 3])
def test_an_ordinary_file_gives_the_right_picture(name, channels):
    data, expected = (KEPT | CONVERTED)[name]
    picture, pixels = converted(data, channels=channels)
    assert difference(pixels.squeeze(), expected.convert("L" if channels == 1 else "RGB")) < 3
    is_kept = name in KEPT and (channels == 3 or expected.mode in "L1")
    assert (picture.encoded == data, not picture.conversion) == (is_kept, is_kept)
    assert picture.format == ("jpeg" if data.startswith(b"\xff\xd8") else "png")


@pytest.mark.parametrize("name", BROKEN)
@pytest.mark.parametrize("options", [{}, {"resize": 32}])
def test_a_broken_file_is_a_reject_that_names_the_cause(name, options):
    data, cause = BROKEN[name]
    with pytest.raises(Reject, match=f"^({cause})"):
        converted(data, **options)


def zeroed_files_that_pass(source, length):
    for start in range(source.index(b"\xff\xda") + 20, len(source) - length - 2, 13):
        with contextlib.suppress(Reject):
            yield converted(zeroed(source, start, length))[1]


@pytest.mark.parametrize("source", [JPEG, saved(PHOTO, optimize=True)], ids=["baseline", "optimized"])
@pytest.mark.parametrize("length", [64, 512])
def test_no_zeroed_block_passes_though_the_decoder_misses_some(source, length):
    assert len(list(zeroed_files_that_pass(source, length))) == 0


def test_a_zeroed_sector_of_a_progressive_jpeg_passes_only_where_it_held_fine_detail():
    passed = list(zeroed_files_that_pass(PROGRESSIVE, 512))
    assert len(passed) < 0.03 * len(PROGRESSIVE) / 13
    assert all(difference(pixels, PHOTO) < 8 for pixels in passed)


@pytest.mark.parametrize(
    "settings", [{"optimize": True}, {"progressive": True}, {"progressive": True, "subsampling": 0}]
)
@pytest.mark.parametrize("quality", [50, 75, 95])
def test_zeros_that_spell_a_flat_area_or_a_gradient_are_no_damage(settings, quality):
    product = Image.new("RGB", (1200, 900), "white")
    product.paste(PHOTO, (500, 400))
    assert bytes(200) in saved(product, quality=quality, **settings)
    for image in (product, Image.linear_gradient("L").rotate(-90).resize((1024, 1024)).convert("RGB")):
        assert not converted(saved(image, quality=quality, **settings))[0].conversion


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied_once(format, orientation):
    exif, tagged = Image.Exif(), PHOTO.copy()
    exif[274] = tagged.getexif()[274] = orientation
    assert difference(converted(saved(PHOTO, format, exif=exif))[1], ImageOps.exif_transpose(tagged)) < 4


@pytest.mark.parametrize("format", ["PNG", "WEBP", "TIFF", "GIF"])
@pytest.mark.parametrize(("background", "shown"), [(None, [255, 255, 255]), ("#102030", [16, 32, 48])])
def test_alpha_is_composited(format, background, shown):
    image = Image.new("RGBA", (8, 8), (200, 0, 0, 255))
    image.paste((0, 200, 0, 0), (0, 0, 4, 8))
    pixels = converted(saved(image, format, lossless=True), background=background)[1]
    assert (pixels[0, 0].tolist(), pixels[0, 7].tolist()) == (shown, [200, 0, 0])


def test_half_transparent_pixels_are_blended():
    assert converted(saved(Image.new("LA", (2, 2), (0, 128)), "PNG"))[1][0, 0].tolist() == [127] * 3


def test_an_rgb_profile_changes_nothing():
    data = saved(PHOTO, icc_profile=ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    assert converted(data)[0].encoded == data


def test_heic_without_its_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(Reject, match=r"pip install '\.\[heic\]'"):
        converted(CONVERTED["HEIC"][0])


def claiming_60000_square():
    frame, header = JPEG.index(b"\xff\xc0"), b"IHDR" + struct.pack(">II", 60000, 60000) + PNG[24:29]
    bmp = saved(PHOTO, "BMP")
    yield JPEG[: frame + 5] + struct.pack(">HH", 60000, 60000) + JPEG[frame + 9 :]
    yield PNG[:12] + header + struct.pack(">I", zlib.crc32(header)) + PNG[33:]
    yield bmp[:18] + struct.pack("<II", 60000, 60000) + bmp[26:]


@pytest.mark.parametrize("data", list(claiming_60000_square()), ids=["JPEG", "PNG", "BMP"])
def test_a_bomb_is_rejected_from_its_header(data):
    tracemalloc.start()
    with pytest.raises(Reject, match="too many pixels: 60000x60000 is over --max-pixels"):
        converted(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6


def test_an_image_that_tensorflow_would_refuse_for_its_size_needs_resizing():
    with pytest.raises(Reject, match=r"too large for a record.*--resize"):
        converted(next(claiming_60000_square()), max_pixels="4G")

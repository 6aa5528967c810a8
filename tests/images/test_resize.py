import io

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from shardwright.images.load import ImageLoader
from shardwright.images.resize import resize_image
from shardwright.options.images import FITS, ImageOptions
from tests.helpers import difference, photo, saved

SIZES = st.tuples(st.integers(1, 300), st.integers(1, 300))
PILLOW = {
    "crop": lambda image, size: ImageOps.fit(image, size, Image.BILINEAR),
    "pad": lambda image, size: ImageOps.pad(image, size, Image.BILINEAR),
    "stretch": lambda image, size: image.resize(size, Image.BILINEAR),
    "inside": lambda image, size: ImageOps.contain(image, size, Image.BILINEAR),
}


def resized(data, size, fit):
    return resize_image(ImageLoader(ImageOptions(resize=size, fit=fit)).load(data, True), size, fit).pixels


@pytest.mark.parametrize("fit", PILLOW)
@pytest.mark.parametrize("source", [(300, 200), (501, 333), (1003, 669), (2403, 1602)])
def test_resizing_is_antialiased_like_pillows_from_full_size(fit, source):
    """Fine stripes would show as bands without antialiasing, or if a reduced decode were out of register."""
    stripes = 25 * np.sin(np.arange(source[0]) * 2.9)[None, :, None]
    data = saved(Image.fromarray(np.clip(np.asarray(photo(3, *source)) + stripes, 0, 255).astype(np.uint8)))
    expected = np.asarray(PILLOW[fit](Image.open(io.BytesIO(data)), (120, 120)), float)
    error = np.mean((resized(data, (120, 120), fit) - expected) ** 2)
    assert error < 255**2 / 10**3.8, "less than 38 dB"


@given(SIZES, SIZES, st.sampled_from(FITS))
def test_any_size_fits_any_target(source, target, fit):
    height, width, _ = resized(saved(Image.new("RGB", source)), target, fit).shape
    if fit == "inside":
        assert width <= min(source[0], target[0]) and height <= min(source[1], target[1])
        assert (width, height) == source or width == target[0] or height == target[1]
    else:
        assert (width, height) == target


@given(SIZES, SIZES)
@pytest.mark.slow
def test_crop_or_pad_equals_tensorflows(source, target):
    image = photo(0, *source)
    expected = tf.image.resize_with_crop_or_pad(np.asarray(image), target[1], target[0])
    assert difference(resized(saved(image, "BMP"), target, "crop-or-pad"), expected) == 0


@pytest.mark.parametrize("orientation", [3, 6])
def test_a_turned_jpeg_is_resized_upright(orientation):
    exif = Image.Exif()
    exif[274] = orientation
    data = saved(photo(4, 642, 484), exif=exif)
    expected = PILLOW["crop"](ImageOps.exif_transpose(Image.open(io.BytesIO(data))), (50, 40))
    assert difference(resized(data, (50, 40), "crop"), expected) < 1

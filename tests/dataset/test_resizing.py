"""`load` resizes 8-bit pictures outside TensorFlow, and must give what TensorFlow's antialiasing would."""

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import shardwright
from tests.eager import build
from tests.helpers import make_files, saved

SIZES = [(500, 375), (333, 517), (61, 47), (1, 1), (3, 200)]


@pytest.fixture(scope="module", params=[3, 1])
def noise(request, tmp_path_factory):
    """Without antialiasing, or half a pixel out of place, resized noise is wrong by tens of levels."""
    root, rng = tmp_path_factory.mktemp("noise"), np.random.default_rng(0)
    pictures = (Image.fromarray(rng.integers(0, 256, (height, width, 3), np.uint8)) for width, height in SIZES)
    files = {f"a/{number}.png": saved(each, "PNG") for number, each in enumerate(pictures)}
    build(make_files(root / "in", files), root / "out", channels=request.param)
    return root / "out"


@pytest.mark.parametrize("fit", ["stretch", "crop"])
def test_it_is_within_a_level_of_tensorflows_triangle_filter(noise, fit):
    size = np.float32([96, 224])
    resized = shardwright.load(noise, resize=(224, 96), fit=fit)
    for (whole, _), (found, _) in zip(shardwright.load(noise), resized, strict=True):
        source = np.float32(whole.shape[:2])
        scale = size / source if fit == "stretch" else np.full(2, max(size / source))
        exact = tf.raw_ops.ScaleAndTranslate(
            images=whole[None],
            size=size.astype(np.int32),
            scale=scale,
            translation=(size - source * scale) / 2,
            kernel_type="triangle",
        )[0]
        error = np.abs(found.numpy() - exact.numpy())
        assert found.dtype == tf.uint8 and error.max() < 1.1 and error.mean() < 0.35

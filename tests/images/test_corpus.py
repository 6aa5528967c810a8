"""Public test images through every encoding. TensorFlow decodes each record, and its pixels are compared."""

import cv2
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageOps

from tests.eager import build, verify
from tests.helpers import difference, pixels_of, records, rejects

pytestmark = pytest.mark.services


def reference(path):
    """None where the file is damaged, or of a kind that Pillow cannot read either."""
    if path.suffix == ".png":
        if path.name.startswith("x"):
            return None
        data = path.read_bytes()
        if b"tRNS" not in data and data[25] not in (4, 6):
            return tf.io.decode_png(data, channels=3).numpy()
        rgba = tf.io.decode_png(data, channels=4).numpy().astype(float)
        return rgba[..., :3] * rgba[..., 3:] / 255 + (255 - rgba[..., 3:])
    try:
        with Image.open(path) as image:
            return np.asarray(ImageOps.exif_transpose(image).convert("RGB"))
    except (OSError, SyntaxError):
        return None


@pytest.fixture(scope="module")
def references(corpus):
    root = corpus / "images"
    return {str(path.relative_to(root)): reference(path) for path in root.rglob("*") if path.suffix in (".png", ".jpg")}


@pytest.mark.parametrize(
    ("encoding", "channels"),
    [(name, 3) for name in ("original", "jpeg", "png", "raw", "tensor")] + [("original", 1)],
)
def test_every_file_is_the_right_picture_or_a_reject(corpus, references, out, encoding, channels):
    build(
        corpus / "images",
        out,
        labels_from="none",
        encoding=encoding,
        channels=channels,
        quality=100,
        max_rejects="100%",
    )
    assert rejects(out).keys() == {name for name, pixels in references.items() if pixels is None}
    written = records(out)
    assert len(written) == len(references) - len(rejects(out)) > 250
    for record in written:
        name = record["filename"].decode()
        expected = (
            references[name]
            if channels == 3
            else cv2.cvtColor(np.float32(references[name]), cv2.COLOR_RGB2GRAY)[..., None]
        )
        pixels = pixels_of(record)
        if record["format"] == b"jpeg":  # without the rounding of the default, faster transform
            pixels = tf.io.decode_jpeg(record["image"], channels, dct_method="INTEGER_ACCURATE")
        # A JPEG's own grey channel differs from one made of its colours where those are out of range.
        assert difference(pixels, expected) <= (0.6 if channels == 3 else 6 if ".jpg" in name else 1), name
    assert verify(out).ok

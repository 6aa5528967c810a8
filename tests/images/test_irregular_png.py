"""PNGs whose pixels are sound, but which libpng refuses or complains of."""

import struct
import zlib

import numpy as np
import pytest

from shardwright.images import png
from shardwright.images.encode import encode_image
from tests.images.test_values import loaded

ROW = np.random.default_rng(0).integers(0, 256, (1, 400, 3), np.uint8)
PIXELS = ROW.repeat(40, axis=0)  # each row refers to the one before, 1,201 bytes back
STREAM = zlib.compress(b"".join(b"\0" + row.tobytes() for row in PIXELS))


def file(stream=STREAM, before=b""):
    header = png.chunk(b"IHDR", struct.pack(">IIBBBBB", 400, 40, 8, 2, 0, 0, 0))
    return png.SIGNATURE + header + before + png.chunk(b"IDAT", stream) + png.chunk(b"IEND", b"")


def damaged(kind):
    return png.chunk(kind, b"name\0\0text")[:-4] + bytes(4)


@pytest.mark.parametrize(
    "data",
    [
        file(b"\x08\x1d" + STREAM[2:]),
        file(before=png.chunk(b"PLTE", b"")),
        *(file(before=damaged(k)) for k in (b"tEXt", b"iCCP")),
    ],
    ids=["small window", "empty palette", "text", "profile"],
)
def test_it_is_converted_to_what_tensorflow_decodes(data):
    import tensorflow as tf

    image = loaded(data, False)
    assert image.pixels is not None
    assert np.array_equal(tf.io.decode_png(encode_image(image, "original", 95).encoded), PIXELS)


def test_a_regular_one_is_kept():
    assert loaded(file(), False).encoded == file()

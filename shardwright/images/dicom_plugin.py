"""imagecodecs as a decoding plugin of pydicom, which then sees to signs, unused bits and colour spaces."""

import functools
import re
from typing import TYPE_CHECKING

from shardwright.images.uint8 import Array

if TYPE_CHECKING:
    from pydicom.pixels.decoders.base import Decoder, DecodeRunner
    from pydicom.uid import UID

_ADOBE_YCBCR = re.compile(rb"\xff\xee\0\x0eAdobe.{6}\x01", re.DOTALL)  # a marker that pydicom leaves to its plugins


@functools.cache
def decoder(syntax: "UID") -> "Decoder":
    """One of our own, so that the host's plugins change no verdict, and ours does not reach the host."""
    from pydicom.pixels.decoders.base import Decoder

    own = Decoder(syntax)
    own.add_plugin("imagecodecs", (__name__, decode_frame.__name__))
    return own


def is_available(syntax: "UID") -> bool:
    """pydicom asks each plugin this."""
    from pydicom import uid

    return syntax in (*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes, *uid.JPEG2000TransferSyntaxes)


def decode_frame(frame: bytes, runner: "DecodeRunner") -> bytes:
    """The samples as they were encoded. `runner` is told where they differ from what the header says."""
    try:
        values = _samples(frame, runner)
    except MemoryError:
        raise RuntimeError("out of memory") from None  # pydicom passes on only the text of an error
    if values.shape[:2] != (runner.rows, runner.columns):
        raise ValueError("the frame is not of the size that the header states")
    runner.set_option("bits_allocated", 8 * values.itemsize)
    runner.set_option("planar_configuration", 0)
    return values.tobytes()


def _samples(frame: bytes, runner: "DecodeRunner") -> Array:
    import imagecodecs
    from pydicom import uid

    if runner.transfer_syntax in uid.JPEG2000TransferSyntaxes:
        return imagecodecs.jpeg2k_decode(frame, planar=False, numthreads=1)
    if runner.transfer_syntax in uid.JPEGLSTransferSyntaxes:
        return imagecodecs.jpegls_decode(frame)
    if runner.samples_per_pixel == 1:
        return imagecodecs.jpeg8_decode(frame)
    if _ADOBE_YCBCR.search(frame, 0, 64):
        runner.set_option("photometric_interpretation", "YBR_FULL")
    return imagecodecs.jpeg8_decode(frame, colorspace="RGB", outcolorspace="RGB")  # the same twice converts nothing

"""The five encodings, and the way back."""

from collections.abc import Callable

import numpy as np
import simplejpeg

from shardwright.images import jpeg, pillow, png
from shardwright.images.memory import out_of_memory, raise_if_out_of_memory
from shardwright.model.picture import Picture, Pixels
from shardwright.model.rejects import Reject
from shardwright.tfrecord.tensor import parse_tensor, serialize_tensor


def _jpeg(picture: Picture, quality: int) -> bytes:
    # Colour at half resolution, as cameras store it, unless the source or the quality asks for more.
    keeps_colour = quality > 95 or picture.conversion in (jpeg.CMYK, jpeg.RARE_CODING)
    spaces = ("GRAY", "Gray") if picture.depth == 1 else ("RGB", "444" if keeps_colour else "420")
    pixels = np.ascontiguousarray(picture.decoded())
    try:
        encoded: bytes = simplejpeg.encode_jpeg(pixels, quality, *spaces, fastdct=False)
    except ValueError as complaint:
        raise_if_out_of_memory(str(complaint))
        raise
    return encoded


ENCODERS: dict[str, Callable[[Picture, int], bytes]] = {
    "jpeg": _jpeg,
    "png": lambda picture, _: png.encode(picture.decoded()),
    "raw": lambda picture, _: picture.decoded().tobytes(),
    "tensor": lambda picture, _: serialize_tensor(picture.decoded().astype(np.float32)),
}


def encode_picture(picture: Picture, encoding: str, quality: int) -> Picture:
    if encoding == "original":
        if picture.data is not None:
            return picture
        encoding = "jpeg" if picture.format == "jpeg" else "png"
    try:
        data = ENCODERS[encoding](picture, quality)
    except MemoryError:
        raise out_of_memory(picture, "encoding") from None
    conversion = picture.conversion or f"--encoding {encoding}"
    return picture._replace(data=data, format=encoding, pixels=None, conversion=conversion)


def decode_stored(data: bytes, format: str, shape: tuple[int, int, int]) -> np.ndarray:
    """The pixels of a record that we wrote. Raises ValueError if they are not what it states."""
    if format == "raw":
        pixels = np.frombuffer(bytearray(data), np.uint8)
        return pixels.reshape(shape)
    if format == "tensor":
        return parse_tensor(data)
    if format == "jpeg":
        try:
            decoded: Pixels = simplejpeg.decode_jpeg(data, "GRAY" if shape[2] == 1 else "RGB")
            return decoded
        except ValueError:
            pass  # one of the harmless oddities that Pillow reads
    try:
        with pillow.opened(data, format.upper()) as image:
            return pillow.flatten(image, shape[2], (0, 0, 0))[0].copy()
    except Reject as reject:
        raise ValueError(str(reject)) from None

"""The five encodings, and the way back."""

from collections.abc import Callable

import numpy as np
import simplejpeg
from msgspec.structs import replace

from shardwright.containers.tensor import parse_tensor, serialize_tensor
from shardwright.core.rejects import Reject
from shardwright.images import jpeg, pillow, png
from shardwright.images.image import Image, Pixels
from shardwright.images.limits import out_of_memory, raise_if_out_of_memory


def _jpeg(image: Image, quality: int) -> bytes:
    # Colour at half resolution, as cameras store it, unless the source or the quality asks for more.
    keeps_colour = quality > 95 or image.conversion in (jpeg.CMYK, jpeg.RARE_CODING)
    spaces = ("GRAY", "Gray") if image.depth == 1 else ("RGB", "444" if keeps_colour else "420")
    pixels = np.ascontiguousarray(image.decoded())
    try:
        encoded: bytes = simplejpeg.encode_jpeg(pixels, quality, *spaces, fastdct=False)
    except ValueError as complaint:
        raise_if_out_of_memory(str(complaint))
        raise
    return encoded


ENCODERS: dict[str, Callable[[Image, int], bytes]] = {
    "jpeg": _jpeg,
    "png": lambda image, _: png.encode(image.decoded()),
    "raw": lambda image, _: image.decoded().tobytes(),
    "tensor": lambda image, _: serialize_tensor(image.decoded().astype(np.float32)),
}


def encode_image(image: Image, encoding: str, quality: int) -> Image:
    if encoding == "original":
        if image.encoded is not None:
            return image
        encoding = "jpeg" if image.format == "jpeg" else "png"
    try:
        data = ENCODERS[encoding](image, quality)
    except MemoryError:
        raise out_of_memory(image.path, "encoding") from None
    conversion = image.conversion or f"--encoding {encoding}"
    return replace(image, encoded=data, format=encoding, pixels=None, conversion=conversion)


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

"""The encodings, and the way back."""

import math
from collections.abc import Callable

import numpy as np
import simplejpeg
from isal import isal_zlib
from msgspec.structs import replace

from shardwright.containers.compression import deflated
from shardwright.containers.tensor import parse_tensor, serialize_tensor
from shardwright.core.rejects import Reject
from shardwright.images import jpeg, pillow, png, png_pixels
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
    "zlib": lambda image, _: deflated(np.ascontiguousarray(image.decoded()).data),
    "tensor": lambda image, _: serialize_tensor(image.decoded().astype(np.float32)),
}


def is_picture(dtype: str, depth: int | None) -> bool:
    return dtype == "uint8" and depth in (None, 1, 3)


def stored_encoding(asked: str, dtype: str, depth: int) -> str:
    """What --encoding comes to for these pixels. Empty if it cannot hold them."""
    if is_picture(dtype, depth) or asked == "raw":
        return asked
    if dtype in ("uint8", "uint16") and depth in (1, 3, 4):
        return "png" if asked in ("original", "png") else ""
    return "zlib" if asked == "original" else ""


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
    return replace(image, encoded=data, format=encoding, pixels=None, conversion=conversion, lost_location=False)


def decode_stored(data: bytes, format: str, shape: tuple[int, int, int], dtype: str = "uint8") -> np.ndarray:
    """The pixels of a record that we wrote. Raises ValueError if they are not what it states."""
    if format in ("raw", "zlib"):
        size = math.prod(shape) * np.dtype(dtype).itemsize
        return np.frombuffer(bytearray(data if format == "raw" else _inflated(data, size)), dtype).reshape(shape)
    if format == "tensor":
        return parse_tensor(data)
    if format == "jpeg":
        try:
            decoded: Pixels = simplejpeg.decode_jpeg(data, "GRAY" if shape[2] == 1 else "RGB")
            return decoded
        except ValueError:
            pass  # one of the harmless oddities that Pillow reads
    try:
        if not is_picture(dtype, shape[2]):
            values = png_pixels.values_of(png.read_header(data))
            return values[..., : shape[2]] if values.shape[2] > 2 else np.repeat(values[..., :1], shape[2], axis=2)
        with pillow.opened(data, format.upper()) as image:
            return pillow.flatten(image, shape[2], (0, 0, 0))[0].copy()
    except Reject as reject:
        raise ValueError(str(reject)) from None


def _inflated(data: bytes, size: int) -> bytes:
    stream = isal_zlib.decompressobj()
    try:
        values = stream.decompress(data, size + 1)
    except isal_zlib.error:  # type: ignore[misc]
        raise ValueError("its pixels do not decompress") from None
    if len(values) != size or not stream.eof:
        raise ValueError("its pixels are not of the stated shape")
    return values

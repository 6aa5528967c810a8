"""Opens a file with Pillow, and turns any of its colour modes into 8-bit grey or RGB."""

import contextlib
import io
import re
from collections.abc import Iterator
from importlib import import_module
from typing import cast

import numpy as np
from PIL import Image, ImageFile

from shardwright.core.rejects import Reason, Reject
from shardwright.images import library_settings
from shardwright.images.image import Pixels
from shardwright.images.limits import raise_if_out_of_memory

_Reader = type[ImageFile.ImageFile]
# Naming the reader leaves Pillow's registry alone, and keeps the host's plugins from changing a verdict.
_READERS = {
    "AVIF": "Avif", "BMP": "Bmp", "GIF": "Gif", "JPEG": "Jpeg", "JPEG2000": "Jpeg2K", "PNG": "Png", "PPM": "Ppm",
    "TIFF": "Tiff", "WEBP": "WebP",
}  # fmt: skip
_PRINTING = ("AVIF", "HEIF", "JPEG2000", "TIFF")
_UNSUPPORTED = re.compile(r"unsupported|not supported|not implemented|no codec|unable to determine \w+ image mode")


@contextlib.contextmanager
def opened(data: bytes, format: str, max_pixels: int | None = None) -> Iterator[ImageFile.ImageFile]:
    with decoding(format, max_pixels) as reader, reader(io.BytesIO(data)) as image:
        yield image


@contextlib.contextmanager
def decoding(format: str, max_pixels: int | None = None) -> Iterator[_Reader]:
    """The file is in memory, so whatever Pillow raises in the block is the image's fault."""
    with contextlib.ExitStack() as stack:
        reader = _reader(format, stack)
        stack.enter_context(library_settings.no_warnings())
        stack.enter_context(library_settings.settings(Image, MAX_IMAGE_PIXELS=max_pixels))
        if ImageFile.LOAD_TRUNCATED_IMAGES:  # training scripts often switch it on
            stack.enter_context(library_settings.settings(ImageFile, LOAD_TRUNCATED_IMAGES=False))
        if format in _PRINTING:
            stack.enter_context(library_settings.no_standard_error())
            stack.enter_context(library_settings.no_log(reader.__module__))
        try:
            yield reader
        except (Reject, MemoryError):
            raise
        except Image.DecompressionBombError:
            raise Reject(Reason.TOO_MANY_PIXELS, f"a frame of the {format} is over --max-pixels {max_pixels}") from None
        except Exception as error:
            raise reject_for(error, format) from None


def _reader(format: str, stack: contextlib.ExitStack) -> _Reader:
    if name := _READERS.get(format):
        return cast(_Reader, getattr(import_module(f"PIL.{name}ImagePlugin"), f"{name}ImageFile"))
    if format != "HEIF":
        raise Reject(Reason.UNSUPPORTED, f"{format or 'its format'} is not among those that can be read")
    try:
        from pillow_heif import as_plugin, options
    except ImportError:
        raise Reject(Reason.NEEDS_HEIC, "in the Shardwright folder, run pip install '.[heic]'") from None
    stack.enter_context(library_settings.settings(options, DECODE_THREADS=1, THUMBNAILS=False))
    return cast(_Reader, as_plugin.HeifImageFile)


def reject_for(error: Exception, format: str) -> Reject:
    """What a decoder's error says about the file."""
    cause = " ".join(str(error).split()) or type(error).__name__
    raise_if_out_of_memory(cause)
    if "truncated" in cause.lower() or "not enough" in cause.lower():
        return Reject(Reason.TRUNCATED, f"the {format} data stops early")
    if isinstance(error, NotImplementedError) or _UNSUPPORTED.search(cause.lower()):
        return Reject(Reason.UNSUPPORTED, f"a kind of {format} that cannot be read ({cause}); convert it to PNG")
    if isinstance(error, SyntaxError):
        return Reject(Reason.DAMAGED, f"the {format} header is broken ({cause})")
    return Reject(Reason.DAMAGED, f"the {format} data cannot be decoded ({cause})")


def to_image(pixels: Pixels) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def to_array(image: Image.Image) -> Pixels:
    return np.asarray(image).reshape(image.height, image.width, -1)


def flatten(image: Image.Image, channels: int, background: tuple[int, int, int]) -> tuple[Pixels, bool]:
    """The pixels, and whether the background shows through any."""
    if image.mode.startswith("I"):
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))  # the high byte, as TensorFlow takes it
    elif image.mode in ("CMYK", "LAB"):
        image = _to_srgb(image)
    elif image.mode == "La":
        image = image.convert("LA")
    is_transparent = False
    if image.has_transparency_data:
        image = image if image.mode == "RGBA" else image.convert("RGBA")
        is_transparent = image.getchannel("A").getextrema() != (255, 255)
    if is_transparent:
        image = Image.alpha_composite(Image.new("RGBA", image.size, background), image)
    mode = "L" if channels == 1 else "RGB"
    return to_array(image if image.mode == mode else image.convert(mode)), is_transparent


def _to_srgb(image: Image.Image) -> Image.Image:
    """Ink amounts have no colour without their profile, unlike RGB values."""
    from PIL import ImageCms

    if profile := image.info.get("icc_profile"):
        with contextlib.suppress(ImageCms.PyCMSError):
            srgb = ImageCms.createProfile("sRGB")
            return ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB") or image
    return image.convert("RGB")

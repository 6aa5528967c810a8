"""BMP, GIF, WebP, AVIF, HEIC, PPM and JPEG 2000: Pillow's readers, and what each of them needs besides."""

import re
from collections.abc import Callable

import numpy as np
from PIL import Image
from PIL.ImageFile import ImageFile

from shardwright.core.rejects import Reason, Reject
from shardwright.images import pillow, uint8
from shardwright.images.orientation import heif_orientation, stated_orientation, upright
from shardwright.images.resize import plan_size
from shardwright.images.uint8 import Scale, Uint8Image, linear_scale, whole_scale
from shardwright.options.images import ImageOptions

_CODESTREAM = b"\xff\x4f\xff\x51"
_FIRST_COMPONENT = 42  # bytes into a JPEG 2000 codestream


def decode(data: bytes, format: str, options: ImageOptions) -> tuple[Uint8Image, int]:
    """The first frame, upright, and the orientation that it had."""
    if format == "JPEG2000":
        _check_bands(data)
    with pillow.opened(data, format, options.max_pixels) as image:
        orientation = stated_orientation(image)
        plan_size(image.width, image.height, orientation, options)
        found = _READERS.get(format, _plain)(image, data, options)
    if orientation != 1:
        found = found._replace(pixels=upright(found.pixels, orientation))
    return found, heif_orientation(data) if format == "HEIF" and orientation == 1 else orientation


def _plain(image: ImageFile, data: bytes, options: ImageOptions) -> Uint8Image:
    image.load()
    return uint8.of_image(image, options)


def _gif(image: ImageFile, data: bytes, options: ImageOptions) -> Uint8Image:
    """Browsers leave the screen transparent around the frame, where Pillow paints the palette's first colour."""
    frame = image.tile[0].extents
    if image.mode == "L":
        image.palette = None  # the frame has a grey palette of its own, and Pillow would use the file's
    image.load()
    if frame is None or frame == (0, 0, *image.size):
        return uint8.of_image(image, options)
    screen = Image.new("RGBA", image.size)
    screen.paste(image.crop(frame).convert("RGBA"), frame)
    return uint8.of_image(screen, options)


def _ppm(image: ImageFile, data: bytes, options: ImageOptions) -> Uint8Image:
    """Pillow rescales values of more than 8 bits, so they are taken from the file."""
    _, _, start, arguments = image.tile[0]
    white = arguments[-1] if isinstance(arguments, tuple) else 65535 if image.mode == "I" else 255
    if not isinstance(white, int) or white <= 255:
        return _plain(image, data, options)
    mode = "RGB" if image.mode == "RGB" else "L"
    count = image.width * image.height * len(mode)
    if data.startswith((b"P2", b"P3")):
        values = np.array(re.sub(rb"#[^\r\n]*", b"", data[start:]).split(None, count)[:count], np.uint16)
    else:
        values = np.frombuffer(data, ">u2", min(count, (len(data) - start) // 2), start)
    if len(values) < count:
        raise Reject(Reason.TRUNCATED, "the PPM data stops early")
    scale = linear_scale(0, white)
    if mode == "L":  # the high byte of the 16-bit value that it stands for, as in a PNG
        scale = Scale(0, white, lambda v: (np.rint(np.minimum(v / white, 1) * 65535) // 256).astype(np.uint8))
    return uint8.of_values(values.reshape(image.height, image.width, -1), mode, scale, options)


def _check_bands(data: bytes) -> None:
    """Pillow calls the header of a JPEG 2000 with many bands malformed."""
    end = data.find(_CODESTREAM) + _FIRST_COMPONENT
    if end >= _FIRST_COMPONENT and (bands := int.from_bytes(data[end - 2 : end])) > 4:
        raise Reject(Reason.UNSUPPORTED, f"a JPEG 2000 of {bands} bands; convert it to a grey or RGB PNG")


def _jpeg2000(image: ImageFile, data: bytes, options: ImageOptions) -> Uint8Image:
    """Pillow rescales deep values, and wraps the brightest colours round to black."""
    start = data.index(_CODESTREAM) + _FIRST_COMPONENT
    components = data[start : start + 3 * len(image.getbands())]
    is_signed, bits = components[0] > 127, (components[0] & 127) + 1
    if bits <= 8 and not is_signed:
        return _plain(image, data, options)
    if components != bytes([components[0], 1, 1]) * len(image.getbands()):
        if options.value_range:
            raise Reject(
                Reason.UNSUPPORTED, "--value-range cannot be applied to a JPEG 2000 whose bands differ in size"
            )
        return _plain(image, data, options)
    import imagecodecs

    values = np.atleast_3d(imagecodecs.jpeg2k_decode(data, numthreads=1))
    mode, scale = "L" if values.shape[2] == 1 else image.mode, whole_scale(bits, is_signed)
    if mode != "L" and bits > 8:  # to the nearest level, as Pillow has it
        black, step = scale.black, 2 ** (bits - 8)
        scale = scale._replace(to_levels=lambda v: np.minimum((v / step - black / step + 0.5), 255).astype(np.uint8))
    return uint8.of_values(values, mode, scale, options, profile=image.info.get("icc_profile") or b"")


_READERS: dict[str, Callable[[ImageFile, bytes, ImageOptions], Uint8Image]] = {
    "GIF": _gif,
    "PPM": _ppm,
    "JPEG2000": _jpeg2000,
}

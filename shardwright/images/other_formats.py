"""BMP, GIF, WebP, AVIF, HEIC, PPM and JPEG 2000: Pillow's readers, and what each of them needs besides."""

import functools
import io
import re
import struct
from collections.abc import Callable

import numpy as np
from PIL import Image
from PIL.ImageFile import ImageFile

from shardwright.core.rejects import Reason, Reject
from shardwright.images import library_settings, pillow
from shardwright.images.limits import check_page_count
from shardwright.images.orientation import heif_orientation, stated_orientation, upright
from shardwright.images.raster import Converted, Raster, bands_of, convert_image, convert_raster
from shardwright.images.resize import plan_size
from shardwright.images.uint8 import Array, Scale, linear_scale, whole_scale
from shardwright.options.images import ImageOptions

_CODESTREAM = b"\xff\x4f\xff\x51"
_FIRST_COMPONENT = 42  # bytes into a JPEG 2000 codestream


def decode(data: bytes, format: str, options: ImageOptions) -> tuple[Converted, int, bool]:
    """The first frame, upright; the orientation that it had; and whether there are more frames."""
    if format == "JPEG2000" and (raster := _jpeg2000(data, options)):
        return convert_raster(raster, options), 1, False
    with pillow.opened(data, format, options.max_pixels) as image:
        orientation = stated_orientation(image)
        plan_size(image.width, image.height, orientation, options)
        found = _READERS.get(format, _plain)(image, data, options)
        is_animated = _is_animated(image)
    if orientation != 1:
        found = found._replace(pixels=upright(found.pixels, orientation))
    return found, heif_orientation(data) if format == "HEIF" and orientation == 1 else orientation, is_animated


def _is_animated(image: ImageFile) -> bool:
    try:
        return bool(getattr(image, "is_animated", False))
    except Exception:  # a later frame is damaged, which does the first no harm
        return True


def frames(data: bytes, format: str, options: ImageOptions) -> list[Raster] | None:
    """Those of an animation, as a viewer shows them. None for a still picture."""
    with pillow.decoding(format, options.max_pixels) as reader:
        image = reader(io.BytesIO(data))
        if not _is_animated(image):
            return None
        count, orientation = image.n_frames, stated_orientation(image)  # type: ignore[attr-defined]
        mode = "RGBA" if image.has_transparency_data else "L" if image.mode in ("L", "1") else "RGB"

    def read(number: int) -> Array:
        with pillow.decoding(format, options.max_pixels):
            image.seek(number)
            if image.mode.startswith("I"):
                raise Reject(Reason.UNSUPPORTED, "an animation of 16 bits; save its frames as a TIFF")
            return bands_of(image.convert(mode))

    check_page_count(count)
    return [
        Raster(*image.size, len(mode), functools.partial(read, number), mode, whole_scale(8), orientation)
        for number in range(count)
    ]


def _plain(image: ImageFile, data: bytes, options: ImageOptions) -> Converted:
    image.load()
    return convert_image(image, options)


def _gif(image: ImageFile, data: bytes, options: ImageOptions) -> Converted:
    """Browsers leave the screen transparent around the frame, where Pillow paints the palette's first colour."""
    frame = image.tile[0].extents
    if image.mode == "L":
        image.palette = None  # the frame has a grey palette of its own, and Pillow would use the file's
    image.load()
    if frame is None or frame == (0, 0, *image.size):
        return convert_image(image, options)
    screen = Image.new("RGBA", image.size)
    screen.paste(image.crop(frame).convert("RGBA"), frame)
    return convert_image(screen, options)


def _ppm(image: ImageFile, data: bytes, options: ImageOptions) -> Converted:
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
    return convert_raster(Raster.of(values.reshape(image.height, image.width, -1), mode, scale), options)


def _jpeg2000(data: bytes, options: ImageOptions) -> Raster | None:
    """None for what Pillow reads. It rescales deep values, and calls a header with many bands malformed."""
    if (start := data.find(_CODESTREAM) + _FIRST_COMPONENT) < _FIRST_COMPONENT or len(data) <= start:
        return None
    bands = int.from_bytes(data[start - 2 : start])
    components, mode, profile = data[start : start + 3 * bands], "", b""
    is_signed, bits = data[start] > 127, (data[start] & 127) + 1
    if bits <= 8 and not is_signed and bands <= 4:
        return None
    if components != bytes([data[start], 1, 1]) * bands:
        if options.value_range or options.dtype or bands > 4:
            raise Reject(Reason.UNSUPPORTED, "a JPEG 2000 whose bands differ in size or depth; convert it to TIFF")
        return None
    right, bottom, left, top = struct.unpack_from(">4I", data, start - _FIRST_COMPONENT + 8)
    plan_size(right - left, bottom - top, 1, options, bands)
    if bands <= 4:
        with pillow.opened(data, "JPEG2000") as image:
            mode, profile = "L" if bands == 1 else image.mode, image.info.get("icc_profile") or b""
    import imagecodecs

    with pillow.decoding("JPEG2000"), library_settings.no_log("imagecodecs"):
        values = np.atleast_3d(imagecodecs.jpeg2k_decode(data, numthreads=1))
    scale = whole_scale(bits, is_signed)
    if mode != "L" and bits > 8:  # to the nearest level, as Pillow has it
        black, step = scale.black, 2 ** (bits - 8)
        scale = scale._replace(to_levels=lambda v: np.minimum((v / step - black / step + 0.5), 255).astype(np.uint8))
    return Raster.of(values, mode, scale, profile)


_READERS: dict[str, Callable[[ImageFile, bytes, ImageOptions], Converted]] = {
    "GIF": _gif,
    "PPM": _ppm,
}

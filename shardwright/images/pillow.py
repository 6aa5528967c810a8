"""Any format and colour mode to upright 8-bit grey or RGB pixels, through Pillow."""

import contextlib
import io
import warnings
from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageFile, UnidentifiedImageError

from shardwright.images.orientation import TAG, upright, valid_orientation
from shardwright.model.picture import Pixels, check_pixel_count
from shardwright.model.rejects import Reason, Reject

_BITS_PER_SAMPLE, _PHOTOMETRIC, _SAMPLE_FORMAT = 258, 262, 339


@contextlib.contextmanager
def opened(data: bytes, format: str) -> Iterator[Image.Image]:
    """The file is in memory, so whatever Pillow raises in the block is the image's fault."""
    if format == "HEIF":
        _register_heif()
    Image.MAX_IMAGE_PIXELS = None  # --max-pixels takes its place
    ImageFile.LOAD_TRUNCATED_IMAGES = False  # training scripts often switch it on
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            Image.open(io.BytesIO(data), formats=[format]) as image,
        ):
            yield image
    except (Reject, MemoryError):
        raise
    except UnidentifiedImageError:
        raise Reject(Reason.DAMAGED, f"the {format} header is broken or of an unsupported kind") from None
    except Exception as error:
        cause = " ".join(str(error).split()) or type(error).__name__
        if "truncated" in cause.lower() or "not enough" in cause.lower():
            raise Reject(Reason.TRUNCATED, f"the {format} data stops early") from None
        raise Reject(Reason.DAMAGED, f"the {format} data cannot be decoded ({cause})") from None


def _register_heif() -> None:
    if "HEIF" in Image.OPEN:
        return
    try:
        import pillow_heif
    except ImportError:
        raise Reject(Reason.NEEDS_HEIC, "in the Shardwright folder, run pip install '.[heic]'") from None
    pillow_heif.register_heif_opener(decode_threads=1, thumbnails=False)


def to_image(pixels: Pixels) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def to_array(image: Image.Image) -> Pixels:
    return np.asarray(image).reshape(image.height, image.width, -1)


def decode_other(
    data: bytes, format: str, channels: int, background: tuple[int, int, int], max_pixels: int
) -> tuple[Pixels, int]:
    """The first frame of anything but a JPEG or a PNG, upright, and the orientation that it had."""
    with opened(data, format) as image:
        check_pixel_count(image.width, image.height, max_pixels)
        stated = _orientation(image)
        image.load()  # which turns a TIFF, and drops its tag
        return upright(flatten(image, channels, background)[0], _orientation(image)), stated


def _orientation(image: Image.Image) -> int:
    try:
        return valid_orientation(image.getexif().get(TAG))
    except Exception:  # as in exif_orientation
        return 1


def flatten(image: Image.Image, channels: int, background: tuple[int, int, int]) -> tuple[Pixels, bool]:
    """The pixels, and whether the background shows through any."""
    if image.mode[0] in "IF":
        image = _to_eight_bits(image)
    elif image.mode in ("CMYK", "LAB"):
        image = _to_srgb(image)
    is_transparent = False
    if image.has_transparency_data:
        image = image.convert("RGBA")
        is_transparent = image.getchannel("A").getextrema() != (255, 255)
    if is_transparent:
        image = Image.alpha_composite(Image.new("RGBA", image.size, background), image)
    mode = "L" if channels == 1 else "RGB"
    return to_array(image if image.mode == mode else image.convert(mode)), is_transparent


def _to_eight_bits(image: Image.Image) -> Image.Image:
    values, tags = np.asarray(image), getattr(image, "tag_v2", {})
    bits = max(tags.get(_BITS_PER_SAMPLE, (16,)))
    if image.mode == "F" and values.min() >= 0 and values.max() <= 1:
        return Image.fromarray(np.rint(values * 255).astype(np.uint8))
    if image.mode == "F" or bits > 16 or max(tags.get(_SAMPLE_FORMAT, (1,))) != 1:
        span = f"{values.min():g} to {values.max():g}"
        raise Reject(Reason.UNSUPPORTED, f"its values ({span}) have no set black and white; scale them first")
    grey = (values >> (bits - 8)).astype(np.uint8)  # the high byte, as TensorFlow takes it
    if tags.get(_PHOTOMETRIC) == 0:
        grey = 255 - grey
    if (key := image.info.get("transparency")) is not None:
        return Image.fromarray(np.dstack([grey, np.where(values == key, 0, 255).astype(np.uint8)]))
    return Image.fromarray(grey)


def _to_srgb(image: Image.Image) -> Image.Image:
    """Ink amounts have no colour without their profile, unlike RGB values."""
    from PIL import ImageCms

    if profile := image.info.get("icc_profile"):
        with contextlib.suppress(ImageCms.PyCMSError):
            srgb = ImageCms.createProfile("sRGB")
            return ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB") or image
    return image.convert("RGB")

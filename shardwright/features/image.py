"""A record's image."""

import base64
import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from msgspec.structs import replace

from shardwright.containers.tensor import parse_tensor
from shardwright.core.fields import BYTES, INT, Field, RoleValues
from shardwright.core.geometry import Size
from shardwright.core.listing import File
from shardwright.core.rejects import Reject
from shardwright.core.sample import Sample
from shardwright.core.text import count, name_bytes, plain_text
from shardwright.core.values import Value
from shardwright.features.base import Feature, ImageForm, LoadSettings, TransformContext
from shardwright.images import pillow, png, tiff
from shardwright.images.encode import decode_stored, is_picture, stored_encoding
from shardwright.images.image import Image, Pixels
from shardwright.images.resampling import fitted
from shardwright.images.sniff import image_format
from shardwright.images.thumbnails import stretched, thumbnail_of_file, thumbnail_of_pixels
from shardwright.storage.base import Folder, content_version

IMAGE_KEYS = {
    "default": {role: role for role in ("image", "height", "width", "depth", "format", "filename")},
    "imagenet": {
        "image": "image/encoded",
        "height": "image/height",
        "width": "image/width",
        "depth": "image/channels",
        "colorspace": "image/colorspace",
        "format": "image/format",
        "filename": "image/filename",
    },
    "detection": {
        "image": "image/encoded",
        "format": "image/format",
        "filename": "image/filename",
        "source_id": "image/source_id",
        "height": "image/height",
        "width": "image/width",
        "depth": "image/channels",
    },
}
IMAGE_ROLES = frozenset(role for keys in IMAGE_KEYS.values() for role in keys)
SIDES = ("height", "width", "depth")


class StoredImage(NamedTuple):
    data: bytes
    format: str
    shape: tuple[int, int, int]  # in third-party records, a side that is not stated is 0
    dtype: str = "uint8"
    nodata: tuple[float, ...] = ()

    @property
    def is_array(self) -> bool:
        return self.format in ("raw", "zlib", "tensor")

    def pixels(self) -> np.ndarray:
        """Raises ValueError."""
        return np.atleast_3d(decode_stored(self.data, self.format, self.shape, self.dtype))

    def size(self) -> Size:
        """Of the picture itself, since a third-party record may state another. Raises ValueError."""
        if self.is_array:
            return self.pixels().shape[1::-1]
        try:
            with pillow.opened(self.data, self.format.upper()) as opened:
                return opened.size
        except Reject as reject:
            raise ValueError(str(reject)) from None

    def file_format(self) -> str:
        """Pixels become a PNG, and those that a PNG cannot hold a TIFF. Raises ValueError."""
        if not self.is_array:
            return self.format
        if self.format != "tensor":
            return "png" if stored_encoding("png", self.dtype, self.shape[2]) else "tiff"
        pixels = parse_tensor(self.data)
        return "png" if ((pixels >= 0) & (pixels <= 255) & (pixels % 1 == 0)).all() else "tiff"

    def as_file(self) -> bytes:
        """A stored file keeps its bytes."""
        if not self.is_array:
            return self.data
        if self.file_format() == "png":
            return png.encode(self.pixels().astype(self.dtype, copy=False))
        pixels = self.pixels()
        return tiff.encode(pixels[None], next((value for value in self.nodata if value in pixels), None))


class ImageFeature(Feature, frozen=True, kw_only=True):
    kind: ClassVar[str] = "image"
    encoding: str  # as --encoding, zlib or base64
    shape: tuple[int | None, ...]  # height, width and depth, with None where they vary
    is_third_party: bool = False  # so its keys for the format and the size cannot be relied on
    dtype: str = "uint8"  # of its values. A tensor holds such values as float32.
    nodata: tuple[float, ...] = ()  # the values that mark gaps in its files, and that resizing must not blend

    @property
    def is_deep(self) -> bool:
        """Whether it is something else than an 8-bit grey or RGB picture."""
        return not self.is_third_party and not is_picture(self.dtype, self.shape[2])

    @property
    def in_words(self) -> str:
        return f"{self.dtype} in {count(self.shape[2] or 0, 'band')}"

    @property
    def blends(self) -> bool:
        """Whether resampling may mix neighbouring pixels."""
        return True

    @property
    def form(self) -> ImageForm:
        return ImageForm(
            encoding=self.encoding,
            shape=self.shape,
            dtype=self.dtype,
            tensor_dtype=self.fields["image"].tensor or "float32",
            is_deep=self.is_deep,
            is_third_party=self.is_third_party,
            blends=self.blends,
            nodata=self.nodata,
        )

    def summary(self) -> dict[str, str]:
        """The lines of a build's summary, by title."""
        return {"Pixels": self.in_words} if self.is_deep else {}

    @classmethod
    def of(cls, keys: Mapping[str, str], encoding: str, depth: int, **settings: Any) -> Self:
        fields = {role: INT if role in SIDES else BYTES for role in keys}
        fields["image"] = Field("bytes", tensor="float32" if encoding == "tensor" else "")
        return cls(fields=fields, keys=dict(keys), encoding=encoding, shape=(None, None, depth), **settings)

    def encode(self, value: Any, context: TransformContext) -> RoleValues:
        return self._values(context.image, context)

    def _values(self, image: Image, context: TransformContext) -> RoleValues:
        return {
            "image": (image.encoded,),
            "height": (image.height,),
            "width": (image.width,),
            "depth": (image.depth,),
            "colorspace": (b"GRAY" if image.depth == 1 else b"RGB",),
            "format": ((image.format.upper() if context.options.schema == "imagenet" else image.format).encode(),),
            "filename": (name_bytes(context.sample.file.name),),
            "source_id": (b"%d" % context.sample.record_id,),
        }

    def stored(self, values: RoleValues) -> StoredImage:
        """Raises ValueError."""
        if len(values["image"]) != 1 or not isinstance(data := values["image"][0], bytes):
            raise ValueError(f"it does not have one image under {self.keys['image']!r}")
        format, height, width, depth = ((values.get(role) or [0])[0] for role in ("format", *SIDES))
        if self.is_third_party:
            format, depth = self.encoding, self.shape[-1] or 3
            if format == "base64":
                data, format = base64.urlsafe_b64decode(data + b"=="), "raw"
            elif format == "original":
                format = image_format(data)
        return StoredImage(data, plain_text(format).lower(), (height, width, depth), self.dtype, self.nodata)

    def with_size(self, height: int | None, width: int | None) -> Self:
        """Once the size of the records' first images is known. None where it varies."""
        return replace(self, shape=(height, width, self.shape[2]))

    def build_flags(self) -> list[str]:
        """With which `build` reads what `extract` wrote as it was meant."""
        if self.is_deep:
            return ["--dtype", self.dtype, "--bands", "all"]
        return ["--channels", "1"] if self.shape[-1] == 1 else []

    def check(self, values: RoleValues) -> None:
        """That TensorFlow decodes it is checked apart, since that is slow."""
        data, format, shape, dtype, _ = stored = self.stored(values)
        if min(shape) < 1 or any(side not in (None, found) for side, found in zip(self.shape, shape, strict=True)):
            raise ValueError(f"its stated shape {shape} is not the manifest's")
        if format == "raw" and len(data) != math.prod(shape) * np.dtype(dtype).itemsize:
            raise ValueError(f"{len(data):,} bytes of pixels do not fill the stated shape {shape}")
        if format == "zlib":
            stored.pixels()

    def decode(self, values: RoleValues) -> dict[str, Any]:
        return {"image": self.stored(values).pixels()}

    def resized(self, pixels: Pixels, size: Size, fit: str) -> dict[str, Any]:
        pixels = fitted(pixels, size, fit, self.nodata)
        return {"image": pixels, "height": np.int64(pixels.shape[0]), "width": np.int64(pixels.shape[1])}

    def common_settings(self, alike: Sequence[Feature]) -> dict[str, Any]:
        images = [each for each in alike if isinstance(each, ImageFeature)]
        sides = zip(*(each.shape for each in images), strict=True)
        return {
            "encoding": self.encoding if all(each.encoding == self.encoding for each in images) else "original",
            "shape": tuple(lengths[0] if len(set(lengths)) == 1 else None for lengths in sides),
        }

    def unused_roles(self) -> set[str]:
        used = {"image", "height", "width"} if self.encoding in ("raw", "base64", "zlib") else {"image"}
        return set(IMAGE_ROLES) - used

    def decode_tensors(self, parsed: Mapping[str, Any], settings: LoadSettings) -> dict[str, Any]:
        from shardwright.features.image_ops import load_image

        settings.image, settings.fitting, settings.is_resized = load_image(self.form, parsed, settings)
        return {"image": settings.image}

    def levels(self, values: RoleValues) -> Pixels:
        """Stored pixels as 8-bit grey or RGB. Raises ValueError."""
        pixels = self.stored(values).pixels()
        if self.is_deep:
            return stretched(pixels)
        if pixels.ndim != 3 or not pixels.size or pixels.shape[2] not in (1, 3, 4):
            raise ValueError(f"an array of shape {pixels.shape} is no picture")
        if pixels.dtype != np.uint8:
            levels = np.nan_to_num(pixels.astype(np.float32))
            is_scaled = self.is_third_party and pixels.dtype.kind == "f" and levels.max() <= 1
            pixels = np.clip(np.rint(levels * 255 if is_scaled else levels), 0, 255).astype(np.uint8)
        return np.ascontiguousarray(pixels[..., :3])

    def thumbnail(self, values: RoleValues) -> Pixels:
        """Raises ValueError or Reject."""
        image = self.stored(values)
        return (
            thumbnail_of_pixels(self.levels(values))
            if image.is_array or self.is_deep
            else thumbnail_of_file(image.data)
        )


class ImageFile(Value, frozen=True, gc=False):
    """A further image of a sample."""

    kind: ClassVar[str] = "image"
    folder: Folder | None  # None where the build's own source reads the file, as for a column of Parquet
    file: File

    def as_written(self) -> object:
        return self.file

    def identity(self) -> object:
        return self.file.name, self.file.size, content_version(self.file.stamp)


def partner_files_by_name(sample: Sample) -> dict[str, ImageFile]:
    return {name: value for name, value in sample.values.items() if isinstance(value, ImageFile)}


def partner_files(sample: Sample) -> list[ImageFile]:
    return [value for value in sample.values.values() if isinstance(value, ImageFile)]

"""A further image of a record, which has its own size and depth and shares the first one's geometry."""

from collections.abc import Mapping
from fractions import Fraction
from typing import Any, ClassVar, Self

import numpy as np
from msgspec.structs import replace

from shardwright.core.fields import RoleValues
from shardwright.core.geometry import Geometry, Size
from shardwright.core.rejects import Reason, Reject
from shardwright.core.sample import Sample
from shardwright.core.values import Value
from shardwright.features.base import ExportedLabels, LoadSettings, Spatial, TransformContext
from shardwright.features.image import SIDES, ImageFeature, ImageFile
from shardwright.images.image import Pixels
from shardwright.images.resampling import followed
from shardwright.images.resize import fit_array
from shardwright.options.build import BuildOptions

NEAREST, SMOOTH = "nearest", "smooth"
_EXTENSIONS = {"jpeg": "jpg", "tiff": "tif"}


class PairedImage(ImageFeature, Spatial, frozen=True, kw_only=True):
    kind: ClassVar[str] = "paired image"
    ratio: tuple[int, int] = (1, 1)  # of its sides to those of the first image
    resampling: str = ""  # nearest or smooth. Where it is empty, its type decides.

    @classmethod
    def planned(cls, name: str, kind: type[Value], options: BuildOptions, classes: dict[str, int]) -> Self | None:
        keys = {"image": name} | {role: f"{name}/{role}" for role in (*SIDES, "format")}
        return cls.of(keys, options.encoding, 3, source=name) if kind is ImageFile else None

    @property
    def scale(self) -> Fraction:
        return Fraction(*self.ratio)

    @property
    def blends(self) -> bool:
        """A depth or a flow between those of two surfaces belongs to neither."""
        if self.resampling:
            return self.resampling == SMOOTH
        return self.dtype == "uint8" or (self.shape[2] or 3) > 2

    @property
    def flag_name(self) -> str:
        """As --pair takes it, to resample it as here."""
        is_usual = self.blends == replace(self, resampling="").blends
        return self.keys["image"] if is_usual else f"{self.keys['image']}:{self.resampling}"

    def summary(self) -> dict[str, str]:
        words = [self.in_words]
        if self.scale != 1:
            words.append(f"at {self.scale} times the size")
        words.append("resampled smoothly" if self.blends else "resampled by the nearest pixel")
        return {f"Pair {self.source}": ", ".join(words)}

    def file_of(self, sample: Sample) -> ImageFile:
        """Raises Reject."""
        if not isinstance(value := sample.values.get(self.source), ImageFile):
            raise Reject(Reason.MISSING_FILE, f"it has no {self.source}")
        return value

    def with_size(self, height: int | None, width: int | None) -> Self:
        return replace(
            self, shape=(*(side and max(1, round(side * self.scale)) for side in (height, width)), self.shape[2])
        )

    def encode(self, value: ImageFile, context: TransformContext) -> RoleValues:
        return self._values(context.partners[self.source], context)

    def decode_tensors(self, parsed: Mapping[str, Any], settings: LoadSettings) -> dict[str, Any]:
        from shardwright.features.image_ops import load_partner

        width, height = settings.resize if settings.resize and settings.fit != "inside" else (None, None)
        resized_shape = self.with_size(height, width).shape
        return {"image": load_partner(self.form, float(self.scale), resized_shape, parsed, settings)}

    def moved(self, arrays: Mapping[str, Any], geometry: Geometry, fit: str) -> dict[str, Any]:
        pixels = followed(arrays["image"], geometry, self.blends, self.nodata)
        return {"image": pixels, "height": np.int64(pixels.shape[0]), "width": np.int64(pixels.shape[1])}

    def draw(self, values: RoleValues, thumbnail: Pixels) -> Pixels:
        """Beside the images before it."""
        own = self.thumbnail(values)
        own = fit_array(own, (max(1, round(own.shape[1] * len(thumbnail) / len(own))), len(thumbnail)), "stretch")
        return np.hstack([np.broadcast_to(each, (*each.shape[:2], 3)) for each in (thumbnail, own)])

    def export(self, values: RoleValues, size: Size, exported: ExportedLabels) -> None:
        format = (image := self.stored(values)).file_format()
        exported.files[self.keys["image"]] = _EXTENSIONS.get(format, format), image.as_file()


def is_scaled(size: Size, first_size: Size, scale: Fraction) -> bool:
    """Whether a paired image is `scale` times the size of the first. The smaller's size may be rounded down."""
    small, large, shrink = (first_size, size, scale) if scale > 1 else (size, first_size, 1 / scale)
    return small == (large[0] // shrink, large[1] // shrink)

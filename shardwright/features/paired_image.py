"""A further image of a record, which has its own size and depth and shares the first one's geometry."""

from collections.abc import Mapping
from fractions import Fraction
from typing import Any, ClassVar, Self

import numpy as np
from msgspec.structs import replace

from shardwright.core.fields import RoleValues
from shardwright.core.geometry import Geometry, Size
from shardwright.core.values import Value
from shardwright.features.base import ExportedLabels, LoadSettings, Spatial, TransformContext
from shardwright.features.image import SIDES, ImageFeature, ImageFile
from shardwright.images.image import Pixels
from shardwright.images.resize import fit_array, follow_fit
from shardwright.options.build import BuildOptions

_EXTENSIONS = {"jpeg": "jpg", "tiff": "tif"}


class PairedImage(ImageFeature, Spatial, frozen=True, kw_only=True):
    kind: ClassVar[str] = "paired image"
    ratio: tuple[int, int] = (1, 1)  # of its sides to those of the first image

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
        return self.dtype == "uint8" or (self.shape[2] or 3) > 2

    def with_size(self, height: int | None, width: int | None) -> Self:
        return replace(
            self, shape=(*(side and max(1, round(side * self.scale)) for side in (height, width)), self.shape[2])
        )

    def encode(self, value: ImageFile, context: TransformContext) -> RoleValues:
        return self._values(context.partners[self.source], context)

    def decode_tensors(self, parsed: Mapping[str, Any], settings: LoadSettings) -> dict[str, Any]:
        from shardwright.features.image_ops import load_partner

        return {"image": load_partner(self, parsed, settings)}

    def moved(self, arrays: Mapping[str, Any], geometry: Geometry, fit: str) -> dict[str, Any]:
        pixels = follow_fit(arrays["image"], geometry, self.blends)
        return {"image": pixels, "height": np.int64(pixels.shape[0]), "width": np.int64(pixels.shape[1])}

    def draw(self, values: RoleValues, thumbnail: Pixels) -> Pixels:
        """Beside the images before it."""
        own = self.thumbnail(values)
        own = fit_array(own, (max(1, round(own.shape[1] * len(thumbnail) / len(own))), len(thumbnail)), "stretch")
        return np.hstack([np.broadcast_to(each, (*each.shape[:2], 3)) for each in (thumbnail, own)])

    def export(self, values: RoleValues, size: Size, exported: ExportedLabels) -> None:
        format = (image := self.stored(values)).file_format()
        exported.files[self.keys["image"]] = _EXTENSIONS.get(format, format), image.as_file()

"""Which page and which tile of its file a record is."""

from typing import ClassVar, Self

from shardwright.core.fields import INT, RoleValues
from shardwright.core.outcome import PAGE, TILE
from shardwright.core.values import Value
from shardwright.features.base import Feature, TransformContext
from shardwright.images.tiles import tile_window
from shardwright.options.build import BuildOptions


class VariantFeature(Feature, frozen=True, kw_only=True):
    kind: ClassVar[str] = "variant"

    @classmethod
    def asked_for(cls, options: BuildOptions) -> list[Self]:
        keys = ["page"] * (options.pages == "each") + ["tile/x", "tile/y"] * bool(options.tile)
        return [cls.under_own_keys(dict.fromkeys(keys, INT))] if keys else []

    def encode(self, value: Value, context: TransformContext) -> RoleValues:
        left, top, _, _ = tile_window(context.source_size, context.sample.number_in(TILE), context.options)
        return {"page": (context.sample.number_in(PAGE),), "tile/x": (left,), "tile/y": (top,)}

    def describe(self, values: RoleValues) -> str:
        page, left, top = (values.get(role) for role in ("page", "tile/x", "tile/y"))
        return ((f"page {page[0]}" if page else "") + (f" at {left[0]},{top[0]}" if left and top else "")).strip()

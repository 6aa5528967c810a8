"""Which page and which tile of its file a record is."""

from collections.abc import Collection, Mapping
from typing import Any, ClassVar, Self

from shardwright.core.errors import UsageError
from shardwright.core.fields import INT, RoleValues
from shardwright.core.outcome import PAGE
from shardwright.core.text import flag
from shardwright.core.values import Value
from shardwright.features.base import Feature, TransformContext
from shardwright.features.columns import COLUMN_PREFIX, Scalar
from shardwright.options.build import BuildOptions

TILE_X, TILE_Y = "tile/x", "tile/y"


class VariantFeature(Feature, frozen=True, kw_only=True):
    kind: ClassVar[str] = "variant"

    @classmethod
    def asked_for(cls, options: BuildOptions) -> list[Self]:
        keys = [PAGE] if options.pages == "each" else []
        if options.tile:
            keys += [TILE_X, TILE_Y]
        return [cls.under_own_keys(dict.fromkeys(keys, INT))] if keys else []

    def encode(self, value: Value, context: TransformContext) -> RoleValues:
        """An image that was itself a tile or a page keeps its place in the original."""
        own = {PAGE: context.sample.number_in(PAGE), TILE_X: context.origin[0], TILE_Y: context.origin[1]}
        return {role: (_earlier(key, context) + own[role],) for role, key in self.keys.items()}

    def describe(self, values: RoleValues) -> str:
        words = []
        if page := values.get(PAGE):
            words.append(f"page {page[0]}")
        if (left := values.get(TILE_X)) and (top := values.get(TILE_Y)):
            words.append(f"at {left[0]},{top[0]}")
        return " ".join(words)


def check_tiling_again(keys: Collection[str], recorded: Mapping[str, Any], path: str, options: BuildOptions) -> None:
    """`keys` and `recorded` options are those of a dataset that is the input. Raises UsageError."""
    changes = [flag(name) for name in ("resize", "augment") if recorded.get(name)]
    if options.tile and TILE_X in keys and changes:
        raise UsageError(
            f"The records in {path} are tiles that went through {changes[0]}, so {TILE_X} could not say where a tile "
            "of them lies in its image. Give --tile the images that they were cut from."
        )


def _earlier(key: str, context: TransformContext) -> int:
    """The number that the input's own record has under this key."""
    match context.sample.values.get(COLUMN_PREFIX + key):
        case Scalar(value=int(number) | (int(number),)):
            return number
    return 0

"""A frame's time, a plane's Z and T, and the spacing of the pixels, as far as the files state them."""

import math
from collections.abc import Collection, Mapping
from typing import ClassVar, Self

from shardwright.core.fields import FLOAT, INT, RoleValues
from shardwright.core.values import Value
from shardwright.features.base import Feature, TransformContext
from shardwright.features.columns import COLUMN_PREFIX, Scalar
from shardwright.images.facts import PLANE_T, PLANE_Z, SPACING, TIME, Facts, spacing_facts

_FIELDS = {TIME: FLOAT, PLANE_Z: INT, PLANE_T: INT, **dict.fromkeys(SPACING, FLOAT)}


class PageFacts(Feature, frozen=True, kw_only=True):
    """Among files of several kinds, one that does not state a fact has NaN or -1 for it."""

    kind: ClassVar[str] = "page_facts"

    @classmethod
    def of(cls, keys: Collection[str]) -> Self:
        return cls.under_own_keys({key: field for key, field in _FIELDS.items() if key in keys})

    @classmethod
    def among(cls, features: Mapping[str, Feature]) -> Self | None:
        return found if isinstance(found := features.get(cls.kind), cls) else None

    def encode(self, value: Value, context: TransformContext) -> RoleValues:
        facts = context.image.facts
        return {role: (facts.get(role, math.nan if field == FLOAT else -1),) for role, field in self.fields.items()}

    def stored(self, values: RoleValues) -> Facts:
        return {role: own[0] for role, own in values.items() if len(own)}


def carried_spacing(values: Mapping[str, Value]) -> Facts:
    """That of an image which was a record, and so has it among its columns."""
    match [values.get(COLUMN_PREFIX + key) for key in SPACING]:
        case [Scalar(value=(float(across),)), Scalar(value=(float(down),))]:
            return spacing_facts(across, down)
    return {}

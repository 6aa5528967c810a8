"""Sentences that describe each image."""

from collections.abc import Mapping
from typing import ClassVar

from shardwright.model.options.build import BuildOptions
from shardwright.model.schema import Feature
from shardwright.model.target import LabelRules, RoleValues, Target
from shardwright.model.text import as_text, name_bytes

CAPTION = "image/caption"


class Captions(Target, frozen=True, gc=False):
    kind: ClassVar[str] = "captions"
    offers: ClassVar[tuple[str, ...]] = (kind,)
    texts: tuple[str, ...]

    @classmethod
    def parse(cls, label: str | tuple[str, ...], rules: LabelRules) -> Target:
        return cls((label,) if isinstance(label, str) else label)

    def as_written(self) -> object:
        return self.texts

    def is_blank(self) -> bool:
        return not any(self.texts)

    def joined(self, other: Target) -> Target | None:
        if isinstance(other, Captions):
            return Captions(self.texts + other.texts)
        return other.joined(self) if other.moves else None

    def __str__(self) -> str:
        return " | ".join(self.texts)

    @classmethod
    def features(cls, options: BuildOptions) -> dict[str, Feature]:
        return {CAPTION: Feature("bytes", None, is_list=True)}

    def values(self, class_ids: Mapping[str, int]) -> RoleValues:
        return {CAPTION: list(map(name_bytes, self.texts))}

    @classmethod
    def caption(cls, values: RoleValues) -> str:
        return " | ".join(map(as_text, values[CAPTION]))

"""Sentences that describe each image."""

from collections.abc import Mapping
from typing import Any, ClassVar

from shardwright.model.options.build import BuildOptions
from shardwright.model.read_back import Exported, Loading
from shardwright.model.schema import Feature
from shardwright.model.target import LabelRules, RoleValues, Target
from shardwright.model.text import as_text, name_bytes
from shardwright.targets.keys import CAPTION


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

    def label_count(self) -> int:
        return len(self.texts)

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

    @classmethod
    def own_keys(cls, schema: Mapping[str, Feature]) -> list[str]:
        has_label = any(feature.role == "label" for feature in schema.values())
        return [CAPTION] if CAPTION in schema and schema[CAPTION].type == "bytes" and not has_label else []

    @classmethod
    def paired(cls, tensors: Mapping[str, Any], loading: Loading) -> Any:
        return tensors[CAPTION]

    @classmethod
    def exported(cls, values: RoleValues, size: tuple[int, int]) -> Exported:
        return Exported(captions=list(map(as_text, values[CAPTION])))

    @classmethod
    def build_flags(cls, features: Mapping[str, Feature]) -> list[str]:
        return ["--targets", "captions"]

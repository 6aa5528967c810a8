"""Sentences that describe each image."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

from shardwright.core.fields import Fields, RoleValues, list_of
from shardwright.core.geometry import Size
from shardwright.core.text import as_text, name_bytes
from shardwright.core.values import Annotation, LabelRules, Value
from shardwright.features.base import ExportedLabels, LoadSettings, Target, TransformContext
from shardwright.features.keys import CAPTION
from shardwright.options.build import BuildOptions

LINES = "lines of a file"


class Captions(Value, frozen=True, gc=False):
    kind: ClassVar[str] = "captions"
    offers: ClassVar[tuple[str, ...]] = (kind,)
    captions: tuple[str, ...]

    @classmethod
    def parse(cls, label: str | tuple[str, ...], rules: LabelRules) -> Value:
        return cls((label,) if isinstance(label, str) else label)

    def as_written(self) -> object:
        return self.captions

    def is_blank(self) -> bool:
        return not any(self.captions)

    def merged(self, other: Value) -> Value | None:
        if isinstance(other, Captions):
            return Captions(self.captions + other.captions)
        return other.merged(self) if isinstance(other, Annotation) else None

    def caption_count(self) -> int:
        return len(self.captions)

    def label_count(self) -> int:
        return len(self.captions)

    def __str__(self) -> str:
        return " | ".join(self.captions)


class CaptionLines(Captions, frozen=True, gc=False):
    """The lines of one image's caption file."""

    def traits(self) -> tuple[str, ...]:
        return (LINES,)


class CaptionFeature(Target, frozen=True, kw_only=True):
    """It takes the `captions` of any value that offers them."""

    kind: ClassVar[str] = Captions.kind
    order: ClassVar[int] = 1
    are_lines: bool = False  # of one file for each image, which a WebDataset sample gets whole

    @classmethod
    def planned(cls, name: str, kind: type[Value], options: BuildOptions, classes: dict[str, int]) -> Self | None:
        is_wanted = kind is Captions or (cls.kind in kind.offers and cls.kind in options.targets)
        return cls.under_own_keys({CAPTION: list_of("bytes")}, source=name) if is_wanted else None

    @classmethod
    def found_in(cls, fields: Fields) -> Self | None:
        is_there = CAPTION in fields and fields[CAPTION].type == "bytes"
        return cls.under_own_keys({CAPTION: fields[CAPTION]}) if is_there else None

    def encode(self, value: Captions, context: TransformContext) -> RoleValues:
        return {CAPTION: list(map(name_bytes, value.captions))}

    def describe(self, values: RoleValues) -> str:
        return " | ".join(map(as_text, values[CAPTION]))

    def training_target(self, tensors: Mapping[str, Any], settings: LoadSettings) -> Any:
        return tensors[CAPTION]

    def export(self, values: RoleValues, size: Size, exported: ExportedLabels) -> None:
        exported.captions = list(map(as_text, values[CAPTION]))

    def build_flags(self, targets: Sequence[Target]) -> list[str]:
        return ["--targets", self.kind]

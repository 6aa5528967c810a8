"""Text as it was typed, and nested values as JSON text: a question, a transcription, a conversation."""

import json
from typing import Any, ClassVar, Self

from msgspec.structs import replace

from shardwright.core.fields import BYTES, Field, RoleValues
from shardwright.core.text import as_text, name_bytes
from shardwright.core.values import LabelRules, NamedTarget, Value
from shardwright.features.base import TransformContext
from shardwright.features.labels import LabelFeature
from shardwright.options.build import BuildOptions

_SHOWN = 200  # characters, in a caption or a summary


class Text(Value, frozen=True, gc=False):
    kind: ClassVar[str] = "text"
    is_one_label: ClassVar[bool] = True
    text: str

    @classmethod
    def parse(cls, label: str | tuple[str, ...], rules: LabelRules) -> Value:
        return Text("".join(label))

    def as_written(self) -> object:
        return self.text

    def is_blank(self) -> bool:
        return not self.text

    def label_count(self) -> int:
        return 1

    def __str__(self) -> str:
        return _shortened(self.text)


class JsonText(Text, frozen=True, gc=False):
    """Always as `json.dumps` writes it, so that a container can parse it and give the same bytes back."""

    kind: ClassVar[str] = "json"

    @classmethod
    def parse(cls, label: str | tuple[str, ...], rules: LabelRules) -> Value:
        return JsonText(json.dumps(label, ensure_ascii=False))


def _shortened(text: str) -> str:
    return text if len(text) <= _SHOWN else text[: _SHOWN - 3] + "..."


class TextFeature(LabelFeature, frozen=True, kw_only=True):
    kind: ClassVar[str] = Text.kind
    label_field: ClassVar[Field] = BYTES
    blank: ClassVar[bytes] = b""  # stands for an empty cell

    @classmethod
    def of_target(cls, source: str, target: NamedTarget, options: BuildOptions) -> Self:
        """An empty text needs no sample weight."""
        return super().of_target(source, replace(target, has_empty_cells=False), options)

    def encode(self, value: Any, context: TransformContext) -> RoleValues:
        return {"label": (self.blank if value.is_blank() else name_bytes(value.text),)}

    def describe(self, values: RoleValues) -> str:
        return _shortened(" ".join(as_text(values["label"][0]).split()))


class JsonFeature(TextFeature, frozen=True, kw_only=True):
    kind: ClassVar[str] = JsonText.kind
    blank: ClassVar[bytes] = b"null"

    def check(self, values: RoleValues) -> None:
        try:
            json.loads(values["label"][0])
        except (ValueError, RecursionError):
            raise ValueError(f"the target {self.keys['label']!r} is no JSON") from None

    def written(self, values: RoleValues) -> list[Any]:
        return [json.loads(values["label"][0])]

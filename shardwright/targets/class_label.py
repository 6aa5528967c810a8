"""One class for each image."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from shardwright.model.options.build import BuildOptions
from shardwright.model.read_back import Loading
from shardwright.model.schema import Feature
from shardwright.model.target import LabelRules, PictureLabel, RoleValues, Target
from shardwright.model.text import as_text, name_bytes
from shardwright.targets.raw_label import only_label


class ClassLabel(Target, frozen=True, gc=False):
    kind: ClassVar[str] = "class"
    has_one_hot: ClassVar[bool] = True
    name: str

    @classmethod
    def parse(cls, label: str | tuple[str, ...], rules: LabelRules) -> Target:
        return cls(rules.require(only_label(label)))

    def as_written(self) -> object:
        return self.name

    def classes(self) -> tuple[str, ...]:
        return (self.name,)

    def __str__(self) -> str:
        return self.name

    @classmethod
    def features(cls, options: BuildOptions) -> dict[str, Feature]:
        return {"label": Feature("int64"), "label_text": Feature("bytes"), "synset": Feature("bytes")}

    def values(self, class_ids: Mapping[str, int]) -> RoleValues:
        return label_values((class_ids[self.name],), (self.name,))

    def picture_label(self, class_ids: Mapping[str, int]) -> PictureLabel:
        return class_ids[self.name], self.name

    @classmethod
    def is_picture_label(cls, label: object) -> bool:
        return isinstance(label, numbers.Integral)

    @classmethod
    def check(cls, values: RoleValues, class_names: Mapping[int, str]) -> None:
        check_classes(values["label"], values.get("label_text"), class_names)

    @classmethod
    def tensors(cls, parsed: Mapping[str, Any], loading: Loading) -> dict[str, Any]:
        from shardwright.targets.reading.tensors import one_hot

        return {"label": one_hot(parsed["label"], loading)} if loading.one_hot else {}


def label_values(labels: Sequence[int | float], texts: Sequence[str]) -> RoleValues:
    encoded = list(map(name_bytes, texts))
    return {"label": labels, "label_text": encoded, "synset": encoded}


def check_classes(ids: Sequence[int], texts: Sequence[bytes] | None, class_names: Mapping[int, str]) -> None:
    if outside := [id for id in ids if id not in class_names]:
        raise ValueError(f"the label {outside[0]} is none of the {len(class_names):,} classes")
    if texts is not None and [class_names[id] for id in ids] != list(map(as_text, texts)):
        raise ValueError("the label and its text name different classes")

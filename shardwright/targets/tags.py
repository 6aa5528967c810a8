"""Any number of classes for each image."""

import numbers
from collections.abc import Mapping
from typing import Any, ClassVar

from shardwright.model.names import split_tags
from shardwright.model.options.build import BuildOptions
from shardwright.model.read_back import Loading
from shardwright.model.schema import Feature
from shardwright.model.target import LabelRules, RoleValues, Target
from shardwright.targets.class_label import check_classes, label_values


class Tags(Target, frozen=True, gc=False):
    kind: ClassVar[str] = "multi"
    has_one_hot: ClassVar[bool] = True  # as it always is
    names: tuple[str, ...]

    @classmethod
    def parse(cls, label: str | tuple[str, ...], rules: LabelRules) -> Target:
        if isinstance(label, str):
            label = (label,) if rules.classes and label in rules.classes else split_tags(label, rules.separator)
        return cls(tuple(map(rules.require, sorted(set(label)))))

    def as_written(self) -> object:
        return self.names

    def classes(self) -> tuple[str, ...]:
        return self.names

    def __str__(self) -> str:
        return f"[{', '.join(self.names)}]"

    @classmethod
    def features(cls, options: BuildOptions) -> dict[str, Feature]:
        texts = Feature("bytes", None, is_list=True)
        return {"label": Feature("int64", None, is_list=True), "label_text": texts, "synset": texts}

    def values(self, class_ids: Mapping[str, int]) -> RoleValues:
        return label_values(*self.picture_label(class_ids))

    def picture_label(self, class_ids: Mapping[str, int]) -> tuple[tuple[int, ...], tuple[str, ...]]:
        names = tuple(sorted(self.names, key=class_ids.__getitem__))
        return tuple(class_ids[name] for name in names), names

    @classmethod
    def is_picture_label(cls, label: object) -> bool:
        return isinstance(label, tuple | list) and all(isinstance(id, numbers.Integral) for id in label)

    @classmethod
    def check(cls, values: RoleValues, class_names: Mapping[int, str]) -> None:
        check_classes(values["label"], values.get("label_text"), class_names)

    @classmethod
    def tensors(cls, parsed: Mapping[str, Any], loading: Loading) -> dict[str, Any]:
        import tensorflow as tf

        ids = parsed["label"]
        return {"label": tf.scatter_nd(ids[:, None], tf.ones_like(ids, tf.float32), [loading.class_count])}

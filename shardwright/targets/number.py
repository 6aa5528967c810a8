"""One number for each image, for regression."""

import math
import numbers
from collections.abc import Mapping
from typing import ClassVar

from shardwright.model.names import number
from shardwright.model.options.build import BuildOptions
from shardwright.model.rejects import Reason, Reject
from shardwright.model.schema import Feature
from shardwright.model.target import LabelRules, PictureLabel, RoleValues, Target
from shardwright.targets.class_label import label_values
from shardwright.targets.raw_label import only_label


class Number(Target, frozen=True, gc=False):
    kind: ClassVar[str] = "float"
    value: float

    @classmethod
    def parse(cls, label: str | tuple[str, ...], rules: LabelRules) -> Target:
        if (value := number(text := only_label(label))) is None:
            raise Reject(Reason.NO_NUMBER, repr(text))
        return cls(value)

    def as_written(self) -> object:
        return self.value

    def label_count(self) -> int:
        return 1

    def __str__(self) -> str:
        return repr(self.value)

    @classmethod
    def features(cls, options: BuildOptions) -> dict[str, Feature]:
        return {"label": Feature("float"), "label_text": Feature("bytes"), "synset": Feature("bytes")}

    def values(self, class_ids: Mapping[str, int]) -> RoleValues:
        return label_values((self.value,), (str(self),))

    def picture_label(self, class_ids: Mapping[str, int]) -> PictureLabel:
        return self.value, str(self)

    @classmethod
    def is_picture_label(cls, label: object) -> bool:
        return isinstance(label, numbers.Number) and not isinstance(label, numbers.Integral | complex)

    @classmethod
    def check(cls, values: RoleValues, class_names: Mapping[int, str]) -> None:
        if not math.isfinite(values["label"][0]):
            raise ValueError(f"the label is {values['label'][0]}")

"""A class, tags, a number or a vector for each image."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, Self

from shardwright.core.fields import BYTES, FLOAT, INT, Field, RoleValues, list_of
from shardwright.core.geometry import Size
from shardwright.core.names import label_kind, number, split_tags
from shardwright.core.rejects import Reason, Reject
from shardwright.core.text import as_text, name_bytes, some_of
from shardwright.core.values import BY_CLASS_MAP, TARGET_PREFIX, LabelRules, NamedTarget, Value
from shardwright.features.base import ExportedLabels, Feature, LoadSettings, Target, TransformContext
from shardwright.options.build import BuildOptions

LIST, NUMBERS, LENGTH = "list", "numbers", "length "
_PRINTED_LIST = re.compile(r"""\[\s*['"].*['"]\s*\]""", re.DOTALL)  # as JSON or pandas puts one into a cell
LABEL_KEYS = {
    "default": {"label": "label", "label_text": "label_text"},
    "imagenet": {"label": "image/class/label", "label_text": "image/class/text", "synset": "image/class/synset"},
}


class RawLabel(Value, frozen=True, gc=False):
    """A label as it was written, until all labels together show whether it is a class, a number or tags."""

    is_one_label: ClassVar[bool] = True
    label: str | tuple[str, ...]

    def likely_kind(self) -> str:
        is_one = isinstance(self.label, str) and not _PRINTED_LIST.fullmatch(self.label)
        return label_kind(self.label) if is_one else LIST

    def as_written(self) -> object:
        return self.label

    def is_blank(self) -> bool:
        return self.label == ""

    def resolved(self, rules: LabelRules) -> Value:
        return rules.kind.parse(self.label, rules)


class RawNumbers(RawLabel, frozen=True, gc=False):
    """A list of numbers, in the order in which it was written."""

    def likely_kind(self) -> str:
        return NUMBERS

    def traits(self) -> Iterator[str]:
        yield f"{LENGTH}{len(self.label)}"

    def resolved(self, rules: LabelRules) -> Value:
        if rules.kind is not Vector:
            return rules.kind.parse(self.label, rules)
        if len(self.label) != rules.length:
            raise Reject(Reason.NO_NUMBER, f"it has {len(self.label):,}, and the others have {rules.length:,}")
        return Vector(tuple(map(_number, self.label)))


class EmptyCell(Value, frozen=True, gc=False):
    """In place of a further target that an image lacks."""

    def is_blank(self) -> bool:
        return True

    def __str__(self) -> str:
        return "empty"


def _number(text: str) -> float:
    if (value := number(text)) is None:
        raise Reject(Reason.NO_NUMBER, repr(text))
    return value


def _only_label(label: str | tuple[str, ...]) -> str:
    if isinstance(label, str):
        return label
    if len(label) != 1:
        raise Reject(Reason.NOT_ONE_LABEL, f"it has {len(label)}; use --label-type multi")
    return label[0]


def texts_in(value: Value | None) -> list[str]:
    """The class names and captions that it would put into a dataset."""
    written = value.as_written() if value else None
    texts = written if isinstance(written, tuple) else (written,)
    return [*(text for text in texts if isinstance(text, str)), *(value.classes() if value else ())]


class ClassLabel(Value, frozen=True, gc=False):
    kind: ClassVar[str] = "class"
    name: str

    @classmethod
    def parse(cls, label: str | tuple[str, ...], rules: LabelRules) -> Value:
        if not (name := rules.mapped(_only_label(label))):
            raise Reject(Reason.LEFT_OUT, BY_CLASS_MAP)
        return cls(rules.require(name))

    def as_written(self) -> object:
        return self.name

    def classes(self) -> tuple[str, ...]:
        return (self.name,)

    def __str__(self) -> str:
        return self.name


class Tags(Value, frozen=True, gc=False):
    kind: ClassVar[str] = "multi"
    names: tuple[str, ...]

    @classmethod
    def parse(cls, label: str | tuple[str, ...], rules: LabelRules) -> Value:
        if isinstance(label, str):
            label = (label,) if rules.classes and label in rules.classes else split_tags(label, rules.separator)
        return cls(tuple(map(rules.require, sorted(set(map(rules.mapped, label)) - {""}))))

    def as_written(self) -> object:
        return self.names

    def classes(self) -> tuple[str, ...]:
        return self.names

    def __str__(self) -> str:
        return f"[{', '.join(self.names)}]"


class Number(Value, frozen=True, gc=False):
    kind: ClassVar[str] = "float"
    value: float

    @classmethod
    def parse(cls, label: str | tuple[str, ...], rules: LabelRules) -> Value:
        return cls(_number(_only_label(label)))

    def as_written(self) -> object:
        return self.value

    def label_count(self) -> int:
        return 1

    def __str__(self) -> str:
        return repr(self.value)


class Vector(Value, frozen=True, gc=False):
    kind: ClassVar[str] = "vector"
    values: tuple[float, ...]

    @classmethod
    def parse(cls, label: str | tuple[str, ...], rules: LabelRules) -> Value:
        """Only `RawNumbers` keep their order."""
        raise Reject(Reason.NO_NUMBER, f"{label!r:.60} is no list of {rules.length:,}")

    def as_written(self) -> object:
        return self.values

    def label_count(self) -> int:
        return 1

    def __str__(self) -> str:
        return f"[{some_of(map(repr, self.values), len(self.values))}]"


def numbers_in(value: Value) -> Sequence[float]:
    return (value.value,) if isinstance(value, Number) else value.values if isinstance(value, Vector) else ()


class LabelFeature(Target, frozen=True, kw_only=True):
    """A label with its text. As it stands, it is that of third-party records, which is taken as it is stored."""

    kind: ClassVar[str] = "label"
    label_field: ClassVar[Field]
    has_empty_cells: bool = False  # which are stored as -1 for a class, and as NaN for numbers

    @classmethod
    def planned(cls, name: str, kind: type[Value], options: BuildOptions, classes: dict[str, int]) -> Self | None:
        if kind.kind != cls.kind:
            return None
        keys, text = LABEL_KEYS[options.schema], list_of("bytes") if cls.label_field.is_list else BYTES
        fields = {role: cls.label_field if role == "label" else text for role in keys}
        return cls(fields=fields, keys=keys, source=name, classes=classes)

    @classmethod
    def of_target(cls, source: str, target: NamedTarget, options: BuildOptions) -> Self:
        """A target without a name has the usual keys. A number needs no text beside it."""
        name, has_text = target.name, cls.label_field.type == "int64"
        keys = {"label": name, "label_text": f"{name}_text"} if name else LABEL_KEYS[options.schema]
        label = Field("float", target.length, is_list=True) if target.length else cls.label_field
        text = list_of("bytes") if label.is_list else BYTES
        fields = {role: label if role == "label" else text for role in keys if role == "label" or has_text}
        return cls(
            fields=fields,
            keys={role: keys[role] for role in fields},
            source=source,
            classes=dict(target.classes),
            has_empty_cells=target.has_empty_cells,
        )

    def labels(self, value: Any) -> tuple[Sequence[int | float], Sequence[str]]:
        """The numbers to store, and their texts."""
        names = sorted(value.classes(), key=self.classes.__getitem__)
        return [self.classes[name] for name in names], names

    def encode(self, value: Value, context: TransformContext) -> RoleValues:
        if not value.is_blank():
            return label_values(*self.labels(value))
        field = self.fields["label"]
        return label_values([-1] if field.type == "int64" else [math.nan] * (field.length or 1), [""])

    def is_empty(self, values: RoleValues) -> bool:
        return self.has_empty_cells and all(
            each == -1 if isinstance(each, int) else math.isnan(each) for each in values["label"]
        )

    @property
    def is_numeric_label(self) -> bool:
        return self.fields["label"].type != "bytes"

    def filled_tensors(self, parsed: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
        return {"label": self.filled(parsed["label"])} if self.has_empty_cells else {}

    def filled(self, label: Any) -> tuple[Any, Any]:
        """For `load`: the tensor with 0 in place of an empty cell, and a sample weight that is 0 there."""
        import tensorflow as tf

        is_empty = tf.reduce_any(tf.math.is_nan(label) if label.dtype.is_floating else label < 0)
        return tf.where(is_empty, tf.zeros_like(label), label), tf.where(is_empty, 0.0, 1.0)

    def describe(self, values: RoleValues) -> str:
        if self.is_empty(values):
            return "empty"
        shown = values.get("label_text") or values["label"]
        return ", ".join(as_text(each) if isinstance(each, bytes) else _short(each) for each in shown)

    def stored_classes(self, values: RoleValues) -> tuple[Sequence[int], Sequence[bytes]]:
        if self.is_empty(values):
            return (), ()
        return [id for id in values["label"] if isinstance(id, int)], values.get("label_text", ())

    def has_one_hot(self) -> bool:
        return self.fields["label"].type == "int64" and not self.fields["label"].is_list

    def decode_tensors(self, parsed: Mapping[str, Any], settings: LoadSettings) -> dict[str, Any]:
        from shardwright.features.tensor_ops import one_hot

        return {"label": one_hot(parsed["label"], settings)} if settings.one_hot_width else {}

    def training_target(self, tensors: Mapping[str, Any], settings: LoadSettings) -> Any:
        return tensors["label"]

    def export(self, values: RoleValues, size: Size, exported: ExportedLabels) -> None:
        if not self.source.startswith(TARGET_PREFIX):
            exported.label = self.written(values)

    def written(self, values: RoleValues) -> list[str | float]:
        """As a table gives it."""
        if self.is_empty(values):
            return []
        labels = values.get("label_text") or values["label"]
        return [as_text(each) if isinstance(each, bytes) else each for each in labels]

    def build_flags(self, targets: Sequence[Target]) -> list[str]:
        label = self.fields["label"]
        return ["--label-type", "multi" if label.is_list else "float" if label.type == "float" else "class"]


def _short(number: float) -> str:
    """A float32 has seven digits."""
    return f"{number:.7g}" if isinstance(number, float) else str(number)


def label_values(labels: Sequence[int | float], texts: Sequence[str]) -> RoleValues:
    encoded = list(map(name_bytes, texts))
    return {"label": labels, "label_text": encoded, "synset": encoded}


def check_classes(ids: Sequence[int], texts: Sequence[bytes] | None, classes: Mapping[str, int]) -> None:
    if texts is not None and [classes.get(as_text(text)) for text in texts] == list(ids):
        return
    known = set(classes.values())
    if outside := [id for id in ids if id not in known]:
        raise ValueError(f"the label {outside[0]} is none of the {len(classes):,} classes")
    if texts is not None:
        raise ValueError("the label and its text name different classes")


class ClassFeature(LabelFeature, frozen=True, kw_only=True):
    kind: ClassVar[str] = ClassLabel.kind
    label_field: ClassVar[Field] = INT

    def labels(self, value: ClassLabel) -> tuple[Sequence[int], Sequence[str]]:
        return (self.classes[value.name],), (value.name,)

    def check(self, values: RoleValues) -> None:
        if not self.is_empty(values):
            check_classes(values["label"], values.get("label_text"), self.classes)


class TagsFeature(LabelFeature, frozen=True, kw_only=True):
    kind: ClassVar[str] = Tags.kind
    label_field: ClassVar[Field] = list_of("int64")

    def check(self, values: RoleValues) -> None:
        check_classes(values["label"], values.get("label_text"), self.classes)

    def has_one_hot(self) -> bool:
        return True  # `load` always gives a multi-hot vector

    def decode_tensors(self, parsed: Mapping[str, Any], settings: LoadSettings) -> dict[str, Any]:
        import tensorflow as tf

        ids, width = parsed["label"], max(self.classes.values(), default=-1) + 1
        return {"label": tf.scatter_nd(ids[:, None], tf.ones_like(ids, tf.float32), [width])}


class NumberFeature(LabelFeature, frozen=True, kw_only=True):
    kind: ClassVar[str] = Number.kind
    label_field: ClassVar[Field] = FLOAT

    def labels(self, value: Number) -> tuple[Sequence[float], Sequence[str]]:
        return (value.value,), (str(value),)

    def check(self, values: RoleValues) -> None:
        if not (math.isfinite(values["label"][0]) or self.is_empty(values)):
            raise ValueError(f"the label is {values['label'][0]}")


class VectorFeature(LabelFeature, frozen=True, kw_only=True):
    kind: ClassVar[str] = Vector.kind
    label_field: ClassVar[Field] = list_of("float")

    def labels(self, value: Vector) -> tuple[Sequence[float], Sequence[str]]:
        return value.values, ()

    def check(self, values: RoleValues) -> None:
        odd = [each for each in values["label"] if not math.isfinite(each)]
        if odd and not self.is_empty(values):
            raise ValueError(f"the vector {self.keys['label']!r} holds {odd[0]}")

    def build_flags(self, targets: Sequence[Target]) -> list[str]:
        return ["--label-type", "float"]


class Placeholder(Feature, frozen=True, kw_only=True):
    """The label -1 of an unlabelled split, without which TFDS cannot parse it. `read` and `load` leave it out."""

    kind: ClassVar[str] = "placeholder"

    def encode(self, value: Value, context: TransformContext) -> RoleValues:
        return {"label": (-1,)}


def label_texts(value: Value) -> Sequence[str]:
    """As a record stores them. Annotations have none."""
    return (
        (str(value),) if isinstance(value, Number) else value.classes() if isinstance(value, ClassLabel | Tags) else ()
    )

"""The data of one sample: its class, its objects, a number, a second image. Each kind is defined in `features`."""

import difflib
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import ClassVar

from msgspec import Struct

from shardwright.core.errors import UsageError
from shardwright.core.rejects import Reason, Reject

LABEL = "label"  # the name of the value that a sample is labelled with
TARGET_PREFIX = "targets/"  # of the names of its further targets
OTHERS, BY_CLASS_MAP = "*", "by --class-map"
VALUE_KINDS: dict[str, "type[Value]"] = {}


class NamedTarget(Struct, frozen=True):
    """A label that is stored under its column's name, with classes of its own."""

    name: str
    type: str  # class, multi, float or vector; empty where its values are to show that
    classes: tuple[tuple[str, int], ...] = ()  # names with their ids
    length: int = 0  # of a vector
    has_empty_cells: bool = False


def main_target(targets: Sequence[NamedTarget]) -> NamedTarget | None:
    """Where there are no annotations, this one is the sample's label, which stratifies and takes --classes."""
    return min(targets, key=lambda each: (each.type != "class", each.type != "multi"), default=None)


class Declarations(Struct, frozen=True):
    """What a file of annotations says of all its images."""

    scope: str = ""  # the folder of its export with a closing slash, if INPUT has several
    split: str = ""  # where files give one class two ids, the training split's counts
    is_annotations: bool = False
    unlisted: "Value | None" = None  # for an image that it does not mention; None makes that a reject
    has_parent_class: bool = False  # an id 0 that no object has is no class
    has_nameless_classes: bool = False  # they are only numbered
    keypoints: int = 0  # the most that an object has
    point_names: tuple[tuple[str, tuple[str, ...]], ...] = ()  # by class
    mask_table: str = ""  # a fingerprint of `mask_names`
    mask_values: tuple[int, ...] = ()
    mask_names: tuple[tuple[int, str], ...] = ()  # by value, in the order of their ids
    mask_ids: tuple[tuple[int, int], ...] = ()  # by value, where the table states them


class Value(Struct, frozen=True):
    """The base stands for no value at all. A subclass with a `kind` of its own registers itself."""

    kind: ClassVar[str] = "none"
    first_id: ClassVar[int] = 0
    is_spatial: ClassVar[bool] = False
    is_one_label: ClassVar[bool] = False  # a second row can only repeat it, where it would add to objects or captions
    offers: ClassVar[tuple[str, ...]] = ()  # of --targets

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            VALUE_KINDS[cls.kind] = cls

    @classmethod
    def parse(cls, label: str | tuple[str, ...], rules: "LabelRules") -> "Value":
        """From a folder's name or a table's cell. Raises Reject."""
        return cls()

    @classmethod
    def with_declarations(cls, rules: "LabelRules", declared: Sequence[Declarations]) -> "LabelRules":
        """The dataset's rules, completed by what its annotation files declare."""
        return rules

    def likely_kind(self) -> str:
        """What this value suggests that the dataset's kind is."""
        return self.kind

    def as_written(self) -> object:
        """A plain value, for messages."""
        return None

    def identity(self) -> object:
        """A plain value that changes when this one does. The update index holds a hash of it."""
        return self.as_written()

    def is_blank(self) -> bool:
        return False

    def merged(self, other: "Value") -> "Value | None":
        """With that of a second row for the same image, or None if the two disagree."""
        return self if other == self else None

    def resolved(self, rules: "LabelRules") -> "Value":
        """Under the whole dataset's rules. Raises Reject."""
        return self

    def classes(self) -> tuple[str, ...]:
        return ()

    def label_count(self) -> int:
        """How many classes, numbers, objects, masks and captions it has. An update checks that few are lost."""
        return len(self.classes())

    def caption_count(self) -> int | None:
        """Where it is nothing but captions, of which each row of a table gives its own."""
        return None

    def first_fault(self) -> tuple[Reason, str] | None:
        """Why its first annotation cannot be written, if it cannot."""
        return None

    def traits(self) -> Iterable[str]:
        """Facts about it that decide how all the dataset's values are read, such as that a box is oriented."""
        return ()

    def annotations(self) -> int:
        """How many there are to account for."""
        return 0

    def image_id(self) -> int | None:
        """The id that the annotations give the image."""
        return None

    def __str__(self) -> str:
        return "no label"


VALUE_KINDS[Value.kind] = Value
NO_VALUE = Value()


class Annotation(Value, frozen=True):
    """Positions in the picture, which have to follow its pixels."""

    is_spatial: ClassVar[bool] = True


class LabelRules(Struct, frozen=True):
    kind: type[Value]
    classes: Mapping[str, int] | None = None  # --classes
    separator: str | None = None  # between tags; None is white space
    declared: Mapping[str, int] = {}  # the ids that the label files give their classes
    keypoints: int = 0  # for each object
    point_names: Mapping[str, tuple[str, ...]] = {}  # by class, as the input names it
    length: int = 0  # of a vector
    mask_classes: Mapping[
        tuple[str, int], tuple[str, int]
    ] = {}  # a name and an id by table and value; others are ignored
    class_map: Mapping[str, str] = {}
    traits: frozenset[str] = frozenset()  # of any value
    warnings: tuple[str, ...] = ()
    inferred: tuple[tuple[str, str], ...] = ()
    formerly_mapped: frozenset[str] = frozenset()  # under --update: names in `class_map` that the input may have lost

    @property
    def is_spatial(self) -> bool:
        return self.kind.is_spatial

    def mapped(self, name: str) -> str:
        """Empty for a class that --class-map leaves out."""
        new = self.class_map.get(name, self.class_map.get(OTHERS, name)) if self.class_map else name
        return name if new == OTHERS else new

    def require(self, name: str) -> str:
        if self.classes and name not in self.classes:
            raise Reject(Reason.OUTSIDE_CLASSES, repr(name), name)
        return name


def check_class_map(olds: Iterable[str], classes: Collection[str]) -> None:
    for old in olds:
        if old != OTHERS and old not in classes:
            nearest = difflib.get_close_matches(old, classes, 3, 0.0) if len(classes) < 100_000 else []
            hint = f"The nearest are {', '.join(map(repr, nearest))}." if nearest else "These labels have no classes."
            raise UsageError(f"--class-map: the input has no class {old!r}. {hint}")

"""What a Picture carries unseen: where it comes from, and what has been done to it."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from msgspec import Struct
from msgspec.structs import replace

from shardwright.converting.steps import LoadedSample
from shardwright.core.fields import RoleValues
from shardwright.core.listing import File
from shardwright.core.sample import Sample
from shardwright.core.values import LABEL, NamedTarget, Value
from shardwright.features.base import Feature
from shardwright.features.image import IMAGE_KEYS, ImageFeature
from shardwright.features.schema import IMAGE, Features
from shardwright.options.build import BuildOptions


@dataclass(frozen=True)
class Origin:
    """What the pictures of one FindImages or ReadShards share.

    It is pickled with each picture that crosses a shuffle, so it has no list of a label's classes. Origins are equal
    if their keys are, which lets a step make what it needs once for each.
    """

    key: tuple[str, ...]  # a token of the transform that made it, and one of each that changed it
    options: BuildOptions = field(compare=False)
    features: Features = field(compare=False)
    kinds: Mapping[str, type[Value]] = field(compare=False)  # of the label and the partners, as `plan_features` takes
    named: Mapping[str, NamedTarget] = field(compare=False, default_factory=dict)

    def after(self, step: str, options: BuildOptions, features: Features | None = None) -> Self:
        features = without_label_classes(features) if features else self.features
        return dataclasses.replace(self, key=(*self.key, step), options=options, features=features)

    @property
    def is_annotated(self) -> bool:
        return self.kinds[LABEL].is_spatial

    @property
    def takes_a_label(self) -> bool:
        """Whether the main target is a Picture's `label`, and not annotations or text."""
        return self.kinds[LABEL] is Value or is_plain_label(self.features.get(LABEL))


def is_plain_label(feature: Feature | None) -> bool:
    return feature is not None and feature.is_numeric_label


def without_label_classes(features: Features) -> Features:
    return features.changed(**{name: replace(each, classes={}) for name, each in features.labels.items()})


@dataclass(frozen=True)
class LabelClasses:
    """Those that an Origin leaves out, by the names of the features. They go to the sink once."""

    by_feature: dict[str, dict[str, int]]


def label_classes(features: Features) -> LabelClasses:
    targets = features.targets_by_name
    return LabelClasses({name: each.classes for name, each in targets.items() if not each.is_spatial})


_ANY_IMAGE = replace(ImageFeature.of(IMAGE_KEYS["default"], "original", 3), shape=(None, None, None))
OWN_PICTURES = Origin(("",), BuildOptions(), Features({IMAGE: _ANY_IMAGE}), {LABEL: Value})


class Decoded(dict[str, Any]):
    """A mask that the tiles of a page share. After a shuffle it is decoded again, so that no tile has to carry it."""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Decoded, ()


class State(Struct, frozen=True):
    origin: Origin
    loaded: LoadedSample  # it has no images until it is loaded. The first one's pixels and bytes are the Picture's.
    path: str = ""  # as it was found. Under another path, the picture is another file.
    file: File | None = None  # what its source knows it by
    labels: Mapping[str, RoleValues] = {}  # those beside `label`, by the names of their features
    is_unlabelled: bool = False  # as its whole split is
    id_step: int = 0  # what may be added to its record's id any number of times, and meet no other picture's
    dtype: str = "uint8"
    is_deep: bool = False
    jpeg: bytes | None = None  # its file, while the pixels are still the file's own

    @classmethod
    def of(cls, origin: Origin, sample: Sample, **more: Any) -> Self:
        return cls(origin, LoadedSample(sample, {}, (0, 0), (0, 0), None, False, {}), **more)

    def __repr__(self) -> str:
        return "..."

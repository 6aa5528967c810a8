"""A dataset's schema: its features by name, as a build plans them and as a manifest stores them."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping
from typing import Any, cast

import msgspec
from msgspec.structs import replace

from shardwright.containers.example import ExampleTemplate
from shardwright.core.errors import UsageError
from shardwright.core.fields import INT, Field, Fields, RoleValues, list_of
from shardwright.core.names import LIST_OF
from shardwright.core.values import LABEL, TARGET_PREFIX, Annotation, NamedTarget, Value
from shardwright.features.base import FEATURE_KINDS, Feature, Spatial, Target, TransformContext
from shardwright.features.captions import CaptionFeature
from shardwright.features.columns import COLUMN_PREFIX, GROUP_KEYS, Column, GroupFeature
from shardwright.features.image import IMAGE_KEYS, IMAGE_ROLES, ImageFeature
from shardwright.features.labels import LABEL_KEYS, ClassFeature, ClassLabel, LabelFeature, Placeholder
from shardwright.features.objects import ObjectFeature
from shardwright.features.paired_image import PairedImage
from shardwright.features.variant import VariantFeature
from shardwright.options.build import BuildOptions

IMAGE, GROUP = "image", "group"
_LABEL_ROLES = ("label", "label_text", "synset")


class Features(dict[str, Feature]):
    """It is not changed once it is made."""

    @functools.cached_property
    def image(self) -> ImageFeature | None:
        return found if isinstance(found := self.get(IMAGE), ImageFeature) else None

    @functools.cached_property
    def images(self) -> dict[str, ImageFeature]:
        """The first image and its partners."""
        return {name: each for name, each in self.items() if isinstance(each, ImageFeature)}

    @functools.cached_property
    def partners(self) -> dict[str, PairedImage]:
        return {name: each for name, each in self.items() if isinstance(each, PairedImage)}

    @functools.cached_property
    def labels(self) -> dict[str, LabelFeature]:
        """The classes, tags, numbers, vectors and texts."""
        return {name: each for name, each in self.items() if isinstance(each, LabelFeature)}

    @functools.cached_property
    def placeholders(self) -> dict[str, Placeholder]:
        return {name: each for name, each in self.items() if isinstance(each, Placeholder)}

    @property
    def without_placeholders(self) -> list[Feature]:
        """Those that `read` and `load` give."""
        return [each for name, each in self.items() if name not in self.placeholders]

    @property
    def annotations(self) -> list[Target]:
        """The targets that are no labels: objects, masks and captions."""
        return [each for each in self.targets if not isinstance(each, LabelFeature)]

    @property
    def objects(self) -> ObjectFeature | None:
        """The main target, if it is objects."""
        return self.target if isinstance(self.target, ObjectFeature) else None

    @property
    def captions(self) -> list[CaptionFeature]:
        return [each for each in self.values() if isinstance(each, CaptionFeature)]

    @property
    def variants(self) -> list[VariantFeature]:
        return [each for each in self.values() if isinstance(each, VariantFeature)]

    @functools.cached_property
    def spatial(self) -> dict[str, Spatial]:
        """In the order of drawing: a mask lies below the boxes, and a second image beside both."""
        names = sorted(self, key=lambda name: (name in self.images, -self[name].order))
        return {name: each for name in names if isinstance(each := self[name], Spatial)}

    @property
    def targets_by_name(self) -> dict[str, Target]:
        return {name: each for name, each in self.items() if isinstance(each, Target)}

    @functools.cached_property
    def spatial_targets(self) -> list[Target]:
        return [each for each in self.targets if isinstance(each, Spatial)]

    @functools.cached_property
    def targets(self) -> list[Target]:
        """The main one first: objects, else a mask, else a label, else captions."""
        found = (each for each in self.values() if isinstance(each, Target))
        return sorted(found, key=lambda each: (_is_further(each), not isinstance(each, Spatial), each.order))

    @functools.cached_property
    def further_targets(self) -> dict[str, LabelFeature]:
        """The labels beside the main target, by their keys."""
        return {
            each.keys["label"]: each for each in self.values() if isinstance(each, LabelFeature) and _is_further(each)
        }

    @functools.cached_property
    def named_targets(self) -> dict[str, Target]:
        """The main one and the further ones. A label goes by its key, and annotations by their kind."""
        named = (
            each for each in self.values() if isinstance(each, Target) and (each is self.target or _is_further(each))
        )
        return {each.keys.get("label", each.kind): each for each in named}

    @property
    def named_labels(self) -> dict[str, LabelFeature]:
        """Those of `named_targets` that are labels."""
        return {key: each for key, each in self.named_targets.items() if isinstance(each, LabelFeature)}

    def described_targets(self) -> dict[str, dict[str, Any]]:
        """Empty unless there are several."""
        several = self.named_targets if self.further_targets else {}
        return {name: {"type": each.kind, "classes": each.classes} for name, each in several.items()}

    @property
    def target(self) -> Target | None:
        return next(iter(self.targets), None)

    @property
    def classes(self) -> dict[str, int]:
        return self.target.classes if self.target else {}

    @property
    def label_type(self) -> str:
        return self.target.kind if self.target else Value.kind

    @property
    def has_spatial_target(self) -> bool:
        return isinstance(self.target, Spatial)

    @property
    def is_spatial(self) -> bool:
        """Whether anything has to follow the image's geometry."""
        return any(isinstance(each, Spatial) for each in self.values())

    @property
    def group_key(self) -> str:
        return self.key_of(GROUP, "group")

    @property
    def columns(self) -> list[Column]:
        return [each for each in self.values() if isinstance(each, Column)]

    @property
    def columns_and_variants(self) -> list[Column | VariantFeature]:
        return [each for each in self.values() if isinstance(each, Column | VariantFeature)]

    @property
    def own_keys(self) -> set[str]:
        """All but those of columns, whose meaning only the user knows."""
        return {key for each in self.values() if not isinstance(each, Column) for key in each.keys.values()}

    @functools.cached_property
    def layout(self) -> list[tuple[str, str]]:
        """The name and role of each key, in the order that records have them. A label follows the image's bytes."""
        pairs = [(name, role) for name, each in self.items() for role in each.keys]
        first = [pair for pair in pairs if pair == (IMAGE, "image") or pair[1] in _LABEL_ROLES]
        return first + [pair for pair in pairs if pair not in first]

    @functools.cached_property
    def fields(self) -> Fields:
        return {self[name].keys[role]: self[name].fields[role] for name, role in self.layout}

    def key_of(self, name: str, role: str) -> str:
        """Empty if there is no such feature, or it lacks that role."""
        return self[name].keys.get(role, "") if name in self else ""

    def changed(self, **features: Feature) -> "Features":
        return Features({**self, **features})

    def renamed(self, rename: Mapping[str, str]) -> "Features":
        """With other keys, as --rename gives them. Raises UsageError."""
        return Features(zip(self, _renamed(list(self.values()), rename), strict=True))

    def with_image_size(self, height: int | None, width: int | None) -> "Features":
        """Further images follow the size of the first."""
        return self.changed(**{name: each.with_size(height, width) for name, each in self.images.items()})

    def with_classes(self, classes: dict[str, int]) -> "Features":
        """For the main target, and the annotations that share its classes."""
        having = {name: each for name, each in self.items() if isinstance(each, Target) and each.classes}
        return self.changed(
            **{name: replace(each, classes=classes) for name, each in having.items() if not _is_further(each)}
        )

    def unlabelled(self, has_columns: bool) -> "Features":
        """Those of a split without labels, in a dataset whose other splits have these."""
        features = Features()
        for name, each in self.items():
            if isinstance(each, ClassFeature):
                features[name] = Placeholder(fields={"label": INT}, keys={"label": each.keys["label"]})
            elif not isinstance(each, Target) and (has_columns or not isinstance(each, Column)):
                features[name] = each
        return features

    def without_labels_and_columns(self) -> "Features":
        """Nor the group, the page and the tile, which are single values too."""
        dropped = (Column, GroupFeature, LabelFeature, Placeholder, VariantFeature)
        return Features({name: each for name, each in self.items() if not isinstance(each, dropped)})

    def to_json(self) -> dict[str, Any]:
        """Under `features` the keys, for any reader, and under `schema` what they mean."""
        roles = {
            each.keys[role]: "" if isinstance(each, Column) else role for each in self.values() for role in each.keys
        }
        return {
            "features": {key: dataclasses.asdict(field) | {"role": roles[key]} for key, field in self.fields.items()},
            "schema": {
                name: {"kind": each.kind} | {k: v for k, v in msgspec.structs.asdict(each).items() if k != "fields"}
                for name, each in self.items()
            },
        }

    @classmethod
    def from_json(cls, schema: Mapping[str, Any], fields: Fields) -> "Features":
        """Raises ValueError, KeyError or TypeError."""
        features = cls()
        for name, entry in schema.items():
            if entry["kind"] not in FEATURE_KINDS:
                raise ValueError(f"a feature of the unknown kind {entry['kind']!r}")
            own = {role: fields[key] for role, key in entry["keys"].items()}
            features[name] = msgspec.convert({**entry, "fields": own}, FEATURE_KINDS[entry["kind"]])
        return features

    @classmethod
    def of_columns(cls, fields: Fields) -> "Features":
        return cls({COLUMN_PREFIX + key: Column.of(key, field) for key, field in fields.items()})

    @classmethod
    def of_roles(
        cls, fields: Fields, roles: Mapping[str, str], label_type: str, classes: dict[str, int], **image: Any
    ) -> "Features":
        """For records that come without a schema. `roles` is by key, and a key without one is a column.

        `image` are the settings of the image's feature. Annotations have their usual keys as their roles.
        """
        keys = {role: key for key, role in roles.items() if role}
        by_role = {role: fields[key] for role, key in keys.items()}

        def made(kind: type[Feature], wanted: Iterable[str], **settings: Any) -> list[Feature]:
            own = {role: by_role[role] for role in by_role if role in wanted}
            return [kind(fields=own, keys={role: keys[role] for role in own}, **settings)] if own else []

        found = made(ImageFeature, IMAGE_ROLES, **image) + made(GroupFeature, ["group"])
        if "label" in keys:
            found += made(FEATURE_KINDS[label_type], _LABEL_ROLES, source=LABEL, classes=classes)
        for kind in sorted(FEATURE_KINDS.values(), key=lambda each: each.order):
            if issubclass(kind, Target) and (target := kind.found_in(by_role)):
                own_classes = classes if isinstance(target, Spatial) and kind.kind == label_type else {}
                found += made(kind, target.fields, source=LABEL, classes=own_classes)
        named = {_name_of(each): each for each in found}
        taken = {key for each in found for key in each.keys.values()}
        return cls(named | cls.of_columns({key: field for key, field in fields.items() if key not in taken}))


def _is_further(feature: Feature) -> bool:
    return feature.source.startswith(TARGET_PREFIX)


def _name_of(feature: Feature) -> str:
    if isinstance(feature, LabelFeature | Placeholder) and not _is_further(feature):
        return LABEL
    return feature.kind if feature.source in ("", LABEL) else feature.source


def plan_features(
    kinds: Mapping[str, type[Value]],
    columns: Mapping[str, str],
    has_groups: bool,
    options: BuildOptions,
    classes: dict[str, int],
    encoding: str = "",
    named: Mapping[str, NamedTarget] = {},
) -> Features:
    """`kinds` gives the kind of each of the samples' values by name, and `columns` each kept column's type.

    `named` are those of the values that are vectors, or labels with keys of their own.
    """
    keys = "detection" if issubclass(kinds[LABEL], Annotation) else options.schema
    # A depth map or a person's height gets that key, and the image's own moves aside.
    taken = {*kinds, *(each.name for each in named.values())} - {IMAGE}
    image_keys = {role: f"image/{key}" if key in taken else key for role, key in IMAGE_KEYS[keys].items()}
    planned: list[Feature] = [ImageFeature.of(image_keys, encoding or options.encoding, options.channels)]
    if has_groups:
        planned.append(GroupFeature.of(GROUP_KEYS[0] if keys == "default" else GROUP_KEYS[1]))
    for name, kind in kinds.items():
        if name in named:
            continue
        holders = sorted(FEATURE_KINDS.values(), key=lambda each: each.order)
        planned += filter(None, (each.planned(name, kind, options, classes) for each in holders))
    for name, target in named.items():
        planned.append(cast(type[LabelFeature], FEATURE_KINDS[target.type]).of_target(name, target, options))
    planned += VariantFeature.asked_for(options)
    planned += [
        Column.of(column, list_of(type.removeprefix(LIST_OF)) if type.startswith(LIST_OF) else Field(type))
        for column, type in columns.items()
    ]
    return Features({_name_of(each): each for each in _renamed(planned, dict(options.rename))})


def _renamed(features: list[Feature], rename: Mapping[str, str]) -> list[Feature]:
    keys = [key for each in features for key in each.keys.values()]
    if unknown := [key for key in rename if key not in keys]:
        raise UsageError(f"--rename: the record has no {unknown[0]!r}. Its keys are {', '.join(keys)}.")
    renamed = [rename.get(key, key) for key in keys]
    if repeated := [key for key in renamed if renamed.count(key) > 1]:
        raise UsageError(f"Two features would both be named {repeated[0]!r}. Change --rename or --keep-columns.")
    return [replace(each, keys={role: rename.get(key, key) for role, key in each.keys.items()}) for each in features]


def check_keys(options: BuildOptions) -> None:
    """Raises UsageError for the mistakes that show before the labels are known."""
    known = {*IMAGE_KEYS[options.schema].values(), *LABEL_KEYS[options.schema].values(), *options.keep_columns}
    may_be_annotated = options.annotations or options.targets or options.named_targets
    if not may_be_annotated and all(key in known for key, _ in options.rename):  # others depend on the input
        plan_features({LABEL: ClassLabel}, dict.fromkeys(options.keep_columns, ""), options.has_groups, options, {})


class RecordEncoder:
    """Serializes samples of one schema."""

    def __init__(self, features: Features) -> None:
        self._features, self._layout = list(features.items()), features.layout
        self._template = ExampleTemplate([(key, field.type) for key, field in features.fields.items()])

    def __call__(self, context: TransformContext, given: Mapping[str, RoleValues] | None = None) -> bytes:
        """`given` has values that are encoded already, by the feature's name. Raises Reject."""
        values = context.sample.values
        encoded = {
            name: given[name] if given and name in given else each.encode(values.get(each.source), context)
            for name, each in self._features
        }
        return self._template.serialize([encoded[name][role] for name, role in self._layout])

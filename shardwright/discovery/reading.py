"""How the input is read: which of its columns and folders have which role. It is small, and holds for every row."""

import functools
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import msgspec

from shardwright.core.listing import GROUP, LabelNotes
from shardwright.core.names import LIST_OF
from shardwright.core.values import LABEL, Declarations, LabelRules, Value
from shardwright.discovery.strays import Strays
from shardwright.discovery.targets import NamedTargets
from shardwright.features.captions import LINES, Captions
from shardwright.features.objects import Objects, has_oriented_boxes, with_default_targets
from shardwright.features.schema import Features, plan_features
from shardwright.labels.folders import FolderLayout
from shardwright.options.build import BuildOptions


@dataclass(frozen=True, kw_only=True)
class Reading:
    rule: str  # where the labels come from: folder, filename, pattern, wildcards, table or none
    layout: FolderLayout
    folder_inputs: tuple[str, ...] = ()  # the starts of the names whose folder is the class, beside inputs with tables
    strays: Strays = field(default_factory=Strays)

    labels: LabelRules  # of the first target, which decides the stratification
    targets: NamedTargets = field(default_factory=NamedTargets)
    declared: list[Declarations] = field(default_factory=list)
    partners: Mapping[str, type[Value]] = field(default_factory=dict)  # by column

    kept: dict[str, str] = field(default_factory=dict)  # the types of --keep-columns
    per_caption: frozenset[str] = frozenset()  # those of them that have a value for each caption
    carried: dict[str, str] = field(default_factory=dict)  # the types of the columns that our own records have
    group: str = GROUP  # its column
    has_groups: bool = False

    split_names: dict[str, str] = field(default_factory=dict)  # where exports spell one split differently
    unlabelled_splits: frozenset[str] = frozenset()
    splits_with_rows: frozenset[str] = frozenset()  # an unlabelled split that has none cannot have kept columns

    notes: list[LabelNotes] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def rules(self) -> dict[str, LabelRules]:
        """Of every target, by the name of the sample's value."""
        return {LABEL: self.labels, **self.targets.further}

    @functools.cached_property
    def _unlisted(self) -> dict[str, Value]:
        return {each.scope: each.unlisted for each in self.declared if each.unlisted is not None}

    def unlisted(self, name: str) -> Value | None:
        """The label of an image that no annotation mentions, where its format takes that for a background."""
        return next((value for scope, value in self._unlisted.items() if name.startswith(scope)), None)

    def split_of(self, folder: str, stated: str = "") -> str:
        split = self.layout.split_of(folder, stated)
        return self.split_names.get(split, split)

    def features(
        self,
        options: BuildOptions,
        classes: dict[str, int],
        further: Mapping[str, dict[str, int]] = {},
        with_empty_cells: Collection[str] = (),
    ) -> Features:
        """`further` has the classes of the further targets. It and `with_empty_cells` go by the names of values."""
        named = self.targets.planned(self.rules, {LABEL: classes, **further}, with_empty_cells)
        kinds = {LABEL: self.labels.kind, **self.partners}
        columns = {name: LIST_OF + type if name in self.per_caption else type for name, type in self.kept.items()}
        options = with_default_targets(options, self.labels.traits)
        if not options.targets and has_oriented_boxes(self.labels.traits):
            options = options.changed(targets=("boxes", "oriented-boxes"))
        features = plan_features(kinds, columns, self.has_groups, options, classes, named=named)
        if carried := {key: type for key, type in self.carried.items() if key not in features.fields}:
            features = plan_features(kinds, columns | carried, self.has_groups, options, classes, named=named)
        if LINES in self.labels.traits and Captions.kind in features:
            features = features.changed(captions=msgspec.structs.replace(features[Captions.kind], are_lines=True))
        if "keypoints" in options.targets:
            listed = dict(pair for each in self.declared for pair in each.point_names) | dict(self.labels.point_names)
            names = {self.labels.mapped(name): points for name, points in listed.items()}
            features = features.changed(objects=msgspec.structs.replace(features[Objects.kind], point_names=names))
        return features

    def applied(self, options: BuildOptions) -> BuildOptions:
        options = with_default_targets(options, self.labels.traits)
        return options.for_annotations() if self.labels.is_spatial else options

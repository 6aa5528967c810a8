"""The profile of the input: what its folders mean, and of what kind its labels are."""

import struct
from collections import Counter
from dataclasses import dataclass, replace
from typing import NamedTuple

from shardwright.building.class_ids import GivenClasses, first_id, given_ids, joined_classes
from shardwright.building.listing_counts import FolderKey, ListingCounts
from shardwright.containers.base import Container
from shardwright.core.errors import UsageError
from shardwright.core.names import SEPARATORS, class_name, column_type, label_kind, number
from shardwright.core.splits import is_training, split_order
from shardwright.core.text import count, flag, some_of
from shardwright.core.values import LABEL, VALUE_KINDS, Declarations, LabelRules, Value
from shardwright.features.captions import Captions
from shardwright.features.labels import LIST, ClassLabel, Number, Tags
from shardwright.features.schema import Features, plan_features
from shardwright.labels.folders import FolderLayout, find_layout, given_layout, level_warnings
from shardwright.labels.search_area import is_format_folder
from shardwright.options.build import BuildOptions
from shardwright.sources.base import Source


class PreviousDataset(NamedTuple):
    """The one that an update starts from."""

    images: int
    classes: dict[str, int]
    container: Container
    unlabelled_splits: frozenset[str]
    can_go_without_index: bool  # its images kept their bytes, or the input has the same names


@dataclass(frozen=True)
class InputProfile:
    rule: str  # folder, filename, pattern, table or none
    layout: FolderLayout
    labels: LabelRules
    unlabelled_splits: frozenset[str]
    splits_with_rows: frozenset[str]  # an unlabelled split that has none cannot have kept columns
    has_groups: bool
    column_types: dict[str, str]
    warnings: list[str]
    declared: list[Declarations]
    seen: ListingCounts  # without its places, which can be many
    old: PreviousDataset | None = None

    @property
    def unlisted(self) -> Value | None:
        """The target of an image that no row mentions."""
        return next((each.unlisted for each in self.declared if each.unlisted is not None), None)

    def features(self, options: BuildOptions, classes: dict[str, int]) -> Features:
        kinds = {LABEL: self.labels.kind} | dict(sorted(self.seen.value_kinds, key=lambda pair: pair[0]))
        return plan_features(kinds, self.column_types, self.has_groups, options, classes)

    def applied(self, options: BuildOptions) -> BuildOptions:
        return options.for_annotations() if self.labels.is_spatial else options


def make_profile(seen: ListingCounts, source: Source, options: BuildOptions, classes: GivenClasses) -> InputProfile:
    """Raises UsageError where the input cannot make a dataset."""
    if not seen.images:
        others = f", only {count(seen.ignored.total(), 'other file')}" if seen.ignored else ""
        raise UsageError(
            f"No images in {source}{others}. Check the path of INPUT, and unpack any 7z or RAR archive first."
        )
    rule = (
        "pattern" if options.label_pattern else "table" if options.label_files else str(options.labels_from or "folder")
    )
    notes = sorted(set(seen.notes), key=lambda each: (split_order(each.declared.split), repr(each)))
    declared = [each.declared for each in notes if each.declared.is_annotations]
    if seen.matched or seen.unmatched_rows:
        rule = "table"
    for name in ("path_column", "label_column", "keep_columns", "split_group"):
        if getattr(options, name) and rule != "table":
            raise UsageError(f"{flag(name)} needs a label file. Give one with --labels-from FILE.")
    folders = Counter[str]()
    for place, images in seen.sampled().places.items():
        folders[place.folder] += images
    if options.split_group and not seen.grouped:
        raise UsageError(f"--split-group {options.split_group}: it is empty for every image. Name another column.")
    if options.split_folders:
        layout = given_layout(folders, dict(options.split_folders), options.label_level, bool(declared))
    else:
        layout = FolderLayout(has_splits_anywhere=True) if declared else _layout(folders, seen, rule, options)
    unlabelled = _unlabelled_splits(seen, layout, rule)
    if rule == "table":
        _check_matches(seen, _images_in(unlabelled, seen, layout), options)
    kinds = _folder_kinds(folders, layout, source) if rule == "folder" else seen.label_kinds
    column_types = {
        name: column_type([kind for at, kind in seen.column_kinds if at == position])
        for position, name in enumerate(options.keep_columns)
    }
    kind = Value if rule == "none" else _kind(kinds, options, bool(classes))
    _check_targets(kind, declared, options)
    labels = LabelRules(
        kind,
        given_ids(classes, first_id(kind, options)),
        next((separator for separator in SEPARATORS if seen.separators[separator]), None),
        joined_classes(notes),
    )
    labels = kind.with_declarations(labels, declared)
    warnings = list(dict.fromkeys([*(warning for each in notes for warning in each.warnings), *labels.warnings]))
    if any(each.unlisted is not None for each in declared) and (bare := _without_labels(seen, layout, unlabelled)):
        warnings.append(f"{count(bare, 'image is', 'images are')} not annotated, and kept as having no objects.")
    warnings += level_warnings(layout, folders) if rule == "folder" else ()
    return InputProfile(
        rule,
        layout,
        labels,
        unlabelled,
        frozenset(_split_of(place, layout) for place in seen.places if place.has_row),
        options.has_groups or bool(seen.grouped),
        column_types,
        warnings,
        declared,
        replace(seen, places=Counter(), notes=notes),
    )


def _check_targets(kind: type[Value], declared: list[Declarations], options: BuildOptions) -> None:
    if "keypoints" in options.targets and not any(each.keypoints for each in declared):
        raise UsageError("--targets keypoints: the annotations have none. Check them, or leave that out.")
    if lacking := [name for name in options.targets if name not in kind.offers]:
        raise UsageError(
            f"--targets {lacking[0]}: INPUT has no such annotations. Say where they are with --annotations."
        )


def _layout(folders: Counter[str], seen: ListingCounts, rule: str, options: BuildOptions) -> FolderLayout:
    layout = find_layout(folders, options.label_level, takes_longer_names=True)
    if rule == "folder" or _unlabelled_splits(seen, layout, rule):
        return layout
    # Where folders give no labels, it takes more to make them splits.
    layout = find_layout(folders, None, takes_longer_names=False)
    return FolderLayout() if layout.wrapper and len(layout.splits) == 1 else layout


def _unlabelled_splits(seen: ListingCounts, layout: FolderLayout, rule: str) -> frozenset[str]:
    """Such as a competition's test set. A training split without labels is a mistake."""
    splits, labelled = set(), set()
    for place in seen.places:
        splits.add(_split_of(place, layout))
        if layout.from_class(place.folder) if rule == "folder" else place.has_label:
            labelled |= {_split_of(place, layout), layout.split_of(place.folder)}
    return frozenset(split for split in splits - labelled if labelled and split and not is_training(split))


def _split_of(place: FolderKey, layout: FolderLayout) -> str:
    return layout.split_of(place.folder, place.split)


def _images_in(splits: frozenset[str], seen: ListingCounts, layout: FolderLayout) -> int:
    return sum(n for place, n in seen.places.items() if not place.has_row and layout.split_of(place.folder) in splits)


def _without_labels(seen: ListingCounts, layout: FolderLayout, unlabelled: frozenset[str]) -> int:
    return sum(
        n for place, n in seen.places.items() if not place.has_label and _split_of(place, layout) not in unlabelled
    )


def _folder_kinds(folders: Counter[str], layout: FolderLayout, source: Source) -> Counter[str]:
    names = Counter[str]()
    for folder, images in folders.items():
        if layout.split_of(folder) and (parts := layout.from_class(folder)):
            names[class_name(parts[0])] += images
    if not names and layout.level:
        raise UsageError(
            f"No image in {source} has a folder at --label-level {layout.level}: one is in {max(folders) or '.'!r}. "
            "The level counts from INPUT, or from the split's folder."
        )
    if not names:
        raise UsageError(
            f"The images in {source} are not in one folder per class. Say where their labels are: --labels-from "
            "filename (as in cat.12.jpg), --labels-from FILE, --label-pattern REGEX or --labels-from none."
        )
    if not layout.level and all(map(is_format_folder, names)) and any("image" in name.lower() for name in names):
        raise UsageError(
            f"The folders in {source} ({some_of(sorted(names), len(names))}) are no classes, and no annotations were "
            "recognised there. Give --annotations or --labels-from, or confirm the folders with --label-level."
        )
    values = [struct.pack("f", value) for value in map(number, names) if value is not None]
    are_versions = len(set(values)) < len(values)  # as numbers, 1.1 and 1.10 would be one label
    kinds = Counter[str]()
    for name, images in names.items():
        kinds["text" if are_versions else label_kind(name)] += images
    return kinds


def _kind(kinds: Counter[str], options: BuildOptions, has_classes: bool) -> type[Value]:
    if known := kinds.keys() & VALUE_KINDS.keys():
        return VALUE_KINDS[max(known, key=lambda kind: (len(VALUE_KINDS[kind].offers), kind != Value.kind, kind))]
    if options.targets == (Captions.kind,):
        return Captions
    if options.label_type or kinds[LIST]:
        return VALUE_KINDS[options.label_type or Tags.kind]
    # A few words among the numbers are slips, and must not turn every number into a class.
    is_float = kinds["fraction"] and kinds["fraction"] + kinds["whole"] > kinds["text"]
    return Number if is_float and not has_classes else ClassLabel


def _check_matches(seen: ListingCounts, unlabelled: int, options: BuildOptions) -> None:
    rows, unmatched_files = seen.matched + seen.unmatched_rows, max(0, seen.images - seen.matched - unlabelled)
    is_expected = options.max_rejects.allows(seen.unmatched_rows + unmatched_files, rows + unmatched_files)
    if seen.matched * 10 < min(rows, seen.matched + unmatched_files) and not (seen.matched and is_expected):
        raise UsageError(
            f"{f'Only {seen.matched:,}' if seen.matched else 'None'} of {count(rows, 'label row')} "
            f"match one of the {count(seen.images, 'image')}. "
            f"For example, {seen.row_examples[0][1]}, and an image is {seen.file_examples[0]!r}. "
            "Check INPUT and the label file, or name the right column with --path-column."
        )

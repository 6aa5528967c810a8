"""The profile of the input: what its folders mean, and of what kind its labels are."""

import functools
import struct
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import msgspec

from shardwright.containers.base import Container
from shardwright.core.dicom_tags import is_dicom_keyword
from shardwright.core.errors import UsageError
from shardwright.core.listing import LabelNotes
from shardwright.core.names import LIST_OF, SEPARATORS, column_type, label_kind, number
from shardwright.core.splits import SPLITS, is_training, split_kind, split_order
from shardwright.core.text import count, flag, some_of
from shardwright.core.values import LABEL, VALUE_KINDS, Declarations, LabelRules, Value
from shardwright.discovery.class_ids import first_id, given_ids, joined_classes
from shardwright.discovery.evidence import UNCLAIMED, FileSample, check_evidence, check_unread_lists
from shardwright.discovery.folder_checks import check_class_level, check_split_words
from shardwright.discovery.inputs import Inputs
from shardwright.discovery.listing_counts import FolderKey, ListingCounts
from shardwright.discovery.previous import formerly_mapped
from shardwright.discovery.several_inputs import input_names, input_notes, with_ids_from_one
from shardwright.discovery.targets import NamedTargets, settle_targets
from shardwright.features.captions import Captions
from shardwright.features.labels import LIST, ClassLabel, Number, Tags
from shardwright.features.object_reading import settled_objects
from shardwright.features.objects import Objects, has_oriented_boxes, with_default_targets
from shardwright.features.schema import Features, plan_features
from shardwright.labels.base import LabelSearch
from shardwright.labels.folders import FolderLayout, find_layout, given_layout
from shardwright.labels.search_area import folder_of, is_format_folder
from shardwright.options.build import BuildOptions
from shardwright.sources.base import Source
from shardwright.sources.combined import CombinedSource


class PreviousDataset(NamedTuple):
    """The one that an update starts from."""

    images: int
    classes: dict[str, int]
    container: Container
    unlabelled_splits: frozenset[str]
    can_go_without_index: bool  # its images kept their bytes, or the input has the same names
    moved_folders: tuple[tuple[str, str], ...] = ()  # how its names start, and how they do now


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
    split_names: dict[str, str]  # where exports spell one split differently
    old: PreviousDataset | None = None
    targets: NamedTargets = field(default_factory=NamedTargets)
    carried_columns: dict[str, str] = field(default_factory=dict)  # the types of those that our own records have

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
        self, options: BuildOptions, classes: dict[str, int], further: Mapping[str, dict[str, int]] = {}
    ) -> Features:
        """`further` has the classes of the further targets."""
        named = self.targets.planned(self.labels, {LABEL: classes, **further})
        kinds = {LABEL: self.labels.kind} | dict(sorted(self.seen.value_kinds, key=lambda pair: pair[0]))
        options = with_default_targets(options, self.labels.traits)
        if not options.targets and has_oriented_boxes(self.labels.traits):
            options = options.changed(targets=("boxes", "oriented-boxes"))
        features = plan_features(kinds, self.column_types, self.has_groups, options, classes, named=named)
        if carried := {key: type for key, type in self.carried_columns.items() if key not in features.fields}:
            features = plan_features(kinds, self.column_types | carried, self.has_groups, options, classes, named=named)
        if "keypoints" in options.targets:
            listed = dict(pair for each in self.declared for pair in each.point_names) | dict(self.labels.point_names)
            names = {self.labels.mapped(name): points for name, points in listed.items()}
            features = features.changed(objects=msgspec.structs.replace(features[Objects.kind], point_names=names))
        return features

    def applied(self, options: BuildOptions) -> BuildOptions:
        options = with_default_targets(options, self.labels.traits)
        return options.for_annotations() if self.labels.is_spatial else options


def make_profile(seen: ListingCounts, inputs: Inputs) -> InputProfile:
    """Raises UsageError where the input cannot make a dataset, or has two readings."""
    search, source, options, classes = inputs.search, inputs.source, inputs.options, inputs.classes()
    if not seen.images:
        others = f", only {count(seen.ignored.total(), 'other file')}" if seen.ignored else ""
        raise UsageError(
            f"No images in {source}{others}. Check the path of INPUT, and unpack any 7z or RAR archive first."
        )
    rule = (
        "pattern" if options.label_pattern else "table" if options.label_files else str(options.labels_from or "folder")
    )
    order = {f"{name}/": at for at, name in enumerate(input_names(source))}  # the first input's ids win
    notes = sorted(
        set(seen.notes),
        key=lambda each: (order.get(each.declared.scope, 0), split_order(each.declared.split), repr(each)),
    )
    declared = [each.declared for each in notes if each.declared.is_annotations]
    if seen.matched or seen.unmatched_rows:
        rule = "table"
    for name in ("path_column", "label_column", "keep_columns", "split_group"):
        if (given := getattr(options, name.replace("split_group", "group_column"))) and rule != "table":
            names = [given] if isinstance(given, str) else given
            if name not in ("keep_columns", "split_group") or not all(map(is_dicom_keyword, names)):
                raise UsageError(f"{flag(name)} needs a label file. Give one with --labels-from FILE.")
    for position, name in enumerate(options.keep_columns):
        if all(kind == "empty" for at, kind in seen.column_kinds if at == position) and is_dicom_keyword(name):
            raise UsageError(f"--keep-columns {name}: it is empty for every image. Name another tag or column.")
    if not (folders := _by_folder(seen)):
        raise UsageError(
            f"All images in {source} are left out by its lists of splits. To take none, add --splits-from none."
        )
    if options.group_column and not seen.grouped:
        raise UsageError(f"--split-group {options.group_column}: it is empty for every image. Name another column.")
    if options.split_folders:
        layout = given_layout(folders, dict(options.split_folders), options.label_level, bool(declared))
    else:
        layout = FolderLayout(has_splits_anywhere=True) if declared else _layout(folders, seen, rule, source, options)
    if options.pair and rule == "folder" and not options.has_label_rule and len(set(map(layout.class_of, folders))) < 2:
        rule = "none"  # the partner is the target
    unlabelled = _unlabelled_splits(seen, layout, rule)
    if not source.has_own_labels:
        for pairing in inputs.pairings:
            seen.sample.leave_out(pairing.is_partner)
        _check_reading(seen, search, layout, unlabelled, rule)
    if rule == "table":
        _check_matches(seen, _images_in(unlabelled, seen, layout), options, bool(declared))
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
        joined_classes(with_ids_from_one(notes) if kind is Objects else notes),
        class_map=inputs.class_map(),
        formerly_mapped=formerly_mapped(inputs),
        traits=frozenset(seen.traits),
    )
    facts = seen.target_facts + Counter({(LABEL, fact): n for fact, n in (seen.label_kinds + seen.traits).items()})
    labels, targets = settle_targets(labels, notes, facts, options, inputs.classes_dataset())
    _check_kinds(kinds, declared, labels)
    labels = kind.with_declarations(labels, declared)
    labels = settled_objects(labels, seen.traits, options)
    warnings = list(dict.fromkeys([*(warning for each in notes for warning in each.warnings), *labels.warnings]))
    has_several = isinstance(source, CombinedSource) or layout.exports or any(each.declared.scope for each in notes)
    split_names = _one_spelling({_split_of(place, layout) for place in seen.places}) if has_several else {}
    labelled = {
        split_names.get(split, split) for place in seen.places if (split := _split_of(place, layout)) not in unlabelled
    }
    profile = InputProfile(
        rule,
        layout,
        labels,
        frozenset(split_names.get(split, split) for split in unlabelled) - labelled,
        frozenset(split_names.get(split := _split_of(place, layout), split) for place in seen.places if place.has_row),
        options.has_groups or bool(seen.grouped),
        column_types,
        warnings,
        declared,
        replace(seen, places=Counter(), notes=notes, sample=FileSample()),
        split_names,
        targets=targets,
    )
    if bare := _check_mentions(profile, seen, options):
        warnings.append(f"{count(bare, 'image is', 'images are')} not annotated, and kept as having no objects.")
    scopes = sorted({each.declared.scope.rstrip("/") for each in notes} - {""})
    exports = ["/".join((*layout.wrapper, top)) for top in layout.exports]
    if seen.has_every_place and (names := input_names(source) or scopes or exports):
        notes[:0] = input_notes(names, seen.places, profile.split_of)
    return _with_carried_columns(profile, seen) if seen.carried else profile


def _with_carried_columns(profile: InputProfile, seen: ListingCounts) -> InputProfile:
    """A column that only some images have becomes a list, which is empty for the others."""
    types, images, splits = dict[str, str](), Counter[str](), set[str]()
    for (key, type, split), found in sorted(seen.carried.items()):
        if (first := types.setdefault(key, type)).removeprefix(LIST_OF) != type.removeprefix(LIST_OF):
            raise UsageError(f"The inputs have {key!r} as {first} and as {type}. Pick others with --keep-columns.")
        types[key] = max(first, type, key=len)
        images[key] += found
        splits.add(profile.split_of("", split))
    bare = profile.unlabelled_splits - splits
    wanted = sum(n for place, n in seen.places.items() if profile.split_of(place.folder, place.split) not in bare)
    if partial := [key for key in types if images[key] < wanted]:
        types |= {key: LIST_OF + types[key].removeprefix(LIST_OF) for key in partial}
        said = f"{some_of(partial, len(partial))}: as lists, which are empty where an input has none"
        profile.seen.notes.append(LabelNotes((("Columns", said),)))
    return replace(profile, carried_columns=types, splits_with_rows=profile.splits_with_rows - bare)


def _check_reading(
    seen: ListingCounts, search: LabelSearch, layout: FolderLayout, unlabelled: frozenset[str], rule: str
) -> None:
    """Raises UsageError where the files have another reading, or much of them would go unread."""
    source, options = search.source, search.options
    stated = {place.folder for place in seen.places if place.split and place.split not in unlabelled}
    held_out = {place.folder for place in seen.places if place.split in unlabelled} - stated
    bare = [
        name
        for name in seen.sample.named(UNCLAIMED)
        if (folder := folder_of(name)) in stated or not (folder in held_out or layout.split_of(folder) in unlabelled)
    ]
    has_classes = any(layout.from_class(place.folder) for place in seen.places)
    check_evidence(seen.sample, bare, search, "table" if rule == "table" else "folder" if has_classes else "none")
    folders = Counter[str]()
    for place, images in seen.places.items():
        folders[place.folder] += 0 if place.split and rule != "folder" else images
    if not (options.split_folders or options.splits_from):
        for own, inside in layout.by_export(+folders):
            check_split_words(own, inside, rule == "folder", str(source))
        if all(is_training(_split_of(place, layout)) for place in seen.places):
            check_unread_lists(seen.sample, source.root, options)
    if rule == "folder" and not options.label_level:
        check_class_level(layout, _by_folder(seen), str(source))


def _by_folder(seen: ListingCounts) -> Counter[str]:
    folders = Counter[str]()
    for place, images in seen.sampled().places.items():
        folders[place.folder] += images
    return folders


def _check_kinds(kinds: Counter[str], declared: list[Declarations], labels: LabelRules) -> None:
    found = sorted(kinds.keys() & VALUE_KINDS.keys() - {Value.kind, Captions.kind})
    if len({each.scope for each in declared}) > 1 and len(found) > 1:
        raise UsageError(
            f"One export has {found[0]} and another {found[1]}, which make no one dataset. Build each by itself."
        )
    if declared and kinds.keys() - VALUE_KINDS.keys() and labels.is_spatial:
        raise UsageError(
            "One input has annotations and another has labels, which make no one dataset. Build each by itself."
        )


def _check_mentions(profile: InputProfile, seen: ListingCounts, options: BuildOptions) -> int:
    """Returns how many images are kept as backgrounds. Raises UsageError if that is more than a quarter of a split."""
    if options.unannotated == "keep" and profile.labels.kind is not Objects:
        raise UsageError("--unannotated keep takes an image for one without objects, and these labels are no objects.")
    images, bare, examples = Counter[str](), Counter[str](), dict[str, str]()
    for place, found in sorted(seen.places.items()):
        images[split := profile.split_of(place.folder, place.split)] += found
        is_background = profile.unlisted(f"{place.folder}/") is not None or options.unannotated == "keep"
        if not place.has_label and is_background and split not in profile.unlabelled_splits:
            bare[split] += found
            examples[split] = place.folder
    for split in bare if not options.unannotated else ():
        if 4 * bare[split] > images[split]:
            raise UsageError(
                f"No annotation mentions {bare[split]:,} of the {count(images[split], 'image')} of {split}, such as "
                f"those in {examples[split] or 'the top folder'}. If they have no objects, add --unannotated keep. To "
                "leave them out, add --unannotated skip."
            )
    return 0 if options.unannotated == "skip" else bare.total()


def _one_spelling(splits: Collection[str]) -> dict[str, str]:
    """Exports that say val and valid mean one split. A dev or eval set may be a further one."""
    spellings = [split for split in splits if split in SPLITS and split not in ("dev", "eval")]
    kinds = Counter(map(split_kind, spellings))
    return {split: split_kind(split) for split in spellings if kinds[split_kind(split)] > 1}


def _check_targets(kind: type[Value], declared: list[Declarations], options: BuildOptions) -> None:
    if "keypoints" in options.targets and not any(each.keypoints for each in declared):
        raise UsageError("--targets keypoints: the annotations have none. Check them, or leave that out.")
    if lacking := [name for name in options.targets if name not in kind.offers]:
        raise UsageError(
            f"--targets {lacking[0]}: INPUT has no such annotations. Say where they are with --annotations."
        )


def _layout(
    folders: Counter[str], seen: ListingCounts, rule: str, source: Source, options: BuildOptions
) -> FolderLayout:
    inputs = input_names(source)
    layout = find_layout(folders, options.label_level, options.splits_from != "none", inputs)
    if rule == "folder" or _unlabelled_splits(seen, layout, rule):
        return layout
    # Where folders give no labels, it takes more to make them splits.
    layout = find_layout(folders, None, False, inputs)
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


def _folder_kinds(folders: Counter[str], layout: FolderLayout, source: Source) -> Counter[str]:
    names = Counter[str]()
    for folder, images in folders.items():
        if layout.split_of(folder) and (name := layout.class_of(folder)):
            names[name] += images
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


def _check_matches(seen: ListingCounts, unlabelled: int, options: BuildOptions, is_annotated: bool) -> None:
    if seen.matched and (options.unannotated or is_annotated) and seen.matched * 10 >= seen.unmatched_rows:
        return
    rows, unmatched_files = (
        seen.matched + seen.unmatched_rows,
        max(0, seen.images - seen.matched - unlabelled - seen.left_out),
    )
    is_expected = options.max_rejects.allows(seen.unmatched_rows + unmatched_files, rows + unmatched_files)
    if seen.matched * 10 < min(rows, seen.matched + unmatched_files) and not (seen.matched and is_expected):
        raise UsageError(
            f"{f'Only {seen.matched:,}' if seen.matched else 'None'} of {count(rows, 'label row')} "
            f"match one of the {count(seen.images, 'image')}. "
            f"For example, {seen.row_examples[0][1]}, and an image is {seen.file_examples[0]!r}. "
            "Check INPUT and the label file, or name the right column with --path-column."
        )

"""Stops a reading that the options, or the files that it leaves over, speak against. Each check raises UsageError."""

import functools
from collections import Counter
from collections.abc import Sequence

from shardwright.core.dicom_tags import is_dicom_keyword
from shardwright.core.errors import Candidate, UsageError
from shardwright.core.listing import FIELD_PREFIX, LabelNotes
from shardwright.core.splits import is_training
from shardwright.core.text import count, flag
from shardwright.core.values import VALUE_KINDS, Declarations, LabelRules, Value
from shardwright.core.vocabulary import is_side_folder
from shardwright.discovery.evidence import (
    LeftOver,
    check_held_out_labels,
    check_packed_files,
    check_unread_lists,
    lists_addresses,
)
from shardwright.discovery.file_sample import CLAIMED, UNCLAIMED, FileSample
from shardwright.discovery.folder_checks import (
    check_class_level,
    check_classes_in_names,
    check_classes_of_splits,
    check_editions,
    check_has_classes,
    other_dataset,
)
from shardwright.discovery.listing_counts import FolderKey, ListingCounts
from shardwright.discovery.places import Places
from shardwright.discovery.reading import Reading
from shardwright.discovery.split_checks import check_pooled_images, check_split_words
from shardwright.discovery.unlabelled import has_no_classes
from shardwright.features.captions import Captions
from shardwright.features.objects import Objects
from shardwright.labels.base import LabelSearch
from shardwright.labels.folders import parts_of
from shardwright.labels.search_area import folder_of
from shardwright.options.build import BuildOptions

_OTHER_COLUMNS = [Candidate(f"if column {at} names the images", path_column=str(at)) for at in range(1, 7)]
_OF_COPIES = "Those are the names of an export's copies, which may be resized or turned. Give its own images as INPUT."


def check_images(seen: ListingCounts, search: LabelSearch) -> None:
    where = str(search.source)
    if not seen.images and (path := lists_addresses(seen.sample, search)):
        raise UsageError(
            f"No images in {where}, and {path} lists web addresses, which Shardwright never fetches. Download them "
            "with img2dataset, and give its output folder as INPUT."
        )
    if not seen.images:
        others = f", only {count(seen.others.total(), 'other file')}" if seen.others else ""
        raise UsageError(
            f"No images in {where}{others}. Check the path of INPUT, and unpack any 7z or RAR archive first."
        )
    if not seen.places:
        raise UsageError(f"All images in {where} are left out by its lists of splits.", Candidate(splits_from="none"))


def check_columns(seen: ListingCounts, notes: Sequence[LabelNotes], options: BuildOptions) -> None:
    """Some source has to give each column that a flag names."""
    has_rows = bool(seen.matched or seen.unmatched_rows or options.label_files)
    for name in ("path_column",) if options.has_only_wildcard_labels else ("path_column", "label_column"):
        if getattr(options, name) and not has_rows:
            raise UsageError(f"{flag(name)} needs a label file. Give one with --labels-from FILE.")
    if seen.unmatched_rows and not seen.matched:
        return  # which is the greater fault
    known = {name for each in notes for name in each.obeyed}
    has_fields = any(place.has_fields for place in seen.places)
    for name, option in options.field_flags.items():
        if not (has_fields or is_dicom_keyword(name) or FIELD_PREFIX + name in known):
            raise _no_columns(option, notes, has_rows, name)
    if options.group_column and not seen.grouped:
        raise UsageError(f"--split-group {options.group_column}: it is empty for every image. Name another column.")
    # A table's column may be empty. Anything else that is, is likelier a slip.
    for name in (name for name in options.keep_columns if FIELD_PREFIX + name not in known):
        if seen.facts(FIELD_PREFIX + name).kinds.keys() <= {"empty"}:
            raise UsageError(f"--keep-columns {name}: it is empty for every image. Name another tag or column.")


def _no_columns(option: str, notes: Sequence[LabelNotes], has_rows: bool, name: str) -> UsageError:
    if any(each.declared.is_annotations for each in notes):
        return UsageError(
            f"The annotations have no columns, and so no {name!r} for {option}; COCO JSON and tables do. Give a table "
            "with --labels-from, beside --annotations. To take groups from the images' paths, give --group-pattern."
        )
    if has_rows:
        return UsageError(f"No table has a column {name!r}. Correct {option}.")
    return UsageError(f"{option} needs a label file. Give one with --labels-from FILE.")


def check_left_over_files(seen: ListingCounts, places: Places, search: LabelSearch, rule: str) -> None:
    """In the input as a whole, and in each of several by itself."""
    check_packed_files(seen.sample, search, has_classes=len(places.class_sizes) > 1)
    own_rows = {name for name, own in search.source.inputs if own.has_own_labels}
    samples = {name: sample for name, sample in sorted(seen.input_samples.by_input.items()) if name not in own_rows}
    for name, sample in {**samples, "": seen.sample}.items():
        if search.partners:
            sample = sample.without(lambda file: search.is_partner(search.source.root, file.name))
        images, held_out = _without_label(sample, places)
        if rule == "table":
            images = [name for name in images if not _is_aside(name, places)]
        class_of = functools.cache(places.layout.class_of)
        classes = {name: class_of(folder_of(name)) for name in images} if rule == "folder" else {}
        LeftOver(sample, images, search.within(name), rule == "table", classes).check()
        if name and images and any(each.declared.is_annotations for each in seen.notes):
            _check_input_is_annotated(name, sample, search)
        if rule == "folder" and not search.options.has_label_rule:
            check_held_out_labels(sample, held_out, set(places.class_sizes), search)


def _check_input_is_annotated(name: str, sample: FileSample, search: LabelSearch) -> None:
    if not (sample.totals[CLAIMED] or search.options.unannotated or search.options.has_label_rule):
        raise UsageError(
            f"{search.source.root.real_path(name)} has no annotations, and another input has.",
            Candidate(unannotated="skip"),
            Candidate("if its images have no objects", unannotated="keep"),
        )


def _is_aside(image: str, places: Places) -> bool:
    """In a side folder that an export's own description leaves out."""
    return FolderKey(folder := folder_of(image)) not in places.counts and any(map(is_side_folder, parts_of(folder)))


def _without_label(sample: FileSample, places: Places) -> tuple[list[str], list[str]]:
    """The sample's unclaimed images: those that need a label, and those of a split without labels."""
    unlabelled = places.unlabelled_splits
    stated = {place.folder for place in places.counts if place.split and place.split not in unlabelled}
    held_out = {place.folder for place in places.counts if place.split in unlabelled}
    needing, others = list[str](), list[str]()
    for name in sample.named(UNCLAIMED):
        folder = folder_of(name)
        needs_label = folder in stated or not (folder in held_out or places.layout.split_of(folder) in unlabelled)
        (needing if needs_label else others).append(name)
    return needing, others


def check_folders(seen: ListingCounts, places: Places, search: LabelSearch) -> None:
    """For folders that may be splits, and for another level that may be the class."""
    options, layout = search.options, places.layout
    class_folders = places.class_folders
    if not (options.states_splits or options.splits_from):
        others = Counter[str]()
        for place, images in places.counts.items():
            if not (place.split or places.takes_folder(place)):
                others[place.folder] += images
        for folders, are_classes in ((class_folders, True), (others, False)):
            for own, inside in layout.by_export(folders):
                check_split_words(own, inside, are_classes, search.source)
        if layout.has_splits_anywhere and not (options.drop_duplicates or search.source.names):
            stated = {place.folder for place in places.counts if place.split}
            check_pooled_images(seen.sample, layout, stated, search)
        if all(map(is_training, places.splits)):
            check_unread_lists(seen.sample, search)
    if class_folders and not layout.level and not has_no_classes(places, seen.sample, search):
        check_class_level(layout, class_folders, search)
        check_classes_in_names(places, seen.sample, search)
        check_editions(places, seen.sample, search)


def check_classes(seen: ListingCounts, places: Places, search: LabelSearch) -> None:
    """Where folders give them all."""
    options = search.options
    if "" in places.folder_inputs:
        check_has_classes(places, seen.sample, search)
        if not (options.label_level or options.class_map or options.classes):
            check_classes_of_splits(places, str(search.source))


def check_matches(seen: ListingCounts, places: Places, options: BuildOptions, is_annotated: bool) -> None:
    if seen.matched and (options.unannotated or is_annotated) and seen.matched * 10 >= seen.unmatched_rows:
        return
    rows = seen.matched + seen.unmatched_rows
    unmatched_files = max(0, seen.images - seen.matched - places.needing_no_row - seen.left_out)
    is_expected = options.max_rejects.allows(seen.unmatched_rows + unmatched_files, rows + unmatched_files)
    if seen.matched * 10 < min(rows, seen.matched + unmatched_files) and not (seen.matched and is_expected):
        raise UsageError(
            f"{f'Only {seen.matched:,}' if seen.matched else 'None'} of {count(rows, 'label row')} "
            f"match one of the {count(seen.images, 'image')}. "
            f"For example, {seen.row_examples[0][1]}, and an image is {seen.file_examples[0]!r}. "
            f"{_OF_COPIES if '.rf.' in seen.row_examples[0][1] else 'Check INPUT and the label file.'}",
            *([] if is_annotated else _OTHER_COLUMNS),
        )


def check_targets(kind: type[Value], declared: list[Declarations], options: BuildOptions) -> None:
    if "keypoints" in options.targets and not any(each.keypoints for each in declared):
        raise UsageError("--targets keypoints: the annotations have none.", Candidate(targets=None))
    if lacking := [name for name in options.targets if name not in kind.offers]:
        raise UsageError(
            f"--targets {lacking[0]}: INPUT has no such annotations. If they lie elsewhere, name them with "
            "--annotations.",
            Candidate(targets=None),
        )


def check_kinds(kinds: Counter[str], declared: list[Declarations], labels: LabelRules) -> None:
    found = sorted(kinds.keys() & VALUE_KINDS.keys() - {Value.kind, Captions.kind})
    if len({each.scope for each in declared}) > 1 and len(found) > 1:
        raise UsageError(
            f"One export has {found[0]} and another {found[1]}, which make no one dataset. Build each by itself."
        )
    if declared and kinds.keys() - VALUE_KINDS.keys() and labels.is_spatial:
        raise UsageError(
            "One input has annotations and another has labels, which make no one dataset. Build each by itself."
        )


def backgrounds(reading: Reading, places: Places, search: LabelSearch) -> int:
    """How many images are kept as having no objects. Unasked, that may be a quarter of a split at most."""
    options = search.options
    if options.unannotated == "keep" and reading.labels.kind is not Objects:
        raise UsageError("--unannotated keep takes an image for one without objects, and these labels are no objects.")
    if options.unannotated == "skip":
        return 0
    images, bare, examples = Counter[str](), Counter[str](), dict[str, str]()
    for place, found in sorted(places.counts.items()):
        images[split := reading.split_of(place.folder, place.split)] += found
        is_background = options.unannotated or reading.unlisted(f"{place.folder}/") is not None
        if not place.has_label and is_background and split not in reading.unlabelled_splits:
            bare[split] += found
            examples[split] = place.folder
    for split in bare:
        if 4 * bare[split] > images[split] and not options.unannotated:
            raise UsageError(
                f"No annotation mentions {bare[split]:,} of the {count(images[split], 'image')} of {split}, such as "
                f"those in {examples[split] or 'the top folder'}.",
                *other_dataset(places, search),
                Candidate(unannotated="skip"),
                Candidate("if those have no objects", unannotated="keep"),
            )
    return bare.total()

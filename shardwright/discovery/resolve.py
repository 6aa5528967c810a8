"""Decides how the input is read, from the options and a bounded summary of its rows."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import msgspec

from shardwright.core.errors import UsageError
from shardwright.core.listing import FIELD_PREFIX, GROUP, LabelNotes
from shardwright.core.names import LIST_OF, column_type
from shardwright.core.splits import split_order
from shardwright.core.text import count, some_of
from shardwright.core.values import LABEL, VALUE_KINDS, LabelRules, NamedTarget, main_target
from shardwright.discovery import reading_checks as checks
from shardwright.discovery.band_words import check_band_words
from shardwright.discovery.channels import check_channels
from shardwright.discovery.class_levels import is_last_the_class
from shardwright.discovery.listing_counts import FolderKey, ListingCounts
from shardwright.discovery.places import Places, find_places, folder_kinds
from shardwright.discovery.reading import Reading
from shardwright.discovery.repeated_exports import check_repeated_exports
from shardwright.discovery.several_inputs import check_class_names, input_notes, one_spelling
from shardwright.discovery.strays import find_strays, without_strays
from shardwright.discovery.summary import Summary
from shardwright.discovery.table_keys import check_unread_keys, key_candidates
from shardwright.discovery.targets import NamedTargets, named_targets, settle_targets
from shardwright.discovery.taught_pattern import check_last_wildcard, class_wildcard, no_class, pattern_notes
from shardwright.discovery.unlabelled import are_unlabelled
from shardwright.discovery.videos import check_videos
from shardwright.features.object_reading import settled_objects
from shardwright.labels.base import LabelSearch
from shardwright.options.build import BuildOptions


def resolve(options: BuildOptions, summary: Summary) -> Reading | UsageError:
    """The reading, or the evidence against one. It changes nothing, so it can be tried again with other options."""
    try:
        return _reading(options, replace(summary, search=replace(summary.search, options=options)))
    except UsageError as evidence:
        return evidence


def _reading(options: BuildOptions, summary: Summary) -> Reading:
    seen, search, source = summary.counts, summary.search, summary.search.source
    check_videos(seen, search)
    check_channels(seen.sample, search)
    checks.check_images(seen, search)
    notes = _in_order(seen.notes, source.names)
    checks.check_columns(seen, notes, options)
    declared = [each.declared for each in notes if each.declared.is_annotations]
    targets = named_targets(notes, seen, options)
    main = None if declared or _has_annotations(seen) else main_target(targets)
    rule = _rule(seen, options, bool(declared))
    strays = find_strays(seen, search, has_rows=rule == "table")
    seen = without_strays(seen, strays, has_rows=rule == "table")
    places = find_places(_labelled_by(main, seen.places), search, rule, bool(declared))
    rule, places = _without_false_classes(rule, places, seen, search)
    if not source.has_own_labels:
        check_last_wildcard(places, search)
        check_band_words(seen, search)
    if not source.has_own_labels and (seen.matched or not seen.unmatched_rows):  # or else that is the fault
        checks.check_left_over_files(seen, places, search, rule)
        check_unread_keys(seen.sample, places, search)
        checks.check_folders(seen, places, search)
    if rule == "table" or seen.unmatched_rows:
        _check_matches(seen, places, search, bool(declared))
    if declared and not source.has_own_labels:
        check_repeated_exports(seen.sample, places, notes, search)
    check_class_names(notes, source.root.real_path, options)
    checks.check_classes(seen, places, search)
    labels, named = _rules(summary, places, rule, notes, targets, main)
    reading = Reading(
        rule=rule,
        layout=places.layout,
        folder_inputs=places.folder_inputs,
        strays=strays,
        labels=labels,
        targets=named,
        declared=declared,
        partners=dict(sorted(seen.partners, key=lambda pair: pair[0])),
        notes=notes,
        warnings=list(dict.fromkeys([*(warning for each in notes for warning in each.warnings), *labels.warnings])),
    )
    reading = _with_splits(reading, places, has_several_inputs=any(name for name, _ in source.inputs))
    reading = _with_carried_columns(_with_fields(reading, seen, options), seen)
    return _with_remarks(reading, places, summary)


def _without_false_classes(rule: str, places: Places, seen: ListingCounts, search: LabelSearch) -> tuple[str, Places]:
    """Where the first folder is no class. Beside --pair, the partner is then the target."""
    if rule != "folder" or search.options.has_label_rule:
        return rule, places
    named = class_wildcard(seen.sample, places, search)
    if search.options.pair and (named or not _has_several_classes(places)):
        return "none", replace(places, folder_inputs=())
    if named:
        raise no_class(named)
    if are_unlabelled(places, seen.sample, search):
        return "none", find_places(seen.places, search, "none", False)
    if is_last_the_class(places.layout, places.class_folders):
        return rule, replace(places, layout=msgspec.structs.replace(places.layout, level=-1))
    return rule, places


def _check_matches(seen: ListingCounts, places: Places, search: LabelSearch, is_annotated: bool) -> None:
    """Rows that name no image may have keys."""
    try:
        checks.check_matches(seen, places, search.options, is_annotated)
    except UsageError as stop:
        keys = [] if is_annotated else key_candidates(seen.sample, search)
        raise UsageError(stop.message, *keys, *stop.candidates) from None


def _in_order(notes: Sequence[LabelNotes], inputs: Sequence[str]) -> list[LabelNotes]:
    """The ids of the first input win, and within it those of the training split."""
    order = {f"{name}/": at for at, name in enumerate(inputs)}
    return sorted(
        notes, key=lambda each: (order.get(each.declared.scope, 0), split_order(each.declared.split), repr(each))
    )


def _has_annotations(seen: ListingCounts) -> bool:
    return any(VALUE_KINDS[kind].offers for kind in seen.facts(LABEL).kinds.keys() & VALUE_KINDS.keys())


def _rule(seen: ListingCounts, options: BuildOptions, is_annotated: bool) -> str:
    """Where the labels come from. Beside labels in the paths, or none, a table gives only fields."""
    if is_annotated and options.labels_from != "none":
        return "table"
    if options.has_only_wildcard_labels:
        return "wildcards"
    if options.label_pattern:
        return "pattern"
    if options.labels_from in ("filename", "none"):
        return str(options.labels_from)
    has_rows = options.label_files or seen.matched or seen.unmatched_rows
    return "table" if has_rows and not options.has_label_in_path else "folder"


def _labelled_by(main: NamedTarget | None, places: Mapping[FolderKey, int]) -> Mapping[FolderKey, int]:
    """Where the first target has a name, any cell of a target makes its row a labelled one."""
    if not main:
        return places
    counts = Counter[FolderKey]()
    for place, images in places.items():
        counts[place._replace(has_label=place.has_label or place.has_targets)] += images
    return counts


def _has_several_classes(places: Places) -> bool:
    return len(set(map(places.layout.class_of, places.class_folders))) > 1


def _rules(
    summary: Summary,
    places: Places,
    rule: str,
    notes: Sequence[LabelNotes],
    targets: Sequence[NamedTarget],
    main: NamedTarget | None,
) -> tuple[LabelRules, NamedTargets]:
    """Of the first target, and of the further ones."""
    options, facts = summary.search.options, summary.counts.facts(LABEL)
    declared = [each.declared for each in notes if each.declared.is_annotations]
    if rule == "none":
        facts = facts._replace(kinds=Counter({"none": 1}))
    elif places.folder_inputs:
        facts = facts._replace(kinds=facts.kinds + folder_kinds(places))
    labels, named = settle_targets(summary, facts, notes, targets, main)
    checks.check_targets(labels.kind, declared, options)
    checks.check_kinds(facts.kinds, declared, labels)
    return settled_objects(labels.kind.with_declarations(labels, declared), facts.traits, options), named


def _with_splits(reading: Reading, places: Places, has_several_inputs: bool) -> Reading:
    if has_several_inputs or places.layout.exports or any(each.declared.scope for each in reading.notes):
        reading = replace(reading, split_names=one_spelling(places.splits))
    names, unlabelled = reading.split_names, places.unlabelled_splits
    labelled = {names.get(split, split) for split in places.splits - unlabelled}
    with_rows = (place for place in places.counts if place.has_row or place.has_fields)
    return replace(
        reading,
        unlabelled_splits=frozenset(names.get(split, split) for split in unlabelled) - labelled,
        splits_with_rows=frozenset(reading.split_of(place.folder, place.split) for place in with_rows),
    )


def _with_fields(reading: Reading, seen: ListingCounts, options: BuildOptions) -> Reading:
    kept = {name: column_type(seen.facts(FIELD_PREFIX + name).kinds) for name in options.keep_columns}
    per_caption = [name for name in kept if seen.per_caption[FIELD_PREFIX + name]]
    kept |= {name: "bytes" for name in per_caption if kept[name].startswith(LIST_OF)}  # a record has no list of lists
    said = f"{some_of(per_caption, len(per_caption))}: as lists, with a value for each caption"
    return replace(
        reading,
        kept=kept,
        per_caption=frozenset(per_caption),
        group=FIELD_PREFIX + options.group_column if options.group_column else GROUP,
        has_groups=options.has_groups or bool(seen.grouped),
        notes=[*reading.notes, LabelNotes((("Columns", said),))] if per_caption else reading.notes,
    )


def _with_carried_columns(reading: Reading, seen: ListingCounts) -> Reading:
    """A column that only some images have becomes a list, which is empty for the others."""
    if not seen.carried:
        return reading
    types, images, splits = dict[str, str](), Counter[str](), set[str]()
    for (key, type, split), found in sorted(seen.carried.items()):
        if (first := types.setdefault(key, type)).removeprefix(LIST_OF) != type.removeprefix(LIST_OF):
            raise UsageError(f"The inputs have {key!r} as {first} and as {type}. Pick others with --keep-columns.")
        types[key] = max(first, type, key=len)
        images[key] += found
        splits.add(reading.split_of("", split))
    bare = reading.unlabelled_splits - splits
    wanted = sum(n for place, n in seen.places.items() if reading.split_of(place.folder, place.split) not in bare)
    if partial := [key for key in types if images[key] < wanted]:
        types |= {key: LIST_OF + types[key].removeprefix(LIST_OF) for key in partial}
        said = f"{some_of(partial, len(partial))}: as lists, which are empty where an input has none"
        reading = replace(reading, notes=[*reading.notes, LabelNotes((("Columns", said),))])
    return replace(reading, carried=types, splits_with_rows=reading.splits_with_rows - bare)


def _with_remarks(reading: Reading, places: Places, summary: Summary) -> Reading:
    """For the summary: a line for each input, and how many images are backgrounds."""
    warnings, notes, layout = list(reading.warnings), list[LabelNotes](), reading.layout
    if bare := checks.backgrounds(reading, places, summary.search):
        warnings.append(f"{count(bare, 'image is', 'images are')} not annotated, and kept as having no objects.")
    scopes = sorted({each.declared.scope.rstrip("/") for each in reading.notes} - {""})
    exports = ["/".join((*layout.wrapper, top)) for top in layout.exports]
    if summary.counts.has_every_place:
        notes += input_notes(summary.search.source.names or scopes or exports, places.counts, reading.split_of)
    if reading.rule == "none" and not (summary.search.options.labels_from or reading.partners):
        notes.append(LabelNotes((("Labels", "none were found; --labels-from or --annotations names any elsewhere"),)))
    notes += pattern_notes(summary.counts.sample, places, reading.rule, summary.search)
    notes += (LabelNotes(((f"In {start[:-1]}", "class folders"),)) for start in reading.folder_inputs if start)
    return replace(reading, warnings=warnings, notes=[*notes, *reading.notes])

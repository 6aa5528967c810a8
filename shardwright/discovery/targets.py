"""The targets of a dataset. All are settled alike, and the first is the one that a sample holds as its label."""

import dataclasses
import math
from bisect import bisect_right
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple, Self

from msgspec.structs import replace

from shardwright.core.errors import Candidate, UsageError
from shardwright.core.listing import LabelNotes
from shardwright.core.names import SEPARATORS
from shardwright.core.text import some_of
from shardwright.core.values import (
    LABEL,
    OTHERS,
    TARGET_PREFIX,
    VALUE_KINDS,
    LabelRules,
    NamedTarget,
    Value,
    check_class_map,
)
from shardwright.discovery.class_ids import first_id, given_ids, joined_classes, keeping_ids, number_classes
from shardwright.discovery.listing_counts import ColumnFacts, ListingCounts
from shardwright.discovery.several_inputs import with_ids_from_one
from shardwright.discovery.summary import Summary
from shardwright.features.captions import Captions
from shardwright.features.labels import LENGTH, LIST, NUMBERS, ClassLabel, Number, Tags, Vector
from shardwright.features.masks import Segmentation
from shardwright.features.objects import Objects
from shardwright.features.schema import Features
from shardwright.options.build import BuildOptions
from shardwright.options.labels import VERBATIM_TYPES

ClassIds = dict[str, int]
_MOST_BINS = 12


@dataclass(frozen=True)
class NamedTargets:
    """Each mapping is by the name of the sample's value."""

    names: Mapping[str, str] = field(default_factory=dict)  # in the user's order. A plain vector's is empty.
    further: Mapping[str, LabelRules] = field(default_factory=dict)
    previous: Mapping[str, ClassIds] = field(default_factory=dict)  # under --update
    class_map: Mapping[str, str] = field(default_factory=dict)  # as it was given

    def continuing(self, old: Features) -> Self:
        return dataclasses.replace(self, previous=_classes_by_source(old))

    def unmapped(self) -> Self:
        plain = {name: replace(rules, class_map={}, classes=None) for name, rules in self.further.items()}
        return type(self)(self.names, plain)

    def identity(self) -> list[object]:
        """What changes their labels without showing in the rows."""
        return [(name, rules.classes, rules.declared, rules.class_map) for name, rules in self.further.items()]

    def column_of(self, value: str) -> str:
        """Where the rows hold it."""
        return TARGET_PREFIX + name if (name := self.names.get(value)) else value

    def planned(
        self, rules: Mapping[str, LabelRules], classes: Mapping[str, ClassIds], with_empty_cells: Collection[str]
    ) -> dict[str, NamedTarget]:
        return {
            value: NamedTarget(
                name,
                rules[value].kind.kind,
                tuple(classes.get(value, {}).items()),
                rules[value].length,
                has_empty_cells=value in with_empty_cells,
            )
            for value, name in self.names.items()
        }

    def class_ids(self, used: Iterable[tuple[str, str]], options: BuildOptions) -> dict[str, ClassIds]:
        """Of the further ones. `used` pairs the name of a value with one of its classes."""
        pairs, found = list(used), {}
        for value, rules in self.further.items():
            own = {name for of, name in pairs if of == value}
            found[value] = ids = number_classes(own, rules, [], options)[0]
            if value in self.previous:
                kept = keeping_ids(self.previous[value], ids, is_given=bool(rules.classes))[0]
                found[value] = {name: id for name, id in kept.items() if name in ids or not options.drop_unused_classes}
        return found

    def check_class_map(self, classes: Mapping[str, Collection[str]], main: LabelRules) -> None:
        """`classes` are those of the input. Each name in --class-map must belong to one target."""
        is_mask = main.kind is Segmentation  # its classes were checked with its values
        for old in self.class_map:
            if value := _target_of(old, self.names):
                if old not in main.formerly_mapped:
                    check_class_map([old.removeprefix(f"{self.names[value]}:")], classes[value])
            elif not is_mask:
                check_class_map([old], {name for each in classes.values() for name in each} | main.formerly_mapped)
                having = [self.names.get(value, main.kind.kind) for value, each in classes.items() if old in each]
                if len(having) > 1:
                    raise UsageError(
                        f"--class-map: {' and '.join(having)} each have a class {old!r}. Say which is meant, as in "
                        f"{having[-1]}:{old}={self.class_map[old]}."
                    )


def _classes_by_source(features: Features) -> dict[str, ClassIds]:
    return {each.source: each.classes for each in features.further_targets.values()}


def _target_of(old: str, names: Mapping[str, str]) -> str:
    """The value that an entry such as sex:m is for."""
    return next((value for value, name in names.items() if name and old.startswith(f"{name}:")), "")


def named_targets(notes: Sequence[LabelNotes], seen: ListingCounts, options: BuildOptions) -> list[NamedTarget]:
    """Those of all inputs, each with the classes of them all."""
    found: dict[str, list[NamedTarget]] = {}
    for each in (target for own in notes for target in own.targets):
        found.setdefault(each.name, []).append(each)
    if not found and any(seen.facts(TARGET_PREFIX + each.name).kinds for each in options.named_targets):
        found = {each.name: [each] for each in options.named_targets}  # they were fields
        if lacking := [name for name in found if not seen.facts(TARGET_PREFIX + name).kinds]:
            raise UsageError(f"--label-column {lacking[0]}: it is empty for every image. Name another column.")
    if from_paths := {each.name: [each] for each in options.named_targets if each.name in options.wildcards}:
        order = [each.name for each in options.named_targets]
        found |= from_paths
        found = {name: found[name] for name in (*order, *found) if name in found}
    if options.has_name_beside_annotations:
        found[LABEL] = [NamedTarget(LABEL, options.label_type or ClassLabel.kind)]
    for name, alike in found.items():
        if len(types := {each.type for each in alike}) > 1:
            raise UsageError(
                f"The inputs disagree on the type of {name!r}: {' or '.join(sorted(types))}. Build each by itself."
            )
    return [
        replace(alike[0], classes=tuple(joined_classes(LabelNotes(classes=each.classes) for each in alike).items()))
        for alike in found.values()
    ]


def settle_targets(
    summary: Summary,
    of_label: ColumnFacts,
    notes: Sequence[LabelNotes],
    targets: Sequence[NamedTarget],
    main: NamedTarget | None,
) -> tuple[LabelRules, NamedTargets]:
    """The rules of the first target, and all the others. Without `main`, the first is the plain label."""
    options, seen, dataset = summary.search.options, summary.counts, summary.classes_dataset
    names = {LABEL if each is main else TARGET_PREFIX + each.name: each.name for each in targets}
    ids = {name: each.classes for name, each in dataset.named_targets.items()} if dataset is not None else {}
    rules: dict[str, LabelRules] = {}
    for value, each in zip(names, targets, strict=True):
        facts = seen.facts(TARGET_PREFIX + each.name)
        own = _rules_for(each.type, facts.joined(of_label) if each is main else facts, has_classes=False)
        rules[value] = replace(own, classes=ids.get(each.name) or None, declared=dict(each.classes))
    if not main:
        rules[LABEL] = _plain_rules(of_label, notes, options, bool(summary.classes))
    first = rules.pop(LABEL)
    if first.kind is Vector and not main:
        names = {LABEL: "", **names}
    _check_options(first, notes, targets, summary, main)
    first = replace(
        first,
        classes=first.classes or given_ids(summary.classes, first_id(first.kind, options)),
        class_map=_class_map_of(LABEL, summary.class_map, names, first),
        formerly_mapped=summary.formerly_mapped,
    )
    further = {
        value: replace(own, class_map=_class_map_of(value, summary.class_map, names, first))
        for value, own in rules.items()
    }
    return first, NamedTargets(names, further, class_map=summary.class_map)


def _plain_rules(
    facts: ColumnFacts, notes: Sequence[LabelNotes], options: BuildOptions, has_classes: bool
) -> LabelRules:
    """Of annotations, or of a label without a name. Values that have their kind already decide it."""
    type = Captions.kind if options.wants_only_captions else options.label_type or ""
    if known := facts.kinds.keys() & VALUE_KINDS.keys():
        type = max(known, key=lambda kind: (len(VALUE_KINDS[kind].offers), kind != Value.kind, kind))
    rules = _rules_for(type, facts, has_classes)
    return replace(rules, declared=joined_classes(with_ids_from_one(notes) if rules.kind is Objects else notes))


def _rules_for(type: str, facts: ColumnFacts, has_classes: bool) -> LabelRules:
    """Without a type, the cells show it."""
    kinds, length = facts.kinds, 0
    singles = kinds["fraction"] + kinds["whole"]
    if type == Vector.kind or (type in ("", Number.kind) and kinds[NUMBERS] > singles):
        lengths = {int(trait.removeprefix(LENGTH)): n for trait, n in facts.traits.items() if trait.startswith(LENGTH)}
        type, length = Vector.kind, max(sorted(lengths), key=lengths.__getitem__, default=1)
    elif not type and kinds[LIST]:
        type = Tags.kind
    elif not type:
        # A few words among the numbers are slips, and must not turn every number into a class.
        is_float = kinds["fraction"] and singles > kinds["word"] and not has_classes
        type = Number.kind if is_float else ClassLabel.kind
    separator = next((each for each in SEPARATORS if facts.separators[each]), None)
    return LabelRules(VALUE_KINDS[type], separator=separator, length=length, traits=frozenset(facts.traits))


def _class_map_of(
    value: str, class_map: Mapping[str, str], names: Mapping[str, str], first: LabelRules
) -> dict[str, str]:
    """An entry without a target's name is for all. A bare * is for the first alone, and so are a mask's values."""
    shared = {old: new for old, new in class_map.items() if not _target_of(old, names)}
    if value != LABEL:
        shared = {} if first.kind is Segmentation else {old: new for old, new in shared.items() if old != OTHERS}
    own = (old for old in class_map if _target_of(old, names) == value)
    return shared | {old.removeprefix(f"{names[value]}:"): class_map[old] for old in own}


def _check_options(
    first: LabelRules,
    notes: Sequence[LabelNotes],
    targets: Sequence[NamedTarget],
    summary: Summary,
    main: NamedTarget | None,
) -> None:
    options = summary.search.options
    if options.named_targets and not targets:
        name = options.named_targets[0].name
        raise UsageError(f"--label-column {name}: the input has no such column. Give --labels-from.")
    if main and any(each.classes and not each.targets for each in notes):
        raise UsageError("One input has several targets and another has one label. Build each by itself.")
    if first.kind in (Number, Vector) and options.classes:
        raise UsageError("Float labels have no classes.", Candidate(classes=None))
    if first.kind.kind in VERBATIM_TYPES and options.classes and summary.classes_dataset is None:
        raise UsageError("Text has no classes.", Candidate(classes=None))
    if options.each_row and first.is_spatial:
        raise UsageError(
            "--each-row is for labels and text. An image's objects and masks stay together.", Candidate(each_row=None)
        )
    if options.each_row and not (summary.counts.matched or summary.counts.unmatched_rows):
        raise UsageError("--each-row needs a table. Give one with --labels-from FILE.")
    obeyed = {name for each in notes for name in each.obeyed}
    if options.image_column and "image_column" not in obeyed:
        raise UsageError("--image-column: the input has no columns to take images from.", Candidate(image_column=None))
    if options.box_angle and "box_angle" not in obeyed:
        raise UsageError(
            "--box-angle is for COCO boxes of five numbers, and the input has none.", Candidate(box_angle=None)
        )
    if options.box_format and "box_format" not in obeyed:
        raise UsageError("--box-format is for a column of objects, and the input has none.", Candidate(box_format=None))
    if options.image_columns[1:] and not summary.counts.partners:
        raise UsageError(f"--image-column {options.image_column}: the input has no such columns of images. Use --pair.")


class Bins(NamedTuple):
    """Of a histogram with round edges. Each holds its lower edge, and the last its upper one too."""

    edges: tuple[float, ...]
    least: float
    greatest: float

    @classmethod
    def between(cls, least: float, greatest: float) -> Self:
        rough = max((greatest - least) / _MOST_BINS, max(abs(least), abs(greatest)) * 1e-6, 1e-30)
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough)
        first, last = math.floor(least / step), math.ceil(greatest / step)
        edges = [float(f"{at * step:.9g}") for at in range(first, max(last, first + 1) + 1)]
        return cls((least, least) if least == greatest else tuple(edges), least, greatest)

    def place(self, number: float) -> int:
        return bisect_right(self.edges, number, 1, len(self.edges) - 1) - 1

    @property
    def titles(self) -> list[str]:
        return [f"{low:.9g} to {high:.9g}" for low, high in pairwise(self.edges)]


def in_words(type: str, classes: Mapping[str, int], bins: Bins | None, length: int | None) -> str:
    if type in VERBATIM_TYPES:
        return type
    if bins:
        what = f"vector of {length:,} floats" if type == Vector.kind else type
        return f"{what} from {bins.least:.7g} to {bins.greatest:.7g}"
    return f"{type}: {some_of((f'{name}={id}' for name, id in classes.items()), len(classes), 8) or 'none'}"

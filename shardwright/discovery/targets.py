"""Several targets for one image. The main one is the sample's label, and each further one has rules of its own."""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple, Self

from msgspec.structs import replace

from shardwright.core.errors import UsageError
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
    check_class_map,
    main_target,
)
from shardwright.discovery.class_ids import joined_classes, keeping_ids, number_classes
from shardwright.features.labels import LENGTH, LIST, NUMBERS, ClassLabel, Number, Tags, Vector
from shardwright.features.masks import Segmentation
from shardwright.features.schema import Features
from shardwright.options.build import BuildOptions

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
        return type(self)(self.names, self.further, _classes_by_source(old), self.class_map)

    def unmapped(self) -> Self:
        plain = {name: replace(rules, class_map={}, classes=None) for name, rules in self.further.items()}
        return type(self)(self.names, plain)

    def identity(self) -> list[object]:
        """What changes their labels without showing in the rows."""
        return [(name, rules.classes, rules.declared, rules.class_map) for name, rules in self.further.items()]

    def planned(self, main: LabelRules, classes: Mapping[str, ClassIds]) -> dict[str, NamedTarget]:
        rules = {LABEL: main, **self.further}
        return {
            value: NamedTarget(name, rules[value].kind.kind, tuple(classes.get(value, {}).items()), rules[value].length)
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


def settle_targets(
    labels: LabelRules,
    notes: Sequence[LabelNotes],
    facts: Counter[tuple[str, str]],
    options: BuildOptions,
    given: Features | None,
) -> tuple[LabelRules, NamedTargets]:
    """`facts` are counted by the name of the value. `given` is the schema of the dataset that --classes names."""
    targets = _joined_targets(notes, options)
    _check_options(labels, notes, targets, options)
    if options.image_columns[1:] and not any(fact == "image" for _, fact in facts):
        raise UsageError(f"--image-column {options.image_column}: the input has no such columns of images. Use --pair.")
    main = None if labels.kind.offers else main_target(targets)
    names = {LABEL if each is main else TARGET_PREFIX + each.name: each.name for each in targets}

    def facts_of(value: str) -> Counter[str]:
        return Counter({fact: number for (name, fact), number in facts.items() if name == value})

    def class_map(value: str) -> dict[str, str]:
        is_shared = labels.kind is not Segmentation
        return {
            old.removeprefix(f"{names[value]}:" if owner else ""): new
            for old, new in sorted(labels.class_map.items(), key=lambda pair: bool(_target_of(pair[0], names)))
            if (owner := _target_of(old, names)) == value
            or (not owner and (value == LABEL or (is_shared and old != OTHERS)))
        }

    ids = {} if given is None else {name: each.classes for name, each in given.named_targets.items()}
    further = {
        value: replace(
            _typed(LabelRules(ClassLabel), each.type, facts_of(value)),
            classes=ids.get(each.name) or None,
            separator=next((separator for separator in SEPARATORS if facts[value, separator]), None),
            declared=dict(each.classes),
            class_map=class_map(value),
        )
        for value, each in zip(names, targets, strict=True)
        if each is not main
    }
    rules = replace(labels, class_map=class_map(LABEL))
    if main:
        rules = _typed(replace(rules, classes=ids.get(main.name) or rules.classes), main.type, facts_of(LABEL))
    elif labels.kind in (ClassLabel, Number, Tags) and facts[LABEL, NUMBERS] > _singles(facts_of(LABEL)):
        rules, names = _typed(rules, Vector.kind, facts_of(LABEL)), {LABEL: ""}
    if rules.kind in (Number, Vector) and options.classes:
        raise UsageError("Float labels have no classes. Leave out --classes.")
    return rules, NamedTargets(names, further, class_map=labels.class_map)


def _joined_targets(notes: Sequence[LabelNotes], options: BuildOptions) -> list[NamedTarget]:
    found: dict[str, list[NamedTarget]] = {}
    for each in (target for own in notes for target in own.targets):
        found.setdefault(each.name, []).append(each)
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


def _check_options(
    labels: LabelRules, notes: Sequence[LabelNotes], targets: Sequence[NamedTarget], options: BuildOptions
) -> None:
    if options.named_targets and not targets:
        raise UsageError(f"--label-column {options.label_names[0]}: the input has no such column. Give --labels-from.")
    if targets and not labels.kind.offers and any(each.classes and not each.targets for each in notes):
        raise UsageError("One input has several targets and another has one label. Build each by itself.")
    obeyed = {name for each in notes for name in each.obeyed}
    if options.image_column and "image_column" not in obeyed:
        raise UsageError("The input has no columns to take images from. Leave out --image-column.")
    if options.box_angle and "box_angle" not in obeyed:
        raise UsageError("--box-angle is for COCO boxes of five numbers, and the input has none. Leave it out.")
    if options.box_format and "box_format" not in obeyed:
        raise UsageError("--box-format is for a column of objects, and the input has none. Leave it out.")


def _singles(facts: Counter[str]) -> int:
    return facts["fraction"] + facts["whole"]


def _typed(rules: LabelRules, type: str, facts: Counter[str]) -> LabelRules:
    lengths = {int(fact.removeprefix(LENGTH)): number for fact, number in facts.items() if fact.startswith(LENGTH)}
    singles = _singles(facts)
    if type == Vector.kind or (type in ("", Number.kind) and facts[NUMBERS] > singles):
        return replace(rules, kind=Vector, length=max(sorted(lengths), key=lengths.__getitem__, default=1))
    is_float = facts["fraction"] and singles > facts["text"]
    return replace(
        rules, kind=VALUE_KINDS[type] if type else Tags if facts[LIST] else Number if is_float else ClassLabel
    )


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
    if bins:
        what = f"vector of {length:,} floats" if type == Vector.kind else type
        return f"{what} from {bins.least:.7g} to {bins.greatest:.7g}"
    return f"{type}: {some_of((f'{name}={id}' for name, id in classes.items()), len(classes), 8) or 'none'}"

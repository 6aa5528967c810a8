"""From embeddings to the labels that are probably wrong: the folds, the sums, the classifiers and their verdicts."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from shardwright.commands.audit.model.classifier import FOLDS, Classifier, Labelled, Sums
from shardwright.commands.audit.model.embedding import Embedded, cropped_objects
from shardwright.commands.audit.model.space import Spaces, stacked
from shardwright.commands.audit.observations import Example, LabelFindings, Observations, Suspect
from shardwright.commands.audit.plan import AuditPlan
from shardwright.core.disjoint_sets import DisjointSets
from shardwright.core.hashing import hash64
from shardwright.core.tally import Tally, counter, listed

SUSPECT_FROM = 0.5  # the chance that a label is wrong
_SAMPLED = 6000


class Linked(Struct, frozen=True, gc=False):
    """Copies tie this group to others, and they all go into the fold of one of them."""

    group: int
    root: int


def examples_of(values: Iterable[Embedded], spaces: Spaces) -> Iterator[Example]:
    embedded = list(values)
    wholes = spaces.of_images.shortened(np.array([each.rows()[0] for each in embedded]))
    for each, whole in zip(embedded, wholes, strict=True):
        image = each.subject.image
        for target, label in each.subject.classes:
            yield Example(image, target, label, None, whole.tobytes())
        if objects := cropped_objects(each.subject):
            for stored, vector in zip(objects, spaces.of_crops.shortened(each.rows()[1:]), strict=True):
                yield Example(image, "", stored.name, stored, vector.tobytes())


def linked_groups(observed: Observations) -> list[Linked]:
    sets, groups = DisjointSets(), set[int]()
    for one, other in (*observed.matches, *observed.edited):
        sets.join(one.group, other.group)
        groups |= {one.group, other.group}
    return [Linked(group, sets.root(group)) for group in groups]


def bucket_of_group(value: Example | Linked, plan: AuditPlan) -> int:
    return (value.group if isinstance(value, Linked) else value.image.group) % plan.buckets


def dealt_into_folds(
    first_pass: Iterable[Example | Linked], second_pass: Iterable[Example | Linked]
) -> Iterator[Example]:
    """An image shares its fold with its copies and its group, so none of them can vouch for its label."""
    roots = {value.group: value.root for value in first_pass if isinstance(value, Linked)}
    for value in second_pass:
        if isinstance(value, Example):
            root = roots.get(value.image.group, value.image.group)
            yield replace(value, fold=hash64(0, "fold", str(root)) % FOLDS)


def _vectors(examples: list[Example]) -> np.ndarray:
    return stacked([each.vector for each in examples])


def _by(examples: Iterable[Example], key: Callable[[Example], Any]) -> dict[Any, list[Example]]:
    found = defaultdict[Any, list[Example]](list)
    for example in examples:
        found[key(example)].append(example)
    return found


@dataclass
class ClassSums(Tally):
    counts: Counter[tuple[str, int, str]] = counter()  # by target, fold and class
    totals: Any = counter()  # of the vectors, by the same
    squares: Any = counter()  # of the vectors, by target and fold
    sample: list[tuple[int, Example]] = listed(_SAMPLED, key=lambda each: (each[0], each[1].place))


def sum_classes(examples: Iterable[Example]) -> ClassSums:
    sums = ClassSums()
    for (target, fold), own in _by(examples, lambda each: (each.target, each.fold)).items():
        vectors = _vectors(own).astype(np.float64)
        sums.squares[target, fold] = vectors.T @ vectors
        for example, vector in zip(own, vectors, strict=True):
            sums.counts[target, fold, example.label] += 1
            sums.totals[target, fold, example.label] += vector
            sums.sample.append((hash64(0, "sample", repr(example.place[:-1])), example))
    return sums.trimmed()


@dataclass(frozen=True)
class Classifiers:
    """By target."""

    classes: dict[str, list[str]]
    fitted: dict[str, Classifier]


def fit_classifiers(sums: ClassSums) -> Classifiers:
    classifiers = Classifiers({}, {})
    for target, sample in _by((example for _, example in sums.sample), lambda each: each.target).items():
        classes = sorted({label for own, _, label in sums.counts if own == target})
        numbers, width = {label: number for number, label in enumerate(classes)}, _vectors(sample).shape[1]
        arrays = Sums(*map(np.zeros, [(FOLDS, len(classes)), (FOLDS, len(classes), width), (FOLDS, width, width)]))
        for (own, fold, label), count in sums.counts.items():
            if own == target:
                arrays.counts[fold, numbers[label]] = count
                arrays.totals[fold, numbers[label]] = sums.totals[own, fold, label]
                arrays.squares[fold] = sums.squares[own, fold]
        classifiers.classes[target] = classes
        classifiers.fitted[target] = Classifier.fitted(arrays, labelled(sample, classes))
    return classifiers


def labelled(examples: list[Example], classes: list[str]) -> Labelled:
    numbers = {label: number for number, label in enumerate(classes)}
    labels, folds = np.array([(numbers[each.label], each.fold) for each in examples]).T
    return Labelled(_vectors(examples), labels, folds)


def judge_labels(examples: Iterable[Example], classifiers: Classifiers) -> Iterator[Observations]:
    found = LabelFindings()
    for target, own in _by(examples, lambda each: each.target).items():
        if target not in classifiers.fitted:  # so rare that the sample has none of it
            found.unjudged.update((target, each.label) for each in own)
            continue
        classes = classifiers.classes[target]
        verdicts = classifiers.fitted[target].judge(labelled(own, classes))
        for example, is_judged, log_odds, rival, is_outscored in zip(own, *(v.tolist() for v in verdicts), strict=True):
            if not is_judged:
                found.unjudged[target, example.label] += 1
                continue
            found.judged += 1
            if is_outscored:
                found.confusions[target, example.label, classes[rival]] += 1
            else:
                found.typical.append((round(log_odds, 2), replace(example, vector=b"")))
            if log_odds >= math.log(SUSPECT_FROM / (1 - SUSPECT_FROM)):
                found.suspects.append(Suspect(replace(example, vector=b""), classes[rival], log_odds))
    yield Observations(labels=found.trimmed())

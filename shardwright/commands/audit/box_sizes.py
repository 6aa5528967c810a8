"""Boxes whose size or shape is far from the rest of their class."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shardwright.commands.audit.annotations import ODD_SHAPE, ODD_SIZE, Oddity, StoredObject
from shardwright.commands.audit.observations import ObjectIssue, Observations, Subject
from shardwright.core.tally import Tally, counter

_STEPS = 16  # to each doubling
_LEAST_BOXES = 30
_LEAST_FACTOR = 2.5  # beyond the range that nine in ten boxes of the class are in


@dataclass
class BoxCounts(Tally):
    steps: Counter[tuple[str, str, int]] = counter()  # by class, by size or shape, and by the step of its logarithm


class Usual(NamedTuple):
    """In steps."""

    lowest: float
    median: float
    highest: float


@dataclass(frozen=True)
class UsualBoxes:
    ranges: dict[tuple[str, str], Usual]  # by class, and by size or shape


def _measured(subject: Subject) -> Iterator[tuple[StoredObject, str, int]]:
    """The size is the side of a square of the box's area, as a share of the picture. The shape is width over height."""
    size = subject.image.size
    for each in subject.annotations.objects if subject.annotations else ():
        width, height = each.sides(size)
        if not (each.is_crowd or each.is_tiny(size)) and width * height:
            yield each, ODD_SIZE, round(_STEPS * math.log2(width * height / math.prod(size)) / 2)
            yield each, ODD_SHAPE, round(_STEPS * math.log2(width / height))


def count_boxes(subjects: Iterable[Subject]) -> BoxCounts:
    return BoxCounts(
        Counter((each.name, kind, step) for subject in subjects for each, kind, step in _measured(subject))
    )


def usual_boxes(counts: BoxCounts) -> UsualBoxes:
    histograms = defaultdict[tuple[str, str], dict[int, int]](dict)
    for (name, kind, step), boxes in counts.steps.items():
        histograms[name, kind][step] = boxes
    ranges = {}
    for key, histogram in histograms.items():
        if sum(histogram.values()) >= _LEAST_BOXES:
            steps, weights = list(histogram), list(histogram.values())
            low, median, high = np.percentile(steps, (5, 50, 95), weights=weights, method="inverted_cdf").tolist()
            margin = max(_STEPS * math.log2(_LEAST_FACTOR), (high - low) / 2)
            ranges[key] = Usual(low - margin, median, high + margin)
    return UsualBoxes(ranges)


def find_object_issues(subjects: Iterable[Subject], usual: UsualBoxes) -> Iterator[Observations]:
    """Both what each record shows by itself, and what shows beside the other boxes of a class."""
    issues = []
    for subject in subjects:
        oddities = [*(subject.annotations.oddities if subject.annotations else ()), *_odd_boxes(subject, usual)]
        issues += [ObjectIssue(subject.image, oddity) for oddity in oddities]
    yield Observations(object_issues=issues)


def _odd_boxes(subject: Subject, usual: UsualBoxes) -> Iterator[Oddity]:
    for each, kind, step in _measured(subject):
        if not (limits := usual.ranges.get((each.name, kind))) or limits.lowest <= step <= limits.highest:
            continue
        is_above = step > limits.highest
        # What the picture's edge cuts can be of any shape and ever so small, but not too large.
        if each.is_at_edge and not (kind == ODD_SIZE and is_above):
            continue
        words = ("smaller", "larger") if kind == ODD_SIZE else ("narrower", "wider")
        factor = 2 ** (abs(step - limits.median) / _STEPS)
        yield Oddity(kind, (each,), f"{factor:.0f} times {words[is_above]} than the usual {each.name}")

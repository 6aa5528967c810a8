"""The values that flow from the reading of records to the findings."""

import functools
import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, Self

import numpy as np
from msgspec import Struct

from shardwright.commands.audit.annotations import COPIES_DISAGREE, Annotations, Oddity, StoredObject
from shardwright.core.tally import Tally, counter, listed

NUMBER_BITS = 40
_TYPICAL = 3


class AuditedImage(Struct, frozen=True, order=True, gc=False):
    """One record."""

    id: int  # its file's place in the plan, and below that NUMBER_BITS for its own place in the file
    origin: int  # a record shares this with its own augmented copies
    split: str
    filename: str
    label: str
    size: tuple[int, int] = (0, 0)
    group: int = 0  # the images of one patient or scene share this; without groups it is the origin


class Signed(Struct, frozen=True, gc=False):
    image: AuditedImage
    signatures: tuple[bytes, ...]  # one, or a few for an object on a backdrop
    annotations: Annotations | None = None


class Subject(Struct, frozen=True, gc=False):
    """A record whose labels are checked."""

    image: AuditedImage
    part: str  # tells the pages, tiles and differently labelled rows of one image apart
    digest: str  # of its stored image
    classes: tuple[tuple[str, str], ...]  # a target's name, which is empty for the main one, and its class
    annotations: Annotations | None
    is_distinct: bool  # it shows enough to be told from other pictures


class BandEntries(Struct, frozen=True, gc=False):
    bucket: int
    entries: np.ndarray


class ImageFlaw(Struct, frozen=True, gc=False):
    kind: str
    badness: float
    image: AuditedImage
    cause: str = ""


class ObjectIssue(Struct, frozen=True, gc=False):
    image: AuditedImage
    oddity: Oddity
    copy: AuditedImage | None = None  # the one that it disagrees with


class Example(Struct, frozen=True, order=True, gc=False):
    """An image, or one of its objects, with its class for one target."""

    image: AuditedImage
    target: str  # empty for the main one
    label: str
    object: StoredObject | None
    vector: bytes = b""
    fold: int = 0

    @property
    def place(self) -> tuple[str, str, str, int, int]:
        return (
            self.image.split,
            self.image.filename,
            self.target,
            self.object.number if self.object else -1,
            self.image.id,
        )


class Suspect(Struct, frozen=True, gc=False):
    example: Example
    suggested: str
    log_odds: float

    @property
    def chance(self) -> float:
        return 1 / (1 + math.exp(-self.log_odds))


@dataclass
class LabelFindings(Tally):
    judged: int = 0
    unjudged: Counter[tuple[str, str]] = counter()  # by target and class
    suspects: list[Suspect] = listed()
    confusions: Counter[tuple[str, str, str]] = counter()  # by target, label and the class that scores higher
    typical: list[tuple[float, Example]] = listed()  # the surest few of each class, by their log odds

    def trimmed(self) -> Self:
        ordered = sorted(self.typical, key=lambda each: (each[1].target, each[1].label, each[0], each[1].place))
        by_class = groupby(ordered, lambda each: (each[1].target, each[1].label))
        self.typical = [each for _, own in by_class for each in list(own)[:_TYPICAL]]
        return self


@dataclass
class Observations(Tally):
    records: Counter[str] = counter()  # by split
    depths: Counter[int] = counter()
    # By band. Whole numbers and fractions add up the same in any order.
    pixels: Counter[int] = counter()
    sums: Any = counter()
    squares: Any = counter()
    flaws: list[ImageFlaw] = listed()
    matches: list[tuple[AuditedImage, AuditedImage]] = listed()
    edited: list[tuple[AuditedImage, AuditedImage]] = listed()  # the pairs that only the model's search found
    object_issues: list[ObjectIssue] = listed()
    embedded: int = 0  # images that the model was run on
    reused: int = 0
    labels: LabelFindings = field(default_factory=LabelFindings)

    def note_disagreement(self, one: AuditedImage, other: AuditedImage, what: str) -> None:
        """In third-party records, those that look alike and share their split and name are one image's copies."""
        if what and (one.split, one.filename) != (other.split, other.filename):
            for image, copy in ((one, other), (other, one)):
                oddity = Oddity(COPIES_DISAGREE, (), f"its copy {copy.filename} has other {what}")
                self.object_issues.append(ObjectIssue(image, oddity, copy))


def add_up(values: Iterable[Observations]) -> Observations:
    return functools.reduce(Observations.absorb, values, Observations())

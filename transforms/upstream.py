"""How a public transform learns of those in front of it, whatever steps of the user's lie between.

Each leaves a Trail on the collection that it returns, and later ones follow the graph back to it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias, cast

import apache_beam as beam
from apache_beam.pvalue import PCollection

from shardwright.converting.picture_counts import Refusal
from shardwright.core.rejects import Rejected
from shardwright.core.text import printable
from shardwright.options.parsers import Limit
from shardwright.transforms.base import call
from shardwright.transforms.metrics import add_rejects
from shardwright.transforms.picture import Picture

Rejects: TypeAlias = PCollection[dict[str, str]]  # each has a `path` and a `reason`
_TRAIL = "shardwright_trail"


@dataclass
class Trail:
    """What a transform made beside its result."""

    rejects: PCollection[Refusal] | None = None
    is_unpacked: bool = False  # the user has taken the rejects in hand
    max_rejects: Limit | None = None  # if the user gave it
    finding: PCollection[Any] | None = None  # of FindImages, for LoadImages
    classes: PCollection[Any] | None = None  # one LabelClasses
    offered: PCollection[Picture] | None = None  # to LoadImages; its rejects are a share of these
    notes: PCollection[Any] | None = None  # of ToExamples, a RecordNote for each record


def with_trail(collection: PCollection[Any], trail: Trail) -> PCollection[Any]:
    setattr(collection, _TRAIL, trail)
    return collection


def trails_of(*collections: PCollection[Any]) -> list[Trail]:
    """Each once, the nearest first."""
    trails, seen, waiting = [], set(), list(collections)
    while waiting:
        if isinstance(each := waiting.pop(0), PCollection) and id(each) not in seen:
            seen.add(id(each))
            if trail := getattr(each, _TRAIL, None):
                trails.append(trail)
            if each.producer:
                waiting += each.producer.inputs
    return trails


class Pictures(PCollection[Picture]):
    """A PCollection like any other, which also unpacks as `pictures, rejects`."""

    _rejects: Rejects

    def __iter__(self) -> Iterator[PCollection[Any]]:
        getattr(self, _TRAIL).is_unpacked = True
        return iter((self, self._rejects))

    def __getitem__(self, index: int) -> PCollection[Any]:
        return tuple(iter(self))[index]


def pictures_and_rejects(elements: PCollection[Any], label: str, step: Any, trail: Trail) -> Pictures:
    """`step` gives Pictures, and what `as_reject` makes."""
    typed = step.with_output_types(Picture, rejects=Refusal)
    outputs = elements | label >> typed.with_outputs("rejects", main="pictures")
    trail.rejects = outputs.rejects
    # Beam makes every PCollection itself, and knows it by its identity.
    outputs.pictures.__class__ = Pictures
    outputs.pictures._rejects = outputs.rejects | call(_describe_the_reject)
    return cast(Pictures, with_trail(outputs.pictures, trail))


def as_reject(rejected: Rejected) -> Any:
    add_rejects(rejected.reason)
    return beam.pvalue.TaggedOutput("rejects", Refusal(rejected))


def _describe_the_reject(refusal: Refusal) -> dict[str, str]:
    # Beam cannot encode the text of a name that is not UTF-8.
    return {"path": printable(refusal.rejected.name), "reason": printable(refusal.rejected.message)}

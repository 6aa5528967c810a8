"""All that resolving is given of the input. Its size is bounded, however many images there are."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from shardwright.discovery.class_ids import GivenClasses
from shardwright.discovery.listing_counts import ListingCounts
from shardwright.features.schema import Features
from shardwright.labels.base import LabelSearch


@dataclass(frozen=True)
class Summary:
    counts: ListingCounts  # of the joined rows
    search: LabelSearch  # names the input, and opens the few files of the sample that may be evidence
    classes: GivenClasses = None
    classes_dataset: Features | None = None  # the schema of the dataset that --classes names
    class_map: Mapping[str, str] = field(default_factory=dict)
    formerly_mapped: frozenset[str] = frozenset()

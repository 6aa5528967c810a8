"""The reading of the input, with what else the whole build has to know of it."""

from collections import Counter
from dataclasses import dataclass, fields, replace
from typing import NamedTuple

from shardwright.containers.base import Container
from shardwright.core.errors import UsageError
from shardwright.core.listing import UsedFile
from shardwright.discovery.file_sample import FileSample, InputSamples
from shardwright.discovery.inputs import Inputs
from shardwright.discovery.listing_counts import ListingCounts
from shardwright.discovery.previous import formerly_mapped
from shardwright.discovery.reading import Reading
from shardwright.discovery.resolve import resolve
from shardwright.discovery.summary import Summary


class PreviousDataset(NamedTuple):
    """The one that an update starts from."""

    images: int
    classes: dict[str, int]
    container: Container
    unlabelled_splits: frozenset[str]
    can_go_without_index: bool  # its images kept their bytes, or the input has the same names
    moved_folders: tuple[tuple[str, str], ...] = ()  # how its names start, and how they do now


@dataclass(frozen=True, kw_only=True)
class InputProfile(Reading):
    seen: ListingCounts  # without its places and its sample, which can be large
    old: PreviousDataset | None = None


def summary_of(seen: ListingCounts, inputs: Inputs) -> Summary:
    """With the small files that the options name."""
    return Summary(
        seen.sampled(),
        inputs.search,
        inputs.classes(),
        inputs.classes_dataset(),
        inputs.class_map(),
        formerly_mapped(inputs),
    )


def make_profile(seen: ListingCounts, inputs: Inputs) -> InputProfile:
    """Raises UsageError where the input cannot make a dataset, or has two readings."""
    reading = resolve(inputs.options, summary_of(seen, inputs))
    if isinstance(reading, UsageError):
        raise reading
    small = replace(seen, places=Counter(), notes=reading.notes, sample=FileSample(), input_samples=InputSamples())
    small.used = seen.used + ListingCounts.of(map(UsedFile, inputs.files_of_flags()), inputs.options).used
    return InputProfile(seen=small, **{each.name: getattr(reading, each.name) for each in fields(reading)})

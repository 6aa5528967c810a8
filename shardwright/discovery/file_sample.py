"""A bounded sample of the files that were found, in which the evidence of other readings is looked for."""

import functools
import heapq
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from shardwright.core.tally import Tally, listed
from shardwright.labels.search_area import signature

# The sample is the first names of some folders. Files that belong together sort alike, so it holds both or neither.
_NAMES, _FOLDERS, _DOCUMENTS = 24, 300, 40
_DOCUMENT = frozenset(
    ("csv", "tsv", "txt", "json", "jsonl", "ndjson", "odgt", "xml", "lst", "list", "xlsx", "parquet", "geojson")
)


class SampledFile(NamedTuple):
    folder: str
    kind: str  # UNCLAIMED, CLAIMED, or the extension of a file that is no image
    name: str


UNCLAIMED, CLAIMED = "/unclaimed", "/claimed"


@functools.lru_cache(1 << 16)
def folder_order(folder: str) -> tuple[str, ...]:
    return signature(folder)[::-1]


@dataclass
class FileSample(Tally):
    # By folder and kind, under an order that is the same for the folders of images and of their annotations.
    names: dict[tuple[str, ...], dict[tuple[str, str], list[str]]] = field(default_factory=dict)
    documents: list[tuple[int, str]] = listed(keep=_DOCUMENTS)  # the nearest to the top

    @classmethod
    def of(cls, names: Mapping[tuple[str, str], list[str]]) -> "FileSample":
        """`names` are by folder and kind."""
        sample, orders = cls(), set(heapq.nsmallest(_FOLDERS, {folder_order(folder) for folder, _ in names}))
        for (folder, kind), own in names.items():
            first = sorted(own)[:_NAMES] if kind in _DOCUMENT or folder_order(folder) in orders else []
            if folder_order(folder) in orders:
                sample.names.setdefault(folder_order(folder), {})[folder, kind] = first
            if kind in _DOCUMENT:
                sample.documents += [(name.count("/") + len(own) // _NAMES, name) for name in first]
        return sample.trimmed()

    def absorb(self, other: Self) -> Self:
        """Costs by what is added, since it is called for each batch of the listing."""
        for order, theirs in other.names.items():
            mine = self.names.setdefault(order, {})
            for key, names in theirs.items():
                mine[key] = sorted(mine[key] + names)[:_NAMES] if key in mine else names
        if len(self.names) > 2 * _FOLDERS:
            self.names = {order: self.names[order] for order in sorted(self.names)[:_FOLDERS]}
        self.documents += other.documents
        return self.trimmed()

    @property
    def files(self) -> Iterator[SampledFile]:
        for order in sorted(self.names)[:_FOLDERS]:
            yield from (SampledFile(*key, name) for key, own in sorted(self.names[order].items()) for name in own)

    def without(self, is_unwanted: Callable[[str], bool]) -> "FileSample":
        def kept(own: Mapping[tuple[str, str], list[str]]) -> dict[tuple[str, str], list[str]]:
            return {key: [name for name in names if not is_unwanted(name)] for key, names in own.items()}

        return FileSample({order: kept(own) for order, own in self.names.items()}, self.documents)

    def named(self, kind: str) -> list[str]:
        return [each.name for each in self.files if each.kind == kind]


@dataclass
class InputSamples(Tally):
    """One for each of several inputs, so that a large one cannot crowd out a small one."""

    by_input: dict[str, FileSample] = field(default_factory=dict)

    @classmethod
    def of(cls, names: Mapping[tuple[str, str], list[str]], inputs: Sequence[str]) -> "InputSamples":
        samples = cls()
        for input in inputs:
            if own := {key: some for key, some in names.items() if f"{key[0]}/".startswith(f"{input}/")}:
                samples.by_input[input] = FileSample.of(own)
        return samples

    def absorb(self, other: Self) -> Self:
        for input, sample in other.by_input.items():
            self.by_input.setdefault(input, FileSample()).absorb(sample)
        return self

"""A bounded sample of the files that were found, in which the evidence of other readings is looked for."""

import functools
import heapq
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self, TypeVar

from shardwright.core.tally import Tally, counter, listed
from shardwright.labels.search_area import signature

# Of some folders, the sample has the first names and as many from all over. Files that belong together sort alike or
# share a number, so it holds both or neither.
_NAMES, _FOLDERS, _DOCUMENTS = 24, 300, 40
_DOCUMENT = frozenset(
    ("csv", "tsv", "txt", "json", "jsonl", "ndjson", "odgt", "xml", "lst", "list", "xlsx", "parquet", "geojson")
)
_ABOUT_LABELS = re.compile("(?i)label|annot|meta|truth|class|target|train|test|val")
_NUMBER, _WORD = re.compile("[0-9]+"), re.compile("[^ ._-]*")
_Item = TypeVar("_Item")


class SampledFile(NamedTuple):
    folder: str
    kind: str  # UNCLAIMED, CLAIMED, or the extension of a file that is no image
    name: str


UNCLAIMED, CLAIMED = "/unclaimed", "/claimed"


@functools.lru_cache(1 << 16)
def folder_order(folder: str) -> tuple[str, ...]:
    return signature(folder)[::-1]


def spread(items: Sequence[_Item], most: int) -> Sequence[_Item]:
    """At most so many, from all over."""
    return items[:: -(-len(items) // most) or 1]


def _scattered(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))


def _some_folders(orders: Iterable[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """Those nearest the top, and then any. Folders of one name stay together."""
    return heapq.nsmallest(_FOLDERS, orders, lambda order: (min(len(order), 2), _scattered("".join(order[:1])), order))


def _draw(name: str) -> tuple[int, str]:
    stem = name.rpartition("/")[2].rpartition(".")[0]
    return _scattered(max(_NUMBER.findall(stem) or _WORD.findall(stem)[:1], key=len)), name


def _some_names(names: list[str]) -> list[str]:
    if len(names) <= _NAMES:
        return sorted(names)
    return sorted({*heapq.nsmallest(_NAMES, names), *heapq.nsmallest(_NAMES, names, _draw)})


@dataclass
class FileSample(Tally):
    # By folder and kind, under an order that is the same for the folders of images and of their annotations.
    names: dict[tuple[str, ...], dict[tuple[str, str], list[str]]] = field(default_factory=dict)
    likely_documents: list[tuple[int, str]] = listed(keep=_DOCUMENTS)  # by their names, and the nearest to the top
    totals: Counter[str] = counter()  # of all files that were found, by kind

    @classmethod
    def of(cls, names: Mapping[tuple[str, str], list[str]]) -> "FileSample":
        """`names` are by folder and kind."""
        sample, orders = cls(), set(_some_folders({folder_order(folder) for folder, _ in names}))
        for (folder, kind), own in names.items():
            sample.totals[kind if len(kind) < 12 else ""] += len(own)
            if folder_order(folder) in orders:
                sample.names.setdefault(folder_order(folder), {})[folder, kind] = _some_names(own)
            if kind in _DOCUMENT:
                depth = folder.count("/") + bool(folder) + len(own) // _NAMES
                ranked = ((depth if _ABOUT_LABELS.search(name, len(folder)) else depth + 2, name) for name in own)
                sample.likely_documents += heapq.nsmallest(_NAMES, ranked)
        return sample.trimmed()

    def absorb(self, other: Self) -> Self:
        """Costs by what is added, since it is called for each batch of the listing."""
        for order, theirs in other.names.items():
            mine = self.names.setdefault(order, {})
            for key, names in theirs.items():
                mine[key] = _some_names(mine[key] + names) if key in mine else names
        if len(self.names) > 2 * _FOLDERS:
            self.names = {order: self.names[order] for order in _some_folders(self.names)}
        self.likely_documents += other.likely_documents
        self.totals.update(other.totals)
        return self.trimmed()

    def _groups(self) -> Iterator[tuple[tuple[str, str], list[str]]]:
        for order in sorted(_some_folders(self.names)):
            yield from sorted(self.names[order].items())

    @property
    def files(self) -> Iterator[SampledFile]:
        return (SampledFile(*key, name) for key, own in self._groups() for name in own)

    @property
    def documents(self) -> list[str]:
        """Text files and tables: the likeliest, and then some that are alone of their kind in their folders."""
        alone = [name for (_, kind), own in self._groups() if kind in _DOCUMENT and len(own) < 4 for name in own]
        alone.sort(key=lambda name: name.count("/"))
        return list(dict.fromkeys([*(name for _, name in self.likely_documents), *alone[: _DOCUMENTS // 2]]))

    def without(self, is_unwanted: Callable[[SampledFile], bool]) -> "FileSample":
        def kept(own: Mapping[tuple[str, str], list[str]]) -> dict[tuple[str, str], list[str]]:
            return {key: [name for name in own[key] if not is_unwanted(SampledFile(*key, name))] for key in own}

        return replace(self, names={order: kept(own) for order, own in self.names.items()})

    def named(self, kind: str) -> list[str]:
        return [name for (_, own_kind), own in self._groups() if own_kind == kind for name in own]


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

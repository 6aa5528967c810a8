"""What a build needs of a label format."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from shardwright.core.listing import ListingItem
from shardwright.labels.search_area import SearchArea, area_at
from shardwright.options.build import BuildOptions
from shardwright.sources.base import Source
from shardwright.storage import Folder


@dataclass(frozen=True)
class LabelFile:
    folder: Folder
    name: str

    @property
    def path(self) -> str:
        return self.folder.path(self.name)


@dataclass(frozen=True)
class LabelSearch:
    """Where labels may be."""

    source: Source
    options: BuildOptions
    label_files: tuple[LabelFile, ...] = ()  # --labels-from
    annotations: Folder | None = None  # --annotations: a file, a folder or a glob
    below: str = ""  # the folder of one export, where INPUT has several

    @property
    def fields(self) -> tuple[str, ...]:
        """What annotations are to give of each image beside its objects, if they have it."""
        return tuple(filter(None, (self.options.group_column, *self.options.keep_columns)))

    @property
    def needed_fields(self) -> dict[str, str]:
        """Those of `fields` that nothing else can give, each with the flag that names it."""
        group = self.options.group_column
        return {name: "--split-group" if name == group else "--keep-columns" for name in self.fields}

    @functools.cached_property
    def input(self) -> SearchArea:
        return SearchArea(self.source.selection, self.below)

    @functools.cached_property
    def area(self) -> SearchArea:
        """Where annotations are looked for."""
        given = self.annotations
        if len(self.label_files) == 1 and self.options.targets and not (given or self.options.named_targets):
            given = self.label_files[0].folder.sub(self.label_files[0].name)
        return area_at(given, self.source.selection) if given else self.input


class LabelReader(ABC):
    """One worker's share of the reading: a file, or a folder of small ones. It is pickled, and has a stable repr."""

    @classmethod
    @abstractmethod
    def recognise(cls, search: LabelSearch) -> "Sequence[LabelReader]":
        """Nothing, if the labels are not in this format."""

    @abstractmethod
    def read(self, search: LabelSearch) -> Iterator[ListingItem]:
        """Rows, which the build matches with images by their names, and notes on the whole."""

    def split_lists(self) -> Mapping[str, str] | None:
        """The splits of the lists that it names, by their paths in INPUT. None where it does not decide the splits."""
        return None

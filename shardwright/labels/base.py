"""What a build needs of a label format."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from shardwright.model.found import Found
from shardwright.model.options.build import BuildOptions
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
    label_file: LabelFile | None = None  # --labels-from
    annotations: Folder | None = None  # --annotations: a file, a folder or a glob


class LabelReader(ABC):
    """One worker's share of the reading: a file, or a folder of small ones. It is pickled, and has a stable repr."""

    @classmethod
    @abstractmethod
    def recognise(cls, search: LabelSearch) -> Sequence[Self]:
        """Nothing, if the labels are not in this format."""

    @abstractmethod
    def read(self, search: LabelSearch) -> Iterator[Found]:
        """Rows, which the build matches with images by their names, and notes on the whole."""

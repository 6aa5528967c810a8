"""What a build needs of its INPUT."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from msgspec import Struct

from shardwright.core.hashing import content_digest
from shardwright.core.listing import File, ListingItem
from shardwright.core.rejects import Rejected
from shardwright.options.build import BuildOptions
from shardwright.options.images import ImageOptions
from shardwright.sources.contents import InputContents
from shardwright.storage import Folder
from shardwright.storage.selection import Selection

_SAMPLE_BYTES = 4096


class Branch(Struct, frozen=True):
    """A piece of the listing that another worker can take up."""

    name: str = ""
    place: tuple[str | int, ...] = ()


@dataclass(frozen=True)
class Source(ABC):
    selection: Selection  # the files by their names, among which label readers look

    @classmethod
    @abstractmethod
    def recognise(cls, contents: InputContents, options: BuildOptions) -> Self | None:
        """The source, if INPUT is of this kind."""

    @abstractmethod
    def list(self, branch: Branch, *, to_the_bottom: bool) -> Iterator[ListingItem | Branch]:
        """What is in the branch and, unless `to_the_bottom`, its own branches. `Branch()` is all of INPUT."""

    @abstractmethod
    def read(self, files: Sequence[File], options: ImageOptions) -> Iterator[bytes | Rejected]:
        """One answer for each, in order. Only a fault of the file itself is a reject; a failing store raises."""

    def checksums(self, files: Sequence[File], options: ImageOptions) -> Iterator[object]:
        """A value for each that is equal for identical files and seldom for others, as cheaply as it can be had."""
        return (content_digest(data) if isinstance(data, bytes) else data.name for data in self.read(files, options))

    @property
    def checksum_kind(self) -> str:
        """Only the checksums of sources of one kind can be compared."""
        return "digest"

    def etags(self, files: Sequence[File]) -> Sequence[int | None]:
        """For each a hash of its listed ETag, where that may be the MD5 of its bytes."""
        return [None] * len(files)

    def first_file(self, file: File) -> File:
        """Of an image that has one for each band. Any other lies under its own name, and is its own."""
        return file

    def record_files(self) -> Sequence[str]:
        """The paths of the TFRecord files that it reads."""
        return ()

    @property
    def is_packed(self) -> bool:
        """Whether it uses the spool, and so must not be looked into before OUTPUT is claimed."""
        return False

    @property
    def has_own_labels(self) -> bool:
        """If so, no label files are looked for."""
        return False

    @property
    def is_remote(self) -> bool:
        """Whether reading an image waits for a network."""
        return self.root.is_remote

    def preparations(self) -> Sequence[Branch]:
        """Work that is best done once, side by side, before anything is listed."""
        return ()

    def prepare(self, branch: Branch) -> None:  # noqa: B027
        """Does one of the preparations."""

    @property
    def inputs(self) -> "Sequence[tuple[str, Source]]":
        """Each with the folder that stands for it. A single one has none."""
        return [("", self)]

    @property
    def names(self) -> Sequence[str]:
        """Those of the inputs, or none where there is one or they are only the splits of one dataset."""
        return ()

    @property
    def root(self) -> Folder:
        return self.selection.root

    def __str__(self) -> str:
        return str(self.selection)


def middle_of(size: int) -> tuple[int, int]:
    """The offset and length of a sample of a file. The start would not do: one encoder writes the same header."""
    return max(0, size - _SAMPLE_BYTES) // 2, min(size, _SAMPLE_BYTES)

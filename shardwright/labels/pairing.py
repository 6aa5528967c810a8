"""Further values of each image, such as a second image, whatever its labels come from."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Self

from msgspec.structs import replace

from shardwright.core.listing import File, Ignored, Labelled, ListingItem, Paired
from shardwright.core.rejects import Reject
from shardwright.core.values import Value
from shardwright.options.build import BuildOptions
from shardwright.storage.base import Folder

_PAIRINGS: list["type[Pairing]"] = []


class Pairing(ABC):
    """A subclass registers itself."""

    name: str  # of the value, and of its key in the records

    def __init_subclass__(cls) -> None:
        _PAIRINGS.append(cls)

    @classmethod
    @abstractmethod
    def of(cls, options: BuildOptions) -> Sequence[Self]:
        """Those that these options ask for."""

    @abstractmethod
    def partner(self, file: File, root: Folder) -> Value:
        """`root` is INPUT. Raises Reject."""

    def is_partner(self, name: str) -> bool:
        """Whether this file of INPUT belongs to another image, and so makes no record of its own."""
        return False


def pairings_of(options: BuildOptions) -> list[Pairing]:
    return [pairing for kind in _PAIRINGS for pairing in kind.of(options)]


def with_partners(found: Iterable[ListingItem], pairings: Sequence[Pairing], root: Folder) -> Iterator[ListingItem]:
    for item in found:
        if not isinstance(item, File | Labelled):
            yield item
            continue
        file = item if isinstance(item, File) else item.file
        if any(pairing.is_partner(file.name) for pairing in pairings):
            yield Ignored(file.name)
            continue
        try:
            yield Paired(item, tuple((pairing.name, pairing.partner(file, root)) for pairing in pairings))
        except Reject as reject:
            file = replace(file, fault=file.fault or reject.of(file.name))
            yield file if isinstance(item, File) else Labelled(file, item.row)

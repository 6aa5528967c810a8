"""An image with all that is known of it but its pixels."""

from typing import TypeAlias

from msgspec import Struct

from shardwright.model.found import File
from shardwright.model.outcome import PreviousEntry
from shardwright.model.rejects import Rejected
from shardwright.model.target import Target


class Sample(Struct, frozen=True, gc=False):
    file: File
    split: str
    target: Target
    group: str = ""  # images that share one stay in one split
    columns: tuple[int | float | str, ...] = ()  # --keep-columns
    copy: int = 0  # each number draws its own augmentation, and 0 draws none
    record_id: int = 0  # image/source_id, in records that have one
    previous: PreviousEntry | None = None  # under --update
    digest: str = ""  # of its file, where planning had to know it
    original: str = ""  # names the set of identical files that it is in, unless those all share a group
    is_excluded: bool = False  # it still takes part in the split, so that no other image moves

    @property
    def name(self) -> str:
        return self.file.name


# Rejects travel along so that every file is accounted for, and removed images so that the history keeps their splits.
Planned: TypeAlias = Sample | Rejected | PreviousEntry

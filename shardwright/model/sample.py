"""An image with all that is known of it but its pixels."""

from typing import TypeAlias

from msgspec import Struct

from shardwright.model.found import File
from shardwright.model.outcome import Earlier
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
    earlier: Earlier | None = None  # under --update

    @property
    def name(self) -> str:
        return self.file.name


Planned: TypeAlias = Sample | Rejected  # rejects travel along, so that every file is accounted for at the end

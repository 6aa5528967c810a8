"""What became of an image, in this build or in the one that an update starts from."""

from msgspec import Struct

from shardwright.model.rejects import Concern
from shardwright.model.scene import Placed


class Outcome(Struct, frozen=True, array_like=True, gc=False):
    """A part's notes hold it, so that a resumed build says the same. So does a dataset, by position: add at the end."""

    digest: str  # of the source file
    source_width: int  # upright
    source_height: int
    orientation: int
    width: int
    height: int
    format: str
    stored_bytes: int
    conversion: str
    concerns: tuple[Concern, ...] = ()
    placed: Placed | None = None


class OldRecord(Struct, frozen=True, gc=False):
    copy: int
    shard: str
    offset: int  # before compression
    outcome: Outcome


class Earlier(Struct, frozen=True, gc=False):
    """An image in the dataset that is being updated."""

    name: str
    split: str
    label: str  # a fingerprint
    version: str = ""  # of its file. Empty where the dataset does not say, and then it has no records to reuse.
    records: tuple[OldRecord, ...] = ()
    stored_digests: tuple[str, ...] = ()  # of the images in its records, where it has no version
    is_unchanged: bool = False

    @property
    def digest(self) -> str:
        return self.records[0].outcome.digest if self.records else ""

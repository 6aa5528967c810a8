"""What became of an image, in this build or in the one that an update starts from."""

from enum import StrEnum
from typing import TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from shardwright.core.rejects import ImageWarning, Reason, Rejected

# Which copy, page, tile or row of an image a record is: each expander's name and number, unless that is 0.
Variant: TypeAlias = tuple[tuple[str, int], ...]
COPY, PAGE, TILE, ROW = "copy", "page", "tile", "row"
FOUND, WRITTEN, CLIPPED, CUT_FROM_COPIES = "found", "written", "clipped", "cut away from further copies"
FAULTS = (Reason.NO_AREA, Reason.OFF_THE_PICTURE, Reason.BAD_ANNOTATION, Reason.NO_OUTLINE, Reason.LOST_IMAGE)


class AnnotationOutcome(Struct, gc=False):
    """What became of one record's annotations."""

    classes: list[str] = []  # one for each object
    clipped: int = 0
    overhanging: int = 0  # boxes that reach well beyond the source picture
    box_sides: list[int] = []  # the square root of each box's area, in pixels
    dropped: list[Rejected] = []  # each is named by its place in its file
    covered_pixels: int = 0  # of its painted mask, where one class hides another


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
    warnings: tuple[ImageWarning, ...] = ()
    annotations: AnnotationOutcome | None = None
    partner_versions: str = ""  # a fingerprint of the names, sizes and stamps of its paired images
    partner_digests: str = ""
    lost_location: bool = False  # GPS data was removed from a file that is otherwise kept
    nodata: tuple[tuple[str, float], ...] = ()  # the value that marks an image's gaps, by the image's name
    label_maps: tuple[str, ...] = ()  # the 8-bit paired images that were resampled by the nearest pixel
    record_id: int | None = None  # image/source_id. Only the update index has this, and the next.
    is_own_id: bool = False  # the annotations gave it


class StagedRecord(Struct, frozen=True, gc=False):
    """A tile or a page that was made before the shuffle, while its file was decoded."""

    part: str
    offset: int
    length: int  # of its frame
    outcome: Outcome
    label: str  # a fingerprint, for the update index
    label_count: int


class PreviousRecord(Struct, frozen=True, gc=False):
    variant: Variant
    shard: str
    number: int
    offset: int  # as a TFRecord, before compression
    outcome: Outcome


class Status(StrEnum):
    """Of an image in the dataset that is being updated. The history file holds the last two."""

    WRITTEN = "written"
    ABSENT = "absent"
    EXCLUDED = "excluded"


class PreviousEntry(Struct, frozen=True, gc=False):
    """An image that the dataset holds, or once held."""

    name: str
    split: str
    digest: str = ""  # of its file
    group: str = ""
    status: Status = Status.WRITTEN
    version: str = ""  # its file's size and stamp, if the dataset has an update index
    label: str = ""  # a fingerprint
    label_count: int | None = None  # format version 1 does not say
    records: tuple[PreviousRecord, ...] = ()
    relatives: tuple[str, ...] = ()
    record_id: int | None = None  # the image/source_id of its first record
    moved_name: str = ""  # where an INPUT was added or taken away, which changes how all names start

    @property
    def name_now(self) -> str:
        """The one that its file has in this build, unless the file itself was renamed."""
        return self.moved_name or self.name

    def for_history(self, status: Status | None = None) -> "PreviousEntry":
        status = status or (Status.ABSENT if self.status is Status.WRITTEN else self.status)
        return replace(self, name=self.name_now, status=status, label="", label_count=None, records=(), moved_name="")

    def for_copy(self, name: str) -> "PreviousEntry":
        """For a further file of the same image, which goes where that is."""
        return replace(self.for_history(), name=name, version="", record_id=None)

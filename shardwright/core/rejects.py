"""Why something that was found is not in the dataset."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any

from msgspec import Struct


class Reason(StrEnum):
    """The values are what users read in rejects.jsonl and in the summary, so they stay as they are."""

    EMPTY_FILE = "empty file"
    NOT_AN_IMAGE = "not an image"
    TRUNCATED = "truncated image"
    DAMAGED = "damaged image"
    UNSUPPORTED = "unsupported image"
    TOO_DEEP = "too deep for 8 bits"
    NO_FIT = "values do not fit"
    HAS_NAN = "NaN values"
    PAGES = "several pages"
    BANDS = "other bands"
    NEEDS_HEIC = "HEIC needs an extra"
    TOO_MANY_PIXELS = "too many pixels"
    TOO_MANY_TILES = "too many tiles"
    TOO_LARGE_FOR_A_RECORD = "too large for a record"
    FILE_TOO_LARGE = "file too large"
    MISSING_FILE = "missing file"
    UNREADABLE_FILE = "unreadable file"
    BROKEN_LINK = "broken link"
    LINK_LOOP = "link to a folder above it"
    LINK_IN_ARCHIVE = "link in an archive"
    UNSAFE_NAME = "name leads outside the archive"
    REPEATED_NAME = "repeated name"
    DUPLICATE = "duplicate"
    NO_LABEL = "no label"
    EMPTY_LABEL = "empty label"
    NOT_ONE_LABEL = "not one label"
    NO_NUMBER = "label is no number"
    OUTSIDE_CLASSES = "label outside --classes"
    OUTSIDE_SPLITS = "outside the split folders"
    BAD_SPLIT = "bad split"
    UNREADABLE_ROW = "unreadable row"
    AMBIGUOUS_ROW = "ambiguous row"
    ROWS_DISAGREE = "rows disagree"
    BAD_ROW = "unusable row"  # under --each-row, one of an image whose other rows are written
    NO_IMAGE = "row without an image"
    NO_ROW = "image without a row"
    NOT_ANNOTATED = "image without annotations"
    NO_GROUP = "no group"
    # These two were asked for. They travel as rejects, and are reported as none.
    EXCLUDED = "excluded"
    LEFT_OUT = "left out"  # an image or an annotation; the detail says by what
    INVISIBLE = "vanishes into the background"
    WRONG_SIZE = "size disagrees"
    BAD_MASK = "unreadable mask"
    # These drop one annotation, and keep its image.
    NO_AREA = "no area"
    OFF_THE_PICTURE = "outside the picture"
    BAD_ANNOTATION = "unreadable annotation"
    LOST_IMAGE = "no image"
    CUT_AWAY = "cut away"
    OTHER_SHAPE = "a shape that is not taken"
    REGION = "a background or ignore region"
    NO_OUTLINE = "no outline"

    @property
    def is_wanted(self) -> bool:
        return self in (Reason.EXCLUDED, Reason.LEFT_OUT)


def rejected_rows(reasons: Mapping[Any, int]) -> int:
    """These rejects are rows of a label file, and no files."""
    return sum(reasons.get(reason, 0) for reason in (Reason.NO_IMAGE, Reason.AMBIGUOUS_ROW, Reason.BAD_ROW))


def rejected_images(reasons: Mapping[Any, int]) -> int:
    return sum(reasons.values()) - rejected_rows(reasons)


class Rejected(Struct, frozen=True, order=True):
    name: str
    reason: Reason
    detail: str = ""
    class_name: str = ""  # the class that --classes leaves out
    annotations: int = 0  # how many are lost with the image

    @property
    def message(self) -> str:
        return f"{self.reason}: {self.detail}" if self.detail else str(self.reason)


class Reject(Exception):
    """This one file cannot become a record. Whoever catches it knows the file's name."""

    def __init__(self, reason: Reason, detail: str = "", class_name: str = "") -> None:
        super().__init__(reason, detail, class_name)
        self.reason, self.detail, self.class_name = reason, detail, class_name

    def of(self, name: str) -> Rejected:
        return Rejected(name, self.reason, self.detail, self.class_name)

    def __str__(self) -> str:
        return self.of("").message


class ImageWarning(Struct, frozen=True, order=True):
    """An image is written, and has a property that its owner should know. The build warns once for each `finding`."""

    finding: str  # completes "12 images ..." and "1 image ...", as "had NaN values" does
    hint: str
    detail: str = ""  # of this one image

"""What sources and label readers find: one row for each image, with whatever is known of it by name."""

from collections.abc import Mapping
from typing import Any, Self, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from shardwright.core.rejects import Reason, Rejected
from shardwright.core.values import LABEL, NO_VALUE, Declarations, NamedTarget, Value

# These columns hold text. Any other holds a Value: LABEL, a target under TARGET_PREFIX, or a partner under its name.
SPLIT, GROUP = "stated/split", "stated/group"
FIELD_PREFIX = "fields/"  # a table's column, a field of COCO's or a DICOM tag, under the name that the options give it
Cells: TypeAlias = Mapping[str, Any]


class File(Struct, frozen=True, gc=False):
    """Where an image's bytes are."""

    name: str  # relative to INPUT
    size: int = 0
    stamp: int = 0  # changes whenever the bytes do
    place: tuple[str | int, ...] = ()  # whatever else its source needs to find them
    fault: Rejected | None = None  # why they cannot be read


class Ignored(Struct, frozen=True, gc=False):
    """A file that is no image."""

    name: str


class RowOrigin(Struct, frozen=True, order=True, gc=False):
    file: str
    number: int
    written: str  # the image's name, as it stands there

    def __str__(self) -> str:
        return f"row {self.number} of {self.file}" if self.number else self.file


class _WithColumns(Struct, frozen=True, kw_only=True, gc=False):
    columns: Cells = {}
    origin: RowOrigin | None = None  # of the label file's row that gave it its label, or else its first column
    fault: Rejected | None = None  # why it makes no record

    @property
    def target(self) -> Value:
        """The plain label or the annotations, if it has any."""
        found: Value = self.columns.get(LABEL, NO_VALUE)
        return found

    @property
    def split(self) -> str:
        """As a label file or a list states it."""
        return str(self.columns.get(SPLIT, ""))

    @property
    def is_left_out(self) -> bool:
        """Whether the image is no part of the dataset, though it is sound."""
        return self.fault is not None and self.fault.reason is Reason.LEFT_OUT

    def with_columns(self, columns: Cells) -> Self:
        return replace(self, columns={**self.columns, **columns})

    def with_fault(self, fault: Rejected) -> Self:
        """The first one stays, but an image that is left out is no reject."""
        is_new = not self.fault or (fault.reason is Reason.LEFT_OUT and not self.is_left_out)
        return replace(self, fault=fault) if is_new else self


class FurtherRow(_WithColumns, frozen=True, gc=False):
    """Under --each-row, a later row of an image. It has only the columns in which it differs from the first."""


class Row(_WithColumns, frozen=True, gc=False):
    """An image with its columns. One that has none travels as its bare File."""

    file: File
    repeats: int = 0  # further rows of a table that say just the same
    further: tuple[FurtherRow, ...] = ()

    @property
    def name(self) -> str:
        return self.file.name

    def further_rows(self) -> "list[Row]":
        """Each as if it were the image's only one."""
        return [
            Row(self.file, columns={**self.columns, **each.columns}, origin=each.origin, fault=each.fault)
            for each in self.further
        ]


class LabelRow(_WithColumns, frozen=True, gc=False):
    """What a label file says about an image that it only names. The join finds the image."""

    name: str  # its likeliest path, relative to INPUT


class UsedFile(Struct, frozen=True, gc=False):
    """A file that is read for an image, such as its mask. It makes no record, unless it has a row too.

    Once the join is done, it says that one of the `Ignored` files has been read after all.
    """

    name: str


def field_columns(fields: Mapping[str, str]) -> dict[str, Any]:
    return {FIELD_PREFIX + name: text for name, text in fields.items()}


def as_row(image: File | Row) -> Row:
    return Row(image) if isinstance(image, File) else image


class LabelNotes(Struct, frozen=True):
    """What a reader has to say about its file as a whole."""

    inferred: tuple[tuple[str, str], ...] = ()  # a title and a text for the summary. No paths: a manifest travels.
    warnings: tuple[str, ...] = ()
    declared: Declarations = Declarations()
    classes: tuple[tuple[str, int], ...] = ()  # names with the ids that the file gives them
    targets: tuple[NamedTarget, ...] = ()  # those of its rows, in their order
    obeyed: tuple[str, ...] = ()  # options and fields that only some readers take. One that none takes is refused.


# Once the join is done, a LabelRow is one that found no image.
ListingItem: TypeAlias = File | Row | Ignored | LabelRow | UsedFile | LabelNotes


REPEATED_ROWS = "Repeated rows"


def repeats_in_words(rows: int) -> str:
    return f"{rows:,} name an image again, and make no further record"

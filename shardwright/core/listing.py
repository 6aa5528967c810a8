"""What sources and label readers find, before it is known what each image is for."""

from typing import TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from shardwright.core.rejects import Reason, Rejected
from shardwright.core.splits import split_kind
from shardwright.core.values import Declarations, NamedTarget, Value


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


class LabelRow(Struct, frozen=True, gc=False):
    """What a label file, or a file's own name, says about one image."""

    name: str  # the likeliest path of the image, relative to INPUT
    target: Value
    split: str = ""
    group: str = ""
    columns: tuple[str, ...] = ()
    origin: RowOrigin | None = None
    fault: Rejected | None = None
    is_ignored: bool = False  # the file is a mask, or is otherwise known to be no part of the dataset
    is_split_only: bool = False  # it comes from a list of a split's images, and says nothing of the label
    repeats: int = 0  # further rows that say just the same
    left_out: str = ""  # why the image is no part of the dataset, though it is sound
    values: tuple[tuple[str, Value], ...] = ()  # further targets and images, by name
    is_beside: bool = False  # it has only `values`, and annotations give the target
    is_partner: bool = False  # the file is another row's further image, and is ignored unless it has a row too

    def with_values_of(self, other: "LabelRow") -> "LabelRow":
        """`other` is a row beside this one."""
        values = dict(self.values)
        agree = all(values.setdefault(name, value) == value for name, value in other.values)
        agree &= not (self.split and other.split) or split_kind(self.split) == split_kind(other.split)
        detail = f"{other.origin} says something else than this one"
        return replace(
            self,
            values=tuple(values.items()),
            split=self.split or other.split,
            group=self.group or other.group,
            columns=self.columns or other.columns,
            fault=self.fault or other.fault or (None if agree else Rejected(self.name, Reason.ROWS_DISAGREE, detail)),
        )


class Labelled(Struct, frozen=True, gc=False):
    file: File
    row: LabelRow


class Paired(Struct, frozen=True, gc=False):
    """An image with further values, such as a second image."""

    image: File | Labelled
    values: tuple[tuple[str, Value], ...]  # by name


class LabelNotes(Struct, frozen=True):
    """What a reader has to say about its file as a whole."""

    inferred: tuple[tuple[str, str], ...] = ()  # a title and a text for the summary. No paths: a manifest travels.
    warnings: tuple[str, ...] = ()
    declared: Declarations = Declarations()
    classes: tuple[tuple[str, int], ...] = ()  # names with the ids that the file gives them
    targets: tuple[NamedTarget, ...] = ()  # those of its rows, in their order
    obeyed: tuple[str, ...] = ()  # options that only some readers take. One that none takes is refused.


ListingItem: TypeAlias = File | Ignored | LabelRow | Labelled | Paired | LabelNotes


REPEATED_ROWS = "Repeated rows"


def repeats_in_words(rows: int) -> str:
    return f"{rows:,} name an image again, and make no further record"

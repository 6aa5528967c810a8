"""An image with all that is known of it but its pixels."""

from collections.abc import Mapping, Sequence
from typing import Self, TypeAlias

from msgspec import Struct

from shardwright.core.hashing import hash64
from shardwright.core.listing import File
from shardwright.core.outcome import COPY, PreviousEntry, StagedRecord, Variant
from shardwright.core.rejects import Rejected
from shardwright.core.traced_file import relatives_of
from shardwright.core.values import LABEL, NO_VALUE, Value


class TableRows(Struct, frozen=True, gc=False):
    """Under --each-row, those of an image that has several. Each of its records keeps this without the values."""

    values: tuple[Mapping[str, Value], ...]
    fingerprint: str  # of them all
    label_count: int

    @classmethod
    def of(cls, values: Sequence[Mapping[str, Value]]) -> Self:
        identities = [[(name, value.identity()) for name, value in each.items()] for each in values]
        labels = sum(each[LABEL].label_count() for each in values)
        return cls(tuple(values), f"{hash64(0, 'rows', repr(identities)):x}", labels)


class Sample(Struct, frozen=True, gc=False):
    """References only, so it is cheap to shuffle."""

    file: File
    split: str
    values: Mapping[str, Value]  # by name: its label, its kept columns, a paired image
    group: str = ""  # images that share one stay in one split
    variant: Variant = ()
    is_first: bool = True  # of its image's variants. That one is counted for the image.
    record_id: int = 0  # image/source_id, in records that have one
    previous: PreviousEntry | None = None  # under --update
    digest: str = ""  # of its file, where planning had to know it
    original: str = ""  # names the set of identical files that it is in, unless those all share a group
    shared: tuple[str, ...] = ()  # those of its `relatives` that bind it to other images, the widest first
    beside: str = ""  # under --update, the split in which the dataset has its relatives
    staged: StagedRecord | None = None
    is_excluded: bool = False  # it still takes part in the split, so that no other image moves
    rows: TableRows | None = None  # then `values` are those of the first, or of the one that its variant names

    @property
    def name(self) -> str:
        return self.file.name

    @property
    def relatives(self) -> tuple[str, ...]:
        """All its keys, whether or not another image has them."""
        return relatives_of(self.file)

    @property
    def target(self) -> Value:
        return self.values.get(LABEL, NO_VALUE)

    def values_by_row(self) -> Sequence[Mapping[str, Value]]:
        return (self.rows and self.rows.values) or (self.values,)

    def classes(self) -> tuple[str, ...]:
        """Of all its rows."""
        if not self.rows:
            return self.values.get(LABEL, NO_VALUE).classes()
        return tuple(name for values in self.values_by_row() for name in values[LABEL].classes())

    def label_count(self) -> int:
        """Of the whole image."""
        return self.rows.label_count if self.rows else self.target.label_count()

    def number_in(self, expander: str) -> int:
        return dict(self.variant).get(expander, 0) if self.variant else 0

    @property
    def variant_name(self) -> str:
        """Its name, with which tile, page or row it is. All its augmented copies share this."""
        if not self.variant:
            return self.file.name
        return self.file.name + "".join(f"#{name}={number}" for name, number in self.variant if name != COPY)

    @property
    def picture_name(self) -> str:
        """The same for all the rows that show its pixels."""
        return self.file.name if self.rows else self.variant_name

    @property
    def copy(self) -> int:
        """Each number draws its own augmentation, and 0 draws none."""
        return self.number_in(COPY)


# Rejects travel along so that every file is accounted for, and removed images so that the history keeps their splits.
PlanItem: TypeAlias = Sample | Rejected | PreviousEntry

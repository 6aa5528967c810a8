"""What becomes of an image's row when a further row, or a further file, says something about it."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from shardwright.core.errors import Candidate, UsageError
from shardwright.core.listing import FIELD_PREFIX, SPLIT, FurtherRow, LabelRow, Row
from shardwright.core.rejects import Reason, Rejected
from shardwright.core.splits import split_kind
from shardwright.core.values import LABEL, TARGET_PREFIX
from shardwright.options.labels import VERBATIM_TYPES


def merged(row: Row, other: LabelRow) -> Row:
    """No cell is lost: two that disagree reject the image. Raises UsageError where two files annotate it."""
    if not row.columns and not row.fault:
        return Row(row.file, columns=other.columns, origin=other.origin, fault=other.fault)
    gives_the_label = LABEL in other.columns and LABEL not in row.columns
    origin = other.origin if gives_the_label else row.origin or other.origin
    result = replace(row, repeats=row.repeats + _is_repeat(row, other), origin=origin)
    _check_texts(row, other)
    if other.fault and (gives_the_label or LABEL not in other.columns or other.is_left_out):
        result = result.with_fault(other.fault)
    columns = dict(other.columns)
    for name in (name for name in other.columns if name in row.columns):
        columns[name] = _merged_cell(name, row, other)
        if columns[name] is None:
            return result.with_fault(Rejected(row.name, Reason.ROWS_DISAGREE, _disagreement(name, row, other)))
    if other.fault:
        result = result.with_fault(Rejected(row.name, Reason.ROWS_DISAGREE, _disagreement("", row, other)))
    return result.with_columns(columns)


def with_each_row(row: Row, said: Sequence[LabelRow]) -> Row:
    """--each-row. The rows with labels stay apart. They share the split, and what any other table says."""
    apart = [each for each in said if _has_labels(each)]
    for each in said:
        if not _has_labels(each):
            row = merged(row, each)
        elif each.split and not each.fault:
            row = merged(row, LabelRow(each.name, columns={SPLIT: each.split}, origin=each.origin))
    if not apart:
        return row
    first = min(apart, key=lambda each: each.fault is not None)
    further = tuple(_beside(first, each) for each in apart if each is not first)
    return replace(merged(row, first), origin=first.origin, further=further)


def is_label_column(name: str) -> bool:
    return name == LABEL or name.startswith(TARGET_PREFIX)


def _has_labels(row: LabelRow) -> bool:
    return not row.target.is_spatial and any(map(is_label_column, row.columns))


def _beside(first: LabelRow, row: LabelRow) -> FurtherRow:
    fault = row.fault
    if not fault and (first.columns.keys() ^ row.columns.keys()) - {SPLIT}:
        fault = Rejected(row.name, Reason.ROWS_DISAGREE, f"{first.origin} has other columns")
    own = {name: cell for name, cell in row.columns.items() if name != SPLIT and cell != first.columns.get(name)}
    return FurtherRow(columns=own, origin=row.origin, fault=fault)


def _check_texts(row: Row, other: LabelRow) -> None:
    """Raises UsageError. Two texts for one image are seldom a slip, as two classes are."""
    for name, cell in other.columns.items():
        if is_label_column(name) and cell.kind in VERBATIM_TYPES and row.columns.get(name, cell) != cell:
            raise UsageError(
                f"{row.origin} and {other.origin} both name {row.name}, and differ in "
                f"{name.removeprefix(TARGET_PREFIX)!r}. One record holds only one of them.",
                Candidate("for a record of each row", each_row=True),
            )


def _is_repeat(row: Row, other: LabelRow) -> int:
    """1 if it gives a label once more, where objects and captions would add to those that are there."""
    first = next(filter(is_label_column, other.columns), "")
    return int(first in row.columns and other.columns[first].is_one_label)


def _merged_cell(name: str, row: Row, other: LabelRow) -> Any:
    """None if the two disagree."""
    one, two = row.columns[name], other.columns[name]
    if name == LABEL:
        return _merged_label(row, other)
    if one == two:
        return one
    if name == SPLIT:
        return one if split_kind(one) == split_kind(two) else None
    if not name.startswith(FIELD_PREFIX):
        return None
    captions, further = row.target.caption_count(), other.target.caption_count()
    if captions is not None and further is not None:
        return (*for_each_caption(one, captions), *for_each_caption(two, further))
    return None if one and two else one or two


def for_each_caption(cell: str | Sequence[str], captions: int) -> tuple[str, ...]:
    """A field in which an image's rows differ holds a tuple, with an item for each caption."""
    return (cell,) * captions if isinstance(cell, str) else tuple(cell)


def _merged_label(row: Row, other: LabelRow) -> Any:
    """Rows of one table that disagree reject their image. Two files, or two ids, are two readings."""
    target = row.target.merged(other.target)
    are_annotations = row.target.is_spatial and other.target.is_spatial
    if target is not None or not (are_annotations and row.origin and other.origin):
        return target
    if row.origin.file != other.origin.file:
        raise UsageError(
            f"{row.origin.file} and {other.origin.file} both annotate {row.name}, and disagree.",
            Candidate(annotations=row.origin.file),
            Candidate(annotations=other.origin.file),
        )
    if not row.origin.number:
        raise UsageError(
            f"{row.origin.file} lists {row.name} under two ids, with different annotations. Remove one, and export it "
            "again."
        )
    return None


def _disagreement(name: str, row: Row, other: LabelRow) -> str:
    if name == LABEL:
        return f"{other.origin} says {other.target.as_written()!r}, not {row.target.as_written()!r} as this one"
    if name.startswith((FIELD_PREFIX, TARGET_PREFIX)):
        return f"{other.origin} says something else than this one in {name.partition('/')[2]!r}"
    return f"{other.origin} says something else than this one"

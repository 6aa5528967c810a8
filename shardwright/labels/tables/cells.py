"""What the cells of a row say: a label, tags, a number or captions."""

from collections.abc import Iterable, Sequence

from shardwright.labels.tables import limits
from shardwright.labels.tables.columns import BINARY, Columns
from shardwright.labels.tables.numerals import decimal_mark, plain_number
from shardwright.labels.tables.table import Cell, StrayQuoted, Table, TableError, cell_text, excerpt
from shardwright.model.names import class_name
from shardwright.model.options.labels import LabelOptions
from shardwright.model.target import Target
from shardwright.targets.captions import Captions
from shardwright.targets.raw_label import RawLabel


class CellReader:
    def __init__(self, table: Table, columns: Columns, sample: Sequence[list[Cell]], options: LabelOptions) -> None:
        self.width = len(table.columns)
        self.table, self._columns = table, columns
        self._is_one_cell = columns.reading == "cell" and len(columns.labels) == 1
        self._is_label_a_name = options.label_type in ("class", "multi")
        # Spreadsheets part cells with semicolons where the comma is the decimal mark.
        self._usual_mark = "," * (table.delimiter == ";")
        self._marks = {
            at: decimal_mark(cell_text(cells[at])[:100] for cells in sample if at < len(cells))
            for at in (*columns.labels, *columns.kept)
        }
        self._first_no: dict[bool, tuple[int, str]] = {}  # of one-hot columns: by whether it is -1

    def checked(self, number: int, cell: Cell, is_prose: bool = False) -> Cell:
        if (len(cell) if isinstance(cell, str) else sum(map(len, cell))) > limits.LABEL_CHARACTERS:
            raise TableError(
                f"row {number} has a name or label of more than {limits.LABEL_CHARACTERS:,} characters. "
                "Correct that row, or name the right columns with --path-column and --label-column"
            )
        if not is_prose and isinstance(cell, StrayQuoted):
            raise TableError(f"row {number} has a quote that is never closed, in {excerpt(cell)}. Close or remove it")
        if not is_prose and "\n" in cell:
            hint = "; for captions, give --targets captions" if " " in cell else ""
            raise TableError(f"row {number} runs over several lines. Look for a quote that is never closed{hint}")
        return cell

    def target(self, number: int, cells: list[Cell]) -> Target | None:
        """None if a one-hot column holds something else."""
        columns = self._columns
        if columns.reading == "unlabelled":
            return RawLabel("")
        goes_on = columns.is_open_ended and any(cells[self.width :])
        if (
            self._is_one_cell
            and not goes_on
            and isinstance(cell := self.checked(number, cells[columns.labels[0]]), str)
        ):
            return RawLabel(class_name(cell if self._is_label_a_name else self.value(number, cells, columns.labels[0])))
        is_prose = columns.reading == "captions"
        said = [self.checked(number, cells[at], is_prose) for at in columns.labels]
        further = [self.checked(number, cell) for cell in cells[self.width :] if cell] if goes_on else []
        if is_prose:
            return Captions(tuple(map(str, _texts(said))))
        if columns.reading == "words":
            return RawLabel(class_name(" ".join(_texts(said + further))))
        if columns.reading == "tags" or len(said) == 1:
            return RawLabel(tuple(sorted(filter(None, map(class_name, _texts(said + further))))))
        return self._one_hot(number, cells) if said else Target()

    def value(self, number: int, cells: list[Cell], at: int) -> str:
        text = str(cell_text(cells[at]))
        value = plain_number(text, self._marks[at]) if self.table.delimiter else text
        if value is None and (value := plain_number(text, self._usual_mark)) is None and at in self._columns.labels:
            raise TableError(
                f"row {number} says {text!r}, which could be {text.replace(',', '.')} or {text.replace(',', '')}. "
                "Save the numbers with a decimal point and no thousands separator; for tags, give --label-type multi"
            )
        return value or text

    def _one_hot(self, number: int, cells: list[Cell]) -> Target | None:
        marks = {at: class_name(self.value(number, cells, at)).lower() for at in self._columns.labels}
        if not BINARY.keys() >= (distinct := set(marks.values())):
            return None
        for mark in sorted(distinct):
            if not BINARY[mark]:
                self._first_no.setdefault(mark == "-1", (number, mark or "an empty cell"))
        if len(self._first_no) > 1:
            row, other = self._first_no[False]
            raise TableError(
                f"its one-hot columns hold -1 (row {self._first_no[True][0]}) as well as {other} (row {row}). "
                "What does -1 mean? If it is no, replace it with 0. If it is unsure, choose 0 or 1 for it, or drop "
                "those rows. To keep it as a class, choose one column with --label-column"
            )
        return RawLabel(tuple(sorted(class_name(self.table.columns[at]) for at, mark in marks.items() if BINARY[mark])))


def _texts(cells: Iterable[Cell]) -> list[str]:
    return [text for cell in cells for text in ((cell,) if isinstance(cell, str) else cell) if text]

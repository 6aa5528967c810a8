"""What the cells of a row say: a label, tags, a number or captions, a split and a group."""

import re
from collections.abc import Collection, Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from shardwright.core.names import class_name
from shardwright.core.names import number as as_number
from shardwright.core.rejects import Reason, Reject
from shardwright.core.values import LABEL, NO_VALUE, TARGET_PREFIX, NamedTarget, Value, main_target
from shardwright.features.captions import Captions
from shardwright.features.labels import RawLabel, RawNumbers, texts_in
from shardwright.options.labels import LabelOptions
from shardwright.options.parsers import SPLIT_NAME
from shardwright.tables import limits
from shardwright.tables.columns import BINARY, IN_HEADER, UNASSIGNED, Columns, sentences_in
from shardwright.tables.numbers import has_fractions, holds_vectors, is_list, items_of
from shardwright.tables.table import Cell, NestedCell, StrayQuoted, Table, TableError, cell_text, excerpt


def _spelling(mark: str, separator: str) -> re.Pattern[str]:
    thousands = rf"[1-9][0-9]{{0,2}}(\{separator}[0-9]{{3}})+"
    spaced = rf"[1-9][0-9]{{0,2}}(\s[0-9]{{3}})+(?=\{mark})"  # without a fraction, these could be tags
    return re.compile(rf"[-+−]?([0-9]+|{thousands}|{spaced})(\{mark}[0-9]+)?([eE][-+]?[0-9]+)?")


_WHOLE_NUMBERS = re.compile(r"[0-9]{1,12}( +[0-9]{1,12})+")
_NESTED = re.compile(r"""\[\s*[\[{]|\{\s*["']""")
_SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}


def _possible_marks(text: str) -> str:
    # Points alone never prove a decimal comma: 10.200.300 is more likely a code than a number.
    marks = "".join(mark for mark, spelling in _SPELLINGS.items() if spelling.fullmatch(text))
    return "" if marks == "," and "," not in text else marks


def decimal_mark(column: Iterable[str]) -> str:
    """The point or the comma, if the column's cells prove just one."""
    proven = {marks for marks in map(_possible_marks, column) if len(marks) == 1}
    return proven.pop() if len(proven) == 1 else ""


def plain_number(text: str, mark: str) -> str | None:
    """Other text comes back as it is. None means that it could be either of two numbers, as 1,234 could."""
    if mark != "," and "," not in text and text.isascii() and " " not in text:
        return text
    if not (mark and _SPELLINGS[mark].fullmatch(text)):
        marks = _possible_marks(text)
        if not marks:
            return text
        if len(marks) > 1 and "," in text:
            return None
        mark = marks[0]
    return re.sub(r"[.,\s]", lambda found: "." * (found[0] == mark), text).replace("−", "-")


def check_for_sentences(column: str, cells: Sequence[Cell]) -> None:
    if sentences := sentences_in(column, cells):
        raise TableError(
            f"its column {excerpt(column)} holds sentences, such as {excerpt(sentences[0])}. For captions, give "
            "--targets captions. If each is a class, give --label-type class; if they are tags, --label-type multi"
        )


def is_run_lengths(text: str) -> bool:
    """Starts and lengths in turn, as competitions give masks. Ascending ids of tags are not."""
    if not _WHOLE_NUMBERS.fullmatch(text[:2000].rpartition(" ")[0] if len(text) > 2000 else text):
        return False
    values = list(map(int, text.split()[:200]))
    runs = list(zip(values[::2], values[1::2], strict=False))
    are_apart = all(start + length <= following for (start, length), (following, _) in pairwise(runs))
    return len(runs) > 2 and len(values) % 2 == 0 and are_apart and values != sorted(values)


def _check_label(column: str, cell: Cell, is_names: bool) -> None:
    """Raises TableError for what can be no label. `is_names` is for a column of classes or tags."""
    items = (cell,) if isinstance(cell, str) else cell
    hint = "Name another column with --label-column"
    if any(isinstance(item, NestedCell) or _NESTED.match(item) for item in items):
        what = "nested objects"
        hint += ". docs/annotations.md lists the formats that --annotations reads, and shows how to pass any other"
    elif is_names and isinstance(cell, str) and is_run_lengths(cell):
        what, hint = "the run lengths of a mask", "Give the table to --annotations instead"
    elif is_names and has_fractions(cell):
        what, hint = "a list of numbers", f"For a vector, give it the type float. Or {hint.lower()}"
    else:
        return
    raise TableError(
        f"its column {excerpt(column)} holds {what}, such as {excerpt(cell_text(cell))}, which make no class. {hint}"
    )


class RowValues(NamedTuple):
    target: Value
    split: str
    group: str
    kept: tuple[str, ...]
    fault: Reject | None
    values: tuple[tuple[str, Value], ...]  # the further targets


class CellReader:
    def __init__(
        self,
        table: Table,
        columns: Columns,
        sample: Sequence[list[Cell]],
        options: LabelOptions,
        with_classes: Collection[int] = (),
    ) -> None:
        """`with_classes` are the columns whose classes the file declares."""
        self.width = len(table.columns)
        self.table, self._columns = table, columns
        self._is_one_cell = columns.reading == "cell" and len(columns.labels) == 1
        # Spreadsheets separate cells with semicolons where the comma is the decimal mark.
        self._usual_mark = "," * (table.delimiter == ";")
        self._marks = {
            at: decimal_mark(cell_text(cells[at])[:100] for cells in sample if 0 <= at < len(cells))
            for at in (*columns.labels, *columns.kept)
        }
        self._types = dict.fromkeys(columns.labels, options.label_type or "")
        self._types |= {at: each.type for at, each in zip(columns.labels, columns.targets, strict=False)}
        for at in columns.labels if columns.reading != "captions" else ():
            name, own = table.columns[at], [cells[at] for cells in sample if at < len(cells) and cells[at]]
            own = [plain_number(each, self._marks[at]) or "" if type(each) is str else each for each in own]
            if self._is_one_cell and not (self._types[at] or options.classes or at in with_classes):
                self._types[at] = "vector" if holds_vectors(name, own) else ""
            for cell in own:
                _check_label(name, cell, self._types[at] not in ("float", "vector"))
        self._main = None if columns.is_beside else main_target(columns.targets)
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

    def read(self, number: int, cells: list[Cell]) -> RowValues:
        """Raises TableError for what would spoil more than this row."""
        columns, fault = self._columns, None
        values: tuple[tuple[str, Value], ...] = ()
        if columns.reading == "targets":
            target, values, fault = self._targets(number, cells)
        elif (target := self._target(number, cells)) is not None and columns.is_beside:
            target, values = RawLabel(""), ((TARGET_PREFIX + LABEL, target),) * bool(columns.labels)
        split = "" if columns.split is None else cell_text(self.checked(number, cells[columns.split]))
        split = "training" if split == UNASSIGNED else split.lower().replace(" ", "_").replace("-", "_")
        if target is None:
            fault = Reject(Reason.UNREADABLE_ROW, "a one-hot column holds something else than 0 or 1")
        elif split == "all":
            raise TableError(f"row {number} names the split all, which TensorFlow Datasets reserves. Rename it")
        elif columns.split is not None and not SPLIT_NAME.fullmatch(split):
            fault = Reject(Reason.BAD_SPLIT, f"{split!r} is no name for one" if split else "it is empty")
        group = (
            "" if columns.group is None or columns.group == IN_HEADER else class_name(cell_text(cells[columns.group]))
        )
        kept = tuple(["" if at == IN_HEADER else self.value(number, cells, at) for at in columns.kept])
        if self.table.encoding.is_guess:
            self.table.encoding.check([*texts_in(target), *kept, *(t for _, each in values for t in texts_in(each))])
        return RowValues(NO_VALUE if target is None else target, split, group, kept, fault, values)

    def _targets(
        self, number: int, cells: list[Cell]
    ) -> tuple[Value | None, tuple[tuple[str, Value], ...], Reject | None]:
        """The main one and the further ones. A row without any has no label, as in a test set."""
        columns = self._columns
        found = {each: self._label(number, cells, at) for at, each in zip(columns.labels, columns.targets, strict=True)}
        is_blank, fault = all(each.is_blank() for each in found.values()), None
        target = found.pop(self._main) if self._main else RawLabel("")
        if self._main and target.is_blank() and not is_blank:
            target = RawLabel(())
            fault = None if self._main.type == "multi" else Reject(Reason.EMPTY_LABEL, f"in {self._main.name!r}")
        return target, tuple([(TARGET_PREFIX + each.name, value) for each, value in found.items()]), fault

    def _label(self, number: int, cells: list[Cell], at: int) -> RawLabel:
        type = self._types[at]
        is_numeric = type in ("float", "vector")
        cell = self.checked(number, cells[at], is_prose=is_numeric and is_list(cells[at]))  # NumPy wraps long lines
        if isinstance(cell, str) and type not in ("class", "multi"):
            cell = self.value(number, cells, at)
        if is_numeric and cell and (type == "vector" or not isinstance(cell, str) or as_number(cell) is None):
            items = items_of(cell)
            if type == "vector" or (len(items) > 1 and (is_list(cell) or as_number(items[0]) is not None)):
                return RawNumbers(items)
        if isinstance(cell, str):
            return RawLabel(class_name(cell))
        return RawLabel(tuple(sorted(filter(None, map(class_name, cell)))))

    def _target(self, number: int, cells: list[Cell]) -> Value | None:
        """None if a one-hot column holds something else."""
        columns = self._columns
        if columns.reading == "unlabelled":
            return RawLabel("")
        goes_on = columns.is_open_ended and any(cells[self.width :])
        if self._is_one_cell and not goes_on:
            return self._label(number, cells, columns.labels[0])
        if columns.reading == "vector":
            items = tuple([self.value(number, cells, at) for at in columns.labels])
            return RawNumbers(items) if any(items) else RawLabel("")
        is_prose = columns.reading == "captions"
        said = [self.checked(number, cells[at], is_prose) for at in columns.labels]
        further = [self.checked(number, cell) for cell in cells[self.width :] if cell] if goes_on else []
        if is_prose:
            return Captions(tuple(map(str, _texts(said))))
        if columns.reading == "words":
            return RawLabel(class_name(" ".join(_texts(said + further))))
        if columns.reading == "tags" or len(said) == 1:
            return RawLabel(tuple(sorted(filter(None, map(class_name, _texts(said + further))))))
        return self._one_hot(number, cells) if said else Value()

    def value(self, number: int, cells: list[Cell], at: int) -> str:
        text = str(cell_text(cells[at]))
        value = plain_number(text, self._marks[at]) if self.table.delimiter else text
        if value is None and (value := plain_number(text, self._usual_mark)) is None and at in self._columns.labels:
            raise TableError(
                f"row {number} says {text!r}, which could be {text.replace(',', '.')} or {text.replace(',', '')}. "
                "Save the numbers with a decimal point and no thousands separator; for tags, give --label-type multi"
            )
        return value or text

    def _one_hot(self, number: int, cells: list[Cell]) -> Value | None:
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


def field_target(target: NamedTarget, text: str) -> tuple[str, Value]:
    """A further target, from the text of a field that annotations give an image."""
    is_vector = text and (target.type == "vector" or (target.type == "float" and len(items_of(text)) > 1))
    return TARGET_PREFIX + target.name, RawNumbers(items_of(text)) if is_vector else RawLabel(class_name(text))

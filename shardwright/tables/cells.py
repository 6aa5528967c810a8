"""What the cells of a row say: a label, tags, a number or captions, a split and a group."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

from msgspec.structs import replace

from shardwright.core.errors import Candidate
from shardwright.core.listing import FIELD_PREFIX, SPLIT, LabelNotes
from shardwright.core.names import class_name
from shardwright.core.names import number as as_number
from shardwright.core.rejects import Reason, Reject
from shardwright.core.values import LABEL, NO_VALUE, TARGET_PREFIX, NamedTarget, Value
from shardwright.features.captions import Captions
from shardwright.features.labels import RawLabel, RawNumbers, texts_in
from shardwright.options.labels import VERBATIM_TYPES, LabelOptions
from shardwright.options.parsers import SPLIT_NAME
from shardwright.tables import limits
from shardwright.tables.columns import AS_CAPTIONS, AS_TAGS, BINARY, UNASSIGNED, is_nested
from shardwright.tables.numbers import has_fractions, holds_vectors, is_list, items_of
from shardwright.tables.roles import Roles
from shardwright.tables.table import Cell, StrayQuoted, Table, TableError, cell_text, excerpt
from shardwright.tables.verbatim import verbatim_value


def _spelling(mark: str, separator: str) -> re.Pattern[str]:
    thousands = rf"[1-9][0-9]{{0,2}}(\{separator}[0-9]{{3}})+"
    spaced = rf"[1-9][0-9]{{0,2}}(\s[0-9]{{3}})+(?=\{mark})"  # without a fraction, these could be tags
    return re.compile(rf"[-+−]?([0-9]+|{thousands}|{spaced})(\{mark}[0-9]+)?([eE][-+]?[0-9]+)?")


_WHOLE_NUMBERS = re.compile(r"[0-9]{1,12}( +[0-9]{1,12})+")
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
    return re.sub(r"[.,\s]", lambda found: "." if found[0] == mark else "", text).replace("−", "-")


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
    hint = "Check that it is the right column"
    candidates = []
    if is_nested(cell):
        cell = cell if isinstance(cell, str) else f"[{', '.join(cell)}]"
        what, candidates = "nested objects", [Candidate("to keep them as they are", label_column=f"{column}:json")]
        hint += ". docs/annotations.md lists the formats that --annotations reads, and shows how to pass any other"
    elif is_names and isinstance(cell, str) and is_run_lengths(cell):
        what, hint = "the run lengths of a mask", "Such a table is for --annotations"
        candidates = [Candidate(targets="segmentation", label_column=None)]
    elif is_names and has_fractions(cell):
        what, candidates = "a list of numbers", [Candidate("for a vector", label_type="float")]
    else:
        return
    raise TableError(
        f"its column {excerpt(column)} holds {what}, such as {excerpt(cell_text(cell))}, which make no class. {hint}",
        *candidates,
    )


def _check_names(column: str, cells: Sequence[Cell]) -> None:
    """Raises TableError. A few such rows are only rejected."""
    several = [cell for cell in cells if isinstance(cell, tuple) and len(cell) > 1]
    if 2 * len(several) > len(cells):
        raise TableError(
            f"its column {excerpt(column)} lists several images in a row, such as {excerpt(cell_text(several[0]))}. "
            "Give each image a column of its own, and name those as in --image-column first,second"
        )


def distinct_names(names: Mapping[int, str]) -> dict[int, str]:
    """ImageNet has two classes that are both called crane."""
    tidy = {id: class_name(name) or str(id) for id, name in names.items()}
    uses = Counter(tidy.values())
    return {id: name if uses[name] == 1 else f"{name} ({id})" for id, name in tidy.items()}


class CellReader:
    """Makes the columns of an image's row from the cells of a table's. Raises TableError as it is made."""

    def __init__(
        self,
        table: Table,
        roles: Roles,
        sample: Sequence[list[Cell]],
        options: LabelOptions,
        declared: Mapping[str, Mapping[int, str]],
    ) -> None:
        """`declared` has the names of the class ids, for the columns where the file gives them."""
        self.width, self._table, self._roles, self._kept = len(table.columns), table, roles, options.keep_columns
        self._has_record_for_each_row = options.each_row
        self._is_one_cell = roles.form == "cell" and len(roles.labels) == 1
        self._label_name = TARGET_PREFIX + roles.label_as.name if roles.label_as else LABEL
        # Spreadsheets separate cells with semicolons where the comma is the decimal mark.
        self._usual_mark = "," if table.delimiter == ";" else ""
        self._marks = {
            at: decimal_mark(cell_text(cells[at])[:100] for cells in sample if at < len(cells)) for at in roles.used
        }
        self._types = dict.fromkeys(roles.labels, options.label_type or "")
        self._types |= {at: each.type for at, each in roles.targets}
        with_classes = [at for at, each in roles.targets if each.type in ("class", "multi")]
        with_classes += roles.labels if self._is_one_cell else ()
        self._classes = {
            at: {str(id): name for id, name in distinct_names(names).items()}
            for at in with_classes
            if (names := declared.get(table.columns[at]))
        }
        for at in roles.learned:
            is_caption = roles.form == "captions" and at in roles.labels
            if not is_caption and self._types[at] not in VERBATIM_TYPES:
                self._settle_type(at, sample, may_be_vector=self._is_one_cell and not options.classes)
        if roles.path is not None:
            _check_names(table.columns[roles.path], [cells[roles.path] for cells in sample if roles.path < len(cells)])
        self._first_no: dict[bool, tuple[int, str]] = {}  # of one-hot columns: by whether it is -1

    def _settle_type(self, at: int, sample: Sequence[list[Cell]], may_be_vector: bool) -> None:
        name, own = self._table.columns[at], [cells[at] for cells in sample if at < len(cells) and cells[at]]
        own = [plain_number(each, self._marks[at]) or "" if type(each) is str else each for each in own]
        if may_be_vector and not (self._types[at] or at in self._classes) and holds_vectors(name, own):
            self._types[at] = "vector"
        for cell in own:
            _check_label(name, cell, self._types[at] not in ("float", "vector"))

    def notes(self, inferred: Iterable[tuple[str, str]]) -> LabelNotes:
        """With its targets, and the ids that the file gives their classes."""
        roles = self._roles
        of_label = self._class_ids(roles.labels[0]) if roles.labels else ()
        targets = [replace(each, classes=self._class_ids(at)) for at, each in roles.targets]
        if roles.label_as:
            targets, of_label = [replace(roles.label_as, classes=of_label), *targets], ()
        fields = tuple(FIELD_PREFIX + name for name, at in roles.fields.items() if at is not None)
        if self._has_record_for_each_row:
            inferred = [*inferred, ("Rows", "each is a record, and those of one image share a split")]
        return LabelNotes(tuple(inferred), classes=of_label, targets=tuple(targets), obeyed=fields)

    def _class_ids(self, at: int) -> tuple[tuple[str, int], ...]:
        return tuple((name, int(id)) for id, name in self._classes.get(at, {}).items())

    def image_name(self, number: int, cell: Cell) -> str:
        """Sets of conversations give it as a list of one."""
        return cell_text(self.checked(number, cell[0] if isinstance(cell, tuple) and len(cell) == 1 else cell))

    def checked(self, number: int, cell: Cell, is_prose: bool = False) -> Cell:
        if (len(cell) if isinstance(cell, str) else sum(map(len, cell))) > limits.LABEL_CHARACTERS:
            raise TableError(
                f"row {number} has a name or label of more than {limits.LABEL_CHARACTERS:,} characters. "
                "Correct that row, or name the right columns with --path-column and --label-column"
            )
        if not is_prose and isinstance(cell, StrayQuoted):
            raise TableError(f"row {number} has a quote that is never closed, in {excerpt(cell)}. Close or remove it")
        if not is_prose and "\n" in cell:
            ways = [AS_CAPTIONS] if " " in cell else []
            raise TableError(f"row {number} runs over several lines. Look for a quote that is never closed", *ways)
        return cell

    def read(self, number: int, cells: list[Cell]) -> tuple[dict[str, Any], Reject | None]:
        """The columns, and any fault of this one row. Raises TableError for what would spoil more."""
        roles, fault = self._roles, None
        columns: dict[str, Any] = {}
        try:
            if roles.form != "absent":
                columns[self._label_name] = self._plain_label(number, cells)
            for at, each in roles.targets:
                columns[TARGET_PREFIX + each.name] = self._target(number, cells, at)
        except Reject as reject:
            fault = reject
            columns.setdefault(LABEL, NO_VALUE)
        if self._table.encoding.is_guess:
            self._table.encoding.check(text for value in columns.values() for text in texts_in(value))
        for name, position in roles.fields.items():
            columns[FIELD_PREFIX + name] = "" if position is None else self._field(name, number, cells, position)
        if roles.split is not None:
            columns[SPLIT] = split = self._split(number, cells[roles.split])
            if not (fault or SPLIT_NAME.fullmatch(split)):
                fault = Reject(Reason.BAD_SPLIT, f"{split!r} is no name for one" if split else "it is empty")
        return columns, fault

    def _target(self, number: int, cells: list[Cell], at: int) -> Value:
        """Raises Reject."""
        if self._types[at] in VERBATIM_TYPES:
            return verbatim_value(self._types[at], cells[at], bool(self._table.delimiter))
        return self._with_names(self._label(number, cells, at), at)

    def _field(self, name: str, number: int, cells: list[Cell], at: int) -> str:
        if name not in self._kept:
            return str(cell_text(cells[at]))
        text = self.value(number, cells, at)
        self._table.encoding.check([text])
        return text

    def _split(self, number: int, cell: Cell) -> str:
        split = cell_text(self.checked(number, cell))
        split = "training" if split == UNASSIGNED else split.lower().replace(" ", "_").replace("-", "_")
        if split == "all":
            raise TableError(f"row {number} names the split all, which TensorFlow Datasets reserves. Rename it")
        return split

    def _with_names(self, label: RawLabel, at: int) -> RawLabel:
        """In place of its ids. Raises Reject."""
        if not (classes := self._classes.get(at)):
            return label

        def named(id: str) -> str:
            if id in ("", "-1"):  # as Hugging Face and TFDS mark a row without a label
                return ""
            if id not in classes:
                raise Reject(Reason.UNREADABLE_ROW, f"its label {id} is none of the {len(classes):,} classes")
            return classes[id]

        ids = label.label
        return RawLabel(named(ids) if isinstance(ids, str) else tuple(sorted(filter(None, map(named, ids)))))

    def _label(self, number: int, cells: list[Cell], at: int) -> RawLabel:
        type = self._types[at]
        is_numeric = type in ("float", "vector")
        cell = self.checked(number, cells[at], is_prose=is_numeric and is_list(cells[at]))  # NumPy wraps long lines
        if isinstance(cell, str) and type not in ("class", "multi"):
            cell = self.value(number, cells, at)
        if is_numeric and cell and (type == "vector" or not isinstance(cell, str) or as_number(cell) is None):
            items = items_of(cell)
            if not any(items):  # as [], or the NaNs of our own records
                return RawLabel("")
            if type == "vector" or (len(items) > 1 and (is_list(cell) or as_number(items[0]) is not None)):
                return RawNumbers(items)
        if isinstance(cell, str):
            return RawLabel(class_name(cell))
        return RawLabel(tuple(sorted(filter(None, map(class_name, cell)))))

    def _plain_label(self, number: int, cells: list[Cell]) -> Value:
        """Raises Reject."""
        labels, form = self._roles.labels, self._roles.form
        surplus = [cell for cell in cells[self.width :] if cell] if self._roles.is_open_ended else []
        if self._is_one_cell and not surplus:
            return self._with_names(self._label(number, cells, labels[0]), labels[0])
        if form == "blank":
            return RawLabel("")
        if form == "vector":
            items = tuple([self.value(number, cells, at) for at in labels])
            return RawNumbers(items) if any(items) else RawLabel("")
        if form == "captions":
            return Captions(tuple(map(str, _texts(self.checked(number, cells[at], is_prose=True) for at in labels))))
        texts = _texts([self.checked(number, cell) for cell in (*(cells[at] for at in labels), *surplus)])
        if form == "words":
            return RawLabel(class_name(" ".join(texts)))
        if form == "tags" or len(labels) == 1:
            return RawLabel(tuple(sorted(filter(None, map(class_name, texts)))))
        return self._one_hot(number, cells) if labels else Value()

    def value(self, number: int, cells: list[Cell], at: int) -> str:
        text = str(cell_text(cells[at]))
        value = plain_number(text, self._marks[at]) if self._table.delimiter else text
        if value is None and (value := plain_number(text, self._usual_mark)) is None and at in self._types:
            raise TableError(
                f"row {number} says {text!r}, which could be {text.replace(',', '.')} or {text.replace(',', '')}. "
                "Save the numbers with a decimal point and no thousands separator",
                AS_TAGS,
            )
        return value or text

    def _one_hot(self, number: int, cells: list[Cell]) -> Value:
        marks = {at: class_name(self.value(number, cells, at)).lower() for at in self._roles.labels}
        if not BINARY.keys() >= (distinct := set(marks.values())):
            raise Reject(Reason.UNREADABLE_ROW, "a one-hot column holds something else than 0 or 1")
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
        ones = (self._table.columns[at] for at, mark in marks.items() if BINARY[mark])
        return RawLabel(tuple(sorted(map(class_name, ones))))


def _texts(cells: Iterable[Cell]) -> list[str]:
    return [text for cell in cells for text in ((cell,) if isinstance(cell, str) else cell) if text]


def field_target(target: NamedTarget, text: str) -> Value:
    """From the text of a field, such as one that annotations give an image."""
    if target.type in VERBATIM_TYPES:
        try:
            return verbatim_value(target.type, text, is_delimited=target.type == "json")
        except Reject:
            return RawLabel("")
    is_vector = text and (target.type == "vector" or (target.type == "float" and len(items_of(text)) > 1))
    return RawNumbers(items_of(text)) if is_vector else RawLabel(class_name(text))

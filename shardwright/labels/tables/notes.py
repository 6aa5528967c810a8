"""What was inferred about a label file, in words."""

import re
from collections.abc import Sequence

from shardwright.labels.tables.columns import UNASSIGNED, Columns
from shardwright.labels.tables.sentences import check_for_sentences
from shardwright.labels.tables.table import Cell, Table, excerpt
from shardwright.model.found import LabelNotes
from shardwright.model.names import number
from shardwright.model.options.labels import LabelOptions
from shardwright.model.text import some_of

_NO_LABEL = re.compile(r"notes?|remarks?|comments?|url|link|date|time|timestamp|license|md5|sha[0-9]*", re.IGNORECASE)
_DELIMITERS = {",": "comma", ";": "semicolon", "\t": "tab", "|": "pipe", " ": "space"}


def notes_on(
    name: str, table: Table, columns: Columns, sample: Sequence[list[Cell]], options: LabelOptions
) -> LabelNotes:
    """Raises TableError where the labels are captions."""
    warnings = []
    if columns.split is not None and any(UNASSIGNED in cells[columns.split :][:1] for cells in sample):
        warnings.append(f"Some rows of {name} name no split, and go to training. Give --split to cut the splits anew.")
    if len(columns.labels) == 1 and columns.reading == "cell" and not (options.label_type or options.classes):
        labels = [cells[at] for cells in sample for at in columns.labels if at < len(cells)]
        warnings += check_for_sentences(table.columns[columns.labels[0]], labels)
        if not options.label_column and _NO_LABEL.fullmatch(title := table.columns[columns.labels[0]]):
            warnings.append(
                f"The label is {name}'s column {title!r}, only because there is no other. "
                "To confirm it, give it with --label-column."
            )
        if table.delimiter == " " and len(table.columns) == 2 and _could_be_columns(labels):
            warnings.append(
                f"In {name}, all that follows the name is the class, as in {excerpt(str(labels[0]))}. If these are "
                "columns, choose one with --label-column 2 or 3. To confirm it, give --label-type class."
            )
    inferred = ("Labels", f"{name} ({_format(table)})"), ("Columns", _roles(table, columns))
    return LabelNotes(inferred, tuple(warnings))


def _could_be_columns(labels: list[Cell]) -> bool:
    rows = [str(label).split() for label in labels]
    if len(set(map(len, rows))) != 1 or len(rows[0]) < 2:
        return False
    return any(all(number(word) is not None for word in column) for column in zip(*rows, strict=True))


def _format(table: Table) -> str:
    facts = [f"{_DELIMITERS[table.delimiter]}-separated" if table.delimiter else table.format]
    name, is_guess = table.encoding
    facts.append("" if is_guess else name.upper().removesuffix("-SIG") if name.startswith("utf") else name)
    return ", ".join(filter(None, facts))


def _roles(table: Table, columns: Columns) -> str:
    def shown(at: int) -> str:
        return excerpt(table.columns[at]) if table.has_header else f"column {at + 1}"

    labels = some_of(map(shown, columns.labels), len(columns.labels))
    roles = [f"the image is {shown(columns.path)}"]
    if columns.reading == "captions":
        roles.append(f"the caption is {labels}")
    elif columns.reading == "unlabelled":
        roles.append("there is no label")
    elif columns.reading != "cell":
        roles.append(f"the labels are {labels}{' and all further cells' if columns.is_open_ended else ''}")
    elif labels:
        roles.append(f"the label is {labels}" if len(columns.labels) == 1 else f"the one-hot labels are {labels}")
    if columns.split is not None:
        roles.append(f"the split is {shown(columns.split)}")
    return ", ".join(roles)

"""Cells that hold a list of numbers, and whether a column of them is a vector."""

import re
from collections.abc import Sequence

from shardwright.core.errors import Candidate
from shardwright.core.names import label_kind, number
from shardwright.tables.table import Cell, TableError, cell_text, excerpt

_PRINTED = re.compile(r"(?:array|tensor)?\(?\[(.*)\](?:, *dtype=[\w.]+)?\)?|\((.*)\)", re.DOTALL)


def items_of(cell: Cell) -> tuple[str, ...]:
    """As JSON, Python or NumPy print a list, or with nothing but separators between the items."""
    if not isinstance(cell, str):
        return cell
    text = (found[1] or found[2] or "" if (found := _PRINTED.fullmatch(cell)) else cell).replace("−", "-")
    if "." not in text and re.search(r"[;|]|[0-9]\s+[-+0-9]", text):  # so a comma within an item is its decimal mark
        return tuple(item.strip(",").replace(",", ".") for item in re.split(r"[\s;|]+", text.strip()) if item)
    text = re.sub(r"np\.\w+\(([^()]*)\)", r"\1", text).strip().removesuffix(",")
    return tuple(item.strip("'\"") for item in re.split(r"\s*[,;|]\s*|\s+", text)) if text else ()


def is_list(cell: Cell) -> bool:
    return not isinstance(cell, str) or bool(_PRINTED.fullmatch(cell))


def has_fractions(cell: Cell) -> bool:
    """Whether it is a list of numbers that cannot be the ids of tags."""
    items = items_of(cell) if is_list(cell) or " " in cell else ()
    return len(items) > 1 and {*map(label_kind, items)} - {"whole"} == {"fraction"}


def holds_vectors(column: str, cells: Sequence[Cell]) -> bool:
    """For a column of no stated type. Raises TableError for lists that may as well be the ids of tags."""
    filled = [cell for cell in cells if cell and (is_list(cell) or number(str(cell)) is None)]
    lists = [(cell, items) for cell in filled if len(items := items_of(cell)) > 1]
    lists = [(cell, items) for cell, items in lists if None not in map(number, items)]
    if 2 * len(lists) <= len([cell for cell in cells if cell]):
        return False
    if any(label_kind(item) == "fraction" for _, items in lists for item in items):
        return True
    rows = [list(map(float, items)) for cell, items in lists if is_list(cell)]
    if len(set(map(len, rows))) != 1 or len(rows) < len(filled):
        return False
    return _are_whole_vectors(column, rows, lists[0][0])


def _are_whole_vectors(column: str, rows: list[list[float]], example: Cell) -> bool:
    """The ids of tags are neither negative nor repeated, and usually ascend."""
    if any(min(row) < 0 or len(set(row)) < len(row) for row in rows):
        return True
    if any(row != sorted(row) for row in rows):
        shown = excerpt(cell_text(example).replace('"', ""))
        raise TableError(
            f"each list in its column {excerpt(column)} has {len(rows[0])} whole numbers, as in {shown}",
            Candidate("for a vector", label_type="float"),
            Candidate("for the ids of tags", label_type="multi"),
        )
    return False

"""A table with a row for each image and all its boxes in one cell, turned into one with a row for each box."""

import ast
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from shardwright.tables.table import Cell, Row

_SIDES = ("w", "h", "width", "height")  # the image may have columns of these names


class BoxCells(NamedTuple):
    """A column with cells such as [{'xmin': 1, 'ymin': 2, 'xmax': 30, 'ymax': 40}], in JSON or as Python prints it."""

    at: int
    keys: tuple[str, ...]

    @classmethod
    def find(cls, sample: Sequence[list[Cell]]) -> "BoxCells | None":
        for cells in sample:
            for at, cell in enumerate(cells):
                if isinstance(cell, str) and cell.startswith("[{") and (boxes := _dicts(cell)):
                    return cls(at, tuple(dict.fromkeys(str(key) for box in boxes for key in box)))
        return None

    def names(self, names: list[str]) -> list[str]:
        """Of the new table's columns. A box's own come first, and so win over the image's."""
        own = [f"box {key}" if key.lower() in _SIDES else key for key in self.keys]
        return [*own, *names[: self.at], *names[self.at + 1 :]]

    def rows(self, rows: Iterable[Row]) -> Iterator[Row]:
        """A cell that cannot be read takes the place of its coordinates, which makes it an unreadable box."""
        for number, cells in rows:
            text, others = "".join(map(str, cells[self.at : self.at + 1])), [*cells[: self.at], *cells[self.at + 1 :]]
            boxes = _dicts(text or "[]")
            if boxes is None:
                boxes = [dict.fromkeys(self.keys, text[:40])]
            for box in boxes or [{}]:
                yield number, [*(str(box.get(key, "")) for key in self.keys), *others]


def _dicts(text: str) -> list[dict[str, Any]] | None:
    for parse in (json.loads, ast.literal_eval):
        try:
            found = parse(text)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
        if isinstance(found, list) and all(isinstance(each, dict) for each in found):
            return found
    return None

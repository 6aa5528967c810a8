"""The cells of the types text and json, which are not tidied as labels are."""

import ast
import json
import math
import re
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from shardwright.core.rejects import Reason, Reject
from shardwright.core.text import as_text
from shardwright.core.values import Value
from shardwright.core.vocabulary import plain_name
from shardwright.features.texts import JsonText, Text
from shardwright.tables.table import Cell, Verbatim, cell_text, excerpt, to_cell

_NESTED = re.compile(r"""\s*(\[\s*[\[{"']|\{\s*["'])""")
_LONGEST_LITERAL = 1_000_000  # characters; Python's parser takes a hundred times that in memory


def cell_makers(columns: Sequence[str], verbatim: Collection[str]) -> list[Callable[[Any], Cell]]:
    """For each column, what turns its values into cells. `verbatim` are names or numbers, from --label-column."""
    plain = set(map(plain_name, verbatim))
    return [
        verbatim_cell if plain_name(column) in plain or str(number) in verbatim else to_cell
        for number, column in enumerate(columns, 1)
    ]


def verbatim_cell(value: Any) -> Cell:
    """As `to_cell`, but it remembers whatever that would lose."""
    if value is None or (isinstance(value, float | np.floating) and math.isnan(value)):
        return ""
    if isinstance(value, str) and value == value.strip():
        return value
    return Verbatim.of(cell_text(to_cell(value)), value)


def verbatim_value(type: str, cell: Cell, is_delimited: bool) -> Value:
    """In a delimited file everything is text, so there 12 and true are JSON's too. Raises Reject."""
    value = cell.value if isinstance(cell, Verbatim) else cell
    if isinstance(value, bytes):  # a record's
        value, is_delimited = as_text(value), True
    found = Text(_text(value)) if type == Text.kind else JsonText(_json_text(value, is_delimited))
    try:
        found.text.encode()
    except UnicodeError:
        raise Reject(Reason.UNREADABLE_ROW, "its text has half a character, or bytes that are no UTF-8") from None
    return found


def _text(value: Any) -> str:
    if isinstance(value, list | tuple | dict):
        raise Reject(Reason.UNREADABLE_ROW, "a text is a list or an object; give its column the type json")
    return json.dumps(value) if isinstance(value, bool) else str(value)


def _json_text(value: Any, is_delimited: bool) -> str:
    if isinstance(value, str) and (is_delimited or value.lstrip().startswith(("[", "{"))):
        value = _parsed(value)
    if value is None or value == "":
        return ""
    try:
        return json.dumps(json.loads(json.dumps(value, default=_plain)), ensure_ascii=False)  # all keys become text
    except (ValueError, TypeError, RecursionError) as error:
        raise Reject(Reason.UNREADABLE_ROW, f"JSON cannot hold one of its values ({error})") from None


def _parsed(text: str) -> Any:
    """JSON, or a value as pandas prints one into a cell. Any other text stands for itself. Raises Reject."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        if not _NESTED.match(text):
            return text
    try:
        return ast.literal_eval(text.strip()[:_LONGEST_LITERAL])
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        raise Reject(Reason.UNREADABLE_ROW, f"{excerpt(text)} is no valid JSON") from None


def _plain(value: Any) -> Any:
    """For what Parquet and DataFrames have beyond JSON's types. Raises ValueError."""
    if isinstance(value, np.floating):
        return float(str(value))  # a float32 0.1 stays 0.1
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    return value.decode() if isinstance(value, bytes) else str(value)

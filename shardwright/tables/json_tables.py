"""JSON and JSON Lines, in the shapes that people give a table of labels."""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from typing import Any

from shardwright.core.errors import Candidate
from shardwright.tables.columns import is_path_name, names_image
from shardwright.tables.quoting import Line
from shardwright.tables.table import SAMPLE_ROWS, Row, Table, TableError, check_width, too_deep
from shardwright.tables.verbatim import cell_makers

_PREAMBLE = re.compile(r"(?:\s++|(?://|#|```)[^\r\n]*+|/\*.*?\*/)*+", re.DOTALL)  # comments, and a Markdown fence
_STARTS_AS_JSON = re.compile(r"""\{\s*(["'}/#]|$)|\[\s*([\[\]{"/#]|$)""")
_SHAPES = 'Use a list of objects, such as [{"file_name": "a.jpg", "label": "cat"}], or {"a.jpg": "cat"}'


def json_start(text: str) -> int | None:
    """Where the JSON begins, if the text is any."""
    start = preamble.end() if (preamble := _PREAMBLE.match(text)) else 0
    return start if _STARTS_AS_JSON.match(text, start) else None


def is_json_lines(start: str) -> bool:
    first, *rest = re.split(r"[\r\n]+", start, maxsplit=1)
    try:
        json.loads(first)
    except (ValueError, RecursionError):
        return False
    return bool("".join(rest).strip().strip("`"))


def read_json(text: str, start: int, verbatim: Collection[str]) -> Table:
    try:
        document, end = json.JSONDecoder(object_pairs_hook=_json_object).raw_decode(text, start)
        if (rest := _PREAMBLE.match(text, end)) and rest.end() < len(text):
            raise json.JSONDecodeError("Extra data", text, rest.end())
    except RecursionError:
        raise too_deep() from None
    except ValueError as error:
        raise TableError(f"it is not valid JSON ({error}). Correct it there") from None
    return _from_entries(enumerate(_entries(document), 1), verbatim)._replace(format="JSON")


def read_json_lines(lines: Iterable[Line], verbatim: Collection[str]) -> Table:
    return _from_entries(_json_lines(lines), verbatim)._replace(format="JSON Lines")


class _Repeated(dict[str, Any]):
    """A JSON object that has a key twice. Two labels for one image must not hide each other."""

    pairs: list[tuple[str, Any]]


def _json_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(plain := dict(pairs)) == len(pairs):
        return plain
    repeated = _Repeated(plain)
    repeated.pairs = pairs
    return repeated


def _json_lines(lines: Iterable[Line]) -> Iterator[tuple[int, Any]]:
    for number, line in lines:
        try:
            if line.strip() and not line.lstrip().startswith(("#", "//", "```")):
                yield number, json.loads(line)
        except RecursionError:
            raise too_deep() from None
        except ValueError as error:
            cause = getattr(error, "msg", error)
            raise TableError(f"row {number} is not valid JSON ({cause}). Correct that row") from None


def _entries(document: Any) -> list[Any]:
    if isinstance(document, list):
        return document
    if {"images", "annotations"} <= document.keys():
        raise TableError("it holds COCO annotations", Candidate(targets="boxes"))
    if any(is_path_name(key) and key.endswith("file_name") and names_image(value) for key, value in document.items()):
        return [document]  # JSON Lines of one row
    values = list(document.values())
    tables = [value for value in values if value and isinstance(value, list) and isinstance(value[0], dict | list)]
    if len(tables) == 1 and not any(map(names_image, document)):
        return tables[0]
    has_columns = any(map(is_path_name, document)) or any(map(names_image, values))
    if has_columns and (rows := _from_columns(document)) is not None:
        return rows
    return _from_mapping(document)


def _from_columns(document: dict[str, Any]) -> list[Any] | None:
    """None for lists of unequal length, which are no columns."""
    values = list(document.values())
    if all(isinstance(value, dict) for value in values):  # as pandas writes a table
        return [{name: column.get(key) for name, column in document.items()} for key in values[0]]
    if not all(isinstance(value, list) for value in values):
        return [document]
    if len(set(map(len, values))) > 1:
        return None
    return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]


def _from_mapping(document: dict[str, Any]) -> list[Any]:
    """From images to their labels, or from classes to their images."""
    pairs = document.pairs if isinstance(document, _Repeated) else document.items()
    if all(isinstance(value, list) for value in document.values()) and _lists_images(document):
        return [[name, label] for label, names in pairs for name in names]
    return [{**value, "file_name": name} if isinstance(value, dict) else [name, value] for name, value in pairs]


def _lists_images(document: dict[str, list[Any]]) -> bool:
    """Whether it gives each class its images, and not each image its tags."""
    items = [(key, str(item)) for key, each in document.items() for item in each if isinstance(item, str | int)]
    if any(names_image(item) for _, item in items):
        return True
    if not items or any(map(names_image, document)):
        return False
    if all(f"/{key}/" in f"/{item}" for key, item in items):
        return True
    # Without extensions: tags recur and names do not, and names have numbers or folders where classes have none.
    is_name = re.compile(r"[0-9/]").search
    is_unique = 10 * len({item for _, item in items}) > 9 * len(items)
    are_names = all(is_name(item) and " " not in item for _, item in items)
    are_long = len(items) > len(document) and all(len(item) > 3 for _, item in items)  # for the ids of tags
    return is_unique and are_names and (are_long or not all(map(is_name, document)))


def _from_entries(entries: Iterator[tuple[int, Any]], verbatim: Collection[str]) -> Table:
    def as_object(number: int, entry: Any) -> dict[str, Any]:
        if isinstance(entry, list) and len(entry) == 2:
            return {"file_name": entry[0], "label": entry[1]}
        if not isinstance(entry, dict):
            raise TableError(f"row {number} is neither an object nor a pair. {_SHAPES}")
        return entry

    def as_row(number: int, entry: dict[str, Any]) -> Row:
        return number, [cell_of(entry.get(column)) for column, cell_of in makers]

    objects = ((number, as_object(number, entry)) for number, entry in entries)
    sample = list(islice(objects, 50 * SAMPLE_ROWS))
    columns = list(dict.fromkeys(key for _, entry in sample for key in entry))
    check_width(len(columns))
    makers = list(zip(columns, cell_makers(columns, verbatim), strict=True))
    return Table(columns, (as_row(*numbered) for numbered in chain(sample, objects)))

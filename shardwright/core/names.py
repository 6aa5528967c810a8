"""The split that the name of a file speaks of."""

import contextlib
import functools
import json
import re
import unicodedata
from collections.abc import Collection, Iterable
from typing import Any

SEPARATORS = "|;,"
LIST_OF = "list of "
_WHOLE = re.compile(r"[-+]?[0-9]{1,18}")
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_POINT_ZERO = re.compile(r"(-?[0-9]+)\.0+")
_FLOAT32_MAX = 3.4028234e38


@functools.lru_cache(maxsize=1 << 16)
def class_name(text: str) -> str:
    """Spreadsheets and pandas write the class 1 as 1.0, and macOS writes accents decomposed."""
    text = unicodedata.normalize("NFC", text.strip())
    return found[1] if (found := _POINT_ZERO.fullmatch(text)) else text


def number(text: str) -> float | None:
    return float(text) if _NUMBER.fullmatch(text) and abs(float(text)) <= _FLOAT32_MAX else None


@functools.lru_cache(maxsize=1 << 16)
def label_kind(name: str) -> str:
    value = number(name)
    return "word" if value is None else "whole" if value.is_integer() else "fraction"


def cell_kind(text: str) -> str:
    """How a column's value can be stored without loss."""
    if not text:
        return "empty"
    if (items := _items(text)) is not None:
        return LIST_OF + " ".join(sorted({"text" if item.startswith("[") else cell_kind(item) for item in items}))
    if text.lower() in ("true", "false"):
        return "bool"
    if re.match(r"[-+]?0[0-9]|\+", text):
        return "text"  # an id such as 007, or a phone number
    if _WHOLE.fullmatch(whole := class_name(text)):
        return "whole" if abs(int(whole)) <= 2**24 else "large"
    if (value := number(text)) is None or text.lstrip("-").isdigit():
        return "text"
    # Float32 keeps seven digits. That is enough for a measurement, but not for a timestamp.
    return "fraction" if abs(value) < 2**14 or float(f"{value:.7g}") == value else "text"


def column_type(kinds: Collection[str]) -> str:
    if set(kinds) <= {"whole", "large"} or set(kinds) == {"bool"}:
        return "int64"
    if lists := {kind.removeprefix(LIST_OF) for kind in kinds if kind.startswith(LIST_OF)}:
        is_all_lists = all(kind == "empty" or kind.startswith(LIST_OF) for kind in kinds)
        return LIST_OF + column_type({each for kind in lists for each in kind.split()}) if is_all_lists else "bytes"
    return "float" if set(kinds) <= {"whole", "fraction", "empty"} and set(kinds) != {"empty"} else "bytes"


def _items(text: str) -> list[str] | None:
    """Of a cell that is a JSON list of plain values."""
    with contextlib.suppress(ValueError, RecursionError):
        items = json.loads(text) if text.startswith("[") else None
        if items is not None and not any(isinstance(item, list | dict) for item in items):
            return ["" if item is None else str(item) for item in items]
    return None


def cell_value(text: str, type: str) -> Any:
    if type.startswith(LIST_OF):
        return tuple(cell_value(item, type.removeprefix(LIST_OF)) for item in _items(text) or ())
    if type == "int64":
        return int({"true": "1", "false": "0"}.get(text.lower(), class_name(text)))
    return float(text or "nan") if type == "float" else text


def split_tags(text: str, separator: str | None) -> tuple[str, ...]:
    """A `separator` of None is white space."""
    if text.startswith("[") and text.endswith("]"):  # a list as pandas or NumPy prints it
        quoted = re.findall(r"""'([^']*)'|"([^"]*)["]""", text)
        tags = [single or double for single, double in quoted] or re.split(r"[,\s]+", text[1:-1])
    else:
        tags = text.split(separator)
    return tuple(filter(None, map(class_name, tags)))


def class_ids(names: Iterable[str], first_id: int) -> dict[str, int]:
    """Whole numbers keep their number, unless one is below `first_id`: then all move up."""
    ordered = sorted(names)
    if all(_WHOLE.fullmatch(name) and name.isdigit() for name in ordered):
        numbered = {name: int(name) for name in sorted(ordered, key=int)}
        if len(set(numbered.values())) == len(numbered):
            shift = max(0, first_id - min(numbered.values(), default=0))
            return {name: id + shift for name, id in numbered.items()}
    return {name: position for position, name in enumerate(ordered, first_id)}

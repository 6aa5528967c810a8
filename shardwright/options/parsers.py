"""Each parser takes an option as typed on a command line, or as a Python value, and raises ValueError."""

import codecs
import math
import os
import re
import reprlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from enum import Enum
from fractions import Fraction
from numbers import Number
from typing import Any

SPLIT_NAME = re.compile(r"[a-z0-9][a-z0-9_]*")
_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_UNITS |= {"ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}


def text(value: Any) -> str:
    found = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(found, str) or not found:
        raise ValueError("expected some text")
    return str(found)


def _word(value: Any) -> str:
    """`str` would make a name of anything, None and bytes included."""
    if not isinstance(value, str | os.PathLike | Number | Enum) and getattr(value, "dtype", None) != "bool":
        raise ValueError(f"expected text or a number, not {reprlib.repr(value)}")
    return str(value).strip()


def _items(value: Any, expected: str) -> list[Any]:
    if isinstance(value, bytes | bytearray) or not isinstance(value, Iterable):
        raise ValueError(f"expected {expected}")
    return list(value)


def one_or_more_texts(value: Any) -> str | tuple[str, ...]:
    found = tuple(dict.fromkeys(map(text, value if isinstance(value, list | tuple) and value else [value])))
    return found if len(found) > 1 else found[0]


def switch(value: Any) -> bool:
    if str(value).lower() not in ("true", "false", "1", "0"):
        raise ValueError("expected true or false")
    return str(value).lower() in ("true", "1")


def whole(lowest: int, highest: int = 2**63 - 1) -> Callable[[Any], int]:
    def parse(value: Any) -> int:
        if not re.fullmatch(r"-?[0-9]+", str(value).strip()) or not lowest <= int(value) <= highest:
            upper = "up" if highest == 2**63 - 1 else f"to {highest}"
            raise ValueError(f"expected a whole number from {lowest} {upper}")
        return int(value)

    return parse


def one_of(*choices: Any) -> Callable[[Any], Any]:
    def parse(value: Any) -> Any:
        for choice in choices:
            if str(choice) == str(value).lower():
                return choice
        raise ValueError(f"choose one of {', '.join(map(str, choices))}")

    return parse


def amount(value: Any) -> int:
    """200MB, 1.5GiB, 250M or a plain number."""
    found = re.fullmatch(r"([0-9]+\.?[0-9]*|\.[0-9]+)\s*([kmgt]i?)?[bp]?", str(value).strip().lower())
    if not found or (total := int(Fraction(found[1]) * _UNITS[found[2] or ""])) < 1:
        raise ValueError("expected a positive amount such as 200MB, 1.5G or 64MiB")
    return total


def dimensions(value: Any) -> tuple[int, int]:
    sides = list(value) if isinstance(value, list | tuple) else re.split("[xX×]", str(value))
    try:
        width, height = map(whole(1, 32766), sides * 2 if len(sides) == 1 else sides)
    except ValueError:
        raise ValueError("expected WIDTHxHEIGHT such as 320x240, or one number, each from 1 to 32766") from None
    return width, height


def names(value: Any) -> tuple[str, ...]:
    found = tuple(map(_word, value.split(",") if isinstance(value, str) else _items(value, "a list of names")))
    if "" in found:
        raise ValueError("one of the names is empty")
    if len(set(found)) < len(found):
        raise ValueError(f"{next(name for name in found if found.count(name) > 1)!r} is listed twice")
    return found


def names_or_file(value: Any) -> tuple[str, ...] | str:
    if isinstance(value, os.PathLike):
        return text(value)
    if not isinstance(value, str):
        return names(value)
    looks_like_path = "," not in value and re.search(r"/|\.(txt|csv|names|json|tsv)$", value, re.IGNORECASE)
    return (
        value if looks_like_path or os.path.isfile(value) or os.path.isfile(f"{value}/manifest.json") else names(value)
    )


def pairs(value: Any) -> tuple[tuple[str, str], ...]:
    expected = "NAME=VALUE, with commas between several, or a dict"
    found: list[Any] = []
    given = [value] if isinstance(value, str) else value.items() if isinstance(value, Mapping) else value
    for item in _items(given, expected):
        found += [piece.split("=") for piece in item.split(",")] if isinstance(item, str) else [_items(item, expected)]
    if any(len(pair) != 2 or not _word(pair[1]) for pair in found):
        raise ValueError(f"expected {expected}")
    keys = names([pair[0] for pair in found])
    return tuple((key, _word(pair[1])) for key, pair in zip(keys, found, strict=True))


def split_name(value: Any) -> str:
    if not SPLIT_NAME.fullmatch(name := _word(value).lower()):
        raise ValueError(f"a split's name has only letters, digits and _, unlike {value!r}")
    if name == "all":
        raise ValueError("TensorFlow Datasets reserves the split name all; choose another")
    return name


def _with_split_names(value: Any) -> Any:
    """Bare shares are train and test, or train, validation and test."""
    bare = value.split(",") if isinstance(value, str) else value.tolist() if hasattr(value, "tolist") else value
    if not isinstance(bare, list | tuple) or not all(re.fullmatch(r"\s*[0-9.]+%?\s*", str(each)) for each in bare):
        return value
    if len(bare) not in (2, 3):
        raise ValueError("expected two or three shares, or shares with names such as train=0.8,test=0.2")
    return dict(zip(("train", "test") if len(bare) == 2 else ("train", "validation", "test"), bare, strict=True))


def shares(value: Any) -> tuple[tuple[str, float], ...]:
    given = pairs(_with_split_names(value))
    try:
        numbers = [float(share.rstrip("%")) / (100 if share.endswith("%") else 1) for _, share in given]
    except ValueError:
        raise ValueError("expected shares such as train=0.8,validation=0.1,test=0.1") from None
    if not all(number > 0 for number in numbers) or not math.isclose(sum(numbers), 1, abs_tol=0.0011):
        raise ValueError(f"the shares must be positive and add up to 1, not {sum(numbers):g}")
    return tuple(zip(names([split_name(name) for name, _ in given]), numbers, strict=True))


def split_folders(value: Any) -> tuple[tuple[str, str], ...]:
    """Each folder with its split. A bare name is both."""
    if isinstance(value, str) or not isinstance(value, Mapping):
        items = value.split(",") if isinstance(value, str) else _items(value, "a list of folders")
        value = [(item, item) if isinstance(item, str) and "=" not in item else item for item in items]
    return tuple((folder, split_name(split)) for folder, split in pairs(value))


def pattern(value: Any) -> str:
    source = text(value.pattern if isinstance(value, re.Pattern) else value)
    try:
        groups = re.compile(source).groups
    except re.error as error:
        raise ValueError(f"not a regular expression ({error})") from None
    if not groups:
        raise ValueError(r"put the wanted part in parentheses, as in '^(.+)_\d+'")
    return source


def colour(value: Any) -> tuple[int, int, int]:
    from PIL import ImageColor

    channels = value.split(",") if isinstance(value, str) else value
    try:
        if isinstance(value, str) and "," not in value:
            channels = ImageColor.getrgb(value)
        red, green, blue = map(whole(0, 255), _items(channels, "three numbers"))
    except ValueError:
        raise ValueError("expected a colour such as white, '#808080' or 0,0,0") from None
    return red, green, blue


@dataclass(frozen=True)
class Limit:
    number: Fraction
    is_share: bool

    def allows(self, rejected: int, candidates: int) -> bool:
        return rejected <= (self.number * candidates / 100 if self.is_share else self.number)

    def __str__(self) -> str:
        return f"{float(self.number):g}%" if self.is_share else str(self.number)


def limit(value: Any) -> Limit:
    found = re.fullmatch(r"([0-9]+)|([0-9]*\.?[0-9]+)\s*%", str(value).strip())
    if not found or Fraction(found[2] or 0) > 100:
        raise ValueError("expected a share such as 5%, or a number of files")
    return Limit(Fraction(found[1] or found[2]), is_share=bool(found[2]))


def text_encoding(value: Any) -> str:
    try:
        "".encode(text(value))
    except LookupError:
        raise ValueError("expected the name of a text encoding, such as utf-8, cp1252, gbk or shift_jis") from None
    return codecs.lookup(text(value)).name

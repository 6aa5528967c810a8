"""What a piece of text means as a class, a number, a list of tags or a split."""

import functools
import re
import unicodedata
from collections.abc import Collection, Iterable

SEPARATORS = "|;,"
SPLITS = {
    "train": "train", "training": "train", "test": "test", "testing": "test", "val": "validation",
    "valid": "validation", "validation": "validation", "dev": "validation", "eval": "validation",
}  # fmt: skip
_WHOLE = re.compile(r"[-+]?[0-9]{1,18}")
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_POINT_ZERO = re.compile(r"(-?[0-9]+)\.0+")
_FLOAT32_MAX = 3.4028234e38


def is_split_name(name: str) -> bool:
    return name.lower() in SPLITS


def split_kind(name: str) -> str:
    """One word for the spellings of a split: `val` and `dev` are both validation."""
    return SPLITS.get(name, name)


def fold_names(folds: int) -> list[str]:
    return [f"fold{number}" for number in range(folds)]


def is_fold(name: str) -> bool:
    return bool(re.fullmatch("fold[0-9]+", name))


def is_training(name: str) -> bool:
    return split_kind(name) == "train" or is_fold(name)


def split_order(name: str) -> tuple[int, int, str]:
    """Training first, and fold10 after fold9."""
    if is_fold(name):
        return 0, len(name), name
    return {"train": 0, "validation": 1, "test": 2}.get(split_kind(name), 3), 0, name


def held_out_order(name: str) -> tuple[int, str]:
    """Test first and training last: identical images that lie in several splits belong in the first."""
    return {"test": 0, "validation": 1, "train": 4}.get(split_kind(name), 3 if is_fold(name) else 2), name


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
    return "text" if value is None else "whole" if value.is_integer() else "fraction"


def cell_kind(text: str) -> str:
    """How a column's value can be stored without loss."""
    if not text:
        return "empty"
    if text.lower() in ("true", "false"):
        return "bool"
    if re.match(r"[-+]?0[0-9]|\+", text):
        return "text"  # an id such as 007, or a phone number
    if _WHOLE.fullmatch(whole := class_name(text)):
        return "whole" if abs(int(whole)) <= 2**24 else "large"
    return "text" if number(text) is None or text.lstrip("-").isdigit() else "fraction"


def column_type(kinds: Collection[str]) -> str:
    if set(kinds) <= {"whole", "large"} or set(kinds) == {"bool"}:
        return "int64"
    is_numeric = set(kinds) <= {"whole", "fraction", "empty"} or set(kinds) - {"empty", "whole"} == {
        "large",
        "fraction",
    }
    return "float" if is_numeric and set(kinds) != {"empty"} else "bytes"


def cell_value(text: str, type: str) -> int | float | str:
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

"""Names, numbers and sizes as people read them."""

import unicodedata
from collections.abc import Iterable
from itertools import islice

_UNSAFE_BIDI = frozenset("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")


def name_bytes(name: str) -> bytes:
    """The bytes of a file name, also of one that is not UTF-8."""
    return name.encode("utf-8", "surrogateescape")


def printable(text: str) -> str:
    """Escapes what would steer a terminal or fail to encode, line breaks included."""
    if text.isprintable():
        return text
    return "".join(map(_printable_character, text))


def _printable_character(character: str) -> str:
    if "\udc80" <= character <= "\udcff":
        return f"\\x{ord(character) - 0xDC00:02x}"
    if character in _UNSAFE_BIDI or unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp"):
        return character.encode("unicode_escape").decode()
    return character


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def byte_size(size: float) -> str:
    for unit in ("B", "KB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.0f} {unit}" if unit == "B" or size >= 100 else f"{size:.1f} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def some_of(names: Iterable[str], total: int, limit: int = 5) -> str:
    shown = list(islice(names, limit))
    return ", ".join(shown) + (f" and {total - len(shown):,} more" if total > len(shown) else "")


def flag(option: str) -> str:
    return "--" + option.replace("_", "-")


def as_text(value: bytes) -> str:
    """The reverse of `name_bytes`."""
    return value.decode("utf-8", "surrogateescape")


def plain_text(value: object) -> str:
    return as_text(value) if isinstance(value, bytes) else str(value)

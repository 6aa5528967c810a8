"""The ways that label files spell the name of an image."""

import re
import unicodedata

_ABSOLUTE = re.compile(r"/|[A-Za-z]:/|\w+://")


def is_absolute(name: str) -> bool:
    return bool(_ABSOLUTE.match(name))


def comparable(name: str) -> str:
    """A name as a label file could spell it."""
    name = name.replace("\\", "/")
    return name if name.isascii() else unicodedata.normalize("NFC", name)

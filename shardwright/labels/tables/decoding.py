"""Turns the bytes of a label file into text."""

import codecs

from shardwright.labels.tables.table import TextEncoding

_SURE = 0.75


def encoding_of(data: bytes, given: str | None) -> TextEncoding:
    if given:
        return TextEncoding(given)
    import chardet

    found = chardet.detect(data, max_bytes=len(data) + 1)
    if data and found["confidence"] < _SURE:
        return TextEncoding("cp1252", is_guess=True)
    return TextEncoding(codecs.lookup(found["encoding"] or "utf-8").name.replace("ascii", "utf-8"))


def decode(data: bytes, given: str | None) -> tuple[str, TextEncoding]:
    """Raises UnicodeError."""
    encoding = encoding_of(data, given)
    return data.decode(encoding.name, encoding.errors).removeprefix("\ufeff"), encoding

"""Turns the bytes of a label file into text."""

import codecs

# With every encoding on offer, a short file of names is too little to tell them apart.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


def detect_encoding(data: bytes) -> str:
    import chardet

    found = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)["encoding"]
    # chardet has no answer for text that starts as some binary format does, as "BMW" does.
    return codecs.lookup(found).name if found and found != "ascii" else "utf-8"


def decode(data: bytes, encoding: str | None) -> tuple[str, str]:
    """The text, and the name of its encoding. Raises UnicodeError."""
    encoding = encoding or detect_encoding(data)
    return data.decode(encoding).removeprefix("\ufeff"), encoding

"""Reads a text file in whichever encoding a spreadsheet or an editor left it."""

import codecs
import io
from typing import IO

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    byte = error.object[error.start : error.start + 1]
    return byte.decode("cp1252", "ignore") or byte.decode("latin-1"), error.start + 1


# Byte by byte, so that a file which two programs appended to still reads right.
codecs.register_error("shardwright-1252", _as_windows_1252)


def decoded_text(file: IO[bytes]) -> io.TextIOWrapper:
    head = file.read(2000)
    file.seek(0)
    encoding = next((name for mark, name in _MARKS if head.startswith(mark)), "")
    if not encoding and head.count(0) * 4 > len(head):
        encoding = "utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"
    if encoding:
        return io.TextIOWrapper(file, encoding, newline="")
    return io.TextIOWrapper(file, "utf-8-sig", "shardwright-1252", newline="")

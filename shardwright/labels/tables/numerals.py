"""Numbers as spreadsheets show them, with decimal commas or thousands separators, in Python's spelling."""

import re
from collections.abc import Iterable


def _spelling(mark: str, separator: str) -> re.Pattern[str]:
    thousands = rf"[1-9][0-9]{{0,2}}(\{separator}[0-9]{{3}})+"
    spaced = rf"[1-9][0-9]{{0,2}}(\s[0-9]{{3}})+(?=\{mark})"  # without a fraction, these could be tags
    return re.compile(rf"[-+−]?([0-9]+|{thousands}|{spaced})(\{mark}[0-9]+)?([eE][-+]?[0-9]+)?")


_SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}


def _possible_marks(text: str) -> str:
    # Points alone never prove a decimal comma: 10.200.300 is more likely a code than a number.
    marks = "".join(mark for mark, spelling in _SPELLINGS.items() if spelling.fullmatch(text))
    return "" if marks == "," and "," not in text else marks


def decimal_mark(column: Iterable[str]) -> str:
    """The point or the comma, if the column's cells prove just one."""
    proven = {marks for marks in map(_possible_marks, column) if len(marks) == 1}
    return proven.pop() if len(proven) == 1 else ""


def plain_number(text: str, mark: str) -> str | None:
    """Other text comes back as it is. None means that it could be either of two numbers, as 1,234 could."""
    if mark != "," and "," not in text and text.isascii() and " " not in text:
        return text
    if not (mark and _SPELLINGS[mark].fullmatch(text)):
        marks = _possible_marks(text)
        if not marks:
            return text
        if len(marks) > 1 and "," in text:
            return None
        mark = marks[0]
    return re.sub(r"[.,\s]", lambda found: "." * (found[0] == mark), text).replace("−", "-")

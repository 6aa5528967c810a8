"""The ways on for a text whose encoding cannot be told. Only its reader knows which of them makes sense."""

import contextlib
from collections.abc import Iterator, Sequence

from shardwright.core.errors import Candidate

OF_NAMES = ("cp437", "gbk", "shift_jis", "cp866", "euc_kr")
OF_TABLES = ("cp1252", "gbk", "shift_jis", "cp1251", "cp1250", "cp1254")
_SHOWN = 60  # characters


def encodings_of(data: bytes, encodings: Sequence[str]) -> Iterator[Candidate]:
    """Each with what the data then says."""
    for encoding in encodings:
        with contextlib.suppress(UnicodeError):
            yield Candidate(f"if {data.decode(encoding)[:_SHOWN]!r} is right", label_encoding=encoding)

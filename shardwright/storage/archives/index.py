"""The members of archives by name, in little over 100 bytes each."""

import struct
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

from msgspec import msgpack

from shardwright.core.hashing import content_digest
from shardwright.core.text import as_text, name_bytes
from shardwright.storage.archives.member import Flaw, Member
from shardwright.storage.spans import Span

_FIELDS = struct.Struct(">IIqqqhIIB")  # the member's number comes first, and sorts namesakes
_NAME_END = -_FIELDS.size - 1
_FLAWS = tuple(Flaw)
_DIGEST_LENGTH = 32


@dataclass
class Index:
    files: list[tuple[str, int]]
    rows: list[bytes]  # sorted; each is a name, a zero byte and the fields
    other_rows: list[bytes]

    @classmethod
    def of(cls, members: Iterable[Member]) -> Self:
        files, rows, others = dict[tuple[str, int], int](), list[bytes](), list[bytes]()
        for number, (name, span, flaw) in enumerate(members):
            fields = _FIELDS.pack(number, files.setdefault(span[:2], len(files)), *span[2:], flaw)
            (others if flaw in (Flaw.UNSAFE_NAME, Flaw.REPEATED) else rows).append(name_bytes(name) + b"\0" + fields)
        rows.sort()
        if earlier := {row for row, later in pairwise(rows) if row[:_NAME_END] == later[:_NAME_END]}:
            others += [row[:-1] + bytes([Flaw.REPEATED]) for row in sorted(earlier)]
            rows = [row for row in rows if row not in earlier]
        return cls(list(files), rows, others)

    def to_bytes(self) -> bytes:
        data = msgpack.encode(([(name_bytes(name), stamp) for name, stamp in self.files], self.rows, self.other_rows))
        return content_digest(data).encode() + data

    @classmethod
    def from_bytes(cls, data: bytes) -> Self | None:
        """None unless it is whole."""
        digest, content = data[:_DIGEST_LENGTH], data[_DIGEST_LENGTH:]
        if digest != content_digest(content).encode():
            return None
        files, rows, others = msgpack.decode(content)
        return cls([(as_text(name), stamp) for name, stamp in files], rows, others)

    @property
    def passed_over(self) -> Iterator[Member]:
        """Those that unpacking would overwrite or refuse."""
        return map(self._member, self.other_rows)

    def _member(self, row: bytes) -> Member:
        _, file, *numbers, flaw = _FIELDS.unpack(row[-_FIELDS.size :])
        return Member(as_text(row[:_NAME_END]), Span(*self.files[file], *numbers), _FLAWS[flaw])

    def _range(self, prefix: bytes) -> range:
        if not prefix:
            return range(len(self.rows))
        return range(bisect_left(self.rows, prefix), bisect_left(self.rows, prefix[:-1] + bytes([prefix[-1] + 1])))

    def find(self, name: str) -> Member | None:
        found = self._range(name_bytes(name) + b"\0")
        return self._member(self.rows[found[0]]) if found else None

    def names(self) -> Iterator[str]:
        return (as_text(row[:_NAME_END]) for row in self.rows)

    def below(self, prefix: str = "") -> Iterator[Member]:
        """`prefix` is empty, or ends with a slash."""
        return (self._member(self.rows[at]) for at in self._range(name_bytes(prefix)))

    def children(self, prefix: str = "") -> Iterator[Member | str]:
        """Files, and the whole names of folders."""
        start = name_bytes(prefix)
        rest = self._range(start)
        at = rest.start
        while at < rest.stop:
            row = self.rows[at]
            slash = row.find(b"/", len(start), _NAME_END)
            yield self._member(row) if slash < 0 else as_text(row[:slash])
            at = at + 1 if slash < 0 else self._range(row[: slash + 1]).stop

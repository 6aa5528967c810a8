"""The arrays in .npy and .npz files, by their headers. Nothing is ever unpickled."""

import io
import math
import tokenize
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from shardwright.model.errors import UsageError
from shardwright.model.text import byte_size
from shardwright.storage.archives.member import Member, cut_short, damaged
from shardwright.storage.archives.unpacking import Unpacker, what_it_is
from shardwright.storage.archives.zip_data import open_member
from shardwright.storage.archives.zip_directory import zip_members
from shardwright.storage.spans import Span

_BLOCK = 4 << 20


@dataclass(frozen=True)
class StoredArray:
    file: str
    key: str  # empty for a .npy
    path: str
    span: Span
    start: int  # of the values
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    is_fortran: bool

    @property
    def name(self) -> str:
        return self.key or self.file.rpartition("/")[2].rpartition(".")[0]

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def check(self) -> None:
        if self.dtype.hasobject:
            raise UsageError(
                f"{self.path} holds Python objects, which are never unpickled, as that can run code. "
                "Save it again as an array of numbers, or of text with astype(str)."
            )
        if self.start + self.size > self.span.size:
            raise cut_short(self.path, f"it has {byte_size(self.span.size)} of {byte_size(self.start + self.size)}")

    def load(self, unpacker: Unpacker) -> NDArray[Any]:
        self.check()
        if self.size > unpacker.largest:
            raise UsageError(
                f"{self.path} has to be read whole, and has {byte_size(self.size)}. Raise --max-file-size"
                + (", or save it again with numpy.ascontiguousarray." if self.is_fortran else ".")
            )
        with open_member(unpacker.spans, self.span, self.path) as file:
            values = np.frombuffer(file.read(self.start + self.size), self.dtype, offset=self.start)
        return values.reshape(self.shape, order="F" if self.is_fortran else "C")

    def values(self, unpacker: Unpacker) -> Span:
        """Where they lie, row after row."""
        self.check()
        if not self.is_fortran:
            return unpacker.plain(self.span, self.path).part(self.start, self.size)
        with unpacker.writer(self.span, "in rows") as spool:
            return Span.spooled(spool.add(row.tobytes() for row in self.load(unpacker)), self.size)


def value_range(values: Span, dtype: np.dtype[Any], unpacker: Unpacker) -> tuple[float, float]:
    low, high = math.inf, -math.inf
    with unpacker.spans.open(values) as file:
        while block := file.read(_BLOCK):
            numbers = np.frombuffer(block, dtype)
            if len(numbers := numbers[np.isfinite(numbers)]):
                low, high = min(low, float(numbers.min())), max(high, float(numbers.max()))
    return low, high


def arrays_in(file: Member, path: str, unpacker: Unpacker) -> Iterator[StoredArray]:
    if file.name.lower().endswith(".npy"):
        yield _array(file.name, "", path, file.span, unpacker)
        return
    span = unpacker.plain(file.span, path)
    if not (head := unpacker.spans.read(span.part(0, min(64, span.size)))).startswith(b"PK"):
        raise damaged(path, f"it is no .npz file{what_it_is(head)}")
    for member in zip_members(unpacker.spans, span, path):
        if member.name.endswith(".npy"):
            key = member.name.removesuffix(".npy")
            yield _array(file.name, key, f"{path}/{key}", member.span, unpacker)


def _array(file: str, key: str, path: str, span: Span, unpacker: Unpacker) -> StoredArray:
    with open_member(unpacker.spans, span, path) as stream:
        head = stream.read(12)
        try:
            if not head.startswith(npy.MAGIC_PREFIX) or len(head) < 12:
                raise damaged(path, f"it is no NumPy array{what_it_is(head + stream.read(64))}")
            is_short = head[6] == 1
            start = 10 + int.from_bytes(head[8:10], "little") if is_short else 12 + int.from_bytes(head[8:], "little")
            header = io.BytesIO(head[8:] + stream.read(min(max(0, start - 12), 1 << 16)))
            shape, is_fortran, dtype = (npy.read_array_header_1_0 if is_short else npy.read_array_header_2_0)(header)
        except (ValueError, TypeError, SyntaxError, tokenize.TokenError, RecursionError):
            raise damaged(path, "its header is broken") from None
    if min(shape, default=0) < 0:
        raise damaged(path, "its header is broken")
    return StoredArray(file, key, path, span, start, shape, dtype, is_fortran and len(shape) > 1)

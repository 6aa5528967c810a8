"""MNIST's IDX files and CIFAR's binary batches: rows of bare pixels. Nothing is ever unpickled."""

import gzip
import math
import re
import struct
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

from shardwright.core.errors import UsageError
from shardwright.core.listing import ListingItem
from shardwright.core.splits import split_in
from shardwright.core.text import as_text, byte_size
from shardwright.options.build import BuildOptions
from shardwright.sources.base import Branch
from shardwright.sources.contents import InputContents
from shardwright.sources.packed import PackedSource, file_in
from shardwright.sources.pixels import PixelLayout
from shardwright.sources.record_keys import file_beside
from shardwright.sources.rows import ImageRow, RowFile, labelled_rows
from shardwright.storage.archives.member import Member, cut_short, damaged
from shardwright.storage.archives.unpacking import what_it_is
from shardwright.storage.spans import Span

_IDX = re.compile(r"(.*?)[-_.]?(images|labels)[-_.]idx[0-9]-ubyte(\.gz)?")
_PICKLED = re.compile(r"(.*/)?(data_batch_[0-9]|batches\.meta)")
_CIFAR = PixelLayout("u1", 32, 32, 3, is_planar=True)
_CIFAR_PIXELS, _BLOCK = 3072, 1 << 22
# The columns in front of the pixels, with the files that name their classes.
_CIFAR_LABELS = (
    {"label": "batches.meta.txt"},
    {"coarse_label": "coarse_label_names.txt", "fine_label": "fine_label_names.txt"},
)


@dataclass(frozen=True)
class IdxSource(PackedSource):
    @classmethod
    def recognise(cls, contents: InputContents, options: BuildOptions) -> Self | None:
        """A file that is there both packed and unpacked counts once."""
        files = {
            _key(file): file
            for file in sorted(contents.files, key=lambda file: -len(file.name))
            if _IDX.fullmatch(file.name)
        }
        return cls.of(sorted(files.values()), contents, options)

    def list(self, branch: Branch, *, to_the_bottom: bool) -> Iterator[ListingItem | Branch]:
        if not branch.place:
            yield from self.a_branch_each()
            return
        (prefix, role), by_key = _key(file := self.file_of(branch)), {_key(each): each for each in self.files}
        if role == "labels":
            return
        span, (rows, *sides) = self._values(file)
        if len(sides) != 2:
            raise damaged(self.root.path(file.name), "it holds no images")
        labels = b""
        if other := by_key.get((prefix, "labels")):
            label_span, shape = self._values(other)
            if shape != (rows,):
                raise damaged(self.root.path(other.name), f"it does not have one label for each of {rows:,} images")
            labels = self.unpacker.spans.read(label_span)
        split, size = self.contents.split or split_in(prefix.replace("t10k", "test")), math.prod(sides)
        layout = PixelLayout("u1", sides[0], sides[1], 1)
        files = (
            file_in(f"{prefix or 'images'}/{row:06d}.png", span.part(row * size, size), str(layout))
            for row in range(rows)
        )
        found = (ImageRow(at + 1, each, {"label": labels[at]} if labels else {}) for at, each in enumerate(files))
        yield from labelled_rows(found, RowFile(file, split, f"IDX rows of {layout.in_words}", keeps_names=True), self)

    def _values(self, file: Member) -> tuple[Span, tuple[int, ...]]:
        path, spans = self.root.path(file.name), self.unpacker.spans
        span = self.unpacker.plain(file.span, path)
        if spans.read(span.part(0, min(2, span.size))) == b"\x1f\x8b":
            span = self._inflated(span, path)
        head = spans.read(span.part(0, min(16, span.size)))
        if head[:3] != b"\0\0\x08" or len(head) < 4 + 4 * head[3] or not head[3]:
            raise damaged(path, f"it is no IDX file of bytes{what_it_is(head)}")
        start, shape = 4 + 4 * head[3], struct.unpack_from(f">{head[3]}I", head, 4)
        if start + math.prod(shape) > span.size:
            raise cut_short(path, f"it has {byte_size(span.size)} of {byte_size(start + math.prod(shape))}")
        return span.part(start, math.prod(shape)), shape

    def _inflated(self, span: Span, path: str) -> Span:
        size = 0

        def blocks(stream: gzip.GzipFile) -> Iterator[bytes]:
            nonlocal size
            while block := stream.read(_BLOCK):
                size += len(block)
                self.unpacker.check_growth(span._replace(size=size), span.size, path)
                yield block

        try:
            with (
                self.unpacker.writer(span, "idx") as spool,
                gzip.open(self.unpacker.spans.open(span)) as stream,
            ):
                return Span.spooled(spool.add(blocks(stream)), size)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise damaged(path, f"it cannot be unpacked ({error})") from None


def _key(file: Member) -> tuple[str, str]:
    """Such as train and images."""
    found = _IDX.fullmatch(file.name.rpartition("/")[2])
    return (found[1], found[2]) if found else ("", "")


@dataclass(frozen=True)
class CifarSource(PackedSource):
    @classmethod
    def recognise(cls, contents: InputContents, options: BuildOptions) -> Self | None:
        files = contents.ending_in("bin")
        if not any(map(_label_columns, files)):
            if pickled := next((file for file in contents.files if _PICKLED.fullmatch(file.name)), None):
                raise UsageError(
                    f"{contents.path(pickled.name)} is a Python pickle, which is never loaded, as that can run code. "
                    "Download the dataset's binary version."
                )
            return None
        return cls.of(files, contents, options)

    def list(self, branch: Branch, *, to_the_bottom: bool) -> Iterator[ListingItem | Branch]:
        if not branch.place:
            yield from self.a_branch_each()
            return
        file = self.file_of(branch)
        if not (columns := _label_columns(file)):
            raise cut_short(self.root.path(file.name), "it ends inside a row")
        span, size = self.unpacker.plain(file.span, self.root.path(file.name)), len(columns) + _CIFAR_PIXELS
        declared = {column: self._class_names(file, names) for column, names in columns.items()}
        split = self.contents.split or split_in(file.name.rpartition("/")[2]) or "train"

        def rows() -> Iterator[ImageRow]:
            with self.unpacker.spans.open(span) as stream:
                for row in range(span.size // size):
                    name = f"{file.name.removesuffix('.bin')}/{row:06d}.png"
                    pixels = span.part(row * size + len(columns), _CIFAR_PIXELS)
                    yield ImageRow(
                        row + 1, file_in(name, pixels, str(_CIFAR)), dict(zip(columns, stream.read(size), strict=False))
                    )

        yield from labelled_rows(
            rows(), RowFile(file, split, f"binary rows of {_CIFAR.in_words}", declared, keeps_names=True), self
        )

    def _class_names(self, file: Member, name: str) -> dict[int, str]:
        return dict(enumerate(as_text(file_beside(self.contents, file.name, name) or b"").split()))


def _label_columns(file: Member) -> Mapping[str, str]:
    return next(
        (each for each in _CIFAR_LABELS if file.span.size and not file.span.size % (len(each) + _CIFAR_PIXELS)), {}
    )

"""A CSV with one image in each row: a column for each pixel, as in Kaggle's digits, or one for all, as in fer2013."""

import io
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, NamedTuple, Self, cast

import numpy as np
from numpy.typing import NDArray

from shardwright.core.errors import UsageError
from shardwright.core.listing import File, ListingItem
from shardwright.core.names import number as number_in
from shardwright.core.rejects import Reason, Rejected
from shardwright.options.build import BuildOptions
from shardwright.sources.base import Branch
from shardwright.sources.contents import InputContents
from shardwright.sources.packed import PackedSource
from shardwright.sources.pixels import PixelLayout, square_layout, with_channel_order, with_range
from shardwright.sources.rows import ImageRow, RowFile, labelled_rows, row_name, split_of, spooled_file
from shardwright.storage.archives.member import Member
from shardwright.storage.archives.zip_data import open_member
from shardwright.storage.spans import Spans
from shardwright.storage.spool import SpoolWriter
from shardwright.tables.delimited import find_delimiter
from shardwright.tables.formats import numbered_lines
from shardwright.tables.quoting import split_rows
from shardwright.tables.table import SAMPLE_ROWS, TableError

_FEWEST_PIXELS = 64
_PIXEL_NAME = re.compile(r"(pixel|pix|px|p)?[ _.]?\d+(\.\d+)?|\d+x\d+", re.IGNORECASE)
_NUMBERS = re.compile(rf"\[?\s*([-+.\deE]+[\s,]+){{{_FEWEST_PIXELS - 1}}}")


class _Shape(NamedTuple):
    names: list[str]
    has_header: bool
    pixels: slice  # a single column holds them all
    others: list[int]


def _lines(spans: Spans, file: Member, path: str) -> Iterator[list[str]]:
    with io.TextIOWrapper(open_member(spans, file.span, path), "utf-8-sig", "surrogateescape", newline="") as text:
        try:
            lines = numbered_lines(text)
            top = list(islice((line for line in lines if line[1].strip()), 1))
            delimiter = find_delimiter([text for _, text in top], (), file.name).strip(" ") or ","
            for _, cells in split_rows(chain(top, lines), delimiter, lambda _: False):
                yield cast(list[str], cells)
        except TableError as error:
            raise UsageError(f"Cannot use {path}: {error}.", *error.candidates) from None


def _shape(top: Sequence[list[str]], image_column: str | None) -> _Shape | None:
    """None for a table that holds no pixels."""
    if not top:
        return None
    names, first = [name.strip() for name in top[0]], top[-1]
    width = len(names)
    whole = [at for at, cell in enumerate(first[:width]) if _NUMBERS.match(cell) and image_column in (None, names[at])]
    if len(whole) == 1 and not _NUMBERS.match(names[whole[0]]):
        return _Shape(names, True, slice(whole[0], whole[0] + 1), [at for at in range(width) if at != whole[0]])
    if width < _FEWEST_PIXELS or any(number_in(cell.strip()) is None for cell in first[8 : _FEWEST_PIXELS - 8]):
        return None
    counts_up = all(name.isdigit() for name in names[1:-1]) and len(set(names[1:-1])) == width - 2
    is_row_of_pixels = not counts_up and all(number_in(name) is not None for name in names[1:-1])
    return _shape_without_header(names, top) if is_row_of_pixels else _shape_with_header(names)


def _shape_without_header(first: list[str], top: Sequence[list[str]]) -> _Shape:
    """A row that is no square has a label too."""
    width = len(first)
    if square_layout(width, "f4"):
        return _Shape(["label", *first[1:]], False, slice(0, width), [])
    if _is_label_last(top):
        return _Shape([*first[:-1], "label"], False, slice(0, width - 1), [width - 1])
    return _Shape(["label", *first[1:]], False, slice(1, width), [0])


def _shape_with_header(names: list[str]) -> _Shape | None:
    pixels = [at for at, name in enumerate(names) if _PIXEL_NAME.fullmatch(name)]
    if len(pixels) < _FEWEST_PIXELS or pixels[-1] - pixels[0] + 1 != len(pixels):
        return None
    start, width = pixels[0], len(names)
    if len(pixels) == width and not square_layout(width, "f4"):  # the label's column has a number for a name too
        names, start = ["label", *names[1:]], 1
    return _Shape(names, True, slice(start, pixels[-1] + 1), [*range(start), *range(pixels[-1] + 1, width)])


def holds_pixels(top: Sequence[list[str]], image_column: str | None) -> bool:
    """`top` is a table's first lines, as cells."""
    return _shape(top, image_column) is not None


def _is_label_last(top: Sequence[list[str]]) -> bool:
    """Without a header, the label is first, as in MNIST, unless the first column is a corner's pixel."""
    rows = [[number_in(cell.strip()) for cell in (*row[:2], *row[-2:])] for row in top if len(row) == len(top[0])]
    if any(None in row for row in rows):
        return any(row[-1] is None for row in rows)
    values = np.array(rows, float)
    return bool(np.abs(values[:, 3] - values[:, 2]).mean() > np.abs(values[:, 0] - values[:, 1]).mean())


def _pixels(cells: list[str], shape: _Shape) -> NDArray[Any] | None:
    texts = cells[shape.pixels]
    if len(texts) == 1:
        texts = texts[0].strip("[] ").replace(",", " ").split()
    try:
        with np.errstate(over="ignore"):
            return np.array(texts, np.float32) if len(cells) == len(shape.names) else None
    except ValueError:
        return None


@dataclass(frozen=True)
class PixelCsvSource(PackedSource):
    @classmethod
    def recognise(cls, contents: InputContents, options: BuildOptions) -> Self | None:
        tables = contents.ending_in("csv", "tsv") if contents.spool else []
        files = [file for file in tables if _shape_of(file, contents, options)]
        return cls.of(files, contents, options)

    def list(self, branch: Branch, *, to_the_bottom: bool) -> Iterator[ListingItem | Branch]:
        if not branch.place:
            yield from self.a_branch_each()
            return
        file = self.file_of(branch)
        path = self.root.path(file.name)
        self.unpacker.check_growth(file.span, file.span.length, path)
        if not (shape := _shape_of(file, self.contents, self.options)):
            raise self.root.changed(file.name)
        lines = enumerate(_lines(self.unpacker.spans, file, path), 1)
        filled = (line for line in islice(lines, int(shape.has_header), None) if line[1] != [""])
        sample = [*islice(filled, SAMPLE_ROWS)]
        layout = self._layout([_pixels(cells, shape) for _, cells in sample], path)
        where = RowFile(file, split_of(file, self), f"rows of {layout.in_words}", keeps_names=True, columns=shape.names)
        with self.unpacker.writer(file.span, shape.pixels, layout) as spool:
            rows = (_row(file.name, *line, shape, layout, spool) for line in chain(sample, filled))
            yield from labelled_rows(rows, where, self)

    def column_names(self, file: Member) -> Collection[str]:
        shape = _shape_of(file, self.contents, self.options)
        return [shape.names[at] for at in shape.others] if shape else ()

    def _layout(self, sample: Sequence[NDArray[Any] | None], path: str) -> PixelLayout:
        sizes = [len(row) for row in sample if row is not None] or [0]
        size = max(sizes, key=sizes.count)
        if not (layout := square_layout(size, "<f4")):
            raise UsageError(
                f"The rows of {path} have {size:,} pixels, which make no square image. "
                "Give them their shape, and save them with numpy.savez."
            )
        rows = np.nan_to_num([row for row in sample if row is not None and len(row) == size], posinf=0, neginf=0)
        return with_range(with_channel_order(layout, rows), float(rows.min()), float(rows.max()), path, self.options)


def _shape_of(file: Member, contents: InputContents, options: BuildOptions) -> _Shape | None:
    lines = _lines(contents.spans, file, contents.path(file.name))
    top = [cells for cells in islice(lines, 50) if cells != [""]]
    return _shape([cells for cells in top if len(cells) == len(top[0])], options.image_column)


def _row(file: str, number: int, cells: list[str], shape: _Shape, layout: PixelLayout, spool: SpoolWriter) -> ImageRow:
    name, pixels = row_name("", file, number - shape.has_header), _pixels(cells, shape)
    values = {shape.names[at]: cells[at] for at in shape.others if at < len(cells)}
    size = layout.height * layout.width * layout.depth
    if pixels is None or len(pixels) != size:
        fault = Rejected(name, Reason.UNREADABLE_ROW, f"it does not have {size:,} numbers for pixels")
        return ImageRow(number, File(name, fault=fault), values)
    with np.errstate(invalid="ignore"):
        levels = pixels.astype(np.uint8)
    if (levels == pixels).all():
        pixels, layout = levels, layout._replace(dtype="u1")
    return ImageRow(number, spooled_file(name, pixels.tobytes(), spool, str(layout)), values)

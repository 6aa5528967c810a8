"""A table of masks as competitions give them: where each run starts, and its length.

A start is the number of a pixel, counted from 1. In some tables it is the distance from the end of the run before.
"""

import contextlib
import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from shardwright.core import activity
from shardwright.core.errors import Candidate, UsageError
from shardwright.core.filenames import IMAGE_EXTENSIONS
from shardwright.core.geometry import Size
from shardwright.core.listing import LabelRow, ListingItem, RowOrigin
from shardwright.core.rejects import Reject
from shardwright.core.values import Declarations
from shardwright.core.vocabulary import plain_name
from shardwright.features.objects import Objects
from shardwright.features.outlines import PixelRuns
from shardwright.features.shapes import UNNAMED, Runs, Shape
from shardwright.images.load import ImageLoader
from shardwright.labels.annotations.base import annotation_notes, parsing
from shardwright.labels.annotations.box_table import cell_at, first_rows
from shardwright.labels.annotations.multi_image import FileForManyImages, ImageFinder
from shardwright.labels.annotations.shapes import MOST_MASK_PIXELS, made
from shardwright.labels.base import LabelSearch
from shardwright.labels.search_area import SearchArea, is_image, stem_of
from shardwright.options.build import BuildOptions
from shardwright.tables.columns import column_named
from shardwright.tables.formats import open_table
from shardwright.tables.table import Cell

_NAMED_AS_RUNS = re.compile(r"encodedpixels|(mask)?rle(mask)?|runlengths?")
_MAY_BE_RUNS = re.compile(r"segmentation|annotation|encoding|pixels|mask")
_IMAGE = re.compile(r"(image|img|file)?(name|filename|path|id)|image|img|file|imageidclassid|imagelabel")
_CLASS = re.compile(r"(class|label|category)(name|id)?|celltype|organ")
_NAME_AND_CLASS = re.compile(rf"(?i)(.*\.(?:{'|'.join(IMAGE_EXTENSIONS)}))_(.+)")  # as in 0a.jpg_3
_EMPTY = ("", "-1", "nan")
_SAMPLE_ROWS, _SAMPLE_TEXTS, _SAMPLE_MASKS = 5000, 20, 8


class _Columns(NamedTuple):
    image: int
    runs: int
    label: int | None
    is_relative: bool  # each start counts from the end of the run before


@dataclass(frozen=True)
class RunTableReader(FileForManyImages):
    annotation_format = "a table of run lengths"
    offers = ("segmentation", "boxes", "instances")
    extensions = ("csv", "tsv")

    @classmethod
    def looks_right(cls, area: SearchArea, name: str, options: BuildOptions) -> bool:
        if "submission" in stem_of(name).lower() and name != area.below:
            return False
        names, rows = first_rows(area, name, options, 200)
        if len(rows) < 2 and any(_MAY_BE_RUNS.fullmatch(plain_name(each)) for each in names):  # a row can be long
            names, rows = first_rows(area, name, options, 2, 1 << 25)
        return _find_columns(names, rows, options) is not None

    def read(self, search: LabelSearch) -> Iterator[ListingItem]:
        finder, options = ImageFinder(search, self.image_folders), search.options
        with parsing(self.root, self.name), self.root.local_copy(self.name) as file:
            table = open_table(file, (), options.label_encoding, name=self.name)
            sample = list(islice(table.rows, _SAMPLE_ROWS))
            if not (columns := _find_columns(table.columns, [cells for _, cells in sample], options)):
                raise ValueError("it has no column of run lengths")
            if options.label_column:
                columns = columns._replace(label=column_named(table.columns, options.label_column[0], "--label-column"))
            row_of = functools.partial(self._row, columns, finder)
            order = options.run_order or self._order([row_of(False, *row) for row in sample], search)
            for number, cells in chain(sample, table.rows):
                activity.working_on(self.root.path(self.name))
                table.encoding.check((row := row_of(order == "rows", number, cells)).target.classes())
                yield row
        notes = annotation_notes(type(self), self.title, Declarations(unlisted=Objects()))
        said = f"{table.columns[columns.runs]} runs along {order}"
        if columns.is_relative:
            said += ", and each start counts from the run before"
        yield replace(notes, inferred=(*notes.inferred, ("Columns", said)))

    def _row(self, columns: _Columns, finder: ImageFinder, by_rows: bool, number: int, cells: list[Cell]) -> LabelRow:
        image, text = cell_at(cells, columns.image), cell_at(cells, columns.runs)
        name = UNNAMED if columns.label is None else cell_at(cells, columns.label)
        if not is_image(image) and (both := _NAME_AND_CLASS.fullmatch(image)):
            image, name = both.groups()
        make = functools.partial(_shape, text, columns.is_relative)
        shapes = () if text.lower() in _EMPTY else (made(name, number, make),)
        target = Objects(shapes, f"row {{}} of {self.title}", outlines=PixelRuns(by_rows), implies=("segmentation",))
        return finder.row(image, target, self.split, RowOrigin(self.title, number, ""))

    def _order(self, rows: list[LabelRow], search: LabelSearch) -> str:
        """Competitions differ. An object's runs recur after a column or after a row, which a square cannot show."""
        shapes = ((row.name, each) for row in rows if isinstance(row.target, Objects) for each in row.target.shapes)
        votes = set()
        for name, runs in islice(((name, each.runs) for name, each in shapes if each.runs), _SAMPLE_MASKS):
            if size := _size_of(name, search):
                by_columns, by_rows = (_overlap(runs, side) for side in size[::-1])
                if by_columns > 1.2 * by_rows:
                    votes.add("columns")
                elif by_rows > 1.2 * by_columns:
                    votes.add("rows")
        if len(votes) != 1:
            raise UsageError(
                f"The run lengths in {self.root.path(self.name)} do not show how the pixels are numbered.",
                Candidate("if from top to bottom first, as is usual", run_order="columns"),
                Candidate("if from left to right first", run_order="rows"),
            )
        return votes.pop()


def _pairs(text: str) -> list[tuple[int, int]]:
    """Raises ValueError."""
    words = text.strip("[]").replace(",", " ").split()
    if len(words) % 2 or not words or not all(word.isdecimal() and len(word) < 11 for word in words):
        raise ValueError("its runs are not pairs of a start and a length")
    return list(zip(map(int, words[::2]), map(int, words[1::2]), strict=True))


def _steps(pairs: list[tuple[int, int]], is_relative: bool) -> NDArray[np.int64]:
    """The lengths of the gaps and of the runs, in turn. A gap is negative where runs overlap."""
    if is_relative:
        return np.array(pairs, np.int64).ravel()
    starts, lengths = np.array(sorted(pairs)).T
    edges: NDArray[np.int64] = np.c_[starts - 1, starts - 1 + lengths].ravel()
    return np.diff(edges, prepend=0)


def _shape(text: str, is_relative: bool, name: str, place: int) -> Shape:
    steps = _steps(_pairs(text), is_relative)
    if steps.min() < 0 or not steps[1::2].any() or steps.sum() > 8 * MOST_MASK_PIXELS - 1:
        raise ValueError("its runs overlap, are empty, or do not count the pixels from 1")
    return Shape(name, place, runs=Runs((0, 0), steps.astype("<u4").tobytes()))


def _are_relative(texts: list[str]) -> bool:
    """Distances are all about one column long. Taken for the numbers of pixels, they fall back and overlap."""
    votes = []
    for text in texts:
        with contextlib.suppress(ValueError):
            if len(pairs := _pairs(text)) > 2:
                votes.append(pairs != sorted(pairs) and bool((_steps(pairs, is_relative=False)[1:] < 0).any()))
    return 2 * sum(votes) > len(votes)


def _overlap(runs: Runs, step: int) -> int:
    """How many of its pixels have another so many further on."""
    lengths = np.frombuffer(runs.lengths, "<u4")[1:]
    lengths = lengths[np.cumsum(lengths, dtype=np.int64) < 1 << 26]
    filled = np.repeat(np.arange(len(lengths)) % 2 == 0, lengths)
    return int(np.count_nonzero(filled[step:] & filled[:-step]))


def _size_of(name: str, search: LabelSearch) -> Size | None:
    root = search.input.root
    if not root.stat(name):  # the table may leave out its folder and its extension
        stems = name.rpartition("/")[2], stem_of(name)  # a DICOM file's id has dots of its own
        images = (entry.name for entry in search.input.everything if is_image(entry.name))
        name = next((each for each in images if stem_of(each) in stems), "")
    if not name:
        return None
    try:
        return ImageLoader(search.options, may_reduce=False).open(root.read(name), name).sizes[0]
    except Reject:
        return None


def _find_columns(names: list[str], sample: list[list[Cell]], options: BuildOptions) -> _Columns | None:
    def find(pattern: re.Pattern[str]) -> int | None:
        return next((at for at, name in enumerate(names) if pattern.fullmatch(plain_name(name))), None)

    named = find(_NAMED_AS_RUNS)
    runs = find(_MAY_BE_RUNS) if named is None else named
    image = find(re.compile(re.escape(plain_name(options.path_column))) if options.path_column else _IMAGE)
    if runs is None or image is None:
        return None
    texts = [text for cells in sample if (text := cell_at(cells, runs)).lower() not in _EMPTY][:_SAMPLE_TEXTS]
    # The corners of a polygon would pass for distances, so only a column that is named for runs may hold those.
    if named is None and not _are_runs(texts):
        return None
    return _Columns(image, runs, find(_CLASS), _are_relative(texts))


def _are_runs(texts: list[str]) -> bool:
    shapes = (made(UNNAMED, 0, functools.partial(_shape, text, False)) for text in texts)
    return any(len(text.split()) > 4 for text in texts) and not any(shape.fault for shape in shapes)

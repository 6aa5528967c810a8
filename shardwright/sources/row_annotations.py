"""Rows that hold further images, a mask or objects beside their image, as in Parquet and WebDataset."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import NamedTuple

from msgspec.structs import replace

from shardwright.core.errors import UsageError
from shardwright.core.geometry import Size
from shardwright.core.listing import File, LabelNotes, ListingItem
from shardwright.core.rejects import Reason, Reject
from shardwright.core.values import Value
from shardwright.features.image import ImageFile
from shardwright.features.labels import RawLabel
from shardwright.features.masks import StoredMasks
from shardwright.sources.packed import PackedSource
from shardwright.sources.rows import ImageRow, RowFile, labelled_rows, takes_own_labels
from shardwright.storage.spans import Span
from shardwright.tables.cells import distinct_names
from shardwright.tables.columns import is_label_name
from shardwright.tables.layout import RowLayout, find_layout, pair_name
from shardwright.tables.objects import ObjectReader, SampledRow, box_format_of, find_object_columns
from shardwright.tables.table import SAMPLE_ROWS, TableError

_UNKNOWN_LAYOUT = ". Their layout is not a known one; docs/annotations.md shows how to pass any other from Python"


class FurtherImage(NamedTuple):
    file: File
    span: Span | None = None  # these two are for a column that may hold masks
    read: Callable[[], bytes] | None = None


class WideRow(NamedTuple):
    row: ImageRow
    further: Mapping[str, FurtherImage]  # by column
    size: Callable[[], Size | None]  # of its image. Only the first rows of a file need to know it.


def annotated_rows(
    rows: Iterable[WideRow],
    image: str,
    further: Sequence[str],
    where: RowFile,
    source: PackedSource,
    training: Callable[[], Iterable[SampledRow]] = tuple,
) -> Iterator[ListingItem]:
    """`image` and `further` name the columns of images. `training` gives the first rows of the whole dataset."""
    options, rows, path = source.options, iter(rows), source.root.path(where.file.name)
    where = dataclasses.replace(where, passed_over=tuple(further), unread_hint=_UNKNOWN_LAYOUT)
    sample = list(islice(rows, SAMPLE_ROWS))
    try:
        reader = _AnnotationReader(sample, image, further, where, source, training)
    except TableError as error:
        raise UsageError(f"Cannot use {path}: {error}.", *error.candidates) from None
    layout = reader.layout
    where = dataclasses.replace(
        where,
        passed_over=tuple(name for name in further if name not in layout.columns),
        layout=layout,
        is_annotated=layout.is_annotated or options.asks_for_annotations,
    )
    yield from labelled_rows(map(reader.row, chain(sample, rows)), where, source)
    yield from reader.notes()


class _AnnotationReader:
    def __init__(
        self,
        sample: Sequence[WideRow],
        image: str,
        further: Sequence[str],
        where: RowFile,
        source: PackedSource,
        training: Callable[[], Iterable[SampledRow]],
    ) -> None:
        def first_of(column: str) -> bytes | None:
            return next(
                (read() for each in sample if column in each.further and (read := each.further[column].read)), None
            )

        options, cells = source.options, [each.row.values for each in sample]
        names = dict.fromkeys(name for each in cells for name in each if name not in options.keep_columns)
        labels = [name for name in names if is_label_name(name) or name in where.declared]
        found = [each for each in find_object_columns(cells, True) if each.name in names]
        self.layout = RowLayout(tuple(options.image_columns[1:]))
        if takes_own_labels(options):
            self.layout = find_layout(image, further, found, labels, options, first_of)
        self._masks = StoredMasks(source.unpacker.spans, {}, options.max_pixels)
        self._objects: ObjectReader | None = None
        if columns := self.layout.objects:
            sized = ((each.row.values, each.size) for each in sample)
            key = ".".join(filter(None, (columns.column, columns.keys.get("class"))))
            format = options.box_format or box_format_of(columns, sized, training)
            self._objects = ObjectReader(columns, format, distinct_names(where.declared.get(key, {})))
        self._kept, self._columns = options.keep_columns, frozenset(self.layout.columns)

    def row(self, wide: WideRow) -> ImageRow:
        row = wide.row
        if not self._columns:
            return row
        values = {name: cell for name, cell in row.values.items() if name not in self._columns or name in self._kept}
        try:
            images = tuple((pair_name(name), ImageFile(None, _sound(wide, name).file)) for name in self.layout.pairs)
            return row._replace(values=values, images=images, annotation=self._annotation(wide))
        except Reject as reject:
            return row._replace(values=values, file=replace(row.file, fault=row.file.fault or reject.of(row.file.name)))

    def _annotation(self, wide: WideRow) -> Value:
        """Raises Reject."""
        mask = None
        if self.layout.mask in wide.further:
            file, span, read = _sound(wide, self.layout.mask)
            assert span and read
            mask = self._masks.mask(file.name, read(), span)
        if not self._objects:
            return mask or RawLabel("")
        objects = self._objects.objects(wide.row.values)
        return replace(objects, mask=mask, is_listed=True) if mask else objects

    def notes(self) -> Iterator[LabelNotes]:
        """Once all rows have been read."""
        if self.layout.pairs:
            yield LabelNotes((("Paired images", ", ".join(map(repr, self.layout.pairs))),))
        if self.layout.mask:
            yield LabelNotes((("Labels", f"masks in {self.layout.mask!r}"),), declared=self._masks.declared())
        if self._objects:
            yield self._objects.notes()


def _sound(wide: WideRow, column: str) -> FurtherImage:
    """Raises Reject."""
    if column not in wide.further:
        raise Reject(Reason.MISSING_FILE, f"its row has no image in {column!r}")
    if fault := (found := wide.further[column]).file.fault:
        raise Reject(fault.reason, f"in {found.file.name}: {fault.detail}".removesuffix(": "))
    return found

"""Parquet files with a column of images, as Hugging Face stores them."""

import contextlib
import functools
import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Self

import numpy as np

from shardwright.core.listing import File, ListingItem
from shardwright.core.rejects import Reason, Rejected
from shardwright.core.vocabulary import plain_name
from shardwright.images.sniff import image_format
from shardwright.options.build import BuildOptions
from shardwright.sources.base import Branch
from shardwright.sources.contents import InputContents
from shardwright.sources.packed import PackedSource, file_in
from shardwright.sources.row_annotations import FurtherImage, WideRow, annotated_rows
from shardwright.sources.rows import (
    ImageRow,
    RowFile,
    content_stamp,
    image_column,
    row_name,
    split_of,
    spooled_file,
    takes_own_labels,
    training_file,
)
from shardwright.storage.archives.member import Member, damaged
from shardwright.storage.archives.unpacking import what_it_is
from shardwright.storage.spans import Span
from shardwright.tables.layout import may_be_mask, may_be_read
from shardwright.tables.objects import SampledRow, upright_size
from shardwright.tables.table import SAMPLE_ROWS

_TASK_BYTES, _BATCH_BYTES = 128 << 20, 1 << 20
_HEAD = 1 << 18  # of an image, which holds its size
_NAME_COLUMNS = ("filename", "imagefilename", "filepath", "imagepath", "path")


@dataclass(frozen=True)
class ParquetSource(PackedSource):
    @classmethod
    def recognise(cls, contents: InputContents, options: BuildOptions) -> Self | None:
        files = [file for file in contents.ending_in("parquet") if file.name.rpartition("/")[2] != "metadata.parquet"]
        return cls.of(files, contents, options)

    def list(self, branch: Branch, *, to_the_bottom: bool) -> Iterator[ListingItem | Branch]:
        if not branch.place:
            yield from self.a_branch_each()
            return
        file = self.file_of(branch)
        with self._opened(file) as parquet:
            if len(branch.place) > 1:
                yield from self._found(file, parquet, range(int(branch.place[1]), int(branch.place[2])))
                return
            for groups in _runs(parquet.metadata):
                yield Branch(file.name, (branch.place[0], groups.start, groups.stop))

    def column_names(self, file: Member) -> Collection[str]:
        with self._opened(file) as parquet:
            return set(parquet.schema_arrow.names)

    @contextlib.contextmanager
    def _opened(self, file: Member) -> Iterator[Any]:
        import pyarrow
        import pyarrow.parquet

        path = self.root.path(file.name)
        with self.unpacker.spans.open(self.unpacker.plain(file.span, path)) as stream:
            if not (head := stream.read(64)).startswith(b"PAR"):
                raise damaged(path, f"it is no Parquet file{what_it_is(head)}")
            try:
                yield pyarrow.parquet.ParquetFile(
                    stream, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
                )
            except (pyarrow.ArrowException, OSError, UnicodeError) as error:
                raise damaged(path, f"it is cut short or broken ({' '.join(str(error).split())[:200]})") from None

    def _image_columns(self, file: Member, parquet: Any) -> tuple[str, Sequence[str]]:
        """That of the image, and the further ones."""
        schema = parquet.schema_arrow
        candidates = [
            each.name
            for each in schema
            if _holds_bytes(each.type)
            and (_is_struct(each.type) or each.name in self.options.image_columns or _has_image(parquet, each.name))
        ]
        image = image_column(candidates, schema.names, self.root.path(file.name), "column", self.options)
        return image, [name for name in candidates if name != image]

    def _found(self, file: Member, parquet: Any, groups: range) -> Iterator[ListingItem]:
        schema, (image, further) = parquet.schema_arrow, self._image_columns(file, parquet)
        where = RowFile(file, split_of(file, self), f"the column {image!r}", _class_names(schema), columns=schema.names)
        wanted = [name for name in further if may_be_read(name, self.options)]
        if not takes_own_labels(self.options):
            wanted = [name for name in wanted if name in self.options.image_columns]
        names = [name for name in schema.names if name not in further or name in wanted]
        name_column = next((name for name in names if plain_name(name) in _NAME_COLUMNS), "")
        first = sum(parquet.metadata.row_group(group).num_rows for group in range(groups.start))
        with self.unpacker.writer(file.span, image, groups, *wanted) as spool:

            def further_image(name: str, column: str, data: bytes) -> FurtherImage:
                span = Span.spooled(spool.add([data]), len(data))
                own = file_in(f"{name} ({column})", span, stamp=content_stamp(data))
                return FurtherImage(own, span, lambda: data) if may_be_mask(column, self.options) else FurtherImage(own)

            def rows() -> Iterator[WideRow]:
                for number, values in enumerate(_values(parquet, groups, names), first + 1):
                    data, written = _bytes_and_path(values.pop(image))
                    name = row_name(str(written or values.get(name_column) or ""), file.name, number, data or b"")
                    if data is None:
                        own = File(name, fault=Rejected(name, Reason.MISSING_FILE, "its row holds no bytes"))
                    else:
                        own = spooled_file(name, data, spool)
                    others = ((column, _bytes_and_path(values.pop(column))[0]) for column in wanted)
                    held = {column: further_image(name, column, each) for column, each in others if each is not None}
                    head = data[:_HEAD] if data and number - first <= SAMPLE_ROWS else b""
                    yield WideRow(ImageRow(number, own, values), held, functools.partial(upright_size, head))

            yield from annotated_rows(rows(), image, further, where, self, self._first_rows)

    def _first_rows(self) -> Iterator[SampledRow]:
        file = training_file(self) or self.files[0]
        with self._opened(file) as parquet:
            image, further = self._image_columns(file, parquet)
            names = [name for name in parquet.schema_arrow.names if name not in further]
            for values in islice(_values(parquet, range(parquet.num_row_groups), names), SAMPLE_ROWS):
                yield values, functools.partial(upright_size, _bytes_and_path(values.pop(image))[0] or b"")


def _bytes_and_path(cell: Any) -> tuple[bytes | None, str | None]:
    return (cell["bytes"], cell.get("path")) if isinstance(cell, dict) else (cell, None)


def _runs(metadata: Any) -> Iterator[range]:
    """Row groups, as many at a time as make a task."""
    start = size = 0
    for group in range(metadata.num_row_groups):
        size += metadata.row_group(group).total_byte_size
        if size >= _TASK_BYTES or group + 1 == metadata.num_row_groups:
            yield range(start, group + 1)
            start, size = group + 1, 0


def _values(parquet: Any, groups: range, names: Sequence[str]) -> Iterator[dict[str, Any]]:
    singles = [each.name for each in parquet.schema_arrow if str(each.type) == "float"]
    for group in groups:
        stated = parquet.metadata.row_group(group)
        size = max(1, min(1024, _BATCH_BYTES * stated.num_rows // max(1, stated.total_byte_size)))
        for batch in parquet.iter_batches(size, [group], names, use_threads=False):
            for values in batch.to_pylist():
                # As a float32, 0.1 stays 0.1.
                yield values | {name: np.float32(values[name]) for name in singles if values[name] is not None}


def _is_struct(kind: Any) -> bool:
    return str(kind).startswith("struct")


def _holds_bytes(kind: Any) -> bool:
    if _is_struct(kind):
        return any(each.name == "bytes" and _holds_bytes(each.type) for each in kind)
    return str(kind) in ("binary", "large_binary", "binary_view")


def _has_image(parquet: Any, name: str) -> bool:
    batch = next(parquet.iter_batches(16, columns=[name], use_threads=False), None)
    return batch is not None and any(image_format(data or b"") for data in batch.column(0).to_pylist())


def _class_names(schema: Any) -> dict[str, dict[int, str]]:
    """Those of each ClassLabel, or list of them, among Hugging Face's features. One within objects is objects.KEY."""

    def found_in(features: Any, prefix: str) -> Iterator[tuple[str, dict[int, str]]]:
        for column, feature in features.items():
            feature = feature[0] if isinstance(feature, list) and feature else feature
            if not isinstance(feature := feature.get("feature", feature), dict):
                continue
            if feature.get("_type") == "ClassLabel":
                names = feature.get("names") or ()
                pairs = names.items() if isinstance(names, dict) else enumerate(names)
                yield prefix + column, {int(id): str(name) for id, name in pairs}
            elif "_type" not in feature and not prefix:
                yield from found_in(feature, f"{column}.")

    declared: dict[str, dict[int, str]] = {}
    with contextlib.suppress(ValueError, KeyError, TypeError, AttributeError, RecursionError):
        declared.update(found_in(json.loads(schema.metadata[b"huggingface"])["info"]["features"], ""))
    return declared

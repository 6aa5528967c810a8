"""Parquet files with a column of images, as Hugging Face stores them."""

import contextlib
import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from shardwright.core.listing import File, ListingItem
from shardwright.core.rejects import Reason, Rejected
from shardwright.images.sniff import image_format
from shardwright.options.build import BuildOptions
from shardwright.sources.base import Branch
from shardwright.sources.contents import InputContents
from shardwright.sources.packed import PackedSource
from shardwright.sources.rows import ImageRow, RowFile, image_column, labelled_rows, row_name, split_of, spooled_file
from shardwright.storage.archives.member import Member, damaged
from shardwright.storage.archives.unpacking import what_it_is
from shardwright.tables.columns import plain_name

_TASK_BYTES, _BATCH_BYTES = 128 << 20, 8 << 20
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

    def _found(self, file: Member, parquet: Any, groups: range) -> Iterator[ListingItem]:
        schema = parquet.schema_arrow
        binary = [each.name for each in schema if _holds_bytes(each.type)]
        candidates = [name for name in binary if _is_struct(schema.field(name).type) or _has_image(parquet, name)]
        named = [name for name in binary if name == self.options.image_column]
        image = image_column(named or candidates, schema.names, self.root.path(file.name), "column", self.options)
        passed_over = tuple(name for name in candidates if name != image)
        where = RowFile(
            file, split_of(file, self), f"the column {image!r}", _class_names(schema), passed_over, columns=schema.names
        )
        names = [name for name in schema.names if name not in passed_over]
        name_column = next((name for name in names if plain_name(name) in _NAME_COLUMNS), "")
        first = sum(parquet.metadata.row_group(group).num_rows for group in range(groups.start))
        with self.unpacker.writer(file.span, image, groups) as spool:

            def rows() -> Iterator[ImageRow]:
                for number, values in enumerate(_values(parquet, groups, names), first + 1):
                    cell = values.pop(image)
                    data, written = (cell["bytes"], cell.get("path")) if isinstance(cell, dict) else (cell, None)
                    name = row_name(str(written or values.get(name_column) or ""), file.name, number, data or b"")
                    if data is None:
                        fault = Rejected(name, Reason.MISSING_FILE, "its row holds no bytes")
                        yield ImageRow(number, File(name, fault=fault), values)
                    else:
                        yield ImageRow(number, spooled_file(name, data, spool), values)

            yield from labelled_rows(rows(), where, self)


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
    """Those of each ClassLabel, or list of them, among Hugging Face's features."""
    declared = {}
    with contextlib.suppress(ValueError, KeyError, TypeError, AttributeError, RecursionError):
        for column, feature in json.loads(schema.metadata[b"huggingface"])["info"]["features"].items():
            feature = feature[0] if isinstance(feature, list) and feature else feature
            feature = feature.get("feature", feature)
            if isinstance(feature, dict) and feature.get("_type") == "ClassLabel":
                names = feature.get("names") or ()
                pairs = names.items() if isinstance(names, dict) else enumerate(names)
                declared[column] = {int(id): str(name) for id, name in pairs}
    return declared

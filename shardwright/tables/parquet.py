"""Parquet, of which only the columns in use are read."""

import contextlib
from collections.abc import Callable, Collection, Iterator
from typing import IO, Any

import pyarrow
import pyarrow.parquet

from shardwright.core.text import byte_size
from shardwright.tables import limits
from shardwright.tables.table import SAMPLE_ROWS, Cell, Row, Table, TableError, check_width, excerpt
from shardwright.tables.verbatim import cell_makers

_UNREAD = "(not read)"


def read_parquet(file: IO[bytes], verbatim: Collection[str]) -> Table:
    with _reading():
        columns = _Columns(file, verbatim)
    return Table(columns.names, columns.rows(range(len(columns.names))), format="Parquet", columnar=columns)


@contextlib.contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise TableError("memory ran out while it was read. Export it again, with smaller row groups") from None
    except (pyarrow.ArrowException, OSError) as error:
        raise TableError(f"it is a damaged Parquet file ({error}). Export it again") from None


def _leaf_count(type: Any) -> int:
    type = getattr(type, "storage_type", type)
    return sum(_leaf_count(type.field(at).type) for at in range(type.num_fields)) or 1


class _Columns:
    def __init__(self, file: IO[bytes], verbatim: Collection[str]) -> None:
        plain = pyarrow.parquet.ParquetFile(file)
        self.names: list[str] = plain.schema_arrow.names
        check_width(len(self.names))
        self._makers = cell_makers(self.names, verbatim)
        self._types, self._metadata = plain.schema_arrow.types, plain.metadata
        self._leaves: list[range] = []  # a nested column is stored as several
        for type in self._types:
            start = self._leaves[-1].stop if self._leaves else 0
            self._leaves.append(range(start, start + _leaf_count(type)))
        # As a dictionary, a long text that many rows share is held once.
        texts = [
            leaves[0]
            for leaves, type in zip(self._leaves, self._types, strict=True)
            if not type.num_fields and plain.schema.column(leaves[0]).physical_type == "BYTE_ARRAY"
        ]
        self._file = pyarrow.parquet.ParquetFile(
            file, metadata=self._metadata, read_dictionary=texts, buffer_size=1 << 16, pre_buffer=False
        )

    def sample(self) -> list[Row]:
        group = next((at for at in range(self._metadata.num_row_groups) if self._metadata.row_group(at).num_rows), None)
        if group is None:
            return []
        rows = self._metadata.row_group(group).num_rows
        most = min(limits.PARQUET_COLUMN_BYTES, max(1 << 20, rows * limits.PARQUET_BYTES_PER_ROW))
        cheap = [at for at, type in enumerate(self._types) if not type.num_fields and self._size(group, at) <= most]
        with _reading():
            found = next(self._batches(group, cheap, SAMPLE_ROWS)) if cheap else {}
        return [
            (row + 1, [found[at][row] if at in found else _UNREAD for at in range(len(self.names))])
            for row in range(min([rows, SAMPLE_ROWS, *map(len, found.values())]))
        ]

    def rows(self, used: Collection[int]) -> Iterator[Row]:
        used, number = sorted(set(used)), 0
        for group in range(self._metadata.num_row_groups):
            rows = self._metadata.row_group(group).num_rows
            for at in used:
                if self._size(group, at) > max(limits.PARQUET_COLUMN_BYTES, rows * limits.PARQUET_BYTES_PER_ROW):
                    raise TableError(
                        f"its column {excerpt(self.names[at])} unpacks to {byte_size(self._size(group, at))} for "
                        f"{rows:,} rows, which is too much for names or labels. Check which columns you name"
                    )
            with _reading():
                for found in self._batches(group, used, max(100, 50_000 // max(1, len(used)))):
                    for values in zip(*found.values(), strict=True):
                        cells: list[Cell] = [""] * len(self.names)
                        for at, value in zip(used, values, strict=True):
                            cells[at] = value
                        number += 1
                        yield number, cells

    def _size(self, group: int, at: int) -> int:
        chunks = map(self._metadata.row_group(group).column, self._leaves[at])
        return sum(max(chunk.total_uncompressed_size, 8 * chunk.num_values) for chunk in chunks)

    def _batches(self, group: int, used: list[int], size: int) -> Iterator[dict[int, list[Cell]]]:
        # By position: names may repeat, or hold the dot that otherwise means a nested field.
        leaves = [leaf for at in used for leaf in self._leaves[at]]
        for batch in self._file.reader.iter_batches(size, [group], column_indices=leaves, use_threads=False):
            yield {at: _cells(column, self._makers[at]) for at, column in zip(used, batch.columns, strict=True)}


def _cells(column: Any, cell_of: Callable[[Any], Cell]) -> list[Cell]:
    if pyarrow.types.is_dictionary(column.type):
        distinct = column.indices.unique()
        cells = dict(zip(distinct.to_pylist(), _cells(column.dictionary.take(distinct), cell_of), strict=True))
        return [cells[index] for index in column.indices.to_pylist()]
    # Through text, a float32 0.1 stays 0.1.
    return list(map(cell_of, (column.cast("string") if column.type == pyarrow.float32() else column).to_pylist()))

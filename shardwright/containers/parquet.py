"""Parquet files, with the columns and the schema's metadata that Hugging Face's `datasets` reads."""

import functools
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any

import numpy as np
from google_crc32c import extend as crc32c

from shardwright.containers.base import Position, RowContainer, on_disk, sound_records
from shardwright.containers.example import parse_record
from shardwright.containers.framing import MAX_RECORD
from shardwright.containers.hub_features import array_shape, hub_type, nested
from shardwright.containers.layout import (
    BINARY,
    CLASS,
    JSON,
    PICTURE,
    UNFIT,
    Array,
    Column,
    Coordinates,
    Example,
    KeyOrder,
    Layout,
    parse_layout,
)
from shardwright.containers.salvage import LostRange
from shardwright.core.errors import UsageError
from shardwright.storage.base import Folder

_LAYOUT, _GROUPS = b"shardwright.layout", b"shardwright.row_groups"
_GROUP_BYTES, _GROUP_ROWS = 2 << 20, 1000  # one row group is in memory at a time, and is read for any one of its rows
# Bounds, for the cap on a shard: what a column costs in each row group, and a value beyond its own bytes.
_PER_CHUNK, _PER_VALUE, _BYTE_DICTIONARY = 250, 5, 1100


def _arrow_type(column: Column) -> Any:
    import pyarrow as pa

    if column.type == PICTURE:
        type = pa.struct({"bytes": pa.binary(), "path": pa.string()})
    elif column.type == JSON:
        type = pa.string()
    else:
        type = pa.type_for_alias("int64" if column.type == CLASS else column.type)
    for _ in range(column.depth):
        type = pa.list_(type)
    return type


def _field(name: str, column: Column) -> Any:
    """Arrays and JSON are marked as the extension types that `datasets` knows. Other readers see lists and text."""
    import pyarrow as pa

    marks = (shape := array_shape(column)) and {
        "ARROW:extension:name": f"datasets.features.features.Array{len(shape)}DExtensionType",
        "ARROW:extension:metadata": json.dumps([shape, column.type]),
    }
    if column.type == JSON:
        marks = {"ARROW:extension:name": "arrow.json", "ARROW:extension:metadata": ""}
    return pa.field(name, _arrow_type(column), metadata=marks or None)


def _path(column: Column) -> str:
    name = f"{column.group}.{column.name}" if column.group else column.name
    return name + ".list.element" * column.depth


def _to_arrow(column: Column, cells: Sequence[Any]) -> Any:
    import pyarrow as pa

    if isinstance(column, Array):
        arrays = [cell for cell in cells if cell is not None]
        values = pa.array(np.concatenate([np.zeros(0, column.type), *(each.ravel() for each in arrays)]))
        for axis in reversed(range(1, column.depth)):
            lists = [math.prod(each.shape[:axis]) for each in arrays]
            lengths = np.repeat([each.shape[axis] for each in arrays], lists) if arrays else np.zeros(0, int)
            values = pa.ListArray.from_arrays(np.append(0, lengths.cumsum()), values)
        offsets = np.cumsum([0, *(0 if cell is None else len(cell) for cell in cells)])
        return pa.ListArray.from_arrays(offsets, values, mask=pa.array([cell is None for cell in cells]))
    if column.type == PICTURE:
        cells = [
            None if cell is None else [{"bytes": each} for each in cell] if column.depth else {"bytes": cell}
            for cell in cells
        ]
    return pa.array(cells, _arrow_type(column))


def _from_arrow(column: Column, values: Any) -> list[Any]:
    values = getattr(values, "storage", values)  # where the program has imported `datasets`
    if isinstance(column, Array):
        return [_array(column, row.values) if row.is_valid else None for row in values]
    cells: list[Any] = values.to_pylist()
    if column.type == PICTURE:
        return [cell and ([each["bytes"] for each in cell] if column.depth else cell["bytes"]) for cell in cells]
    return cells


def _array(column: Array, lists: Any) -> np.ndarray:
    shape = [len(lists)]
    for side in column.shape[1:]:
        shape.append(len(lists[0]) if len(lists) else side or 0)
        lists = lists.flatten()
    return np.asarray(lists.to_numpy(zero_copy_only=False), column.type).reshape(shape)


def _read_group(parquet: Any, layout: Layout, group: int, note: Any) -> list[bytes]:
    """Raises any of UNFIT, or what pyarrow does."""
    table, (expected, orders) = parquet.read_row_group(group, use_threads=False), note
    cells = []
    for column in layout.columns:
        chunks = table[column.group or column.name]
        chunks = chunks.flatten()[chunks.type.get_field_index(column.name)] if column.group else chunks
        cells.append([cell for chunk in chunks.chunks for cell in _from_arrow(column, chunk)])
    rows = zip(zip(*cells, strict=True), orders or [()] * len(table), strict=True)
    records = [layout.record(row, order) for row, order in rows]
    if functools.reduce(crc32c, records, 0) != expected:
        raise ValueError("its rows fail their CRC")
    return records


def _read(file: IO[bytes], first: int = 0) -> Iterator[bytes | LostRange]:
    import pyarrow as pa
    import pyarrow.parquet

    errors = (pa.ArrowException, OSError, *UNFIT)
    try:
        # The pages' checksums are for other readers. Our own CRC covers more, and takes a fraction of the time.
        parquet = pyarrow.parquet.ParquetFile(file, pre_buffer=False)
        footer = parquet.metadata
        layout, notes = parse_layout(footer.metadata[_LAYOUT]), json.loads(footer.metadata[_GROUPS])
        sizes = [footer.row_group(group).num_rows for group in range(footer.num_row_groups)]
        if (len(notes), sum(sizes)) != (len(sizes), footer.num_rows):
            raise ValueError("its counts of rows disagree")
    except errors as error:
        yield LostRange(0, None, f"its footer is missing or damaged ({_damage(error)})")
        return
    start = 0
    for group, size in enumerate(sizes):
        if start + size > first:
            try:
                records = _read_group(parquet, layout, group, notes[group])
            except errors as error:
                yield LostRange(start, start + size, f"a row group is damaged ({_damage(error)})", unit="records")
            else:
                yield from records[max(0, first - start) :]
        start += size


def _damage(error: Exception) -> str:
    """pyarrow raises OSError for damage too, but only the disk's errors have a number."""
    if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno):
        raise error
    return " ".join(str(error).split())[:200]


class Parquet(RowContainer):
    name = "parquet"
    file_kind = "a Parquet file"
    ends_with_index = True

    def hub_features(self) -> dict[str, Any]:
        return nested((column, hub_type(column)) for column in self.layout.columns)

    @functools.cached_property
    def _schema(self) -> Any:
        import pyarrow as pa

        fields = nested(((each, _field(each.name, each)) for each in self.layout.columns), lambda own: [*own.values()])
        return pa.schema(
            [pa.field(name, pa.struct(each)) if isinstance(each, list) else each for name, each in fields.items()],
            {"huggingface": json.dumps({"info": {"features": self.hub_features()}})},
        )

    @functools.cached_property
    def _group_overhead(self) -> int:
        return sum(
            (_PER_CHUNK + len(_path(each).encode())) * (2 if each.type == PICTURE else 1)
            + (_BYTE_DICTIONARY if isinstance(each, Array) else 0)
            for each in self.layout.columns
        )

    def check(self, cap: int | None) -> None:
        super().check(cap)
        if cap and cap < 8192:
            raise UsageError("A Parquet file has several KB. Raise --shard-size, or use --shard-records.")

    def capacity(self, cap: int) -> int:
        import pyarrow as pa

        self.write(empty := pa.BufferOutputStream(), ())
        return int(cap - empty.tell() - self._group_overhead)

    def size_of_row(self, example: Example) -> int:
        """Before compression, with the row's share of what each full row group costs."""
        size = 0.0
        for column in self.layout.columns:
            size += _PER_VALUE
            if column.keys[0] not in example:
                continue
            kind, items = example[column.keys[0]]
            if isinstance(column, Array):
                width = np.dtype(column.type).itemsize  # bytes go by a dictionary, and 16 bits are stored as 32
                size += column.count(example) * ((1 if width == 1 else max(4, width)) + 0.5)
            elif kind == "bytes":
                size += sum(map(len, items)) + (4 + _PER_VALUE) * len(items)
            else:
                width = 4 if kind == "float" and not isinstance(column, Coordinates) else 8
                size += (width + _PER_VALUE) * len(items) * len(column.keys)
        size += 7 * len(self.layout.key_order(example)) + 4
        in_memory = 2 * size + sum(map(len, example)) * 4 + 32 * len(example)  # at most, as `write` counts it
        return math.ceil(size * 1.001 + self._group_overhead * (1 / _GROUP_ROWS + min(1, in_memory / _GROUP_BYTES)))

    def write(self, file: IO[bytes], records: Iterable[bytes]) -> None:
        import pyarrow.parquet

        columns, notes = self.layout.columns, list[Any]()
        arrays = [at for at, each in enumerate(columns) if isinstance(each, Array)]
        packed = [each for each in columns if each.type not in (PICTURE, BINARY)]  # those are compressed already
        with pyarrow.parquet.ParquetWriter(
            file,
            self._schema,
            compression={_path(each): "zstd" for each in packed},
            use_dictionary=[_path(each) for each in packed if not isinstance(each, Array) or each.type.endswith("8")],
            write_statistics=False,
            write_page_checksum=True,
        ) as writer:
            rows, orders, size, crc = list[list[Any]](), list[KeyOrder](), 0, 0
            for record in records:
                if size >= _GROUP_BYTES or len(rows) >= _GROUP_ROWS:
                    writer.write_batch(self._batch(rows))
                    notes.append([crc, orders if any(orders) else []])
                    rows, orders, size, crc = [], [], 0, 0
                example = parse_record(record)[0]
                rows.append(self.layout.cells(example))
                orders.append(self.layout.key_order(example))
                size += len(record) + sum(rows[-1][at].nbytes for at in arrays if rows[-1][at] is not None)
                crc = crc32c(crc, record)
            if rows:
                writer.write_batch(self._batch(rows))
                notes.append([crc, orders if any(orders) else []])
            writer.add_key_value_metadata({_LAYOUT: self.layout.to_bytes(), _GROUPS: json.dumps(notes).encode()})

    def _batch(self, rows: list[list[Any]]) -> Any:
        import pyarrow as pa

        def struct(fields: dict[str, Any]) -> Any:
            arrays = list(fields.values())
            absent = np.all([each.is_null().to_numpy(zero_copy_only=False) for each in arrays], axis=0)
            return pa.StructArray.from_arrays(arrays, list(fields), mask=pa.array(absent))

        columns = zip(self.layout.columns, zip(*rows, strict=True), strict=True)
        arrays = nested(((column, _to_arrow(column, cells)) for column, cells in columns), struct)
        return pa.RecordBatch.from_arrays(list(arrays.values()), schema=self._schema)

    def read(self, file: IO[bytes], longest: int = MAX_RECORD) -> Iterator[bytes]:
        return sound_records(self.salvage(file, longest))

    def salvage(self, file: IO[bytes], longest: int) -> Iterator[bytes | LostRange]:
        with on_disk(file) as local:
            yield from _read(local)

    def records(
        self, folder: Folder, name: str, longest: int = MAX_RECORD, start: Position | None = None
    ) -> Iterator[bytes]:
        first = start.number if start else 0
        with folder.open(name) as file:
            yield from sound_records(_read(file, first), first)

"""The kinds of INPUT that hold images as rows, in the order that they are tried."""

from shardwright.sources.binary_rows import CifarSource, IdxSource
from shardwright.sources.numpy_files import NumpySource
from shardwright.sources.own_shards import OwnShardSource
from shardwright.sources.packed import PackedSource
from shardwright.sources.parquet import ParquetSource
from shardwright.sources.pixel_csv import PixelCsvSource
from shardwright.sources.records import RecordSource

ROW_SOURCES: list[type[PackedSource]] = [
    OwnShardSource,
    NumpySource,
    IdxSource,
    CifarSource,
    ParquetSource,
    PixelCsvSource,
    RecordSource,  # last: records beside the others are likely an earlier build of them
]

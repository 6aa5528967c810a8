"""The files that hold records. Each container has a file here, and registers itself when that is imported."""

from shardwright.containers import arrayrecord, parquet, tfrecord, webdataset

__all__ = ["arrayrecord", "parquet", "tfrecord", "webdataset"]

"""Shardwright: images and labels in, verified TFRecord shards out.

The names in `__all__` here, in `shardwright.pipeline` and in `shardwright.transforms` are the public API.
"""

from typing import TYPE_CHECKING

from shardwright.errors import DamageError, ShardwrightError, StorageError, UsageError
from shardwright.lazy import lazy_exports
from shardwright.version import VERSION

if TYPE_CHECKING:
    from shardwright.readers.numpy_reader import read
    from shardwright.readers.tensorflow_reader import load
    from shardwright.records.example import to_example

__version__ = VERSION
__all__ = ["DamageError", "ShardwrightError", "StorageError", "UsageError", "load", "read", "to_example"]
__getattr__ = lazy_exports(
    __name__,
    load="readers.tensorflow_reader",
    read="readers.numpy_reader",
    to_example="records.example",
)

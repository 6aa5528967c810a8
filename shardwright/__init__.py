"""Shardwright: images and labels in, verified TFRecord shards out.

The names in `__all__` here, in `shardwright.pipeline` and in `shardwright.transforms` are the public API.
"""

from typing import TYPE_CHECKING

from shardwright.lazy import lazy_exports
from shardwright.model.errors import DamageError, ShardwrightError, StorageError, UsageError
from shardwright.version import VERSION

if TYPE_CHECKING:
    from shardwright.dataset.description import info
    from shardwright.dataset.numpy_reader import read
    from shardwright.dataset.tensorflow_reader import load
    from shardwright.pipeline.auditing import audit
    from shardwright.pipeline.existing import extract, reshard
    from shardwright.pipeline.jobs import build, verify, write_examples
    from shardwright.tfrecord.example import to_example

__version__ = VERSION
__all__ = [
    "DamageError",
    "ShardwrightError",
    "StorageError",
    "UsageError",
    "audit",
    "build",
    "extract",
    "info",
    "load",
    "read",
    "reshard",
    "to_example",
    "verify",
    "write_examples",
]
__getattr__ = lazy_exports(
    __name__,
    audit="pipeline.auditing",
    build="pipeline.jobs",
    verify="pipeline.jobs",
    write_examples="pipeline.jobs",
    reshard="pipeline.existing",
    extract="pipeline.existing",
    info="dataset.description",
    load="dataset.tensorflow_reader",
    read="dataset.numpy_reader",
    to_example="tfrecord.example",
)

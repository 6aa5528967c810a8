"""Shardwright: images and labels in, verified TFRecord shards out.

The names in `__all__` here, in `shardwright.pipeline` and in `shardwright.transforms` are the public API.
"""

from typing import TYPE_CHECKING

from shardwright.core.errors import DamageError, ShardwrightError, StorageError, UsageError
from shardwright.lazy import lazy_exports
from shardwright.version import VERSION

if TYPE_CHECKING:
    from shardwright.containers.example import to_example
    from shardwright.dataset.info import info
    from shardwright.dataset.load import load
    from shardwright.dataset.read import read
    from shardwright.pipeline.jobs import audit, build, extract, reshard, verify, write_examples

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
    audit="pipeline.jobs",
    build="pipeline.jobs",
    verify="pipeline.jobs",
    write_examples="pipeline.jobs",
    reshard="pipeline.jobs",
    extract="pipeline.jobs",
    info="dataset.info",
    load="dataset.load",
    read="dataset.read",
    to_example="containers.example",
)

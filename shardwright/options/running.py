"""How a job runs, and how its shards are cut."""

from dataclasses import dataclass

from shardwright.core.errors import UsageError
from shardwright.core.text import flag
from shardwright.options import parsers
from shardwright.options.declare import Options, choice, option, switch


@dataclass(frozen=True, kw_only=True)
class RunOptions(Options):
    workers: int | None = option(
        parsers.whole(1, 1024),
        "N",
        "Worker processes on this machine. Default: the usable cores.",
        scope="run",
    )
    stall_timeout: int = option(
        parsers.whole(1), "SECONDS", "Fail if a local worker is stuck on one file for this long.", 300, "run"
    )


@dataclass(frozen=True, kw_only=True)
class WriteOptions(RunOptions):
    shard_size: int = option(
        parsers.amount,
        "SIZE",
        "The largest size of a shard, before compression. Each split gets the fewest shards that are sure to stay "
        "within it, evenly filled.",
        "200MB",
    )
    num_shards: int | None = option(parsers.whole(1, 99999), "N", "Shards per split, in place of a size.")
    shard_records: int | None = option(
        parsers.whole(1), "N", "Records per shard, in place of a size. The last shard of a split has the rest."
    )
    format: str = option(
        lambda value: parsers.text(value).lower(),
        "tfrecord|arrayrecord|webdataset|parquet",
        "The container of the shards.",
        "tfrecord",
        "record",  # a few kinds of PNG are converted for some
    )
    compression: str = choice(("none", "gzip", "zlib"), "Compress whole TFRecord shards.", "none")
    overwrite: bool = switch("Replace the dataset in OUTPUT, once the new one is verified.", "run")

    def _check(self, given: set[str]) -> None:
        if len(both := [flag(name) for name in ("shard_size", "num_shards", "shard_records") if name in given]) > 1:
            raise UsageError(f"{both[0]} and {both[1]} contradict each other. Give one of them.")

    @property
    def cap(self) -> int | None:
        """None where shards are not cut by size."""
        return None if self.num_shards or self.shard_records else self.shard_size

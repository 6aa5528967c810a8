"""How a job runs, and how its shards are cut."""

from dataclasses import dataclass

from shardwright.core.errors import UsageError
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
        "The cap on a shard, before compression. You get the fewest shards that respect it, evenly filled.",
        "200MB",
    )
    num_shards: int | None = option(parsers.whole(1, 99999), "N", "Shards per split, in place of a size.")
    format: str = option(parsers.text, "NAME", "The container of the shards.", "tfrecord")
    compression: str = choice(("none", "gzip", "zlib"), "Compress whole shards.", "none")
    overwrite: bool = switch("Replace the dataset in OUTPUT, once the new one is verified.", "run")

    def _check(self, given: set[str]) -> None:
        if {"shard_size", "num_shards"} <= given:
            raise UsageError("--shard-size and --num-shards contradict each other. Give one of them.")

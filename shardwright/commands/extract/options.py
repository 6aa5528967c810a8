"""The options of `extract`."""

from dataclasses import dataclass

from shardwright.options import parsers
from shardwright.options.declare import option
from shardwright.options.running import RunOptions


@dataclass(frozen=True, kw_only=True)
class ExtractOptions(RunOptions):
    split: str | None = option(parsers.split_name, "NAME", "Only this split. Default: all.")
    limit: int | None = option(parsers.whole(1), "N", "Only the first N records, with train first.")

"""The options of `verify`."""

from dataclasses import dataclass

from shardwright.options.declare import switch
from shardwright.options.running import RunOptions


@dataclass(frozen=True, kw_only=True)
class VerifyOptions(RunOptions):
    quick: bool = switch("Check everything except that the images decode.", "run")

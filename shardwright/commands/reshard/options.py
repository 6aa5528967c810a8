"""The options of `reshard`."""

from dataclasses import dataclass

from shardwright.core.relatives import NO_GROUPS
from shardwright.options import parsers
from shardwright.options.declare import choice, option, switch
from shardwright.options.running import WriteOptions


@dataclass(frozen=True, kw_only=True)
class ReshardOptions(WriteOptions):
    shuffle: bool = switch("Shuffle each split's records, across all its files. Without it, the order stays.")
    split: tuple[tuple[str, float], ...] | None = option(
        parsers.shares,
        "train=0.8,validation=0.1,test=0.1",
        "Pool all the records, and split them again at random. Default: the splits of the input, by its manifest or "
        "its file names.",
    )
    split_group: str | None = choice(
        (NO_GROUPS,), "Let groups and relatives span splits, such as the slices of a patient and the tiles of an image."
    )
    seed: int = option(parsers.whole(0), "N", "Decides the shuffle and the splits.", 0)
    skip_damaged: bool = switch("Keep every sound record of a damaged file, and list the byte ranges that are lost.")

    @property
    def finds_groups(self) -> bool:
        return self.split_group != NO_GROUPS

"""Which of an image's keys bind it in one round of splitting: those that another image has too.

So an image without relatives is dealt as a single one, and only a key that joins two others is in a side input.
An image that an update must leave where it is gets no bond. Its new relatives are told its split.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from shardwright.core.hashing import hash64
from shardwright.core.outcome import PreviousEntry
from shardwright.core.relatives import IMAGE, PATIENT, group_key, widest_first
from shardwright.core.sample import PlanItem, Sample
from shardwright.core.split_round import SplitRound
from shardwright.core.splits import held_out_order
from shardwright.core.tally import Tally, listed

_Image = tuple[str, tuple[str | int, ...]]  # its name and its place


@dataclass
class KeysSeen(Tally):
    images: int = 0  # that have any
    patients: list[str] = listed()  # two at most

    @classmethod
    def of(cls, planned: Iterable[PlanItem]) -> "KeysSeen":
        related = [each.relatives for each in planned if isinstance(each, Sample) and each.relatives]
        patients = [key for keys in related for key in keys if key.startswith(PATIENT)]
        return cls(len(related), patients).trimmed()

    def trimmed(self) -> Self:
        self.patients = sorted(set(self.patients))[:2]
        return self

    def meaningful(self, keys: Iterable[str]) -> list[str]:
        """An id that every patient has is no group."""
        return [key for key in widest_first(keys) if [key] != self.patients]


class Mention(Struct, frozen=True, gc=False):
    key: str
    image: _Image | None = None  # one that is free to be dealt
    widest: str = ""  # of all its keys
    split: str = ""  # in which the dataset has an image with this key
    is_gone: bool = False  # it only had one


class Bond(Struct, frozen=True, gc=False):
    name: str
    place: tuple[str | int, ...]
    key: str
    beside: str


def mentions(planned: Iterable[PlanItem], deal: SplitRound, seen: KeysSeen) -> Iterator[Mention]:
    for each in planned:
        if isinstance(each, PreviousEntry) and (split := deal.previous_split(each)):
            yield from (Mention(key, split=split, is_gone=True) for key in seen.meaningful(each.relatives))
        elif deal.takes(each) and (keys := seen.meaningful(each.relatives)):
            if split := deal.held_split(each):
                yield from (Mention(key, split=split) for key in keys)
            else:
                widest = group_key(each.group) if each.group else keys[0]
                yield from (Mention(key, (each.name, each.file.place), widest) for key in keys)


def key_bucket(mention: Mention, deal: SplitRound) -> int:
    return hash64(0, "key", mention.key) % deal.buckets


def find_bonds(mentioned: Iterable[Mention], deal: SplitRound) -> Iterator[Bond]:
    by_key = defaultdict[str, list[Mention]](list)
    for mention in mentioned:
        by_key[mention.key].append(mention)
    for key, alike in by_key.items():
        known = [(each.is_gone, held_out_order(each.split), each.split) for each in alike if each.split]
        beside, free = min(known)[2] if known else "", [each for each in alike if each.image]
        if beside or _binds(key, free, deal):
            yield from (Bond(*each.image, key, beside) for each in free if each.image)


def _binds(key: str, free: Sequence[Mention], deal: SplitRound) -> bool:
    widest = {each.widest for each in free}
    if len(widest) > 1:
        return True
    if widest != {key}:
        return False  # a wider key binds them all already
    # A patient's one image has to be where the next will go.
    return len(free) > 1 or (deal.is_stable and not key.startswith(IMAGE))


def with_bonds(values: Iterable[Sample | Bond]) -> Iterator[Sample]:
    samples, bonds = list[Sample](), defaultdict[_Image, list[Bond]](list)
    for each in values:
        if isinstance(each, Sample):
            samples.append(each)
        else:
            bonds[each.name, each.place].append(each)
    for sample in samples:
        own = bonds.get((sample.name, sample.file.place), [])
        beside = min((bond.beside for bond in own if bond.beside), key=held_out_order, default="")
        yield replace(sample, shared=tuple(widest_first(bond.key for bond in own)), beside=beside)

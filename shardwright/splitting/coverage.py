"""Gives each split every class, where an image has several: objects, tags or the classes of a mask.

Dealing goes by an image's rarest class, so another can miss a split. Only then are images exchanged between the
splits, which keep their sizes. One worker searches for the exchanges, among a bounded draw of the images.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from msgspec.structs import replace

from shardwright.core.hashing import hash64
from shardwright.core.sample import PlanItem, Sample
from shardwright.core.split_round import SplitRound
from shardwright.core.tally import Tally, counter
from shardwright.splitting.groups import Links, unit_key

Moves = dict[str, str]  # the new split, by the key of a member
_ANY_CLASS = None
_DRAWN_FOR_A_CLASS, _DRAWN_FOR_A_SPLIT = 16, 2000
_PARTNERS_TRIED = 64
_PATIENCE = 1500  # exchanges that are tried in vain before the search ends
_MOST_TRIES = 200_000  # in all, which takes about a minute
_SETBACKS = 0.05  # the share of the exchanges for the worse that are made, to get out of a dead end
_SIZE_SLACK = 0.1  # of a split's due, where groups of different sizes are exchanged


class Member(NamedTuple):
    """A single image or a unit, or until `whole_members` a part of one."""

    key: str
    split: str
    classes: frozenset[str]
    images: int
    is_free: bool


def _key(sample: Sample, deal: SplitRound, links: Links) -> str:
    return unit_key(sample, deal, links) or f"single/{deal.single_name(sample)}"


def members(planned: Iterable[PlanItem], deal: SplitRound, links: Links) -> Iterator[Member]:
    """Of samples that have been dealt."""
    for each in planned:
        if isinstance(each, Sample) and each.split in deal.shares:
            is_free = not (deal.previous_split(each.previous) or each.beside)
            yield Member(_key(each, deal, links), each.split, frozenset(each.classes()), 1, is_free)


def moved(planned: Iterable[PlanItem], moves: Moves, deal: SplitRound, links: Links) -> Iterator[PlanItem]:
    for each in planned:
        if isinstance(each, Sample) and each.split in deal.shares:
            each = replace(each, split=moves.get(_key(each, deal, links), each.split))
        yield each


def member_bucket(member: Member, deal: SplitRound) -> int:
    return hash64(0, "unit", member.key) % deal.buckets


def whole_members(parts: Iterable[Member]) -> Iterable[Member]:
    whole: dict[tuple[str, str], Member] = {}
    for part in parts:
        if other := whole.get((part.key, part.split)):
            images, is_free = part.images + other.images, part.is_free and other.is_free
            part = Member(part.key, part.split, part.classes | other.classes, images, is_free)
        whole[part.key, part.split] = part
    return whole.values()


@dataclass
class Presence(Tally):
    members: Counter[tuple[str, str]] = counter()  # by class and split
    images: Counter[str] = counter()  # by split

    @classmethod
    def of(cls, found: Iterable[Member]) -> "Presence":
        presence = cls()
        for member in found:
            presence.members.update((name, member.split) for name in member.classes)
            presence.images[member.split] += member.images
        return presence

    def gaps(self, name: str, deal: SplitRound) -> list[str]:
        """The splits that lack this class, and could get it. The largest may even take another's last one."""
        found = {split: self.members[name, split] for split in deal.shares}
        largest = _largest(deal)
        return [split for split in found if not found[split] and (split == largest or max(found.values()) > 1)]


def _largest(deal: SplitRound) -> str:
    return max(deal.shares, key=deal.shares.__getitem__)


def classes_with_gaps(presence: Presence, deal: SplitRound) -> frozenset[str]:
    return frozenset(name for name in {name for name, _ in presence.members} if presence.gaps(name, deal))


@dataclass
class Draw(Tally):
    """Of each split, some free members with each class that has a gap, and some with any."""

    drawn: dict[tuple[str | None, str], list[tuple[int, Member]]] = field(default_factory=dict)

    @classmethod
    def of(cls, found: Iterable[Member], lacking: frozenset[str], deal: SplitRound) -> "Draw":
        draw = cls()
        for member in found:
            if lacking and member.is_free:
                entry = hash64(deal.seed, "cover", member.key), member
                for name in (_ANY_CLASS, *(member.classes & lacking)):
                    draw.drawn.setdefault((name, member.split), []).append(entry)
        return cls().absorb(draw)

    def absorb(self, other: Self) -> Self:
        for (name, split), entries in other.drawn.items():
            most = _DRAWN_FOR_A_SPLIT if name is _ANY_CLASS else _DRAWN_FOR_A_CLASS
            self.drawn[name, split] = sorted([*self.drawn.get((name, split), ()), *entries])[:most]
        return self


def find_moves(draw: Draw, presence: Presence, deal: SplitRound) -> Moves:
    drawn = [member for _, member in sorted({entry for entries in draw.drawn.values() for entry in entries})]
    return _Search(drawn, presence, deal).run()


class _Search:
    """A local search. It ends in the first of the best states that it has met, so it moves nothing to no purpose."""

    def __init__(self, drawn: Sequence[Member], presence: Presence, deal: SplitRound) -> None:
        self._drawn, self._deal, self._random = drawn, deal, random.Random(deal.seed)
        self._presence = Presence(Counter(presence.members), Counter(presence.images))
        self._splits = [member.split for member in drawn]
        self._with_class, self._in_split = defaultdict[str, list[int]](list), defaultdict[str, list[int]](list)
        for at, member in enumerate(drawn):
            self._in_split[member.split].append(at)
            for name in sorted(member.classes):
                self._with_class[name].append(at)
        # A class that training never sees cannot be learnt, so it outweighs all the gaps of the other splits.
        self._worth = dict.fromkeys(deal.shares, 1) | {_largest(deal): len(deal.shares) * len(self._with_class)}
        self._due = {split: share * presence.images.total() for split, share in deal.shares.items()}
        self._slack = {s: max(abs(presence.images[s] - due), _SIZE_SLACK * due) for s, due in self._due.items()}

    def run(self) -> Moves:
        ahead, in_vain, since_best = 0, 0, list[tuple[int, int]]()
        tries_left = _MOST_TRIES
        while in_vain < _PATIENCE and (gaps := self._gaps()[:tries_left]):
            tries_left -= len(gaps)
            for name, split in gaps:
                in_vain += 1
                if not self._presence.members[name, split] and (found := self._exchange_for(name, split)):
                    ahead += self._exchange(*found)
                    since_best.append(found)
                if ahead > 0:
                    ahead, in_vain, since_best = 0, 0, []
        for pair in reversed(since_best):
            self._exchange(*pair)
        return {each.key: split for each, split in zip(self._drawn, self._splits, strict=True) if split != each.split}

    def _gaps(self) -> list[tuple[str, str]]:
        gaps = [(name, split) for name in self._with_class for split in self._presence.gaps(name, self._deal)]
        self._random.shuffle(gaps)
        return gaps

    def _exchange_for(self, name: str, split: str) -> tuple[int, int] | None:
        """A member with the class, and the one of the split that is best given for it."""
        one = self._random.choice(self._with_class[name])
        there, home = self._in_split[split], self._splits[one]
        tried = self._random.sample(there, min(len(there), _PARTNERS_TRIED))
        if not (partners := [other for other in tried if self._keeps_sizes(one, other)]):
            return None
        gain = self._move(one, split)
        other = max(partners, key=lambda each: self._gain(each, home))
        gain += self._gain(other, home)
        self._move(one, home)
        if gain >= 0:
            return one, other
        return (one, self._random.choice(partners)) if self._random.random() < _SETBACKS else None

    def _keeps_sizes(self, one: int, other: int) -> bool:
        more = self._drawn[one].images - self._drawn[other].images
        changes = (self._splits[other], more), (self._splits[one], -more)
        return not more or all(abs(self._presence.images[s] + n - self._due[s]) <= self._slack[s] for s, n in changes)

    def _gain(self, at: int, split: str) -> int:
        """Of moving a member."""
        found, home, classes = self._presence.members, self._splits[at], self._drawn[at].classes
        won, lost = sum(not found[name, split] for name in classes), sum(found[name, home] == 1 for name in classes)
        return won * self._worth[split] - lost * self._worth[home]

    def _move(self, at: int, split: str) -> int:
        gain, home, member = self._gain(at, split), self._splits[at], self._drawn[at]
        for name in member.classes:
            self._presence.members[name, home] -= 1
            self._presence.members[name, split] += 1
        self._presence.images[home] -= member.images
        self._presence.images[split] += member.images
        self._splits[at] = split
        return gain

    def _exchange(self, one: int, other: int) -> int:
        first, second = self._splits[one], self._splits[other]
        for split, leaving, coming in ((first, one, other), (second, other, one)):
            self._in_split[split][self._in_split[split].index(leaving)] = coming
        return self._move(one, second) + self._move(other, first)

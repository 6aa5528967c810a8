"""The one join: it brings each image together with whatever names it, be that a row, a file or a line of a list.

Images and claims are grouped by a key in a few rounds, and each source matches its own claims within a group. The
first key is narrow, so that no worker gathers every `image.jpg` of a million folders. What is left meets by name alone.
Nothing is parsed or merged until the last round is over.
"""

import dataclasses
import functools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from shardwright.core.hashing import hash64
from shardwright.core.listing import File, Ignored, LabelNotes, ListingItem, Row, UsedFile, as_row
from shardwright.core.tally import Tally, counter
from shardwright.core.vocabulary import shared_stem
from shardwright.labels.base import LabelSearch
from shardwright.labels.column_source import (
    BY_NAME,
    BY_PLACE,
    MOST_FACTS,
    Claim,
    Claimed,
    ColumnSource,
    Fact,
    may_have_many_namesakes,
    name_key,
)
from shardwright.labels.search_area import folder_of, signature
from shardwright.sources.base import Branch

JoinItem: TypeAlias = ListingItem | Claim | Claimed | Fact


@dataclass(frozen=True)
class Join:
    """The sources of a build's columns, in the order in which they are read. It is as small for any input."""

    sources: tuple[ColumnSource, ...] = ()

    @functools.cached_property
    def _by_name(self) -> dict[str, ColumnSource]:
        return {source.name: source for source in self.sources}

    def source_of(self, claim: Claim) -> ColumnSource:
        return self._by_name[claim.source]

    @property
    def rounds(self) -> list[str]:
        """None, where nothing has to be joined."""
        wanted = {round for source in self.sources for round in source.rounds}
        return [*sorted(wanted - {BY_PLACE, BY_NAME}), *(round for round in (BY_PLACE, BY_NAME) if round in wanted)]

    def marked(self, item: ListingItem | Branch) -> ListingItem | Branch:
        """Masks and partners make no records of their own."""
        if isinstance(item, File) and any(source.uses(item.name) for source in self.sources):
            return Ignored(item.name)
        return item

    def key(self, item: JoinItem, round: str) -> str:
        """What takes no part in the round goes by its own name, which spreads it evenly."""
        if isinstance(item, Claim):
            source = self.source_of(item)
            if round not in source.rounds:
                return item.name
            if round in (BY_PLACE, BY_NAME):
                return self._shared_key(source.likely_image(item), round)
            return source.key_of_claim(item)
        if not isinstance(item, File | Row | Claimed):
            return item.name if isinstance(item, Ignored) else ""
        if round == BY_PLACE or (round == BY_NAME and self.is_met_by_name(item)):
            return self._shared_key(item.name, round)
        own = (each for each in self.sources if round in each.rounds and item.name.startswith(each.scope))
        keyed = None if round == BY_NAME else next(own, None)
        return keyed.key_of_image(item.image if isinstance(item, Claimed) else item) if keyed else item.name

    def _shared_key(self, image: str, round: str) -> str:
        folder, _, stem = name_key(image).rpartition("/")
        if round == BY_PLACE and self._takes_whole_folders:
            return _place(folder)
        if self._has_other_stems:
            stem = shared_stem(stem)
        return f"{_place(folder)}/{stem}" if round == BY_PLACE else stem

    @functools.cached_property
    def _takes_whole_folders(self) -> bool:
        return any(source.takes_whole_folders for source in self.sources)

    @functools.cached_property
    def _has_other_stems(self) -> bool:
        return any(source.has_other_stems for source in self.sources)

    def is_met_by_name(self, image: File | Row | Claimed) -> bool:
        """One that may have a million namesakes stays away once each source has found it."""
        if not isinstance(image, Claimed) or not may_have_many_namesakes(image.name):
            return True
        found = {claim.source for claim in image.claims}
        return any(
            BY_NAME in each.rounds and image.name.startswith(each.scope) and each.name not in found
            for each in self.sources
        )


@functools.lru_cache(4096)
def _place(folder: str) -> str:
    return "/".join(signature(folder))


def with_buckets(items: Iterable[JoinItem], join: Join, round: str, buckets: int) -> Iterator[tuple[int, JoinItem]]:
    return ((hash64(0, "match", join.key(item, round)) % buckets, item) for item in items)


def match(items: Iterable[JoinItem], join: Join, round: str) -> Iterator[JoinItem]:
    """`items` are any number of whole buckets. A claim that finds its images goes on with them."""
    images: list[Claimed] = []
    claims = defaultdict[str, list[Claim]](list)
    for item in items:
        if isinstance(item, Claim) and round in join.source_of(item).rounds:
            claims[item.source].append(item)
        elif isinstance(item, File | Row | Claimed) and (round != BY_NAME or join.is_met_by_name(item)):
            images.append(item if isinstance(item, Claimed) else Claimed(item))
        elif not isinstance(item, Fact):
            yield item
    matched = defaultdict[str, list[Claim]](list)
    for source in (each for each in join.sources if each.name in claims):
        own = sorted((image for image in images if image.name.startswith(source.scope)), key=lambda each: each.name)
        for claim, names in source.match(claims[source.name], own, round):
            for number, name in enumerate(names):
                matched[name].append(replace(claim, is_repeat=True) if number else claim)
            if not names:
                yield claim
    for image in images:
        if found := matched.get(image.name):
            yield Claimed(image.image, (*image.claims, *found))
        else:
            yield image if image.claims else image.image


@dataclass
class Facts(Tally):
    """What the listing showed that holds for a whole source, such as where its class lists are."""

    found: Counter[Fact] = counter()

    @classmethod
    def of(cls, items: Iterable[JoinItem]) -> "Facts":
        return cls(Counter(item for item in items if isinstance(item, Fact))).trimmed()

    def trimmed(self) -> Self:
        if len(self.found) > 2 * MOST_FACTS:
            self.found = Counter(fact for own in self.by_source().values() for fact in own)
        return self

    def by_source(self) -> dict[str, list[Fact]]:
        own = defaultdict[str, list[Fact]](list)
        for fact in sorted(self.found):
            own[fact.source].append(fact)
        return {source: facts[:MOST_FACTS] for source, facts in own.items()}


def with_facts(facts: Facts, join: Join, search: LabelSearch) -> Join:
    found = facts.by_source()
    texts = {name: [fact.text for fact in own] for name, own in found.items()}
    sources = (each.with_facts(texts[each.name], search) if each.name in texts else each for each in join.sources)
    return dataclasses.replace(join, sources=tuple(sources))


def read_claims(items: Iterable[JoinItem], join: Join, search: LabelSearch) -> Iterator[ListingItem]:
    """After the last round. Each source adds its columns to the rows of its images."""
    rows: list[Row] = []
    claims = defaultdict[tuple[str, str], list[Claim]](list)
    whole_files = {search.source.root.name_of(path) for source in join.sources for path in source.whole_files}
    for item in items:
        if isinstance(item, Claimed):
            rows.append(as_row(item.image))
            for claim in item.claims:
                claims[item.name, claim.source].append(claim)
            yield from _used_files(item, join, search)
        elif isinstance(item, Ignored) and item.name in whole_files:
            yield from (item, UsedFile(item.name))
        elif isinstance(item, File | Row):
            rows.append(as_row(item))
        elif isinstance(item, Claim):
            yield from join.source_of(item).left_over(item)
        elif not isinstance(item, Fact):
            yield item
    for source in join.sources:
        own = [row for row in rows if row.name.startswith(source.scope)]
        rows = [row for row in rows if not row.name.startswith(source.scope)]
        if search.options.wildcards != search.options.input_wildcards:
            own = [source.with_path_columns(row, claims.get((row.name, source.name), ()), search) for row in own]
        for found in source.read(own, lambda row, name: claims.get((row.name, name), ()), search):
            if isinstance(found, Row):
                rows.append(found)
            else:
                yield source.scoped(found) if isinstance(found, LabelNotes) else found
    yield from (row if row.columns or row.fault or row.origin else row.file for row in rows)


def _used_files(image: Claimed, join: Join, search: LabelSearch) -> Iterator[UsedFile]:
    for claim in image.claims:
        if not claim.is_repeat and (name := join.source_of(claim).file_of(claim, search)):
            yield UsedFile(name)


class UsedFolder(Struct, frozen=True, gc=False):
    """Some file there has found its image."""

    source: str
    folder: str


def strays_and_used_folders(items: Iterable[JoinItem], join: Join) -> Iterator[Claim | UsedFolder]:
    """A file without an image is a reject only in a folder where others have one, which takes a round by folder."""
    counting, used = {source.name for source in join.sources if source.has_strays}, set[UsedFolder]()
    for item in items:
        if isinstance(item, Claim) and item.source in counting:
            yield item
        elif isinstance(item, Claimed):
            used.update(
                UsedFolder(each.source, folder_of(each.name)) for each in item.claims if each.source in counting
            )
    yield from used


def folder_bucket(item: Claim | UsedFolder, buckets: int) -> int:
    return hash64(0, "match", item.folder if isinstance(item, UsedFolder) else folder_of(item.name)) % buckets


def read_strays(items: Iterable[Claim | UsedFolder], join: Join, search: LabelSearch) -> Iterator[ListingItem]:
    used, strays = set[UsedFolder](), list[Claim]()
    for item in items:
        if isinstance(item, UsedFolder):
            used.add(item)
        else:
            strays.append(item)
    for claim in strays:
        is_in_used_folder = UsedFolder(claim.source, folder_of(claim.name)) in used
        yield from join.source_of(claim).stray(claim, is_in_used_folder, search)

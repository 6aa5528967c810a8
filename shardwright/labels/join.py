"""The one join: it brings each image together with whatever names it, be that a row, a file or a line of a list.

Images and claims are grouped by a key in a few rounds, and each source matches its own claims within a group. The
first key is narrow, so that no worker gathers every `image.jpg` of a million folders. What is left meets by name alone.
Nothing is parsed or merged until the last round is over. A name with a number in it has few namesakes, so its image
and its claims meet by name at once, and go through both of those rounds in one place.
"""

import dataclasses
import functools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from operator import attrgetter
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
_IMAGES = (File, Row, Claimed)
_HAS_A_NUMBER = re.compile(r"\D*\d\D*\d\D*\d").match  # of three digits, as `may_have_many_namesakes` has it


@dataclass(frozen=True)
class Join:
    """The sources of a build's columns, in the order in which they are read. It is as small for any input."""

    sources: tuple[ColumnSource, ...] = ()

    @functools.cached_property
    def _by_name(self) -> dict[str, ColumnSource]:
        return {source.name: source for source in self.sources}

    @functools.cached_property
    def sources_in(self) -> Mapping[str, set[str]]:
        """The names of those that take part in each round."""
        names = defaultdict[str, set[str]](set)
        for source in self.sources:
            for round in source.rounds:
                names[round].add(source.name)
        return names

    def source_of(self, claim: Claim) -> ColumnSource:
        return self._by_name[claim.source]

    @property
    def rounds(self) -> list[str]:
        """None, where nothing has to be joined."""
        wanted = {round for source in self.sources for round in source.rounds}
        return [*sorted(wanted - {BY_PLACE, BY_NAME}), *(round for round in (BY_PLACE, BY_NAME) if round in wanted)]

    def marked(self, item: ListingItem | Branch) -> ListingItem | Branch:
        """Masks and partners make no records of their own."""
        if isinstance(item, File):
            for source in self.sources:
                if source.uses(item.name):
                    return Ignored(item.name)
        return item

    def key(self, item: JoinItem, round: str) -> str:
        """What takes no part in the round goes by its own name, which spreads it evenly."""
        if round == BY_PLACE and self.has_early_stems and _HAS_A_NUMBER(stem := self.stem_of(item)):
            return stem
        if isinstance(item, Claim):
            if item.source not in self.sources_in[round]:
                return item.name
            if round in (BY_PLACE, BY_NAME):
                return self._shared_key(self.source_of(item).likely_image(item), round)
            return self.source_of(item).key_of_claim(item)
        if not isinstance(item, _IMAGES):
            return item.name if isinstance(item, Ignored) else ""
        if round == BY_PLACE or (round == BY_NAME and self.is_met_by_name(item)):
            return self._shared_key(item.name, round)
        own = (each for each in self.sources if round in each.rounds and item.name.startswith(each.scope))
        keyed = None if round == BY_NAME else next(own, None)
        return keyed.key_of_image(item.image if isinstance(item, Claimed) else item) if keyed else item.name

    def stem_of(self, item: JoinItem) -> str:
        """Empty for what takes part in neither of the shared rounds."""
        if isinstance(item, _IMAGES):
            return self._shared_key(item.name, BY_NAME)
        if isinstance(item, Claim) and (source := self._in_shared_rounds.get(item.source)):
            return self._shared_key(source.likely_image(item), BY_NAME)
        return ""

    @functools.cached_property
    def _in_shared_rounds(self) -> dict[str, ColumnSource]:
        return {source.name: source for source in self.sources if {BY_PLACE, BY_NAME} & set(source.rounds)}

    @functools.cached_property
    def has_early_stems(self) -> bool:
        """Whether the round by place groups the stems with a number as the round by name would."""
        return {BY_PLACE, BY_NAME} <= set(self.rounds) and not self._takes_whole_folders

    @property
    def has_strays(self) -> bool:
        return any(source.has_strays for source in self.sources)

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


def early_and_late(items: Iterable[JoinItem], join: Join) -> tuple[list[JoinItem], list[JoinItem]]:
    """Of buckets of the round by place. The early ones are with all that they could meet by name."""
    early, late = list[JoinItem](), list[JoinItem]()
    for item in items:
        is_early = isinstance(item, Ignored) or _HAS_A_NUMBER(join.stem_of(item))
        (early if is_early else late).append(item)
    return early, late


def match(items: Iterable[JoinItem], join: Join, round: str) -> Iterator[JoinItem]:
    """`items` are any number of whole buckets. A claim that finds its images goes on with them."""
    images: list[Claimed] = []
    claims, taking_part = defaultdict[str, list[Claim]](list), join.sources_in[round]
    for item in items:
        if isinstance(item, Claim) and item.source in taking_part:
            claims[item.source].append(item)
        elif isinstance(item, _IMAGES) and (round != BY_NAME or join.is_met_by_name(item)):
            images.append(item if isinstance(item, Claimed) else Claimed(item))
        elif not isinstance(item, Fact):
            yield item
    images.sort(key=attrgetter("name"))
    matched = defaultdict[str, list[Claim]](list)
    for source in (each for each in join.sources if each.name in claims):
        own = [image for image in images if image.name.startswith(source.scope)] if source.scope else images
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
                claims[item.image.name, claim.source].append(claim)
                if not claim.is_repeat and (name := join.source_of(claim).file_of(claim, search)):
                    yield UsedFile(name)
        elif isinstance(item, Ignored) and item.name in whole_files:
            yield from (item, UsedFile(item.name))
        elif isinstance(item, (File, Row)):
            rows.append(as_row(item))
        elif isinstance(item, Claim):
            yield from join.source_of(item).left_over(item)
        elif not isinstance(item, Fact):
            yield item
    for source in join.sources:
        own, rows = rows, []
        if source.scope:
            rows = [row for row in own if not row.name.startswith(source.scope)]
            own = [row for row in own if row.name.startswith(source.scope)]
        if search.options.wildcards != search.options.input_wildcards:
            own = [source.with_path_columns(row, claims.get((row.name, source.name), ()), search) for row in own]
        for found in source.read(own, lambda row, name: claims.get((row.name, name), ()), search):
            if isinstance(found, Row):
                rows.append(found)
            else:
                yield source.scoped(found) if isinstance(found, LabelNotes) else found
    yield from (row if row.columns or row.fault or row.origin else row.file for row in rows)


class UsedFolder(Struct, frozen=True, gc=False):
    """Some file there has found its image."""

    source: str
    folder: str


Stray: TypeAlias = Claim | UsedFolder


def strays_and_used_folders(items: Iterable[JoinItem], join: Join) -> Iterator[Stray]:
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


def folder_bucket(item: Stray, buckets: int) -> int:
    return hash64(0, "match", item.folder if isinstance(item, UsedFolder) else folder_of(item.name)) % buckets


def read_strays(items: Iterable[Stray], join: Join, search: LabelSearch) -> Iterator[ListingItem]:
    used, strays = set[UsedFolder](), list[Claim]()
    for item in items:
        if isinstance(item, UsedFolder):
            used.add(item)
        else:
            strays.append(item)
    for claim in strays:
        is_in_used_folder = UsedFolder(claim.source, folder_of(claim.name)) in used
        yield from join.source_of(claim).stray(claim, is_in_used_folder, search)

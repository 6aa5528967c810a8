"""The rows of tables and of annotation files, which name their images."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from shardwright.core.filenames import comparable, is_absolute, without_extension
from shardwright.core.listing import Ignored, LabelNotes, LabelRow, ListingItem, Row, RowOrigin, UsedFile
from shardwright.core.rejects import Reason, Rejected
from shardwright.core.values import LABEL
from shardwright.labels.base import LabelReader, LabelSearch
from shardwright.labels.column_source import (
    BY_NAME,
    BY_PLACE,
    Claim,
    Claimed,
    ClaimsOf,
    ColumnSource,
    Matches,
    may_have_many_namesakes,
    name_key,
)
from shardwright.labels.merging import merged, with_each_row
from shardwright.labels.wildcards import with_wildcard_columns
from shardwright.sources.base import Branch

_MOST_NAMESAKES = 50  # with more, a row is ambiguous at once, so that time stays in proportion


@dataclass(frozen=True, kw_only=True)
class NamedRows(ColumnSource):
    """The detail of a claim is its LabelRow, or None for a UsedFile."""

    readers: tuple[LabelReader, ...]
    root: str  # INPUT's path

    @property
    def rounds(self) -> Sequence[str]:
        return (BY_PLACE, BY_NAME) if any(reader.gives_rows for reader in self.readers) else ()

    @property
    def formats(self) -> Sequence[type]:
        return list(map(type, self.readers))

    @property
    def whole_files(self) -> Sequence[str]:
        return [reader.path for reader in self.readers if reader.path]

    def list(
        self, branch: Branch, search: LabelSearch, *, to_the_bottom: bool
    ) -> Iterator[Claim | LabelNotes | Branch]:
        numbers = branch.place or range(len(self.readers))
        if not to_the_bottom:
            yield from (Branch(place=(number,)) for number in numbers)
            return
        for reader in (self.readers[int(number)] for number in numbers):
            own, options = reader.own_search(search), search.options
            texts = {
                name: text for name, text in reader.wildcard_texts(own).items() if name not in options.input_wildcards
            }
            for item in reader.read(own):
                if isinstance(item, LabelNotes):
                    yield item
                elif texts and isinstance(item, LabelRow):
                    yield Claim(self.name, item.name, with_wildcard_columns(item, texts, options))
                else:
                    yield Claim(self.name, item.name, item if isinstance(item, LabelRow) else None)

    def match(self, claims: Sequence[Claim], images: Sequence[Claimed], round: str) -> Matches:
        return self._by_path(claims, images) if round == BY_PLACE else self._by_ending(claims, images)

    def _by_path(self, claims: Sequence[Claim], images: Sequence[Claimed]) -> Matches:
        by_path = defaultdict(list)
        for image in images:
            by_path[name_key(image.name)].append(image.name)
        for claim in claims:
            found = _best_spelled(claim.name, by_path.get(name_key(claim.name), []))
            yield claim, found if len(found) == 1 else ()

    def _by_ending(self, claims: Sequence[Claim], images: Sequence[Claimed]) -> Matches:
        """A row may give the end of a file's path, or its whole path on another machine."""
        bare, splits = [], {}
        for image in images:
            own = image.claims and [claim.detail for claim in image.claims if claim.source == self.name]
            if not own:
                bare.append(image.name)
            elif any(own) and not may_have_many_namesakes(image.name):
                splits[image.name] = next(filter(None, own)).split
        without_row, with_row = _Endings(bare, self.root), _Endings(splits, self.root)
        for claim in claims:
            if not (row := claim.detail):
                continue  # a used file has its exact path
            # It may spell in another way a file that has a row already.
            found = without_row.find(row) or [name for name in with_row.find(row) if splits[name] == row.split]
            if len(found) == 1:
                yield claim, found
                continue
            fault = Rejected(row.name, Reason.NO_IMAGE)
            if found:
                fault = Rejected(row.name, Reason.AMBIGUOUS_ROW, f"it fits {found[0]} and {found[1]}")
            yield replace(claim, detail=replace(row, fault=fault)), ()

    def left_over(self, claim: Claim) -> Iterable[ListingItem]:
        return [claim.detail]

    def read(self, rows: Sequence[Row], claims_of: ClaimsOf, search: LabelSearch) -> Iterator[ListingItem]:
        for row in rows:
            claims = claims_of(row, self.name)
            said = [claim.detail for claim in claims if claim.detail]
            if len(said) > 1 and search.options.each_row:
                yield with_each_row(row, sorted(said, key=_order))
            elif said:
                yield functools.reduce(merged, sorted(said, key=_order) if len(said) > 1 else said, row)
            elif claims:
                yield from (Ignored(row.name), UsedFile(row.name))
            else:
                yield row


def _order(row: LabelRow) -> tuple[bool, RowOrigin]:
    return LABEL not in row.columns, row.origin or RowOrigin("", 0, row.name)


class _Endings:
    """Finds images by the end of their paths."""

    def __init__(self, images: Iterable[str], root: str) -> None:
        self._images, self._root = images, comparable(root).rstrip("/")

    @functools.cached_property
    def _by_ending(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for image in self._images:
            for ending in _endings(name_key(f"{self._root}/{image}")):
                found[ending].append(image)
        return found

    @functools.cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        """The shortest endings, which are all that most tables need."""
        found = defaultdict(list)
        for image in self._images:
            found[name_key(f"{self._root}/{image}").rpartition("/")[2]].append(image)
        return found

    def find(self, row: LabelRow) -> list[str]:
        written = row.origin.written if row.origin else row.name
        key = name_key(written)
        found = (self._by_ending if "/" in key else self._by_stem).get(key, [])
        # An absolute path beside INPUT names some other folder's file.
        if not found and is_absolute(written) and not written.startswith(self._root.rpartition("/")[0] + "/"):
            found = self._from_another_machine(written)
        if len(found) > _MOST_NAMESAKES:
            return found
        found = _best_spelled(written, found)
        if len(found) < 2:
            return found
        return [image for image in found if image.lower().startswith(f"{row.split}/")] or found

    def _from_another_machine(self, path: str) -> list[str]:
        for ending in _endings(name_key(path)):
            some = self._by_ending.get(ending, [])[:_MOST_NAMESAKES]
            if found := [image for image in some if len(name_key(image)) <= len(ending)]:
                return found
        return []


def _endings(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _best_spelled(name: str, images: list[str]) -> list[str]:
    """Letter case matters only where it tells files apart. An extension, if the row has one, must agree."""
    if not images or images == [name]:
        return images
    spell = comparable if name != without_extension(name) else _bare
    exact = [image for image in images if _agree(spell(image), name)]
    return exact or [image for image in images if _agree(spell(image).casefold(), name.casefold())]


def _bare(name: str) -> str:
    return without_extension(comparable(name))


def _agree(one: str, other: str) -> bool:
    return one.endswith(other) or other.endswith(one)

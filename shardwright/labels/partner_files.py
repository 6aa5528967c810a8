"""--pair NAME=PATH: finds each image's partner, by wildcards where both sides are globs, and else by name."""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from shardwright.core.filenames import IMAGE_EXTENSIONS, comparable, extension, without_extension
from shardwright.core.listing import File, Ignored, Labelled, ListingItem, Paired
from shardwright.core.rejects import Reason, Reject
from shardwright.core.text import some_of
from shardwright.features.image import ImageFile
from shardwright.labels.search_area import SearchArea, stem_of
from shardwright.labels.wildcards import captured, pair_by_wildcards
from shardwright.storage.base import Entry
from shardwright.storage.selection import Selection

_EXTENSIONS = IMAGE_EXTENSIONS | {"npy"}


class PartnerFiles:
    """Each worker lists the partners once."""

    def __init__(self, name: str, partners: Selection, input: Selection) -> None:
        self.name, self._partners, self._input = name, partners, input

    def is_partner(self, name: str) -> bool:
        """Whether this file of INPUT belongs to another image, and so makes no record of its own."""
        path, top = self._input.root.path(name), self._partners.root.url.rstrip("/") + "/"
        return path.startswith(top) and self._partners.includes(path.removeprefix(top))

    def partner(self, file: File) -> ImageFile:
        """Raises Reject."""
        names = self._by_wildcards.get(file.name, []) if self._by_wildcards else self._by_name(file.name)
        if len(names) > 1:
            raise Reject(Reason.REPEATED_NAME, f"its {self.name} could be {some_of(names, len(names), 3)}")
        if not names:
            raise Reject(Reason.MISSING_FILE, f"its {self.name} {self._expected(file.name)}")
        entry = self._entries[names[0]]
        return ImageFile(self._partners.root, File(entry.name, entry.size, entry.stamp))

    def _expected(self, image: str) -> str:
        if self._by_wildcards:
            return f"is not among {self._partners.pattern}, for {'/'.join(captured(self._input.pattern, image) or ())}"
        hint = "; where the names differ, give INPUT and --pair as globs, as in '*_a.png' and '*_b.png'"
        return f"{stem_of(image)}.* is not in {self._partners.root.parent()[1]}{hint}"

    @functools.cached_property
    def _entries(self) -> dict[str, Entry]:
        found = SearchArea(self._partners).everything
        return {
            entry.name: entry for entry in found if extension(entry.name) in _EXTENSIONS or not extension(entry.name)
        }

    @functools.cached_property
    def _images(self) -> list[str]:
        names = (entry.name for entry in SearchArea(self._input).everything)
        return [name for name in names if extension(name) in _EXTENSIONS and not self.is_partner(name)]

    @functools.cached_property
    def _by_wildcards(self) -> dict[str, list[str]]:
        if not (self._input.pattern and self._partners.pattern):
            return {}
        return pair_by_wildcards(self._images, self._input.pattern, self._entries, self._partners.pattern)

    @functools.cached_property
    def _by_stem(self) -> dict[str, list[tuple[list[str], str]]]:
        """Each with its folders. Of a glob, only what the wildcards match counts."""
        found = defaultdict(list)
        for name in self._entries:
            matched = captured(self._partners.pattern, name) if self._partners.pattern else None
            *folders, stem = [part for each in matched or [_bare(name)] for part in each.split("/") if part] or [""]
            found[stem].append((folders, name))
        return found

    @functools.cached_property
    def _namesakes(self) -> dict[str, list[list[str]]]:
        """The folders of the images that share their name with another."""
        paths = [_bare(name).split("/") for name in self._images]
        counts, found = Counter(path[-1] for path in paths), defaultdict(list)
        for *folders, stem in (path for path in paths if counts[path[-1]] > 1):
            found[stem].append(folders)
        return found

    def _by_name(self, image: str) -> list[str]:
        """A partner's folders must all be among its image's, so that train/1.png never gets val/1.png."""
        *folders, stem = _bare(image).split("/")
        fitting = [(own, name) for own, name in self._by_stem.get(stem, ()) if _is_among(own, folders)]
        if not fitting:
            return []
        nearest = max((own for own, _ in fitting), key=len)
        names = [name for own, name in fitting if len(own) == len(nearest)]
        if nearest != folders and sum(_is_among(nearest, other) for other in self._namesakes.get(stem, ())) > 1:
            raise Reject(Reason.REPEATED_NAME, f"{names[0]} could be the {self.name} of several images of that name")
        return names


def _bare(name: str) -> str:
    return comparable(name.removesuffix(".npy") if extension(name) == "npy" else without_extension(name))


def _is_among(folders: Sequence[str], others: Sequence[str]) -> bool:
    remaining = iter(others)
    return all(folder in remaining for folder in folders)


def without_partners(found: Iterable[ListingItem], pairings: Sequence[PartnerFiles]) -> Iterator[ListingItem]:
    for item in found:
        is_partner = isinstance(item, File) and any(pairing.is_partner(item.name) for pairing in pairings)
        yield Ignored(item.name) if isinstance(item, File) and is_partner else item


def with_partners(found: Iterable[ListingItem], pairings: Sequence[PartnerFiles]) -> Iterator[ListingItem]:
    for item in found:
        image, values = (item.image, item.values) if isinstance(item, Paired) else (item, ())
        if not isinstance(image, File | Labelled):
            yield item
            continue
        file = image if isinstance(image, File) else image.file
        try:
            yield Paired(image, (*values, *((pairing.name, pairing.partner(file)) for pairing in pairings)))
        except Reject as reject:
            file = replace(file, fault=file.fault or reject.of(file.name))
            yield file if isinstance(image, File) else Labelled(file, image.row)

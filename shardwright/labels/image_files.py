"""A source with a file for each image. Annotations and partners are listed, sampled and matched alike."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, islice
from typing import NamedTuple, TypeAlias

from shardwright.core.filenames import is_video
from shardwright.core.listing import File, LabelNotes, Row
from shardwright.core.patterns import names_in
from shardwright.labels.base import LabelSearch
from shardwright.labels.column_source import BY_NAME, Claim, Claimed, ColumnSource, Fact, Matches
from shardwright.labels.file_matching import ByFolder, ByName, ByWildcards, Naming, Pairs, Way
from shardwright.labels.search_area import SearchArea, folder_of, is_among_annotations, is_image
from shardwright.labels.wildcards import with_columns_of_files
from shardwright.sources.base import Branch
from shardwright.storage import Entry, Folder

FileFilter: TypeAlias = Callable[[str], bool]  # it is pickled
_SAMPLED_IN_A_FOLDER, _AT_ONCE = 200, 5000


@dataclass(frozen=True, kw_only=True)
class ImageFiles(ColumnSource):
    """The detail of a claim is its file's size and stamp."""

    way: Way
    takes: FileFilter  # among the files of the area
    input: Folder

    @property
    def area(self) -> SearchArea:
        return self.way.area

    @property
    def rounds(self) -> Sequence[str]:
        return self.way.rounds

    def has(self, image: str) -> bool:
        """Whether this file of INPUT is one of its own."""
        name = self.area.name_of(self.input, image)
        return name is not None and self.takes(name)

    def list(
        self, branch: Branch, search: LabelSearch, *, to_the_bottom: bool
    ) -> Iterator[Claim | Fact | LabelNotes | Branch]:
        entries = self.area.walk(branch.name) if to_the_bottom else self.area.children(branch.name)
        for some in _chunks(entries):
            yield from (Branch(entry.name) for entry in some if entry.is_folder)
            yield from self.claims_among([entry for entry in some if not entry.is_folder])

    def claims_among(self, files: Sequence[Entry]) -> Iterator[Claim | Fact]:
        return (Claim(self.name, file.name, (file.size, file.stamp)) for file in files if self.takes(file.name))

    def file_of(self, claim: Claim, search: LabelSearch) -> str | None:
        return search.input.name_of(self.area.root, claim.name)

    def likely_image(self, claim: Claim) -> str:
        return self.way.likely_image(claim.name)

    @property
    def has_other_stems(self) -> bool:
        return True

    @property
    def takes_whole_folders(self) -> bool:
        return isinstance(self.way, ByFolder)

    def key_of_claim(self, claim: Claim) -> str:
        assert isinstance(self.way, ByWildcards)
        return self.way.key(self.way.of_file(claim.name))

    def key_of_image(self, image: File | Row) -> str:
        assert isinstance(self.way, ByWildcards)
        return self.way.key(self.way.of_image(image.name)) or image.name

    def with_path_columns(self, row: Row, claims: Sequence[Claim], search: LabelSearch) -> Row:
        if not (claims and names_in(self.area.glob)):
            return row
        files = sorted(self.area.relative(claim.name) for claim in claims)
        return with_columns_of_files(row, self.area.glob, files, search.options)

    def match(self, claims: Sequence[Claim], images: Sequence[Claimed], round: str) -> Matches:
        pairs = self.way.pairs((claim.name for claim in claims), [image.name for image in images], round)
        return ((claim, pairs.get(claim.name, ())) for claim in claims)


def entries_of(claims: Iterable[Claim]) -> list[Entry]:
    """Sorted by name."""
    return sorted(Entry(claim.name, *claim.detail) for claim in claims)


def _chunks(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    entries = iter(entries)
    while some := list(islice(entries, _AT_ONCE)):
        yield some


class Pairing(NamedTuple):
    """What a sample shows."""

    way: Way
    files: dict[str, list[Entry]]  # by image


@dataclass(frozen=True)
class PairSearch:
    """Finds the way in which the files of an area pair with the images. It holds a bounded number of either."""

    search: LabelSearch
    area: SearchArea
    naming: Naming
    chosen: Callable[[Sequence[Entry]], Sequence[Entry]]  # the files that count, among some of the area's
    is_image: Callable[[str], bool]  # and no mask or partner
    round: str = ""  # for wildcards, if the user named the area
    takes_several: bool = False
    skips_annotation_folders: bool = False  # unless wildcards pair the images there

    @property
    def plain_way(self) -> Way:
        """Where there is no sample of the images to try the others on."""
        if (way := self._by_wildcards) and way.shared:
            return replace(way, length=len(way.shared))
        area = replace(self.area)  # without what it has listed
        return ByName(area, self.naming, "wildcard" if area.glob else "name")

    @property
    def _by_wildcards(self) -> ByWildcards | None:
        if self.round and self.area.glob and (globs := self.search.input_globs):
            return ByWildcards(replace(self.area), self.round, globs)
        return None

    def pairing(self) -> Pairing | None:
        """The first entries of two large folders may share no name. Then it reads on, until something pairs."""
        files, images = self.first_files(), self.first_images()
        if found := self._best(files, images):
            return found
        files = files or next(self._further_files(), [])
        for further in map(self._images_among, _chunks(self.search.input.walk()) if files else ()):
            images = images or further
            if found := self._best(files, further):
                return found
        return next(filter(None, (self._best(further, images) for further in self._further_files())), None)

    def first_files(self) -> Sequence[Entry]:
        by_folder = groupby(self.area.first_entries, lambda entry: folder_of(entry.name))
        return [file for _, own in by_folder for file in self.chosen(list(own))[:_SAMPLED_IN_A_FOLDER]]

    def first_images(self) -> list[str]:
        return self._images_among(self.search.input.first_entries)

    def _further_files(self) -> Iterator[Sequence[Entry]]:
        return filter(None, map(self.chosen, _chunks(self.area.walk())))

    def _images_among(self, entries: Iterable[Entry]) -> list[str]:
        takes_videos = self.search.options.pages == "each"
        names = (entry.name for entry in entries if is_image(entry.name) or (takes_videos and is_video(entry.name)))
        files = filter(self.is_image, names)
        return sorted({found[1] if (found := self.search.band_of(file)) else file for file in files})

    def _best(self, files: Sequence[Entry], images: list[str]) -> Pairing | None:
        """The way that pairs the most images, and the first of several that pair as many."""
        entries, best = {file.name: file for file in files}, None
        for way, pairs in self._tried(sorted(entries), images) if files and images else ():
            found = defaultdict[str, list[Entry]](list)
            for file, own in pairs.items():
                for image in own:
                    found[image].append(entries[file])
            if len(found) > (len(best.files) if best else 0):
                best = Pairing(way, dict(found))
            if len(pairs) == len(files):
                break
        return best

    def _tried(self, files: list[str], images: list[str]) -> Iterator[tuple[Way, Pairs]]:
        area = replace(self.area)
        if by_wildcards := self._by_wildcards:
            yield by_wildcards.fitted(files, images)
            if by_wildcards.shared:
                return  # the user has said how they pair
        if self.skips_annotation_folders:
            images = [image for image in images if not is_among_annotations(image)]
        ways = [ByName(area, self.naming)]
        if area.glob:
            ways.append(ByName(area, self.naming, "wildcard"))
        if self.takes_several:
            ways.append(ByName(area, self.naming, "folder"))
        for way in ways:
            pairs = way.pairs(files, images, BY_NAME)
            yield way.fitted(pairs), pairs
        if self.takes_several:
            yield ByFolder(area), ByFolder(area).pairs(files, images, BY_NAME)

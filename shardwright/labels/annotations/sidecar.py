"""What the formats with one file for each image share: pairing those files with the images."""

import functools
import os
import re
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, islice
from typing import ClassVar, Generic, NamedTuple, Self, TypeVar

import msgspec

from shardwright.core.batch import BATCH_SIZE
from shardwright.core.errors import UsageError
from shardwright.core.filenames import comparable, extension, without_extension
from shardwright.core.listing import LabelNotes, LabelRow, ListingItem, RowOrigin
from shardwright.core.rejects import Reject
from shardwright.core.splits import SPLITS, is_split_name, split_in_path, split_kind
from shardwright.core.text import byte_size
from shardwright.core.values import Declarations, Value
from shardwright.features.labels import RawLabel, texts_in
from shardwright.features.objects import Objects
from shardwright.labels.annotations.base import AnnotationReader, SearchNotes, annotation_notes, ignoring, parsing
from shardwright.labels.base import LabelFile, LabelReader, LabelSearch
from shardwright.labels.folders import parts_of
from shardwright.labels.search_area import SearchArea, folder_of, is_among_annotations, is_image, signature, stem_of
from shardwright.labels.wildcards import captured, pair_by_wildcards
from shardwright.options.build import BuildOptions
from shardwright.storage import Entry, Folder
from shardwright.storage.remote import concurrently
from shardwright.storage.selection import Selection
from shardwright.tables.table import decode

_PAIRS_FOR_A_WORKER, _MOST_SNIFFED, _LARGEST_FILE = 500, 12, 200_000_000
_NO_ANNOTATION = re.compile(
    rf"classes|labels|labelmap|notes|readme.*|licen[sc]e.*|requirements|trainval|{'|'.join(SPLITS)}", re.IGNORECASE
)


OUTSIDE_THE_EXPORT = "in a folder that data.yaml does not name"
_Reader = TypeVar("_Reader", bound="FileForEachImage")


class Pair(NamedTuple):
    image: str  # where there is no such image, the name that it would have
    file: Entry
    more: tuple[Entry, ...] = ()  # as where each object has a mask of its own


@dataclass(frozen=True)
class FileForEachImage(AnnotationReader):
    extensions: ClassVar[tuple[str, ...]]
    class_lists: ClassVar[str] = ""  # the pattern of the names of the files that name its classes
    takes_several: ClassVar[bool] = False  # files for one image
    root: Folder
    pairs: tuple[Pair, ...] = ()
    class_names: tuple[tuple[int, str], ...] = ()  # by id, or by a mask's value
    names_file: str = ""

    @classmethod
    @abstractmethod
    def looks_right(cls, head: bytes) -> bool: ...

    @abstractmethod
    def target(self, data: bytes, file: Entry, options: BuildOptions) -> Value:
        """Raises ValueError for a malformed file, and Reject to lose just the image."""

    def target_of(self, pair: Pair, options: BuildOptions) -> Callable[[], Value]:
        """Fetches the files. The result parses them."""
        return functools.partial(self.target, self.fetch(pair.file), pair.file, options)

    def fetch(self, file: Entry) -> bytes:
        if file.size > _LARGEST_FILE:
            raise UsageError(f"{self.root.path(file.name)} is over {byte_size(_LARGEST_FILE)}. Move it away.")
        return self.root.read_unchanged(file.name, file.size, file.stamp)

    def notes(self, targets: list[Value]) -> LabelNotes:
        return annotation_notes(type(self), "", Declarations(unlisted=Objects()))

    def described_by(self, lists: Sequence[LabelFile], search: LabelSearch) -> Self:
        """With the names of the classes. `lists` are the class lists of one folder, or none."""
        return self

    def split_of(self, image: str) -> str | None:
        """Empty to go by its folders, and None for an image that is no part of the export."""
        return ""

    @classmethod
    def files_among(cls, entries: Iterable[Entry], search: LabelSearch) -> list[Entry]:
        return [entry for entry in entries if extension(entry.name) in cls.extensions]

    @classmethod
    def chosen(cls, files: list[Entry], area: SearchArea) -> list[Entry]:
        """Of all the files that `files_among` gives."""
        return files

    @classmethod
    def image_folder(cls, folder: str) -> str:
        """Where the images of the files in this folder are likeliest to be."""
        return folder

    @classmethod
    def image_stems(cls, file: str) -> list[str]:
        return [without_extension(stem_of(file))]

    @classmethod
    def is_seen(cls, search: LabelSearch) -> bool:
        files = [entry for entry in cls.files_among(search.area.first_entries, search) if entry.size]
        stems = search.input.first_stems
        likely = [e for e in files if is_among_annotations(e.name) or stems.intersection(cls.image_stems(e.name))]
        likely = [
            e
            for e in (likely or files if search.annotations else likely)
            if not _NO_ANNOTATION.fullmatch(stem_of(e.name))
        ]
        sniffed = likely[:: max(1, len(likely) // _MOST_SNIFFED)]
        return any(cls.looks_right(search.area.head(entry.name)) for entry in sniffed)

    @classmethod
    def recognise(cls, search: LabelSearch) -> Sequence[LabelReader]:
        area = search.area
        files = cls.chosen(cls.files_among(area.everything, search), area)
        images = [entry.name for entry in search.input.everything if is_image(entry.name)]
        paths = {area.root.path(file.name) for file in files if is_image(file.name)}
        ignored = {name for name in images if search.input.root.path(name) in paths} if paths else set()
        paired = cls._by_wildcards([name for name in images if name not in ignored], files, search)
        ignored.update(name for name in images if name not in paired and is_among_annotations(name))
        images = [name for name in images if name not in ignored]
        paired, left = (paired, _unpaired(files, paired)) if paired else cls._by_name(images, files, area)
        if not paired:
            return cls._refuse(files, images, search)
        left = [file for file in left if not file.size or cls.looks_right(area.head(file.name))]
        reader_of, pairs, outside = (
            _Described(cls(area.root), search),
            defaultdict[FileForEachImage, list[Pair]](list),
            [],
        )
        for image, own in [*((image, paired.get(image)) for image in images), *((f.name, [f]) for f in left)]:
            reader = reader_of(folder_of(own[0].name if own else image))
            if own and (image in paired or reader.split_of(image) is not None):
                pairs[reader].append(Pair(image, own[0], tuple(own[1:])))
            elif not own and (split := reader.split_of(image)) != "":
                left_out = OUTSIDE_THE_EXPORT * (split is None)
                outside.append(LabelRow(image, RawLabel(""), split or "", is_split_only=True, left_out=left_out))
        return [
            *(
                replace(reader, pairs=tuple(own[at : at + _PAIRS_FOR_A_WORKER]))
                for reader, own in pairs.items()
                for at in range(0, len(own), _PAIRS_FOR_A_WORKER)
            ),
            *ignoring(sorted(ignored)),
            *(SearchNotes(rows=tuple(outside[at : at + BATCH_SIZE])) for at in range(0, len(outside), BATCH_SIZE)),
        ]

    @classmethod
    def _refuse(cls, files: list[Entry], images: list[str], search: LabelSearch) -> Sequence[LabelReader]:
        if files and images and (search.annotations or search.options.targets):
            raise UsageError(
                f"No annotation file is named after an image: one is {search.area.root.path(files[0].name)}, and an "
                f"image is {search.input.root.path(images[0])}. Give each its image's name, or give INPUT and "
                "--annotations as globs whose wildcards match the same text, as '*_sat.jpg' and '*_mask.png' do."
            )
        return ()

    @classmethod
    def _by_wildcards(cls, images: list[str], files: list[Entry], search: LabelSearch) -> dict[str, list[Entry]]:
        """Nothing, unless INPUT and --annotations are globs whose wildcards pair most of the images or files."""
        area, glob = search.area, search.input.glob
        if not (glob and area.glob and search.annotations):
            return {}
        entries = {area.relative(file.name): file for file in files}
        found = pair_by_wildcards(images, glob, entries, area.glob)
        if 2 * len(found) < min(len(images), len(files)):
            return {}
        paired = {image: [entries[name] for name in names] for image, names in found.items()}
        if cls.takes_several:
            return paired
        return {image: [functools.reduce(lambda a, b: cls.better(a, b, area), own)] for image, own in paired.items()}

    @classmethod
    def _by_name(
        cls, images: list[str], files: list[Entry], area: SearchArea
    ) -> tuple[dict[str, list[Entry]], list[Entry]]:
        """The files of each image that has any, and the files that should have had an image."""
        by_stem, sign, paired = defaultdict(list), functools.cache(signature), dict[str, list[Entry]]()
        for image in images:
            by_stem[comparable(stem_of(image)).casefold()].append(image)
        left = []
        for file in files:
            folder, stems = cls.image_folder(folder_of(file.name)), cls.image_stems(file.name)
            if area.glob:  # as in labels/*_P.png, where the wildcard is the image's name
                stems += map(stem_of, (captured(area.glob, area.relative(file.name)) or ())[-1:])
            namesakes = next(filter(None, (by_stem.get(comparable(stem).casefold()) for stem in stems)), [])
            signs = sign(folder), sign(area.relative(folder))
            found = (
                [image for image in namesakes if folder_of(image) == folder]
                or [
                    image
                    for image in namesakes
                    if "/" in folder
                    and parts_of(folder_of(image))[1:] == parts_of(folder)[1:]
                    and sign(folder_of(image)) in signs
                ]
                or [image for image in namesakes if sign(folder_of(image)) in signs]
                or _if_one([image for image in namesakes if _may_share_a_split(image, file.name)])
            )
            # Letter case and the extension matter only where they tell images apart.
            found = [
                image for image in found if stem_of(file.name) in (stem_of(image), image.rpartition("/")[2])
            ] or found
            for image in found:
                paired[image] = [cls.better(paired[image][0] if image in paired else None, file, area)]
            if not found and not _NO_ANNOTATION.fullmatch(stem_of(file.name)):
                left.append(file)
        if cls.takes_several:
            paired |= (in_folders := _by_own_folder([image for image in images if image not in paired], images, left))
            left = _unpaired(left, in_folders)
        folders = {folder_of(own[0].name) for own in paired.values()}
        return paired, [file for file in left if folder_of(file.name) in folders]

    @classmethod
    def better(cls, first: Entry | None, second: Entry, area: SearchArea) -> Entry:
        """Of two files for one image."""
        if first and area.root.read(first.name) != area.root.read(second.name):
            raise UsageError(
                f"{area.root.path(first.name)} and {area.root.path(second.name)} annotate the same image. "
                "Choose one folder with --annotations."
            )
        return first or second

    def read(self, search: LabelSearch) -> Iterator[ListingItem]:
        targets, fetch = [], functools.partial(self.target_of, options=search.options)
        fetched = concurrently(fetch, self.pairs) if self.root.is_remote else map(fetch, self.pairs)
        for (image, file, _), parse in zip(self.pairs, fetched, strict=True):
            split = self.split_of(image)
            row = LabelRow(
                image,
                RawLabel(()),
                split or "",
                origin=RowOrigin(file.name, 0, image),
                left_out=OUTSIDE_THE_EXPORT * (split is None),
            )
            try:
                with parsing(self.root, file.name):
                    targets.append(parse())
            except Reject as reject:
                yield msgspec.structs.replace(row, fault=reject.of(image))
            else:
                yield msgspec.structs.replace(row, target=targets[-1])
        yield self.notes(targets)


class TextForEachImage(FileForEachImage):
    @abstractmethod
    def parse(self, text: str, file: Entry) -> Value:
        """Raises ValueError for a malformed file."""

    def target(self, data: bytes, file: Entry, options: BuildOptions) -> Value:
        text, encoding = decode(data, options.label_encoding)
        target = self.parse(text, file)
        if encoding.is_guess:
            encoding.check(texts_in(target))
        return target


def one_class_list(found: Sequence[tuple[LabelFile, _Reader]]) -> _Reader | None:
    """Of the lists in one folder, the first. Raises UsageError if another names the same ids differently."""
    for (file, reader), (other_file, other) in combinations(found, 2):
        names = dict(reader.class_names)
        if any(names.get(id, name) != name for id, name in other.class_names):
            raise UsageError(
                f"{file.path} and {other_file.path} name the classes differently. Move the wrong one away."
            )
    return found[0][1] if found else None


def _unpaired(files: list[Entry], paired: Mapping[str, list[Entry]]) -> list[Entry]:
    taken = {file.name for own in paired.values() for file in own}
    return [file for file in files if file.name not in taken and not _NO_ANNOTATION.fullmatch(stem_of(file.name))]


def _if_one(images: list[str]) -> list[str]:
    return images if len(images) == 1 else []


def _by_own_folder(bare: list[str], images: list[str], files: list[Entry]) -> dict[str, list[Entry]]:
    """For masks/NAME/1.png, and for NAME/masks/1.png beside the only image of NAME. `bare` images have no file yet."""
    by_folder, by_stem, paired = defaultdict(list), defaultdict(list), defaultdict[str, list[Entry]](list)
    sign, wanting = functools.cache(signature), set(bare)
    for image in images if bare and files else ():
        by_folder[sign(folder_of(image))].append(image)
        by_stem[stem_of(image)].append(image)
    for file in files if by_stem else ():
        folder = folder_of(file.name)
        named = [image for image in by_stem[folder.rpartition("/")[2]] if _may_share_a_split(image, file.name)]
        beside = [] if all(map(is_split_name, sign(folder))) else by_folder[sign(folder)]
        for image in wanting.intersection(_if_one(named) or _if_one(beside)):
            paired[image].append(file)
    return paired


def _may_share_a_split(one: str, other: str) -> bool:
    return len({split_kind(split_in_path(folder_of(name))) for name in (one, other)} - {""}) < 2


class _Described(Generic[_Reader]):
    """Gives the reader for the files of a folder. A class list holds for the files below it."""

    def __init__(self, plain: _Reader, search: LabelSearch) -> None:
        area, self._plain, self._search = search.area, plain, search
        self._lists, self._readers = defaultdict[str, list[LabelFile]](list), dict[str, _Reader]()
        above = list(islice(area.root.children(folder_of(area.below)), 2000)) if area.below and not search.below else []
        above += SearchArea(Selection(area.root), area.below).first_entries if area.glob else []
        for root, entries in ((area.root, [*area.everything, *above]), (search.input.root, search.input.first_entries)):
            for name in sorted({entry.name for entry in entries if not entry.is_folder}):
                file = LabelFile(*root.sub(name).parent())
                if plain.class_lists and re.fullmatch(plain.class_lists, file.name, re.IGNORECASE):
                    self._lists[file.folder.url] += [file] * (file not in self._lists[file.folder.url])
        described = {url: plain.described_by(lists, search) for url, lists in self._lists.items()}
        self._described = {url: reader for url, reader in described.items() if reader != plain}

    def __call__(self, folder: str) -> _Reader:
        if folder not in self._readers:
            self._readers[folder] = self._nearest(self._search.area.root.path(folder))
        return self._readers[folder]

    def _nearest(self, url: str) -> _Reader:
        """One above it, or else the one that shares most of its path. An export's own description wins."""
        if not self._described:
            return self._plain.described_by((), self._search)

        def nearness(other: str) -> tuple[bool, bool, int]:
            is_above = f"{url}/".startswith(f"{other}/")
            shared = os.path.commonprefix([url.split("/"), other.split("/")])  # noqa: RUF071  # part by part
            return is_above, is_above and self._described[other].split_lists() is not None, len(shared)

        best = max(map(nearness, self._described))
        first, *others = (each for each in sorted(self._described) if nearness(each) == best)
        if rival := next(
            (each for each in others if self._described[each].class_names != self._described[first].class_names), None
        ):
            raise UsageError(
                f"{self._lists[first][0].path} and {self._lists[rival][0].path} name the classes differently, and "
                f"neither lies above {url}. Copy the right one into that folder."
            )
        return self._described[first]

"""What the formats with one file for each image share: pairing those files with the images."""

import functools
import re
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import ClassVar, NamedTuple, Self

from shardwright.core.errors import UsageError
from shardwright.core.filenames import comparable, extension, without_extension
from shardwright.core.listing import LabelNotes, LabelRow, ListingItem, RowOrigin
from shardwright.core.rejects import Reject
from shardwright.core.splits import SPLITS, split_in_path, split_kind
from shardwright.core.text import byte_size, some_of
from shardwright.core.values import Declarations, Value
from shardwright.features.labels import RawLabel, texts_in
from shardwright.features.objects import Objects
from shardwright.labels.annotations.base import AnnotationReader, SearchNotes, annotation_notes, ignoring, parsing
from shardwright.labels.annotations.split_lists import SplitLists
from shardwright.labels.base import LabelReader, LabelSearch
from shardwright.labels.folders import parts_of
from shardwright.labels.search_area import SearchArea, folder_of, is_among_annotations, is_image, signature, stem_of
from shardwright.options.build import BuildOptions
from shardwright.storage import Entry, Folder
from shardwright.storage.remote import concurrently
from shardwright.tables.table import decode

_PAIRS_FOR_A_WORKER, _MOST_SNIFFED, _LARGEST_FILE = 500, 12, 200_000_000
_NO_ANNOTATION = re.compile(
    rf"classes|labels|labelmap|notes|readme.*|licen[sc]e.*|requirements|trainval|{'|'.join(SPLITS)}", re.IGNORECASE
)


class Pair(NamedTuple):
    image: str  # where there is no such image, the name that it would have
    file: Entry | None
    split: str


@dataclass(frozen=True)
class FileForEachImage(AnnotationReader):
    extensions: ClassVar[tuple[str, ...]]
    task: ClassVar[str] = "main"  # its folder in VOC's ImageSets
    root: Folder
    pairs: tuple[Pair, ...] = ()

    @classmethod
    @abstractmethod
    def looks_right(cls, head: bytes) -> bool: ...

    @abstractmethod
    def target(self, data: bytes, file: Entry, options: BuildOptions) -> Value:
        """Raises ValueError for a malformed file, and Reject to lose just the image."""

    def notes(self, targets: list[Value]) -> LabelNotes:
        return annotation_notes(type(self), "", Declarations(unlisted=Objects()))

    def prepared(self, search: LabelSearch) -> Self:
        """With what it needs of the files around, such as the names of the classes."""
        return self

    def named_splits(self) -> Mapping[str, str]:
        """The splits of folders and lists that are not named after theirs."""
        return {}

    @classmethod
    def files_among(cls, entries: Iterable[Entry], search: LabelSearch) -> list[Entry]:
        return [entry for entry in entries if extension(entry.name) in cls.extensions]

    @classmethod
    def image_stems(cls, file: str) -> list[str]:
        return [without_extension(stem_of(file))]

    @classmethod
    def is_seen(cls, search: LabelSearch) -> bool:
        files = [entry for entry in cls.files_among(search.area.first_entries, search) if entry.size]
        stems = {stem_of(entry.name) for entry in search.input.first_entries if is_image(entry.name)}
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
        reader, files = cls(search.area.root).prepared(search), cls.files_among(search.area.everything, search)
        own = {file.name for file in files} if search.area.root == search.input.root else set()
        images = [entry.name for entry in search.input.everything if is_image(entry.name)]
        ignored = {name for name in images if name in own or is_among_annotations(name)}
        paired, left = cls._pair([name for name in images if name not in ignored], files, search.area)
        if not any(paired.values()):
            return cls._refuse(files, images, search)
        task = "main" if "boxes" in search.options.targets else cls.task
        lists, named, pairs, unlisted = SplitLists(search, task, reader.named_splits()), reader.named_splits(), [], []
        for image, file in paired.items():
            if (split := lists.split_of(image)) is None:
                unlisted.append(image)
            elif file or split or named:
                by_folder = (name for folder, name in named.items() if f"/{folder}/" in f"/{image}")
                pairs.append(Pair(image, file, split or split_in_path(folder_of(image)) or next(by_folder, "")))
        pairs += [Pair(file.name, file, "") for file in left]
        said = f"Ignored, as in no split's list: {some_of(unlisted, len(unlisted), 2)}."
        shares = (tuple(pairs[at : at + _PAIRS_FOR_A_WORKER]) for at in range(0, len(pairs), _PAIRS_FOR_A_WORKER))
        return [
            *(replace(reader, pairs=share) for share in shares),
            *ignoring([*sorted(ignored), *unlisted]),
            SearchNotes(LabelNotes(warnings=(said,) if unlisted else ())),
        ]

    @classmethod
    def _refuse(cls, files: list[Entry], images: list[str], search: LabelSearch) -> Sequence[LabelReader]:
        if files and images and (search.annotations or search.options.targets):
            raise UsageError(
                f"No annotation file is named after an image: one is {search.area.root.path(files[0].name)}, and an "
                f"image is {search.input.root.path(images[0])}. Give each its image's name."
            )
        return ()

    @classmethod
    def _pair(
        cls, images: list[str], files: list[Entry], area: SearchArea
    ) -> tuple[dict[str, Entry | None], list[Entry]]:
        """Each image's file, and the files that should have had an image."""
        by_stem, sign = defaultdict(list), functools.cache(signature)
        for image in images:
            by_stem[comparable(stem_of(image)).casefold()].append(image)
        paired, left = dict[str, Entry | None]((image, None) for image in images), []
        for file in files:
            folder = folder_of(file.name)
            namesakes = next(
                filter(None, (by_stem.get(comparable(stem).casefold()) for stem in cls.image_stems(file.name))), []
            )
            signs = sign(folder), sign(folder[len(area.below) :].strip("/"))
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
                or [image for image in namesakes if len(namesakes) == 1 and _may_share_a_split(image, file.name)]
            )
            # Letter case and the extension matter only where they tell images apart.
            found = [
                image for image in found if stem_of(file.name) in (stem_of(image), image.rpartition("/")[2])
            ] or found
            for image in found:
                paired[image] = cls.better(paired[image], file, area)
            if not found and not _NO_ANNOTATION.fullmatch(stem_of(file.name)):
                left.append(file)
        folders = {folder_of(file.name) for file in paired.values() if file}
        return paired, [
            f for f in left if folder_of(f.name) in folders and (not f.size or cls.looks_right(area.head(f.name)))
        ]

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
        def fetch(pair: Pair) -> bytes:
            if pair.file and pair.file.size > _LARGEST_FILE:
                raise UsageError(f"{self.root.path(pair.file.name)} is over {byte_size(_LARGEST_FILE)}. Move it away.")
            return self.root.read_unchanged(pair.file.name, pair.file.size, pair.file.stamp) if pair.file else b""

        targets = []
        fetched = concurrently(fetch, self.pairs) if self.root.is_remote else map(fetch, self.pairs)
        for (image, file, split), data in zip(self.pairs, fetched, strict=True):
            origin = RowOrigin(file.name if file else "the list of its split", 0, image)
            try:
                with parsing(self.root, origin.file):
                    targets.append(self.target(data, file, search.options) if file else Objects(is_listed=False))
            except Reject as reject:
                yield LabelRow(image, RawLabel(()), split, origin=origin, fault=reject.of(image))
            else:
                yield LabelRow(image, targets[-1], split, origin=origin)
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


def _may_share_a_split(one: str, other: str) -> bool:
    return len({split_kind(split_in_path(folder_of(name))) for name in (one, other)} - {""}) < 2


def files_around(search: LabelSearch, pattern: str) -> list[tuple[Folder, str]]:
    """Files of such names among the annotations, above them, or in INPUT; the nearest to the top first."""
    area = search.area
    above = list(islice(area.root.children(folder_of(area.below)), 2000)) if area.below else []
    places = ((area.root, area.everything), (area.root, above), (search.input.root, search.input.first_entries))
    return [
        (root, entry.name)
        for root, entries in places
        for entry in sorted(entries, key=lambda entry: (entry.name.count("/"), entry.name))
        if not entry.is_folder and re.fullmatch(pattern, entry.name.rpartition("/")[2], re.IGNORECASE)
    ]

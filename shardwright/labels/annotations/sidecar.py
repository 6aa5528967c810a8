"""What the formats with one file for each image share. The join finds each file's image, and then it is parsed."""

import functools
import posixpath
import re
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import ClassVar, NamedTuple, Self

import msgspec

from shardwright.core.errors import Candidate, UsageError
from shardwright.core.filenames import extension
from shardwright.core.listing import SPLIT, Cells, LabelNotes, LabelRow, ListingItem, Row, RowOrigin
from shardwright.core.rejects import Reason, Reject, Rejected
from shardwright.core.splits import SPLITS
from shardwright.core.text import byte_size
from shardwright.core.values import LABEL, Declarations, Value
from shardwright.features.labels import RawLabel, texts_in
from shardwright.features.objects import Objects
from shardwright.labels.annotations.base import AnnotationReader, annotation_notes, parsing
from shardwright.labels.annotations.class_lists import ClassLists
from shardwright.labels.base import Found, LabelFile, LabelSearch
from shardwright.labels.column_source import MOST_FACTS, Claim, ClaimsOf, Fact
from shardwright.labels.file_matching import ByWildcards, Way
from shardwright.labels.folders import parts_of
from shardwright.labels.image_files import FileFilter, ImageFiles, PairSearch, entries_of
from shardwright.labels.merging import merged
from shardwright.labels.search_area import SearchArea, folder_of, is_among_annotations, is_image, named_stem, stem_of
from shardwright.options.build import BuildOptions
from shardwright.storage import Entry, Folder
from shardwright.storage.remote import concurrently
from shardwright.tables.table import decode

OUTSIDE_THE_EXPORT = "in a folder that data.yaml does not name"
ANNOTATIONS_ROUND = "wildcards of the annotations"
_MOST_SNIFFED, _LARGEST_FILE = 12, 200_000_000
_NO_ANNOTATION = re.compile(
    rf"classes|labels|labelmap|notes|readme.*|licen[sc]e.*|requirements|trainval|{'|'.join(SPLITS)}", re.IGNORECASE
)


class Pair(NamedTuple):
    image: str
    file: Entry
    more: tuple[Entry, ...] = ()  # as where each object has a mask of its own
    columns: Cells = MappingProxyType({})  # what earlier sources know of the image


@dataclass(frozen=True)
class WithExtension:
    extensions: tuple[str, ...]

    def __call__(self, name: str) -> bool:
        return extension(name) in self.extensions


@dataclass(frozen=True)
class FileForEachImage(AnnotationReader):
    """A format, with what the class list of some folder says."""

    extensions: ClassVar[tuple[str, ...]]
    class_lists: ClassVar[str] = ""  # the pattern of the names of the files that name its classes
    takes_several: ClassVar[bool] = False  # files for one image
    root: Folder
    class_names: tuple[tuple[int, str], ...] = ()  # by id, or by a mask's value
    names_file: str = ""

    @classmethod
    @abstractmethod
    def looks_right(cls, head: bytes) -> bool: ...

    @abstractmethod
    def target(self, pair: Pair, options: BuildOptions) -> Value:
        """Raises ValueError for a malformed file, and Reject to lose just the image."""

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

    def split_lists(self) -> Mapping[str, str] | None:
        """As `ColumnSource.split_lists`."""
        return None

    @classmethod
    def plain(cls, search: LabelSearch) -> Self:
        """Before any class list is read."""
        return cls(search.area.root)

    @classmethod
    def file_filter(cls, search: LabelSearch) -> FileFilter:
        """Which files of the area may be its own, going by the name of each."""
        return WithExtension(cls.extensions)

    @classmethod
    def first_files(cls, search: LabelSearch) -> list[Entry]:
        takes = cls.file_filter(search)
        return [entry for entry in search.area.first_entries if takes(entry.name)]

    @classmethod
    def are_few(cls, search: LabelSearch) -> bool:
        return 4 * len(cls.first_files(search)) < len(search.first_images)

    @classmethod
    def chosen(cls, files: Sequence[Entry], area: SearchArea) -> Sequence[Entry]:
        """Of some files that pass its filter."""
        return files

    @classmethod
    def image_folder(cls, folder: str) -> str:
        """Where the images of the files in this folder are likeliest to be."""
        return folder

    @classmethod
    def image_stems(cls, file: str) -> Sequence[str]:
        return [named_stem(file)]

    @classmethod
    def better(cls, first: Entry, second: Entry, area: SearchArea) -> Entry:
        """Of two files for one image."""
        if area.root.read(first.name) != area.root.read(second.name):
            raise UsageError(
                f"{area.root.path(first.name)} and {area.root.path(second.name)} annotate the same image.",
                *(Candidate(annotations=area.root.real_path(top)) for top in _parting(first.name, second.name)),
            )
        return first

    @classmethod
    def is_seen(cls, search: LabelSearch) -> bool:
        files, stems = [entry for entry in cls.first_files(search) if entry.size], search.input.first_stems
        likely = [e for e in files if is_among_annotations(e.name) or stems.intersection(cls.image_stems(e.name))]
        if search.annotations and not likely:
            likely = files
        likely = [entry for entry in likely if not _NO_ANNOTATION.fullmatch(stem_of(entry.name))]
        sniffed = likely[:: max(1, len(likely) // _MOST_SNIFFED)]
        return any(cls.looks_right(search.area.head(entry.name)) for entry in sniffed)

    @classmethod
    def recognise(cls, search: LabelSearch) -> Sequence[Found]:
        source, _ = cls.sampled(search, AnnotationFiles)
        return [source] if source else []

    @classmethod
    def sampled(cls, search: LabelSearch, kind: "type[AnnotationFiles]") -> "tuple[AnnotationFiles | None, list[Pair]]":
        """Their source with some of its pairs, if any file has an image. Raises UsageError if they were asked for."""
        area, input, takes = search.area, search.input.root, cls.file_filter(search)

        def chosen(entries: Sequence[Entry]) -> Sequence[Entry]:
            return cls.chosen([entry for entry in entries if takes(entry.name)], area)

        def is_picture(image: str) -> bool:
            name = area.name_of(input, image)
            return not (search.is_partner(input, image) or (name is not None and takes(name)))

        round = ANNOTATIONS_ROUND if search.annotations else ""
        pairs = PairSearch(search, area, cls, chosen, is_picture, round, cls.takes_several, True)
        if not (found := pairs.pairing()):
            _refuse(pairs, search)
            return None, []
        lists = ClassLists.around(cls.plain(search), search)
        stated = [lists.reader_for(folder_of(files[0].name)).split_lists() for files in found.files.values()]
        named = {pair for each in stated for pair in (each or {}).items()}
        source = kind(
            name=f"{search.scope}{cls.annotation_format}",
            scope=search.scope,
            way=found.way,
            takes=takes,
            input=input,
            lists=lists,
            given=search.annotations,
            skips_annotation_folders=not any(map(is_among_annotations, found.files)),
            lists_of_splits=None if all(each is None for each in stated) else tuple(sorted(named)),
        )
        return source, [cls.pair_of(image, files, found.way) for image, files in found.files.items()]

    @classmethod
    def pair_of(cls, image: str, files: Sequence[Entry], way: Way) -> Pair:
        if cls.takes_several and way.gives_several:
            return Pair(image, files[0], tuple(files[1:]))
        return Pair(image, functools.reduce(lambda first, second: cls.better(first, second, way.area), files))


def _parting(one: str, other: str) -> list[str]:
    """The topmost folders that hold one of the files, and not the other."""
    folders = parts_of(folder_of(one)), parts_of(folder_of(other))
    shared = len(parts_of(posixpath.commonpath([folder_of(one), folder_of(other)])))
    return ["/".join(parts[: shared + 1]) for parts in folders if len(parts) > shared]


def _refuse(pairs: PairSearch, search: LabelSearch) -> None:
    files, images = pairs.first_files(), [name for name in pairs.first_images() if not is_among_annotations(name)]
    if files and images and (search.annotations or search.options.targets):
        raise UsageError(
            f"No annotation file is named after an image: one is {search.area.root.path(files[0].name)}, and an "
            f"image is {search.input.root.path(images[0])}. Give each its image's name, or give INPUT and "
            "--annotations as globs whose wildcards match the same text, as '*_sat.jpg' and '*_mask.png' do."
        )


class TextForEachImage(FileForEachImage):
    @abstractmethod
    def parse(self, text: str, file: Entry) -> Value:
        """Raises ValueError for a malformed file."""

    def target(self, pair: Pair, options: BuildOptions) -> Value:
        text, encoding = decode(self.fetch(pair.file), options.label_encoding)
        target = self.parse(text, pair.file)
        if encoding.is_guess:
            encoding.check(texts_in(target))
        return target


@dataclass(frozen=True, kw_only=True)
class AnnotationFiles(ImageFiles):
    """Its facts are the names of the class lists in its area."""

    lists: ClassLists[FileForEachImage]
    given: Folder | None  # by --annotations
    skips_annotation_folders: bool  # pictures there are masks or previews, whatever format is read
    lists_of_splits: tuple[tuple[str, str], ...] | None

    @property
    def format(self) -> type[FileForEachImage]:
        return type(self.lists.plain)

    @property
    def formats(self) -> Sequence[type]:
        return [self.format]

    def split_lists(self) -> Mapping[str, str] | None:
        return None if self.lists_of_splits is None else dict(self.lists_of_splits)

    @property
    def whole_files(self) -> Sequence[str]:
        return [file.path for folder in self.lists.readers for file in self.lists.files[folder]]

    def uses(self, image: str) -> bool:
        if self.skips_annotation_folders and image.startswith(self.scope) and is_among_annotations(image):
            return True
        return self.format.is_of_masks and self.has(image)

    def claims_among(self, files: Sequence[Entry]) -> Iterator[Claim | Fact]:
        for file in self.format.chosen([file for file in files if self.takes(file.name)], self.area):
            yield Claim(self.name, file.name, (file.size, file.stamp))
        yield from (Fact(self.name, file.name) for file in files if self.lists.is_list(file.name))

    @property
    def has_facts(self) -> bool:
        return bool(self.format.class_lists)

    def with_facts(self, facts: Sequence[str], search: LabelSearch) -> Self:
        if len(facts) == MOST_FACTS:
            raise UsageError(
                f"{MOST_FACTS:,} files or more are named as class lists, such as {self.area.root.path(facts[0])}. "
                "Pick the annotations with a glob in --annotations."
            )
        own = replace(search.within(self.scope.removesuffix("/")), annotations=self.given)
        return replace(self, lists=self.lists.with_files(self.area.root, facts, own.for_annotations))

    def read(self, rows: Sequence[Row], claims_of: ClaimsOf, search: LabelSearch) -> Iterator[ListingItem]:
        targets = defaultdict[int, list[Value]](list)
        readers: dict[int, FileForEachImage] = {}

        def with_file(row: Row) -> tuple[Row, FileForEachImage | None, LabelRow | None]:
            if not (files := entries_of(claims_of(row, self.name))):
                return self._without_file(row), None, None
            pair = self.format.pair_of(row.name, files, self.way)._replace(columns=row.columns)
            reader = self.lists.reader_for(folder_of(pair.file.name))
            return row, reader, _label_row(reader, pair, search.options)

        for row, reader, said in concurrently(with_file, rows) if self.area.root.is_remote else map(with_file, rows):
            if reader and said:
                readers[id(reader)] = reader
                targets[id(reader)] += [] if said.target == _UNREAD else [said.target]
            yield merged(row, said) if said else row
        yield from (reader.notes(targets[key]) for key, reader in readers.items())

    def _without_file(self, row: Row) -> Row:
        split = self.lists.reader_for(folder_of(row.name)).split_of(row.name)
        if split is None:
            return row.with_fault(Rejected(row.name, Reason.LEFT_OUT, OUTSIDE_THE_EXPORT))
        return row.with_columns({SPLIT: split}) if split and not row.split else row

    @property
    def has_strays(self) -> bool:
        return True

    def stray(self, claim: Claim, is_in_used_folder: bool, search: LabelSearch) -> Iterable[ListingItem]:
        (file,), reader = entries_of([claim]), self.lists.reader_for(folder_of(claim.name))
        if not (is_in_used_folder or isinstance(self.way, ByWildcards)) or _NO_ANNOTATION.fullmatch(stem_of(file.name)):
            return ()
        if is_image(file.name) and search.input.name_of(self.area.root, file.name) is not None:
            return ()  # it is counted among the ignored files of INPUT
        if reader.split_of(file.name) is None or (file.size and not self.format.looks_right(self.area.head(file.name))):
            return ()
        row = _label_row(reader, Pair(file.name, file), search.options)
        return [msgspec.structs.replace(row, fault=Rejected(file.name, Reason.NO_IMAGE))]


_UNREAD = RawLabel(())  # in place of what a damaged file would say. Unlike a blank, it counts as a mention.


def _label_row(reader: FileForEachImage, pair: Pair, options: BuildOptions) -> LabelRow:
    fault = None
    try:
        with parsing(reader.root, pair.file.name):
            target = reader.target(pair, options)
    except Reject as reject:
        target, fault = _UNREAD, reject.of(pair.image)
    split = reader.split_of(pair.image)
    if split is None:
        fault = Rejected(pair.image, Reason.LEFT_OUT, OUTSIDE_THE_EXPORT)
    columns = {LABEL: target, SPLIT: split} if split else {LABEL: target}
    return LabelRow(pair.image, columns=columns, origin=RowOrigin(pair.file.name, 0, pair.image), fault=fault)

"""What the formats with one file for many images share: choosing the files, and finding the images that they name."""

import os
import posixpath
import re
from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import ClassVar

from msgspec.structs import replace

from shardwright.core.filenames import comparable, extension
from shardwright.core.listing import SPLIT, LabelNotes, LabelRow, ListingItem, Row, RowOrigin, UsedFile, field_columns
from shardwright.core.patterns import SPLIT_WILDCARD, named_texts, names_in
from shardwright.core.splits import split_in, split_in_path, split_kind
from shardwright.core.text import some_of
from shardwright.core.values import LABEL, Value
from shardwright.features.objects import Objects
from shardwright.features.outlines import PanopticFile
from shardwright.labels.annotations.base import AnnotationReader, SearchNotes
from shardwright.labels.base import Found, LabelReader, LabelSearch
from shardwright.labels.column_source import ClaimsOf, ColumnSource
from shardwright.labels.folders import Parts, parts_of
from shardwright.labels.search_area import SearchArea, folder_of, is_among_annotations, is_image, stem_of
from shardwright.labels.wildcards import split_name_of, texts_of_image
from shardwright.options.build import BuildOptions
from shardwright.storage import Entry, Folder

_MOST_SNIFFED, _MOST_PROBES, _MOST_SEARCHED = 40, 5, 5000


@dataclass(frozen=True)
class FileForManyImages(AnnotationReader):
    extensions: ClassVar[tuple[str, ...]]
    may_be_named_as_image: ClassVar[bool] = False
    root: Folder
    name: str
    split: str = ""
    image_folders: tuple[str, ...] = ()  # of INPUT; the likeliest first

    @classmethod
    @abstractmethod
    def looks_right(cls, area: SearchArea, name: str, options: BuildOptions) -> bool: ...

    @classmethod
    def chosen(cls, names: list[str], options: BuildOptions) -> list[str]:
        return names

    @property
    def path(self) -> str:
        return self.root.real_path(self.name)

    @property
    def title(self) -> str:
        return (
            self.name.rpartition("/")[2]
            if self.split in stem_of(self.name).lower()
            else "/".join(parts_of(self.name)[-2:])
        )

    @classmethod
    def _candidates(cls, search: LabelSearch, entries: Iterable[Entry]) -> Iterator[str]:
        area, stems = search.area, search.input.first_stems
        names = [e.name for e in entries if extension(e.name) in cls.extensions or e.name == area.below]
        named_as_images = (name for name in names if stem_of(name) in stems)
        first = next(named_as_images, "") if cls.may_be_named_as_image else ""
        if not (first and cls.looks_right(area, first, search.options)):
            names = [name for name in names if stem_of(name) not in stems or name == area.below]
        misses = 0
        # A folder can hold a file of some other format for each image.
        for name in sorted(names, key=lambda name: (not re.search("(?i)annot|coco|instances|label|box", name), name)):
            if cls.looks_right(area, name, search.options):
                yield name
            elif (misses := misses + 1) == _MOST_SNIFFED:
                return

    @classmethod
    def is_seen(cls, search: LabelSearch) -> bool:
        entries = search.area.first_entries
        if search.annotations:
            entries = sorted({*entries, *islice(search.area.walk(), _MOST_SEARCHED)}, key=lambda entry: entry.name)
        return any(cls._candidates(search, entries))

    @classmethod
    def _files(cls, search: LabelSearch) -> list[str]:
        """Once the format has been seen."""
        names = list(cls._candidates(search, search.area.first_entries))
        is_for_each_image = any(stem_of(name) in search.input.first_stems for name in names)
        if search.annotations or is_for_each_image:
            names = list(cls._candidates(search, search.area.walk()))
        return cls.chosen(sorted(names), search.options)

    @classmethod
    def recognise(cls, search: LabelSearch) -> Sequence[Found]:
        images = search.first_images
        folders = sorted({folder_of(name) for name in images if not is_among_annotations(name)})
        if search.options.split_folders:
            readers: Iterable[LabelReader] = cls._for_given_splits(folders, search)
        elif names_in(search.area.glob):
            readers = cls._for_wildcards(folders, search)
        else:
            readers = cls._of_use(folders, search)
        if any(map(is_among_annotations, images)):
            return [*readers, _AnnotationFolders(name=f"{search.scope}folders of annotations", scope=search.scope)]
        return list(readers)

    @classmethod
    def _splits(cls, search: LabelSearch) -> dict[str, str]:
        """Of each file. One that is named after an image says nothing by its name."""
        names = cls._files(search)
        telling = {stem_of(name) for name in names if split_in(stem_of(name))}
        if cls.may_be_named_as_image and telling:
            telling.difference_update(stem_of(entry.name) for entry in search.input.walk() if is_image(entry.name))
        return {
            name: split_in(stem_of(name)) if stem_of(name) in telling else split_in_path(folder_of(name))
            for name in names
        }

    @classmethod
    def _of_use(cls, folders: list[str], search: LabelSearch) -> Iterable[LabelReader]:
        splits = cls._splits(search)
        present = {split_kind(split_in_path(folder)) for folder in folders}

        def is_of_use(split: str) -> bool:
            """Not a file of all splits beside those of each, nor that of a split that was never downloaded."""
            return split_kind(split) in present or "" in present if split else not any(splits.values())

        used = [name for name in splits if is_of_use(splits[name])] or list(splits)
        readers: list[LabelReader] = [
            cls(search.area.root, name, splits[name], _likeliest(folders, name, splits[name], search)) for name in used
        ]
        if unused := [name for name in splits if name not in used]:
            said = f"{some_of(unused, len(unused))}, as no split with images here is theirs"
            readers.append(SearchNotes(LabelNotes((("Not read", said),))))
        return readers

    def wildcard_texts(self, search: LabelSearch) -> Mapping[str, str]:
        return named_texts(search.area.glob, search.area.relative(self.name)) or {}

    @classmethod
    def _for_wildcards(cls, folders: list[str], search: LabelSearch) -> Iterator[LabelReader]:
        """A file names the images that have its texts in the wildcards which INPUT has too."""
        shared = [name for name in names_in(search.area.glob) if name in search.options.input_wildcards]
        by_texts = defaultdict[tuple[str, ...], set[str]](set)
        for entry in search.input.walk() if shared else ():
            texts = texts_of_image(search.file_globs, entry.name)
            by_texts[tuple(texts.get(name, "") for name in shared)].add(folder_of(entry.name))
        for name, split in cls._splits(search).items():
            own = cls(search.area.root, name).wildcard_texts(search)
            inside = sorted(by_texts[tuple(own[each] for each in shared)])
            if shared and not inside:
                yield SearchNotes(LabelNotes((("Not read", f"{name}, as no image has the texts of its wildcards"),)))
                continue
            if SPLIT_WILDCARD in search.options.wildcards:
                split = split_name_of(own.get(SPLIT_WILDCARD, ""))
            above = _likeliest(inside or folders, name, split, search)
            yield cls(search.area.root, name, split, tuple(dict.fromkeys((*inside, *above))))

    @classmethod
    def _for_given_splits(cls, folders: list[str], search: LabelSearch) -> Iterator[LabelReader]:
        """A file that is named after a split's folder, or lies in it, names the images there."""
        given = sorted((folder for folder, _ in search.options.split_folders or ()), key=len, reverse=True)
        for name in cls._files(search):
            path = f"/{name.rpartition('.')[0]}/"
            own = next((each for each in given if re.search(rf"[/ ._-]{re.escape(each)}/", path)), "")
            inside = [folder for folder in folders if own in parts_of(folder)]
            if own and not inside:  # the first entries are those of only some folders
                everywhere = {folder_of(entry.name) for entry in search.input.walk() if search.is_image(entry.name)}
                inside = sorted(f for f in everywhere if own in parts_of(f) and not is_among_annotations(f"{f}/"))
            yield cls(search.area.root, name, "", tuple(inside) or _likeliest(folders, name, "", search))


def split_named(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", text.lower()).strip("_")


@dataclass(frozen=True, kw_only=True)
class _AnnotationFolders(ColumnSource):
    """Pictures there are masks or previews."""

    def uses(self, image: str) -> bool:
        return image.startswith(self.scope) and is_among_annotations(image)

    def read(self, rows: Sequence[Row], claims_of: ClaimsOf, search: LabelSearch) -> Iterator[ListingItem]:
        """The panoptic masks among them have been read."""
        for row in rows:
            yield row
            masks = row.target.outlines if isinstance(row.target, Objects) else None
            if isinstance(masks, PanopticFile) and search.input.name_of(masks.folder, masks.file.name):
                yield UsedFile(masks.file.name)


def _likeliest(folders: list[str], name: str, split: str, search: LabelSearch) -> tuple[str, ...]:
    """The folders of images and those above them, but none of another split."""
    beside = folder_of(name) if search.area.root == search.input.root else None
    around = {"/".join(parts_of(folder)[:depth]) for folder in folders for depth in range(folder.count("/") + 2)}

    def rank(folder: str) -> tuple[bool, bool, int, str]:
        is_named = bool(folder) and folder.rpartition("/")[2] in stem_of(name)
        shared = len(os.path.commonprefix([parts_of(folder), parts_of(beside or "")]))  # noqa: RUF071  # part by part
        return folder != beside or folder not in folders, not is_named, -shared, folder

    def is_of_split(folder: str) -> bool:
        return split_kind(split_in_path(folder)) == split_kind(split)

    own = [folder for folder in around if is_of_split(folder) or not split_in_path(folder)]
    likely = own if split and any(map(is_of_split, folders)) else around
    return tuple(sorted(likely, key=lambda folder: (bool(split) and not is_of_split(folder), rank(folder))))


class ImageFinder:
    """Tries a few images of each folder that a file names, and takes the others to lie beside them."""

    def __init__(self, search: LabelSearch, folders: Sequence[str]) -> None:
        self._root, self._folders = search.source.root, folders
        self._found: dict[tuple[str, str], str] = {}
        self._misses = Counter[tuple[str, str]]()

    def row(
        self,
        written: str,
        target: Value,
        split: str,
        origin: RowOrigin,
        subset: str = "",
        fields: Mapping[str, str] = {},
    ) -> LabelRow:
        """`subset` is the name of the folder that the image is in, if there is such a folder.

        `fields` are those of `LabelSearch.fields`, by name.
        """
        written = posixpath.normpath(comparable(written))
        columns = {LABEL: target, **field_columns(fields)}
        if split:
            columns[SPLIT] = split
        return LabelRow(self._path(written, split, subset), columns=columns, origin=replace(origin, written=written))

    def _path(self, written: str, split: str, subset: str) -> str:
        if subset and (home := next((each for each in self._folders if each.rpartition("/")[2] == subset), None)):
            return f"{home}/{written}"
        folder, _, name = written.rpartition("/")
        key = folder, split
        if key not in self._found and self._misses[key] < _MOST_PROBES:
            if (found := self._probe(parts_of(folder), name, split)) is None:
                self._misses[key] += 1
            else:
                self._found[key] = found
        # A name that is not settled here is matched by its end, as a label file's is.
        return posixpath.join(self._found[key], name) if key in self._found else written

    def has(self, written: str, split: str) -> bool:
        folder, _, name = posixpath.normpath(comparable(written)).rpartition("/")
        return self._probe(parts_of(folder), name, split) is not None

    def _probe(self, parts: Parts, name: str, split: str) -> str | None:
        folders = sorted(self._folders, key=lambda folder: split_kind(split_in_path(folder)) != split_kind(split))
        # The start of a path may be another machine's.
        ways = [(folder, cut) for cut in range(len(parts) + 1) for folder in folders]
        for folder, cut in ways:
            path = "/".join(filter(None, (folder, *parts[cut:])))
            if (
                ".." not in parts[cut:]
                and "\0" not in path + name
                and len(name) < 250
                and self._root.stat(posixpath.join(path, name))
            ):
                return path
        return None

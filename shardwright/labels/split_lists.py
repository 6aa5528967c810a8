"""Lists of each split's images, such as VOC's ImageSets, Darknet's train.txt and Food-101's meta/test.txt."""

import dataclasses
import functools
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from shardwright.core.errors import UsageError
from shardwright.core.filenames import IMAGE_EXTENSIONS, comparable, extension, without_extension
from shardwright.core.listing import File, Labelled, LabelRow, ListingItem
from shardwright.core.splits import held_out_order, split_in, split_in_path, split_kind
from shardwright.features.labels import RawLabel
from shardwright.labels.annotations.base import AnnotationReader, parsing
from shardwright.labels.base import LabelFile, LabelReader, LabelSearch
from shardwright.labels.exports import InExport
from shardwright.labels.folders import Parts, parts_of
from shardwright.labels.search_area import SearchArea, folder_of, stem_of
from shardwright.options.build import BuildOptions
from shardwright.sources.combined import CombinedSource
from shardwright.storage.base import Folder
from shardwright.storage.selection import Selection, select_files
from shardwright.tables.table import decode

_BOTH = "trainval"
_MOST_LISTS = 60  # in one folder; more are a file for each image
_LABEL = re.compile(r"([^\s,;]+(\s+-?[0-9]+){0,2})?\s*")
_UNLISTED = "in no list of a split"
_NAME = re.compile(
    rf"""\s*["']?(.*?\.(?:{"|".join(IMAGE_EXTENSIONS)})|[^\s,;"']+)["']?(?:[\s,;]+(.*))?""", re.IGNORECASE
)


class SplitList(NamedTuple):
    file: LabelFile
    stamp: int
    split: str
    scope: str  # the folder of INPUT that it speaks of, with a closing slash
    is_of_a_class: bool = False  # as VOC's cat_train.txt, whose lines end in 1 or -1


class _Listed(NamedTuple):
    path: Parts
    list: SplitList


def find_split_lists(
    search: LabelSearch, readers: Sequence[LabelReader], given: Folder | None
) -> tuple[SplitList, ...]:
    """`given` is --splits-from."""
    options, root = search.options, search.input.root
    if given:
        return _given_lists(given)
    if options.splits_from == "none" or options.split_folders:
        return ()
    described = [(getattr(each, "folder", ""), lists) for each in readers if (lists := each.split_lists()) is not None]
    found = {_list_at(root, path, split, scope) for scope, lists in described for path, split in lists.items()}
    scopes = {each.folder for each in readers if isinstance(each, InExport)}
    if isinstance(search.source, CombinedSource) and not readers:
        scopes = set(search.source.names)
    for scope in (scopes or {""}) - {scope for scope, _ in described}:
        own = (getattr(each, "reader", each) for each in readers if getattr(each, "folder", "") == scope)
        are_masks = {each.is_of_masks for each in own if isinstance(each, AnnotationReader)} == {True}
        found.update(_found_lists(dataclasses.replace(search, below=scope), "segmentation" if are_masks else "main"))
    return tuple(sorted(found, key=lambda each: each.file.path))


def _list_at(root: Folder, name: str, split: str, scope: str, is_of_a_class: bool = False) -> SplitList:
    entry = root.stat(name)
    return SplitList(
        LabelFile(*root.sub(name).parent()), entry.stamp if entry else 0, split, scope and f"{scope}/", is_of_a_class
    )


def _split_of(name: str) -> str:
    return _BOTH if _BOTH in stem_of(name).lower().replace("_", "") else split_in(stem_of(name))


def _given_lists(given: Folder) -> tuple[SplitList, ...]:
    root, name = given.parent()
    names = [name]
    if not root.stat(name):
        selection = select_files(given, None, "Check --splits-from.")
        root, names = selection.root, [entry.name for entry in SearchArea(selection).everything]
    if odd := [name for name in names if not _split_of(name)] or [""] * (not names):
        raise UsageError(
            "--splits-from takes files with a word such as train, val or test in their names, unlike "
            f"{root.path(odd[0])}."
        )
    held_out = [name for name in names if split_kind(_split_of(name)) not in ("train", _BOTH)]
    if held_out and not any(root.read(name).strip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n") for name in held_out):
        raise UsageError(
            f"{root.path(held_out[0])} is empty, so all images would be written as train. Restore that list, or leave "
            "it out of --splits-from."
        )
    return tuple(_list_at(root, name, _split_of(name), "") for name in names)


def _found_lists(search: LabelSearch, task: str) -> Iterator[SplitList]:
    """`task` is the folder in VOC's ImageSets."""
    images = search.input.first_stems
    for area in dict.fromkeys((search.input, search.area)):
        by_folder = defaultdict[str, list[str]](list)
        for entry in area.first_entries:
            if extension(entry.name) in ("txt", "lst") and _split_of(entry.name) and stem_of(entry.name) not in images:
                by_folder[folder_of(entry.name)].append(entry.name)
        for folder, names in by_folder.items():
            above, is_voc, below = f"/{folder}".lower().partition("/imagesets")
            if (is_voc and below.strip("/") not in (task, "")) or (not is_voc and len(names) > _MOST_LISTS):
                continue
            plain = [name for name in names if stem_of(name).lower() == _split_of(name)]
            scope = folder[: max(0, len(above) - 1)] if is_voc and area.root == search.input.root else search.below
            lists = [
                _list_at(area.root, name, _split_of(name), scope, bool(is_voc) and not plain) for name in plain or names
            ]
            lists = [each for each in lists if is_voc or _holds_only_names(each, search)]
            if is_voc or any(
                path[-1] in images for each in lists for path in _paths(each, search.options.label_encoding)
            ):
                yield from lists


def _holds_only_names(found: SplitList, search: LabelSearch) -> bool:
    """A class's number or name may follow each.

    Anything more is an annotation, and a table that is read has its own.
    """
    lines = SearchArea(Selection(found.file.folder)).head(found.file.name).decode(errors="replace").splitlines()[:20]
    matches = [_NAME.fullmatch(line) for line in lines[: -1 if len(lines) == 20 else None] if line.strip()]
    is_table = found.file in search.label_files
    return bool(matches) and all(match and (is_table or _LABEL.fullmatch(match[2] or "")) for match in matches)


def _paths(found: SplitList, encoding: str | None) -> Iterator[Parts]:
    with parsing(found.file.folder, found.file.name):
        text = decode(found.file.folder.read(found.file.name), encoding)[0]
    for line in text.splitlines():
        if (
            (match := _NAME.fullmatch(line))
            and not line.startswith("# ")
            and not (found.is_of_a_class and match[2] == "-1")
        ):
            yield tuple(part for part in without_extension(comparable(match[1])).split("/") if part.strip(".")) or ("",)


class _Index:
    def __init__(self, lists: tuple[SplitList, ...], encoding: str | None) -> None:
        self._by_stem, self._parents, self._trained = defaultdict[str, list[_Listed]](list), set[str](), set[str]()
        self._of_kind = Counter((each.scope, split_kind(each.split)) for each in lists if not each.is_of_a_class)
        for each in lists:
            for path in _paths(each, encoding):
                self._by_stem[path[-1]].append(_Listed(path, each))
                self._parents.update(path[-2:-1])
                if split_kind(each.split) in ("train", _BOTH):
                    self._trained.add(each.scope)

    def split_of(self, image: str) -> str | None:
        """Empty where the lists do not say, and None for an image that they leave out. Raises UsageError."""
        path, own = parts_of(without_extension(comparable(image))), split_kind(split_in_path(folder_of(image)))

        def agreement(listed: _Listed) -> tuple[int, bool, bool, bool]:
            shared = len(os.path.commonprefix([listed.path[::-1], path[::-1]]))  # noqa: RUF071  # part by part
            is_elsewhere = shared == 1 and len(listed.path) > 1 and bool(self._parents.intersection(path[-2:-1]))
            # Where the folders of training and testing each number their images from 0, a bare name is in both.
            kind = split_kind(listed.list.split)
            is_across = shared == 1 and bool(own) and (own == "test") != (kind == "test")
            is_elsewhere |= is_across and own == "test"
            return 0 if is_elsewhere else shared, listed.list.split != _BOTH, kind == own, not is_across

        found = [each for each in self._by_stem.get(path[-1], ()) if image.startswith(each.list.scope)]
        if not (best := max(map(agreement, found), default=(0,)))[0]:
            is_left_out = own in ("", "train") and any(map(image.startswith, self._trained))
            return None if is_left_out else ""
        # An image in two lists stays out of training.
        lists = sorted(
            (each.list for each in found if agreement(each) == best), key=lambda each: held_out_order(each.split)
        )
        if split_kind(lists[0].split) != split_kind(lists[-1].split) and self._of_kind[lists[-1].scope, "train"] > 1:
            raise UsageError(
                f"The lists of splits disagree: {image} is in {lists[0].file.path} and in {lists[-1].file.path}. "
                "Choose those that belong together with --splits-from GLOB, or take none with --splits-from none."
            )
        return lists[0].split.replace(_BOTH, "train")


_index_of = functools.lru_cache(1)(_Index)


def with_listed_splits(
    found: Iterable[ListingItem], lists: tuple[SplitList, ...], options: BuildOptions
) -> Iterator[ListingItem]:
    """A split that an annotation or a table states wins over the lists that were merely found."""
    index = _index_of(lists, options.label_encoding)
    for item in found:
        if isinstance(item, File):
            file, row = item, LabelRow(item.name, RawLabel(""), is_split_only=True)
        elif isinstance(item, Labelled) and (options.splits_from or not item.row.split):
            file, row = item.file, item.row
        else:
            yield item
            continue
        split = index.split_of(file.name)
        yield (
            item
            if split == ""
            else Labelled(file, replace(row, split=split or "", left_out=row.left_out or _UNLISTED * (not split)))
        )

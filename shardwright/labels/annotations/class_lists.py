"""Which list of classes holds for the annotation files of a folder."""

import functools
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations, islice
from typing import Any, ClassVar, Generic, Protocol, Self, TypeVar

from shardwright.core.errors import UsageError
from shardwright.labels.base import LabelFile, LabelSearch
from shardwright.labels.search_area import SearchArea, folder_of
from shardwright.storage import Folder
from shardwright.storage.selection import Selection

_MOST_ENTRIES_ABOVE = 2000


class _Described(Protocol):
    class_lists: ClassVar[str]

    @property
    def root(self) -> Folder: ...

    @property
    def class_names(self) -> tuple[tuple[int, str], ...]: ...

    def described_by(self, lists: Sequence[LabelFile], search: LabelSearch) -> Self: ...

    def split_lists(self) -> Mapping[str, str] | None: ...


_Reader = TypeVar("_Reader", bound=_Described)


@dataclass(frozen=True)
class ClassLists(Generic[_Reader]):
    """A class list holds for the files below it. Each mapping is by the path of a folder."""

    plain: _Reader
    without_list: _Reader
    files: Mapping[str, tuple[LabelFile, ...]] = field(default_factory=dict)
    readers: Mapping[str, _Reader] = field(default_factory=dict)  # where the files do describe something

    @classmethod
    def around(cls, plain: _Reader, search: LabelSearch) -> "ClassLists[_Reader]":
        """With those among the first entries of the area, above it, and in INPUT."""
        area, entries = search.area, list(search.area.first_entries)
        if area.below and not search.below:
            entries += islice(area.root.children(folder_of(area.below)), _MOST_ENTRIES_ABOVE)
        if area.glob:
            entries += SearchArea(Selection(area.root), area.below).first_entries
        lists = cls(plain, plain.described_by((), search))
        lists = lists.with_files(area.root, (entry.name for entry in entries if not entry.is_folder), search)
        return lists.with_files(search.input.root, (entry.name for entry in search.input.first_entries), search)

    def is_list(self, name: str) -> bool:
        pattern = self.plain.class_lists
        return bool(pattern and re.fullmatch(pattern, name.rpartition("/")[2], re.IGNORECASE))

    def with_files(self, root: Folder, names: Iterable[str], search: LabelSearch) -> "ClassLists[_Reader]":
        files = dict(self.files)
        for name in sorted(filter(self.is_list, names)):
            file = LabelFile(*root.sub(name).parent())
            if file not in (known := files.get(file.folder.url, ())):
                files[file.folder.url] = tuple(sorted((*known, file), key=lambda each: each.name))
        changed = {
            url: self.plain.described_by(own, search) for url, own in files.items() if own != self.files.get(url)
        }
        readers = {url: reader for url, reader in {**self.readers, **changed}.items() if reader != self.plain}
        return replace(self, files=files, readers=readers)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "reader_for"}

    @functools.cached_property
    def reader_for(self) -> "functools._lru_cache_wrapper[_Reader]":
        """By a folder below the readers' root."""
        return functools.lru_cache(1024)(self._nearest)

    def _nearest(self, folder: str) -> _Reader:
        """One above it, or else the one that shares most of its path. An export's own description wins."""
        if not self.readers:
            return self.without_list
        url = self.plain.root.path(folder)

        def nearness(other: str) -> tuple[bool, bool, int]:
            is_above = f"{url}/".startswith(f"{other}/")
            shared = os.path.commonprefix([url.split("/"), other.split("/")])  # noqa: RUF071  # part by part
            return is_above, is_above and self.readers[other].split_lists() is not None, len(shared)

        best = max(map(nearness, self.readers))
        first, *others = (each for each in sorted(self.readers) if nearness(each) == best)
        for rival in others:
            if self.readers[rival].class_names != self.readers[first].class_names:
                raise UsageError(
                    f"{self.files[first][0].path} and {self.files[rival][0].path} name the classes differently, and "
                    f"neither lies above {url}. Copy the right one into that folder."
                )
        return self.readers[first]


def one_class_list(found: Sequence[tuple[LabelFile, _Reader]]) -> _Reader | None:
    """Of the lists in one folder, the first. Raises UsageError if another names the same ids differently."""
    for (file, reader), (other_file, other) in combinations(found, 2):
        names = dict(reader.class_names)
        if any(names.get(id, name) != name for id, name in other.class_names):
            raise UsageError(
                f"{file.path} and {other_file.path} name the classes differently. Move the wrong one away."
            )
    return found[0][1] if found else None

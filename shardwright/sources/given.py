"""What a caller may give as INPUT: a path, a list or a dict of paths, or a DataFrame."""

import os
import posixpath
import reprlib
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from shardwright.core.errors import UsageError
from shardwright.core.filenames import IMAGE_EXTENSIONS, extension
from shardwright.core.splits import SPLITS, is_split_name, split_in
from shardwright.options import parsers
from shardwright.options.build import BuildOptions
from shardwright.sources import frames, source_of
from shardwright.sources.base import Source
from shardwright.sources.combined import CombinedSource
from shardwright.sources.contents import InputContents, file_at, look_at, look_at_files
from shardwright.sources.folder import FolderSource
from shardwright.sources.frames import ListedSource
from shardwright.sources.input_patterns import with_patterns
from shardwright.storage import Folder, Settings, folder_at
from shardwright.storage.archives.member import archive_stem, is_archive
from shardwright.storage.selection import Selection
from shardwright.storage.spool import Spool


class InputSpec(ABC):
    """Making one touches none of its paths."""

    @property
    @abstractmethod
    def paths(self) -> Sequence[Folder]: ...

    @abstractmethod
    def open(self, output: Folder | None, spool: Spool | None, options: BuildOptions) -> Source: ...

    @property
    def url(self) -> str:
        """The path that stands for the whole, where a name is needed."""
        return self.paths[0].url if len(self.paths) == 1 else posixpath.commonpath([f"/{p.url}" for p in self.paths])

    @property
    def label_table(self) -> Folder | None:
        return None


@dataclass(frozen=True)
class Paths(InputSpec):
    """One path, or several: files of one kind count as a glob of them, and anything else as subfolders."""

    given: tuple[Folder, ...]
    split: str = ""

    @property
    def paths(self) -> Sequence[Folder]:
        return self.given

    def open(self, output: Folder | None, spool: Spool | None, options: BuildOptions) -> Source:
        if len(self.given) == 1:
            return self._source(look_at(self.given[0], output, spool), options)
        kinds = {_kind(path.url) for path in self.given}
        if len(kinds) == 1 and (contents := look_at_files(self.given, spool)):
            if isinstance(source := self._source(contents, options), FolderSource):
                raise UsageError(f"{self.given[0].url} and the other files of INPUT hold no images. Check the paths.")
            return source
        trails, sources = [], []
        for path in self.given:
            contents = look_at(path, output, spool)
            is_file = bool(contents.inside or file_at(path))
            name = archive_stem(path.url) if is_file else contents.selection.root.parent()[1]
            split = self.split or split_in(name) or split_in(path.url.rpartition("/")[2])
            above = (path if is_file else contents.selection.root).url.split("/")[:-1]
            trails.append([*filter(None, above), *_last_folders(name, "" if self.split else split)])
            sources.append(source_of(replace(contents, split=split), options))
        return _combined(list(zip(_distinct_endings(trails), sources, strict=True)), spool)

    def _source(self, contents: InputContents, options: BuildOptions) -> Source:
        return source_of(replace(contents, split=self.split), options)


@dataclass(frozen=True)
class Splits(InputSpec):
    splits: tuple[Paths, ...]

    @property
    def paths(self) -> Sequence[Folder]:
        return [path for each in self.splits for path in each.paths]

    def open(self, output: Folder | None, spool: Spool | None, options: BuildOptions) -> Source:
        parts = [(each.split, each.open(output, spool, options)) for each in self.splits]
        if odd := [split for split, source in parts if not (is_split_name(split) or source.has_own_labels)]:
            raise UsageError(f"A folder or an archive cannot be the split {odd[0]!r}. Use one of {', '.join(SPLITS)}.")
        return _combined(parts, spool)


@dataclass(frozen=True)
class ListedPaths(InputSpec):
    root: Folder
    table: Folder
    column: str
    has_labels: bool

    @property
    def paths(self) -> Sequence[Folder]:
        return self.root, self.table

    @property
    def url(self) -> str:
        return self.root.url

    @property
    def label_table(self) -> Folder | None:
        return self.table if self.has_labels else None

    def open(self, output: Folder | None, spool: Spool | None, options: BuildOptions) -> Source:
        if not self.root.is_folder():
            raise UsageError(f"The images' folder {self.root.url} does not exist. Check their paths.")
        return ListedSource(Selection(self.root), self.table, self.column)


def _last_folders(name: str, split: str) -> list[str]:
    """An input whose name has a split word ends in a folder of just that word."""
    if not split:
        return [name]
    return [split] if split == name.lower() else [name, split]


def _distinct_endings(paths: Sequence[Sequence[str]]) -> list[str]:
    """As few of the last folders of each as tell them all apart."""
    for depth in range(1, max(map(len, paths)) + 1):
        if len(set(endings := ["/".join(path[-depth:]) for path in paths])) == len(paths):
            break
    return endings


def _kind(path: str) -> str:
    return "archive" if is_archive(path) else {"npz": "npy"}.get(extension(path), extension(path).partition("-")[0])


def _combined(parts: Sequence[tuple[str, Source]], spool: Spool | None) -> Source:
    if not spool:
        raise UsageError("For several inputs, FindImages needs a folder that all workers reach. Add --temp_location.")
    return CombinedSource.of(parts)


def has_table(value: object) -> bool:
    """Whether `given_as` needs a folder to write to."""
    if isinstance(value, Mapping):
        return any(map(frames.is_frame, value.values()))
    is_list = isinstance(value, list | tuple) and all(isinstance(each, str | os.PathLike) for each in value)
    names = [os.fspath(each) for each in value] if is_list and isinstance(value, list | tuple) else []
    are_images = bool(names) and all(extension(str(name)) in IMAGE_EXTENSIONS and "*" not in name for name in names)
    return are_images or frames.is_frame(value)


def given_as(value: Any, options: BuildOptions, s3: Settings, tables: Folder | None) -> InputSpec:
    """A DataFrame is saved in `tables`."""
    if options.input_pattern:
        value = with_patterns(value, options.input_pattern, s3)
    if tables and has_table(value):
        saved = frames.as_input(_table(value), tables, options)
        if isinstance(saved, str):
            return Paths((folder_at(saved, s3),))
        has_labels = not isinstance(value, list | tuple) and options.may_have_table
        return ListedPaths(folder_at(saved.root, s3), folder_at(saved.table, s3), saved.column, has_labels)
    if isinstance(value, Mapping) and value:
        splits = zip(_split_names(value), value.values(), strict=True)
        return Splits(tuple(Paths(_paths(each, s3), split) for split, each in splits))
    paths = _paths(value, s3)
    if extension(paths[0].url) in ("npy", "npz"):
        paths += tuple(folder_at(name, s3) for name in options.label_arrays)
    return Paths(paths)


def _paths(value: Any, s3: Settings) -> tuple[Folder, ...]:
    paths = value if isinstance(value, list | tuple) and value else [value]
    return tuple(dict.fromkeys(folder_at(path, s3) for path in paths))


def _split_names(splits: Mapping[Any, Any]) -> tuple[str, ...]:
    try:
        return parsers.names(list(map(parsers.split_name, splits)))
    except ValueError as error:
        raise UsageError(f"The keys of INPUT are its splits, and {error}.") from None


def _table(value: Any) -> frames.FrameColumns:
    if isinstance(value, list | tuple):
        return {"path": list(map(os.fspath, value))}
    if not isinstance(value, Mapping):
        return frames.table_of(value)
    if others := [each for each in value.values() if not frames.is_frame(each)]:
        raise UsageError(f"{reprlib.repr(others[0])} is no DataFrame, as the other splits are. Give all in one form.")
    return frames.joined(dict(zip(_split_names(value), map(frames.table_of, value.values()), strict=True)))

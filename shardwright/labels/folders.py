"""What the folders of INPUT stand for: wrappers, splits and classes."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import takewhile

from msgspec import Struct
from msgspec.structs import replace

from shardwright.core.errors import UsageError
from shardwright.core.names import class_name
from shardwright.core.splits import is_split_name, split_in, split_in_path, split_kind
from shardwright.core.text import some_of

Parts = tuple[str, ...]
# Names that say what a folder holds, and not what is in its pictures.
_CONTAINER = re.compile(r"(jpeg|all|raw)?[ _-]?(images?|imgs?|photos|pictures|files|data)|unknown|unlabell?ed", re.I)


def parts_of(folder: str) -> Parts:
    return tuple(folder.split("/")) if folder else ()


class FolderLayout(Struct, frozen=True):
    wrapper: Parts = ()  # what every path starts with, above the splits or the classes
    splits: dict[str, str] = {}  # by folder
    inner_wrappers: dict[str, Parts] = {}  # by the split's folder
    level: int | None = None  # --label-level
    has_splits_anywhere: bool = False  # as in exports of annotations: train/images, images/train, train2017
    is_given: bool = False  # by --split-folders

    def split_of(self, folder: str, stated: str = "") -> str:
        """Empty for a folder outside the splits. `stated` is what a label file says."""
        if self.is_given:
            return next((self.splits[part] for part in parts_of(folder) if part in self.splits), "")
        if stated:
            return stated
        if self.has_splits_anywhere:
            return split_in_path(folder) or "train"
        if not self.splits:
            return "train"
        top = self._top(parts_of(folder))
        return self.splits.get(top) or (top.lower() if is_split_name(top) else "")

    def from_class(self, folder: str) -> Parts:
        """The class's folder and those below it. Empty where there is none."""
        parts = parts_of(folder)
        top = self._top(parts) if self.splits else ""
        if self.splits:
            parts = parts[len(self.wrapper) + 1 :]
        if self.level:
            return parts[self.level - 1 :] if self.level > 0 else parts[self.level :] * (len(parts) >= -self.level)
        wrapper = self.inner_wrappers.get(top, ()) if self.splits else self.wrapper
        return parts[len(wrapper) :] if parts[: len(wrapper)] == wrapper else ()

    def _top(self, parts: Parts) -> str:
        below = parts[len(self.wrapper) :] if parts[: len(self.wrapper)] == self.wrapper else ()
        return below[0] if below else ""

    def __str__(self) -> str:
        below = "the split's folder" if self.splits else "INPUT"
        if self.level:
            return f"{self.level}" if self.level < 0 else f"{self.level}, below {below}"
        inner = ("/".join((top, *parts)) for top, parts in self.inner_wrappers.items() if parts)
        wrappers = [name for name in ("/".join(self.wrapper), *inner) if name]
        return f"1, below {below}" + (f", after {some_of(wrappers, len(wrappers))}" if wrappers else "")


def given_layout(folders: Collection[str], splits: dict[str, str], level: int | None, is_export: bool) -> FolderLayout:
    present = {part for folder in folders for part in parts_of(folder)}
    if missing := [name for name in splits if name not in present]:
        raise UsageError(
            f"--split-folders: no image is in a folder named {missing[0]!r}. One is in {max(folders) or '.'!r}."
        )
    if is_export:
        return FolderLayout(splits=splits, is_given=True)
    paths = [path for path in map(parts_of, folders) if splits.keys() & path]
    wrapper = _wrapper(paths, splits.__contains__)
    if deeper := [path for path in paths if path[len(wrapper)] not in splits]:
        raise UsageError(
            f"--split-folders: the splits' folders must lie side by side, unlike that of {'/'.join(min(deeper))}."
        )
    return replace(_layout_of(paths, wrapper, splits, level), is_given=True)


def find_layout(folders: Collection[str], level: int | None, takes_longer_names: bool) -> FolderLayout:
    """`folders` are those that hold images. Longer names of splits are such as seg_train."""
    paths = list(map(parts_of, folders))
    wrapper = _wrapper(paths, is_split_name)
    below = [path[len(wrapper) :] for path in paths]
    return _layout_of(paths, wrapper, _split_folders({path[0] for path in below if path}, takes_longer_names), level)


def _layout_of(paths: list[Parts], wrapper: Parts, splits: dict[str, str], level: int | None) -> FolderLayout:
    below = [path[len(wrapper) :] for path in paths]
    inside = {top: [path[1:] for path in below if path[:1] == (top,)] for top in splits}
    # One split may hold a single class, which the others then show to be no wrapper.
    levels = ({path[0] for path in _without(each, _wrapper(each)) if path} for each in inside.values())
    classes = {name for names in levels if len(names) > 1 for name in names}
    inner = {top: _wrapper(each, classes.__contains__) for top, each in inside.items()}
    for top, each in inside.items():
        only = {path[: len(inner[top]) + 1] for path in each}
        name = min(only)[-1] if len(only) == 1 and min(only) else ""
        if classes and name not in classes and (name == top or is_split_name(name) or _CONTAINER.fullmatch(name)):
            inner[top] = min(only)  # as Tiny ImageNet's val/images
    return FolderLayout(wrapper, splits, inner, level)


def _without(paths: list[Parts], wrapper: Parts) -> list[Parts]:
    return [path[len(wrapper) :] for path in paths]


def _wrapper(paths: list[Parts], stops_at: Callable[[str], bool] = lambda _: False) -> Parts:
    """The folders that hold nothing but further folders, and have no neighbour."""
    shared = tuple(os.path.commonprefix([path[:-1] for path in paths]))  # noqa: RUF071  # part by part
    return tuple(takewhile(lambda name: not stops_at(name), shared))


def _split_folders(tops: set[str], takes_longer_names: bool) -> dict[str, str]:
    plain = {top: top.lower() for top in sorted(tops) if is_split_name(top)}
    if len(set(plain.values())) > 1 or (plain and len(plain) == len(tops)):
        return plain
    for top in sorted(tops) if takes_longer_names else ():
        if split_kind(word := split_in(top)) == "train":
            # Numbers may differ, as in Kaggle's train and test1.
            before, after = (re.escape(part.strip("0123456789")) for part in top.lower().rpartition(word)[::2])
            matches = (re.fullmatch(rf"{before}([a-z]+){after}[0-9]*", other, re.IGNORECASE) for other in sorted(tops))
            alike = {match[0]: match[1].lower() for match in matches if match}
            if sum(map(is_split_name, set(alike.values()))) > 1:
                return {name: split for name, split in alike.items() if is_split_name(split) or before or after}
    return {}


def level_warnings(layout: FolderLayout, folders: Mapping[str, int]) -> Iterator[str]:
    """Of a level that looks wrong, and of folders that become one class."""
    found = {folder: parts for folder in sorted(folders) if (parts := layout.from_class(folder))}
    names = sorted({parts[0] for parts in found.values()})
    spellings = defaultdict(set)
    for name in names:
        spellings[class_name(name)].add(unicodedata.normalize("NFC", name))
    if merged := [" and ".join(map(repr, sorted(each))) for each in spellings.values() if len(each) > 1]:
        yield f"Two folders are one class: {some_of(merged, len(merged), 3)}. Rename one if they are not."
    if layout.level:
        return
    deeper = {folder: parts for folder, parts in found.items() if len(parts) > 1}
    is_most = 2 * sum(folders[folder] for folder in deeper) > sum(folders[folder] for folder in found)
    if is_most and len({parts[-1] for parts in deeper.values()}) > 1:
        folder, parts = next(iter(deeper.items()))
        yield (
            f"The classes' folders hold further folders: the images in {folder} have the class {parts[0]!r}. "
            f"For {parts[-1]!r}, give --label-level -1. To confirm the level, give its number."
        )
    elif odd := [name for name in names if _CONTAINER.fullmatch(name) and not name.lower().startswith("un")]:
        yield f"The folder {odd[0]!r} became a class. If it is none, check INPUT, --label-level and --labels-from."

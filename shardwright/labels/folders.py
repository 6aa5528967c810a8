"""What the folders of INPUT stand for: wrappers, splits and classes."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import takewhile

from msgspec import Struct
from msgspec.structs import replace

from shardwright.core.errors import UsageError
from shardwright.core.names import class_name
from shardwright.core.splits import is_split_name, split_in, split_in_path, split_kind
from shardwright.core.text import some_of

Parts = tuple[str, ...]
_MOST_EXPORTS = 100
# Names that say what a folder holds, and not what is in its pictures.
CONTAINER = re.compile(
    r"(jpeg|all|raw)?[ _-]?(images?|imgs?|photos|pictures|videos|files|data)|unknown|unlabell?ed", re.I
)


def parts_of(folder: str) -> Parts:
    return tuple(folder.split("/")) if folder else ()


class FolderLayout(Struct, frozen=True):
    wrapper: Parts = ()  # what every path starts with, above the splits or the classes
    splits: dict[str, str] = {}  # by folder
    inner_wrappers: dict[str, Parts] = {}  # by the split's folder
    level: int | str | None = None  # --label-level
    has_splits_anywhere: bool = False  # as in exports of annotations: train/images, images/train, train2017
    is_given: bool = False  # by --split-folders
    is_class_first: bool = False  # as in cat/train
    exports: dict[str, "FolderLayout"] = {}  # by the folder of each, if INPUT has several with classes of their own

    def split_of(self, folder: str, stated: str = "") -> str:
        """Empty for a folder outside the splits. `stated` is what a label file says."""
        if self.is_given:
            return next((self.splits[part] for part in parts_of(folder) if part in self.splits), "")
        if stated:
            return stated
        if own := self._export_of(folder):
            return own[0].split_of(own[1])
        if self.has_splits_anywhere:
            return split_in_path(folder) or "train"
        if not self.splits:
            return "train"
        top = self._top(parts_of(folder))
        return self.splits.get(top) or (top.lower() if is_split_name(top) else "")

    def _export_of(self, folder: str) -> "tuple[FolderLayout, str] | None":
        parts = parts_of(folder)[len(self.wrapper) :]
        for depth in range(len(parts), -1, -1) if self.exports else ():
            if (top := "/".join(parts[:depth])) in self.exports:
                return self.exports[top], "/".join(parts[depth:])
        return None

    def by_export(self, folders: Mapping[str, int]) -> "list[tuple[FolderLayout, dict[str, int]]]":
        """The layout of each export, with its own folders."""
        found = dict[int, tuple[FolderLayout, dict[str, int]]]()
        for folder, images in folders.items():
            layout, rest = self._export_of(folder) or (self, folder)
            found.setdefault(id(layout), (layout, {}))[1][rest] = images
        return list(found.values())

    def from_class(self, folder: str) -> Parts:
        """The class's folder and those below it. Empty where there is none."""
        if own := self._export_of(folder):
            return own[0].from_class(own[1])
        parts = parts_of(folder)
        top = self._top(parts) if self.splits and not self.is_class_first else ""
        if self.splits:
            parts = (
                tuple(part for part in parts if part not in self.splits)
                if self.is_class_first
                else parts[len(self.wrapper) + 1 :]
            )
        if isinstance(self.level, int):
            if self.level > 0:
                return parts[self.level - 1 :]
            return parts[self.level :] if len(parts) >= -self.level else ()
        wrapper = self.inner_wrappers.get(top, ()) if top else self.wrapper
        return parts[len(wrapper) :] if parts[: len(wrapper)] == wrapper else ()

    def class_of(self, folder: str) -> str:
        parts = self.from_class(folder)
        return "/".join(map(class_name, parts if self.level == "path" else parts[:1]))

    def _top(self, parts: Parts) -> str:
        below = parts[len(self.wrapper) :] if parts[: len(self.wrapper)] == self.wrapper else ()
        return below[0] if below else ""

    def __str__(self) -> str:
        below = "the split's folder" if self.splits else "INPUT"
        if self.exports:
            tops = [top or "the other inputs" for top in self.exports]
            return f"{self.level or 1}, in each of {some_of(tops, len(tops))}"
        if self.level:
            return f"{self.level}" if str(self.level).startswith("-") else f"{self.level}, below {below}"
        inner = ("/".join((top, *parts)) for top, parts in self.inner_wrappers.items() if parts)
        wrappers = [name for name in ("/".join(self.wrapper), *inner) if name]
        return f"1, below {below}" + (f", after {some_of(wrappers, len(wrappers))}" if wrappers else "")


def given_layout(
    folders: Collection[str], splits: dict[str, str], level: int | str | None, is_export: bool
) -> FolderLayout:
    present = {part for folder in folders for part in parts_of(folder)}
    if missing := [name for name in splits if name not in present]:
        raise UsageError(
            f"--split-folders: no image is in a folder named {missing[0]!r}. One is in {max(folders) or '.'!r}."
        )
    if is_export:
        return FolderLayout(splits=splits, is_given=True)
    paths = [path for path in map(parts_of, folders) if splits.keys() & path]
    wrapper = _wrapper(paths, splits.__contains__)
    if any(path[len(wrapper)] not in splits for path in paths):
        return FolderLayout(wrapper, splits, level=level, is_given=True, is_class_first=True)
    return replace(_layout_of(paths, wrapper, splits, level), is_given=True)


def _layout_of_inputs(
    folders: Collection[str], level: int | str | None, takes_longer_names: bool, inputs: Sequence[str]
) -> FolderLayout:
    """An input that is itself a split or a class goes with the others beside it."""
    inside = defaultdict[str, list[str]](list)
    for name in inputs:
        own = [folder for folder in folders if f"{folder}/".startswith(f"{name}/")]
        above, _, last = name.rpartition("/")
        top = above if is_split_name(last) or own == [name] else name
        inside[top] += [folder[len(top) :].lstrip("/") for folder in own]
    exports = {top: find_layout(own, level, takes_longer_names) for top, own in inside.items() if own}
    return exports[""] if list(exports) == [""] else FolderLayout(level=level, exports=exports)


def find_layout(
    folders: Collection[str], level: int | str | None, takes_longer_names: bool, inputs: Sequence[str] = ()
) -> FolderLayout:
    """`folders` are those that hold images. Longer names of splits are such as seg_train."""
    if inputs:
        return _layout_of_inputs(folders, level, takes_longer_names, inputs)
    paths = list(map(parts_of, folders))
    wrapper = _wrapper(paths, is_split_name)
    below = [path[len(wrapper) :] for path in paths]
    splits = _split_folders(tops := {path[0] for path in below if path}, takes_longer_names)
    if (
        not splits
        and not isinstance(level, int)
        and 1 < len(tops) <= _MOST_EXPORTS
        and all(len(path) > 1 for path in below)
    ):
        inside = {top: ["/".join(path[1:]) for path in below if path[0] == top] for top in sorted(tops)}
        exports = {top: find_layout(each, level, takes_longer_names) for top, each in inside.items()}
        have_classes = all(any(map(exports[top].from_class, inside[top])) for top in tops)
        if have_classes and all(each.splits for each in exports.values()):
            return FolderLayout(wrapper, level=level, exports=exports)
    return _layout_of(paths, wrapper, splits, level)


def _layout_of(paths: list[Parts], wrapper: Parts, splits: dict[str, str], level: int | str | None) -> FolderLayout:
    below = [path[len(wrapper) :] for path in paths]
    inside = {top: [path[1:] for path in below if path[:1] == (top,)] for top in splits}
    # One split may hold a single class, which the others then show to be no wrapper.
    levels = ({path[0] for path in _without(each, _wrapper(each)) if path} for each in inside.values())
    classes = {name for names in levels if len(names) > 1 for name in names}
    inner = {top: _wrapper(each, classes.__contains__) for top, each in inside.items()}
    for top, each in inside.items():
        only = {path[: len(inner[top]) + 1] for path in each}
        name = min(only)[-1] if len(only) == 1 and min(only) else ""
        if classes and name not in classes and (name == top or is_split_name(name) or CONTAINER.fullmatch(name)):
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

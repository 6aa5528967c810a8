"""What the folders of INPUT stand for: wrappers, splits and classes."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import takewhile

from msgspec import Struct
from msgspec.structs import replace

from shardwright.core.errors import UsageError
from shardwright.core.names import class_name
from shardwright.core.splits import is_split_name, is_training, split_in, split_in_path, split_kind, split_meant
from shardwright.core.text import some_of

Parts = tuple[str, ...]
_MOST_EXPORTS, _MOST_SPLITS = 100, 4
_TRAINING = re.compile("(?i)(.*)train(?:ing)?(.*)")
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
    has_classes_beside_splits: bool = False  # as cat and dog beside test/cat and test/dog. They are for training.
    exports: dict[str, "FolderLayout"] = {}  # by the folder of each, if INPUT has several with classes of their own

    def split_of(self, folder: str, stated: str = "") -> str:
        """Empty for a folder outside the splits. `stated` is what a label file says."""
        if self.is_given:
            return self._named_split(folder)
        if stated:
            return stated
        if own := self._export_of(folder):
            return own[0].split_of(own[1])
        if self.has_splits_anywhere:
            return split_in_path(folder) or self._named_split(folder) or "train"
        if not self.splits or self._is_beside_splits(folder):
            return "train"
        if self.is_class_first:
            return self._named_split(folder)
        top = self._top(parts_of(folder))
        return self.splits.get(top) or (top.lower() if is_split_name(top) else "")

    def _named_split(self, folder: str) -> str:
        return next((self.splits[part] for part in parts_of(folder) if part in self.splits), "")

    def _is_beside_splits(self, folder: str) -> bool:
        return self.has_classes_beside_splits and self._top(parts_of(folder)) not in self.splits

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
        top = ""
        if self.is_class_first:
            parts = tuple(part for part in parts if part not in self.splits)
        elif self.splits and not self._is_beside_splits(folder):
            top, parts = self._top(parts), parts[len(self.wrapper) + 1 :]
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
        below = "the split's folder" if self.splits and not self.is_class_first else "INPUT"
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
    splits = _split_folders({path[0] for path in below if path}, takes_longer_names)
    if takes_longer_names:
        splits = _one_for_each_split(below) or splits
    if takes_longer_names and not isinstance(level, int):
        if held_out := _splits_beside_classes(below):
            return FolderLayout(wrapper, held_out, level=level, has_classes_beside_splits=True)
        if not splits and (inner := _splits_within_classes(below)):
            return FolderLayout(wrapper, inner, level=level, is_class_first=True)
    if not splits and not isinstance(level, int) and (exports := _exports(below, level, takes_longer_names)):
        return FolderLayout(wrapper, level=level, exports=exports)
    return _layout_of(paths, wrapper, splits, level)


def export_layout(folders: Collection[str], takes_longer_names: bool) -> FolderLayout:
    """Beside annotations, a split's folder may lie at any depth."""
    splits = dict[str, str]()
    for names in children_of(folders).values() if takes_longer_names else ():
        splits |= {name: split for name, split in alike_splits(names).items() if is_split_name(split)}
        splits |= _different_splits(names)
    glued = {name: split for name, split in splits.items() if not split_in(name)}
    return FolderLayout(splits=glued, has_splits_anywhere=True)


def children_of(folders: Iterable[str]) -> dict[Parts, set[str]]:
    """The names in each folder on the way to these."""
    children = defaultdict[Parts, set[str]](set)
    for parts in map(parts_of, folders):
        for depth, part in enumerate(parts):
            children[parts[:depth]].add(part)
    return dict(children)


def _exports(paths: list[Parts], level: int | str | None, takes_longer_names: bool) -> dict[str, FolderLayout]:
    """Nothing, unless each top folder has splits and classes of its own."""
    tops = sorted({path[0] for path in paths if path})
    if not 1 < len(tops) <= _MOST_EXPORTS or any(len(path) < 2 for path in paths):
        return {}
    inside = {top: ["/".join(path[1:]) for path in paths if path[0] == top] for top in tops}
    exports = {top: find_layout(each, level, takes_longer_names) for top, each in inside.items()}
    are_whole = all(exports[top].splits and any(map(exports[top].from_class, inside[top])) for top in tops)
    return exports if are_whole else {}


def _different_splits(names: Collection[str]) -> dict[str, str]:
    """Nothing, unless each of the folders means another split, and one means training."""
    splits = {name: split_meant(name) for name in sorted(names)} if len(names) <= _MOST_SPLITS else {}
    kinds = {split if split == "eval" else split_kind(split) for split in splits.values()}  # eval may be a third
    return {} if "" in kinds or "train" not in kinds or len(kinds) < max(2, len(splits)) else splits


def _one_for_each_split(paths: list[Parts]) -> dict[str, str]:
    """As Training Data and Test Images, if they have a class in common."""
    if not (splits := _different_splits({path[0] for path in paths if path})):
        return {}
    trained = {path[-1] for path in paths if path[1:] and is_training(splits[path[0]])}
    held_out = {path[-1] for path in paths if path[1:] and not is_training(splits[path[0]])}
    return splits if trained & held_out else {}


def _splits_beside_classes(paths: list[Parts]) -> dict[str, str]:
    """The held-out splits, if their classes are the folders beside them."""
    tops = {path[0] for path in paths if path}
    splits = {top: top.lower() for top in sorted(tops) if is_split_name(top)}
    classes = {path[1] if path[1:] else "" for path in paths if path and path[0] in splits}
    if any(map(is_training, splits.values())) or len(classes) < 2 or not classes <= tops - splits.keys():
        return {}
    return splits


def _splits_within_classes(paths: list[Parts]) -> dict[str, str]:
    """As in cat/train, cat/test, dog/train and dog/test."""
    if not all(len(path) == 2 and is_split_name(path[1]) and not CONTAINER.fullmatch(path[0]) for path in paths):
        return {}
    trained = {top for top, name in paths if is_training(name.lower())}
    if len(trained) < 2 or len(trained) == len(paths):
        return {}
    return {name: name.lower() for _, name in sorted(paths)}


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
    return alike_splits(tops) if takes_longer_names else {}


def alike_splits(names: Collection[str]) -> dict[str, str]:
    """The folders that differ only in a split's word, as seg_train and seg_test or traincrop and valcrop do."""
    for name in sorted(names):
        if found := _TRAINING.fullmatch(name):
            # Numbers may differ, as in Kaggle's train and test1.
            before, after = (re.escape(part.strip("0123456789")) for part in found.groups())
            matches = (re.fullmatch(rf"(?i){before}([a-z]+){after}[0-9]*", other) for other in sorted(names))
            alike = {match[0]: match[1].lower() for match in matches if match}
            if sum(map(is_split_name, set(alike.values()))) > 1:
                return {name: split for name, split in alike.items() if is_split_name(split) or before or after}
    return {}

"""Stops a build whose folders have two readings, and gives the flags for each."""

import re
import shlex
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping

from msgspec.structs import replace

from shardwright.core.errors import UsageError
from shardwright.core.names import class_name
from shardwright.core.splits import is_split_name, is_training, split_in, split_kind
from shardwright.core.text import count, some_of
from shardwright.labels.folders import CONTAINER, FolderLayout, Parts, parts_of
from shardwright.labels.search_area import is_format_folder

_FEW_CLASSES = 10


def check_split_words(layout: FolderLayout, folders: Mapping[str, int], has_folder_labels: bool, where: str) -> None:
    """`folders` hold the images whose split nothing but their folder tells. No held-out image may end in train."""
    siblings = defaultdict[Parts, set[str]](set)
    for folder in folders:
        if split_kind(layout.split_of(folder)) in ("train", ""):
            parts = parts_of(folder)
            for depth, part in enumerate(parts):
                siblings[parts[:depth]].add(part)
    for parent, names in sorted(siblings.items()):
        if any(is_split_name(part) or part in layout.splits for part in parent):
            continue  # below a split's folder, train is a vehicle
        words = {name: split_in(name) for name in sorted(names)}
        below = {
            name: {each for each in siblings.get((*parent, name), ()) if not CONTAINER.fullmatch(each)}
            for name in names
        }
        kinds = {split_kind(word) for word in words.values() if word}
        known = [name for name in names if name in layout.splits]
        if known:  # the others are rejects, unless they are splits too
            is_doubtful = any(word and name not in known for name, word in words.items())
        elif layout.has_splits_anywhere:
            is_doubtful = any(map(is_split_name, names)) and any(
                not word and not is_format_folder(name) for name, word in words.items()
            )
        else:
            named = [name for name, word in words.items() if word]
            is_held_out = bool(kinds - {"train"}) and (
                4 * len(named) >= len(names) or any(is_split_name(n) and not is_training(n.lower()) for n in named)
            )
            is_doubtful = len(names) > 1 and (
                is_held_out or any(len(below[name]) > 1 or (below[name] and len(names) == 2) for name in named)
            )
        if is_doubtful:
            every = {*names, *(layout.splits if known else ())}
            if layout.has_splits_anywhere:
                every |= {
                    parts[len(parent)]
                    for parts in map(parts_of, folders)
                    if parts[: len(parent)] == parent and parts[len(parent) :]
                }
            raise _unclear_splits(
                sorted(every),
                has_folder_labels and not any(below.values()) and not _has_classes_above(parent, siblings),
                where,
                has_folder_labels,
            )


def _has_classes_above(parent: Parts, siblings: Mapping[Parts, set[str]]) -> bool:
    return any(len(siblings[parent[:depth]]) > 1 for depth in range(len(parent)))


def _unclear_splits(names: list[str], lacks_classes: bool, where: str, has_folder_labels: bool) -> UsageError:
    has_train = any(split_kind(split_in(name)) == "train" for name in names)

    def pair(name: str) -> str:
        split = split_in(name) or (re.sub("[^a-z0-9]+", "_", name.lower()).strip("_") if has_train else "train")
        return name if split == name else f"{name}={split}"

    flags = f"--split-folders {shlex.quote(','.join(map(pair, names)))}"
    rests = sorted(
        {re.sub(split_in(name), "", name, flags=re.IGNORECASE).strip(" ._-") for name in names if split_in(name)} - {""}
    )
    if lacks_classes:
        pattern = f"({'|'.join(map(re.escape, rests))})[^/]*/[^/]*$"
        flags += f" --label-pattern {shlex.quote(pattern)}" if len(rests) > 1 else " --labels-from none"
    other = "If they are classes, or all for training" if has_folder_labels else "If they are all for training"
    return UsageError(
        f"The folders {some_of(names, len(names), 6)} in {where} may be splits. If they are, add {flags}. "
        f"{other}, add --splits-from none."
    )


def check_class_level(layout: FolderLayout, folders: Mapping[str, int], where: str) -> None:
    """Without --label-level, the first folder is the class only if no other reading is as likely."""
    found = {folder: parts for folder in sorted(folders) if (parts := layout.from_class(folder))}

    def level_of(folder: str) -> int:
        """The --label-level that gives the default reading."""
        return len(parts_of(folder)) - len(found[folder]) + 1 - (len(layout.wrapper) + 1 if layout.splits else 0)

    inner, images = defaultdict[str, set[str]](set), Counter[str]()
    for folder, parts in found.items():
        inner[parts[0]].add("/".join(part for part in parts[1:] if not CONTAINER.fullmatch(part)))
        images[parts[0]] += folders[folder]
    spellings = defaultdict[tuple[Parts, str], set[str]](set)
    for folder, parts in found.items():
        spellings[parts_of(folder)[: -len(parts)], class_name(parts[0])].add(unicodedata.normalize("NFC", parts[0]))
    if alike := next((sorted(names) for names in spellings.values() if len(names) > 1), None):
        raise UsageError(
            f"The folders {alike[0]!r} and {alike[1]!r} in {where} would be one class. If they are, add --label-level "
            f"{level_of(next(iter(found)))}. If not, rename one."
        )
    deeper = [folder for folder, parts in found.items() if not all(map(CONTAINER.fullmatch, parts[1:]))]
    is_most = (
        2 * sum(folders[folder] for folder in deeper) > images.total() and len({found[each][-1] for each in deeper}) > 1
    )
    if is_most or any(len(names) > 1 and "" not in names for names in inner.values()):
        example = max(deeper, key=lambda folder: len(found[folder]))
        readings = {level: replace(layout, level=level, exports={}) for level in (level_of(example), -1, "path")}
        said = [
            f"--label-level {level} gives {count(len(set(map(each.class_of, found))), 'class', 'classes')}, such as "
            f"{each.class_of(example)!r}"
            for level, each in readings.items()
        ]
        raise UsageError(
            f"The images in {where} lie in folders within folders. Say which is the class: {'; '.join(said)}."
        )
    odd = [name for name in images if CONTAINER.fullmatch(name) and not name.lower().startswith("un")]
    if odd and (len(images) <= _FEW_CLASSES or 4 * images[odd[0]] > images.total()):
        level = level_of(next(folder for folder, parts in found.items() if parts[0] == odd[0]))
        raise UsageError(
            f"The folder {odd[0]!r} in {where} would become a class. If it is one, add --label-level {level}. If not, "
            "say where the labels are with --labels-from or --annotations, or pick the class folders with a glob."
        )

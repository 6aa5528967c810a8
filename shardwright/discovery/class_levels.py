"""Which of several folders in a path is the class."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping

from shardwright.core.errors import Candidate, UsageError
from shardwright.core.vocabulary import is_batch, is_generic, is_side_folder, may_be_side_folder, names_a_collection
from shardwright.discovery.companions import is_copy_folder
from shardwright.labels.base import LabelSearch
from shardwright.labels.folders import CONTAINER, FolderLayout, Parts, parts_of
from shardwright.labels.search_area import ANNOTATION_FOLDER

Paths = Mapping[str, Parts]  # by folder, from the one on that is the class by default
_LARGE = 0.4  # of all images
_FEW_NAMES = 10


def paths_from_class(layout: FolderLayout, folders: Collection[str]) -> dict[str, Parts]:
    return {folder: parts for folder in sorted(folders) if (parts := layout.from_class(folder))}


def default_level(layout: FolderLayout, folder: str) -> int:
    """The --label-level that gives the default reading."""
    above = len(parts_of(folder)) - len(layout.from_class(folder))
    return above + 1 - (len(layout.wrapper) + 1 if layout.splits and not layout.is_class_first else 0)


def is_last_the_class(layout: FolderLayout, folders: Collection[str]) -> bool:
    """As in batch1/cat and batch2/cat, where the folders above only number the parts of the dataset."""
    paths = list(map(layout.from_class, folders))
    if layout.exports or layout.is_class_first or not all(path[1:] and all(map(is_batch, path[:-1])) for path in paths):
        return False
    names = {path[-1] for path in paths}
    return 1 < len(names) < len(set(paths)) and not any(is_batch(name) or _is_no_class(name) for name in names)


def check_deeper_classes(layout: FolderLayout, folders: Mapping[str, int], found: Paths, search: LabelSearch) -> None:
    """Raises UsageError if the folders below those of the classes may be classes themselves."""
    deeper = [folder for folder, parts in found.items() if not all(map(CONTAINER.fullmatch, parts[1:]))]
    if not any(is_batch(parts[0]) for parts in found.values()) and all(_are_batches(found[each]) for each in deeper):
        return
    hold_most = 2 * sum(folders[folder] for folder in deeper) > sum(folders[folder] for folder in found)
    are_several = len({found[folder][-1] for folder in deeper}) > 1
    divide_a_class = any(len(names) > 1 and "" not in names for names in _inner_names(found).values())
    if (hold_most and are_several) or divide_a_class or _has_misplaced_class(found):
        example = max(deeper, key=lambda folder: len(found[folder]))
        raise UsageError(
            f"The images in {search.source} lie in folders within folders, such as {example}, and it is not clear "
            "which is the class. --label-level names it, and --annotations any folder of masks.",
            *_parts_of_the_input(layout, folders, found, search),
            *(Candidate(label_level=level) for level in _likely_levels(found, default_level(layout, example))),
        )


def _has_misplaced_class(found: Paths) -> bool:
    """As in oversampled/cat beside cat and dog."""
    classes = {path[0] for path in found.values() if len(path) == 1}
    return any(path[-1] in classes and path[0] not in classes for path in found.values())


def _are_batches(path: Parts) -> bool:
    """As the videos in jump/video1."""
    return not _is_no_class(path[0]) and all(is_batch(name) or CONTAINER.fullmatch(name) for name in path[1:])


def _is_no_class(name: str) -> bool:
    return is_generic(name) or is_side_folder(name)


def _inner_names(found: Paths) -> dict[str, set[str]]:
    """What lies in each class's folder. An empty name stands for its own images."""
    inner = defaultdict[str, set[str]](set)
    for top, *rest in found.values():
        inner[top].add("/".join(part for part in rest if not CONTAINER.fullmatch(part)))
    return inner


def _likely_levels(found: Paths, first: int) -> list[int | str]:
    """Names such as video_07 are seldom classes, and nor is a folder that only some classes have."""
    paths, inner = found.values(), _inner_names(found)
    # Where each folder of images is called images, the class is the one above it.
    last = -2 if all(len(path) > 1 and CONTAINER.fullmatch(path[-1]) for path in paths) else -1
    names = {last: {path[last] for path in paths}}
    for depth in range(max(1, min(map(len, paths)) + last)):
        names[first + depth] = {path[depth] for path in paths}
    if _has_masks(names[last]):
        return []
    if 2 * sum("" in own for own in inner.values()) > len(inner) and not _has_misplaced_class(found):
        names = {first: names.pop(first), **names}
    levels = [level for level in names if _may_be_classes(names[level])]
    levels.sort(key=lambda level: _are_numbered(names[level]))
    return [*levels, "path"] if levels else []


def _may_be_classes(names: Collection[str]) -> bool:
    """Among very many, one odd name may be a class."""
    return len(names) > 1 and 20 * sum(map(_is_no_class, names)) < len(names)


def _has_masks(names: Collection[str]) -> bool:
    """Beside a folder called labels, the others are images and further masks. But mask may be a class."""
    return len(names) <= _FEW_NAMES and any(
        ANNOTATION_FOLDER.fullmatch(name) and name.lower() != "mask" for name in names
    )


def _are_numbered(names: Collection[str]) -> bool:
    return all(re.search("[0-9]$", name) and not re.fullmatch("[0-9]{1,2}", name) for name in names)


def _parts_of_the_input(
    layout: FolderLayout, folders: Mapping[str, int], found: Paths, search: LabelSearch
) -> Iterator[Candidate]:
    """Where one folder looks like the whole dataset, and the others like something else."""
    if layout.splits or layout.exports:
        return
    root, top = search.source.root, "".join(f"{name}/" for name in layout.wrapper)
    originals = [name for name in _inner_names(found) if not is_copy_folder(name)]
    if len(originals) == 1:
        yield Candidate("without the copies", input=root.real_path(top + originals[0]))
    if home := _home_of_classes({path: folders[folder] for folder, path in found.items()}):
        yield Candidate("for that folder alone", input=root.real_path(top + "/".join(home)))


def _home_of_classes(paths: Mapping[Parts, int]) -> Parts:
    """The folder whose own folders hold much of the input, if the others do not go with them."""
    images, classes = Counter[Parts](), defaultdict[Parts, set[str]](set)
    for path, found in paths.items():
        *home, name = path[:-1] if path[1:] and CONTAINER.fullmatch(path[-1]) else path
        images[tuple(home)] += found
        classes[tuple(home)].add(name)
    homes = [
        home for home, _ in images.most_common() if _may_be_classes(classes[home]) and not _has_masks(classes[home])
    ]
    if not homes or images[best := homes[0]] < _LARGE * images.total():
        return ()
    strangers = {home: names - classes[best] for home, names in classes.items() if names - classes[best]}
    if any(_is_no_class(name) for names in strangers.values() for name in names):
        return best
    if any(may_be_side_folder(name) and not is_generic(name) for home in strangers for name in home):
        return best
    is_whole = bool(best) and names_a_collection(best[-1])
    is_apart = any(len(home) != len(best) or (is_whole and strangers[home] == classes[home]) for home in strangers)
    return best if is_apart and not _are_numbered(classes[best]) else ()

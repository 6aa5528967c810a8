"""Stops a build whose folders have two readings, and proposes each. Every check raises UsageError."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping

from shardwright.core.errors import Candidate, UsageError
from shardwright.core.names import class_name
from shardwright.core.patterns import literal
from shardwright.core.splits import SPLITS, is_training
from shardwright.core.text import some_of
from shardwright.core.vocabulary import is_side_folder, may_be_side_folder
from shardwright.discovery.companions import is_copy_folder
from shardwright.discovery.file_sample import UNCLAIMED, FileSample
from shardwright.discovery.listing_counts import FolderKey
from shardwright.discovery.name_labels import has_classes_in_names, readings_of_names
from shardwright.discovery.places import Places
from shardwright.discovery.split_checks import one_of
from shardwright.discovery.strays import FolderTree
from shardwright.labels.base import LabelSearch
from shardwright.labels.folders import CONTAINER, FolderLayout, Parts, parts_of
from shardwright.labels.search_area import folder_of, is_format_folder

_FEW_CLASSES = 10
_OF_A_PROJECT = ("md", "py", "ipynb")
_HOLDS_ANYTHING = re.compile(
    r"(?i).*(images?|imgs?|photos|pictures|pics|data|data[ _-]?sets?|frames|originals?|raw)[0-9_]*"
)


def check_has_classes(places: Places, sample: FileSample, search: LabelSearch) -> None:
    """For a reading in which the folders give the labels."""
    names, where, level = sorted(places.class_sizes), str(search.source), places.layout.level
    if not names and level:
        raise UsageError(
            f"No image in {where} has a folder at --label-level {level}: one is in "
            f"{max(places.class_folders) or '.'!r}. The level counts from INPUT, or from the split's folder.",
            Candidate(label_level=None),
        )
    if level:
        return
    everything, root = sample.named(UNCLAIMED), search.source.root
    images = [name for name in everything if is_training(places.layout.split_of(folder_of(name)))] or everything
    if not names:
        evidence = f"The images in {where} are not in one folder per class, and no file gives their labels."
        raise UsageError(
            f"{evidence} --labels-from names one that lies elsewhere.", *readings_of_names(images, everything, root)
        )
    are_formats = all(map(is_format_folder, names)) and any("image" in name.lower() for name in names)
    is_container = len(names) == 1 and not (search.options.labels_from or search.source.names)
    if are_formats or (is_container and (_is_no_class(places, sample) or has_classes_in_names(images))):
        raise UsageError(
            f"The folders in {where} ({some_of(names, len(names))}) are no classes, and no labels were recognised "
            "there. --labels-from or --annotations names any that lie elsewhere.",
            *readings_of_names(images, everything, root),
            Candidate("if they are classes", label_level=_level_of(places.layout, max(places.class_folders))),
        )


def _is_no_class(places: Places, sample: FileSample) -> bool:
    """Of the only one that there would be. Beside a README or scripts, it is just where a project keeps its images."""
    (name,), folder = places.class_sizes, max(places.class_folders)
    if _HOLDS_ANYTHING.fullmatch(name) or is_format_folder(name) or any(map(is_side_folder, parts_of(folder))):
        return True
    return not places.layout.splits and any(not file.folder and file.kind in _OF_A_PROJECT for file in sample.files)


def _level_of(layout: FolderLayout, folder: str) -> int:
    """The --label-level that gives the default reading."""
    above = len(parts_of(folder)) - len(layout.from_class(folder))
    return above + 1 - (len(layout.wrapper) + 1 if layout.splits and not layout.is_class_first else 0)


def check_class_level(layout: FolderLayout, folders: Mapping[str, int], search: LabelSearch) -> None:
    """Without --label-level, the first folder is the class only if no other reading is as likely."""
    found = {folder: parts for folder in sorted(folders) if (parts := layout.from_class(folder))}
    _check_spellings(layout, found, str(search.source))
    if deeper := _deeper_classes(found, folders):
        example = max(deeper, key=lambda folder: len(found[folder]))
        raise UsageError(
            f"The images in {search.source} lie in folders within folders, such as {example}, and it is not clear "
            "which is the class.",
            *_parts_of_the_input(layout, folders, found, search),
            *(Candidate(label_level=level) for level in _likely_levels(found, _level_of(layout, example))),
        )
    _check_odd_classes(layout, folders, found, search)


def _check_spellings(layout: FolderLayout, found: Mapping[str, Parts], where: str) -> None:
    spellings = defaultdict[tuple[Parts, str], set[str]](set)
    for folder, parts in found.items():
        spellings[parts_of(folder)[: -len(parts)], class_name(parts[0])].add(unicodedata.normalize("NFC", parts[0]))
    if alike := next((sorted(names) for names in spellings.values() if len(names) > 1), None):
        raise UsageError(
            f"The folders {alike[0]!r} and {alike[1]!r} in {where} would be one class. If they are two, rename one.",
            Candidate("if they are one", label_level=_level_of(layout, next(iter(found)))),
        )


def _inner_names(found: Mapping[str, Parts]) -> dict[str, set[str]]:
    """What lies in each class's folder. An empty name stands for its own images."""
    inner = defaultdict[str, set[str]](set)
    for top, *rest in found.values():
        inner[top].add("/".join(part for part in rest if not CONTAINER.fullmatch(part)))
    return inner


def _deeper_classes(found: Mapping[str, Parts], folders: Mapping[str, int]) -> list[str]:
    """The folders below those of the classes, if they may be classes themselves."""
    deeper = [folder for folder, parts in found.items() if not all(map(CONTAINER.fullmatch, parts[1:]))]
    hold_most = 2 * sum(folders[folder] for folder in deeper) > sum(folders[folder] for folder in found)
    are_several = len({found[folder][-1] for folder in deeper}) > 1
    divide_a_class = any(len(names) > 1 and "" not in names for names in _inner_names(found).values())
    return deeper if (hold_most and are_several) or divide_a_class else []


def _likely_levels(found: Mapping[str, Parts], first: int) -> list[int | str]:
    """Names such as batch1 and video_07 are seldom classes, and nor is a folder that only some classes have."""
    inner = _inner_names(found)
    below = set[str]().union(*inner.values()) - {""}
    own_images = sum("" in names for names in inner.values())
    is_first = (_are_numbered(below) and not _are_numbered(inner)) or 2 * own_images > len(inner)
    # Where each folder of images is called images, the class is the one above it.
    last = -2 if all(len(parts) > 1 and CONTAINER.fullmatch(parts[-1]) for parts in found.values()) else -1
    return [first, last, "path"] if is_first else [last, first, "path"]


def _are_numbered(names: Collection[str]) -> bool:
    return all(re.search("[0-9]$", name) and not re.fullmatch("[0-9]{1,2}", name) for name in names)


def _parts_of_the_input(
    layout: FolderLayout, folders: Mapping[str, int], found: Mapping[str, Parts], search: LabelSearch
) -> Iterator[Candidate]:
    """Where one folder looks like the whole dataset, and the others like something else."""
    if layout.splits or layout.exports:
        return
    tree, root = FolderTree((FolderKey(name), images) for name, images in folders.items()), search.source.root
    sizes, inner = tree.sizes(layout.wrapper), _inner_names(found)
    originals = [name for name in sizes if not is_copy_folder(name)]
    if len(originals) == 1:
        yield Candidate("without the copies", input=root.real_path("/".join((*layout.wrapper, *originals))))
    body = tree.body()
    if len(body) > len(layout.wrapper):
        top = body[len(layout.wrapper)]
        are_others_flat = all(names == {""} for name, names in inner.items() if name != top)
        if are_others_flat and not _are_numbered(tree.children(body)):
            yield Candidate("for that folder alone", input=root.real_path("/".join(body)))


def other_dataset(places: Places, search: LabelSearch) -> Iterator[Candidate]:
    """The class folders, where most images lie in them without annotations."""
    bare = FolderTree((place, images) for place, images in places.counts.items() if not place.has_label)
    body = bare.body()
    has_classes = len(bare.children(body)) > 1 and not all(map(is_format_folder, bare.children(body)))
    if has_classes and bare.below[body] > 0.5 * sum(places.counts.values()):
        path = search.source.root.real_path("/".join(body))
        yield Candidate("for the class folders", input=path, labels_from="folder", targets=None)


def _check_odd_classes(
    layout: FolderLayout, folders: Mapping[str, int], found: Mapping[str, Parts], search: LabelSearch
) -> None:
    images = Counter[str]()
    for folder, parts in found.items():
        images[parts[0]] += folders[folder]
    odd = [name for name in images if CONTAINER.fullmatch(name) and not name.lower().startswith("un")]
    side = [] if search.source.selection.pattern else list(filter(is_side_folder, images))
    if 2 * len(side) <= len(images) and not all(map(may_be_side_folder, images)):
        odd += side
    if not odd or len(images) == 1 or (len(images) > _FEW_CLASSES and 4 * images[odd[0]] <= images.total()):
        return
    example = next(folder for folder, parts in found.items() if parts[0] == odd[0])
    candidates = [Candidate("if it is one", label_level=_level_of(layout, example))]
    others = [name for name in images if name not in odd]
    if not (layout.splits or layout.exports):
        picked = [others] if len(others) > 1 else [[name] for name, _ in images.most_common(2)]
        globs = ("/".join((*map(literal, layout.wrapper), one_of(names))) for names in picked)
        candidates[:0] = (Candidate("for a part alone", input=search.source.root.real_path(glob)) for glob in globs)
    if all(map(_HOLDS_ANYTHING.fullmatch, images)):
        candidates.insert(0, Candidate("for the images alone", labels_from="none"))
    raise UsageError(f"The folder {odd[0]!r} in {search.source} would become a class.", *candidates)


def check_classes_of_splits(places: Places, where: str) -> None:
    """For a held-out split that has the classes of training under other names, such as cat_test for cat."""
    by_split = defaultdict[str, set[str]](set)
    for folder in places.class_folders:
        by_split[SPLITS.get(split := places.layout.split_of(folder), split)].add(places.layout.class_of(folder))
    trained = by_split.pop("train", set()) - {""}
    renamed = dict[str, str]()
    for names in by_split.values() if len(trained) <= 1000 else ():
        own = _renamed(names - trained - {""}, trained - names)
        if 2 * len(own) >= len(names):
            renamed |= own
    if renamed:
        old, new = min(renamed.items())
        raise UsageError(
            f"The splits in {where} seem to name the same classes differently, such as {old!r} and {new!r}.",
            Candidate(class_map=",".join(f"{old}={new}" for old, new in sorted(renamed.items()))),
            Candidate("if they differ", label_level=_level_of(places.layout, max(places.class_folders))),
        )


def _renamed(names: Collection[str], classes: Collection[str]) -> dict[str, str]:
    """Each name with the one class whose words it has."""

    def words(name: str) -> set[str]:
        return set(re.findall(r"[^\W_]+", name.casefold())) - SPLITS.keys()

    known, found = {name: words(name) for name in classes}, {}
    for name in names:
        own = words(name)
        fitting = [each for each in known if known[each] == own] or [
            each for each in known if set() < known[each] < own
        ]
        if len(fitting) == 1:
            found[name] = fitting[0]
    return found if len(set(found.values())) == len(found) else {}

"""Folders of pictures that lie beside a dataset and are no part of it, such as a README's figures or a run's plots.

They are left out, and the summary names them. Where that is doubtful they stay, and the other checks decide.
"""

import re
import statistics
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from urllib.parse import unquote

from shardwright.core.splits import is_split_name, is_training, split_in, split_in_path, split_kind, words_of
from shardwright.core.text import some_of
from shardwright.core.vocabulary import (
    is_generic,
    is_set_aside,
    is_side_folder,
    is_stage_of_labelling,
    may_be_side_folder,
    names_a_collection,
)
from shardwright.discovery.file_sample import CLAIMED, UNCLAIMED
from shardwright.discovery.listing_counts import FolderKey, ListingCounts
from shardwright.labels.base import LabelSearch
from shardwright.labels.folders import Parts, alike_splits, children_of, parts_of
from shardwright.labels.search_area import folder_of, is_format_folder

# Shares of all images. A folder whose name says what it is may hold more than one that is only out of place.
_NAMED, _UNLABELLED, _OUT_OF_PLACE = 0.5, 0.1, 0.02
_SMALL = 0.25  # of a class
_FEW, _FIGURES, _MOST_FOLDERS = 1, 20, 1000
_BACKGROUNDS = re.compile(r"(?i)(^|[/ _-])(no|non|not|neg|bg|without)($|[/ _-])|negativ|background|empty|normal")


@dataclass(frozen=True)
class Strays:
    trees: tuple[str, ...] = ()  # with all that is below them
    loose: tuple[str, ...] = ()  # only the images that lie directly in them
    split_folders: frozenset[str] = frozenset()  # of --split-folders, outside which everything is left out

    def __bool__(self) -> bool:
        return bool(self.trees or self.loose or self.split_folders)

    def has(self, folder: str) -> bool:
        if self.split_folders:
            return self.split_folders.isdisjoint(parts_of(folder))
        return folder in self.loose or any(f"{folder}/".startswith(f"{tree}/") for tree in self.trees)

    def __str__(self) -> str:
        """Completes "3 images"."""
        if self.split_folders:
            return "outside --split-folders"
        names = [*self.trees, *(folder or "the top folder" for folder in self.loose)]
        return f"apart from the dataset, in {some_of(names, len(names))}"


def find_strays(seen: ListingCounts, search: LabelSearch, has_rows: bool) -> Strays:
    """`has_rows` is whether a table or annotations give the labels."""
    options, source = search.options, search.source
    if options.split_folders:
        given = Strays(split_folders=frozenset(name for name, _ in options.split_folders))
        return Strays() if all(given.has(place.folder) for place in seen.places) else given
    is_picked = bool(source.names or source.selection.pattern)
    if is_picked or source.has_own_labels or not seen.has_every_place:
        return Strays()
    if options.unannotated == "skip" and has_rows:
        return _splits_of_other_work(seen.places)
    if options.unannotated or (isinstance(options.label_level, int) and options.label_level > 0):
        return Strays()
    is_project = any(not file.folder and file.name.lower().startswith("readme") for file in seen.sample.files)
    if has_rows:
        strays = _without_labels(seen.places, is_project)
    else:
        strays = _beside_class_folders(seen.places, _illustrations(seen, search, is_project))
    return strays if len(strays.trees) + len(strays.loose) <= _MOST_FOLDERS else Strays()


def without_strays(seen: ListingCounts, strays: Strays, has_rows: bool) -> ListingCounts:
    """Beside labelled images, a folder that is only out of place stays in the sample: it may have unread labels."""
    if not strays:
        return seen
    unwanted = replace(strays, loose=()) if has_rows else strays
    places = Counter({place: images for place, images in seen.places.items() if not strays.has(place.folder)})
    return replace(
        seen,
        places=places,
        left_out=seen.left_out + seen.places.total() - places.total(),
        sample=seen.sample.without(lambda file: file.kind in (CLAIMED, UNCLAIMED) and unwanted.has(file.folder)),
    )


class FolderTree:
    """How many images lie in each folder, and in or below it."""

    def __init__(self, places: Iterable[tuple[FolderKey, int]]) -> None:
        self.inside, self.below = Counter[Parts](), Counter[Parts]()
        for place, images in places:
            self.inside[parts_of(place.folder)] += images
        for parts, images in self.inside.items():
            for depth in range(len(parts) + 1):
                self.below[parts[:depth]] += images
        self._children = children_of(map("/".join, self.inside))

    def children(self, parts: Parts) -> list[str]:
        return sorted(self._children.get(parts, ()))

    def sizes(self, parts: Parts) -> dict[str, int]:
        """Of its children."""
        return {name: self.below[*parts, name] for name in self.children(parts)}

    def shared_depth(self, parts: Parts) -> int:
        """How far down the path there are still images in or below its folders. The tree must have some."""
        return max(depth for depth in range(len(parts) + 1) if self.below[parts[:depth]])

    def body(self) -> Parts:
        """The deepest folder that holds most of the images in several folders of its own. It may be the top."""
        parts, found = Parts(), Parts()
        while sizes := self.sizes(parts):
            if len(sizes) > 1:
                found = parts
            largest = max(sizes, key=sizes.__getitem__)
            if sizes[largest] <= 0.6 * self.below[()] or is_split_name(largest):
                break
            parts = (*parts, largest)
        return found


def _labelled_tree(places: Mapping[FolderKey, int]) -> FolderTree:
    return FolderTree((place, n) for place, n in places.items() if place != FolderKey(place.folder))


def _without_labels(places: Mapping[FolderKey, int], is_project: bool) -> Strays:
    """Whole folders that no annotation, table or list mentions."""
    everything, labelled = FolderTree(places.items()), _labelled_tree(places)
    if not labelled.inside:
        return Strays()
    splits = {split_kind(split_in_path("/".join(parts))) for parts in labelled.inside}
    named, likely, trees, loose = set[Parts](), set[Parts](), set[Parts](), set[Parts]()
    for parts in everything.inside.keys() - labelled.inside.keys():
        depth = labelled.shared_depth(parts)
        home, rest = parts[:depth], parts[depth:]
        if split_in_path("/".join(home)) and not any(map(is_split_name, labelled.children(home))):
            continue  # it lies in a split
        is_stage = len(rest) == 1 and is_stage_of_labelling(rest[0])
        are_figures = is_project and everything.inside[parts] <= _FIGURES and all(map(may_be_side_folder, parts))
        if side := next((at for at, name in enumerate(rest, 1) if is_side_folder(name)), None):
            named.add((*home, *rest[:side]))
        elif is_stage or are_figures:
            likely.add(parts)
        elif not rest:
            loose.add(parts)
        elif not _may_belong(home, "/".join(rest), labelled, splits):
            trees.add(parts)
    total = everything.below[()]
    if sum(everything.below[parts] for parts in named) > _NAMED * total:
        named.clear()
    if sum(everything.inside[parts] for parts in likely) > (1 - _UNLABELLED) * total:
        likely.clear()
    if sum(everything.inside[parts] for parts in trees | loose) > max(1, _UNLABELLED * total):
        return Strays(_paths(named), _paths(likely))
    return Strays(_paths(named), _paths(likely | trees | loose))


def _splits_of_other_work(places: Mapping[FolderKey, int]) -> Strays:
    """--unannotated skip keeps a held-out split without labels. One such as results/test is not of this dataset."""
    labelled = _labelled_tree(places)
    if not labelled.inside:
        return Strays()
    trees = set[Parts]()
    for parts in {parts_of(place.folder) for place in places}:
        depth = labelled.shared_depth(parts)
        if len(parts) < depth + 2 or not split_in_path("/".join(parts[depth + 1 :])):
            continue
        name = parts[depth]
        if is_side_folder(name) or not (split_in(name) or names_a_collection(name) or is_stage_of_labelling(name)):
            trees.add(parts[: depth + 1])
    return Strays(_paths(trees)) if len(trees) <= _MOST_FOLDERS else Strays()


def _may_belong(home: Parts, folder: str, labelled: FolderTree, splits: set[str]) -> bool:
    """As backgrounds, as a split without labels, or as one of several folders that are alike."""
    split = split_kind(split_in_path(folder))
    if _BACKGROUNDS.search(folder) or (split and not is_training(split) and split not in splits):
        return True
    alike = [name for name in labelled.children(home) if not (split_in(name) or is_format_folder(name))]
    return len(alike) > 1 or bool(home and labelled.inside[home])


def _illustrations(seen: ListingCounts, search: LabelSearch, is_project: bool) -> set[Parts]:
    """The folders whose few pictures the README all shows, and the top one if it has a few beside a README."""
    if not is_project:
        return set()
    readmes = (file.name for file in seen.sample.files if file.name.lower().startswith("readme") and not file.folder)
    text = unquote("".join(search.input.head(name, 1 << 20).decode(errors="replace") for name in readmes))
    shown = Counter(folder_of(name) for name in seen.sample.named(UNCLAIMED) if name in text)
    few = _SMALL * seen.images
    found = {parts_of(folder) for folder, images in shown.items() if images == seen.places[FolderKey(folder)] <= few}
    return found | {()} if 0 < seen.places[FolderKey("")] <= min(few, _FIGURES) else found


def _beside_class_folders(places: Mapping[FolderKey, int], illustrations: set[Parts]) -> Strays:
    """On the way from the top to the splits or the classes."""
    tree, parts = FolderTree(places.items()), Parts()
    trees, loose = set[Parts](), set[Parts]()
    while names := tree.children(parts):
        strays = set(_stray_children(tree, parts))
        if len(shown := [name for name in names if (*parts, name) in illustrations]) == 1:  # more would be classes
            strays.update(name for name in shown if not (split_in(name) or tree.children((*parts, name))))
        trees.update((*parts, name) for name in strays)
        kept = [name for name in names if name not in strays]
        is_wrapper = len(kept) == 1 and not split_in(kept[0])
        if is_wrapper and tree.children((*parts, *kept)) and 0 < tree.inside[parts] <= _UNLABELLED * tree.below[()]:
            loose.add(parts)
        if parts in illustrations:
            loose.add(parts)
        if not is_wrapper:
            break
        parts = (*parts, *kept)
    return Strays(_paths(trees), _paths(loose))


def _stray_children(tree: FolderTree, parts: Parts) -> Iterator[str]:
    sizes = tree.sizes(parts)
    largest = max(sizes, key=sizes.__getitem__)
    splits = list(alike_splits(sizes))
    holds_the_dataset = 2 * sizes[largest] > tree.below[parts] and len(tree.children((*parts, largest))) > 0
    if not splits:
        yield from _set_aside(tree, parts)
    if splits or holds_the_dataset:
        yield from _beside_the_dataset(tree, parts, splits or [largest])
    else:
        yield from _beside_classes(sizes, largest)


def _set_aside(tree: FolderTree, parts: Parts) -> list[str]:
    """Beside a single folder of images, unlabeled may be the other class, as of bottles."""
    names = tree.children(parts)
    others = [name for name in names if not (is_set_aside(name) or may_be_side_folder(name))]
    has_classes = len(others) > 1 or any(len(tree.children((*parts, name))) > 1 for name in others)
    # A folder with folders in it may be the dataset itself.
    return [name for name in names if has_classes and is_set_aside(name) and not tree.children((*parts, name))]


def _beside_the_dataset(tree: FolderTree, parts: Parts, own: list[str]) -> Iterator[str]:
    """`own` are its splits, or the one folder that holds it."""
    sizes = tree.sizes(parts)
    size = sum(sizes[name] for name in own)
    classes = {name for top in own for name in tree.children((*parts, top))}
    others = [name for name in sizes if name not in own and not split_in(name)]
    unnamed = [name for name in others if not may_be_side_folder(name)]
    # Beside a folder with folders in it, a small one may be a rare class. Beside splits it cannot.
    has_splits = len(own) > 1 or bool(alike_splits(classes))
    are_few = has_splits and sum(sizes[name] for name in unnamed) <= max(_FEW, _OUT_OF_PLACE * size)
    # Nor can it beside a folder that is called a dataset.
    is_named = len(classes) > 1 and len(own) == 1 and (is_generic(own[0]) or "dataset" in words_of(own[0]))
    are_small = is_named and sum(sizes[name] for name in unnamed) <= _UNLABELLED * size
    for name in others:
        has_its_classes = not classes.isdisjoint(tree.children((*parts, name)))
        is_unlike = not has_its_classes and name not in classes
        if is_side_folder(name):
            is_plainly_apart = (has_splits or is_named) and is_unlike
            if sizes[name] <= (size if is_plainly_apart else _SMALL * size):
                yield name
        elif name not in unnamed:
            if sizes[name] <= (_SMALL if _is_no_class(name) else _UNLABELLED) * size and not has_its_classes:
                yield name
        elif (are_few and not tree.children((*parts, name))) or (are_small and is_unlike):
            yield name


def _beside_classes(sizes: Mapping[str, int], largest: str) -> Iterator[str]:
    """A name such as screenshots may be a rare class, so that folder has to be far smaller than any other."""
    classes = [size for name, size in sizes.items() if name == largest or not may_be_side_folder(name)]
    usual, least = statistics.median(classes), min(classes)
    if 2 * len(classes) < len(sizes) and len(classes) > 1:
        return
    for name, size in sizes.items():
        if _is_no_class(name):
            limit = _SMALL * usual
        else:
            is_the_rest = name.lower().startswith(("other", "misc"))
            limit = least / 10 if may_be_side_folder(name) and not is_the_rest else 0
        if size <= limit:
            yield name


def _is_no_class(name: str) -> bool:
    return is_side_folder(name) or name.lower() in ("images", "img", "imgs", "pics")


def _paths(folders: Iterable[Parts]) -> tuple[str, ...]:
    return tuple(sorted(map("/".join, folders)))

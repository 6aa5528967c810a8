"""Stops a build whose folders have two readings, and proposes each. Every check raises UsageError."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping

from shardwright.core.errors import Candidate, UsageError
from shardwright.core.names import class_name
from shardwright.core.patterns import literal
from shardwright.core.splits import SPLITS
from shardwright.core.text import some_of
from shardwright.core.vocabulary import (
    has_mask_word,
    is_generic,
    is_side_folder,
    is_unnamed,
    may_be_side_folder,
    names_a_collection,
    version_in,
)
from shardwright.discovery.class_levels import check_deeper_classes, default_level, paths_from_class
from shardwright.discovery.file_sample import UNCLAIMED, FileSample, spread
from shardwright.discovery.name_labels import ALONE, has_classes_in_names
from shardwright.discovery.pixel_looks import Looks
from shardwright.discovery.places import Places
from shardwright.discovery.split_checks import one_of
from shardwright.discovery.strays import FolderTree
from shardwright.discovery.unlabelled import has_no_classes, no_labels
from shardwright.labels.base import LabelSearch
from shardwright.labels.file_names import label_from_filename
from shardwright.labels.folders import CONTAINER, FolderLayout, Parts, parts_of
from shardwright.labels.search_area import folder_of, is_format_folder

_FEW_CLASSES, _FEW_SOURCES, _LOOKED_AT = 10, 3, 4


def check_has_classes(places: Places, sample: FileSample, search: LabelSearch) -> None:
    """For a reading in which the folders give the labels."""
    level, example = places.layout.level, max(places.class_folders)
    if level and not places.class_sizes:
        raise UsageError(
            f"No image in {search.source} has a folder at --label-level {level}: one is in "
            f"{example or '.'!r}. The level counts from INPUT, or from the split's folder.",
            Candidate(label_level=None),
        )
    if level:
        return
    if not search.options.labels_from:
        _check_folders_of_masks(places, sample, search)
    if has_no_classes(places, sample, search):
        as_classes = Candidate("if they are classes", label_level=default_level(places.layout, example))
        raise no_labels(places, sample, search, as_classes)


def _check_folders_of_masks(places: Places, sample: FileSample, search: LabelSearch) -> None:
    """Beside no_mask, a folder called mask holds photographs. So the pixels decide."""
    root, class_of = search.source.root, places.layout.class_of
    for name in list(filter(has_mask_word, places.class_sizes))[:_FEW_CLASSES]:
        own = _images_of_class(name, places, sample)
        others = [image for image in sample.named(UNCLAIMED) if class_of(folder_of(image)) != name]
        looks = Looks(root)
        are_flat = bool(own) and all(map(looks.is_flat, spread(own, _LOOKED_AT)))
        if are_flat and not any(map(looks.is_flat, spread(others, _LOOKED_AT))):
            raise UsageError(
                f"The pictures in {root.real_path(folder_of(own[0]))} look like masks, and no images were found that "
                "they belong to. Give those images as INPUT and the masks as --annotations. --labels-from folder makes "
                "them a class."
            )


def _images_of_class(name: str, places: Places, sample: FileSample) -> list[str]:
    return [image for image in sample.named(UNCLAIMED) if places.layout.class_of(folder_of(image)) == name]


def check_class_level(layout: FolderLayout, folders: Mapping[str, int], search: LabelSearch) -> None:
    """Without --label-level, the first folder is the class only if no other reading is as likely."""
    found = paths_from_class(layout, folders)
    _check_spellings(layout, found, str(search.source))
    check_deeper_classes(layout, folders, found, search)
    _check_odd_classes(layout, folders, found, search)


def check_classes_in_names(places: Places, sample: FileSample, search: LabelSearch) -> None:
    """For a few folders, such as two writers', whose files all have the same many classes in their names."""
    if len(places.class_sizes) > _FEW_SOURCES or search.options.labels_from or search.source.selection.pattern:
        return
    images, by_folder = sample.named(UNCLAIMED), defaultdict[str, set[str]](set)
    for image in images:
        by_folder[places.layout.class_of(folder_of(image))].add(label_from_filename(image))
    if len(by_folder) < 2 or not has_classes_in_names(images):
        return
    shared = set.intersection(*by_folder.values())
    if len(shared) >= _FEW_CLASSES and 2 * len(shared) > len(set.union(*by_folder.values())):
        level = default_level(places.layout, max(places.class_folders))
        raise UsageError(
            f"The folders in {search.source} ({some_of(sorted(by_folder), len(by_folder))}) would be the classes, but "
            f"the files in each are named for the same things, such as {some_of(sorted(shared), len(shared))}.",
            Candidate("if the names are the classes", labels_from="filename"),
            Candidate("if the folders are", label_level=level),
        )


def check_editions(places: Places, sample: FileSample, search: LabelSearch) -> None:
    """For folders such as v1 and v2, or 64 and 128, which may hold one set of images several times."""
    names = list(places.class_sizes)
    if not 1 < len(names) <= _FEW_CLASSES or search.options.labels_from or search.source.selection.pattern:
        return
    if all(map(version_in, names)):
        named_like = "versions"
        one_alone = _one_edition("for the latest alone", max(names, key=version_in), places, search)
    elif _are_sizes(places, sample, search):
        named_like = "the sizes of their pictures"
        one_alone = _one_edition("for the largest alone", max(names, key=int), places, search)
    else:
        return
    raise UsageError(
        f"The folders in {search.source} ({some_of(sorted(names), len(names))}) would be the classes, but they are "
        f"named like {named_like}.",
        *one_alone,
        Candidate("if they are classes", labels_from="folder"),
        ALONE,
    )


def _one_edition(purpose: str, name: str, places: Places, search: LabelSearch) -> Iterator[Candidate]:
    """Nothing where a split lacks that folder, since the command would lose the split."""
    layout, root = places.layout, search.source.root
    splits = {layout.split_of(folder) for folder in places.class_folders if layout.class_of(folder) == name}
    if splits != places.splits or layout.exports or layout.has_classes_beside_splits:
        return
    if layout.splits and not layout.is_class_first:
        glob = "/".join((*map(literal, layout.wrapper), "*", name))
        yield Candidate(purpose, input=root.real_path(glob), labels_from="none")
    else:
        yield Candidate(purpose, input=root.real_path("/".join((*layout.wrapper, name))))


def _are_sizes(places: Places, sample: FileSample, search: LabelSearch) -> bool:
    """Numbers are ordinary classes, so the pixels decide."""
    if not all(re.fullmatch("[0-9]{2,4}", name) for name in places.class_sizes):
        return False
    looks = Looks(search.source.root)
    for name in places.class_sizes:
        own = _images_of_class(name, places, sample)
        if not own or not all(looks.has_side(image, int(name)) for image in spread(own, _LOOKED_AT)):
            return False
    return True


def _check_spellings(layout: FolderLayout, found: Mapping[str, Parts], where: str) -> None:
    spellings = defaultdict[tuple[Parts, str], set[str]](set)
    for folder, parts in found.items():
        spellings[parts_of(folder)[: -len(parts)], class_name(parts[0])].add(unicodedata.normalize("NFC", parts[0]))
    if alike := next((sorted(names) for names in spellings.values() if len(names) > 1), None):
        raise UsageError(
            f"The folders {alike[0]!r} and {alike[1]!r} in {where} would be one class. If they are two, rename one.",
            Candidate("if they are one", label_level=default_level(layout, next(iter(found)))),
        )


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
    odd += (name for name in images if is_generic(name) and name not in odd and not search.options.labels_from)
    if not (search.options.labels_from or search.source.selection.pattern) and len(images) > 2:
        odd += (name for name in images if is_unnamed(name) or _is_pool(name, images))
    side = [] if search.source.selection.pattern else list(filter(is_side_folder, images))
    if 2 * len(side) <= len(images) and not all(map(may_be_side_folder, images)):
        odd += side
    if not odd or len(images) == 1 or (len(images) > _FEW_CLASSES and 4 * images[odd[0]] <= images.total()):
        return
    example = next(folder for folder, parts in found.items() if parts[0] == odd[0])
    candidates = [Candidate("if it is one", label_level=default_level(layout, example))]
    others = [name for name in images if name not in odd]
    if not (layout.splits or layout.exports):
        picked = [others] if len(others) > 1 else [[name] for name, _ in images.most_common(2)]
        globs = ("/".join((*map(literal, layout.wrapper), one_of(names))) for names in picked)
        candidates[:0] = (Candidate("for a part alone", input=search.source.root.real_path(glob)) for glob in globs)
    if all(map(names_a_collection, images)) and len(others) < 2:
        candidates.insert(0, ALONE)
    raise UsageError(f"The folder {odd[0]!r} in {search.source} would become a class.", *candidates)


def _is_pool(name: str, images: Counter[str]) -> bool:
    """A class may be called all, so the folder must also have as many images as the others together."""
    return name.lower() == "all" and 2 * images[name] == images.total()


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
            Candidate("if they differ", label_level=default_level(places.layout, max(places.class_folders))),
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

"""What the folders of the images stand for, and which splits have labels."""

import struct
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from shardwright.core.names import label_kind, number
from shardwright.core.patterns import SPLIT_WILDCARD, names_in
from shardwright.core.splits import is_training
from shardwright.discovery.listing_counts import FolderKey
from shardwright.labels.base import LabelSearch
from shardwright.labels.folders import FolderLayout, export_layout, find_layout, given_layout, parts_of
from shardwright.labels.found_tables import column_of_classes, first_cells
from shardwright.labels.search_area import SearchArea
from shardwright.labels.table import TableReader
from shardwright.storage.selection import Selection


@dataclass(frozen=True)
class Places:
    """How many images there are in each, under one reading of the folders."""

    counts: Mapping[FolderKey, int]
    layout: FolderLayout
    folder_inputs: tuple[str, ...] = ()  # the starts of the names whose folder is the class. "" is for all.

    def split_of(self, place: FolderKey) -> str:
        return self.layout.split_of(place.folder, place.split)

    def takes_folder(self, place: FolderKey) -> bool:
        return f"{place.folder}/".startswith(self.folder_inputs)

    @property
    def splits(self) -> set[str]:
        return set(map(self.split_of, self.counts))

    @property
    def class_folders(self) -> Counter[str]:
        """With the images whose class they give."""
        return by_folder({place: images for place, images in self.counts.items() if self.takes_folder(place)})

    @property
    def class_sizes(self) -> Counter[str]:
        sizes = Counter[str]()
        for folder, images in self.class_folders.items():
            if self.layout.split_of(folder) and (name := self.layout.class_of(folder)):
                sizes[name] += images
        return sizes

    @property
    def unlabelled_splits(self) -> frozenset[str]:
        """Such as a competition's test set. A training split without labels is a mistake."""
        labelled = set()
        for place in self.counts:
            if self.layout.from_class(place.folder) if self.takes_folder(place) else place.has_label:
                labelled |= {self.split_of(place), self.layout.split_of(place.folder)}
        return frozenset(split for split in self.splits - labelled if labelled and split and not is_training(split))

    @property
    def needing_no_row(self) -> int:
        """How many of the images that have none."""
        unlabelled = self.unlabelled_splits
        bare = ((place, images) for place, images in self.counts.items() if not place.has_row)
        return sum(
            n for place, n in bare if self.takes_folder(place) or self.layout.split_of(place.folder) in unlabelled
        )


def by_folder(counts: Mapping[FolderKey, int]) -> Counter[str]:
    folders = Counter[str]()
    for place, images in counts.items():
        folders[place.folder] += images
    return folders


def find_places(counts: Mapping[FolderKey, int], search: LabelSearch, rule: str, is_annotated: bool) -> Places:
    options, folders, inputs = search.options, by_folder(counts), search.source.names
    if options.split_folders:
        layout = given_layout(folders, dict(options.split_folders), options.label_level, is_annotated)
    elif stated := _folders_of_split_wildcard(counts, search):
        layout = replace(given_layout(folders, stated, options.label_level, is_annotated), is_given=False)
    elif is_annotated:
        layout = export_layout(folders, options.splits_from != "none")
    else:
        layout = find_layout(folders, options.label_level, options.splits_from != "none", inputs)
    if rule == "folder":
        return Places(counts, layout, ("",))
    if is_annotated:
        return Places(counts, layout)
    places = Places(counts, layout, _inputs_of_class_folders(counts, layout, search) if rule == "table" else ())
    if options.states_splits or places.folder_inputs or places.unlabelled_splits:
        return places
    # Where folders give no labels, one alone is no split.
    layout = find_layout(folders, None, options.splits_from != "none", inputs)
    return Places(counts, FolderLayout() if layout.wrapper and len(layout.splits) == 1 else layout)


def _folders_of_split_wildcard(counts: Mapping[FolderKey, int], search: LabelSearch) -> dict[str, str]:
    """Each with its split. They are no classes."""
    found: dict[str, str] = {}
    for start, glob in search.input_globs:
        parts = glob.split("/")
        depth = next((at for at, part in enumerate(parts) if SPLIT_WILDCARD in names_in(part)), None)
        if depth is None or "**" in parts[:depth]:
            continue
        for place in (place for place in counts if f"{place.folder}/".startswith(start)):
            found |= dict.fromkeys(parts_of(place.folder.removeprefix(start))[depth : depth + 1], place.split)
    return found


def _inputs_of_class_folders(
    counts: Mapping[FolderKey, int], layout: FolderLayout, search: LabelSearch
) -> tuple[str, ...]:
    """Those of several that have no table, beside others that have one."""
    if not search.source.names:
        return _splits_of_class_folders(counts, layout, search)
    root, options = search.source.root, search.options
    tables = [root.name_of(file.path) for file in search.label_files]
    if options.targets or None in tables:  # a table that lies in no input is for them all
        return ()
    found = []
    for start in (f"{name}/" for name in search.source.names):
        own = [place for place in counts if f"{place.folder}/".startswith(start)]
        has_classes = len({layout.class_of(place.folder) for place in own}) > 1
        has_table = any(place.has_row for place in own) or any(str(name).startswith(start) for name in tables)
        if own and not has_table and (has_classes or not tables):
            found.append(start)
    return tuple(found)


def _splits_of_class_folders(
    counts: Mapping[FolderKey, int], layout: FolderLayout, search: LabelSearch
) -> tuple[str, ...]:
    """Those that a table leaves out, where it gives their classes to the images of another split."""
    found, classes = [], set[str]()
    for top in layout.splits if search.label_files and not search.options.targets else ():
        start = "/".join((*layout.wrapper, top, ""))
        own = [place for place in counts if f"{place.folder}/".startswith(start)]
        names = {layout.class_of(place.folder) for place in own}
        if len(names) > 1 and not any(place.has_row for place in own):
            found.append(start)
            classes |= names
    has_rows = any(place.has_row for place in counts)
    if found and (not has_rows or any(table.keys for table in TableReader.recognise(search))):
        return ()  # the folders are keys, such as patients
    tables = (first_cells(SearchArea(Selection(file.folder)), file.name, search.options) for file in search.label_files)
    return tuple(found) if found and all(column_of_classes(table, classes) for table in tables) else ()


def folder_kinds(places: Places) -> Counter[str]:
    """As `ColumnFacts.kinds`, of the class folders' names."""
    names = places.class_sizes
    values = [struct.pack("f", value) for value in map(number, names) if value is not None]
    are_versions = len(set(values)) < len(values)  # as numbers, 1.1 and 1.10 would be one label
    kinds = Counter[str]()
    for name, images in names.items():
        kinds["word" if are_versions else label_kind(name)] += images
    return kinds

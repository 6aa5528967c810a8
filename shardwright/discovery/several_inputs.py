"""What joining several inputs takes beyond reading each: class folders beside labels, and a summary line for each."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from msgspec.structs import replace

from shardwright.core.filenames import extension
from shardwright.core.listing import File, Ignored, LabelNotes, LabelRow, ListingItem, RowOrigin
from shardwright.core.splits import split_order
from shardwright.core.text import count
from shardwright.discovery.evidence import UNCLAIMED, FileSample, check_evidence
from shardwright.discovery.folder_checks import check_class_level, check_split_words
from shardwright.discovery.listing_counts import FolderKey
from shardwright.features.labels import RawLabel
from shardwright.labels.annotations.base import AnnotationReader
from shardwright.labels.base import LabelReader, LabelSearch
from shardwright.labels.exports import InExport
from shardwright.labels.folders import find_layout
from shardwright.labels.search_area import folder_of
from shardwright.sources.base import Branch, Source
from shardwright.sources.combined import CombinedSource


def input_names(source: Source) -> Sequence[str]:
    return source.names if isinstance(source, CombinedSource) else ()


@dataclass(frozen=True)
class ClassFolders(LabelReader):
    """Gives rows for an input of class folders, since a build whose other inputs have rows needs one for each image."""

    position: int  # among the inputs

    @classmethod
    def recognise(cls, search: LabelSearch) -> Sequence[Self]:
        return ()

    def read(self, search: LabelSearch) -> Iterator[ListingItem]:
        names = defaultdict[tuple[str, str], list[str]](list)
        for item in search.source.list(Branch(place=(self.position,)), to_the_bottom=True):
            if isinstance(item, File | Ignored):
                names[folder_of(item.name), UNCLAIMED if isinstance(item, File) else extension(item.name)] += [
                    item.name
                ]
        folders = {folder: len(own) for (folder, kind), own in names.items() if kind == UNCLAIMED}
        top, sample = input_names(search.source)[self.position], FileSample.of(names)
        check_evidence(sample, sample.named(UNCLAIMED), dataclasses.replace(search, below=top), "table")
        layout = find_layout(folders, None, search.options.splits_from != "none", [top])
        for own, inside in layout.by_export(folders):
            if not (search.options.split_folders or search.options.splits_from):
                check_split_words(own, inside, True, top)
            check_class_level(own, inside, top)
        has_splits = any(own.splits for own, _ in layout.by_export(folders))  # otherwise its lists may give them
        for folder in folders:
            label, split = RawLabel(layout.class_of(folder)), layout.split_of(folder)
            for name in names[folder, UNCLAIMED] if split else ():
                yield LabelRow(name, label, split * has_splits, origin=RowOrigin(top, 0, name))
        yield LabelNotes((("Labels", "class folders"),))


def with_class_folders(readers: Sequence[LabelReader], search: LabelSearch) -> Sequence[LabelReader]:
    source, options = search.source, search.options
    if not isinstance(source, CombinedSource) or not source.names or options.has_label_rule or options.annotations:
        return readers
    read = {each.folder for each in readers if isinstance(each, InExport)}
    bare = [(at, name) for at, (name, own) in enumerate(source.parts) if name not in read and not own.has_own_labels]
    are_tables = all(isinstance(each, InExport) and not isinstance(each.reader, AnnotationReader) for each in readers)
    if not are_tables or len(bare) == len(source.parts):
        return readers
    return [*readers, *(InExport(name, ClassFolders(at)) for at, name in bare)]


def input_notes(
    names: Sequence[str], places: Mapping[FolderKey, int], split_of: Callable[[str, str], str]
) -> Iterator[LabelNotes]:
    """How many images each input has in each split."""
    for name in names:
        splits = Counter[str]()
        for place, images in places.items():
            if f"{place.folder}/".startswith(f"{name}/"):
                splits[split_of(place.folder, place.split) or "no split"] += images
        each = ", ".join(f"{split} {splits[split]:,}" for split in sorted(splits, key=split_order))
        yield LabelNotes(((f"In {name}", count(splits.total(), "image") + f" ({each})" * bool(each)),))


def with_ids_from_one(notes: Sequence[LabelNotes]) -> list[LabelNotes]:
    """For objects. A later input's class 0 must not move all the first one's ids up, nor its parent class join them."""
    first = next((each.declared.scope for each in notes if each.classes), "")
    has_zero = any(not id for each in notes if each.declared.scope == first for _, id in each.classes)

    def moved(own: LabelNotes) -> LabelNotes:
        if own.declared.has_parent_class:
            return replace(own, classes=tuple((name, id) for name, id in own.classes if id))
        is_in_the_way = not has_zero and any(not id for _, id in own.classes)
        return replace(own, classes=tuple((name, id + is_in_the_way) for name, id in own.classes))

    return [each if each.declared.scope == first else moved(each) for each in notes]

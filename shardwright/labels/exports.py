"""Several exports in one INPUT. Each has its own format, class list and splits."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from shardwright.core.listing import LabelNotes, ListingItem
from shardwright.core.splits import split_in, split_kind
from shardwright.labels.annotations.base import CLASS_LIST, AnnotationReader
from shardwright.labels.annotations.multi_image import FileForManyImages
from shardwright.labels.base import LabelReader, LabelSearch
from shardwright.labels.search_area import is_among_annotations, is_format_folder, is_image
from shardwright.sources.combined import CombinedSource, notes_in


@dataclass(frozen=True)
class InExport(LabelReader):
    folder: str
    reader: LabelReader

    @classmethod
    def recognise(cls, search: LabelSearch) -> Sequence[Self]:
        return ()

    def read(self, search: LabelSearch) -> Iterator[ListingItem]:
        for item in self.reader.read(search):
            yield notes_in(self.folder, item) if isinstance(item, LabelNotes) else item

    def split_lists(self) -> Mapping[str, str] | None:
        return self.reader.split_lists()


def find_exports(search: LabelSearch, formats: Sequence[type[AnnotationReader]]) -> list[LabelSearch]:
    """Nothing, unless INPUT is several paths or its folders each hold a whole export."""
    if search.annotations or search.options.has_label_rule:
        return []
    if isinstance(search.source, CombinedSource):
        return _inputs(search, search.source, formats)
    if not any(kind.is_seen(search) for kind in formats):
        return []
    searches = [dataclasses.replace(search, below=folder) for folder in search.input.export_folders()]
    seen = [(each, kinds) for each in searches if (kinds := [kind for kind in formats if kind.is_seen(each)])]
    if all(kinds[0].is_of_masks and _has_one_image(each) for each, kinds in seen):
        return []
    return [each for each, _ in seen] if all(_is_whole(each, kinds[0]) for each, kinds in seen) else []


def _inputs(
    search: LabelSearch, source: CombinedSource, formats: Sequence[type[AnnotationReader]]
) -> list[LabelSearch]:
    """Folders such as train and val, or images and labels, are one export, unless they differ in their format."""
    searches = [dataclasses.replace(search, below=name) for name, own in source.parts if not own.has_own_labels]
    kinds = [next((kind for kind in formats if kind.is_seen(each)), None) for each in searches]
    if all(is_format_folder(name) for name, _ in source.parts) and len(set(kinds) - {None}) < 2:
        return []
    # A held-out split may be images alone.
    return [
        each
        for each, kind in zip(searches, kinds, strict=True)
        if kind or not search.options.targets or split_kind(split_in(each.below) or "train") == "train"
    ]


def _has_one_image(search: LabelSearch) -> bool:
    """With its masks or labels, as in NAME/images and NAME/masks."""
    return sum(is_image(each.name) and not is_among_annotations(each.name) for each in search.input.first_entries) == 1


def _is_whole(search: LabelSearch, kind: type[AnnotationReader]) -> bool:
    """A folder of images with a file beside each could as well be a class."""
    names = [entry.name.removeprefix(f"{search.below}/") for entry in search.input.first_entries]
    has_structure = any(is_format_folder(name.partition("/")[0]) or CLASS_LIST.fullmatch(name) for name in names)
    return has_structure or issubclass(kind, FileForManyImages)

"""Several exports in one INPUT. Each has its own format, class list and splits."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from msgspec.structs import replace

from shardwright.core.listing import LabelNotes, ListingItem
from shardwright.core.splits import split_in
from shardwright.labels.annotations.base import CLASS_LIST, AnnotationReader
from shardwright.labels.annotations.multi_image import FileForManyImages
from shardwright.labels.base import LabelReader, LabelSearch
from shardwright.labels.search_area import is_format_folder
from shardwright.sources.combined import CombinedSource


@dataclass(frozen=True)
class InExport(LabelReader):
    folder: str
    reader: LabelReader

    @classmethod
    def recognise(cls, search: LabelSearch) -> Sequence[Self]:
        return ()

    def read(self, search: LabelSearch) -> Iterator[ListingItem]:
        for item in self.reader.read(search):
            if isinstance(item, LabelNotes):
                inferred = tuple((f"In {self.folder}", text) for _, text in item.inferred)
                item = replace(item, inferred=inferred, declared=replace(item.declared, scope=f"{self.folder}/"))
            yield item

    def split_lists(self) -> Mapping[str, str] | None:
        return self.reader.split_lists()


def find_exports(search: LabelSearch, formats: Sequence[type[AnnotationReader]]) -> list[LabelSearch]:
    """Nothing, unless INPUT is several paths or its folders each hold a whole export."""
    if search.annotations or search.options.has_label_rule:
        return []
    is_several = isinstance(search.source, CombinedSource)
    if not is_several and not any(kind.is_seen(search) for kind in formats):
        return []
    folders = search.input.export_folders()
    if isinstance(search.source, CombinedSource) and not all(split_in(name) == name for name, _ in search.source.parts):
        folders = [name for name, source in search.source.parts if not source.has_own_labels]
    searches = [dataclasses.replace(search, below=folder) for folder in folders]
    if is_several:
        return searches
    seen = [(each, kinds) for each in searches if (kinds := [kind for kind in formats if kind.is_seen(each)])]
    return [each for each, _ in seen] if all(_is_whole(each, kinds[0]) for each, kinds in seen) else []


def _is_whole(search: LabelSearch, kind: type[AnnotationReader]) -> bool:
    """A folder of images with a file beside each could as well be a class."""
    names = [entry.name.removeprefix(f"{search.below}/") for entry in search.input.first_entries]
    has_structure = any(is_format_folder(name.partition("/")[0]) or CLASS_LIST.fullmatch(name) for name in names)
    return has_structure or issubclass(kind, FileForManyImages)

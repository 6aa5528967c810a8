"""What a build needs of a label format."""

import functools
import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, TypeAlias

from shardwright.core.band_names import band_and_image, pattern_of_images
from shardwright.core.dicom_tags import is_dicom_keyword
from shardwright.core.listing import ListingItem
from shardwright.core.patterns import BAND_WILDCARD
from shardwright.labels.column_source import ColumnSource
from shardwright.labels.search_area import SearchArea, area_at, is_image
from shardwright.options.build import BuildOptions
from shardwright.sources.base import Source
from shardwright.storage import Folder
from shardwright.tables.table import cell_text, to_cell


@dataclass(frozen=True)
class LabelFile:
    folder: Folder
    name: str

    @property
    def path(self) -> str:
        return self.folder.path(self.name)


@dataclass(frozen=True)
class PartnerArea:
    """Where --pair says that partners are."""

    name: str
    area: SearchArea
    below: str = ""  # the one input that they are for, where each has its own


@dataclass(frozen=True)
class LabelSearch:
    """Where labels may be."""

    source: Source
    options: BuildOptions
    label_files: tuple[LabelFile, ...] = ()  # --labels-from
    annotations: Folder | None = None  # --annotations: a file, a folder or a glob
    annotations_by_input: tuple[tuple[str, Folder], ...] = ()  # in its place, where each input has its own
    partners: tuple[PartnerArea, ...] = ()
    below: str = ""  # the folder of one export, where INPUT has several
    target_fields: tuple[str, ...] = ()  # targets of --label-column that annotations may give as fields
    target_types: tuple[str, ...] = ()  # of those
    has_table_beside: bool = False  # the annotations

    def within(self, below: str) -> "LabelSearch":
        """For one export, or one of several inputs."""
        if below == self.below:
            return self
        annotations = dict(self.annotations_by_input).get(below) if self.annotations_by_input else self.annotations
        return replace(self, below=below, annotations=annotations)

    @property
    def scope(self) -> str:
        """What the names of its images start with."""
        return f"{self.below}/" if self.below else ""

    @functools.cached_property
    def for_annotations(self) -> "LabelSearch":
        """Without the label files and the columns that are meant for a table beside them."""
        options = self.options
        if not (options.named_targets or options.has_table_beside_annotations):
            return self
        own = options.changed(label_column=None, path_column=None if self.label_files else options.path_column)
        names = tuple(each.name for each in options.named_targets)
        found = replace(self, target_fields=names, target_types=tuple(each.type for each in options.named_targets))
        return replace(found, options=own, label_files=(), has_table_beside=bool(self.label_files))

    def field_text(self, name: str, value: Any) -> str:
        """Of one of `fields`, from its value in JSON."""
        type = dict(zip(self.target_fields, self.target_types, strict=True)).get(name)
        if type == "json":
            return json.dumps(value, ensure_ascii=False, default=float)
        return value if type == "text" and isinstance(value, str) else cell_text(to_cell(value))

    @property
    def fields(self) -> tuple[str, ...]:
        """What annotations are to give of each image beside its objects, if they have it."""
        return tuple(dict.fromkeys((*self.options.field_flags, *(() if self.has_table_beside else self.target_fields))))

    @property
    def needed_fields(self) -> dict[str, str]:
        """Those of `fields` that nothing else can give, each with the flag that names it."""
        if self.has_table_beside or self.target_fields:
            return {}
        return {name: flag for name, flag in self.options.field_flags.items() if not is_dicom_keyword(name)}

    def is_partner(self, root: Folder, name: str) -> bool:
        return any(each.area.name_of(root, name) is not None for each in self.partners)

    def is_image(self, name: str) -> bool:
        """Of a file of INPUT. A partner is none."""
        return is_image(name) and not self.is_partner(self.source.root, name)

    @property
    def first_images(self) -> list[str]:
        return [entry.name for entry in self.input.first_entries if self.is_image(entry.name)]

    @functools.cached_property
    def input(self) -> SearchArea:
        return SearchArea(self.source.selection, self.below)

    @functools.cached_property
    def input_globs(self) -> tuple[tuple[str, str], ...]:
        """Each with what the names of its images start with."""
        return tuple((start, pattern_of_images(glob)) for start, glob in self.file_globs)

    def band_of(self, file: str) -> tuple[str, str] | None:
        """With the name of its image, if {band} matches in a file of INPUT."""
        for start, glob in self.file_globs if BAND_WILDCARD in self.options.input_wildcards else ():
            if file.startswith(start) and (found := band_and_image(glob, file.removeprefix(start))):
                return found[0], start + found[1]
        return None

    @functools.cached_property
    def file_globs(self) -> tuple[tuple[str, str], ...]:
        """As `input_globs`, but with any {band}, which the names of images leave out."""
        found = ((f"{name}/" if name else "", own.selection.pattern) for name, own in self.source.inputs)
        return tuple((start, glob) for start, glob in found if glob and start.startswith(self.scope))

    @functools.cached_property
    def area(self) -> SearchArea:
        """Where annotations are looked for."""
        given = None if self.annotations_by_input and not self.below else self.annotations
        if len(self.label_files) == 1 and self.options.targets and not (given or self.options.named_targets):
            given = self.label_files[0].folder.sub(self.label_files[0].name)
        return area_at(given, self.source.selection) if given else self.input


class LabelReader(ABC):
    """One worker's share of the reading: a file that names many images. It is pickled."""

    gives_rows: ClassVar[bool] = True

    @classmethod
    @abstractmethod
    def recognise(cls, search: LabelSearch) -> "Sequence[Found]":
        """Nothing, if the labels are not in this format."""

    def read(self, search: LabelSearch) -> Iterator[ListingItem]:
        """Rows, which the join matches with images by their names, and notes on the whole."""
        raise NotImplementedError

    @property
    def key_fields(self) -> tuple[str, ...]:
        """The wildcards or DICOM tags whose values its rows have in place of the images' names."""
        return ()

    def wildcard_texts(self, search: LabelSearch) -> Mapping[str, str]:
        """What the named wildcards of --annotations match in the path of its file."""
        return {}

    @property
    def path(self) -> str:
        """Of its file, if it has one."""
        return ""

    def own_search(self, search: LabelSearch) -> LabelSearch:
        """The one that it reads with."""
        return search


Found: TypeAlias = LabelReader | ColumnSource  # a format with a file for each image is a source of its own

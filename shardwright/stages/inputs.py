"""The images and label files that a build reads. Nothing is touched until a worker, or a local check, asks."""

import functools
from dataclasses import dataclass

from shardwright.labels import find_readers
from shardwright.labels.base import LabelFile, LabelSearch
from shardwright.labels.classes import read_classes
from shardwright.model.names import class_name
from shardwright.model.options.build import BuildOptions
from shardwright.sources import open_source
from shardwright.sources.base import Source
from shardwright.storage import Folder, PathLike, Settings, folder_at


@dataclass(frozen=True)
class Inputs:
    given: Folder  # perhaps a glob
    output: Folder | None
    options: BuildOptions
    label_file: LabelFile | None
    classes_file: LabelFile | None
    annotations: LabelFile | None

    @classmethod
    def at(cls, path: PathLike, output: Folder | None, options: BuildOptions, s3: Settings) -> "Inputs":
        given = folder_at(path, s3)

        def locate(name: object) -> LabelFile | None:
            if not isinstance(name, str):
                return None
            folder, file = folder_at(name, s3).parent()
            is_in_input = not (folder.is_remote or given.is_remote or folder.stat(file)) and given.stat(name)
            return LabelFile(*(given.sub(name).parent() if is_in_input else (folder, file)))

        return cls(
            given, output, options, locate(options.label_file), locate(options.classes), locate(options.annotations)
        )

    @property
    def files(self) -> list[Folder]:
        return [self.given, *(file.folder for file in (self.label_file, self.classes_file, self.annotations) if file)]

    @functools.cached_property
    def source(self) -> Source:
        return open_source(self.given, self.output, self.options)

    @property
    def search(self) -> LabelSearch:
        annotations = self.annotations.folder.sub(self.annotations.name) if self.annotations else None
        return LabelSearch(self.source, self.options, self.label_file, annotations)

    def classes(self) -> tuple[str, ...] | None:
        if self.classes_file:
            return read_classes(self.classes_file, self.options.label_encoding)
        return tuple(map(class_name, self.options.classes)) if self.options.classes else None

    def check(self) -> None:
        """Raises UsageError for the mistakes that show without a listing."""
        self.classes()
        search = self.search
        for reader in find_readers(search) if self.label_file else ():
            next(reader.read(search), None)

    def may_have_rows(self) -> bool:
        """False only where that is certain without the network."""
        if self.label_file or self.annotations or not self.options.may_have_table or self.given.is_remote:
            return self.options.may_have_table
        return bool(find_readers(self.search))

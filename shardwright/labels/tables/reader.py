"""A table of labels: the one that --labels-from names, or Hugging Face's metadata files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

from shardwright.labels.base import LabelFile, LabelReader, LabelSearch
from shardwright.labels.tables.rows import TablePlace, label_columns, read_table
from shardwright.model.errors import UsageError
from shardwright.model.found import Found
from shardwright.model.names import SPLITS, is_training
from shardwright.model.split_words import split_named_in

_METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet")


@dataclass(frozen=True)
class TableReader(LabelReader):
    file: LabelFile
    is_for_one_split: bool = False
    training_file: LabelFile | None = None  # where there are several: a table without its label column has no labels

    @classmethod
    def recognise(cls, search: LabelSearch) -> Sequence[Self]:
        found = [cls(file) for file in search.label_files] or cls._metadata_files(search)
        if len(found) < 2:
            return found
        training = min(found, key=lambda each: not is_training(each._split)).file
        return [each if each.file == training else replace(each, training_file=training) for each in found]

    @classmethod
    def _metadata_files(cls, search: LabelSearch) -> list[Self]:
        if not search.options.may_have_table:
            return []
        found, root = [], search.source.root
        splits = [name for name in root.folders_named(SPLITS) if search.source.selection.includes(name, is_folder=True)]
        for folder in ["", *splits]:
            names = [name for name in _METADATA if root.sub(folder).stat(name)]
            if len(names) > 1:
                raise UsageError(f"{root.path(folder)} has {' and '.join(names)}. Choose one with --labels-from FILE.")
            found += [cls(LabelFile(root.sub(folder), name), bool(folder)) for name in names]
        return found

    @property
    def _split(self) -> str:
        return split_named_in(self.file.name) or split_named_in(self.file.folder.parent()[1])

    def read(self, search: LabelSearch) -> Iterator[Found]:
        root, options = search.source.root, search.options
        is_held_out = self.training_file and self._split and not is_training(self._split)
        labels = label_columns(self.training_file, options) if self.training_file and is_held_out else ()
        # In a competition's download, train.csv names the images of train/, and test/ may have the same names.
        named = [] if self.is_for_one_split else list(filter(None, [split_named_in(self.file.name)]))
        folders = root.folders_named(named) if named else []
        return read_table(self.file, root, options, TablePlace(self.is_for_one_split, "".join(folders[:1]), labels))

"""A table of labels: the one that --labels-from names, or Hugging Face's metadata files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from shardwright.labels.base import LabelFile, LabelReader, LabelSearch
from shardwright.labels.tables.rows import read_table
from shardwright.model.errors import UsageError
from shardwright.model.found import Found
from shardwright.model.names import SPLITS

_METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet")


@dataclass(frozen=True)
class TableReader(LabelReader):
    file: LabelFile
    is_for_one_split: bool = False

    @classmethod
    def recognise(cls, search: LabelSearch) -> Sequence[Self]:
        if search.label_file or not search.options.may_have_table:
            return [cls(search.label_file)] if search.label_file else []
        found, root = [], search.source.root
        splits = [name for name in root.folders_named(SPLITS) if search.source.selection.includes(name, is_folder=True)]
        for folder in ["", *splits]:
            names = [name for name in _METADATA if root.sub(folder).stat(name)]
            if len(names) > 1:
                raise UsageError(f"{root.path(folder)} has {' and '.join(names)}. Choose one with --labels-from FILE.")
            found += [cls(LabelFile(root.sub(folder), name), bool(folder)) for name in names]
        return found

    def read(self, search: LabelSearch) -> Iterator[Found]:
        return read_table(self.file, search.source.root, search.options, self.is_for_one_split)

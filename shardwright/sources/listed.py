"""The image files that a DataFrame names, and no others."""

from collections.abc import Iterator
from dataclasses import dataclass

from shardwright.model import activity
from shardwright.model.found import File, Found
from shardwright.model.rejects import Reason, Rejected
from shardwright.model.text import as_text
from shardwright.sources.base import Branch
from shardwright.sources.folder import FolderSource
from shardwright.storage import Folder
from shardwright.storage.remote import concurrently


@dataclass(frozen=True)
class ListedSource(FolderSource):
    table: Folder  # a Parquet file
    column: str  # with the names, relative to the root

    def list(self, branch: Branch, *, to_the_bottom: bool) -> Iterator[Found | Branch]:
        import pyarrow.parquet

        folder, name = self.table.parent()
        with folder.local_copy(name) as file:
            names = pyarrow.parquet.ParquetFile(file).read([self.column], use_threads=False).column(0).to_pylist()
        distinct = (as_text(name) if isinstance(name, bytes) else name for name in dict.fromkeys(names) if name)
        yield from concurrently(self._file, distinct) if self.root.is_remote else map(self._file, distinct)

    @property
    def checksum_kind(self) -> str:
        return "sample"

    def _file(self, name: str) -> File:
        activity.working_on(self.root.path(name))
        entry = self.root.stat(name)
        return File(name, entry.size, entry.stamp) if entry else File(name, fault=Rejected(name, Reason.MISSING_FILE))

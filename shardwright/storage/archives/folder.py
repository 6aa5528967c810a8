"""Archives as a folder, for all that looks for files by name."""

import contextlib
import functools
import io
import posixpath
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from typing import IO, Any

from shardwright.core.errors import UsageError
from shardwright.core.filenames import is_hidden_or_system
from shardwright.core.rejects import Reason, Rejected
from shardwright.core.splits import is_split_name
from shardwright.core.text import byte_size
from shardwright.storage.archives.index import Index
from shardwright.storage.archives.member import Flaw, Member
from shardwright.storage.archives.unpacking import Unpacker
from shardwright.storage.archives.zip_data import open_member, read_member
from shardwright.storage.base import Entry
from shardwright.storage.local import storage_error
from shardwright.storage.read_only import ReadOnlyFolder
from shardwright.storage.spans import PLAIN, blocks_of

_FAULTS = {
    Flaw.LINK: (Reason.LINK_IN_ARCHIVE, "links are not followed"),
    Flaw.SPECIAL: (Reason.UNREADABLE_FILE, "a pipe, a device or a sparse file"),
    Flaw.TOO_LARGE: (Reason.FILE_TOO_LARGE, "it is over --max-file-size"),
    Flaw.UNSAFE_NAME: (Reason.UNSAFE_NAME, ""),
    Flaw.REPEATED: (Reason.REPEATED_NAME, "a later member of the same name takes its place"),
}
_IN_MEMORY = 16 << 20


def fault_of(member: Member) -> Rejected | None:
    return Rejected(member.name, *_FAULTS[member.flaw]) if member.flaw in _FAULTS else None


@dataclass(frozen=True)
class Archives:
    """Nothing is read until `index` is asked for, and the index is never pickled."""

    url: str
    unpacker: Unpacker
    files: tuple[Member, ...]
    skips_wrapper: bool = True
    skips_split: bool = False  # a wrapper that is named as a split too

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @functools.cached_property
    def index(self) -> Index:
        return _index_of(self.unpacker, self.files)

    @functools.cached_property
    def wrapper(self) -> str:
        """The one folder that holds everything, with its slash, or nothing."""
        if not self.skips_wrapper:
            return ""
        tops = (
            top for top in self.index.children() if not is_hidden_or_system(top if isinstance(top, str) else top.name)
        )
        top = next(tops, None)
        is_wrapper = isinstance(top, str) and next(tops, None) is None and (self.skips_split or not is_split_name(top))
        return f"{top}/" if is_wrapper else ""


@functools.lru_cache(maxsize=4)
def _index_of(unpacker: Unpacker, files: tuple[Member, ...]) -> Index:
    """Each task brings its own copy of the folder, and they share this."""
    return unpacker.index_of_all(files)


@dataclass(frozen=True)
class ArchiveFolder(ReadOnlyFolder):
    archives: Archives = field(repr=False)

    @property
    def is_remote(self) -> bool:
        return self.archives.unpacker.spans.is_remote

    def prefix(self, folder: str = "") -> str:
        """What the names below it start with in the index. Outside the archives, no name does."""
        top, path = self.archives.url.rstrip("/") + "/", self.path(folder) + "/"
        inside = posixpath.normpath(self.archives.wrapper + path[len(top) :]) if path.startswith(top) else ".."
        return "" if inside == "." else f"{inside}/"

    def members(self, folder: str = "") -> Iterator[Member]:
        """Those below the folder, by their names from here."""
        start = len(prefix := self.prefix(folder))
        above = f"{folder}/" if folder else ""
        return (Member(above + name[start:], span, flaw) for name, span, flaw in self.archives.index.below(prefix))

    def member(self, name: str) -> Member | None:
        return self.archives.index.find(self.prefix(name)[:-1])

    def is_folder(self) -> bool:
        return f"{self.archives.url}/".startswith(self.url.rstrip("/") + "/") or any(self.members())

    def stat(self, name: str) -> Entry | None:
        member = self.member(name)
        is_file = member and member.flaw not in (Flaw.LINK, Flaw.SPECIAL)
        return entry_of(member._replace(name=name)) if member and is_file else None

    def children(self, folder: str = "") -> Iterator[Entry]:
        start = len(prefix := self.prefix(folder))
        above = f"{folder}/" if folder else ""
        for child in self.archives.index.children(prefix):
            if isinstance(child, str):
                yield Entry(above + child[start:], is_folder=True)
            else:
                yield entry_of(child._replace(name=above + child.name[start:]))

    def walk(self, folder: str = "") -> Iterator[Entry]:
        return map(entry_of, self.members(folder))

    def _readable(self, name: str, as_a_whole: bool) -> Member:
        member, largest = self.member(name), self.archives.unpacker.largest
        if not member or member.flaw in (Flaw.LINK, Flaw.SPECIAL):
            raise self.missing(name)
        if member.flaw is Flaw.TOO_LARGE or (as_a_whole and member.span.size > max(largest, member.span.length)):
            raise UsageError(
                f"{self.path(name)} would unpack to {byte_size(member.span.size)}. To read it, raise --max-file-size."
            )
        return member

    def read(self, name: str) -> bytes:
        return read_member(self.archives.unpacker.spans, self._readable(name, True).span, self.path(name))

    def open(self, name: str, offset: int = 0) -> contextlib.AbstractContextManager[IO[bytes]]:
        file = open_member(self.archives.unpacker.spans, self._readable(name, False).span, self.path(name))
        if file.seekable():
            file.seek(offset)
        else:
            for _ in blocks_of(file, offset):
                pass
        return file

    @contextlib.contextmanager
    def local_copy(self, name: str) -> Iterator[IO[bytes]]:
        span = self._readable(name, True).span
        if span.size <= _IN_MEMORY:
            yield io.BytesIO(self.read(name))
            return
        with self.open(name) as file, contextlib.ExitStack() as stack:
            if span.method == PLAIN:
                yield file
                return
            try:
                copy = stack.enter_context(tempfile.TemporaryFile())
                copy.writelines(blocks_of(file, span.size))
                copy.seek(0)
            except OSError as error:
                raise storage_error("write a temporary file in", tempfile.gettempdir(), error) from None
            yield copy


def entry_of(member: Member) -> Entry:
    return Entry(member.name, member.span.size, member.span.version, fault=fault_of(member))

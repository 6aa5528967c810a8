"""A first look at INPUT: loose images, or files that hold many."""

import functools
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from shardwright.core.errors import ForbiddenFileError, UsageError
from shardwright.core.filenames import extension, is_hidden_or_system
from shardwright.core.listing import File
from shardwright.sources.fetching import sort_out_images
from shardwright.storage import Entry, Folder
from shardwright.storage.archives.member import Member, is_archive, is_collection
from shardwright.storage.archives.unpacking import has_hidden_part, is_image_member
from shardwright.storage.selection import Selection, select_files
from shardwright.storage.spans import Span, Spans
from shardwright.storage.spool import Spool

_MOST_OTHERS = 5000  # so many files that are no collections make it a folder of loose ones
_NOT_SNIFFED = ("json", "jsonl", "txt", "md", "xml", "idx")
_UNREAD_ARCHIVE = re.compile(r"\.(7z|rar|zst|tzst|lz4|z\d\d|(zip|7z|gz)\.\d+)$", re.IGNORECASE)


@dataclass(frozen=True)
class InputContents:
    selection: Selection
    spool: Spool | None = None
    files: tuple[Member, ...] = ()  # all of INPUT, by name; none if it has loose images
    inside: str = ""  # the rest of an INPUT that leads into an archive
    split: str = ""  # the one that the caller gave it
    is_listed: bool = False  # the caller named each file
    stored_in: Folder | None = None  # where the files' spans are, if that is not the selection's root

    @property
    def spans(self) -> Spans:
        if not self.spool:
            raise UsageError(
                f"To read {self.selection}, FindImages needs a folder that all workers reach. Name one with Beam's "
                "--temp_location."
            )
        return Spans(self.stored_in or self.selection.root, self.spool)

    def path(self, name: str) -> str:
        return self.selection.root.path(name)

    def ending_in(self, *extensions: str) -> list[Member]:
        return [file for file in self.files if extension(file.name) in extensions]

    def named(self, name: str) -> Member | None:
        return next((file for file in self.files if file.name == name), None)


def look_at(given: Folder, output: Folder | None, spool: Spool | None) -> InputContents:
    return (_look_once if spool else _look_at)(given, output, spool)


def _look_at(given: Folder, output: Folder | None, spool: Spool | None) -> InputContents:
    if entry := file_at(given):
        if _UNREAD_ARCHIVE.search(entry.name):
            raise UsageError(f"{given.url} is a kind of archive that is not read. Unpack it, and give the folder.")
        return InputContents(Selection(given.parent()[0], entry.name), spool, (Member(entry.name, Span.of(entry)),))
    if found := archive_around(given):
        return replace(look_at(found[0], output, spool), inside=found[1])
    selection = select_files(given, output)
    return InputContents(selection, spool, _collections(selection))


# Each step of a job opens INPUT anew. The spool tells one build from the next.
_look_once = functools.lru_cache(maxsize=16)(_look_at)


def look_at_files(paths: Sequence[Folder], spool: Spool | None) -> InputContents | None:
    """As a glob that matches just these. None unless all are files, on one disk or in one bucket."""
    parts = posixpath.commonprefix([path.url.split("/")[:-1] for path in paths])
    if len(parts) < (3 if any(path.is_remote for path in paths) else 1) or not all(map(file_at, paths)):
        return None
    root = replace(paths[0], url="/".join(parts) or "/")
    entries = (root.stat(name) for name in sorted({"/".join(path.url.split("/")[len(parts) :]) for path in paths}))
    return InputContents(
        Selection(root), spool, tuple(Member(entry.name, Span.of(entry)) for entry in entries if entry), is_listed=True
    )


def file_at(path: Folder) -> Entry | None:
    """On a store, a name without an extension is taken for a folder, which spares a request."""
    folder, name = path.parent()
    may_be_file = not path.is_remote or (path.url.count("/") > 2 and (extension(name) or is_collection(name)))
    return folder.stat(name) if may_be_file else None


def archive_around(path: Folder) -> tuple[Folder, str] | None:
    """For a path such as data.zip/train: the archive, and the rest."""
    parts = path.url.split("/")
    for length in range(2, len(parts)):
        if is_archive(parts[length - 1]) and file_at(archive := replace(path, url="/".join(parts[:length]))):
            return archive, "/".join(parts[length:])
    return None


def _collections(selection: Selection) -> tuple[Member, ...]:
    found, others = list[Entry](), list[Entry]()
    try:
        for entry in _files(selection):
            if is_image_member(entry.name) or len(others) > _MOST_OTHERS + 2 * len(found):
                return ()
            (found if is_collection(entry.name) else others).append(entry)
    except ForbiddenFileError:
        return ()  # the listing says what is wrong
    unknown = (entry for entry in others if extension(entry.name) not in _NOT_SNIFFED)
    if any(isinstance(each, File) and not each.fault for each in sort_out_images(unknown, selection.root)):
        return ()
    if broken := next((entry.fault for entry in found if entry.fault), None):
        raise UsageError(f"Cannot read {selection.root.path(broken.name)}: {broken.message}. Restore or remove it.")
    return tuple(Member(entry.name, Span.of(entry)) for entry in sorted(found + others) if not entry.fault)


def _files(selection: Selection) -> Iterator[Entry]:
    """Local folders are searched downwards first, which reaches an image soonest."""
    if selection.root.is_remote and not selection.pattern:
        entries = selection.root.walk()
        yield from (entry for entry in entries if selection.includes(entry.name) and not has_hidden_part(entry.name))
        return

    def is_wanted(entry: Entry) -> bool:
        return not is_hidden_or_system(entry.name.rpartition("/")[2]) and selection.includes(
            entry.name, entry.is_folder
        )

    yield from selection.root.descend("", is_wanted)

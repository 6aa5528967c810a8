"""Works out the folder that one archive, or several, would unpack to."""

import posixpath
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import chain

from shardwright.core.errors import UsageError
from shardwright.core.filenames import IMAGE_EXTENSIONS, extension, is_hidden_or_system, is_video
from shardwright.core.splits import split_in
from shardwright.core.text import byte_size
from shardwright.storage.archives.index import Index
from shardwright.storage.archives.member import Flaw, Member, archive_stem, damaged, is_archive, is_collection
from shardwright.storage.archives.tar import TAR_BLOCK, TarReader, is_tar
from shardwright.storage.archives.zip_data import plain_span
from shardwright.storage.archives.zip_directory import zip_members
from shardwright.storage.spans import Span, Spans
from shardwright.storage.spool import SpoolWriter

_DEEPEST = 3
_MOST_GROWTH = 200


def has_hidden_part(name: str) -> bool:
    return any(map(is_hidden_or_system, name.split("/")))


def is_image_member(name: str) -> bool:
    return extension(name) in IMAGE_EXTENSIONS and not has_hidden_part(name)


@dataclass(frozen=True)
class Unpacker:
    spans: Spans
    largest: int  # --max-file-size
    encoding: str | None = None  # of names in a zip that are not UTF-8

    def index_of(self, archive: Member) -> Index:
        """Made once, and then taken from the spool."""
        return self._kept(archive, lambda: self._index(archive.span, self.spans.root.path(archive.name), 1))

    def index_of_all(self, files: Sequence[Member]) -> Index:
        """Files that are no archives stay where they are."""
        if len(files) == 1:
            return self.index_of(files[0])
        return self._kept(files, lambda: Index.of(_together(files, self.index_of)))

    def check_growth(self, span: Span, stored: int, path: str) -> None:
        """Refuses a bomb among the files that may be larger than --max-file-size."""
        if span.size > max(self.largest, stored * _MOST_GROWTH):
            raise UsageError(
                f"{path} would unpack from {byte_size(stored)} to {byte_size(span.size)}. "
                "If that is as it should be, raise --max-file-size."
            )

    def plain(self, span: Span, path: str) -> Span:
        self.check_growth(span, span.length, path)
        return plain_span(self.spans, span, path)

    def writer(self, *what: object) -> AbstractContextManager[SpoolWriter]:
        return self.spans.spool.writer(*self._key(what))

    def _key(self, what: object) -> tuple[object, ...]:
        return self.spans.root.url, self.largest, self.encoding, what

    def _kept(self, what: object, make: Callable[[], Index]) -> Index:
        spool = self.spans.spool
        name = f"{spool.name_for(*self._key(what), Span._fields)}.index"
        if not (index := Index.from_bytes(spool.folder.read_if_present(name) or b"")):
            spool.folder.write(name, (index := make()).to_bytes())
        return index

    def _index(self, archive: Span, path: str, depth: int) -> Index:
        if depth > _DEEPEST:
            raise UsageError(f"{path} lies {_DEEPEST} archives deep, which is the limit. Unpack the outer one first.")
        index = Index.of(self._members(self.plain(archive, path), path))
        # As in a folder, archives beside images are no part of the dataset.
        if any(map(is_image_member, index.names())) or not any(map(is_archive, index.names())):
            return index
        files = list(index.below())
        inner = _together(files, lambda each: self._index(each.span, f"{path}/{each.name}", depth + 1))
        return Index.of(chain(inner, index.passed_over))

    def _members(self, archive: Span, path: str) -> Iterator[Member]:
        head = self.spans.read(archive.part(0, min(TAR_BLOCK, archive.size)))
        if is_tar(head):
            return self._tar_members(archive, path)
        if head.startswith(b"PK") or (path.lower().endswith(".zip") and head.startswith((b"MZ", b"#!"))):
            return zip_members(self.spans, archive, path, self.encoding)
        raise damaged(path, f"it is neither a zip nor a tar{what_it_is(head)}")

    def _tar_members(self, archive: Span, path: str) -> Iterator[Member]:
        tar = TarReader(self.spans, archive, path)
        with self.writer(archive) as spool:
            for member in tar:
                if member.span.size > self.largest and tar.is_compressed:
                    if not is_collection(member.name):
                        yield member._replace(flaw=member.flaw or Flaw.TOO_LARGE)
                        continue
                    self.check_growth(member.span, archive.size, f"{path}/{member.name}")
                yield member if member.flaw else tar.kept(member, spool)


def what_it_is(head: bytes) -> str:
    """Ends a sentence about a file that is not what its name says."""
    if head.startswith(b"version https://git-lfs"):
        return ", but a Git LFS pointer (run git lfs pull)"
    if head.lstrip().startswith(b"<"):
        return ", but a web page, perhaps from a failed download"
    return "" if head else ", but empty"


def _together(files: Sequence[Member], index_of: Callable[[Member], Index]) -> Iterator[Member]:
    archives = {
        file.name for file in files if is_archive(file.name) and not file.flaw and not has_hidden_part(file.name)
    }
    for file in files:
        if file.name not in archives:
            yield file
            continue
        index = index_of(file)
        own = _own_folder(file.name, index) if len(archives) > 1 else ""
        folder = posixpath.join(posixpath.dirname(file.name), own, "")
        for name, span, flaw in chain(index.below(), index.passed_over):
            yield Member(folder + name, span, flaw)


def _own_folder(name: str, index: Index) -> str:
    """Archives unpack into one folder, unless that would lose what only their names say: a split or a class."""
    stem = archive_stem(name)
    tops = _folders(index.children())
    inner = [*tops, *(_folders(index.children(f"{tops[0]}/")) if len(tops) == 1 else ())]
    if (split := split_in(stem)) and not any(map(split_in, [*inner, posixpath.dirname(name)])):
        return split
    files = (child.name for child in index.children() if isinstance(child, Member) and not has_hidden_part(child.name))
    return stem if any(is_image_member(file) or is_video(file) for file in files) else ""


def _folders(children: Iterable[Member | str]) -> list[str]:
    return [child for child in children if isinstance(child, str) and not has_hidden_part(child)]

"""Zip and tar files, read as the folder that they unpack to."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self, cast

from shardwright.core import activity
from shardwright.core.encodings import OF_NAMES, encodings_of
from shardwright.core.errors import Candidate, UsageError
from shardwright.core.filenames import is_hidden_or_system
from shardwright.core.listing import File, Ignored, LabelNotes, ListingItem
from shardwright.core.patterns import literal, names_in
from shardwright.core.text import count
from shardwright.options.build import BuildOptions
from shardwright.sources.base import Branch
from shardwright.sources.contents import InputContents
from shardwright.sources.fetching import sort_out_images
from shardwright.sources.packed import PackedSource, file_in, unpacker_of
from shardwright.sources.row_sources import ROW_SOURCES
from shardwright.storage.archives.folder import ArchiveFolder, Archives, entry_of, fault_of
from shardwright.storage.archives.member import Flaw, Member, is_archive, is_collection
from shardwright.storage.archives.unpacking import has_hidden_part, is_image_member
from shardwright.storage.selection import Selection, split_glob
from shardwright.storage.spans import PLAIN

_AT_ONCE = 5000


@dataclass(frozen=True)
class ArchiveSource(PackedSource):
    @classmethod
    def recognise(cls, contents: InputContents, options: BuildOptions) -> Self | None:
        if not (archives := tuple(file for file in contents.files if is_archive(file.name))):
            return None
        unpacker, only = unpacker_of(contents, options), contents.files[0].name if len(contents.files) == 1 else ""
        url = contents.path(only)
        folder = ArchiveFolder(url, Archives(url, unpacker, contents.files, not contents.inside, bool(contents.split)))
        inside, pattern = split_glob(contents.inside)
        return cls(Selection(folder.sub(inside), pattern), contents, options, unpacker, archives)

    @property
    def has_own_labels(self) -> bool:
        return False

    @property
    def folder(self) -> ArchiveFolder:
        return cast(ArchiveFolder, self.root)

    @functools.cached_property
    def checksum_kind(self) -> str:
        """A zip lists the CRC of each member."""
        return "crc32" if any(member.span.method != PLAIN for member in self._members()) else "sample"

    def preparations(self) -> Sequence[Branch]:
        return [Branch(file.name, (number,)) for number, file in enumerate(self.files)]

    def prepare(self, branch: Branch) -> None:
        self.unpacker.index_of(self.file_of(branch))

    def list(self, branch: Branch, *, to_the_bottom: bool) -> Iterator[ListingItem | Branch]:
        if self._rows:
            yield from self._rows.list(branch, to_the_bottom=to_the_bottom)
            return
        if self.contents.inside and not self.folder.is_folder():
            raise UsageError(f"The archive has no folder {self.root.url}. Check the path of INPUT.")
        self._check_braces()
        if self.options.image_column and not self.options.may_have_table:
            raise UsageError(f"{self} has no columns to take images from.", Candidate(image_column=None))
        members, guessed = self._members(), ""
        while some := {member.name: member for member in islice(members, _AT_ONCE)}:
            activity.working_on(self.root.url)
            guessed = guessed or next(
                (name for name in some if some[name].flaw is Flaw.LEGACY_NAME and is_image_member(name)), ""
            )
            for found in sort_out_images(map(entry_of, some.values()), self.root, self.options.pages == "each"):
                is_image = isinstance(found, File) and not found.fault
                yield file_in(found.name, some[found.name].span) if is_image else found
        yield from self._set_aside()
        if guessed:
            raise UsageError(
                f"{self} does not say how its names are encoded. --label-encoding takes the name of any encoding.",
                *encodings_of(guessed.encode("cp437", "replace"), OF_NAMES),
            )
        if wrapper := self.folder.archives.wrapper:
            yield LabelNotes((("Images", f"in the archive's folder {wrapper}"),))

    def _check_braces(self) -> None:
        """The options took such a folder for a wildcard, since nothing could be looked up before the index was made."""
        top, slash, rest = self.selection.pattern.partition("/")
        if names_in(top) and self.root.sub(top).is_folder():
            raise UsageError(
                f"The archive has a folder named {top}, which reads as a wildcard.",
                Candidate("for that folder", input=self.root.path(literal(top) + slash + rest)),
            )

    def _members(self) -> Iterator[Member]:
        return (member for member in self.folder.members() if self.selection.includes(member.name))

    def _set_aside(self) -> Iterator[ListingItem]:
        repeated, prefix = [], self.folder.prefix()
        for member in self.folder.archives.index.passed_over:
            name = member.name.removeprefix(prefix)
            if self.contents.inside and not (member.name.startswith(prefix) and self.selection.includes(name)):
                continue
            if member.flaw is Flaw.REPEATED and not has_hidden_part(name):
                repeated.append(name)
            if any(is_hidden_or_system(part) and part != ".." for part in name.split("/")):
                yield Ignored(name)
            elif is_image_member(name.rpartition("/")[2]):
                # Under its own name, an earlier member would compete for the later one's label.
                yield File(f"{name} (earlier)" if member.flaw is Flaw.REPEATED else name, fault=fault_of(member))
            else:
                yield Ignored(name)
        if repeated:
            warning = (
                f"{count(len(repeated), 'name')} came again in the archives, such as {repeated[0]}. "
                "The last member of a name is used, as it would be after unpacking."
            )
            yield LabelNotes(warnings=(warning,))

    @functools.cached_property
    def _rows(self) -> PackedSource | None:
        """Kaggle ships its tables of pixels in a zip."""
        if any(is_image_member(member.name) for member in self._members()):
            return None
        if not any(is_collection(member.name) for member in self._members()):
            return None
        files = tuple(each for each in self._members() if not fault_of(each) and not has_hidden_part(each.name))
        contents = replace(
            self.contents, selection=self.selection, files=files, is_listed=False, stored_in=self.unpacker.spans.root
        )
        return next(filter(None, (kind.recognise(contents, self.options) for kind in ROW_SOURCES)), None)
